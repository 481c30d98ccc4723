package aisdk

import (
	"context"
	"encoding/json"
	"reflect"
	"strings"

	"github.com/holdfast-runtime/holdfast/internal/api/walk"
	"github.com/holdfast-runtime/holdfast/thread"
)

// chunk is the AI SDK's UIMessageChunk.
type chunk struct {
	Type             string          `json:"type"`
	ID               string          `json:"id,omitempty"`
	Delta            string          `json:"delta,omitempty"`
	ProviderMetadata Labels          `json:"providerMetadata,omitzero"`
	Data             json.RawMessage `json:"data,omitempty"`

	ToolCallID       string           `json:"toolCallId,omitempty"`
	ToolName         string           `json:"toolName,omitempty"`
	Input            json.RawMessage  `json:"input,omitempty"`
	InputTextDelta   string           `json:"inputTextDelta,omitempty"`
	ProviderExecuted *bool            `json:"providerExecuted,omitempty"`
	ApprovalID       thread.RequestID `json:"approvalId,omitempty"`
	Output           json.RawMessage  `json:"output,omitempty"`
	ErrorText        string           `json:"errorText,omitempty"`

	MessageID    thread.TurnID `json:"messageId,omitempty"`
	Metadata     *progress     `json:"messageMetadata,omitempty"`
	FinishReason string        `json:"finishReason,omitempty"`
}

// writer turns a walk's changes into chunks.
type writer struct {
	*walk.Stream
	// resets says that the page knows reset-step.
	resets bool
	// told is the metadata that the page has, and nil before the start.
	told *progress
	// texts are the open parts, by their type. A reply has at most one of each.
	texts map[string]*openText
	// inStep says that this answer has begun a step, and spoke that the last step ends in text.
	inStep, spoke bool
}

// openText is a part that can still be added to.
type openText struct {
	part, item string
	// stale is what the part shows of a text that was taken back. Of its replacement, held is yet to be shown.
	stale, held string
}

func newWriter(s *walk.Stream, resets bool) *writer {
	return &writer{Stream: s, resets: resets, texts: map[string]*openText{}}
}

func (w *writer) write(_ context.Context, changes []walk.Change) error {
	now := progressOf(w.Walk)
	if w.told == nil {
		w.told = &now
		w.Send(chunk{Type: "start", MessageID: w.Turn().ID, Metadata: &now})
	}
	for _, c := range changes {
		w.change(c)
	}
	if w.Over() {
		w.finish(now)
	} else if !reflect.DeepEqual(now, *w.told) {
		w.told = &now
		w.Send(chunk{Type: "message-metadata", Metadata: &now})
	}
	return nil
}

func (w *writer) change(c walk.Change) {
	kind := textType(c.Reasoning)
	switch c.Op {
	case walk.Step:
		w.endStep()
		w.inStep = true
		w.Send(chunk{Type: "start-step"})
	case walk.Text:
		w.text(kind, c.ID, c.Text)
	case walk.TextEnd:
		if open := w.texts[kind]; open != nil && open.item == c.ID {
			w.endText(kind)
		}
	case walk.Retract:
		w.retract(kind, c)
	case walk.Steer:
		w.Send(chunk{Type: steerType, ID: c.ID, Data: walk.Quoted(c.Text)})
	case walk.Call:
		if w.spoke = false; c.Request == nil || c.Request.Kind == thread.RequestApproval {
			w.offer(c, true)
		}
	case walk.Ask:
		w.ask(c)
	case walk.Result:
		w.result(c)
	}
}

func (w *writer) text(kind, item, delta string) {
	w.spoke = true
	if open := w.texts[kind]; open != nil && open.stale != "" {
		open.item, open.held = item, open.held+delta
		rest, repeats := strings.CutPrefix(open.held, open.stale)
		if repeats {
			open.stale, open.held = "", ""
			w.delta(kind, rest)
		} else if !strings.HasPrefix(open.stale, open.held) {
			w.dropStale(kind)
		}
		return
	}
	if open := w.texts[kind]; open == nil || open.item != item {
		w.endText(kind)
		w.texts[kind] = &openText{part: item, item: item}
		w.Send(chunk{Type: kind + "-start", ID: item, ProviderMetadata: Labels{Origin{Item: item}}})
	}
	w.delta(kind, delta)
}

func (w *writer) delta(kind, delta string) {
	open := w.texts[kind]
	c := chunk{Type: kind + "-delta", ID: open.part, Delta: delta}
	if open.item != open.part {
		c.ProviderMetadata.Holdfast.Item = open.item
	}
	if delta != "" {
		w.Send(c)
	}
}

// retract leaves the part open for a page that cannot take text back. If the model says the same
// again, only what is new is added to it.
func (w *writer) retract(kind string, c walk.Change) {
	switch open := w.texts[kind]; {
	case w.resets:
		clear(w.texts)
		w.Send(chunk{Type: "reset-step"})
	case open == nil || open.item != c.ID:
	case open.stale == "":
		open.item, open.stale = "", c.Text
	default:
		open.item, open.held = "", ""
	}
}

// dropStale closes a part whose text was not said again, marked so that a page can hide it.
func (w *writer) dropStale(kind string) {
	open := w.texts[kind]
	delete(w.texts, kind)
	w.Send(chunk{Type: kind + "-end", ID: open.part, ProviderMetadata: Labels{Origin{open.part, true}}})
	if open.held != "" {
		w.text(kind, open.item, open.held)
	}
}

func (w *writer) endText(kind string) {
	if open := w.texts[kind]; open != nil && open.stale != "" {
		w.dropStale(kind)
	}
	if open := w.texts[kind]; open != nil {
		delete(w.texts, kind)
		w.Send(chunk{Type: kind + "-end", ID: open.part, ProviderMetadata: Labels{Origin{Item: open.item}}})
	}
}

func (w *writer) endStep() {
	w.endText(textType(true))
	if w.endText(textType(false)); w.inStep {
		w.inStep = false
		w.Send(chunk{Type: "finish-step"})
	}
}

// offer makes the page run the call, unless it is ours.
func (w *writer) offer(c walk.Change, ours bool) {
	w.Send(chunk{
		Type: "tool-input-available", ToolCallID: c.ID, ToolName: c.Tool, Input: c.Input, ProviderExecuted: &ours,
	})
}

func (w *writer) ask(c walk.Change) {
	if c.Request.Kind != thread.RequestApproval {
		w.offer(c, false)
		return
	}
	// A page posts again once every call that is not ours has its answer, so this one must not be ours.
	// Only these chunks say so without making the page run it.
	w.Send(chunk{Type: "tool-input-start", ToolCallID: c.ID, ToolName: c.Tool, ProviderExecuted: new(false)})
	w.Send(chunk{Type: "tool-input-delta", ToolCallID: c.ID, InputTextDelta: string(c.Input)})
	w.Send(chunk{Type: "tool-approval-request", ToolCallID: c.ID, ApprovalID: c.Request.ID})
}

func (w *writer) result(c walk.Change) {
	end := chunk{Type: "tool-output-available", ToolCallID: c.ID, ProviderExecuted: new(true)}
	switch {
	case c.Before.Denied && (c.Failed || c.Tool == ""):
		end = chunk{Type: "tool-output-denied", ToolCallID: c.ID}
	case c.Failed:
		end.Type, end.ErrorText = "tool-output-error", c.Text
	default:
		end.Output = output(c.Text)
	}
	w.Send(end)
}

func (w *writer) finish(now progress) {
	w.endStep()
	end := chunk{Type: "finish", Metadata: &now, FinishReason: "stop"}
	switch turn := w.Turn(); {
	case !turn.Status.Settled():
		end.FinishReason = "tool-calls"
	case turn.Status == thread.Failed:
		w.Send(chunk{Type: "message-metadata", Metadata: &now})
		end = chunk{Type: "error", ErrorText: now.Error}
	case turn.Status != thread.Completed:
		end.FinishReason = "other"
	}
	if now.Status.Settled() && now.Status != thread.Failed && !w.spoke {
		// A page whose last step has only answered calls would post them again without end.
		w.Send(chunk{Type: "start-step"})
		w.Send(chunk{Type: "finish-step"})
	}
	w.Send(end)
	w.SendRaw([]byte("[DONE]"))
}
