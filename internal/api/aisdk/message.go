package aisdk

import (
	"context"
	"encoding/json"

	"github.com/holdfast-runtime/holdfast/internal/api/walk"
	"github.com/holdfast-runtime/holdfast/internal/service"
	"github.com/holdfast-runtime/holdfast/thread"
)

// Message is the AI SDK's UIMessage.
type Message struct {
	ID       string `json:"id" doc:"A user's is the page's own. An assistant's is its turn's."`
	Role     string `json:"role" doc:"user or assistant."`
	Metadata any    `json:"metadata,omitempty" doc:"An assistant's has status, waitingFor and perhaps error."`
	Parts    []Part `json:"parts" doc:"What it says, in order."`
}

// Part is one of a [Message]. Its type says which fields apply.
type Part struct {
	Type             string          `json:"type" doc:"text, reasoning, file, step-start, data-steer or tool-NAME."`
	ID               string          `json:"id,omitempty" doc:"That of reasoning or of data."`
	Text             string          `json:"text,omitempty" doc:"That of text or of reasoning."`
	State            string          `json:"state,omitempty" doc:"How far it has come."`
	ProviderMetadata Labels          `json:"providerMetadata,omitzero" doc:"Where a text comes from."`
	Data             json.RawMessage `json:"data,omitempty" doc:"The text of a steer."`

	MediaType string `json:"mediaType,omitempty" doc:"A file's type."`
	Filename  string `json:"filename,omitempty" doc:"A file's name."`
	URL       string `json:"url,omitempty" doc:"A file's content."`

	ToolCallID       string          `json:"toolCallId,omitempty" doc:"The id of a call's item."`
	Input            json.RawMessage `json:"input,omitempty" doc:"A call's arguments."`
	Output           json.RawMessage `json:"output,omitempty" doc:"A call's result."`
	ErrorText        string          `json:"errorText,omitempty" doc:"Why a call failed."`
	ProviderExecuted *bool           `json:"providerExecuted,omitempty" doc:"Whether the page has nothing to do."`
	Approval         *Approval       `json:"approval,omitempty" doc:"What the user is asked, and has answered."`
}

// Approval is a call's.
type Approval struct {
	ID       thread.RequestID `json:"id" doc:"The request."`
	Approved *bool            `json:"approved,omitempty" doc:"The user's answer."`
	Reason   string           `json:"reason,omitempty" doc:"What the model is told with a denial."`
}

// Labels are kept by the page with a text, and come back with it.
type Labels struct {
	Holdfast Origin `json:"holdfast" doc:"Ours."`
}

// Origin names a text's item.
type Origin struct {
	Item       string `json:"item" doc:"The item's id."`
	Superseded bool   `json:"superseded,omitempty" doc:"Whether the model gave it again, so that a page hides it."`
}

// The states of a part.
const (
	inputAvailable    = "input-available"
	approvalRequested = "approval-requested"
	approvalResponded = "approval-responded"
	outputAvailable   = "output-available"
	outputError       = "output-error"
	outputDenied      = "output-denied"
)

const steerType = "data-steer"

// progress is the metadata of an assistant's message.
type progress struct {
	Status     thread.Status        `json:"status"`
	WaitingFor []thread.RequestKind `json:"waitingFor"`
	Error      string               `json:"error,omitempty"`
}

func progressOf(w *walk.Walk) progress {
	return progress{Status: w.Turn().Status, WaitingFor: w.Waits(), Error: w.Turn().Error}
}

func textType(reasoning bool) string {
	if reasoning {
		return "reasoning"
	}
	return "text"
}

// History returns a chat's messages, as useChat takes them to begin with.
func (e *Edge) History(ctx context.Context, who service.Caller, id thread.ID, page service.ChatPage,
) ([]Message, error) {
	history, err := walk.Chat{Service: e.service, Who: who, ID: id}.History(ctx, page)
	messages := []Message{}
	for _, x := range history {
		answer := Message{ID: string(x.Turn().ID), Role: roleAssistant, Metadata: progressOf(x.Walk), Parts: []Part{}}
		for _, change := range x.Changes {
			answer.apply(change)
		}
		messages = append(messages, Message{ID: x.MessageID, Role: roleUser, Parts: promptParts(x)}, answer)
	}
	return messages, err
}

func promptParts(x walk.Exchange) (parts []Part) {
	for _, file := range x.Files {
		parts = append(parts, Part{Type: "file", MediaType: file.MediaType, Filename: file.Name, URL: file.URL})
	}
	if x.Prompt.Detail != "" {
		parts = append(parts, Part{Type: "text", Text: x.Prompt.Detail})
	}
	return parts
}

// apply does what useChat would do with a change's chunks. In a history, all of a part's changes come together.
func (m *Message) apply(c walk.Change) {
	switch c.Op {
	case walk.Step:
		m.Parts = append(m.Parts, Part{Type: "step-start"})
	case walk.Steer:
		m.Parts = append(m.Parts, Part{Type: steerType, ID: c.ID, Data: walk.Quoted(c.Text)})
	case walk.Text:
		m.Parts = append(m.Parts, Part{
			Type: textType(c.Reasoning), Text: c.Text, State: "streaming", ProviderMetadata: Labels{Origin{Item: c.ID}},
		})
	case walk.Call:
		m.Parts = append(m.Parts, Part{
			Type: "tool-" + c.Tool, ToolCallID: c.ID, State: inputAvailable, Input: c.Input,
			ProviderExecuted: new(c.Request == nil),
		})
	}
	switch last := &m.Parts[len(m.Parts)-1]; {
	case c.Op == walk.TextEnd:
		last.State = "done"
	case c.Op == walk.Ask && c.Request.Kind == thread.RequestApproval:
		last.State, last.Approval = approvalRequested, &Approval{ID: c.Request.ID}
	case c.Op == walk.Result && c.Failed:
		last.State, last.ErrorText = outputError, c.Text
	case c.Op == walk.Result:
		last.State, last.Output = outputAvailable, output(c.Text)
	}
}
