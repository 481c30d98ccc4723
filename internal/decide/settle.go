package decide

import (
	"cmp"
	"slices"

	"github.com/holdfast-runtime/holdfast/internal/base/lists"
	"github.com/holdfast-runtime/holdfast/thread"
)

// ending says how a turn ends.
type ending struct {
	status thread.Status
	// message and code are the turn's error, if it has one.
	message   string
	code      thread.Code
	recovered bool
}

// reason is what the turn's unfinished items are closed with.
func (e ending) reason() string {
	switch {
	case e.code == thread.CodeRestart:
		return e.message
	case e.status == thread.Completed:
		return "The turn ended"
	case e.status == thread.Failed:
		return "The turn failed"
	}
	return "The turn was " + string(e.status)
}

// settle is the only way that a turn ends. It ends all that hangs on the turn
// first, so that turn.completed is the turn's last event.
func (tx *Tx) settle(turn *Turn, end ending) {
	// Marked as stopping, the turn is not moved on by its children's endings.
	turn.Stop = end.status
	tx.cutOffModelCall(turn)
	for _, child := range tx.children(turn) {
		tx.settle(child, end.forChild(child))
	}
	tx.closeRequests(turn, end.recovered)
	tx.deliverAnswers(turn)
	partial := tx.streaming(turn, thread.KindAgentMessage)
	for _, item := range tx.openItems(turn) {
		tx.abandon(turn, item, end.status, end.reason())
	}
	tx.closeHistory(turn, end, partial)
	if end.status == thread.Failed {
		tx.addWhole(turn, thread.KindError, end.message)
	}

	wasActive, progress := turn.Status == thread.InProgress, turn.Progress
	turn.Status, turn.Phase, turn.EndedAt = end.status, thread.PhaseSettled, tx.now
	turn.Error, turn.ErrorCode, turn.WaitingFor = end.message, end.code, nil
	tx.closeBill(turn, wasActive)
	if wasActive {
		turn.DurationMS = new(max(0, tx.now.Sub(turn.StartedAt).Milliseconds()))
		tx.noteTurn(turn)
	}
	tx.notifyOfEnd(turn)
	tx.keepOwn(turn)
	turn.Progress, turn.Prompt = Progress{}, ""
	remove(&tx.tree.Turns, turn)
	tx.saveTurn(turn)
	tx.emitTurn(turn, thread.TurnCompleted, end.recovered)

	if progress.Parent != "" {
		tx.reportToParent(tx.liveTurn(progress.Parent), turn, progress.LastWord)
	} else if queue := tx.queue(turn.ThreadID); wasActive && len(queue) > 0 {
		tx.activate(queue[0])
	} else if wasActive && !end.recovered {
		tx.startUnread()
	}
}

// forChild is how a child ends when its parent ends this way.
func (e ending) forChild(child *Turn) ending {
	switch {
	case child.Stop != "":
		return stopEnding(child)
	case e.status == thread.Failed:
		return ending{status: thread.Canceled}
	}
	return e
}

func (tx *Tx) fail(turn *Turn, code thread.Code, message string) {
	tx.settle(turn, ending{status: thread.Failed, code: cmp.Or(code, thread.CodeInternal), message: message})
}

// finishIfDone completes a turn whose model has finished, unless a child is
// still at work or there is news for the model.
func (tx *Tx) finishIfDone(turn *Turn) {
	if !turn.ModelDone || turn.Stop != "" || len(tx.children(turn)) > 0 {
		return
	}
	if tx.readNews(turn); turn.ModelDone && !turn.awaitsHooks() && tx.checked(turn) && tx.acceptOutput(turn) {
		tx.settle(turn, ending{status: thread.Completed})
	} else if turn.Moved && !turn.Status.Settled() {
		tx.readNews(turn) // The model may have been given more to do.
	}
}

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
	tx.stopJobs(func(job *Job) bool { return slices.Contains(job.Turns, id) })
	return target.public(), tx.prepare(thread.OperationStop, target, "").ID, nil
}

// Turn returns a turn that is live, or that this transaction has ended.
func (tx *Tx) Turn(id thread.TurnID) (thread.Turn, error) {
	turn := tx.liveTurn(id)
	if turn == nil {
		turn = lists.Find(tx.changes.Turns, func(t *Turn) bool { return t.ID == id })
	}
	if turn == nil {
		return thread.Turn{}, ErrNotLive
	}
	public := turn.public()
	if !turn.Status.Settled() {
		public.Phase = tx.phase(turn)
		public.WaitingFor = tx.waitingFor(turn, public.Phase)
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
