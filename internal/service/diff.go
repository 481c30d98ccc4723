package service

import (
	"context"

	"github.com/holdfast-runtime/holdfast/internal/base/lists"
	"github.com/holdfast-runtime/holdfast/internal/store"
	"github.com/holdfast-runtime/holdfast/internal/workspace/checkpoint"
	"github.com/holdfast-runtime/holdfast/internal/workspace/fspath"
	"github.com/holdfast-runtime/holdfast/thread"
)

// Diff returns what a thread's turns and their children did to files. It comes from the store, so any node has it.
func (s *Service) Diff(ctx context.Context, who Caller, id thread.ID, query thread.DiffQuery) (thread.Diff, error) {
	return serve(ctx, s, who, toRead, id, func() (none thread.Diff, _ error) {
		th, err := store.Read(ctx, s.store, func(tx store.Tx) thread.Thread { return tx.Thread(id).Thread })
		if err != nil {
			return none, err
		} else if th.ParentThreadID != "" {
			return none, thread.Errorf(thread.CodeConflict,
				"thread %s is a child agent: its changes are in the diff of thread %s", id, th.RootThreadID)
		}
		s.cfg.Files.SettleSpans(th.Workspace)
		if query.TurnsOnly {
			turns, err := s.store.ChangingTurns(ctx, id)
			return thread.Diff{Files: []thread.FileDiff{}, Turns: turns}, err
		}
		changed, err := s.store.ChangedFiles(ctx, id, query.Turn)
		if err != nil {
			return none, err
		}
		return checkpoint.Diff(ctx, fspath.Real(th.Workspace), histories(changed))
	})
}

func histories(files []store.ChangedFile) []checkpoint.History {
	return lists.Map(files, func(file store.ChangedFile) checkpoint.History { return checkpoint.History(file) })
}
