package editor

import (
	"cmp"
	"crypto/rand"
	"fmt"
	"strings"

	acp "github.com/coder/acp-go-sdk"

	"github.com/holdfast-runtime/holdfast/thread"
)

const startsAgain = "The reply was cut off, and starts again."

// view turns a thread's log into the editor's updates.
type view struct {
	thread thread.Thread
	send   func(acp.SessionUpdate)
	// calls and texts are the open items.
	calls []*call
	texts map[thread.ItemID]*stream
	// broken holds, by kind, the text of a reply that broke off. ACP cannot take
	// it back, and the next reply may say it again.
	broken map[thread.ItemKind]string
	// ownPrompt says that the next user message is the editor's own.
	ownPrompt bool
	// fresh says that the next text has no other text right before it.
	fresh bool
	// message is the id of the message that was begun last.
	message acp.MessageId
}

// stream is a message or reasoning that is being written.
type stream struct {
	kind thread.ItemKind
	// received counts the bytes of its deltas.
	received int
	// repeats is the broken text that it has matched so far. While it is set,
	// nothing has been sent.
	repeats string
	begun   bool
}

func newView(th thread.Thread, send func(acp.SessionUpdate)) *view {
	return &view{thread: th, send: send, texts: map[thread.ItemID]*stream{},
		broken: map[thread.ItemKind]string{}, fresh: true}
}

// catchUp takes in a snapshot, as if its events had come.
func (v *view) catchUp(snapshot thread.Snapshot, replay bool) {
	if send := v.send; !replay {
		v.send = func(acp.SessionUpdate) {}
		defer func() { v.send = send }()
	}
	if len(snapshot.Turns) == maxReplayTurns {
		v.notice(fmt.Sprintf("Only the last %d turns are shown.", maxReplayTurns))
	}
	items := map[thread.TurnID][]thread.Item{}
	for _, item := range snapshot.Items {
		items[item.TurnID] = append(items[item.TurnID], item)
	}
	for _, turn := range snapshot.Turns {
		if turn.Status != thread.Queued {
			v.beginTurn(false)
		}
		for _, item := range items[turn.ID] {
			if replay && item.Metadata.Superseded {
				continue
			}
			v.start(item)
			if item.Status.Settled() {
				v.end(item)
			} else {
				v.delta(item.ID, item.Detail)
			}
		}
		v.showFailure(turn)
	}
	v.showUsage(snapshot.Thread.ContextTokens, snapshot.Thread.ContextWindow)
}

func (v *view) show(event thread.Event) {
	switch p := event.Payload.(type) {
	case *thread.ItemPayload:
		if event.Name == thread.ItemStarted {
			v.start(p.Item)
		} else {
			v.end(p.Item)
		}
	case *thread.DeltaPayload:
		v.delta(event.ItemID, p.Delta)
	case *thread.AgentPayload:
		if c := v.call(event.ItemID); c != nil && p.Note != "" {
			v.showProgress(c, p.Note)
		}
	case *thread.ThreadPayload:
		v.update(p.Thread)
	}
}

func (v *view) update(th thread.Thread) {
	if modeOf(th) != modeOf(v.thread) {
		v.send(acp.SessionUpdate{CurrentModeUpdate: &acp.SessionCurrentModeUpdate{CurrentModeId: modeOf(th)}})
	}
	if th.Title != v.thread.Title {
		v.send(acp.SessionUpdate{SessionInfoUpdate: &acp.SessionSessionInfoUpdate{Title: acp.PatchSet(th.Title)}})
	}
	v.thread = th
}

func (v *view) beginTurn(own bool) {
	v.ownPrompt = own
	clear(v.broken)
}

func (v *view) showFailure(turn thread.Turn) {
	if turn.ErrorCode != "" {
		v.notice(fmt.Sprintf("The turn ended as %s: %s", turn.Status, turn.Error))
	}
}

func (v *view) showUsage(used, window int64) {
	if used > 0 && window > 0 {
		v.send(acp.SessionUpdate{UsageUpdate: &acp.SessionUsageUpdate{Used: used, Size: window}})
	}
}

func (v *view) start(item thread.Item) {
	switch {
	case item.Kind == thread.KindAgentMessage || item.Kind == thread.KindAgentReasoning:
		v.texts[item.ID] = &stream{kind: item.Kind, repeats: v.broken[item.Kind]}
		delete(v.broken, item.Kind)
	case isCall(item):
		v.startCall(item)
	}
}

func (v *view) delta(id thread.ItemID, delta string) {
	if s := v.texts[id]; s != nil {
		v.write(s, delta)
	} else if c := v.call(id); c != nil && delta != "" {
		v.showOutput(c, delta)
	}
}

func (v *view) end(item thread.Item) {
	if item.Metadata.Todos != nil {
		v.showPlan(item.Metadata.Todos)
	}
	switch c, s := v.call(item.ID), v.texts[item.ID]; {
	case c != nil:
		v.endCall(c, item)
	case s != nil:
		v.endText(s, item)
	case item.Metadata.Todos != nil:
	case item.Kind == thread.KindStatus && v.broken[thread.KindAgentMessage] != "":
		v.notice(item.Detail + "\n" + startsAgain)
	case item.Kind == thread.KindStatus:
		v.notice(item.Detail)
	case item.Kind == thread.KindUserMessage:
		if !v.ownPrompt {
			v.send(acp.UpdateUserMessageText(item.Detail))
			v.fresh = true
		}
		v.ownPrompt = false
	}
}

// write sends what the editor does not have yet.
func (v *view) write(s *stream, delta string) {
	from := s.received
	s.received += len(delta)
	if s.repeats != "" {
		switch rest := s.repeats[from:]; {
		case strings.HasPrefix(delta, rest):
			delta, s.repeats, s.begun = delta[len(rest):], "", true
		case strings.HasPrefix(rest, delta):
			return
		default:
			delta = v.startOver(s, from) + delta
		}
	}
	v.emit(s, delta)
}

// startOver marks a reply that differs from the broken one, and returns what of
// it was held back.
func (v *view) startOver(s *stream, received int) string {
	held := s.repeats[:received]
	if s.repeats = ""; s.kind == thread.KindAgentMessage {
		v.notice(startsAgain)
	} else {
		v.send(acp.UpdateAgentThoughtText("\n\n"))
	}
	return held
}

func (v *view) emit(s *stream, text string) {
	switch {
	case text == "":
		return
	case s.kind == thread.KindAgentReasoning:
		v.send(acp.UpdateAgentThoughtText(text))
		v.fresh = true
	case s.begun:
		v.extend(text)
	default:
		v.paragraph(text)
	}
	s.begun = true
}

func (v *view) endText(s *stream, item thread.Item) {
	delete(v.texts, item.ID)
	v.write(s, item.Detail[min(s.received, len(item.Detail)):])
	if item.Status == thread.Interrupted {
		v.broken[s.kind] = cmp.Or(s.repeats, item.Detail)
	} else if s.repeats != "" {
		v.emit(s, v.startOver(s, s.received))
	}
}

// paragraph begins a message. Editors that ignore its id would run it on.
func (v *view) paragraph(text string) {
	if !v.fresh {
		text = "\n\n" + text
	}
	v.message = acp.MessageId(rand.Text())
	v.extend(text)
}

func (v *view) extend(text string) {
	update := acp.UpdateAgentMessageText(text)
	update.AgentMessageChunk.MessageId, v.fresh = new(v.message), false
	v.send(update)
}

// notice shows what the runtime, not the model, has to say. What follows it is
// a new start, and is shown whole.
func (v *view) notice(text string) {
	v.paragraph("> " + strings.ReplaceAll(strings.TrimSpace(text), "\n", "\n> "))
	clear(v.broken)
}
