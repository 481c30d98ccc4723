package files

import (
	"os"
	"strings"
	"testing"

	"github.com/holdfast-runtime/holdfast/thread"
)

// callsOn are the calls of every tool that reach for a file holding "secret".
func callsOn(path string) []call {
	return []call{readOf(path), writeOf(path, "x"), editOf(path, "secret", "x"), grepOf("secret", path), globOf(path + "/*")}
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
		for _, c := range []call{readOf("d/a"), writeOf("d/a", "x"), editOf("d/a", "secret", "x"), grepOf("secret", "d/a")} {
			b := newBench(t)
			victims := []string{"../outside/a", ".ssh/a", "other/a"}
			for _, name := range append(victims, "d/a") {
				b.put(name, "secret")
			}
			plan := b.plan(c)
			must(t, os.RemoveAll(b.path(swap.name)))
			b.link(swap.name, swap.destination)
			if result := plan.Run(t.Context(), nil); !result.Failed || strings.Contains(result.Output, "1\tsecret") {
				t.Errorf("%s through %v: %+v", c, swap, result)
			}
			for _, name := range victims {
				b.has(name, "secret")
			}
		}
	}
}

// Opening is the last defence, for a link that appears after Run's own check.
func TestOpeningFollowsNoSymlink(t *testing.T) {
	b := newBench(t)
	b.put(".ssh/a", "secret")
	b.link("dir", ".ssh")
	b.link("file", ".ssh/a")
	for _, name := range []string{"dir/a", "file"} {
		late := target{scope: scope{Scope: b.scope}, path: b.path(name)}
		if file, _, err := late.open(); err == nil {
			file.Close()
			t.Errorf("opened %s", name)
		}
	}
}
