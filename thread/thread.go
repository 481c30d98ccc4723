package thread

import (
	"encoding/json"
	"time"
)

// Thread is a conversation and its settings.
type Thread struct {
	ID           ID        `json:"id"`
	CreatedAt    time.Time `json:"created_at"`
	UpdatedAt    time.Time `json:"updated_at"`
	LatestTurnID TurnID    `json:"latest_turn_id,omitempty"`
	// ContextTokens is the size of the model's history when the last turn ended,
	// and ContextWindow the most that its model takes. Each is zero if unknown.
	ContextTokens int64 `json:"context_tokens,omitempty"`
	ContextWindow int64 `json:"context_window,omitempty"`
	// ForkedFrom is the thread that this one was forked from, which may be gone.
	ForkedFrom ID `json:"forked_from,omitempty"`

	// Owner is the customer whose thread it is, if it is anyone's, and Profile the profile that it then follows.
	Owner   OwnerID `json:"owner,omitempty"`
	Profile string  `json:"profile,omitempty"`

	// Agent names the external agent that runs the thread's turns, if one does.
	Agent string `json:"agent,omitempty"`
	Model string `json:"model"`
	// ModelProvider is a built-in provider's name, or "custom". It is empty
	// until a route has been chosen.
	ModelProvider string `json:"model_provider,omitempty"`
	// ModelProviderID is the exact config entry of a custom provider.
	ModelProviderID string  `json:"model_provider_id,omitempty"`
	Workspace       string  `json:"workspace"`
	Mode            Mode    `json:"mode"`
	Posture         Posture `json:"permission_posture"`
	AllowShell      bool    `json:"allow_shell"`
	// Worktree says that Workspace is in a checkout of the thread's own, which Checkout describes.
	Worktree bool      `json:"worktree,omitempty"`
	Checkout *Checkout `json:"checkout,omitempty"`
	// ReasoningEffort is empty to leave it to the daemon's config and the model.
	ReasoningEffort Effort `json:"reasoning_effort,omitempty"`
	Until           Until  `json:"until,omitzero"`
	// Fallback lists the routes that a turn moves to, in order, when its own fails.
	Fallback []Fallback `json:"fallback,omitempty"`
	// TrustMode lets the file tools leave the workspace.
	TrustMode bool `json:"trust_mode"`
	// AutoApprove reports whether Posture is [FullAccess].
	AutoApprove bool `json:"auto_approve"`
	// Network is what commands and web_fetch may reach.
	Network Network `json:"network,omitzero"`
	Rules   []Rule  `json:"rules,omitempty"`
	// Granted is what commands get although it is withheld by default.
	Granted      Needs           `json:"granted,omitzero"`
	Archived     bool            `json:"archived"`
	SystemPrompt string          `json:"system_prompt,omitempty"`
	Title        string          `json:"title,omitempty"`
	TaskID       string          `json:"task_id,omitempty"`
	OnRestart    RestartPolicy   `json:"on_restart,omitempty"`
	Metadata     json.RawMessage `json:"metadata,omitempty"`
	// Tools lists the built-in, Go and MCP tools that the model is offered. An MCP
	// server's name stands for all of its. Nil means all and an empty list none.
	Tools       []string     `json:"tools,omitzero"`
	ClientTools []ClientTool `json:"dynamic_tools,omitempty"`

	Lineage
}

// Lineage ties a child agent's thread to the turns above it. It is zero for a
// thread that a client made.
type Lineage struct {
	RootThreadID     ID     `json:"root_thread_id,omitempty"`
	RootTurnID       TurnID `json:"root_turn_id,omitempty"`
	ParentThreadID   ID     `json:"parent_thread_id,omitempty"`
	ParentTurnID     TurnID `json:"parent_turn_id,omitempty"`
	ParentToolCallID CallID `json:"parent_tool_call_id,omitempty"`
}

// Summary is a thread as a list shows it.
type Summary struct {
	ID               ID        `json:"id"`
	Owner            OwnerID   `json:"owner,omitempty"`
	Title            string    `json:"title"`
	Preview          string    `json:"preview"`
	Agent            string    `json:"agent,omitempty"`
	Model            string    `json:"model"`
	Mode             Mode      `json:"mode"`
	Workspace        string    `json:"workspace"`
	Archived         bool      `json:"archived"`
	UpdatedAt        time.Time `json:"updated_at"`
	LatestTurnID     TurnID    `json:"latest_turn_id,omitempty"`
	LatestTurnStatus Status    `json:"latest_turn_status,omitempty"`
	// WaitingFor is that of the latest turn.
	WaitingFor []Waiting `json:"waiting_for,omitempty"`
	// Match is the part of a message that a search found, as plain text.
	Match string `json:"match,omitempty"`
}

// Snapshot is a thread as of one event: it holds the effect of every event up
// to LatestSeq and of none after it. [Snapshot.Apply] keeps it up to date.
type Snapshot struct {
	Thread            Thread       `json:"thread"`
	Turns             []Turn       `json:"turns"`
	Items             []Item       `json:"items"`
	LatestSeq         Seq          `json:"latest_seq"`
	PendingApprovals  []Approval   `json:"pending_approvals"`
	PendingUserInputs []UserInput  `json:"pending_user_inputs"`
	PendingToolCalls  []ClientCall `json:"pending_dynamic_tool_calls"`
	Children          []Child      `json:"children"`

	// streams holds the open items that [Snapshot.Apply] has added text to.
	streams map[ItemID]*stream
}

// Child is the state of one child agent.
type Child struct {
	ThreadID ID     `json:"thread_id"`
	Status   Status `json:"status"`
}

// ClientTool is a tool that the model may call and that the client runs.
type ClientTool struct {
	Namespace   string          `json:"namespace,omitempty"`
	Name        string          `json:"name"`
	Description string          `json:"description"`
	InputSchema json.RawMessage `json:"input_schema"`
	// FromOwner says that an owner's token declared it, so a back end must not take its calls for its own.
	FromOwner bool `json:"from_owner,omitempty"`
	// NeedsApproval makes each call wait for a person first, under every posture, rule and hook.
	NeedsApproval bool `json:"needs_approval,omitempty"`
	// TimeoutSeconds is how long a call waits for its result: by default the config's client_tool_timeout.
	TimeoutSeconds float64 `json:"timeout_seconds,omitempty"`
	// ShowResult puts a result's text in its call's item, for all who may read the thread.
	ShowResult bool `json:"show_result,omitempty"`
	// InBrowser lets the owner's token approve its calls and give their results, as for a tool that it declared.
	InBrowser bool `json:"in_browser,omitempty"`
	// Webhook names the one in the config that runs its calls, and answers each with the result.
	Webhook string `json:"webhook,omitempty"`
}

// RunsInBrowser reports whether the tool's calls are for the owner's client, and not for the back end.
func (t ClientTool) RunsInBrowser() bool { return t.FromOwner || t.InBrowser }

// ModelName is the name under which the model sees the tool.
func (t ClientTool) ModelName() string {
	if t.Namespace == "" {
		return t.Name
	}
	return t.Namespace + "__" + t.Name
}

// ID names a thread.
type ID string

// TurnID names a turn.
type TurnID string

// ItemID names an item.
type ItemID string

// RequestID names something that a turn waits for: an approval, a question or
// a client tool call. The runtime chooses it, never the model.
type RequestID string

// CallID is the model's name for one of its tool calls.
type CallID string

// OperationID names an entry in the operation ledger.
type OperationID string

// Seq is a position in one thread's event log. The first event is 1.
type Seq int64

// Limits on what a client may send. Input past one is refused whole.
const (
	MaxBodyBytes    = 32 << 20
	MaxPromptBytes  = 4 << 20
	MaxJSONDepth    = 128
	MaxClientTools  = 256
	MaxReplayLimit  = 4096
	MaxChildDepth   = 3
	MaxLiveChildren = 32
	MaxFallbacks    = 8
)
