package cli

import (
	"context"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/holdfast-runtime/holdfast/internal/cli/command"
	"github.com/holdfast-runtime/holdfast/internal/tui/follow"
	"github.com/holdfast-runtime/holdfast/internal/tui/tty"
	"github.com/holdfast-runtime/holdfast/thread"
)

// onThreadHere is onThread for a command whose thread is by default this directory's latest.
func (p program) onThreadHere(c *command.Command, do threadAction) *cobra.Command {
	c.Takes(0, 1, "")
	c.ValidArgsFunction = p.completer(1, lookUpThreads)
	return c.Runs(func(ctx context.Context, args []string) error {
		if len(args) > 0 {
			return p.with(ctx, args[0], do)
		}
		th, err := p.latestHere(ctx)
		if err != nil {
			return err
		}
		return do(ctx, th)
	})
}

func (p program) diff() *cobra.Command {
	c := p.Declare("diff [THREAD]", "Show what a thread changed in files")
	c.Long = `Show what a thread's turns changed, by any tool, without your own edits. The
thread is by default this directory's latest. In a pipe it is a patch for git.`
	c.Example = `  holdfast diff
  holdfast diff k3x --turn last
  holdfast diff | git apply --stat`
	turn := c.Flags().String("turn", "", "only the changes of the turn with this `ID`, or of the last")
	c.JSON("the diff as JSON")
	return p.onThreadHere(c, func(ctx context.Context, th thread.Thread) error {
		query := thread.DiffQuery{Turn: thread.TurnID(*turn)}
		if *turn == "last" {
			query.Turn = th.LatestTurnID
		}
		diff, err := p.API.Diff(ctx, th.ID, query)
		return p.Report(diff, err, func() {
			if p.Live() {
				p.Print(follow.Diff(diff)...)
				return
			}
			for _, file := range diff.Files {
				p.printPatch(file)
			}
			p.Note(follow.DiffNotes(diff)...)
		})
	})
}

// printPatch leaves out a file that git could not apply, since it would then refuse all. It skips a mere line of text.
func (p program) printPatch(file thread.FileDiff) {
	switch _, rest, binary := strings.Cut(file.Diff, "\nBinary files "); {
	case binary:
		names, _, _ := strings.Cut(rest, "\n")
		p.Printf("Binary files %s", names)
		p.Warn("%s is binary, and is only named in the patch.", follow.OneLine(file.Path))
	case file.Note == "":
		_, _ = io.WriteString(p.Terminal, file.Diff) // The terminal keeps the error.
	}
}

func (p program) undo() *cobra.Command {
	c := p.Declare("undo [THREAD]", "Take back the last prompt, and what it changed in files")
	c.Long = `Restore the files that a thread's last prompt changed, and print the id of a fork
without that prompt. A file that has changed since is left alone, and a copy is
kept of all that is overwritten. The thread is by default this directory's
latest, so a second undo goes back one more prompt.`
	c.Example = `  holdfast undo
  holdfast undo k3x --prompts 2`
	prompts := c.Flags().IntP("prompts", "n", 1, "take back the last `N` prompts")
	c.Refuse("--prompts must be at least 1", func() bool { return *prompts < 1 })
	c.JSON("the fork and the files as JSON")
	return p.onThreadHere(c, func(ctx context.Context, th thread.Thread) error {
		return p.undoPrompts(ctx, th.ID, thread.Undo{Depth: *prompts - 1, RestoreFiles: true})
	})
}

func (p program) undoPrompts(ctx context.Context, id thread.ID, undo thread.Undo) error {
	undone, err := p.API.Undo(ctx, id, undo)
	return p.Report(undone, err, func() {
		dropped := tty.Dim.Line("The fork ends before: %s", about(undone.OriginalUserText))
		p.showFork(undone.Thread.ID, append(follow.Restored(undone), dropped)...)
	})
}

func (p program) showFork(id thread.ID, notes ...tty.Line) {
	p.Printf("%s", id)
	p.Note(append(notes, tty.Dim.Line("To go on in it: %s", p.Hint("chat %s", id)))...)
}
