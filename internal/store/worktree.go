package store

import (
	"context"
	"time"

	"github.com/holdfast-runtime/holdfast/internal/store/db"
	"github.com/holdfast-runtime/holdfast/thread"
)

const worktreesSQL = `
	CREATE INDEX IF NOT EXISTS threads_by_worktree ON threads (worktree) WHERE worktree IS NOT NULL;`

// worktreeOf is NULL for a thread that has none.
func worktreeOf(th thread.Thread) any {
	if th.Checkout == nil {
		return nil
	}
	return th.Checkout.Path
}

// WorktreeUse says who works in a worktree.
type WorktreeUse struct {
	// Threads counts a thread and its forks.
	Threads int64
	// Busy is one of them that has an active turn, if any has.
	Busy thread.ID
}

// WorktreeUse returns that of the worktree with this top.
func (s *Store) WorktreeUse(ctx context.Context, top string) (WorktreeUse, error) {
	return db.Read(ctx, s.db, func(tx *db.Tx) WorktreeUse {
		return WorktreeUse{
			Threads: db.Value[int64](tx, `SELECT count(*) FROM threads WHERE worktree = $1`, top),
			Busy: db.Value[thread.ID](tx, `SELECT id FROM threads t WHERE worktree = $1
				AND EXISTS (SELECT 1 FROM turns WHERE live_root = t.id) LIMIT 1`, top),
		}
	})
}

// UnchangedInWorktrees is [Store.Unchanged] for the threads that have a worktree. They come in no order, since those
// with unmerged work stay and must not crowd out the others.
func (s *Store) UnchangedInWorktrees(ctx context.Context, age time.Duration, limit int) ([]thread.ID, error) {
	return s.unchanged(ctx, `worktree IS NOT NULL ORDER BY random()`, age, limit)
}
