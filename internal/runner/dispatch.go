package runner

import (
	"errors"
	"fmt"
	"time"

	"github.com/holdfast-runtime/holdfast/internal/crashpoint"
	"github.com/holdfast-runtime/holdfast/internal/decide"
	"github.com/holdfast-runtime/holdfast/thread"
)

const (
	maxDispatching = 1024
	// maxAttempts gives up on an answer whose delivery fails, or kills the
	// process, every time.
	maxAttempts = 5
)

// deliver takes an operation through its lease and its completion in the
// caller's transaction. That suits an order which needs no running engine: an
// answer, which the built-in engine reads from the store, or the stop of a
// turn that has not started.
func (r *Runner) deliver(tx *decide.Tx, id thread.OperationID) error {
	lease, err := tx.Lease(id, r.node, r.cfg.LeaseTTL)
	if err == nil {
		_, err = tx.Complete(lease)
	}
	return err
}

func (r *Runner) startDispatch(op thread.Operation) {
	r.mu.Lock()
	busy := r.dispatching[op.ID] || len(r.dispatching) >= maxDispatching
	if !busy {
		r.dispatching[op.ID] = true
	}
	r.mu.Unlock()
	if busy {
		return
	}
	r.spawn(func() {
		err := r.dispatch(op)
		if err != nil && !errors.Is(err, decide.ErrNotClaimable) && !errors.Is(err, decide.ErrFenced) {
			r.cfg.Log.Error("an operation could not be delivered", "id", op.ID, "error", err)
		}
		r.mu.Lock()
		defer r.mu.Unlock()
		delete(r.dispatching, op.ID)
	})
}

// dispatch delivers an operation from the ledger. For a stop, the commit that
// prepared it has already canceled the runs, and this waits for them.
func (r *Runner) dispatch(op thread.Operation) error {
	var lease decide.Lease
	err := r.insist(op.ThreadID, func(tx *decide.Tx) (err error) {
		lease, err = tx.Lease(op.ID, r.node, max(r.cfg.LeaseTTL, 2*stopTime))
		return err
	})
	if err != nil {
		return err
	}
	if lease.Kind == thread.OperationStop {
		crashpoint.Reach(crashpoint.StopLeased)
		r.quiesce(lease.Targets)
	}
	err = r.insist(op.ThreadID, func(tx *decide.Tx) error {
		if lease.Attempt > maxAttempts {
			return tx.GiveUp(lease, fmt.Sprintf("%d attempts failed. %s", lease.Attempt-1, lease.Error))
		}
		_, err := tx.Complete(lease)
		return err
	})
	if err == nil || errors.Is(err, decide.ErrFenced) {
		return err
	}
	return errors.Join(err, r.insist(op.ThreadID, func(tx *decide.Tx) error {
		return tx.Release(lease, err.Error(), time.Duration(lease.Attempt)*time.Second)
	}))
}
