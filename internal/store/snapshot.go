package store

import (
	"cmp"
	"context"
	"slices"

	"github.com/holdfast-runtime/holdfast/internal/decide"
	"github.com/holdfast-runtime/holdfast/thread"
)

// Window picks the turns of a snapshot. The zero Window picks all.
type Window struct {
	// Turns keeps only so many of the newest.
	Turns int
	// Before leaves out this turn and all after it.
	Before thread.TurnID
}

// Snapshot returns one consistent cut of a thread.
func (s *Store) Snapshot(ctx context.Context, id thread.ID, window Window) (thread.Snapshot, error) {
	return read(ctx, s, func(c *conn) (thread.Snapshot, error) {
		th, err := c.thread(id)
		if err != nil {
			return thread.Snapshot{}, err
		}
		snapshot := thread.Snapshot{
			Thread: th.Thread, LatestSeq: th.LastSeq, Turns: []thread.Turn{}, Items: []thread.Item{}, Children: []thread.Child{},
			PendingApprovals: []thread.Approval{}, PendingUserInputs: []thread.UserInput{}, PendingToolCalls: []thread.ClientCall{},
		}
		first, err := c.addTurns(&snapshot, window)
		if err == nil {
			err = cmp.Or(c.addItems(&snapshot, first), c.addPending(&snapshot, th.Root()), c.addChildren(&snapshot))
		}
		return snapshot, err
	})
}

// addTurns returns the seq of the first turn that it added.
func (c *conn) addTurns(snapshot *thread.Snapshot, window Window) (first thread.Seq, err error) {
	id, before := snapshot.Thread.ID, decide.MaxSeq+1
	if window.Before != "" {
		turn, err := c.turn(id, window.Before)
		if err != nil {
			return 0, err
		}
		before = turn.Seq
	}
	var data []byte
	err = c.each(`SELECT seq, record FROM turns WHERE thread_id = $1 AND seq < $2 ORDER BY seq DESC LIMIT $3`,
		[]any{string(id), int64(before), cmp.Or(int64(window.Turns), int64(decide.MaxSeq))}, []any{&first, &data}, func() error {
			turn, err := decodeTurn(id, first, data)
			snapshot.Turns = append(snapshot.Turns, turn.Turn)
			return err
		})
	slices.Reverse(snapshot.Turns)
	return first, err
}

// addItems adds the items of the snapshot's turns. Turns run in order, so
// start order is also turn order.
func (c *conn) addItems(snapshot *thread.Snapshot, after thread.Seq) error {
	id, wanted, missing := snapshot.Thread.ID, map[thread.TurnID]bool{}, 0
	for _, turn := range snapshot.Turns {
		wanted[turn.ID] = true
		missing += len(turn.ItemIDs)
	}
	var data, detail []byte
	open := map[thread.Seq]int{}
	// A second read is needed only if the first turn was queued behind another's items.
	for seq := after; missing > 0; after = seq {
		err := c.each(`SELECT seq, record, detail FROM items WHERE thread_id = $1 AND seq > $2 ORDER BY seq LIMIT $3`,
			[]any{string(id), int64(after), max(missing, ReplayBatch)}, []any{&seq, &data, &detail}, func() error {
				item, err := decodeItem(id, seq, data, detail)
				if err != nil || !wanted[item.TurnID] {
					return err
				}
				if !item.Status.Settled() {
					open[seq] = len(snapshot.Items)
				}
				snapshot.Items = append(snapshot.Items, item.Public())
				if missing--; missing == 0 {
					return errStop
				}
				return nil
			})
		if err != nil || seq == after {
			return cmp.Or(err, unreadable(errMissing, "an item of thread %s", id))
		}
	}
	for seq, i := range open {
		deltas, err := c.deltas(itemKey{id, seq})
		if err != nil {
			return err
		}
		snapshot.Items[i].Detail = joinDeltas(deltas)
	}
	return nil
}

// addPending adds the thread's own requests, and on a root those of its whole tree.
func (c *conn) addPending(snapshot *thread.Snapshot, root thread.ID) error {
	requests, err := records[decide.Request](c, "a request of thread "+string(root), `
		SELECT record FROM requests WHERE live_root = $1 AND pending_at IS NOT NULL AND $2 IN (live_root, thread_id)
		ORDER BY pending_at + 0, item_seq`, string(root), string(snapshot.Thread.ID))
	for _, r := range requests {
		switch {
		case r.ApprovalAsk != nil:
			snapshot.PendingApprovals = append(snapshot.PendingApprovals, r.Approval())
		case r.UserInputAsk != nil:
			snapshot.PendingUserInputs = append(snapshot.PendingUserInputs, r.UserInput())
		case r.ClientCallAsk != nil:
			snapshot.PendingToolCalls = append(snapshot.PendingToolCalls, r.ClientCall())
		default:
			return cmp.Or(err, unreadable(errMissing, "request %s", r.ID))
		}
	}
	return err
}

func (c *conn) addChildren(snapshot *thread.Snapshot) error {
	id := string(snapshot.Thread.ID)
	children, err := records[decide.Thread](c, "a child of thread "+id, `SELECT record FROM threads WHERE parent_id = $1`, id)
	slices.SortStableFunc(children, func(a, b *decide.Thread) int { return a.CreatedAt.Compare(b.CreatedAt) })
	for _, child := range children {
		snapshot.Children = append(snapshot.Children, thread.Child{ThreadID: child.ID, Status: child.LatestStatus})
	}
	return err
}
