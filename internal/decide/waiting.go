package decide

import (
	"cmp"
	"reflect"
	"slices"
	"time"

	"github.com/holdfast-runtime/holdfast/thread"
)

// maxShownOfAKind keeps each answer to one of many requests from logging all the others again.
const maxShownOfAKind = 8

// waitingFor is [thread.Turn.WaitingFor]. It also has what holds the turn's descendants, since that is
// why they take so long.
func (tx *Tx) waitingFor(turn *Turn, phase thread.Phase) []thread.Waiting {
	if phase != thread.PhaseWaiting {
		return nil
	}
	var own, below []thread.Waiting
	for _, r := range tx.tree.Requests {
		switch {
		case r.Status != RequestPending || r.Kind == thread.RequestChild:
		case r.TurnID == turn.ID:
			own = append(own, r.waiting())
		case r.isHold() && tx.within(r.TurnID, turn):
			below = append(below, r.waiting())
		}
	}
	for _, child := range tx.children(turn) {
		own = append(own, thread.Waiting{Kind: thread.RequestChild, Detail: child.InputSummary})
	}
	return firstOfEachKind(append(own, firstOfEachKind(below, 1)...), maxShownOfAKind)
}

// firstOfEachKind puts what needs someone first. The order does not depend on that of the tree's records.
func firstOfEachKind(waits []thread.Waiting, most int) []thread.Waiting {
	slices.SortFunc(waits, func(a, b thread.Waiting) int {
		return cmp.Or(cmp.Compare(len(b.RequestID), len(a.RequestID)), cmp.Compare(a.Kind, b.Kind),
			a.Until.Compare(b.Until), cmp.Compare(a.Detail, b.Detail), cmp.Compare(a.RequestID, b.RequestID),
			a.Since.Compare(b.Since))
	})
	counts := map[thread.RequestKind]int{}
	return slices.DeleteFunc(waits, func(wait thread.Waiting) bool {
		counts[wait.Kind]++
		return counts[wait.Kind] > most
	})
}

// sameWait compares what a budget's pointers lead to.
func sameWait(a, b thread.Waiting) bool { return reflect.DeepEqual(a, b) }

// raise is [thread.LimitAsk.Raise].
func (tx *Tx) raise(turn *Turn) thread.Budget {
	root := tx.rootTurn(turn)
	limits, spent := root.Limits, tx.spent(root)
	return thread.Budget{
		MaxCostUSD:    raised[float64](limits.Cost, spent.Cost, nanosPerUSD),
		MaxTokens:     raised[int64](limits.Tokens, spent.tokens(), 1),
		MaxModelCalls: raised[int64](limits.Calls, spent.Calls, 1),
		MaxSeconds:    raised[float64](int64(limits.Time), int64(tx.ran(root)), float64(time.Second)),
	}
}

// raised doubles a limit that is spent until half as much again is left, since one call can go far past it.
func raised[N int64 | float64](limit, spent int64, units float64) *N {
	if limit == 0 || spent < limit {
		return nil
	}
	for limit-spent < max(spent/2, 1) && limit < 1<<61 {
		limit *= 2
	}
	return new(N(float64(limit) / units))
}

func (r *Request) waiting() thread.Waiting {
	wait := thread.Waiting{Kind: r.Kind, Until: r.Deadline, Detail: r.Reason}
	switch {
	case r.LimitAsk != nil:
		wait.Raise = r.Raise
	case r.ApprovalAsk != nil:
		wait.Detail = summarize(r.Description)
	case r.UserInputAsk != nil:
		wait.Detail = summarize(r.Form.Questions[0].Question)
	case r.ClientCallAsk != nil:
		wait.Detail = thread.ClientTool{Namespace: r.Namespace, Name: r.Tool}.ModelName()
	}
	if chosen(r.Kind) {
		wait.Since = r.CreatedAt
	}
	if r.InInbox() {
		wait.RequestID = r.ID
	}
	return wait
}

// InInbox reports whether someone must act on the request.
func (r *Request) InInbox() bool { return r.Asks() || r.LimitAsk != nil }

// Entry is the request as the inbox shows it.
func (r *Request) Entry() thread.InboxEntry {
	entry := r.InboxEntry
	if entry.LimitAsk != nil {
		entry.Kind = thread.RequestLimit
	}
	return entry
}

// State is the request as its own address shows it. It reports false for a wait that no inbox would list.
func (r *Request) State() (thread.RequestState, bool) {
	entry := r.Entry()
	state := thread.RequestState{Request: entry.Request, Decision: r.Decision, Closure: r.Closure}
	switch {
	case r.Status == RequestPending:
		state.Pending = &entry
		return state, r.InInbox()
	case r.Kind == thread.RequestBudget || r.Kind == thread.RequestProvider:
		state.Kind = thread.RequestLimit
		return state, true
	}
	return state, r.Asks()
}
