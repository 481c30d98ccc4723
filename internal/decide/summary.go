package decide

import (
	"cmp"

	"github.com/holdfast-runtime/holdfast/thread"
)

// Summary is the thread as a list shows it.
func (th *Thread) Summary() thread.Summary {
	return thread.Summary{
		ID: th.ID, Owner: th.Owner, Title: cmp.Or(th.Title, th.Topic), Preview: th.Preview, Agent: th.Agent,
		Model: th.Model, Mode: th.Mode, Workspace: th.Workspace, Archived: th.Archived, ForkedFrom: th.ForkedFrom,
		CreatedAt: th.CreatedAt, UpdatedAt: th.UpdatedAt, LatestTurnID: th.LatestTurnID,
		LatestTurnStatus: th.LatestStatus, ParentThreadID: th.ParentThreadID,
	}
}

// Summary is the turn as a list shows it, given its latest call's summary and its to-do list.
func (t *Turn) Summary(step string, todos []thread.Todo) *thread.TurnSummary {
	summary := &thread.TurnSummary{
		Phase: t.Phase, StartedAt: t.StartedAt, EndedAt: t.EndedAt, Error: summarize(t.Error), ScheduleID: t.ScheduleID,
		TreeTotals: cmp.Or(t.TreeTotals, t.Bill.tree().TurnTotals()), Step: step, TodosTotal: len(todos),
	}
	var begun, pending string
	for _, todo := range todos {
		switch todo.Status {
		case thread.TodoCompleted:
			summary.TodosDone++
		case thread.TodoInProgress:
			begun = cmp.Or(begun, todo.Text)
		case thread.TodoPending:
			pending = cmp.Or(pending, todo.Text)
		}
	}
	summary.Todo = summarize(cmp.Or(begun, pending))
	return summary
}
