package decide

import (
	"cmp"
	"slices"
	"time"

	"github.com/holdfast-runtime/holdfast/thread"
)

// A model call is noted on its turn before it is sent, in the transaction that
// makes it the engine's next act, so the note costs no sync of its own. The
// engine then ends the call or withdraws it. A note that is still there when the
// engine has gone is a call that was cut off.

// Terms are what the configuration says about settings and spending. No method may block.
type Terms interface {
	// Defaults fill in the settings that a root turn and its thread leave unset.
	Defaults(root thread.TurnID) thread.Patch
	// Budget is the default for every turn.
	Budget() thread.Budget
	Prices
}

// Prices are what the configuration says about routes.
type Prices interface {
	// Current is a route as it is configured now, or else as it was given.
	Current(thread.Route) thread.Route
	// Cost prices usage at the route's DispatchedAt, in billionths of a dollar.
	Cost(thread.Route, thread.Usage) (cost int64, priced bool)
	// Window is the route's context window in tokens, or zero if it is not known.
	Window(thread.Route) int64
}

// UseTerms must come before the commands. Without it there are no prices and no
// default budget.
func (tx *Tx) UseTerms(terms Terms) {
	if terms != nil {
		tx.terms = terms
	}
}

type noTerms struct{}

func (noTerms) Defaults(thread.TurnID) thread.Patch           { return thread.Patch{} }
func (noTerms) Budget() thread.Budget                         { return thread.Budget{} }
func (noTerms) Current(route thread.Route) thread.Route       { return route }
func (noTerms) Cost(thread.Route, thread.Usage) (int64, bool) { return 0, false }
func (noTerms) Window(thread.Route) int64                     { return 0 }

// Charge is a row of the usage ledger: one model call, or what an import sums up.
type Charge struct {
	Turn thread.TurnID
	// N counts the turn's charges from 1.
	N     int64
	Route thread.Route
	Totals
	// ImportedUntil is set on an imported charge. The ledger may have it already,
	// under the same Turn and N, with a dispatch from its own until then.
	ImportedUntil time.Time
}

// Meter is what an unsettled turn remembers for its ledger and its budget.
type Meter struct {
	// Call is the model call that is under way, or about to be.
	Call *ModelCall `json:"model_call,omitempty"`
	// Spent sums what the turn's calls reported, without its compactions.
	Spent *thread.Usage `json:"spent,omitempty"`
	// Counted has the counts of turns that those calls have raised.
	Counted Totals `json:"counted,omitzero"`
	// Unread is the size in bytes of the user's messages since the last reported usage.
	Unread int64 `json:"unread,omitempty"`
	// Place is an owner's turn's, and Key the one of its latest call or claim.
	Place Place  `json:"place,omitzero"`
	Key   OwnKey `json:"own_key,omitzero"`

	// The rest is kept on a root turn, for its whole tree.

	Limits Limits `json:"limits,omitzero"`
	// Estimated is what the budget is charged for calls of unknown usage or cost.
	Estimated Totals `json:"estimated,omitzero"`
	// Ran is the running time up to RunningSince, which is zero while the tree waits.
	Ran          time.Duration `json:"ran,omitempty"`
	RunningSince time.Time     `json:"running_since,omitzero"`
}

// ModelCall is the note of a dispatch. Its Route is as in [RoutedCall].
type ModelCall struct {
	Route thread.CallRoute `json:"route,omitzero"`
	At    time.Time        `json:"at"`
}

// CallEnd is what a provider said of a call. A field that it left out is nil.
type CallEnd struct {
	Usage   *thread.Usage
	CostUSD *float64
	// Streamed is how many bytes of text and reasoning it sent.
	Streamed int64
}

// Long reports whether the call is known to have written more than one of unknown usage is taken to.
func (e CallEnd) Long() bool { return e.Streamed/BytesPerToken > estimatedOutput }

// EndModelCall enters the noted call in the ledger. With none noted it does
// nothing, so a repeat adds nothing. It works in a turn that is being stopped.
func (s *Step) EndModelCall(end CallEnd) { s.tx.endModelCall(s.turn, end) }

// WithdrawModelCall drops the note of a call that was not sent, or that the
// provider refused.
func (s *Step) WithdrawModelCall() { s.tx.takeModelCall(s.turn) }

// Rest says that the engine will commit again before it calls the model, so this
// step notes no call.
func (s *Step) Rest() { s.resting = true }

// Call says that the engine's next act is a model call, even if a message is open.
func (s *Step) Call() { s.calling = true }

// callsNext reports whether the engine may go from this step straight to a model
// call. With text still streaming, the end of the last reply has yet to come.
func (s *Step) callsNext() bool {
	return s.held() && !s.resting && (s.calling || !slices.ContainsFunc(s.tx.openItems(s.turn), streams))
}

// needsModel reports whether the next act of the turn's engine is a model call
// that has yet to be noted.
func (tx *Tx) needsModel(turn *Turn) bool {
	return turn.Call == nil && turn.Stop == "" && len(tx.openCalls(turn)) == 0 && !tx.blocked(turn) &&
		!turn.awaitsHooks() && (turn.Compact == nil || tx.compacting(turn))
}

func (tx *Tx) compacting(turn *Turn) bool { return tx.streaming(turn, thread.KindCompaction) != nil }

// noteModelCall notes the call that a held turn needs next, if it needs one, or
// stops the turn if its budget allows none.
func (tx *Tx) noteModelCall(turn *Turn) {
	if !tx.needsModel(turn) || tx.stopIfSpent(turn) {
		return
	}
	turn.Call = &ModelCall{Route: turn.shorten(tx.terms.Current(turn.serving())), At: tx.now}
	turn.Key, tx.touched[turn.Call] = tx.ownKey(turn.serving()), true
	tx.saveTurn(turn)
}

// takeModelCall removes a turn's note. It returns nil for one that was made in
// this very transaction, which no engine has seen.
func (tx *Tx) takeModelCall(turn *Turn) *ModelCall {
	call := turn.Call
	if call != nil {
		turn.Call = nil
		tx.saveTurn(turn)
	}
	if tx.touched[call] {
		return nil
	}
	return call
}

// cutOffModelCall is for a turn whose engine can no longer say how its call
// ended. It must come before the turn's items are closed.
func (tx *Tx) cutOffModelCall(turn *Turn) { tx.endModelCall(turn, CallEnd{}) }

func (tx *Tx) endModelCall(turn *Turn, end CallEnd) {
	call := tx.takeModelCall(turn)
	if call == nil {
		return
	}
	route := turn.lengthen(call.Route, call.At)
	if end.Usage != nil {
		end.Usage, turn.Unread = new(consistent(*end.Usage)), 0
	}
	totals := assess(tx.terms, route, end)
	tx.chargeOwner(turn, totals, tx.chargeEstimate(turn, route, end, totals))
	compacting := tx.compacting(turn)
	if compacting {
		turn.listRouted(route, end.Usage)
	} else if end.Usage != nil {
		turn.Spent = new(cmp.Or(turn.Spent, new(thread.Usage)).Plus(*end.Usage))
	}
	if !compacting && turn.Parent == "" {
		turn.countOnce(&totals)
	}
	turn.Bill.Own.Add(totals)
	for above := tx.liveTurn(turn.Parent); above != nil; above = tx.liveTurn(above.Parent) {
		above.Bill.Below.Add(totals)
		above.listRouted(route, end.Usage)
		tx.saveTurn(above)
	}
	charge := Charge{Turn: turn.ID, N: turn.Bill.Own.Calls, Route: route, Totals: totals}
	tx.changes.Charges = append(tx.changes.Charges, charge)
}

// countOnce makes all of a root turn's own calls count as one turn.
func (t *Turn) countOnce(call *Totals) {
	seen := &t.Counted
	call.Turns, call.Priced = call.Turns&^seen.Turns, call.Priced&^seen.Priced
	call.Unpriced, call.Nonmetered = call.Unpriced&^seen.Unpriced, call.Nonmetered&^seen.Nonmetered
	seen.Add(Totals{Turns: call.Turns, Priced: call.Priced, Unpriced: call.Unpriced, Nonmetered: call.Nonmetered})
}

func nonmetered(route thread.Route) bool {
	return route.BillingMode == thread.BillingLocal || route.BillingMode == thread.BillingSubscription
}

// assess counts and prices one call, whose usage is consistent.
func assess(terms Prices, route thread.Route, end CallEnd) Totals {
	usage := *cmp.Or(end.Usage, new(thread.Usage))
	totals := tokensOf(usage)
	if totals.Calls, totals.Turns = 1, 1; end.Usage == nil {
		totals.Unknown = 1
	}
	switch {
	case nonmetered(route):
		totals.Nonmetered = 1
		return totals
	case end.CostUSD != nil:
		totals.Cost = scale(*end.CostUSD, nanosPerUSD)
	default:
		if totals.Cost, totals.Reasons = price(terms, route, usage); end.Usage == nil {
			totals.Reasons |= reasonsOf(thread.UnpricedUnknownUsage)
		}
	}
	if totals.Reasons == 0 {
		totals.Priced = 1
	} else {
		totals.Unpriced = 1
	}
	return totals
}

// price is the cost of usage, or why it has none that is known.
func price(terms Prices, route thread.Route, usage thread.Usage) (int64, Reasons) {
	switch {
	case nonmetered(route):
		return 0, 0
	case route.Provider == "":
		return 0, reasonsOf(thread.UnpricedUnknownRoute)
	case route.BillingMode != thread.BillingMetered:
		return 0, reasonsOf(thread.UnpricedUnknownBilling)
	}
	cost, priced := terms.Cost(route, usage)
	if !priced {
		return 0, reasonsOf(thread.UnpricedMissingPrice)
	}
	return cost, 0
}

// closeBill shows what a turn that has just ended has spent.
func (tx *Tx) closeBill(turn *Turn, wasActive bool) {
	turn.Usage = turn.Spent
	turn.showSpending()
	if wasActive {
		th := tx.tree.Threads[turn.ThreadID]
		turn.ContextTokens, turn.ContextWindow = turn.Context, cmp.Or(turn.Window, tx.terms.Window(turn.Route))
		th.ContextTokens, th.ContextWindow = turn.ContextTokens, turn.ContextWindow
	}
}
