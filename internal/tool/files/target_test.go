package files

import (
	"os"
	"strings"
	"testing"

	"github.com/holdfast-runtime/holdfast/thread"
)

// callsOn are the calls of every tool that reach for a file holding "secret".
func callsOn(path string) []request {
	return []request{readOf(path), writeOf(path, "x"), editOf(path, "secret", "x"), grepOf("secret", path),
		globOf(path + "/*")}
}

func TestFileToolsStayInTheWorkspace(t *testing.T) {
	b := newBench(t)
	b.put("../outside/a", "secret")
	b.put("../work2/a", "secret")
	b.link("file", "../outside/a")
	b.link("dir", b.path("../outside"))
	b.link("chain", "file")
	b.link("dangling", "../outside/new")
	b.link("loop", "loop")
	for _, path := range []string{
		"../outside/a", b.path("../outside/a"), "../work2/a", "none/../../outside/a",
		"file", "dir/a", "dir/new/b", "dir/../outside/a", "chain", "dangling",
	} {
		for _, c := range callsOn(path) {
			b.fails(c, "outside the workspace")
		}
	}
	b.fails(readOf("loop"), "too many levels")
	contains(t, b.ok(grepOf("secret", "")), "No matches")
	contains(t, b.ok(globOf("**/a")), "No files match")
	b.has("../outside/a", "secret")
	if got := b.names("../outside"); got != "a" {
		t.Errorf("outside holds %s", got)
	}
}

func TestFileToolsReachWhatACommandWould(t *testing.T) {
	b := newBench(t)
	b.git("init", "-q")
	b.git("config", "core.hooksPath", "ci/hooks")
	for _, name := range []string{"../sdk/a", "../sdk/.env", "../home/a"} {
		b.put(name, "text")
	}
	b.put("../sdk/.npmrc", "_authToken=text")
	b.link("../sdk/link", "../home/a")
	b.gives(readOf("../sdk/a"), "1\ttext\n")
	b.gives(grepOf("text", "../sdk"), b.path("../sdk/a")+":1:text\n")
	contains(t, b.ok(readOf("../sdk")), "a\nlink\n[")
	for _, c := range []request{
		readOf("../sdk/.npmrc"), readOf("../sdk/link"), readOf("../sdk/../home/a"), writeOf("../sdk/b", "x"),
		editOf("../sdk/a", "text", "x"), editOf("../home/a", "texts", "x"),
	} {
		b.fails(c, "outside the workspace", "call bash with")
	}
	b.scope.Env = []string{"HOME=" + b.path("..")}
	b.gives(readOf("~/sdk/a"), "1\ttext\n")
	b.gives(globOf("${HOME}/sdk/a*"), b.path("../sdk/a")+"\n")
	b.fails(writeOf("ci/hooks/pre-commit", "x"), "can later run outside the sandbox")

	b.scope.Env = []string{"HOME=" + b.scope.Workspace}
	b.put(".hidden", "text")
	b.fails(readOf(".hidden"), "withheld")
	b.fails(editOf(".hidden", "text", "x"), "withheld")
	contains(t, b.ok(grepOf("text", "")), "No matches")

	// Once a person has allowed the call, it goes ahead.
	contains(t, b.run(t.Context(), b.plan(grepOf("text", "../home"))).Output, "a:1:text")
	contains(t, b.run(t.Context(), b.plan(editOf("../home/a", "texts", "x"))).Output, "not found")
	b.run(t.Context(), b.plan(editOf("../home/a", "text", "x")))
	b.has("../home/a", "x")
}

func TestTrustModeLeavesTheWorkspace(t *testing.T) {
	b := newBench(t)
	b.scope.Trusted = true
	b.link("dir", "../outside")
	b.ok(writeOf("dir/new/a", "x"))
	b.ok(editOf("../outside/new/a", "x", "y"))
	b.gives(readOf(b.path("../outside/new/a")), "1\ty\n")
	b.gives(grepOf("y", ".."), b.path("../outside/new/a")+":1:y\n")
	b.gives(globOf("../outside/**"), b.path("../outside/new/a")+"\n")
}

func TestTheGuardBindsEvenInTrustMode(t *testing.T) {
	b := newBench(t, thread.Rule{Effect: thread.EffectDeny, Path: "locked"})
	b.scope.Trusted = true
	secrets := []string{".env", "locked/a", "../data/token"}
	for _, name := range secrets {
		b.put(name, "secret")
	}
	b.put("plain", "public")
	b.link("innocent", ".env")
	b.link("state", "../data")
	b.link(".env.local", "plain")
	for path, why := range map[string]string{
		".env": "deny list", "innocent": "deny list", ".env.local": "deny list", "locked/a": `rule for path "locked"`,
		"../data/token": "holdfast's own", "state/token": "holdfast's own", "state/new": "holdfast's own",
		"/proc/self/environ": "running process",
	} {
		for _, c := range callsOn(path) {
			b.fails(c, why)
		}
	}
	contains(t, b.ok(grepOf("secret", "..")), "No matches")
	b.gives(globOf("../**"), "innocent\nplain\nstate\n")
	for _, name := range secrets {
		b.has(name, "secret")
	}
}

func TestASymlinkSwappedInAfterPlanIsRefused(t *testing.T) {
	for _, swap := range []struct{ name, destination string }{
		{"d", "../outside"}, {"d/a", "../../outside/a"}, {"d", ".ssh"}, {"d/a", "../.ssh/a"}, {"d", "other"},
	} {
		for _, c := range []request{readOf("d/a"), writeOf("d/a", "x"), editOf("d/a", "secret", "x"),
			grepOf("secret", "d/a")} {
			b := newBench(t)
			victims := []string{"../outside/a", ".ssh/a", "other/a"}
			for _, name := range append(victims, "d/a") {
				b.putKnown(name, "secret")
			}
			plan := b.plan(c)
			must(t, os.RemoveAll(b.path(swap.name)))
			b.link(swap.name, swap.destination)
			if result := b.run(t.Context(), plan); !result.Failed || strings.Contains(result.Output, "1\tsecret") {
				t.Errorf("%s through %v: %+v", c, swap, result)
			}
			for _, name := range victims {
				b.has(name, "secret")
			}
		}
	}
}

func TestAHardLinkLeadsNowhereThatANameCouldNot(t *testing.T) {
	b := newBench(t)
	for name, other := range map[string]string{"a": "../outside/a", "b": ".env"} {
		b.put(other, "old")
		must(t, os.Link(b.path(other), b.path(name)))
		b.fails(editOf(name, "old", "new"), "hard link")
		b.has(other, "old")
	}
	b.put(".git/config", "old")
	must(t, os.Link(b.path(".git/config"), b.path("c")))
	b.fails(editOf("c", "old", "new"), `".git/config" can later run`)

	b.scope.Trusted = true
	b.ok(editOf("a", "old", "new"))
	b.has("../outside/a", "new")
}

func TestEveryFileToolReachesTheScratchDirectory(t *testing.T) {
	b := newBench(t)
	scratch := b.plan(readOf("$TMPDIR")).Action.Path
	for _, dir := range []string{"$TMPDIR", "${TMPDIR}", "${TMPDIR:-x}", scratch} {
		name := dir + "/d/s.py"
		if plan := b.plan(writeOf(name, "x")); !plan.Action.Scratch || plan.Reversal != nil {
			t.Errorf("%s: %+v", name, plan)
		}
		b.ok(writeOf(name, "x"))
		b.ok(editOf(name, "x", "y"))
		b.gives(readOf(name), "1\ty\n")
		b.gives(grepOf("y", dir), scratch+"/d/s.py:1:y\n")
		b.gives(globOf(dir+"/**/*.py"), scratch+"/d/s.py\n")
	}
	must(t, os.Symlink(b.path("../outside"), scratch+"/out"))
	for _, name := range []string{"$TMPDIR/../outside/a", "$TMPDIR/out/a", scratch + "2/a"} {
		b.fails(writeOf(name, "x"), "outside the workspace")
	}
	if b.plan(writeOf("$TMPDIR/../../work/a", "x")).Action.Scratch || b.names(".") != "" {
		t.Errorf("the workspace passes for scratch, or holds %s", b.names("."))
	}
}

func TestAVariableNeverBecomesADirectory(t *testing.T) {
	b := newBench(t)
	for _, dir := range []string{
		"~", "~ann", "./~", "$HOME", "${HOME}", "$dir", "$(pwd)", "%TEMP%", "$TMPDIRS", "./$TMPDIR",
		"out/$USER", "out/v-${n}",
	} {
		b.fails(writeOf(dir+"/a", "x"), "not expanded")
	}
	b.fails(globOf("${HOME}/*"), "not expanded")
	if got := b.names("."); got != "" {
		t.Errorf("the workspace holds %s", got)
	}
	b.put("$REAL/a", "")
	for _, name := range []string{"$id.tsx", "routes/$postId/$.tsx", "A$B.java", "~$notes.txt", "a~", "./$REAL/b"} {
		b.ok(writeOf(name, "x"))
		b.has(name, "x")
	}
}
