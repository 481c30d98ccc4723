// Package acp hosts other people's agents over the Agent Client Protocol. An
// agent keeps its own history and runs its own tools. This package logs what it
// reports, and answers what it asks under the thread's authority.
package acp

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/holdfast-runtime/holdfast/internal/agent"
	"github.com/holdfast-runtime/holdfast/internal/agent/hook"
	"github.com/holdfast-runtime/holdfast/internal/base/lists"
	"github.com/holdfast-runtime/holdfast/internal/config"
	"github.com/holdfast-runtime/holdfast/internal/decide"
	"github.com/holdfast-runtime/holdfast/internal/model/route"
	"github.com/holdfast-runtime/holdfast/internal/workspace"
	"github.com/holdfast-runtime/holdfast/internal/workspace/environ"
	"github.com/holdfast-runtime/holdfast/thread"
)

// Config is what the host works with.
type Config struct {
	Workspace workspace.Workspace
	Version   string
	// Settings is asked at the start of each turn.
	Settings func() Settings
	// Project gives a turn its project's rules, and the hooks that judge requests.
	Project hook.Load
	// Environment returns what an agent gets of a turn's environment.
	Environment func(agent string, turn agent.Turn) Environment
}

// Environment is a turn's, for an agent. Its secrets have been granted if they are among the open entries.
type Environment struct {
	environ.Environment
	// Own holds the NAME=value entries that the agent's config gives it.
	Own []string
}

// Settings is the part of the config that a reload may change.
type Settings struct {
	Agents map[string]config.Agent
	Gate   decide.Gate
	// IdleTimeout is how long an agent may be silent while it runs no tool.
	IdleTimeout time.Duration
}

// Host implements [agent.Host]. It starts nothing until a turn needs it.
type Host struct {
	cfg Config
	*pool
}

// New returns a host of the presets and of the configured agents.
func New(cfg Config) *Host { return &Host{cfg, newPool()} }

// Configured lists the agents that the config names.
func (h *Host) Configured() []string { return slices.Sorted(maps.Keys(h.cfg.Settings().Agents)) }

// Names lists all agents.
func (h *Host) Names() []string {
	return lists.Union(h.Configured(), slices.Collect(maps.Keys(presets)))
}

// Installed reports whether this machine has an agent's program.
func (h *Host) Installed(name string) bool {
	entry, err := h.lookUp(name)
	program := workspace.Program{Command: entry.Command}
	if path, own := entry.Env["PATH"]; own {
		program.Env = []string{"PATH=" + path}
	}
	_, missing := h.cfg.Workspace.Find(program)
	return err == nil && missing == nil
}

// lookUp returns the config's entry for an agent, or else one that starts its preset.
func (h *Host) lookUp(name string) (config.Agent, error) {
	entry, configured := h.cfg.Settings().Agents[name]
	if !configured {
		entry.Command = presets[name].command
	}
	if entry.Command == nil {
		return entry, thread.Errorf(thread.CodeNoRoute,
			"the agent %.80q is not one of %s: add it to the config under [agents.NAME]", name,
			strings.Join(h.Names(), ", "))
	}
	return entry, nil
}

// Route implements [agent.Host].
func (h *Host) Route(name, model string) (thread.Route, error) {
	agent, err := h.lookUp(name)
	if model = strings.TrimSpace(model); model == "auto" {
		model = ""
	}
	model = cmp.Or(model, agent.Model)
	if err == nil && route.Label(model) != model {
		err = thread.Errorf(thread.CodeInvalid, "the model for the agent %q does not look like a model's name", name)
	}
	return thread.Route{Provider: thread.ExternalProvider, ProviderID: name, Model: model,
		BillingMode: thread.BillingUnknown}, err
}

// Run implements [agent.Host].
func (h *Host) Run(ctx context.Context, turn agent.Turn) error {
	ctx, log := agent.NewLog(ctx, turn)
	defer log.Close()
	view, keep := turn.View(), false
	r := &run{Host: h, settings: h.cfg.Settings(), name: view.Route.Agent(), turn: log, calls: map[callID]*call{}}
	r.hold = h.take(view.Claim.Thread, view.Claim.Turn)
	defer func() { h.release(r.hold, keep) }()
	err := r.loadProject(ctx)
	if err == nil {
		err = r.connect(ctx)
	}
	if err == nil {
		err = r.converse(ctx)
	}
	if err != nil && !r.prompted {
		err = cmp.Or(log.Commit(spentNothing), err)
	}
	err = cmp.Or(log.Close(), err)
	// A child gets no second turn.
	keep = err == nil && turn.View().Ended && view.Depth == 0
	return r.explain(err)
}

// program returns what to start for the turn.
func (r *run) program() (_ workspace.Program, err error) {
	if r.entry, err = r.lookUp(r.name); err != nil {
		return workspace.Program{}, err
	}
	dir, err := r.cfg.Workspace.Resolve(r.turn.View().Settings.Workspace)
	if err != nil {
		return workspace.Program{}, thread.Errorf(thread.CodeNoWorkspace, "%v", err)
	}
	env := r.cfg.Environment(r.name, r.turn)
	r.settings.Gate.Workspace, r.withheld = dir, append(environ.Names(env.Withheld), env.Lost...)
	// A preset's variables stay under an entry that starts its program, which may override them.
	own := slices.Concat(recognize(r.entry.Command, r.name).env, env.Own)
	return workspace.Program{Command: r.entry.Command, Env: own, Caller: env.Open, Workspace: dir}, nil
}

// spentNothing keeps an agent that never got its prompt out of the usage ledger.
func spentNothing(step *decide.Step) {
	step.WithdrawModelCall()
	step.Rest()
}

// preset is what is known of a maker's agent.
type preset struct {
	command, env []string
	// marks are parts of the names that its program goes by.
	marks []string
	// These are its modes. In asking it asks before it acts. It may enter planning by itself, which
	// allows no more. In working it changes the workspace unasked, from a sandbox of its own.
	asking, planning, working string
	// loads lists the settings in a project that can make it run programs, or stop asking.
	loads []string
}

// presets need no config. They are told to ask before they act, since no rule can hold
// back what an agent does not ask. opencode gets no subagents: it does not pass their
// requests on, so they would wait for ever.
var presets = map[string]preset{
	"claude": {
		command: []string{"claude-agent-acp"}, asking: "default", planning: "plan",
		marks: []string{"claude-agent-acp", "claude-code-acp"},
		loads: []string{".claude/settings.json", ".claude/settings.local.json", ".claude/agents", ".mcp.json"},
	},
	"codex": {
		command: []string{"codex-acp"}, asking: "read-only", working: "workspace-write",
		marks: []string{"codex-acp"},
		loads: []string{".codex/config.toml", ".codex/hooks.json", ".codex/rules"},
	},
	"gemini": {
		command: []string{"gemini", "--acp"}, asking: "default", planning: "plan",
		marks: []string{"gemini-cli"},
		loads: []string{".gemini/settings.json", ".gemini/policies", ".gemini/.env"},
	},
	"opencode": {
		command: []string{"opencode", "acp"}, asking: "build", planning: "plan",
		env:   []string{`OPENCODE_PERMISSION={"bash":"ask","edit":"ask","task":"deny"}`},
		marks: []string{"opencode-ai"},
		loads: strings.Fields(`opencode.json opencode.jsonc .opencode/opencode.json .opencode/opencode.jsonc
			.opencode/plugin .opencode/plugins .opencode/tool .opencode/tools .opencode/agent .opencode/agents
			.opencode/mode .opencode/modes`),
	},
}

// recognize finds an agent's preset by its command, or by what it is called. So a preset
// holds however its program is started.
func recognize(command []string, names ...string) preset {
	names = slices.Concat(names, command[:min(1, len(command))])
	for i, word := range slices.Concat(names, command) {
		word = strings.ToLower(word[strings.LastIndexByte(word, '/')+1:])
		marks := func(mark string) bool { return strings.HasPrefix(word, mark) }
		for name, p := range presets {
			// An argument that is only a preset's name more likely names a model.
			if word == name && i < len(names) || slices.ContainsFunc(p.marks, marks) {
				return p
			}
		}
	}
	return preset{}
}
