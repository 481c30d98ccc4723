package store

import (
	"cmp"
	"slices"
	"sync/atomic"

	"github.com/holdfast-runtime/holdfast/internal/decide"
	"github.com/holdfast-runtime/holdfast/internal/decide/transcript"
	"github.com/holdfast-runtime/holdfast/thread"
)

// An image is a tree's live rows, byte for byte as the database has them at one version. A write that finds the tree
// at that version need not read it. It makes the next image from the rows that it saves, and changes none in place.
type image struct {
	root thread.ID
	// version is random on PostgreSQL, where it is in the root's row, and the writer's era on SQLite. Zero is none.
	version int64
	rows    []*liveRow
	// changed says that it differs from the one that it was made from.
	changed bool
	// owned says that the tree has an owner, and running that a node holds one of its turns.
	owned, running bool
	// route is one that the usage ledger is known to have.
	route int64
}

type rowKind string

const (
	threadRow    rowKind = "thread"
	turnRow      rowKind = "turn"
	itemRow      rowKind = "item"
	requestRow   rowKind = "request"
	operationRow rowKind = "operation"
	signalRow    rowKind = "signal"
	jobRow       rowKind = "job"
)

// liveRow is named by its id if it has one, and else by its thread and seq. A thread's seq is that of its last event.
type liveRow struct {
	kind rowKind
	id   string
	row
	// record has what data decodes to, once a write has needed that. Edited copies of the row share it.
	record *atomic.Value
	// tail is a thread's.
	tail *tail
	// deltas are all those of an item. They are nil if that is not known.
	deltas []eventRow
	// turn is zero in a row that was read.
	turn turnColumns
}

// Beyond these sizes, reading it again costs little beside what it took to write.
const (
	maxKnownDeltas     = 16
	maxKnownDeltaBytes = 32 << 10
	maxTailRows        = 64
	maxTailBytes       = 256 << 10
)

func (im *image) next() *image {
	return &image{root: im.root, version: im.version, route: im.route, rows: slices.Clone(im.rows)}
}

func (im *image) index(like *liveRow) int {
	return slices.IndexFunc(im.rows, func(r *liveRow) bool {
		return r.id == like.id && r.kind == like.kind && (r.id != "" || r.seq == like.seq && r.thread == like.thread)
	})
}

// find returns nil if the image lacks the row. No image lacks all.
func (im *image) find(like *liveRow) *liveRow {
	if im != nil {
		if i := im.index(like); i >= 0 {
			return im.rows[i]
		}
	}
	return nil
}

func (im *image) thread(id thread.ID) *liveRow {
	return im.find(&liveRow{kind: threadRow, id: string(id)})
}

func (im *image) item(key itemKey) *liveRow {
	return im.find(&liveRow{kind: itemRow, row: row{thread: key.thread, seq: key.seq}})
}

// put takes in a row that has been saved. One that is not live leaves.
func (im *image) put(r *liveRow, live bool) {
	if im.changed = true; r.record == nil {
		r.record = new(atomic.Value)
	}
	switch i := im.index(r); {
	case i >= 0 && live:
		im.rows[i] = r
	case i >= 0:
		im.rows = slices.Delete(im.rows, i, i+1)
	case live:
		im.rows = append(im.rows, r)
	}
}

// edit puts a changed copy in the place of a row, if there is one.
func (im *image) edit(r *liveRow, change func(*liveRow)) {
	if im.changed = true; r != nil {
		edited := *r
		change(&edited)
		im.put(&edited, true)
	}
}

// putThread takes one that the tree did not have for a new one, whose transcript is empty.
func (im *image) putThread(r row) {
	old := cmp.Or(im.thread(r.thread), &liveRow{tail: new(tail)})
	im.put(&liveRow{kind: threadRow, id: string(r.thread), row: r, tail: old.tail}, true)
}

func (im *image) putItem(r row, live bool) {
	old := cmp.Or(im.item(itemKey{r.thread, r.seq}), &liveRow{deltas: []eventRow{}})
	if im.put(&liveRow{kind: itemRow, row: r, deltas: old.deltas}, live); !live {
		im.editTail(r.thread, func(t *tail) { t.items = append(slices.Clip(t.items), r) })
	}
}

// putEvent comes after the rows of its thread and item.
func (im *image) putEvent(e eventRow) {
	if th := im.thread(e.thread); th == nil || th.seq < e.seq {
		im.edit(th, func(r *liveRow) { r.seq = e.seq })
	}
	if item := im.item(itemKey{e.thread, e.item}); e.name == thread.ItemDelta && item != nil && item.deltas != nil {
		im.edit(item, func(r *liveRow) {
			if r.deltas = append(slices.Clip(r.deltas), e); len(r.deltas) > maxKnownDeltas ||
				r.size() > len(r.data)+len(r.text)+maxKnownDeltaBytes {
				r.deltas = nil
			}
		})
	}
}

// dropIdleThreads leaves the root, and the threads that have a live turn.
func (im *image) dropIdleThreads() {
	busy := map[thread.ID]bool{im.root: true}
	for _, r := range im.rows {
		if r.kind == turnRow {
			busy[r.thread] = true
		}
	}
	im.rows = slices.DeleteFunc(im.rows, func(r *liveRow) bool { return r.kind == threadRow && !busy[r.thread] })
}

// size is about the memory that a row holds, apart from its own fields.
func (r *liveRow) size() int {
	size := len(r.data) + len(r.text) + r.tail.size()
	for _, delta := range r.deltas {
		size += len(delta.data)
	}
	return size
}

// tail is the end of a thread's transcript from its last reply on, which is what the next model call adds to the last.
// It is nil where the transcript's length is not known.
type tail struct {
	length int
	// items are closed ones to which the entries may refer.
	entries, items []row
}

func (t *tail) size() (size int) {
	if t != nil {
		for _, rows := range [][]row{t.entries, t.items} {
			for _, r := range rows {
				size += len(r.data) + len(r.text)
			}
		}
	}
	return size
}

func (im *image) editTail(id thread.ID, change func(*tail)) {
	im.edit(im.thread(id), func(r *liveRow) {
		if r.tail == nil {
			return
		}
		r.tail = new(*r.tail)
		if change(r.tail); len(r.tail.entries)+len(r.tail.items) > maxTailRows || r.tail.size() > maxTailBytes {
			r.tail.entries, r.tail.items = nil, nil
		}
	})
}

func (im *image) putEntry(r row, message transcript.Message) {
	im.editTail(r.thread, func(t *tail) {
		switch t.length++; {
		case marksHistory(message):
			t.entries, t.items = nil, nil
		case message.Role == transcript.Assistant:
			t.entries = []row{r}
			t.items = slices.DeleteFunc(slices.Clone(t.items), func(item row) bool {
				return !slices.ContainsFunc(message.Blocks, func(b transcript.Block) bool { return b.Item == item.seq })
			})
		default:
			t.entries = append(slices.Clip(t.entries), r)
		}
	})
}

// recentItem finds one of a thread's that is open, or in its tail.
func (im *image) recentItem(th *liveRow, seq thread.Seq) (_ row, found bool) {
	if open := im.item(itemKey{th.thread, seq}); open != nil {
		return open.row, true
	}
	for _, closed := range slices.Backward(th.tail.items) {
		if closed.seq == seq {
			return closed, true
		}
	}
	return row{}, false
}

// part picks the rows of a [decide.Part] of a thread.
func (im *image) part(id thread.ID, p decide.Part) (rows []*liveRow) {
	items := 0
	for _, r := range im.rows {
		own, roots := r.thread == id, r.thread == p.Root
		if r.kind == itemRow && own && r.seq >= p.Items && items < decide.PartItems {
			rows, items = append(rows, r), items+1
		} else if r.kind == threadRow && (own || roots) ||
			r.kind == turnRow && (own && r.seq == p.Turn || roots && r.seq == p.RootTurn) {
			rows = append(rows, r)
		}
	}
	return rows
}
