package files

import (
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"unicode/utf8"

	"pgregory.net/rapid"

	"github.com/holdfast-runtime/holdfast/internal/base/diff"
	"github.com/holdfast-runtime/holdfast/internal/tool"
	"github.com/holdfast-runtime/holdfast/internal/workspace"
	"github.com/holdfast-runtime/holdfast/thread"
)

func TestEditChangesOnlyTheBytesItMeans(t *testing.T) {
	b := newBench(t)
	for _, c := range []struct{ name, before, from, to, after string }{
		{"LF", "a\nb\nc\n", "b", "x\ny", "a\nx\ny\nc\n"},
		{"CRLF", "a\r\nb\r\nc\r\n", "a\nb\n", "a\nx\ny\n", "a\r\nx\r\ny\r\nc\r\n"},
		{"CRLF from one line", "a\r\nb", "b", "b\nc", "a\r\nb\r\nc"},
		{"CRLF joined", "a\r\nb\r\n", "a\nb", "ab", "ab\r\n"},
		{"mixed", "a\r\nb\nc\r\nd\ne\r\n", "a\nb\nc\nd\n", "A\nb\nc\nD\n", "A\r\nb\nc\r\nD\ne\r\n"},
		{"explicit CRLF", "a\r\nb\r\n", "a\r\n", "a\n", "a\nb\r\n"},
		{"CRLF text on an LF file", "a\nb\n", "a\r\nb", "x\r\nb", "x\nb\n"},
		{"lone CR", "a\rb\r\r\nc\n", "c", "x", "a\rb\r\r\nx\n"},
		{"BOM", workspace.BOM + "a\n", "a", "x", workspace.BOM + "x\n"},
		{"BOM in old_text", workspace.BOM + "a\n", workspace.BOM + "a", "x", workspace.BOM + "x\n"},
		{"no final newline", "a\nb", "b", "x", "a\nx"},
		{"final newline assumed", "a\r\nb", "b\n", "x\ny\n", "a\r\nx\r\ny"},
		{"Latin-1", "caf\xe9\nb\xff\n", "b", "e", "caf\xe9\ne\xff\n"},
		{"UTF-8 with a stray byte", "αβγδ\xff\nb\n", "b", "é", "αβγδ\xff\né\n"},
		{"deletion", "a\nb\n", "a\n", "", "b\n"},
	} {
		b.put(c.name, c.before)
		b.ok(editOf(c.name, c.from, c.to))
		b.has(c.name, c.after)
	}
	b.put("all", "a b\r\nc\na a\n")
	b.gives(editAllOf("all", "a", "x\ny"), "Edited all: 3 replacements at lines 1, 3, 3.")
	b.has("all", "x\r\ny b\r\nc\nx\ny x\ny\n")
}

// The expected file is put together from the same pieces as the first one,
// with no help from the code under test.
func TestEditPreservesEverythingElse(t *testing.T) {
	b := newBench(t)
	noise := rapid.SliceOfN(rapid.SampledFrom([]string{"x", " ", "\t", "\n", "\r\n", "\ry", "é", "\xe9", "\xc3",
		workspace.BOM}),
		0, 20)
	ending := rapid.SampledFrom([]string{"\n", "\r\n"})
	rapid.Check(t, func(t *rapid.T) {
		before := rapid.SampledFrom([]string{"", workspace.BOM}).Draw(t, "mark") + strings.Join(noise.Draw(t, "head"),
			"")
		head, after, from, to := before, before, "", ""
		for i := range rapid.IntRange(1, 6).Draw(t, "lines") {
			line, end := fmt.Sprintf("<%d>", i), ending.Draw(t, "ending")
			changed := line
			if i == 0 || rapid.Bool().Draw(t, "changes") {
				changed = fmt.Sprintf("<%d%s>", i, rapid.StringMatching(`[aé \t]{1,4}`).Draw(t, "text"))
			}
			before, after = before+line+end, after+changed+end
			from, to = from+line+"\n", to+changed+"\n"
		}
		tail := strings.Join(noise.Draw(t, "tail"), "")
		b.put("a", before+tail)
		if !utf8.ValidString(before + tail) {
			// The new text must suit whatever encoding this is.
			to, after = strings.ReplaceAll(to, "é", "e"), head+strings.ReplaceAll(after[len(head):], "é", "e")
		}
		if result := b.try(editOf("a", from, to)); result.Failed {
			t.Fatal(result.Output)
		}
		if got := b.get("a"); got != after+tail {
			t.Fatalf("%q became %q, want %q", before+tail, got, after+tail)
		}
	})
}

func TestEditOfAnyTextKeepsAFilesOneLineEnding(t *testing.T) {
	text := rapid.StringMatching(`[ab\n]{0,30}`)
	rapid.Check(t, func(t *rapid.T) {
		from, to := "<"+text.Draw(t, "from"), text.Draw(t, "to")
		body := "\n" + text.Draw(t, "head") + from + text.Draw(t, "middle") + from + text.Draw(t, "tail")
		style := strings.NewReplacer("\n", rapid.SampledFrom([]string{"\n", "\r\n"}).Draw(t, "ending"))
		got, _, err := replacement{from: from, to: to, all: true}.apply(style.Replace(body))
		if want := style.Replace(strings.ReplaceAll(body, from, to)); err != nil || got != want {
			t.Fatalf("got %q, %v; want %q", got, err, want)
		}
	})
}

func TestARefusedEditSaysWhyAndTouchesNothing(t *testing.T) {
	b := newBench(t)
	const source = "func total() int {\n\tsum := 0\n\treturn sum\n}\n"
	for _, c := range []struct{ content, from, want string }{
		{source, "sum", "occurs 2 times, at lines 2, 3"},
		{"aaa", "aa", "occurs 2 times"},
		{"a\r\nb\na\nb\n", "a\nb", "occurs 2 times, at lines 1, 3"},
		{source, "sum:=0\nreturn sum",
			"Only white space differs (tabs, spaces or line breaks). The file has:\n2\t\tsum := 0\n3\t\treturn sum\n"},
		{source, "\tsum := 0\n\treturn sums",
			"The closest text is:\n2\t\tsum := 0\n3\t\treturn sum\nThe first difference is at line 3"},
		{source, "2\t\tsum := 0", "line number"},
		{source, "quick brown fox", "Nothing in the file is close"},
		{source, "", "old_text is empty"},
		{"new", "new", "are the same"},
		{"caf\xe9", "caf\uFFFD", "not UTF-8"},
		{strings.Repeat("a", 20_000) + "b\x00", "b", "binary"},
		{"\xff\xfea\x00", "a", "UTF-16"},
		{"\xfe\xff\x4e\x2d", "N", "UTF-16"},
	} {
		b.put("a", c.content)
		b.fails(editOf("a", c.from, "new"), c.want)
		b.has("a", c.content)
	}
	b.fails(writeOf("a", "new"), "UTF-16")
	b.fails(readOf("a"), "UTF-16")
	b.fails(editOf("b", "", "new"), "use write")
	b.fails(writeOf("b", "\x00"), "NUL")
	b.fails(writeOf("b/", "x"), "names a directory")
	b.fails(writeOf(".", "x"), "a directory")
	if got := b.names("."); got != "a" {
		t.Errorf("the workspace holds %s", got)
	}
}

func TestAFailedEditQuotesNothingThatNeedsApproval(t *testing.T) {
	b := newBench(t, thread.Rule{Effect: thread.EffectAsk, Path: "a", Tool: "read"})
	b.put("a", "password = hunter2\n")
	if got := b.fails(editOf("a", "password = hunter1", "x"), "not found"); strings.Contains(got, "hunter2") {
		t.Errorf("got %q", got)
	}
}

func TestWriteKeepsTheStyleOfTheFileItReplaces(t *testing.T) {
	b := newBench(t)
	for _, c := range []struct{ before, content, after string }{
		{workspace.BOM + "a\r\nb\r\n", "x\ny\nz\n", workspace.BOM + "x\r\ny\r\nz\r\n"},
		{workspace.BOM + "a\n", workspace.BOM + "x", workspace.BOM + "x"},
		{"a\r\nb\nc\r\n", "a\nb\nx\n", "a\r\nb\nx\r\n"},
		{"a\r\n", "x\r\ny\n", "x\r\ny\n"},
		{"a\r\n", "", ""},
	} {
		b.putKnown("a", c.before)
		b.ok(writeOf("a", c.content))
		b.has("a", c.after)
	}
	b.putKnown("a", "caf\xe9")
	contains(t, b.plan(writeOf("a", "cafe")).Caution, "not UTF-8")
}

func TestChangesKeepModeAndSymlinks(t *testing.T) {
	b := newBench(t)
	b.putKnown("real/a", "0")
	b.link("relative", "real/a")
	b.link("absolute", b.path("real"))
	b.link("dangling", "real/new")
	for _, mode := range []fs.FileMode{0o755, 0o600, 0o444, 0o666} {
		must(t, os.Chmod(b.path("real/a"), mode))
		b.ok(writeOf("relative", "1"))
		b.ok(editOf("absolute/a", "1", "2"))
		if info, err := os.Stat(b.path("real/a")); err != nil || info.Mode() != mode {
			t.Errorf("mode %v became %v (%v)", mode, info.Mode(), err)
		}
	}
	b.ok(writeOf("dangling", "3"))
	b.has("real/a", "2")
	b.has("real/new", "3")
	for _, name := range []string{"relative", "absolute", "dangling"} {
		if _, err := os.Readlink(b.path(name)); err != nil {
			t.Error(err)
		}
	}
}

func TestWritesAreAtomicAndLeaveNoTemporaryFile(t *testing.T) {
	b := newBench(t)
	b.plan(writeOf("d/e/a", "old\n"))
	if got := b.names("."); got != "" {
		t.Errorf("planning made %s", got)
	}
	b.gives(writeOf("d/e/a", "old\n"), "Created d/e/a (1 line).")
	reader, err := os.Open(b.path("d/e/a"))
	must(t, err)
	defer reader.Close()
	b.ok(writeOf("d/e/a", "new\n"))
	if seen, err := io.ReadAll(reader); err != nil || string(seen) != "old\n" {
		t.Errorf("a reader of the old file saw %q, %v", seen, err)
	}
	b.has("d/e/a", "new\n")
	if got := b.names("."); got != "d d/e d/e/a" {
		t.Errorf("the workspace holds %s", got)
	}
}

func TestRunRefusesAFileThatChangedAfterPlan(t *testing.T) {
	b := newBench(t)
	b.put("edited", "a")
	b.putKnown("removed", "a")
	plans := []tool.Plan{b.plan(editOf("edited", "a", "b")), b.plan(writeOf("removed", "b")),
		b.plan(writeOf("created", "b"))}
	b.put("edited", "c")
	b.put("created", "c")
	must(t, os.Remove(b.path("removed")))
	for _, plan := range plans {
		if result := b.run(t.Context(), plan); !result.Failed || !strings.Contains(result.Output, "changed after") {
			t.Errorf("%s: %+v", plan.Action.Path, result)
		}
	}
	b.has("edited", "c")
	b.has("created", "c")
	if got := b.names("."); got != "created edited" {
		t.Errorf("the workspace holds %s", got)
	}
}

func TestOfSimultaneousChangesOneWins(t *testing.T) {
	b := newBench(t)
	b.put("a", "x")
	var plans []tool.Plan
	for i := range 8 {
		plans = append(plans, b.plan(editOf("a", "x", fmt.Sprint(i))))
	}
	var wins atomic.Int32
	var group sync.WaitGroup
	for _, plan := range plans {
		group.Go(func() {
			if !b.run(t.Context(), plan).Failed {
				wins.Add(1)
			}
		})
	}
	group.Wait()
	if wins.Load() != 1 || b.names(".") != "a" {
		t.Errorf("%d calls won, and left %s", wins.Load(), b.names("."))
	}
}

func TestDiffsAreSmallBoundedAndValid(t *testing.T) {
	b := newBench(t)
	b.putKnown("long", strings.Repeat("x\n", 200_000)+"old\n"+strings.Repeat("y\n", 9))
	want := "--- a/long\n+++ b/long\n@@ -199998,7 +199998,7 @@\n x\n x\n x\n-old\n+new\n y\n y\n y\n"
	if got := b.plan(editOf("long", "old", "new")).Diff; got != want {
		t.Errorf("got\n%s\nwant\n%s", got, want)
	}
	b.put("renamed", strings.Repeat("old\nkept\n", 200))
	if got := b.plan(editAllOf("renamed", "old", "new")).Diff; strings.Contains(got, "-kept") {
		t.Error("a rename shows unchanged lines as changed")
	}
	contains(t, b.plan(writeOf("new", "a\n")).Diff, "--- /dev/null\n+++ b/new\n@@ -0,0 +1 @@\n+a\n")
	contains(t, b.plan(writeOf("long", "z\n")).Diff, "too large to show")
	b.putKnown("bad", strings.Repeat("é\xff", 100_000))
	if got := b.plan(writeOf("bad", "z")).Diff; len(got) > diff.MaxBytes+100 || !utf8.ValidString(got) ||
		!strings.Contains(got, "cut here") {
		t.Errorf("the diff has %d bytes, valid UTF-8: %t", len(got), utf8.ValidString(got))
	}
}

func TestGitAppliesTheDiff(t *testing.T) {
	b := newBench(t)
	text := rapid.StringMatching(`([abc]?\n){0,12}[ab]?`)
	var patch strings.Builder
	wants := map[string]string{}
	for seed := range 300 {
		name, head, tail := fmt.Sprint("f", seed), text.Example(seed), text.Example(seed+1000)
		b.putKnown(name, head+text.Example(seed+2000)+tail)
		wants[name] = head + text.Example(seed+3000) + tail
		patch.WriteString(b.plan(writeOf(name, wants[name])).Diff)
	}
	b.put("../patch", patch.String())
	b.git("apply", "--whitespace=nowarn", "../patch")
	for name, want := range wants {
		b.has(name, want)
	}
}

func (b *bench) git(args ...string) string {
	b.t.Helper()
	command := exec.CommandContext(b.t.Context(), "git", args...)
	command.Dir, command.Env = b.scope.Workspace, []string{"GIT_CONFIG_NOSYSTEM=1", "HOME=" + b.path("../home")}
	output, err := command.CombinedOutput()
	if err != nil {
		b.t.Fatalf("git %s: %v: %s", args, err, output)
	}
	return string(output)
}
