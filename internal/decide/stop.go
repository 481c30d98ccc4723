package decide

import "github.com/holdfast-runtime/holdfast/thread"

// Stop prepares the end of a turn and all its descendants, with status
// [thread.Interrupted] or [thread.Canceled]. From here on that is their
// outcome: their requests are closed and they can begin nothing new. A second
// stop of the same turn returns the first.
func (tx *Tx) Stop(id thread.TurnID, status thread.Status) (thread.Turn, thread.OperationID, error) {
	if status != thread.Interrupted && status != thread.Canceled {
		return thread.Turn{}, "", invalid("a stop cannot end a turn as %.80q", status)
	}
	target := tx.liveTurn(id)
	if target == nil {
		return thread.Turn{}, "", ErrNotLive
	}
	for _, turn := range tx.subtree(target) {
		if turn.Stop != "" {
			continue
		}
		turn.Stop = status
		tx.emit(turn.ThreadID, turn, nil, thread.TurnInterruptRequested,
			&thread.ControlPayload{ThreadID: turn.ThreadID, TurnID: turn.ID})
		tx.closeRequests(turn, false)
		tx.publishPhase(turn)
	}
	return target.public(), tx.prepare(thread.OperationStop, target, "").ID, nil
}

// Turn returns a turn that is live, or that this transaction has ended.
func (tx *Tx) Turn(id thread.TurnID) (thread.Turn, error) {
	turn := tx.liveTurn(id)
	if turn == nil {
		turn = find(tx.changes.Turns, func(t *Turn) bool { return t.ID == id })
	}
	if turn == nil {
		return thread.Turn{}, ErrNotLive
	}
	public := turn.public()
	if !turn.Status.Settled() {
		public.Phase = tx.phase(turn)
	}
	return public, nil
}

func (tx *Tx) stopTargets(op *Operation) []*Turn {
	if turn := tx.liveTurn(op.TurnID); turn != nil && op.Kind == thread.OperationStop {
		return tx.subtree(turn)
	}
	return nil
}

// stopEnding is how a stopping turn ends now. An engine confirms a stop by
// giving up its turn; a turn that is still owned was not confirmed in time, and
// is never called canceled.
func stopEnding(turn *Turn) ending {
	if turn.Owner != "" {
		return ending{status: thread.Interrupted}
	}
	return ending{status: turn.Stop}
}

// completeStop settles what is left of a stop's subtree.
func (tx *Tx) completeStop(op *Operation) thread.OperationResult {
	targets := tx.stopTargets(op)
	if len(targets) == 0 {
		return thread.ResultSuperseded
	}
	root := tx.rootTurn(targets[0])
	waiting := root.Stop == "" && tx.blocked(root)
	for _, turn := range targets {
		tx.settle(turn, stopEnding(turn))
		op.SettledTargets = append(op.SettledTargets, turn.ID)
	}
	if waiting && (root.Status.Settled() || !tx.blocked(root)) {
		op.ReconciledRoot = root.ID
	}
	return thread.ResultApplied
}
