package text

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode"
)

const (
	// The parts of an excerpt: a log's start, the failures in its middle, and its end, where the verdict is.
	logHeadBytes, failureBytes, logTailBytes = 1 << 10, 3 << 10, 2 << 10
	// Any other text says most at its start.
	headBytes, tailBytes = 6 << 10, 1 << 10
	// MaxExcerptLine is as much as is shown of a line that [Failures] has picked.
	MaxExcerptLine = 240
	// A failure comes with the lines around it, and one that repeats with other numbers is shown maxAlike times.
	linesBefore, linesAfter, maxAlike = 4, 8, 3
)

// failureSigns are how test runners and compilers report one, the surest first.
var failureSigns = [][]string{
	{
		"FAIL", "panic:", "panicked at", "Traceback (most", "AssertionError", "not ok ", "error:", "error[", ": error ",
		"fatal:", "Segmentation fault", "DATA RACE", "✗", "✕", "✖", "✘", "● ",
	},
	{"ERROR", "Error:", "ERR!", "Exception", "FATAL", "Fatal", "fail", "Fail", "error"},
	{"warning", "Warning", "WARN"},
}

// A test that passes may have any word in its name.
var passSigns = []string{"PASS", "XFAIL", "=== RUN", "... ok", "✓", "✔", " 0 fail"}

// Excerpt returns about 7 KiB of a text. Of a log it also has the lines that look like failures, wherever
// they are. Each gap says which lines it leaves out.
func Excerpt(s string, log bool) string {
	head, tail := headBytes, tailBytes
	if log {
		head, tail = logHeadBytes, logTailBytes
	}
	if len(s) <= headBytes+tailBytes {
		return s
	}
	// Each cut is at the end of a line, if one is near.
	start, end := strings.ToValidUTF8(s[:head], ""), strings.ToValidUTF8(s[len(s)-tail:], "")
	if at := strings.LastIndexByte(start, '\n'); at > head/2 {
		start = start[:at+1]
	}
	if at := strings.IndexByte(end, '\n'); at >= 0 && at < tail/2 {
		end = end[at+1:]
	}
	lines := strings.Split(strings.TrimSuffix(s[len(start):len(s)-len(end)], "\n"), "\n")
	var out strings.Builder
	out.WriteString(strings.TrimSuffix(start, "\n") + "\n")
	first, next := strings.Count(start, "\n")+1, 0
	gap := func(to int) {
		if to > next {
			fmt.Fprintf(&out, "[... cut: lines %d to %d ...]\n", first+next, first+to-1)
		}
		next = to + 1
	}
	if log {
		for _, i := range Failures(lines) {
			gap(i)
			out.WriteString(Cut(lines[i], MaxExcerptLine) + "\n")
		}
	}
	gap(len(lines))
	return out.String() + end
}

// suspect is a line that may report a failure.
type suspect struct {
	line, doubt int
	shape       string
}

// Failures picks about 3 KiB of a log's lines, in order: those that look like failures, and the lines around
// them. The rarest go first, since an error that a log repeats is noise.
func Failures(lines []string) []int {
	var suspects []suspect
	alike := map[string]int{}
	for i, line := range lines {
		has := func(signs []string) bool {
			return slices.ContainsFunc(signs, func(sign string) bool { return strings.Contains(line, sign) })
		}
		if doubt := slices.IndexFunc(failureSigns, has); doubt >= 0 && !has(passSigns) {
			shape := shapeOf(line)
			if alike[shape]++; alike[shape] <= maxAlike {
				suspects = append(suspects, suspect{i, doubt, shape})
			}
		}
	}
	slices.SortStableFunc(suspects, func(a, b suspect) int {
		return cmp.Or(a.doubt-b.doubt, alike[a.shape]-alike[b.shape])
	})
	picked, room := map[int]bool{}, failureBytes
	pick := func(from, to, reserve int) {
		const gapBytes = 40
		for i := max(from, 0); i <= min(to, len(lines)-1) && room > reserve; i++ {
			if !picked[i] && !picked[i-1] {
				room -= gapBytes
			}
			if !picked[i] {
				picked[i], room = true, room-min(len(lines[i]), MaxExcerptLine)-1
			}
		}
	}
	// One that stands out makes the less sure kinds needless.
	if rare := slices.IndexFunc(suspects, func(s suspect) bool { return alike[s.shape] <= maxAlike }); rare >= 0 {
		most := suspects[rare].doubt
		suspects = slices.DeleteFunc(suspects, func(s suspect) bool { return s.doubt > most })
	}
	// Many are named, and then the first are shown in full.
	for _, s := range suspects {
		pick(s.line, s.line, failureBytes*2/3)
	}
	for _, s := range suspects {
		pick(s.line-linesBefore, s.line+linesAfter, 0)
	}
	return slices.Sorted(maps.Keys(picked))
}

// shapeOf is a line without the words that have a digit, such as times and ids.
func shapeOf(line string) string {
	words := strings.Fields(line[:min(len(line), MaxExcerptLine)])
	return strings.Join(slices.DeleteFunc(words, func(w string) bool {
		return strings.ContainsFunc(w, unicode.IsDigit)
	}), " ")
}
