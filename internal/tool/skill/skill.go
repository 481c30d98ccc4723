// Package skill has the tool with which a model loads a skill.
package skill

import (
	"context"
	"encoding/json"

	"github.com/holdfast-runtime/holdfast/internal/base/rawjson"
	"github.com/holdfast-runtime/holdfast/internal/decide/policy"
	"github.com/holdfast-runtime/holdfast/internal/decide/transcript"
	"github.com/holdfast-runtime/holdfast/internal/model"
	"github.com/holdfast-runtime/holdfast/internal/setup"
	"github.com/holdfast-runtime/holdfast/internal/tool"
	"github.com/holdfast-runtime/holdfast/thread"
)

const schema = `{"type":"object","properties":{"name":{"type":"string"}},"required":["name"],` +
	`"additionalProperties":false}`

type input struct {
	Name string `json:"name"`
}

// Tool returns the tool. The skill comes as a memo, so that it is never cleared, and outlasts a compaction.
func Tool() tool.Tool {
	spec := model.ToolSpec{
		Name: "skill", Schema: json.RawMessage(schema),
		Description: "Load the instructions of one of the skills that you were given a list of.",
	}
	return tool.Tool{
		Spec: spec, Kind: thread.KindToolCall, Access: policy.Read, Yields: true, Lists: setup.SkillsKey,
		Describe: func(raw json.RawMessage) string { return "Load the skill " + rawjson.As[input](raw).Name },
		Plan: func(_ context.Context, scope tool.Scope, raw json.RawMessage) (tool.Plan, error) {
			memo, err := scope.Setup.Load(rawjson.As[input](raw).Name)
			return tool.Plan{Action: policy.Action{Tool: spec.Name, Access: policy.Read}, Work: memo}, err
		},
		Run: func(_ context.Context, _ tool.Scope, plan tool.Plan, _ func(string)) tool.Result {
			return tool.Result{Output: "Loaded.", Memos: []transcript.Memo{plan.Work.(transcript.Memo)}}
		},
	}
}
