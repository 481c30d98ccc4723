package agents_test

import (
	"net/http"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/holdfast-runtime/holdfast/internal/testkit/harness"
	"github.com/holdfast-runtime/holdfast/thread"
)

func TestWhatChangesWhileAnAgentWorksIsUndone(t *testing.T) {
	r := once(t)
	gate := filepath.Join(r.site.Workspace, "gate")
	harness.Check(t, syscall.Mkfifo(gate, 0o600))
	// The pipe opens once the agent is at it, and holds it there until it is closed.
	atWork := func(name string) {
		pipe, err := os.OpenFile(gate, os.O_WRONLY, 0)
		harness.Check(t, err)
		r.site.Write(name, "")
		pipe.Close()
	}
	turn := r.Start(r.thread(), "gate gate | ask make | gate gate")
	atWork("before")
	approval := r.Approval(turn)
	r.site.Write("while-asked", "")
	r.Allow(approval.ID)
	atWork("after")
	r.Ends(turn, thread.Completed)
	r.site.Write("afterwards", "")
	undone := harness.As[thread.Undone](r.Post(harness.ThreadPath(turn.ThreadID)+"/undo", `{"restore_files":true}`),
		http.StatusCreated)
	r.contains(harness.JSON(undone.Files),
		`[{"path":"after","outcome":"removed"},{"path":"before","outcome":"removed"}]`)
}
