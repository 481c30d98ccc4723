package service

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/holdfast-runtime/holdfast/internal/decide"
	"github.com/holdfast-runtime/holdfast/internal/store"
	"github.com/holdfast-runtime/holdfast/internal/worker"
	"github.com/holdfast-runtime/holdfast/thread"
)

// A chat is a thread as a browser's library sees it: it exists once it is spoken to, and its messages have ids.

// ChatPage is [store.ChatPage], for the edges, which do not import the store.
type ChatPage = store.ChatPage

// View is [store.View], for the same edges.
type View = store.View

// MessageID is what a chat calls a turn's prompt.
func MessageID(turn thread.Turn) string { return store.MessageID(turn) }

// Message is what a chat's user says. Its prompt must have a MessageID.
type Message struct {
	thread.Prompt
	// If the chat has that message already, Again asks for a new answer to it, and Edit lets a new text replace it.
	// Otherwise it is a repeat, which starts nothing.
	Again, Edit bool
	// Rewind lets the same text replace it too, if later turns have followed.
	Rewind bool
	// kept are the files of a message that is answered again.
	kept []decide.Upload
}

// stopPatience is how long a message waits for the turns that it stops.
const stopPatience = 30 * time.Second

// Say returns the turn that answers a message. It makes the thread if the caller has none of that id.
func (s *Service) Say(ctx context.Context, who Caller, id thread.ID, m Message) (thread.Turn, error) {
	who.Key = Key{}
	return serve(ctx, s, who, toCreate, "", func() (none thread.Turn, err error) {
		if err = cmp.Or(decide.CheckID("id", id), decide.CheckWords(m.Prompt.Prompt, len(m.Files))); err == nil {
			id, err = s.openChat(ctx, &who, id)
		}
		if err != nil {
			return none, err
		}
		chat, err := s.store.Chat(ctx, id, m.MessageID)
		switch said := chat.Said.Dropped; {
		case err != nil:
		case said == nil:
			m.Queue = true
		case m.replace(chat.Said):
			err = s.stopAll(ctx, who, id, chat.Live)
		default:
			said.ThreadID = id
			return said.Turn, nil
		}
		if err != nil {
			return none, err
		}
		// Of two that come at once, this lets only one start a turn.
		name := fmt.Appendf(nil, "%q %d %q %q", id, chat.Said.Source.CreatedAt.UnixMilli(), m.MessageID, m.Replaces)
		who.Key = Key{Name: fmt.Sprintf("message %.16x", sha256.Sum256(name)), Fingerprint: "message"}
		started, err := s.startTurn(ctx, who, id, m.Prompt, m.kept...)
		return started.Turn, err
	})
}

// replace makes a known message take the place of its turn, unless it is only a repeat.
func (m *Message) replace(said store.Branch) bool {
	turn := said.Dropped
	switch underWay := turn.Status == thread.Queued || turn.Replaces != "" && !turn.Status.Settled(); {
	case m.Again && !underWay:
		if said.Prompts > 0 { // One that was withdrawn from the queue is not stored.
			m.Prompt.Prompt, m.Images, m.Files, m.kept = said.Prompt.Detail, said.Images, nil, filesAgain(said)
		}
	case m.Rewind && turn.Status.Settled() && turn.ID != said.Source.LatestTurnID:
	case m.Again, !m.Edit, m.Prompt.Prompt == said.Prompt.Detail &&
		len(m.Images)+len(m.Files) == len(said.Images)+len(said.Prompt.Metadata.Files):
		return false
	}
	m.Replaces = turn.ID
	return true
}

func (s *Service) openChat(ctx context.Context, who *Caller, id thread.ID) (thread.ID, error) {
	held, err := s.find(ctx, who.Principal, id)
	if thread.CodeOf(err) == thread.CodeNotFound {
		_, refused := s.CreateThread(ctx, *who, thread.Draft{ID: id})
		// Another request may have made it meanwhile.
		if held, err = s.find(ctx, who.Principal, id); err != nil {
			err = cmp.Or(refused, err)
		}
	}
	who.found = held.ID
	return held.ID, err
}

// MakeWay stops the turn ahead of a queued one, if that waits for an answer from the very person
// who has said something else instead.
func (s *Service) MakeWay(ctx context.Context, who Caller, id thread.ID) error {
	return s.perform(ctx, who, toPrompt, id, func() error {
		chat, err := s.store.Chat(ctx, id, "")
		if err != nil || len(chat.Live) < 2 {
			return err
		}
		view, err := s.store.View(ctx, id, ChatPage{Only: chat.Live[0].ID})
		if err != nil {
			return err
		}
		for _, request := range Pending(view.Snapshot) {
			if may, err := s.MayAnswer(ctx, who, id, request); err != nil {
				return err
			} else if may {
				return s.stopAll(ctx, who, id, chat.Live[:1])
			}
		}
		return nil
	})
}

// Pending lists a snapshot's requests of all kinds.
func Pending(s thread.Snapshot) (all []thread.InboxEntry) {
	for _, r := range s.PendingApprovals {
		all = append(all, thread.InboxEntry{Request: r.Request, ApprovalAsk: &r.ApprovalAsk})
	}
	for _, r := range s.PendingUserInputs {
		all = append(all, thread.InboxEntry{Request: r.Request, UserInputAsk: &r.UserInputAsk})
	}
	for _, r := range s.PendingToolCalls {
		all = append(all, thread.InboxEntry{Request: r.Request, ClientCallAsk: &r.ClientCallAsk})
	}
	return all
}

// StopChat interrupts a thread's active turn and those that are queued, and waits until they have ended.
func (s *Service) StopChat(ctx context.Context, who Caller, id thread.ID) error {
	who.Key = Key{}
	return s.perform(ctx, who, toPrompt, id, func() error {
		chat, err := s.store.Chat(ctx, id, "")
		if err != nil {
			return err
		}
		return s.stopAll(ctx, who, id, chat.Live)
	})
}

// stopAll begins with the last, so that none of them starts meanwhile.
func (s *Service) stopAll(ctx context.Context, who Caller, id thread.ID, live []*decide.Turn) error {
	for _, turn := range slices.Backward(live) {
		_, err := s.Interrupt(ctx, who, id, turn.ID, thread.Stop{})
		if err == nil {
			_, err = s.WaitTurn(ctx, who, id, turn.ID, stopPatience)
		}
		if err != nil && thread.CodeOf(err) != thread.CodeTurnNotActive {
			return err
		}
	}
	return nil
}

// View returns some turns of a chat, without those that have been replaced.
func (s *Service) View(ctx context.Context, who Caller, id thread.ID, page ChatPage) (View, error) {
	return serve(ctx, s, who, toRead, id, func() (View, error) { return s.store.View(ctx, id, page) })
}

// CurrentTurn returns a chat's active turn, or else its last.
func (s *Service) CurrentTurn(ctx context.Context, who Caller, id thread.ID) (thread.Turn, error) {
	return serve(ctx, s, who, toRead, id, func() (none thread.Turn, _ error) {
		th, err := s.store.Thread(ctx, id)
		if err != nil {
			return none, err
		}
		if th.LatestTurnID == "" {
			return none, thread.Errorf(thread.CodeNotFound, "thread %s has no turn", id)
		}
		state, err := s.store.Turn(ctx, id, th.LatestTurnID)
		return state.Turn, err
	})
}

// MayAnswer reports whether a pending request is the caller's to answer. It rehearses an answer, so it cannot
// disagree with what would become of a real one.
func (s *Service) MayAnswer(ctx context.Context, who Caller, id thread.ID, request thread.InboxEntry) (bool, error) {
	who.Key = Key{}
	return serve(ctx, s, who, toRead, id, func() (bool, error) {
		needed := toAnswer
		if request.Kind == thread.RequestApproval {
			needed = toApprove
		}
		allowed := who.judge(needed, id) == nil && (request.ClientCallAsk == nil || request.Webhook == "")
		if !allowed || request.Kind == thread.RequestUserInput {
			return allowed, nil
		}
		err := s.worker.Do(ctx, who.on(id), func(tx *worker.Tx) (err error) {
			if request.Kind == thread.RequestApproval {
				_, err = s.decide(tx.Tx, who, request.ID, thread.ApprovalAnswer{Decision: thread.Deny})
			} else {
				_, err = who.resolve(tx.Tx, request.ID, thread.ClientResult{Success: true})
			}
			return cmp.Or(err, errRehearsed)
		})
		refusals := []thread.Code{thread.CodeForbidden, thread.CodeAlreadySettled, thread.CodeConflict}
		if errors.Is(err, decide.ErrNotLive) || slices.Contains(refusals, thread.CodeOf(err)) {
			return false, nil
		} else if errors.Is(err, errRehearsed) {
			return true, nil
		}
		return false, err
	})
}
