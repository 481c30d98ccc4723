package sqlite

import (
	"github.com/ncruces/go-sqlite3"
	"github.com/ncruces/go-sqlite3/vfs"
)

// maxGathered is about thirty frames.
const maxGathered = 128 << 10

// logFile is one connection's log. SQLite makes two system calls for each page, so during a COMMIT this gathers them
// until the sync. It must hold nothing at other times, when another connection may write in the same place.
type logFile struct {
	vfs.File
	gathering bool
	// held belongs at the offset at.
	held []byte
	at   int64
}

// gather has the log hold back what a COMMIT writes, until the returned function drops what a failure has left.
func (c *conn) gather() (end func()) {
	file, _ := c.raw.FileControl("main", sqlite3.FCNTL_JOURNAL_POINTER)
	log, ok := file.(*logFile)
	if !ok {
		return func() {}
	}
	log.gathering = true
	return func() { log.gathering, log.held = false, log.held[:0] }
}

func (f *logFile) WriteAt(data []byte, offset int64) (int, error) {
	if !f.gathering {
		return f.File.WriteAt(data, offset)
	}
	if offset != f.at+int64(len(f.held)) || len(f.held) >= maxGathered {
		if err := f.release(); err != nil {
			return 0, err
		}
		f.at = offset
	}
	f.held = append(f.held, data...)
	return len(data), nil
}

func (f *logFile) release() (err error) {
	if len(f.held) > 0 {
		_, err = f.File.WriteAt(f.held, f.at)
		f.held, f.at = f.held[:0], f.at+int64(len(f.held))
	}
	return err
}

// ReadAt is how SQLite corrects the checksums of a transaction that outgrew its cache.
func (f *logFile) ReadAt(into []byte, offset int64) (int, error) {
	if err := f.release(); err != nil {
		return 0, err
	}
	return f.File.ReadAt(into, offset)
}

// Sync comes before any other connection is told of the commit. A write that fails here is reported as one, since
// the commit then cannot be whole in the log.
func (f *logFile) Sync(flags vfs.SyncFlag) error {
	f.gathering = false
	if err := f.release(); noSpace(err) {
		return vfs.SystemError(err, sqlite3.FULL)
	} else if err != nil {
		return vfs.SystemError(err, sqlite3.IOERR_WRITE)
	}
	return f.File.Sync(flags)
}
