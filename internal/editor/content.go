package editor

import (
	"encoding/base64"
	"fmt"
	"net/url"
	"os"
	"slices"
	"strings"
	"unicode/utf8"

	acp "github.com/coder/acp-go-sdk"
	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/holdfast-runtime/holdfast/internal/base/media"
	"github.com/holdfast-runtime/holdfast/thread"
)

// message is a prompt being put together from an editor's blocks.
type message struct {
	// words are what the person typed, with a mention where each file was.
	words strings.Builder
	// attached holds the files' contents, which go after the words.
	attached strings.Builder
	images   []string
}

func readPrompt(blocks []acp.ContentBlock) (thread.Prompt, error) {
	var m message
	for i, block := range blocks {
		if i > 0 && block.Text != nil && blocks[i-1].Text != nil {
			m.words.WriteByte('\n')
		}
		if err := m.add(block); err != nil {
			return thread.Prompt{}, err
		}
	}
	words := strings.TrimSpace(m.words.String())
	if words == "" && len(m.images) > 0 {
		words = "See the attached image."
	}
	prompt := thread.Prompt{Prompt: words + m.attached.String(), Images: m.images, Queue: true}
	if m.attached.Len() > 0 {
		prompt.InputSummary = words
	}
	return prompt, nil
}

func (m *message) add(block acp.ContentBlock) error {
	switch {
	case block.Text != nil:
		m.words.WriteString(block.Text.Text)
	case block.Image != nil:
		m.addImage(block.Image.MimeType, block.Image.Data)
	case block.ResourceLink != nil:
		m.mention(block.ResourceLink.Uri)
	case block.Resource != nil && block.Resource.Resource.TextResourceContents != nil:
		file := block.Resource.Resource.TextResourceContents
		m.attach(file.Uri, file.Text)
	case block.Resource != nil && block.Resource.Resource.BlobResourceContents != nil:
		return m.addBlob(block.Resource.Resource.BlobResourceContents)
	default:
		return thread.Errorf(thread.CodeInvalid,
			"a prompt may hold text, images and resources, but no audio or other content")
	}
	return nil
}

func (m *message) attach(uri, content string) {
	m.mention(uri)
	fmt.Fprintf(&m.attached, "\n\n<context source=%q>\n%s\n</context>", locate(uri), content)
}

// addBlob goes by the bytes, since editors label many a text as binary, or not at all.
func (m *message) addBlob(file *acp.BlobResourceContents) error {
	data, err := base64.StdEncoding.DecodeString(file.Blob)
	if err != nil {
		return thread.Errorf(thread.CodeInvalid, "the blob of %.200q is not base64: %v", file.Uri, err)
	}
	kind, isImage := media.Image(data)
	kind, _, _ = strings.Cut(kind, ";")
	content, isText := decodeText(data)
	switch info, err := os.Stat(locate(file.Uri)); {
	case isImage:
		m.mention(file.Uri)
		m.addImage(kind, file.Blob)
	case isText && kind != "application/pdf":
		m.attach(file.Uri, content)
	case err == nil && info.Size() == int64(len(data)):
		m.attach(file.Uri, fmt.Sprintf("[%s, %d bytes: not shown. Use a command to read the file.]", kind, len(data)))
	default:
		return thread.Errorf(thread.CodeInvalid,
			"%.200q is neither text nor an image (%s), so the model cannot be sent it: save it in the project, "+
				"and mention it", file.Uri, kind)
	}
	return nil
}

// decodeText reads UTF-8, what a byte order mark announces, or else Windows-1252, as spreadsheets save it.
func decodeText(data []byte) (string, bool) {
	fallback := unicode.UTF8
	if !utf8.Valid(data) {
		fallback = charmap.Windows1252
	}
	decoded, _, err := transform.Bytes(unicode.BOMOverride(fallback.NewDecoder()), data)
	return string(decoded), err == nil && !slices.ContainsFunc(decoded, func(b byte) bool { return b < '\a' })
}

func (m *message) addImage(mediaType, data string) {
	m.images = append(m.images, "data:"+mediaType+";base64,"+data)
}

func (m *message) mention(uri string) {
	if words := m.words.String(); words != "" && !strings.HasSuffix(words, " ") && !strings.HasSuffix(words, "\n") {
		m.words.WriteByte(' ')
	}
	m.words.WriteString("`" + locate(uri) + "`")
}

// locate turns a file's URI into the path that the tools take. A fragment names
// the lines of a selection.
func locate(uri string) string {
	parsed, err := url.Parse(uri)
	if err != nil || parsed.Scheme != "file" || parsed.Path == "" {
		return uri
	}
	return strings.TrimSuffix(parsed.Path+"#"+parsed.Fragment, "#")
}
