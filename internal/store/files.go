package store

import (
	"context"
	"slices"
	"strings"

	"github.com/holdfast-runtime/holdfast/internal/store/db"
	"github.com/holdfast-runtime/holdfast/thread"
)

// ChangedPaths lists, in order, up to limit of the files that a root thread's turns have changed.
func (s *Store) ChangedPaths(ctx context.Context, id thread.ID, limit int) ([]string, error) {
	return Read(ctx, s, func(tx Tx) (paths []string) {
		for _, span := range tx.Spans(id) {
			for _, path := range db.Column[[]byte](tx.Tx, `SELECT DISTINCT path FROM file_changes
				WHERE thread_id = $1 AND turn_seq <= $2 LIMIT $3`, span.Thread, span.LastTurn, limit) {
				if len(paths) < limit && !strings.HasSuffix(string(path), "/") {
					paths = append(paths, string(path))
				}
			}
		}
		slices.Sort(paths)
		return slices.Compact(paths)
	})
}
