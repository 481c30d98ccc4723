package cli

import (
	"context"
	"strings"

	"github.com/spf13/cobra"

	"github.com/holdfast-runtime/holdfast/internal/base/text"
	"github.com/holdfast-runtime/holdfast/internal/cli/command"
	"github.com/holdfast-runtime/holdfast/internal/tui/follow"
	"github.com/holdfast-runtime/holdfast/internal/tui/tty"
	"github.com/holdfast-runtime/holdfast/thread"
)

// The commands that show, take and throw away the work in a thread's worktree.

func (p program) worktree() *cobra.Command {
	c := p.Declare("worktree", "Show, merge or remove a thread's own checkout")
	c.Long = `A thread that is started with --worktree works in a checkout and on a branch of its
own. Yours change only when you merge its work.`
	c.Example = `  holdfast run --worktree "fix the failing test"
  holdfast worktree show k3x --patch
  holdfast worktree merge k3x`
	c.AddCommand(p.showWorktree(), p.mergeWorktree(), p.removeWorktree())
	return c.RunsAlone(func(context.Context, []string) error { return c.Help() })
}

func (p program) showWorktree() *cobra.Command {
	c := p.Declare("show THREAD", "List the commits and files that a merge would bring")
	c.Example = `  holdfast worktree show k3x
  holdfast worktree show k3x --patch | less`
	patch := c.Flags().BoolP("patch", "p", false, "print the changes as a patch")
	c.JSON("the work as JSON")
	return p.onThread(c, func(ctx context.Context, th thread.Thread) error {
		work, err := p.API.Work(ctx, th.ID, *patch)
		return p.Report(work, err, func() {
			if !*patch {
				p.Print(workLines(work)...)
			} else if work.Patch != "" {
				p.Printf("%s", strings.TrimSuffix(work.Patch, "\n"))
			}
			if work.PatchCut {
				p.Warn("the patch is too long, and ends early. The files are in %s.", work.Path)
			}
			p.adviseOnWork(th.ID, work)
		})
	})
}

func workLines(work thread.Work) []tty.Line {
	lines := []tty.Line{tty.Bold.Line("%s", work.Branch).And(tty.Dim, "  %s", follow.OneLine(work.Path))}
	for _, commit := range work.Commits {
		lines = append(lines, tty.Yellow.Line("%.8s", commit.ID).And(tty.Plain, "  %s", follow.OneLine(commit.Subject)))
	}
	for _, file := range work.Files {
		lines = append(lines, tty.Dim.Line("%-8s", file.Status).And(tty.Plain, "  %s", follow.OneLine(file.Path)))
	}
	return lines
}

func (p program) adviseOnWork(id thread.ID, work thread.Work) {
	if len(work.Unmerged) == 0 {
		p.Notef(tty.Dim, "The worktree has nothing to merge. To remove it: %s", p.Hint("worktree rm %s", id))
		return
	}
	p.Notef(tty.Plain, "The worktree has %s to merge: %s.", text.Count(len(work.Files), "changed file"),
		follow.OneLine(strings.Join(work.Unmerged, ", ")))
	p.Note(tty.Dim.Line("  to see it:        %s", p.Hint("worktree show %s --patch", id)),
		tty.Dim.Line("  to take it:       %s", p.Hint("worktree merge %s", id)),
		tty.Dim.Line("  to throw it away: %s", p.Hint("worktree rm %s --force", id)))
}

// announceWorktree says where a new thread works, and what it lacks there.
func (p program) announceWorktree(th thread.Thread) {
	if th.Checkout == nil {
		return
	}
	p.Notef(tty.Dim, "Working on the branch %s, in %s", th.Checkout.Branch, th.Workspace)
	if count := th.Checkout.LeftOut; count > 0 {
		p.Warn("the worktree starts from your last commit, without your %s.", text.Count(count, "uncommitted change"))
	}
}

// mentionWork says what a thread has left in its worktree, if it has one and that can be told.
func (p program) mentionWork(ctx context.Context, th thread.Thread) {
	if th.Checkout != nil {
		if work, err := p.API.Work(ctx, th.ID, false); err == nil && !p.AsJSON {
			p.adviseOnWork(th.ID, work)
		}
	}
}

func (p program) mergeWorktree() *cobra.Command {
	c := p.Declare("merge THREAD", "Bring a thread's work into your checkout")
	c.Long = `Commit what the thread has left uncommitted, and merge its branch into the one that
you have checked out. If that would conflict, or touch a file that you have changed,
your checkout stays as it is. The thread can go on, and be merged again.`
	c.Example = `  holdfast worktree merge k3x
  holdfast worktree merge k3x -m "Fix the date parser" && holdfast worktree rm k3x`
	message := c.Flags().StringP("message", "m", "", "commit the uncommitted work with this `TEXT`, not the title")
	c.JSON("the result as JSON")
	return p.onThread(c, func(ctx context.Context, th thread.Thread) error {
		merged, err := p.API.MergeWorktree(ctx, th.ID, thread.Merge{Message: *message})
		if merged.Before == merged.After {
			return p.Confirm(merged, err, "%s already has all that the thread has done.", merged.Into)
		}
		return p.Confirm(merged, err, "Merged into %s: %.8s..%.8s", merged.Into, merged.Before, merged.After)
	})
}

func (p program) removeWorktree() *cobra.Command {
	c := p.Declare("rm THREAD", "Remove a thread's worktree and branch, and keep its conversation")
	c.Example = `  holdfast worktree rm k3x
  holdfast worktree rm k3x --force`
	force := addForceFlag(c)
	c.JSON("nothing, as the route does")
	return p.onThread(c, func(ctx context.Context, th thread.Thread) error {
		err := p.API.RemoveWorktree(ctx, th.ID, *force)
		if err == nil && !p.AsJSON {
			p.Printf("Removed the worktree of %s.", th.ID)
		}
		return err
	})
}

func addForceFlag(c *command.Command) *bool {
	return c.Flags().BoolP("force", "f", false, "throw away a worktree's work that is not merged")
}
