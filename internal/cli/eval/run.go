package eval

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/holdfast-runtime/holdfast/client"
	"github.com/holdfast-runtime/holdfast/internal/workspace/fspath"
	"github.com/holdfast-runtime/holdfast/thread"
)

// Evaluation gives tasks to a daemon's agent.
type Evaluation struct {
	Bench  *Bench
	Client *client.Client
	// Settings are those of each run's thread, and Budget that of its turn.
	Settings thread.Patch
	Budget   thread.Budget
	Policy   Policy
	// Repeat is the number of runs of each task, and Jobs that of runs at once.
	Repeat, Jobs int
	// MaxTime bounds a run by the clock, also while it waits. MaxCost, if set, is for all runs together.
	MaxTime time.Duration
	MaxCost float64
	// Done is told of each run as it ends, one at a time.
	Done func(Run)

	mu    sync.Mutex
	spent float64
}

// Run goes through the tasks as often as asked. The end of ctx stops the runs, and that of insisting leaves them. An
// error is a refusal that every run would meet.
func (e *Evaluation) Run(ctx, insisting context.Context, tasks []*Task) (Report, error) {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(e.Jobs)
	runs := make([]Run, len(tasks)*e.Repeat)
	for i := range runs {
		task, run := tasks[i%len(tasks)], &runs[i]
		*run = Run{Task: task.Name, Attempt: i/len(tasks) + 1, Outcome: Skipped}
		group.Go(func() error {
			budget, ok := e.allowance()
			if !ok || ctx.Err() != nil {
				return nil
			}
			err := e.attempt(ctx, insisting, task, budget, run)
			e.mu.Lock()
			defer e.mu.Unlock()
			if e.spent += run.Usage.CostUSD; err == nil && run.Outcome != Skipped {
				e.Done(*run)
			}
			return err
		})
	}
	err := group.Wait()
	return summarize(tasks, runs), err
}

// allowance returns a run's budget, unless all is spent. The daemon holds a turn to it even if this process is killed.
func (e *Evaluation) allowance() (_ thread.Budget, ok bool) {
	e.mu.Lock()
	defer e.mu.Unlock()
	budget, left := e.Budget, e.MaxCost-e.spent
	budget.OnLimit, budget.MaxSeconds = thread.OnLimitFail, new(e.MaxTime.Seconds())
	if e.MaxCost > 0 {
		budget.MaxCostUSD = new(min(left, *cmp.Or(budget.MaxCostUSD, &left)))
	}
	return budget, e.MaxCost == 0 || left > 0
}

func (e *Evaluation) attempt(ctx, insisting context.Context, task *Task, budget thread.Budget, run *Run) error {
	a, err := e.Bench.begin(ctx, task, strconv.Itoa(run.Attempt))
	defer a.end()
	if e.Bench.Keep {
		run.Workspace = a.dir
	}
	var turn thread.Turn
	if err == nil {
		// An interrupt lets these calls end, or a turn could start that nobody stops.
		if turn, err = e.start(insisting, a, budget); err != nil {
			return err
		}
		turn, err = e.supervise(ctx, insisting, turn, run)
	}
	var v verdict
	if err == nil && ctx.Err() == nil {
		v, err = a.judge(ctx)
	}
	switch run.CheckOutput = v.output; {
	case ctx.Err() != nil:
	case err != nil:
		run.Outcome, run.Reason = Broken, err.Error()
	case v.failure == "":
		run.Outcome = Passed
	case slices.Contains(outages, turn.ErrorCode):
		run.Outcome, run.Reason = Broken, turn.Error
	case run.Reason != "" || turn.Error != "":
		run.Outcome, run.Reason = Failed, cmp.Or(run.Reason, turn.Error)+"; "+v.failure
	default:
		run.Outcome, run.Reason = Failed, v.failure
	}
	return nil
}

// outages are the ends of a turn that are not the agent's doing.
var outages = []thread.Code{
	thread.CodeModel, thread.CodeQuota, thread.CodeNoRoute, thread.CodeAgent, thread.CodeRestart, thread.CodeInternal,
	thread.CodeNoWorkspace,
}

func (e *Evaluation) start(ctx context.Context, a *attempt, budget thread.Budget) (thread.Turn, error) {
	settings := e.Settings
	settings.Workspace, settings.Title = &a.dir, new("eval: "+a.Name)
	// An external agent would obey no such rule, and would be put in a mode in which it asks about everything.
	if settings.Agent == nil {
		for _, dir := range []string{a.Dir, a.Repository} {
			if dir = fspath.Real(dir); dir != "" && !fspath.Within(dir, a.dir) {
				settings.Rules = append(settings.Rules, thread.Rule{Effect: thread.EffectDeny, Path: dir + "/**"})
			}
		}
	}
	th, err := e.Client.CreateThread(ctx, thread.Draft{Patch: settings})
	if err != nil {
		return thread.Turn{}, err
	}
	started, err := e.Client.StartTurn(ctx, th.ID, thread.Prompt{Prompt: a.Prompt, Budget: budget})
	if err != nil {
		_ = e.Client.DeleteThread(ctx, th.ID) // The refusal is what matters.
		return thread.Turn{}, fmt.Errorf("the task %s cannot start: %w", a.Name, err)
	}
	return started.Turn, nil
}
