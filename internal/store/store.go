// Package store keeps holdfast's state in a SQL database. It holds no rules:
// it loads a tree, lets package decide work on it, and commits what comes out.
//
// All writes go through [Update]. Nothing is answered or published before its
// COMMIT has returned, and every COMMIT is synced to disk.
package store

import (
	"context"
	"crypto/rand"
	"database/sql"
	"errors"
	"strings"
	"time"

	"github.com/holdfast-runtime/holdfast/internal/decide"
	"github.com/holdfast-runtime/holdfast/thread"
)

// defaultLockWait is how long a write may wait for its turn.
const defaultLockWait = 5 * time.Second

// Options configure a store.
type Options struct {
	// Dir holds the database. It must be absolute, clean and free of symlinks.
	Dir string
	// OnCommit gets each transaction's changes, in commit order. It must not
	// block or change them.
	OnCommit func(decide.Changes)
	// Now is the clock. It defaults to the system's.
	Now func() time.Time
	// LockWait bounds a write's wait for the write lock. It defaults to 5 s.
	LockWait time.Duration
}

// Store is an open database. It is safe for concurrent use, also by several
// processes.
type Store struct {
	opts    Options
	db      *sql.DB
	dialect dialect
	readers *pool
	writer  *writer
}

// dialect is all that differs between databases.
type dialect interface {
	// rebind rewrites a query's $n placeholders.
	rebind(query string) string
	beginRead() string
	beginWrite() string
	// explain turns a driver's error into a [thread.Error].
	explain(err error) error
}

// Open opens the store, and creates or migrates it if need be.
func Open(ctx context.Context, opts Options) (*Store, error) {
	if opts.Now == nil {
		opts.Now = time.Now
	}
	if opts.LockWait == 0 {
		opts.LockWait = defaultLockWait
	}
	db, dialect, err := openSQLite(ctx, opts.Dir)
	if err != nil {
		return nil, err
	}
	s := &Store{opts: opts, db: db, dialect: dialect}
	s.readers = newPool(db, dialect, maxReaders)
	s.writer = startWriter(s)
	return s, nil
}

// Close finishes the write in progress and refuses the rest.
func (s *Store) Close() error {
	s.writer.stop()
	s.readers.close()
	return s.db.Close()
}

// Now is the time by the store's clock.
func (s *Store) Now() time.Time { return s.opts.Now() }

// NewID returns 65 random bits as lower-case letters and digits.
func NewID() string { return strings.ToLower(rand.Text()[:13]) }

// read runs fn on one consistent cut of the database.
func read[T any](ctx context.Context, s *Store, fn func(*conn) (T, error)) (result T, err error) {
	c, err := s.readers.take(ctx)
	if err != nil {
		return result, s.explain(err)
	}
	defer s.readers.put(c)
	if err := c.exec(s.dialect.beginRead()); err != nil {
		c.close()
		return result, s.explain(err)
	}
	defer c.rollback()
	result, err = fn(c)
	return result, s.explain(err)
}

// explain gives every failure of the database a code and a cause.
func (s *Store) explain(err error) error {
	if explained, ok := errors.AsType[*thread.Error](err); ok {
		return explained
	}
	if failure, ok := errors.AsType[sqlError](err); ok {
		return s.dialect.explain(failure.error)
	}
	return err
}

var errClosed = thread.Errorf(thread.CodeUnavailable, "the runtime is shutting down")
