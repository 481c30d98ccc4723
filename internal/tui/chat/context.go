package chat

import (
	"context"
	"errors"
	"slices"

	"github.com/holdfast-runtime/holdfast/internal/base/lists"
	"github.com/holdfast-runtime/holdfast/internal/base/text"
	"github.com/holdfast-runtime/holdfast/internal/tui/follow"
	"github.com/holdfast-runtime/holdfast/internal/tui/markdown"
	"github.com/holdfast-runtime/holdfast/internal/tui/tty"
	"github.com/holdfast-runtime/holdfast/thread"
)

// The commands that look at a thread, and change nothing in it.

const maxTodoRows = 5

func (c *chat) showDiff(ctx context.Context, which string) error {
	var query thread.DiffQuery
	if which == "last" {
		query.Turn = c.thread().LatestTurnID
	} else if which != "" {
		return errors.New(`/diff takes only the word "last"`)
	}
	diff, err := c.Client.Diff(ctx, c.Thread, query)
	if err == nil {
		c.Aside(follow.Diff(diff)...)
	}
	return err
}

func (c *chat) showTodos(ctx context.Context, _ string) error {
	list, err := c.Client.Todos(ctx, c.Thread)
	if err == nil && len(list) == 0 {
		c.Aside(tty.Dim.Line("• There is no to-do list."))
	} else if err == nil {
		c.Aside(append([]tty.Line{tty.Dim.Line("• To do:")}, follow.TodoLines(list)...)...)
	}
	return err
}

// todos shows what is left of the list, below what the turn is doing.
func (f *layout) todos(list []thread.Todo) {
	left := lists.Filter(list, func(todo thread.Todo) bool { return todo.Status != thread.TodoCompleted })
	f.add(follow.Head(follow.TodoLines(left), min(maxTodoRows, f.fieldRows), "")...)
}

// askAside leaves the worker free, so that the turn can be steered and stopped meanwhile.
func (c *chat) askAside(ctx context.Context, question string) error {
	if err := c.Wake(ctx); err != nil {
		return err
	}
	ctx, stop := context.WithCancel(ctx)
	var asked bool
	c.update(func() {
		if asked = c.stopAside != nil; !asked {
			c.stopAside = stop
		}
	})
	if asked {
		stop()
		return errors.New("the last side question has no answer yet: wait for it, or drop it with Esc")
	}
	id := c.Thread
	c.background.Go(func() {
		defer stop()
		answer, err := c.Client.AskAside(ctx, id, thread.SideQuestion{Question: question})
		c.update(func() { c.showAnswer(question, answer.Answer, err) })
	})
	return nil
}

func (c *chat) showAnswer(question, answer string, err error) {
	c.stopAside = nil
	c.noteSpending()
	lines := []tty.Line{tty.Dim.Line("• On the side: %s", follow.OneLine(question))}
	switch {
	case errors.Is(err, context.Canceled):
		lines = append(lines, tty.Dim.Line("  Dropped."))
	case err != nil:
		lines = append(lines, tty.Red.Line("  %v", err))
	default:
		var renderer markdown.Renderer
		width := c.sheet.Width()
		lines = slices.Concat(lines, renderer.Write(answer, width), renderer.Rest(width))
	}
	c.sheet.Aside(lines...)
}

// loadCommands asks for the repository's commands again, since its files may have changed. Without
// an answer the old list stays: the follower tells of a daemon that is away.
func (c *chat) loadCommands(ctx context.Context) {
	th := c.thread()
	if th.Agent != "" {
		return
	}
	setup, err := c.Client.Setup(ctx, th.Workspace)
	if err != nil {
		return
	}
	var own []command
	for _, part := range setup.Commands() {
		if findIn(commands(), part.Name) == nil {
			own = append(own, command{name: part.Name, takes: follow.OneLine(part.Hint), help: helpOf(part)})
		}
	}
	c.update(func() { c.own = own })
}

func helpOf(part thread.SetupPart) string {
	const maxChars = 60
	return text.Summary(follow.OneLine(part.Description), maxChars)
}
