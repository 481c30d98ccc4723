package sqlite

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"io"

	"github.com/ncruces/go-sqlite3"
	"github.com/ncruces/go-sqlite3/util/vfsutil"
	"github.com/ncruces/go-sqlite3/vfs"

	"github.com/holdfast-runtime/holdfast/internal/store/db"
	"github.com/holdfast-runtime/holdfast/internal/testkit/crashpoint"
	"github.com/holdfast-runtime/holdfast/thread"
)

const vfsName = "holdfast"

func init() { vfs.Register(vfsName, noSymlinks{vfs.Find("os").(vfs.VFSFilename)}) }

// noSymlinks refuses a path that has come to lead through a symlink. SQLite would follow it each time that a
// connection opens.
type noSymlinks struct{ vfs.VFSFilename }

func (v noSymlinks) FullPathname(path string) (string, error) {
	full, err := v.VFSFilename.FullPathname(path)
	if full != path {
		return "", sqlite3.CANTOPEN_SYMLINK
	}
	return full, err
}

// SQLite takes what it reads back for what is on the disk. After a failed sync, or
// a kill just before one, that is not so. The rest of this file closes the three gaps.

// ErrDiskFailed is why a database has [DB.Failed].
var ErrDiskFailed = thread.Errorf(thread.CodeUnavailable,
	"the disk failed to sync the database. Nothing is lost, but nothing can be written until holdfast is restarted")

// Failed is closed once the database refuses every write until it is opened anew.
func (d *DB) Failed() <-chan struct{} { return d.guard.sound.Done() }

// syncGuard is one store's VFS. It stops all writing once a sync of the main file
// has failed. The kernel may then have dropped the pages of an earlier, partial
// checkpoint, which SQLite would never copy again, and the next good sync would
// let it discard the log that has them. The next open copies the whole log.
type syncGuard struct {
	vfs.VFSFilename
	name string
	// sound ends with the failure.
	sound   context.Context
	fail    context.CancelCauseFunc
	reserve *reserve
}

func registerSyncGuard(reserve *reserve) *syncGuard {
	g := &syncGuard{VFSFilename: vfs.Find(vfsName).(vfs.VFSFilename), name: vfsName + "-" + rand.Text(),
		reserve: reserve}
	g.sound, g.fail = context.WithCancelCause(context.Background())
	vfs.Register(g.name, g)
	return g
}

func (g *syncGuard) close() {
	vfs.Unregister(g.name)
	if g.reserve != nil {
		g.reserve.file.Close()
	}
}

func (g *syncGuard) OpenFilename(name *vfs.Filename, flags vfs.OpenFlag) (vfs.File, vfs.OpenFlag, error) {
	file, granted, err := g.VFSFilename.OpenFilename(name, flags)
	// The target of a backup is a main file too, but it is written without a log.
	if err == nil && flags&vfs.OPEN_MAIN_DB != 0 && name.URIBoolean(guarded, false) {
		file = guardedFile{file, g, new([pageSize]byte)}
	} else if err == nil && flags&vfs.OPEN_WAL != 0 {
		file = &logFile{File: reservedFile{file, g.reserve}}
	}
	return file, granted, err
}

// guarded is the URI parameter that marks the store's own file.
const guarded = "guarded"

type guardedFile struct {
	vfs.File
	guard *syncGuard
	spare *[pageSize]byte
}

func (f guardedFile) WriteAt(page []byte, offset int64) (int, error) {
	size, err := f.Size()
	if err != nil {
		return 0, err
	}
	return reservedFile{f.File, f.guard.reserve}.WriteAt(withoutSlack(f.spare, page, offset, size), offset)
}

func (f guardedFile) Sync(flags vfs.SyncFlag) error {
	if err := context.Cause(f.guard.sound); err != nil {
		return err
	}
	err := f.File.Sync(flags)
	if err != nil {
		f.guard.fail(ErrDiskFailed)
	}
	return err
}

func (f guardedFile) SharedMemory() vfs.SharedMemory { return vfsutil.WrapSharedMemory(f.File) }
func (f guardedFile) MemoryMapper() vfs.MemoryMapper { return vfsutil.WrapMemoryMapper(f.File) }
func (f guardedFile) SizeHint(size int64) error      { return vfsutil.WrapSizeHint(f.File, size) }
func (f guardedFile) HasMoved() (bool, error)        { return vfsutil.WrapHasMoved(f.File) }

// commit makes sure that a commit which it reports as failed stays failed. One that
// fails at its sync, or after it, is whole in the log, where the next open would
// find it. Any later commit overwrites it, so this makes an empty one.
func (c *conn) commit() error {
	crashpoint.Reach(crashpoint.BeforeCommit)
	defer crashpoint.Reach(crashpoint.AfterCommit)
	defer c.rollback()
	if err := context.Cause(c.file.guard.sound); err != nil {
		return err
	}
	end := c.gather()
	err := c.run(db.Statement{SQL: `COMMIT`})
	if end(); errors.Is(err, sqlite3.IOERR) && !errors.Is(err, sqlite3.IOERR_WRITE) {
		if c.rollback(); c.Script(`PRAGMA user_version = 0`) != nil {
			return thread.Errorf(thread.CodeUnavailable, "the disk failed during a commit (%v), which may yet "+
				"take effect. A retry with the same Idempotency-Key is safe", err)
		}
	}
	return c.file.explain(err)
}

// secureLog puts on the disk the log that an earlier process left, before anyone
// sees what it holds. Its last commit may be in the cache alone. A sync is not
// enough, since the kernel does not write again what it has once failed to write.
func secureLog(c *sqlite3.Conn) error {
	if err := c.Exec("BEGIN IMMEDIATE"); errors.Is(err, sqlite3.BUSY) {
		return nil // The log's writer is alive, and sees to it.
	} else if err != nil {
		return err
	}
	log, err := c.FileControl("main", sqlite3.FCNTL_JOURNAL_POINTER)
	if file, ok := log.(vfs.File); ok {
		_ = rewrite(file) // A full disk may refuse this, and must not stop the start.
		err = file.Sync(vfs.SYNC_FULL)
	}
	return cmp.Or(err, c.Exec("ROLLBACK"))
}

func rewrite(file vfs.File) error {
	size, err := file.Size()
	if err == nil {
		_, err = io.CopyBuffer(io.NewOffsetWriter(file, 0), io.NewSectionReader(file, 0, size), make([]byte, 256<<10))
	}
	return err
}
