package service

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/holdfast-runtime/holdfast/internal/decide"
	"github.com/holdfast-runtime/holdfast/internal/store"
	"github.com/holdfast-runtime/holdfast/internal/worker"
	"github.com/holdfast-runtime/holdfast/thread"
)

// Fork makes a thread that shares the finished turns of another.
func (s *Service) Fork(ctx context.Context, who Caller, id thread.ID, when thread.Condition) (thread.Thread, error) {
	return serve(ctx, s, who, toFork, id, func() (thread.Thread, error) {
		branch, err := s.store.Branch(ctx, id, 0)
		if err != nil {
			return thread.Thread{}, err
		}
		return branchOff(ctx, s, who, branch, forking{seen: when.Expect},
			func(_ *worker.Tx, done thread.Undone) (thread.Thread, error) { return done.Thread, nil })
	})
}

// Undo forks a thread without its last prompts.
func (s *Service) Undo(ctx context.Context, who Caller, id thread.ID, undo thread.Undo) (thread.Undone, error) {
	return serve(ctx, s, who, toFork, id, func() (thread.Undone, error) {
		branch, err := s.branch(ctx, id, undo.Depth)
		if err != nil {
			return thread.Undone{}, err
		}
		return branchOff(ctx, s, who, branch, forking{seen: undo.Expect, restore: undo.RestoreFiles},
			func(_ *worker.Tx, done thread.Undone) (thread.Undone, error) {
				done.OriginalUserText, done.OriginalFiles = asked(branch), branch.Prompt.Metadata.Files
				return done, nil
			})
	})
}

// Retry forks a thread without its last prompts, and starts a turn on the fork
// in the same transaction.
func (s *Service) Retry(ctx context.Context, who Caller, id thread.ID, retry thread.Retry) (thread.Retried, error) {
	return serve(ctx, s, who, toFork, id, func() (none thread.Retried, _ error) {
		branch, err := s.branch(ctx, id, retry.Depth)
		if err != nil {
			return none, err
		}
		prompt := branch.Again(thread.Prompt{
			Prompt: cmp.Or(retry.Prompt, asked(branch)), Images: branch.Images,
			OutputSchema: retry.OutputSchema, Budget: retry.Budget, Overrides: retry.Overrides,
			Metadata: retry.Metadata,
		})
		if err := s.checkStart(ctx, who, id, prompt, filesAgain(branch)...); err != nil {
			return none, err
		}
		env, release, err := s.cfg.KeepEnv(prompt.Env)
		if err != nil {
			return none, err
		}
		defer release()
		how := forking{seen: retry.Expect, restore: retry.RestoreFiles, whole: !retry.AllowUnrestored}
		return branchOff(ctx, s, who, branch, how,
			func(tx *worker.Tx, done thread.Undone) (thread.Retried, error) {
				started, err := s.prompt(tx, who, done.Thread.ID, prompt, env, filesAgain(branch)...)
				return thread.Retried{Started: started, Files: done.Files, Copies: done.Copies}, err
			})
	})
}

// asked is all that the user said in the earliest turn that a branch drops.
func asked(branch store.Branch) string {
	return strings.Join(append([]string{branch.Prompt.Detail}, branch.Steers...), "\n\n")
}

var errRehearsed = errors.New("the transaction was only rehearsed")

// forking says how to make a fork.
type forking struct {
	seen *thread.Expect
	// restore takes back changes to files. With whole, a file that has to be left refuses the fork.
	restore, whole bool
}

// branchOff commits a fork together with what follows from it. Files are restored
// first, so that no turn of the fork sees them half done, but only after a rehearsal
// of the commit: a request that is refused, or is a repeat, touches none.
func branchOff[T any](ctx context.Context, s *Service, who Caller, branch store.Branch, how forking,
	then func(*worker.Tx, thread.Undone) (T, error),
) (none T, _ error) {
	const lockPatience = 30 * time.Second
	if err := s.vetFork(who, branch.Source); err != nil {
		return none, err
	}
	var done thread.Undone
	// The fork is of the source as it was read. The refusal is the transaction's, so that a repeat gets its answer.
	changed := branch.Source.Check(how.seen)
	target := who.onNewThread()
	target.Source, target.Shared = branch.Source.ID, branch.Shared.Thread
	commit := func(ending error) (T, error) {
		return worker.Update(ctx, s.worker, target, func(tx *worker.Tx) (answer T, err error) {
			if changed != nil {
				return none, changed
			}
			if done.Thread, err = tx.Fork(branch.Origin); err == nil {
				answer, err = then(tx, done)
			}
			return answer, cmp.Or(err, ending)
		})
	}
	if how.restore {
		// One restore runs at a time, from its rehearsal to its commit, so that a repeat which comes
		// meanwhile finds the first one's answer. The lock on the directory extends that to other
		// nodes, where the file system has such locks.
		if err := s.enter(ctx, s.restoring); err != nil {
			return none, err
		}
		defer s.restoring.leave()
		waiting, cancel := context.WithTimeout(ctx, lockPatience)
		defer cancel()
		lock, err := s.cfg.Files.Lock(waiting, branch.Source.Workspace)
		if err != nil {
			return none, err
		}
		defer lock.Close()
		// Files are as of now, and a turn may have come while this waited.
		if now, err := s.store.Thread(ctx, branch.Source.ID); err == nil {
			changed = cmp.Or(changed, now.Check(how.seen))
		}
		answer, err := commit(errRehearsed)
		if !errors.Is(err, errRehearsed) {
			return answer, err
		}
		if done.Files, done.Copies, err = s.restore(ctx, branch, how.whole); err != nil {
			return answer, err
		} else if branch.Source.Owner != "" {
			done.Copies = "" // They are in the data directory.
		}
	}
	return commit(nil)
}

func (s *Service) branch(ctx context.Context, id thread.ID, depth int) (store.Branch, error) {
	if depth < 0 || depth >= int(decide.MaxSeq) {
		return store.Branch{}, invalid("depth is %d: it counts back from 0, the last prompt", depth)
	}
	branch, err := s.store.Branch(ctx, id, depth+1)
	switch {
	case err != nil:
	case branch.Prompts == 0:
		err = invalid("thread %s has no prompt to undo", id)
	case branch.Prompts <= depth:
		err = invalid("depth %d is past the start of thread %s: its first prompt is at depth %d", depth, id,
			branch.Prompts-1)
	}
	return branch, err
}

// restore can be repeated, so a caller who got no answer simply asks again.
func (s *Service) restore(ctx context.Context, branch store.Branch, whole bool,
) (_ []thread.RestoredFile, copies string, _ error) {
	source := branch.Source.Thread
	switch {
	case branch.Busy:
		return nil, "", thread.Errorf(thread.CodeActiveTurn,
			"files cannot be restored while thread %s has an active turn: cancel it first", source.ID)
	case !s.worker.CanRun(source):
		return nil, "", thread.Errorf(thread.CodeConflict,
			"this node lacks the workspace %s: ask one that has it to restore the files", source.Workspace)
	case source.Owner != "" && source.Workspace != "":
		if _, err := s.cfg.Runtime.Workspace(ctx, source); err != nil {
			return nil, "", thread.Errorf(thread.CodeConflict, "%v", err)
		}
	}
	s.cfg.Files.SettleSpans(source.Workspace)
	changed, err := s.store.DroppedFiles(ctx, branch)
	if err != nil {
		return nil, "", err
	}
	if _, err := s.cfg.Files.Resolve(source.Workspace); err != nil && len(changed) > 0 {
		return nil, "", thread.Errorf(thread.CodeConflict, "no file can be restored: %v", orRemoved(source, err))
	}
	if whole {
		left, err := s.cfg.Files.Unrestorable(source.Workspace, histories(changed))
		if err := cmp.Or(err, checkRestored(left, "No file was touched")); err != nil {
			return nil, "", err
		}
	}
	files, copies, err := s.cfg.Files.Restore(source.ID, source.Workspace, histories(changed))
	if err == nil && whole {
		err = checkRestored(files, "The others were restored")
	}
	return files, copies, err
}

// checkRestored keeps a turn from running on files that are half as the dropped turns left them.
func checkRestored(files []thread.RestoredFile, others string) error {
	const mostNamed = 5
	var left []string
	for _, file := range files {
		if file.Reason != "" {
			left = append(left, fmt.Sprintf("%s (%s)", file.Path, file.Reason))
		}
	}
	if len(left) == 0 {
		return nil
	} else if len(left) > mostNamed {
		left = append(left[:mostNamed], fmt.Sprintf("and %d more", len(left)-mostNamed))
	}
	return thread.Errorf(thread.CodeNotRestored, `these files cannot be restored: %s. %s, and no turn was started. `+
		`To go on with them as they are, send "allow_unrestored": true`, strings.Join(left, ", "), others)
}
