package editor

import (
	acp "github.com/coder/acp-go-sdk"

	"github.com/holdfast-runtime/holdfast/thread"
)

// showPlan gives the editor a to-do list, which replaces the one that it shows. ACP has the same states.
func (v *view) showPlan(list []thread.Todo) {
	entries := make([]acp.PlanEntry, len(list))
	for i, todo := range list {
		entries[i] = acp.PlanEntry{
			Content: todo.Text, Status: acp.PlanEntryStatus(todo.Status), Priority: acp.PlanEntryPriorityMedium,
		}
	}
	v.send(acp.UpdatePlan(entries...))
}
