// Package db is the seam between holdfast's queries and the database that runs them. Above it, SQL is written once
// for both databases. Below it, the packages sqlite and postgres each make a commit durable in their own way.
package db

import (
	"context"
	"fmt"
	"time"

	"github.com/holdfast-runtime/holdfast/thread"
)

// DB is an open database. It is safe for concurrent use, also by several processes. Its errors have a
// [thread.Code] and a cause. Work may be run more than once, so it must have no effect but on its Tx and its answer.
type DB interface {
	// Read runs work on one consistent cut of the database.
	Read(ctx context.Context, work func(*Tx)) error
	// Glance is Read for work that has one query, and so needs no transaction. That spares a round trip.
	Glance(ctx context.Context, work func(*Tx)) error
	// Write returns once the work is synced to disk. After an error nothing was written, unless the error says
	// that a commit is in doubt.
	Write(context.Context, Write) error
	// Close finishes the writes in progress and refuses the rest.
	Close() error
}

// Write is one transaction's work.
type Write struct {
	Run func(*Tx)
	// Committed is called after the commit, even if the caller has left. On SQLite the calls come in commit order.
	Committed func()
	// Patient waits for as long as the context allows to learn the fate of a COMMIT whose reply was lost.
	Patient bool
}

// Config is what both databases are opened with.
type Config struct {
	Schema Schema
	// LockWait bounds a write's wait for its lock.
	LockWait time.Duration
	// Now, if set, replaces the database's clock.
	Now func() time.Time
}

// Read returns what work finds in one consistent cut of a database.
func Read[T any](ctx context.Context, d DB, work func(*Tx) T) (answer T, err error) {
	if err = d.Read(ctx, func(tx *Tx) { answer = work(tx) }); err != nil {
		return *new(T), err
	}
	return answer, nil
}

// Glance is [Read] for work that has one query.
func Glance[T any](ctx context.Context, d DB, work func(*Tx) T) (answer T, err error) {
	if err = d.Glance(ctx, func(tx *Tx) { answer = work(tx) }); err != nil {
		return *new(T), err
	}
	return answer, nil
}

// Finds reports whether a query has a row. Looking first spares the database a write while there is nothing to do.
func Finds(ctx context.Context, d DB, sql string) (bool, error) {
	return Glance(ctx, d, func(tx *Tx) bool { return Value[bool](tx, `SELECT EXISTS (`+sql+`)`) })
}

// Commit returns what work answers, once its changes are durable.
func Commit[T any](ctx context.Context, d DB, work func(*Tx) T) (answer T, err error) {
	if err = Do(ctx, d, func(tx *Tx) { answer = work(tx) }); err != nil {
		return *new(T), err
	}
	return answer, nil
}

// Do is [Commit] for work that has no answer.
func Do(ctx context.Context, d DB, work func(*Tx)) error {
	return d.Write(ctx, Write{Run: work, Committed: func() {}})
}

// Repeat commits step in one small transaction after another, for as long as it reports that more is left.
func Repeat(ctx context.Context, d DB, step func(*Tx) (more bool)) (err error) {
	for more := true; more; {
		more, err = Commit(ctx, d, step)
	}
	return err
}

// The refusals that both databases give.
var (
	ErrClosed = thread.Errorf(thread.CodeUnavailable, "the runtime is shutting down")
	ErrBusy   = thread.Errorf(thread.CodeBusy, "the store is busy: a lock or a connection did not come free in time. "+
		"Nothing was changed, so it is safe to retry")
)

// Failed explains a failure of the database that has no better explanation.
func Failed(name, cause string) error {
	return thread.Errorf(thread.CodeUnavailable,
		"the database %s failed (%s). Nothing was changed, so it is safe to retry", name, cause)
}

// MigrationWait bounds a migration, and the wait for another process's.
const MigrationWait = 5 * time.Minute

// Schema lists the migrations, which lead to format 1, 2 and so on. Each must be safe to repeat.
type Schema []func(*Tx)

// format refuses one that is newer than the schema.
func (s Schema) format(tx *Tx, name string) int {
	format := Value[int](tx, `SELECT coalesce(max(version_id), 0) FROM format_versions`)
	if format > len(s) {
		tx.Fail(fmt.Errorf("the database %s has format %d, which is newer than supported (%d): upgrade holdfast",
			name, format, len(s)))
	}
	return format
}

// Behind reports whether the database, which errors call name, needs a migration. It only reads.
func (s Schema) Behind(tx *Tx, name string) bool {
	begun := Value[bool](tx, tx.Pick(`SELECT count(*) > 0 FROM sqlite_schema WHERE name = 'format_versions'`,
		`SELECT to_regclass('format_versions') IS NOT NULL`))
	return (!begun || s.format(tx, name) < len(s)) && tx.OK()
}

// Migrate runs the migrations that the database lacks. The caller keeps other processes from doing the same.
func (s Schema) Migrate(tx *Tx, name string) {
	tx.Script(`CREATE TABLE IF NOT EXISTS format_versions (version_id BIGINT NOT NULL, is_applied BOOLEAN NOT NULL)`)
	for format := s.format(tx, name); format < len(s); format++ {
		s[format](tx)
		tx.Exec(`INSERT INTO format_versions (version_id, is_applied) VALUES ($1, TRUE)`, format+1)
	}
}
