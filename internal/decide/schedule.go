package decide

import (
	"cmp"
	"slices"
	"time"

	"github.com/holdfast-runtime/holdfast/internal/base/cron"
	"github.com/holdfast-runtime/holdfast/internal/decide/setting"
	"github.com/holdfast-runtime/holdfast/thread"
)

// A schedule belongs to no tree. A transaction that names one gets it beside its tree, under a lock
// of its own, so a tick's turn and the move of NextAt commit together or not at all.

const (
	minEvery  = time.Second
	keptTicks = 20
)

// ErrScheduleMoved refuses a tick or a turn that was prepared for a schedule as it no longer is.
var ErrScheduleMoved = thread.Errorf(thread.CodeBusy,
	"the schedule was changed meanwhile. Nothing was started, so it is safe to retry")

// Schedule is a schedule and what the rules remember about it.
type Schedule struct {
	thread.Schedule
	// Environment is for its new threads, and nil if no caller gave one.
	Environment *Environment `json:"environment,omitempty"`
	// Revision rises with each change that a caller makes.
	Revision int64 `json:"revision"`
	// Busy says that its latest turn has not ended.
	Busy bool `json:"-"`
	// Deleted says that the transaction removes it.
	Deleted bool `json:"-"`
}

// Patched returns the schedule after a patch, with NextAt as it was.
func (s Schedule) Patched(patch thread.SchedulePatch) (Schedule, error) {
	switch {
	case given(patch.Cron) && given(patch.Every):
		return s, invalid("a schedule has either cron or every: leave one out")
	case given(patch.ThreadID) && patch.Settings != nil:
		return s, invalid("settings are for a new thread each time: leave out either them or thread_id")
	case given(patch.Cron):
		s.Every = ""
	case given(patch.Every):
		s.Cron = ""
	}
	s.Prompt, s.Cron, s.Every = *cmp.Or(patch.Prompt, &s.Prompt), *cmp.Or(patch.Cron, &s.Cron),
		*cmp.Or(patch.Every, &s.Every)
	s.Timezone = cmp.Or(*cmp.Or(patch.Timezone, &s.Timezone), "UTC")
	s.Budget, s.Paused = *cmp.Or(patch.Budget, &s.Budget), *cmp.Or(patch.Paused, &s.Paused)
	// Times that give a tick after any one moment give one after each.
	if _, err := s.tickAfter(time.Unix(0, 0), time.Unix(0, 0)); err != nil {
		return s, err
	}
	if s.ThreadID = *cmp.Or(patch.ThreadID, &s.ThreadID); s.ThreadID != "" && patch.Settings == nil {
		s.Settings, s.Environment = nil, nil
		return s, cmp.Or(CheckPrompt(s.Prompt), CheckID("thread_id", s.ThreadID))
	}
	newer, err := setting.Clean(*cmp.Or(patch.Settings, new(thread.Patch)))
	s.ThreadID, s.Settings = "", new(setting.Over(*cmp.Or(s.Settings, new(thread.Patch)), newer))
	if archived := s.Settings.Archived; archived != nil && *archived {
		err = invalid("a schedule starts no turn in an archived thread: leave settings.archived out")
	}
	return s, cmp.Or(CheckPrompt(s.Prompt), err)
}

// Pause stops the ticks. Those that would have come are not missed.
func (s *Schedule) Pause() { s.Paused, s.NextAt = true, time.Time{} }

func given[T ~string](text *T) bool { return text != nil && *text != "" }

// tickAfter returns the time of the first tick after now. An interval keeps in step with the
// last tick, unless a whole one has been missed since.
func (s *Schedule) tickAfter(last, now time.Time) (time.Time, error) {
	zone, err := cron.Zone(s.Timezone)
	switch {
	case err != nil:
		return time.Time{}, invalid("%v", err)
	case s.Cron != "":
		next, err := cron.Next(s.Cron, zone, now)
		if err != nil {
			return next, invalid("%v", err)
		}
		return next, nil
	case s.Every == "":
		return time.Time{}, invalid(`a schedule needs cron, such as "0 9 * * *", or every, such as "30m"`)
	}
	every, err := time.ParseDuration(s.Every)
	if every = every.Truncate(time.Millisecond); err != nil || every < minEvery {
		return time.Time{}, invalid(`every %.80q must be a duration of at least "1s", such as "90s", "15m" or "24h"`,
			s.Every)
	}
	if next := last.Add(every); next.After(now) {
		return next, nil
	}
	return now.Add(every), nil
}

// CreateSchedule makes the transaction's schedule.
func (tx *Tx) CreateSchedule(id thread.ScheduleID, patch thread.SchedulePatch, env *Environment,
) (thread.Schedule, error) {
	tx.tree.Schedule = &Schedule{Schedule: thread.Schedule{ID: id, CreatedAt: tx.now, Ticks: []thread.Tick{}}}
	return tx.UpdateSchedule(patch, env)
}

// UpdateSchedule keeps the environment if env is nil. The next tick stays where it is, unless the
// schedule gets other times or is resumed: it then counts from now.
func (tx *Tx) UpdateSchedule(patch thread.SchedulePatch, env *Environment) (thread.Schedule, error) {
	before := tx.tree.Schedule
	s, err := before.Patched(patch)
	if err != nil {
		return thread.Schedule{}, err
	}
	retimed := s.Cron != before.Cron || s.Every != before.Every || s.Timezone != before.Timezone
	if retimed || s.NextAt.IsZero() {
		if s.NextAt, err = s.tickAfter(tx.now, tx.now); err != nil {
			return thread.Schedule{}, err
		}
	}
	if s.Paused {
		s.Pause()
	}
	s.Environment, s.Revision = cmp.Or(env, s.Environment), s.Revision+1
	tx.tree.Schedule, tx.changes.Schedule = &s, &s
	tx.auditSchedule(&s, &patch)
	return s.Schedule, nil
}

// DeleteSchedule leaves its threads and turns as they are.
func (tx *Tx) DeleteSchedule(id thread.ScheduleID) {
	tx.changes.Schedule = &Schedule{Schedule: thread.Schedule{ID: id}, Deleted: true}
	tx.auditSchedule(tx.changes.Schedule, nil)
}

// StartScheduled starts a schedule's turn on the root thread, and never queues it.
func (tx *Tx) StartScheduled(s *Schedule, id thread.ID, route thread.Route) (thread.Started, error) {
	if tx.tree.Threads[id].Archived {
		return thread.Started{}, thread.Errorf(thread.CodeConflict,
			"thread %s is archived: take it out of the archive, or give the schedule another", id)
	}
	started, err := tx.startTurn(id, thread.Prompt{Prompt: s.Prompt, Budget: s.Budget}, route, s.ID)
	if thread.CodeOf(err) == thread.CodeActiveTurn {
		err = stillActive(id, tx.activeTurn(id).ID)
	}
	return started, err
}

func stillActive(id thread.ID, turn thread.TurnID) error {
	return thread.Errorf(thread.CodeActiveTurn, "turn %s of thread %s is still active", turn, id)
}

// RecordRun notes a turn that a caller asked of the schedule, which was as seen when that was prepared.
func (tx *Tx) RecordRun(seen *Schedule, turn thread.Turn) error {
	return tx.recordStart(seen, turn, time.Time{})
}

// RecordTick is [Tx.RecordRun] for the tick that was next in seen, and moves the schedule past it.
func (tx *Tx) RecordTick(seen *Schedule, turn thread.Turn) error {
	return cmp.Or(tx.passTick(seen), tx.recordStart(seen, turn, seen.NextAt))
}

func (tx *Tx) recordStart(seen *Schedule, turn thread.Turn, due time.Time) error {
	s := tx.tree.Schedule
	switch {
	case s.Revision != seen.Revision:
		return ErrScheduleMoved
	case s.Busy:
		return stillActive(s.LatestThreadID, s.LatestTurnID)
	}
	s.LatestThreadID, s.LatestTurnID, s.StartedCount = turn.ThreadID, turn.ID, s.StartedCount+1
	tx.addTick(thread.Tick{DueAt: due, Outcome: thread.TickStarted, ThreadID: turn.ThreadID, TurnID: turn.ID})
	return nil
}

// SkipTick moves the schedule past the tick that was next in seen, whose turn could not start.
func (tx *Tx) SkipTick(seen *Schedule, cause error) (thread.Tick, error) {
	err := tx.passTick(seen)
	s := tx.tree.Schedule
	if thread.CodeOf(err) == thread.CodeInvalid {
		// This node cannot tell when the next tick is, as with a zone that is newer than it.
		s.Pause()
		cause = err
	} else if err != nil {
		return thread.Tick{}, err
	}
	s.SkippedCount++
	tx.addTick(thread.Tick{
		DueAt: seen.NextAt, Outcome: thread.TickSkipped, Reason: summarize(cause.Error()),
		ReasonCode: thread.CodeOf(cause),
	})
	return s.Ticks[len(s.Ticks)-1], nil
}

// passTick succeeds for one transaction only, of all that saw the same tick. NextAt only ever moves past
// now, so missed ticks count as one, and a clock that goes back repeats none.
func (tx *Tx) passTick(seen *Schedule) (err error) {
	s := tx.tree.Schedule
	if s.Paused || s.Revision != seen.Revision || !s.NextAt.Equal(seen.NextAt) || tx.now.Before(s.NextAt) {
		return ErrScheduleMoved
	}
	s.NextAt, err = s.tickAfter(s.NextAt, tx.now)
	return err
}

// addTick joins a skip to the one before it, if they have the same reason.
func (tx *Tx) addTick(tick thread.Tick) {
	s := tx.tree.Schedule
	tick.At, tick.Count = tx.now, 1
	if n := len(s.Ticks) - 1; n >= 0 && tick.Outcome == thread.TickSkipped && s.Ticks[n].Reason == tick.Reason {
		tick.DueAt, tick.Count, s.Ticks = s.Ticks[n].DueAt, s.Ticks[n].Count+1, s.Ticks[:n]
	}
	s.Ticks = append(slices.Clip(s.Ticks[max(0, len(s.Ticks)+1-keptTicks):]), tick)
	tx.changes.Schedule = s
}
