package worktree

import (
	"context"
	"crypto/sha256"
	"fmt"
	"path/filepath"

	"github.com/holdfast-runtime/holdfast/internal/workspace/fspath"
	"github.com/holdfast-runtime/holdfast/thread"
)

var errChanged = thread.Errorf(thread.CodePreconditionFailed,
	"the worktree has changed since it was shown, so nothing was merged or removed: look at it again")

// digest leaves out the tip, which is a new commit each time.
func (s state) digest() string {
	return fmt.Sprintf("%.12x", sha256.Sum256(fmt.Appendf(nil, "%s %s %q %q", s.head, s.tree, s.refs, s.nested)))
}

// CheckUnchanged refuses a worktree that is not as it was seen. One that is gone passes, so a removal can be repeated.
func (k *Keeper) CheckUnchanged(ctx context.Context, top string, seen thread.WorkExpect) error {
	if seen.State == "" || !fspath.Exists(top) || fspath.Exists(filepath.Join(filepath.Dir(top), voidFile)) {
		return nil
	}
	return explained(ctx, thread.CodeConflict, "the worktree cannot be read", k.look(ctx, top, "",
		func(_ *view, s state) error {
			if s.digest() != seen.State {
				return errChanged
			}
			return nil
		}))
}

// seenFiles returns the tree that a merge may bring, or "" for any. A merge's own commit changes the state, so
// one that would bring nothing passes: it is a repeat.
func (k *Keeper) seenFiles(ctx context.Context, top string, seen thread.WorkExpect) (tree string, _ error) {
	if seen.State == "" {
		return "", nil
	}
	err := k.look(ctx, top, "", func(v *view, s state) error {
		if tree = s.tree; s.digest() == seen.State {
			return nil
		} else if base, _ := v.Text(ctx, "", "merge-base", "HEAD", s.tip); base == s.tip {
			return nil
		}
		return errChanged
	})
	return tree, err
}
