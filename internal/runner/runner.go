// Package runner makes things happen. It turns callers' commands into
// transactions, claims the turns that can go on, runs them on an engine, and
// delivers operations.
//
// All that it keeps in memory can be rebuilt from the store. Commits only hint
// at new work, and a poll underneath finds whatever a hint missed.
package runner

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"github.com/holdfast-runtime/holdfast/internal/decide"
	"github.com/holdfast-runtime/holdfast/internal/engine"
	"github.com/holdfast-runtime/holdfast/internal/feed"
	"github.com/holdfast-runtime/holdfast/internal/route"
	"github.com/holdfast-runtime/holdfast/internal/store"
	"github.com/holdfast-runtime/holdfast/thread"
)

// Config is what a runner works with.
type Config struct {
	// Store says where the state is. The runner opens it and sets its OnCommit.
	Store  store.Options
	Engine engine.Engine
	Routes *route.Table
	Log    *slog.Logger
	// Workspace is for threads that name none.
	Workspace  string
	OnRestart  thread.RestartPolicy
	LeaseTTL   time.Duration
	MaxRunning int
}

// releaseTime is how long a closing runner keeps trying to write.
const releaseTime = 3 * time.Second

// Runner is one node.
type Runner struct {
	cfg   Config
	node  decide.NodeID
	store *store.Store
	hub   feed.Hub

	// draining ends first, at Close. Runs are stopped when working ends, and
	// writes are no longer retried when writing does.
	draining, working, writing      context.Context
	drain, stopWorking, stopWriting context.CancelFunc
	wake                            chan struct{}
	tasks                           sync.WaitGroup

	mu          sync.Mutex
	runs        map[decide.Claim]*run
	dispatching map[thread.OperationID]bool
	// starved says that a turn is waiting for a run to end.
	starved bool
	closed  bool
}

// Start opens the store, takes over what earlier nodes left, and begins to
// work. The caller must know that no other node is alive, and that all their
// processes are gone.
func Start(ctx context.Context, cfg Config) (*Runner, error) {
	r := &Runner{
		cfg: cfg, node: decide.NodeID("node_" + store.NewID()), wake: make(chan struct{}, 1),
		runs: map[decide.Claim]*run{}, dispatching: map[thread.OperationID]bool{},
	}
	r.writing, r.stopWriting = context.WithCancel(context.Background())
	r.working, r.stopWorking = context.WithCancel(r.writing)
	r.draining, r.drain = context.WithCancel(r.working)
	cfg.Store.OnCommit = r.committed
	var err error
	if r.store, err = store.Open(ctx, cfg.Store); err != nil {
		r.stopWriting()
		return nil, err
	}
	if err := r.recoverAll(ctx); err != nil {
		r.Close(0)
		return nil, err
	}
	r.spawn(r.schedule)
	return r, nil
}

// Store is for reading. Writes go through the runner's commands.
func (r *Runner) Store() *store.Store { return r.store }

// Feed carries what the store commits.
func (r *Runner) Feed() *feed.Hub { return &r.hub }

// Drain stops taking work, gives running steps up to grace to end, and releases
// every turn and lease. The store stays open for readers.
func (r *Runner) Drain(grace time.Duration) {
	r.drain()
	defer time.AfterFunc(grace, r.stopWorking).Stop()
	defer time.AfterFunc(grace+releaseTime, r.stopWriting).Stop()
	r.mu.Lock()
	r.closed = true
	r.mu.Unlock()
	r.tasks.Wait()
}

// Close drains the runner and closes its store.
func (r *Runner) Close(grace time.Duration) error {
	r.Drain(grace)
	r.stopWriting()
	return r.store.Close()
}

// spawn runs a task that Drain will wait for. It reports false if that is too late.
func (r *Runner) spawn(task func()) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if !r.closed {
		r.tasks.Go(task)
	}
	return !r.closed
}

// committed acts on a transaction. It runs on the store's writer, so a later
// transaction always finds the runs that an earlier one began.
func (r *Runner) committed(changes decide.Changes) {
	r.hub.Publish(changes.Events)
	var ended []thread.TurnID
	work := len(changes.Operations) > 0
	for _, turn := range changes.Turns {
		work = work || turn.Runnable()
		if turn.Status.Settled() {
			ended = append(ended, turn.ID)
		}
		if turn.Stop != "" || turn.Status.Settled() {
			r.cancelRuns(turn.ID)
		}
	}
	for _, request := range changes.Requests {
		work = work || request.Status == decide.RequestPending && !request.Deadline.IsZero()
	}
	for _, view := range changes.Claimed {
		r.startRun(view)
	}
	if len(ended) > 0 {
		r.spawn(func() { r.quiesce(ended) })
	}
	if work {
		r.nudge()
	}
}

func (r *Runner) nudge() {
	select {
	case r.wake <- struct{}{}:
	default:
	}
}

// update commits commands, and claims in the same transaction whatever they
// made runnable. That spares a turn the wait for the scheduler, and a sync.
func update[T any](ctx context.Context, r *Runner, target store.Target, commands func(*decide.Tx) (T, error)) (T, error) {
	return store.Update(ctx, r.store, target, func(tx *decide.Tx) (T, error) {
		answer, err := commands(tx)
		if err == nil {
			tx.ClaimRunnable(r.node, r.room())
		}
		return answer, err
	})
}

func (r *Runner) do(ctx context.Context, id thread.ID, commands func(*decide.Tx) error) error {
	_, err := update(ctx, r, store.Target{Thread: id}, func(tx *decide.Tx) (struct{}, error) { return struct{}{}, commands(tx) })
	return err
}

// persist repeats the runtime's own use of the store while that is busy, full
// or failing. Nobody else would.
func (r *Runner) persist(ctx context.Context, use func() error) error {
	const firstDelay, maxDelay = 20 * time.Millisecond, time.Second
	for delay := firstDelay; ; delay = min(2*delay, maxDelay) {
		err := use()
		if code := thread.CodeOf(err); code != thread.CodeBusy && code != thread.CodeUnavailable {
			return err
		}
		if delay == firstDelay {
			r.cfg.Log.Warn("waiting for the store", "error", err)
		}
		select {
		case <-time.After(delay):
		case <-ctx.Done():
			return err
		}
	}
}

// insist is [Runner.do] for writes that must not be lost.
func (r *Runner) insist(id thread.ID, commands func(*decide.Tx) error) error {
	return r.persist(r.writing, func() error { return r.do(r.writing, id, commands) })
}
