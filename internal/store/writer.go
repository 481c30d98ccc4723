package store

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"slices"
	"sync/atomic"
	"time"

	"github.com/holdfast-runtime/holdfast/internal/crashpoint"
	"github.com/holdfast-runtime/holdfast/internal/decide"
	"github.com/holdfast-runtime/holdfast/thread"
)

const (
	maxBatch  = 256
	maxQueued = 4096
)

var errBusy = thread.Errorf(thread.CodeBusy, "the store is busy: its write lock did not come free in time. Nothing was changed, so it is safe to retry")

// job is one caller's write. It may run more than once, but commits at most once.
type job struct {
	run      func(*conn) (*decide.Changes, error)
	deadline time.Time
	// taken is set by whoever gets to decide the job's fate: the writer, to run
	// it, or the caller, to withdraw it.
	taken   atomic.Bool
	changes *decide.Changes
	err     error
	done    chan struct{}
}

// writer commits whatever is queued as one transaction, so that many callers
// share one sync and a lone caller waits for nobody.
type writer struct {
	store   *Store
	conn    *conn
	jobs    chan *job
	quit    chan struct{}
	stopped chan struct{}
}

func startWriter(s *Store) *writer {
	w := &writer{
		store: s, conn: &conn{db: s.db, dialect: s.dialect},
		jobs: make(chan *job, maxQueued), quit: make(chan struct{}), stopped: make(chan struct{}),
	}
	go w.loop()
	return w
}

func (w *writer) stop() {
	close(w.quit)
	<-w.stopped
}

// submit runs a write. If it returns an error, nothing was written; once the
// writer has begun the job, the caller can no longer withdraw it.
func (w *writer) submit(ctx context.Context, run func(*conn) (*decide.Changes, error)) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	wait := w.store.opts.LockWait
	j := &job{run: run, deadline: time.Now().Add(wait), done: make(chan struct{})}
	timeout := time.NewTimer(wait)
	defer timeout.Stop()
	for queue := w.jobs; ; {
		var cause error
		select {
		case queue <- j:
			queue = nil
			continue
		case <-j.done:
			return j.err
		case <-ctx.Done():
			cause = ctx.Err()
		case <-timeout.C:
			cause = errBusy
		case <-w.stopped:
			cause = errClosed
		}
		if j.taken.CompareAndSwap(false, true) {
			return cause
		}
		<-j.done
		return j.err
	}
}

func (w *writer) loop() {
	defer close(w.stopped)
	defer w.conn.close()
	for {
		select {
		case <-w.quit:
			return
		case first := <-w.jobs:
			w.serve(first)
		}
	}
}

func (w *writer) serve(first *job) {
	if first.taken.Load() {
		return
	}
	err := w.begin(first.deadline)
	batch := w.take(nil, first)
	for err == nil && len(batch) < maxBatch && len(w.jobs) > 0 {
		batch = w.take(batch, <-w.jobs)
	}
	// A job whose statement fails spoils the transaction. The others run again
	// without it.
	for err == nil {
		spoiler := w.runAll(batch)
		if spoiler < 0 {
			err = w.commit()
			break
		}
		w.conn.rollback()
		w.finish(batch[spoiler:spoiler+1], batch[spoiler].err)
		if batch = slices.Delete(batch, spoiler, spoiler+1); len(batch) == 0 {
			return
		}
		err = w.begin(batch[0].deadline)
	}
	w.finish(batch, err)
}

func (w *writer) take(batch []*job, j *job) []*job {
	if j.taken.CompareAndSwap(false, true) {
		return append(batch, j)
	}
	return batch
}

// begin takes the write lock. Each attempt waits for the database's own short timeout.
func (w *writer) begin(deadline time.Time) error {
	for {
		err := w.store.explain(w.conn.exec(w.store.dialect.beginWrite()))
		if !errors.Is(err, errBusy) || time.Now().After(deadline) {
			return err
		}
	}
}

// runAll returns the index of the job that spoiled the transaction, or -1.
func (w *writer) runAll(batch []*job) int {
	for i, j := range batch {
		j.changes, j.err = w.runOne(j)
		if _, spoiled := errors.AsType[sqlError](j.err); spoiled {
			return i
		}
	}
	return -1
}

// runOne keeps a bug that one tree provokes from stopping all the others.
func (w *writer) runOne(j *job) (changes *decide.Changes, err error) {
	defer func() {
		if cause := recover(); cause != nil {
			changes, err = nil, sqlError{fmt.Errorf("panic: %v\n%s", cause, debug.Stack())}
		}
	}()
	return j.run(w.conn)
}

func (w *writer) commit() error {
	crashpoint.Reach(crashpoint.BeforeCommit)
	err := w.conn.exec("COMMIT")
	if err != nil {
		w.conn.rollback()
	}
	crashpoint.Reach(crashpoint.AfterCommit)
	return err
}

// finish answers a batch. A refusal waits for the commit too, since it may
// rest on what an earlier job of the batch wrote.
func (w *writer) finish(batch []*job, err error) {
	for _, j := range batch {
		if err != nil {
			j.err = w.store.explain(err)
		} else if j.err == nil && j.changes != nil && w.store.opts.OnCommit != nil {
			w.store.opts.OnCommit(*j.changes)
		}
		close(j.done)
	}
}
