package store

import (
	"context"

	"github.com/holdfast-runtime/holdfast/thread"
)

const maxChangingTurns = 500

// ChangingTurns lists the latest turns of a root thread that have recorded changes to files, newest first.
func (s *Store) ChangingTurns(ctx context.Context, id thread.ID) ([]thread.ChangingTurn, error) {
	return Read(ctx, s, func(tx Tx) (found []thread.ChangingTurn) {
		for _, span := range tx.Spans(id) {
			for turn := range tx.Turns(`thread_id = $1 AND seq IN (SELECT turn_seq FROM file_changes
				WHERE thread_id = $1 AND turn_seq <= $2) ORDER BY seq DESC LIMIT $3`,
				span.Thread, span.LastTurn, maxChangingTurns-len(found)) {
				found = append(found, thread.ChangingTurn{ID: turn.ID, InputSummary: turn.InputSummary})
			}
		}
		return found
	})
}
