package api_test

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/holdfast-runtime/holdfast/internal/testkit/dbtest"
	"github.com/holdfast-runtime/holdfast/internal/testkit/harness"
	"github.com/holdfast-runtime/holdfast/thread"
)

// changes is a thread's diff in short, and its text.
func (r *rig) changes(id thread.ID, query string) (files []string, patch string) {
	r.t.Helper()
	diff := harness.As[thread.Diff](r.Get(harness.ThreadPath(id)+"/diff"+query), http.StatusOK)
	for _, file := range diff.Files {
		files, patch = append(files, file.Path+" "+string(file.Status)), patch+file.Diff
	}
	for _, gap := range diff.Unrecorded {
		files = append(files, gap.Path+" unrecorded")
	}
	return files, patch
}

func (r *rig) changed(id thread.ID, want ...string) {
	r.t.Helper()
	files, _ := r.changes(id, "")
	equal(r.t, files, want)
}

func TestDiffAndUndoCoverWhatAnyToolDidAndNothingElse(t *testing.T) {
	each(t, func(t *testing.T, r *rig) {
		for _, name := range []string{"a", "b", "mine", "app.log", "gone"} {
			r.site.Write(name, "one\n")
		}
		r.site.Write(".gitignore", "*.log\n")
		r.site.Write("setup", "echo hush >.env; echo //r.invalid/:_authToken=hush >.npmrc\n")
		id := r.NewThread(fullAccess)
		r.changed(id)
		r.run(id, write("first", "a heron\n"))
		r.site.Write("mine", "two\n")
		child := r.task(bash("mkdir d; mv b d/b; chmod +x d/b; echo two >app.log"))
		patch := use("apply_patch", `{"patch":"*** Begin Patch\n*** Delete File: gone\n*** End Patch"}`)
		r.run(id, bash("echo an egret >a"), edit("a", "an", "one"), bash("sh setup"), patch,
			use("spawn_agent", `{"prompt":"`+child.prompt+`"}`))
		second := "?turn=" + string(r.Snapshot(id).Thread.LatestTurnID)
		files, text := r.changes(id, second)
		equal(t, files, []string{".env added", ".npmrc added", "a modified", "b deleted", "d/b added", "gone deleted"})
		contains(t, text, "@@ -1 +1 @@\n-one\n+one egret\n", "new file mode 100755")
		lacks(t, text, "hush", "an egret")
		r.changed(id, append(files[:5:5], "first added", "gone deleted")...)
		r.Get(harness.ThreadPath(id)+"/diff?turn=turn_none").Refused(http.StatusNotFound, "turn_none")
		r.Get(harness.ThreadPath(r.Snapshot(id).Children[0].ThreadID)+"/diff").Refused(http.StatusConflict, string(id))

		undone := r.undo(id, `{"restore_files":true}`)
		equal(t, outcomes(undone.Files), map[string]string{
			"a": "restored ", "b": "restored ", "d/b": "removed ", "gone": "restored ",
			".env": "unrecorded it is a secret file", ".npmrc": "unrecorded it is a secret file",
		})
		equal(t, r.site.Read("a")+r.site.Read("b")+r.site.Read("mine")+r.site.Read("app.log"), "one\none\ntwo\ntwo\n")
		copied, err := os.ReadFile(filepath.Join(undone.Copies, "a"))
		equal(t, fmt.Sprint(string(copied), err), "one egret\n<nil>")

		r.remove(id)
		dbtest.Eventually(t, "the deleted thread's text to go", func() bool {
			return len(dbtest.Traces(t, r.site.Data, r.site.Database, "egret")) == 0
		})
		r.Get(harness.ThreadPath(id)+"/diff").Refused(http.StatusNotFound, string(id))
		r.changed(undone.Thread.ID, "first added")
		first := r.Snapshot(undone.Thread.ID).Turns[0]
		r.is(r.Get(harness.ThreadPath(undone.Thread.ID)+"/diff?turns_only=true"), http.StatusOK,
			`{"files":[],"turns":[{"id":%q,"input_summary":%q}]}`, first.ID, first.InputSummary)
		equal(t, outcomes(r.undo(undone.Thread.ID, `{"restore_files":true}`).Files),
			map[string]string{"first": "removed "})
	})
}

func TestAJobsChangesAreItsTurnsAndAPersonsAreNot(t *testing.T) {
	once(t, func(t *testing.T, r *rig) {
		harness.Check(t, syscall.Mkfifo(filepath.Join(r.site.Workspace, "go"), 0o600))
		thinking := r.gate()
		turn, _ := r.begin(`{"permission_posture":"full_access","rules":[{"effect":"ask","command":"touch"}]}`,
			asJob("cat go >made; echo done; sleep 600"), thinking.holds(bash("touch asked")))
		thinking.await()
		r.site.Write("go", "by the job")
		r.AwaitJob(r.Jobs(turn.ThreadID)[0], thread.JobRunning, "done")
		thinking.open()
		approval := r.Approval(turn)
		r.site.Write("while-asked", "")
		r.Allow(approval.ID)
		r.Ends(turn, thread.Completed)
		r.site.Write("afterwards", "")
		files, text := r.changes(turn.ThreadID, "")
		equal(t, files, []string{"asked added", "made added", ". unrecorded"})
		contains(t, text, "+by the job")

		t.Log("a command that is stopped has its changes recorded too")
		turn, _ = r.begin(fullAccess, bash("echo >stopped; echo ready; sleep 600"))
		r.until(turn.ThreadID, thread.ItemDelta, `{}`)
		r.stop(turn, "cancel")
		r.site.Write("later", "")
		r.changed(turn.ThreadID, "stopped added")
	})
}
