// Package diff compares texts, and changes one without disturbing its line endings.
package diff

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/aymanbagabas/go-udiff"

	"github.com/holdfast-runtime/holdfast/internal/base/lists"
	"github.com/holdfast-runtime/holdfast/internal/base/text"
)

const (
	// MaxBytes is where a diff is cut.
	MaxBytes = 256 << 10
	// A change that spans more than this is summarised, not compared.
	maxComparedBytes = 4 << 20
	maxComparedLines = 100_000
	maxPairedEdits   = 1000
)

// Unified shows a change as valid UTF-8 of bounded size.
func Unified(name, before, after string, created bool) string {
	if created {
		return Between("", name, before, after)
	}
	return Between(name, name, before, after)
}

func label(side, name string) string {
	if name == "" {
		return "/dev/null"
	} else if name = side + strings.TrimPrefix(name, "/"); strings.ContainsAny(name, "\n\r") {
		return strconv.Quote(name)
	}
	return name
}

// Between is [Unified] for a file whose name may change. It has none on the side where it does not exist.
func Between(oldName, newName, before, after string) string {
	renamed := oldName != newName
	oldName, newName = label("a/", oldName), label("b/", newName)
	header := text.Valid(fmt.Sprintf("--- %s\n+++ %s\n", oldName, newName))
	if renamed && after == before {
		return header
	}
	hunks, ok := Hunks(before, after)
	switch diff := header + text.Valid(hunks); {
	case !ok:
		return header + fmt.Sprintf("[The change is too large to show: %d bytes become %d.]\n", len(before), len(after))
	case hunks == "":
		return ""
	case len(diff) > MaxBytes:
		return text.Cut(diff, MaxBytes) + fmt.Sprintf("\n[The diff is cut here; it has %d bytes.]\n", len(diff))
	default:
		return diff
	}
}

// Hunks is all of a unified diff, byte for byte, but for the two lines that name the file. It reports false for a
// change that is too large to compare.
func Hunks(before, after string) (_ string, ok bool) {
	start, from, to := changed(before, after)
	if !fits(from, to) {
		return "", false
	}
	first, last := widen(before, start, start+len(from), udiff.DefaultContextLines)
	edits := shift(lineEdits(from, to), start-first)
	unified, err := udiff.ToUnifiedDiff("a", "b", before[first:last], edits, udiff.DefaultContextLines)
	skipped := strings.Count(before[:first], "\n")
	for _, hunk := range unified.Hunks {
		hunk.FromLine, hunk.ToLine = hunk.FromLine+skipped, hunk.ToLine+skipped
	}
	return strings.TrimPrefix(unified.String(), "--- a\n+++ b\n"), err == nil
}

// Lines returns the edits, each of whole lines, that turn one text into another.
func Lines(before, after string) []udiff.Edit {
	start, from, to := changed(before, after)
	return shift(lineEdits(from, to), start)
}

// changed returns the lines from the first change to the last, so that a small change to a large file is cheap.
func changed(before, after string) (start int, from, to string) {
	head, tail, shorter := 0, 0, min(len(before), len(after))
	for head < shorter && before[head] == after[head] {
		head++
	}
	for head+tail < shorter && before[len(before)-1-tail] == after[len(after)-1-tail] {
		tail++
	}
	start, end := widen(before, head, len(before)-tail, 0)
	return start, before[start:end], after[start : len(after)-(len(before)-end)]
}

func fits(from, to string) bool {
	return len(from)+len(to) <= maxComparedBytes &&
		strings.Count(from, "\n")+strings.Count(to, "\n") <= maxComparedLines
}

func shift(edits []udiff.Edit, by int) []udiff.Edit {
	for i := range edits {
		edits[i].Start += by
		edits[i].End += by
	}
	return edits
}

// widen extends a range to whole lines, and by some more at each end.
func widen(text string, start, end, lines int) (int, int) {
	for range lines + 1 {
		start = strings.LastIndexByte(text[:max(start, 0)], '\n')
		if next := strings.IndexByte(text[end:], '\n'); next >= 0 {
			end += next + 1
		} else {
			end = len(text)
		}
	}
	return start + 1, end
}

// lineEdits compares two texts by line. udiff bounds its time by giving up
// after some dozens of differences, which would make a rename through a file
// look like a rewrite; comparing line for line then does better.
func lineEdits(from, to string) []udiff.Edit {
	if !fits(from, to) {
		return []udiff.Edit{{End: len(from), New: to}}
	}
	edits := udiff.Lines(from, to)
	if strings.Count(from, "\n") == strings.Count(to, "\n") {
		if paired := pairedEdits(from, to); len(paired) <= maxPairedEdits && editedBytes(paired) < editedBytes(edits) {
			return paired
		}
	}
	return edits
}

// pairedEdits compares each line with the line of the same number.
func pairedEdits(from, to string) []udiff.Edit {
	var edits []udiff.Edit
	newLines := strings.SplitAfter(to, "\n")
	oldAt, newAt, runStart := 0, 0, 0
	for i, line := range strings.SplitAfter(from, "\n") {
		oldEnd, newEnd := oldAt+len(line), newAt+len(newLines[i])
		if line != newLines[i] {
			if len(edits) == 0 || edits[len(edits)-1].End != oldAt {
				edits, runStart = append(edits, udiff.Edit{Start: oldAt}), newAt
			}
			last := &edits[len(edits)-1]
			last.End, last.New = oldEnd, to[runStart:newEnd]
		}
		oldAt, newAt = oldEnd, newEnd
	}
	return edits
}

func editedBytes(edits []udiff.Edit) int {
	return lists.Sum(edits, func(edit udiff.Edit) int { return edit.End - edit.Start + len(edit.New) })
}

// Similarity is the share of adjacent byte pairs that two texts have in common,
// from 0 to 1. It looks at their starts only, and counts the ends as bytes.
func Similarity(a, b string) float64 {
	const window = 200
	a, b = "\n"+a[:min(len(a), window)]+"\n", "\n"+b[:min(len(b), window)]+"\n"
	var counts [1024]uint8
	slot := func(text string, i int) *uint8 { return &counts[(int(text[i])*37+int(text[i+1]))%len(counts)] }
	for i := range len(a) - 1 {
		*slot(a, i)++
	}
	shared := 0
	for i := range len(b) - 1 {
		if count := slot(b, i); *count > 0 {
			*count--
			shared++
		}
	}
	return 2 * float64(shared) / float64(len(a)+len(b)-2)
}
