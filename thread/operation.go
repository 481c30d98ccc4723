package thread

import "time"

// OperationKind says what an operation orders an engine to do.
type OperationKind string

// The kinds of operation.
const (
	OperationAnswer OperationKind = "answer"
	OperationStop   OperationKind = "stop"
)

// OperationStatus is the state of an operation.
type OperationStatus string

// The states of an operation, in order. The last two are final.
const (
	OperationPrepared  OperationStatus = "prepared"
	OperationLeased    OperationStatus = "leased"
	OperationCompleted OperationStatus = "completed"
	OperationFailed    OperationStatus = "failed"
)

// OperationResult says what a completed operation did.
type OperationResult string

// The results. An operation is superseded when its turn had moved on.
const (
	ResultApplied    OperationResult = "applied"
	ResultSuperseded OperationResult = "superseded"
)

// Operation is a durable order to an engine: deliver this answer, or stop
// this tree of turns. It never shows an answer's values.
type Operation struct {
	// ID names the operation.
	ID OperationID `json:"id"`
	// Kind says what it orders.
	Kind OperationKind `json:"kind"`
	// Status says how far it has come.
	Status OperationStatus `json:"status"`
	// ThreadID names the thread that it is for.
	ThreadID ID `json:"thread_id"`
	// TurnID names the turn that it is for.
	TurnID TurnID `json:"turn_id"`
	// RequestID names the request that an answer is for.
	RequestID RequestID `json:"request_id,omitempty"`
	// Workspace is that of the thread.
	Workspace string `json:"workspace"`
	// CreatedAt is when it was accepted.
	CreatedAt time.Time `json:"created_at"`
	// Attempt counts the attempts to carry it out.
	Attempt int `json:"attempt"`
	// ClaimableAt is when the operation may next be leased: its lease's
	// expiry, or the time of its next attempt.
	ClaimableAt time.Time `json:"claimable_at,omitzero"`
	// EndedAt is when it completed or failed, if it has.
	EndedAt time.Time `json:"ended_at,omitzero"`
	// Result says what it did, once it has completed.
	Result OperationResult `json:"result,omitempty"`
	// Error says why an attempt failed.
	Error string `json:"error,omitempty"`
	// SettledTargets lists the turns that a stop itself ended.
	SettledTargets []TurnID `json:"settled_targets,omitempty"`
	// ReconciledRoot is the root turn, if a stop below it made it end or go on.
	ReconciledRoot TurnID `json:"reconciled_root,omitempty"`
}
