// Package markdown lays out Markdown for a terminal while it arrives. It reads a
// line at a time and never looks back, so what it has finished can go to the
// scrollback. A line break in the source stays one.
package markdown

import (
	"cmp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/holdfast-runtime/holdfast/internal/base/text"
	"github.com/holdfast-runtime/holdfast/internal/tui/tty"
)

const (
	// maxLineBytes and maxTableRows bound what is laid out again for each frame.
	maxLineBytes = 8 << 10
	maxTableRows = 200
	maxRuleWidth = 40
	margin       = "  "
)

var (
	ruleLine    = text.Lazy(`^(?:(?:- *){3,}|(?:\* *){3,}|(?:_ *){3,})$`)
	headingMark = text.Lazy(`^(#{1,6}) +`)
	// An item's groups are its number, and what is in its box.
	itemMark = text.Lazy(`^(?:(\d{1,9}[.)]|\+)|[-*](?: +\[([ xX])\])?)(?: +|$)`)
)

// Renderer lays out one text. The zero value is ready.
type Renderer struct {
	partial string
	// fence is the mark that opened the current code block, if there is one.
	fence       string
	fenceIndent int
	language    string
	// table holds lines that are, or may become, a table.
	table []string
	// begun is set after the first row, and gap when a blank row is owed.
	begun, gap bool

	width int
	rows  []tty.Line
}

// Write takes more text, and returns the rows that it finishes.
func (r *Renderer) Write(fragment string, width int) []tty.Line {
	r.width, r.rows = width, nil
	r.partial += fragment
	for line, rest, ok := cutLine(r.partial); ok; line, rest, ok = cutLine(rest) {
		r.partial = rest
		r.line(line)
	}
	return r.rows
}

// Rest returns the unfinished rows, as they would be if the text ended here.
func (r *Renderer) Rest(width int) []tty.Line {
	ended := *r
	ended.width, ended.rows, ended.table = width, nil, slices.Clone(r.table)
	if ended.partial != "" {
		ended.line(ended.partial)
	}
	ended.endTable()
	return ended.rows
}

// cutLine also ends a line that is too long, between words if it can.
func cutLine(text string) (line, rest string, ok bool) {
	head := text[:min(len(text), maxLineBytes)]
	if end := strings.IndexByte(head, '\n'); end >= 0 {
		return text[:end], text[end+1:], true
	}
	if len(text) <= maxLineBytes {
		return "", text, false
	}
	if end := strings.LastIndexByte(head, ' '); end > 0 {
		return text[:end], text[end+1:], true
	}
	end := maxLineBytes
	for end > maxLineBytes-utf8.UTFMax && !utf8.RuneStart(text[end]) {
		end--
	}
	return text[:end], text[end:], true
}

func (r *Renderer) emit(rows ...tty.Line) {
	if r.gap && r.begun {
		r.rows = append(r.rows, tty.Line{})
	}
	r.rows, r.begun, r.gap = append(r.rows, rows...), true, false
}

func (r *Renderer) line(line string) {
	line = strings.ReplaceAll(strings.TrimSuffix(line, "\r"), "\t", "    ")
	if r.fence != "" {
		r.code(line)
		return
	}
	isRow := strings.Contains(line, "|") && fenceOf(strings.TrimSpace(line)) == ""
	if !isRow || len(r.table) == 1 && !isDivider(line) {
		r.endTable()
	}
	if !isRow {
		r.block(line)
		return
	}
	if r.table = append(r.table, line); len(r.table) == maxTableRows {
		head := slices.Clone(r.table[:2])
		r.endTable()
		r.table, r.gap = head, true
	}
}

func (r *Renderer) endTable() {
	table := r.table
	r.table = nil
	if len(table) == 1 {
		r.block(table[0])
	} else if len(table) > 1 {
		r.emit(layTable(table, r.width)...)
	}
}

// code leaves a long line for the terminal to wrap, so that it can be copied whole.
func (r *Renderer) code(line string) {
	if text := strings.TrimSpace(line); strings.HasPrefix(text, r.fence) && strings.Trim(text, r.fence[:1]) == "" {
		r.fence, r.gap = "", true
		return
	}
	lead := tty.Line{}.Pad(2*len(margin) + r.fenceIndent)
	r.emit(append(lead, highlight(line[min(runOf(line, ' '), r.fenceIndent):], r.language)...))
}

func (r *Renderer) block(line string) {
	indent, text := min(runOf(line, ' '), r.width/3), strings.TrimSpace(line)
	lead := tty.Line{}.Pad(len(margin) + indent)
	switch fence := fenceOf(text); {
	case text == "":
		r.gap = true
	case fence != "":
		info := strings.TrimSpace(text[len(fence):])
		language, _, _ := strings.Cut(info, " ")
		r.fence, r.fenceIndent, r.language, r.gap = fence, indent, strings.ToLower(language), true
		if strings.ContainsAny(info, " :./") { // It says more than the language, such as a file's name.
			r.emit(tty.Dim.Text(info).Wrap(r.width, lead, lead)...)
		}
	case ruleLine().MatchString(text):
		r.emit(lead.And(tty.Dim, "%s", strings.Repeat("─", max(min(r.width-lead.Width(), maxRuleWidth), 1))))
	default:
		r.prose(lead, text)
	}
}

func (r *Renderer) prose(lead tty.Line, text string) {
	for (text == ">" || strings.HasPrefix(text, "> ")) && lead.Width() < r.width/2 {
		lead, text = lead.And(tty.Dim, "│ "), strings.TrimSpace(text[1:])
	}
	hang, style := lead, tty.Plain
	if heading := headingMark().FindStringSubmatch(text); heading != nil {
		// The higher its level, the more of these it has.
		for _, added := range []tty.Style{tty.Bold, tty.Magenta, tty.Underlined}[:max(4-len(heading[1]), 1)] {
			style = style.With(added)
		}
		text, r.gap = text[len(heading[0]):], true
	} else if item := itemMark().FindStringSubmatch(text); item != nil {
		box := map[string]string{" ": "☐", "x": "☑", "X": "☑"}[item[2]]
		text, lead = text[len(item[0]):], lead.And(tty.Cyan, "%s ", cmp.Or(item[1], box, "•"))
		hang = hang.Pad(lead.Width())
	}
	r.emit(inline(text, style).Wrap(r.width, lead, hang)...)
}

// runOf counts the copies of a mark that start a text.
func runOf(text string, mark byte) int { return len(text) - len(strings.TrimLeft(text, string(mark))) }

func fenceOf(text string) string {
	n := max(runOf(text, '`'), runOf(text, '~'))
	if n < 3 || strings.Contains(text[n:], text[:1]) {
		return ""
	}
	return text[:n]
}
