package store

import (
	"errors"

	"github.com/holdfast-runtime/holdfast/internal/decide"
	"github.com/holdfast-runtime/holdfast/internal/store/db"
	"github.com/holdfast-runtime/holdfast/thread"
)

// A turn's record lists its items, and is written at each step. So until the turn ends, all but the latest few ids
// are in a row of their own, which is written once for so many items.
const (
	idsAtATime = 32

	earlierItemsSQL = `CREATE TABLE IF NOT EXISTS earlier_items (
		thread_id TEXT {collation} NOT NULL, turn_seq BIGINT NOT NULL, ids {bytes} NOT NULL,
		PRIMARY KEY (thread_id, turn_seq));`
	// earlierItems is the text that [decodeTurn] needs beside a record of turns.
	earlierItems = `CASE WHEN turns.live_root IS NOT NULL THEN
		(SELECT ids FROM earlier_items e WHERE e.thread_id = turns.thread_id AND e.turn_seq = turns.seq) END`
)

// saveEarlierItems returns a turn as it is stored, and the ids that it leaves out. old is its row so far.
func (tx Tx) saveEarlierItems(turn *decide.Turn, old *liveRow) (_ *decide.Turn, ids []byte) {
	earlier := len(turn.ItemIDs) / idsAtATime * idsAtATime
	switch {
	case earlier == 0 || turn.Prompt != "":
		return turn.Stored(), nil
	case turn.Status.Settled():
		tx.Exec(`DELETE FROM earlier_items WHERE thread_id = $1 AND turn_seq = $2`, turn.ThreadID, turn.Seq)
		return turn.Stored(), nil
	case old.turn.earlierItems == earlier:
		ids = old.text
	default:
		ids = tx.Encode(turn.ItemIDs[:earlier])
		tx.Exec(`INSERT INTO earlier_items (thread_id, turn_seq, ids) VALUES ($1, $2, $3)
			ON CONFLICT (thread_id, turn_seq) DO UPDATE SET ids = $3`, turn.ThreadID, turn.Seq, ids)
	}
	stored := *turn
	stored.ItemIDs, stored.EarlierItems = turn.ItemIDs[earlier:], earlier
	return &stored, ids
}

// complete gives a turn the text that is stored beside it: its earlier items or, while it is queued, its prompt.
func (tx Tx) complete(turn *decide.Turn, text []byte) *decide.Turn {
	if turn.EarlierItems == 0 {
		if len(turn.ItemIDs) < idsAtATime {
			turn.Prompt = string(text)
		}
		return turn
	}
	var ids []thread.ItemID
	if decodeItemIDs(text, &ids) != nil || len(ids) != turn.EarlierItems {
		tx.Fail(db.Unreadable(errors.New("the list of its items is not whole"), "turn %s", turn.ID))
	}
	turn.ItemIDs, turn.EarlierItems = append(ids, turn.ItemIDs...), 0
	return turn
}
