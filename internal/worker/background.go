package worker

import (
	"cmp"
	"context"
	"time"

	"github.com/holdfast-runtime/holdfast/internal/base/pause"
	"github.com/holdfast-runtime/holdfast/internal/store"
	"github.com/holdfast-runtime/holdfast/internal/store/search"
	"github.com/holdfast-runtime/holdfast/internal/workspace/checkpoint"
	"github.com/holdfast-runtime/holdfast/thread"
)

// TidyEvery is the pace of upkeep that nobody waits for.
const TidyEvery = 10 * time.Second

// inBackground starts a task in the background, unless one with its key is under way.
// So a tree that is locked or damaged holds up nothing else.
func (w *Worker) inBackground(key string, task func() error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.closed || w.background[key] || len(w.background) >= maxBackground {
		return
	}
	w.background[key] = true
	w.tasks.Go(func() {
		w.Report(key, task())
		w.mu.Lock()
		defer w.mu.Unlock()
		delete(w.background, key)
	})
}

// Report logs a failure of background work, which will be tried again and so
// would flood the log if each were reported.
func (w *Worker) Report(work string, err error) {
	const gap = 10 * time.Second
	last, now := w.reported.Load(), time.Now().UnixNano()
	if err != nil && w.draining.Err() == nil && time.Duration(now-last).Abs() > gap &&
		w.reported.CompareAndSwap(last, now) {
		w.Log.Error("background work failed, and will be tried again", "work", work, "error", err)
	}
}

// Pace says when upkeep runs: each time after Before, and then again after After or at a Wake.
type Pace struct {
	Before, After time.Duration
	Wake          <-chan struct{}
}

// Repeat runs a piece of upkeep until the worker drains.
func (w *Worker) Repeat(work string, pace Pace, task func(context.Context) error) {
	w.spawn(func() {
		for pause.For(w.draining, pace.Before) {
			w.Report(work, task(w.draining))
			pause.ForOr(w.draining, pace.After, pace.Wake)
		}
	})
}

func (w *Worker) keepTidy() {
	pace := Pace{Before: TidyEvery}
	w.Repeat("forget old keys and notices", pace, w.store.ForgetOld)
	w.Repeat("delete unused uploads", pace, w.store.ExpireUploads)
	w.Repeat("index for search", pace, func(ctx context.Context) error { return search.Index(ctx, w.store) })
	w.Repeat("tidy checkpoints", Pace{After: checkpoint.SweepEvery}, w.Machine.SweepCheckpoints)
	if w.Retention > 0 {
		w.Repeat("delete old threads", Pace{After: TidyEvery}, w.expireThreads)
	}
}

// expireThreads deletes the threads that have outlived their retention, one to a
// transaction and with a gap between, so that other writers get their turn.
func (w *Worker) expireThreads(ctx context.Context) error {
	for {
		old, err := w.store.Unchanged(ctx, w.Retention, sweepSize)
		for _, id := range old {
			began := time.Now()
			failure := w.Do(ctx, store.Target{Thread: id}, func(tx *Tx) error { return tx.ExpireThread(w.Retention) })
			if thread.CodeOf(failure) != thread.CodeNotFound {
				err = cmp.Or(err, failure)
			}
			pause.For(ctx, time.Since(began))
		}
		if len(old) < sweepSize || err != nil {
			return err
		}
	}
}
