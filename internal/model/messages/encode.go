package messages

import (
	"cmp"
	"encoding/json"
	"net"
	"strconv"

	"github.com/holdfast-runtime/holdfast/internal/model"
	"github.com/holdfast-runtime/holdfast/internal/model/wire"
)

const (
	cacheMarker = `,"cache_control":{"type":"ephemeral"}`
	// messageEnd closes a message's last block, and then the message.
	messageEnd = "}]},"
)

// Body marks three places for the cache: the system prompt, the end of the
// previous request, which the service would not find more than twenty blocks
// back, and the end of this one. The stored history holds no marker.
func (p protocol) Body(r wire.Request) net.Buffers {
	options := wire.AppendString(append(wire.Room(0), `{"model":`...), p.Model)
	options = append(options, `,"stream":true,"max_tokens":`...)
	options = append(strconv.AppendInt(options, int64(cmp.Or(p.MaxOutputTokens, defaultMaxTokens)), 10), ',')
	if r.Summaries {
		options = append(options, `"thinking":{"type":"adaptive","display":"summarized"},`...)
	}
	system := wire.Room(len(r.System))
	if !wire.Blank(r.System) {
		system = wire.AppendString(append(system, `"system":[{"type":"text","text":`...), r.System)
		system = append(system, cacheMarker+"}],"...)
	}
	body := net.Buffers{options, r.Tools, append(system, `"messages":[`...)}
	if len(r.Earlier) > 0 {
		body = append(body, unclosed(r.Earlier), []byte(cacheMarker+messageEnd), r.LastReply)
	}
	return append(body, append(unclosed(r.Tail), cacheMarker+"}]}]}"...))
}

func unclosed(messages []byte) []byte { return messages[:len(messages)-len(messageEnd)] }

func (protocol) AppendTool(out []byte, tool model.ToolSpec) []byte {
	out = wire.AppendString(append(out, `{"name":`...), tool.Name)
	out = wire.AppendString(append(out, `,"description":`...), tool.Description)
	return append(append(append(out, `,"input_schema":`...), tool.Schema...), "},"...)
}

func (protocol) AppendReply(out []byte, reply wire.Reply) ([]byte, []wire.Span) {
	var thinking []wire.Span
	out = append(out, `{"role":"assistant","content":[`...)
	for _, piece := range reply.Pieces(isSealed) {
		switch {
		case piece.Sealed != nil:
			from := len(out)
			out = append(append(out, piece.Sealed...), ',')
			thinking = append(thinking, wire.Span{From: from, To: len(out)})
		case piece.Call != nil:
			out = wire.AppendString(append(out, `{"type":"tool_use","id":`...), piece.Call.ID)
			out = wire.AppendString(append(out, `,"name":`...), piece.Call.Name)
			out = append(append(append(out, `,"input":`...), piece.Call.Input...), "},"...)
		default:
			out = appendParts(out, wire.Part{Text: piece.Text})
		}
	}
	return append(wire.CloseList(out), "},"...), thinking
}

func isSealed(raw json.RawMessage) bool {
	block := wire.Member[contentBlock](raw)
	return block.Type == "thinking" && block.Signature != "" || block.Type == "redacted_thinking" && block.Data != ""
}

// AppendTail writes one user message, which the results must lead.
func (protocol) AppendTail(out []byte, tail wire.Tail) []byte {
	out = append(out, `{"role":"user","content":[`...)
	for _, result := range tail.Results {
		out = wire.AppendString(append(out, `{"type":"tool_result","tool_use_id":`...), result.CallID)
		// A result that is flagged may hold only text.
		if result.Failed && len(result.Images) == 0 {
			out = append(out, `,"is_error":true`...)
		}
		out = appendParts(append(out, `,"content":[`...), wire.Part{Text: result.Text})
		out = append(wire.CloseList(appendParts(out, result.Images...)), "},"...)
	}
	return append(wire.CloseList(appendParts(out, tail.User...)), "},"...)
}

func appendParts(out []byte, parts ...wire.Part) []byte {
	for _, part := range parts {
		switch mediaType, data, inline := wire.Inline(part.Image); {
		case part.Image == "":
			out = append(wire.AppendString(append(out, `{"type":"text","text":`...), part.Text), "},"...)
		case inline:
			out = wire.AppendString(append(out, `{"type":"image","source":{"type":"base64","media_type":`...), mediaType)
			out = append(wire.AppendString(append(out, `,"data":`...), data), "}},"...)
		default:
			out = append(wire.AppendString(append(out, `{"type":"image","source":{"type":"url","url":`...), part.Image), "}},"...)
		}
	}
	return out
}
