package store

import (
	"context"
	"encoding/binary"
	"fmt"

	"github.com/holdfast-runtime/holdfast/internal/decide"
	"github.com/holdfast-runtime/holdfast/internal/store/db"
	"github.com/holdfast-runtime/holdfast/internal/store/sqlite"
	"github.com/holdfast-runtime/holdfast/thread"
)

// An import is too large for one transaction, which would keep every other write
// waiting. So it is staged: its rows are written in batches under their threads'
// ids, where nothing finds them until one small commit adds the threads themselves.

// The kinds of row in the table staged.
const (
	// stagedThread holds an id for the import, and then the thread's record too.
	stagedThread = "thread"
	// stagedCharges enter the ledger once their threads are visible.
	stagedCharges = "charges"
)

var errAbandoned = thread.Errorf(thread.CodeUnavailable,
	"the import was given up, since this node lost its lease. Nothing was added, so it is safe to retry")

// Staging is an import under way. It is for one goroutine.
type Staging struct {
	store *Store
	// ID names the import.
	ID      string
	owner   decide.NodeID
	batches int
	// tombstones holds the seq of the event that a deleted thread has left. An event
	// with the same seq waits in held until that one can go.
	tombstones map[thread.ID]thread.Seq
	held       map[thread.ID]eventRow
}

// stagedRoot is a thread's record in the table staged.
type stagedRoot struct {
	Thread *decide.Thread
	Shared decide.Span
}

type chargeBatch struct {
	Root    thread.ID
	Charges []decide.Charge
}

// Stage begins an import, which the caller must end with [Staging.Close]. A node
// runs one at a time, and never during [Store.SweepImports].
func (s *Store) Stage(ctx context.Context, node decide.NodeID) (*Staging, error) {
	g := &Staging{
		store: s, ID: NewID(), owner: node, tombstones: map[thread.ID]thread.Seq{}, held: map[thread.ID]eventRow{},
	}
	return g, db.Do(ctx, s.db, func(tx *db.Tx) {
		tx.Exec(`INSERT INTO imports (id, owner, published) VALUES ($1, $2, 0)`, g.ID, node)
	})
}

// hold fails a write if the disk is full, or a sweep has taken the import for dead.
func (g *Staging) hold(tx *db.Tx) Tx {
	tx.Fail(g.store.local.Admit(sqlite.Beginning))
	if !tx.Exists(`UPDATE imports SET owner = owner WHERE id = $1 AND owner = $2 RETURNING 1`, g.ID, g.owner) {
		tx.Fail(errAbandoned)
	}
	return Tx{tx}
}

// Claim reserves a thread's id. It reports false if the store, or this import, has that thread.
func (g *Staging) Claim(ctx context.Context, id thread.ID) (bool, error) {
	return db.Commit(ctx, g.store.db, func(t *db.Tx) bool {
		tx := g.hold(t)
		if !tx.Exists(stage+` RETURNING 1`, id, g.ID, stagedThread) {
			if db.Value[string](t, `SELECT import_id FROM staged WHERE id = $1`, id) != g.ID {
				tx.Refuse(thread.CodeConflict,
					"another node is importing thread %s: try again when it has finished", id)
			}
			return false
		}
		if tx.Exists(`SELECT 1 FROM threads WHERE id = $1`, id) {
			tx.Exec(unstage, id)
			return false
		}
		g.tombstones[id] = db.Value[thread.Seq](t, `SELECT seq FROM events WHERE thread_id = $1`, id)
		tx.vacate(id)
		return true
	})
}

const (
	stage   = `INSERT INTO staged (id, import_id, kind) VALUES ($1, $2, $3) ON CONFLICT (id) DO NOTHING`
	unstage = `DELETE FROM staged WHERE id = $1`
)

// NewHolder names a span that belongs to no thread.
func NewHolder() thread.ID { return thread.ID("span_" + NewID()) }

// vacate gives another name to what forks still share of a deleted thread.
func (tx Tx) vacate(id thread.ID) {
	// This waits for any fork that is being made, so that the renaming sees it.
	if !tx.Exists(`UPDATE forks SET entries = entries WHERE source_id = $1 RETURNING 1`, id) {
		return
	}
	holder := NewHolder()
	tx.Exec(`UPDATE forks SET source_id = $1 WHERE source_id = $2`, holder, id)
	for _, table := range []string{
		"forks", "turns", "items", "transcript", "file_changes", "search_documents", "upload_uses",
	} {
		tx.Exec(`UPDATE `+table+` SET thread_id = $1 WHERE thread_id = $2`, holder, id)
	}
}

// Save stages a batch of a claimed thread. Its events stay out of the feed of all threads, where they would be taken
// for news.
func (g *Staging) Save(ctx context.Context, root thread.ID, batch decide.Batch) error {
	g.batches++
	return db.Do(ctx, g.store.db, func(t *db.Tx) {
		tx := g.hold(t)
		if batch.Shared.Thread != "" {
			tx.Exec(stage, batch.Shared.Thread, g.ID, stagedThread)
		}
		// The items come with their text, so there are no deltas to look for.
		records := decide.Changes{Root: root, Turns: batch.Turns, Items: batch.Items, Entries: batch.Entries}
		tx.saveRecords(&records, "", new(image))
		tx.saveUses(batch.Uses)
		for _, e := range batch.Events {
			if row := tx.adoptedRow(e); g.tombstones[row.thread] == row.seq {
				g.held[row.thread] = row
			} else {
				tx.insertEvents(row)
			}
		}
		if len(batch.Charges) > 0 {
			tx.Exec(`INSERT INTO staged (record, id, import_id, kind) VALUES ($1, $2, $3, $4)`,
				tx.Encode(chargeBatch{root, batch.Charges}), fmt.Sprintf("%s/%d", g.ID, g.batches), g.ID, stagedCharges)
		}
		if th := batch.Finished; th != nil {
			tx.Exec(`UPDATE staged SET record = $1 WHERE id = $2`, tx.Encode(stagedRoot{th, batch.Shared}), th.ID)
		}
	})
}

func (tx Tx) adoptedRow(e decide.AdoptedEvent) eventRow {
	row := tx.newEventRow(e.Event)
	if len(e.Fragments) > 0 {
		row.name, row.data = foldedDeltas, binary.AppendUvarint(nil, uint64(e.Offset))
		for _, length := range e.Fragments {
			row.data = binary.AppendUvarint(row.data, uint64(length))
		}
	}
	return row
}

// Publish makes all the staged threads visible at once.
func (g *Staging) Publish(ctx context.Context, by thread.Actor) error {
	var changes decide.Changes
	return g.store.db.Write(ctx, db.Write{Committed: func() { g.store.opts.OnCommit(changes) }, Run: func(t *db.Tx) {
		tx := g.hold(t)
		const threads = ` FROM staged WHERE import_id = $1 AND kind = $2`
		ids := db.Column[thread.ID](tx.Tx,
			`SELECT id`+threads+` AND record IS NOT NULL ORDER BY id`, g.ID, stagedThread)
		tx.lockPositions()
		// Taken before any tombstone goes, so that no position is given twice.
		last := db.Value[Position](tx.Tx, lastPosition)
		changes.Events = nil
		for i, id := range ids {
			g.publishThread(tx, by, id, last+Position(i)+1)
			changes.Events = append(changes.Events,
				decide.Event{Event: thread.Event{ThreadID: id, Name: thread.ThreadStarted}})
		}
		tx.Exec(`DELETE`+threads, g.ID, stagedThread)
		tx.Exec(`UPDATE imports SET published = 1 WHERE id = $1`, g.ID)
	}})
}

// publishThread announces a thread in the feed of all threads, by its first event.
func (g *Staging) publishThread(tx Tx, by thread.Actor, id thread.ID, position Position) {
	var staged stagedRoot
	if !tx.Query(`SELECT record FROM staged WHERE id = $1`, id).Decode(&staged, "imported thread %s", id) {
		return // The transaction has failed.
	}
	CheckNotErasing(tx.Tx, staged.Thread.Owner)
	tx.saveThread(staged.Thread.Root(), staged.Thread)
	tx.addLabels(staged.Thread.Thread)
	tx.saveFork(id, staged.Shared)
	tx.saveAudit(&decide.Changes{Audit: decide.AuditImport(staged.Thread)}, by)
	if seq := g.tombstones[id]; seq > 0 {
		tx.Exec(`DELETE FROM events WHERE thread_id = $1 AND seq = $2`, id, seq)
	}
	if row, held := g.held[id]; held {
		tx.insertEvents(row)
	}
	tx.Exec(`UPDATE events SET position = $2, owner_id = $3
		WHERE thread_id = $1 AND seq = (SELECT min(seq) FROM events WHERE thread_id = $1)`,
		id, position, ownerOrNull(staged.Thread.Owner))
}

// Close charges a published import's usage, and deletes the rows of any other. What it cannot finish,
// [Store.SweepImports] will.
func (g *Staging) Close(ctx context.Context) error { return g.store.clearImport(ctx, g.ID) }

// SweepImports closes the imports that were cut off: this node's, and those of dead ones.
func (s *Store) SweepImports(ctx context.Context, node decide.NodeID) error {
	ids, err := db.Read(ctx, s.db, func(tx *db.Tx) []string {
		others := tx.Pick(`owner <> $1`, `owner NOT IN (SELECT id FROM nodes)`)
		return db.Column[string](tx, `SELECT id FROM imports WHERE owner = $1 OR `+others, node)
	})
	for i := 0; i < len(ids) && err == nil; i++ {
		err = s.clearImport(ctx, ids[i])
	}
	return err
}

// clearImport works in small transactions, each under the import's lock.
func (s *Store) clearImport(ctx context.Context, importID string) error {
	return db.Repeat(ctx, s.db, func(t *db.Tx) (more bool) {
		tx, published := Tx{t}, 0
		var id, kind string
		var record []byte
		switch {
		case !tx.Query(`UPDATE imports SET owner = '' WHERE id = $1 RETURNING published`, importID).Scan(&published):
			return false
		case !tx.Query(`SELECT id, kind, CASE kind WHEN $2 THEN record END FROM staged WHERE import_id = $1 LIMIT 1`,
			importID, stagedCharges).Scan(&id, &kind, &record):
			if tx.Exec(`DELETE FROM imports WHERE id = $1`, importID); s.local != nil {
				tx.Exec(sqlite.Shrink)
			}
			return false
		case kind == stagedThread:
			if tx.deleteSome(thread.ID(id)) {
				return true
			}
		case published == 1:
			var batch chargeBatch
			tx.Decode(record, &batch, "the usage of import %s", importID)
			tx.saveCharges(batch.Root, tx.ownerOf(batch.Root), batch.Charges, new(int64))
		}
		tx.Exec(unstage, id)
		return true
	})
}

// deleteSome deletes part of what was staged for a thread, and reports whether more is left.
func (tx Tx) deleteSome(id thread.ID) (left bool) {
	const rowsAtOnce = 2048
	tx.releaseUploads(id, 0)
	for _, table := range []struct{ rows, key string }{
		{`events WHERE ` + notTombstone + ` AND`, "seq"}, {"turns WHERE", "seq"}, {"items WHERE", "seq"},
		{"transcript WHERE", "n"},
	} {
		rows, last := ` FROM `+table.rows+` thread_id = $1`, decide.MaxSeq
		left = tx.Query(`SELECT `+table.key+rows+` ORDER BY 1 LIMIT 1 OFFSET $2`, id, rowsAtOnce).Scan(&last)
		if tx.Exec(`DELETE`+rows+` AND `+table.key+` <= $2`, id, last); left {
			break
		}
	}
	return left
}
