package walk

import (
	"cmp"
	"context"
	"encoding/json"
	"slices"

	"github.com/holdfast-runtime/holdfast/internal/base/lists"
	"github.com/holdfast-runtime/holdfast/internal/base/rawjson"
	"github.com/holdfast-runtime/holdfast/internal/decide"
	"github.com/holdfast-runtime/holdfast/internal/service"
	"github.com/holdfast-runtime/holdfast/thread"
)

// Chat is one caller's way to one thread, which may not exist yet. The service judges all that it does.
type Chat struct {
	Service *service.Service
	Who     service.Caller
	ID      thread.ID
	// spoke says that the caller has sent a message.
	spoke bool
}

// Find returns the chat that a request's body names. Its several writes are safe to repeat without a key.
func Find(ctx context.Context, s *service.Service, who service.Caller, field string, id thread.ID) (Chat, error) {
	if err := decide.CheckID(field, id); err != nil {
		return Chat{}, err
	}
	who.Key = service.Key{}
	id, err := s.Find(ctx, &who, id)
	return Chat{Service: s, Who: who, ID: id}, err
}

// Missing reports whether an error says that there is no such chat, or nothing in it.
func Missing(err error) bool { return thread.CodeOf(err) == thread.CodeNotFound }

// Say takes the user's new message, and returns the turn that answers it.
func (c *Chat) Say(ctx context.Context, m service.Message) (thread.TurnID, error) {
	if m.MessageID == "" {
		return "", Invalid("the user's message has no id")
	}
	turn, err := c.Service.Say(ctx, c.Who, c.ID, m)
	if err == nil {
		c.ID, c.spoke = turn.ThreadID, true
	}
	return turn.ID, err
}

// Invalid refuses a request.
func Invalid(format string, args ...any) error {
	return thread.Errorf(thread.CodeInvalid, format, args...)
}

// Exchange is a prompt and all that there is of its answer.
type Exchange struct {
	*Walk
	MessageID string
	// Prompt is zero for a turn that had none, such as a compaction.
	Prompt  thread.Item
	Files   []File
	Changes []Change
}

// History returns some of the chat's turns, oldest first. A chat that does not exist has none.
func (c Chat) History(ctx context.Context, page service.ChatPage) ([]Exchange, error) {
	view, err := c.Service.View(ctx, c.Who, c.ID, page)
	if Missing(err) && page.Before == "" {
		return nil, nil
	}
	all := make([]Exchange, 0, len(view.Turns))
	for i := 0; i < len(view.Turns) && err == nil; i++ {
		var x Exchange
		if x, err = c.exchange(ctx, view, view.Turns[i]); x.Prompt.Kind != "" {
			all = append(all, x)
		}
	}
	if err != nil {
		return nil, err
	}
	return all, c.addFiles(ctx, all)
}

func (c Chat) exchange(ctx context.Context, view service.View, turn thread.Turn) (x Exchange, err error) {
	x = Exchange{Walk: c.of(view, turn, nil), MessageID: service.MessageID(turn)}
	x.Prompt = lists.Find(view.Items, func(item thread.Item) bool {
		return item.TurnID == turn.ID && item.Kind == thread.KindUserMessage
	})
	x.Changes, err = x.advance(ctx)
	return x, err
}

// Answer is what a page gives for a request. Part or Request says which, and the rest has a place for each kind.
type Answer struct {
	Part     string
	Request  thread.RequestID
	Decision *thread.ApprovalAnswer
	// Output is a client tool's result, or a [thread.FormAnswer] as JSON. With Failed it says why there is none.
	Output *string
	Failed bool
}

// Answer delivers those of a page's answers that a turn still waits for. The rest are its history.
func (c Chat) Answer(ctx context.Context, turn thread.TurnID, answers []Answer) error {
	if len(answers) == 0 {
		return nil
	}
	view, err := c.Service.View(ctx, c.Who, c.ID, service.ChatPage{Only: turn})
	if err != nil {
		return err
	}
	for _, r := range service.Pending(view.Snapshot) {
		part := cmp.Or(string(view.Calls[r.ID]), childPrefix+string(r.ID))
		i := slices.IndexFunc(answers, func(a Answer) bool {
			if r.Kind == thread.RequestApproval {
				return a.Request == r.ID && a.Decision != nil
			}
			return (a.Request == r.ID || a.Part == part) && a.Output != nil
		})
		if i < 0 {
			continue
		}
		if err := c.deliver(ctx, r, answers[i]); err != nil && thread.CodeOf(err) != thread.CodeAlreadySettled {
			return err
		}
	}
	return nil
}

func (c Chat) deliver(ctx context.Context, r thread.InboxEntry, a Answer) (err error) {
	switch r.Kind {
	case thread.RequestApproval:
		_, err = c.Service.Decide(ctx, c.Who, r.ID, *a.Decision)
	case thread.RequestUserInput:
		var form thread.FormAnswer
		if a.Failed {
			form.Answers = []thread.Answer{{ID: r.Form.Questions[0].ID, Value: "(The user declined to answer.)"}}
		} else if json.Unmarshal([]byte(*a.Output), &form) != nil {
			return Invalid(`the answer to questions must be {"answers": [{"id", "label"}]}`)
		}
		_, err = c.Service.AnswerQuestions(ctx, c.Who, c.ID, r.ID, form)
	default:
		_, err = c.Service.ResolveClientCall(ctx, c.Who, c.ID, r.TurnID, r.CallID, thread.ClientResult{
			Success: !a.Failed, Content: []thread.Content{{Type: thread.InputText, Text: *a.Output}},
		})
	}
	return err
}

// NoOwner is the one unknown field of a page's request that cannot be passed over.
type NoOwner struct {
	Owner json.RawMessage `json:"owner,omitempty" doc:"Refused with the operator's token, and ignored with others."`
}

// Check keeps a back end from believing that it has walled a thread off, when that has all of the operator's tools.
func (n NoOwner) Check(who service.Caller) error {
	if who.Role == service.Operator && rawjson.Present(n.Owner) {
		return Invalid("this route takes no owner: call it with the owner's token, " +
			"or first make the thread with POST /v1/threads, an id and the owner")
	}
	return nil
}
