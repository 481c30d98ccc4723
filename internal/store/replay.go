package store

import (
	"context"

	"github.com/holdfast-runtime/holdfast/internal/store/db"
	"github.com/holdfast-runtime/holdfast/internal/store/postgres"
	"github.com/holdfast-runtime/holdfast/thread"
)

// One read of a log gives at most ReplayBatch events, and stops early once it
// has loaded maxReplayBytes.
const (
	ReplayBatch    = 256
	maxReplayBytes = 1 << 20
)

// Position is a place in the log of all threads.
type Position int64

// Placed is an event and its place among the events of all threads.
type Placed struct {
	Position Position
	thread.Event
}

// Events returns the next batch of a thread's events. It is empty at the end of the log.
func (s *Store) Events(ctx context.Context, id thread.ID, after thread.Seq) ([]Placed, error) {
	return Read(ctx, s, func(tx Tx) []Placed {
		events := tx.replay(tx.eventsAfter(id, after, ReplayBatch), after)
		// An imported log may have gaps.
		for i, previous := 0, after; i < len(events); i++ {
			events[i].PreviousSeq, previous = previous, events[i].Seq
		}
		return events
	})
}

func (tx Tx) eventsAfter(id thread.ID, after thread.Seq, limit int) sized[eventRow] {
	return tx.events(`thread_id = $1 AND seq > $2 ORDER BY seq LIMIT $3`, id, after, limit)
}

func (tx Tx) replay(stored sized[eventRow], after thread.Seq) []Placed {
	rows, _ := collect(stored, maxReplayBytes)
	events, x := make([]Placed, 0, len(rows)), tx.newExpander()
	for _, row := range rows {
		if x.full(row) {
			break
		}
		events = append(events, Placed{row.position, x.expand(row, after)})
	}
	return events
}

// ReplayFrom checks a client's cursor. If limit is not nil, it moves the cursor on until only that many events are
// left to replay.
func (s *Store) ReplayFrom(ctx context.Context, id thread.ID, cursor thread.Seq, limit *int) (thread.Seq, error) {
	return Read(ctx, s, func(tx Tx) thread.Seq {
		from := cursor
		switch last := tx.Thread(id).LastSeq; {
		case cursor < 0 || cursor > last:
			tx.Refuse(thread.CodeInvalid, "cursor %d is outside the log of thread %s, which ends at %d",
				cursor, id, last)
		case limit == nil:
		case *limit < 0 || *limit > thread.MaxReplayLimit:
			tx.Refuse(thread.CodeInvalid, "replay_limit must be from 0 to %d", thread.MaxReplayLimit)
		default:
			tx.Query(`SELECT seq FROM events WHERE thread_id = $1 AND seq > $2 ORDER BY seq DESC LIMIT 1 OFFSET $3`,
				id, cursor, *limit).Scan(&from)
		}
		return from
	})
}

// AllEvents returns the next batch of some threads' events but deltas.
func (s *Store) AllEvents(ctx context.Context, of Selection, after Position) ([]Placed, error) {
	if _, err := s.placeEvents(ctx); err != nil {
		return nil, err
	}
	return Read(ctx, s, func(tx Tx) []Placed {
		// Near the end of the feed there is less to pass over than a few threads' logs hold.
		if of.Labelled() && db.Value[Position](tx.Tx, lastPosition)-after > 16*ReplayBatch {
			of = of.Plan(tx)
		}
		args := []any{after, ReplayBatch}
		picked := `position > $1` + of.Where("events.thread_id", 1, &args)
		return tx.replay(tx.events(picked+` ORDER BY position LIMIT $2`, args...), 0)
	})
}

const lastPosition = `SELECT coalesce(max(position), 0) FROM events WHERE position > 0`

// LastPosition is the end of the feed: no event that has been committed comes after it.
func (s *Store) LastPosition(ctx context.Context) (_ Position, err error) {
	for more := true; more; {
		if more, err = s.placeEvents(ctx); err != nil {
			return 0, err
		}
	}
	return Read(ctx, s, func(tx Tx) Position { return db.Value[Position](tx.Tx, lastPosition) })
}

// placeEvents gives PostgreSQL's committed events their positions, one transaction at a time. So positions become
// visible in order, and a cursor skips no event that committed late. Only readers of the feed pay for this. It
// reports whether some may be left.
func (s *Store) placeEvents(ctx context.Context) (more bool, err error) {
	const unplaced = `SELECT thread_id, seq, position FROM events WHERE position < 0`
	if s.local != nil {
		return false, nil
	}
	if found, err := db.Finds(ctx, s.db, unplaced); !found {
		return false, err
	}
	return db.Commit(ctx, s.db, func(tx *db.Tx) bool {
		Tx{tx}.lockPositions()
		return db.Value[bool](tx, `WITH placed AS (
			UPDATE events SET position = (`+lastPosition+`) + next.rank
			FROM (SELECT *, row_number() OVER (ORDER BY position DESC) AS rank
				FROM (`+unplaced+` ORDER BY position DESC LIMIT $1) AS oldest) AS next
			WHERE events.thread_id = next.thread_id AND events.seq = next.seq RETURNING 1)
			SELECT count(*) = $1 FROM placed`, 16*ReplayBatch)
	})
}

// lockPositions keeps others from giving out positions.
func (tx Tx) lockPositions() {
	if tx.Postgres {
		tx.Exec(`SELECT pg_advisory_xact_lock($1)`, postgres.PlacementLock)
	}
}
