package store

import (
	"context"
	"slices"

	"github.com/holdfast-runtime/holdfast/internal/decide/transcript"
	"github.com/holdfast-runtime/holdfast/thread"
)

// Message returns one message of a transcript, also if a summary has replaced it. It is zero if there is none.
func (s *Store) Message(ctx context.Context, id thread.ID, n int) (transcript.Message, error) {
	return Read(ctx, s, func(tx Tx) transcript.Message {
		skip := n - 1
		for _, span := range slices.Backward(tx.Spans(id)) {
			if skip < 0 || skip >= span.Entries {
				skip -= span.Entries
				continue
			}
			for _, entry := range all(tx.entries(span, skip, 1)) {
				tx.resolve(span.Thread, entry.Blocks)
				entry.N = n
				return entry.Message
			}
			break
		}
		return transcript.Message{}
	})
}
