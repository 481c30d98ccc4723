package store

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"strings"

	"github.com/ncruces/go-sqlite3"
	"github.com/ncruces/go-sqlite3/driver"
	"github.com/ncruces/go-sqlite3/vfs"

	"github.com/holdfast-runtime/holdfast/internal/flock"
	"github.com/holdfast-runtime/holdfast/thread"
)

// FileName is the SQLite database's name in the data directory.
const FileName = "holdfast.db"

// The busy timeout is short because the writer does its own waiting, against
// each caller's deadline.
const connectionPragmas = `
	PRAGMA busy_timeout = 100;
	PRAGMA synchronous = FULL;
	PRAGMA fullfsync = ON;
	PRAGMA journal_size_limit = 8388608;
	PRAGMA temp_store = MEMORY;`

const vfsName = "holdfast"

func init() {
	vfs.Register(vfsName, noSymlinks{vfs.Find("os").(vfs.VFSFilename)})
}

// noSymlinks refuses a path that has come to lead through a symlink. SQLite
// would follow it each time that a connection opens.
type noSymlinks struct{ vfs.VFSFilename }

func (v noSymlinks) FullPathname(path string) (string, error) {
	full, err := v.VFSFilename.FullPathname(path)
	if full != path {
		return "", sqlite3.CANTOPEN_SYMLINK
	}
	return full, err
}

type sqlite struct{ path string }

func openSQLite(ctx context.Context, dir string) (*sql.DB, dialect, error) {
	if !filepath.IsAbs(dir) || filepath.Clean(dir) != dir {
		return nil, nil, fmt.Errorf(`the data directory %q must be an absolute path without ".."`, dir)
	}
	d := sqlite{path: filepath.Join(dir, FileName)}
	if err := d.prepareFiles(); err != nil {
		return nil, nil, err
	}
	source := url.URL{Scheme: "file", Path: d.path, RawQuery: "vfs=" + vfsName}
	db, err := driver.Open(source.String(), func(c *sqlite3.Conn) error {
		return retryWhileBusy(func() error { return c.Exec(connectionPragmas) })
	})
	if err != nil {
		return nil, nil, d.explain(err)
	}
	if err := d.migrate(ctx, db); err != nil {
		db.Close()
		return nil, nil, err
	}
	return db, d, nil
}

// retryWhileBusy rides out the moments when another process recovers or
// checkpoints the log. Each attempt waits for the busy timeout.
func retryWhileBusy(attempt func() error) (err error) {
	const attempts = 50
	for range attempts {
		if err = attempt(); !errors.Is(err, sqlite3.BUSY) {
			break
		}
	}
	return err
}

// prepareFiles makes the database private, and names a symlink before SQLite
// trips over it.
func (d sqlite) prepareFiles() error {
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

func (sqlite) rebind(query string) string { return strings.ReplaceAll(query, "$", "?") }
func (sqlite) beginRead() string          { return "BEGIN" }
func (sqlite) beginWrite() string         { return "BEGIN IMMEDIATE" }

func (d sqlite) explain(err error) error {
	switch {
	case errors.Is(err, sqlite3.BUSY):
		return errBusy
	case errors.Is(err, sqlite3.CORRUPT), errors.Is(err, sqlite3.NOTADB):
		return thread.Errorf(thread.CodeDamaged,
			"the database %s is damaged (%v). It was left as it is: restore it from a backup, or move it away to start afresh", d.path, err)
	case errors.Is(err, sqlite3.CANTOPEN_SYMLINK):
		return thread.Errorf(thread.CodeUnavailable, "the path %s leads through a symbolic link, which is not followed", d.path)
	}
	return thread.Errorf(thread.CodeUnavailable, "the database %s failed (%v). Nothing was changed, so it is safe to retry", d.path, err)
}
