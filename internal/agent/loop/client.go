package loop

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/holdfast-runtime/holdfast/internal/tool"
	"github.com/holdfast-runtime/holdfast/internal/tool/handoff"
	"github.com/holdfast-runtime/holdfast/thread"
)

// ReadArguments implements [agent.Engine].
func (*Loop) ReadArguments(client thread.ClientTool, input json.RawMessage) (json.RawMessage, error) {
	input, err := tool.Normalize(tool.ClientSchema(client), input)
	if err == nil {
		err = tool.CheckArguments(client, input)
	}
	if err != nil {
		return nil, thread.Errorf(thread.CodeInvalid, "input does not fit the tool %s: %s", client.ModelName(),
			strings.TrimPrefix(err.Error(), "this call did not run: "))
	}
	return input, nil
}

// checkTerms refuses a client tool whose calls could not be run as it says.
func (l *Loop) checkTerms(t thread.ClientTool) error {
	switch {
	case !(t.TimeoutSeconds >= 0 && t.TimeoutSeconds <= thread.MaxToolSeconds):
		return fmt.Errorf("timeout_seconds must be between 0 and %d", thread.MaxToolSeconds)
	case t.Webhook != "" && t.RunsInBrowser():
		return errors.New("a tool that runs in the browser cannot have a webhook")
	case t.Webhook != "" && !slices.Contains(l.cfg.Runners, t.Webhook):
		return fmt.Errorf(`the daemon was started with no webhook %.80q that has "run_tool" among its events`,
			t.Webhook)
	}
	return nil
}

// clientTool refuses at once the calls that nobody would get, as when their webhook has left the config.
func (r *run) clientTool(t thread.ClientTool) tool.Tool {
	client := handoff.Client(t, r.settings.ClientToolTimeout)
	if err := r.checkTerms(t); err != nil {
		client.Plan = func(context.Context, tool.Scope, json.RawMessage) (tool.Plan, error) {
			return tool.Plan{}, fmt.Errorf("this call did not run: %w", err)
		}
	}
	return client
}
