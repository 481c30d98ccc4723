package follow

import (
	"slices"

	"github.com/holdfast-runtime/holdfast/internal/tui/tty"
	"github.com/holdfast-runtime/holdfast/thread"
)

// TodoLines shows a whole to-do list. Its marks tell the states apart without colour too.
func TodoLines(list []thread.Todo) (lines []tty.Line) {
	for _, todo := range list {
		mark, style := "☐", tty.Plain
		switch todo.Status {
		case thread.TodoInProgress:
			mark, style = "▶", tty.Cyan
		case thread.TodoCompleted:
			mark, style = "☑", tty.Dim
		}
		lines = append(lines, style.Line("    %s %s", mark, short(todo.Text)))
	}
	return lines
}

// todos shows a new list whole. Of one whose entries have only changed their states, it shows those.
func (v *view) todos(list []thread.Todo) []tty.Line {
	before := v.shownTodos
	v.shownTodos = list
	if v.unfolded || !slices.EqualFunc(before, list, func(a, b thread.Todo) bool { return a.Text == b.Text }) {
		return TodoLines(list)
	}
	unchanged := func(todo thread.Todo) bool { return slices.Contains(before, todo) }
	return TodoLines(slices.DeleteFunc(slices.Clone(list), unchanged))
}
