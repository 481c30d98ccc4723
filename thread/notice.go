package thread

import (
	"encoding/json"
	"time"
)

// MaxToolSeconds is the longest timeout of a [ClientTool].
const MaxToolSeconds = 366 * 24 * 60 * 60

// NoticeType is a reason to call a webhook.
type NoticeType string

// The reasons. [NoticeToolCall] announces a call for the back end to answer through the API, and the answer to
// a [NoticeRunTool] is the call's result.
const (
	NoticeNeedsYou NoticeType = "needs_you"
	NoticeFinished NoticeType = "finished"
	NoticeWaiting  NoticeType = "waiting"
	NoticeToolCall NoticeType = "tool_call"
	NoticeRunTool  NoticeType = "run_tool"
)

// Notice is the body of a webhook.
type Notice struct {
	// ID is the same for each delivery of one notice, and no other has it.
	ID string `json:"id"`
	// Type says why it is sent.
	Type NoticeType `json:"type"`
	// Timestamp is when its cause was committed.
	Timestamp time.Time `json:"timestamp"`
	// Data says what it is about.
	Data NoticeData `json:"data"`
}

// NoticeData says which root thread a notice is about, and what happened in it.
type NoticeData struct {
	// ThreadID is the root thread.
	ThreadID ID `json:"thread_id"`
	// TurnID is the root's turn.
	TurnID TurnID `json:"turn_id"`
	// Owner is whose thread it is, if it is anyone's.
	Owner OwnerID `json:"owner,omitempty"`
	// TaskID is the thread's.
	TaskID string `json:"task_id,omitempty"`
	// Metadata is the thread's.
	Metadata json.RawMessage `json:"metadata,omitempty"`
	// TurnMetadata is the turn's.
	TurnMetadata json.RawMessage `json:"turn_metadata,omitempty"`
	// Title is the thread's, as a list shows it.
	Title string `json:"title"`
	// Summary is what is asked, the start of the answer, or the error.
	Summary string `json:"summary"`

	// RequestID names what needs a person.
	RequestID RequestID `json:"request_id,omitempty"`
	// RequestKind is that request's.
	RequestKind RequestKind `json:"request_kind,omitempty"`
	// Call is the client tool call to run.
	Call *ClientCall `json:"call,omitempty"`

	// Status is how the turn has ended.
	Status Status `json:"status,omitempty"`
	// ErrorCode says why it failed.
	ErrorCode Code `json:"error_code,omitempty"`
	// Answer is a completed turn's last message, up to 64 KiB.
	Answer string `json:"answer,omitempty"`
	// Output is the answer of a completed turn that had an output schema.
	Output json.RawMessage `json:"output,omitempty"`
	// Totals has the tokens and the cost of an ended turn and its children.
	Totals *TurnTotals `json:"totals,omitempty"`

	// WaitKind is the first of the things waited for.
	WaitKind RequestKind `json:"wait_kind,omitempty"`
	// Until is the latest that the wait ends, if that is known.
	Until time.Time `json:"until,omitzero"`
}
