package shell

import (
	"context"
	"encoding/json"
	"fmt"
	"os"

	"github.com/holdfast-runtime/holdfast/internal/model"
	"github.com/holdfast-runtime/holdfast/internal/policy"
	"github.com/holdfast-runtime/holdfast/internal/tool"
	"github.com/holdfast-runtime/holdfast/thread"
)

const toolName = "bash"

const description = "Run a bash command in the workspace and get its output, stdout and stderr merged. " +
	"Each call is a new shell with no terminal and an empty stdin. " +
	"The call returns when the shell exits; what it starts with & lives until the turn ends, " +
	"and its later output is dropped unless redirected to a file. " +
	"Keep scratch files in $TMPDIR, which lasts for the turn. Long output is cut in the middle."

const schema = `{"type":"object","properties":{` +
	`"command":{"type":"string","description":"The command or script."},` +
	`"timeout_seconds":{"type":"integer","description":"When to kill the command. Default 120, at most 21600."},` +
	`"outside_sandbox":{"type":"boolean","description":"Ask the user to run it unconfined. Only after the sandbox stopped it."}` +
	`},"required":["command"]}`

// Tool returns the bash tool.
func (s *Shell) Tool() tool.Tool {
	return tool.Tool{
		Spec:     model.ToolSpec{Name: toolName, Description: description, Schema: json.RawMessage(schema)},
		Kind:     thread.KindCommand,
		Access:   policy.Execute,
		Describe: describe,
		Plan:     s.plan,
	}
}

func (s *Shell) plan(_ context.Context, scope tool.Scope, raw json.RawMessage) (tool.Plan, error) {
	in, err := parseInput(raw)
	if err != nil {
		return tool.Plan{}, err
	}
	if info, err := os.Stat(scope.Workspace); err != nil || !info.IsDir() {
		return tool.Plan{}, fmt.Errorf("the workspace %q is missing or not a directory", scope.Workspace)
	}
	call := &call{shell: s, scope: scope, input: in}
	plan := tool.Plan{
		Action: policy.Action{Tool: toolName, Access: policy.Execute, Command: in.Command},
		Run:    call.run,
	}
	if err := call.confine(&plan); err != nil {
		return tool.Plan{}, err
	}
	return plan, nil
}
