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
	// ID names the request, for its answer.
	ID RequestID `json:"id"`
	// Kind says what is asked for.
	Kind RequestKind `json:"kind"`
	// ThreadID is the thread that asks, which may be a child of RootThreadID.
	ThreadID     ID `json:"thread_id"`
	RootThreadID ID `json:"root_thread_id"`
	// TurnID names the turn that waits.
	TurnID TurnID `json:"turn_id"`
	// CreatedAt is when it began to wait.
	CreatedAt time.Time `json:"created_at"`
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
	// ToolName names the tool that would be called.
	ToolName string `json:"tool_name"`
	// Description says what the call would do, for a person.
	Description string `json:"description"`
	// IntentSummary is what the model said as it made the call.
	IntentSummary string `json:"intent_summary"`
	// Input is the call's arguments.
	Input json.RawMessage `json:"input"`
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
	// Form has the questions.
	Form Form `json:"request"`
}

// Form is a set of questions that are answered together.
type Form struct {
	// Questions are in the order in which to show them.
	Questions []Question `json:"questions"`
}

// Question is one thing that the model wants to know.
type Question struct {
	// ID is what an answer names it by.
	ID string `json:"id"`
	// Header is a short title for it.
	Header string `json:"header"`
	// Question is its text.
	Question string `json:"question"`
	// Options are the answers on offer.
	Options []Option `json:"options"`
	// AllowFreeText says that a person may write an answer of their own.
	AllowFreeText bool `json:"allow_free_text"`
	// MultiSelect says that several options may be picked.
	MultiSelect bool `json:"multi_select"`
}

// Option is one offered answer to a [Question].
type Option struct {
	// Label is the option's text, which an answer repeats.
	Label string `json:"label"`
	// Description says what picking it means.
	Description string `json:"description"`
}

// ClientCall is a call of a [ClientTool] that waits for its result.
type ClientCall struct {
	Request
	ClientCallAsk
}

// ClientCallAsk is what a client needs to run its tool.
type ClientCallAsk struct {
	// CallID is the model's id for the call, under which its result is posted.
	CallID CallID `json:"call_id"`
	// Namespace is that of the tool, if it has one.
	Namespace string `json:"namespace,omitempty"`
	// Tool is the tool's name, without its namespace.
	Tool string `json:"tool"`
	// Arguments are the call's input.
	Arguments json.RawMessage `json:"arguments"`
	// Webhook names the one that is being sent the call, so that no client need run it.
	Webhook string `json:"webhook,omitempty"`
}

// InboxEntry is a pending request of any kind. Just the part that matches its
// Kind is set.
type InboxEntry struct {
	Request
	// Owner is that of the thread, if it has one.
	Owner OwnerID `json:"owner,omitempty"`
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
	// Decision says whether the call may run.
	Decision Decision `json:"decision"`
	// Remember makes an allow cover later calls too, as far as Scope says.
	Remember bool `json:"remember,omitempty"`
	// Scope is how much a remembered allow covers: by default the whole thread, which then has full access.
	Scope Scope `json:"scope,omitempty"`
	// Message is a note that the model gets with the decision.
	Message string `json:"message,omitempty"`
	// Input, with an allow, replaces the call's whole input. The edited call is judged again, and the model is told.
	Input json.RawMessage `json:"input,omitempty"`
}

// ApprovalReceipt confirms that a decision is durable.
type ApprovalReceipt struct {
	// OK is always true.
	OK bool `json:"ok"`
	// ApprovalID names the approval.
	ApprovalID RequestID `json:"approval_id"`
	// Decision is the one that was given.
	Decision Decision `json:"decision"`
	// Delivered is always true: the turn will get the decision, whatever happens.
	Delivered bool `json:"delivered"`
}

// FormAnswer answers a [UserInput].
type FormAnswer struct {
	// Answers has one entry for each choice that was made.
	Answers []Answer `json:"answers"`
}

// Answer is one choice. A multi-select question takes one for each option
// that was picked.
type Answer struct {
	// ID names the question.
	ID string `json:"id"`
	// Label is that of the option which was picked.
	Label string `json:"label"`
	// Value is the answer's text, for one that a person wrote.
	Value string `json:"value,omitempty"`
}

// FormReceipt confirms that a [FormAnswer] is durable.
type FormReceipt struct {
	// OK is always true.
	OK bool `json:"ok"`
	// InputID names the request that was answered.
	InputID RequestID `json:"input_id"`
	// Delivered is always true: the turn will get the answers, whatever happens.
	Delivered bool `json:"delivered"`
}

// ClientResult answers a [ClientCall].
type ClientResult struct {
	// Success is false to tell the model that the call failed.
	Success bool `json:"success"`
	// Content is what the model gets.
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
	// Type says whether it is text or an image.
	Type ContentType `json:"type"`
	// Text is the text of a part of type [InputText].
	Text string `json:"text,omitempty"`
	// ImageURL is the image of a part of type [InputImage], such as a data URL.
	ImageURL string `json:"image_url,omitempty"`
}

// ClientReceipt confirms that a [ClientResult] is durable.
type ClientReceipt struct {
	// OK is always true.
	OK bool `json:"ok"`
	// CallID names the call that was answered.
	CallID CallID `json:"call_id"`
	// Delivered is always true: the turn will get the result, whatever happens.
	Delivered bool `json:"delivered"`
}
