package decide_test

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"time"

	"github.com/holdfast-runtime/holdfast/internal/decide"
	"github.com/holdfast-runtime/holdfast/thread"
)

// testTerms charge a tenth of a cent for each token of the model "m", and have no
// price for any other.
type testTerms struct {
	Default thread.Budget      `json:"budget"`
	Billing thread.BillingMode `json:"billing"`
	// shown is set once a scenario has asked for terms, and so wants to see charges.
	shown bool
}

func (testTerms) Defaults(thread.TurnID) thread.Patch { return thread.Patch{} }
func (t testTerms) Budget() thread.Budget             { return t.Default }
func (testTerms) Window(thread.Route) int64           { return 1000 }

func (t testTerms) Current(route thread.Route) thread.Route {
	route.BillingMode = cmp.Or(t.Billing, thread.BillingMetered)
	return route
}

func (testTerms) Cost(route thread.Route, usage thread.Usage) (int64, bool) {
	return (usage.InputTokens + usage.OutputTokens) * 1e6, route.Model == "m"
}

// modelCommand carries out an engine's commands about its model call.
func (e *scriptedEngine) modelCommand(verb string) (known bool) {
	switch verb {
	case "used":
		end := decide.CallEnd{Usage: &thread.Usage{InputTokens: must(strconv.ParseInt(e.next(), 10, 64))}}
		if e.more() {
			end.CostUSD = new(must(strconv.ParseFloat(e.next(), 64)))
		}
		e.step.EndModelCall(end)
	case "unsent":
		e.withdrew = true
		e.step.WithdrawModelCall()
	case "stall":
		e.stall()
	case "calling":
		e.step.Call()
	case "rest":
		e.step.Rest()
	case "compact":
		e.step.BeginCompaction(2)
	case "summary":
		e.step.Compact(decide.Summary{Text: e.next()})
	case "time":
		e.answer = fmt.Sprint("left=", e.step.View().TimeLeft)
	default:
		return false
	}
	return true
}

func describeTotals(t thread.UsageTotals) string {
	return fmt.Sprint(field("calls", t.ModelCalls), field("tokens", t.InputTokens+t.OutputTokens),
		field("usd", t.CostUSD),
		field("unknown", t.UnknownUsageCalls), field("turns", t.Turns), field("priced", t.PricedTurns),
		field("unpriced", t.UnpricedTurns),
		field("nonmetered", t.NonmeteredTurns), field("reasons", slices.Collect(slices.Values(t.UnpricedReasons))))
}

func describeTurnTotals(t *thread.TurnTotals) string {
	return describeTotals(thread.UsageTotals{
		ModelCalls: t.ModelCalls, InputTokens: t.InputTokens, OutputTokens: t.OutputTokens, CostUSD: t.CostUSD,
		UnknownUsageCalls: t.UnknownUsageCalls, UnpricedReasons: t.UnpricedReasons,
	})
}

// describeLedger words a transaction's charges, notes and totals.
func (w *world) describeLedger(changes decide.Changes) (lines []string) {
	if !w.terms.shown {
		return nil
	}
	for _, c := range changes.Charges {
		lines = append(lines, fmt.Sprintf("charged: %s#%d at=%s%s", c.Turn, c.N, c.Route.DispatchedAt.Sub(epoch),
			describeTotals(c.Public(nil))))
	}
	for _, turn := range changes.Turns {
		switch {
		case turn.Call != nil && turn.Call.At.Equal(w.now):
			lines = append(lines, fmt.Sprint("noted: ", turn.ID))
		case turn.Status.Settled():
			lines = append(lines, fmt.Sprint("totals: ", turn.ID, describeTurnTotals(turn.Totals),
				field("context", turn.ContextTokens)),
				fmt.Sprint("tree: ", turn.ID, describeTurnTotals(turn.TreeTotals),
					field("routed", len(turn.RoutedUsage))))
		}
	}
	return lines
}

// ledger is the audit's own book of charges.
type ledger struct {
	// own sums each turn's charges, and tree adds those of its descendants.
	own, tree map[thread.TurnID]decide.Totals
	// withdrew is the turn whose engine has withdrawn a call in this transaction.
	withdrew thread.TurnID
}

// checkCharges requires that a call is charged only if it was durably noted, at
// most once, and always unless its engine withdrew it.
func (a *audit) checkCharges(changes decide.Changes) {
	charged := map[thread.TurnID]bool{}
	for _, c := range changes.Charges {
		old := a.store.turns[c.Turn]
		require(old != nil && old.Call != nil && old.Call.At.Equal(c.Route.DispatchedAt) &&
			!charged[c.Turn], "%s is charged for a call that was not noted", c.Turn)
		require(c.Calls == 1 && c.N == a.own[c.Turn].Calls+1, "charge %d of %s is out of order", c.N, c.Turn)
		charged[c.Turn] = true
		add(a.own, c.Turn, c.Totals)
		for turn := old; turn != nil; turn = a.store.turns[turn.Parent] {
			add(a.tree, turn.ID, c.Totals)
		}
	}
	for _, turn := range changes.Turns {
		old := a.store.turns[turn.ID]
		noted := old != nil && old.Call != nil && !charged[turn.ID] && a.withdrew != turn.ID
		require(!noted || turn.Call != nil && notedCall(turn) == notedCall(old), "a call of %s has vanished", turn.ID)
		require(turn.Call == nil || turn.Owner != "", "%s has a call, and no engine", turn.ID)
		if turn.Call != nil && !noted {
			require(turn.Stop == "", "%s starts a call while it stops", turn.ID)
			a.checkBudget(turn, changes)
		}
		if turn.Status.Settled() {
			a.checkTotals(turn)
		}
	}
	for _, view := range changes.Claimed {
		require(view.Calling == (len(view.Calls) == 0), "%s is claimed to call the model, with no call noted",
			view.Claim.Turn)
	}
}

// notedCall spells out the route of a turn's call, which stays the same if the turn moves.
func notedCall(turn *decide.Turn) thread.Route {
	route := cmp.Or(thread.Route(turn.Call.Route), turn.Route)
	route.DispatchedAt = turn.Call.At
	return route
}

func add(sums map[thread.TurnID]decide.Totals, turn thread.TurnID, totals decide.Totals) {
	sum := sums[turn]
	sum.Add(totals)
	sums[turn] = sum
}

// checkBudget requires that the budget had room for a call that is new.
func (a *audit) checkBudget(turn *decide.Turn, changes decide.Changes) {
	for turn.Parent != "" {
		turn = cmp.Or(turnIn(&decide.Tree{Turns: changes.Turns}, turn.Parent), a.store.turns[turn.Parent])
	}
	spent, limits := a.tree[turn.ID], turn.Limits
	within := func(used, limit int64) bool { return limit == 0 || used < limit }
	// An estimate is never nothing.
	require(within(spent.Input+spent.Output+spent.Unknown, limits.Tokens) && within(spent.Cost, limits.Cost) &&
		within(spent.Calls, limits.Calls),
		"a call starts under %s, which has spent %+v of %+v", turn.ID, spent, limits)
}

func (a *audit) checkTotals(turn *decide.Turn) {
	own, tree := a.own[turn.ID], a.tree[turn.ID]
	require(turn.Bill.Own == own && reflect.DeepEqual(turn.Totals, own.TurnTotals()),
		"the totals of %s are not its charges", turn.ID)
	require(reflect.DeepEqual(turn.TreeTotals, tree.TurnTotals()), "the tree totals of %s are not the charges under it",
		turn.ID)
	routed := int64(len(turn.RoutedUsage)) + turn.RoutedUsageDropped
	require(tree.Calls-own.Calls <= routed && routed <= tree.Calls, "%s lists %d routed calls", turn.ID, routed)
}

// checkLimits holds a whole tree to its limit on calls, and lets its time run only while it does.
func (a *audit) checkLimits(live *decide.Tree) {
	root := activeRoot(live)
	if root == nil {
		return
	}
	calls := a.tree[root.ID].Calls + int64(len(where(live.Turns, func(t *decide.Turn) bool { return t.Call != nil })))
	// A wake may lower the limit to less than has been started.
	require(calls <= max(root.Limits.Calls, a.calls[root.ID]), "%s has started %d calls of %d", root.ID, calls,
		root.Limits.Calls)
	a.calls[root.ID] = calls
	held := slices.ContainsFunc(live.Turns, func(t *decide.Turn) bool { return t.Owner != "" })
	require(held || root.RunningSince.Equal(time.Time{}), "the time of %s runs while its tree waits", root.ID)
}

// budgets are those that the model checker starts turns with.
var budgets = []string{
	`{}`, `{}`, `{}`, `{}`, `{}`, `{}`, `{"max_model_calls":4}`, `{"max_tokens":3200}`, `{"max_cost_usd":0.04}`,
	`{"max_seconds":45}`, `{"max_model_calls":3,"on_limit":"ask"}`, `{"max_seconds":45,"on_limit":"ask"}`,
}
