package decide

import (
	"cmp"
	"errors"
	"slices"

	"github.com/holdfast-runtime/holdfast/internal/base/lists"
	"github.com/holdfast-runtime/holdfast/thread"
)

const restartMessage = "Interrupted by process restart"

var (
	// ErrFenced refuses a write under a claim or lease that is no longer held.
	ErrFenced = errors.New("this node no longer owns the work")
	// ErrStopping refuses new work in a turn that is being stopped.
	ErrStopping = errors.New("root turn cancellation started")
)

// Claim is the right to run a turn, until it parks, ends or is taken away.
type Claim struct {
	Thread thread.ID
	Turn   thread.TurnID
	Epoch  int64
}

// Settings returns the root thread, whose workspace and tools the whole tree uses.
func (tx *Tx) Settings() thread.Thread { return tx.root().Thread }

// Idle reports whether the tree has no turn that a node could claim.
func (tx *Tx) Idle() bool { return !slices.ContainsFunc(tx.tree.Turns, tx.claimable) }

func (tx *Tx) claimable(turn *Turn) bool {
	return !tx.partial && turn.Status == thread.InProgress && tx.phase(turn) == thread.PhaseQueued
}

// ClaimRunnable gives node up to limit of the tree's turns that can go on.
func (tx *Tx) ClaimRunnable(node NodeID, limit int) {
	for tx.Seat(); len(tx.changes.Claimed) < limit && !tx.Idle(); tx.Seat() {
		turn := lists.Find(tx.tree.Turns, tx.claimable)
		// Only a turn whose check was cut off gets here with its model finished.
		if tx.finishIfDone(turn); turn.Status.Settled() || tx.stopIfSpent(turn) {
			continue
		}
		turn.Owner, turn.Key = node, tx.ownKey(turn.serving())
		turn.Epoch++
		tx.saveTurn(turn)
		if turn.Orphaned {
			turn.Orphaned, turn.Phase, turn.WaitingFor = false, thread.PhaseRunning, nil
			tx.emitTurn(turn, thread.TurnResumed, turn.Crashes > 0)
		}
		if turn.Host != "" && turn.Host != node && tx.Kept != nil && tx.Kept(turn.ID) {
			turn.Host = node
		} else if turn.Host != "" && turn.Host != node {
			turn.Host, turn.Moved = "", true
		}
		// An external agent takes the transcript's last message for the turn's prompt.
		if !turn.attached() {
			tx.readNews(turn)
		}
		tx.noteModelCall(turn)
		tx.changes.Claimed = append(tx.changes.Claimed, tx.view(turn))
	}
}

// disown takes a turn from an engine that has gone, and closes what only that
// engine could have finished. In a stopping turn this is the stop's
// confirmation, and the stop closes the items.
func (tx *Tx) disown(turn *Turn) {
	turn.Owner, turn.Left = "", false
	tx.saveTurn(turn)
	tx.cutOffModelCall(turn)
	if turn.Stop != "" {
		return
	}
	if turn.attached() {
		tx.settle(turn, restartEnding)
		return
	}
	// A reply that was being continued begins again, and needs all its tries again.
	turn.Orphaned, turn.Setbacks = true, nil
	tx.supersede(turn, restartMessage)
	for _, item := range tx.openItems(turn) {
		if item.Stage == StageRunning && item.Repeatable && !item.hasRun() {
			// An approval counts only with what it showed, so this grants nothing new.
			item.Stage = StageApproved
			tx.saveItem(item)
		} else if item.Kind == thread.KindCompaction || item.Stage == StageRunning {
			tx.abandon(turn, item, thread.Interrupted, restartMessage)
		}
	}
}

// Recovery describes what a node knows of the nodes before it.
type Recovery struct {
	// Dead lists nodes that are gone, with every process that they started but for those of Adopted.
	Dead []NodeID
	// Adopted lists the calls whose commands the node Heir has taken over.
	Adopted []thread.ItemID
	Heir    NodeID
	// Former, if set, is the id under which the caller's own node lost its lease.
	// Its processes are gone too, but nothing crashed and nothing restarted.
	Former NodeID
	// OnRestart is the policy of threads that have none.
	OnRestart thread.RestartPolicy
	// Restarted says that the runtime as a whole has, so the policy also reaches
	// turns that no node held.
	Restarted bool
}

// Recover returns the work of dead nodes to the ordinary queue, or ends it.
// Applied again, it changes nothing.
func (tx *Tx) Recover(r Recovery) {
	for _, op := range tx.tree.Operations {
		if slices.Contains(r.Dead, op.Owner) || r.Former != "" && op.Owner == r.Former {
			tx.requeue(op, tx.now)
		}
	}
	for _, turn := range lists.Filter(tx.tree.Turns, func(t *Turn) bool {
		return r.Former != "" && t.Owner == r.Former
	}) {
		tx.unconfirm(turn)
		tx.disown(turn)
	}
	for _, turn := range lists.Filter(tx.tree.Turns, func(t *Turn) bool { return slices.Contains(r.Dead, t.Owner) }) {
		if !turn.Left {
			turn.Crashes++
		}
		tx.forgetDowntime(turn)
		// A death confirms a stop, also for a child that its parent ends below.
		if turn.Stop != "" {
			tx.unconfirm(turn)
			tx.disown(turn)
		}
	}
	for _, turn := range tx.recoveryOrder() {
		if !turn.Status.Settled() && turn.Stop == "" {
			tx.recoverTurn(turn, r)
		}
	}
}

// recoveryOrder keeps one turn's end from moving on another that must end too.
// Queued turns go first, or the active turn's end would start them, and parents
// before children, whose ends would finish the calls that wait for them.
func (tx *Tx) recoveryOrder() []*Turn {
	turns := tx.queue(tx.tree.Root)
	if root := tx.activeTurn(tx.tree.Root); root != nil {
		active := tx.subtree(root)
		slices.Reverse(active)
		turns = append(turns, active...)
	}
	return turns
}

func (tx *Tx) recoverTurn(turn *Turn, r Recovery) {
	crashed := slices.Contains(r.Dead, turn.Owner)
	if !crashed && (turn.Owner != "" || !r.Restarted) {
		return
	}
	switch left := turn.Left; {
	case cmp.Or(turn.OnRestart, r.OnRestart) == thread.RestartInterrupt || turn.Crashes >= maxCrashes:
		tx.settle(turn, restartEnding)
	case !crashed:
	case tx.adopted(turn, r):
		tx.handOver(turn, r.Heir)
	default:
		if tx.disown(turn); !left && turn.Crashes >= suspectCrashes {
			tx.holdBack(turn)
		}
	}
}

// InterruptBackup ends every turn of a tree in a backup. The original goes on,
// so any open call may have run by the time that the copy is used.
func (tx *Tx) InterruptBackup() {
	for _, item := range tx.tree.Items {
		if item.Stage != "" {
			item.Stage = StageRunning
		}
	}
	recovery := Recovery{Restarted: true}
	for _, turn := range tx.tree.Turns {
		turn.OnRestart = thread.RestartInterrupt
		if turn.Owner != "" {
			recovery.Dead = append(recovery.Dead, turn.Owner)
		}
	}
	tx.Recover(recovery)
}
