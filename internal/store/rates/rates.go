// Package rates counts the requests of owners, on all nodes together.
package rates

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/holdfast-runtime/holdfast/internal/decide"
	"github.com/holdfast-runtime/holdfast/internal/store"
	"github.com/holdfast-runtime/holdfast/internal/store/db"
	"github.com/holdfast-runtime/holdfast/thread"
)

const (
	// A node reports an owner's requests each time that it has let in one of so many shares of the limit. So most
	// owners cost no write, and each other node or restart lets in less than one share too many.
	shares = 10
	// reportWait is how long a request waits for a busy store. After that, the node's own count decides.
	reportWait = time.Second
)

// Key names a count. An owner's users cannot use up the requests of its approvers.
type Key struct {
	Owner thread.OwnerID
	Role  thread.TokenRole
}

// Counter is one node's. It is safe for concurrent use.
type Counter struct {
	store *store.Store

	mu     sync.Mutex
	minute time.Time
	counts map[Key]*count
	open   map[Key]int
}

// count has a minute's requests that the node knows of, and how many of them the store has yet to hear of.
type count struct{ known, unreported int }

// New reads nothing yet.
func New(s *store.Store) *Counter { return &Counter{store: s, open: map[Key]int{}} }

// Enter lets a request in, unless a limit refuses it. The caller must leave once the request has ended.
func (c *Counter) Enter(ctx context.Context, key Key, limits thread.OwnerLimits) (leave func(), err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.open[key] >= limits.MaxOpenRequests {
		return nil, decide.LimitReached(thread.OwnerMaxOpenRequests, time.Second,
			fmt.Sprintf("%d requests, streams and waits are open. Close one first", c.open[key]))
	}
	c.open[key]++
	if err := c.count(ctx, key, limits.MaxRequestsPerMinute); err != nil {
		c.leave(key)
		return nil, err
	}
	return func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.leave(key)
	}, nil
}

func (c *Counter) leave(key Key) {
	if c.open[key]--; c.open[key] == 0 {
		delete(c.open, key)
	}
}

// count lets go of c.mu while it reports.
func (c *Counter) count(ctx context.Context, key Key, most int) error {
	now := c.store.Clock()
	minute := now.Truncate(time.Minute)
	if !minute.Equal(c.minute) {
		c.minute, c.counts = minute, map[Key]*count{}
	}
	n := c.counts[key]
	if n == nil {
		n = new(count)
		c.counts[key] = n
	}
	admitted := n.known < most
	if admitted {
		n.known, n.unreported = n.known+1, n.unreported+1
	}
	if more := n.unreported; admitted && more*shares >= most {
		n.unreported = 0
		c.mu.Unlock()
		total := c.report(ctx, key, minute, more)
		c.mu.Lock()
		n.known, admitted = max(n.known, total+n.unreported), total <= most
	}
	if !admitted {
		return decide.LimitReached(thread.OwnerMaxRequests, minute.Add(time.Minute).Sub(now),
			fmt.Sprintf("it may make %d in a minute", most))
	}
	return nil
}

// report returns the minute's total, or zero if that is not known.
func (c *Counter) report(ctx context.Context, key Key, minute time.Time, more int) int {
	// A client that hangs up is counted all the same.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), reportWait)
	defer cancel()
	// A store that fails will refuse the request itself.
	total, _ := db.Commit(ctx, c.store.DB(), func(tx *db.Tx) int {
		// A node whose clock is just behind must not wipe out the next minute. One that has been set back may.
		return db.Value[int](tx, `INSERT INTO owner_requests (owner_id, role, minute, total) VALUES ($1, $2, $3, $4)
			ON CONFLICT (owner_id, role) DO UPDATE SET minute = $3,
				total = $4 + CASE WHEN owner_requests.minute = $3 THEN owner_requests.total ELSE 0 END
			WHERE owner_requests.minute <> $3 + 1 RETURNING total`, key.Owner, key.Role, minute.Unix()/60, more)
	})
	return total
}
