package loop

import (
	"bytes"
	"compress/flate"
	"context"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	"github.com/holdfast-runtime/holdfast/internal/base/text"
	"github.com/holdfast-runtime/holdfast/internal/decide"
	"github.com/holdfast-runtime/holdfast/internal/decide/policy"
	"github.com/holdfast-runtime/holdfast/internal/decide/transcript"
	"github.com/holdfast-runtime/holdfast/internal/tool"
	"github.com/holdfast-runtime/holdfast/internal/workspace"
)

// The model gets an excerpt of a long result, and the name of a file that has all of it. The transcript is the
// only lasting copy: the file is made from it, in the scratch directory, when a call names it. So it is there
// in any turn, node or fork, and nothing is left when the thread is deleted.

const (
	// maxWholeBytes is the longest result that the model gets in full.
	maxWholeBytes = 16 << 10
	// maxPackedBytes bounds what a transcript stores of one output, and maxOutputsNamed the files made for one call.
	maxPackedBytes  = 1 << 20
	maxOutputsNamed = 32
	outputPrefix    = tool.OutputPrefix
)

var outputNames = text.Lazy(outputPrefix + `(\d{1,9})(?:-(\d{1,4}))?\.(?:txt|(\d{1,2})\.[a-z]{3,4})`)

// outputName is the file in which a tool finds a block of a transcript's message.
func outputName(message, block int) string {
	if block > 0 {
		return fmt.Sprintf("$TMPDIR/%s%d-%d.txt", outputPrefix, message, block)
	}
	return fmt.Sprintf("$TMPDIR/%s%d.txt", outputPrefix, message)
}

// imageName is the same for one of a block's images, which is a data URL.
func imageName(message, block, image int, url string) string {
	kind, _, _ := strings.Cut(strings.TrimPrefix(url, "data:image/"), ";")
	return fmt.Sprintf("%s%d.%.4s", strings.TrimSuffix(outputName(message, block), "txt"), image, kind)
}

// readsFiles reports whether a thread with these tools can look into such a file.
func (l *Loop) readsFiles(setting []string) bool {
	return slices.ContainsFunc(l.tools, func(e entry) bool {
		return !e.Standalone && e.Access != policy.Write && e.selected(setting)
	})
}

// readable is a block's text without what only a terminal understands, which may have split a secret.
// A long line of JSON becomes many.
func readable(block transcript.Block, secrets text.Redactor) string {
	if block.Form == transcript.Terminal {
		if shown := text.Screen(block.Text); shown != block.Text {
			return secrets.Redact(shown)
		}
	} else if len(block.Text) > tool.MaxResultBytes && !strings.Contains(block.Text, "\n") {
		// A search gives a line only once.
		const maxDepth = 12
		var lines bytes.Buffer
		if data := []byte(block.Text); !text.NestedPast(data, maxDepth) && json.Indent(&lines, data, "", " ") == nil {
			return lines.String()
		}
	}
	return block.Text
}

// excerpt shortens a message's results. It gives the same text each time, so the provider's cache holds.
func (h *history) excerpt(message transcript.Message, secrets text.Redactor) {
	for i := range message.Blocks {
		block, limit := &message.Blocks[i], maxWholeBytes
		if block.Form == "" {
			limit = tool.MaxResultBytes
		}
		if block.Form == "" && block.Type != transcript.Result {
			continue
		} else if h.files || block.Form == transcript.Terminal {
			block.Text = readable(*block, secrets)
		}
		switch {
		case !h.files:
			block.Text = text.Clip(block.Text, tool.MaxResultBytes)
		case len(block.Text) > limit || block.Packed != nil:
			if block.Packed == nil {
				block.Text = text.Excerpt(block.Text, block.Form == transcript.Terminal)
			}
			block.Text += "\n[This is an excerpt. The full text is in " + outputName(message.N, i) +
				", to grep or to read from a line.]"
		}
		block.Packed = nil
	}
}

// packed is the output of a command that wrote more than its item holds.
type packed struct {
	excerpt string
	data    []byte
}

// pack takes too long for a transaction, so it redacts what a step otherwise would.
func pack(output string, secrets text.Redactor) packed {
	output = secrets.Redact(text.Screen(text.Redacted(secrets, output)))
	excerpt := text.Excerpt(output, true) // A failure counts for more than line numbers that a cut may shift.
	var data bytes.Buffer
	writer, _ := flate.NewWriter(nil, flate.BestSpeed) // The level is valid, and a buffer takes all.
	for output = text.Clip(output, workspace.MaxFileBytes/2); ; output = text.Clip(output, len(output)/2) {
		data.Reset()
		writer.Reset(&data)
		_, _ = io.WriteString(writer, output)
		if _ = writer.Close(); data.Len() <= maxPackedBytes {
			return packed{excerpt, data.Bytes()}
		}
	}
}

// shape says how the model is to get a call's result.
func (c *plannedCall) shape(result *decide.CallResult) {
	switch {
	case c.packed.data != nil:
		result.Private, result.Note, result.Packed = true, c.packed.excerpt+result.Note, c.packed.data
	case c.outcome.Terminal:
		result.Form = transcript.Terminal
	case !c.tool.Paged && c.outcome.Wait == nil:
		result.Form = transcript.Long
	}
}

// provideOutputs makes the files that a call's input names. One that cannot be made is found missing by the call.
func (r *run) provideOutputs(ctx context.Context, call *plannedCall) {
	input, files := call.Metadata.Input, r.cfg.Workspace
	if r.workspace == "" || !bytes.Contains(input, []byte(outputPrefix)) {
		return
	}
	for _, name := range outputNames().FindAllStringSubmatch(string(input), maxOutputsNamed) {
		n, _ := strconv.Atoi(name[1])
		i, _ := strconv.Atoi(name[2])
		target, err := files.Locate(call.scope.Scope, call.tool.Spec.Name, policy.Read, "$TMPDIR/"+name[0])
		if err != nil || !target.Scratch || target.Size > 0 {
			continue
		}
		if message, err := r.turn.Message(ctx, n); err == nil && i < len(message.Blocks) {
			content, ok := fullText(message.Blocks[i], r.turn.Redactor())
			if image, err := strconv.Atoi(name[3]); ok && err == nil {
				content, ok = imageOf(message.Blocks[i], image)
			}
			if ok {
				_ = files.Replace(ctx, call.scope.Scope, workspace.Change{Target: target, After: content})
			}
		}
	}
}

func imageOf(block transcript.Block, image int) (content string, found bool) {
	if image >= len(block.Images) {
		return "", false
	}
	_, encoded, inline := strings.Cut(block.Images[image], ";base64,")
	data, err := base64.StdEncoding.DecodeString(encoded)
	return string(data), inline && err == nil
}

// fullText returns all that is kept of a result.
func fullText(block transcript.Block, secrets text.Redactor) (_ string, isResult bool) {
	content := readable(block, secrets)
	if block.Packed != nil {
		// An import may have brought anything, so what can be unpacked will do.
		data, _ := io.ReadAll(io.LimitReader(flate.NewReader(bytes.NewReader(block.Packed)), workspace.MaxFileBytes))
		content = string(data)
	}
	return strings.ReplaceAll(content, "\x00", text.ShownNUL), block.Type == transcript.Result || block.Form != ""
}
