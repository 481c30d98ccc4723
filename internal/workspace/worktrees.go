package workspace

import (
	"context"
	"crypto/rand"
	"fmt"
	"path/filepath"
	"time"

	"github.com/holdfast-runtime/holdfast/internal/workspace/fspath"
	"github.com/holdfast-runtime/holdfast/internal/workspace/git"
	"github.com/holdfast-runtime/holdfast/internal/workspace/worktree"
	"github.com/holdfast-runtime/holdfast/thread"
)

// Worktrees is the part of a [Workspace] that gives threads checkouts of their own. Each is known by its top.
type Worktrees interface {
	// MakeWorktree checks out the commit that dir's repository is at, and returns the directory that stands for dir.
	MakeWorktree(ctx context.Context, name, dir string) (_ thread.Checkout, workspace string, _ error)
	// Work describes what a worktree holds.
	Work(ctx context.Context, of thread.Checkout, patch bool) (thread.Work, error)
	// MergeWorktree commits its changes with a message, and brings all its commits into the user's checkout, or none.
	MergeWorktree(ctx context.Context, top, message string, seen thread.WorkExpect) (thread.Merged, error)
	// CheckUnchanged refuses one that is not as it was seen, unless it is gone.
	CheckUnchanged(ctx context.Context, top string, seen thread.WorkExpect) error
	// CheckRemovable returns an error that says what removing it would lose, if anything.
	CheckRemovable(ctx context.Context, top string) error
	// RemoveWorktree removes it, if that loses nothing or is forced. It can be repeated.
	RemoveWorktree(ctx context.Context, top string, force bool) error
	// Worktrees lists those that this runtime has made or begun.
	Worktrees() []string
}

func (w *local) newKeeper() *worktree.Keeper {
	return &worktree.Keeper{
		Dir: fspath.Real(w.config.Worktrees), Owner: filepath.Dir(w.config.LockPath), Git: w.Git,
		RemoveAll: removeTempDir,
		Confined: func(ctx context.Context, dir, script string) (string, error) {
			runner, err := w.Git(git.Origin(dir))
			if err != nil {
				return "", err
			}
			at := Scope{Workspace: dir, Env: runner.Env}
			out, err := RunOnce(ctx, w, at, Command{Script: script, Timeout: 10 * time.Minute})
			return out.Tail, err
		},
	}
}

// Apart takes a scope out of its turn, if it has one. The function that it returns ends all that was started in it.
func Apart(w Commands, at *Scope) (end func()) {
	at.Turn = thread.TurnID("once_" + rand.Text())
	return func() {
		w.Over(at.Turn)
		w.EndTurn(at.Turn)
	}
}

// RunOnce runs a command that belongs to no turn, and ends all that it leaves.
func RunOnce(ctx context.Context, w Commands, at Scope, command Command) (Outcome, error) {
	defer Apart(w, &at)()
	launch, err := w.Plan(ctx, at, command)
	if err != nil {
		return Outcome{}, err
	}
	return w.Run(ctx, at, launch, func(string) {})
}

// publish lets the user's repository see what a command has committed in a worktree.
func (w *local) publish(ctx context.Context, at Scope) {
	if err := w.Publish(ctx, at.Workspace); err != nil && ctx.Err() == nil {
		w.config.Log.Warn("a worktree's branch cannot follow it", "workspace", at.Workspace, "error", err)
	}
}

// sparesSource refuses to write a path of the user's checkout from one of its worktrees.
func sparesSource(workspace, path string) error {
	top, _ := git.Find(workspace)
	loan := git.Borrowed(top)
	if loan.Top == "" || fspath.Within(top, path) ||
		!(fspath.Trees{loan.Source, loan.Common, filepath.Dir(top)}).Has(path) {
		return nil
	}
	return fmt.Errorf("%.300q is the user's own, which a thread in a worktree never changes: work in %s",
		path, workspace)
}

// RemoveTree removes a directory of this user's in which commands have worked, as far as it can.
func RemoveTree(dir string) { removeTempDir(dir) }
