// Package chat speaks the streaming Chat Completions wire, in the dialects of
// the services that offer it.
package chat

import (
	"bytes"
	"cmp"
	"encoding/json"
	"slices"
	"strings"

	"github.com/holdfast-runtime/holdfast/internal/base/lists"
	"github.com/holdfast-runtime/holdfast/internal/base/rawjson"
	"github.com/holdfast-runtime/holdfast/internal/model"
	"github.com/holdfast-runtime/holdfast/internal/model/wire"
	"github.com/holdfast-runtime/holdfast/thread"
)

// Protocol is the wire.
var Protocol = wire.Protocol{
	Name: "chat", Title: "Chat Completions", Path: "chat/completions",
	Tool: `{"type":"function","function":{"name":?,"description":?,"parameters":?}}`,
	Head: head, WriteReply: writeReply, WriteTail: writeTail, TakesID: takesID,
	NewDecoder: func(out *wire.Output) wire.Decoder { return &decoder{out: out} },
	// Some services refuse a schema beside tools, and others enforce it so well that
	// the model can no longer call one.
	TakesSchema: func(r model.Request) bool { return len(r.Tools) == 0 },
}

// What the history says where a service demands something that nobody wrote.
const (
	fillerAssistant = `{"role":"assistant","content":"OK."},`
	fillerReasoning = `,"reasoning_content":"(none)"`
	// unsignedCall is Gemini's mark for a call that it did not make itself.
	unsignedCall = `,"extra_content":{"google":{"thought_signature":"skip_thought_signature_validator"}}`
)

func takesID(q wire.Quirks, id string, own bool) bool {
	const maxIDBytes = 40
	switch {
	case q.ShortCallIDs:
		return wire.Short(id)
	case own:
		// Some models expect their own punctuation back, as in functions.read:0.
		return wire.Storable(id) && len(id) <= maxIDBytes
	}
	return wire.Plain(id, maxIDBytes)
}

// head sends no field that is not needed, because some services refuse any that they do not know.
func head(r wire.Request) wire.Head {
	q, capName := r.Quirks, "max_tokens"
	if q.CompletionTokensCap {
		capName = "max_completion_tokens"
	}
	h := r.Open(capName)
	h.Options.PutIf(!q.NoStream && !q.NoStreamOptions, `"stream_options":{"include_usage":true},`)
	h.Options.PutIf(!q.NoStream && q.ToolStream && len(r.Tools) > 0, `"tool_stream":true,`)
	if schema := r.OutputSchema; schema != nil {
		h.Options.Put(`"response_format":{"type":"json_schema","json_schema":{"name":"answer","strict":?,"schema":?}},`,
			wire.ClosedSchema(schema, true), schema)
	}
	switch {
	case r.Effort == "":
	case q.NestedEffort:
		h.Options.Put(`"reasoning":{"effort":?},`, r.Effort)
	case q.ThinkingSwitch && r.Effort == thread.EffortNone:
		h.Options.Put(`"thinking":{"type":"disabled"},`)
	default:
		h.Options.Put(`"reasoning_effort":?,`, r.Effort)
	}
	r.PutCacheKey(&h.Options)
	h.System.Put(`"messages":[`)
	switch h.Cached = q.CacheControl; {
	case wire.Blank(r.System):
	case q.NoSystem:
		h.System.Put(`{"role":"user","content":?},`+fillerAssistant, r.System)
	case h.Cached:
		h.System.Put(`{"role":"system","content":[{"type":"text","text":?`+r.Marker()+`}]},`, r.System)
	default:
		h.System.Put(`{"role":"system","content":?},`, r.System)
	}
	return h
}

func writeReply(h *wire.History, q wire.Quirks, reply wire.Reply) {
	h.Put(`{"role":"assistant","content":`)
	if reply.Text == "" {
		h.PutRemovable(wire.EmptyTexts, "null", `""`)
	} else {
		h.Put("?", reply.Text)
	}
	writeReasoning(h, q.Reasoning, reply)
	h.PutIf(len(reply.Calls) > 0, `,"tool_calls":[`)
	for i, call := range reply.Calls {
		h.Put(`{"id":?,"type":"function","function":{"name":?,"arguments":?}`, call.ID, call.Name, string(call.Input))
		extra, _ := model.CleanInput(call.Opaque)
		unsigned := ""
		if i == 0 && (q.SignedCalls || bytes.Contains(extra, []byte(`"thought_signature"`))) {
			unsigned = unsignedCall
		}
		if rawjson.Present(extra) {
			h.PutRemovable(wire.Reasoning, unsigned, `,"extra_content":?`, extra)
		} else {
			h.Put(unsigned)
		}
		h.Put("},")
	}
	if len(reply.Calls) > 0 {
		h.End("]")
	}
	h.Put("},")
}

func writeReasoning(h *wire.History, replay wire.Replay, reply wire.Reply) {
	var text string
	var source reasoningSource
	for _, block := range reply.Reasoning {
		text += block.Text
		if len(block.Opaque) > 0 && json.Unmarshal(block.Opaque, &source) != nil {
			source = reasoningSource{Field: fieldContent}
		}
	}
	switch replays := replay != wire.ReplayNone; {
	case replay == wire.ReplayRequired:
		h.PutRemovable(wire.Reasoning, fillerReasoning, `,"reasoning_content":?`, cmp.Or(text, "(none)"))
	case replays && len(source.Details) > 0:
		h.PutRemovable(wire.Reasoning, "", `,"reasoning_details":?`, rawjson.Of(source.Details))
	case replays && text != "" && source.Field == fieldReasoningContent:
		h.PutRemovable(wire.Reasoning, "", `,"reasoning_content":?`, text)
	case replay == wire.ReplayAll && text != "" && source.Field == fieldReasoning:
		h.PutRemovable(wire.Reasoning, "", `,"reasoning":?`, text)
	default:
		h.PutRemovable(wire.Gaps, fillerReasoning, "")
	}
}

func writeTail(out *rawjson.Buffer, q wire.Quirks, tail wire.Tail) {
	for _, result := range tail.Results {
		out.Put(`{"role":"tool","tool_call_id":?,`, result.CallID)
		writeContent(out, q, wire.Part{Text: result.Text})
	}
	// Tool messages hold only text.
	if user := tail.UserWithImages(); len(user) > 0 {
		out.PutIf(len(tail.Results) > 0 && q.NoUserAfterTool, fillerAssistant)
		out.Put(`{"role":"user",`)
		writeContent(out, q, user...)
	}
}

// writeContent ends a message. Every server takes a string, so it uses a list
// of parts only for images and PDFs, and where a part may get a cache marker.
func writeContent(out *rawjson.Buffer, q wire.Quirks, parts ...wire.Part) {
	if !q.CacheControl && !slices.ContainsFunc(parts, func(p wire.Part) bool { return !p.IsText() }) {
		texts := lists.Map(parts, func(p wire.Part) string { return p.Text })
		out.Put(`"content":?},`, strings.Join(texts, "\n\n"))
		return
	}
	out.Put(`"content":[`)
	for _, p := range parts {
		out.PutIf(p.IsText(), `{"type":"text","text":?},`, p.Text)
		out.PutIf(p.Image != "", `{"type":"image_url","image_url":{"url":?}},`, p.Image)
		out.PutIf(p.PDF != "", `{"type":"file","file":{"filename":?,"file_data":?}},`, p.Name, p.PDFURL())
	}
	out.End("]},")
}
