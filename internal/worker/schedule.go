package worker

import (
	"cmp"
	"context"
	"time"

	"github.com/holdfast-runtime/holdfast/internal/base/pause"
	"github.com/holdfast-runtime/holdfast/internal/store"
	"github.com/holdfast-runtime/holdfast/thread"
)

const (
	lonePoll = time.Second
	// clusterPoll bounds how late a node learns of a stop or a death.
	clusterPoll = 200 * time.Millisecond
	// sweepSize is how much of each kind of work one sweep takes.
	sweepSize = 128
	// maxBackground bounds the work that the scheduler has under way.
	maxBackground = 1024
)

// schedule finds the work that no command picked up on its way. It only reads,
// and leaves the writes to background work.
func (w *Worker) schedule() {
	for wait := time.Duration(0); pause.ForOr(w.draining, wait, w.wake); {
		var err error
		wait, err = w.sweep(w.draining)
		w.Report("find work", cmp.Or(err, w.store.Room()))
	}
}

// sweep returns how long it may be until the next.
func (w *Worker) sweep(ctx context.Context) (wait time.Duration, err error) {
	if wait = lonePoll; w.cluster != nil {
		wait = clusterPoll
	}
	due, err := w.store.Due(ctx, sweepSize)
	if err != nil {
		return wait, err
	}
	next := time.Now().Add(cmp.Or(due.Next, wait))
	if due.Operations {
		err = w.dispatchOperations(ctx)
	}
	if due.Outbox {
		w.inBackground("relay the outbox", func() error { return w.relayOutbox(ctx) })
	}
	if due.Routes {
		w.inBackground("call the turns that wait for providers", func() error { return w.callQueues(ctx) })
	}
	if w.lines.Store(due.Lines); due.Lines {
		w.inBackground("move the owners' lines on", func() error { return w.moveLines(ctx) })
	}
	if due.Erasure {
		w.inBackground("erase what was deleted", func() error { return w.erase(ctx) })
	}
	w.advance(ctx, due.Expired, sweepSize)
	w.tickSchedules(ctx, due.Schedules)
	err = cmp.Or(err, w.heedOthers(ctx), w.Jobs.heed(ctx, due.Jobs), w.claimRunnable(ctx))
	return min(time.Until(next), wait), err
}

// OnTick says what moves a due schedule on. Until then, schedules wait.
func (w *Worker) OnTick(tick func(context.Context, thread.ScheduleID) error) {
	w.tick.Store(&tick)
	pause.Wake(w.wake)
}

func (w *Worker) tickSchedules(ctx context.Context, due []thread.ScheduleID) {
	if tick := w.tick.Load(); tick != nil {
		for _, id := range due {
			w.inBackground("tick "+string(id), func() error { return (*tick)(ctx, id) })
		}
	}
}

// erase rests after each pass, so that many deletions share the next.
func (w *Worker) erase(ctx context.Context) error {
	began := time.Now()
	err := w.store.Erase(ctx)
	pause.For(ctx, max(lonePoll, time.Since(began)))
	if thread.CodeOf(err) == thread.CodeBusy {
		return nil // A backup or an export is still reading.
	}
	return err
}

func (w *Worker) claimRunnable(ctx context.Context) error {
	w.mu.Lock()
	limit := min(w.room(), sweepSize)
	w.mu.Unlock()
	if limit == 0 || !w.term.Load().valid() {
		return nil
	}
	trees, err := w.store.Runnable(ctx, limit, w.has)
	w.advance(ctx, trees, limit)
	return err
}

// advance times out what is due in some trees, and claims what can run. Progress brings another sweep if
// there may be more: beyond a list that reached its limit, or a later deadline that met this work under way.
func (w *Worker) advance(ctx context.Context, trees []thread.ID, limit int) {
	for _, id := range trees {
		w.inBackground("advance "+string(id), func() error {
			var more bool
			err := w.Do(ctx, store.Target{Thread: id}, func(tx *Tx) error {
				more = tx.Expire() || len(trees) == limit && !tx.Idle() && tx.canRun()
				return nil
			})
			if err == nil && more {
				pause.Wake(w.wake)
			}
			return err
		})
	}
}

// relayOutbox reports each ended operation to the daemon's log, at least once.
func (w *Worker) relayOutbox(ctx context.Context) error {
	for {
		events, err := w.store.Outbox(ctx, "", sweepSize)
		if len(events) == 0 || err != nil {
			return err
		}
		for _, e := range events {
			w.Log.Info("operation "+string(e.Status), "id", e.ID, "kind", e.Kind, "thread", e.ThreadID,
				"turn", e.TurnID, "result", e.Result)
		}
		if err := w.store.MarkSent(ctx, events); err != nil {
			return err
		}
	}
}
