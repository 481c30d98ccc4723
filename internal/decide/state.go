package decide

import (
	"cmp"
	"encoding/json"
	"slices"
	"time"

	"github.com/holdfast-runtime/holdfast/internal/base/text"
	"github.com/holdfast-runtime/holdfast/internal/decide/transcript"
	"github.com/holdfast-runtime/holdfast/thread"
)

// The JSON form of the types in this file is the stored format. A field may be
// added if its zero value suits the records written before it.

// NodeID names one life of one runtime.
type NodeID string

// Tree is the live state under one root thread.
type Tree struct {
	Root thread.ID
	// Threads holds the root, each thread that has a live turn, and the thread that a
	// command addresses. The store refuses a command on one that does not exist.
	Threads map[thread.ID]*Thread
	// Turns and Items are unsettled, and in Seq order within a thread.
	Turns      []*Turn
	Items      []*Item
	Requests   []*Request
	Operations []*Operation
	// Jobs are those that run and the latest that have ended, oldest first.
	Jobs []*Job
	// Signals are unread, and the oldest is first.
	Signals []*Signal
	// Schedule is the one that the transaction names, if any.
	Schedule *Schedule
}

// Thread is a thread and what the rules remember about it.
type Thread struct {
	thread.Thread
	LastSeq thread.Seq `json:"-"`
	Depth   int        `json:"depth,omitempty"`
	Session Session    `json:"session,omitzero"`
	// Environment is nil if no caller gave one.
	Environment *Environment `json:"environment,omitempty"`
	// Role is a child's, if it is a named agent or descends from one.
	Role      Role      `json:"role,omitzero"`
	Adherence Adherence `json:"adherence,omitzero"`
	// Shown is a root's, for its whole tree.
	Shown Shown `json:"shown,omitempty"`
	// Rank orders the children that one parent made at the same time.
	Rank int64 `json:"rank,omitempty"`

	// Life names the import that brought the thread, or is random if its id was chosen.
	// That id may have had another history before. It also changes when a turn is replaced.
	Life string `json:"life,omitempty"`

	Topic        string        `json:"topic,omitempty"`
	Preview      string        `json:"preview,omitempty"`
	LatestStatus thread.Status `json:"latest_status,omitempty"`
}

// Root is the root of the thread's tree, which may be the thread itself.
func (th *Thread) Root() thread.ID { return cmp.Or(th.RootThreadID, th.ID) }

// Turn is a turn and, until it settles, its progress.
type Turn struct {
	thread.Turn
	// Seq is that of the turn's first event.
	Seq thread.Seq `json:"-"`
	// Prompt is kept here only while the turn is queued.
	Prompt string `json:"-"`
	Bill   Bill   `json:"bill,omitzero"`
	// Trace is a root turn's. The transaction that settles the turn still has it, but does not store it.
	Trace Trace `json:"trace,omitzero"`
	Own   Own   `json:"own,omitzero"`
	// Departures has one entry for each move.
	Departures []Departure `json:"departures,omitempty"`
	// AtOnce, in the stored form only, stands for a start and a dispatch at CreatedAt.
	AtOnce bool `json:"at_once,omitempty"`
	// EarlierItems, in the stored form only, counts the first of its items' ids, which the store keeps apart.
	EarlierItems int `json:"earlier_items,omitempty"`
	Progress     `json:"progress,omitzero"`
}

// Trace is the W3C trace context of a turn's caller.
type Trace struct {
	Parent string `json:"parent"`
	State  string `json:"state,omitempty"`
}

// Progress is the private state of an unsettled turn.
type Progress struct {
	// Owner is the node whose engine runs the turn. Epoch rises on each claim.
	Owner NodeID `json:"owner,omitempty"`
	Epoch int64  `json:"epoch,omitempty"`
	// Crashes counts the owners that died since the turn last gained a step.
	Crashes int `json:"crashes,omitempty"`
	// Left says that the owner has shut down, and left the turn's command running.
	Left bool `json:"left,omitempty"`
	// Orphaned says that the last owner left mid-turn, so the next claim resumes.
	Orphaned bool `json:"orphaned,omitempty"`
	// Stop is the status that the turn will end with, once a stop is prepared.
	Stop      thread.Status        `json:"stop,omitempty"`
	OnRestart thread.RestartPolicy `json:"on_restart,omitempty"`
	Overrides thread.Overrides     `json:"overrides,omitzero"`
	// Restrictions are the config's deny and ask rules that a root turn's tree has been judged by.
	Restrictions []thread.Rule `json:"restrictions,omitempty"`
	// Environment, if set, replaces the thread's.
	Environment *Environment `json:"environment,omitempty"`

	// Steers and Reports (from background children) have yet to reach the model.
	Steers  []transcript.Block `json:"steers,omitempty"`
	Reports []string           `json:"reports,omitempty"`
	// ModelDone says that the model has given its last word, LastWord.
	ModelDone bool   `json:"model_done,omitempty"`
	LastWord  string `json:"last_word,omitempty"`
	HasOutput bool   `json:"has_output,omitempty"`
	Nudged    bool   `json:"nudged,omitempty"`

	// Images and Files are the prompt's, kept here only while the turn is queued.
	Images []string      `json:"images,omitempty"`
	Files  []thread.File `json:"files,omitempty"`
	// Background is the prompt's, and is kept as long.
	Background string `json:"background,omitempty"`
	// Verdict is on the last reply, and Corrections counts those that were sent back.
	OutputSchema json.RawMessage `json:"output_schema,omitempty"`
	Verdict      Verdict         `json:"verdict,omitzero"`
	Corrections  int             `json:"corrections,omitempty"`

	// Asked lists the items of the prompt and the latest steers, which outlive a summary.
	Asked []thread.Seq `json:"asked,omitempty"`
	// Context is the size in tokens of the history up to its last reply or
	// summary, or zero if that is not known.
	Context int64 `json:"context,omitempty"`
	// Window is the context window, if an external agent has reported one.
	Window int64 `json:"window,omitempty"`
	// Compact marks a turn that only compacts. Compacted says that a compaction
	// has been tried since the last reply.
	Compact   *thread.Compact `json:"compact,omitempty"`
	Compacted bool            `json:"compacted,omitempty"`

	// Home is the route that the turn has left along its fallback list, if it has.
	Home   thread.Route `json:"home,omitzero"`
	Outage Outage       `json:"outage,omitzero"`

	Meter
	Course

	Parent thread.TurnID `json:"parent,omitempty"`
}

// Clone returns a turn that the rules can change without touching t. They append
// to its lists, and replace everything else whole.
func (t *Turn) Clone() *Turn {
	c := *t
	c.ItemIDs, c.Steers = slices.Clip(c.ItemIDs), slices.Clip(c.Steers)
	c.Reports, c.Asked = slices.Clip(c.Reports), slices.Clip(c.Asked)
	return &c
}

// Runnable reports whether the turn needs only a node to go on.
func (t *Turn) Runnable() bool {
	return t.Status == thread.InProgress && t.Phase == thread.PhaseQueued
}

// Item is an item and, for an open tool call, how far that has come.
//
// Detail leaves out the text of the item's deltas, which only the log holds
// while the item is open. The store puts that text in front when it closes.
type Item struct {
	thread.Item
	Thread thread.ID `json:"-"`
	// Seq is that of the item's first event.
	Seq thread.Seq `json:"-"`
	// QuietUntil, in an open item, is a Seq up to which it has no delta. A call's is
	// [MaxSeq] until its first, so that nobody searches the log of the calls before it.
	QuietUntil thread.Seq `json:"quiet_until,omitempty"`
	CallState  `json:"call,omitzero"`
}

// Stage is how far an open tool call has come.
type Stage string

// The stages. A call with side effects is committed as running before it runs.
const (
	StageReady    Stage = "ready"
	StageWaiting  Stage = "waiting"
	StageApproved Stage = "approved"
	StageRunning  Stage = "running"
)

// CallState is the private state of an open tool call.
type CallState struct {
	Stage Stage `json:"stage,omitempty"`
	// Intent is what the model said as it made the call.
	Intent string `json:"intent,omitempty"`
	// Shown is a digest of what the approval showed.
	Shown string `json:"shown,omitempty"`
	// Edited is the input that an approver has put in place of the model's, and Reach is the last approval's.
	Edited json.RawMessage `json:"edited,omitempty"`
	Reach  string          `json:"reach,omitempty"`
	// Remarks are the notes that came with its approvals.
	Remarks string `json:"remarks,omitempty"`
	// Begun says that a call which waits may have had effects: it has run, or a client may have run it.
	Begun bool `json:"remote,omitempty"`
	// Repeatable says that the call has started, and may start again.
	Repeatable bool `json:"repeatable,omitempty"`
	// IfCut is what is known of a running call, in case it is cut off. See [Step.Keep].
	IfCut *CallResult `json:"if_cut,omitempty"`
	// Streamed is how many bytes of a command's output the log has, as counted before redaction.
	Streamed int `json:"streamed,omitempty"`
	// Child and AllChildren are how format 1 said that the call waits for children.
	Child       thread.ID `json:"child,omitempty"`
	AllChildren bool      `json:"all_children,omitempty"`
}

const summaryLimit = 280

func summarize(s string) string { return text.Summary(s, summaryLimit) }

// Public is the item as clients see it. A message's summary follows from its
// text, so it is not stored.
func (it *Item) Public() thread.Item {
	public := it.Item
	if public.Summary == "" && public.Status.Settled() {
		public.Summary = summarize(public.Detail)
	}
	return public
}

// AsStarted is the item as its first event showed it. That lets the log refer
// to the item instead of holding a copy.
func (it *Item) AsStarted() thread.Item {
	public := it.Item
	public.Status, public.EndedAt, public.Metadata.Outcome = thread.InProgress, time.Time{}, thread.Outcome{}
	if public.Kind == thread.KindUserMessage {
		public.Summary = summarize(public.Detail)
	} else {
		public.Detail = ""
	}
	return public
}

// StartPayload is the payload of the item's item.started event.
func (it *Item) StartPayload() *thread.ItemPayload {
	payload := &thread.ItemPayload{Item: it.AsStarted(), Compaction: it.Metadata.Compaction}
	if m := it.Metadata; m.ToolName != "" {
		payload.Tool = &thread.ToolUse{ID: m.ToolUseID, Name: m.ToolName, Input: m.Input}
	}
	return payload
}

// EndPayload is the payload of the event that closed the item.
func (it *Item) EndPayload() *thread.ItemPayload {
	return &thread.ItemPayload{Item: it.Public(), Compaction: it.Metadata.Compaction}
}

// RequestStatus is the state of a request.
type RequestStatus string

// The states of a request. A claimed one has an answer that is on its way to
// the engine.
const (
	RequestPending RequestStatus = "pending"
	RequestClaimed RequestStatus = "claimed"
	RequestSettled RequestStatus = "settled"
)

// Request is the record of a [Wait], of whatever kind.
type Request struct {
	thread.InboxEntry
	Key    string        `json:"key,omitempty"`
	Status RequestStatus `json:"status"`
	// Reason is the wait's [Wait.Detail].
	Reason string `json:"reason,omitempty"`
	// Ready is when a wait for a provider may be ended by [Tx.TryAgain].
	Ready time.Time `json:"ready,omitzero"`
	// Call is the waiting item, or zero for a hold.
	Call thread.Seq `json:"call"`
	// Decision is an approval's outcome, kept for callers who come late.
	Decision thread.Decision `json:"decision,omitempty"`
	// Closure is kept for them too, if nobody answered.
	Closure thread.Closure `json:"closure,omitzero"`
	// Result is what the call will end with: a claimed request's answer, which is nil for an allow, or
	// else its result at the deadline. It is dropped once the transcript has it.
	Result *CallResult `json:"result,omitempty"`
	// Edit is the input that a claimed approval allows, if that is not the one that it showed.
	Edit json.RawMessage `json:"edit,omitempty"`
	// Remark is the note that came with a claimed allow.
	Remark string `json:"remark,omitempty"`
	// ShowResult is that of a client call's tool.
	ShowResult bool `json:"show_result,omitempty"`
	// FollowUp is an answer's note for an external agent, whose protocol has no place for it in the answer.
	FollowUp string `json:"follow_up,omitempty"`
}

// Operation is an entry of the ledger and the holder of its lease.
type Operation struct {
	thread.Operation
	Owner NodeID `json:"owner,omitempty"`
}

// Open reports whether the operation has yet to end.
func (op *Operation) Open() bool {
	return op.Status == thread.OperationPrepared || op.Status == thread.OperationLeased
}
