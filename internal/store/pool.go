package store

import (
	"context"
	"time"
)

const readerWait = 10 * time.Second

// pool lends connections, and opens no more of them than the load needs.
type pool struct {
	open, unopened chan *conn
	closed         chan struct{}
	wait           time.Duration
}

func newPool(d *dialect, size int, wait time.Duration) *pool {
	p := &pool{open: make(chan *conn, size), unopened: make(chan *conn, size), closed: make(chan struct{}), wait: wait}
	for range size {
		p.unopened <- &conn{dialect: d}
	}
	return p
}

func (p *pool) take(ctx context.Context) (*conn, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	select {
	case <-p.closed:
		return nil, errClosed
	case c := <-p.open:
		return c, nil
	default:
	}
	select {
	case c := <-p.open:
		return c, nil
	case c := <-p.unopened:
		return c, nil
	case <-p.closed:
		return nil, errClosed
	case <-ctx.Done():
		return nil, ctx.Err()
	case <-time.After(p.wait):
		return nil, errBusy
	}
}

func (p *pool) put(c *conn) {
	if c.link == nil {
		p.unopened <- c
	} else {
		p.open <- c
	}
}

// close waits until every connection has come back.
func (p *pool) close() {
	close(p.closed)
	for range cap(p.open) {
		select {
		case c := <-p.open:
			c.close()
		case <-p.unopened:
		}
	}
}
