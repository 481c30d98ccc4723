// Package walk follows one turn for a browser's library. It compares the turn with what the page has been shown,
// and gives the difference as changes, which a protocol puts in its own words. So a first answer, a resumed one and
// a history are all made alike, and nothing is sent twice.
package walk

import (
	"bytes"
	"context"
	"encoding/json"
	"slices"
	"strings"
	"time"

	"github.com/holdfast-runtime/holdfast/internal/base/lists"
	"github.com/holdfast-runtime/holdfast/internal/service"
	"github.com/holdfast-runtime/holdfast/thread"
)

// Op says what a [Change] does.
type Op int

// The changes.
const (
	// Step comes before the parts of each of the model's replies.
	Step Op = iota + 1
	// Text adds to a message or to reasoning, and TextEnd closes it.
	Text
	TextEnd
	// Retract takes back all of a text, which the model is to give again.
	Retract
	// Call shows a tool call, Ask hands it to the page's user or code, and Result ends it.
	Call
	Ask
	Result
	// Steer is a message that the user added while the turn ran.
	Steer
)

// Change is one step from what a page shows to what is so.
type Change struct {
	Op Op
	// ID is the part's: that of its item, or of a child agent's request.
	ID        string
	Reasoning bool
	// Text is what is added or taken back, or a call's result.
	Text string
	// Tool and Input are a call's.
	Tool  string
	Input json.RawMessage
	// Edited says that an approver has changed the input.
	Edited bool
	// Request is what an [Ask] asks. It is also on the [Call] that comes just before.
	Request *thread.InboxEntry
	Failed  bool
	// Before is what the page had of the part.
	Before Seen
}

// Seen is what a page has of one part. A page says so itself, which decides only what it is sent.
type Seen struct {
	Bytes int
	Call  bool
	// Asked is the request that it was last handed. AskedTool stands in for that where a page keeps no such id.
	Asked     thread.RequestID
	AskedTool bool
	// Denied says that its user has refused the call, and Ended that the part is complete.
	Denied, Ended bool
}

// Shown has what a page has of a turn, by the parts' ids.
type Shown map[string]Seen

// MaxIDBytes bounds an id that a page has given, and that a stream keeps.
const MaxIDBytes = 256

const maxShown = 4096

// Walk is for one goroutine.
type Walk struct {
	chat Chat
	// view has one turn, and those of its items that the page has yet to get whole.
	view  service.View
	shown Shown
	// mine says of each pending request whether it is the caller's to answer.
	mine map[thread.RequestID]bool
	// placed has the open items whose place among the steps is known.
	placed map[thread.ItemID]bool
	// stepped says that there is a step, and called when its calls began, if it has any.
	stepped bool
	called  time.Time

	// stuck says that a turn ahead of this one may be waiting for the caller.
	stuck bool

	changes []Change
	// Asks are the turn's requests that it cannot go on without, if all of them are the caller's to answer.
	Asks []Change
}

// of returns the walk of one of a view's turns. It leaves out the prompt.
func (c Chat) of(view service.View, turn thread.Turn, shown Shown) *Walk {
	own := service.View{Calls: map[thread.RequestID]thread.ItemID{}}
	if turn.Status == thread.InProgress {
		own = view
	}
	own.Thread, own.LatestSeq, own.Turns = thread.Thread{ID: view.Thread.ID}, view.LatestSeq, []thread.Turn{turn}
	own.Items = lists.Filter(view.Items, func(item thread.Item) bool {
		return item.TurnID == turn.ID && item.ID != ""
	})
	w := &Walk{chat: c, view: own, shown: Shown{}, placed: map[thread.ItemID]bool{}, stuck: true}
	// A stream may last for days, so it keeps nothing of what a page has made up.
	for _, item := range own.Items {
		if seen, known := shown[string(item.ID)]; known && len(seen.Asked) <= MaxIDBytes {
			w.shown[string(item.ID)] = seen
		}
	}
	for id, seen := range shown {
		if strings.HasPrefix(id, childPrefix) && len(id)+len(seen.Asked) <= MaxIDBytes && len(w.shown) < maxShown {
			w.shown[id] = seen
		}
	}
	return w
}

// Turn is the turn as of the last changes.
func (w *Walk) Turn() thread.Turn { return w.view.Turns[0] }

// Over reports whether nothing more will happen unless the caller acts.
func (w *Walk) Over() bool { return w.Turn().Status.Settled() || len(w.Asks) > 0 }

// Waits lists the kinds of thing that the turn waits for.
func (w *Walk) Waits() []thread.RequestKind {
	kinds := lists.Map(w.Turn().WaitingFor, func(wait thread.Waiting) thread.RequestKind { return wait.Kind })
	return append([]thread.RequestKind{}, lists.Union(kinds)...)
}

func (w *Walk) apply(e thread.Event) error {
	if e.TurnID != w.Turn().ID {
		w.view.LatestSeq = e.Seq
		w.stuck = w.stuck || e.Name == thread.ApprovalRequired || e.Name == thread.UserInputRequired ||
			e.Name == thread.ToolCallRequested
		if e.Name == thread.ThreadDeleted {
			return thread.Errorf(thread.CodeNotFound, "the chat has been deleted")
		}
		return nil
	}
	switch p := e.Payload.(type) {
	case *thread.ApprovalPayload:
		w.view.Calls[p.ID] = e.ItemID
	case *thread.UserInputPayload:
		w.view.Calls[p.ID] = e.ItemID
	case *thread.ClientCallPayload:
		w.view.Calls[p.ID] = e.ItemID
	}
	return w.view.Apply(e)
}

// advance returns what has changed since it was last called.
func (w *Walk) advance(ctx context.Context) ([]Change, error) {
	asks, err := w.callersRequests(ctx)
	if err != nil {
		return nil, err
	}
	w.changes, w.Asks = nil, nil
	w.endChildAsks(asks)
	// blocked says that an open call has come which is not the caller's to answer.
	blocked := false
	w.view.Items = slices.DeleteFunc(w.view.Items, func(item thread.Item) bool {
		switch {
		case item.Kind == thread.KindAgentMessage || item.Kind == thread.KindAgentReasoning:
			w.text(item)
		case item.Kind == thread.KindUserMessage:
			w.steer(item)
		case item.Metadata.ToolName != "":
			first := !blocked && len(w.Asks) == 0
			ask := lists.Find(asks, func(r *thread.InboxEntry) bool {
				return !blocked && w.view.Calls[r.ID] == item.ID
			})
			blocked = blocked || ask == nil && !item.Status.Settled()
			// A page posts its answers only once every call that it shows has one, so the rest must wait.
			if blocked && !first && !w.shown[string(item.ID)].Call {
				return false
			}
			w.call(item, ask)
		}
		if item.Status.Settled() {
			delete(w.shown, string(item.ID))
			delete(w.placed, item.ID)
		}
		return item.Status.Settled()
	})
	w.childAsks(asks)
	return w.changes, nil
}

func (w *Walk) callersRequests(ctx context.Context) (asks []*thread.InboxEntry, err error) {
	known := w.mine
	w.mine = map[thread.RequestID]bool{}
	for _, r := range service.Pending(w.view.Snapshot) {
		mine, judged := known[r.ID]
		if !judged {
			if mine, err = w.chat.Service.MayAnswer(ctx, w.chat.Who, w.chat.ID, r); err != nil {
				return nil, err
			}
		}
		if w.mine[r.ID] = mine; mine {
			asks = append(asks, &r)
		}
	}
	return asks, nil
}

func (w *Walk) add(op Op, change Change) {
	change.Op = op
	w.changes = append(w.changes, change)
}

// place begins a step if an item is the first of a reply. A reply's calls all begin at once, after its text.
func (w *Walk) place(item thread.Item, known bool) {
	if w.placed[item.ID] {
		return
	}
	isCall := item.Metadata.ToolName != ""
	if !known && (!w.stepped || !w.called.IsZero() && (!isCall || !item.StartedAt.Equal(w.called))) {
		w.add(Step, Change{})
	}
	if w.placed[item.ID], w.stepped, w.called = true, true, (time.Time{}); isCall {
		w.called = item.StartedAt
	}
}

func (w *Walk) text(item thread.Item) {
	id := string(item.ID)
	seen, known := w.shown[id]
	had := min(max(seen.Bytes, 0), len(item.Detail))
	change := Change{ID: id, Reasoning: item.Kind == thread.KindAgentReasoning, Before: seen}
	if item.Metadata.Superseded {
		if change.Text = item.Detail[:had]; known {
			w.place(item, known)
			w.add(Retract, change)
		}
		return
	}
	if item.Detail == "" {
		return
	}
	if w.place(item, known); had < len(item.Detail) {
		change.Text = item.Detail[had:]
		w.add(Text, change)
	}
	if change.Text, w.shown[id] = "", (Seen{Bytes: len(item.Detail)}); item.Status.Settled() {
		w.add(TextEnd, change)
	}
}

func (w *Walk) steer(item thread.Item) {
	ids := w.Turn().ItemIDs
	if _, known := w.shown[string(item.ID)]; !known && len(ids) > 0 && item.ID != ids[0] && item.Status.Settled() {
		w.add(Steer, Change{ID: string(item.ID), Text: item.Detail})
	}
}

func (w *Walk) call(item thread.Item, ask *thread.InboxEntry) {
	id := string(item.ID)
	w.place(item, w.shown[id].Call)
	change := Change{ID: id, Tool: item.Metadata.ToolName, Input: item.Metadata.Input}
	if edit := item.Metadata.EditedInput; edit != nil {
		change.Input, change.Edited = edit, true
	}
	change = w.show(change, ask)
	if item.Status.Settled() && !change.Before.Ended {
		change.Text, change.Failed = item.Detail, item.Status != thread.Completed
		if change.Failed && change.Text == "" {
			change.Text = "The call was " + string(item.Status) + "."
		}
		w.add(Result, change)
	}
}

// show gives the page a call, and the request about it if there is one.
func (w *Walk) show(change Change, ask *thread.InboxEntry) Change {
	seen := w.shown[change.ID]
	switch change.Before, change.Request = seen, ask; {
	case ask == nil:
	case ask.ClientCallAsk != nil:
		change.Input, change.Edited = ask.Arguments, change.Edited || !bytes.Equal(ask.Arguments, change.Input)
	case ask.UserInputAsk != nil:
		change.Input, _ = json.Marshal(ask.Form) // It has ids by now. Such plain data cannot fail.
	}
	if len(change.Input) == 0 {
		change.Input = json.RawMessage("{}")
	}
	if !seen.Call {
		w.add(Call, change)
	}
	if seen.Call = true; ask != nil {
		if seen.Asked != ask.ID && (ask.Kind == thread.RequestApproval || !seen.AskedTool) {
			w.add(Ask, change)
		}
		seen.Asked, w.Asks = ask.ID, append(w.Asks, change)
	}
	w.shown[change.ID] = seen
	return change
}

// childAsks shows the requests of child agents as calls of a step of their own, since their items are not ours.
func (w *Walk) childAsks(asks []*thread.InboxEntry) {
	if len(w.Asks) > 0 {
		return
	}
	for _, ask := range lists.Filter(asks, func(r *thread.InboxEntry) bool { return w.view.Calls[r.ID] == "" }) {
		change := Change{ID: childPrefix + string(ask.ID), Tool: "request_user_input"}
		if ask.ApprovalAsk != nil {
			change.Tool, change.Input = ask.ToolName, ask.Input
		} else if ask.ClientCallAsk != nil {
			change.Tool = thread.ClientTool{Namespace: ask.Namespace, Name: ask.Tool}.ModelName()
		}
		if len(w.Asks) == 0 && !w.shown[change.ID].Call {
			w.add(Step, Change{})
		}
		w.show(change, ask)
	}
}

const childPrefix = "child_"

func (w *Walk) endChildAsks(asks []*thread.InboxEntry) {
	for id, seen := range w.shown {
		request, child := strings.CutPrefix(id, childPrefix)
		if child && !slices.ContainsFunc(asks, func(r *thread.InboxEntry) bool { return string(r.ID) == request }) {
			if delete(w.shown, id); !seen.Ended {
				w.add(Result, Change{ID: id, Text: "The child agent no longer waits for this.", Before: seen})
			}
		}
	}
}
