// Package responses speaks OpenAI's streaming Responses wire. The service is
// told to store nothing, so each request holds the whole history.
package responses

import (
	"encoding/json"

	"github.com/holdfast-runtime/holdfast/internal/base/rawjson"
	"github.com/holdfast-runtime/holdfast/internal/model"
	"github.com/holdfast-runtime/holdfast/internal/model/wire"
)

// Protocol is the wire. Its tools turn strict mode off, in which every property would be required.
var Protocol = wire.Protocol{
	Name: "responses", Title: "Responses", Path: "responses", MaxImageBytes: 20 << 20,
	Tool: `{"type":"function","strict":false,"name":?,"description":?,"parameters":?}`,
	Head: head, WriteReply: writeReply, WriteTail: writeTail,
	NewDecoder: func(out *wire.Output) wire.Decoder { return &decoder{out: out} },
	Adapt: func(name string, q *wire.Quirks) {
		if neverReasons().MatchString(name) {
			q.NoInclude, q.Summaries = true, false
		}
	},
}

// neverReasons goes by a model's name, which gateways and clouds keep within their own.
var neverReasons = model.Words(`(^|[/:])(chat)?gpt-[34]`)

func head(r wire.Request) wire.Head {
	h := r.Open("max_output_tokens")
	h.Options.PutIf(!r.Quirks.NoStore, `"store":false,`)
	h.Options.PutIf(!r.Quirks.NoInclude, `"include":["reasoning.encrypted_content"],`)
	if r.Effort != "" || r.Quirks.Summaries {
		h.Options.Put(`"reasoning":{`)
		h.Options.PutIf(r.Effort != "", `"effort":?,`, r.Effort)
		h.Options.PutIf(r.Quirks.Summaries, `"summary":"auto",`)
		h.Options.End("},")
	}
	if schema := r.OutputSchema; schema != nil {
		h.Options.Put(`"text":{"format":{"type":"json_schema","name":"answer","strict":?,"schema":?}},`,
			wire.ClosedSchema(schema, true), schema)
	}
	r.PutCacheKey(&h.Options)
	h.System.Put(`"input":[`)
	if !wire.Blank(r.System) {
		writeMessage(&h.System, "system", wire.Part{Text: r.System})
	}
	return h
}

// writeReply sends an item's id only after reasoning. The service pairs the
// two by it, and refuses either without the other.
func writeReply(h *wire.History, _ wire.Quirks, reply wire.Reply) {
	reasoned := false
	for _, piece := range reply.Pieces(isSealed) {
		if piece.Sealed != nil {
			h.PutRemovable(wire.Reasoning, "", "?,", piece.Sealed)
			reasoned = true
			continue
		}
		h.Put("{")
		if reasoned && wire.Plain(piece.ItemID, wire.MaxNameBytes) {
			h.PutRemovable(wire.Reasoning, "", `"id":?,`, piece.ItemID)
		}
		if call := piece.Call; call != nil {
			h.Put(`"type":"function_call","call_id":?,"name":?,"arguments":?},`, call.ID, call.Name, string(call.Input))
			continue
		}
		h.Put(`"type":"message","role":"assistant","status":"completed",`)
		h.PutIf(piece.Phase != "", `"phase":?,`, piece.Phase)
		h.Put(`"content":[{"type":"output_text","annotations":[],"text":?}]},`, piece.Text)
	}
}

// isSealed is false for reasoning that the service would have to look up.
func isSealed(raw json.RawMessage) bool {
	reasoning := rawjson.As[item](raw)
	return reasoning.Type == "reasoning" && reasoning.Encrypted != ""
}

// writeTail puts images in a user message, where every service takes them.
func writeTail(out *rawjson.Buffer, _ wire.Quirks, tail wire.Tail) {
	for _, result := range tail.Results {
		out.Put(`{"type":"function_call_output","call_id":?,"output":?},`, result.CallID, result.Text)
	}
	if user := tail.UserWithImages(); len(user) > 0 {
		writeMessage(out, "user", user...)
	}
}

func writeMessage(out *rawjson.Buffer, role string, parts ...wire.Part) {
	out.Put(`{"type":"message","role":?,"content":[`, role)
	for _, part := range parts {
		out.PutIf(part.IsText(), `{"type":"input_text","text":?},`, part.Text)
		out.PutIf(part.Image != "", `{"type":"input_image","detail":"auto","image_url":?},`, part.Image)
		out.PutIf(part.PDF != "", `{"type":"input_file","filename":?,"file_data":?},`, part.Name, part.PDFURL())
	}
	out.End("]},")
}
