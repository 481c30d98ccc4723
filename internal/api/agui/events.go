package agui

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/holdfast-runtime/holdfast/internal/api/walk"
	"github.com/holdfast-runtime/holdfast/internal/base/lists"
	"github.com/holdfast-runtime/holdfast/internal/service"
	"github.com/holdfast-runtime/holdfast/thread"
)

const (
	cancelled = "cancelled" // The protocol spells it so.
	// historyTurns is the most that a page is sent.
	historyTurns = 1000

	approvalSchema = `{"type":"object","required":["approved"],"properties":{"approved":{"type":"boolean"},` +
		`"reason":{"type":"string"},"editedArgs":{"type":"object"}}}`
	answersSchema = `{"type":"object","required":["answers"],"properties":{"answers":{"type":"array","items":` +
		`{"type":"object","required":["id"],"properties":{"id":{"type":"string"},"label":{"type":"string"},` +
		`"value":{"type":"string"}}}}}}`
)

// event is one of any type. The protocol allows no null.
type event struct {
	Type      string    `json:"type"`
	ThreadID  thread.ID `json:"threadId,omitempty"`
	RunID     *string   `json:"runId,omitempty"`
	Outcome   *outcome  `json:"outcome,omitempty"`
	MessageID string    `json:"messageId,omitempty"`
	Role      string    `json:"role,omitempty"`
	Delta     string    `json:"delta,omitempty"`
	Messages  []Message `json:"messages,omitzero"`

	ToolCallID      string  `json:"toolCallId,omitempty"`
	ToolCallName    string  `json:"toolCallName,omitempty"`
	ParentMessageID string  `json:"parentMessageId,omitempty"`
	Content         *string `json:"content,omitempty"`

	Message string      `json:"message,omitempty"`
	Code    thread.Code `json:"code,omitempty"`
	Name    string      `json:"name,omitempty"`
	Value   *progress   `json:"value,omitempty"`
}

type outcome struct {
	Type               string      `json:"type"`
	Interrupts         []interrupt `json:"interrupts,omitempty"`
	PendingToolCallIDs []string    `json:"pendingToolCallIds,omitempty"`
}

type interrupt struct {
	ID             thread.RequestID `json:"id"`
	Reason         string           `json:"reason"`
	Message        string           `json:"message,omitempty"`
	ToolCallID     string           `json:"toolCallId"`
	ResponseSchema json.RawMessage  `json:"responseSchema"`
	ExpiresAt      time.Time        `json:"expiresAt,omitzero"`
	Metadata       *thread.Form     `json:"metadata,omitempty"`
}

// progress tells a page why nothing comes.
type progress struct {
	Status     thread.Status        `json:"status"`
	WaitingFor []thread.RequestKind `json:"waitingFor"`
}

// writer turns a walk's changes into events.
type writer struct {
	*walk.Stream
	chat walk.Chat
	// run has the ids that the page gave.
	run     event
	started bool
	// stale says that the page's messages are to be replaced by the stored ones.
	stale bool
	// open has the texts that are streaming, and says of each whether it is reasoning.
	open map[string]bool
	// parent is the message that the step's calls belong to.
	parent string
	told   progress
}

func newWriter(chat walk.Chat, in Input) *writer {
	w := &writer{
		Stream: new(walk.Stream), chat: chat, run: event{ThreadID: in.ThreadID, RunID: new(in.RunID)},
		open: map[string]bool{}, told: progress{Status: thread.InProgress}, parent: lastReply(in.Messages),
	}
	w.Translate = w.write
	return w
}

func (w *writer) write(ctx context.Context, changes []walk.Change) error {
	if !w.started {
		w.started, w.run.Type = true, "RUN_STARTED"
		w.Send(w.run)
	}
	retracted := lists.Filter(changes, func(c walk.Change) bool { return c.Op == walk.Retract })
	edited := func(c walk.Change) bool { return c.Op == walk.Ask && c.Edited && c.Before.Call }
	if w.stale || len(retracted) > 0 || slices.ContainsFunc(changes, edited) {
		if err := w.replaceMessages(ctx, retracted); err != nil {
			return err
		}
		changes = nil
	}
	for _, c := range changes {
		w.change(c)
	}
	if w.Walk == nil || w.Over() {
		w.finish()
	} else if now := (progress{w.Turn().Status, w.Waits()}); now.Status != w.told.Status ||
		!slices.Equal(now.WaitingFor, w.told.WaitingFor) {
		w.told = now
		w.Send(event{Type: "CUSTOM", Name: "holdfast.progress", Value: &now})
	}
	return nil
}

// replaceMessages is the only way to take text or arguments back. The walk goes on from the same cut of the store.
func (w *writer) replaceMessages(ctx context.Context, retracted []walk.Change) error {
	history, err := w.chat.History(ctx, service.ChatPage{Turns: historyTurns})
	w.stale = false
	w.endTexts()
	messages := []Message{}
	for _, x := range history {
		messages = append(messages, messagesOf(x)...)
		if err == nil && w.Walk != nil && x.Turn().ID == w.Turn().ID {
			w.parent, err = lastReply(messages), w.Continue(ctx, x)
		}
	}
	// A page keeps its own reasoning unless it is sent some.
	if !slices.ContainsFunc(messages, func(m Message) bool { return m.Role == roleReasoning }) {
		for _, c := range lists.Filter(retracted, func(c walk.Change) bool { return c.Reasoning }) {
			messages = append(messages, Message{ID: c.ID, Role: roleReasoning, Content: walk.Quoted("")})
		}
	}
	w.Send(event{Type: "MESSAGES_SNAPSHOT", Messages: messages})
	return err
}

func lastReply(messages []Message) (id string) {
	for _, m := range messages {
		if m.Role == roleAssistant && len(m.ID) <= walk.MaxIDBytes {
			id = m.ID
		}
	}
	return id
}

// The ids of the messages that have no item of their own.
func callsID(firstCall string) string { return "calls_" + firstCall }
func resultID(call string) string     { return "result_" + call }

func promptOf(x walk.Exchange) json.RawMessage {
	if len(x.Files) == 0 {
		return walk.Quoted(x.Prompt.Detail)
	}
	var parts []contentPart
	if x.Prompt.Detail != "" {
		parts = append(parts, contentPart{Type: "text", Text: x.Prompt.Detail})
	}
	for _, file := range x.Files {
		part := contentPart{
			Type: "document", Source: source{"url", file.URL, file.MediaType},
			Metadata: fmt.Appendf(nil, `{"filename":%s}`, walk.Quoted(file.Name)),
		}
		if file.IsImage() {
			part.Type = "image"
		}
		parts = append(parts, part)
	}
	content, _ := json.Marshal(parts) // Such plain data cannot fail.
	return content
}

func messagesOf(x walk.Exchange) []Message {
	messages := []Message{{ID: x.MessageID, Role: roleUser, Content: promptOf(x)}}
	parent := -1
	for _, c := range x.Changes {
		text := walk.Quoted(c.Text)
		switch {
		case c.Op == walk.Step:
			parent = -1
		case c.Op == walk.Steer:
			messages = append(messages, Message{ID: steerPrefix + c.ID, Role: roleUser, Content: text})
		case c.Op == walk.Text && c.Reasoning:
			messages = append(messages, Message{ID: c.ID, Role: roleReasoning, Content: text})
		case c.Op == walk.Text:
			parent, messages = len(messages), append(messages, Message{ID: c.ID, Role: roleAssistant, Content: text})
		case c.Op == walk.Call:
			if parent < 0 {
				parent, messages = len(messages), append(messages, Message{ID: callsID(c.ID), Role: roleAssistant})
			}
			messages[parent].ToolCalls = append(messages[parent].ToolCalls,
				ToolCall{ID: c.ID, Type: "function", Function: Function{c.Tool, string(c.Input)}})
		case c.Op == walk.Result:
			messages = append(messages, Message{ID: resultID(c.ID), Role: roleTool, ToolCallID: c.ID, Content: text})
		}
	}
	return messages
}

func (w *writer) change(c walk.Change) {
	switch c.Op {
	case walk.Step:
		w.parent = ""
	case walk.Text:
		w.text(c)
	case walk.TextEnd:
		w.endText(c.ID)
	case walk.Steer:
		id := steerPrefix + c.ID
		w.Send(event{Type: "TEXT_MESSAGE_START", MessageID: id, Role: roleUser})
		w.Send(event{Type: "TEXT_MESSAGE_CONTENT", MessageID: id, Delta: c.Text})
		w.Send(event{Type: "TEXT_MESSAGE_END", MessageID: id})
	case walk.Call:
		w.parent = cmp.Or(w.parent, callsID(c.ID))
		w.Send(event{Type: "TOOL_CALL_START", ToolCallID: c.ID, ToolCallName: c.Tool, ParentMessageID: w.parent})
		w.Send(event{Type: "TOOL_CALL_ARGS", ToolCallID: c.ID, Delta: string(c.Input)})
		w.Send(event{Type: "TOOL_CALL_END", ToolCallID: c.ID})
	case walk.Result:
		w.Send(event{
			Type: "TOOL_CALL_RESULT", MessageID: resultID(c.ID), ToolCallID: c.ID, Role: roleTool, Content: &c.Text,
		})
	}
}

func (w *writer) text(c walk.Change) {
	kind, role := "TEXT_MESSAGE_", roleAssistant
	if c.Reasoning {
		kind, role = "REASONING_MESSAGE_", roleReasoning
	} else {
		w.parent = c.ID
	}
	if _, open := w.open[c.ID]; !open {
		if w.open[c.ID] = c.Reasoning; c.Reasoning {
			w.Send(event{Type: "REASONING_START", MessageID: c.ID})
		}
		w.Send(event{Type: kind + "START", MessageID: c.ID, Role: role})
	}
	w.Send(event{Type: kind + "CONTENT", MessageID: c.ID, Delta: c.Text})
}

func (w *writer) endText(id string) {
	reasoning, open := w.open[id]
	if delete(w.open, id); reasoning {
		w.Send(event{Type: "REASONING_MESSAGE_END", MessageID: id})
		w.Send(event{Type: "REASONING_END", MessageID: id})
	} else if open {
		w.Send(event{Type: "TEXT_MESSAGE_END", MessageID: id})
	}
}

func (w *writer) endTexts() {
	for _, id := range slices.Sorted(maps.Keys(w.open)) {
		w.endText(id)
	}
}

func (w *writer) finish() {
	w.endTexts()
	end := w.run
	end.Type, end.Outcome = "RUN_FINISHED", &outcome{Type: "success"}
	switch {
	case w.Walk == nil, w.Turn().Status == thread.Completed:
	case w.Turn().Status == thread.Failed:
		end = event{Type: "RUN_ERROR", Message: w.Turn().Error, Code: w.Turn().ErrorCode}
	case w.Turn().Status.Settled():
		end.Outcome.Type = cancelled
	default:
		end.Outcome = outcomeOf(w.Asks)
	}
	w.Send(end)
}

// outcomeOf asks a person first. The page's tools are still pending in the next run.
func outcomeOf(asks []walk.Change) *outcome {
	person, tools := &outcome{Type: "interrupt"}, &outcome{Type: "success"}
	for _, c := range asks {
		r := c.Request
		ask := interrupt{ID: r.ID, ToolCallID: c.ID, ExpiresAt: r.Deadline}
		switch r.Kind {
		case thread.RequestApproval:
			ask.Reason, ask.Message, ask.ResponseSchema = "tool_call", r.Description, json.RawMessage(approvalSchema)
		case thread.RequestUserInput:
			ask.Reason, ask.Message = "input_required", r.Form.Questions[0].Question
			ask.ResponseSchema, ask.Metadata = json.RawMessage(answersSchema), &r.Form
		default:
			tools.PendingToolCallIDs = append(tools.PendingToolCallIDs, c.ID)
			continue
		}
		person.Interrupts = append(person.Interrupts, ask)
	}
	if person.Interrupts != nil {
		return person
	}
	return tools
}
