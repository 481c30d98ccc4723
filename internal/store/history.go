package store

import (
	"context"
	"fmt"
	"iter"
	"math"
	"slices"

	"github.com/holdfast-runtime/holdfast/internal/decide"
	"github.com/holdfast-runtime/holdfast/internal/decide/transcript"
	"github.com/holdfast-runtime/holdfast/internal/store/db"
	"github.com/holdfast-runtime/holdfast/thread"
)

// Spans lists where a thread's history is stored, newest first: in its own rows, and then in those that it shares
// with the threads that it was forked from. Seqs and the transcript's numbers count within each span.
func (tx Tx) Spans(id thread.ID) []decide.Span {
	spans := []decide.Span{{Thread: id, LastTurn: decide.MaxSeq, Entries: math.MaxInt32}}
	var span decide.Span
	for range tx.Query(`
		WITH RECURSIVE chain (depth, source_id, last_turn, entries) AS (
			SELECT 1, source_id, last_turn, entries FROM forks WHERE thread_id = $1
			UNION ALL SELECT depth + 1, f.source_id, f.last_turn, f.entries
			FROM chain JOIN forks f ON f.thread_id = chain.source_id)
		SELECT source_id, last_turn, entries FROM chain ORDER BY depth`, id,
	).Each(&span.Thread, &span.LastTurn, &span.Entries) {
		spans = append(spans, span)
	}
	return spans
}

const turnRows = `SELECT thread_id, seq, record, ` + earlierItems + ` FROM turns WHERE `

// findTurn finds a turn in a history, and returns the spans that come before it.
func (tx Tx) findTurn(spans []decide.Span, id thread.TurnID) (*decide.Turn, []decide.Span) {
	var r row
	// An imported fork has its own copy of the turns that it shared.
	for range tx.Query(turnRows+`id = $1`, id).Each(&r.thread, &r.seq, &r.data, &r.text) {
		for i, span := range spans {
			if span.Thread == r.thread && r.seq <= span.LastTurn {
				spans[i].LastTurn = r.seq - 1
				return decodeTurn(tx, r), spans[i:]
			}
		}
	}
	tx.Fail(decide.NotFound("turn", id))
	return new(decide.Turn), nil
}

// Turns yields the turns that meet a condition, each with its size. Their ThreadID names the thread that stores them.
// The loop's body must not run statements.
func (tx Tx) Turns(condition string, args ...any) sized[*decide.Turn] {
	return rows(tx, decodeTurn, turnRows+condition, args...)
}

const (
	// lastTurns selects the newest $3 turns of a span, newest first.
	lastTurns = `thread_id = $1 AND seq <= $2 ORDER BY seq DESC LIMIT $3`
	nextItems = `SELECT thread_id, seq, record, detail FROM items
		WHERE thread_id = $1 AND seq > $2 ORDER BY seq LIMIT $3`
)

// turnsBack yields the turns of some spans, newest first. The loop's body may run statements.
func (tx Tx) turnsBack(spans ...decide.Span) iter.Seq[*decide.Turn] {
	return func(yield func(*decide.Turn) bool) {
		for _, span := range spans {
			for turn := range paged(8, func(limit int) sized[*decide.Turn] {
				return tx.Turns(lastTurns, span.Thread, span.LastTurn, limit)
			}) {
				if span.LastTurn = turn.Seq - 1; !yield(turn) {
					return
				}
			}
		}
	}
}

func (tx Tx) itemsAfter(id thread.ID, after thread.Seq, limit int) sized[*decide.Item] {
	return rows(tx, decodeItem, nextItems, id, after, limit)
}

// Items returns some consecutive items that a thread stores after a seq, such as their first turn's. Turns run in
// order, so start order is also turn order.
func (tx Tx) Items(id thread.ID, after thread.Seq, ids []thread.ItemID) []thread.Item {
	wanted := make(map[thread.ItemID]bool, len(ids))
	for _, item := range ids {
		wanted[item] = true
	}
	items, open := make([]thread.Item, 0, len(ids)), map[int]*decide.Item{}
	take := func(item *decide.Item, _ int) (more bool) {
		if after = item.Seq; wanted[item.ID] {
			if !item.Status.Settled() {
				open[len(items)] = item
			}
			items = append(items, item.Public())
		}
		return len(items) < len(ids)
	}
	for _, item := range bulk(tx, decodeItem, nextItems, id, after, len(ids)) {
		take(item, 0)
	}
	// More is needed only if the first turn was queued behind another's items. Unlike a bulk read, this stops at the
	// last that is wanted.
	for len(items) < len(ids) && tx.OK() {
		from := after
		tx.itemsAfter(id, from, max(len(ids)-len(items), ReplayBatch))(take)
		if after == from {
			tx.Fail(db.Unreadable(db.ErrMissing, "an item of thread %s", id))
		}
	}
	for i, item := range open {
		items[i].Detail = joinDeltas(tx.deltas(item))
	}
	return items
}

const entryVersion = 1

// storedEntry is a message of a transcript, whose blocks may refer to items.
type storedEntry struct {
	Version int `json:"v"`
	transcript.Message
	turn thread.Seq
}

func decodeEntry(tx Tx, r row) storedEntry {
	const what = "the transcript of thread %s"
	entry := storedEntry{turn: r.seq}
	if tx.Decode(r.data, &entry, what, r.thread); entry.Version > entryVersion {
		tx.Fail(db.Unreadable(fmt.Errorf("its format %d is newer than supported", entry.Version), what, r.thread))
	}
	return entry
}

// marksHistory reports whether a message says where the model's history begins or goes on.
func marksHistory(message transcript.Message) bool { return message.Summary || message.TakesBack > 0 }

func (tx Tx) saveEntry(entry decide.Entry) (row, transcript.Message) {
	if entry.Replaces != "" {
		entry.TakesBack = tx.entriesSince(entry.Thread, entry.Replaces)
	}
	record := tx.Encode(storedEntry{Version: entryVersion, Message: entry.Message})
	tx.Exec(`INSERT INTO transcript (record, thread_id, turn_seq, summary, n)
		VALUES ($1, $2, $3, $4, (SELECT coalesce(max(n), 0) + 1 FROM transcript WHERE thread_id = $2))`,
		record, entry.Thread, entry.Turn, flag(marksHistory(entry.Message)))
	return row{thread: entry.Thread, seq: entry.Turn, data: record}, entry.Message
}

// entries yields some of those that follow a span's first skip.
func (tx Tx) entries(span decide.Span, skip, limit int) sized[storedEntry] {
	return rows(tx, decodeEntry, entriesOf+` AND n > $2 AND n <= $3 ORDER BY n LIMIT $4`,
		span.Thread, skip, span.Entries, limit)
}

// Transcript returns the messages that follow a thread's first skip, with
// their text filled in. It leaves out those that a summary has replaced, and one that
// was taken back is empty. A full batch of [ReplayBatch] may have more after it.
func (s *Store) Transcript(ctx context.Context, id thread.ID, skip int) ([]transcript.Message, error) {
	return Read(ctx, s, func(tx Tx) (messages []transcript.Message) {
		spans := tx.Spans(id)
		skip, gone := tx.readable(spans, skip)
		// before counts the messages of the spans that are older than spans[i].
		i, before := 0, sharedEntries(spans)
		for ; skip < before; i++ {
			before -= spans[i+1].Entries
		}
		for ; i >= 0 && len(messages) < ReplayBatch; before, i = before+spans[i].Entries, i-1 {
			from := max(skip-before, 0)
			for j, entry := range all(tx.entries(spans[i], from, ReplayBatch-len(messages))) {
				n := before + from + j + 1
				if slices.ContainsFunc(gone, func(run withdrawn) bool { return run.first <= n && n <= run.last }) {
					entry.Message = transcript.Message{}
				}
				tx.resolveByFlush(spans[i].Thread, entry.Blocks)
				entry.N = n
				messages = append(messages, entry.Message)
			}
		}
		tx.Flush()
		return messages
	})
}

// Recent is [Store.Transcript] from memory, as of this node's last write to the tree or a later one. It reports false
// if that does not reach back so far.
func (s *Store) Recent(root, id thread.ID, skip int) (messages []transcript.Message, known bool) {
	kept, _ := s.images.get(root)
	th := kept.committed.thread(id)
	if th == nil || th.tail == nil || skip > th.tail.length || skip < th.tail.length-len(th.tail.entries) {
		return nil, false
	}
	tx := Tx{new(db.Tx)} // It only decodes.
	for _, r := range th.tail.entries[len(th.tail.entries)-(th.tail.length-skip):] {
		message := decodeEntry(tx, r).Message
		for i, block := range message.Blocks {
			if block.Item == 0 {
				continue
			}
			item, found := kept.committed.recentItem(th, block.Item)
			if !found {
				return nil, false
			}
			fill(&message.Blocks[i], decodeItem(tx, item))
		}
		message.N = skip + len(messages) + 1
		messages = append(messages, message)
	}
	return messages, tx.OK()
}

// resolve replaces the blocks' references to items with what the items hold.
func (tx Tx) resolve(id thread.ID, blocks []transcript.Block) {
	tx.resolveByFlush(id, blocks)
	tx.Flush()
}

func (tx Tx) resolveByFlush(id thread.ID, blocks []transcript.Block) {
	for i, block := range blocks {
		if block.Item == 0 {
			continue
		}
		r := &row{thread: id, seq: block.Item}
		// The join gives a row even if the item is missing.
		tx.Send(db.Statement{
			SQL:  `SELECT record, detail FROM (SELECT 1) AS one LEFT JOIN items ON thread_id = $1 AND seq = $2`,
			Args: []any{id, r.seq}, Columns: []any{&r.data, &r.text},
			Row: func() bool {
				if len(r.data) == 0 {
					tx.Fail(db.Unreadable(db.ErrMissing, "the item at %d in thread %s", r.seq, id))
				}
				fill(&blocks[i], decodeItem(tx, *r))
				return false
			},
		})
	}
}

func fill(block *transcript.Block, item *decide.Item) {
	block.Item = 0
	if m := item.Metadata; block.Type == transcript.Call {
		block.CallID, block.Name, block.Input = m.ToolUseID, m.ToolName, m.Input
	} else {
		block.Text = item.Detail + block.Text
	}
}
