package sqlite

import (
	"context"
	"slices"
	"sync/atomic"
	"time"

	"github.com/holdfast-runtime/holdfast/internal/store/db"
)

// The one writer commits whatever is queued as one transaction, so that many callers share one sync and a lone
// caller waits for nobody.

const (
	maxBatch  = 256
	maxQueued = 4096
)

// job is a write in the queue.
type job struct {
	db.Write
	deadline time.Time
	// taken is set by whoever gets to decide the job's fate: the writer, to run it, or the caller, to withdraw it.
	taken atomic.Bool
	err   error
	done  chan struct{}
}

// Write lets the caller withdraw the write only until the writer has begun it.
func (d *DB) Write(ctx context.Context, work db.Write) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	j := &job{Write: work, deadline: time.Now().Add(d.config.LockWait), done: make(chan struct{})}
	timeout := time.NewTimer(d.config.LockWait)
	defer timeout.Stop()
	for queue := d.queue; ; {
		var cause error
		select {
		case queue <- j:
			queue = nil
			continue
		case <-j.done:
			return j.err
		case <-ctx.Done():
			cause = ctx.Err()
		case <-timeout.C:
			cause = db.ErrBusy
		case <-d.stopped:
			cause = db.ErrClosed
		}
		if j.taken.CompareAndSwap(false, true) {
			return cause
		}
		<-j.done
		return j.err
	}
}

func (d *DB) startWriter() {
	d.queue, d.quit, d.stopped = make(chan *job, maxQueued), make(chan struct{}), make(chan struct{})
	go func() {
		defer close(d.stopped)
		for {
			select {
			case <-d.quit:
				return
			case first := <-d.queue:
				// If the connection does not come free, the job's caller withdraws it as busy.
				if c, err := d.writer.Take(context.Background()); err == nil {
					if d.serve(c, first); d.Low() {
						// The log then starts over, and does not grow into the reserve.
						_ = c.exec(`PRAGMA wal_checkpoint(PASSIVE)`)
					}
					d.writer.Put(c)
				}
			}
		}
	}()
}

func (d *DB) serve(c *conn, first *job) {
	if first.taken.Load() {
		return
	}
	err := c.begin(first.deadline)
	batch := take(nil, first)
	for err == nil && len(batch) < maxBatch && len(d.queue) > 0 {
		batch = take(batch, <-d.queue)
	}
	for err == nil {
		spoiler := slices.IndexFunc(batch, c.spoils)
		if spoiler < 0 {
			err = c.commit()
			c.era.whole = err == nil
			break
		}
		// The others run again without it.
		c.rollback()
		close(batch[spoiler].done)
		if batch = slices.Delete(batch, spoiler, spoiler+1); len(batch) == 0 {
			return
		}
		err = c.begin(batch[0].deadline)
	}
	// A refusal waits for the commit too, since it may rest on what an earlier job of the batch wrote.
	for _, j := range batch {
		if err != nil {
			j.err = err
		} else if j.err == nil {
			j.Committed()
		}
		close(j.done)
	}
}

func take(batch []*job, j *job) []*job {
	if j.taken.CompareAndSwap(false, true) {
		return append(batch, j)
	}
	return batch
}

// begin takes the write lock.
func (c *conn) begin(deadline time.Time) error {
	err := whileBusy(deadline, func() error { return c.exec(`BEGIN IMMEDIATE`) })
	if err == nil {
		err = c.noteBegun()
	}
	if err != nil {
		c.era.whole = false
		c.rollback()
	}
	return err
}

// spoils runs a job, and reports whether it failed after it had had an effect on the transaction.
func (c *conn) spoils(j *job) bool {
	before := c.effects()
	j.err = c.Run(j.Run)
	return j.err != nil && c.effects() != before
}
