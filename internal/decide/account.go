package decide

import (
	"cmp"
	"fmt"
	"time"

	"github.com/holdfast-runtime/holdfast/thread"
)

// An owner's limits span its trees. Each model call is judged as it is noted and charged as it ends, so
// no way of starting a turn needs a check of its own.

// Accounts answer for an owner's other trees, as of the transaction. Only one that starts a turn
// or a model call of an owner's asks them anything.
type Accounts interface {
	Limits(profile string) thread.OwnerLimits
	// Account has what was spent from a time on.
	Account(owner thread.OwnerID, since time.Time) Account
	// PlacesTaken counts, up to most of each, the turns of other trees that have a place, and those in line from
	// before a time. Until the transaction ends, no other can take a place of that owner's.
	PlacesTaken(owner thread.OwnerID, root thread.ID, before time.Time, most int) int
	// InLine counts all that are in the owner's line, up to most.
	InLine(owner thread.OwnerID, most int) int
}

// Spend is what counts against an owner's limits. Cost is in billionths of a dollar.
type Spend struct{ Cost, Tokens int64 }

func (s Spend) plus(more Spend) Spend {
	return Spend{saturate(s.Cost, more.Cost), saturate(s.Tokens, more.Tokens)}
}

// USD is the cost in dollars.
func (s Spend) USD() float64 { return float64(s.Cost) / nanosPerUSD }

// Reaches names the limit that leaves nothing more to spend, if one does.
func (s Spend) Reaches(limits thread.OwnerLimits) thread.OwnerLimit {
	switch {
	case limits.MaxCostUSD > 0 && s.Cost >= scale(limits.MaxCostUSD, nanosPerUSD):
		return thread.OwnerMaxCost
	case limits.MaxTokens > 0 && s.Tokens >= limits.MaxTokens:
		return thread.OwnerMaxTokens
	}
	return ""
}

// Account is an owner's.
type Account struct {
	Spent Spend
	// Keys are the owner's own, encrypted, by provider.
	Keys map[string]string
}

// OwnKey is the owner's key with which a turn's calls are made. It is zero for the operator's.
type OwnKey struct {
	Provider string `json:"provider"`
	Sealed   string `json:"sealed"`
}

// Bounds returns when the period that a time is in begins and ends.
func Bounds(period thread.Period, at time.Time) (start, end time.Time) {
	at = at.UTC()
	day := at.Truncate(24 * time.Hour)
	switch period {
	case thread.PeriodHour:
		return at.Truncate(time.Hour), at.Truncate(time.Hour).Add(time.Hour)
	case thread.PeriodDay:
		return day, day.AddDate(0, 0, 1)
	case thread.PeriodWeek:
		start = day.AddDate(0, 0, -(int(at.Weekday())+6)%7)
		return start, start.AddDate(0, 0, 7)
	}
	start = day.AddDate(0, 0, 1-at.Day())
	return start, start.AddDate(0, 1, 0)
}

// LimitReached is the refusal of an owner that may try again after a wait.
func LimitReached(limit thread.OwnerLimit, wait time.Duration, what string) error {
	return &thread.Error{
		Code: thread.CodeLimit, Limit: limit, RetryAfter: int64((max(wait, 1) + time.Second - 1) / time.Second),
		Message: fmt.Sprintf("the owner's limit %s is reached: %s", limit, what),
	}
}

func (tx *Tx) limited() bool { return tx.Accounts != nil && tx.root() != nil && tx.root().Owner != "" }

func (tx *Tx) ownerLimits() thread.OwnerLimits { return tx.Accounts.Limits(tx.root().Profile) }

// account is read once, unless the transaction moves the thread to a profile with another period.
func (tx *Tx) account() Account {
	if since, _ := Bounds(tx.ownerLimits().Period, tx.now); !since.Equal(tx.known.since) {
		tx.known.account, tx.known.since = tx.Accounts.Account(tx.root().Owner, since), since
	}
	return tx.known.account
}

// known is what a transaction has learnt from its [Accounts].
type known struct {
	account       Account
	since, before time.Time
	taken         int
}

func (tx *Tx) ownKey(route thread.Route) OwnKey {
	if tx.limited() && route.Agent() == "" {
		if sealed := tx.account().Keys[ProviderName(route)]; sealed != "" {
			return OwnKey{ProviderName(route), sealed}
		}
	}
	return OwnKey{}
}

// keyFor keeps a turn that has just moved from showing its key to another provider.
func (t *Turn) keyFor(route thread.Route) OwnKey {
	if t.Key.Provider != ProviderName(route) {
		return OwnKey{}
	}
	return t.Key
}

// checkFunds refuses a model call that the tree's owner has nothing left for.
func (tx *Tx) checkFunds(route thread.Route) error {
	if !tx.limited() || tx.ownKey(route) != (OwnKey{}) {
		return nil
	}
	limits, spent := tx.ownerLimits(), tx.account().Spent.plus(tx.changes.Spent)
	if limit := spent.Reaches(limits); limit != "" {
		what := fmt.Sprintf("$%.4f of $%.4f", spent.USD(), limits.MaxCostUSD)
		if limit == thread.OwnerMaxTokens {
			what = fmt.Sprintf("%d tokens of %d", spent.Tokens, limits.MaxTokens)
		}
		_, end := Bounds(limits.Period, tx.now)
		return LimitReached(limit, end.Sub(tx.now),
			fmt.Sprintf("it has spent %s this %s, which ends at %s", what, limits.Period, end.Format(time.RFC3339)))
	}
	if limits.MaxCostUSD > 0 && limits.MaxTokens == 0 && !tx.priced(tx.terms.Current(route)) {
		return thread.Errorf(thread.CodeConflict, "the owner's limit max_cost_usd cannot be kept, because %.160q has "+
			"no price: give it one in the config file, or add max_tokens to the profile's limits", describeRoute(route))
	}
	return nil
}

// checkCall is [Tx.checkFunds] for a turn's next act, if that is a model call.
func (tx *Tx) checkCall(turn *Turn) error {
	if !tx.limited() || !tx.needsModel(turn) {
		return nil
	}
	return tx.checkFunds(turn.serving())
}

// chargeOwner counts a call that has ended, unless it was made with the owner's own key.
func (tx *Tx) chargeOwner(turn *Turn, known, estimate Totals) {
	if tx.limited() && turn.Key == (OwnKey{}) {
		tx.changes.Spent = tx.changes.Spent.plus(
			Spend{max(known.Cost, estimate.Cost), cmp.Or(known.tokens(), estimate.tokens())})
	}
}
