package handoff

import (
	"encoding/json"
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/holdfast-runtime/holdfast/internal/base/lists"
	"github.com/holdfast-runtime/holdfast/internal/decide/policy"
	"github.com/holdfast-runtime/holdfast/internal/model"
	"github.com/holdfast-runtime/holdfast/internal/tool"
	"github.com/holdfast-runtime/holdfast/thread"
)

const (
	maxTodos     = 100
	maxTodoChars = 500

	todoSchema = `{"type":"object","properties":{"items":{"type":"array","items":{"type":"object","properties":{` +
		`"text":{"type":"string"},"status":{"type":"string","enum":["pending","in_progress","completed"]}},` +
		`"required":["text","status"]}}},"required":["items"]}`
)

type todoInput struct {
	Items []thread.Todo `json:"items"`
}

// Todo hands the model's plan to whoever watches, and to the model itself after a compaction.
func Todo() tool.Tool {
	todo := Define(model.ToolSpec{
		Name: "todo", Schema: json.RawMessage(todoSchema),
		Description: "Replace your to-do list, which the user sees. Use it for work of three steps or more. " +
			"Keep one item in_progress, and update the list as each is done, along with your other calls.",
	}, policy.Consult, func(in todoInput) string { return "To do: " + in.progress() }, todoInput.plan)
	todo.Yields = true
	return todo
}

func (in todoInput) progress() string {
	if len(in.Items) == 0 {
		return "nothing"
	}
	done := lists.Filter(in.Items, func(todo thread.Todo) bool { return todo.Status == thread.TodoCompleted })
	return fmt.Sprintf("%d of %d done", len(done), len(in.Items))
}

func (in todoInput) plan() (tool.Result, error) {
	const unchanged = "the list was left as it is: "
	if len(in.Items) > maxTodos {
		return tool.Result{}, fmt.Errorf(unchanged+"it may have %d items, not %d", maxTodos, len(in.Items))
	}
	list := make([]thread.Todo, len(in.Items))
	for i, todo := range in.Items {
		switch todo.Text = strings.Join(strings.Fields(todo.Text), " "); {
		case todo.Text == "" || utf8.RuneCountInString(todo.Text) > maxTodoChars:
			return tool.Result{}, fmt.Errorf(unchanged+"items[%d].text must be 1 to %d characters", i, maxTodoChars)
		case todo.Status != thread.TodoPending && todo.Status != thread.TodoInProgress &&
			todo.Status != thread.TodoCompleted:
			return tool.Result{}, fmt.Errorf(unchanged+"items[%d].status must be pending, in_progress or completed", i)
		}
		list[i] = todo
	}
	return tool.Result{Output: "Saved.", Todos: list}, nil
}
