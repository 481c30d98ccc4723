package setup

import (
	"path"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/holdfast-runtime/holdfast/internal/base/text"
	"github.com/holdfast-runtime/holdfast/internal/decide"
	"github.com/holdfast-runtime/holdfast/thread"
)

// Agent is a role that a child agent can be given.
type Agent struct {
	thread.SetupPart
	// Model is an alias, an id, or empty for the parent's.
	Model string
	// Only, unless it is nil, has all the tools that it may use, and Not those that it may not. Both are in
	// holdfast's names, or name an MCP server.
	Only, Not []string
	// Plan keeps it to plan mode.
	Plan bool

	resolved string
	skills   []string
}

// Agent returns the agent of a name, or nil.
func (s *Setup) Agent(name string) *Agent {
	if i := slices.IndexFunc(s.Agents, func(a Agent) bool { return strings.EqualFold(a.Name, name) }); i >= 0 {
		return &s.Agents[i]
	}
	return nil
}

// Role returns what an agent makes of a child. Its prompt has the skills that it starts with.
func (s *Setup) Role(agent *Agent) (decide.Role, error) {
	prompt, err := s.render(command{resolved: agent.resolved}, "")
	for _, name := range agent.skills {
		if skill, missing := s.Load(name); missing == nil && len(prompt) < MaxInstructionBytes {
			prompt += "\n\n" + skill.Text
		}
	}
	role := decide.Role{Name: agent.Name, Prompt: prompt, Not: agent.Not, Plan: agent.Plan}
	if agent.Only != nil {
		role.Only = [][]string{agent.Only}
	}
	return role, err
}

func (s *Setup) findAgents(dir spot) {
	s.walk(dir, thread.SetupAgent, func(file spot, name string) {
		part := thread.SetupPart{Kind: thread.SetupAgent, Name: path.Base(name), File: file.path}
		switch doc, resolved, ok := s.open(file, part); {
		case !ok:
		case len(doc.fields) == 0:
			s.note(part, thread.SetupIgnored, 1, "it has no front matter, so it is no agent")
		case doc.field("disable").is(yes...) || doc.field("disabled").is(yes...) || doc.field("mode").is("primary"):
			s.note(part, thread.SetupIgnored, 0, "it is disabled, or not meant to be a child")
		case s.describe(&part, doc):
			s.readAgent(Agent{SetupPart: part, resolved: resolved}, doc)
		}
	})
}

// readAgent skips an agent whose limits cannot be read, which would otherwise get more than it was meant to.
func (s *Setup) readAgent(agent Agent, doc document) {
	model, badModel := doc.field("model").text()
	denied, badDenied := doc.field("disallowedTools").list()
	agent.skills, _ = doc.field("skills").list() // It can still load them itself.
	agent.Not = ToolNames(denied...)
	if !s.sound(agent.SetupPart, badModel, badDenied, agent.readTools(doc.field("tools")),
		agent.readPermissions(doc.field("permission")), agent.readPermissions(doc.field("permissions"))) {
		return
	}
	if !strings.EqualFold(model, "inherit") {
		agent.Model = model
	}
	used := []string{"model", "disallowedtools"}
	mode := doc.field("permissionMode")
	if agent.Plan = mode.is("plan"); agent.Plan || mode.is("default") {
		used = append(used, "permissionmode")
	}
	partly := func(f field, cause string) {
		s.note(thread.SetupPart{Kind: agent.Kind, Name: agent.Name, File: agent.File}, thread.SetupIgnored, f.line,
			f.key+": "+cause)
	}
	s.accept(agent.SetupPart, doc, append(used, "permission", "permissions")...)
	for _, f := range doc.fields {
		switch key := fold(f.key); {
		case key == "tools" && strings.Contains(f.raw, "("):
			partly(f, "a limit in brackets is not supported, so the thread's posture and rules decide")
		case (key == "permission" || key == "permissions") && unheeded().MatchString(f.raw):
			partly(f, "only the denial of a whole tool is supported, so the thread's posture and rules decide the rest")
		}
	}
	s.noteLength(agent.SetupPart, doc)
	s.Agents = append(s.Agents, agent)
}

var unheeded = text.Lazy(`\b(allow|ask)\b|\w\s*\*`)

// readTools takes Claude Code's list of tools, or opencode's switches.
func (a *Agent) readTools(f field) *fault {
	node, _ := f.value()
	if node == nil || node.Kind != yaml.MappingNode {
		names, bad := f.list()
		if names != nil && !slices.Contains(names, "*") {
			a.Only = append([]string{}, ToolNames(names...)...)
		}
		return bad
	}
	var on []string
	for pair := range slices.Chunk(node.Content, 2) {
		if slices.Contains(yes, strings.ToLower(pair[1].Value)) {
			on = append(on, pair[0].Value)
		} else {
			a.deny(pair[0].Value)
		}
	}
	if a.Only != nil {
		a.Only = append(a.Only, ToolNames(on...)...)
	}
	return nil
}

// readPermissions takes what opencode's rules deny outright, in either of their forms.
func (a *Agent) readPermissions(f field) *fault {
	node, bad := f.value()
	if node == nil {
		return bad
	}
	var rules []struct{ Action, Resource, Effect string }
	if node.Kind == yaml.MappingNode {
		for pair := range slices.Chunk(node.Content, 2) {
			var byPattern map[string]string
			if pair[1].Value == "deny" || pair[1].Decode(&byPattern) == nil && byPattern["*"] == "deny" {
				a.deny(pair[0].Value)
			}
		}
	} else if node.Decode(&rules) != nil {
		return f.fault("it must be a map of tools, or a list of rules")
	}
	for _, r := range rules {
		if r.Effect == "deny" && (r.Resource == "*" || r.Resource == "") {
			a.deny(r.Action)
		}
	}
	return nil
}

// deny goes by opencode's names, in which edit stands for every change to a file.
func (a *Agent) deny(name string) {
	switch name {
	case "*":
		a.Only = []string{}
	case "edit":
		a.Not = append(a.Not, ToolNames("edit", "write")...)
	default:
		a.Not = append(a.Not, ToolNames(name)...)
	}
}

// ours gives holdfast's tools for those of Claude Code and opencode whose names differ, or that do more.
var ours = map[string][]string{
	"bash": {"bash", "job"}, "shell": {"bash", "job"}, "bashoutput": {"job"}, "killshell": {"job"},
	"read": {"read"}, "grep": {"grep"}, "glob": {"glob"}, "ls": {"glob"}, "list": {"glob"}, "skill": {"skill"},
	"edit": {"edit", "apply_patch"}, "multiedit": {"edit", "apply_patch"}, "write": {"write", "apply_patch"},
	"patch": {"apply_patch"}, "webfetch": {"web_fetch"}, "todowrite": {"todo"},
	"task": {"spawn_agent", "wait_agents"}, "agent": {"spawn_agent", "wait_agents"},
	"askuserquestion": {"request_user_input"}, "question": {"request_user_input"},
}

// ToolNames turns names of Claude Code's and opencode's tools into holdfast's. Any other stays as it is.
func ToolNames(theirs ...string) (names []string) {
	for _, name := range theirs {
		name, _, _ = strings.Cut(name, "(")
		if known, ok := ours[fold(strings.TrimSpace(name))]; ok {
			names = append(names, known...)
		} else {
			names = append(names, strings.TrimRight(strings.TrimPrefix(name, "mcp__"), "_*"))
		}
	}
	return names
}
