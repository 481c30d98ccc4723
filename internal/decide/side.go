package decide

import (
	"github.com/holdfast-runtime/holdfast/thread"
)

// A side question belongs to no turn. It reads a thread's history, and leaves only a row in the usage ledger.

// SideCall is a model call that was made for one.
type SideCall struct {
	Route thread.Route
	CallEnd
}

// SideView is what a side question's engine knows: the view of the thread's active turn or, if there is
// none, of one that would begin now on a route. It changes nothing, and refuses
// a call that the turn's budget would.
func (tx *Tx) SideView(id thread.ID, route thread.Route) (View, error) {
	switch th := tx.tree.Threads[id]; {
	case th.Agent != "":
		return View{}, thread.Errorf(thread.CodeConflict,
			"the agent %q keeps its own history, so it cannot be asked on the side: send it a prompt", th.Agent)
	case id != tx.tree.Root:
		return View{}, thread.Errorf(thread.CodeConflict, "thread %s is a child agent: ask thread %s", id, th.Root())
	}
	turn := tx.activeTurn(id)
	if turn == nil {
		limits, err := tx.budgetFor(thread.Budget{}, route)
		if err != nil {
			return View{}, err
		}
		turn = &Turn{Turn: thread.Turn{ID: tx.sideID(), ThreadID: id, Route: route}}
		turn.Limits = limits
	} else if reached := tx.usedUp(turn); reached != nil {
		return View{}, thread.Errorf(thread.CodeConflict,
			"no side question can be asked, since the turn's budget is spent: %s", reached.what)
	}
	view := tx.view(turn)
	view.Key = OwnKey{} // It is the operator who asks.
	return view, nil
}

func (tx *Tx) sideID() thread.TurnID { return thread.TurnID("side_" + tx.random()) }

// ChargeSide enters a side question's calls in the ledger. They count against no turn's budget, so
// that asking cannot end a turn.
func (tx *Tx) ChargeSide(calls []SideCall) thread.TurnTotals {
	var sum Totals
	var once Turn
	id := tx.sideID()
	for _, call := range calls {
		if call.Usage != nil {
			call.Usage = new(consistent(*call.Usage))
		}
		totals := assess(tx.terms, call.Route, call.CallEnd)
		once.countOnce(&totals)
		sum.Add(totals)
		tx.changes.Charges = append(tx.changes.Charges,
			Charge{Turn: id, N: sum.Calls, Route: call.Route, Totals: totals})
	}
	return *sum.TurnTotals()
}
