package store

import (
	"bytes"
	"cmp"
	"context"
	"math"
	"time"

	"github.com/holdfast-runtime/holdfast/internal/base/lists"
	"github.com/holdfast-runtime/holdfast/internal/decide"
	"github.com/holdfast-runtime/holdfast/internal/store/db"
	"github.com/holdfast-runtime/holdfast/internal/store/postgres"
	"github.com/holdfast-runtime/holdfast/internal/store/sqlite"
	"github.com/holdfast-runtime/holdfast/thread"
)

// The queries that find work touch only partial indexes, so settled history and sleeping turns cost them nothing.

// Orphans is work that has outlived its node, or must not outlive a restart.
type Orphans struct {
	Dead  []decide.NodeID
	Trees []thread.ID
}

// Orphans lists the trees in which a dead node holds a turn or a lease. On SQLite
// every owner counts as dead, so only a starting runtime may ask. If the whole
// runtime has restarted, onRestart is its default policy, and otherwise empty.
func (s *Store) Orphans(ctx context.Context, onRestart thread.RestartPolicy) (Orphans, error) {
	held := ` AND owner <> ''`
	if s.local == nil {
		held += ` AND owner NOT IN (SELECT id FROM nodes)`
	}
	return Read(ctx, s, func(tx Tx) Orphans {
		postgres.ByIndex(tx.Tx)
		var trees []thread.ID
		var dead []decide.NodeID
		var root thread.ID
		var owner decide.NodeID
		// With coalesce and a range of owners, no planner prefers the index of live turns, which has all that sleep.
		query := `SELECT live_root, owner FROM turns WHERE coalesce(live_root, '') <> '' AND owner > ''` + held +
			` UNION SELECT live_root, owner FROM operations WHERE live_root IS NOT NULL` + held
		for range tx.Query(query).Each(&root, &owner) {
			trees, dead = append(trees, root), append(dead, owner)
		}
		// Unless all turns end by default, this reads only the index of those that do.
		ending := `SELECT live_root FROM turns WHERE live_root IS NOT NULL AND on_restart = 'interrupt'`
		if onRestart == thread.RestartInterrupt {
			ending += ` UNION ALL SELECT live_root FROM turns WHERE live_root IS NOT NULL AND on_restart = ''`
		}
		if onRestart != "" {
			trees = append(trees, db.Column[thread.ID](tx.Tx, ending)...)
		}
		return Orphans{Dead: lists.Union(dead), Trees: lists.Union(trees)}
	})
}

// Runnable lists the trees of up to limit turns that wait for a node, in the
// workspaces that has accepts. The longest wait comes first.
func (s *Store) Runnable(ctx context.Context, limit int, has func(workspace string) bool) ([]thread.ID, error) {
	return db.Read(ctx, s.db, func(tx *db.Tx) (trees []thread.ID) {
		postgres.ByIndex(tx)
		for _, workspace := range db.Column[string](tx,
			`SELECT workspace FROM turns WHERE runnable_at IS NOT NULL GROUP BY workspace ORDER BY min(runnable_at)`) {
			if len(trees) < limit && has(workspace) {
				trees = append(trees, db.Column[thread.ID](tx, `SELECT live_root FROM turns
					WHERE runnable_at IS NOT NULL AND workspace = $1 ORDER BY runnable_at LIMIT $2`,
					workspace, limit-len(trees))...)
			}
		}
		return trees
	})
}

// Due is the work whose time has come.
type Due struct {
	// Expired names the tree of each request that is past its deadline.
	Expired []thread.ID
	// Schedules are those whose next tick has come.
	Schedules []thread.ScheduleID
	// Operations says that some are claimable, and Outbox that it has events for the log.
	Operations, Outbox bool
	// Jobs says that some are running.
	Jobs bool
	// Routes says that turns wait for some, so there are [Store.Queues].
	Routes bool
	// Lines says that some owners have turns in line.
	Lines bool
	// Erasure says that [Store.Erase] has work.
	Erasure bool
	// Next is how long until more falls due, or zero.
	Next time.Duration
}

// Due lists up to limit expired requests and due schedules, and tells what else there is to do.
func (s *Store) Due(ctx context.Context, limit int) (Due, error) {
	const never = math.MaxInt64
	return db.Read(ctx, s.db, func(tx *db.Tx) (due Due) {
		postgres.ByIndex(tx)
		now := tx.Now()
		// What is overdue must not hide the times to come, so each index is also asked for its first after now.
		var deadline, tick, claimable, nextDeadline, nextTick int64
		tx.Query(`SELECT
			(SELECT coalesce(min(deadline), $1) FROM requests WHERE deadline IS NOT NULL),
			(SELECT coalesce(min(next_at), $1) FROM schedules WHERE next_at IS NOT NULL),
			(SELECT coalesce(min(claimable_at), $1) FROM operations WHERE claimable_at IS NOT NULL),
			(SELECT coalesce(min(deadline), $1) FROM requests WHERE deadline > $2),
			(SELECT coalesce(min(next_at), $1) FROM schedules WHERE next_at > $2),
			(SELECT min(due_at) FROM outbox WHERE target = '') IS NOT NULL,
			(SELECT min(route) FROM requests WHERE route IS NOT NULL) IS NOT NULL,
			(SELECT min(line_of) FROM turns WHERE line_of IS NOT NULL) IS NOT NULL,
			(SELECT min(home) FROM jobs WHERE home IS NOT NULL) IS NOT NULL`, never, now.UnixMilli(),
		).Scan(&deadline, &tick, &claimable, &nextDeadline, &nextTick, &due.Outbox, &due.Routes, &due.Lines, &due.Jobs)
		for _, at := range []int64{nextDeadline, nextTick, claimable} {
			if wait := time.UnixMilli(at).Sub(now); at != never && wait > 0 {
				due.Next = min(wait, cmp.Or(due.Next, wait))
			}
		}
		due.Operations = claimable <= now.UnixMilli()
		due.Erasure = s.local != nil && sqlite.LastErasure(tx) > 0
		if deadline <= now.UnixMilli() {
			due.Expired = db.Column[thread.ID](tx, `SELECT live_root FROM requests WHERE deadline <= $1
				ORDER BY deadline LIMIT $2`, now.UnixMilli(), limit)
		}
		if tick <= now.UnixMilli() {
			due.Schedules = db.Column[thread.ScheduleID](tx, `SELECT id FROM schedules WHERE next_at <= $1
				ORDER BY next_at LIMIT $2`, now.UnixMilli(), limit)
		}
		return due
	})
}

// Backlog counts the work that has not ended, on all nodes.
type Backlog struct {
	Turns, Runnable, Requests, Operations, Outbox int64
	Waiting                                       []thread.WaitCount
}

// Backlog reads only the indexes of live work.
func (s *Store) Backlog(ctx context.Context) (Backlog, error) {
	return Read(ctx, s, func(tx Tx) (b Backlog) {
		tx.Query(`SELECT
			(SELECT count(*) FROM turns WHERE live_root IS NOT NULL),
			(SELECT count(*) FROM turns WHERE runnable_at IS NOT NULL),
			(SELECT count(*) FROM requests WHERE pending_at IS NOT NULL),
			(SELECT count(*) FROM operations WHERE live_root IS NOT NULL),
			(SELECT count(*) FROM outbox)`).Scan(&b.Turns, &b.Runnable, &b.Requests, &b.Operations, &b.Outbox)
		b.Waiting = tx.waitCounts()
		return b
	})
}

// LiveTurns lists the turns that are not settled.
func (s *Store) LiveTurns(ctx context.Context) ([]thread.TurnID, error) {
	return db.Read(ctx, s.db, func(tx *db.Tx) []thread.TurnID {
		return db.Column[thread.TurnID](tx, `SELECT id FROM turns WHERE live_root IS NOT NULL`)
	})
}

// EachUnsettled visits every turn that has not ended, on any node. It may visit one more than once.
func (s *Store) EachUnsettled(ctx context.Context, visit func(thread.Turn)) error {
	return s.db.Read(ctx, func(tx *db.Tx) {
		var data []byte
		for range tx.Query(`SELECT record FROM turns WHERE live_root IS NOT NULL`).Each(&data) {
			var turn decide.Turn
			// A damaged record cannot run, so it needs no route.
			if !tx.Tolerate(func() { tx.Decode(data, &turn, "a turn") }) {
				visit(turn.Turn)
			}
		}
	})
}

// SecretsInUse returns the files of secrets that threads, schedules, unsettled turns and running jobs refer to. It
// reads every thread, in one snapshot, so that no fork slips past it.
func (s *Store) SecretsInUse(ctx context.Context) (map[string]bool, error) {
	return Read(ctx, s, func(tx Tx) map[string]bool {
		const records = `SELECT record FROM threads UNION ALL SELECT record FROM turns WHERE live_root IS NOT NULL
			UNION ALL SELECT record FROM jobs WHERE home IS NOT NULL UNION ALL SELECT record FROM schedules`
		used := map[string]bool{}
		var data []byte
		for range tx.Query(records).Each(&data) {
			if !bytes.Contains(data, []byte(`"secrets_file"`)) {
				continue
			}
			var record struct {
				Environment decide.Environment `json:"environment"`
				Progress    struct {
					Environment decide.Environment `json:"environment"`
				} `json:"progress"`
			}
			tx.Decode(data, &record, "a thread, turn or schedule")
			used[record.Environment.SecretsFile], used[record.Progress.Environment.SecretsFile] = true, true
		}
		return used
	})
}
