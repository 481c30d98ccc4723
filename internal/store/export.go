package store

import (
	"context"
	"iter"
	"slices"

	"github.com/holdfast-runtime/holdfast/internal/archive"
	"github.com/holdfast-runtime/holdfast/internal/decide"
	"github.com/holdfast-runtime/holdfast/internal/decide/transcript"
	"github.com/holdfast-runtime/holdfast/internal/store/db"
	"github.com/holdfast-runtime/holdfast/thread"
)

// Export writes one consistent cut of a thread and its descendants. The cut is a transaction, so the sink must not
// wait for a client.
func (s *Store) Export(ctx context.Context, id thread.ID, opts thread.ExportOptions, to archive.Sink) error {
	var failure error
	return s.db.Read(ctx, func(tx *db.Tx) {
		// Once records have been written, another try would repeat them.
		tx.Fail(failure)
		x := &exporter{Tx: Tx{tx}, ctx: ctx, opts: opts, to: to, written: map[thread.FileID]bool{}}
		th := x.Thread(id)
		if th.Root() != id && opts.Format != thread.ExportMarkdown {
			tx.Refuse(thread.CodeConflict, "thread %s is a child agent, and is exported with thread %s", id, th.Root())
		}
		if tx.OK() {
			x.tree(th)
			failure = tx.Err()
		}
	})
}

type exporter struct {
	Tx
	ctx  context.Context
	opts thread.ExportOptions
	to   archive.Sink
	// written holds the files whose content has been.
	written map[thread.FileID]bool
}

func (x *exporter) write(record archive.Record) {
	if x.Fail(x.ctx.Err()); x.OK() {
		x.Fail(x.to.Write(record))
	}
}

func (x *exporter) tree(th *decide.Thread) {
	x.write(archive.Record{Type: archive.TypeThread, Thread: &th.Thread, Following: th.Adherence.Following})
	// The spans that a fork shares become one, by numbering each on from the last.
	var base thread.Seq
	for _, span := range slices.Backward(x.Spans(th.ID)) {
		if span.Thread == th.ID {
			base = 0
		}
		base = x.span(th.ID, span, base)
	}
	if x.opts.Format != thread.ExportMarkdown {
		x.log(th.ID)
	}
	for _, child := range x.children(th.ID) {
		x.tree(child)
	}
}

// span merges three tables that are all in the order of their turns. It adds base to each seq, and returns the highest.
func (x *exporter) span(id thread.ID, span decide.Span, base thread.Seq) (highest thread.Seq) {
	shared := span.Thread != id
	numbered := func(record archive.Record, seq thread.Seq) {
		record.Seq, record.Shared = base+seq, shared
		highest = max(highest, record.Seq)
		x.write(record)
	}
	var lastTurn, lastItem thread.Seq
	var taken int
	nextItem, stopItems := iter.Pull(paged(ReplayBatch, func(limit int) sized[*decide.Item] {
		return x.itemsAfter(span.Thread, lastItem, limit)
	}))
	defer stopItems()
	nextEntry, stopEntries := iter.Pull(paged(ReplayBatch, func(limit int) sized[storedEntry] {
		return x.entries(span, taken, limit)
	}))
	defer stopEntries()
	var entry storedEntry
	var pending bool
	if x.opts.Private {
		entry, pending = nextEntry()
	}
	messagesBefore := func(turn thread.Seq) {
		for ; pending && entry.turn < turn; entry, pending = nextEntry() {
			taken++
			x.write(archive.Record{Type: archive.TypeMessage, Shared: shared, Message: entry.shifted(base)})
		}
	}
	for turn := range paged(ReplayBatch, func(limit int) sized[*decide.Turn] {
		return x.Turns(`thread_id = $1 AND seq > $2 AND seq <= $3 ORDER BY seq LIMIT $4`,
			span.Thread, lastTurn, span.LastTurn, limit)
	}) {
		lastTurn, turn.ThreadID = turn.Seq, id
		messagesBefore(turn.Seq)
		numbered(archive.Record{Type: archive.TypeTurn, Turn: turn.Exported(), Billed: turn.Billed()}, turn.Seq)
		for _, itemID := range turn.ItemIDs {
			item, found := nextItem()
			if !found || item.ID != itemID {
				x.Fail(db.Unreadable(db.ErrMissing, "item %s of thread %s", itemID, id))
				return highest
			}
			if lastItem = item.Seq; !item.Status.Settled() {
				item.Detail = joinDeltas(x.deltas(item)) + item.Detail
			}
			contents := x.contents(item.Metadata.Files)
			numbered(archive.Record{Type: archive.TypeItem, Item: new(item.Public()), Contents: contents}, item.Seq)
		}
	}
	messagesBefore(decide.MaxSeq)
	return highest
}

// shifted adds base to the message's references to items.
func (e storedEntry) shifted(base thread.Seq) *transcript.Message {
	for i, block := range e.Blocks {
		if block.Item != 0 {
			e.Blocks[i].Item += base
		}
	}
	return &e.Message
}

// log gives deltas as lengths where their item has the text, so that each of their seqs is still a cursor after an
// import.
func (x *exporter) log(id thread.ID) {
	events := x.newExpander()
	var last thread.Seq
	for row := range paged(ReplayBatch, func(limit int) sized[eventRow] { return x.eventsAfter(id, last, limit) }) {
		if last = row.seq; events.full(row) {
			events = x.newExpander()
		}
		public := events.expand(row, 0)
		var fragments []int
		switch _, item := events.referents(row); {
		case item == nil:
		case row.name == thread.ItemDelta && !item.Status.Settled():
			fragments = []int{len(row.data)}
		case row.name == foldedDeltas:
			_, fragments, _ = row.run(len(item.Detail)) // expand has checked it.
		}
		event, err := archive.NewEvent(public, fragments)
		x.Fail(err)
		x.write(archive.Record{Type: archive.TypeEvent, Event: event})
	}
}
