package follow

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/holdfast-runtime/holdfast/internal/base/text"
	"github.com/holdfast-runtime/holdfast/internal/tui/tty"
	"github.com/holdfast-runtime/holdfast/thread"
)

const (
	maxLineChars   = 160
	maxOutputLines = 5
	maxDiffLines   = 12
	maxPromptLines = 20
	maxPromptChars = 2000
	// A turn that is quicker than this needs no word on its end.
	worthTiming = 10 * time.Second
)

func promptLines(message thread.Item, unfolded bool) []tty.Line {
	prompt, limit := message.Detail, math.MaxInt-1
	var attached []Attachment
	if !unfolded {
		prompt, attached = Detach(prompt)
		prompt, limit = text.Summary(prompt, maxPromptChars), maxPromptLines
	}
	lines := Head(marked(tty.Bold, "", "  ", strings.TrimSpace(strings.ReplaceAll(prompt, "\r\n", "\n"))), limit, "")
	lines[0] = append(tty.Bold.With(tty.Cyan).Text("› "), lines[0]...)
	for _, a := range attached {
		size := text.Count(strings.Count(a.Text, "\n")+1, "line")
		lines = append(lines, tty.Dim.Line("  [%s · %s]", short(a.Name), size))
	}
	for _, file := range message.Metadata.Files {
		if !file.IsImage() {
			lines = append(lines, tty.Dim.Line("  [%s]", short(file.Name)))
		}
	}
	if images := message.Metadata.ImageCount; images > 0 {
		lines = append(lines, tty.Dim.Line("  [%s]", text.Count(images, "image")))
	}
	return lines
}

// ending says how a turn of a conversation ended.
func ending(turn thread.Turn) []tty.Line {
	switch {
	case turn.Status == thread.Failed:
		return marked(tty.Red, "• ", "    ", "The turn failed:\n"+turn.Error)
	case turn.StartedAt.IsZero():
		return []tty.Line{tty.Dim.Line("• Taken off the queue: %s", short(turn.InputSummary))}
	case turn.Status != thread.Completed:
		return []tty.Line{tty.Yellow.Line("• %s.", short(WhyStopped(turn)))}
	case turn.EndedAt.Sub(turn.StartedAt) >= worthTiming:
		return []tty.Line{tty.Dim.Line("• Done in %s.", Took(turn))}
	}
	return nil
}

// WhyStopped is for a turn that was canceled or interrupted.
func WhyStopped(turn thread.Turn) string {
	if turn.Status == thread.Canceled {
		return "Canceled"
	}
	return cmp.Or(turn.Error, "Interrupted")
}

// Took says how long a finished turn ran.
func Took(turn thread.Turn) string {
	took := turn.EndedAt.Sub(turn.StartedAt)
	if took < time.Minute {
		return fmt.Sprintf("%.1fs", took.Seconds())
	}
	return took.Round(time.Second).String()
}

// Unfold shows a finished call with all of its output.
func Unfold(item thread.Item) []tty.Line {
	return append([]tty.Line{tty.Dim.Line("• %s:", short(item.Summary))}, (&view{unfolded: true}).result(item)...)
}

// Tail is the end of a command's output.
func Tail(output string) (lines []tty.Line) {
	all := outputLines(output)
	if hidden := len(all) - maxOutputLines; hidden > 1 {
		all, lines = all[hidden:], []tty.Line{tty.Dim.Line("    ... %d earlier lines", hidden)}
	}
	for _, line := range all {
		lines = append(lines, tty.Dim.Line("    %s", text.Summary(line, maxLineChars)))
	}
	return lines
}

func wholeOutput(output string) []tty.Line {
	return indented(tty.Dim, "    ", strings.Join(outputLines(output), "\n"))
}

func outputLines(output string) (lines []string) {
	for line := range strings.Lines(strings.TrimRight(tty.Unstyled(output), " \r\n")) {
		// Of a progress bar, only the last state is left.
		line = strings.TrimRight(line, "\r\n")
		lines = append(lines, line[strings.LastIndexByte(line, '\r')+1:])
	}
	return lines
}

// diffLines colours a unified diff, whose first two lines name the file.
func diffLines(diff string) (lines []tty.Line) {
	for line := range strings.Lines(diff) {
		style := tty.DiffStyle(line)
		if len(lines) < 2 {
			style = tty.Dim
		}
		lines = append(lines, indented(style, "    ", line)...)
	}
	return lines
}

// indented marks each line of a text, so that none can pass for one of ours.
func indented(style tty.Style, prefix, text string) (lines []tty.Line) {
	for line := range strings.Lines(text) {
		lines = append(lines, style.Line("%s%s", prefix, strings.TrimSuffix(line, "\n")))
	}
	return lines
}

// marked is like indented, with another mark on the first line.
func marked(style tty.Style, mark, prefix, text string) []tty.Line {
	first, rest, _ := strings.Cut(text, "\n")
	return append([]tty.Line{style.Line("%s%s", mark, first)}, indented(style, prefix, rest)...)
}

// Head keeps the first lines, and says how many more there are.
func Head(lines []tty.Line, limit int, hint string) []tty.Line {
	if len(lines) <= limit+1 {
		return lines
	}
	return append(slices.Clip(lines[:limit]), tty.Dim.Line("    ... %d more lines%s", len(lines)-limit, hint))
}

// OneLine turns each run of white space into one space.
func OneLine(text string) string { return strings.Join(strings.Fields(text), " ") }

func short(s string) string { return text.Summary(OneLine(s), maxLineChars) }
