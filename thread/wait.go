package thread

import (
	"encoding/json"
	"slices"
	"time"
)

// Waiting is one thing that a parked turn waits for.
type Waiting struct {
	// Kind says what is waited for.
	Kind RequestKind `json:"kind"`
	// Since is when a wait for a timer, a signal or a job began. It tells one from the next in a [WaitExpect].
	Since time.Time `json:"since,omitzero"`
	// Until is when the wait ends by itself, or the next try is due. It is zero for a wait with no end.
	Until time.Time `json:"until,omitzero"`
	// Detail is a line for a person to read.
	Detail string `json:"detail"`
	// RequestID is set if the wait is in the inbox, because someone must act.
	RequestID RequestID `json:"request_id,omitempty"`
	// Raise is as in [LimitAsk].
	Raise Budget `json:"raise,omitzero"`
}

// IsLimit reports whether the wait is in the inbox as a [RequestLimit].
func (w Waiting) IsLimit() bool {
	return w.RequestID != "" && (w.Kind == RequestBudget || w.Kind == RequestProvider)
}

// Limit returns the limit that has stopped the turn or one of its children, if one has. The entry names
// this turn, which is the one to wake or stop, and has no CreatedAt.
func (t Turn) Limit() (InboxEntry, bool) {
	i := slices.IndexFunc(t.WaitingFor, Waiting.IsLimit)
	if i < 0 {
		return InboxEntry{}, false
	}
	wait := t.WaitingFor[i]
	return InboxEntry{
		Request: Request{
			ID: wait.RequestID, Kind: RequestLimit, ThreadID: t.ThreadID, RootThreadID: t.ThreadID, TurnID: t.ID,
			Deadline: wait.Until,
		},
		LimitAsk: &LimitAsk{Cause: wait.Kind, Detail: wait.Detail, Raise: wait.Raise},
	}, true
}

// WaitCount says how many turns, children included, have a kind of wait first in their [Turn.WaitingFor].
type WaitCount struct {
	// Kind is the kind of wait.
	Kind RequestKind `json:"kind"`
	// Turns counts the turns that wait for it first.
	Turns int64 `json:"turns"`
}

// LimitAsk says why a turn has stopped for a person. [Wake] lets it go on.
type LimitAsk struct {
	// Cause is [RequestBudget] for a spent budget or a model that repeats itself, and [RequestProvider] for a quota.
	Cause RequestKind `json:"cause"`
	// Detail says what has stopped the turn, for a person.
	Detail string `json:"detail"`
	// Raise is a budget with which the turn would go on. It at least doubles each limit that is spent.
	Raise Budget `json:"raise,omitzero"`
}

// Wake makes a turn try again now, whether it waits for a provider, a budget or the end of a wait call.
type Wake struct {
	// Budget replaces the limits that it sets. They count from the turn's start.
	Budget Budget `json:"budget,omitzero"`
	// Model and ModelProvider move the rest of the turn to another route.
	Model         string `json:"model,omitempty"`
	ModelProvider string `json:"model_provider,omitempty"`
	// ModelProviderID is as on a [Thread].
	ModelProviderID string `json:"model_provider_id,omitempty"`
	// Expect keeps a late wake from ending a wait that its caller has not seen.
	Expect WaitExpect `json:"expect,omitzero"`
}

// WaitExpect names an entry of [Turn.WaitingFor]. If the turn no longer has one like it, the call is refused with
// [CodePreconditionFailed]. An empty field expects nothing.
type WaitExpect struct {
	// Kind is the entry's.
	Kind RequestKind `json:"kind,omitempty"`
	// Since is the entry's.
	Since time.Time `json:"since,omitzero"`
}

// MaxSignalBytes is the largest payload of a [Signal].
const MaxSignalBytes = 1 << 20

// Signal is a program's message for a model that waits for its name, now or later.
type Signal struct {
	// Name is what the model waits for it by.
	Name string `json:"name"`
	// Payload is any JSON value.
	Payload json.RawMessage `json:"payload,omitempty"`
	// Start gives the thread a turn for the signal if it is idle, or becomes so before a wait has taken it.
	Start bool `json:"start,omitempty"`
}

// SignalReceipt confirms that a [Signal] is durable.
type SignalReceipt struct {
	// OK is always true.
	OK bool `json:"ok"`
	// ThreadID names the thread that has the signal.
	ThreadID ID `json:"thread_id"`
	// Name is that of the signal.
	Name string `json:"name"`
	// Delivered is false while the signal is kept for a later wait.
	Delivered bool `json:"delivered"`
	// Turn is the turn that it has started, if any.
	Turn *Turn `json:"turn,omitempty"`
}

// Until is a command that runs, as any command of the thread does, each time that the model has finished.
// The turn completes when it exits with 0. Otherwise the model gets its output, and goes on.
type Until struct {
	// Command is the shell command, such as "go test ./...".
	Command string `json:"command"`
	// TimeoutSeconds is an hour by default.
	TimeoutSeconds float64 `json:"timeout_seconds,omitempty"`
}
