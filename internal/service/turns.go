package service

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/holdfast-runtime/holdfast/internal/decide"
	"github.com/holdfast-runtime/holdfast/internal/store"
	"github.com/holdfast-runtime/holdfast/internal/worker"
	"github.com/holdfast-runtime/holdfast/thread"
)

// StartTurn accepts a prompt. From the commit on, the turn belongs to the
// runtime, whatever becomes of the caller.
func (s *Service) StartTurn(ctx context.Context, who Caller, id thread.ID, prompt thread.Prompt,
) (thread.Started, error) {
	return s.startTurn(ctx, who, id, prompt)
}

// startTurn also takes the files that the prompt keeps of an earlier one.
func (s *Service) startTurn(ctx context.Context, who Caller, id thread.ID, prompt thread.Prompt, kept ...decide.Upload,
) (thread.Started, error) {
	return serve(ctx, s, who, toPrompt, id, func() (none thread.Started, _ error) {
		if err := s.checkStart(ctx, who, id, prompt, kept...); err != nil {
			return none, err
		}
		prompt, files, err := s.takeFiles(ctx, who, id, prompt)
		if err != nil {
			return none, err
		}
		env, done, err := s.cfg.KeepEnv(prompt.Env)
		if err != nil {
			return none, err
		}
		defer done()
		target := who.on(id)
		target.Presume = true // The thread has just been read, so the store knows if another node has written it.
		return worker.Update(ctx, s.worker, target, func(tx *worker.Tx) (thread.Started, error) {
			return s.prompt(tx, who, id, prompt, env, slices.Concat(files, kept)...)
		})
	})
}

// Compact starts a turn that replaces the model's history with a summary.
func (s *Service) Compact(ctx context.Context, who Caller, id thread.ID, request thread.Compact,
) (thread.Started, error) {
	return serve(ctx, s, who, toPrompt, id, func() (thread.Started, error) {
		if err := s.CheckMemory(); err != nil {
			return thread.Started{}, err
		}
		return worker.Update(ctx, s.worker, who.on(id), func(tx *worker.Tx) (thread.Started, error) {
			return s.accept(tx, who, id, nil, func(route thread.Route) (thread.Started, error) {
				return tx.StartCompaction(id, request, route)
			})
		})
	})
}

func (s *Service) prompt(tx *worker.Tx, who Caller, id thread.ID, prompt thread.Prompt, env *decide.Environment,
	files ...decide.Upload,
) (thread.Started, error) {
	prompt.Fallback = scrubbed(prompt.Fallback)
	return s.accept(tx, who, id, prompt.Model, func(route thread.Route) (thread.Started, error) {
		prompt, err := s.vetPrompt(tx, who, prompt)
		if err != nil {
			return thread.Started{}, err
		}
		started, err := tx.StartTurn(id, prompt, route, files...)
		tx.SetTurnEnvironment(started.Turn.ID, env)
		return started, err
	})
}

// accept chooses a turn's route in the transaction that starts it.
func (s *Service) accept(tx *worker.Tx, who Caller, id thread.ID, model *string,
	start func(thread.Route) (thread.Started, error),
) (started thread.Started, _ error) {
	if s.Stopping() {
		return started, worker.ErrDraining
	}
	if err := s.follow(tx, who); err != nil {
		return started, err
	}
	th, err := tx.Thread(id)
	if err != nil {
		return started, err
	}
	route, err := s.routeOf(th, model)
	if err != nil {
		return started, err
	}
	if started, err = start(route); err == nil {
		started.Turn, err = who.launch(tx, started.Turn.ID)
	}
	return started, err
}

// launch puts a new turn in the caller's trace, and returns it as it is once this node has claimed what it can.
func (who Caller) launch(tx *worker.Tx, id thread.TurnID) (thread.Turn, error) {
	tx.JoinTrace(id, who.Trace)
	tx.Claim()
	return tx.Turn(id)
}

func (s *Service) checkStart(ctx context.Context, who Caller, id thread.ID, prompt thread.Prompt, kept ...decide.Upload,
) error {
	if err := cmp.Or(s.CheckMemory(), decide.CheckSizes(prompt)); err != nil {
		return err
	}
	th, err := s.store.LastThread(ctx, id)
	if err == nil {
		_, err = s.vet(who, th, thread.Patch{Overrides: prompt.Overrides})
	}
	if err != nil {
		return err
	}
	if err := cmp.Or(decide.CheckWords(prompt.Prompt, len(prompt.Files)+len(kept)),
		s.worker.Engine.CheckTools(nil, prompt.ClientTools), s.checkOutput(prompt)); err != nil {
		return err
	}
	own := thread.Patch{Overrides: prompt.Overrides}
	s.discover(ctx, own, th.Thread)
	return cmp.Or(s.checkWorkspace(who, th.Thread), s.checkFallback(ctx, own, th.Thread))
}

func (s *Service) checkOutput(prompt thread.Prompt) error {
	schema, err := decide.OutputSchema(prompt)
	if schema == nil {
		return err
	}
	return s.worker.Engine.CheckOutput(schema)
}

// Steer adds a message to an active turn.
func (s *Service) Steer(ctx context.Context, who Caller, id thread.ID, turn thread.TurnID, steer thread.Steer,
) (thread.Turn, error) {
	return s.control(ctx, who, toPrompt, id, turn, func(tx *worker.Tx) (thread.Turn, error) {
		return tx.Steer(turn, steer.Prompt)
	})
}

// Interrupt orders a turn and its descendants to end as interrupted. It answers
// once the order is durable, while the turn is still in progress.
func (s *Service) Interrupt(ctx context.Context, who Caller, id thread.ID, turn thread.TurnID, stop thread.Stop,
) (thread.Stopped, error) {
	return s.stop(ctx, who, id, turn, thread.Interrupted, stop)
}

// Cancel is like [Service.Interrupt], and they end as canceled.
func (s *Service) Cancel(ctx context.Context, who Caller, id thread.ID, turn thread.TurnID, stop thread.Stop,
) (thread.Stopped, error) {
	return s.stop(ctx, who, id, turn, thread.Canceled, stop)
}

func (s *Service) stop(ctx context.Context, who Caller, id thread.ID, turn thread.TurnID, status thread.Status,
	stop thread.Stop,
) (thread.Stopped, error) {
	live := func(tx *worker.Tx) (thread.Stopped, error) { return tx.StopAsked(turn, status, stop) }
	return onTurn(ctx, s, who, toPrompt, id, turn, live, func(ended thread.Turn) (thread.Stopped, error) {
		th, err := s.store.Thread(ctx, id)
		if err == nil {
			err = decide.CheckExpected(stop.Expect, th.Thread, ended.Status)
		}
		// Stopping it again is no mistake: the first answer may have been lost.
		if err == nil && ended.Status != thread.Interrupted && ended.Status != thread.Canceled {
			err = notActive(ended)
		}
		return thread.Stopped{Turn: ended}, err
	})
}

// control commits a command on a live turn, and refuses one that has ended.
func (s *Service) control(ctx context.Context, who Caller, needed right, id thread.ID, turn thread.TurnID,
	command func(*worker.Tx) (thread.Turn, error),
) (thread.Turn, error) {
	refuse := func(ended thread.Turn) (thread.Turn, error) { return ended, notActive(ended) }
	return onTurn(ctx, s, who, needed, id, turn, command, refuse)
}

// onTurn commits a command on a turn if that is live, and otherwise answers for one that has ended.
func onTurn[T any](ctx context.Context, s *Service, who Caller, needed right, id thread.ID, turn thread.TurnID,
	command func(*worker.Tx) (T, error), ended func(thread.Turn) (T, error),
) (T, error) {
	return serve(ctx, s, who, needed, id, func() (none T, _ error) {
		answer, err := worker.Update(ctx, s.worker, who.on(id), func(tx *worker.Tx) (T, error) {
			if live, err := tx.Turn(turn); err != nil || live.ThreadID != id {
				return none, decide.ErrNotLive
			}
			return command(tx)
		})
		if !errors.Is(err, decide.ErrNotLive) {
			return answer, err
		}
		state, err := s.store.Turn(ctx, id, turn)
		if err != nil {
			return none, err
		}
		return ended(state.Turn)
	})
}

func notActive(ended thread.Turn) error {
	return thread.Errorf(thread.CodeTurnNotActive, "turn %s is not active: it has ended as %s", ended.ID, ended.Status)
}

func endsAWait(e store.Placed) bool {
	return e.Name == thread.TurnCompleted || e.Name == thread.TurnLifecycle || e.Name == thread.ApprovalRequired ||
		e.Name == thread.UserInputRequired || e.Name == thread.ToolCallRequested
}

// WaitTurn returns a turn once it has settled or needs someone, or as it stands
// after wait or at a shutdown.
func (s *Service) WaitTurn(ctx context.Context, who Caller, id thread.ID, turn thread.TurnID, wait time.Duration,
) (thread.Turn, error) {
	return serve(ctx, s, who, toRead, id, func() (_ thread.Turn, err error) {
		// Until the turn has been read it has no id, and is no answer.
		state := store.TurnState{Turn: thread.Turn{Status: thread.InProgress}}
		events := s.worker.Feed.SubscribeAfter(s.store, id, func() thread.Seq {
			if state.LastSeq = s.store.Working(id, turn); state.LastSeq == 0 {
				state, err = s.store.Turn(ctx, id, turn)
			}
			return state.LastSeq
		})
		defer events.Close()
		waiting, cancel := context.WithTimeout(s.worker.Draining(), wait)
		defer cancel()
		heed := func(e store.Placed) bool {
			if ended, ok := e.Payload.(*thread.TurnPayload); ok && e.Name == thread.TurnCompleted && e.TurnID == turn {
				state.Turn = ended.Turn
			}
			return endsAWait(e)
		}
		for err == nil && (state.ID == "" || waiting.Err() == nil) && !state.Status.Settled() && !state.Asking {
			if err = events.Await(ctx, waiting.Done(), heed); err == nil && !state.Status.Settled() {
				state, err = s.store.Turn(ctx, id, turn)
			}
		}
		return state.Turn, err
	})
}
