package db

import (
	"runtime/debug"
	"time"

	"github.com/holdfast-runtime/holdfast/thread"
)

// PostgresClock is an expression for the time on which all nodes agree, in Unix milliseconds.
const PostgresClock = `(extract(epoch FROM clock_timestamp()) * 1000)::bigint`

// Statement is SQL whose placeholders are $1, $2 and so on. Its arguments and columns are strings, integers and byte
// slices, or types made from those.
type Statement struct {
	SQL  string
	Args []any
	// Row, if set, is called after each row has been scanned into Columns, until it returns false.
	Row     func() bool
	Columns []any
	// Shared names a row that other trees write too, if the statement changes one. Writes that share a transaction
	// leave those for last and take them in order, so they cannot deadlock.
	Shared string
}

// Link is a driver's connection. Its statements never run under a caller's context: a disconnect must not abort a
// transaction at an arbitrary point.
type Link interface {
	// Send runs a statement, or holds it back until the next Flush.
	Send(Statement) error
	Flush() error
	// Script runs several statements that have no arguments.
	Script(sql string) error
}

// Conn is a connection as a transaction sees it.
type Conn struct {
	Link Link
	// Postgres is false on SQLite.
	Postgres bool
	// Clock, if set, replaces the database's.
	Clock func() time.Time
	// Writer tells apart the connections that can write at the same time.
	Writer string
}

// Run runs work in the transaction that the driver has begun, and returns its failure. A panic is one too, so that
// a bug which one tree provokes does not stop all the others.
func (c *Conn) Run(work func(*Tx)) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = thread.Errorf(thread.CodeInternal, "a bug stopped this change: %v\n%s", cause, debug.Stack())
		}
	}()
	tx := &Tx{Conn: c}
	work(tx)
	return tx.err
}

// Tx is a transaction. Like a [bufio.Writer], it keeps its first error. From then on its statements do nothing, its
// queries find nothing, and it ends with that error and no change. So work has no error to pass on, and asks [Tx.OK]
// only before it relies on what it has read.
type Tx struct {
	*Conn
	err error
}

// Fail makes err the transaction's error, unless err is nil or there is one already.
func (tx *Tx) Fail(err error) {
	if tx.err == nil {
		tx.err = err
	}
}

// Refuse fails the transaction with a [thread.Error].
func (tx *Tx) Refuse(code thread.Code, format string, args ...any) {
	tx.Fail(thread.Errorf(code, format, args...))
}

// Err is the transaction's error.
func (tx *Tx) Err() error { return tx.err }

// OK reports whether the transaction has no error.
func (tx *Tx) OK() bool { return tx.err == nil }

// Pick returns the SQL for this database.
func (tx *Tx) Pick(sqlite, postgres string) string {
	if tx.Postgres {
		return postgres
	}
	return sqlite
}

// UnlessLocked ends a SELECT that locks its rows, and leaves out those that others have locked.
func (tx *Tx) UnlessLocked() string { return tx.Pick("", ` FOR NO KEY UPDATE SKIP LOCKED`) }

// Now is the time by the database's clock.
func (tx *Tx) Now() time.Time {
	switch {
	case tx.Clock != nil:
		return tx.Clock()
	case tx.Postgres:
		return time.UnixMilli(Value[int64](tx, `SELECT `+PostgresClock))
	}
	return time.Now()
}

// Send runs a statement no later than the next query or [Tx.Flush]. On PostgreSQL they share a round trip.
func (tx *Tx) Send(s Statement) {
	if tx.OK() {
		tx.Fail(tx.Link.Send(s))
	}
}

// Flush waits for all that has been sent.
func (tx *Tx) Flush() {
	if tx.OK() {
		tx.Fail(tx.Link.Flush())
	}
}

// Exec sends a statement whose rows are not wanted.
func (tx *Tx) Exec(sql string, args ...any) { tx.Send(Statement{SQL: sql, Args: args}) }

// Script runs several statements that have no arguments.
func (tx *Tx) Script(sql string) {
	if tx.Flush(); tx.OK() {
		tx.Fail(tx.Link.Script(sql))
	}
}

// Query is a statement that runs once its rows are asked for.
type Query struct {
	tx   *Tx
	sql  string
	args []any
}

// Query runs nothing yet.
func (tx *Tx) Query(sql string, args ...any) Query { return Query{tx, sql, args} }

// Each scans every row into columns, and yields after each. The loop's body must not run statements.
func (q Query) Each(columns ...any) func(yield func() bool) {
	return func(yield func() bool) {
		row := func() bool { return q.tx.OK() && yield() }
		q.tx.Send(Statement{SQL: q.sql, Args: q.args, Columns: columns, Row: row})
		q.tx.Flush()
	}
}

// Scan scans the first row, and reports whether there is one.
func (q Query) Scan(columns ...any) (found bool) {
	q.tx.Send(Statement{SQL: q.sql, Args: q.args, Columns: columns, Row: func() bool {
		found = true
		return false
	}})
	q.tx.Flush()
	return found && q.tx.OK()
}

// Exists reports whether a statement returns a row.
func (tx *Tx) Exists(sql string, args ...any) bool { return tx.Query(sql, args...).Scan(new(any)) }

// Value returns the first value of a query with one column, or the zero value if it has no row.
func Value[T any](tx *Tx, sql string, args ...any) (value T) {
	tx.Query(sql, args...).Scan(&value)
	return value
}

// Column returns the values of a query with one column.
func Column[T any](tx *Tx, sql string, args ...any) (values []T) {
	var value T
	for range tx.Query(sql, args...).Each(&value) {
		values = append(values, value)
	}
	return values
}
