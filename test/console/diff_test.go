package console_test

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/holdfast-runtime/holdfast/internal/base/diff"
	"github.com/holdfast-runtime/holdfast/internal/testkit/browser"
	"github.com/holdfast-runtime/holdfast/internal/testkit/harness"
)

// readDiffs gives each diff as a reader sees it: its remarks, names and lines, with their numbers and marks.
const readDiffs = `await import('./console/text/diff.js').then(({ diffView }) => %s.map((diff) => {
	const view = diffView(diff);
	for (const e of view.querySelectorAll('.diff-spaces, .diff-tab, .diff-end')) {
		e.textContent = '<' + e.textContent + '>';
	}
	return [...view.querySelectorAll('.diff-remark, .diff-name, .diff-line')].map((e) =>
		e.matches('.diff-line') ? [...e.children].map((part) => part.textContent).join('|') : e.textContent).join('\n');
}))`

func TestADiffLosesNoLineAndNoName(t *testing.T) {
	t.Parallel()
	tab := browser.Open(t)
	tab.Load(harness.NewSite(t, obey).Serve().URL)
	long := diff.Unified("big", "", strings.Repeat("line\n", diff.MaxBytes/4), true)
	for given, want := range map[string]string{
		"--- a/q.sql\n+++ b/q.sql\n@@ -7 +7 @@\n--- old\n+++ new\n@@ -9 +9 @@\n-a\n+b\n": "q.sql\n|||@@ -7 +7 @@\n" +
			"7||−|-- old\n|7|+|++ new\n|||@@ -9 +9 @@\n9||−|a\n|9|+|b",
		"--- a/one\n+++ b/one\n@@ -1,9 +1,9 @@\n-a\n--- a/two\n+++ /dev/null\n@@\n-b\nc": "one\n|||@@ -1,9 +1,9 @@\n" +
			"1||−|a\ntwo\n|||@@\n||−|b\n|||c",
		"--- a comment\n+added\n+++ too":                      "||−|-- a comment\n||+|added\n||+|++ too",
		"diff --git a/old \"b/\\303\\251\\t\"\nrename to é\n": "old → é\t\n|||rename to é",
		"@@ -1 +1 @@\n-a\n\\ No newline at end of file\n+a\n": "|||@@ -1 +1 @@\n1||−|a\n" +
			"|||\\ No newline at end of file\n|1|+|a",
		"-a\r\n+a\n":                       "Line endings change from CRLF to LF.\n||−|a<CRLF>\n||+|a",
		"-\ta b\n-c d\n+  a b \n+c\u00a0d": "||−|<\t>a b\n||−|c< >d\n||+|<  >a b< >\n||+|cU+00A0d",
		long:                               "The diff is cut; it has 393260 bytes.\nOnly the first 80 of ",
	} {
		got := browser.Eval[[]string](tab, fmt.Sprintf(readDiffs, harness.JSON([]string{given})))[0]
		if given == long {
			got, _, _ = strings.Cut(got, "\n|")
			got = strings.TrimPrefix(got[:min(len(got), len(want)+4)], "big\n")
		}
		if got != want {
			t.Errorf("%.80q reads as\n%s\nwant\n%s", given, got, want)
		}
	}
	equal(t, browser.Eval[[]string](tab, fmt.Sprintf(misreadDiffs, harness.JSON(awkwardChanges()))), []string{})
}

// awkwardChanges are each two texts whose lines look like a diff's own, and the diff between them.
func awkwardChanges() (changes [][3]string) {
	lines := []string{"-- a/x", "++ b/x", "-- ", "++ ", "", " ", "@@ -1 +1 @@", "\\ x", "a\r", "diff --git a/x b/x"}
	random := rand.New(rand.NewPCG(1, 2))
	text := func() string {
		picked := make([]string, 1+random.IntN(9))
		for i := range picked {
			picked[i] = lines[random.IntN(len(lines))]
		}
		return strings.Join(picked, "\n")
	}
	for range 500 {
		middle := strings.Repeat("\nsame", 8*random.IntN(2)) + "\n"
		before, after := text()+middle+text(), text()+middle+text()
		changes = append(changes, [3]string{before, after, diff.Unified("x", before, after, false)})
	}
	return changes
}

// misreadDiffs lists those in which a line is missing, or is not the one that has its number.
const misreadDiffs = `await import('./console/text/patch.js').then(({ parsePatches }) => %s.flatMap(([a, b, diff]) => {
	const [{ lines }, ...others] = parsePatches(diff + diff), [before, after] = [a.split('\n'), b.split('\n')];
	const isRight = (line) => /hunk|note/.test(line.kind) ||
		(line.kind === 'added' || before[line.before - 1] === line.text) &&
		(line.kind === 'removed' || after[line.after - 1] === line.text);
	return others.length === 1 && lines.length === diff.split('\n').length - 3 && lines.every(isRight) ? [] : diff;
}))`
