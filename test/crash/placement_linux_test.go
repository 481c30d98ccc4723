package crash_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/holdfast-runtime/holdfast/internal/testkit/harness"
	"github.com/holdfast-runtime/holdfast/thread"
)

func TestTurnRunsOnTheNodeThatHasItsWorkspace(t *testing.T) {
	site := newCluster(t, runOnce("pwd"))
	other := site.Another()
	project := filepath.Join(other.Root, "project")
	harness.Check(t, os.Mkdir(project, 0o755))
	accepting, _ := site.Spawn(), other.Spawn()

	// This path leads somewhere else for each process.
	turn := accepting.Start(accepting.NewThread(`{"auto_approve":true,"workspace":"/proc/self/cwd/project"}`), "go")
	if settled(accepting.Client, turn, thread.Completed); answer(accepting.Client, turn) != project+"\n" {
		t.Errorf("the command ran in %q", answer(accepting.Client, turn))
	}
}
