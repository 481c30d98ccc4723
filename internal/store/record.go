package store

import (
	"fmt"
	"iter"
	"math"
	"strings"

	json2 "github.com/go-json-experiment/json"

	"github.com/holdfast-runtime/holdfast/internal/base/rawjson"
	"github.com/holdfast-runtime/holdfast/internal/decide"
	"github.com/holdfast-runtime/holdfast/internal/store/db"
	"github.com/holdfast-runtime/holdfast/thread"
)

// row is a record as it is stored, with the text that is kept beside it.
type row struct {
	thread     thread.ID
	seq        thread.Seq
	data, text []byte
}

// A decoder returns a record even if it fails the transaction.

// DecodeThread reads the record of a thread.
func (tx Tx) DecodeThread(id thread.ID, data []byte) *decide.Thread {
	th := new(decide.Thread)
	if tx.Decode(data, th, "thread %s", id); th.ID != id {
		tx.Fail(db.Unreadable(fmt.Errorf("it has the id %q", th.ID), "thread %s", id))
	}
	if _, err := thread.ParseMode(string(th.Mode)); err != nil {
		th.Mode = thread.ModeAgent
	}
	return th
}

func decodeThread(tx Tx, r row) *decide.Thread { return tx.DecodeThread(r.thread, r.data) }

func decodeItem(tx Tx, r row) *decide.Item {
	item := &decide.Item{Thread: r.thread, Seq: r.seq}
	tx.Decode(r.data, item, "the item at %d in thread %s", r.seq, r.thread)
	item.Detail = string(r.text)
	return item
}

func decodeRequest(tx Tx, r row) *decide.Request {
	request := new(decide.Request)
	tx.Decode(r.data, request, "a request of thread %s", r.thread)
	return request
}

func decodeTurn(tx Tx, r row) *decide.Turn { return tx.complete(decodeTurnRecord(tx, r), r.text) }

// decodeTurnRecord names the thread that stores the turn, since a deleted thread's rows are renamed when an import
// takes its id.
func decodeTurnRecord(tx Tx, r row) *decide.Turn {
	turn := &decide.Turn{Seq: r.seq}
	if err := json2.Unmarshal(r.data, turn, turnDecoding); err != nil {
		tx.Fail(db.Unreadable(err, "the turn at %d in thread %s", r.seq, r.thread))
	}
	turn.Restore()
	turn.ThreadID = r.thread
	return turn
}

var turnDecoding = json2.JoinOptions(rawjson.Decoding, json2.WithUnmarshalers(json2.UnmarshalFunc(decodeItemIDs)))

// decodeItemIDs cuts the ids from one string, if that is all there is to do. A turn
// lists all its items and is decoded at each step, which must not allocate for each.
func decodeItemIDs(data []byte, ids *[]thread.ItemID) error {
	list, opened := strings.CutPrefix(string(data), `["`)
	list, closed := strings.CutSuffix(list, `"]`)
	commas := strings.Count(list, `","`)
	if !opened || !closed || strings.Contains(list, `\`) || strings.Count(list, `"`) != 2*commas ||
		strings.Count(list, ",") != commas {
		return json2.Unmarshal(data, ids, rawjson.Decoding)
	}
	*ids = make([]thread.ItemID, 0, commas+1+idsAtATime)
	for id := range strings.SplitSeq(list, `","`) {
		*ids = append(*ids, thread.ItemID(id))
	}
	return nil
}

// sized yields a query's records, each with its size. The loop's body must not run statements.
type sized[R any] = iter.Seq2[R, int]

// rows yields the records that a query selects as thread, seq, record and text.
func rows[R any](tx Tx, decode func(Tx, row) R, sql string, args ...any) sized[R] {
	return func(yield func(R, int) bool) {
		var r row
		for range tx.Query(sql, args...).Each(&r.thread, &r.seq, &r.data, &r.text) {
			if record := decode(tx, r); !tx.OK() || !yield(record, len(r.data)+len(r.text)) {
				return
			}
		}
	}
}

// entriesOf begins a query for [rows], of the transcript of thread $1.
const entriesOf = `SELECT thread_id, turn_seq, record, NULL FROM transcript WHERE thread_id = $1`

// collect reads records until they have so many bytes, and reports whether that has stopped it.
func collect[R any](records sized[R], bytes int) (list []R, cut bool) {
	for record, size := range records {
		if list, bytes = append(list, record), bytes-size; bytes <= 0 {
			return list, true
		}
	}
	return list, false
}

func all[R any](records sized[R]) []R {
	list, _ := collect(records, math.MaxInt)
	return list
}

// paged reads records a page at a time, so the loop's body may run statements. It must also note where the next page
// begins.
func paged[R any](size int, page func(limit int) sized[R]) iter.Seq[R] {
	return func(yield func(R) bool) {
		for more := true; more; {
			records, cut := collect(page(size), maxReplayBytes)
			for _, record := range records {
				if !yield(record) {
					return
				}
			}
			more = cut || len(records) == size
		}
	}
}

// referent reads the turn or item that another record refers to. from selects its record and its text.
func (tx Tx) referent(what, from string, key itemKey) row {
	r := row{thread: key.thread, seq: key.seq}
	if !tx.Query(from+` WHERE thread_id = $1 AND seq = $2`, key.thread, key.seq).Scan(&r.data, &r.text) {
		tx.Fail(db.Unreadable(db.ErrMissing, "the %s at %d in thread %s", what, key.seq, key.thread))
	}
	return r
}

func (tx Tx) itemAt(key itemKey) *decide.Item {
	return decodeItem(tx, tx.referent("item", `SELECT record, detail FROM items`, key))
}
