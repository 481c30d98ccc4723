package worktree

import (
	"cmp"
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/holdfast-runtime/holdfast/internal/workspace/fspath"
	"github.com/holdfast-runtime/holdfast/internal/workspace/git"
	"github.com/holdfast-runtime/holdfast/thread"
)

// MergeWorktree commits a worktree's changes, and merges its commits into what the user has checked out. The merge is
// worked out aside, so the checkout either moves forward to the result or stays as it is.
func (k *Keeper) MergeWorktree(ctx context.Context, top, message string, seen thread.WorkExpect,
) (merged thread.Merged, _ error) {
	files, err := k.seenFiles(ctx, top, seen)
	if err != nil {
		return merged, explained(ctx, thread.CodeConflict, "nothing was merged", err)
	}
	err = k.look(ctx, top, message, func(v *view, s state) error {
		if files != "" && files != s.tree {
			return errChanged
		}
		branch, _ := v.Text(ctx, "", "symbolic-ref", "--quiet", "--short", "HEAD") // It may be detached.
		merged.Into, merged.Before = cmp.Or(branch, "HEAD"), resolve(ctx, v.Runner, "HEAD")
		if err := v.checkIdle(merged.Before); err != nil {
			return err
		}
		after, err := v.mergeCommit(ctx, merged.Before, s.head)
		if merged.After = after; err != nil || after == merged.Before {
			return err
		}
		if err := v.checkUnfiltered(ctx, merged.Before, after); err != nil {
			return err
		}
		if err := v.bring(ctx, after, merged.Before); err != nil {
			return err
		}
		return v.advance(ctx, after)
	})
	return merged, explained(ctx, thread.CodeConflict, "nothing was merged", err)
}

func (v *view) checkIdle(head string) error {
	own, _ := git.Dirs(filepath.Join(v.Source, ".git"))
	busy := func(name string) bool { return fspath.Exists(filepath.Join(own, name)) }
	if slices.ContainsFunc([]string{"MERGE_HEAD", "rebase-merge", "rebase-apply", "BISECT_LOG"}, busy) {
		return fmt.Errorf("%s is in the middle of a merge, a rebase or a bisection: finish that first", v.Source)
	} else if head == "" {
		return fmt.Errorf("the branch that is checked out in %s has no commit", v.Source)
	}
	return nil
}

// mergeCommit returns a commit that has both histories, and makes one only if it must.
func (v *view) mergeCommit(ctx context.Context, ours, theirs string) (string, error) {
	switch base, err := v.Text(ctx, "", "merge-base", ours, theirs); {
	case git.Exited(err, 1):
		return "", fmt.Errorf("what is checked out in %s has no history in common with %s", v.Source, v.Branch)
	case err != nil || base == theirs:
		return ours, err
	case base == ours:
		return theirs, nil
	}
	tree, conflicts, err := v.combine(ctx, ours, theirs)
	if len(conflicts) > 0 {
		return "", fmt.Errorf("both sides have changed %s. All the work is on the branch %s: run `git merge %[2]s` "+
			"yourself, or ask the thread to run `git merge %.12s` and resolve the conflicts, and then merge again",
			sample(conflicts), v.Branch, ours)
	} else if err != nil {
		return "", fmt.Errorf("%.300w. Run `git merge %s` yourself", err, v.Branch)
	}
	signed := v.Runner
	if _, err := v.Text(ctx, "", "var", "GIT_COMMITTER_IDENT"); err != nil {
		signed = v.With(git.Nobody...)
	}
	return signed.Text(ctx, "Merge branch '"+v.Branch+"'\n",
		"commit-tree", "--no-gpg-sign", "-p", ours, "-p", theirs, tree)
}

// combine returns the tree of a merge, or the files that conflict.
func (v *view) combine(ctx context.Context, ours, theirs string) (tree string, conflicts []string, _ error) {
	out, err := v.Text(ctx, "", "merge-tree", "--write-tree", "--name-only", "--no-messages", "-z", ours, theirs)
	fields := strings.Split(strings.TrimRight(out, "\x00"), "\x00")
	if err != nil {
		return "", fields[1:], err
	}
	return fields[0], nil, nil
}

// checkUnfiltered refuses files that git would pass through a program, such as Git LFS, on their way to the checkout.
func (v *view) checkUnfiltered(ctx context.Context, from, to string) error {
	paths, err := v.Text(ctx, "", "diff-tree", "-r", "-z", "--name-only", "--no-renames", from, to, "--")
	if err != nil {
		return err
	}
	out, err := v.Text(ctx, paths, "check-attr", "-z", "--stdin", "filter")
	for fields := strings.Split(out, "\x00"); len(fields) >= 3; fields = fields[3:] {
		named := func(e git.Entry) bool { return strings.HasPrefix(e.Key, "filter."+fields[2]+".") }
		if slices.ContainsFunc(v.Settings, named) {
			return fmt.Errorf("%s needs the filter %s, which holdfast does not run: run `git merge %s` yourself",
				fields[0], fields[2], v.Branch)
		}
	}
	return err
}

// advance leaves it to git to refuse a change to a file that the user has changed, or keeps untracked or ignored.
// A caller who leaves does not stop it halfway.
func (v *view) advance(ctx context.Context, commit string) error {
	err := v.source.With("GIT_REFLOG_ACTION=merge "+v.Branch).Pipe(context.WithoutCancel(ctx), nil, nil, "merge",
		"--quiet", "--ff-only", "--no-squash", "--no-overwrite-ignore", "--no-autostash",
		"--no-verify-signatures", commit)
	if err != nil {
		return fmt.Errorf("%w\nAll the work is on the branch %s", err, v.Branch)
	}
	return nil
}
