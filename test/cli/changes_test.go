package cli_test

import (
	"strings"
	"testing"

	"github.com/holdfast-runtime/holdfast/thread"
)

func TestDiffAndUndoWorkOnThisDirectorysLatestThread(t *testing.T) {
	u := newUser(t, steps(bash(`printf 'two\r\n' >a.txt`)), `permission_posture = "full_access"`)
	u.Write("a.txt", "one\n")
	u.run("run", "go").exits(0)
	u.run("diff", "--turn", "last").exits(0).
		prints("diff --git a/a.txt b/a.txt\n--- a/a.txt\n+++ b/a.txt\n@@ -1 +1 @@\n-one\n+two\r\n")
	u.run("undo", "-n", "0").exits(2).notes("at least 1")
	u.run("undo").exits(0).notes("Restored a.txt", "Copies of what was overwritten are in "+u.Data, "ends before: go")
	u.run("diff").exits(0).prints("").notes("No file was changed.")
	if u.Read("a.txt") != "one\n" {
		t.Errorf("the file has %q", u.Read("a.txt"))
	}
}

func TestAPipedDiffAppliesAndSaysWhatItLeavesOut(t *testing.T) {
	u := newUser(t, steps(bash(`seq 60000 >long; seq 200000 >huge; printf 'caf\351\n' >latin; echo 2 >>a
		printf '\0' >bin; echo odd >"$(printf 'n\351\t')"`)), `permission_posture = "full_access"`)
	u.Write("a", "1\n")
	u.run("run", "go").exits(0)
	piped := u.run("diff").exits(0).notes("bin is binary", "huge was added, but its change is too large to show",
		"latin was added, but it is not UTF-8")
	long := u.Read("long")
	u.run("undo").exits(0)
	u.Write("patch", piped.stdout.String())
	if u.git("apply", "patch"); u.Read("long") != long || u.Read("a") != "1\n2\n" {
		t.Errorf("the patch has made %d bytes of %d, and %q", len(u.Read("long")), len(long), u.Read("a"))
	}
	if u.Read("n\351\t") != "odd\n" {
		t.Error("the file with an odd name is missing")
	}
}

func TestAThreadWhoseWorktreeIsRemovedSaysHowToGoOn(t *testing.T) {
	u := newUser(t, steps(bash(`echo new >made`)), `permission_posture = "full_access"`)
	u.git("init", "-q")
	u.git("commit", "-qm", "first", "--allow-empty")
	id := strings.TrimSpace(u.run("run", "--worktree", "--detach", "go").exits(0).stdout.String())
	u.run("attach", id).exits(0)
	u.run("run", "--thread", id, "--here", "again").exits(2).notes("still has its worktree")
	u.run("worktree", "rm", id, "--force").exits(0)
	u.run("undo", id).exits(1).notes("no file can be restored", "has been removed")
	u.run("run", "--thread", id, "again").exits(2).notes("has been removed", "run --thread "+id+" --here")
	u.run("run", "--here", "again").exits(2).notes("--here needs --thread")
	u.run("run", "--thread", id, "--here", "again").exits(0)
	shown := u.run("show", id, "--json").exits(0).stdout.String()
	if th := decode[thread.Snapshot](t, shown).Thread; th.Workspace != u.Workspace {
		t.Errorf("the thread works in %s", th.Workspace)
	}
}
