package store

import (
	"context"

	"github.com/holdfast-runtime/holdfast/internal/decide"
	"github.com/holdfast-runtime/holdfast/internal/store/db"
	"github.com/holdfast-runtime/holdfast/thread"
)

// Todos returns the to-do list of the last item in a thread's history that has one.
func (s *Store) Todos(ctx context.Context, id thread.ID) ([]thread.Todo, error) {
	return Read(ctx, s, func(tx Tx) []thread.Todo {
		tx.Thread(id)
		for _, span := range tx.Spans(id) {
			if list := tx.lastTodos(span); list != nil {
				return list
			}
		}
		return []thread.Todo{}
	})
}

// lastTodos lets the database pass over the items that cannot have a list, so that they are not decoded.
func (tx Tx) lastTodos(span decide.Span) []thread.Todo {
	before := decide.MaxSeq
	likely := func(limit int) sized[*decide.Item] {
		return rows(tx, decodeItem, `SELECT thread_id, seq, record, NULL FROM items WHERE thread_id = $1 AND seq < $2
			AND `+tx.RecordHolds(`$3`)+` ORDER BY seq DESC LIMIT $4`,
			span.Thread, before, []byte(`"todos":[`), limit)
	}
	for item := range paged(1, likely) {
		if before = item.Seq; item.Metadata.Todos != nil && db.Value[bool](tx.Tx,
			`SELECT seq <= $3 FROM turns WHERE id = $1 AND thread_id = $2`, item.TurnID, span.Thread, span.LastTurn) {
			return item.Metadata.Todos
		}
	}
	return nil
}
