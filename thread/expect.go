package thread

// Expect is what a caller saw of a thread when it chose to act. A call that has one is refused with
// [CodePreconditionFailed] unless all that it gives is still so. A nil or empty field expects nothing.
type Expect struct {
	// LatestTurnID names the turn that started last. An empty string expects that none has.
	LatestTurnID *TurnID `json:"latest_turn_id,omitempty"`
	// Status is that of the turn which the call names, or else of the thread's latest.
	Status Status `json:"status,omitempty"`
	// Mode is the thread's.
	Mode Mode `json:"mode,omitempty"`
	// Posture is the thread's.
	Posture Posture `json:"permission_posture,omitempty"`
	// Rules are all of the thread's, in order. An empty list expects none.
	Rules []Rule `json:"rules,omitzero"`
	// Granted is all that the thread has been granted.
	Granted *Needs `json:"granted,omitempty"`
}

// Condition is the body of a call that needs nothing else.
type Condition struct {
	// Expect refuses the call if the thread is no longer as its caller saw it.
	Expect *Expect `json:"expect,omitempty"`
}

// Update is a [Patch] that may depend on what its caller saw.
type Update struct {
	Patch
	// Expect refuses the call if the thread is no longer as its caller saw it.
	Expect *Expect `json:"expect,omitempty"`
}

// Stop says how to interrupt or cancel a turn.
type Stop struct {
	// WithdrawQueued also cancels the thread's queued turns. Otherwise the first of them starts as this one ends.
	WithdrawQueued bool `json:"withdraw_queued,omitempty"`
	// Expect refuses the call if the turn or its thread is no longer as its caller saw it.
	Expect *Expect `json:"expect,omitempty"`
}

// Stopped is the answer to a [Stop].
type Stopped struct {
	Turn
	// Withdrawn has the prompt of each turn that this call took out of the queue, oldest first. No item has them.
	Withdrawn []Withdrawn `json:"withdrawn,omitempty"`
}

// Withdrawn is the prompt of a turn that never started.
type Withdrawn struct {
	// TurnID names that turn.
	TurnID TurnID `json:"turn_id"`
	// Prompt is the user's message, whole.
	Prompt string `json:"prompt"`
	// Images are those that came as URLs.
	Images []string `json:"images,omitempty"`
	// Files can be attached to another prompt by their ids.
	Files []File `json:"files,omitempty"`
}
