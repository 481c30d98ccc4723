package thread

import (
	"encoding/json"
	"time"
)

// RequestKind says what a turn waits for.
type RequestKind string

// The kinds that ask a client, and are answered.
const (
	RequestApproval  RequestKind = "approval"
	RequestUserInput RequestKind = "user_input"
	RequestToolCall  RequestKind = "tool_call"
)

// The other kinds of [Waiting].
const (
	RequestChild    RequestKind = "child"
	RequestProvider RequestKind = "provider"
	RequestBudget   RequestKind = "budget"
	RequestTimer    RequestKind = "timer"
	RequestSignal   RequestKind = "signal"
	RequestJob      RequestKind = "job"
	// RequestPlace is a wait in line, of an owner that has as many turns running as it may.
	RequestPlace RequestKind = "place"
)

// RequestLimit is the inbox's kind for a turn that a budget, a quota or a repeated call has stopped.
const RequestLimit RequestKind = "limit"

// Request holds what all kinds of pending request share.
type Request struct {
	ID   RequestID   `json:"id"`
	Kind RequestKind `json:"kind"`
	// ThreadID is the thread that asks, which may be a child of RootThreadID.
	ThreadID     ID        `json:"thread_id"`
	RootThreadID ID        `json:"root_thread_id"`
	TurnID       TurnID    `json:"turn_id"`
	CreatedAt    time.Time `json:"created_at"`
	// Deadline is zero for a request that waits for ever.
	Deadline time.Time `json:"deadline,omitzero"`
	// FromOwner says that it is about a client tool that the owner declared, which a back end must not run.
	FromOwner bool `json:"from_owner,omitempty"`
	// InBrowser says that it is about a client tool that the operator has left to the owner's client.
	InBrowser bool `json:"in_browser,omitempty"`
}

// Approval is a tool call that waits for a person's decision.
type Approval struct {
	Request
	ApprovalAsk
}

// ApprovalAsk is what a person needs to decide on a tool call.
type ApprovalAsk struct {
	ToolName    string `json:"tool_name"`
	Description string `json:"description"`
	// IntentSummary is what the model said as it made the call.
	IntentSummary string          `json:"intent_summary"`
	Input         json.RawMessage `json:"input"`
	// Diff is the change that a file tool would make.
	Diff string `json:"diff,omitempty"`
	// Needs is what the call asks for that is withheld. An allow gives it to this
	// call, and one that is remembered with [ScopeCall] to the thread.
	Needs Needs `json:"needs,omitzero"`
	// Rules are those that an allow adds if it is remembered with [ScopeCall].
	Rules []Rule `json:"rules,omitempty"`
	// Edits says that it is a change of the kind that an allow remembered with [ScopeEdits] lets run unasked.
	Edits bool `json:"edits,omitempty"`
	// Routine says that [AutoReview] would have let it run.
	Routine bool `json:"routine,omitempty"`
}

// UserInput is a set of questions that waits for a person's answers.
type UserInput struct {
	Request
	UserInputAsk
}

// UserInputAsk wraps the questions of a [UserInput].
type UserInputAsk struct {
	Form Form `json:"request"`
}

// Form is a set of questions that are answered together.
type Form struct {
	Questions []Question `json:"questions"`
}

// Question is one thing that the model wants to know.
type Question struct {
	ID            string   `json:"id"`
	Header        string   `json:"header"`
	Question      string   `json:"question"`
	Options       []Option `json:"options"`
	AllowFreeText bool     `json:"allow_free_text"`
	MultiSelect   bool     `json:"multi_select"`
}

// Option is one offered answer to a [Question].
type Option struct {
	Label       string `json:"label"`
	Description string `json:"description"`
}

// ClientCall is a call of a [ClientTool] that waits for its result.
type ClientCall struct {
	Request
	ClientCallAsk
}

// ClientCallAsk is what a client needs to run its tool.
type ClientCallAsk struct {
	CallID    CallID          `json:"call_id"`
	Namespace string          `json:"namespace,omitempty"`
	Tool      string          `json:"tool"`
	Arguments json.RawMessage `json:"arguments"`
	// Webhook names the one that is being sent the call, so that no client need run it.
	Webhook string `json:"webhook,omitempty"`
}

// InboxEntry is a pending request of any kind. Just the part that matches its
// Kind is set.
type InboxEntry struct {
	Request
	*ApprovalAsk
	*UserInputAsk
	*ClientCallAsk
	*LimitAsk
}

// Decision is a person's answer to an approval.
type Decision string

// The decisions.
const (
	Allow Decision = "allow"
	Deny  Decision = "deny"
)

// Scope says how much a remembered approval covers.
type Scope string

// The scopes. [ScopeThread], the default, grants full access. [ScopeCall]
// adds only the Rules and grants only the Needs that the [Approval] shows.
// [ScopeEdits] adds the one rule that lets the file tools change the workspace.
const (
	ScopeThread Scope = "thread"
	ScopeCall   Scope = "call"
	ScopeEdits  Scope = "edits"
)

// ApprovalAnswer decides an [Approval].
type ApprovalAnswer struct {
	Decision Decision `json:"decision"`
	Remember bool     `json:"remember,omitempty"`
	Scope    Scope    `json:"scope,omitempty"`
	// Message is a note that the model gets with a denial.
	Message string `json:"message,omitempty"`
	// Input, with an allow, replaces the call's whole input. The edited call is judged again, and the model is told.
	Input json.RawMessage `json:"input,omitempty"`
}

// ApprovalReceipt confirms that a decision is durable.
type ApprovalReceipt struct {
	OK         bool      `json:"ok"`
	ApprovalID RequestID `json:"approval_id"`
	Decision   Decision  `json:"decision"`
	Delivered  bool      `json:"delivered"`
}

// FormAnswer answers a [UserInput].
type FormAnswer struct {
	Answers []Answer `json:"answers"`
}

// Answer is one choice. A multi-select question takes one for each option
// that was picked.
type Answer struct {
	ID    string `json:"id"`
	Label string `json:"label"`
	Value string `json:"value,omitempty"`
}

// FormReceipt confirms that a [FormAnswer] is durable.
type FormReceipt struct {
	OK        bool      `json:"ok"`
	InputID   RequestID `json:"input_id"`
	Delivered bool      `json:"delivered"`
}

// ClientResult answers a [ClientCall].
type ClientResult struct {
	Success bool      `json:"success"`
	Content []Content `json:"content,omitempty"`
}

// ContentType says what a [Content] holds.
type ContentType string

// The content types.
const (
	InputText  ContentType = "input_text"
	InputImage ContentType = "input_image"
)

// Content is one part of a [ClientResult].
type Content struct {
	Type     ContentType `json:"type"`
	Text     string      `json:"text,omitempty"`
	ImageURL string      `json:"image_url,omitempty"`
}

// ClientReceipt confirms that a [ClientResult] is durable.
type ClientReceipt struct {
	OK        bool   `json:"ok"`
	CallID    CallID `json:"call_id"`
	Delivered bool   `json:"delivered"`
}
