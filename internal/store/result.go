package store

import (
	"context"
	"slices"

	"github.com/holdfast-runtime/holdfast/internal/decide"
	"github.com/holdfast-runtime/holdfast/internal/decide/transcript"
	"github.com/holdfast-runtime/holdfast/thread"
)

// Result returns what the model got from a call: the latest with that id in a turn.
func (s *Store) Result(ctx context.Context, id thread.ID, turnID thread.TurnID, call thread.CallID,
) (transcript.Block, error) {
	answers := func(b transcript.Block) bool { return b.Type == transcript.Result && b.CallID == call }
	return Read(ctx, s, func(tx Tx) (none transcript.Block) {
		turn, spans := tx.findTurn(tx.Spans(id), turnID)
		if !tx.OK() {
			return none
		}
		var found []transcript.Block
		const latestFirst = entriesOf + ` AND turn_seq = $2 ORDER BY n DESC`
		for entry := range rows(tx, decodeEntry, latestFirst, spans[0].Thread, turn.Seq) {
			if i := slices.IndexFunc(entry.Blocks, answers); i >= 0 {
				found = entry.Blocks[i : i+1]
				break
			}
		}
		if found == nil {
			tx.Fail(decide.NotFound("the result of tool call", call))
			return none
		}
		tx.resolve(spans[0].Thread, found)
		return found[0]
	})
}
