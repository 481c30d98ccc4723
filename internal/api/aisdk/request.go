// Package aisdk speaks the UI message stream of Vercel's AI SDK, versions 6 and 7, which is what useChat reads.
// A turn is one assistant's message, and has its id.
package aisdk

import (
	"cmp"
	"context"
	"encoding/json"
	"slices"
	"strings"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/holdfast-runtime/holdfast/internal/api/walk"
	"github.com/holdfast-runtime/holdfast/internal/decide"
	"github.com/holdfast-runtime/holdfast/internal/service"
	"github.com/holdfast-runtime/holdfast/thread"
)

// Edge has a method for each route.
type Edge struct {
	service *service.Service
	// ended has the latest turns whose end this node has sent to a page.
	ended *lru.Cache[thread.TurnID, struct{}]
}

// New returns the edge of a service.
func New(s *service.Service) *Edge {
	ended, _ := lru.New[thread.TurnID, struct{}](4096) // It fails only for no room.
	return &Edge{s, ended}
}

// Version says which chunks a page understands, since one that it does not fails the chat.
type Version struct {
	SDK string `query:"sdk" default:"6" enum:"6,7" doc:"The AI SDK's version. 7 can take back a retried call's text."`
}

// Request is what useChat posts.
type Request struct {
	ID          thread.ID           `json:"id" doc:"The chat, which is made on first use."`
	Messages    []Message           `json:"messages,omitempty" doc:"Only the new message and the answers count."`
	Message     *Message            `json:"message,omitempty" doc:"The last message, in place of all."`
	Trigger     string              `json:"trigger,omitempty" doc:"submit-message, or regenerate-message."`
	MessageID   string              `json:"messageId,omitempty" doc:"The message that is edited, or that goes on."`
	ClientTools []thread.ClientTool `json:"dynamic_tools,omitempty" doc:"Tools that the page runs."`
	Background  string              `json:"background,omitempty" doc:"What the model is told after a new message."`
	walk.NoOwner
}

// Foreign says that the fields are not ours to name, so one that is unknown is no mistake.
func (Request) Foreign() {}

const (
	roleUser      = "user"
	roleAssistant = "assistant"
	regenerate    = "regenerate-message"
)

// Post takes a new message or the answers in the last one, and follows the turn.
func (e *Edge) Post(ctx context.Context, who service.Caller, v Version, r Request) (*walk.Stream, error) {
	if err := r.Check(who); err != nil {
		return nil, err
	}
	chat, err := walk.Find(ctx, e.service, who, "id", r.ID)
	if r.Message != nil {
		r.Messages = append(r.Messages, *r.Message)
	}
	if err != nil || len(r.Messages) == 0 {
		return nil, cmp.Or(err, walk.Invalid("messages is empty: send at least the last one"))
	}
	last := r.Messages[len(r.Messages)-1]
	if i := slices.IndexFunc(r.Messages, func(m Message) bool { return m.ID == r.MessageID }); i >= 0 &&
		r.Trigger != regenerate && r.Messages[i].Role == roleAssistant {
		last = r.Messages[i]
	}
	switch last.Role {
	case roleUser:
		turn, err := r.say(ctx, &chat, last)
		if err != nil {
			return nil, err
		}
		return e.follow(ctx, chat, v, turn, nil)
	case roleAssistant:
		turn := thread.TurnID(last.ID)
		if err := decide.CheckID("the id of the assistant's message", turn); err != nil {
			return nil, err
		}
		if err := chat.Answer(ctx, turn, last.answers()); err != nil {
			return nil, err
		}
		return e.follow(ctx, chat, v, turn, last.shown())
	}
	return nil, walk.Invalid("the last message has the role %.40q: it must be user or assistant", last.Role)
}

func (r Request) say(ctx context.Context, chat *walk.Chat, last Message) (thread.TurnID, error) {
	m := service.Message{
		Prompt: thread.Prompt{MessageID: last.ID, Background: r.Background},
		Again:  r.Trigger == regenerate, Edit: r.MessageID == last.ID,
	}
	m.ClientTools, m.Rewind = r.ClientTools, m.Edit
	var texts []string
	for _, part := range last.Parts {
		switch part.Type {
		case "text":
			texts = append(texts, part.Text)
		case "file":
			walk.Attach(&m.Prompt, part.Filename, part.MediaType, part.URL)
		}
	}
	m.Prompt.Prompt = strings.Join(texts, "\n\n")
	if n := len(r.Messages); n > 1 && !m.Again && !m.Edit {
		// A page may hold its answers back until the next message. One that is refused must not refuse that too.
		before := r.Messages[n-2]
		_ = chat.Answer(ctx, thread.TurnID(before.ID), before.answers())
	}
	return chat.Say(ctx, m)
}

// Resume replays the message that is under way, and follows it. It does the same for one whose end no page
// may have, as after a restart. Otherwise there is no stream.
func (e *Edge) Resume(ctx context.Context, who service.Caller, id thread.ID, v Version) (*walk.Stream, error) {
	turn, err := e.service.CurrentTurn(ctx, who, id)
	switch {
	case walk.Missing(err), turn.Status.Settled() && (turn.MessageID == "" || e.ended.Contains(turn.ID)):
		return nil, nil
	case err != nil:
		return nil, err
	}
	return e.follow(ctx, walk.Chat{Service: e.service, Who: who, ID: id}, v, turn.ID, nil)
}

func (e *Edge) follow(ctx context.Context, chat walk.Chat, v Version, turn thread.TurnID, shown walk.Shown,
) (*walk.Stream, error) {
	s := &walk.Stream{Header: map[string]string{"x-vercel-ai-ui-message-stream": "v1"}}
	s.Translate = newWriter(s, v.SDK == "7").write
	s.Sent = func() {
		if s.Turn().Status.Settled() {
			e.ended.Add(turn, struct{}{})
		}
	}
	return s, s.Follow(ctx, chat, turn, shown)
}

// answers are all that a message's parts hold, whether or not anything still waits for them.
func (m Message) answers() (all []walk.Answer) {
	for _, p := range m.Parts {
		answer := walk.Answer{Part: p.ToolCallID, Failed: p.State == outputError}
		switch {
		case p.State == approvalResponded && p.Approval != nil && p.Approval.Approved != nil:
			answer.Request, answer.Decision = p.Approval.ID, &thread.ApprovalAnswer{Decision: thread.Allow}
			if !*p.Approval.Approved {
				answer.Decision = &thread.ApprovalAnswer{Decision: thread.Deny, Message: p.Approval.Reason}
			}
		case p.State == outputAvailable:
			answer.Output = new(walk.Plain(p.Output))
		case p.State == outputError:
			answer.Output = &p.ErrorText
		default:
			continue
		}
		all = append(all, answer)
	}
	return all
}

func (m Message) shown() walk.Shown {
	shown := walk.Shown{}
	for _, p := range m.Parts {
		switch origin := p.ProviderMetadata.Holdfast; {
		case p.ToolCallID != "":
			seen := walk.Seen{
				Call: true, AskedTool: p.State == inputAvailable && (p.ProviderExecuted == nil || !*p.ProviderExecuted),
				Ended: p.State == outputAvailable || p.State == outputError || p.State == outputDenied,
			}
			if a := p.Approval; a != nil {
				seen.Asked, seen.Denied = a.ID, a.Approved != nil && !*a.Approved
			}
			shown[p.ToolCallID] = seen
		case p.Type == steerType:
			shown[p.ID] = walk.Seen{Ended: true}
		case origin.Item != "" && !origin.Superseded:
			shown[origin.Item] = walk.Seen{Bytes: shown[origin.Item].Bytes + len(p.Text)}
		}
	}
	return shown
}

// output is a result as a page gets it: JSON if it is an object or an array, and else text.
func output(result string) json.RawMessage {
	if (strings.HasPrefix(result, "{") || strings.HasPrefix(result, "[")) && json.Valid([]byte(result)) {
		return json.RawMessage(result)
	}
	return walk.Quoted(result)
}
