package store

import (
	"context"
	"fmt"

	"github.com/holdfast-runtime/holdfast/internal/decide"
	"github.com/holdfast-runtime/holdfast/internal/store/db"
	"github.com/holdfast-runtime/holdfast/thread"
)

// The column owner_id is NULL in the rows that have no owner, so one person's store pays nothing for these indexes.
// A request has it only while it is in the inbox, and an event only if it is in the feed.
const ownersSQL = `
	CREATE INDEX IF NOT EXISTS threads_by_owner ON threads (owner_id, updated_at, id) WHERE owner_id IS NOT NULL;
	CREATE INDEX IF NOT EXISTS events_by_owner ON events (owner_id, position) WHERE owner_id IS NOT NULL;
	CREATE INDEX IF NOT EXISTS requests_by_owner ON requests (owner_id, pending_at, id) WHERE owner_id IS NOT NULL;
	CREATE INDEX IF NOT EXISTS usage_by_owner ON usage_thread_hours (owner_id, hour) WHERE owner_id IS NOT NULL;
	CREATE TABLE IF NOT EXISTS tokens (
		id TEXT NOT NULL PRIMARY KEY, secret TEXT NOT NULL UNIQUE, owner_id TEXT, created_at BIGINT NOT NULL,
		expires_at BIGINT NOT NULL, record {bytes} NOT NULL);
	CREATE INDEX IF NOT EXISTS tokens_by_age ON tokens (created_at, id);
	CREATE INDEX IF NOT EXISTS tokens_by_owner ON tokens (owner_id, created_at, id);
	CREATE INDEX IF NOT EXISTS tokens_by_end ON tokens (expires_at);
	CREATE TABLE IF NOT EXISTS revocations (id BIGINT NOT NULL PRIMARY KEY, total BIGINT NOT NULL);`

var ownedTables = []string{"threads", "events", "requests", "usage_calls", "usage_thread_hours"}

func ownerOrNull(owner thread.OwnerID) any { return nullUnless(owner != "", owner) }

// Selection picks threads, and what is theirs. The zero Selection picks all.
type Selection struct {
	Owner thread.OwnerID `query:"owner" doc:"Only this owner's."`
	// TaskID and Metadata are those of a thread's root.
	TaskID   string       `query:"task_id" doc:"Only the threads with this task_id, and their children."`
	Metadata thread.Match `query:"metadata" doc:"As metadata.KEY=VALUE: only the threads that have all these."`
	// Root, if set, picks only that thread and its children.
	Root thread.ID
	// Owned leaves out the threads that have no owner.
	Owned bool

	among candidates
}

// Where returns the conditions on a table with an owner_id, each after AND. Its rows name their thread in
// column. The conditions' values are appended to args, whose first is placeholder number first.
func (s Selection) Where(column string, first int, args *[]any) (sql string) {
	bind := func(value any) string {
		*args = append(*args, value)
		return fmt.Sprintf("$%d", first+len(*args)-1)
	}
	if s.Owner != "" {
		sql += ` AND owner_id = ` + bind(s.Owner)
	} else if s.Owned {
		sql += ` AND coalesce(owner_id, '') <> ''` // So no planner takes an index that is in the order of owners.
	}
	if s.Root != "" {
		sql += ` AND EXISTS (SELECT 1 FROM threads picked WHERE picked.id = ` + column +
			` AND coalesce(picked.root_id, picked.id) = ` + bind(s.Root) + `)`
	}
	return sql + s.whereLabelled(column, bind)
}

// Holding says whose a thread's id is.
type Holding struct {
	ID, Root thread.ID
	Owner    thread.OwnerID
}

// Holdings returns those of two ids that name a thread.
func (s *Store) Holdings(ctx context.Context, one, other thread.ID) ([]Holding, error) {
	return Glance(ctx, s, func(tx Tx) (found []Holding) {
		var h Holding
		for range tx.Query(`SELECT id, coalesce(root_id, id), coalesce(owner_id, '') FROM threads WHERE id IN ($1, $2)`,
			one, other).Each(&h.ID, &h.Root, &h.Owner) {
			found = append(found, h)
		}
		return found
	})
}

// EverHeld reports whether an id names a thread or did until its deletion, and whose.
func (s *Store) EverHeld(ctx context.Context, id thread.ID) (owner thread.OwnerID, held bool, _ error) {
	held, err := Read(ctx, s, func(tx Tx) bool {
		return tx.Query(`SELECT coalesce(owner_id, '') FROM threads WHERE id = $1`, id).Scan(&owner) ||
			tx.Query(lastOwner, id).Scan(&owner)
	})
	return owner, held, err
}

const lastOwner = `SELECT coalesce(owner_id, '') FROM events WHERE thread_id = $1 ORDER BY seq DESC LIMIT 1`

// claimID makes way for a thread whose id was chosen. Only its last owner may use a deleted thread's id
// again, since a stream of the old thread may still be open.
func (tx Tx) claimID(id thread.ID, owner thread.OwnerID) {
	if tx.Postgres {
		tx.Exec(`SELECT pg_advisory_xact_lock(hashtextextended($1, 0))`, id)
	}
	var last thread.OwnerID
	switch deleted := tx.Query(lastOwner, id).Scan(&last); {
	case tx.Exists(`SELECT 1 FROM threads WHERE id = $1`, id), tx.Exists(`SELECT 1 FROM staged WHERE id = $1`, id):
		tx.Refuse(thread.CodeConflict, "there is already a thread %s", id)
	case deleted && last != owner:
		tx.Refuse(thread.CodeConflict, "the id %s was that of another owner's thread: choose another", id)
	case deleted:
		// The event of its deletion keeps its place in the feed, so that no position is given twice.
		tx.vacate(id)
		tx.Exec(`UPDATE events SET thread_id = $1 WHERE thread_id = $2`, NewHolder(), id)
	}
}

// giveTree makes the rest of a tree its root's new owner's, and has its words indexed as such.
func (tx Tx) giveTree(root *decide.Thread) {
	for ids := []thread.ID{root.ID}; len(ids) > 0; ids = ids[1:] {
		tx.Exec(`DELETE FROM search_documents WHERE thread_id = $1`, ids[0])
		for _, child := range tx.children(ids[0]) {
			child.Owner, ids = root.Owner, append(ids, child.ID)
			tx.saveThread(root.ID, child)
		}
	}
}

func (tx Tx) ownerOf(id thread.ID) thread.OwnerID {
	return db.Value[thread.OwnerID](tx.Tx, `SELECT coalesce(owner_id, '') FROM threads WHERE id = $1`, id)
}
