// Package store keeps threads' records and their log in a SQL database. It holds no rules: it loads a tree, lets
// package decide work on it, and commits what comes out.
//
// All changes to a tree go through [Update]. Nothing is answered or published before its COMMIT has returned, and
// every COMMIT is synced to disk.
package store

import (
	"cmp"
	"context"
	"crypto/rand"
	"strings"
	"time"

	"github.com/holdfast-runtime/holdfast/internal/decide"
	"github.com/holdfast-runtime/holdfast/internal/store/db"
	"github.com/holdfast-runtime/holdfast/internal/store/postgres"
	"github.com/holdfast-runtime/holdfast/internal/store/sqlite"
	"github.com/holdfast-runtime/holdfast/thread"
)

const (
	defaultLockWait = 5 * time.Second
	defaultLeaseTTL = 10 * time.Second
	// closeTime is how long Close waits for work that can be left undone.
	closeTime = 2 * time.Second
)

// FileName is the SQLite database's name in the data directory.
const FileName = sqlite.FileName

// What a database URL says, for those who need not know the driver.
var (
	Address    = postgres.Address
	URLSecrets = postgres.URLSecrets
)

// Options configure a store.
type Options struct {
	// Dir holds the SQLite database. It must be absolute, clean and free of symlinks.
	Dir string
	// URL, if set, names a PostgreSQL database to use instead.
	URL string
	// Home names the data directory that this process holds, among those of all nodes.
	Home string
	// OnCommit gets each transaction's changes. It must not block or change them. On SQLite the calls come in
	// commit order.
	OnCommit func(decide.Changes)
	// Place returns the workspace that a node needs to run a thread, if any.
	Place func(thread.Thread) string
	// Limits returns those that a profile gives its owners.
	Limits func(profile string) thread.OwnerLimits
	// Subscribers get notices through the outbox.
	Subscribers []Subscriber
	// Reserve keeps room on SQLite's disk, for the writes that end work once it is full.
	Reserve bool
	// Now replaces the database's clock.
	Now func() time.Time
	// LockWait bounds a write's wait for its lock. It defaults to 5 s.
	LockWait time.Duration
	// LeaseTTL is how long a node stays alive after a heartbeat.
	LeaseTTL time.Duration
}

// Store is an open store. It is safe for concurrent use, also by several processes.
type Store struct {
	opts Options
	db   db.DB
	// local is db if that is SQLite, and nil otherwise.
	local  *sqlite.DB
	images *images
	// upkeep has room for one, who works on the search index.
	upkeep chan struct{}
}

// Open opens the store, and creates or migrates it if need be.
func Open(ctx context.Context, opts Options) (_ *Store, err error) {
	if opts.OnCommit == nil {
		opts.OnCommit = func(decide.Changes) {}
	}
	s := &Store{opts: opts, images: newImages(), upkeep: make(chan struct{}, 1)}
	config := db.Config{Schema: schema, LockWait: cmp.Or(opts.LockWait, defaultLockWait), Now: opts.Now}
	if opts.URL != "" {
		s.db, err = postgres.Open(ctx, opts.URL, config, opts.Home, cmp.Or(opts.LeaseTTL, defaultLeaseTTL))
	} else {
		s.local, err = sqlite.Open(ctx, opts.Dir, config, opts.Reserve)
		s.db = s.local
	}
	if err != nil {
		return nil, err
	}
	return s, nil
}

// Inspect describes a database in one line, or says what is wrong with it. It creates and migrates nothing, and may
// run beside a runtime.
func Inspect(ctx context.Context, dir, url string) (string, error) {
	if url != "" {
		return postgres.Inspect(ctx, url, schema)
	}
	return sqlite.Inspect(ctx, dir, schema)
}

// Close finishes the writes in progress and refuses the rest.
func (s *Store) Close() error {
	ctx, cancel := context.WithTimeout(context.Background(), closeTime)
	defer cancel()
	_ = s.Erase(ctx) // It stays due.
	return s.db.Close()
}

// DB is the database, for the packages that keep tables of their own in it.
func (s *Store) DB() db.DB { return s.db }

// Room returns an error while the disk under SQLite is full.
func (s *Store) Room() error { return s.local.Room() }

// Failed is closed once the store refuses every write, with [sqlite.ErrDiskFailed], until it is opened anew.
func (s *Store) Failed() <-chan struct{} {
	if s.local == nil {
		return nil
	}
	return s.local.Failed()
}

// Erase takes what has been deleted out of SQLite's files.
func (s *Store) Erase(ctx context.Context) error {
	if s.local == nil {
		return nil
	}
	return s.alone(ctx, func() error { return s.local.Erase(ctx) })
}

// Upkeep runs work on the search index, never beside an erasure or other such work. On a full disk it does nothing.
func (s *Store) Upkeep(ctx context.Context, work func() error) error {
	if s.local.Low() {
		return nil
	}
	return s.alone(ctx, work)
}

func (s *Store) alone(ctx context.Context, work func() error) error {
	select {
	case s.upkeep <- struct{}{}:
		defer func() { <-s.upkeep }()
		return work()
	case <-ctx.Done():
		return ctx.Err()
	}
}

// Tx is a transaction that knows the store's tables.
type Tx struct{ *db.Tx }

// Read returns what work finds in one consistent cut of the store.
func Read[T any](ctx context.Context, s *Store, work func(Tx) T) (T, error) {
	return db.Read(ctx, s.db, func(tx *db.Tx) T { return work(Tx{tx}) })
}

// Glance is [Read] for work that has one query.
func Glance[T any](ctx context.Context, s *Store, work func(Tx) T) (T, error) {
	return db.Glance(ctx, s.db, func(tx *db.Tx) T { return work(Tx{tx}) })
}

// NewID returns 65 random bits as lower-case letters and digits.
func NewID() string { return strings.ToLower(rand.Text()[:13]) }

// Transient reports whether err is the store's being busy, full or away, which may pass.
func Transient(err error) bool {
	code := thread.CodeOf(err)
	return code == thread.CodeBusy || code == thread.CodeUnavailable
}
