// Package anthropic speaks Anthropic's streaming Messages wire.
package anthropic

import (
	"cmp"
	"encoding/json"
	"net/http"
	"slices"

	"github.com/holdfast-runtime/holdfast/internal/base/rawjson"
	"github.com/holdfast-runtime/holdfast/internal/model"
	"github.com/holdfast-runtime/holdfast/internal/model/wire"
	"github.com/holdfast-runtime/holdfast/thread"
)

// Protocol is the wire. Its default cap is low enough for any server.
var Protocol = wire.Protocol{
	Name: "messages", Title: "Anthropic Messages", Path: "messages", MaxImageBytes: 5 << 20, DefaultMaxTokens: 8192,
	Tool: `{"name":?,"description":?,"input_schema":?}`,
	Head: head, WriteReply: writeReply, WriteTail: writeTail, Authorize: authorize, Adapt: chooseThinking,
	NewDecoder:  func(out *wire.Output) wire.Decoder { return &decoder{out: out, open: map[int]*openBlock{}} },
	TakesSchema: func(r model.Request) bool { return wire.ClosedSchema(r.OutputSchema, false) },
}

func authorize(e wire.Endpoint, header http.Header) {
	header.Set("Anthropic-Version", cmp.Or(e.Version, "2023-06-01"))
	if e.Key != "" {
		header.Set("X-Api-Key", e.Key)
	}
}

// These go by a model's name, which gateways and clouds keep within their own.
var (
	claude = model.Words(`claude`)
	// Models up to Claude 4.5 think only within a budget.
	olderClaude = model.Words(`claude-([23]|([a-z]+-)?4([-.][015](\D|$)|[-@]20|-[a-z]|$))`)
	// Other makers' models that are served on this wire sign nothing that binds, and some demand their reasoning back.
	otherMakers = model.Words(`deepseek|kimi|minimax|glm|qwen|mimo`)
)

// chooseThinking takes a Claude that it does not know for a new one, and so any other
// model of a provider whose quirks say that its models are adaptive.
func chooseThinking(name string, q *wire.Quirks) {
	older := olderClaude().MatchString(name)
	q.BoundReasoning = !older && !otherMakers().MatchString(name)
	switch q.Adaptive = !older && (q.Adaptive || claude().MatchString(name)); {
	case q.Adaptive:
		q.Summaries = true
		if q.Efforts == nil {
			q.Efforts = thread.Efforts()[slices.Index(thread.Efforts(), thread.EffortLow):]
		}
	case q.Efforts == nil:
		q.Efforts, q.ThinkingBudget = thread.Efforts(), true
	case older:
		q.ThinkingBudget, q.EffortAndBudget = true, true
		if !slices.Contains(q.Efforts, thread.EffortNone) {
			q.Efforts = append([]thread.Effort{thread.EffortNone}, q.Efforts...)
		}
	}
}

// head marks the system prompt for the cache, as well as the history.
func head(r wire.Request) wire.Head {
	r.Quirks.NoCap = false // the wire demands one
	h, q, budget := r.Open("max_tokens"), r.Quirks, r.ThinkingBudget()
	switch {
	case budget > 0:
		h.Options.Put(`"thinking":{"type":"enabled","budget_tokens":?},`, budget)
	case q.Adaptive && q.Summaries:
		h.Options.Put(`"thinking":{"type":"adaptive","display":"summarized"},`)
	case q.Adaptive:
		h.Options.Put(`"thinking":{"type":"adaptive"},`)
	}
	effort := r.Effort != "" && (!q.ThinkingBudget || q.EffortAndBudget && budget > 0)
	if effort || r.OutputSchema != nil {
		h.Options.Put(`"output_config":{`)
		h.Options.PutIf(effort, `"effort":?,`, r.Effort)
		h.Options.PutIf(r.OutputSchema != nil, `"format":{"type":"json_schema","schema":?},`, r.OutputSchema)
		h.Options.End("},")
	}
	h.System.PutIf(!wire.Blank(r.System), `"system":[{"type":"text","text":?`+r.Marker()+`}],`, r.System)
	h.System.Put(`"messages":[`)
	h.Cached = true
	return h
}

func writeReply(h *wire.History, _ wire.Quirks, reply wire.Reply) {
	h.Put(`{"role":"assistant","content":[`)
	for _, piece := range reply.Pieces(isSealed) {
		switch call := piece.Call; {
		case piece.Sealed != nil:
			h.PutRemovable(wire.Reasoning, "", "?,", piece.Sealed)
		case call != nil:
			h.Put(`{"type":"tool_use","id":?,"name":?,"input":?},`, call.ID, call.Name, call.Input)
		default:
			writeParts(&h.Buffer, wire.Part{Text: piece.Text})
		}
	}
	h.End("]},")
}

func isSealed(raw json.RawMessage) bool {
	block := rawjson.As[contentBlock](raw)
	return block.Type == "thinking" && block.Signature != "" || block.Type == "redacted_thinking" && block.Data != ""
}

// writeTail writes one user message, which the results must lead.
func writeTail(out *rawjson.Buffer, _ wire.Quirks, tail wire.Tail) {
	out.Put(`{"role":"user","content":[`)
	for _, result := range tail.Results {
		out.Put(`{"type":"tool_result","tool_use_id":?,`, result.CallID)
		// A result that is flagged may hold only text.
		out.PutIf(result.Failed && len(result.Images) == 0, `"is_error":true,`)
		out.Put(`"content":[{"type":"text","text":?},`, result.Text)
		writeParts(out, result.Images...)
		out.End("]},")
	}
	writeParts(out, tail.User...)
	out.End("]},")
}

func writeParts(out *rawjson.Buffer, parts ...wire.Part) {
	for _, part := range parts {
		switch mediaType, data, inline := wire.Inline(part.Image); {
		case part.IsText():
			out.Put(`{"type":"text","text":?},`, part.Text)
		case part.PDF != "":
			out.Put(`{"type":"document","source":{"type":"base64","media_type":"application/pdf","data":?}},`, part.PDF)
		case inline:
			out.Put(`{"type":"image","source":{"type":"base64","media_type":?,"data":?}},`, mediaType, data)
		default:
			out.Put(`{"type":"image","source":{"type":"url","url":?}},`, part.Image)
		}
	}
}
