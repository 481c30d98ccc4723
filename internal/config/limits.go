package config

import (
	"cmp"

	"github.com/holdfast-runtime/holdfast/thread"
)

// Limits returns those of a profile, with defaults for what it leaves out. A name that the config lacks gets only
// the defaults, which keep one owner from filling a node.
func (c Config) Limits(profile string) thread.OwnerLimits {
	limits := c.Profiles[profile].Limits
	limits.Period = cmp.Or(limits.Period, thread.PeriodMonth)
	limits.MaxRunningTurns = cmp.Or(limits.MaxRunningTurns, min(16, max(c.MaxRunningTurns/2, 1)))
	limits.MaxWaitingTurns = cmp.Or(limits.MaxWaitingTurns, 1024)
	limits.MaxRequestsPerMinute = cmp.Or(limits.MaxRequestsPerMinute, 3000)
	limits.MaxOpenRequests = cmp.Or(limits.MaxOpenRequests, 64)
	return limits
}

func readOwnerLimits(t *value) thread.OwnerLimits {
	return thread.OwnerLimits{
		MaxCostUSD: *cmp.Or(readMaxCost(t), new(0.0)),
		MaxTokens:  count[int64](t.get("max_tokens")),
		Period:     choice(t.get("period"), thread.PeriodMonth, thread.PeriodWeek, thread.PeriodDay, thread.PeriodHour),

		MaxRunningTurns:      count[int](t.get("max_running_turns")),
		MaxWaitingTurns:      count[int](t.get("max_waiting_turns")),
		MaxRequestsPerMinute: count[int](t.get("max_requests_per_minute")),
		MaxOpenRequests:      count[int](t.get("max_open_requests")),
	}
}

func readMaxCost(t *value) *float64 {
	cost := t.get("max_cost_usd")
	if cost.given() && cost.dollars() == 0 {
		cost.fail("would allow nothing", "give more than 0 dollars, or remove it for no limit")
	}
	return ifGiven(cost, (*value).dollars)
}
