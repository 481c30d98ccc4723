package follow

import (
	"slices"

	"github.com/holdfast-runtime/holdfast/thread"
)

// Live is a snapshot without the turns and items that have ended, so it stays
// small however long a thread is followed.
type Live struct {
	thread.Snapshot
	// LastCall is the tool call that ended last.
	LastCall thread.Item
	// Todos is the last to-do list among those that it has seen.
	Todos []thread.Todo
	// told holds the waits that [Live.News] has returned since the turn last advanced.
	told []told
	// explained says that the last item was a notice, such as the one with which an outage begins.
	explained bool
}

// NewLive shares no slice with the snapshot.
func NewLive(s thread.Snapshot) Live {
	s.Turns, s.Items, s.Children = slices.Clone(s.Turns), slices.Clone(s.Items), slices.Clone(s.Children)
	s.PendingApprovals, s.PendingUserInputs = slices.Clone(s.PendingApprovals), slices.Clone(s.PendingUserInputs)
	s.PendingToolCalls = slices.Clone(s.PendingToolCalls)
	for i := range s.Turns {
		s.Turns[i].ItemIDs = slices.Clone(s.Turns[i].ItemIDs)
	}
	live := Live{Snapshot: s}
	live.prune()
	return live
}

// Apply is as [thread.Snapshot.Apply].
func (l *Live) Apply(event thread.Event) error {
	err := l.Snapshot.Apply(event)
	if event.Name != thread.ItemDelta {
		l.prune()
	}
	if Advances(event) || event.Name == thread.TurnCompleted {
		l.told = nil
	}
	if p, ok := event.Payload.(*thread.ItemPayload); ok {
		l.explained = p.Item.Kind == thread.KindStatus && p.Item.Metadata.AgentID == ""
	}
	return err
}

// Advances reports whether an event shows the model at work, or a call's end.
func Advances(event thread.Event) bool {
	p, ok := event.Payload.(*thread.ItemPayload)
	return ok && (isCall(p.Item) || event.Name == thread.ItemStarted &&
		(p.Item.Kind == thread.KindAgentMessage || p.Item.Kind == thread.KindAgentReasoning))
}

func (l *Live) prune() {
	for _, item := range l.Items {
		if item.Status.Settled() && isCall(item) {
			l.LastCall = item
		}
		if item.Metadata.Todos != nil {
			l.Todos = item.Metadata.Todos
		}
	}
	l.Turns = slices.DeleteFunc(l.Turns, func(turn thread.Turn) bool { return turn.Status.Settled() })
	l.Items = slices.DeleteFunc(l.Items, func(item thread.Item) bool { return item.Status.Settled() })
	l.Children = slices.DeleteFunc(l.Children, func(child thread.Child) bool { return child.Status.Settled() })
}

// Active is the turn in progress, or zero.
func (l *Live) Active() thread.Turn {
	for _, turn := range l.Turns {
		if turn.Status == thread.InProgress {
			return turn
		}
	}
	return thread.Turn{}
}

// Waiting lists a snapshot's requests that need a person, oldest first, and then its limit.
func Waiting(snapshot thread.Snapshot) (waiting []thread.InboxEntry) {
	for _, approval := range snapshot.PendingApprovals {
		waiting = append(waiting, thread.InboxEntry{Request: approval.Request, ApprovalAsk: &approval.ApprovalAsk})
	}
	for _, input := range snapshot.PendingUserInputs {
		waiting = append(waiting, thread.InboxEntry{Request: input.Request, UserInputAsk: &input.UserInputAsk})
	}
	slices.SortStableFunc(waiting, func(a, b thread.InboxEntry) int { return a.CreatedAt.Compare(b.CreatedAt) })
	for _, turn := range snapshot.Turns {
		if limit, ok := turn.Limit(); ok {
			waiting = append(waiting, limit)
		}
	}
	return waiting
}
