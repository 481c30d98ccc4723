package service

import (
	"cmp"
	"context"
	"errors"

	"github.com/holdfast-runtime/holdfast/internal/decide"
	"github.com/holdfast-runtime/holdfast/internal/store"
	"github.com/holdfast-runtime/holdfast/internal/worker"
	"github.com/holdfast-runtime/holdfast/thread"
)

// CreateSchedule makes a schedule, if its turn could start now.
func (s *Service) CreateSchedule(ctx context.Context, who Caller, patch thread.SchedulePatch) (thread.Schedule, error) {
	return serve(ctx, s, who, toChange, "", func() (thread.Schedule, error) {
		id := thread.ScheduleID("sch_" + store.NewID())
		env, done, err := s.checkSchedule(ctx, &decide.Schedule{}, &patch)
		if err != nil {
			return thread.Schedule{}, err
		}
		defer done()
		target := who.onSchedule(id)
		target.New = true
		return worker.Update(ctx, s.worker, target,
			func(tx *worker.Tx) (thread.Schedule, error) { return tx.CreateSchedule(id, patch, env) })
	})
}

// UpdateSchedule changes, pauses or resumes a schedule.
func (s *Service) UpdateSchedule(ctx context.Context, who Caller, id thread.ScheduleID, patch thread.SchedulePatch,
) (thread.Schedule, error) {
	return serve(ctx, s, who, toChange, "", func() (none thread.Schedule, _ error) {
		before, err := s.store.Schedule(ctx, id)
		if err != nil {
			return none, err
		}
		env, done, err := s.checkSchedule(ctx, before, &patch)
		if err != nil {
			return none, err
		}
		defer done()
		return worker.Update(ctx, s.worker, who.onSchedule(id),
			func(tx *worker.Tx) (thread.Schedule, error) { return tx.UpdateSchedule(patch, env) })
	})
}

// DeleteSchedule removes a schedule. Its threads stay, and a turn that it started goes on.
func (s *Service) DeleteSchedule(ctx context.Context, who Caller, id thread.ScheduleID) error {
	return s.perform(ctx, who, toChange, "", func() error {
		target := who.onSchedule(id)
		target.Unread = true
		return s.worker.Do(ctx, target, func(tx *worker.Tx) error {
			tx.DeleteSchedule(id)
			return nil
		})
	})
}

func (who Caller) onSchedule(id thread.ScheduleID) store.Target {
	return store.Target{Schedule: id, Key: who.Key, Actor: who.Actor()}
}

// Schedule returns a schedule, with its latest ticks.
func (s *Service) Schedule(ctx context.Context, who Caller, id thread.ScheduleID) (thread.Schedule, error) {
	return serve(ctx, s, who, toRead, "", func() (thread.Schedule, error) {
		schedule, err := s.store.Schedule(ctx, id)
		if err != nil {
			return thread.Schedule{}, err
		}
		return schedule.Schedule, nil
	})
}

// Schedules lists the schedules, oldest first.
func (s *Service) Schedules(ctx context.Context, who Caller, page store.Page) (store.Listed[thread.Schedule], error) {
	return serve(ctx, s, who, toRead, "", func() (store.Listed[thread.Schedule], error) {
		return s.store.Schedules(ctx, page)
	})
}

// RunSchedule starts a schedule's turn now, also if it is paused. Its next tick stays where it is.
func (s *Service) RunSchedule(ctx context.Context, who Caller, id thread.ScheduleID) (thread.Started, error) {
	return serve(ctx, s, who, toChange, "", func() (thread.Started, error) {
		schedule, err := s.store.Schedule(ctx, id)
		if err != nil {
			return thread.Started{}, err
		}
		return s.fire(ctx, who, schedule, (*worker.Tx).RecordRun)
	})
}

// tick starts the turn of a schedule that is due, or records why not. While the store or
// the memory is short the tick stays due, and comes late.
func (s *Service) tick(ctx context.Context, id thread.ScheduleID) error {
	schedule, err := s.store.Schedule(ctx, id)
	if err == nil {
		_, err = s.fire(ctx, Caller{}, schedule, (*worker.Tx).RecordTick)
	}
	if schedule != nil && err != nil && ctx.Err() == nil && !store.Transient(err) {
		err = s.skip(ctx, schedule, err)
	}
	if errors.Is(err, decide.ErrScheduleMoved) || thread.CodeOf(err) == thread.CodeNotFound {
		return nil // Another node or a caller came first.
	}
	return err
}

func (s *Service) skip(ctx context.Context, schedule *decide.Schedule, cause error) error {
	tick, err := worker.Update(ctx, s.worker, store.Target{Schedule: schedule.ID},
		func(tx *worker.Tx) (thread.Tick, error) { return tx.SkipTick(schedule, cause) })
	if tick.Count == 1 && tick.ReasonCode != thread.CodeActiveTurn {
		s.worker.Log.Warn("a schedule cannot start its turn", "schedule", schedule.ID, "error", tick.Reason)
	}
	return err
}

// fire starts a schedule's turn, with its new thread if it needs one, in one transaction with what record does.
func (s *Service) fire(ctx context.Context, who Caller, schedule *decide.Schedule,
	record func(*worker.Tx, *decide.Schedule, thread.Turn) error,
) (none thread.Started, _ error) {
	target := who.on(schedule.ThreadID)
	if schedule.ThreadID == "" {
		target = who.onNewThread()
	}
	target.Schedule = schedule.ID
	if err := s.checkFiring(ctx, schedule); err != nil {
		return none, err
	}
	commit := func(settings thread.Patch, in *thread.Checkout) (thread.Started, error) {
		return worker.Update(ctx, s.worker, target, func(tx *worker.Tx) (thread.Started, error) {
			if target.New {
				if err := s.openThread(tx, settings, in, schedule.Environment); err != nil {
					return none, err
				}
			}
			started, err := s.accept(tx, who, target.Thread, nil, func(route thread.Route) (thread.Started, error) {
				return tx.StartScheduled(schedule, target.Thread, route)
			})
			if err != nil {
				return none, err
			}
			return started, record(tx, schedule, started.Turn)
		})
	}
	return inWorktree(ctx, s, target, *cmp.Or(schedule.Settings, new(thread.Patch)), commit)
}

// checkFiring leaves the settings' paths as they were resolved when a caller gave them.
func (s *Service) checkFiring(ctx context.Context, schedule *decide.Schedule) error {
	settings := schedule.Settings
	if settings == nil {
		return s.checkStart(ctx, Caller{}, schedule.ThreadID, thread.Prompt{Prompt: schedule.Prompt})
	}
	s.discover(ctx, *settings, thread.Thread{})
	if settings.Workspace == nil {
		return s.CheckMemory() // An owner's thread has its profile's.
	}
	_, err := s.findWorkspace(*settings.Workspace, settings.Tools)
	return cmp.Or(s.CheckMemory(), err)
}

// openThread chooses the route anew, so a schedule that names none follows the config's default.
func (s *Service) openThread(tx *worker.Tx, settings thread.Patch, in *thread.Checkout, env *decide.Environment) error {
	_, err := s.create(tx, Caller{}, thread.Draft{Patch: settings}, in)
	if err == nil {
		tx.SetThreadEnvironment(env)
	}
	return err
}

// checkSchedule resolves a patch's paths, and keeps its environment as [Config.KeepEnv] does.
func (s *Service) checkSchedule(ctx context.Context, before *decide.Schedule, patch *thread.SchedulePatch,
) (_ *decide.Environment, done func(), _ error) {
	after, err := before.Patched(*patch)
	if err == nil && after.Settings != nil && (patch.Settings != nil || before.Settings == nil) {
		// The default workspace is that of this daemon, and the next may have another.
		given := *cmp.Or(patch.Settings, new(thread.Patch))
		if given.Workspace = after.Settings.Workspace; after.Settings.Owner == nil {
			given.Workspace = cmp.Or(given.Workspace, &s.cfg.Workspace)
		}
		current := thread.Thread{Tools: after.Settings.Tools, Agent: valueOf(after.Settings.Agent)}
		if err = s.checkPatch(ctx, given, &given, current); err == nil {
			patch.Settings = &given
			after, err = before.Patched(*patch)
		}
	}
	// A schedule that cannot start must still be able to pause, and to change its times.
	if err == nil && (patch.Prompt != nil || patch.ThreadID != nil || patch.Settings != nil || patch.Budget != nil) {
		err = s.rehearse(ctx, after)
	}
	if err != nil {
		return nil, nil, err
	}
	return s.cfg.KeepEnv(cmp.Or(patch.Settings, new(thread.Patch)).Env)
}

// rehearse starts a schedule's turn in a transaction that never commits. So whatever would refuse
// a tick in the night refuses its caller now, but for a turn that is in the way or an owner's spent limit.
func (s *Service) rehearse(ctx context.Context, schedule decide.Schedule) error {
	schedule.ID = ""
	_, err := s.fire(ctx, Caller{}, &schedule, func(*worker.Tx, *decide.Schedule, thread.Turn) error {
		return errRehearsed
	})
	code := thread.CodeOf(err)
	if errors.Is(err, errRehearsed) || code == thread.CodeActiveTurn || code == thread.CodeLimit {
		return nil
	}
	return err
}
