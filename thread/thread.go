package thread

import (
	"encoding/json"
	"time"
)

// Thread is a conversation and its settings.
type Thread struct {
	// ID names the thread.
	ID ID `json:"id"`
	// CreatedAt is when it was made.
	CreatedAt time.Time `json:"created_at"`
	// UpdatedAt is when a turn last started or ended, or a setting changed.
	UpdatedAt time.Time `json:"updated_at"`
	// LatestTurnID names the turn that started last, if any has.
	LatestTurnID TurnID `json:"latest_turn_id,omitempty"`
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
	// Model names the model of its turns.
	Model string `json:"model"`
	// ModelProvider is a built-in provider's name, or "custom". It is empty
	// until a route has been chosen.
	ModelProvider string `json:"model_provider,omitempty"`
	// ModelProviderID is the exact config entry of a custom provider.
	ModelProviderID string `json:"model_provider_id,omitempty"`
	// Workspace is the directory that the agent works in. It is empty if there is none.
	Workspace string `json:"workspace"`
	// Mode says whether the agent may act, or only read and plan.
	Mode Mode `json:"mode"`
	// Posture says which calls wait for an approval.
	Posture Posture `json:"permission_posture"`
	// AllowShell lets the agent run commands.
	AllowShell bool `json:"allow_shell"`
	// Worktree says that Workspace is in a checkout of the thread's own, which Checkout describes.
	Worktree bool      `json:"worktree,omitempty"`
	Checkout *Checkout `json:"checkout,omitempty"`
	// ReasoningEffort is empty to leave it to the daemon's config and the model.
	ReasoningEffort Effort `json:"reasoning_effort,omitempty"`
	// Until is the check that each turn must pass to complete.
	Until Until `json:"until,omitzero"`
	// Fallback lists the routes that a turn moves to, in order, when its own fails.
	Fallback []Fallback `json:"fallback,omitempty"`
	// TrustMode lets the file tools leave the workspace.
	TrustMode bool `json:"trust_mode"`
	// AutoApprove reports whether Posture is [FullAccess].
	AutoApprove bool `json:"auto_approve"`
	// Network is what commands and web_fetch may reach.
	Network Network `json:"network,omitzero"`
	// Rules allow, hold back or forbid calls, beside those of the config.
	Rules []Rule `json:"rules,omitempty"`
	// Granted is what commands get although it is withheld by default.
	Granted Needs `json:"granted,omitzero"`
	// Archived hides the thread from lists.
	Archived bool `json:"archived"`
	// SystemPrompt is the caller's instructions to the model.
	SystemPrompt string `json:"system_prompt,omitempty"`
	// Title is the name that it was given, if any.
	Title string `json:"title,omitempty"`
	// TaskID is an id of the caller's own, by which threads can be found.
	TaskID string `json:"task_id,omitempty"`
	// OnRestart says whether a turn goes on after a restart of the daemon.
	OnRestart RestartPolicy `json:"on_restart,omitempty"`
	// Metadata is a JSON object of the caller's own, by which threads can be found. The model never sees it.
	Metadata json.RawMessage `json:"metadata,omitempty"`
	// Tools lists the built-in, Go and MCP tools that the model is offered. An MCP
	// server's name stands for all of its. Nil means all and an empty list none.
	Tools []string `json:"tools,omitzero"`
	// ClientTools are the tools that a client runs.
	ClientTools []ClientTool `json:"dynamic_tools,omitempty"`

	Lineage
}

// Lineage ties a child agent's thread to the turns above it. It is zero for a
// thread that a client made.
type Lineage struct {
	// RootThreadID names the thread at the top of a child's tree.
	RootThreadID ID `json:"root_thread_id,omitempty"`
	// RootTurnID names the turn at the top of a child's tree.
	RootTurnID TurnID `json:"root_turn_id,omitempty"`
	// ParentThreadID names the thread that spawned a child.
	ParentThreadID ID `json:"parent_thread_id,omitempty"`
	// ParentTurnID names the turn that spawned a child.
	ParentTurnID TurnID `json:"parent_turn_id,omitempty"`
	// ParentToolCallID is the model's id for the call that spawned a child.
	ParentToolCallID CallID `json:"parent_tool_call_id,omitempty"`
}

// Summary is a thread as a list shows it.
type Summary struct {
	// ID names the thread.
	ID ID `json:"id"`
	// Owner is the customer whose thread it is, if it is anyone's.
	Owner OwnerID `json:"owner,omitempty"`
	// Title is the thread's title, or else the start of its first prompt.
	Title string `json:"title"`
	// Preview is the start of the last thing that was said.
	Preview string `json:"preview"`
	// Agent names the external agent that runs its turns, if one does.
	Agent string `json:"agent,omitempty"`
	// Model names the model of its turns.
	Model string `json:"model"`
	// Mode says whether the agent may act, or only read and plan.
	Mode Mode `json:"mode"`
	// Workspace is the directory that the agent works in. It is empty if there is none.
	Workspace string `json:"workspace"`
	// Archived says that lists hide it by default.
	Archived bool `json:"archived"`
	// ForkedFrom names the thread that it is a fork of, which may be gone.
	ForkedFrom ID `json:"forked_from,omitempty"`
	// ParentThreadID names the thread that spawned a child.
	ParentThreadID ID `json:"parent_thread_id,omitempty"`
	// CreatedAt is when it was made.
	CreatedAt time.Time `json:"created_at"`
	// UpdatedAt is when a turn last started or ended, or a setting changed.
	UpdatedAt time.Time `json:"updated_at"`
	// LatestTurnID names the turn that started last, if any has.
	LatestTurnID TurnID `json:"latest_turn_id,omitempty"`
	// LatestTurnStatus is the status of that turn.
	LatestTurnStatus Status `json:"latest_turn_status,omitempty"`
	// WaitingFor is that of the latest turn.
	WaitingFor []Waiting `json:"waiting_for,omitempty"`
	// LatestTurn says more of that turn, if the list was asked for it.
	LatestTurn *TurnSummary `json:"latest_turn,omitempty"`
	// Match is the part of a message that a search found, as plain text.
	Match string `json:"match,omitempty"`
	// MatchItemID names that message.
	MatchItemID ItemID `json:"match_item_id,omitempty"`
}

// Snapshot is a thread as of one event: it holds the effect of every event up
// to LatestSeq and of none after it. [Snapshot.Apply] keeps it up to date.
type Snapshot struct {
	// Thread is the thread, with its settings.
	Thread Thread `json:"thread"`
	// Turns are its turns, oldest first.
	Turns []Turn `json:"turns"`
	// Items are those of its turns, oldest first.
	Items []Item `json:"items"`
	// LatestSeq is the last event whose effect it holds. Follow the events after it.
	LatestSeq Seq `json:"latest_seq"`
	// PendingApprovals are the calls that wait for a decision. A root has its children's too.
	PendingApprovals []Approval `json:"pending_approvals"`
	// PendingUserInputs are the questions that wait for answers. A root has its children's too.
	PendingUserInputs []UserInput `json:"pending_user_inputs"`
	// PendingToolCalls are the calls of client tools that wait for a result.
	PendingToolCalls []ClientCall `json:"pending_dynamic_tool_calls"`
	// Children are the agents that it has spawned, oldest first.
	Children []Child `json:"children"`

	// streams holds the open items that [Snapshot.Apply] has added text to.
	streams map[ItemID]*stream
}

// Child is the state of one child agent.
type Child struct {
	// ThreadID names the child's thread.
	ThreadID ID `json:"thread_id"`
	// Status is that of the child's turn.
	Status Status `json:"status"`
}

// ClientTool is a tool that the model may call and that the client runs.
type ClientTool struct {
	// Namespace groups tools. The model sees the tool as NAMESPACE__NAME.
	Namespace string `json:"namespace,omitempty"`
	// Name is what the model calls it by.
	Name string `json:"name"`
	// Description tells the model what it does, and when to use it.
	Description string `json:"description"`
	// InputSchema is the JSON Schema of its arguments.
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
