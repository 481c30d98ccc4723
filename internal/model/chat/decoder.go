package chat

import (
	"bytes"
	"cmp"
	"encoding/json"
	"slices"
	"strings"

	"github.com/holdfast-runtime/holdfast/internal/base/rawjson"
	"github.com/holdfast-runtime/holdfast/internal/base/sse"
	"github.com/holdfast-runtime/holdfast/internal/model"
	"github.com/holdfast-runtime/holdfast/internal/model/wire"
)

// chunk is one event of a stream, or a whole reply. Members whose type differs
// between servers stay encoded.
type chunk struct {
	Choices []choice `json:"choices"`
	Groq    report   `json:"x_groq"`
	report
}

// report is what servers put at any of three levels of a chunk.
type report struct{ Usage, Error json.RawMessage }

type choice struct {
	Delta   delta `json:"delta"`
	Message *delta
	Finish  string `json:"finish_reason"`
	// Native is the reason of the service behind OpenRouter, whose own may say less.
	Native string `json:"native_finish_reason"`
	report
}

type delta struct {
	// Content is a string or a list of [contentPart].
	Content          json.RawMessage `json:"content"`
	Reasoning        json.RawMessage
	ReasoningContent json.RawMessage `json:"reasoning_content"`
	Details          json.RawMessage `json:"reasoning_details"`
	Refusal          string
	Calls            []callDelta `json:"tool_calls"`
}

type contentPart struct {
	Text string
	// Thinking is a string or a list of text parts.
	Thinking json.RawMessage
}

// cost is nil for a call that OpenRouter made with the user's own key, where it is only a fee.
func (r report) cost() *float64 {
	var u struct {
		Cost   *float64
		OwnKey bool `json:"is_byok"`
	}
	if json.Unmarshal(r.Usage, &u) != nil || u.Cost == nil || *u.Cost < 0 || u.OwnKey {
		return nil
	}
	return u.Cost
}

// decoder builds a reply from chunks.
type decoder struct {
	out *wire.Output

	textParts, reasoningParts wire.Fragments
	think                     thinkSplitter
	// field is where the reasoning came from, once reasoned is set.
	field    reasoningField
	reasoned bool
	details  []*mergedDetail
	calls    []*partialCall

	finish, native string
	refusal        strings.Builder
}

func (d *decoder) Event(event sse.Event) error {
	var c chunk
	switch ok, err := wire.Decode(event, &c, ""); {
	case !ok && event.Name != "" && event.Name != "message":
		return nil // it is no chunk
	case !ok:
		return err
	case rawjson.Present(c.Error):
		return wire.Reported(event.Data)
	}
	return d.addChunk(&c)
}

func (d *decoder) Whole(data []byte) error {
	var c chunk
	if json.Unmarshal(data, &c) != nil || len(c.Choices) == 0 || c.Choices[0].Message == nil {
		return wire.ErrOtherProtocol
	}
	first := &c.Choices[0]
	first.Delta, first.Finish = *first.Message, cmp.Or(first.Finish, "stop")
	for i := range first.Delta.Calls {
		first.Delta.Calls[i].Index = &i
	}
	return d.addChunk(&c)
}

func (d *decoder) addChunk(c *chunk) error {
	var first choice
	if len(c.Choices) > 0 {
		first = c.Choices[0]
	}
	for _, failure := range []json.RawMessage{first.Error, c.Groq.Error} {
		if rawjson.Present(failure) {
			return wire.Reported(failure)
		}
	}
	out := d.out
	if out.Request.Quirks.ReportsCost && rawjson.Present(c.Usage) {
		out.CostUSD = cmp.Or(c.cost(), out.CostUSD)
	}
	opened, size := len(d.calls), out.Size
	d.addDelta(&first.Delta)
	usage := cmp.Or(wire.OpenAIUsage(c.Usage), wire.OpenAIUsage(first.Usage), wire.OpenAIUsage(c.Groq.Usage))
	if grew := out.Size > size; usage != nil || grew {
		// A server that counts in every chunk says nothing of the end by it.
		out.Counted = usage != nil && usage.OutputTokens > 0 && (!grew || out.Usage == nil) && !d.insideCall()
		out.Usage = cmp.Or(usage, out.Usage)
	}
	// A finish reason says nothing about a call that starts after it.
	if first.Finish != "" || len(d.calls) > opened {
		d.finish, d.native, out.Finished = first.Finish, first.Native, first.Finish != ""
	}
	if len(d.details) > maxDetails {
		return wire.Final("the model's reply has more than %d blocks of reasoning", maxDetails)
	}
	return nil
}

func (d *decoder) addDelta(part *delta) {
	// Some servers send the same reasoning in two fields.
	switch detailText := d.addDetails(part.Details); {
	case rawjson.Present(part.ReasoningContent):
		d.addReasoning(d.reasoningParts.Next(part.ReasoningContent), fieldReasoningContent)
	case rawjson.Present(part.Reasoning):
		d.addReasoning(d.reasoningParts.Next(part.Reasoning), fieldReasoning)
	default:
		d.addReasoning(detailText, fieldReasoning)
	}
	if bytes.HasPrefix(part.Content, []byte("[")) {
		d.addParts(rawjson.As[[]contentPart](part.Content))
	} else {
		d.addMixed(d.think.split(d.textParts.Next(part.Content)))
	}
	d.refusal.WriteString(part.Refusal)
	d.out.AddText(part.Refusal)
	for i := 0; i < len(part.Calls) && len(d.calls) <= wire.MaxCalls; i++ {
		d.addCall(&part.Calls[i])
	}
}

func (d *decoder) addParts(parts []contentPart) {
	for _, part := range parts {
		d.addReasoning(rawjson.As[string](part.Thinking), fieldContent)
		for _, thought := range rawjson.As[[]contentPart](part.Thinking) {
			d.addReasoning(thought.Text, fieldContent)
		}
		d.addMixed(d.think.split(part.Text))
	}
}

func (d *decoder) addMixed(reasoning, text string) {
	d.addReasoning(reasoning, fieldContent)
	d.out.AddText(text)
}

func (d *decoder) addReasoning(text string, field reasoningField) {
	if text != "" && !d.reasoned {
		d.field, d.reasoned = field, true
	}
	d.out.AddReasoning(text)
}

func (d *decoder) End() (model.Stop, string, error) {
	d.addMixed(d.think.flush())
	d.out.Opaque = d.reasoningSource()
	usage, limit := d.out.Usage, int64(d.out.Request.MaxTokens)
	switch native, err := wire.StopOf(d.native); {
	case d.refusal.Len() > 0:
		return model.StopRefused, d.refusal.String(), nil
	case err == nil && native != model.StopDone:
		return native, d.native, nil
	case d.finish == "" && usage != nil && limit > 0 && usage.OutputTokens >= limit:
		return model.StopTruncated, "", nil
	}
	stop, err := wire.StopOf(d.finish)
	return stop, d.finish, err
}

// callDelta is a piece of a tool call. Servers interleave calls, omit or reuse the index,
// change the id and repeat the name, so no one of those identifies a call.
type callDelta struct {
	Index    *int
	ID       string
	Function struct {
		Name string
		// Arguments is a fragment of JSON in a string, or a whole object.
		Arguments json.RawMessage
	}
	Extra json.RawMessage `json:"extra_content"`
}

func (d *callDelta) arguments(parts *wire.Fragments) string {
	raw := d.Function.Arguments
	if len(raw) == 0 || raw[0] == '"' || string(raw) == "null" {
		return parts.Next(raw)
	}
	return string(raw)
}

type partialCall struct {
	wire.OpenCall
	index *int
	parts wire.Fragments
}

func (c *partialCall) size() int { return len(c.ID) + len(c.Name) + len(c.Arguments) + len(c.Opaque) }

func (d *decoder) addCall(part *callDelta) {
	call := d.continued(part)
	if call != nil && call.isRepeatedBy(part) {
		return
	}
	if call == nil || call.isFollowedBy(part) {
		call = &partialCall{index: part.Index}
		d.calls = append(d.calls, call)
		d.out.AddCall("", &call.OpenCall)
	}
	before := call.size()
	call.ID = cmp.Or(call.ID, part.ID)
	if part.Function.Name != call.Name && len(call.Name) <= 2*wire.MaxNameBytes {
		call.Name += part.Function.Name
	}
	call.Arguments = append(call.Arguments, part.arguments(&call.parts)...)
	if rawjson.Present(part.Extra) {
		call.Opaque = part.Extra
	}
	d.out.Size += call.size() - before
}

// insideCall reports whether the last call's arguments have begun and not ended.
func (d *decoder) insideCall() bool {
	last := len(d.calls) - 1
	return last >= 0 && len(d.calls[last].Arguments) > 0 && !d.calls[last].Complete()
}

// continued returns the call that a delta would continue, if there is one.
func (d *decoder) continued(part *callDelta) *partialCall {
	var latest *partialCall
	for _, call := range slices.Backward(d.calls) {
		if part.Index != nil && (call.index == nil || *call.index != *part.Index) {
			continue
		}
		if part.ID == "" || part.ID == call.ID {
			return call
		}
		latest = cmp.Or(latest, call)
	}
	// If the index is new, bare arguments can only belong to an open call.
	if last := len(d.calls) - 1; last >= 0 && part.ID == "" && part.Function.Name == "" && !d.calls[last].Complete() {
		return d.calls[last]
	}
	return latest
}

// isFollowedBy reports whether the delta starts the next call.
func (c *partialCall) isFollowedBy(d *callDelta) bool {
	if d.Function.Name == "" || c.Name == "" {
		return false
	}
	brings := d.Function.Name != c.Name || !wire.Blank(d.arguments(new(wire.Fragments)))
	return d.ID != "" && c.ID != "" && d.ID != c.ID || brings && c.Complete()
}

// isRepeatedBy spots a server that sums up a finished call, which must not make it run twice.
func (c *partialCall) isRepeatedBy(d *callDelta) bool {
	return d.ID != "" && d.ID == c.ID && d.Function.Name == c.Name &&
		d.arguments(new(wire.Fragments)) == string(c.Arguments) && c.Complete()
}
