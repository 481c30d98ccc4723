package store

import (
	"context"
	"slices"
	"time"

	"github.com/holdfast-runtime/holdfast/internal/store/db"
	"github.com/holdfast-runtime/holdfast/thread"
)

// The outbox holds what must be told to the world outside, committed with its
// cause. Each row is for one target: a webhook, the browsers or, with no name, the log.

// OutboxEvent announces an operation's end. It stays in the outbox until it is
// marked as sent.
type OutboxEvent struct {
	N int64
	thread.Operation
}

const insertOutbox = `INSERT INTO outbox (record, workspace, thread_id, target, due_at, attempts)
	VALUES ($1, $2, $3, $4, $5, 0)`

// Outbox lists unsent events, oldest first, for one workspace or, if that is
// empty, for all.
func (s *Store) Outbox(ctx context.Context, workspace string, limit int) ([]OutboxEvent, error) {
	return Read(ctx, s, func(tx Tx) (events []OutboxEvent) {
		var n int64
		var record []byte
		for range tx.Query(`SELECT n, record FROM outbox WHERE target = '' AND $1 IN ('', workspace)
			ORDER BY due_at, n LIMIT $2`, workspace, limit).Each(&n, &record) {
			events = append(events, OutboxEvent{N: n})
			tx.Decode(record, &events[len(events)-1].Operation, "outbox event %d", n)
		}
		return events
	})
}

const markSent = `DELETE FROM outbox WHERE n = $1`

// MarkSent takes events out of the outbox.
func (s *Store) MarkSent(ctx context.Context, events []OutboxEvent) error {
	return db.Do(ctx, s.db, func(tx *db.Tx) {
		for _, e := range events {
			tx.Exec(markSent, e.N)
		}
	})
}

// Subscriber is a target that wants some types of notice.
type Subscriber struct {
	Target string
	Types  []thread.NoticeType
	// Save, if set, keeps a notice in its own way.
	Save func(*db.Tx, thread.Notice)
}

func (tx Tx) saveNotices(notices []thread.Notice, subscribers []Subscriber) {
	for _, n := range notices {
		for _, to := range subscribers {
			anothers := n.Type == thread.NoticeRunTool && n.Data.Call.Webhook != to.Target
			switch {
			case anothers || !slices.Contains(to.Types, n.Type):
			case to.Save != nil:
				to.Save(tx.Tx, n)
			default:
				tx.Exec(insertOutbox, tx.Encode(n), "", n.Data.ThreadID, to.Target, n.Timestamp.UnixMilli())
			}
		}
	}
}

// Delivery is one attempt to tell a target of a notice.
type Delivery struct {
	n int64
	// Body is the notice as it is stored, and as it is sent.
	Body    []byte
	Attempt int
	// At is the time of the claim.
	At time.Time
}

// Take removes it from the outbox, and reports whether it was still there.
func (d Delivery) Take(tx *db.Tx) bool { return tx.Exists(markSent+` RETURNING 1`, d.n) }

// ClaimDeliveries takes up to limit of a target's notices that are due, and keeps
// others from them for the lease.
func (s *Store) ClaimDeliveries(
	ctx context.Context, target string, limit int, lease time.Duration,
) ([]Delivery, error) {
	const due = ` FROM outbox WHERE target = $1 AND due_at <= $2 ORDER BY due_at, n LIMIT $3`
	// Looking first spares an idle daemon all writes.
	found, err := Read(ctx, s, func(tx Tx) bool { return tx.Exists(`SELECT n`+due, target, tx.Now().UnixMilli(), 1) })
	if !found {
		return nil, err
	}
	return db.Commit(ctx, s.db, func(tx *db.Tx) (claimed []Delivery) {
		d := Delivery{At: tx.Now()}
		query := tx.Query(`SELECT n, record, attempts + 1`+due+tx.UnlessLocked(), target, d.At.UnixMilli(), limit)
		for range query.Each(&d.n, &d.Body, &d.Attempt) {
			claimed = append(claimed, d)
		}
		for _, d := range claimed {
			tx.Exec(`UPDATE outbox SET attempts = $2, due_at = $3 WHERE n = $1`,
				d.n, d.Attempt, d.At.Add(lease).UnixMilli())
		}
		return claimed
	})
}

// EndDelivery makes a notice due again after retry or, if that is zero, takes it out of the outbox.
func (s *Store) EndDelivery(ctx context.Context, d Delivery, retry time.Duration) error {
	return db.Do(ctx, s.db, func(tx *db.Tx) {
		if retry == 0 {
			tx.Exec(markSent, d.n)
		} else {
			tx.Exec(`UPDATE outbox SET due_at = $3 WHERE n = $1 AND attempts = $2`,
				d.n, d.Attempt, tx.Now().Add(retry).UnixMilli())
		}
	})
}
