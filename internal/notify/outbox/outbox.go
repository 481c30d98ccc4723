// Package outbox works through the store's outbox. A row is leased to one node at a time, and stays until an
// attempt has ended it, so each is delivered at least once.
package outbox

import (
	"context"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/holdfast-runtime/holdfast/internal/base/pause"
	"github.com/holdfast-runtime/holdfast/internal/store"
)

const (
	leaseMargin = 5 * time.Second
	storeTime   = 20 * time.Second
	poll        = time.Second
	lastWrite   = time.Second

	firstRetry = time.Second
	// MaxRetry is the longest that [Backoff] waits.
	MaxRetry = 15 * time.Minute
)

// Queue is the rows of one target. Each has a worker of its own, so one that is dead delays no other.
type Queue struct {
	Target string
	// AtOnce bounds the attempts that are under way, and Timeout is the longest that one takes.
	AtOnce  int
	Timeout time.Duration
	// Deliver makes one attempt, and returns how soon to make the next, or zero for none. A shutdown ends ctx
	// at once, and leaves ending a moment in which to store what has been learned.
	Deliver func(ctx, ending context.Context, d store.Delivery) (retry time.Duration)
	// Wake, which needs a buffer, spares the wait for the next poll.
	Wake chan struct{}
}

// Courier delivers some queues. A nil one can be closed.
type Courier struct {
	store   *store.Store
	stop    context.CancelFunc
	workers sync.WaitGroup
}

// Start begins to deliver, after ready has returned if there is one.
func Start(from *store.Store, ready func(context.Context), queues ...Queue) *Courier {
	ctx, stop := context.WithCancel(context.Background())
	c := &Courier{store: from, stop: stop}
	c.workers.Go(func() {
		if ready != nil {
			ready(ctx)
		}
		for _, q := range queues {
			c.workers.Go(func() { c.work(ctx, q) })
		}
	})
	return c
}

// Close cuts off the attempts that are under way. They are made again later.
func (c *Courier) Close() {
	if c != nil {
		c.stop()
		c.workers.Wait()
	}
}

func (c *Courier) work(ctx context.Context, q Queue) {
	busy := make(chan struct{}, q.AtOnce)
	for ctx.Err() == nil {
		var claimed []store.Delivery
		if room := q.AtOnce - len(busy); room > 0 {
			// The worker reports a store that fails, and the next poll tries again.
			claimed, _ = c.store.ClaimDeliveries(ctx, q.Target, room, q.Timeout+leaseMargin)
		}
		for _, d := range claimed {
			busy <- struct{}{}
			c.workers.Go(func() {
				c.attempt(ctx, q, d)
				<-busy
				pause.Wake(q.Wake)
			})
		}
		pause.ForOr(ctx, poll, q.Wake)
	}
}

func (c *Courier) attempt(ctx context.Context, q Queue, d store.Delivery) {
	// A busy store may take its time, but not hold up a shutdown.
	ending, cancel := context.WithTimeout(context.WithoutCancel(ctx), q.Timeout+storeTime)
	defer cancel()
	defer context.AfterFunc(ctx, func() { time.AfterFunc(lastWrite, cancel) })()
	retry := q.Deliver(ctx, ending, d)
	if retry > 0 && ctx.Err() != nil {
		retry = time.Millisecond
	}
	_ = c.store.EndDelivery(ending, d, retry) // If this fails, the lease runs out.
}

// Backoff doubles with each attempt, and is up to a quarter longer by chance.
func Backoff(attempt int) time.Duration {
	delay := firstRetry << min(attempt-1, 16)
	return min(delay+rand.N(delay/4), MaxRetry).Round(time.Millisecond)
}
