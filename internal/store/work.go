package store

import (
	"cmp"
	"context"
	"database/sql"
	"time"

	"github.com/holdfast-runtime/holdfast/internal/decide"
	"github.com/holdfast-runtime/holdfast/thread"
)

// The queries in this file find work. They touch only partial indexes, so
// settled history costs them nothing.

// Owners lists the nodes that hold a turn or a lease.
func (s *Store) Owners(ctx context.Context) ([]decide.NodeID, error) {
	return read(ctx, s, func(c *conn) ([]decide.NodeID, error) {
		return column[decide.NodeID](c, `
			SELECT owner FROM turns WHERE live_root IS NOT NULL AND owner <> ''
			UNION SELECT owner FROM operations WHERE live_root IS NOT NULL AND owner <> ''`)
	})
}

// Unrecovered lists the trees that a restart affects: those with work that a
// node held, and those with a turn that must not outlive a restart.
func (s *Store) Unrecovered(ctx context.Context, onRestart thread.RestartPolicy) ([]thread.ID, error) {
	return read(ctx, s, func(c *conn) ([]thread.ID, error) {
		return column[thread.ID](c, `
			SELECT live_root FROM turns WHERE live_root IS NOT NULL
				AND (owner <> '' OR coalesce(nullif(on_restart, ''), $1) = $2)
			UNION SELECT live_root FROM operations WHERE live_root IS NOT NULL AND owner <> ''`,
			string(onRestart), string(thread.RestartInterrupt))
	})
}

// Work is what is waiting for a node.
type Work struct {
	// Runnable and Expired name trees with a turn to claim, and with a request
	// past its deadline. A tree may appear more than once.
	Runnable, Expired []thread.ID
	// Next is when more will fall due, or zero.
	Next time.Time
}

// Work lists up to limit of each kind of work, oldest first.
func (s *Store) Work(ctx context.Context, limit int) (Work, error) {
	now := s.Now().UnixMilli()
	return read(ctx, s, func(c *conn) (Work, error) {
		runnable, runnableErr := column[thread.ID](c,
			`SELECT live_root FROM turns WHERE runnable_at IS NOT NULL ORDER BY runnable_at LIMIT $1`, limit)
		expired, expiredErr := column[thread.ID](c,
			`SELECT live_root FROM requests WHERE deadline <= $1 ORDER BY deadline LIMIT $2`, now, limit)
		var next sql.NullInt64
		_, nextErr := c.one(`SELECT min(at) FROM (
			SELECT min(deadline) AS at FROM requests WHERE deadline > $1
			UNION ALL SELECT min(claimable_at) FROM operations WHERE claimable_at > $1) AS due`, []any{now}, &next)
		work := Work{Runnable: runnable, Expired: expired}
		if next.Valid {
			work.Next = time.UnixMilli(next.Int64)
		}
		return work, cmp.Or(runnableErr, expiredErr, nextErr)
	})
}

// OutboxEvent announces an operation's end. It stays in the outbox until it is
// marked as sent.
type OutboxEvent struct {
	N int64
	thread.Operation
}

// Outbox lists unsent events, oldest first, for one workspace or, if that is
// empty, for all.
func (s *Store) Outbox(ctx context.Context, workspace string, limit int) ([]OutboxEvent, error) {
	return read(ctx, s, func(c *conn) (events []OutboxEvent, err error) {
		var n int64
		var record []byte
		err = c.each(`SELECT n, record FROM outbox WHERE $1 IN ('', workspace) ORDER BY n LIMIT $2`,
			[]any{workspace, limit}, []any{&n, &record}, func() error {
				events = append(events, OutboxEvent{N: n})
				return decode(record, &events[len(events)-1].Operation, "outbox event %d", n)
			})
		return events, err
	})
}

// MarkSent takes events out of the outbox.
func (s *Store) MarkSent(ctx context.Context, events []OutboxEvent) error {
	return s.writer.submit(ctx, func(c *conn) (*decide.Changes, error) {
		return nil, saveEach(events, func(e OutboxEvent) error { return c.exec(`DELETE FROM outbox WHERE n = $1`, e.N) })
	})
}
