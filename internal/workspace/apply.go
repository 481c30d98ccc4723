package workspace

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/holdfast-runtime/holdfast/internal/base/lists"
	"github.com/holdfast-runtime/holdfast/internal/workspace/disk"
	"github.com/holdfast-runtime/holdfast/internal/workspace/fspath"
)

func (w *local) Apply(ctx context.Context, at Scope, changes []Change) error {
	// Removals come last, so that a kill cannot lose a file that is being moved.
	changes = slices.Concat(lists.Filter(changes, func(c Change) bool { return !c.Remove }),
		lists.Filter(changes, func(c Change) bool { return c.Remove && c.Before.Exists }))
	for _, c := range changes {
		now, err := disk.Load(at.Workspace, c.Target.Path)
		if err == nil && now != c.Before {
			err = disk.ErrChanged
		}
		if err = cmp.Or(w.recheck(at, c.Target), err); err != nil {
			return fmt.Errorf("nothing was changed: %s: %w", c.Target.Name, fspath.Cause(err))
		}
	}
	for i, c := range changes {
		if err := w.Replace(ctx, at, c); err != nil {
			return fmt.Errorf("%w. %s", err, w.takeBack(context.WithoutCancel(ctx), at, changes[:i+1]))
		}
	}
	return nil
}

// takeBack undoes those of the changes that are in place, and says how that went.
func (w *local) takeBack(ctx context.Context, at Scope, changes []Change) string {
	var stuck []string
	for _, c := range slices.Backward(changes) {
		now, err := disk.Load(at.Workspace, c.Target.Path)
		back := Change{c.Target, now, c.Before.Content, !c.Before.Exists, c.Before.Mode}
		if err == nil && now.Exists != c.Remove && now.Content == c.After && w.Replace(ctx, at, back) != nil {
			stuck = append(stuck, c.Target.Name)
		}
		disk.RemoveEmptyDirs(at.Workspace, c.Target.Path, c.Target.NewDirs)
	}
	if stuck != nil {
		return fmt.Sprintf("The other changes were taken back, but for those to %q", stuck)
	}
	return "The other changes were taken back"
}
