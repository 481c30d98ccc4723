// Package worktree gives threads checkouts of their own, and brings their work back.
//
// A worktree is a repository that borrows its source's objects (see [git.Loan]), so its commands need to write
// nothing of the user's. They control all of its git directory. So once it is made, git runs there only as they do,
// in the sandbox, and from outside only its objects are read.
package worktree

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/holdfast-runtime/holdfast/internal/workspace/fspath"
	"github.com/holdfast-runtime/holdfast/internal/workspace/git"
	"github.com/holdfast-runtime/holdfast/thread"
)

// The files beside a worktree, besides its [git.LoanFile].
const (
	// voidFile marks one that holds no work, since it is being made or removed.
	voidFile = "void.mark"
	// publishedFile has the commit that the source's branch was last set to.
	publishedFile = "published.commit"
	lockFile      = "publish.lock"
)

const (
	branchPrefix = "holdfast/"
	maxWorktrees = 100_000
)

// ErrGone says that a worktree's directory does not exist.
var ErrGone = thread.Errorf(thread.CodeNotFound, "the thread's worktree is not on this machine, or has been removed")

// Keeper looks after the worktrees in one directory. It is safe for concurrent use.
type Keeper struct {
	// Dir has a directory for each worktree. It is absolute, with symlinks resolved.
	Dir string
	// Owner names the runtime, since others may use the same directory.
	Owner string
	// Git returns a runner that starts in a directory.
	Git func(dir string) (git.Runner, error)
	// Confined runs a script as a thread's command in a directory, and returns the end of its output.
	Confined func(ctx context.Context, dir, script string) (string, error)
	// RemoveAll removes a directory whatever the modes in it.
	RemoveAll func(dir string)
}

// record is what a worktree's [git.LoanFile] holds.
type record struct {
	git.Loan
	Branch, Base, Owner string
}

func readRecord(home string) (r record) {
	_ = json.Unmarshal([]byte(fspath.ReadText(filepath.Join(home, git.LoanFile))), &r) // A torn one names nothing.
	return r
}

func (r record) beside(name string) string { return filepath.Join(filepath.Dir(r.Top), name) }

// tree is a worktree whose source is there.
type tree struct {
	record
	// source runs git in the user's checkout.
	source git.Runner
}

func (k *Keeper) open(ctx context.Context, top string) (*tree, error) {
	t := &tree{record: readRecord(filepath.Dir(top))}
	if !fspath.Exists(top) {
		return nil, ErrGone
	} else if git.Borrowed(top).Top == "" {
		return nil, conflict("the repository %.300q that the worktree came from has moved or is gone. "+
			"The worktree's files are in %s", t.Source, top)
	}
	var err error
	t.source, err = k.disarmed(ctx, t.Source)
	return t, err
}

func (k *Keeper) disarmed(ctx context.Context, dir string) (git.Runner, error) {
	runner, err := k.Git(dir)
	if err != nil {
		return runner, err
	}
	return runner.Disarmed(ctx)
}

func conflict(format string, args ...any) error {
	return thread.Errorf(thread.CodeConflict, format, args...)
}

// explained gives what git or the disk has refused a code, so that the caller is told the cause.
func explained(ctx context.Context, code thread.Code, lead string, err error) error {
	if thread.CodeOf(err) != thread.CodeInternal || ctx.Err() != nil {
		return err
	}
	return thread.Errorf(code, "%s: %v", lead, err)
}

// Worktrees lists the tops of this runtime's worktrees, with those that are half made or half removed.
func (k *Keeper) Worktrees() (tops []string) {
	for _, entry := range fspath.ReadDir(k.Dir, maxWorktrees) {
		if r := readRecord(filepath.Join(k.Dir, entry.Name())); r.Owner == k.Owner {
			tops = append(tops, r.Top)
		}
	}
	return tops
}

// CheckRemovable returns an error that says what removing a worktree would lose, if anything.
func (k *Keeper) CheckRemovable(ctx context.Context, top string) error {
	if !fspath.Exists(top) || fspath.Exists(filepath.Join(filepath.Dir(top), voidFile)) {
		return nil
	}
	var unmerged []string
	err := k.look(ctx, top, "", func(v *view, s state) (err error) {
		unmerged, err = v.unmerged(ctx, s)
		return err
	})
	if len(unmerged) > 0 {
		return conflict("the worktree %s has work that is not merged (%s): merge it, or use force to throw it away",
			top, sample(unmerged))
	} else if err != nil && ctx.Err() == nil {
		return conflict("the worktree may have work that is not merged, which only force throws away: %v", err)
	}
	return err
}

// RemoveWorktree removes a worktree and its branch, unless that would lose work and is not forced. It can be repeated.
func (k *Keeper) RemoveWorktree(ctx context.Context, top string, force bool) error {
	home := filepath.Dir(top)
	r := readRecord(home)
	if r.Top != top {
		return nil
	}
	if !force {
		if err := k.CheckRemovable(ctx, top); err != nil {
			return err
		}
	}
	// Where someone has deleted the files by hand, the branch is all that is left of the work.
	published := fspath.ReadText(r.beside(publishedFile))
	if force || fspath.Exists(top) || published == r.Base {
		k.dropBranch(ctx, r, published)
	}
	_ = os.WriteFile(r.beside(voidFile), nil, 0o600) // A full disk must not stop what would free it.
	if source, err := os.OpenRoot(r.Common); err == nil {
		_ = source.Remove(fspath.Relative(r.Common, r.Receipt()))
		source.Close()
	}
	// The record goes last, so that what a kill leaves is found again.
	if k.RemoveAll(top); fspath.Exists(top) {
		return conflict("the worktree %s cannot be removed: is a program at work in it?", top)
	}
	return os.RemoveAll(home)
}

// dropBranch leaves a branch that the user has moved or checked out.
func (k *Keeper) dropBranch(ctx context.Context, r record, published string) {
	if source, err := k.disarmed(ctx, r.Source); err == nil && published != "" &&
		resolve(ctx, source, "refs/heads/"+r.Branch) == published {
		_ = source.Pipe(ctx, nil, nil, "branch", "-D", r.Branch)
	}
}

// resolve returns "" for a name that leads nowhere.
func resolve(ctx context.Context, in git.Runner, name string) string {
	id, _ := in.Text(ctx, "", "rev-parse", "--quiet", "--verify", name)
	return id
}

// writeFiles makes files below a directory, and follows no link out of it. They outlast a loss of power.
func writeFiles(dir string, files map[string]string) error {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	for name, content := range files {
		_ = root.MkdirAll(filepath.Dir(name), 0o777) // Opening the file says what is wrong.
		file, err := root.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o666)
		if err != nil {
			return err
		}
		_, err = file.WriteString(content)
		if err = errors.Join(err, file.Sync(), file.Close()); err != nil {
			return err
		}
	}
	return nil
}

// sample lists the first few of many names.
func sample(names []string) string {
	const most = 10
	text := strings.Join(names[:min(len(names), most)], ", ")
	if len(names) > most {
		text += fmt.Sprintf(" and %d more", len(names)-most)
	}
	return text
}
