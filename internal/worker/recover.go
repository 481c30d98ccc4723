package worker

import (
	"context"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/holdfast-runtime/holdfast/internal/base/lists"
	"github.com/holdfast-runtime/holdfast/internal/decide"
	"github.com/holdfast-runtime/holdfast/internal/store"
	"github.com/holdfast-runtime/holdfast/internal/workspace"
	"github.com/holdfast-runtime/holdfast/thread"
)

// recoverAtStart takes over from the nodes before this one, when none of them is
// alive. A tree that cannot be recovered never stops the start: a damaged one is
// reported and left alone, and one that met a failing store is tried again in
// the background. Its adopted calls wait for that.
func (w *Worker) recoverAtStart(ctx context.Context, recovery decide.Recovery, calls []workspace.Call) error {
	if w.cluster != nil {
		if err := w.cluster.Reap(ctx); err != nil {
			return err
		}
	}
	orphans, err := w.store.Orphans(ctx, w.OnRestart)
	if err != nil {
		return err
	}
	if len(orphans.Trees) > 0 {
		w.Log.Info("recovering unfinished work", "threads", len(orphans.Trees))
	}
	recovery.Dead = orphans.Dead
	failed, err := w.recoverTrees(ctx, orphans.Trees, recovery)
	if err != nil {
		return err
	}
	for _, id := range failed {
		own := lists.Filter(calls, func(call workspace.Call) bool { return call.Root == id })
		w.spawn(func() {
			if w.recoverAgain(w.draining, id, recovery); w.draining.Err() == nil {
				w.releaseUnwanted(own)
			}
		})
	}
	recovered := func(call workspace.Call) bool { return !slices.Contains(failed, call.Root) }
	w.releaseUnwanted(lists.Filter(calls, recovered))
	return nil
}

// recoverTrees tries each tree once, and returns those that failed.
func (w *Worker) recoverTrees(ctx context.Context, trees []thread.ID, r decide.Recovery) ([]thread.ID, error) {
	// Made together, the writes share their commits.
	var group errgroup.Group
	group.SetLimit(sweepSize)
	failed := slices.Clone(trees)
	for i, id := range trees {
		group.Go(func() error {
			if w.recoverTree(ctx, id, r) == nil {
				failed[i] = ""
			}
			return ctx.Err()
		})
	}
	err := group.Wait()
	return slices.DeleteFunc(failed, func(id thread.ID) bool { return id == "" }), err
}

// recoverAgain waits for a store that is failing, until ctx ends.
func (w *Worker) recoverAgain(ctx context.Context, id thread.ID, recovery decide.Recovery) {
	if err := w.persist(ctx, func() error { return w.recoverTree(ctx, id, recovery) }); err != nil {
		w.Log.Error("a thread could not be recovered", "thread", id, "error", err)
	}
}

func (w *Worker) recoverTree(ctx context.Context, id thread.ID, recovery decide.Recovery) error {
	return w.Do(ctx, store.Target{Thread: id}, func(tx *Tx) error {
		tx.Recover(recovery)
		return nil
	})
}

// takeOver recovers the work of dead nodes, and of this node's last term. After
// an outage that all nodes sat through, each gets a moment to recover its own,
// so that no turn takes the outage for a crash.
func (w *Worker) takeOver(ctx context.Context) error {
	term := w.term.Load()
	if !term.valid() {
		return nil
	}
	recovery := decide.Recovery{Former: term.former, OnRestart: w.OnRestart}
	patient := term.former != "" && time.Since(term.began) < rejoinTime
	if !patient {
		if err := w.cluster.Reap(ctx); err != nil {
			return err
		}
	}
	orphans, err := w.store.Orphans(ctx, "")
	if !patient {
		recovery.Dead = orphans.Dead
	}
	for _, id := range orphans.Trees {
		w.inBackground("recover "+string(id), func() error {
			err := w.recoverTree(ctx, id, recovery)
			if err == nil && !patient {
				w.Log.Info("took over from a dead node", "thread", id)
			}
			return err
		})
	}
	return err
}
