package decide

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/holdfast-runtime/holdfast/thread"
)

const (
	// MaxCount is where every sum of usage stays once it gets there.
	MaxCount = 1<<63 - 1

	nanosPerUSD = 1e9
)

func saturate(a, b int64) int64 { return a + min(max(b, 0), MaxCount-a) }

// scale turns an amount from the edge into whole small units.
func scale(amount, units float64) int64 {
	switch scaled := amount*units + 0.5; {
	case scaled >= MaxCount:
		return MaxCount
	case scaled > 0:
		return int64(scaled)
	}
	return 0
}

// Reasons is a set of reasons for an unknown cost.
type Reasons int64

// reasonBits gives each reason its bit, which is stored: only append to it.
var reasonBits = []thread.UnpricedReason{
	thread.UnpricedMissingPrice, thread.UnpricedLostRecords, thread.UnpricedUnknownBilling,
	thread.UnpricedUnknownRoute, thread.UnpricedUnknownUsage,
}

func reasonsOf(reasons ...thread.UnpricedReason) (set Reasons) {
	for bit, reason := range reasonBits {
		if slices.Contains(reasons, reason) {
			set |= 1 << bit
		}
	}
	return set
}

func (set Reasons) list() (reasons []thread.UnpricedReason) {
	for bit, reason := range reasonBits {
		if set&(1<<bit) != 0 {
			reasons = append(reasons, reason)
		}
	}
	return reasons
}

// Totals are [thread.UsageTotals] in whole numbers, so that they add up exactly
// and in any order. They describe a single call as well as a year.
type Totals struct {
	Input       int64 `json:"in,omitempty"`
	Output      int64 `json:"out,omitempty"`
	Cached      int64 `json:"cached,omitempty"`
	CacheWrite  int64 `json:"written,omitempty"`
	Reasoning   int64 `json:"reasoning,omitempty"`
	Replayed    int64 `json:"replayed,omitempty"`
	ServerTools int64 `json:"server_tools,omitempty"`
	// Cost is in billionths of a dollar.
	Cost int64 `json:"cost,omitempty"`

	Calls      int64 `json:"calls,omitempty"`
	Unknown    int64 `json:"unknown,omitempty"`
	Turns      int64 `json:"turns,omitempty"`
	Priced     int64 `json:"priced,omitempty"`
	Unpriced   int64 `json:"unpriced,omitempty"`
	Nonmetered int64 `json:"free,omitempty"`
	Dropped    int64 `json:"dropped,omitempty"`

	Reasons Reasons `json:"reasons,omitempty"`
}

// Counts lists the fields that add up, in their order.
func (t *Totals) Counts() [15]*int64 {
	return [...]*int64{
		&t.Input, &t.Output, &t.Cached, &t.CacheWrite, &t.Reasoning, &t.Replayed, &t.ServerTools, &t.Cost,
		&t.Calls, &t.Unknown, &t.Turns, &t.Priced, &t.Unpriced, &t.Nonmetered, &t.Dropped,
	}
}

// Add adds other to t.
func (t *Totals) Add(other Totals) {
	sums := t.Counts()
	for i, count := range other.Counts() {
		*sums[i] = saturate(*sums[i], *count)
	}
	t.Reasons |= other.Reasons
}

// tokens counts all that was read and written.
func (t Totals) tokens() int64 {
	return saturate(saturate(t.Input, t.Output), saturate(t.Cached, t.CacheWrite))
}

// Public gives the totals as clients see them. It sorts receipts in place.
func (t Totals) Public(receipts []string) thread.UsageTotals {
	slices.Sort(receipts)
	return thread.UsageTotals{
		InputTokens: t.Input, OutputTokens: t.Output, CachedTokens: t.Cached, CacheWriteTokens: t.CacheWrite,
		ReasoningTokens: t.Reasoning, ReasoningReplayTokens: t.Replayed, ServerToolCalls: t.ServerTools,
		CostUSD: float64(t.Cost) / nanosPerUSD, CostComplete: t.Reasons == 0,
		UnpricedReasons: orEmpty(t.Reasons.list()),
		ModelCalls:      t.Calls, UnknownUsageCalls: t.Unknown, Turns: t.Turns,
		PricedTurns: t.Priced, UnpricedTurns: t.Unpriced, NonmeteredTurns: t.Nonmetered,
		DroppedUsageRecords: t.Dropped, RouteReceipts: orEmpty(slices.Compact(receipts)),
	}
}

// orEmpty makes a list encode as [], never as null.
func orEmpty[T any](list []T) []T { return append([]T{}, list...) }

// TurnTotals gives the totals as a turn shows them.
func (t Totals) TurnTotals() *thread.TurnTotals {
	return &thread.TurnTotals{
		InputTokens: t.Input, OutputTokens: t.Output, CachedTokens: t.Cached, CacheWriteTokens: t.CacheWrite,
		ReasoningTokens: t.Reasoning,
		CostUSD:         float64(t.Cost) / nanosPerUSD, CostComplete: t.Reasons == 0, UnpricedReasons: t.Reasons.list(),
		ModelCalls: t.Calls, UnknownUsageCalls: t.Unknown,
	}
}

// totalsOf is the inverse of [Totals.Public].
func totalsOf(t thread.UsageTotals) (totals Totals) {
	totals.Add(Totals{
		Input: t.InputTokens, Output: t.OutputTokens, Cached: t.CachedTokens, CacheWrite: t.CacheWriteTokens,
		Reasoning: t.ReasoningTokens, Replayed: t.ReasoningReplayTokens, ServerTools: t.ServerToolCalls,
		Cost: scale(t.CostUSD, nanosPerUSD), Reasons: reasonsOf(t.UnpricedReasons...),
		Calls: t.ModelCalls, Unknown: t.UnknownUsageCalls, Turns: t.Turns,
		Priced: t.PricedTurns, Unpriced: t.UnpricedTurns, Nonmetered: t.NonmeteredTurns, Dropped: t.DroppedUsageRecords,
	})
	return totals
}

// consistent makes no count negative, and no part larger than its whole.
func consistent(usage thread.Usage) thread.Usage {
	u := thread.Usage{}.Plus(usage)
	u.CacheHitTokens = min(u.CacheHitTokens, u.InputTokens)
	u.CacheWriteTokens = min(u.CacheWriteTokens, u.InputTokens-u.CacheHitTokens)
	u.ReasoningTokens = min(u.ReasoningTokens, u.OutputTokens)
	return u
}

// tokensOf splits consistent usage into the classes that are priced apart.
func tokensOf(u thread.Usage) Totals {
	tools := u.ServerToolUse
	return Totals{
		Input: u.InputTokens - u.CacheHitTokens - u.CacheWriteTokens, Output: u.OutputTokens, Cached: u.CacheHitTokens,
		CacheWrite: u.CacheWriteTokens, Reasoning: u.ReasoningTokens, Replayed: u.ReasoningReplayTokens,
		ServerTools: saturate(saturate(tools.WebSearchRequests, tools.WebFetchRequests),
			saturate(tools.CodeExecutionRequests, tools.ToolSearchRequests)),
	}
}

// Receipt describes a route in one line, without its time.
func Receipt(r thread.Route) string {
	known := func(s string) string { return cmp.Or(s, "unknown") }
	return fmt.Sprintf("provider=%s identity=%s model=%s surface=%s endpoint=%s billing_mode=%s",
		known(r.Provider), ProviderName(r), known(r.Model), known(r.BillingSurface), known(r.EndpointFingerprint),
		known(string(r.BillingMode)))
}

// ProviderName is the name by which a user knows a route's provider.
func ProviderName(r thread.Route) string { return cmp.Or(r.ProviderID, r.Provider, "unknown") }

// CheckUsageQuery fills in the default grouping, and refuses a query that makes no sense.
func CheckUsageQuery(q *thread.UsageQuery) error {
	groups := []thread.UsageGroup{thread.ByDay, thread.ByModel, thread.ByProvider, thread.ByThread, thread.ByOwner}
	if q.GroupBy = cmp.Or(q.GroupBy, thread.ByDay); !slices.Contains(groups, q.GroupBy) {
		return invalid("group_by %.80q is not one of day, model, provider, thread and owner", q.GroupBy)
	}
	if !q.Since.IsZero() && !q.Until.IsZero() && q.Since.After(q.Until) {
		return invalid("since (%s) is after until (%s): swap them, or leave one out",
			q.Since.Format(time.RFC3339Nano), q.Until.Format(time.RFC3339Nano))
	}
	return nil
}

// UsageRow is a call of the usage ledger, or a sum of some.
type UsageRow struct {
	// Hour counts from the Unix epoch, and Route is the store's id of one.
	Hour, Route int64
	Root        thread.ID
	Owner       thread.OwnerID
	Totals
}

// UsageSum groups the ledger's rows as a query asks.
type UsageSum struct {
	Query thread.UsageQuery
	cells map[usageCell]*Totals
}

// usageCell has a day, a root or an owner only if the query groups by it.
type usageCell struct {
	day, route int64
	name       string
}

// NewUsageSum takes a query that has been checked.
func NewUsageSum(query thread.UsageQuery) *UsageSum { return &UsageSum{query, map[usageCell]*Totals{}} }

// Add counts a row.
func (u *UsageSum) Add(row *UsageRow) {
	cell := usageCell{route: row.Route}
	switch u.Query.GroupBy {
	case thread.ByDay:
		cell.day = row.Hour / 24
	case thread.ByThread:
		cell.name = string(row.Root)
	case thread.ByOwner:
		cell.name = string(row.Owner)
	}
	if u.cells[cell] == nil {
		u.cells[cell] = new(Totals)
	}
	u.cells[cell].Add(row.Totals)
}

// Report looks up each route once.
func (u *UsageSum) Report(route func(id int64) thread.Route) thread.UsageReport {
	type bucket struct {
		Totals
		receipts []string
	}
	var total Totals
	buckets, routes, receipts := map[string]bucket{}, map[int64]thread.Route{}, map[int64]string{}
	for cell, totals := range u.cells {
		if receipts[cell.route] == "" {
			routes[cell.route] = route(cell.route)
			receipts[cell.route] = Receipt(routes[cell.route])
		}
		key := u.key(cell, routes[cell.route])
		b := buckets[key]
		b.Add(*totals)
		b.receipts = append(b.receipts, receipts[cell.route])
		buckets[key] = b
		total.Add(*totals)
	}
	report := thread.UsageReport{
		Since: optionalTime(u.Query.Since), Until: optionalTime(u.Query.Until), GroupBy: u.Query.GroupBy,
		Totals:  total.Public(slices.Collect(maps.Values(receipts))),
		Buckets: make([]thread.UsageBucket, 0, len(buckets)),
	}
	for _, key := range slices.Sorted(maps.Keys(buckets)) {
		b := buckets[key]
		report.Buckets = append(report.Buckets, thread.UsageBucket{Key: key, UsageTotals: b.Public(b.receipts)})
	}
	return report
}

func (u *UsageSum) key(cell usageCell, route thread.Route) string {
	switch u.Query.GroupBy {
	case thread.ByDay:
		return time.Unix(0, 0).UTC().AddDate(0, 0, int(cell.day)).Format(time.DateOnly)
	case thread.ByModel:
		return cmp.Or(route.Model, "unknown")
	case thread.ByProvider:
		return ProviderName(route)
	}
	return cell.name
}

func optionalTime(t time.Time) *time.Time {
	if t.IsZero() {
		return nil
	}
	return new(t.UTC())
}
