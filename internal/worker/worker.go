// Package worker makes things happen. It claims the turns that can go on, runs
// them on an engine, delivers operations, and takes over from dead nodes.
//
// All that it keeps in memory can be rebuilt from the store. Commits only hint
// at new work, and a poll underneath finds whatever a hint missed.
package worker

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/singleflight"

	"github.com/holdfast-runtime/holdfast/internal/agent"
	"github.com/holdfast-runtime/holdfast/internal/base/pause"
	"github.com/holdfast-runtime/holdfast/internal/base/seal"
	"github.com/holdfast-runtime/holdfast/internal/base/text"
	"github.com/holdfast-runtime/holdfast/internal/decide"
	"github.com/holdfast-runtime/holdfast/internal/notify/feed"
	"github.com/holdfast-runtime/holdfast/internal/store"
	"github.com/holdfast-runtime/holdfast/internal/store/cluster"
	"github.com/holdfast-runtime/holdfast/internal/workspace"
	"github.com/holdfast-runtime/holdfast/internal/workspace/environ"
	"github.com/holdfast-runtime/holdfast/thread"
)

// Config is what a worker works with.
type Config struct {
	// Database says where the state is. The worker opens it and sets its hooks.
	Database store.Options
	Engine   agent.Engine
	// Agents runs the threads that name an external agent.
	Agents agent.Host
	// LoadEnv returns a turn's environment. Its secrets, and the runtime's Secrets, are in nothing that the turn
	// commits.
	LoadEnv func(*decide.Environment) (environ.Environment, error)
	Secrets text.Redactor
	// Keys opens owners' own keys.
	Keys seal.Ring
	// Terms has the prices and the default budget.
	Terms      decide.Terms
	Log        *slog.Logger
	OnRestart  thread.RestartPolicy
	LeaseTTL   time.Duration
	MaxRunning int
	// CommandGrace is how long the processes of Machine outlive this node.
	CommandGrace time.Duration
	// Observe gets each of this node's transactions. It must not block or change them.
	Observe func(*decide.Changes)
	// Retention is how long an unchanged thread is kept. Zero is for ever.
	Retention time.Duration
	// Machine has this node's workspaces, and its turns' processes.
	Machine workspace.Workspace
	// Jobs may be made by the caller, since the engine's tools need it first.
	Jobs *Jobs
}

// releaseTime is how long a closing worker keeps trying to write.
const releaseTime = 3 * time.Second

// ErrDraining refuses new work once a shutdown has begun.
var ErrDraining = thread.Errorf(thread.CodeUnavailable, "the runtime is shutting down")

// Worker is one node.
type Worker struct {
	Config
	// Feed carries what the store commits.
	Feed feed.Hub

	store *store.Store
	// cluster is nil on SQLite, where there are no other nodes.
	cluster *cluster.Cluster
	term    atomic.Pointer[term]
	// looks has the recent looks at workspaces, by path.
	looks    sync.Map
	releases singleflight.Group
	routes   routes
	// tick is what [Worker.OnTick] was given.
	tick atomic.Pointer[func(context.Context, thread.ScheduleID) error]
	// reported is when background work last logged a failure.
	reported     atomic.Int64
	endsCommands atomic.Bool
	// lines says that some owner was last seen to have turns in line.
	lines atomic.Bool

	// draining ends first, at Close. Runs are stopped when working ends, and
	// writes are no longer retried when writing does.
	draining, working, writing      context.Context
	drain, stopWorking, stopWriting context.CancelFunc
	wake                            chan struct{}
	// tasks end with a drain, and watchers with the worker.
	tasks, watchers sync.WaitGroup

	mu   sync.Mutex
	runs map[decide.Claim]*run
	// background holds the keys of the background work that is under way.
	background map[string]bool
	// reserved counts the claims that are on their way to a commit.
	reserved int
	// starved says that a turn is waiting for a run to end.
	starved bool
	closed  bool
}

// Start opens the store, takes over what dead nodes left, and begins to work.
// The caller must hold the home, and know that every process which an earlier
// holder started is gone or adopted.
func Start(ctx context.Context, cfg Config) (_ *Worker, err error) {
	w := &Worker{
		Config: cfg, wake: make(chan struct{}, 1), runs: map[decide.Claim]*run{}, background: map[string]bool{},
	}
	w.Jobs = cmp.Or(w.Jobs, new(Jobs))
	w.routes.worker, w.Jobs.worker = w, w
	opts := cfg.Database
	opts.OnCommit, opts.Place, opts.LeaseTTL, opts.Reserve = w.committed, w.Place, cfg.LeaseTTL, true
	if w.store, err = store.Open(ctx, opts); err != nil {
		return nil, err
	}
	w.writing, w.stopWriting = context.WithCancel(context.Background())
	w.working, w.stopWorking = context.WithCancel(w.writing)
	w.draining, w.drain = context.WithCancel(w.working)
	w.Machine.RecordIn(ledger{w})
	w.cluster = cluster.Start(w.store, w.hinted)
	if err := w.begin(ctx); err != nil {
		return nil, errors.Join(err, w.Close(0))
	}
	w.spawn(w.schedule)
	w.keepTidy()
	if len(w.Keys) > 1 {
		w.spawn(w.resealKeys)
	}
	return w, nil
}

// Ready returns an error that says why, if the node should get no requests.
func (w *Worker) Ready() error {
	switch t := w.term.Load(); {
	case w.draining.Err() != nil:
		return ErrDraining
	case !t.valid() || t.troubled.Load():
		return thread.Errorf(thread.CodeUnavailable, "the database cannot be reached, or takes no writes")
	}
	return w.store.Room()
}

// Running counts the turns that this node is working on.
func (w *Worker) Running() int {
	w.mu.Lock()
	defer w.mu.Unlock()
	return len(w.runs)
}

// Store is for reading. Writes to a thread go through [Update].
func (w *Worker) Store() *store.Store { return w.store }

// Node is the id under which the worker claims at present.
func (w *Worker) Node() decide.NodeID { return w.term.Load().node }

// Draining ends when a shutdown begins.
func (w *Worker) Draining() context.Context { return w.draining }

// Drain stops taking work, gives running steps up to grace to end, and releases
// every lease, and every turn that is not left in a command. The store stays open for readers.
func (w *Worker) Drain(grace time.Duration) {
	w.drain()
	drained, done := context.WithCancel(w.working)
	defer done()
	go w.leaveCommands(drained)
	defer time.AfterFunc(grace, w.stopWorking).Stop()
	defer time.AfterFunc(grace+releaseTime, w.giveUpWriting).Stop()
	// A claim that is on its way to a commit must become a run, to be released.
	_ = pause.Until(w.writing, time.Millisecond, func() bool {
		w.mu.Lock()
		defer w.mu.Unlock()
		return w.reserved == 0
	})
	w.mu.Lock()
	w.closed = true
	w.mu.Unlock()
	w.tasks.Wait()
}

// giveUpWriting also ends the waits for a database that has gone silent.
func (w *Worker) giveUpWriting() {
	w.stopWriting()
	if w.cluster != nil {
		w.cluster.Sever()
	}
}

// Close drains the worker and closes its store.
func (w *Worker) Close(grace time.Duration) error {
	w.Drain(grace)
	w.stopWriting()
	defer time.AfterFunc(time.Second, w.giveUpWriting).Stop()
	w.watchers.Wait()
	if t := w.term.Load(); w.cluster != nil && t != nil {
		if err := w.leaveCluster(t.node); err != nil {
			w.Log.Warn("the node's lease is left to run out", "error", err)
		}
	}
	w.cluster.Close()
	return w.store.Close()
}

// spawn runs a task that Drain will wait for. It reports false if that is too late.
func (w *Worker) spawn(task func()) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	if !w.closed {
		w.tasks.Go(task)
	}
	return !w.closed
}
