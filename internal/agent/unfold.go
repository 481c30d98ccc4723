package agent

import (
	"context"
	"encoding/base64"
	"fmt"
	"slices"
	"strings"
	"unicode"

	"github.com/holdfast-runtime/holdfast/internal/base/saved"
	"github.com/holdfast-runtime/holdfast/internal/base/text"
	"github.com/holdfast-runtime/holdfast/internal/decide/transcript"
	"github.com/holdfast-runtime/holdfast/thread"
)

// Unfold gives a message the content of the files that it names. Images join their block. A text or a PDF
// follows as a block of its own, with its name. A text is fenced, so that it cannot pass for the user's words.
func Unfold(ctx context.Context, turn Turn, message transcript.Message) (transcript.Message, error) {
	if !slices.ContainsFunc(message.Blocks, func(b transcript.Block) bool { return len(b.Files) > 0 }) {
		return message, nil
	}
	var blocks []transcript.Block
	for _, block := range message.Blocks {
		at := len(blocks)
		blocks = append(blocks, block)
		for _, file := range block.Files {
			content, err := turn.Content(ctx, file)
			if err != nil {
				return message, err
			}
			attached := transcript.Block{Type: transcript.Text, Name: file.Name, Text: Attached(file)}
			switch file.MediaType {
			case thread.MediaText:
				words := strings.TrimRightFunc(saved.Text(content), unicode.IsSpace)
				attached.Text += fmt.Sprintf("\n%s\n%s\n%[1]s", text.Fence(words, 3), words)
				blocks = append(blocks, attached)
			case thread.MediaPDF:
				attached.PDF = base64.StdEncoding.EncodeToString(content)
				blocks = append(blocks, attached)
			default:
				blocks[at].Images = append(slices.Clip(blocks[at].Images),
					"data:"+file.MediaType+";base64,"+base64.StdEncoding.EncodeToString(content))
			}
		}
	}
	message.Blocks = blocks
	return message, nil
}

// Attached tells a model that a file came with a message.
func Attached(file thread.File) string { return fmt.Sprintf("Attached: %q", file.Name) }
