package workspace

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/holdfast-runtime/holdfast/internal/workspace/checkpoint"
	"github.com/holdfast-runtime/holdfast/internal/workspace/fspath"
	"github.com/holdfast-runtime/holdfast/internal/workspace/sandbox"
	"github.com/holdfast-runtime/holdfast/internal/workspace/sketch"
	"github.com/holdfast-runtime/holdfast/internal/workspace/supervisor"
	"github.com/holdfast-runtime/holdfast/internal/workspace/worktree"
	"github.com/holdfast-runtime/holdfast/thread"
)

// The values of [Config.Sandbox].
const (
	sandboxAuto     = "auto"
	sandboxRequired = "required"
	sandboxOff      = "off"
)

// Config says how commands run.
type Config struct {
	// LockPath is a file in the data directory, which Open may create.
	LockPath string
	// Env is the environment of supervisors, and where programs are looked for. It must
	// hold no secret. A command's own is in its scope.
	Env []string
	// Sandbox is "auto" (also if empty), "required" or "off".
	Sandbox string
	// Grace is how long commands and jobs wait for another daemon, once this one has gone.
	Grace time.Duration
	// Worktrees is the directory for threads' worktrees. Commands must be able to reach it.
	Worktrees string
	// Options are the sandbox's. Temp defaults to the system's temporary directory.
	sandbox.Options
	// Log, if set, gets the notices that came too late for their turn.
	Log *slog.Logger
}

// local is this machine.
type local struct {
	*worktree.Keeper
	config      Config
	lock        *runLock
	registry    *supervisor.Registry
	pool        supervisor.Pool
	sandbox     func() (*sandbox.Sandbox, error)
	warden      sandbox.Warden
	checkpoints *checkpoint.Keeper
	sketches    *sketch.Store
	env         atomic.Pointer[[]string]
	commands    atomic.Uint64
	closing     sync.Once
	// life ends, under mu, when it is closed.
	life context.Context
	stop context.CancelCauseFunc
	// exiting counts the supervisors of programs.
	exiting sync.WaitGroup
	// startingJob keeps two jobs of a tree from each making a network.
	startingJob sync.Mutex

	mu    sync.Mutex
	turns map[thread.TurnID]*turn
	jobs  map[thread.JobID]*turn
}

// Open returns this machine, once every command of its predecessor is adopted or gone.
func Open(ctx context.Context, cfg Config) (Workspace, error) {
	if !slices.Contains([]string{"", sandboxAuto, sandboxRequired, sandboxOff}, cfg.Sandbox) {
		return nil, fmt.Errorf(`sandbox is %q: use "auto", "required" or "off"`, cfg.Sandbox)
	}
	lock, err := acquire(ctx, cfg.LockPath)
	if err != nil {
		return nil, fmt.Errorf("take over commands at %s: %w", cfg.LockPath, err)
	}
	cfg.Temp = TempRoot(cfg.Temp)
	cfg.Log = cmp.Or(cfg.Log, slog.New(slog.DiscardHandler))
	w := &local{config: cfg, lock: lock, turns: map[thread.TurnID]*turn{}, jobs: map[thread.JobID]*turn{}}
	w.registry = supervisor.NewRegistry(registryPath(cfg.LockPath), lock.run.Key, cfg.Grace)
	w.life, w.stop = context.WithCancelCause(context.Background())
	// The probe starts a process, which the daemon's start should not wait for.
	w.sandbox = sync.OnceValues(func() (*sandbox.Sandbox, error) { return sandbox.New(cfg.Env, cfg.Options) })
	w.Keeper = w.newKeeper()
	w.checkpoints, w.sketches = w.newCheckpoints(), sketch.NewStore(filepath.Dir(cfg.LockPath))
	w.SetEnv(cfg.Env)
	if err := w.recover(); err != nil {
		w.Leave()
		return nil, fmt.Errorf("take over commands at %s: %w", cfg.LockPath, err)
	}
	return w, nil
}

// TempRoot returns what holds the turns' temporary directories, in this directory or else in the system's.
func TempRoot(in string) string {
	temp, _ := filepath.Abs(cmp.Or(in, os.TempDir()))
	return filepath.Join(fspath.Real(temp), fmt.Sprint("holdfast-", os.Geteuid()))
}

func (w *local) SetEnv(env []string) { w.env.Store(&env) }

func (w *local) Close() { w.shutDown(func(t *turn) { t.end(true) }) }

func (w *local) Leave() { w.shutDown((*turn).leave) }

func (w *local) shutDown(finish func(*turn)) {
	w.closing.Do(func() {
		w.mu.Lock()
		w.stop(errors.New("the runtime is shutting down"))
		w.mu.Unlock()
		inParallel(w.holders(), finish)
		w.checkpoints.Close()
		w.sketches.Clear()
		w.pool.Close()
		w.exiting.Wait()
		w.registry.Close()
		w.lock.release(w.Lasting())
	})
}

// holders lists the turns and the jobs.
func (w *local) holders() []*turn {
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.AppendSeq(slices.Collect(maps.Values(w.turns)), maps.Values(w.jobs))
}

// admit must succeed, under mu, before any process starts.
func (w *local) admit() error {
	if w.life.Err() != nil {
		return context.Cause(w.life)
	}
	return w.lock.record()
}

// turn returns a turn's state, which begins with its first command.
func (w *local) turn(id thread.TurnID) (*turn, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if err := w.admit(); err != nil {
		return nil, err
	}
	if w.turns[id] == nil {
		w.turns[id] = &turn{local: w, record: turnRecord{ID: id}}
	}
	return w.turns[id], nil
}

func (w *local) find(id thread.TurnID) *turn {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.turns[id]
}

// with calls use under a turn's lock, if the turn has any state.
func (w *local) with(id thread.TurnID, use func(*turn)) {
	if t := w.find(id); t != nil {
		t.mu.Lock()
		defer t.mu.Unlock()
		use(t)
	}
}

func (w *local) Over(id thread.TurnID) {
	if t := w.find(id); t != nil {
		t.over.Store(true)
	}
}

func (w *local) EndTurn(id thread.TurnID) {
	defer func() {
		if w.pool.Resting() && len(w.Turns()) == 0 {
			w.pool.Empty()
		}
	}()
	// It stays listed meanwhile, so that a second caller waits too.
	if t := w.find(id); t != nil && t.end(false) {
		w.mu.Lock()
		defer w.mu.Unlock()
		if w.turns[id] == t {
			delete(w.turns, id)
		}
	}
}

func (w *local) Notices(id thread.TurnID) (notices []string, more bool) {
	w.with(id, func(t *turn) { notices, more = t.record.Notices, t.watch != nil })
	return notices, more
}

func (w *local) Shown(id thread.TurnID, count int) {
	if count > 0 {
		w.with(id, func(t *turn) {
			t.record.Notices = t.record.Notices[min(count, len(t.record.Notices)):]
			t.save()
		})
	}
}

func (w *local) Turns() []thread.TurnID {
	return w.listTurns(func(t *turn) bool { return t.active.Load() })
}

func (w *local) Resting() []thread.TurnID {
	return w.listTurns(func(t *turn) bool { return !t.active.Load() || t.adopted.Load() })
}

func (w *local) listTurns(match func(*turn) bool) (ids []thread.TurnID) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for id, t := range w.turns {
		if match(t) {
			ids = append(ids, id)
		}
	}
	return ids
}

// inParallel overlaps the waits of calls that end processes.
func inParallel[T any](items []T, end func(T)) {
	var group errgroup.Group
	group.SetLimit(64)
	for _, item := range items {
		group.Go(func() error { end(item); return nil })
	}
	_ = group.Wait()
}
