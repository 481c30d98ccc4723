package thread

import "encoding/json"

// Payload is the body of an [Event]: a pointer to one of the payload types.
type Payload interface{ payload() }

// NewPayload returns an empty payload of the type that the named event has.
func NewPayload(name EventName) Payload {
	switch name {
	case ThreadStarted, ThreadUpdated, ThreadForked:
		return new(ThreadPayload)
	case ThreadDeleted:
		return new(DeletedPayload)
	case TurnQueued, TurnStarted, TurnResumed, TurnCompleted:
		return new(TurnPayload)
	case TurnLifecycle:
		return new(LifecyclePayload)
	case TurnSteered, TurnInterruptRequested:
		return new(ControlPayload)
	case ItemStarted, ItemCompleted, ItemFailed, ItemInterrupted, ItemCanceled:
		return new(ItemPayload)
	case ItemDelta:
		return new(DeltaPayload)
	case ApprovalRequired:
		return new(ApprovalPayload)
	case ApprovalDecided, ApprovalTimeout:
		return new(DecisionPayload)
	case UserInputRequired:
		return new(UserInputPayload)
	case UserInputAnswered, UserInputCanceled:
		return new(UserInputEndPayload)
	case ToolCallRequested:
		return new(ClientCallPayload)
	case ToolCallResolved, ToolCallTimeout, ToolCallCanceled:
		return new(ClientCallEndPayload)
	case AgentSpawned, AgentProgress, AgentCompleted:
		return new(AgentPayload)
	case SandboxDenied:
		return new(SandboxPayload)
	}
	return new(UnknownPayload)
}

// ThreadPayload carries a thread and, on an update, the settings that changed.
type ThreadPayload struct {
	// Thread is the thread as the event leaves it.
	Thread Thread `json:"thread"`
	// Changes has the settings that an update changed, with their new values.
	Changes *Patch `json:"changes,omitempty"`
	// SourceThreadID is set on the event with which a fork's log begins.
	SourceThreadID ID `json:"source_thread_id,omitempty"`
}

// DeletedPayload names a thread that is gone, with its children. Its event is
// the last of that thread, and the only one that is kept.
type DeletedPayload struct {
	// ThreadID names the thread that is gone.
	ThreadID ID `json:"thread_id"`
}

// TurnPayload carries a turn. Recovered marks the work of crash recovery.
type TurnPayload struct {
	// Turn is the turn as the event leaves it.
	Turn Turn `json:"turn"`
	// Recovered says that recovery from a crash caused the event.
	Recovered bool `json:"recovered,omitempty"`
}

// LifecyclePayload reports a turn's new phase or posture, or a change in what it waits for.
type LifecyclePayload struct {
	// Status is the turn's status now.
	Status Status `json:"status"`
	// Phase is what the turn is doing now.
	Phase Phase `json:"phase"`
	// Posture is the one that the turn runs under now.
	Posture Posture `json:"permission_posture,omitempty"`
	// WaitingFor is all that the turn waits for now.
	WaitingFor []Waiting `json:"waiting_for,omitempty"`
}

// ControlPayload reports a steer, with its text, or a request to stop.
type ControlPayload struct {
	// ThreadID names the turn's thread.
	ThreadID ID `json:"thread_id"`
	// TurnID names the turn that was steered, or asked to stop.
	TurnID TurnID `json:"turn_id"`
	// Input is the text of a steer.
	Input string `json:"input,omitempty"`
}

// ItemPayload carries an item. Tool is set on a tool call's start.
type ItemPayload struct {
	// Item is the item as the event leaves it.
	Item Item `json:"item"`
	// Tool is set when a tool call starts.
	Tool *ToolUse `json:"tool,omitempty"`
	*Compaction
}

// ToolUse is a tool call as the model made it.
type ToolUse struct {
	// ID is the model's id for the call.
	ID CallID `json:"id"`
	// Name names the tool.
	Name string `json:"name"`
	// Input is the call's arguments.
	Input json.RawMessage `json:"input"`
}

// DeltaPayload carries text to append to an item's detail.
type DeltaPayload struct {
	// Delta is the text to append to the item's detail.
	Delta string `json:"delta"`
	// Kind is that of the item.
	Kind ItemKind `json:"kind"`
}

// ApprovalPayload carries a new approval.
type ApprovalPayload struct {
	Approval
	// ApprovalID is the same as id.
	ApprovalID RequestID `json:"approval_id"`
}

// CloseReason says why a request ended without an answer.
type CloseReason string

// The reasons.
const (
	ReasonTurnTerminal   CloseReason = "turn_terminal"
	ReasonProcessRestart CloseReason = "process_restart"
	// ReasonWithdrawn closes a request whose external agent went on without the answer.
	ReasonWithdrawn CloseReason = "withdrawn"
)

// Closure says how a request ended, if nobody answered it.
type Closure struct {
	// Terminal says that it was closed with no answer, as when its turn ends.
	Terminal bool `json:"terminal,omitempty"`
	// Recovered says that recovery from a crash closed it.
	Recovered bool `json:"recovered,omitempty"`
	// Reason says why it was closed with no answer.
	Reason CloseReason `json:"reason,omitempty"`
	// Timeout says that nobody answered in time.
	Timeout bool `json:"timeout,omitempty"`
	// TimeoutSecs is how long it had to be answered, if it timed out.
	TimeoutSecs int64 `json:"timeout_secs,omitempty"`
}

// DecisionPayload reports the end of an approval. Auto marks a decision that
// Posture made without asking; no approval was pending for it.
type DecisionPayload struct {
	// ApprovalID names the approval.
	ApprovalID RequestID `json:"approval_id"`
	// ThreadID names the thread that asked, which may be a child.
	ThreadID ID `json:"thread_id"`
	// Decision says whether the call may run.
	Decision Decision `json:"decision"`
	// Remember says that the answer also covers later calls.
	Remember bool `json:"remember"`
	// Auto says that the posture decided without asking, so no approval was pending.
	Auto bool `json:"auto,omitempty"`
	// Posture is the one that decided, if one did.
	Posture Posture `json:"posture,omitempty"`
	Closure
}

// UserInputPayload carries new questions.
type UserInputPayload struct{ UserInput }

// UserInputEndPayload reports that questions were answered or canceled. It
// never holds the answers.
type UserInputEndPayload struct {
	// ID names the request that has ended.
	ID RequestID `json:"id"`
	// InputID is the same as ID.
	InputID RequestID `json:"input_id"`
	// ThreadID names the thread that asked, which may be a child.
	ThreadID ID `json:"thread_id"`
	Closure
}

// ClientCallPayload carries a new client tool call.
type ClientCallPayload struct{ ClientCall }

// CallStatus says how a client tool call ended.
type CallStatus string

// The endings of a client tool call.
const (
	CallResolved CallStatus = "resolved"
	CallTimeout  CallStatus = "timeout"
	CallCanceled CallStatus = "canceled"
)

// ClientCallEndPayload reports the end of a client tool call. It never holds
// arguments or content.
type ClientCallEndPayload struct {
	// ID names the request that has ended.
	ID RequestID `json:"id"`
	// ThreadID names the thread that made the call.
	ThreadID ID `json:"thread_id"`
	// TurnID names the turn that made the call.
	TurnID TurnID `json:"turn_id"`
	// CallID is the model's id for the call.
	CallID CallID `json:"call_id"`
	// Status says how it ended.
	Status CallStatus `json:"status"`
	// Success is what the client reported, if it gave a result.
	Success *bool `json:"success,omitempty"`
	// ResultAccepted says that a client's result was taken for the call.
	ResultAccepted bool `json:"result_accepted"`
	Closure
}

// AgentPayload reports on a child agent. Item is the parent's status item for
// that child, and Note says what the child is doing.
type AgentPayload struct {
	// AgentID names the child's thread.
	AgentID ID `json:"agent_id"`
	// Item is the parent's status item for that child.
	Item Item `json:"item,omitzero"`
	// Note says what the child is doing.
	Note string `json:"note,omitempty"`
}

// SandboxPayload reports a command that the sandbox stopped.
type SandboxPayload struct {
	// ToolID is the model's id for the call.
	ToolID CallID `json:"tool_id"`
	// ToolName names the tool that was called.
	ToolName string `json:"tool_name"`
	// Reason says what the sandbox stopped.
	Reason string `json:"reason"`
}

// UnknownPayload keeps the payload of an event from a later release.
type UnknownPayload struct{ json.RawMessage }

func (*ThreadPayload) payload()        {}
func (*DeletedPayload) payload()       {}
func (*TurnPayload) payload()          {}
func (*LifecyclePayload) payload()     {}
func (*ControlPayload) payload()       {}
func (*ItemPayload) payload()          {}
func (*DeltaPayload) payload()         {}
func (*ApprovalPayload) payload()      {}
func (*DecisionPayload) payload()      {}
func (*UserInputPayload) payload()     {}
func (*UserInputEndPayload) payload()  {}
func (*ClientCallPayload) payload()    {}
func (*ClientCallEndPayload) payload() {}
func (*AgentPayload) payload()         {}
func (*SandboxPayload) payload()       {}
func (*UnknownPayload) payload()       {}
