package store

import (
	"encoding/json"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/holdfast-runtime/holdfast/internal/base/lists"
	"github.com/holdfast-runtime/holdfast/internal/decide"
	"github.com/holdfast-runtime/holdfast/internal/store/db"
	"github.com/holdfast-runtime/holdfast/thread"
)

// eventRow is an event as it is stored: whatever its turn or item can give is
// left out, so that each text is stored once.
type eventRow struct {
	thread     thread.ID
	seq        thread.Seq
	name       thread.EventName
	turn, item thread.Seq
	at         int64
	position   Position
	// inFeed has a new row go in the feed of all threads too, as its owner's.
	inFeed bool
	owner  thread.OwnerID
	data   []byte
}

func (tx Tx) newEventRow(e decide.Event) eventRow {
	return eventRow{
		thread: e.ThreadID, seq: e.Seq, name: e.Name, turn: e.Turn, item: e.Item, at: e.Timestamp.UnixMilli(),
		data: tx.shrink(e),
	}
}

// saveLog also completes the items that closed, and their events, with the text that they streamed.
func (tx Tx) saveLog(changes *decide.Changes, before *image) []eventRow {
	rows := tx.foldClosedItems(changes, lists.Map(changes.Events, tx.newEventRow), before)
	for i := range rows {
		if rows[i].inFeed = rows[i].name != thread.ItemDelta && rows[i].name != foldedDeltas; rows[i].inFeed {
			rows[i].owner = changes.Owner()
		}
	}
	tx.insertEvents(rows...)
	return rows
}

// eventsAtOnce share a statement on PostgreSQL, where that costs more than a row does.
const eventsAtOnce = 6

// insertEventsSQL has the statement for each number of rows. A row's last argument is 1 for the feed.
var insertEventsSQL = sync.OnceValue(func() (statements []string) {
	for sql, n := insertEvent, 0; n < eventsAtOnce*9; sql, n = sql+", ", n+9 {
		sql += "("
		for i := range 8 {
			sql += fmt.Sprintf("$%d, ", n+i+1)
		}
		sql += fmt.Sprintf("CASE WHEN $%d = 1 THEN -nextval('event_arrivals') END)", n+9)
		statements = append(statements, sql)
	}
	return statements
})

const insertEvent = `INSERT INTO events (thread_id, seq, name, turn_seq, item_seq, at, data, owner_id, position)
	VALUES `

// insertEvents puts rows in their threads' logs.
func (tx Tx) insertEvents(rows ...eventRow) {
	sql, size := insertEvent+`($1, $2, $3, $4, $5, $6, $7, $8, CASE WHEN $9 THEN (`+lastPosition+`) + 1 END)`, 1
	if tx.Postgres {
		size = eventsAtOnce
	}
	for some := range slices.Chunk(rows, size) {
		args := make([]any, 0, 9*len(some))
		for _, r := range some {
			args = append(args, r.thread, r.seq, r.name, r.turn, r.item, r.at, blob(r.data), ownerOrNull(r.owner),
				flag(r.inFeed))
		}
		if tx.Postgres {
			sql = insertEventsSQL()[len(some)-1]
		}
		tx.Exec(sql, args...)
	}
}

// events yields the rows that meet a condition, each with its size.
func (tx Tx) events(condition string, args ...any) sized[eventRow] {
	const columns = `SELECT thread_id, seq, name, turn_seq, item_seq, at, coalesce(position, 0), data FROM events`
	return func(yield func(eventRow, int) bool) {
		var r eventRow
		query := tx.Query(columns+` WHERE `+condition, args...)
		for range query.Each(&r.thread, &r.seq, &r.name, &r.turn, &r.item, &r.at, &r.position, &r.data) {
			if !yield(r, len(r.data)) {
				return
			}
		}
	}
}

// shrink and [expander.expand] are each other's inverse.
func (tx Tx) shrink(e decide.Event) []byte {
	switch p := e.Payload.(type) {
	case *thread.DeltaPayload:
		return []byte(p.Delta)
	case *thread.ItemPayload:
		return nil
	case *thread.TurnPayload:
		return tx.Encode(decide.MarkTurn(e.Name, p))
	case *thread.AgentPayload:
		return tx.Encode(thread.AgentPayload{AgentID: p.AgentID, Note: p.Note})
	case *thread.ApprovalPayload:
		if short := *p; e.Item != 0 && !e.Edited {
			short.Input = nil
			return tx.Encode(short)
		}
	case *thread.ClientCallPayload:
		if short := *p; e.Item != 0 && !e.Edited {
			short.Arguments = nil
			return tx.Encode(short)
		}
	}
	return tx.Encode(e.Payload)
}

// expander rebuilds events. It loads each turn and item that they refer to once.
type expander struct {
	Tx
	turns map[itemKey]*decide.Turn
	items map[itemKey]*decide.Item
	// size is that of the items.
	size int
}

func (tx Tx) newExpander() *expander {
	return &expander{Tx: tx, turns: map[itemKey]*decide.Turn{}, items: map[itemKey]*decide.Item{}}
}

// full reports whether a row needs more than there is room for. A large item stays loaded for all its deltas.
func (x *expander) full(row eventRow) bool {
	return x.items[itemKey{row.thread, row.item}] == nil &&
		(x.size >= maxReplayBytes || len(x.items) >= ReplayBatch || len(x.turns) >= ReplayBatch)
}

// referents returns a row's turn and item, where it has them.
func (x *expander) referents(row eventRow) (*decide.Turn, *decide.Item) {
	turn, item := itemKey{row.thread, row.turn}, itemKey{row.thread, row.item}
	if row.turn != 0 && x.turns[turn] == nil {
		x.turns[turn] = decodeTurn(x.Tx, x.referent("turn", `SELECT record, `+earlierItems+` FROM turns`, turn))
	}
	if row.item != 0 && x.items[item] == nil {
		loaded := x.itemAt(item)
		x.items[item] = loaded
		x.size += len(loaded.Detail) + len(loaded.Metadata.Input) + len(loaded.Metadata.Diff)
	}
	return x.turns[turn], x.items[item]
}

// expand rebuilds an event for a reader who has everything up to after.
func (x *expander) expand(row eventRow, after thread.Seq) thread.Event {
	e := thread.Event{
		Seq: row.seq, PreviousSeq: row.seq - 1, Name: row.name, ThreadID: row.thread,
		Timestamp: time.UnixMilli(row.at).UTC(),
	}
	turn, item := x.referents(row)
	if turn != nil {
		e.TurnID = turn.ID
	}
	if item != nil {
		e.ItemID = item.ID
	}
	if row.name == foldedDeltas && item != nil {
		x.Fail(row.unfold(&e, item, after))
	} else {
		e.Payload = x.payload(row, turn, item)
	}
	if deleted, ok := e.Payload.(*thread.DeletedPayload); ok {
		e.ThreadID = deleted.ThreadID // The row is renamed when a new thread takes that id.
	}
	return e
}

func (x *expander) payload(row eventRow, turn *decide.Turn, item *decide.Item) thread.Payload {
	payload := thread.NewPayload(row.name)
	switch payload.(type) {
	case *thread.TurnPayload:
		var mark decide.TurnMark
		if x.Decode(row.data, &mark, eventName, row.seq, row.thread); !mark.Fits(turn) {
			x.Fail(row.unreadable(fmt.Errorf("%s does not fit its turn", row.name)))
			return nil
		}
		return mark.Payload(row.name, turn)
	case *thread.DeltaPayload, *thread.ItemPayload, *thread.AgentPayload:
		return x.itemPayload(row, item)
	}
	if x.decode(row, payload); item == nil {
		return payload
	}
	switch p := payload.(type) {
	case *thread.ApprovalPayload:
		p.Input = inputOf(item, p.Input)
	case *thread.ClientCallPayload:
		p.Arguments = inputOf(item, p.Arguments)
	}
	return payload
}

// inputOf is a call's input, unless its event has stored one of its own.
func inputOf(call *decide.Item, stored json.RawMessage) json.RawMessage {
	if len(stored) == 0 || string(stored) == "null" {
		return call.Metadata.Input
	}
	return stored
}

func (x *expander) itemPayload(row eventRow, item *decide.Item) thread.Payload {
	if item == nil {
		x.Fail(row.unreadable(fmt.Errorf("%s names no item", row.name)))
		return nil
	}
	switch row.name {
	case thread.ItemDelta:
		return &thread.DeltaPayload{Delta: string(row.data), Kind: item.Kind}
	case thread.ItemStarted:
		return item.StartPayload()
	case thread.AgentSpawned, thread.AgentProgress:
		return x.decode(row, &thread.AgentPayload{Item: item.AsStarted()})
	case thread.AgentCompleted:
		return x.decode(row, &thread.AgentPayload{Item: item.Public()})
	}
	return item.EndPayload()
}

func (x *expander) decode(row eventRow, into thread.Payload) thread.Payload {
	x.Decode(row.data, into, eventName, row.seq, row.thread)
	return into
}

const eventName = "event %d of thread %s"

func (row eventRow) unreadable(cause error) error {
	return db.Unreadable(cause, eventName, row.seq, row.thread)
}
