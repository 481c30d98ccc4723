package cli_test

import (
	"testing"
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
