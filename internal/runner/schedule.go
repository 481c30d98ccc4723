package runner

import (
	"cmp"
	"context"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/holdfast-runtime/holdfast/internal/decide"
	"github.com/holdfast-runtime/holdfast/internal/store"
	"github.com/holdfast-runtime/holdfast/thread"
)

const (
	pollInterval = time.Second
	// sweepSize is how much of each kind of work one sweep takes. Its writes
	// are made together, so that they share a commit.
	sweepSize = 128
)

// schedule finds the work that no command picked up on its way.
func (r *Runner) schedule() {
	timer := time.NewTimer(0)
	defer timer.Stop()
	var lastErr string
	for {
		select {
		case <-r.draining.Done():
			return
		case <-r.wake:
		case <-timer.C:
		}
		wait, err := r.sweep(r.draining)
		if err != nil && err.Error() != lastErr && r.draining.Err() == nil {
			lastErr = err.Error()
			r.cfg.Log.Error("some work could not be scheduled", "error", err)
		}
		timer.Reset(wait)
	}
}

// sweep returns how long it may be until the next.
func (r *Runner) sweep(ctx context.Context) (time.Duration, error) {
	work, err := r.store.Work(ctx, sweepSize)
	if err != nil {
		return pollInterval, err
	}
	runnable := work.Runnable[:max(0, min(len(work.Runnable), r.room()))]
	trees := slices.Concat(runnable, work.Expired)
	slices.Sort(trees)
	treesErr := eachTree(slices.Compact(trees), func(id thread.ID) error { return r.do(ctx, id, r.expire) })
	sent, outboxErr := r.relayOutbox(ctx)
	err = cmp.Or(treesErr, outboxErr, r.dispatchOperations(ctx), r.store.ForgetOldKeys(ctx))
	switch {
	case err == nil && max(len(runnable), len(work.Expired), sent) == sweepSize:
		return 0, nil
	case work.Next.IsZero():
		return pollInterval, err
	}
	return min(work.Next.Sub(r.store.Now()), pollInterval), err
}

// eachTree visits every tree, also after one has failed.
func eachTree(trees []thread.ID, visit func(thread.ID) error) error {
	var group errgroup.Group
	group.SetLimit(sweepSize)
	for _, id := range trees {
		group.Go(func() error { return visit(id) })
	}
	return group.Wait()
}

func (r *Runner) expire(tx *decide.Tx) error {
	for _, op := range tx.Expire() {
		if err := r.deliver(tx, op); err != nil {
			return err
		}
	}
	return nil
}

// relayOutbox reports each ended operation to the daemon's log, at least once.
func (r *Runner) relayOutbox(ctx context.Context) (int, error) {
	events, err := r.store.Outbox(ctx, "", sweepSize)
	if len(events) == 0 || err != nil {
		return 0, err
	}
	for _, e := range events {
		r.cfg.Log.Info("operation "+string(e.Status), "id", e.ID, "kind", e.Kind, "thread", e.ThreadID, "turn", e.TurnID, "result", e.Result)
	}
	return len(events), r.store.MarkSent(ctx, events)
}

// recoverAll takes over from the nodes before this one. A tree that cannot be
// recovered never stops the start: a damaged one is reported and left alone,
// and one that met a failing store is tried again in the background.
func (r *Runner) recoverAll(ctx context.Context) error {
	dead, err := r.store.Owners(ctx)
	if err != nil {
		return err
	}
	trees, err := r.store.Unrecovered(ctx, r.cfg.OnRestart)
	if err != nil {
		return err
	}
	recoverTree := func(tx *decide.Tx) error {
		tx.Recover(decide.Recovery{Dead: dead, OnRestart: r.cfg.OnRestart})
		return nil
	}
	if len(trees) > 0 {
		r.cfg.Log.Info("recovering unfinished work", "threads", len(trees))
	}
	return eachTree(trees, func(id thread.ID) error {
		if r.do(ctx, id, recoverTree) != nil {
			r.spawn(func() {
				err := r.persist(r.draining, func() error { return r.do(r.draining, id, recoverTree) })
				if err != nil {
					r.cfg.Log.Error("a thread could not be recovered", "thread", id, "error", err)
				}
			})
		}
		return ctx.Err()
	})
}

func (r *Runner) dispatchOperations(ctx context.Context) error {
	ops, err := r.store.Operations(ctx, store.OperationFilter{Claimable: true}, store.Page{Limit: sweepSize})
	for _, op := range ops.Values {
		r.startDispatch(op)
	}
	return err
}
