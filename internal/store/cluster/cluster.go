// Package cluster is how the nodes that share a PostgreSQL database find and watch each other. There is no leader:
// any node may do any of this at any time.
package cluster

import (
	"context"
	"crypto/rand"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/holdfast-runtime/holdfast/internal/base/pause"
	"github.com/holdfast-runtime/holdfast/internal/base/rawjson"
	"github.com/holdfast-runtime/holdfast/internal/decide"
	"github.com/holdfast-runtime/holdfast/internal/store"
	"github.com/holdfast-runtime/holdfast/internal/store/db"
	"github.com/holdfast-runtime/holdfast/internal/store/postgres"
	"github.com/holdfast-runtime/holdfast/thread"
)

const (
	// closeTime is how long Close waits for a hint that is on its way.
	closeTime = 2 * time.Second
	// hintGap merges the hints of a busy node. Those of events wait for slowGap while no other node has lately
	// passed any on to a subscriber, since each hint wakes every node.
	hintGap    = 5 * time.Millisecond
	slowGap    = 100 * time.Millisecond
	heededTime = 4 * time.Second
	maxPending = 1024
	// An imported id may have 128 bytes, and a payload at most 8,000.
	threadsPerPayload = 60
)

// Hint says that a node has committed something. It may be lost, so whoever uses hints also polls.
type Hint struct {
	// Threads have new events.
	Threads []thread.ID
	// Work says that there may be a turn to claim or to stop.
	Work bool
	// Heeded says that the node has subscribers to what others commit.
	Heeded bool
}

// Cluster is one node's view of the others.
type Cluster struct {
	db      *postgres.DB
	sender  string
	pending chan Hint
	// hurry ends a slow gap. heededAt is when another node last said that it heeds, and saidAt when this one did.
	hurry            chan struct{}
	heededAt, saidAt atomic.Int64
	cancel           context.CancelFunc
	tasks            sync.WaitGroup
}

// Start begins to exchange hints: onHint is told, soon but not for certain, what other nodes announce, and reports
// whether a subscriber waited for that. Start returns nil on SQLite, which has one node.
func Start(s *store.Store, onHint func(Hint) (heeded bool)) *Cluster {
	shared, ok := s.DB().(*postgres.DB)
	if !ok {
		return nil
	}
	ctx, cancel := context.WithCancel(context.Background())
	c := &Cluster{db: shared, sender: rand.Text(), pending: make(chan Hint, maxPending), cancel: cancel}
	c.hurry = make(chan struct{}, 1)
	c.tasks.Go(func() { shared.Listen(ctx, func(payload string) { c.receive(payload, onHint) }) })
	c.tasks.Go(func() {
		for pause.For(ctx, hintGap) {
			if !within(&c.heededAt, heededTime) {
				pause.ForOr(ctx, slowGap-hintGap, c.hurry)
			}
			select {
			case first := <-c.pending:
				c.send(ctx, first)
			case <-ctx.Done():
			}
		}
	})
	return c
}

// Close ends the exchange of hints, if there is a cluster. It comes before the store's own Close.
func (c *Cluster) Close() {
	if c != nil {
		defer time.AfterFunc(closeTime, c.Sever).Stop()
		c.cancel()
		c.tasks.Wait()
	}
}

// Announce passes a hint to the other nodes. It never blocks.
func (c *Cluster) Announce(hint Hint) {
	// Without a way to hear hints, the other nodes are polling too.
	if c.Listening() {
		select {
		case c.pending <- hint:
		default:
		}
		if hint.Work || hint.Heeded || len(c.pending) > maxPending/2 {
			pause.Wake(c.hurry)
		}
	}
}

func within(at *atomic.Int64, age time.Duration) bool {
	return time.Since(time.Unix(0, at.Load())).Abs() < age
}

// Listening reports whether hints can arrive. If not, callers should poll faster.
func (c *Cluster) Listening() bool { return c.db.Listening() }

// payload is a hint on its way.
type payload struct {
	Sender string
	Hint
}

// send merges a hint with all that wait behind it.
func (c *Cluster) send(ctx context.Context, hint Hint) {
	for range len(c.pending) {
		next := <-c.pending
		hint = Hint{append(hint.Threads, next.Threads...), hint.Work || next.Work, hint.Heeded || next.Heeded}
	}
	left := slices.Compact(slices.Sorted(slices.Values(hint.Threads)))
	for more := true; more; more = len(left) > 0 {
		n := min(len(left), threadsPerPayload)
		hint.Threads, left = left[:n], left[n:]
		c.db.Notify(ctx, string(rawjson.Of(payload{c.sender, hint})))
	}
}

func (c *Cluster) receive(text string, onHint func(Hint) bool) {
	got := rawjson.As[payload]([]byte(text))
	if got.Sender == c.sender {
		return
	}
	if got.Heeded {
		c.heededAt.Store(time.Now().UnixNano())
		pause.Wake(c.hurry)
	}
	if onHint(got.Hint) && !within(&c.saidAt, heededTime/4) {
		c.saidAt.Store(time.Now().UnixNano())
		c.Announce(Hint{Heeded: true})
	}
}

// Sever drops this node's connections. Whatever was using one fails at once.
func (c *Cluster) Sever() { c.db.Sever() }

// bury deletes the nodes that meet a condition, and ends their open transactions.
func bury(tx *db.Tx, condition string, args ...any) {
	silence(tx, `DELETE FROM nodes WHERE `+condition, args...)
}

// silence ends the open transactions of the nodes that a statement changes.
func silence(tx *db.Tx, statement string, args ...any) {
	tx.Exec(`WITH dead AS (`+statement+` RETURNING home)
		SELECT pg_terminate_backend(pid) FROM pg_stat_activity
		WHERE datname = current_database() AND usename = session_user AND pid <> pg_backend_pid()
			AND application_name IN (SELECT home FROM dead) AND backend_xid IS NOT NULL`, args...)
}

// Join makes a node alive for one lease, and reports whether it is the only one. It declares the caller's former node
// dead or, if this is the caller's first, whichever held the same home before.
func (c *Cluster) Join(ctx context.Context, node, former decide.NodeID) (alone bool, err error) {
	err = c.db.Urgently(ctx, func(tx *db.Tx) {
		bury(tx, `id = $1 OR $1 = '' AND home = $2`, former, c.db.Home)
		alone = c.enter(tx, node, nil)
	})
	return alone, err
}

// Succeed is a first Join that returns the home's earlier nodes. They stay alive for one more lease, or until Leave.
func (c *Cluster) Succeed(ctx context.Context, node decide.NodeID) (alone bool, elders []decide.NodeID, err error) {
	err = c.db.Urgently(ctx, func(tx *db.Tx) {
		silence(tx, prolong+`home = $1`, c.db.Home, c.db.LeaseTTL.Milliseconds())
		elders = db.Column[decide.NodeID](tx, `SELECT id FROM nodes WHERE home = $1`, c.db.Home)
		alone = c.enter(tx, node, elders)
	})
	return alone, elders, err
}

const prolong = `UPDATE nodes SET expires_at = greatest(expires_at, ` + db.PostgresClock + ` + $2) WHERE `

func (c *Cluster) enter(tx *db.Tx, node decide.NodeID, elders []decide.NodeID) (alone bool) {
	postgres.ForgetMarks(tx)
	tx.Exec(`INSERT INTO nodes (id, home, expires_at) VALUES ($1, $2, `+db.PostgresClock+` + $3)`,
		node, c.db.Home, c.db.LeaseTTL.Milliseconds())
	return !tx.Exists(`SELECT 1 FROM nodes WHERE id <> ALL ($1) AND expires_at > `+db.PostgresClock,
		append(slices.Clip(elders), node))
}

// Linger is a node's last heartbeat, which keeps its home's nodes alive for at least a while.
func (c *Cluster) Linger(ctx context.Context, node decide.NodeID, while time.Duration) error {
	return c.db.Urgently(ctx, func(tx *db.Tx) {
		alive := db.Column[decide.NodeID](tx, prolong+`home = $1 RETURNING id`, c.db.Home, while.Milliseconds())
		if !slices.Contains(alive, node) {
			tx.Fail(decide.ErrFenced)
		}
	})
}

// Heartbeat renews a node's lease. It fails with [decide.ErrFenced] if the node has been declared dead, which is final.
func (c *Cluster) Heartbeat(ctx context.Context, node decide.NodeID) error {
	return c.db.Urgently(ctx, func(tx *db.Tx) {
		if !tx.Exists(`UPDATE nodes SET expires_at = `+db.PostgresClock+` + $2 WHERE id = $1 RETURNING 1`,
			node, c.db.LeaseTTL.Milliseconds()) {
			tx.Fail(decide.ErrFenced)
		}
	})
}

// Leave declares nodes dead.
func (c *Cluster) Leave(ctx context.Context, nodes ...decide.NodeID) error {
	if len(nodes) == 0 {
		return nil
	}
	return c.db.Urgently(ctx, func(tx *db.Tx) { tx.Exec(`DELETE FROM nodes WHERE id = ANY ($1)`, nodes) })
}

// Reap declares dead the nodes whose lease has run out. A row's lock decides between this and a late heartbeat.
func (c *Cluster) Reap(ctx context.Context) error {
	const expired = `SELECT id FROM nodes WHERE expires_at <= ` + db.PostgresClock
	if found, err := db.Finds(ctx, c.db, expired); !found {
		return err
	}
	// The pool may be full of writes that wait for the dead node's locks.
	return c.db.Urgently(ctx, func(tx *db.Tx) { bury(tx, `id IN (`+expired+` FOR UPDATE SKIP LOCKED)`) })
}

// Heads returns the last seq of each of some threads.
func (c *Cluster) Heads(ctx context.Context, threads []thread.ID) (map[thread.ID]thread.Seq, error) {
	return db.Read(ctx, c.db, func(tx *db.Tx) map[thread.ID]thread.Seq {
		heads := make(map[thread.ID]thread.Seq, len(threads))
		var id thread.ID
		var head thread.Seq
		for range tx.Query(`SELECT id, (SELECT coalesce(max(seq), 0) FROM events WHERE thread_id = id)
			FROM unnest($1::text[]) AS id`, threads).Each(&id, &head) {
			heads[id] = head
		}
		return heads
	})
}

// Wanted lists the turns that a node owns and should go on running.
func (c *Cluster) Wanted(ctx context.Context, node decide.NodeID) ([]thread.TurnID, error) {
	return c.turns(ctx, `owner = $1 AND owner <> '' AND stopping = 0`, node)
}

// Owned lists those of some turns that a node still holds.
func (c *Cluster) Owned(ctx context.Context, turns []thread.TurnID) ([]thread.TurnID, error) {
	return c.turns(ctx, `id = ANY ($1) AND owner <> ''`, turns)
}

// Over lists those of some turns that have ended or are stopping.
func (c *Cluster) Over(ctx context.Context, turns []thread.TurnID) ([]thread.TurnID, error) {
	return c.turns(ctx, `id = ANY ($1) AND (live_root IS NULL OR stopping = 1)`, turns)
}

func (c *Cluster) turns(ctx context.Context, condition string, arg any) ([]thread.TurnID, error) {
	return db.Read(ctx, c.db, func(tx *db.Tx) []thread.TurnID {
		return db.Column[thread.TurnID](tx, `SELECT id FROM turns WHERE `+condition, arg)
	})
}
