package thread

import "time"

// TurnSummary is a turn as a list of threads shows it.
type TurnSummary struct {
	// Phase says what it is doing.
	Phase Phase `json:"phase"`
	// StartedAt is when it became its thread's active turn.
	StartedAt time.Time `json:"started_at,omitzero"`
	// EndedAt is when it ended, if it has.
	EndedAt time.Time `json:"ended_at,omitzero"`
	// Error is the start of why it did not complete.
	Error string `json:"error,omitempty"`
	// ScheduleID names the schedule that started it, if one did.
	ScheduleID ScheduleID `json:"schedule_id,omitempty"`
	// TreeTotals is what it and its child agents have used so far.
	TreeTotals *TurnTotals `json:"tree_totals,omitempty"`

	// Step is the summary of its latest tool call, while it has not ended.
	Step string `json:"step,omitempty"`
	// Todo is the entry of its to-do list that it has come to, while it has not ended.
	Todo string `json:"todo,omitempty"`
	// TodosDone counts the entries of that list that are completed.
	TodosDone int `json:"todos_done,omitempty"`
	// TodosTotal counts all of them.
	TodosTotal int `json:"todos_total,omitempty"`
}
