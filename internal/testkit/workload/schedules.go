package workload

import (
	"math"
	"slices"
	"time"

	"github.com/holdfast-runtime/holdfast/internal/testkit/must"
	"github.com/holdfast-runtime/holdfast/thread"
)

const (
	tickEvery = time.Second
	// ticksInThread is how many turns a client awaits before it pauses its schedule.
	ticksInThread = 3
)

// workBySchedule is a client whose threads get all their turns from a schedule.
func (r *Run) workBySchedule() {
	for r.ctx.Err() == nil && !r.finishing.Load() {
		s := r.newSession(r.begun.Add(1))
		r.serve(s, s.runBySchedule)
	}
}

func (s *session) runBySchedule() {
	s.create()
	// All its turns share one job, whose steps go on from one to the next.
	text := promptUntil(s.name+".0", []Step{Command, Answer}, math.MaxInt64)
	made := must.Get(s.Run.api.CreateSchedule(s.ctx,
		thread.SchedulePatch{Prompt: &text, Every: new(tickEvery.String()), ThreadID: &s.id}))
	s.turns = make([]thread.TurnID, ticksInThread)
	s.followTurns()
	paused := must.Get(s.Run.api.UpdateSchedule(s.ctx, made.ID, thread.SchedulePatch{Paused: new(true)}))
	s.checkTicks(paused, made.NextAt)
	if s.hasLiveTurn() {
		s.followTurns()
	}
	s.audit()
	must.OK(s.Run.api.DeleteSchedule(s.ctx, made.ID))
}

// checkTicks requires that each tick came once and not early, and either started one turn or was skipped for one
// that was active. Ticks that were missed count as one.
func (s *session) checkTicks(schedule thread.Schedule, due time.Time) {
	s.turns = nil
	exact, skipped := true, int64(0)
	for _, tick := range schedule.Ticks {
		must.Hold((tick.DueAt.Equal(due) || !exact && tick.DueAt.After(due)) && !tick.At.Before(tick.DueAt),
			"ticks: one was due at %s, and the schedule has %+v", due, schedule.Ticks)
		// An entry for several skips does not say which of them came late.
		due, exact = tick.DueAt.Add(time.Duration(tick.Count)*tickEvery), tick.Count == 1
		if exact && !due.After(tick.At) {
			due = tick.At.Add(tickEvery)
		}
		if s.Note("tick:" + string(tick.Outcome)); tick.Outcome == thread.TickStarted {
			s.turns = append(s.turns, tick.TurnID)
		} else {
			skipped += tick.Count
			must.Hold(tick.ReasonCode == thread.CodeActiveTurn, "ticks: one was skipped: %s", tick.Reason)
		}
	}
	turns := s.snapshot(s.id).Turns
	isTurn := func(t thread.Turn, id thread.TurnID) bool { return t.ID == id && t.ScheduleID == schedule.ID }
	must.Hold(slices.EqualFunc(turns, s.turns, isTurn) && schedule.StartedCount == int64(len(turns)) &&
		schedule.SkippedCount == skipped,
		"ticks: the thread has %d turns, and the schedule is %+v", len(turns), schedule)
}
