package thread

import "encoding/json"

// Overrides are the settings that a single turn may change. A nil field
// leaves the setting as it is.
type Overrides struct {
	// Model names a model of the thread's provider.
	Model *string `json:"model,omitempty"`
	// Mode says whether the agent may act, or only read and plan.
	Mode *Mode `json:"mode,omitempty"`
	// Posture says which calls wait for an approval.
	Posture *Posture `json:"permission_posture,omitempty"`
	// AllowShell lets the agent run commands.
	AllowShell *bool `json:"allow_shell,omitempty"`
	// TrustMode lets the file tools leave the workspace.
	TrustMode *bool `json:"trust_mode,omitempty"`
	// AutoApprove stands for the posture [FullAccess] if true, and [Ask] if false. Posture wins over it.
	AutoApprove *bool `json:"auto_approve,omitempty"`
	// Network is what commands and web_fetch may reach: all, nothing, or a list of hosts.
	Network Network `json:"network,omitzero"`

	// ReasoningEffort says how hard the model should reason.
	ReasoningEffort *Effort `json:"reasoning_effort,omitempty"`
	// Until is the check that a turn must pass to complete. One with no command is none.
	Until *Until `json:"until,omitempty"`
	// Fallback replaces the thread's list. An empty one allows no move.
	Fallback []Fallback `json:"fallback,omitzero"`
	// ClientTools replace the thread's client tools.
	ClientTools []ClientTool `json:"dynamic_tools,omitzero"`
	// Env is the whole environment of commands. It is never returned. Variables
	// that look like secrets are withheld from commands until they are granted.
	Env map[string]string `json:"env,omitzero"`
}

// Patch changes a thread's settings. A nil field leaves its setting as it is,
// and an empty string clears a text.
type Patch struct {
	Overrides
	// Owner can be given once, by the operator. Profile names the one that an owner's thread follows.
	Owner   *OwnerID `json:"owner,omitempty"`
	Profile *string  `json:"profile,omitempty"`

	// Agent names an external agent of the config, to run the turns in place of the built-in one.
	Agent *string `json:"agent,omitempty"`
	// ModelProvider names a built-in provider, or an entry of the config.
	ModelProvider *string `json:"model_provider,omitempty"`
	// ModelProviderID names an entry of the config, even if a built-in provider has that name too.
	ModelProviderID *string `json:"model_provider_id,omitempty"`
	// Workspace is the directory that the agent works in, on the daemon's machine.
	Workspace *string `json:"workspace,omitempty"`
	// Worktree gives a new thread a git checkout of its own.
	Worktree *bool `json:"worktree,omitempty"`
	// Rules replace the thread's rules, which allow, hold back or forbid calls.
	Rules []Rule `json:"rules,omitzero"`
	// Granted replaces what commands get although it is withheld by default.
	Granted *Needs `json:"granted,omitempty"`
	// Archived hides the thread from lists, and stops its jobs.
	Archived *bool `json:"archived,omitempty"`
	// SystemPrompt is your instructions to the model.
	SystemPrompt *string `json:"system_prompt,omitempty"`
	// Title is the name that lists show.
	Title *string `json:"title,omitempty"`
	// TaskID is an id of your own, by which threads can be found.
	TaskID *string `json:"task_id,omitempty"`
	// OnRestart says whether a turn goes on after a restart of the daemon.
	OnRestart *RestartPolicy `json:"on_restart,omitempty"`
	// Metadata replaces the thread's JSON object of your own, of up to 64 KiB. Threads can be found by it.
	Metadata json.RawMessage `json:"metadata,omitempty"`
	// Tools lists the built-in, Go and MCP tools that the model is offered. An empty list offers none.
	Tools []string `json:"tools,omitzero"`
}

// Draft describes a new thread.
type Draft struct {
	// ID, if set, is the id that the thread is to have. Each owner has its own ids to choose from.
	ID ID `json:"id,omitempty"`
	Patch
	// Messages is history that the thread starts with.
	Messages []Message `json:"messages,omitempty"`
}

// Prompt starts a turn.
type Prompt struct {
	// Prompt is the user's message.
	Prompt string `json:"prompt"`
	// InputSummary is what lists show in place of the message's start.
	InputSummary string `json:"input_summary,omitempty"`
	// Images are base64 data URLs, or http(s) URLs for the model service to fetch.
	Images []string `json:"images,omitempty"`
	// Files are images, PDFs and texts. A prompt that has some needs no words.
	Files []Attachment `json:"files,omitempty"`
	// OutputSchema is a JSON Schema that the final answer must match. That answer
	// becomes [Turn.Output].
	OutputSchema json.RawMessage `json:"output_schema,omitempty"`
	// Queue makes the turn wait behind an active one instead of being refused.
	Queue bool `json:"queue,omitempty"`
	// Budget limits the turn and its children.
	Budget Budget `json:"budget,omitzero"`
	// MessageID is a chat's own id for the prompt.
	MessageID string `json:"message_id,omitempty"`
	// Replaces names a turn that the model is to forget, with all after it. The thread's log keeps them.
	Replaces TurnID `json:"replaces,omitempty"`
	// Background is what the model is told after the prompt, such as what the user's page shows. No item has it.
	Background string `json:"background,omitempty"`
	// Metadata is a JSON object of your own, of up to 16 KiB, which the turn keeps. The model never sees it.
	Metadata json.RawMessage `json:"metadata,omitempty"`
	Overrides
}

// Compact asks for a compaction now.
type Compact struct {
	// Reason, if set, tells the model what the summary should keep.
	Reason string `json:"reason,omitempty"`
	// Expect refuses the call if the thread is no longer as its caller saw it.
	Expect *Expect `json:"expect,omitempty"`
}

// Steer adds a message to a running turn.
type Steer struct {
	// Prompt is the message, which the model gets at its next step.
	Prompt string `json:"prompt"`
}

// Role says who wrote a [Message].
type Role string

// The roles. A tool's result comes in a user message.
const (
	RoleUser      Role = "user"
	RoleAssistant Role = "assistant"
)

// Message is one message of a conversation held elsewhere.
type Message struct {
	// Role says who wrote it.
	Role Role `json:"role"`
	// Content is its parts, in order.
	Content []Block `json:"content"`
}

// BlockType says what a [Block] holds.
type BlockType string

// The block types.
const (
	BlockText       BlockType = "text"
	BlockThinking   BlockType = "thinking"
	BlockToolUse    BlockType = "tool_use"
	BlockToolResult BlockType = "tool_result"
)

// Block is one part of a [Message]. Its Type says which fields apply.
type Block struct {
	// Type says which of the other fields apply.
	Type BlockType `json:"type"`
	// Text is the text of a text block.
	Text string `json:"text,omitempty"`

	// Thinking is the reasoning of a thinking block.
	Thinking string `json:"thinking,omitempty"`
	// Signature is the provider's signature of that reasoning.
	Signature string `json:"signature,omitempty"`

	// ID is the model's id for the call, in a tool_use block.
	ID CallID `json:"id,omitempty"`
	// Name is the tool that a tool_use block calls.
	Name string `json:"name,omitempty"`
	// Input is the arguments of a tool_use block.
	Input json.RawMessage `json:"input,omitempty"`

	// ToolUseID names the call that a tool_result block answers.
	ToolUseID CallID `json:"tool_use_id,omitempty"`
	// Content is the text of a tool_result block.
	Content string `json:"content,omitempty"`
	// IsError says that the call of a tool_result block failed.
	IsError bool `json:"is_error,omitempty"`
	// ContentBlocks are the parts of a result that has more than text.
	ContentBlocks json.RawMessage `json:"content_blocks,omitempty"`
}

// Effort says how hard a model should reason. The empty one leaves that to the
// daemon's config, and then to the model.
type Effort string

// The efforts. A model that lacks one gets the nearest that it has.
const (
	EffortNone    Effort = "none"
	EffortMinimal Effort = "minimal"
	EffortLow     Effort = "low"
	EffortMedium  Effort = "medium"
	EffortHigh    Effort = "high"
	EffortXHigh   Effort = "xhigh"
	EffortMax     Effort = "max"
)

// Efforts lists the efforts from least to most.
func Efforts() []Effort {
	return []Effort{EffortNone, EffortMinimal, EffortLow, EffortMedium, EffortHigh, EffortXHigh, EffortMax}
}
