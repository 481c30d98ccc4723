package store

import (
	"encoding/binary"
	"errors"
	"slices"
	"strings"

	"github.com/holdfast-runtime/holdfast/internal/decide"
	"github.com/holdfast-runtime/holdfast/thread"
)

// While an item is open, its text is in its delta rows, and a new fragment
// costs one small insert. When it closes, the text moves to the item, and each
// run of consecutive deltas becomes one row under the last one's seq. That row
// holds varints: the run's offset in the text, then each delta's length. So
// every seq that a client once saw is still an exact cursor.
const foldedDeltas thread.EventName = "deltas"

// A folded row stays within a database page, and its replay within a modest frame.
const (
	maxFoldedDeltas = 256
	maxFoldedBytes  = 64 << 10
)

type itemKey struct {
	thread thread.ID
	seq    thread.Seq
}

// foldClosedItems gives each item that the changes close its streamed text. It
// returns the rows to insert in place of the new ones that it was given.
func (tx Tx) foldClosedItems(changes *decide.Changes, rows []eventRow, before *image) []eventRow {
	started := map[itemKey]bool{}
	deltas := map[itemKey][]eventRow{}
	for _, row := range rows {
		if key := (itemKey{row.thread, row.item}); row.name == thread.ItemStarted {
			started[key] = true
		} else if row.name == thread.ItemDelta {
			deltas[key] = append(deltas[key], row)
		}
	}
	filled := map[itemKey]*decide.Item{}
	for _, item := range changes.Items {
		key := itemKey{item.Thread, item.Seq}
		if !item.Status.Settled() {
			continue
		}
		if !started[key] {
			deltas[key] = slices.Concat(tx.takeDeltas(item, before.item(key)), deltas[key])
		}
		if len(deltas[key]) > 0 {
			item.Detail = joinDeltas(deltas[key]) + item.Detail
			rows, filled[key] = append(rows, fold(deltas[key])...), item
		}
	}
	for _, e := range changes.Events {
		if p, ok := e.Payload.(*thread.ItemPayload); ok && p.Item.Status.Settled() {
			if item := filled[itemKey{e.ThreadID, e.Item}]; item != nil {
				p.Item = item.Public()
			}
		}
	}
	return slices.DeleteFunc(rows, func(row eventRow) bool {
		return row.name == thread.ItemDelta && filled[itemKey{row.thread, row.item}] != nil
	})
}

const deltasOfItem = `thread_id = $1 AND item_seq = $2 AND seq > $3 AND name = 'item.delta'`

func deltaRange(item *decide.Item) []any {
	return []any{item.Thread, item.Seq, max(item.Seq, item.QuietUntil)}
}

func (tx Tx) deltas(item *decide.Item) []eventRow {
	if item.QuietUntil == decide.MaxSeq {
		return nil
	}
	return all(tx.events(deltasOfItem+` ORDER BY seq`, deltaRange(item)...))
}

func (tx Tx) takeDeltas(item *decide.Item, known *liveRow) (rows []eventRow) {
	if known != nil && known.deltas != nil {
		rows = known.deltas
	} else {
		rows = tx.deltas(item)
	}
	if len(rows) > 0 {
		tx.Exec(`DELETE FROM events WHERE `+deltasOfItem, deltaRange(item)...)
	}
	return rows
}

func joinDeltas(rows []eventRow) string {
	var text strings.Builder
	for _, row := range rows {
		text.Write(row.data)
	}
	return text.String()
}

func fold(deltas []eventRow) []eventRow {
	var folded []eventRow
	var offset, count, size int
	for _, delta := range deltas {
		last := len(folded) - 1
		if last < 0 || folded[last].seq != delta.seq-1 || count == maxFoldedDeltas || size >= maxFoldedBytes {
			folded = append(folded, eventRow{
				thread: delta.thread, name: foldedDeltas, turn: delta.turn, item: delta.item,
				data: binary.AppendUvarint(nil, uint64(offset)),
			})
			last, count, size = last+1, 0, 0
		}
		run, length := &folded[last], len(delta.data)
		run.seq, run.at, run.data = delta.seq, delta.at, binary.AppendUvarint(run.data, uint64(length))
		offset, count, size = offset+length, count+1, size+length
	}
	return folded
}

// run reads a folded row, whose numbers must fit in a text of some size.
func (row eventRow) run(size int) (offset int, lengths []int, err error) {
	for data := row.data; len(data) > 0; {
		length, n := binary.Uvarint(data)
		if n <= 0 || length > uint64(size) {
			lengths = nil
			break
		}
		lengths, data, size = append(lengths, int(length)), data[n:], size-int(length)
	}
	if len(lengths) < 2 {
		return 0, nil, row.unreadable(errors.New("its deltas do not fit its item"))
	}
	return lengths[0], lengths[1:], nil
}

// unfold makes one delta event of the part of a run that lies past after.
func (row eventRow) unfold(e *thread.Event, item *decide.Item, after thread.Seq) error {
	end, lengths, err := row.run(len(item.Detail))
	before, start := row.seq-thread.Seq(len(lengths)), end
	for i, length := range lengths {
		if end += length; before+thread.Seq(i) < after {
			start = end
		}
	}
	e.Name, e.PreviousSeq = thread.ItemDelta, max(after, before)
	e.Payload = &thread.DeltaPayload{Delta: item.Detail[start:end], Kind: item.Kind}
	return err
}
