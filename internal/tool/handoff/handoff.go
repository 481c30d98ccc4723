// Package handoff has the tools whose calls someone else answers: a person, a client or a child agent.
package handoff

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	"github.com/holdfast-runtime/holdfast/internal/decide"
	"github.com/holdfast-runtime/holdfast/internal/decide/policy"
	"github.com/holdfast-runtime/holdfast/internal/model"
	"github.com/holdfast-runtime/holdfast/internal/tool"
	"github.com/holdfast-runtime/holdfast/thread"
)

// Define makes a tool whose input is an In, and whose result follows from that alone. Usually it is a wait.
func Define[In any](spec model.ToolSpec, access policy.Access, describe func(In) string,
	plan func(In) (tool.Result, error),
) tool.Tool {
	return defineIn(spec, access, describe, func(_ tool.Scope, in In) (tool.Result, error) { return plan(in) })
}

// defineIn is [Define] for a result that also depends on where the call runs.
func defineIn[In any](spec model.ToolSpec, access policy.Access, describe func(In) string,
	plan func(tool.Scope, In) (tool.Result, error),
) tool.Tool {
	return tool.Tool{
		Spec: spec, Kind: thread.KindToolCall, Access: access, Standalone: true,
		Describe: func(input json.RawMessage) string {
			var in In
			_ = json.Unmarshal(input, &in) // Bad input is reported when the call is planned.
			return describe(in)
		},
		Plan: func(_ context.Context, scope tool.Scope, input json.RawMessage) (tool.Plan, error) {
			var in In
			if err := json.Unmarshal(input, &in); err != nil {
				return tool.Plan{}, fmt.Errorf("the input does not fit the tool's schema: %w", err)
			}
			result, err := plan(scope, in)
			return tool.Plan{Action: policy.Action{Tool: spec.Name, Access: access}, Work: result}, err
		},
		Run: func(_ context.Context, _ tool.Scope, plan tool.Plan, _ func(string)) tool.Result {
			return plan.Work.(tool.Result)
		},
	}
}

const questionsSchema = `{"type":"object","properties":{"questions":{"type":"array","items":{"type":"object",` +
	`"properties":{"id":{"type":"string"},"header":{"type":"string","description":"One or two words."},` +
	`"question":{"type":"string"},"options":{"type":"array","items":{"type":"object","properties":{` +
	`"label":{"type":"string"},"description":{"type":"string"}},"required":["label"],"additionalProperties":false}},` +
	`"allow_free_text":{"type":"boolean"},"multi_select":{"type":"boolean"}},"required":["id","question"],` +
	`"additionalProperties":false}}},"required":["questions"],"additionalProperties":false}`

// Question asks a person.
func Question() tool.Tool {
	spec := model.ToolSpec{
		Name: "request_user_input", Schema: json.RawMessage(questionsSchema),
		Description: "Ask the user, and wait for the answers. " +
			"Use it only for a choice that is theirs and that you cannot look up.",
	}
	return Define(spec, policy.Consult, func(thread.Form) string { return "Ask the user" },
		func(asked thread.Form) (tool.Result, error) {
			return tool.Result{Wait: &decide.Wait{Kind: thread.RequestUserInput, Questions: asked}}, nil
		})
}

// Client is a tool that a client runs. The timeout is for one that has none of its own.
func Client(t thread.ClientTool, timeout time.Duration) tool.Tool {
	spec := model.ToolSpec{Name: t.ModelName(), Description: t.Description, Schema: tool.ClientSchema(t)}
	if t.TimeoutSeconds > 0 {
		timeout = max(time.Duration(t.TimeoutSeconds*float64(time.Second)), time.Millisecond)
	}
	client := Define(spec, policy.Remote, func(json.RawMessage) string { return spec.Name },
		func(input json.RawMessage) (tool.Result, error) {
			wait := decide.Wait{Kind: thread.RequestToolCall, Client: t, Arguments: input, Timeout: timeout}
			return tool.Result{Wait: &wait}, tool.CheckArguments(t, input)
		})
	plan := client.Plan
	client.Plan = func(ctx context.Context, scope tool.Scope, input json.RawMessage) (tool.Plan, error) {
		planned, err := plan(ctx, scope, input)
		if planned.Client = t; t.FromOwner {
			planned.Caution = "The thread's owner declared this tool, and runs it. It is not the back end's."
		}
		return planned, err
	}
	return client
}
