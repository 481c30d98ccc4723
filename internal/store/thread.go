package store

import (
	"cmp"
	"context"
	"math"
	"slices"

	"github.com/holdfast-runtime/holdfast/internal/decide"
	"github.com/holdfast-runtime/holdfast/internal/store/db"
	"github.com/holdfast-runtime/holdfast/thread"
)

// Thread reads a thread, and fails if there is none.
func (tx Tx) Thread(id thread.ID) *decide.Thread {
	var data []byte
	var last thread.Seq
	if !tx.Query(`SELECT record, (SELECT coalesce(max(seq), 0) FROM events WHERE thread_id = $1)
		FROM threads WHERE id = $1`, id).Scan(&data, &last) {
		tx.Fail(decide.NotFound("thread", id))
		return new(decide.Thread)
	}
	th := tx.DecodeThread(id, data)
	th.LastSeq = last
	return th
}

// Thread returns a thread.
func (s *Store) Thread(ctx context.Context, id thread.ID) (*decide.Thread, error) {
	th, err := Glance(ctx, s, func(tx Tx) *decide.Thread { return tx.Thread(id) })
	if kept, _ := s.images.get(id); err == nil && kept.latest != nil && kept.latest.thread(id).seq < th.LastSeq {
		s.Forget(id)
	}
	return th, err
}

// LastThread is [Store.Thread] for checks that a write repeats. On SQLite, which has no other node, that is the
// thread as this one last wrote it.
func (s *Store) LastThread(ctx context.Context, id thread.ID) (*decide.Thread, error) {
	kept, _ := s.images.get(id)
	if r := kept.committed.thread(id); r != nil && s.local != nil {
		tx := Tx{new(db.Tx)} // It only decodes.
		return tx.liveThread(r), tx.Err()
	}
	return s.Thread(ctx, id)
}

// Working returns the last Seq of a root thread, if as of that event one of its turns had not ended and nothing
// was asked of anyone. It goes by the image of a tree that runs, and returns zero without one.
func (s *Store) Working(id thread.ID, turn thread.TurnID) thread.Seq {
	kept, _ := s.images.get(id)
	im := kept.committed
	if live := im.find(&liveRow{kind: turnRow, id: string(turn)}); live == nil || live.thread != id || !im.running ||
		slices.ContainsFunc(im.rows, func(r *liveRow) bool { return r.kind == requestRow }) {
		return 0
	}
	return im.thread(id).seq
}

// TurnState is a turn and what a caller who waits on it must know.
type TurnState struct {
	thread.Turn
	// Asking says that the turn, or on a root any turn below it, has a pending request.
	Asking bool
	// LastSeq is its thread's.
	LastSeq thread.Seq
}

// Turn returns a turn of a thread.
func (s *Store) Turn(ctx context.Context, id thread.ID, turnID thread.TurnID) (TurnState, error) {
	// One that is not the thread's own is shared with its source, and has ended.
	state, err := Glance(ctx, s, func(tx Tx) (state TurnState) {
		r := row{thread: id}
		if tx.Query(`SELECT seq, record, `+earlierItems+`, (SELECT max(seq) FROM events WHERE thread_id = $1),
				EXISTS (SELECT 1 FROM requests WHERE live_root = turns.live_root AND pending_at + 0 IS NOT NULL
					AND $1 IN (live_root, thread_id))
			FROM turns WHERE id = $2 AND thread_id = $1 AND EXISTS (SELECT 1 FROM threads WHERE id = $1)`, id, turnID,
		).Scan(&r.seq, &r.data, &r.text, &state.LastSeq, &state.Asking) {
			state.Turn = decodeTurn(tx, r).Turn
		}
		state.Asking = state.Asking && state.Status == thread.InProgress
		return state
	})
	if state.ID != "" || err != nil {
		return state, err
	}
	return Read(ctx, s, func(tx Tx) TurnState {
		last := tx.Thread(id).LastSeq
		turn, _ := tx.findTurn(tx.Spans(id), turnID)
		turn.ThreadID = id
		return TurnState{Turn: turn.Turn, LastSeq: last}
	})
}

// Request returns a request in any state, or nil if there is none.
func (s *Store) Request(ctx context.Context, id thread.RequestID) (*decide.Request, error) {
	return Read(ctx, s, func(tx Tx) (request *decide.Request) {
		tx.Query(`SELECT record FROM requests WHERE id = $1`, id).Decode(&request, "request %s", id)
		return request
	})
}

// Window picks the turns of a snapshot. The zero Window picks all.
type Window struct {
	Turns  int           `query:"turns" minimum:"1" maximum:"1000000" doc:"Only the newest so many turns."`
	Before thread.TurnID `query:"before" doc:"Only the turns before this one."`
	Items  int           `query:"items" minimum:"1" maximum:"1000000" doc:"Only the newest so many of their items."`
}

// Snapshot returns one consistent cut of a thread.
func (s *Store) Snapshot(ctx context.Context, id thread.ID, window Window) (thread.Snapshot, error) {
	return Read(ctx, s, func(tx Tx) thread.Snapshot {
		th := tx.Thread(id)
		snapshot := thread.Snapshot{
			Thread: th.Thread, LatestSeq: th.LastSeq, Turns: []thread.Turn{}, Items: []thread.Item{},
			Children: []thread.Child{}, PendingApprovals: []thread.Approval{},
			PendingUserInputs: []thread.UserInput{}, PendingToolCalls: []thread.ClientCall{},
		}
		tx.addHistory(&snapshot, window)
		tx.addPending(&snapshot, th.Root())
		for _, child := range tx.children(id) {
			snapshot.Children = append(snapshot.Children, thread.Child{ThreadID: child.ID, Status: child.LatestStatus})
		}
		return snapshot
	})
}

func (tx Tx) addHistory(snapshot *thread.Snapshot, window Window) {
	id := snapshot.Thread.ID
	spans := tx.Spans(id)
	if window.Before != "" {
		_, spans = tx.findTurn(spans, window.Before)
	}
	// Both have a part for each span, newest first.
	var turns [][]*decide.Turn
	var items [][]thread.Item
	turnsLeft, itemsLeft := cmp.Or(window.Turns, math.MaxInt32), cmp.Or(window.Items, math.MaxInt32)
	for i := 0; i < len(spans) && turnsLeft > 0; i++ {
		turns = append(turns, bulk(tx, decodeTurn, turnRows+lastTurns, spans[i].Thread, spans[i].LastTurn, turnsLeft))
		slices.Reverse(turns[i])
		items = append(items, tx.newestItems(turns[i], itemsLeft))
		turnsLeft, itemsLeft = turnsLeft-len(turns[i]), itemsLeft-len(items[i])
	}
	for i := range slices.Backward(turns) {
		snapshot.Items = append(snapshot.Items, items[i]...)
		snapshot.Turns = slices.Grow(snapshot.Turns, len(turns[i]))
		for _, turn := range turns[i] {
			turn.ThreadID = id
			snapshot.Turns = append(snapshot.Turns, turn.Turn)
		}
	}
}

// newestItems returns the last items of consecutive turns. It passes over the rest in the index, so one turn of
// thousands of items opens as fast as a short one.
func (tx Tx) newestItems(turns []*decide.Turn, limit int) []thread.Item {
	if len(turns) == 0 || limit == 0 {
		return nil
	}
	var ids []thread.ItemID
	for _, turn := range turns {
		ids = append(ids, turn.ItemIDs...)
	}
	id, after := turns[0].ThreadID, turns[0].Seq
	if skip := len(ids) - limit; skip > 0 {
		// An earlier turn's items can only make this start too early, which does no harm.
		ids, after = ids[skip:], db.Value[thread.Seq](tx.Tx,
			`SELECT seq FROM items WHERE thread_id = $1 AND seq > $2 ORDER BY seq LIMIT 1 OFFSET $3`, id, after, skip-1)
	}
	return tx.Items(id, after, ids)
}

// addPending adds the thread's own requests, and on a root those of its whole tree.
func (tx Tx) addPending(snapshot *thread.Snapshot, root thread.ID) {
	for r := range rows(tx, decodeRequest, `SELECT thread_id, 0, record, NULL FROM requests
		WHERE live_root = $1 AND pending_at IS NOT NULL AND $2 IN (live_root, thread_id)
		ORDER BY pending_at + 0, item_seq`, root, snapshot.Thread.ID) {
		switch {
		case r.ApprovalAsk != nil:
			snapshot.PendingApprovals = append(snapshot.PendingApprovals, r.Approval())
		case r.UserInputAsk != nil:
			snapshot.PendingUserInputs = append(snapshot.PendingUserInputs, r.UserInput())
		case r.ClientCallAsk != nil:
			snapshot.PendingToolCalls = append(snapshot.PendingToolCalls, r.ClientCall())
		case r.LimitAsk == nil: // A limit shows in its turn.
			tx.Fail(db.Unreadable(db.ErrMissing, "request %s", r.ID))
		}
	}
}

// children lists a thread's children, oldest first.
func (tx Tx) children(id thread.ID) []*decide.Thread {
	children := all(rows(tx, decodeThread, `SELECT id, 0, record, NULL FROM threads WHERE parent_id = $1`, id))
	slices.SortFunc(children, func(a, b *decide.Thread) int {
		return cmp.Or(a.CreatedAt.Compare(b.CreatedAt), cmp.Compare(a.Rank, b.Rank))
	})
	return children
}
