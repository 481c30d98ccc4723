package decide

import (
	"slices"

	"github.com/holdfast-runtime/holdfast/internal/base/lists"
	"github.com/holdfast-runtime/holdfast/thread"
)

// Erase deletes the tree if nothing of it is at work. Otherwise it orders all of that to stop, and must be repeated.
func (tx *Tx) Erase() error {
	if len(tx.tree.Turns)+len(tx.tree.Operations) == 0 && !slices.ContainsFunc(tx.tree.Jobs, (*Job).Running) {
		return tx.DeleteThread(tx.tree.Root)
	}
	tx.stopJobs(func(*Job) bool { return true })
	for _, turn := range lists.Filter(tx.tree.Turns, func(t *Turn) bool { return t.Parent == "" && t.Stop == "" }) {
		stopping, op, err := tx.Stop(turn.ID, thread.Canceled)
		if err != nil {
			return err
		} else if stopping.Status == thread.Queued {
			tx.Deliver(op)
		}
	}
	return nil
}
