package handoff

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/holdfast-runtime/holdfast/internal/base/lists"
	"github.com/holdfast-runtime/holdfast/internal/decide"
	"github.com/holdfast-runtime/holdfast/internal/decide/policy"
	"github.com/holdfast-runtime/holdfast/internal/model"
	"github.com/holdfast-runtime/holdfast/internal/setup"
	"github.com/holdfast-runtime/holdfast/internal/tool"
	"github.com/holdfast-runtime/holdfast/thread"
)

// Children says which child agents a turn may start.
type Children struct {
	// Depth is that of the turn itself.
	Depth int
	// Agents names the external ones.
	Agents []string
	// Route finds an external agent's or, for no agent, that of the parent's provider.
	Route func(agent, model string) (thread.Route, error)
	// Meant returns the provider's model for what a named agent's file asks for, or "" if it has none.
	Meant func(model string) string
}

const (
	spawnSchema = `{"type":"object","properties":{"prompt":{"type":"string",` +
		`"description":"The whole task, and what to report. The agent sees nothing of this conversation."},` +
		`"wait":{"type":"boolean",` +
		`"description":"Default true. False runs it in the background, and you get its result later."},%s` +
		`"model":{"type":"string","description":"Another model of the same provider. Leave it out unless asked."}},` +
		`"required":["prompt"],"additionalProperties":false}`
	agentChoice = `"agent":{"type":"string","enum":%s,` +
		`"description":"An external agent to use. Leave it out unless asked."},`
	// namedChoice has no enum, which would change with the files.
	namedChoice = `"agent":{"type":"string","description":%q},`
)

type spawnInput struct {
	Prompt string `json:"prompt"`
	Wait   *bool  `json:"wait"`
	Model  string `json:"model"`
	Agent  string `json:"agent"`
}

// Tools returns the tools that start children and wait for them.
func (c Children) Tools() []tool.Tool {
	choice, named := "", "One of the named agents in your list. Leave it out for a general one."
	if len(c.Agents) > 0 {
		names, _ := json.Marshal(c.Agents) // Strings always encode.
		choice = fmt.Sprintf(agentChoice, names)
		named += " Only if asked, an external agent: " + strings.Join(c.Agents, ", ") + "."
	}
	spawn := defineIn(model.ToolSpec{
		Name: "spawn_agent", Schema: fmt.Appendf(nil, spawnSchema, fmt.Sprintf(namedChoice, named)),
		Description: "Give a self-contained task to another agent in this workspace, and get its report. " +
			"Calls made together run in parallel.",
	}, policy.Consult, func(in spawnInput) string { return "Delegate: " + in.Prompt }, c.spawn)
	spawn.Lists, spawn.Bare = setup.AgentsKey, new(spawn.Spec)
	spawn.Bare.Schema = fmt.Appendf(nil, spawnSchema, choice)
	wait := Define(model.ToolSpec{
		Name: "wait_agents", Schema: json.RawMessage(`{"type":"object","properties":{},"additionalProperties":false}`),
		Description: "Wait until all your background agents have ended, and get their reports.",
	}, policy.Consult, func(struct{}) string { return "Wait for agents" },
		func(struct{}) (tool.Result, error) { return waitFor(nil), nil })
	spawn.Operating = "You are in operate mode: split the work into self-contained tasks and delegate them with " +
		"spawn_agent, in parallel where they are independent. Then check and combine the results."
	spawn.Futile = c.Depth >= thread.MaxChildDepth
	wait.Futile = spawn.Futile
	return []tool.Tool{spawn, wait}
}

func (c Children) spawn(scope tool.Scope, in spawnInput) (tool.Result, error) {
	task := &decide.Task{Prompt: in.Prompt, Wait: in.Wait == nil || *in.Wait}
	result := waitFor(task)
	var err error
	if in.Agent == "" || slices.Contains(c.Agents, in.Agent) {
		task.Route, err = c.Route(in.Agent, in.Model)
	} else {
		result.Record, err = c.cast(task, cmp.Or(scope.Setup, new(setup.Setup)), in)
	}
	if err != nil {
		return tool.Result{}, fmt.Errorf("no agent was started: %w", err)
	}
	return result, nil
}

// cast gives a task to a named agent. It may return a notice for the user.
func (c Children) cast(task *decide.Task, found *setup.Setup, in spawnInput) (notice func(*decide.Step), err error) {
	agent := found.Agent(in.Agent)
	if agent == nil {
		names := slices.Concat(c.Agents, lists.Map(found.Agents, func(a setup.Agent) string { return a.Name }))
		return nil, fmt.Errorf("%.80q is not an external agent in the config, or a named one. There are: %.2000s",
			in.Agent, cmp.Or(strings.Join(names, ", "), "none"))
	}
	if in.Model == "" && agent.Model != "" {
		if in.Model = c.Meant(agent.Model); in.Model == "" {
			notice = func(step *decide.Step) {
				step.NotifyThreadOnce(fmt.Sprintf("Note: the agent %s asks for the model %.80q, which this provider "+
					"is not known to have, so it uses its parent's.", agent.Name, agent.Model))
			}
		}
	}
	if task.Role, err = found.Role(agent); err == nil {
		task.Route, err = c.Route("", in.Model)
	}
	return notice, err
}

func waitFor(child *decide.Task) tool.Result {
	return tool.Result{Wait: &decide.Wait{Kind: thread.RequestChild, Child: child}}
}
