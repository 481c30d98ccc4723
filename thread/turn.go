package thread

import (
	"encoding/json"
	"math"
	"time"
)

// Status is the state of a turn or an item.
type Status string

// The statuses.
const (
	Queued      Status = "queued"
	InProgress  Status = "in_progress"
	Completed   Status = "completed"
	Failed      Status = "failed"
	Interrupted Status = "interrupted"
	Canceled    Status = "canceled"
)

// Settled reports whether the status is final.
func (s Status) Settled() bool { return s != Queued && s != InProgress }

// Phase says what an unfinished turn is doing.
type Phase string

// The phases.
const (
	PhaseQueued   Phase = "queued"
	PhaseRunning  Phase = "running"
	PhaseWaiting  Phase = "waiting"
	PhaseStopping Phase = "stopping"
	PhaseSettled  Phase = "settled"
)

// Limit is a limit on the model that can end a turn.
type Limit string

// The limits: on the length of one reply, and on the number of model calls.
const (
	LimitOutput     Limit = "output"
	LimitModelCalls Limit = "model_calls"
)

// Turn is one prompt and all the work that answers it.
type Turn struct {
	// ID names the turn.
	ID TurnID `json:"id"`
	// ThreadID names its thread.
	ThreadID ID `json:"thread_id"`
	// Status says whether it has begun, and how it ended.
	Status Status `json:"status"`
	// Phase says what it is doing.
	Phase Phase `json:"phase"`
	// InputSummary is the start of its prompt, or the summary that came with that.
	InputSummary string `json:"input_summary"`
	// CreatedAt is when its prompt was accepted.
	CreatedAt time.Time `json:"created_at"`
	// StartedAt is when it became its thread's active turn, if it has.
	StartedAt time.Time `json:"started_at,omitzero"`
	// EndedAt is when it ended, if it has.
	EndedAt time.Time `json:"ended_at,omitzero"`
	// DurationMS is the milliseconds from its start to its end, waits included.
	DurationMS *int64 `json:"duration_ms,omitempty"`
	// Usage is set when the turn ends, if its provider reported any. It leaves
	// out compactions and children.
	Usage *Usage `json:"usage,omitempty"`
	Spending
	// ContextTokens and ContextWindow are set when the turn ends, as on its [Thread].
	ContextTokens int64 `json:"context_tokens,omitempty"`
	ContextWindow int64 `json:"context_window,omitempty"`
	// Posture is empty only on a turn that was imported without one.
	Posture Posture `json:"permission_posture,omitempty"`
	Route
	// Error says why it did not complete, for a person.
	Error string `json:"error,omitempty"`
	// ErrorCode says why it did not complete, for a program.
	ErrorCode Code `json:"error_code,omitempty"`
	// ErrorLimit is set if the error is that the turn reached one of these limits.
	ErrorLimit Limit `json:"error_limit,omitempty"`
	// ItemIDs names its items, in order.
	ItemIDs []ItemID `json:"item_ids"`
	// SteerCount counts the messages that were added while it ran.
	SteerCount int `json:"steer_count"`
	// WaitingFor is set while Phase is [PhaseWaiting]. It has at most 8 of a kind.
	WaitingFor []Waiting `json:"waiting_for,omitempty"`
	// ScheduleID names the schedule that started the turn, if one did. It may be gone.
	ScheduleID ScheduleID `json:"schedule_id,omitempty"`
	// MessageID is a chat's own id for the prompt.
	MessageID string `json:"message_id,omitempty"`
	// Replaces names the first of the turns before this one that the model no longer sees, if there are any.
	Replaces TurnID `json:"replaces,omitempty"`
	// Metadata is the caller's own JSON object, as the prompt gave it.
	Metadata json.RawMessage `json:"metadata,omitempty"`
	// Output is the answer of a completed turn that had an output schema.
	Output json.RawMessage `json:"output,omitempty"`
}

// Route records which model serves a turn. It never holds a URL or a key.
type Route struct {
	// Provider is the built-in provider that serves it, "custom" for an entry of the config, or "acp" for an external
	// agent.
	Provider string `json:"effective_provider,omitempty"`
	// ProviderID names that entry or that agent.
	ProviderID string `json:"effective_provider_id,omitempty"`
	// Model names the model that serves it.
	Model string `json:"effective_model,omitempty"`
	// BillingSurface tells apart a provider's services that have different prices.
	BillingSurface string `json:"effective_billing_surface,omitempty"`
	// BillingMode says how its calls are paid for.
	BillingMode BillingMode `json:"effective_billing_mode,omitempty"`
	// EndpointFingerprint is a hash that tells the provider's addresses apart.
	EndpointFingerprint string `json:"effective_endpoint_fingerprint,omitempty"`
	// DispatchedAt is when it began on this route.
	DispatchedAt time.Time `json:"effective_dispatched_at,omitzero"`
}

// Fallback names a route to move to. Its provider is the turn's own unless it names one, and
// its model that provider's default.
type Fallback struct {
	// ModelProvider names the provider. It is by default the turn's own.
	ModelProvider string `json:"model_provider,omitempty"`
	// ModelProviderID names an entry of the config, even if a built-in provider has that name too.
	ModelProviderID string `json:"model_provider_id,omitempty"`
	// Model names the model. It is by default that provider's.
	Model string `json:"model,omitempty"`
}

// Move is a change of a turn's route.
type Move struct {
	// From is the route that the turn left.
	From Route `json:"from"`
	// To is the route that it goes on with.
	To Route `json:"to"`
}

// ExternalProvider is the provider of a turn that an external agent runs. The
// route's ProviderID is then the agent's name.
const ExternalProvider = "acp"

// Agent names the external agent that runs a turn, or is empty for the built-in one.
func (r Route) Agent() string {
	if r.Provider != ExternalProvider {
		return ""
	}
	return r.ProviderID
}

// BillingMode says how a route is paid for.
type BillingMode string

// The billing modes.
const (
	BillingMetered      BillingMode = "metered"
	BillingSubscription BillingMode = "subscription"
	BillingLocal        BillingMode = "local"
	BillingUnknown      BillingMode = "unknown"
)

// Usage counts tokens. InputTokens includes cache hits and writes, and
// OutputTokens includes reasoning.
type Usage struct {
	// InputTokens counts all input, cache hits and writes included.
	InputTokens int64 `json:"input_tokens"`
	// OutputTokens counts all output, reasoning included.
	OutputTokens int64 `json:"output_tokens"`
	// CacheHitTokens is the part of the input that was read from the provider's cache.
	CacheHitTokens int64 `json:"prompt_cache_hit_tokens,omitempty"`
	// CacheWriteTokens is the part of the input that was written to the provider's cache.
	CacheWriteTokens int64 `json:"prompt_cache_write_tokens,omitempty"`
	// ReasoningTokens is the part of the output that was reasoning.
	ReasoningTokens int64 `json:"reasoning_tokens,omitempty"`
	// ReasoningReplayTokens is the part of the input that repeats earlier reasoning.
	ReasoningReplayTokens int64 `json:"reasoning_replay_tokens,omitempty"`
	// ServerToolUse counts the tools that the provider ran on its own side.
	ServerToolUse ServerToolUse `json:"server_tool_use,omitzero"`
}

// Plus adds two counts. A sum saturates instead of wrapping.
func (u Usage) Plus(v Usage) Usage {
	sum := func(a, b int64) int64 { return a + min(max(b, 0), math.MaxInt64-a) }
	a, b := u.ServerToolUse, v.ServerToolUse
	return Usage{
		InputTokens:      sum(u.InputTokens, v.InputTokens),
		OutputTokens:     sum(u.OutputTokens, v.OutputTokens),
		CacheHitTokens:   sum(u.CacheHitTokens, v.CacheHitTokens),
		CacheWriteTokens: sum(u.CacheWriteTokens, v.CacheWriteTokens),
		ReasoningTokens:  sum(u.ReasoningTokens, v.ReasoningTokens),

		ReasoningReplayTokens: sum(u.ReasoningReplayTokens, v.ReasoningReplayTokens),
		ServerToolUse: ServerToolUse{
			WebSearchRequests:     sum(a.WebSearchRequests, b.WebSearchRequests),
			WebFetchRequests:      sum(a.WebFetchRequests, b.WebFetchRequests),
			CodeExecutionRequests: sum(a.CodeExecutionRequests, b.CodeExecutionRequests),
			ToolSearchRequests:    sum(a.ToolSearchRequests, b.ToolSearchRequests),
		},
	}
}

// Started is the answer to starting a turn.
type Started struct {
	// Thread is the thread as the turn's start left it.
	Thread Thread `json:"thread"`
	// Turn is the new turn, which is active or queued.
	Turn Turn `json:"turn"`
}
