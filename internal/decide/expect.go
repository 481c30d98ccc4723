package decide

import (
	"slices"

	"github.com/holdfast-runtime/holdfast/thread"
)

// CheckExpected refuses an act on a thread that is no longer as its caller saw it. The status is that of the
// turn which the act is about.
func CheckExpected(seen *thread.Expect, th thread.Thread, status thread.Status) error {
	changed := func(format string, args ...any) error {
		return thread.Errorf(thread.CodePreconditionFailed, "the thread has changed since you saw it: "+format, args...)
	}
	switch {
	case seen == nil:
	case seen.LatestTurnID != nil && *seen.LatestTurnID != th.LatestTurnID:
		return changed("its latest turn is %q", th.LatestTurnID)
	case seen.Status != "" && seen.Status != status:
		return changed("the turn's status is %q, not %.80q", status, seen.Status)
	case seen.Mode != "" && seen.Mode != th.Mode:
		return changed("its mode is %s", th.Mode)
	case seen.Posture != "" && seen.Posture != th.Posture:
		return changed("its posture is %s", th.Posture)
	case seen.Rules != nil && !slices.Equal(seen.Rules, th.Rules):
		return changed("it has other rules")
	case seen.Granted != nil && !sameNeeds(*seen.Granted, th.Granted):
		return changed("it has other grants")
	}
	return nil
}

func sameNeeds(a, b thread.Needs) bool {
	return slices.Equal(a.Env, b.Env) && slices.Equal(a.Paths, b.Paths) && slices.Equal(a.Hosts, b.Hosts)
}

// Check is [CheckExpected] for an act on the whole thread.
func (th *Thread) Check(seen *thread.Expect) error {
	return CheckExpected(seen, th.Thread, th.LatestStatus)
}

// Check is [Thread.Check] for the thread that a command addresses.
func (tx *Tx) Check(id thread.ID, seen *thread.Expect) error { return tx.tree.Threads[id].Check(seen) }

// CheckWait refuses an act on a wait that is over. A turn that is not live is left for the act to refuse.
func (tx *Tx) CheckWait(id thread.TurnID, seen thread.WaitExpect) error {
	turn := tx.liveTurn(id)
	if turn == nil || seen == (thread.WaitExpect{}) {
		return nil
	}
	for _, wait := range tx.waitingFor(turn, thread.PhaseWaiting) {
		if (seen.Kind == "" || seen.Kind == wait.Kind) && (seen.Since.IsZero() || seen.Since.Equal(wait.Since)) {
			return nil
		}
	}
	return thread.Errorf(thread.CodePreconditionFailed, "the turn no longer waits for that, so nothing was done")
}

// StopAsked is a caller's [Tx.Stop]. A queued turn ends at once, and its prompt goes back to the caller.
func (tx *Tx) StopAsked(id thread.TurnID, status thread.Status, stop thread.Stop) (done thread.Stopped, err error) {
	target := tx.liveTurn(id)
	if target == nil {
		return done, ErrNotLive
	}
	if err := CheckExpected(stop.Expect, tx.tree.Threads[target.ThreadID].Thread, target.Status); err != nil {
		return done, err
	}
	if target.Status != thread.Queued {
		if done.Turn, _, err = tx.Stop(id, status); err != nil {
			return done, err
		}
	}
	for _, turn := range slices.Clone(tx.tree.Turns) {
		switch {
		case turn.Status != thread.Queued || turn.ThreadID != target.ThreadID:
		case turn == target:
			err = tx.withdraw(turn, status, &done)
		case stop.WithdrawQueued:
			err = tx.withdraw(turn, thread.Canceled, &done)
		}
		if err != nil {
			return done, err
		}
	}
	if target.Status.Settled() {
		done.Turn = target.public()
	}
	return done, nil
}

func (tx *Tx) withdraw(turn *Turn, status thread.Status, done *thread.Stopped) error {
	done.Withdrawn = append(done.Withdrawn,
		thread.Withdrawn{TurnID: turn.ID, Prompt: turn.Prompt, Images: turn.Images, Files: turn.Files})
	_, op, err := tx.Stop(turn.ID, status)
	tx.Deliver(op)
	return err
}
