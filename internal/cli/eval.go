package cli

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/holdfast-runtime/holdfast/internal/app"
	"github.com/holdfast-runtime/holdfast/internal/base/lists"
	"github.com/holdfast-runtime/holdfast/internal/base/text"
	"github.com/holdfast-runtime/holdfast/internal/cli/command"
	"github.com/holdfast-runtime/holdfast/internal/cli/eval"
	"github.com/holdfast-runtime/holdfast/internal/config/datadir"
	"github.com/holdfast-runtime/holdfast/internal/tui/follow"
	"github.com/holdfast-runtime/holdfast/internal/tui/tty"
	"github.com/holdfast-runtime/holdfast/internal/workspace"
	"github.com/holdfast-runtime/holdfast/internal/workspace/environ"
	"github.com/holdfast-runtime/holdfast/internal/workspace/fspath"
	"github.com/holdfast-runtime/holdfast/internal/workspace/sandbox"
	"github.com/holdfast-runtime/holdfast/thread"
)

const (
	defaultRunTime     = 10 * time.Minute
	maxRepeat, maxJobs = 1000, 64
)

type evalFlags struct {
	eval.Evaluation
	turn         *turnFlags
	only         []string
	copyTo       string
	verify, keep bool
}

func (p program) eval() *cobra.Command {
	c := p.Declare("eval [FOLDER]", "Measure an agent on a folder of tasks")
	c.Long = `Give each task in a folder to an agent, in a fresh copy of its repository, and run
its check. Print passes, tokens, cost and approvals. With no folder, it takes the
ten tasks that come with holdfast. A run has 10 minutes and no network by default.

Exit codes: 0 all passed, 1 some did not, 2 bad usage or task, 130 interrupted.`
	c.Example = `  holdfast eval --provider openai --max-total-cost 2
  holdfast eval tasks/ --repeat 3 --jobs 4 --json > report.json
  holdfast eval --agent codex --posture auto_review
  holdfast eval --copy-tasks tasks/ && holdfast eval tasks/ --verify`
	c.Takes(0, 1, "")
	f := addEvalFlags(c)
	c.JSON("the report as JSON")
	return c.Runs(func(ctx context.Context, args []string) error {
		tasks, err := f.tasks(args)
		if err != nil {
			return command.Misuse("%w", err)
		} else if f.copyTo != "" {
			return p.copyTasks(tasks, f.copyTo)
		}
		ctx, insisting := p.Interruptible(ctx, syscall.SIGTERM, syscall.SIGHUP)
		if f.Bench, err = p.openBench(ctx); err != nil {
			return err
		}
		defer f.Bench.Close()
		if err := f.Bench.Ready(ctx, tasks); err != nil {
			return command.Misuse("%w", err)
		}
		if f.Bench.Keep = f.keep; f.keep {
			defer p.Notef(tty.Dim, "The copies are in %s.", f.Bench.Dir)
		}
		if f.verify {
			return p.verifyTasks(ctx, f.Bench, tasks)
		}
		return p.evaluate(ctx, insisting, f, tasks)
	})
}

func addEvalFlags(c *command.Command) *evalFlags {
	f, flags := new(evalFlags), c.Flags()
	flags.StringArrayVar(&f.only, "task", nil, "take only the tasks whose names match this `GLOB`; may be repeated")
	flags.IntVar(&f.Repeat, "repeat", 1, "run each task `N` times")
	flags.IntVarP(&f.Jobs, "jobs", "j", 1, "have `N` runs at once")
	flags.Float64Var(&f.MaxCost, "max-total-cost", 0, "stop once all runs have spent this many `DOLLARS`")
	flags.StringVar((*string)(&f.Policy), "approve", string(eval.AllowRoutine),
		"`WHICH` approvals to give: routine (edits in the copy, sandboxed commands), none or all")
	flags.BoolVar(&f.keep, "keep", false, "keep the copies that the agent worked in")
	flags.BoolVar(&f.verify, "verify", false, "run no agent: see that each check fails, and passes with its solution")
	flags.StringVar(&f.copyTo, "copy-tasks", "", "run nothing: write the tasks into this `DIR`")
	policies := []string{string(eval.AllowRoutine), string(eval.AllowNone), string(eval.AllowAll)}
	c.Complete("approve", cobra.FixedCompletions(policies, onlyTheseWords))
	c.Refuse("--approve must be routine, none or all", func() bool {
		return !slices.Contains(policies, string(f.Policy))
	})
	c.Refuse(fmt.Sprintf("--repeat must be from 1 to %d, and --jobs from 1 to %d", maxRepeat, maxJobs), func() bool {
		return min(f.Repeat, f.Jobs) < 1 || f.Repeat > maxRepeat || f.Jobs > maxJobs
	})
	c.Refuse("--max-total-cost must be a number above zero", func() bool {
		return flags.Changed("max-total-cost") && !(f.MaxCost > 0 && f.MaxCost < 1e9)
	})
	c.OneOf("verify", "copy-tasks")
	c.OneOf("verify", "json")
	f.turn = addTurnFlags(c)
	refuseFlags(c, "eval does not take", append([]string{"worktree", "until", "on-limit"}, promptFlags...)...)
	return f
}

func (f *evalFlags) tasks(args []string) ([]*eval.Task, error) {
	load := eval.BuiltIn
	if len(args) > 0 {
		load = func() ([]*eval.Task, error) { return eval.Load(command.Absolute(args[0])) }
	}
	all, err := load()
	if err != nil || f.only == nil {
		return all, err
	}
	var chosen []*eval.Task
	for _, glob := range f.only {
		more := lists.Filter(all, func(t *eval.Task) bool { ok, _ := path.Match(glob, t.Name); return ok })
		if chosen = append(chosen, more...); len(more) == 0 {
			names := lists.Map(all, func(t *eval.Task) string { return t.Name })
			return nil, fmt.Errorf("--task %q matches none of %.1000s", glob, strings.Join(names, ", "))
		}
	}
	return lists.Filter(all, func(t *eval.Task) bool { return slices.Contains(chosen, t) }), nil
}

func (p program) copyTasks(tasks []*eval.Task, dir string) error {
	for _, task := range tasks {
		if err := task.CopyTo(dir); err != nil {
			return err
		}
	}
	return p.Confirm(struct{}{}, nil, "Wrote %s into %s.", text.Count(len(tasks), "task"), dir)
}

// openBench keeps the copies in the home directory, where one run's commands cannot read another's. Checks are held
// to what a thread's commands are.
func (p program) openBench(ctx context.Context) (*eval.Bench, error) {
	routes, err := command.LoadRoutes("")
	if err != nil {
		return nil, err
	}
	defer routes.Close()
	cfg := routes.Config()
	own := environ.Only(os.Environ(), append(routes.KeyVariables(), app.TokenVariable, app.DatabaseVariable))
	barred := func(entry string) bool { return slices.Contains(own, entry) }
	env, _ := environ.NewKeeper(datadir.Secrets{}, os.Environ(), barred).Load(nil) // Only stored ones can fail.
	data, _, err := p.DataDir()
	if err != nil {
		return nil, err
	}
	cache, _ := os.UserCacheDir()
	return eval.Open(ctx, filepath.Join(cmp.Or(cache, os.TempDir()), "holdfast-eval"), workspace.Config{
		Env: env.Open, Sandbox: cfg.Sandbox,
		Options: sandbox.Options{Private: []string{string(data), fspath.Real(cfg.Path)}, Writable: cfg.SandboxWritable},
	})
}

func (p program) verifyTasks(ctx context.Context, bench *eval.Bench, tasks []*eval.Task) (result error) {
	for _, task := range tasks {
		switch err := bench.Verify(ctx, task); {
		case ctx.Err() != nil:
			return ctx.Err()
		case err != nil:
			result = command.Failed
			p.Print(tty.Red.Line("bad  ").And(tty.Plain, "%s: %v", task.Name, err))
		default:
			p.Print(tty.Green.Line("ok   ").And(tty.Plain, "%s", task.Name))
		}
	}
	return result
}

func (p program) evaluate(ctx, insisting context.Context, f *evalFlags, tasks []*eval.Task) error {
	f.Settings, f.Budget, f.MaxTime = f.turn.settings, f.turn.prompt.Budget, defaultRunTime
	if err := p.settleHere(ctx, &f.Settings); err != nil {
		return err
	}
	// The config's posture is not taken, so that two people's reports compare.
	if f.Settings.Mode == nil || *f.Settings.Mode != thread.ModeYolo {
		f.Settings.Posture = cmp.Or(f.Settings.Posture, new(thread.Ask))
	}
	if f.Settings.Network == nil && f.Settings.Agent == nil {
		f.Settings.Network = thread.Network{}
	}
	if seconds := f.Budget.MaxSeconds; seconds != nil {
		f.MaxTime = time.Duration(*seconds * float64(time.Second))
	}
	f.Client, f.Done = p.API, p.noteRun
	p.Notef(tty.Dim, "Starting %s. Each is a thread, which is archived as it ends.",
		text.Count(len(tasks)*f.Repeat, "run"))
	report, err := f.Run(ctx, insisting, tasks)
	if err == nil || report.Total.Runs > 0 {
		_ = p.Report(report, nil, func() { p.showEvaluation(report) })
	}
	if err = cmp.Or(err, ctx.Err()); err == nil && report.Total.Passed < len(report.Runs) {
		return command.Failed
	}
	return err
}

func (p program) noteRun(run eval.Run) {
	style := tty.Red
	if run.Outcome == eval.Passed {
		style = tty.Green
	}
	p.Note(style.Line("%-7s", run.Outcome).And(tty.Plain, "%s", follow.OneLine(run.Task)).
		And(tty.Dim, "  %s  %s", run.ThreadID, follow.OneLine(run.Reason)))
}

func (p program) showEvaluation(report eval.Report) {
	table := tty.Table{Align: append([]tty.Alignment{tty.Left}, slices.Repeat([]tty.Alignment{tty.Right}, 9)...)}
	table.AddText(tty.Bold, "TASK", "PASSED", "CALLS", "INPUT", "CACHED", "OUTPUT", "COST",
		"APPROVALS", "DENIED", "TIME")
	add := func(style tty.Style, name string, t eval.Tally) {
		u := t.Usage
		spent := thread.UsageTotals{
			InputTokens: u.InputTokens + u.CacheWriteTokens, CachedTokens: u.CachedTokens, OutputTokens: u.OutputTokens,
			CostUSD: u.CostUSD, CostComplete: u.CostComplete,
			ModelCalls: u.ModelCalls, UnknownUsageCalls: u.UnknownUsageCalls,
		}
		tokens := tokenCounts(spent, grouped, "unknown")
		table.AddText(style, follow.OneLine(name), fmt.Sprintf("%d/%d", t.Passed, t.Runs), grouped(u.ModelCalls),
			tokens[0], tokens[1], tokens[3], costCell(spent), fmt.Sprint(t.Approvals), fmt.Sprint(t.Denied),
			fmt.Sprintf("%.0fs", t.Seconds))
	}
	for _, task := range report.Tasks {
		add(tty.Plain, task.Task, task)
	}
	add(tty.Bold, "total", report.Total)
	p.Print(table.Lines()...)
	if count := report.Total.Errors; count > 0 {
		p.Warn("%s ended in an error, which says nothing of the agent's skill.", text.Count(count, "run"))
	}
	if count := len(report.Runs) - report.Total.Runs; count > 0 {
		p.Warn("the interrupt or the limit on cost left out %s.", text.Count(count, "run"))
	}
}
