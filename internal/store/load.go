package store

import (
	"cmp"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/holdfast-runtime/holdfast/internal/decide"
	"github.com/holdfast-runtime/holdfast/thread"
)

// liveRows has all of a tree that a command may need: the thread $1, its root,
// and whatever is unsettled under that root. A thread may come more than once:
// to avoid that, or to name the root once, SQLite would build a temporary table.
const liveRows = `
	SELECT 'turn', id, thread_id, seq, record, coalesce(prompt, ` + earlierItems + `), 0
		FROM turns WHERE` + underRoot + `
	UNION ALL SELECT 'item', '', thread_id, seq, record, detail, 0 FROM items WHERE` + underRoot + `
	UNION ALL SELECT 'request', id, thread_id, item_seq, record, NULL, 0 FROM requests WHERE` + underRoot + `
	UNION ALL SELECT 'operation', id, thread_id, n, record, NULL, 0 FROM operations WHERE` + underRoot + `
	UNION ALL SELECT 'signal', '', thread_id, n, record, payload, 0 FROM signals WHERE thread_id = ` + rootOf + `
	UNION ALL SELECT 'job', id, root_id, 0, record, NULL, 0 FROM jobs WHERE root_id = ` + rootOf + `
	UNION ALL` + threadRows + `WHERE t.id = $1
	UNION ALL` + threadRows + `WHERE t.id = (SELECT root_id FROM threads WHERE id = $1)
	UNION ALL` + threadRows + `JOIN turns ON thread_id = t.id WHERE thread_id <> $1 AND thread_id <> live_root AND` +
	underRoot

// On PostgreSQL a thread's id has the collation "C", and the columns that name a root have the default. Their indexes
// serve only a comparison in that, and without them each command would read the live rows of all trees.
var liveRowsOnPostgres = strings.ReplaceAll(liveRows, rootOf, rootOf+` COLLATE "default"`)

const (
	// threadRows ends with the length of the transcript, or -1 for a fork, whose own rows are not all of it.
	threadRows = ` SELECT 'thread', t.id, t.id, (SELECT coalesce(max(e.seq), 0) FROM events e WHERE e.thread_id = t.id),
		t.record, NULL, coalesce((SELECT -1 FROM forks f WHERE f.thread_id = t.id),
			(SELECT max(m.n) FROM transcript m WHERE m.thread_id = t.id), 0) FROM threads t `
	rootOf    = `(SELECT coalesce(root_id, id) FROM threads WHERE id = $1)`
	underRoot = ` live_root = ` + rootOf
)

// load reads the live rows of a thread's tree. Its cost does not grow with history.
func (tx Tx) load(id thread.ID) *image {
	im := &image{root: id}
	var r liveRow
	var length int
	query := tx.Query(tx.Pick(liveRows, liveRowsOnPostgres), id)
	for range query.Each(&r.kind, &r.id, &r.thread, &r.seq, &r.data, &r.text, &length) {
		if r.tail = nil; r.kind == threadRow && length >= 0 {
			r.tail = &tail{length: length}
		}
		if r.kind != threadRow || im.thread(r.thread) == nil {
			r.record = new(atomic.Value)
			im.rows = append(im.rows, new(r))
		}
	}
	slices.SortStableFunc(im.rows, func(a, b *liveRow) int { return cmp.Compare(a.seq, b.seq) })
	if own := im.thread(id); own == nil {
		tx.Fail(decide.NotFound("thread", id))
	} else {
		im.root = recordOf(tx, own, decodeThread).Root()
	}
	return im
}

// tree decodes as much of an image as a write wants, for the rules to change.
func (tx Tx) tree(im *image, target Target) *decide.Tree {
	tree, rows := &decide.Tree{Root: im.root, Threads: map[thread.ID]*decide.Thread{}}, im.rows
	if target.Unread && target.Thread != "" {
		tree.Threads[target.Thread] = tx.bareRoot(target.Thread)
	} else if target.Part != (decide.Part{}) {
		rows = im.part(target.Thread, target.Part)
	}
	for _, r := range rows {
		tx.addRow(tree, r)
	}
	slices.SortStableFunc(tree.Turns, func(a, b *decide.Turn) int { return cmp.Compare(a.Seq, b.Seq) })
	slices.SortStableFunc(tree.Items, func(a, b *decide.Item) int { return cmp.Compare(a.Seq, b.Seq) })
	slices.SortStableFunc(tree.Requests, func(a, b *decide.Request) int { return cmp.Compare(a.Call, b.Call) })
	sortJobs(tree.Jobs)
	slices.SortFunc(tree.Signals, func(a, b *decide.Signal) int { return cmp.Compare(a.N, b.N) })
	return tree
}

// bareRoot has only what its deletion needs, none of it from a record.
func (tx Tx) bareRoot(id thread.ID) *decide.Thread {
	th := &decide.Thread{Thread: thread.Thread{ID: id}}
	if !tx.Query(`SELECT coalesce(owner_id, ''), (SELECT coalesce(max(seq), 0) FROM events WHERE thread_id = $1)
		FROM threads WHERE id = $1`, id).Scan(&th.Owner, &th.LastSeq) {
		tx.Fail(decide.NotFound("thread", id))
	}
	return th
}

func (tx Tx) liveThread(r *liveRow) *decide.Thread {
	th := *recordOf(tx, r, decodeThread)
	th.LastSeq = r.seq
	return &th
}

func (tx Tx) addRow(tree *decide.Tree, r *liveRow) {
	switch r.kind {
	case threadRow:
		tree.Threads[r.thread] = tx.liveThread(r)
	case turnRow:
		tree.Turns = append(tree.Turns, tx.complete(recordOf(tx, r, decodeTurnRecord).Clone(), r.text))
	case itemRow:
		item := *recordOf(tx, r, decodeItem)
		item.Detail, tree.Items = string(r.text), append(tree.Items, &item)
	case jobRow:
		tree.Jobs = append(tree.Jobs, new(*recordOf(tx, r, decodeJob)))
	case requestRow:
		tree.Requests = append(tree.Requests, new(*recordOf(tx, r, decodeRequest)))
	case signalRow:
		signal := &decide.Signal{N: int64(r.seq), Payload: string(r.text)}
		tx.Decode(r.data, signal, "a signal of thread %s", r.thread)
		tree.Signals = append(tree.Signals, signal)
	default:
		op := new(decide.Operation)
		tx.Decode(r.data, op, "an operation of thread %s", r.thread)
		tree.Operations = append(tree.Operations, op)
	}
}

// recordOf decodes a row only once, though every command needs its whole live tree. The caller must copy the record
// before changing it.
func recordOf[R any](tx Tx, r *liveRow, decode func(Tx, row) *R) *R {
	record, known := r.record.Load().(*R)
	if !known {
		if record = decode(tx, row{thread: r.thread, seq: r.seq, data: r.data}); tx.OK() {
			r.record.Store(record)
		}
	}
	return record
}
