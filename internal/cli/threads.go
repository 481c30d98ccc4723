package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/holdfast-runtime/holdfast/client"
	"github.com/holdfast-runtime/holdfast/internal/cli/command"
	"github.com/holdfast-runtime/holdfast/internal/cli/desk"
	"github.com/holdfast-runtime/holdfast/internal/tui/follow"
	"github.com/holdfast-runtime/holdfast/internal/tui/tty"
	"github.com/holdfast-runtime/holdfast/thread"
)

// The commands that list, show, fork and delete threads, and change their rules.

// roomy is the width from which the list has a column for the model.
const roomy = 100

func (p program) threads() *cobra.Command {
	c := p.Declare("threads [SEARCH]", "List or search threads, latest first")
	c.Long = `List or search threads, latest first. In a pipe, each line has a thread's id,
status, time of last change, model and title, with tabs between, and then what a
parked turn waits for.`
	c.Example = `  holdfast threads
  holdfast threads flaky test --all
  holdfast threads --archived -n 100 | cut -f1`
	c.Args, c.ValidArgsFunction = cobra.ArbitraryArgs, cobra.NoFileCompletions
	filter, flags := client.ThreadFilter{}, c.Flags()
	flags.StringVar(&filter.Search, "search", "", "list only the threads that have this `TEXT`")
	flags.BoolVar(&filter.ArchivedOnly, "archived", false, "list only the archived threads")
	flags.BoolVarP(&filter.IncludeArchived, "all", "a", false, "list the archived threads too")
	flags.BoolVar(&filter.IncludeChildren, "children", false, "list the threads of child agents too")
	addSelection(c, &filter.Owner, &filter.TaskID, &filter.Metadata)
	limit := flags.IntP("limit", "n", 20, "list at most `N` threads")
	c.Refuse("--limit must be at least 1", func() bool { return *limit < 1 })
	c.JSON("the threads as JSON")
	return c.Calls(func(ctx context.Context, args []string) error {
		filter.Search = strings.TrimSpace(filter.Search + " " + strings.Join(args, " "))
		filter.PageSize = min(*limit, maxPageSize-1) + 1
		if p.AsJSON {
			threads, err := first(p.API.Threads(ctx, filter), *limit)
			return p.Report(threads, err, nil)
		}
		found, err := first(p.API.Summaries(ctx, filter), *limit+1)
		switch {
		case err != nil:
		case len(found) == 0 && (filter.Search != "" || filter.ArchivedOnly || selects(c)):
			p.Notef(tty.Plain, "No thread matches.")
		case len(found) == 0:
			p.Notef(tty.Plain, "There are no threads yet. To start one: %s", p.Hint("chat"))
		default:
			if err = p.listThreads(ctx, found[:min(len(found), *limit)]); len(found) > *limit {
				p.Notef(tty.Dim, "These are the latest %d. To see more, raise --limit.", *limit)
			}
		}
		return err
	})
}

func (p program) listThreads(ctx context.Context, threads []thread.Summary) error {
	// Only the inbox tells the running threads that need an answer from those that do not.
	waiting := map[thread.ID]bool{}
	if slices.ContainsFunc(threads, func(s thread.Summary) bool { return s.LatestTurnStatus == thread.InProgress }) {
		entries, err := p.API.Inbox(ctx)
		if err != nil {
			return err
		}
		for _, entry := range entries {
			waiting[entry.ThreadID], waiting[entry.RootThreadID] = true, true
		}
	}
	if p.Live() {
		p.Print(threadTable(threads, waiting, p.Columns())...)
		return nil
	}
	for _, s := range threads {
		p.Printf("%s\t%s\t%s\t%s\t%s%s", s.ID, statusOf(s, waiting), s.UpdatedAt.UTC().Format(time.RFC3339),
			follow.OneLine(cmp.Or(s.Agent, s.Model)), follow.OneLine(s.Title), waitOf(s, "\t"))
	}
	return nil
}

// waitOf says after a lead what a thread is parked for, or is empty.
func waitOf(s thread.Summary, lead string) string {
	if waits := follow.Parked(s.WaitingFor); len(waits) > 0 {
		return lead + "waits " + follow.Awaited(waits)
	}
	return ""
}

func statusOf(s thread.Summary, waiting map[thread.ID]bool) tty.Line {
	switch {
	case waiting[s.ID]:
		return tty.Yellow.Text("waiting")
	case waitOf(s, "") != "":
		return tty.Cyan.Text("parked")
	case s.LatestTurnStatus == thread.InProgress:
		return tty.Cyan.Text("running")
	case s.LatestTurnStatus == thread.Failed:
		return tty.Red.Text("failed")
	}
	return tty.Dim.Text(string(cmp.Or(s.LatestTurnStatus, "new")))
}

func threadTable(threads []thread.Summary, waiting map[thread.ID]bool, width int) []tty.Line {
	var table tty.Table
	table.AddText(tty.Bold, "THREAD", "STATUS", "AGE", "MODEL", "TITLE")
	for _, s := range threads {
		title := tty.Plain.Text(follow.OneLine(s.Title))
		if s.Archived {
			title = append(tty.Dim.Text("(archived) "), title...)
		}
		table.Add(tty.Plain.Text(string(s.ID)), statusOf(s, waiting), tty.Dim.Text(age(s.UpdatedAt)),
			tty.Dim.Text(cmp.Or(s.Agent, s.Model)).Fit(width/4), title)
	}
	if width < roomy {
		for i, row := range table.Rows {
			table.Rows[i] = slices.Delete(row, 3, 4)
		}
	}
	rows := table.Lines()
	lines := []tty.Line{rows[0].Fit(width)}
	for i, s := range threads {
		lines = append(lines, rows[i+1].Fit(width))
		if wait := waitOf(s, "  "); wait != "" {
			lines = append(lines, tty.Dim.Text(wait).Fit(width))
		}
		if match := follow.OneLine(s.Match); match != "" && match != follow.OneLine(s.Title) {
			lines = append(lines, tty.Dim.Line("  %s", match).Fit(width))
		}
	}
	return lines
}

func age(then time.Time) string {
	const day = 24 * time.Hour
	switch since := time.Since(then); {
	case since < time.Minute:
		return "now"
	case since < time.Hour:
		return fmt.Sprintf("%dm", since/time.Minute)
	case since < 2*day:
		return fmt.Sprintf("%dh", since/time.Hour)
	default:
		return fmt.Sprintf("%dd", since/day)
	}
}

func (p program) show() *cobra.Command {
	c := p.Declare("show THREAD", "Print a thread's conversation, and what it waits for")
	c.Example = `  holdfast show k3x
  holdfast show k3x --turns 1 --full
  holdfast show k3x --json | jq -r '.turns[].status'`
	turns := c.Flags().IntP("turns", "n", 0, "show only the last `N` turns")
	full := c.Flags().Bool("full", false, "show all of each call's output, and the model's reasoning")
	c.Refuse("--turns must not be negative", func() bool { return *turns < 0 })
	c.JSON("the snapshot as JSON")
	return p.onThread(c, func(ctx context.Context, th thread.Thread) error {
		snapshot, err := p.API.Snapshot(ctx, th.ID, client.Window{Turns: *turns})
		return p.Report(snapshot, err, func() { p.showSnapshot(ctx, snapshot, *full) })
	})
}

func (p program) showSnapshot(ctx context.Context, snapshot thread.Snapshot, full bool) {
	th, width := snapshot.Thread, p.Columns()
	sheet := &follow.Sheet{Width: func() int { return width }}
	// The conversation is worth showing without its cost.
	spent, _ := p.API.Usage(ctx, thread.UsageQuery{Thread: th.ID, GroupBy: thread.ByThread})
	sheet.Aside(threadFacts(th, costSoFar(spent.Totals))...)
	follow.Show(sheet, snapshot, full)
	waiting := follow.Waiting(snapshot)
	for _, entry := range waiting {
		sheet.Aside(p.entryLines(entry)...)
	}
	for _, turn := range snapshot.Turns {
		switch {
		case turn.Status == thread.Queued:
			sheet.Aside(tty.Dim.Line("• Queued: %s", follow.OneLine(turn.InputSummary)))
		case turn.Status == thread.InProgress && len(waiting) == 0 && len(follow.Parked(turn.WaitingFor)) > 0:
			sheet.Aside(append(follow.WaitLines("• Waiting", follow.Parked(turn.WaitingFor)),
				tty.Dim.Line("  To end the wait now: %s", p.Hint("wake %s", th.ID)))...)
		case turn.Status == thread.InProgress && len(waiting) == 0:
			sheet.Aside(tty.Dim.Line("• Still at work. To follow it: %s", p.Hint("attach %s", th.ID)))
		}
	}
	p.Print(sheet.Done...)
}

func threadFacts(th thread.Thread, cost string) []tty.Line {
	facts := []string{cmp.Or(th.Agent, th.Model, "no model yet"), string(th.Mode), string(th.Posture)}
	add := func(fact string, holds bool) {
		if holds {
			facts = append(facts, fact)
		}
	}
	add(cost, cost != "")
	add("archived", th.Archived)
	add("on "+valueOf(th.Checkout).Branch, th.Checkout != nil)
	add("fork of "+string(th.ForkedFrom), th.ForkedFrom != "")
	add("child of "+string(th.ParentThreadID), th.ParentThreadID != "")
	return []tty.Line{
		tty.Bold.Text(strings.TrimSpace(string(th.ID) + "  " + follow.OneLine(th.Title))),
		tty.Dim.Text(follow.OneLine(strings.Join(append(facts, th.Workspace), " · "))),
	}
}

func (p program) fork() *cobra.Command {
	c := p.Declare("fork THREAD", "Copy a thread, whole or without its last prompts")
	c.Long = `Make a thread with the settings and the finished turns of another, and print its
id. The first thread is unchanged.`
	c.Example = `  holdfast chat "$(holdfast fork k3x)"
  holdfast fork k3x --undo 2 --restore-files`
	prompts := c.Flags().Int("undo", 0, "leave out the last `N` prompts and all that followed them")
	restore := c.Flags().Bool("restore-files", false, "also take back what those turns changed in files")
	c.Refuse("--undo counts the prompts to drop, so it must be at least 1", func() bool {
		return c.Flags().Changed("undo") && *prompts < 1
	})
	c.Refuse("--restore-files needs --undo, which says how far to go back", func() bool {
		return *restore && *prompts == 0
	})
	c.JSON("the new thread as JSON")
	return p.onThread(c, func(ctx context.Context, th thread.Thread) error {
		if *prompts == 0 {
			fork, err := p.API.Fork(ctx, th.ID)
			return p.Report(fork, err, func() { p.showFork(fork.ID) })
		}
		return p.undoPrompts(ctx, th.ID, thread.Undo{Depth: *prompts - 1, RestoreFiles: *restore})
	})
}

func (p program) rm() *cobra.Command {
	c := p.Declare("rm THREAD...", "Delete threads for good")
	c.Long = `Delete threads for good, with their child agents. Their forks and their
workspaces' files stay, but a worktree goes with the last thread that works in it.
At a terminal it asks first.`
	c.Example = `  holdfast rm k3x
  holdfast threads --archived | cut -f1 | xargs holdfast rm --yes`
	c.Takes(1, command.Many, "the id of each thread to delete")
	c.Refuse("rm needs the id of each thread to delete", func() bool { return slices.Contains(c.Flags().Args(), "") })
	c.ValidArgsFunction = p.completer(command.Many, lookUpThreads)
	yes, force := c.Flags().BoolP("yes", "y", false, "do not ask"), addForceFlag(c)
	c.JSON("nothing, as the route does")
	return c.Calls(func(ctx context.Context, args []string) error {
		// Every thread is found before any is deleted.
		var ids []thread.ID
		for _, typed := range args {
			if th, err := p.findThread(ctx, typed); err != nil {
				return err
			} else if !slices.Contains(ids, th.ID) {
				ids = append(ids, th.ID)
			}
		}
		if p.CanAsk() && !*yes {
			return p.askAndDelete(ctx, ids, *force)
		}
		return p.deleteAll(ctx, ids, *force)
	})
}

func (p program) deleteAll(ctx context.Context, ids []thread.ID, force bool) error {
	remove := p.API.DeleteThread
	if force {
		remove = p.API.ForceDeleteThread
	}
	for _, id := range ids {
		switch err := remove(ctx, id); {
		case thread.CodeOf(err) == thread.CodeActiveTurn:
			return fmt.Errorf("thread %s is still at work. To stop it: %s", id, p.Hint("cancel %s", id))
		case err != nil:
			return err
		case !p.AsJSON:
			p.Printf("Deleted %s.", id)
		}
		if data, exists, _ := p.DataDir(); exists {
			if err := (desk.Desk{Data: data}).Forget(ctx, id); err != nil {
				p.Warn("chat's history still has what was sent to %s: %v", id, err)
			}
		}
	}
	return nil
}

func (p program) askAndDelete(ctx context.Context, ids []thread.ID, force bool) error {
	for _, id := range ids {
		p.Note(tty.Plain.Line("  %s", id).And(tty.Dim, "  %s", p.titles(ctx, id, 1)[id]))
	}
	typed, err := p.Ask(ctx, tty.Bold.Text("Delete for good? [y/N] "))
	if strings.EqualFold(typed, "y") || strings.EqualFold(typed, "yes") {
		return p.deleteAll(ctx, ids, force)
	} else if err != nil && !errors.Is(err, io.EOF) {
		return err
	}
	p.Notef(tty.Plain, "Nothing was deleted.")
	return command.Failed
}

func (p program) rules() *cobra.Command {
	c := p.Declare("rules THREAD", "List or remove a thread's rules and grants")
	c.Long = `List a thread's own rules and grants, with those that approvals have added. The
config's are not listed. A change applies to a running turn's next call.`
	c.Example = `  holdfast rules k3x
  holdfast rules k3x --remove 2
  holdfast rules k3x --remove GITHUB_TOKEN --grant ~/.npmrc`
	var f turnFlags
	removals := c.Flags().StringArray("remove", nil, "remove an `ENTRY`, by its number or its text; may be repeated")
	c.Parsed("grant", "grant a secret variable or path, by `NAME`; may be repeated", f.grant)
	c.JSON("the rules and grants as JSON")
	return p.onThread(c, func(ctx context.Context, th thread.Thread) (err error) {
		if th.RootThreadID != "" {
			// A child agent has its root's.
			if th, err = p.API.Thread(ctx, th.RootThreadID); err != nil {
				return err
			}
		}
		if len(*removals) > 0 {
			if th, err = without(th, *removals); err != nil {
				return command.Misuse("%w: see %s", err, p.Hint("rules %s", th.ID))
			}
			f.settings.Rules, f.settings.Granted = th.Rules, new(valueOf(f.settings.Granted))
		}
		th, err = p.update(ctx, th, f.settings)
		own := thread.Patch{Rules: append([]thread.Rule{}, th.Rules...), Granted: &th.Granted}
		return p.Report(own, err, func() { p.showRules(th) })
	})
}

func (p program) showRules(th thread.Thread) {
	entries := follow.Entries(th.Rules, th.Granted)
	for i, entry := range entries {
		p.Print(entry.Line(fmt.Sprintf("%2d. ", i+1)))
	}
	if len(entries) == 0 {
		p.Notef(tty.Plain, "This thread has no rules or grants of its own.")
	}
	if th.Posture == thread.FullAccess {
		p.Notef(tty.Yellow, "It has full access, so a call needs no rule to run.")
	}
}

// without removes the rules and grants with these numbers or texts.
func without(th thread.Thread, removals []string) (thread.Thread, error) {
	entries := follow.Entries(th.Rules, th.Granted)
	removed := make([]bool, len(entries))
	for _, removal := range removals {
		matches := 0
		for i, entry := range entries {
			if removal == strconv.Itoa(i+1) || removal == entry.Text {
				removed[i] = true
				matches++
			}
		}
		if matches != 1 {
			return th, fmt.Errorf("%q names %d rules or grants, and must name one", removal, matches)
		}
	}
	next := 0
	isRemoved := func() bool { next++; return removed[next-1] }
	// The rules must not become nil, which a patch ignores.
	th.Rules = slices.DeleteFunc(append([]thread.Rule{}, th.Rules...), func(thread.Rule) bool { return isRemoved() })
	for _, names := range []*[]string{&th.Granted.Env, &th.Granted.Paths, &th.Granted.Hosts} {
		*names = slices.DeleteFunc(*names, func(string) bool { return isRemoved() })
	}
	return th, nil
}
