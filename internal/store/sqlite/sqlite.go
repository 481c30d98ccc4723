// Package sqlite is the database of one node: a file in its data directory, with one writer that commits in batches.
package sqlite

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"time"

	"github.com/ncruces/go-sqlite3"

	"github.com/holdfast-runtime/holdfast/internal/base/flock"
	"github.com/holdfast-runtime/holdfast/internal/store/db"
	"github.com/holdfast-runtime/holdfast/thread"
)

// FileName is the database's name in the data directory.
const FileName = "holdfast.db"

const (
	readers    = 4
	readerWait = 10 * time.Second
	// busyWait rides out the moments when another process recovers or checkpoints the log.
	busyWait = 5 * time.Second
)

// DB is an open database, and a [db.DB].
type DB struct {
	config db.Config
	path   string
	guard  *syncGuard
	// reserve is nil unless it was asked for.
	reserve *reserve
	readers *db.Pool[*conn]
	// writer has one connection, on which the queue's jobs run.
	writer        *db.Pool[*conn]
	queue         chan *job
	quit, stopped chan struct{}
}

// Open opens the database in dir, and creates or migrates it if need be. With reserve it keeps room on the disk,
// for the writes that end work once that is full.
func Open(ctx context.Context, dir string, config db.Config, reserve bool) (_ *DB, err error) {
	if !filepath.IsAbs(dir) || filepath.Clean(dir) != dir {
		return nil, fmt.Errorf(`the data directory %q must be an absolute path without ".."`, dir)
	}
	d := &DB{config: config, path: filepath.Join(dir, FileName)}
	if err = d.prepareFiles(); err == nil && reserve {
		d.reserve, err = openReserve(dir)
	}
	if err != nil {
		return nil, err
	}
	d.guard = registerSyncGuard(d.reserve)
	d.readers = db.NewPool(readers, readerWait, d.newConn)
	d.writer = db.NewPool(1, max(readerWait, config.LockWait), d.newConn)
	d.startWriter()
	if err := d.writer.Use(ctx, func(c *conn) error { return d.setUp(ctx, c) }); err != nil {
		return nil, cmp.Or(err, d.Close())
	}
	return d, nil
}

// prepareFiles makes the database private, and names a symlink before SQLite trips over it.
func (d *DB) prepareFiles() error {
	for suffix, flag := range map[string]int{"": os.O_CREATE, "-wal": 0, "-shm": 0} {
		file, err := flock.Open(d.path+suffix, os.O_RDWR|flag)
		if err == nil {
			err = file.Close()
		}
		if err != nil && (suffix == "" || !errors.Is(err, os.ErrNotExist)) {
			return err
		}
	}
	return nil
}

// setUp leaves the database in the current format, with all of it on disk.
func (d *DB) setUp(ctx context.Context, c *conn) error {
	inherited := d.size("-wal") > 0
	behind, err := d.behind(c)
	if err != nil {
		return err
	}
	defer c.raw.SetInterrupt(c.raw.SetInterrupt(ctx))
	if behind {
		err = d.migrate(ctx, c)
	}
	if err == nil && inherited {
		err = d.explain(secureLog(c.raw))
	}
	if err == nil {
		d.rebuild(c)
	}
	return err
}

func (d *DB) behind(c *conn) (behind bool, err error) {
	err = whileBusy(time.Now().Add(busyWait), func() error {
		return c.Run(func(tx *db.Tx) { behind = d.config.Schema.Behind(tx, d.path) })
	})
	return behind, err
}

func (d *DB) migrate(ctx context.Context, c *conn) error {
	ctx, cancel := context.WithTimeout(ctx, db.MigrationWait)
	defer cancel()
	lock, err := flock.Lock(ctx, d.path+"-migrate")
	if err != nil {
		return err
	}
	defer lock.Close()
	return whileBusy(time.Now().Add(busyWait), func() error {
		defer c.rollback()
		return c.Run(func(tx *db.Tx) {
			// Both settings stay in the file. The first must precede any table.
			tx.Script(`PRAGMA auto_vacuum = INCREMENTAL; PRAGMA journal_mode = WAL; BEGIN IMMEDIATE`)
			d.config.Schema.Migrate(tx, d.path)
			tx.Script(`COMMIT`)
		})
	})
}

// whileBusy repeats an attempt, each of which waits for the database's own short timeout.
func whileBusy(deadline time.Time, attempt func() error) error {
	for {
		if err := attempt(); !errors.Is(err, db.ErrBusy) || time.Now().After(deadline) {
			return err
		}
	}
}

// size adds up the files that have these suffixes.
func (d *DB) size(suffixes ...string) (size int64) {
	for _, suffix := range suffixes {
		if info, err := os.Lstat(d.path + suffix); err == nil {
			size += info.Size()
		}
	}
	return size
}

// Close finishes the writes in progress and refuses the rest.
func (d *DB) Close() error {
	close(d.quit)
	<-d.stopped
	d.readers.Close()
	d.writer.Close()
	d.guard.close()
	return nil
}

// Read runs work on one consistent cut of the database.
func (d *DB) Read(ctx context.Context, work func(*db.Tx)) error {
	return d.readers.Use(ctx, func(c *conn) error {
		defer c.rollback()
		if err := c.exec(`BEGIN`); err != nil {
			return err
		}
		return c.Run(work)
	})
}

// Glance runs work that has one query.
func (d *DB) Glance(ctx context.Context, work func(*db.Tx)) error {
	return d.readers.Use(ctx, func(c *conn) error { return c.Run(work) })
}

// CopyTo writes one snapshot to a database in another directory, and holds up no writer.
func (d *DB) CopyTo(ctx context.Context, dir string) error {
	target := url.URL{Scheme: "file", Path: filepath.Join(dir, FileName)}
	return d.readers.Use(ctx, func(c *conn) error { return c.exec(`VACUUM INTO $1`, target.String()) })
}

// Checkpoint moves all of the log into the main file, or fails. It also puts a copy in the journal mode of a store.
func (d *DB) Checkpoint(ctx context.Context) error {
	return d.writer.Use(ctx, func(c *conn) error {
		return c.Run(func(tx *db.Tx) {
			var busy, pages int
			mode := db.Value[string](tx, `PRAGMA journal_mode = WAL`)
			if tx.Query(`PRAGMA wal_checkpoint(TRUNCATE)`).Scan(&busy, &pages, &pages); busy != 0 || mode != "wal" {
				tx.Fail(db.ErrBusy)
			}
			// The cached pages still have their slack, which the next write would put in the log.
			tx.Exec(`PRAGMA shrink_memory`)
		})
	})
}

// Inspect describes the database in dir in one line, or says what is wrong with it. It changes nothing.
func Inspect(ctx context.Context, dir string, schema db.Schema) (string, error) {
	d := &DB{config: db.Config{Schema: schema}, path: filepath.Join(dir, FileName), guard: registerSyncGuard(nil)}
	defer d.guard.close()
	if _, err := os.Lstat(d.path); errors.Is(err, fs.ErrNotExist) {
		return "SQLite, to be made at the first start", nil
	} else if err != nil {
		return "", err
	}
	c := d.newConn()
	defer c.Close()
	if _, err := d.behind(c); err != nil {
		return "", err
	}
	defer c.raw.SetInterrupt(c.raw.SetInterrupt(ctx))
	err := c.Run(func(tx *db.Tx) {
		if verdict := db.Value[string](tx, `PRAGMA quick_check(1)`); verdict != "ok" {
			tx.Fail(d.explain(fmt.Errorf("%w: %s", sqlite3.CORRUPT, verdict)))
		}
	})
	return fmt.Sprintf("SQLite, %.1f MB, no damage found", float64(d.size("", "-wal"))/1e6), err
}

// explain gives a failure of the database a code and a cause.
func (d *DB) explain(err error) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, sqlite3.BUSY):
		return db.ErrBusy
	case errors.Is(err, sqlite3.FULL):
		return errDiskFull
	case errors.Is(err, sqlite3.CORRUPT), errors.Is(err, sqlite3.NOTADB):
		return thread.Errorf(thread.CodeDamaged, "the database %s is damaged (%v). It was left as it is: "+
			"restore it from a backup, or move it away to start afresh", d.path, err)
	case errors.Is(err, sqlite3.CANTOPEN_SYMLINK):
		return thread.Errorf(thread.CodeUnavailable,
			"the path %s leads through a symbolic link, which is not followed", d.path)
	}
	return db.Failed(d.path, err.Error())
}
