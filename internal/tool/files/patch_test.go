package files

import (
	"encoding/json"
	"os"
	"strings"
	"testing"

	"github.com/holdfast-runtime/holdfast/internal/decide/policy"
	"github.com/holdfast-runtime/holdfast/internal/workspace"
	"github.com/holdfast-runtime/holdfast/thread"
)

func patchOf(lines ...string) request {
	input, _ := json.Marshal(map[string]string{
		"patch": "*** Begin Patch\n" + strings.Join(lines, "\n") + "\n*** End Patch\n",
	})
	return request{"apply_patch", string(input)}
}

func TestAPatchAddsUpdatesMovesAndDeletes(t *testing.T) {
	b := newBench(t)
	b.put("a.txt", workspace.BOM+"one\r\ntwo\r\nthree")
	b.put("run.sh", "echo old\n")
	b.put("gone", "x\n")
	b.put("again", "old\r\n")
	must(t, os.Chmod(b.path("run.sh"), 0o700))
	call := patchOf("*** Add File: new/n.txt", "+hello", "*** Update File: a.txt", "@@", " two", "-three", "+3", "+4",
		"*** Update File: run.sh", "*** Move to: bin/run.sh", "-echo old", "+echo new", "*** Delete File: gone",
		"*** Delete File: again", "*** Add File: again", "+new", "*** Update File: ./new/n.txt", " hello", "+there")
	plan := b.plan(call)
	contains(t, plan.Diff, "--- /dev/null\n+++ b/new/n.txt\n",
		"--- a/run.sh\n+++ b/bin/run.sh\n@@ -1 +1 @@\n-echo old\n",
		"--- a/gone\n+++ /dev/null\n", "-three")
	var paths []string
	for _, action := range append([]policy.Action{plan.Action}, plan.Also...) {
		paths = append(paths, b.scope.Relative(action.Path))
	}
	if got := strings.Join(paths, " "); got != "new/n.txt a.txt run.sh bin/run.sh gone again" {
		t.Errorf("the gate is asked about %s", got)
	}
	contains(t, b.ok(call), "Added new/n.txt.\nUpdated a.txt.\nMoved run.sh to bin/run.sh.\nDeleted gone.")
	b.has("a.txt", workspace.BOM+"one\r\ntwo\r\n3\r\n4")
	b.has("new/n.txt", "hello\nthere\n")
	b.has("bin/run.sh", "echo new\n")
	b.has("again", "new\r\n")
	if info, _ := os.Stat(b.path("bin/run.sh")); info.Mode() != 0o700 ||
		b.names(".") != "a.txt again bin bin/run.sh new new/n.txt" {
		t.Errorf("mode %v, names %s", info.Mode(), b.names("."))
	}
}

func TestAPatchThatFailsChangesNothing(t *testing.T) {
	b := newBench(t, thread.Rule{Effect: thread.EffectDeny, Tool: "edit", Path: "locked"},
		thread.Rule{Effect: thread.EffectDeny, Tool: "read", Path: "private"})
	for _, name := range []string{"a", "b", "locked", "private", ".env"} {
		b.put(name, "func total() {\n")
	}
	b.link("link", "b")
	names := b.names(".")
	for want, lines := range map[string][]string{
		"closest text is:\n1\tfunc total() {": {"*** Update File: b", "-func totals() {", "+y"},
		"does not exist":                      {"*** Delete File: absent"},
		"b exists already: update":            {"*** Add File: b", "+y"},
		"b exists already: to replace":        {"*** Update File: a", "*** Move to: b"},
		"is gone after":                       {"*** Delete File: b", "*** Update File: b", "+y"},
		"is a symlink":                        {"*** Delete File: link"},
		"denied by the rule":                  {"*** Delete File: locked"},
		"another name":                        {"*** Update File: private", "*** Move to: public"},
		"deny list":                           {"*** Update File: .env", "*** Move to: env"},
		"NUL":                                 {"*** Update File: b", "+\x00"},
		"line 6 of the patch":                 {"*** Update File: b", "unmarked"},
		// Only the writing finds this out.
		"taken back": {"*** Add File: d/e", "+y", "*** Delete File: b", "*** Add File: d/e/f", "+y"},
	} {
		b.fails(patchOf(append([]string{"*** Update File: a", "-func total() {", "+x"}, lines...)...), want)
		if b.has("a", "func total() {\n"); b.names(".") != names {
			t.Errorf("%s: left %s", want, b.names("."))
		}
	}
	plan := b.plan(patchOf("*** Update File: a", "+x", "*** Delete File: b"))
	b.put("b", "changed\n")
	contains(t, b.run(t.Context(), plan).Output, "nothing was changed: b: it changed")
	b.has("a", "func total() {\n")
}

func TestAPatchTellsNothingOfAClosedFileUnasked(t *testing.T) {
	b := newBench(t)
	b.put("../home/a", "private text\n")
	b.scope.Trusted = false
	plan := b.plan(patchOf("*** Add File: a", "+x", "*** Update File: ../home/a", "-private", "+x"))
	if len(plan.Also) != 1 || !plan.Also[0].Escapes || strings.Contains(plan.Diff+plan.Caution, "private") {
		t.Errorf("planned %+v", plan)
	}
	if !b.run(t.Context(), plan).Failed || b.names(".") != "" {
		t.Error("a part of the patch was applied")
	}
}
