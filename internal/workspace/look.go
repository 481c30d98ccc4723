package workspace

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/holdfast-runtime/holdfast/internal/decide/policy"
)

// looks reports whether a command only looks, and names nothing in git's history by which it would see a secret.
func (w *local) looks(ctx context.Context, at Scope, action policy.Action) bool {
	return at.Guard != nil && at.Guard.Looks(action) &&
		!slices.ContainsFunc(policy.GitPrints(action, at.Workspace), func(run policy.GitPrint) bool {
			return len(run.Names) > 0 && w.namesContent(ctx, run)
		})
}

// namesContent reports whether any name is that of a file's or a directory's object, or may be.
func (w *local) namesContent(ctx context.Context, run policy.GitPrint) bool {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	runner, err := w.Git(run.Dir)
	if err != nil {
		return true
	}
	kinds, err := runner.Text(ctx, strings.Join(run.Names, "\n")+"\n", "cat-file", "--batch-check=%(objecttype)")
	return err != nil || slices.ContainsFunc(strings.Split(kinds, "\n"), func(kind string) bool {
		return kind != "commit" && kind != "tag" && !strings.HasSuffix(kind, " missing")
	})
}
