package store

import (
	"math"
	"slices"

	"github.com/holdfast-runtime/holdfast/internal/base/lists"
	"github.com/holdfast-runtime/holdfast/internal/decide"
	"github.com/holdfast-runtime/holdfast/internal/store/db"
	"github.com/holdfast-runtime/holdfast/thread"
)

// entriesSince counts the messages of a transcript from the start of a turn on, and those that it took back.
func (tx Tx) entriesSince(id thread.ID, from thread.TurnID) (count int) {
	spans := tx.Spans(id)
	turn, _ := tx.findTurn(slices.Clone(spans), from)
	if turn.Replaces != "" {
		const first = entriesOf + ` AND turn_seq = $2 ORDER BY n LIMIT 1`
		for _, prompt := range all(rows(tx, decodeEntry, first, turn.ThreadID, turn.Seq)) {
			count = prompt.TakesBack
		}
	}
	for _, span := range spans {
		if span.Thread == turn.ThreadID {
			return count + db.Value[int](tx.Tx,
				`SELECT count(*) FROM transcript WHERE thread_id = $1 AND turn_seq >= $2 AND n <= $3`,
				span.Thread, turn.Seq, span.Entries)
		}
		count += db.Value[int](tx.Tx, `SELECT coalesce(max(n), 0) FROM transcript WHERE thread_id = $1 AND n <= $2`,
			span.Thread, span.Entries)
	}
	return count
}

// withdrawn is a run of a transcript's messages that a later prompt has taken back.
type withdrawn struct{ first, last int }

// readable moves skip on to the last summary that still counts, and lists what is taken back after that.
func (tx Tx) readable(spans []decide.Span, skip int) (_ int, gone []withdrawn) {
	// before counts the messages of the spans that are older than span, and last is the newest yet to be looked at.
	before, last := sharedEntries(spans), math.MaxInt32
	for i, span := range spans {
		if i > 0 {
			before -= span.Entries
		}
		for last > before {
			n := db.Value[int](tx.Tx, `SELECT coalesce(max(n), 0) FROM transcript
				WHERE thread_id = $1 AND summary = 1 AND n <= $2`, span.Thread, min(span.Entries, last-before))
			if n == 0 || before+n <= skip {
				break
			}
			mark := all(tx.entries(span, n-1, 1))
			if len(mark) == 0 || mark[0].TakesBack <= 0 {
				return before + n - 1, gone
			}
			last = before + n - 1 - mark[0].TakesBack
			gone = append(gone, withdrawn{last + 1, before + n - 1})
		}
		if skip >= before {
			break
		}
	}
	return skip, gone
}

func sharedEntries(spans []decide.Span) int {
	return lists.Sum(spans[1:], func(span decide.Span) int { return span.Entries })
}
