package store

import (
	"context"
	"time"

	"github.com/holdfast-runtime/holdfast/internal/decide"
	"github.com/holdfast-runtime/holdfast/internal/store/db"
	"github.com/holdfast-runtime/holdfast/thread"
)

// notTombstone picks the events other than the one that a deleted thread leaves.
const notTombstone = `name <> '` + string(thread.ThreadDeleted) + `'`

// Unchanged lists some idle root threads that have not changed for so long, and that no schedule or
// running job needs. None has a worktree.
func (s *Store) Unchanged(ctx context.Context, age time.Duration, limit int) ([]thread.ID, error) {
	return s.unchanged(ctx, `worktree IS NULL ORDER BY updated_at`, age, limit)
}

func (s *Store) unchanged(ctx context.Context, which string, age time.Duration, limit int) ([]thread.ID, error) {
	return db.Read(ctx, s.db, func(tx *db.Tx) []thread.ID {
		return db.Column[thread.ID](tx, `SELECT id FROM threads t WHERE updated_at <= $1 AND parent_id IS NULL
			AND NOT EXISTS (SELECT 1 FROM turns WHERE live_root = t.id)
			AND NOT EXISTS (SELECT 1 FROM operations WHERE live_root = t.id)
			AND NOT EXISTS (SELECT 1 FROM jobs WHERE root_id = t.id AND home IS NOT NULL)
			AND NOT EXISTS (SELECT 1 FROM schedules WHERE thread_id = t.id)
			AND `+which+` LIMIT $2`, tx.Now().Add(-age).UnixMilli(), limit)
	})
}

// deleteTree removes a root and its descendants, after the event that says so has been written. That event takes the
// highest position before the others go, so no position that a client has seen is ever given again.
func (tx Tx) deleteTree(root thread.ID) {
	tx.lockPositions()
	tx.Exec(`UPDATE events SET position = (`+lastPosition+`) + 1 WHERE thread_id = $1 AND name = $2`,
		root, thread.ThreadDeleted)
	for ids := []thread.ID{root}; len(ids) > 0; ids = ids[1:] {
		ids = append(ids, db.Column[thread.ID](tx.Tx, `SELECT id FROM threads WHERE parent_id = $1`, ids[0])...)
		tx.deleteThread(ids[0])
	}
}

func (tx Tx) deleteThread(id thread.ID) {
	for _, rows := range []string{
		`events WHERE thread_id = $1 AND ` + notTombstone, `requests WHERE thread_id = $1`,
		`operations WHERE thread_id = $1`, `threads WHERE id = $1`, `outbox WHERE thread_id = $1`,
		`search_documents WHERE thread_id = $1 AND turn_seq = 0`, `kept_settings WHERE thread_id = $1`,
		`jobs WHERE root_id = $1`, `earlier_items WHERE thread_id = $1`,
		`signals WHERE thread_id = $1`, `labels WHERE thread_id = $1`,
	} {
		tx.Exec(`DELETE FROM `+rows, id)
	}
	tx.forgetAnswers(id)
	tx.Exec(forgetAudit+`thread_id = $1`, id)
	// The last fork of a deleted thread takes that thread's rows with it.
	for id != "" {
		id = tx.release(id)
	}
}

// release deletes the history of a deleted thread, but for what forks share. If none is left, it returns the deleted
// thread that this one shared with, if any.
func (tx Tx) release(id thread.ID) (source thread.ID) {
	kept := decide.Span{Thread: id}
	tx.Query(`SELECT coalesce(max(last_turn), 0), coalesce(max(entries), 0) FROM forks WHERE source_id = $1`, id).
		Scan(&kept.LastTurn, &kept.Entries)
	deleteBeyond := func(rows string, last any) { tx.Exec(`DELETE FROM `+rows+` > $2 AND thread_id = $1`, id, last) }
	// If an unreadable turn hides which items the forks share, all go with the last fork.
	var last thread.Seq
	if !tx.Tolerate(func() { last = tx.lastItem(kept) }) {
		deleteBeyond(`items WHERE seq`, last)
	}
	deleteBeyond(`turns WHERE seq`, kept.LastTurn)
	deleteBeyond(`file_changes WHERE turn_seq`, kept.LastTurn)
	deleteBeyond(`search_documents WHERE turn_seq`, kept.LastTurn)
	deleteBeyond(`transcript WHERE n`, kept.Entries)
	tx.releaseUploads(id, kept.LastTurn)
	if kept.LastTurn == 0 {
		source = db.Value[thread.ID](tx.Tx, `SELECT source_id FROM forks
			WHERE thread_id = $1 AND NOT EXISTS (SELECT 1 FROM threads WHERE id = source_id)`, id)
		tx.Exec(`DELETE FROM forks WHERE thread_id = $1`, id)
	}
	return source
}

// lastItem returns the seq of a span's last item, or zero if it has none.
func (tx Tx) lastItem(span decide.Span) thread.Seq {
	for turn := range tx.turnsBack(span) {
		if len(turn.ItemIDs) == 0 {
			continue
		}
		r := row{thread: span.Thread}
		query := tx.Query(`SELECT seq, record FROM items WHERE thread_id = $1 ORDER BY seq DESC`, span.Thread)
		for range query.Each(&r.seq, &r.data) {
			// An unreadable item that is about to go must not stop the deletion.
			var owner thread.TurnID
			if !tx.Tolerate(func() { owner = decodeItem(tx, r).TurnID }) && owner == turn.ID {
				break
			}
		}
		return r.seq
	}
	return 0
}
