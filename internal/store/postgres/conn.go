package postgres

import (
	"context"
	"crypto/rand"
	"crypto/tls"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/holdfast-runtime/holdfast/internal/store/db"
	"github.com/holdfast-runtime/holdfast/internal/testkit/crashpoint"
)

// maxHeld bounds the statements that are held back for one round trip.
const maxHeld = 512

// conn is a [db.Link] that holds statements back until an answer is needed, so that a transaction takes a few round
// trips however much it writes. It connects on first use, and again after it has been closed.
type conn struct {
	db.Conn
	pool *DB
	// timeout bounds each round trip.
	timeout time.Duration
	raw     *pgx.Conn
	// pooled says that a pooler is in between, and waitCut that a commit's wait for the standby was canceled.
	pooled, waitCut bool
	// mark is the number of its latest write, which its row of commit_marks has once that is committed.
	mark int64
	// standby says that the server had a synchronous standby as the latest transaction began.
	standby bool
	transaction
}

// transaction is what a connection knows of its latest one.
type transaction struct {
	held pgx.Batch
	// answered says that a round trip has ended well, and failure why one has not.
	answered bool
	failure  error
	// seen is its [marksDigest], if it has looked.
	seen string
}

func (d *DB) newConn(timeout time.Duration) *conn {
	c := &conn{pool: d, timeout: timeout}
	c.Conn = db.Conn{Link: c, Postgres: true, Clock: d.options.Now, Writer: rand.Text()}
	return c
}

func (c *conn) Send(s db.Statement) error {
	if queued := c.held.Queue(s.SQL, s.Args...); s.Row != nil {
		queued.Query(func(rows pgx.Rows) (err error) {
			for more := true; more && rows.Next(); more = err == nil && s.Row() {
				err = rows.Scan(s.Columns...)
			}
			return err
		})
	}
	if c.held.Len() >= maxHeld {
		return c.Flush()
	}
	return nil
}

// holdScan holds back a query with one row. It scans the first values, and then calls scanned.
func (c *conn) holdScan(sql string, scanned func(), into ...any) {
	c.held.Queue(sql).Query(func(rows pgx.Rows) error {
		if !rows.Next() {
			return nil // The batch reports why.
		}
		err := rows.Scan(append(into, make([]any, len(rows.FieldDescriptions())-len(into))...)...)
		if err == nil {
			scanned()
		}
		return err
	})
}

// holdSettings holds back a query that begins with [aboutServer].
func (c *conn) holdSettings(sql string) {
	asked, millis := time.Now(), int64(0)
	c.holdScan(sql, func() { c.pool.clock.note(time.UnixMilli(millis), asked) }, &c.standby, &millis)
}

func (c *conn) Flush() error {
	if c.held.Len() == 0 {
		return nil
	}
	batch := c.held
	c.held = pgx.Batch{}
	return c.exchange(func(ctx context.Context) error { return c.raw.SendBatch(ctx, &batch).Close() })
}

func (c *conn) Script(sql string) error {
	return c.exchange(func(ctx context.Context) error { return c.raw.PgConn().Exec(ctx, sql).Close() })
}

// Copy adds rows to a table several times as fast as inserts would. It returns the transaction's error.
func Copy(tx *db.Tx, table string, columns []string, rows [][]any) error {
	if tx.Flush(); tx.OK() {
		c := tx.Link.(*conn)
		tx.Fail(c.exchange(func(ctx context.Context) error {
			_, err := c.raw.CopyFrom(ctx, pgx.Identifier{table}, columns, pgx.CopyFromRows(rows))
			return err
		}))
	}
	return tx.Err()
}

// open connects, within reach of [server.Sever]. Each host has its own time, so one that has gone silent does not
// hide the next.
func (c *conn) open(ctx context.Context) (err error) {
	if c.raw != nil {
		return nil
	}
	config := c.pool.config.Copy()
	config.ConnectTimeout, config.OnNotice = min(config.ConnectTimeout, c.timeout), c.noteCutWait
	ctx, cancel := context.WithTimeout(ctx, c.timeout+2*config.ConnectTimeout*time.Duration(len(config.Fallbacks)))
	defer cancel()
	if c.raw, c.pooled, err = dial(ctx, config); err != nil {
		return err
	}
	socket := c.raw.PgConn().Conn()
	if secured, ok := socket.(*tls.Conn); ok {
		socket = secured.NetConn()
	}
	c.pool.sockets.Store(c, socket)
	return nil
}

// exchange makes one round trip.
func (c *conn) exchange(trip func(context.Context) error) error {
	err := c.open(context.Background())
	if err == nil {
		err = within(context.Background(), c.timeout, trip)
	}
	switch {
	case c.waitCut:
		// The commit's fate is as open as if its reply had been lost.
		err = errWaitCut
		c.Close()
	case err == nil:
		c.answered = true
		return nil
	case hasState(err, stateReadOnly):
		// Another server may take the writes now, and readers must follow them.
		c.pool.Sever()
	}
	c.failure = err
	return c.pool.explain(err)
}

func (c *conn) begin(isolation, settings string) {
	c.transaction = transaction{}
	c.held.Queue(`BEGIN ISOLATION LEVEL ` + isolation)
	c.holdSettings(settings)
}

// transact commits work, but does nothing to learn the fate of a commit whose reply is lost.
func (c *conn) transact(work func(*db.Tx)) error {
	c.begin(`READ COMMITTED`, c.pool.writeSettings)
	if err := c.Run(work); err != nil {
		c.rollback()
		return err
	}
	return c.commit()
}

func (c *conn) commit() error {
	crashpoint.Reach(crashpoint.BeforeCommit)
	defer crashpoint.Reach(crashpoint.AfterCommit)
	return c.end()
}

// end sends COMMIT. If that ends well, the standby has all that the transaction saw.
func (c *conn) end() error {
	c.held.Queue(`COMMIT`)
	err := c.Flush()
	if err != nil {
		c.rollback()
	} else if c.seen != "" {
		c.pool.replicated.Store(c.seen)
	}
	return err
}

// rollback ends the transaction, if need be by closing the connection.
func (c *conn) rollback() {
	rollback := func(ctx context.Context) error { return c.raw.PgConn().Exec(ctx, `ROLLBACK`).Close() }
	if c.held = (pgx.Batch{}); c.raw != nil && within(context.Background(), c.timeout, rollback) != nil {
		c.Close()
	}
}

func (c *conn) Close() {
	if c.raw != nil {
		_ = within(context.Background(), time.Second, c.raw.Close)
		c.pool.sockets.Delete(c)
		c.raw, c.waitCut = nil, false
	}
}
