package diff

import (
	"cmp"
	"slices"
	"strings"
	"unicode/utf8"
)

// Adapt makes the change from one text to another in have, which [FindLoosely] found for the first. What
// the change leaves stays as have spells it, and new lines are indented in its way. It fails if that way is unclear.
func Adapt(have, from, to string) (_ string, ok bool) {
	haves, olds := strings.Split(have, "\n"), strings.Split(from, "\n")
	if len(haves) != len(olds) {
		return "", false
	}
	if have == strings.Map(plain, have) && from != strings.Map(plain, from) {
		from, to = strings.Map(plain, from), strings.Map(plain, to) // They are the writer's slip.
		olds = strings.Split(from, "\n")
	}
	var steps indents
	for i := 1; i < len(olds); i++ {
		steps.add(olds[i], haves[i])
	}
	// A text that begins with no indentation has either lost that of all its lines, or begins after it.
	lead := indentOf(haves[0])
	if indentOf(olds[0]) != "" || !steps.same() && steps.fits("", lead) {
		steps.add(olds[0], haves[0])
		lead = ""
	}
	haves[0] = haves[0][len(lead):]
	var out []string
	next := 0
	for _, run := range changedRuns(from+"\n", to+"\n") {
		out, next = append(out, haves[next:run.start]...), run.end
		for i, line := range run.lines {
			if at := run.start + i; at < run.end && indentOf(line) == indentOf(olds[at]) && marks(olds[at]) > 0 {
				out = append(out, mend(haves[at], olds[at], line))
			} else if marks(line) == 0 {
				out = append(out, line)
			} else if indent, ok := steps.of(indentOf(line)); ok {
				out = append(out, indent+line[len(indentOf(line)):])
			} else {
				return "", false
			}
		}
	}
	return lead + strings.Join(append(out, haves[next:]...), "\n"), true
}

// run is some lines that replace those from start up to end.
type run struct {
	start, end int
	lines      []string
}

func changedRuns(from, to string) (runs []run) {
	at, line := 0, 0
	for _, edit := range Lines(from, to) {
		line += strings.Count(from[at:edit.Start], "\n")
		if len(runs) == 0 || runs[len(runs)-1].end != line {
			runs = append(runs, run{start: line})
		}
		last := &runs[len(runs)-1]
		line += strings.Count(from[edit.Start:edit.End], "\n")
		at, last.end = edit.End, line
		for added := range strings.Lines(edit.New) {
			last.lines = append(last.lines, strings.TrimSuffix(added, "\n"))
		}
	}
	return runs
}

// mend changes a line as another spelling of it was changed, and keeps what is before and after the change.
func mend(have, from, to string) string {
	if marks(to) == 0 {
		return to
	}
	head, tail := 0, 0
	for head < min(len(from), len(to)) && from[head] == to[head] {
		head++
	}
	for head < len(from) && head > 0 && !utf8.RuneStart(from[head]) {
		head--
	}
	for head+tail < min(len(from), len(to)) && from[len(from)-1-tail] == to[len(to)-1-tail] {
		tail++
	}
	for tail > 0 && !utf8.RuneStart(from[len(from)-tail]) {
		tail--
	}
	// The blanks beside the change are the new line's.
	start, end := strings.TrimRightFunc(from[:head], isBlank), strings.TrimLeftFunc(from[len(from)-tail:], isBlank)
	out := have[:max(after(have, marks(start)), len(indentOf(have)))] +
		to[max(len(start), len(indentOf(to))):max(len(to)-len(end), len(indentOf(to)))]
	if end != "" {
		out += strings.TrimLeftFunc(have[after(have, marks(have)-marks(end)):], isBlank)
	}
	return out
}

// indents pairs each indentation as it was written with the file's, the shallowest first.
type indents []indentPair

type indentPair struct{ written, own string }

func (in *indents) add(written, own string) {
	const maxPairs = 256
	pair := indentPair{indentOf(written), indentOf(own)}
	if marks(written) > 0 && len(*in) < maxPairs && !slices.Contains(*in, pair) {
		*in = append(*in, pair)
		slices.SortStableFunc(*in, func(a, b indentPair) int { return len(a.written) - len(b.written) })
	}
}

func (in indents) same() bool {
	return !slices.ContainsFunc(in, func(p indentPair) bool { return p.written != p.own })
}

// fits reports whether a pair is as much deeper or shallower than each of the others on both sides.
func (in indents) fits(written, own string) bool {
	return !slices.ContainsFunc(in, func(p indentPair) bool {
		return cmp.Compare(len(written), len(p.written)) != cmp.Compare(len(own), len(p.own))
	})
}

// of returns the file's own indentation for a written one.
func (in indents) of(written string) (own string, ok bool) {
	if in.same() {
		return written, true
	} else if slices.ContainsFunc(in, func(p indentPair) bool { return !in.fits(p.written, p.own) }) {
		return "", false
	}
	base, deepest := in[0], in[len(in)-1]
	if i := slices.IndexFunc(in, func(p indentPair) bool { return p.written == written }); i >= 0 {
		return in[i].own, true
	}
	// One level is so many of the writer's characters, and so many of the file's.
	wide, ownWide := len(deepest.written)-len(base.written), len(deepest.own)-len(base.own)
	mark, ownMark := cmp.Or(deepest.written, written, " ")[:1], cmp.Or(deepest.own, written, " ")[:1]
	if wide == 0 {
		wide, ownWide = guessLevel(mark, ownMark, base)
	}
	beyond := (len(written) - len(base.written)) * ownWide
	width := len(base.own) + beyond/wide
	if strings.Trim(written, mark) != "" {
		return written, mark != ownMark && strings.Trim(written, ownMark) == "" // The writer has changed over.
	} else if beyond%wide != 0 || width < 0 || strings.Trim(deepest.own, ownMark) != "" || !isPlain(mark+ownMark) {
		return "", false
	}
	return strings.Repeat(ownMark, width), true
}

// guessLevel is for lines that all have one depth.
func guessLevel(mark, ownMark string, only indentPair) (wide, ownWide int) {
	const usualTab = 4
	switch {
	case mark == ownMark:
		return 1, 1
	case only.written != "" && only.own != "":
		return len(only.written), len(only.own)
	case mark == "\t":
		return 1, usualTab
	}
	return usualTab, 1
}

func isPlain(indent string) bool { return strings.Trim(indent, " \t") == "" }
