// Package agui speaks AG-UI 1.0. A run follows one turn until that ends or needs the page, and each message but
// the user's has the id of its item.
package agui

import (
	"cmp"
	"context"
	"encoding/json"
	"slices"
	"strings"

	"github.com/holdfast-runtime/holdfast/internal/api/walk"
	"github.com/holdfast-runtime/holdfast/internal/base/rawjson"
	"github.com/holdfast-runtime/holdfast/internal/service"
	"github.com/holdfast-runtime/holdfast/thread"
)

// Input is AG-UI's RunAgentInput.
type Input struct {
	ThreadID       thread.ID       `json:"threadId" doc:"The thread, which is made on first use."`
	RunID          string          `json:"runId" doc:"The page's name for this run."`
	Messages       []Message       `json:"messages" doc:"Only the new message and the tools' results count."`
	Tools          []Tool          `json:"tools,omitempty" doc:"Tools that the page runs."`
	Context        []Context       `json:"context,omitempty" doc:"What the model is told after a new message."`
	ForwardedProps json.RawMessage `json:"forwardedProps,omitempty" doc:"With regenerate, asks for a new answer."`
	Resume         []Resume        `json:"resume,omitempty" doc:"The answers to the last run's interrupts."`
	walk.NoOwner
}

// Foreign says that the fields are not ours to name, so one that is unknown is no mistake.
func (Input) Foreign() {}

// Message is one of any role.
type Message struct {
	ID         string          `json:"id" doc:"A user's is the page's own."`
	Role       string          `json:"role" doc:"user, assistant, reasoning or tool. Others are passed over."`
	Content    json.RawMessage `json:"content,omitempty" doc:"Text, or a list of parts."`
	ToolCalls  []ToolCall      `json:"toolCalls,omitempty" doc:"An assistant's calls."`
	ToolCallID string          `json:"toolCallId,omitempty" doc:"The call that a tool's message answers."`
	Error      string          `json:"error,omitempty" doc:"Why that call failed."`
}

// ToolCall is one of an assistant's [Message].
type ToolCall struct {
	ID       string   `json:"id" doc:"The id of its item."`
	Type     string   `json:"type" doc:"Always function."`
	Function Function `json:"function" doc:"What is called."`
}

// Function is what a [ToolCall] calls.
type Function struct {
	Name      string `json:"name" doc:"The tool."`
	Arguments string `json:"arguments" doc:"JSON, as text."`
}

// Tool is one that the page runs.
type Tool struct {
	Name        string          `json:"name" doc:"What the model calls it."`
	Description string          `json:"description" doc:"What it is for."`
	Parameters  json.RawMessage `json:"parameters,omitempty" doc:"The JSON Schema of its arguments."`
}

// Context is something that the page wants the model to know.
type Context struct {
	Description string `json:"description" doc:"What it is."`
	Value       string `json:"value" doc:"What it says."`
}

// Resume answers an interrupt.
type Resume struct {
	InterruptID thread.RequestID `json:"interruptId" doc:"The interrupt."`
	Status      string           `json:"status" doc:"resolved, or cancelled, which denies or declines."`
	Payload     json.RawMessage  `json:"payload,omitempty" doc:"What the interrupt's responseSchema asks for."`
}

// contentPart is one of a message's content.
type contentPart struct {
	Type     string          `json:"type"`
	Text     string          `json:"text,omitempty"`
	Source   source          `json:"source,omitzero"`
	Metadata json.RawMessage `json:"metadata,omitempty"`
}

type source struct {
	Type     string `json:"type"`
	Value    string `json:"value"`
	MimeType string `json:"mimeType"`
}

const (
	roleUser      = "user"
	roleAssistant = "assistant"
	roleReasoning = "reasoning"
	roleTool      = "tool"
	// steerPrefix begins the id of a user's message that is no prompt.
	steerPrefix = "steer_"
)

// Edge has the protocol's one route.
type Edge struct{ Service *service.Service }

// Run delivers the input's answers, takes its new message if it has one, and follows the turn. A run
// that has neither begins with the stored history, which is how a page loads it or comes back.
func (e Edge) Run(ctx context.Context, who service.Caller, in Input) (*walk.Stream, error) {
	chat, err := walk.Find(ctx, e.Service, who, "threadId", in.ThreadID)
	if err = cmp.Or(in.Check(who), err); err != nil {
		return nil, err
	}
	if len(in.RunID) > walk.MaxIDBytes {
		return nil, walk.Invalid("runId has more than %d bytes", walk.MaxIDBytes)
	}
	answers, err := in.answers()
	if err != nil {
		return nil, err
	}
	current, err := e.Service.CurrentTurn(ctx, chat.Who, chat.ID)
	if err != nil && !walk.Missing(err) {
		return nil, err
	}
	prompt := in.prompt()
	if current.Status == thread.InProgress {
		// An answer that is refused must not refuse a new message too.
		if err := chat.Answer(ctx, current.ID, answers); err != nil && prompt == nil {
			return nil, err
		}
	}
	turn := current.ID
	if prompt != nil {
		if turn, err = in.say(ctx, &chat, *prompt); err != nil {
			return nil, err
		}
	}
	answering := len(in.Resume) > 0 || len(in.Messages) > 0 && in.Messages[len(in.Messages)-1].Role == roleTool
	w := newWriter(chat, in)
	if w.stale = prompt == nil && !answering; turn == "" {
		return w.Stream, nil
	}
	return w.Stream, w.Follow(ctx, chat, turn, in.shown(prompt != nil))
}

// prompt returns the user's message, if the input ends with one.
func (in Input) prompt() *Message {
	for _, m := range slices.Backward(in.Messages) {
		switch {
		case m.Role == roleUser && !strings.HasPrefix(m.ID, steerPrefix):
			return &m
		case m.Role == roleUser, m.Role == roleAssistant, m.Role == roleTool, m.Role == roleReasoning:
			return nil
		}
	}
	return nil
}

func (in Input) say(ctx context.Context, chat *walk.Chat, said Message) (thread.TurnID, error) {
	m := service.Message{
		Prompt: thread.Prompt{MessageID: said.ID}, Edit: true,
		Again: string(rawjson.Read(in.ForwardedProps).Get("regenerate")) == "true",
	}
	for _, tool := range in.Tools {
		m.ClientTools = append(m.ClientTools,
			thread.ClientTool{Name: tool.Name, Description: tool.Description, InputSchema: tool.Parameters})
	}
	for _, c := range in.Context {
		m.Background = cmp.Or(m.Background, "The user's page says:") + "\n\n" + c.Description + ":\n" + c.Value
	}
	var files []contentPart
	m.Prompt.Prompt, files = said.read()
	for _, file := range files {
		url := file.Source.Value
		if file.Source.Type == "data" {
			url = "data:" + file.Source.MimeType + ";base64," + url
		}
		name := walk.Plain(rawjson.Read(file.Metadata).Get("filename"))
		walk.Attach(&m.Prompt, name, cmp.Or(file.Source.MimeType, file.Type), url)
	}
	return chat.Say(ctx, m)
}

// read parts a message's content into its text and the rest.
func (m Message) read() (text string, files []contentPart) {
	var parts []contentPart
	if json.Unmarshal(m.Content, &parts) != nil {
		return walk.Plain(m.Content), nil
	}
	var texts []string
	for _, part := range parts {
		if part.Type == "text" {
			texts = append(texts, part.Text)
		} else {
			files = append(files, part)
		}
	}
	return strings.Join(texts, "\n\n"), files
}

func (in Input) answers() (all []walk.Answer, _ error) {
	for i, r := range in.Resume {
		var said struct {
			Approved *bool           `json:"approved"`
			Reason   string          `json:"reason"`
			Edit     json.RawMessage `json:"editedArgs"`
		}
		_ = json.Unmarshal(r.Payload, &said) // The answers to questions have another shape.
		answer := walk.Answer{Request: r.InterruptID, Output: new(string(r.Payload)), Failed: r.Status == cancelled}
		switch {
		case r.Status != "resolved" && r.Status != cancelled:
			return nil, walk.Invalid("resume[%d].status %.40q is not resolved or %s", i, r.Status, cancelled)
		case answer.Failed, said.Approved != nil && !*said.Approved:
			answer.Decision = &thread.ApprovalAnswer{Decision: thread.Deny, Message: said.Reason}
		case said.Approved != nil:
			answer.Decision = &thread.ApprovalAnswer{Decision: thread.Allow, Input: said.Edit}
		case rawjson.Read(r.Payload).Get("answers") == nil:
			return nil, walk.Invalid("resume[%d].payload must have approved, as true or false, or answers", i)
		}
		all = append(all, answer)
	}
	for _, m := range in.Messages {
		if m.Role == roleTool {
			text, _ := m.read()
			text = cmp.Or(m.Error, text)
			all = append(all, walk.Answer{Part: m.ToolCallID, Output: &text, Failed: m.Error != ""})
		}
	}
	return all, nil
}

// shown is what the page has since its last prompt.
func (in Input) shown(prompted bool) walk.Shown {
	shown := walk.Shown{}
	for _, m := range slices.Backward(in.Messages) {
		id, steer := strings.CutPrefix(m.ID, steerPrefix)
		if prompted || m.Role == roleUser && !steer {
			break
		}
		if text, _ := m.read(); m.Role == roleTool {
			shown[m.ToolCallID] = walk.Seen{Call: true, Ended: true}
		} else if text != "" {
			shown[id] = walk.Seen{Bytes: len(text)}
		}
		for _, call := range m.ToolCalls {
			shown[call.ID] = walk.Seen{Call: true, Ended: shown[call.ID].Ended}
		}
	}
	return shown
}
