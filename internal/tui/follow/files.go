package follow

import (
	"strings"

	"github.com/holdfast-runtime/holdfast/internal/tui/tty"
	"github.com/holdfast-runtime/holdfast/thread"
)

// Restored says what an undo did to each file, and where the copies are of what it overwrote.
func Restored(undone thread.Undone) (lines []tty.Line) {
	for _, file := range undone.Files {
		switch path := OneLine(file.Path); file.Outcome {
		case thread.FileRestored:
			lines = append(lines, tty.Plain.Line("• Restored %s", path))
		case thread.FileRemoved:
			lines = append(lines, tty.Plain.Line("• Removed %s", path))
		case thread.FileUnrecorded:
			lines = append(lines, tty.Yellow.Line("• Not recorded: %s: %s", path, OneLine(file.Reason)))
		default:
			lines = append(lines, tty.Yellow.Line("• Left %s as it is: %s", path, OneLine(file.Reason)))
		}
	}
	if undone.Copies != "" {
		lines = append(lines, tty.Dim.Line("Copies of what was overwritten are in %s", OneLine(undone.Copies)))
	}
	return lines
}

// Diff shows what turns did to files, and then what it cannot show.
func Diff(diff thread.Diff) (lines []tty.Line) {
	for _, file := range diff.Files {
		inHeader := false
		for line := range strings.Lines(file.Diff) {
			style := tty.DiffStyle(line)
			if inHeader = strings.HasPrefix(line, "diff ") || inHeader && !strings.HasPrefix(line, "@@"); inHeader {
				style = tty.Bold
			}
			lines = append(lines, indented(style, "", line)...)
		}
	}
	return append(lines, DiffNotes(diff)...)
}

// DiffNotes says what a diff lacks, or that it is empty.
func DiffNotes(diff thread.Diff) (lines []tty.Line) {
	for _, file := range diff.Files {
		if file.Note != "" {
			lines = append(lines, tty.Yellow.Line("• %s was %s, but %s", OneLine(file.Path), file.Status,
				OneLine(file.Note)))
		}
	}
	for _, gap := range diff.Unrecorded {
		lines = append(lines, tty.Yellow.Line("• Not recorded: %s: %s", OneLine(gap.Path), OneLine(gap.Reason)))
	}
	if len(diff.Files)+len(diff.Unrecorded) == 0 {
		lines = append(lines, tty.Dim.Text("No file was changed."))
	}
	return lines
}
