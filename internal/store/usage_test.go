package store_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/holdfast-runtime/holdfast/internal/config"
	"github.com/holdfast-runtime/holdfast/internal/decide"
	"github.com/holdfast-runtime/holdfast/internal/model/route"
	"github.com/holdfast-runtime/holdfast/internal/store"
	"github.com/holdfast-runtime/holdfast/internal/testkit/dbtest"
	"github.com/holdfast-runtime/holdfast/thread"
)

func (f *fixture) usage(query thread.UsageQuery) thread.UsageReport {
	f.t.Helper()
	report, err := f.Usage(f.t.Context(), store.Selection{}, query)
	check(f.t, err)
	return report
}

func sameTotals(t *testing.T, got, want thread.UsageTotals) {
	t.Helper()
	if diff := cmp.Diff(want, got, cmpopts.EquateEmpty(),
		cmpopts.IgnoreFields(thread.UsageTotals{}, "RouteReceipts")); diff != "" {
		t.Fatalf("(-want +got):\n%s", diff)
	}
}

func TestUsageOfAnyRangeIsExactlyThatOfItsCalls(t *testing.T) {
	dbtest.Each(t, func(t *testing.T) {
		f, random := open(t), rand.New(rand.NewPCG(1, 2))
		// Calls and bounds crowd around the edges of hours, and of a day.
		moment := func() time.Time {
			offset := []time.Duration{-time.Millisecond, 0, time.Millisecond, 20 * time.Minute}[random.IntN(4)]
			return epoch.Add(time.Duration(random.IntN(5)-2)*time.Hour + offset)
		}
		roots, charges := []thread.ID{f.newThread("/ws"), f.newThread("/ws")}, map[thread.ID][]decide.Charge{}
		for n := range int64(60) {
			root, route := roots[n%2], thread.Route{Provider: "custom", ProviderID: fmt.Sprint("p", n%3),
				Model: fmt.Sprint("m", n%5), DispatchedAt: moment()}
			charges[root] = append(charges[root],
				decide.Charge{Turn: "turn", N: n, Route: route, Totals: decide.Totals{Input: 1 << n}})
		}
		for root, list := range charges {
			check(t, f.SaveCharges(t.Context(), root, list...))
		}
		for i := range 80 {
			bounds := []time.Time{moment(), moment().Add(time.Duration(i%3-1) * time.Microsecond)}
			slices.SortFunc(bounds, time.Time.Compare)
			query := thread.UsageQuery{
				Since: bounds[0], Until: bounds[1], Thread: []thread.ID{"", "", "", "", roots[0]}[i%5],
				GroupBy: []thread.UsageGroup{thread.ByDay, thread.ByModel, thread.ByProvider, thread.ByThread}[i%4],
			}
			got := map[string]int64{}
			for _, bucket := range f.usage(query).Buckets {
				got[bucket.Key] = bucket.InputTokens
			}
			if diff := cmp.Diff(sumByHand(charges, query), got); diff != "" {
				t.Fatalf("%+v (-want +got):\n%s", query, diff)
			}
		}
	})
}

func sumByHand(charges map[thread.ID][]decide.Charge, q thread.UsageQuery) map[string]int64 {
	sums := map[string]int64{}
	for root, list := range charges {
		for _, c := range list {
			if at := c.Route.DispatchedAt; !at.Before(q.Since) && !at.After(q.Until) &&
				(q.Thread == "" || q.Thread == root) {
				sums[map[thread.UsageGroup]string{
					thread.ByDay: at.Format(time.DateOnly), thread.ByModel: c.Route.Model,
					thread.ByProvider: c.Route.ProviderID, thread.ByThread: string(root),
				}[q.GroupBy]] += c.Input
			}
		}
	}
	return sums
}

func TestUsageSumsSaturate(t *testing.T) {
	dbtest.Each(t, func(t *testing.T) {
		f := open(t)
		for n, after := range []time.Duration{0, 0, 0, time.Hour} {
			check(t, f.SaveCharges(t.Context(), "thr_a", decide.Charge{
				Turn: "turn", N: int64(n), Route: thread.Route{DispatchedAt: epoch.Add(after)},
				Totals: decide.Totals{Output: decide.MaxCount - 1, Cost: decide.MaxCount / 2, Calls: 1},
			}))
		}
		for _, query := range []thread.UsageQuery{{}, {GroupBy: thread.ByThread},
			{Until: epoch.Add(time.Hour), Since: epoch.Add(-time.Second)}} {
			sameTotals(t, f.usage(query).Totals, thread.UsageTotals{OutputTokens: decide.MaxCount,
				CostUSD: decide.MaxCount / 1e9, CostComplete: true, ModelCalls: 4})
		}
	})
}

func TestImportedUsageIsPricedOnceAndItsLossesAreCounted(t *testing.T) {
	terms := must(route.New(config.Default(), func(string) string { return "" }))
	on := func(surface string, mode thread.BillingMode) thread.CallRoute {
		return thread.CallRoute{Provider: "stepfun", Model: "step-3.7-flash", BillingSurface: surface,
			BillingMode: mode, DispatchedAt: epoch}
	}
	used := thread.Usage{InputTokens: 1_000_000, CacheHitTokens: 250_000, OutputTokens: 500_000}
	foreign := func() *decide.Turn {
		turn := &decide.Turn{Turn: thread.Turn{ID: "turn", Status: thread.Completed,
			Route: thread.Route(on("stepfun-payg", thread.BillingMetered)), Usage: &used}}
		turn.RoutedUsageDropped, turn.RoutedUsage = 3, []thread.RoutedUsage{
			{Route: on("", thread.BillingUnknown), Usage: thread.Usage{ReasoningReplayTokens: 7,
				ServerToolUse: thread.ServerToolUse{ToolSearchRequests: 2}}},
			{Route: on("another-surface", thread.BillingMetered)}, {},
		}
		for range 64 {
			turn.RoutedUsage = append(turn.RoutedUsage, thread.RoutedUsage{Route: on("stepfun-plan",
				thread.BillingSubscription), Usage: thread.Usage{OutputTokens: 1}})
		}
		return turn
	}
	want := thread.UsageTotals{
		InputTokens: 750_000, CachedTokens: 250_000, OutputTokens: 500_064, ReasoningReplayTokens: 7,
		ServerToolCalls: 2, CostUSD: 0.735,
		ModelCalls: 71, UnknownUsageCalls: 3, Turns: 71, PricedTurns: 1, UnpricedTurns: 6, NonmeteredTurns: 64,
		DroppedUsageRecords: 3,
		UnpricedReasons: []thread.UnpricedReason{"missing_price", "runtime_usage_journal_truncated",
			"unknown_billing_basis", "unknown_provider_route"},
	}
	dbtest.Each(t, func(t *testing.T) {
		f := open(t)
		for range 2 {
			turn := foreign()
			check(t, f.SaveCharges(t.Context(), "thr_a", decide.ImportUsage(turn, nil, terms)...))
			sameTotals(t, f.usage(thread.UsageQuery{}).Totals, want)
			sameTotals(t, *turn.Stored().Billed(), want)
			if len(turn.RoutedUsage) != 64 || turn.RoutedUsageDropped != 6 {
				t.Fatalf("the turn lists %d calls and counts %d more, want 64 and 6", len(turn.RoutedUsage),
					turn.RoutedUsageDropped)
			}
		}
	})
}

func TestAnExportedTurnKeepsItsTotalsAndAddsNothingWhereItRan(t *testing.T) {
	dbtest.Each(t, func(t *testing.T) {
		f, elsewhere := open(t), open(t)
		id := f.newThread("/ws")
		claim := f.start(id, "go")
		// The call is dispatched later than the turn says that it began.
		f.seconds.Store(5)
		f.step(claim, func(step *decide.Step) { step.WithdrawModelCall() })
		f.step(claim, func(step *decide.Step) {
			step.EndModelCall(decide.CallEnd{Usage: &thread.Usage{InputTokens: 9}, CostUSD: new(0.1)})
			step.Reply(decide.Reply{Text: "done"})
		})
		exported := must(f.Branch(t.Context(), id, 0)).Latest
		for _, target := range []*fixture{f, elsewhere} {
			check(t, target.SaveCharges(t.Context(), id,
				decide.ImportUsage(&decide.Turn{Turn: exported.Turn}, exported.Billed(), nil)...))
			sameTotals(t, target.usage(thread.UsageQuery{}).Totals,
				thread.UsageTotals{InputTokens: 9, CostUSD: 0.1, CostComplete: true, ModelCalls: 1, Turns: 1,
					PricedTurns: 1})
		}
	})
}
