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
	lonePoll = time.Second
	// clusterPoll bounds how late a node learns of a stop or a death.
	clusterPoll = 200 * time.Millisecond
	forgetEvery = 10 * time.Second
	reportEvery = time.Minute
	// sweepSize is how much of each kind of work one sweep takes. Its writes
	// are made together, so that they share a commit.
	sweepSize = 128
)

// schedule finds the work that no command picked up on its way.
func (r *Runner) schedule() {
	timer, forget := time.NewTimer(0), time.NewTicker(forgetEvery)
	defer timer.Stop()
	defer forget.Stop()
	var reported time.Time
	for {
		var err error
		select {
		case <-r.draining.Done():
			return
		case <-forget.C:
			err = r.store.ForgetOldKeys(r.draining)
		case <-r.wake:
		case <-timer.C:
		}
		wait, sweepErr := r.sweep(r.draining)
		if err = cmp.Or(sweepErr, err); err != nil && time.Since(reported) > reportEvery && r.draining.Err() == nil {
			reported = time.Now()
			r.cfg.Log.Error("some work could not be scheduled", "error", err)
		}
		timer.Reset(wait)
	}
}

// sweep returns how long it may be until the next.
func (r *Runner) sweep(ctx context.Context) (wait time.Duration, err error) {
	if wait = lonePoll; r.cluster != nil {
		wait = clusterPoll
	}
	due, err := r.store.Due(ctx, sweepSize)
	if err != nil {
		return wait, err
	}
	var opsErr, outboxErr error
	if due.Operations {
		opsErr = r.dispatchOperations(ctx)
	}
	othersErr := r.heedOthers(ctx)
	runnable, runnableErr := r.runnable(ctx)
	trees := slices.Concat(runnable, due.Expired)
	slices.Sort(trees)
	treesErr := eachTree(slices.Compact(trees), func(id thread.ID) error { return r.do(ctx, store.Target{Thread: id}, r.expire) })
	var sent int
	if due.Outbox {
		sent, outboxErr = r.relayOutbox(ctx)
	}
	err = cmp.Or(opsErr, othersErr, runnableErr, treesErr, outboxErr)
	if err == nil && max(len(runnable), len(due.Expired), sent) == sweepSize {
		return 0, nil
	}
	return min(cmp.Or(due.Next, wait), wait), err
}

func (r *Runner) runnable(ctx context.Context) ([]thread.ID, error) {
	r.mu.Lock()
	room := r.room()
	r.mu.Unlock()
	if room == 0 || !r.term.Load().valid() {
		return nil, nil
	}
	return r.store.Runnable(ctx, min(room, sweepSize), r.has)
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

// recoverAtStart takes over from the nodes before this one. If it is alone, the
// runtime as a whole has restarted. A tree that cannot be recovered never stops
// the start: a damaged one is reported and left alone, and one that met a
// failing store is tried again in the background.
func (r *Runner) recoverAtStart(ctx context.Context, alone bool) error {
	if !alone {
		return nil
	}
	if r.cluster != nil {
		if err := r.cluster.Reap(ctx); err != nil {
			return err
		}
	}
	orphans, err := r.store.Orphans(ctx, r.cfg.OnRestart)
	if err != nil {
		return err
	}
	return eachTree(orphans.Trees, func(id thread.ID) error {
		if r.recoverTree(ctx, id, orphans.Dead) != nil {
			r.spawn(func() {
				if err := r.persist(r.draining, func() error { return r.recoverTree(r.draining, id, orphans.Dead) }); err != nil {
					r.cfg.Log.Error("a thread could not be recovered", "thread", id, "error", err)
				}
			})
		}
		return ctx.Err()
	})
}

func (r *Runner) recoverTree(ctx context.Context, id thread.ID, dead []decide.NodeID) error {
	err := r.do(ctx, store.Target{Thread: id}, func(tx *decide.Tx) error {
		tx.Recover(decide.Recovery{Dead: dead, OnRestart: r.cfg.OnRestart})
		return nil
	})
	if err == nil {
		r.cfg.Log.Info("recovered unfinished work", "thread", id)
	}
	return err
}

func (r *Runner) dispatchOperations(ctx context.Context) error {
	ops, err := r.store.Operations(ctx, store.OperationFilter{Claimable: true}, store.Page{Limit: sweepSize})
	for _, op := range ops.Values {
		r.startDispatch(op)
	}
	return err
}
