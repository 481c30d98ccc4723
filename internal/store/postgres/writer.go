package postgres

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/holdfast-runtime/holdfast/internal/store/db"
	"github.com/holdfast-runtime/holdfast/thread"
)

// Each write first numbers itself in its connection's row of commit_marks. After a lost reply the node asks for that
// row, which waits for the old transaction to end and tells whether it committed. If it has not, the row moves past
// its number, so it fails should it still be on its way.

const (
	// maxAttempts outlasts a pool whose connections have all died.
	maxAttempts     = writers + 2
	inquiryInterval = 50 * time.Millisecond

	// takeMark raises the mark of connection $1 to $2, which is even, or fails.
	takeMark = `INSERT INTO commit_marks (id, n, used_at) VALUES ($1, $2, ` + db.PostgresClock + `)
		ON CONFLICT (id) DO UPDATE SET used_at = excluded.used_at,
			n = CASE WHEN commit_marks.n < $2 THEN $2 ELSE presumed_wrongly() END`
	// closeMark returns $2 if that write has committed, and otherwise sees to it that it never does.
	closeMark = `INSERT INTO commit_marks (id, n, used_at) VALUES ($1, $2::bigint + 1, ` + db.PostgresClock + `)
		ON CONFLICT (id) DO UPDATE SET used_at = excluded.used_at,
			n = CASE WHEN commit_marks.n = $2 THEN $2 ELSE greatest(commit_marks.n, $2 + 1) END RETURNING n`
)

// ErrInDoubt is the one error after which a write may have been committed.
var ErrInDoubt = thread.Errorf(thread.CodeUnavailable, "the database or its standby went away during a commit, "+
	"which may have taken effect. A retry with the same Idempotency-Key is safe")

// Write rides out deadlocks and dead connections.
func (d *DB) Write(ctx context.Context, work db.Write) error {
	for attempt := 1; ; attempt++ {
		c, err := d.writers.Take(ctx)
		if err != nil {
			return err
		}
		sent, err := c.try(work.Run)
		failure, lost := c.failure, c.raw == nil
		if sent && lost {
			if committed, doubt := d.await(ctx, d.inquire(c, work.Committed), work.Patient); committed || doubt != nil {
				return doubt
			}
		} else if d.writers.Put(c); err == nil {
			work.Committed()
			return nil
		}
		_, unreachable := errors.AsType[*pgconn.ConnectError](failure)
		retry := lost && !unreachable || hasState(failure, stateRolledBack) || hasState(failure, stateDuplicate)
		if failure == nil || !retry || attempt == maxAttempts {
			return err
		}
	}
}

func (c *conn) beginMarked(settings string) {
	c.mark += 2
	c.begin(`READ COMMITTED`, settings)
	c.held.Queue(takeMark, c.Writer, c.mark)
}

// try runs a write once, and reports whether it got as far as sending COMMIT.
func (c *conn) try(work func(*db.Tx)) (sent bool, err error) {
	c.beginMarked(c.pool.writeSettings)
	// A connection that has died is found out before COMMIT leaves, which spares the caller all doubt.
	if err = c.Run(work); err == nil && !c.answered {
		err = c.Flush()
	}
	switch {
	case c.failure != nil:
		c.rollback()
		return false, c.pool.explain(c.failure)
	case err != nil:
		// A refusal tells of the state too.
		return false, cmp.Or(c.vouch(), err)
	}
	c.look()
	return true, c.commit()
}

// inquiry is into a COMMIT whose reply was lost.
type inquiry struct {
	ended     chan struct{}
	committed bool
}

// inquire gives the connection back once it knows. It goes on after the caller has left, because a turn that the
// transaction claimed must still be run. It commits, so that a standby has the write by the time it counts.
func (d *DB) inquire(c *conn, committed func()) *inquiry {
	q := &inquiry{ended: make(chan struct{})}
	ask := func(tx *db.Tx) { q.committed = db.Value[int64](tx, closeMark, c.Writer, c.mark) == c.mark }
	go func() {
		defer d.writers.Put(c)
		for c.transact(ask) != nil {
			select {
			case <-time.After(inquiryInterval):
			case <-d.writers.Closed:
				return
			}
		}
		if q.committed {
			committed()
		}
		close(q.ended)
	}()
	return q
}

func (d *DB) await(ctx context.Context, q *inquiry, patient bool) (committed bool, doubt error) {
	var timeout <-chan time.Time
	if !patient {
		timeout = time.After(d.options.LockWait)
	}
	select {
	case <-q.ended:
		return q.committed, nil
	case <-timeout:
	case <-ctx.Done():
	case <-d.writers.Closed:
	}
	return false, ErrInDoubt
}

// ForgetMarks drops the marks of connections that have not written for a week.
func ForgetMarks(tx *db.Tx) {
	const age = 7 * 24 * time.Hour
	tx.Exec(`DELETE FROM commit_marks WHERE id IN (
		SELECT id FROM commit_marks WHERE used_at < `+db.PostgresClock+` - $1 FOR UPDATE SKIP LOCKED)`,
		age.Milliseconds())
}
