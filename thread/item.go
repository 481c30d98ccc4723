package thread

import (
	"encoding/json"
	"time"
)

// ItemKind says what an item is.
type ItemKind string

// The kinds of item.
const (
	KindUserMessage    ItemKind = "user_message"
	KindAgentMessage   ItemKind = "agent_message"
	KindAgentReasoning ItemKind = "agent_reasoning"
	KindToolCall       ItemKind = "tool_call"
	KindFileChange     ItemKind = "file_change"
	KindCommand        ItemKind = "command_execution"
	KindCompaction     ItemKind = "context_compaction"
	KindStatus         ItemKind = "status"
	KindError          ItemKind = "error"
)

// Item is one part of a turn.
type Item struct {
	// ID names the item in its events.
	ID ItemID `json:"id"`
	// TurnID names the turn that it is part of.
	TurnID TurnID `json:"turn_id"`
	// Kind says whether it is a message, a call or a notice, and which.
	Kind ItemKind `json:"kind"`
	// Status is [InProgress] until it ends.
	Status Status `json:"status"`
	// Summary is at most 280 characters: the start of a message, or what a
	// tool call does.
	Summary string `json:"summary"`
	// Detail is a message's whole text, or a tool's output. It begins with the
	// item's deltas, in order.
	Detail string `json:"detail"`
	// Metadata has the facts that only some kinds have.
	Metadata ItemMetadata `json:"metadata,omitzero"`
	// StartedAt is when it began.
	StartedAt time.Time `json:"started_at"`
	// EndedAt is when it ended, if it has.
	EndedAt time.Time `json:"ended_at,omitzero"`
}

// ItemMetadata holds the facts that only some kinds of item have.
type ItemMetadata struct {
	// ToolUseID is the model's id for a tool call.
	ToolUseID CallID `json:"tool_use_id,omitempty"`
	// ToolName names the tool that was called.
	ToolName string `json:"tool_name,omitempty"`
	// Input is the call's arguments, as the model wrote them.
	Input json.RawMessage `json:"input,omitempty"`
	// Check marks the command of [Until], which the model did not call.
	Check bool `json:"check,omitempty"`
	// ImageCount says how many images came with a user's message.
	ImageCount int `json:"image_count,omitempty"`
	// Files came with a user's message, and can be fetched from its thread.
	Files []File `json:"files,omitempty"`
	// AgentID is the child whose life a status item follows.
	AgentID ID `json:"agent_id,omitempty"`
	// Move is set on the status item with which a turn changes its route.
	Move *Move `json:"move,omitempty"`

	*Compaction
	Outcome
}

// Compaction describes the replacement of the model's history by a summary. The
// log keeps every item, and the summary itself is private.
type Compaction struct {
	// Auto says that nobody asked for the compaction.
	Auto bool `json:"auto"`
	// MessagesBefore counts the messages of the model's history before the compaction.
	MessagesBefore int `json:"messages_before"`
	// MessagesAfter counts the messages of the model's history after the compaction.
	MessagesAfter int `json:"messages_after"`
}

// Outcome is the part of [ItemMetadata] that is known only once the item ends.
type Outcome struct {
	// Error says why the item did not complete.
	Error string `json:"error,omitempty"`
	// IsError says that the model got the call's result as an error.
	IsError bool `json:"is_error,omitempty"`
	// ExitCode is that of a command which ran to its end.
	ExitCode *int `json:"exit_code,omitempty"`
	// Superseded marks interrupted text that a later item replaces. A client that
	// joins an answer's items leaves it out.
	Superseded bool `json:"superseded,omitempty"`
	// Diff is a file change as a unified diff.
	Diff string `json:"diff,omitempty"`
	// ContentBlocks are the parts of a tool's result that has more than text.
	ContentBlocks json.RawMessage `json:"content_blocks,omitempty"`
	// ResultImages counts the images in a tool's result, which has them.
	ResultImages int `json:"result_images,omitempty"`
	// EditedInput is what an approver put in place of a call's input.
	EditedInput json.RawMessage `json:"edited_input,omitempty"`
	// Todos, unless nil, is the thread's whole to-do list from this item on.
	Todos []Todo `json:"todos,omitzero"`
}
