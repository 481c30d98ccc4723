package thread

import "time"

// ScheduleID names a schedule.
type ScheduleID string

// Schedule starts a turn with one prompt, again and again.
type Schedule struct {
	// ID names the schedule.
	ID ScheduleID `json:"id"`
	// CreatedAt is when it was made.
	CreatedAt time.Time `json:"created_at"`
	// Prompt is the message of each turn.
	Prompt string `json:"prompt"`
	// Either Cron or Every says when. Cron has the five fields of a crontab line, and is read in
	// Timezone. Every is a duration, such as "90m".
	Cron     string `json:"cron,omitempty"`
	Every    string `json:"every,omitempty"`
	Timezone string `json:"timezone"`
	// Either every turn is in ThreadID, or each gets a new thread with Settings.
	ThreadID ID     `json:"thread_id,omitempty"`
	Settings *Patch `json:"settings,omitempty"`
	// Budget is that of each turn.
	Budget Budget `json:"budget,omitzero"`
	// Paused says that it does not fire.
	Paused bool `json:"paused"`
	// NextAt is the time of the next tick. It is zero while the schedule is paused.
	NextAt time.Time `json:"next_at,omitzero"`

	// LatestThreadID and LatestTurnID name the last turn that the schedule started, which may be gone.
	LatestThreadID ID     `json:"latest_thread_id,omitempty"`
	LatestTurnID   TurnID `json:"latest_turn_id,omitempty"`
	// StartedCount counts its turns, and SkippedCount the ticks that started none.
	StartedCount int64 `json:"started_count"`
	SkippedCount int64 `json:"skipped_count"`
	// Ticks are the latest few, oldest first.
	Ticks []Tick `json:"ticks"`
}

// TickOutcome says what came of a [Tick].
type TickOutcome string

// The outcomes.
const (
	TickStarted TickOutcome = "started"
	TickSkipped TickOutcome = "skipped"
)

// Tick is one time that a schedule fired, or several in a row that were skipped for one reason.
type Tick struct {
	// At is when it fired, or the last of them did. DueAt is when the first was due, and is zero
	// if a caller asked for the turn.
	At    time.Time `json:"at"`
	DueAt time.Time `json:"due_at,omitzero"`
	// Outcome says whether it started a turn.
	Outcome TickOutcome `json:"outcome"`
	// Count is how many firings it stands for.
	Count int64 `json:"count"`
	// ThreadID and TurnID name the turn that it started.
	ThreadID ID     `json:"thread_id,omitempty"`
	TurnID   TurnID `json:"turn_id,omitempty"`
	// Reason and ReasonCode say why it was skipped. The code is [CodeActiveTurn] if a turn was still at work.
	Reason     string `json:"reason,omitempty"`
	ReasonCode Code   `json:"reason_code,omitempty"`
}

// SchedulePatch describes a new schedule, or changes one. A nil field leaves what is there.
// Cron and Every replace each other, as do ThreadID and Settings.
type SchedulePatch struct {
	// Prompt is the message of each turn.
	Prompt *string `json:"prompt,omitempty"`
	// Cron has the five fields of a crontab line, and replaces Every.
	Cron *string `json:"cron,omitempty"`
	// Every is a duration, such as "90m", and replaces Cron.
	Every *string `json:"every,omitempty"`
	// Timezone is an IANA name. A new schedule's defaults to "UTC".
	Timezone *string `json:"timezone,omitempty"`
	// ThreadID names the thread that is to get every turn, in place of a new thread for each.
	ThreadID *ID `json:"thread_id,omitempty"`
	// Settings are laid over those that the schedule has.
	Settings *Patch `json:"settings,omitempty"`
	// Budget is that of each turn.
	Budget *Budget `json:"budget,omitempty"`
	// Paused stops it from firing, or lets it go on.
	Paused *bool `json:"paused,omitempty"`
}
