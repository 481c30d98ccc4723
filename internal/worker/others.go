package worker

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/holdfast-runtime/holdfast/internal/base/pause"
	"github.com/holdfast-runtime/holdfast/internal/decide"
	"github.com/holdfast-runtime/holdfast/internal/store"
	"github.com/holdfast-runtime/holdfast/internal/store/cluster"
	"github.com/holdfast-runtime/holdfast/thread"
)

// Streams are polled this often, with and without hints to rely on.
const (
	hintedFeedPoll = 500 * time.Millisecond
	blindFeedPoll  = 40 * time.Millisecond
	// maxPollShare keeps polling for many subscribers to a small part of the time.
	maxPollShare = 5

	rejoinTime = 2 * time.Second
)

// hinted acts on another node's transaction.
func (w *Worker) hinted(hint cluster.Hint) (heeded bool) {
	w.store.Forget(hint.Threads...)
	if hint.Work {
		pause.Wake(w.wake)
	}
	return w.Feed.Poke(hint.Threads) && len(hint.Threads) > 0
}

// followOthers brings subscribers whatever other nodes committed and no hint
// told of.
func (w *Worker) followOthers() {
	for wait := blindFeedPoll; pause.For(w.writing, wait); {
		began, served := time.Now(), w.Feed.Positions()
		threads := slices.Collect(maps.Keys(served))
		if len(threads) > 0 {
			// After a failure no thread is ahead, and the next poll tries again.
			heads, _ := w.cluster.Heads(w.writing, threads)
			threads = slices.DeleteFunc(threads, func(id thread.ID) bool { return heads[id] <= served[id] })
		}
		w.Feed.Poke(threads)
		if wait = blindFeedPoll; w.cluster.Listening() {
			wait = hintedFeedPoll
		}
		wait = max(wait, min(maxPollShare*time.Since(began), time.Second))
	}
}

// heedOthers does what other nodes' commits and deaths ask of this one.
func (w *Worker) heedOthers(ctx context.Context) error {
	if w.cluster == nil {
		return nil
	}
	return cmp.Or(w.cancelUnwanted(ctx), w.endLeftovers(ctx), w.takeOver(ctx))
}

// cancelUnwanted stops the runs whose turns are stopping, or are no longer ours.
func (w *Worker) cancelUnwanted(ctx context.Context) error {
	// A run that is listed before the query had its claim committed before it too.
	term := w.term.Load()
	runs := w.runsWhere(func(t *run) bool { return t.term == term })
	if len(runs) == 0 {
		return nil
	}
	wanted, err := w.cluster.Wanted(ctx, term.node)
	slices.Sort(wanted)
	for _, t := range runs {
		if _, found := slices.BinarySearch(wanted, t.claim.Turn); !found && err == nil {
			t.cancel()
		}
	}
	return err
}

// endLeftovers ends the background processes of turns that ran here and have
// ended elsewhere.
func (w *Worker) endLeftovers(ctx context.Context) error {
	lingering := w.Machine.Turns()
	if len(lingering) == 0 {
		return nil
	}
	over, err := w.cluster.Over(ctx, lingering)
	if len(over) > 0 {
		w.spawn(func() { w.quiesce(over) })
	}
	return err
}

// A look at a workspace is good for lookTTL, and is waited for only briefly.
const (
	lookTTL  = time.Second
	lookWait = 100 * time.Millisecond
)

// Place returns the workspace that a node needs to run a thread, if any. Any node can make an owner's own.
func (w *Worker) Place(th thread.Thread) string {
	if !w.Engine.NeedsWorkspace(th.Tools) || decide.OwnsWorkspace(th) {
		return ""
	}
	return th.Workspace
}

// Alone reports whether there can be no other node.
func (w *Worker) Alone() bool { return w.cluster == nil }

// CanRun reports whether a thread's turns are for this node. A lone node takes
// them all, and fails those whose workspace has gone.
func (w *Worker) CanRun(th thread.Thread) bool { return w.has(w.Place(th)) }

// canRun also keeps a tree's turns on the node of its jobs, which their commands must reach.
func (tx *Tx) canRun() bool {
	if home := tx.JobHome(); home != "" {
		return tx.worker.has(store.AtHome + home)
	}
	return tx.worker.CanRun(tx.Settings())
}

// has is asked inside transactions, so a volume that hangs counts as absent
// instead of holding a lock.
func (w *Worker) has(path string) bool {
	if w.Alone() || path == "" {
		return true
	} else if home, pinned := strings.CutPrefix(path, store.AtHome); pinned {
		return home == w.store.Home()
	}
	look, _ := w.looks.LoadOrStore(path, sync.OnceValue(func() *atomic.Bool {
		found, done := new(atomic.Bool), make(chan struct{})
		go func() {
			_, err := w.Machine.Resolve(path)
			found.Store(err == nil)
			close(done)
			time.AfterFunc(lookTTL, func() { w.looks.Delete(path) })
		}()
		select {
		case <-done:
		case <-time.After(lookWait):
		}
		return found
	}))
	return look.(func() *atomic.Bool)().Load()
}
