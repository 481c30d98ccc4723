package library_test

import (
	"testing"

	"github.com/holdfast-runtime/holdfast/internal/testkit/harness"
	"github.com/holdfast-runtime/holdfast/thread"
)

func useWorktrees(t *testing.T, site *harness.Site, u user) {
	ctx := t.Context()
	site.Commit("Start")
	turn := u.start(thread.Patch{Worktree: new(true), Overrides: thread.Overrides{Posture: new(thread.FullAccess)}},
		`write {"path":"made","content":"b"}`)
	u.answer(turn)
	contains(t, must(u.Work(ctx, turn.ThreadID, true))(t).Patch, "+++ b/made")
	equal(t, must(u.MergeWorktree(ctx, turn.ThreadID, thread.Merge{}))(t).Into, "main")
	stale := u.RemoveWorktreeIf(ctx, turn.ThreadID, true, thread.WorkExpect{State: "another"})
	equal(t, thread.CodeOf(stale), thread.CodePreconditionFailed)
	harness.Check(t, u.RemoveWorktree(ctx, turn.ThreadID, true))
	harness.Check(t, u.ForceDeleteThread(ctx, turn.ThreadID))
}
