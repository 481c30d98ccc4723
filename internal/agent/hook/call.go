package hook

import (
	"cmp"
	"context"
	"encoding/json"
	"slices"
	"strings"

	"github.com/holdfast-runtime/holdfast/internal/base/rawjson"
	"github.com/holdfast-runtime/holdfast/internal/decide"
	"github.com/holdfast-runtime/holdfast/internal/decide/policy"
	"github.com/holdfast-runtime/holdfast/internal/workspace"
	"github.com/holdfast-runtime/holdfast/thread"
)

// Call is a tool call, in holdfast's terms. Hooks get it in Claude Code's.
type Call struct {
	ID    thread.CallID
	Tool  string
	Input json.RawMessage
	// Actions are empty if it is not known what the call did.
	Actions []policy.Action
	// MCP says that the tool is a server's.
	MCP bool
}

// Result is how a call went.
type Result struct {
	Output   string
	Failed   bool
	ExitCode *int
}

const patchTool = "apply_patch"

// claudeNames gives each tool's name first, and then others that matchers use for it.
var claudeNames = map[string][]string{
	"bash": {"Bash"}, "read": {"Read"}, "write": {"Write"}, "edit": {"Edit", "MultiEdit"}, "grep": {"Grep"},
	"glob": {"Glob"}, "spawn_agent": {"Task", "Agent"}, "web_fetch": {"WebFetch"}, "fetch": {"WebFetch"},
	"todo": {"TodoWrite"}, "skill": {"Skill"}, "request_user_input": {"AskUserQuestion"},
}

// claudeFields pairs our names of a tool's fields with Claude Code's.
var claudeFields = map[string][][2]string{
	"bash":  {{"background", "run_in_background"}},
	"read":  {{"path", "file_path"}},
	"write": {{"path", "file_path"}},
	"edit":  {{"path", "file_path"}, {"old_text", "old_string"}, {"new_text", "new_string"}},
	"todo":  {{"items", "todos"}},
	"skill": {{"name", "skill"}},
}

// Before runs the hooks that may refuse or change a call.
func (r Runner) Before(ctx context.Context, call Call) (Answer, error) {
	if r.Blind != "" {
		return Answer{Effect: thread.EffectDeny, Reason: r.Blind}, nil
	}
	var runs []invocation
	for _, h := range r.Hooks {
		if h.Event == thread.HookPreTool {
			runs = append(runs, call.invocations(h)...)
		}
	}
	return r.run(ctx, runs)
}

// Advise gives the gate what the hooks said before a call.
func (a Answer) Advise(plan *decide.Plan) {
	switch plan.Hook = a.Effect; {
	case a.Halt != "":
		plan.Fault = "Denied by a hook, which ended the turn: " + a.Halt
	case a.Effect == thread.EffectDeny:
		plan.Fault = join("Denied by a hook: "+a.Reason, a.Context)
	case a.Effect == thread.EffectAsk:
		plan.Description += "\nA hook asks: " + cmp.Or(a.Reason, "it gave no reason")
	}
}

// After runs the hooks for a call that has run.
func (r Runner) After(ctx context.Context, call Call, result Result) (Answer, error) {
	var runs []invocation
	for _, h := range r.Hooks {
		event := thread.HookPostTool
		if result.Failed && (!h.Codex || h.Event != event) { // Codex has one event for both.
			event = thread.HookToolFailure
		}
		if h.Event != event {
			continue
		}
		for _, one := range call.invocations(h) {
			if one.adopt, one.input.Response = nil, result.response(one.input); result.Failed {
				one.input.Error = result.Output
			}
			runs = append(runs, one)
		}
	}
	return r.run(ctx, runs)
}

func (result Result) response(input Input) json.RawMessage {
	response := struct {
		Success  bool    `json:"success"`
		Output   string  `json:"output,omitempty"`
		Stdout   *string `json:"stdout,omitempty"`
		Stderr   *string `json:"stderr,omitempty"`
		ExitCode *int    `json:"exit_code,omitempty"`
		Path     string  `json:"filePath,omitempty"`
	}{Success: !result.Failed, Output: result.Output, ExitCode: result.ExitCode}
	response.Path = rawjson.As[string](rawjson.Read(input.Input).Get("file_path"))
	if input.Tool == "Bash" {
		response.Output, response.Stdout, response.Stderr = "", &result.Output, new("")
	}
	return rawjson.Of(response)
}

// invocations returns the runs of a hook that a call needs: none, one, or one for each file of a patch.
func (c Call) invocations(h workspace.Hook) (runs []invocation) {
	add := func(action policy.Action, input json.RawMessage, names ...string) {
		if h.Matches(names...) && (action.Tool == "" || h.Concerns(action)) {
			shown := Input{Event: h.Event, Tool: names[0], CallID: c.ID, Input: input}
			runs = append(runs, invocation{hook: h, input: shown})
		}
	}
	var first policy.Action
	if len(c.Actions) > 0 {
		first = c.Actions[0]
	}
	given := rawjson.As[struct{ Patch, Command string }](c.Input)
	patch, patches := cmp.Or(given.Patch, given.Command), first.Tool == patchTool && first.Path != ""
	if patches && c.Tool == "bash" { // A command that only applies a patch is carried out as one.
		add(policy.Action{}, c.claudeInput(policy.Action{}), "Bash")
	}
	switch {
	case c.MCP:
		add(first, c.Input, "mcp__"+c.Tool, c.Tool)
	case patches && h.Codex:
		add(policy.Action{}, c.field("command", patch), patchTool, "Edit", "Write")
	case patches:
		// A patch both edits and writes, so a guard against either sees every file.
		for _, action := range c.Actions {
			name, input := patchedFile(patch, action.Path)
			add(action, input, name, "Edit", "Write", "MultiEdit", patchTool)
		}
	case first.Input != "" && h.Matches("Bash"): // What is sent to a job may be a command.
		add(first, c.field("command", first.Input), "Bash")
	case len(c.Actions) > 1:
		for _, action := range c.Actions {
			add(action, c.claudeInput(action), append(slices.Clip(claudeNames[c.Tool]), c.Tool)...)
		}
	default:
		add(first, c.claudeInput(first), append(slices.Clip(claudeNames[c.Tool]), c.Tool)...)
	}
	for i, one := range runs {
		runs[i].adopt = func(updated json.RawMessage) json.RawMessage { return c.adopt(one.input.Input, updated) }
	}
	return runs
}

func (Call) field(name, value string) json.RawMessage {
	return rawjson.Object{{Name: name, Value: rawjson.Of(value)}}.Encode()
}

func (c Call) claudeInput(action policy.Action) json.RawMessage {
	input := rawjson.Read(c.Input)
	for _, pair := range claudeFields[c.Tool] {
		if value := input.Get(pair[0]); value != nil {
			input.Delete(pair[0])
			input.Set(pair[1], value)
		}
	}
	switch {
	case action.Access == policy.Execute && action.Input == "" && action.Command != "":
		input.Set("command", rawjson.Of(action.Command))
	case action.Path != "" && (c.Tool == "grep" || c.Tool == "glob"):
		input.Set("path", rawjson.Of(action.Path))
	case action.Path != "":
		input.Set("file_path", rawjson.Of(action.Path))
	}
	return input.Encode()
}

// adopt returns the tool's input with the changes that a hook made to what it was shown, or nil if it made none.
func (c Call) adopt(shown, updated json.RawMessage) json.RawMessage {
	if rawjson.Canonical(shown) == rawjson.Canonical(updated) {
		return nil
	} else if c.MCP || claudeNames[c.Tool] == nil && c.Tool != patchTool {
		return updated
	}
	// A hook that is written for another program leaves out the fields that only ours has.
	input, before := rawjson.Read(c.Input), rawjson.Read(shown)
	for _, m := range rawjson.Read(updated) {
		if was := before.Get(m.Name); was != nil && rawjson.Canonical(was) == rawjson.Canonical(m.Value) {
			continue
		}
		for _, pair := range claudeFields[c.Tool] {
			if m.Name == pair[1] {
				m.Name = pair[0]
			}
		}
		switch {
		case c.Tool == "bash" && m.Name == "timeout":
			input.Set("timeout_seconds", rawjson.Of(rawjson.As[float64](m.Value)/1000))
		case c.Tool == patchTool && m.Name == "command":
			input.Set("patch", m.Value)
		case m.Name != "description":
			input.Set(m.Name, m.Value)
		}
	}
	if changed := input.Encode(); rawjson.Canonical(changed) != rawjson.Canonical(c.Input) {
		return changed
	}
	return nil
}

// patchedFile describes a patch's part for one file as a call of Write or Edit. It takes the whole
// patch if it cannot tell the part.
func patchedFile(patch, path string) (tool string, input json.RawMessage) {
	parts := strings.Split(patch, "\n*** ")
	part := patch
	for i, one := range parts {
		head, _, _ := strings.Cut(one, "\n")
		_, name, _ := strings.Cut(strings.TrimSpace(head), ": ")
		if name != "" && strings.HasSuffix(path, "/"+strings.TrimLeft(name, "./")) {
			if part = one; i+1 < len(parts) && strings.HasPrefix(parts[i+1], "Move to") {
				part = parts[i+1]
			}
		}
	}
	var removed, added strings.Builder
	for line := range strings.Lines(part + "\n") {
		if rest, ok := strings.CutPrefix(line, "+"); ok {
			added.WriteString(rest)
		} else if rest, ok := strings.CutPrefix(line, "-"); ok {
			removed.WriteString(rest)
		}
	}
	var out rawjson.Buffer
	if strings.HasPrefix(part, "Add File") {
		out.Put(`{"file_path":?,"content":?}`, path, added.String())
		return "Write", json.RawMessage(out)
	}
	out.Put(`{"file_path":?,"old_string":?,"new_string":?}`, path, removed.String(), added.String())
	return "Edit", json.RawMessage(out)
}
