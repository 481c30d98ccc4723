package service

import (
	"cmp"
	"context"
	"errors"
	"strings"
	"time"

	"github.com/holdfast-runtime/holdfast/internal/decide/setting"
	"github.com/holdfast-runtime/holdfast/internal/store"
	"github.com/holdfast-runtime/holdfast/internal/worker"
	"github.com/holdfast-runtime/holdfast/thread"
)

// A worktree is made before its thread is committed, and removed after its last thread is deleted. So a kill leaves
// at worst a worktree that no thread uses, which a sweep removes unless it holds work.

const (
	sweepWorktreesEvery = 10 * time.Minute
	maxExpiringAtOnce   = 100
)

// WorkQuery says how much to tell of a worktree.
type WorkQuery struct {
	Patch bool `query:"patch" doc:"Also give the changes as a patch."`
}

// Force lets a removal lose work.
type Force struct {
	Force bool `query:"force" doc:"Throw away what the thread's worktree has that is not merged."`
}

// Work describes what a thread's worktree holds. Its patch hides no secret, so that is for those who may merge it.
func (s *Service) Work(ctx context.Context, who Caller, id thread.ID, query WorkQuery) (thread.Work, error) {
	needed := toRead
	if query.Patch {
		needed = toChange
	}
	return serve(ctx, s, who, needed, id, func() (thread.Work, error) {
		th, err := s.store.Thread(ctx, id)
		if err != nil || th.Checkout == nil {
			return thread.Work{}, cmp.Or(err, noWorktree(id))
		}
		return s.cfg.Worktrees.Work(ctx, *th.Checkout, query.Patch)
	})
}

// MergeWorktree brings a thread's work, committed or not, into the user's checkout. A repeat finds nothing to merge.
func (s *Service) MergeWorktree(ctx context.Context, who Caller, id thread.ID, merge thread.Merge,
) (thread.Merged, error) {
	return serve(ctx, s, who, toChange, id, func() (none thread.Merged, _ error) {
		if len(merge.Message) > setting.MaxLabelBytes || strings.ContainsRune(merge.Message, 0) {
			return none, invalid("message must have at most %d bytes, and no NUL", setting.MaxLabelBytes)
		}
		if err := s.enter(ctx, s.merging); err != nil {
			return none, err
		}
		defer s.merging.leave()
		top, title, err := s.idleWorktree(ctx, id)
		if err != nil {
			return none, err
		}
		title = strings.TrimSpace(strings.ReplaceAll(title, "\x00", ""))
		message := cmp.Or(strings.TrimSpace(merge.Message), title, "Work of "+string(id))
		return s.cfg.Worktrees.MergeWorktree(ctx, top, message, merge.Expect)
	})
}

// RemoveWorktree removes a thread's worktree and its branch. The thread and its forks stay, with no workspace.
func (s *Service) RemoveWorktree(ctx context.Context, who Caller, id thread.ID, query Force, removal thread.Removal,
) error {
	return s.perform(ctx, who, toChange, id, func() error {
		top, _, err := s.idleWorktree(ctx, id)
		if err == nil {
			err = s.checkHere(top)
		}
		if err == nil {
			err = s.cfg.Worktrees.CheckUnchanged(ctx, top, removal.Expect)
		}
		if err != nil {
			return err
		}
		return s.cfg.Worktrees.RemoveWorktree(ctx, top, query.Force)
	})
}

// orRemoved explains why a thread's workspace cannot be found, if that was a worktree.
func orRemoved(th thread.Thread, err error) error {
	if err == nil || th.Checkout == nil {
		return err
	}
	return invalid("the worktree of thread %s has been removed (%v). To go on, give the thread another workspace, "+
		"as holdfast run --thread %[1]s --here does", th.ID, err)
}

func noWorktree(id thread.ID) error {
	return thread.Errorf(thread.CodeNotFound, "thread %s has no worktree", id)
}

func (s *Service) idleWorktree(ctx context.Context, id thread.ID) (top, title string, _ error) {
	th, err := s.store.Thread(ctx, id)
	if err != nil || th.Checkout == nil {
		return "", "", cmp.Or(err, noWorktree(id))
	}
	use, err := s.store.WorktreeUse(ctx, th.Checkout.Path)
	if use.Busy != "" {
		err = thread.Errorf(thread.CodeActiveTurn,
			"thread %s is at work in the worktree: wait, or cancel its turn", use.Busy)
	}
	return th.Checkout.Path, th.Summary().Title, err
}

// checkHere refuses to take a worktree for gone that another node may have.
func (s *Service) checkHere(top string) error {
	if _, err := s.cfg.Files.Resolve(top); err != nil && !s.worker.Alone() {
		return thread.Errorf(thread.CodeConflict,
			"this node lacks the worktree %s: ask the one that has it, or delete the thread with force", top)
	}
	return nil
}

// inWorktree commits a new thread with the worktree that its settings ask for, if they do.
func inWorktree[T any](ctx context.Context, s *Service, target store.Target, settings thread.Patch,
	commit func(thread.Patch, *thread.Checkout) (T, error),
) (none T, _ error) {
	if settings.Worktree == nil || !*settings.Worktree {
		return commit(settings, nil)
	}
	if first, found, err := store.Recall[T](ctx, s.store, target.Key); found || err != nil {
		return first, err
	}
	source, err := s.cfg.Files.Resolve(valueOf(settings.Workspace))
	if err != nil {
		return none, invalid("the worktree cannot be made: %v", err)
	}
	s.making.RLock()
	defer s.making.RUnlock()
	name := strings.TrimPrefix(string(target.Thread), "thr_")
	checkout, workspace, err := s.cfg.Worktrees.MakeWorktree(ctx, name, source)
	if err != nil {
		return none, err
	}
	// The commit may fail, or find that a repeat came first.
	defer s.release(ctx, checkout.Path, false)
	settings.Workspace = &workspace
	return commit(settings, &checkout)
}

// release removes a worktree if no thread uses it. One that stays is the sweep's to try again.
func (s *Service) release(ctx context.Context, top string, force bool) {
	ctx = context.WithoutCancel(ctx)
	use, err := s.store.WorktreeUse(ctx, top)
	if err == nil && use.Threads == 0 {
		err = s.cfg.Worktrees.RemoveWorktree(ctx, top, force)
	}
	if err != nil {
		s.worker.Log.Warn("a worktree that may have no thread is kept", "worktree", top, "cause", err)
	}
}

// leaveWorktree commits a change after which a thread no longer has its worktree, unless that would lose work.
func (s *Service) leaveWorktree(ctx context.Context, th thread.Thread, force bool, commit func() error) error {
	if th.Checkout == nil {
		return commit()
	}
	top := th.Checkout.Path
	use, err := s.store.WorktreeUse(ctx, top)
	if err == nil && use.Threads == 1 && !force {
		if _, _, err = s.idleWorktree(ctx, th.ID); err == nil {
			err = cmp.Or(s.checkHere(top), s.cfg.Worktrees.CheckRemovable(ctx, top))
		}
	}
	if err == nil {
		err = commit()
	}
	if err == nil {
		s.release(ctx, top, force)
	}
	return err
}

// sweepWorktrees deletes the threads that have outlived their retention and hold no work, and then the worktrees
// that no thread uses.
func (s *Service) sweepWorktrees(ctx context.Context) error {
	err := s.expireInWorktrees(ctx)
	// While none is being made, each that is listed has its thread, or never will.
	if !s.making.TryLock() {
		return err
	}
	tops := s.cfg.Worktrees.Worktrees()
	s.making.Unlock()
	for _, top := range tops {
		if ctx.Err() == nil {
			s.release(ctx, top, false)
		}
	}
	return err
}

func (s *Service) expireInWorktrees(ctx context.Context) error {
	retention := s.worker.Retention
	if retention == 0 {
		return nil
	}
	old, err := s.store.UnchangedInWorktrees(ctx, retention, maxExpiringAtOnce)
	for _, id := range old {
		th, failure := s.store.Thread(ctx, id)
		if failure == nil {
			failure = s.leaveWorktree(ctx, th.Thread, false, func() error {
				return s.worker.Do(ctx, store.Target{Thread: id},
					func(tx *worker.Tx) error { return tx.ExpireThread(retention) })
			})
		}
		if _, refused := errors.AsType[*thread.Error](failure); !refused {
			err = cmp.Or(err, failure)
		}
	}
	return err
}
