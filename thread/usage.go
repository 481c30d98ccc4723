package thread

import (
	"bytes"
	"encoding/json"
	"fmt"
	"time"
)

// MaxRoutedUsage is the most calls that a turn lists in its RoutedUsage.
const MaxRoutedUsage = 64

// Budget limits what a turn and its children may spend together. A nil field
// takes the configured default, and one that is set must be more than zero.
type Budget struct {
	// MaxCostUSD limits the cost, in US dollars.
	MaxCostUSD *float64 `json:"max_cost_usd,omitempty"`
	// MaxTokens counts all input, cached or not, and all output.
	MaxTokens *int64 `json:"max_tokens,omitempty"`
	// MaxModelCalls limits the number of calls to a model.
	MaxModelCalls *int64 `json:"max_model_calls,omitempty"`
	// MaxSeconds leaves out the time in which the whole tree waits.
	MaxSeconds *float64 `json:"max_seconds,omitempty"`
	// OnLimit is by default the config's. With neither, the limits that somebody has set
	// fail the turn, and the built-in limit on model calls asks.
	OnLimit OnLimit `json:"on_limit,omitempty"`
}

// OnLimit says what becomes of a turn whose [Budget] is spent.
type OnLimit string

// The choices. With [OnLimitAsk] the turn waits in the inbox, until a [Wake] raises its budget or it is stopped.
const (
	OnLimitFail OnLimit = "fail"
	OnLimitAsk  OnLimit = "ask"
)

// UnmarshalJSON refuses a field that it does not know, unlike the rest of a
// request: a misspelt limit must not pass for one that holds.
func (b *Budget) UnmarshalJSON(data []byte) error {
	type fields Budget
	if err := json.Unmarshal(data, (*fields)(b)); err != nil {
		return err
	}
	strict := json.NewDecoder(bytes.NewReader(data))
	strict.DisallowUnknownFields()
	if err := strict.Decode(new(fields)); err != nil {
		return fmt.Errorf(
			"budget takes only max_cost_usd, max_tokens, max_model_calls, max_seconds and on_limit: %.120w",
			err)
	}
	return nil
}

// ServerToolUse counts the tools that a provider ran on its own side.
type ServerToolUse struct {
	// WebSearchRequests counts its searches of the web.
	WebSearchRequests int64 `json:"web_search_requests,omitempty"`
	// WebFetchRequests counts the pages that it fetched.
	WebFetchRequests int64 `json:"web_fetch_requests,omitempty"`
	// CodeExecutionRequests counts its runs of code.
	CodeExecutionRequests int64 `json:"code_execution_requests,omitempty"`
	// ToolSearchRequests counts its searches for a tool.
	ToolSearchRequests int64 `json:"tool_search_requests,omitempty"`
}

// Spending is what a turn has used. It is set when the turn ends.
type Spending struct {
	// Totals covers the calls of this turn, compactions included. TreeTotals
	// adds those of all its descendants.
	Totals     *TurnTotals `json:"totals,omitempty"`
	TreeTotals *TurnTotals `json:"tree_totals,omitempty"`
	// RoutedUsage lists the first calls that the turn's Usage leaves out: those
	// of compactions and descendants. RoutedUsageDropped counts the rest.
	RoutedUsage        []RoutedUsage `json:"routed_usage,omitempty"`
	RoutedUsageDropped int64         `json:"routed_usage_dropped_records,omitempty"`
}

// TurnTotals sums a turn's model calls. Its fields are as in [UsageTotals].
type TurnTotals struct {
	// InputTokens counts the input, less cache reads and writes.
	InputTokens int64 `json:"input_tokens"`
	// OutputTokens counts all output, reasoning included.
	OutputTokens int64 `json:"output_tokens"`
	// CachedTokens counts the input that was read from a provider's cache.
	CachedTokens int64 `json:"cached_tokens,omitempty"`
	// CacheWriteTokens counts the input that was written to a provider's cache.
	CacheWriteTokens int64 `json:"cache_write_tokens,omitempty"`
	// ReasoningTokens is the part of the output that was reasoning.
	ReasoningTokens int64 `json:"reasoning_tokens,omitempty"`

	// CostUSD is the cost in US dollars. It is only a subtotal unless CostComplete is set.
	CostUSD float64 `json:"cost_usd"`
	// CostComplete says that the cost of every call is known.
	CostComplete bool `json:"cost_complete"`
	// UnpricedReasons says why some costs are not known.
	UnpricedReasons []UnpricedReason `json:"unpriced_reasons,omitempty"`

	// ModelCalls counts the calls to a model.
	ModelCalls int64 `json:"model_calls"`
	// UnknownUsageCalls are those of ModelCalls whose tokens are in no count.
	UnknownUsageCalls int64 `json:"unknown_usage_calls,omitempty"`
}

// RoutedUsage is one model call.
type RoutedUsage struct {
	// Route says which model served the call.
	Route CallRoute `json:"route"`
	// Usage counts its tokens.
	Usage Usage `json:"usage"`
	// UsageUnknown says that the call was cut off, or that its provider counted
	// nothing. Usage is then zero.
	UsageUnknown bool `json:"usage_unknown,omitempty"`
}

// CallRoute is a [Route] as [RoutedUsage] spells it. Each converts to the other.
type CallRoute struct {
	// Provider is the built-in provider that served the call, or "custom" for an entry of the config.
	Provider string `json:"provider"`
	// ProviderID names that entry.
	ProviderID string `json:"provider_identity"`
	// Model names the model that served the call.
	Model string `json:"model"`
	// BillingSurface tells apart a provider's services that have different prices.
	BillingSurface string `json:"billing_surface,omitempty"`
	// BillingMode says how the call is paid for.
	BillingMode BillingMode `json:"billing_mode,omitempty"`
	// EndpointFingerprint is a hash that tells the provider's addresses apart.
	EndpointFingerprint string `json:"endpoint_fingerprint,omitempty"`
	// DispatchedAt is when the call was sent.
	DispatchedAt time.Time `json:"dispatched_at,omitzero"`
}

// UnpricedReason says why a call's cost is not known.
type UnpricedReason string

// The reasons.
const (
	UnpricedMissingPrice   UnpricedReason = "missing_price"
	UnpricedLostRecords    UnpricedReason = "runtime_usage_journal_truncated"
	UnpricedUnknownBilling UnpricedReason = "unknown_billing_basis"
	UnpricedUnknownRoute   UnpricedReason = "unknown_provider_route"
	UnpricedUnknownUsage   UnpricedReason = "unknown_usage"
)

// UsageTotals sums model calls. Sums saturate instead of wrapping.
type UsageTotals struct {
	// InputTokens leaves out cache reads and writes, unlike that of [Usage].
	InputTokens int64 `json:"input_tokens"`
	// OutputTokens includes ReasoningTokens.
	OutputTokens int64 `json:"output_tokens"`
	// CachedTokens counts the input that was read from a provider's cache.
	CachedTokens int64 `json:"cached_tokens"`
	// CacheWriteTokens counts the input that was written to a provider's cache.
	CacheWriteTokens int64 `json:"cache_write_tokens"`
	// ReasoningTokens is the part of the output that was reasoning.
	ReasoningTokens int64 `json:"reasoning_tokens"`
	// ReasoningReplayTokens is the part of the input that repeated earlier reasoning.
	ReasoningReplayTokens int64 `json:"reasoning_replay_tokens"`
	// ServerToolCalls counts the tools that providers ran on their own side.
	ServerToolCalls int64 `json:"server_tool_calls"`

	// CostUSD is only a subtotal unless CostComplete is set.
	CostUSD float64 `json:"cost_usd"`
	// CostComplete says that the cost of every call is known.
	CostComplete bool `json:"cost_complete"`
	// UnpricedReasons says why some costs are not known.
	UnpricedReasons []UnpricedReason `json:"unpriced_reasons"`

	// ModelCalls counts the calls to a model.
	ModelCalls int64 `json:"model_calls"`
	// UnknownUsageCalls are those of ModelCalls whose tokens are in no count.
	UnknownUsageCalls int64 `json:"unknown_usage_calls"`
	// Turns counts one for all of a root turn's own calls, and one for each call
	// of a child or a compaction. A turn with calls of several kinds is in each
	// of the three counts that follow.
	Turns int64 `json:"turns"`
	// PricedTurns counts those of Turns with a call whose cost is known.
	PricedTurns int64 `json:"priced_turns"`
	// UnpricedTurns counts those of Turns with a call whose cost is not known.
	UnpricedTurns int64 `json:"unpriced_turns"`
	// NonmeteredTurns counts those of Turns with a call on a subscription or a local model.
	NonmeteredTurns int64 `json:"nonmetered_turns"`
	// DroppedUsageRecords counts the calls whose records were lost before an import.
	DroppedUsageRecords int64 `json:"dropped_usage_records"`
	// RouteReceipts describes each route that was used, without URL or key.
	RouteReceipts []string `json:"route_receipts"`
}

// UsageGroup says what the buckets of a [UsageReport] stand for.
type UsageGroup string

// The groupings. Days are those of UTC, and a child counts under its root thread.
const (
	ByDay      UsageGroup = "day"
	ByModel    UsageGroup = "model"
	ByProvider UsageGroup = "provider"
	ByThread   UsageGroup = "thread"
	ByOwner    UsageGroup = "owner"
)

// UsageQuery picks model calls by the time of their dispatch. The zero query
// picks all, by day.
type UsageQuery struct {
	// Since and Until are both inclusive.
	Since time.Time `query:"since" doc:"An RFC 3339 time, or a date for the start of that day in UTC."`
	Until time.Time `query:"until" day:"end" doc:"Inclusive. An RFC 3339 time, or a date for its end in UTC."`
	// GroupBy says what the report's buckets stand for.
	GroupBy UsageGroup `query:"group_by" default:"day" enum:"day,model,provider,thread,owner"`
	// Thread, if set, keeps only the calls of that root thread and its children.
	Thread ID `query:"thread_id" doc:"Only this root thread and its children."`
	// Owner, if set, keeps only the calls of that owner's threads.
	Owner OwnerID `query:"owner" doc:"Only this owner's."`
	// TaskID, if set, keeps only the calls of the threads that have it now.
	TaskID string `query:"task_id" doc:"Only the threads that have this task_id now."`
	// Metadata keeps only the calls of the threads whose metadata has all these values now.
	Metadata Match `query:"metadata" doc:"As metadata.KEY=VALUE: only the threads that have all these."`
}

// UsageReport answers a [UsageQuery]. Buckets are in the order of their keys.
type UsageReport struct {
	// Since is the start of the time that it covers, if the query gave one.
	Since *time.Time `json:"since"`
	// Until is the end of the time that it covers, if the query gave one.
	Until *time.Time `json:"until"`
	// GroupBy says what the buckets stand for.
	GroupBy UsageGroup `json:"group_by"`
	// Totals sums all the buckets.
	Totals UsageTotals `json:"totals"`
	// Buckets are in the order of their keys.
	Buckets []UsageBucket `json:"buckets"`
}

// UsageBucket is the part of a report that has one day, model, provider or thread.
type UsageBucket struct {
	// Key is the day, model, provider, thread or owner that it sums.
	Key string `json:"key"`
	UsageTotals
}
