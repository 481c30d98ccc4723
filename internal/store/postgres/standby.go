package postgres

import (
	"context"
	"errors"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/holdfast-runtime/holdfast/internal/store/db"
	"github.com/holdfast-runtime/holdfast/thread"
)

// A commit that waits for a synchronous standby is already on the primary. If the wait is canceled, or its backend or
// server ends, everyone can see that commit, though a failover would lose it. The log is replicated in order, so one
// commit whose wait ends well vouches for all that its transaction saw. Nothing is answered without such a commit.

const (
	// aboutServer selects whether it has a standby, and its time.
	aboutServer = `SELECT current_setting('synchronous_standby_names') <> '', ` + db.PostgresClock
	// durable, in a SELECT, makes the commit wait for the disk and the standby, and tell if that is cut short.
	durable = `, set_config('client_min_messages', 'warning', true), CASE
		WHEN current_setting('synchronous_commit') IN ('off', 'local')
		THEN set_config('synchronous_commit', 'on', true) END`
	// marksDigest stands for the set of writes that a statement sees, since each raises a mark.
	marksDigest = `SELECT coalesce(sum(hashtextextended(id, n)), 0)::text FROM commit_marks WHERE n > 0`
)

var (
	errReadOnly    = errors.New("it is read-only")
	errWaitCut     = errors.New("the wait for its standby was canceled")
	errUnconfirmed = thread.Errorf(thread.CodeUnavailable,
		"the database's standby has not confirmed the latest changes, so they cannot be shown yet. It is safe to retry")
)

// noteCutWait catches the only sign of a canceled wait: COMMIT itself succeeds. The warning's text depends on the
// server's language.
func (c *conn) noteCutWait(_ *pgconn.PgConn, notice *pgconn.Notice) {
	c.waitCut = c.waitCut || notice.Routine == "SyncRepWaitForLSN"
}

// look notes, with the next round trip, which writes the transaction sees. Without a standby it costs nothing.
func (c *conn) look() {
	if c.standby && c.seen == "" {
		c.holdScan(marksDigest, func() {}, &c.seen)
	}
}

// vouch drops a transaction's changes, and fails unless the standby has all that it saw. The commit that proves so
// is chained to it, since another might reach a server that has been promoted meanwhile.
func (c *conn) vouch() error {
	if !c.standby || !c.answered {
		c.rollback()
		return nil
	}
	defer func(usual time.Duration) { c.timeout = usual }(c.timeout)
	c.timeout, c.held = c.pool.options.LockWait, pgx.Batch{}
	c.look()
	if err := c.Flush(); err != nil || c.seen == c.pool.replicated.Load() {
		c.rollback()
		return err
	}
	c.held.Queue(`ROLLBACK AND CHAIN`)
	c.held.Queue(c.pool.writeSettings)
	c.held.Queue(closeMark, c.Writer, c.mark)
	if c.end() != nil {
		return errUnconfirmed
	}
	return nil
}

// requireWritable is target_session_attrs=read-write. It leaves its transaction open when it refuses, which makes a
// pooler drop that server connection too.
func requireWritable(ctx context.Context, conn *pgconn.PgConn) error {
	results, err := conn.Exec(ctx, "BEGIN; SHOW transaction_read_only").ReadAll()
	if err != nil {
		return err
	}
	if string(results[1].Rows[0][0]) == "on" {
		return errReadOnly
	}
	return conn.Exec(ctx, "ROLLBACK").Close()
}
