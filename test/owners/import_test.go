package owners_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/holdfast-runtime/holdfast/internal/testkit/harness"
	"github.com/holdfast-runtime/holdfast/thread"
)

// reimport moves a thread as to another deployment, and returns the import's answer.
func (r *rig) reimport(id thread.ID, query string) string {
	r.t.Helper()
	export := r.Get(harness.ThreadPath(id) + "/export?private=true").Body
	r.Do(http.MethodDelete, harness.ThreadPath(id), "")
	return harness.JSON(harness.As[thread.Imported](r.Post("/v1/import"+query, export), http.StatusOK))
}

func TestAnImportedThreadKeepsWhatTheOperatorSetAndFollowsTheRest(t *testing.T) {
	r := newRig(t, shop)
	id := r.NewThread(`{"owner":"liz","profile":"shop","mode":"plan","allow_shell":false,"tools":[],
		"rules":[{"effect":"deny","path":"secret/**"}]}`)
	r.Ends(r.Start(id, "hello"), thread.Completed)
	before := r.Snapshot(id).Thread
	r.reimport(id, "")
	r.reconfigure(strings.Replace(shop, "You work for the shop.", "You are new here.", 1))
	r.Ends(r.user("liz").Start(id, "again"), thread.Completed)
	after := r.Snapshot(id).Thread
	equal(t, fmt.Sprint(after.Mode, after.AllowShell, after.Tools, after.Rules),
		fmt.Sprint(before.Mode, before.AllowShell, before.Tools, before.Rules))
	equal(t, after.SystemPrompt, "You are new here.")
}

func TestAnImportLendsAnOwnerNoWorkspaceUnasked(t *testing.T) {
	r, lent, other := newRig(t, shop), t.TempDir(), t.TempDir()
	for query, want := range map[string]string{"": "", "?keep_permissions=true": lent, "?workspace=" + other: other} {
		id := r.NewThread(fmt.Sprintf(`{"owner":"liz","profile":"shop","workspace":%q}`, lent))
		has(t, r.reimport(id, query), want == "", "no longer lent")
		equal(t, r.Snapshot(id).Thread.Workspace, want)
		r.Ends(r.Start(id, "hello"), thread.Completed)
		equal(t, r.Snapshot(id).Thread.Workspace, want)
	}
	without := r.NewThread(`{"owner":"liz","profile":"shop"}`)
	has(t, r.reimport(without, ""), false, "workspace")
	equal(t, r.Snapshot(without).Thread.Workspace, "")
}

func TestAFileCannotGiveAnOwnerMoreThanItsTokensProfile(t *testing.T) {
	r := newRig(t, shop, `[profiles.rich]
tools = ["request_user_input", "todo", "wait"]`)
	for query, want := range map[string]string{
		"": "shop [request_user_input spawn_agent]", "?keep_permissions=true": "rich [todo wait]",
	} {
		id := r.NewThread(`{"owner":"liz","profile":"rich","tools":["todo","wait"]}`)
		r.reimport(id, query)
		r.Ends(r.user("liz").Start(id, "hello"), thread.Completed)
		th := r.Snapshot(id).Thread
		equal(t, fmt.Sprint(th.Profile, " ", th.Tools), want)
	}
	wider := r.NewThread(`{"owner":"liz","profile":"shop","tools":["todo"]}`)
	has(t, r.reimport(wider, ""), true, "its profile's tools")
}
