package crash_test

import (
	"net/http"
	"testing"
	"time"

	"github.com/holdfast-runtime/holdfast/internal/testkit/crashpoint"
	"github.com/holdfast-runtime/holdfast/internal/testkit/dbtest"
	"github.com/holdfast-runtime/holdfast/internal/testkit/harness"
	"github.com/holdfast-runtime/holdfast/thread"
)

func restores(c *harness.Client, turn thread.Turn, want string) {
	c.T.Helper()
	undone := harness.As[thread.Undone](c.Post(harness.ThreadPath(turn.ThreadID)+"/undo", `{"restore_files":true}`),
		http.StatusCreated)
	if got := harness.JSON(undone.Files); got != want {
		c.T.Errorf("the undo did %s, want %s", got, want)
	}
}

func TestAnAdoptedCommandsChangesAreUndone(t *testing.T) {
	site := harness.NewSite(t, runOnce("echo changed >a; echo ready; cat gate; echo >b"), longGrace)
	site.Write("a", "before")
	openGate, p := newGate(site), site.Spawn()
	turn := startCommand(p.Client, fullAccess)
	p.Kill()
	p = site.Spawn()
	openGate()
	p.Ends(turn, thread.Completed)
	restores(p.Client, turn, `[{"path":"a","outcome":"restored"},{"path":"b","outcome":"removed"}]`)
	if site.Read("a") != "before" {
		t.Errorf("the file has %q", site.Read("a"))
	}
}

func TestAKillBetweenACommandAndItsCheckpointLosesNoChange(t *testing.T) {
	dbtest.Each(t, func(t *testing.T) {
		site := harness.NewSite(t, runOnce("rm a"), `command_grace = "0s"`, longLease)
		site.Write("a", "before")
		p := site.Spawn(crashAt(crashpoint.AfterTool, 1))
		turn := p.Start(p.NewThread(fullAccess), "go")
		p.ExitCode()
		diff := func(c *harness.Client) thread.Diff {
			return harness.As[thread.Diff](c.Get(harness.ThreadPath(turn.ThreadID)+"/diff"), http.StatusOK)
		}
		var other *harness.Client
		if site.Database != "" {
			other = site.Another().Serve().Client
			if got := diff(other); len(got.Files) != 0 || len(got.Unrecorded) != 1 {
				t.Errorf("while the node is down, another shows %+v", got)
			}
		}
		p = site.Spawn()
		p.Ends(turn, thread.Completed)
		if got := diff(p.Client); len(got.Files) != 1 || len(got.Unrecorded) != 0 {
			t.Errorf("the node shows %+v", got)
		}
		if other == nil {
			other = p.Client
		}
		if restores(other, turn, `[{"path":"a","outcome":"restored"}]`); site.Read("a") != "before" {
			t.Errorf("the file has %q", site.Read("a"))
		}
	})
}

func TestAnEditAfterACommandHasEndedWithoutItsDaemonIsNotUndone(t *testing.T) {
	site := harness.NewSite(t, runOnce("echo >a"), longGrace)
	p := site.Spawn(crashAt(crashpoint.AfterTool, 1))
	turn := p.Start(p.NewThread(fullAccess), "go")
	p.ExitCode()
	// A file's time must be clearly later than the command's end.
	later := time.Now().Add(200 * time.Millisecond)
	dbtest.Eventually(t, "a later time", func() bool { return time.Now().After(later) })
	site.Write("mine", "kept")
	p = site.Spawn()
	p.Ends(turn, thread.Completed)
	restores(p.Client, turn, `[{"path":".","outcome":"unrecorded","reason":"files changed after holdfast had stopped `+
		`in the middle of a call, and are not taken for the call's"},{"path":"a","outcome":"removed"}]`)
}
