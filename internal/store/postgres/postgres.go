// Package postgres is the database that several nodes share. A write that reads is a transaction of its own, and those
// that do not share one. Nothing outlives a transaction but LISTEN and prepared statements, which it goes without
// behind a pooler.
package postgres

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"hash/maphash"
	"sync/atomic"
	"time"

	"github.com/holdfast-runtime/holdfast/internal/base/pause"
	"github.com/holdfast-runtime/holdfast/internal/store/db"
)

const (
	readers = 6
	writers = 8
	// exchangeTime bounds one round trip, for a network that has gone silent.
	exchangeTime = 20 * time.Second
	// closeTime is how long Close waits for a commit, which may be waiting for a standby that is gone.
	closeTime = 2 * time.Second
)

// The keys of our advisory locks, which are held for a transaction only.
const (
	migrationLock int64 = 0x686f6c64_00000001 + iota
	// PlacementLock is held by whoever gives events their positions.
	PlacementLock
)

// DB is an open database, and a [db.DB].
type DB struct {
	*server
	// Home is how this node's transactions are named, and LeaseTTL how long it stays alive after a heartbeat.
	Home     string
	LeaseTTL time.Duration

	options db.Config
	// One of these comes first in each transaction.
	readSettings, writeSettings, groupSettings string

	readers, writers *db.Pool[*conn]
	// lanes queue the presumed writes, which go by clock.
	lanes    []chan *member
	laneSeed maphash.Seed
	clock    clock
	// urgent has a connection that busy pools cannot keep from the heartbeat, and notifier one for NOTIFY.
	urgent, notifier *db.Pool[*conn]
	// replicated holds a [marksDigest] of writes that the standby is known to have.
	replicated atomic.Value
	listening  atomic.Bool
}

// Open opens a database, and sets it up or migrates it if need be. home names the data directory that this process
// holds, among those of all nodes.
func Open(ctx context.Context, url string, config db.Config, home string, leaseTTL time.Duration) (*DB, error) {
	s, err := parse(url)
	if err != nil {
		return nil, err
	}
	home = fmt.Sprintf("holdfast %.12x", sha256.Sum256([]byte(cmp.Or(home, rand.Text()))))
	d := &DB{server: s, Home: home, LeaseTTL: leaseTTL, options: config}
	if _, err := d.setUp(ctx, true); err != nil {
		return nil, err
	}
	// A frozen node's transaction must lose its locks before the node loses its lease. The timeout misses one that
	// stalls within a round trip, so each also bears its node's name, by which another node can end it.
	settings := func(lockWait time.Duration) string {
		return aboutServer + setLocal("application_name", home) + setLocal("lock_timeout", lockWait.Milliseconds()) +
			setLocal("idle_in_transaction_session_timeout", leaseTTL.Milliseconds()/2)
	}
	d.readSettings, d.writeSettings = settings(config.LockWait), settings(config.LockWait)+durable+byIndex
	d.groupSettings = settings(groupLockWait) + durable + byIndex + setLocal("plan_cache_mode", "force_generic_plan")

	pool := func(size int, wait, timeout time.Duration) *db.Pool[*conn] {
		return db.NewPool(size, wait, func() *conn { return d.newConn(timeout) })
	}
	timeout := config.LockWait + exchangeTime
	d.readers, d.writers = pool(readers, config.LockWait, timeout), pool(writers, config.LockWait, timeout)
	// A heartbeat that hangs must fail in time for another try.
	d.urgent, d.notifier = pool(1, leaseTTL, leaseTTL/2), pool(1, config.LockWait, timeout)
	d.startLanes()
	return d, nil
}

// byIndex is for every write, which finds its rows by key. Left to its statistics, the planner may keep a plan from
// when a table was small, or a bitmap scan, which meets the same dead rows each time until a vacuum. Either makes a
// turn slower the longer its thread is.
var byIndex = setLocal("enable_seqscan", "off") + setLocal("enable_bitmapscan", "off") + setLocal("jit", "off")

// ByIndex has a read find its rows as a write does, whatever the statistics say. On SQLite it does nothing.
func ByIndex(tx *db.Tx) {
	if tx.Postgres {
		tx.Exec(`SELECT 1` + byIndex)
	}
}

func setLocal(name string, value any) string {
	return fmt.Sprintf(`, set_config('%s', '%v', true)`, name, value)
}

// setUp checks the database and its format and, if asked, migrates it. It returns the server's version.
func (d *DB) setUp(ctx context.Context, migrate bool) (version string, err error) {
	c := d.newConn(db.MigrationWait)
	defer c.Close()
	if err := c.open(ctx); err != nil {
		return "", fmt.Errorf("cannot connect to PostgreSQL at %s: %s", d.name, cause(err))
	}
	version = c.raw.PgConn().ParameterStatus("server_version")
	if encoding := c.raw.PgConn().ParameterStatus("server_encoding"); encoding != "UTF8" {
		return "", fmt.Errorf("the database %s has the encoding %s, and must be UTF-8: create one with ENCODING 'UTF8'",
			d.name, encoding)
	}
	defer context.AfterFunc(ctx, d.Sever)()
	err = c.Run(func(tx *db.Tx) {
		if d.options.Schema.Behind(tx, d.name) && migrate {
			d.refuseOlderNodes(ctx, tx)
			// A session's lock would not survive a pooler, so the transaction holds it.
			tx.Script(fmt.Sprintf(`BEGIN ISOLATION LEVEL READ COMMITTED; SELECT pg_advisory_xact_lock(%d)`,
				migrationLock))
			d.options.Schema.Migrate(tx, d.name)
			tx.Script(`COMMIT`)
		}
	})
	if c.failure != nil {
		return "", fmt.Errorf("the database %s cannot be set up: %s", d.name, cause(cmp.Or(ctx.Err(), c.failure)))
	}
	return version, err
}

// Inspect describes a database in one line, or says what is wrong with it. It changes nothing.
func Inspect(ctx context.Context, url string, schema db.Schema) (string, error) {
	s, err := parse(url)
	if err != nil {
		return "", err
	}
	version, err := (&DB{server: s, options: db.Config{Schema: schema}}).setUp(ctx, false)
	return fmt.Sprintf("PostgreSQL %s at %s", version, s.name), err
}

// Close finishes the writes in progress and refuses the rest.
func (d *DB) Close() error {
	defer time.AfterFunc(closeTime, d.Sever).Stop()
	for _, pool := range []*db.Pool[*conn]{d.writers, d.readers, d.urgent, d.notifier} {
		pool.Close()
	}
	return nil
}

// Read runs work on one consistent cut of the database.
func (d *DB) Read(ctx context.Context, work func(*db.Tx)) error {
	return d.readers.Use(ctx, func(c *conn) error { return c.read(ctx, work) })
}

func (c *conn) read(ctx context.Context, work func(*db.Tx)) error {
	// A connection that was idle may have died, so its failure earns a second try.
	for stale := c.raw != nil; ; stale = false {
		c.begin(`REPEATABLE READ`, c.pool.readSettings)
		c.look()
		err := c.Run(work)
		if c.failure == nil {
			return cmp.Or(c.vouch(), err)
		}
		if c.rollback(); !stale || c.raw != nil || ctx.Err() != nil {
			return c.pool.explain(c.failure)
		}
	}
}

// Glance runs work that has one query. With a standby that takes a transaction all the same, to vouch for it.
func (d *DB) Glance(ctx context.Context, work func(*db.Tx)) error {
	return d.readers.Use(ctx, func(c *conn) error {
		if c.raw != nil && !c.standby {
			c.transaction = transaction{}
			c.holdSettings(aboutServer)
			if err := c.Run(work); c.raw == nil || c.raw.IsClosed() {
				c.Close() // It has died while it was idle.
			} else if !c.standby {
				return err
			}
		}
		return c.read(ctx, work)
	})
}

// Urgently commits work that is safe to repeat, on a connection that no other kind of write uses.
func (d *DB) Urgently(ctx context.Context, work func(*db.Tx)) error {
	return d.urgent.Use(ctx, func(c *conn) error {
		wasOpen := c.raw != nil
		err := c.transact(work)
		if wasOpen && c.raw == nil {
			// The others have probably died too, and each would take a timeout to show it.
			d.Sever()
		}
		return err
	})
}

const (
	channel     = "holdfast"
	listenRetry = 250 * time.Millisecond
	listenCheck = 5 * time.Second
)

// Notify sends at most 8,000 bytes to every node that listens, but not for certain. It is no part of a write, since
// a transaction that notifies takes a lock that the whole server shares.
func (d *DB) Notify(ctx context.Context, payload string) {
	_ = d.notifier.Use(ctx, func(c *conn) error {
		if c.held.Queue(`SELECT pg_notify($1, $2)`, channel, payload); c.Flush() != nil {
			c.Close()
		}
		return nil
	})
}

// Listening reports whether notifications can arrive.
func (d *DB) Listening() bool { return d.listening.Load() }

// Listen passes notifications on until the context ends. Behind a pooler, where LISTEN would stay with some other
// client's session, it returns at once.
func (d *DB) Listen(ctx context.Context, receive func(payload string)) {
	for c := d.newConn(exchangeTime); ; {
		if c.listen(ctx, receive); c.pooled || !pause.For(ctx, listenRetry) {
			return
		}
	}
}

// listen returns when its connection fails.
func (c *conn) listen(ctx context.Context, receive func(payload string)) {
	defer c.Close()
	listen := func(ctx context.Context) error { return c.raw.PgConn().Exec(ctx, "LISTEN "+channel).Close() }
	if c.open(ctx) != nil || c.pooled || within(ctx, exchangeTime, listen) != nil {
		return
	}
	c.pool.listening.Store(true)
	defer c.pool.listening.Store(false)
	wait := func(ctx context.Context) error {
		notification, err := c.raw.WaitForNotification(ctx)
		if err == nil {
			receive(notification.Payload)
		}
		return err
	}
	for {
		if within(ctx, listenCheck, wait) != nil && within(ctx, listenCheck, c.raw.Ping) != nil {
			return
		}
	}
}
