package chat

import (
	"net"
	"strconv"

	"github.com/holdfast-runtime/holdfast/internal/model"
	"github.com/holdfast-runtime/holdfast/internal/model/wire"
)

func (p protocol) Body(r wire.Request) net.Buffers {
	system := append(wire.Room(len(r.System)), `"messages":[`...)
	if !wire.Blank(r.System) {
		system = appendTextMessage(system, "system", r.System)
	}
	return net.Buffers{p.options(r.CacheKey), r.Tools, system, r.Earlier, r.LastReply, append(wire.CloseList(r.Tail), '}')}
}

func (protocol) AppendTool(out []byte, tool model.ToolSpec) []byte {
	out = wire.AppendString(append(out, `{"type":"function","function":{"name":`...), tool.Name)
	out = wire.AppendString(append(out, `,"description":`...), tool.Description)
	return append(append(append(out, `,"parameters":`...), tool.Schema...), "}},"...)
}

// options opens the request's object. It sends no field that is not needed,
// because some services refuse any that they do not know.
func (p protocol) options(cacheKey string) []byte {
	quirks := p.Quirks
	out := wire.AppendString(append(make([]byte, 0, 256), `{"model":`...), p.Model)
	out = append(out, `,"stream":true,`...)
	if !quirks.NoStreamOptions {
		out = append(out, `"stream_options":{"include_usage":true},`...)
	}
	if limit := p.MaxOutputTokens; limit > 0 {
		field := `"max_tokens":`
		if quirks.CompletionTokensCap {
			field = `"max_completion_tokens":`
		}
		out = append(strconv.AppendInt(append(out, field...), int64(limit), 10), ',')
	}
	out = quirks.AppendCacheKey(out, cacheKey)
	if quirks.CacheControl {
		out = append(out, `"cache_control":{"type":"ephemeral"},`...)
	}
	return out
}
