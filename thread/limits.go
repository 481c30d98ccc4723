package thread

import "time"

// Period is the stretch of the calendar, in UTC, over which an owner's spending is summed.
type Period string

// The periods. A week begins on Monday.
const (
	PeriodHour  Period = "hour"
	PeriodDay   Period = "day"
	PeriodWeek  Period = "week"
	PeriodMonth Period = "month"
)

// OwnerLimit names one of the [OwnerLimits].
type OwnerLimit string

// The limits that can refuse a call.
const (
	OwnerMaxCost         OwnerLimit = "max_cost_usd"
	OwnerMaxTokens       OwnerLimit = "max_tokens"
	OwnerMaxWaitingTurns OwnerLimit = "max_waiting_turns"
	OwnerMaxRequests     OwnerLimit = "max_requests_per_minute"
	OwnerMaxOpenRequests OwnerLimit = "max_open_requests"
)

// OwnerLimits are what a profile allows each of its owners.
type OwnerLimits struct {
	// MaxCostUSD is the most that an owner may spend in a period. It is absent if there is no limit.
	MaxCostUSD float64 `json:"max_cost_usd,omitempty"`
	// MaxTokens is the same for input and output tokens together.
	MaxTokens int64 `json:"max_tokens,omitempty"`
	// Period is what those two are summed over.
	Period Period `json:"period"`
	// MaxRunningTurns is how many turns, child agents included, may run at once. More wait in line.
	MaxRunningTurns int `json:"max_running_turns"`
	// MaxWaitingTurns is how many may be in that line before a new prompt is refused.
	MaxWaitingTurns int `json:"max_waiting_turns"`
	// MaxRequestsPerMinute is how many requests the owner's tokens may make in one minute of the clock.
	MaxRequestsPerMinute int `json:"max_requests_per_minute"`
	// MaxOpenRequests is how many of those, streams and waits included, may be open on each node.
	MaxOpenRequests int `json:"max_open_requests"`
}

// OwnerStanding says how an owner stands against its limits.
type OwnerStanding struct {
	// Owner is whose standing it is.
	Owner OwnerID `json:"owner"`
	// Profile is the one that gives the limits.
	Profile string `json:"profile"`
	// Limits have their defaults filled in.
	Limits OwnerLimits `json:"limits"`
	// SpentUSD is the cost so far in this period, without calls on the owner's own keys.
	SpentUSD float64 `json:"spent_usd"`
	// SpentTokens is the same in tokens.
	SpentTokens int64 `json:"spent_tokens"`
	// ResetsAt is when the next period begins.
	ResetsAt time.Time `json:"resets_at"`
	// Reached names the limit on spending that refuses new turns, if one does.
	Reached OwnerLimit `json:"reached,omitempty"`
	// RunningTurns counts the turns that hold one of the owner's places.
	RunningTurns int64 `json:"running_turns"`
	// WaitingTurns counts those that are in line for one.
	WaitingTurns int64 `json:"waiting_turns"`
}

// OwnerKeyDraft gives holdfast an owner's own key for a provider.
type OwnerKeyDraft struct {
	// Provider is a built-in provider's name, or that of an entry in the config.
	Provider string `json:"provider"`
	// Key is stored encrypted, and no answer has it.
	Key string `json:"key"`
}

// OwnerKey describes an owner's own key, without the key.
type OwnerKey struct {
	// Provider is the one that it is sent to.
	Provider string `json:"provider"`
	// SetAt is when it was given.
	SetAt time.Time `json:"set_at"`
	// Readable is false if the node that answers cannot decrypt it. Turns that need it then fail.
	Readable bool `json:"readable"`
}
