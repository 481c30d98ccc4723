package files

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/holdfast-runtime/holdfast/internal/base/diff"
	"github.com/holdfast-runtime/holdfast/internal/base/text"
	"github.com/holdfast-runtime/holdfast/internal/decide/policy"
	"github.com/holdfast-runtime/holdfast/internal/tool"
	"github.com/holdfast-runtime/holdfast/internal/workspace"
)

const (
	maxReplacements = 100_000
	looseNote       = "The old text matched only with other white space or quotes, and the file's own were kept."
)

var errNoMatch = errors.New("old_text was not found")

var editTool = definition{
	name: "edit",
	description: "Replace exact text in a file. old_text must occur exactly once, unless replace_all is set. " +
		"Copy it from read's output with its indentation and without the line numbers.",
	schema: `"properties":{` +
		`"path":{"type":"string","description":"Relative to the workspace, or absolute."},` +
		`"old_text":{"type":"string","description":"Text to replace, with enough around it to be unique."},` +
		`"new_text":{"type":"string","description":"Text to put in its place; empty to delete."},` +
		`"replace_all":{"type":"boolean","description":"Replace every occurrence."}},` +
		`"required":["path","old_text","new_text"]`,
	access:   policy.Write,
	describe: func(args arguments) string { return "Edit " + args.Path },
	plan:     changing(planEdit),
	run:      runChange,
}

// replacement is what an edit asks for.
type replacement struct {
	from, to string
	all      bool
}

func planEdit(c *call) error {
	if c.Args.OldText == "" {
		return errors.New("old_text is empty: to insert, repeat a neighbouring line in both texts; " +
			"to create a file, use write")
	}
	t, r := c.Target, replacement{from: c.Args.OldText, to: c.Args.NewText, all: c.Args.ReplaceAll}
	body, marked := strings.CutPrefix(c.Before.Content, workspace.BOM)
	if marked && strings.HasPrefix(r.from, workspace.BOM) && r.from != workspace.BOM {
		r.from, r.to = r.from[len(workspace.BOM):], strings.TrimPrefix(r.to, workspace.BOM)
	}
	r.from, r.to = c.unmask(r.from), c.unmask(r.to)
	edited, lines, err := r.apply(body)
	loose := errors.Is(err, errNoMatch)
	if loose {
		edited, lines, err = r.applyLoosely(body)
	}
	switch {
	case errors.Is(err, errNoMatch) && c.mayQuote():
		return fmt.Errorf("%w in %s. %s", err, t.Name,
			explainMiss(diff.ToLF(body), diff.ToLF(r.from), c.at.Redactor.Redact))
	case err != nil:
		return fmt.Errorf("cannot edit %s: %w", t.Name, err)
	case edited == body:
		return errors.New("old_text and new_text are the same, so there is nothing to change")
	}
	c.After = strings.TrimSuffix(c.Before.Content, body) + edited
	c.Result.Output = fmt.Sprintf("Edited %s: %s at %s.", t.Name, text.Count(len(lines), "replacement"),
		listLines(lines))
	if loose {
		c.Result.Output += " " + looseNote
	}
	return c.propose(c.Args.NewText, !loose && c.unseen() == "")
}

// mayQuote reports whether an error may show the file. It comes before any approval, so read must be free to.
func (c *call) mayQuote() bool {
	return !c.at.Guard.Hides(readTool.name, c.Target.Path) && !c.at.Guard.Hides(c.Target.Tool, c.Target.Path)
}

// applyLoosely is apply for a text that the file has once, with other white space or quotes.
func (r replacement) applyLoosely(body string) (string, []int, error) {
	view, from := diff.ToLF(body), diff.ToLF(r.from)
	places := diff.FindLoosely(view, from)
	if len(places) == 0 {
		return "", nil, errNoMatch
	}
	start, have := places[0][0], view[places[0][0]:places[0][1]]
	if len(places) > 1 {
		return "", nil, fmt.Errorf("%w exactly, and with other white space or quotes it is at %s at least", errNoMatch,
			listLines(lineNumbers(view, []int{start, places[1][0]})))
	}
	to, ok := diff.Adapt(have, from, diff.ToLF(r.to))
	if !ok || to == have {
		return "", nil, errNoMatch
	}
	return diff.Splice(body, []int{start}, have, to), lineNumbers(view, []int{start}), nil
}

// apply returns the edited text and the lines on which the matches began.
func (r replacement) apply(body string) (string, []int, error) {
	// Whoever writes a CR sees the line endings, and gets just those bytes.
	if (strings.Contains(r.from+r.to, "\r\n") || strings.HasSuffix(r.from, "\r")) && strings.Contains(body, r.from) {
		starts, err := r.find(body)
		if err != nil {
			return "", nil, err
		}
		return strings.ReplaceAll(body, r.from, r.to), lineNumbers(body, starts), nil
	}
	// Any other text matches as if every line ended in LF.
	view := diff.ToLF(body)
	r.from, r.to = diff.ToLF(r.from), diff.ToLF(r.to)
	// read does not show that the last line has no ending. Lend it one.
	lent := !strings.Contains(view, r.from) && !strings.HasSuffix(body, "\n") && !strings.HasSuffix(body, "\r")
	if lent {
		body, view = body+diff.LastEnding(body), view+"\n"
	}
	starts, err := r.find(view)
	if err != nil {
		return "", nil, err
	}
	if body = diff.Splice(body, starts, r.from, r.to); lent {
		body = strings.TrimSuffix(body, diff.LastEnding(body))
	}
	return body, lineNumbers(view, starts), nil
}

// find returns where the matches to replace begin.
func (r replacement) find(text string) ([]int, error) {
	var starts []int
	for at := 0; len(starts) <= maxReplacements; {
		next := strings.Index(text[at:], r.from)
		if next < 0 {
			break
		}
		starts = append(starts, at+next)
		at += next + len(r.from)
	}
	if len(starts) == 1 && !r.all {
		// A match that overlaps the first is just as ambiguous.
		if next := strings.Index(text[starts[0]+1:], r.from); next >= 0 {
			starts = append(starts, starts[0]+1+next)
		}
	}
	switch {
	case len(starts) == 0:
		return nil, errNoMatch
	case len(starts) > maxReplacements:
		return nil, fmt.Errorf("old_text occurs more than %d times: make it longer, or use bash", maxReplacements)
	case len(starts) > 1 && !r.all:
		return nil, fmt.Errorf("old_text occurs %d times, at %s: add neighbouring lines to make it unique, "+
			"or set replace_all", len(starts), listLines(lineNumbers(text, starts)))
	case len(text)+len(starts)*(len(r.to)-len(r.from)) > workspace.MaxFileBytes:
		return nil, workspace.ErrTooLarge
	}
	return starts, nil
}

// lineNumbers returns the line of each of the rising offsets.
func lineNumbers(text string, offsets []int) []int {
	lines := make([]int, len(offsets))
	line, counted := 1, 0
	for i, offset := range offsets {
		line += strings.Count(text[counted:offset], "\n")
		lines[i], counted = line, offset
	}
	return lines
}

func listLines(lines []int) string {
	const most = 20
	if len(lines) == 1 {
		return "line " + strconv.Itoa(lines[0])
	}
	list := strings.ReplaceAll(strings.Trim(fmt.Sprint(lines[:min(len(lines), most)]), "[]"), " ", ", ")
	if len(lines) > most {
		list += ", ..."
	}
	return "lines " + list
}

// Bounds on the search for the text that an edit meant.
const (
	maxHintFileLines = 50_000
	maxHintProbes    = 8
	maxHintLines     = 40
)

var numberedLine = text.Lazy(`^ *\d+\t`)

// explainMiss says how old_text differs from the closest text in a file.
func explainMiss(body, wanted string, redact func(string) string) string {
	const reread = "Read the file again and copy the text exactly."
	if numberedLine().MatchString(wanted) {
		return "It starts with a line number and a tab, which read adds and the file does not have."
	}
	if strings.ContainsRune(wanted, utf8.RuneError) && !utf8.ValidString(body) {
		return "The file has bytes that are not UTF-8, which read shows as \uFFFD. Choose an old_text beside them."
	}
	if shown := redact(body); shown != body {
		if strings.Contains(wanted, tool.SecretMask) {
			return "The file has a secret, which read masks. Copy its whole line unchanged, or choose an old_text " +
				"beside it."
		}
		body, wanted = shown, redact(wanted)
	}
	if strings.Count(body, "\n") > maxHintFileLines || strings.Count(wanted, "\n") > maxHintFileLines {
		return reread
	}
	lines, wantedLines := strings.Split(body, "\n"), strings.Split(strings.Trim(wanted, "\n"), "\n")
	if first, last, ok := findIgnoringSpace(lines, wanted); ok {
		return "Only white space differs (tabs, spaces or line breaks). The file has:\n" + excerpt(lines, first, last+1)
	}
	first, ok := closest(lines, wantedLines)
	if !ok {
		return "Nothing in the file is close to it. " + reread
	}
	hint := "The closest text is:\n" + excerpt(lines, first, first+len(wantedLines))
	for i, line := range wantedLines {
		if first+i < len(lines) && !strings.Contains(lines[first+i], line) {
			return hint + fmt.Sprintf("The first difference is at line %d, where yours has:\n%s", first+i+1,
				text.Cut(line, 300))
		}
	}
	return hint
}

func withoutSpace(s string) string { return strings.Join(strings.Fields(s), "") }

// findIgnoringSpace returns the first and last line of a match.
func findIgnoringSpace(lines []string, wanted string) (first, last int, ok bool) {
	var squeezed strings.Builder
	ends := make([]int, len(lines))
	for i, line := range lines {
		squeezed.WriteString(withoutSpace(line))
		ends[i] = squeezed.Len()
	}
	wanted = withoutSpace(wanted)
	start := strings.Index(squeezed.String(), wanted)
	if start < 0 || wanted == "" {
		return 0, 0, false
	}
	first, _ = slices.BinarySearch(ends, start+1)
	last, _ = slices.BinarySearch(ends, start+len(wanted))
	return first, last, true
}

// closest returns the line at which the wanted lines fit best.
func closest(lines, wanted []string) (first int, ok bool) {
	best := 0.4
	for start := range lines {
		score, probes := 0.0, 0
		for i := 0; i < len(wanted); i += len(wanted)/maxHintProbes + 1 {
			if probes++; start+i < len(lines) {
				score += diff.Similarity(strings.TrimSpace(lines[start+i]), strings.TrimSpace(wanted[i]))
			}
		}
		if score /= float64(probes); score > best {
			first, best, ok = start, score, true
		}
	}
	return first, ok
}

func excerpt(lines []string, from, to int) string {
	var out strings.Builder
	for i := from; i < min(to, len(lines), from+maxHintLines); i++ {
		fmt.Fprintf(&out, "%d\t%s\n", i+1, text.Cut(lines[i], 300))
	}
	return out.String()
}
