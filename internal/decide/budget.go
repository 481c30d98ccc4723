package decide

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/holdfast-runtime/holdfast/internal/base/lists"
	"github.com/holdfast-runtime/holdfast/internal/base/text"
	"github.com/holdfast-runtime/holdfast/thread"
)

const (
	// BytesPerToken is a guess, for text that no provider has counted.
	BytesPerToken = 4
	// A call of unknown usage is taken to read the history as far as its size is
	// known and estimatedInput more, and to write estimatedOutput.
	estimatedInput  = 2048
	estimatedOutput = 1024
	// builtInCalls stops a turn for a person if nobody has set a limit on its model calls.
	builtInCalls = 500
	// spentKey is the key of a hold for a spent budget.
	spentKey = "spent"
)

// ErrOutOfTime ends a turn whose tree has run for as long as its budget allows.
var ErrOutOfTime = outOfTime.error()

var outOfTime = &excess{field: "max_seconds", what: "its running time is up"}

// excess says which limit of a budget has been reached.
type excess struct{ field, what string }

func (e *excess) error() error {
	return thread.Errorf(thread.CodeBudget, "the turn's budget is spent: %s. Start another turn, or raise budget.%s",
		e.what, e.field)
}

// Limits is a [thread.Budget] in whole numbers. A limit of zero is no limit.
type Limits struct {
	// Cost is in billionths of a dollar.
	Cost   int64         `json:"cost,omitempty"`
	Tokens int64         `json:"tokens,omitempty"`
	Calls  int64         `json:"calls,omitempty"`
	Time   time.Duration `json:"time,omitempty"`
	// OnLimit is empty if nobody chose. BuiltIn says that nobody set Calls.
	OnLimit thread.OnLimit `json:"on_limit,omitempty"`
	BuiltIn bool           `json:"built_in,omitempty"`
}

func (l Limits) asksAt(reached *excess) bool {
	return l.OnLimit == thread.OnLimitAsk || l.OnLimit == "" && l.BuiltIn && reached.field == callsField
}

const callsField = "max_model_calls"

// limitsFor lays a prompt's budget over the default. It refuses a turn that its owner has nothing left for.
func (tx *Tx) limitsFor(asked thread.Budget, route thread.Route) (Limits, error) {
	limits, err := tx.budgetFor(asked, route)
	return limits, cmp.Or(err, tx.checkFunds(route))
}

// budgetFor is [Tx.limitsFor] for calls that do not count against an owner's limits.
func (tx *Tx) budgetFor(asked thread.Budget, route thread.Route) (Limits, error) {
	usual := tx.usualBudget()
	if route.Agent() != "" {
		// Like the defaults for tokens and calls, these are for the calls that holdfast makes.
		usual.MaxCostUSD, usual.OnLimit = nil, ""
	}
	limits, err := Limits{Calls: builtInCalls, BuiltIn: true}.with(usual)
	if err != nil {
		return Limits{}, err
	}
	return tx.limitsOver(limits, asked, route)
}

func (tx *Tx) limitsOver(base Limits, asked thread.Budget, route thread.Route) (Limits, error) {
	limits, err := base.with(asked)
	switch {
	case err != nil:
		return Limits{}, err
	// A local address may be a proxy to a paid model, so whoever asks for a cap
	// there must learn that it would cap nothing. The default just does not apply.
	case limits.Cost > 0 && (!tx.priced(route) || asked.MaxCostUSD != nil && nonmetered(route)):
		return Limits{}, invalid("%s", cannotCap(route))
	}
	return limits, checkAgentBudget(route.Agent(), asked)
}

// with replaces the limits that a budget sets.
func (l Limits) with(b thread.Budget) (Limits, error) {
	cost, costErr := limit("max_cost_usd", b.MaxCostUSD, nanosPerUSD)
	tokens, tokensErr := limit("max_tokens", b.MaxTokens, 1)
	calls, callsErr := limit(callsField, b.MaxModelCalls, 1)
	nanos, timeErr := limit("max_seconds", b.MaxSeconds, float64(time.Second))
	if b.OnLimit != "" && b.OnLimit != thread.OnLimitFail && b.OnLimit != thread.OnLimitAsk {
		return Limits{}, invalid(`budget.on_limit %.80q is not "fail" or "ask"`, b.OnLimit)
	}
	return Limits{
		Cost: cmp.Or(cost, l.Cost), Tokens: cmp.Or(tokens, l.Tokens), Calls: cmp.Or(calls, l.Calls),
		Time: cmp.Or(time.Duration(nanos), l.Time), OnLimit: cmp.Or(b.OnLimit, l.OnLimit),
		BuiltIn: l.BuiltIn && calls == 0,
	}, cmp.Or(costErr, tokensErr, callsErr, timeErr)
}

// changeBudget gives a turn's tree other limits, and lets go of the turns that the old ones held.
func (tx *Tx) changeBudget(turn *Turn, budget thread.Budget) error {
	if budget == (thread.Budget{}) {
		return nil
	}
	root := tx.rootTurn(turn)
	limits, err := tx.limitsOver(root.Limits, budget, root.Route)
	if err != nil {
		return err
	}
	// A limit that asked goes on asking, however often it is raised.
	limits.BuiltIn = root.Limits.BuiltIn
	root.Limits = limits
	tx.saveTurn(root)
	tx.auditBudget(root, budget)
	for _, r := range lists.Filter(tx.holdsIn(root), (*Request).holdsForBudget) {
		tx.wake(r)
	}
	return nil
}

func limit[N int64 | float64](field string, value *N, units float64) (int64, error) {
	if value == nil {
		return 0, nil
	}
	if positive := *value > 0; !positive {
		return 0, invalid("budget.%s must be more than 0: leave it out for the default", field)
	}
	return max(scale(float64(*value), units), 1), nil
}

// priced reports whether the cost of a call that is made now would be known.
func (tx *Tx) priced(route thread.Route) bool {
	route.DispatchedAt = tx.now
	_, reasons := price(tx.terms, route, thread.Usage{})
	return reasons == 0
}

func cannotCap(route thread.Route) string {
	if agent := route.Agent(); agent != "" {
		return fmt.Sprintf("budget.max_cost_usd cannot be kept, because agent %.80q makes its own model calls: "+
			"use budget.max_seconds instead", agent)
	}
	return fmt.Sprintf(
		"budget.max_cost_usd cannot be kept, because model %.80q of provider %.80q has no price per token: "+
			"give it one in the config file, or use budget.max_tokens instead", route.Model, ProviderName(route))
}

// chargeEstimate charges the budget for what the ledger does not know of a call,
// or calls that are cut off again and again would be free. It takes all input as
// uncached, since a class of cache may be what has no price.
func (tx *Tx) chargeEstimate(turn *Turn, route thread.Route, end CallEnd, known Totals) (estimate Totals) {
	usage := end.Usage
	if usage == nil {
		usage = &thread.Usage{InputTokens: saturate(turn.Context, turn.Unread/BytesPerToken+estimatedInput),
			OutputTokens: max(estimatedOutput, end.Streamed/BytesPerToken)}
		estimate = tokensOf(*usage)
	}
	if known.Reasons != 0 {
		uncached := thread.Usage{InputTokens: usage.InputTokens, OutputTokens: usage.OutputTokens}
		estimate.Cost, _ = price(tx.terms, route, uncached)
	}
	if root := tx.rootTurn(turn); estimate != (Totals{}) {
		root.Estimated.Add(estimate)
		tx.saveTurn(root)
	}
	return estimate
}

// spent is all that a tree's budget has been charged. Calls count from their
// dispatch, so children that start together cannot pass that limit.
func (tx *Tx) spent(root *Turn) Totals {
	spent := root.Bill.tree()
	spent.Add(root.Estimated)
	spent.Add(Totals{Calls: int64(len(lists.Filter(tx.tree.Turns, func(t *Turn) bool { return t.Call != nil })))})
	return spent
}

// reached says which limit keeps a turn from going on. Only time stops what is no model call, and only to fail it.
func (tx *Tx) reached(turn *Turn) *excess {
	switch root := tx.rootTurn(turn); {
	case root.Limits.Time > 0 && tx.ran(root) >= root.Limits.Time && (tx.timed(turn) || tx.needsModel(turn)):
		return outOfTime
	case tx.needsModel(turn):
		return tx.usedUp(root)
	}
	return nil
}

// usedUp says which limit leaves a root turn no further model call.
func (tx *Tx) usedUp(root *Turn) *excess {
	note := ""
	if root.Estimated != (Totals{}) {
		note = ", with an estimate for what is not known"
	}
	switch limits, spent := root.Limits, tx.spent(root); {
	case limits.Calls > 0 && spent.Calls >= limits.Calls:
		return &excess{callsField, "it has made " + text.Count(spent.Calls, "model call")}
	case limits.Tokens > 0 && spent.tokens() >= limits.Tokens:
		return &excess{"max_tokens", fmt.Sprintf("it has used %d tokens of %d%s", spent.tokens(), limits.Tokens, note)}
	case limits.Cost > 0 && spent.Cost >= limits.Cost:
		return &excess{"max_cost_usd", fmt.Sprintf("it has cost $%.4f of $%.4f%s",
			float64(spent.Cost)/nanosPerUSD, float64(limits.Cost)/nanosPerUSD, note)}
	}
	return nil
}

// stopIfSpent reports whether it has ended the turn or put it on hold. The children that end with
// it are not run, even if this transaction has claimed them.
func (tx *Tx) stopIfSpent(turn *Turn) bool {
	switch limits, reached, refusal := tx.rootTurn(turn).Limits, tx.reached(turn), tx.checkCall(turn); {
	case refusal != nil:
		tx.fail(turn, thread.CodeLimit, refusal.Error())
	case reached != nil && limits.asksAt(reached) && !turn.attached():
		tx.holdForBudget(turn, fmt.Sprintf("The turn's budget is spent: %s. To go on, raise budget.%s.",
			reached.what, reached.field))
	case reached != nil:
		if reached.field == callsField {
			turn.ErrorLimit = thread.LimitModelCalls
		}
		tx.fail(turn, thread.CodeBudget, reached.error().Error())
	case limits.Cost > 0 && tx.needsModel(turn) && !tx.priced(tx.terms.Current(turn.serving())):
		tx.fail(turn, thread.CodeBudget, cannotCap(turn.serving()))
	case turn.Repeats.Count >= repeatsToHold && tx.needsModel(turn):
		tx.holdForRepeats(turn)
	default:
		return false
	}
	tx.changes.Claimed = slices.DeleteFunc(tx.changes.Claimed, func(v View) bool {
		return tx.liveTurn(v.Claim.Turn) == nil
	})
	return true
}

func (r *Request) holdsForBudget() bool { return r.Kind == thread.RequestBudget && r.Key == spentKey }

// holdForBudget puts only the first of a tree's turns in the inbox, since they have one budget.
func (tx *Tx) holdForBudget(turn *Turn, why string) {
	first := !slices.ContainsFunc(tx.tree.Requests, (*Request).holdsForBudget)
	tx.hold(turn, Wait{Kind: thread.RequestBudget, Key: spentKey, Detail: why, Limit: first})
}

// keepAsking lets the turns that a budget holds try again if the one in the inbox has ended. One then takes its place.
func (tx *Tx) keepAsking() {
	holds := lists.Filter(tx.tree.Requests, (*Request).holdsForBudget)
	if !slices.ContainsFunc(holds, (*Request).InInbox) {
		for _, r := range holds {
			tx.wake(r)
		}
	}
}

// timed reports whether a limit on time cuts the turn off. One that asks lets what is under way end.
func (tx *Tx) timed(turn *Turn) bool {
	return turn.attached() || !tx.rootTurn(turn).Limits.asksAt(outOfTime)
}

func (tx *Tx) ran(root *Turn) time.Duration {
	if root.RunningSince.IsZero() {
		return root.Ran
	}
	return time.Duration(saturate(int64(root.Ran), int64(tx.now.Sub(root.RunningSince))))
}

func (tx *Tx) running(turn *Turn) bool { return turn.Owner != "" && !tx.blocked(turn) }

// timeLeft is [View.TimeLeft].
func (tx *Tx) timeLeft(turn *Turn) time.Duration {
	root := tx.rootTurn(turn)
	if root.Limits.Time == 0 || !tx.running(turn) || !tx.timed(turn) {
		return 0
	}
	return max(root.Limits.Time-tx.ran(root), 1)
}

// MoreTime is for a turn whose time has run out as of a view. It reports whether a wake has given it more
// since, and returns the new [View.TimeLeft].
func (tx *Tx) MoreTime(seen View) (left time.Duration, given bool) {
	turn := tx.liveTurn(seen.Claim.Turn)
	if turn == nil {
		return 0, false
	}
	root := tx.rootTurn(turn)
	return tx.timeLeft(turn), root.Limits != seen.Limits && (!tx.timed(turn) || tx.ran(root) < root.Limits.Time)
}

// keepTime brings the running time up to date, if there is a limit on it. Time
// runs while any turn of the tree does.
func (tx *Tx) keepTime() {
	root := tx.activeTurn(tx.tree.Root)
	if root == nil || root.Limits.Time == 0 {
		return
	}
	var since time.Time
	if slices.ContainsFunc(tx.tree.Turns, tx.running) {
		since = tx.now
	}
	if !since.Equal(root.RunningSince) {
		root.Ran, root.RunningSince = tx.ran(root), since
		tx.saveTurn(root)
	}
}

// forgetDowntime takes a dead owner to have died at the tree's last commit.
func (tx *Tx) forgetDowntime(turn *Turn) {
	if root := tx.rootTurn(turn); !root.RunningSince.IsZero() {
		root.RunningSince = time.Time{}
		tx.saveTurn(root)
	}
}
