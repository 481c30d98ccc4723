package thread

import (
	"fmt"
	"slices"
	"strings"
)

// Apply advances the snapshot by the thread's next event, so that it equals the
// snapshot that the daemon would have given then. A thread's first event follows
// the zero Snapshot, though a fork's events leave out the turns that it shares.
//
// An event up to LatestSeq changes nothing, so repeats are harmless. Apply fails,
// and changes nothing, if the event is another thread's or does not begin at
// LatestSeq: follow the events from LatestSeq again. What happens to an item that
// the snapshot's window left out is ignored, and older turns stay. After
// [ThreadDeleted], only Thread and LatestSeq are left.
//
// A delta takes time in proportion to its own length. Apply changes the
// snapshot's slices in place, and a copy of the struct shares them.
func (s *Snapshot) Apply(e Event) error {
	switch {
	case s.Thread.ID != "" && e.ThreadID != s.Thread.ID:
		return fmt.Errorf("event %d is of thread %s, but the snapshot is of thread %s", e.Seq, e.ThreadID, s.Thread.ID)
	case e.Seq <= s.LatestSeq:
		return nil
	case e.PreviousSeq != s.LatestSeq && e.Name != ThreadDeleted:
		return fmt.Errorf("event %d follows event %d, but the snapshot is at %d", e.Seq, e.PreviousSeq, s.LatestSeq)
	}
	switch p := e.Payload.(type) {
	case *ThreadPayload:
		s.Thread = p.Thread
	case *DeletedPayload:
		*s = Snapshot{Thread: s.Thread}
	case *TurnPayload:
		s.putTurn(e, p.Turn)
	case *LifecyclePayload:
		if turn := s.turn(e.TurnID); turn != nil {
			turn.Status, turn.Phase, turn.Posture, turn.WaitingFor = p.Status, p.Phase, p.Posture, p.WaitingFor
		}
	case *ControlPayload:
		if turn := s.turn(e.TurnID); turn != nil && e.Name == TurnSteered {
			turn.SteerCount++
		}
	case *ItemPayload:
		s.putItem(e.Name, p.Item)
	case *DeltaPayload:
		s.extend(e.ItemID, p.Delta)
	case *AgentPayload:
		s.putChild(Child{ThreadID: p.AgentID, Status: p.Item.Status})
	default:
		s.trackRequest(e)
	}
	s.LatestSeq = e.Seq
	return nil
}

func (s *Snapshot) putTurn(e Event, turn Turn) {
	turn.ItemIDs = slices.Clone(turn.ItemIDs) // It will grow, and the event may be used again.
	waitsBehind := func(t Turn) bool { return t.Status == Queued && t.Phase != PhaseStopping }
	if known := s.turn(turn.ID); known != nil {
		*known = turn
	} else if queue := slices.IndexFunc(s.Turns, waitsBehind); queue >= 0 && turn.Status != Queued {
		s.Turns = slices.Insert(s.Turns, queue, turn) // The window held only the turns behind it.
	} else {
		s.Turns = append(s.Turns, turn)
	}
	if e.Name == TurnResumed || turn.StartedAt.IsZero() {
		return
	}
	s.Thread.LatestTurnID, s.Thread.UpdatedAt = turn.ID, e.Timestamp
	if e.Name == TurnCompleted {
		s.Thread.ContextTokens, s.Thread.ContextWindow = turn.ContextTokens, turn.ContextWindow
	}
}

func (s *Snapshot) putItem(name EventName, item Item) {
	if name == ItemStarted {
		s.Items = append(s.Items, item)
		if turn := s.turn(item.TurnID); turn != nil {
			if turn.ItemIDs = append(turn.ItemIDs, item.ID); item.Metadata.Move != nil {
				turn.Route = item.Metadata.Move.To
			}
		}
		return
	}
	if i := s.itemIndex(item.ID); i >= 0 {
		s.Items[i] = item
	}
	if delete(s.streams, item.ID); len(s.streams) == 0 {
		s.streams = nil
	}
}

// stream spares each delta a search for its item, and a copy of the text so far.
type stream struct {
	// index is the item's place in Items, or -1 if the window left it out.
	index int
	text  strings.Builder
}

func (s *Snapshot) extend(id ItemID, delta string) {
	open := s.streams[id]
	if open == nil {
		if s.streams == nil {
			s.streams = map[ItemID]*stream{}
		}
		open = new(stream)
		s.streams[id] = open
	}
	// The caller may have moved the item, or changed its text.
	if i := open.index; i >= 0 && (i >= len(s.Items) || s.Items[i].ID != id) {
		open.index = s.itemIndex(id)
	}
	if open.index < 0 {
		return
	}
	item := &s.Items[open.index]
	if item.Detail != open.text.String() { // Strings that share their memory are compared at once.
		open.text.Reset()
		open.text.WriteString(item.Detail)
	}
	open.text.WriteString(delta)
	item.Detail = open.text.String()
}

func (s *Snapshot) putChild(child Child) {
	if i := lastIndex(s.Children, func(c *Child) bool { return c.ThreadID == child.ThreadID }); i >= 0 {
		s.Children[i] = child
	} else {
		s.Children = append(s.Children, child)
	}
}

func (s *Snapshot) trackRequest(e Event) {
	switch p := e.Payload.(type) {
	case *ApprovalPayload:
		s.PendingApprovals = append(s.PendingApprovals, p.Approval)
	case *UserInputPayload:
		s.PendingUserInputs = append(s.PendingUserInputs, p.UserInput)
	case *ClientCallPayload:
		s.PendingToolCalls = append(s.PendingToolCalls, p.ClientCall)
	case *DecisionPayload:
		if e.Name == ApprovalDecided { // It follows a timeout too.
			s.PendingApprovals = without(s.PendingApprovals, p.ApprovalID)
		}
	case *UserInputEndPayload:
		s.PendingUserInputs = without(s.PendingUserInputs, p.InputID)
	case *ClientCallEndPayload:
		s.PendingToolCalls = without(s.PendingToolCalls, p.ID)
	}
}

func (r Request) requestID() RequestID { return r.ID }

func without[R interface{ requestID() RequestID }](pending []R, id RequestID) []R {
	return slices.DeleteFunc(pending, func(r R) bool { return r.requestID() == id })
}

func (s *Snapshot) turn(id TurnID) *Turn {
	if i := lastIndex(s.Turns, func(turn *Turn) bool { return turn.ID == id }); i >= 0 {
		return &s.Turns[i]
	}
	return nil
}

func (s *Snapshot) itemIndex(id ItemID) int {
	return lastIndex(s.Items, func(item *Item) bool { return item.ID == id })
}

// lastIndex searches from the end, which is where events happen.
func lastIndex[T any](list []T, match func(*T) bool) int {
	i := len(list) - 1
	for i >= 0 && !match(&list[i]) {
		i--
	}
	return i
}
