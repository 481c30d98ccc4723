package store

import (
	"context"
	"time"

	"github.com/holdfast-runtime/holdfast/internal/decide"
	"github.com/holdfast-runtime/holdfast/internal/store/db"
	"github.com/holdfast-runtime/holdfast/thread"
)

// An owner has a row in erasing from the start of an erasure to its end. A row of owner_workspaces is a directory
// that a home has made. Once it has no owner, it is for that home to remove. A row of erased says for good
// when an owner's latest erasure began, since a JWT cannot be revoked.
const erasingSQL = `
	CREATE TABLE IF NOT EXISTS erasing (owner_id TEXT NOT NULL PRIMARY KEY, began_at BIGINT NOT NULL);
	CREATE TABLE IF NOT EXISTS erased (owner_id TEXT NOT NULL PRIMARY KEY, began_at BIGINT NOT NULL);
	CREATE TABLE IF NOT EXISTS owner_workspaces (
		path TEXT NOT NULL, home TEXT NOT NULL, owner_id TEXT, PRIMARY KEY (path, home));
	CREATE INDEX IF NOT EXISTS owner_workspaces_by_owner ON owner_workspaces (owner_id);`

// ErrErased refuses a step of an erasure that has ended, since the owner may have begun anew.
var ErrErased = thread.Errorf(thread.CodeNotFound, "the erasure has ended")

func erasing(tx *db.Tx, owner thread.OwnerID) bool {
	return owner != "" && tx.Exists(`SELECT 1 FROM erasing WHERE owner_id = $1`, owner)
}

// CheckNotErasing belongs in each transaction that makes something for an owner.
func CheckNotErasing(tx *db.Tx, owner thread.OwnerID) {
	if erasing(tx, owner) {
		tx.Refuse(thread.CodeConflict, "the owner %.80q is being erased, so nothing can be made for them", owner)
	}
}

// heedErasure lets an erasure's own writes through only while it lasts, and no new work meanwhile.
func (tx Tx) heedErasure(target Target, changes *decide.Changes) {
	switch schedule := changes.Schedule; {
	case target.Erasing != "":
		if !erasing(tx.Tx, target.Erasing) {
			tx.Fail(ErrErased)
		}
	case target.Thread == "" && schedule != nil && !schedule.Deleted:
		CheckNotErasing(tx.Tx, tx.ownerOfSchedule(schedule))
	case target.New, changes.Given, target.Node == "" && changes.BeginsWork() && !changes.EndsWork():
		CheckNotErasing(tx.Tx, changes.Owner())
	}
}

func (tx Tx) ownerOfSchedule(s *decide.Schedule) thread.OwnerID {
	if s.Settings != nil && s.Settings.Owner != nil {
		return *s.Settings.Owner
	} else if owner := tx.ownerOf(s.ThreadID); owner != "" {
		return owner
	}
	return db.Value[thread.OwnerID](tx.Tx, lastOwner, s.ThreadID)
}

// BeginErasure reports whether none was under way.
func BeginErasure(tx *db.Tx, owner thread.OwnerID) bool {
	const row = ` (owner_id, began_at) VALUES ($1, $2) ON CONFLICT (owner_id) DO `
	now := tx.Now().UnixMilli()
	if !tx.Exists(`INSERT INTO erasing`+row+`NOTHING RETURNING 1`, owner, now) {
		return false
	}
	tx.Exec(`INSERT INTO erased`+row+`UPDATE SET began_at = $2`, owner, now)
	return true
}

// ErasedAt returns when an owner's latest erasure began, or zero.
func ErasedAt(tx *db.Tx, owner thread.OwnerID) (at time.Time) {
	if millis := db.Value[int64](tx, `SELECT began_at FROM erased WHERE owner_id = $1`, owner); millis != 0 {
		at = time.UnixMilli(millis)
	}
	return at
}

// Erasing reports whether an owner's erasure is under way.
func (s *Store) Erasing(ctx context.Context, owner thread.OwnerID) (bool, error) {
	return db.Read(ctx, s.db, func(tx *db.Tx) bool { return erasing(tx, owner) })
}

// Erasures lists the oldest of those that are under way.
func (s *Store) Erasures(ctx context.Context, limit int) ([]thread.OwnerID, error) {
	return db.Read(ctx, s.db, func(tx *db.Tx) []thread.OwnerID {
		return db.Column[thread.OwnerID](tx, `SELECT owner_id FROM erasing ORDER BY began_at LIMIT $1`, limit)
	})
}

// SchedulesOf lists those that make an owner's threads, or prompt one of them.
func (s *Store) SchedulesOf(ctx context.Context, owner thread.OwnerID) ([]thread.ScheduleID, error) {
	return Read(ctx, s, func(tx Tx) (found []thread.ScheduleID) {
		for _, id := range db.Column[thread.ScheduleID](tx.Tx, `SELECT id FROM schedules`) {
			// One that cannot be read cannot fire either.
			tx.Tolerate(func() {
				if tx.ownerOfSchedule(tx.schedule(id, "")) == owner {
					found = append(found, id)
				}
			})
		}
		return found
	})
}

// RootsOf lists some of an owner's root threads. Those that are at work come first, and may come twice.
func (s *Store) RootsOf(ctx context.Context, owner thread.OwnerID, limit int) ([]thread.ID, error) {
	return db.Read(ctx, s.db, func(tx *db.Tx) []thread.ID {
		busy := db.Column[thread.ID](tx, `SELECT busy.id FROM (
				SELECT live_root AS id FROM turns WHERE live_root IS NOT NULL AND stopping = 0
				UNION SELECT root_id FROM jobs WHERE home IS NOT NULL AND stopping = 0) AS busy
			WHERE (SELECT owner_id FROM threads WHERE id = busy.id) = $1 LIMIT $2`, owner, limit)
		return append(busy, db.Column[thread.ID](tx,
			`SELECT id FROM threads WHERE owner_id = $1 AND parent_id IS NULL LIMIT $2`, owner, limit)...)
	})
}

// EndErasure removes the rest of an owner's rows, with those that more deletes, unless a thread is left.
// This home must have removed the owner's workspaces.
func (s *Store) EndErasure(ctx context.Context, owner thread.OwnerID, more func(*db.Tx)) error {
	return db.Do(ctx, s.db, func(tx *db.Tx) {
		if tx.Exists(`SELECT 1 FROM threads WHERE owner_id = $1 LIMIT 1`, owner) ||
			!tx.Exists(`DELETE FROM erasing WHERE owner_id = $1 RETURNING 1`, owner) {
			return
		}
		forget := func() {
			tx.Exec(`DELETE FROM owner_workspaces WHERE owner_id = $1 AND home IN ('', $2)`, owner, s.Home())
			tx.Exec(`UPDATE owner_workspaces SET owner_id = NULL WHERE owner_id = $1`, owner)
			ForgetAudit(tx, owner)
			ForgetAccount(tx, owner)
			more(tx)
		}
		if s.local != nil {
			s.local.Erasing(tx, forget)
		} else {
			forget()
		}
	})
}

// NoteWorkspace records a directory that this home is about to make for an owner.
func (s *Store) NoteWorkspace(ctx context.Context, owner thread.OwnerID, path string) error {
	return db.Do(ctx, s.db, func(tx *db.Tx) {
		CheckNotErasing(tx, owner)
		tx.Exec(`INSERT INTO owner_workspaces (path, home, owner_id) VALUES ($1, $2, $3)
			ON CONFLICT (path, home) DO UPDATE SET owner_id = $3`, path, s.Home(), owner)
	})
}

// WorkspacesOf lists the directories that any home has made for an owner.
func (s *Store) WorkspacesOf(ctx context.Context, owner thread.OwnerID) ([]string, error) {
	return db.Read(ctx, s.db, func(tx *db.Tx) []string {
		return db.Column[string](tx, `SELECT DISTINCT path FROM owner_workspaces WHERE owner_id = $1`, owner)
	})
}

// SweepWorkspaces removes those that this home made for owners whom another has erased. On a shared volume such
// a path may have been made anew since, and then stays.
func (s *Store) SweepWorkspaces(ctx context.Context, remove func(path string) error) error {
	const left = ` FROM owner_workspaces WHERE owner_id IS NULL AND home = $1`
	paths, err := db.Read(ctx, s.db, func(tx *db.Tx) []string {
		return db.Column[string](tx, `SELECT path`+left+` LIMIT 100`, s.Home())
	})
	for i := 0; i < len(paths) && err == nil; i++ {
		var anew bool
		if anew, err = db.Read(ctx, s.db, func(tx *db.Tx) bool {
			return tx.Exists(`SELECT 1 FROM owner_workspaces WHERE path = $1 AND owner_id IS NOT NULL`, paths[i])
		}); err == nil && !anew {
			err = remove(paths[i])
		}
		if err == nil {
			err = db.Do(ctx, s.db, func(tx *db.Tx) { tx.Exec(`DELETE`+left+` AND path = $2`, s.Home(), paths[i]) })
		}
	}
	return err
}

// Owners lists those who have a thread, in the order of their ids.
func (s *Store) Owners(ctx context.Context, page Page) (Listed[thread.OwnerSummary], error) {
	var threads, latest, erasing int64
	all := Listing{More: []any{&threads, &latest, &erasing}, SQL: `SELECT CAST($1 AS BIGINT), owner_id, NULL,
			count(*) - count(parent_id), max(updated_at), (SELECT count(*) FROM erasing WHERE owner_id = t.owner_id)
		FROM threads t WHERE owner_id > $2 GROUP BY owner_id ORDER BY owner_id`}
	return Read(ctx, s, func(tx Tx) Listed[thread.OwnerSummary] {
		return List(tx, all, page, func(id string, _ []byte) thread.OwnerSummary {
			return thread.OwnerSummary{
				ID: thread.OwnerID(id), Threads: threads, LastActiveAt: time.UnixMilli(latest).UTC(),
				Erasing: erasing > 0,
			}
		})
	})
}
