package store

import (
	"context"
	"database/sql"
	"errors"
	"time"

	"github.com/holdfast-runtime/holdfast/thread"
)

const (
	maxReaders = 4
	readerWait = 30 * time.Second
)

// sqlError marks a failure of the database itself, after which the state of
// the transaction is unknown.
type sqlError struct{ error }

func (e sqlError) Unwrap() error { return e.error }

// spoil marks err as one that the transaction cannot survive.
func spoil(err error) error {
	if _, marked := errors.AsType[sqlError](err); marked || err == nil {
		return err
	}
	return sqlError{err}
}

// conn is one connection and its prepared statements. It connects on first use
// and again after close.
//
// Statements never run under a caller's context: one caller's disconnect must
// not abort a transaction that others share.
type conn struct {
	db         *sql.DB
	dialect    dialect
	conn       *sql.Conn
	statements map[string]*sql.Stmt
}

func (c *conn) prepare(query string) (*sql.Stmt, error) {
	if statement := c.statements[query]; statement != nil {
		return statement, nil
	}
	if c.conn == nil {
		opened, err := c.db.Conn(context.Background())
		if err != nil {
			return nil, err
		}
		c.conn, c.statements = opened, map[string]*sql.Stmt{}
	}
	statement, err := c.conn.PrepareContext(context.Background(), c.dialect.rebind(query))
	if err == nil {
		c.statements[query] = statement
	}
	return statement, err
}

func (c *conn) exec(query string, args ...any) error {
	statement, err := c.prepare(query)
	if err == nil {
		_, err = statement.Exec(args...)
	}
	return spoil(err)
}

// errStop ends [conn.each] early without an error.
var errStop = errors.New("stop")

// each scans every row of a query into columns and then calls visit, which
// must not use the connection.
func (c *conn) each(query string, args, columns []any, visit func() error) error {
	statement, err := c.prepare(query)
	if err != nil {
		return spoil(err)
	}
	rows, err := statement.Query(args...)
	if err != nil {
		return spoil(err)
	}
	defer rows.Close()
	for rows.Next() {
		if err := rows.Scan(columns...); err != nil {
			return spoil(err)
		}
		if err := visit(); errors.Is(err, errStop) {
			return nil
		} else if err != nil {
			return err
		}
	}
	return spoil(rows.Err())
}

// one scans a query's first row, if it has one.
func (c *conn) one(query string, args []any, columns ...any) (found bool, err error) {
	err = c.each(query, args, columns, func() error {
		found = true
		return errStop
	})
	return found, err
}

// column returns the values of a query with one column.
func column[T any](c *conn, query string, args ...any) (values []T, err error) {
	var value T
	err = c.each(query, args, []any{&value}, func() error {
		values = append(values, value)
		return nil
	})
	return values, err
}

// rollback ends the transaction, if need be by dropping the connection.
func (c *conn) rollback() {
	if c.exec("ROLLBACK") != nil {
		c.close()
	}
}

func (c *conn) close() {
	if c.conn == nil {
		return
	}
	for _, statement := range c.statements {
		statement.Close()
	}
	// The pool checks the connection, and drops it if a transaction is open.
	c.conn.Close()
	c.conn, c.statements = nil, nil
}

// pool lends connections, and opens no more of them than the load needs.
type pool struct {
	idle, unopened chan *conn
}

func newPool(db *sql.DB, d dialect, size int) *pool {
	p := &pool{idle: make(chan *conn, size), unopened: make(chan *conn, size)}
	for range size {
		p.unopened <- &conn{db: db, dialect: d}
	}
	return p
}

func (p *pool) take(ctx context.Context) (*conn, error) {
	select {
	case c := <-p.idle:
		return c, nil
	default:
	}
	select {
	case c := <-p.idle:
		return c, nil
	case c := <-p.unopened:
		return c, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	case <-time.After(readerWait):
		return nil, thread.Errorf(thread.CodeBusy, "the store is busy: no connection came free in %s", readerWait)
	}
}

func (p *pool) put(c *conn) { p.idle <- c }

// close waits for the reads in progress. Later ones fail once the database is closed.
func (p *pool) close() {
	conns := make([]*conn, 0, cap(p.idle))
	for range cap(p.idle) {
		if c, err := p.take(context.Background()); err == nil {
			c.close()
			conns = append(conns, c)
		}
	}
	for _, c := range conns {
		p.put(c)
	}
}
