package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/holdfast-runtime/holdfast/client"
	"github.com/holdfast-runtime/holdfast/internal/base/cron"
	"github.com/holdfast-runtime/holdfast/internal/cli/command"
	"github.com/holdfast-runtime/holdfast/internal/tui/follow"
	"github.com/holdfast-runtime/holdfast/internal/tui/tty"
	"github.com/holdfast-runtime/holdfast/thread"
)

// The commands that make, show, run and delete schedules.

const scheduleTag = "sch_"

func (p program) schedule() *cobra.Command {
	c := p.Declare("schedule", "Give an agent a task again and again")
	c.Long = `Give an agent a task at set times, or at an interval. Ticks fire while the daemon
runs, and those that it missed give one late turn at its next start.`
	c.Example = `  holdfast schedule add --cron "0 9 * * mon-fri" "triage the new issues"
  holdfast schedule list`
	c.AddCommand(p.addSchedule(), p.listSchedules(), p.showSchedule(),
		p.pauseSchedules("pause", "Stop schedules' ticks until they are resumed", true),
		p.pauseSchedules("resume", "Let paused schedules go on, from their next tick", false),
		p.runSchedule(), p.removeSchedules())
	return c.RunsAlone(func(context.Context, []string) error { return c.Help() })
}

func (p program) addSchedule() *cobra.Command {
	c := p.Declare("add PROMPT|-", "Make a schedule, and print its id")
	c.Long = `Make a schedule, and print its id. Each turn gets a new thread in this directory,
with your environment, unless --thread names one for them all. A turn that needs
an approval waits in the inbox, and ticks are skipped until it has ended.`
	c.Example = `  holdfast schedule add --cron "0 9 * * mon-fri" "triage the new issues"
  holdfast schedule add --every 30m --thread k3x "look at CI again"
  holdfast schedule add --cron @daily --posture auto_review --max-cost 1 - < task.md`
	c.Takes(1, command.Many, `a prompt, or "-" to read one from stdin`)
	c.ValidArgsFunction = cobra.NoFileCompletions
	flags := c.Flags()
	draft := thread.SchedulePatch{
		Cron:     flags.String("cron", "", "fire at the times of this crontab `LINE`: minute hour day month weekday"),
		Every:    flags.String("every", "", "fire at this `INTERVAL`, such as 90s, 15m or 24h"),
		Timezone: flags.String("timezone", "", "read --cron in this `ZONE`, such as Europe/Berlin (default yours)"),
		Paused:   flags.Bool("paused", false, "make it paused"),
	}
	in := flags.String("thread", "", "start every turn in the thread with this `ID`")
	c.Complete("thread", p.completer(command.Many, lookUpThreads))
	f := addTurnFlags(c)
	refuseFlags(c, "a schedule takes no", promptFlags...)
	c.Refuse("choose one of --cron and --every", func() bool { return (*draft.Cron == "") == (*draft.Every == "") })
	c.JSON("the schedule as JSON")
	return c.Runs(func(ctx context.Context, args []string) error {
		prompt, err := readPrompt(args)
		if err != nil {
			return err
		}
		draft.Prompt, draft.Budget, f.settings.Until = &prompt, &f.prompt.Budget, f.prompt.Until
		if *draft.Timezone = cmp.Or(*draft.Timezone, usersZone()); *draft.Timezone == "" && *draft.Cron != "" {
			return command.Misuse("your time zone has no name that can be found: give one, as in --timezone Asia/Tokyo")
		}
		if err := p.placeSchedule(ctx, &draft, *in, f.settings); err != nil {
			return err
		}
		s, err := p.API.CreateSchedule(ctx, draft)
		return p.Report(s, p.advise(err, ""), func() {
			p.Printf("%s", s.ID)
			p.Notef(tty.Dim, "%s To try it now: %s", nextTick(s), p.Hint("schedule run %s", s.ID))
		})
	})
}

// placeSchedule connects, and says where the turns are: in a thread, or else in this directory.
func (p program) placeSchedule(ctx context.Context, draft *thread.SchedulePatch, typed string, settings thread.Patch,
) error {
	if typed != "" && !reflect.ValueOf(settings).IsZero() {
		return command.Misuse("with --thread each turn has that thread's settings: leave out the flags that set them")
	} else if typed != "" {
		th, err := p.findThread(ctx, typed)
		draft.ThreadID = &th.ID
		return err
	}
	draft.Settings = &settings
	return p.settleHere(ctx, &settings)
}

// usersZone returns the IANA name of the zone that date(1) would use, or "" if it has none.
func usersZone() string {
	name, set := os.LookupEnv("TZ")
	if name = strings.TrimPrefix(name, ":"); !set {
		name = "/etc/localtime"
	}
	if _, err := os.Stat(name); name == "" || name == "UTC0" || !set && errors.Is(err, fs.ErrNotExist) {
		return "UTC"
	}
	if target, err := os.Readlink(name); err == nil && name[0] == '/' && !strings.Contains(name, "zoneinfo/") {
		name = target
	} else if name == "/etc/localtime" {
		// It is a copy, as in many containers.
		data, _ := os.ReadFile("/etc/timezone")
		name = strings.TrimSpace(string(data))
	}
	if _, rest, found := strings.Cut(name, "zoneinfo/"); found {
		name = strings.TrimPrefix(rest, "posix/")
	}
	if _, err := cron.Zone(name); err != nil {
		return ""
	}
	return name
}

// clockOf shows a time as the schedule's own clocks do.
func clockOf(s thread.Schedule, at time.Time) string {
	zone, _ := cron.Zone(s.Timezone)
	return at.In(cmp.Or(zone, time.UTC)).Format("Mon 2006-01-02 15:04:05 MST")
}

func nextTick(s thread.Schedule) string {
	if s.Paused {
		return "It is paused."
	}
	return "Its next tick is on " + clockOf(s, s.NextAt) + "."
}

func timesOf(s thread.Schedule) string {
	if s.Cron == "" {
		return "every " + s.Every
	}
	return follow.OneLine(s.Cron) + " (" + s.Timezone + ")"
}

// lastOf is what came of the latest tick.
func lastOf(s thread.Schedule) tty.Line {
	if len(s.Ticks) == 0 {
		return tty.Dim.Text("none")
	}
	return outcomeOf(s.Ticks[len(s.Ticks)-1])
}

func outcomeOf(tick thread.Tick) tty.Line {
	switch {
	case tick.Outcome == thread.TickStarted:
		return tty.Dim.Text(string(tick.Outcome))
	case tick.Count > 1:
		return tty.Yellow.Line("%s %d", tick.Outcome, tick.Count)
	}
	return tty.Yellow.Text(string(tick.Outcome))
}

func (p program) listSchedules() *cobra.Command {
	c := p.Declare("list", "List the schedules, oldest first")
	c.Long = `List the schedules, oldest first. In a pipe, each line has a schedule's id, times,
next tick or "paused", last outcome and prompt, with tabs between.`
	c.Example = `  holdfast schedule list
  holdfast schedule list | cut -f1 | xargs holdfast schedule pause`
	c.JSON("the schedules as JSON")
	return c.Calls(func(ctx context.Context, _ []string) error {
		all, err := first(p.API.Schedules(ctx), command.Many)
		return p.Report(all, err, func() { p.printSchedules(all) })
	})
}

func (p program) printSchedules(all []thread.Schedule) {
	if len(all) == 0 {
		p.Notef(tty.Plain, "There are no schedules. To make one: %s", p.Hint("schedule add --every 1h PROMPT"))
		return
	}
	var table tty.Table
	table.AddText(tty.Bold, "SCHEDULE", "TIMES", "NEXT", "LAST", "PROMPT")
	ownZone := " (" + usersZone() + ")"
	for _, s := range all {
		next, exact := s.NextAt.Local().Format("Jan 02 15:04"), s.NextAt.UTC().Format(time.RFC3339)
		if s.Paused {
			next, exact = "paused", "paused"
		}
		if !p.Live() {
			p.Printf("%s\t%s\t%s\t%s\t%s", s.ID, timesOf(s), exact, lastOf(s), about(s.Prompt))
			continue
		}
		table.Add(tty.Plain.Text(string(s.ID)), tty.Plain.Text(strings.TrimSuffix(timesOf(s), ownZone)),
			tty.Dim.Text(next), lastOf(s), tty.Plain.Text(about(s.Prompt)))
	}
	if p.Live() {
		for _, row := range table.Lines() {
			p.Print(row.Fit(p.Columns()))
		}
	}
	for _, s := range all {
		if n := len(s.Ticks); n > 0 && s.Ticks[n-1].Reason != "" {
			p.Notef(tty.Yellow, "%s skipped its last tick: %s", s.ID, s.Ticks[n-1].Reason)
		}
	}
}

func (p program) showSchedule() *cobra.Command {
	c := p.Declare("show SCHEDULE", "Print a schedule and what came of its latest ticks")
	c.Example = `  holdfast schedule show f7q
  holdfast schedule show f7q --json | jq .ticks`
	c.Takes(1, 1, "a schedule's id")
	c.JSON("the schedule as JSON")
	return p.onSchedules(c, 1, func(ctx context.Context, id thread.ScheduleID) error {
		s, err := p.API.Schedule(ctx, id)
		return p.Report(s, err, func() { p.printSchedule(s) })
	})
}

func (p program) printSchedule(s thread.Schedule) {
	where := "in thread " + string(s.ThreadID)
	if s.Settings != nil {
		where = "in a new thread in " + valueOf(s.Settings.Workspace)
	}
	p.Print(tty.Bold.Text(string(s.ID)).And(tty.Plain, "  %s, %s", timesOf(s), where),
		tty.Dim.Line("%s Turns started: %d. Ticks skipped: %d.", nextTick(s), s.StartedCount, s.SkippedCount),
		tty.Plain.Line("\n%s", strings.TrimSpace(s.Prompt)))
	var table tty.Table
	for _, tick := range s.Ticks {
		table.Add(tty.Dim.Text(clockOf(s, tick.At)), outcomeOf(tick),
			tty.Plain.Text(cmp.Or(tick.Reason, string(tick.ThreadID))))
	}
	if len(s.Ticks) > 0 {
		p.Print(append([]tty.Line{nil}, table.Lines()...)...)
	}
}

func (p program) pauseSchedules(verb, short string, paused bool) *cobra.Command {
	c := p.Declare(verb+" SCHEDULE...", short)
	c.Example = fmt.Sprintf(
		"  holdfast schedule %s f7q\n  holdfast schedule list | cut -f1 | xargs holdfast schedule %[1]s", verb)
	c.Takes(1, command.Many, "the id of each schedule")
	c.JSON("each schedule as JSON")
	return p.onSchedules(c, command.Many, func(ctx context.Context, id thread.ScheduleID) error {
		s, err := p.API.UpdateSchedule(ctx, id, thread.SchedulePatch{Paused: &paused})
		return p.Confirm(s, err, "%s: %s", id, nextTick(s))
	})
}

func (p program) runSchedule() *cobra.Command {
	c := p.Declare("run SCHEDULE", "Start a schedule's turn now, and print its thread's id")
	c.Long = "Start a schedule's turn now, also if it is paused, and print its thread's id.\nThe next tick stays " +
		"where it is."
	c.Example = `  holdfast schedule run f7q
  holdfast attach "$(holdfast schedule run f7q)"`
	c.Takes(1, 1, "a schedule's id")
	c.JSON("the thread and the turn as JSON")
	return p.onSchedules(c, 1, func(ctx context.Context, id thread.ScheduleID) error {
		started, err := p.API.RunSchedule(ctx, id)
		return p.Report(started, err, func() {
			p.Printf("%s", started.Thread.ID)
			p.Notef(tty.Dim, "The turn runs in the background. To follow it: %s",
				p.Hint("attach %s", started.Thread.ID))
		})
	})
}

func (p program) removeSchedules() *cobra.Command {
	c := p.Declare("rm SCHEDULE...", "Delete schedules, and keep their threads")
	c.Example = `  holdfast schedule rm f7q
  holdfast schedule list | cut -f1 | xargs holdfast schedule rm`
	c.Takes(1, command.Many, "the id of each schedule to delete")
	c.JSON("nothing, as the route does")
	return p.onSchedules(c, command.Many, func(ctx context.Context, id thread.ScheduleID) error {
		err := p.API.DeleteSchedule(ctx, id)
		if err == nil && !p.AsJSON {
			p.Printf("Deleted %s.", id)
		}
		return err
	})
}

// onSchedules ends the declaration of a command whose arguments are schedules. It finds them all before it acts.
func (p program) onSchedules(c *command.Command, most int, do func(context.Context, thread.ScheduleID) error,
) *cobra.Command {
	c.ValidArgsFunction = p.completer(most, lookUpSchedules)
	return c.Calls(func(ctx context.Context, args []string) error {
		var ids []thread.ScheduleID
		for _, typed := range args {
			if id, err := p.findSchedule(ctx, typed); err != nil {
				return err
			} else if !slices.Contains(ids, id) {
				ids = append(ids, id)
			}
		}
		for _, id := range ids {
			if err := do(ctx, id); err != nil {
				return err
			}
		}
		return nil
	})
}

// findSchedule takes an id, or the start of just one. A damaged schedule is found, so that it can be deleted.
func (p program) findSchedule(ctx context.Context, typed string) (thread.ScheduleID, error) {
	if _, err := p.API.Schedule(ctx, thread.ScheduleID(typed)); err == nil || thread.CodeOf(err) == thread.CodeDamaged {
		return thread.ScheduleID(typed), nil
	}
	found, err := lookUpSchedules(ctx, p.API, typed)
	found = slices.DeleteFunc(found, func(c candidate) bool {
		return !slices.ContainsFunc(readings(typed, scheduleTag), func(start string) bool {
			return strings.HasPrefix(c.id, start)
		})
	})
	switch {
	case err != nil:
		return "", err
	case len(found) == 0:
		return "", thread.Errorf(thread.CodeNotFound, "no schedule's id starts with %q: see %s", typed,
			p.Hint("schedule list"))
	case len(found) > 1:
		return "", ambiguous(typed, "schedule", found)
	}
	return thread.ScheduleID(found[0].id), nil
}

func lookUpSchedules(ctx context.Context, api *client.Client, _ string) (found []candidate, _ error) {
	all, err := first(api.Schedules(ctx), command.Many)
	for _, s := range all {
		found = append(found, candidate{string(s.ID), about(s.Prompt)})
	}
	return found, err
}
