package eval

import (
	"github.com/holdfast-runtime/holdfast/internal/base/lists"
	"github.com/holdfast-runtime/holdfast/thread"
)

// Outcome is how a run went.
type Outcome string

// The outcomes. [Broken] is a run that says nothing of the agent's skill, as when its provider refuses the key.
// [Skipped] is one that an interrupt or the limit on cost came before.
const (
	Passed  Outcome = "passed"
	Failed  Outcome = "failed"
	Broken  Outcome = "error"
	Skipped Outcome = "skipped"
)

// Run is one attempt at a task.
type Run struct {
	Task string `json:"task"`
	// Attempt counts from 1.
	Attempt int     `json:"attempt"`
	Outcome Outcome `json:"outcome"`
	// Reason says why it did not pass, and CheckOutput is the end of what the check printed.
	Reason      string    `json:"reason,omitempty"`
	CheckOutput string    `json:"check_output,omitempty"`
	ThreadID    thread.ID `json:"thread_id,omitempty"`
	Provider    string    `json:"provider,omitempty"`
	Model       string    `json:"model,omitempty"`
	// Workspace is set if the copy is kept.
	Workspace string `json:"workspace,omitempty"`
	Spent
}

// Spent is what runs have taken.
type Spent struct {
	// Approvals counts the calls that needed one, and Denied those of them that did not get it.
	Approvals int `json:"approvals"`
	Denied    int `json:"denied"`
	Questions int `json:"questions"`
	// Seconds is the agent's time, without the check's.
	Seconds float64           `json:"seconds"`
	Usage   thread.TurnTotals `json:"usage"`
}

// Tally sums runs. It leaves out those that were skipped, but for what they spent.
type Tally struct {
	Task   string `json:"task,omitempty"`
	Runs   int    `json:"runs"`
	Passed int    `json:"passed"`
	Errors int    `json:"errors"`
	Spent
}

// Report is the result of an evaluation.
type Report struct {
	Total Tally   `json:"total"`
	Tasks []Tally `json:"tasks"`
	Runs  []Run   `json:"runs"`
}

func summarize(tasks []*Task, runs []Run) Report {
	return Report{Total: tally("", runs), Runs: runs, Tasks: lists.Map(tasks, func(t *Task) Tally {
		return tally(t.Name, lists.Filter(runs, func(run Run) bool { return run.Task == t.Name }))
	})}
}

func tally(task string, runs []Run) Tally {
	count := func(outcome Outcome) int {
		return len(lists.Filter(runs, func(run Run) bool { return run.Outcome == outcome }))
	}
	t := Tally{Task: task, Runs: len(runs) - count(Skipped), Passed: count(Passed), Errors: count(Broken)}
	sum := &t.Usage
	sum.CostComplete = true
	for _, run := range runs {
		t.Approvals += run.Approvals
		t.Denied += run.Denied
		t.Questions += run.Questions
		t.Seconds += run.Seconds
		u := run.Usage
		sum.InputTokens += u.InputTokens
		sum.OutputTokens += u.OutputTokens
		sum.CachedTokens += u.CachedTokens
		sum.CacheWriteTokens += u.CacheWriteTokens
		sum.ReasoningTokens += u.ReasoningTokens
		sum.CostUSD += u.CostUSD
		sum.ModelCalls += u.ModelCalls
		sum.UnknownUsageCalls += u.UnknownUsageCalls
		sum.CostComplete = sum.CostComplete && (u.CostComplete || u.ModelCalls == 0)
		sum.UnpricedReasons = lists.Union(sum.UnpricedReasons, u.UnpricedReasons)
	}
	return t
}
