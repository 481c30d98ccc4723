package api_test

import (
	"fmt"
	"net/http"
	"testing"

	"github.com/holdfast-runtime/holdfast/internal/testkit/harness"
	"github.com/holdfast-runtime/holdfast/thread"
)

func TestAWorktreeIsMergedOrRemovedOnlyAsItWasSeen(t *testing.T) {
	t.Parallel()
	r := newRig(t).serve()
	r.site.Commit("Start")
	th := r.newWorktree(inWorktree)
	look := func() string {
		work := harness.As[thread.Work](r.Get(worktreePath(th)), http.StatusOK)
		return fmt.Sprintf(`{"expect":{"state":%q}}`, work.State)
	}
	merge := func(seen string) harness.Response { return r.Post(worktreePath(th)+"/merge", seen) }
	remove := func(seen string) harness.Response {
		return r.Do(http.MethodDelete, worktreePath(th)+"?force=true", seen)
	}
	put(t, th, "a", "seen\n")
	seen := look()
	put(t, th, "a", "unseen\n")
	merge(seen).Refused(http.StatusConflict, "has changed since")
	remove(seen).Refused(http.StatusConflict, "has changed since")
	equal(t, r.site.Git(th.Workspace, "status", "--short"), "?? a")

	seen = look()
	r.is(merge(seen), http.StatusOK, `{}`)
	r.is(merge(seen), http.StatusOK, `{}`)
	equal(t, r.site.Read("a"), "unseen\n")

	seen = look()
	put(t, th, "b", "stashed\n")
	r.site.Git(th.Workspace, "stash", "--include-untracked")
	remove(seen).Refused(http.StatusConflict, "has changed since")
	seen = look()
	equal(t, remove(seen).Status, http.StatusNoContent)
	equal(t, remove(seen).Status, http.StatusNoContent)
	equal(t, r.worktrees(), nil)
}
