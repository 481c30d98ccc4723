package policy

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/holdfast-runtime/holdfast/internal/base/hosts"
	"github.com/holdfast-runtime/holdfast/internal/base/lists"
	"github.com/holdfast-runtime/holdfast/thread"
)

const (
	maxRuleBytes = 4096
	shellTool    = "bash"
	patchTool    = "apply_patch"
)

// ruleTools are the tools that a path rule can be narrowed to.
var ruleTools = []string{"read", "write", "edit", patchTool, "grep", "glob", shellTool, editsTool}

// CheckRule returns an error that names the cause if a rule is not valid.
func CheckRule(given thread.Rule) error {
	if _, err := compile(given); err != nil {
		return thread.Errorf(thread.CodeInvalid, "%v", err)
	}
	return nil
}

// rule is a valid rule, ready to match. One with no path, command or host is for a tool.
type rule struct {
	thread.Rule
	pathForm
	commandForm
}

func compile(given thread.Rule) (*rule, error) {
	r, err := &rule{Rule: given}, checkFields(given)
	if err == nil && r.Path != "" {
		if r.pathForm, err = compilePath(given); err != nil {
			return nil, fmt.Errorf("rule path %.80q %w", r.Path, err)
		}
	} else if err == nil && r.Command != "" {
		if r.commandForm, err = compileCommand(given); err != nil {
			return nil, fmt.Errorf("rule command %.80q %w", r.Command, err)
		}
	}
	return r, err
}

type ruleSet []*rule

// with returns a set that also holds the valid ones among more. Those that it has are not compiled again.
func (s ruleSet) with(more []thread.Rule) ruleSet {
	all := slices.Clip(s) // Appending must never write to the shared config's array.
	for _, given := range more {
		if slices.ContainsFunc(s, func(r *rule) bool { return r.Rule == given }) {
			continue
		}
		if r, err := compile(given); err == nil { // CheckRule reports it where rules come in.
			all = append(all, r)
		}
	}
	return all
}

// find returns the first rule of an effect that passes a test, or nil.
func (s ruleSet) find(effect thread.Effect, test func(*rule) bool) *rule {
	return lists.Find(s, func(r *rule) bool { return r.Effect == effect && test(r) })
}

func checkFields(rule thread.Rule) error {
	switch {
	case rule.Effect != thread.EffectAllow && rule.Effect != thread.EffectAsk && rule.Effect != thread.EffectDeny:
		return fmt.Errorf("rule effect %.80q is not one of allow, ask, deny", rule.Effect)
	case rule.Host != "" && rule.Command+rule.Path+rule.Tool != "":
		return errors.New("a rule with a host has no command, path or tool")
	case rule.Host != "":
		_, err := hosts.Clean([]string{rule.Host})
		return err
	case rule.Command != "" && rule.Path != "":
		return errors.New("a rule has a command or a path, not both")
	case len(rule.Command)+len(rule.Path) > maxRuleBytes || len(rule.Tool) > maxRuleBytes:
		return fmt.Errorf("a rule's command, path or tool has at most %d bytes", maxRuleBytes)
	case rule.Tool != "" && rule.Command+rule.Path == "":
		return checkToolPattern(rule.Tool)
	case strings.TrimSpace(rule.Command+rule.Path) == "":
		return errors.New("a rule needs a command or a path, a host, or the name of a tool")
	case rule.Tool != "" && rule.Path == "":
		return errors.New("a rule's tool goes with a path, not with a command")
	case rule.Tool != "" && !slices.Contains(ruleTools, rule.Tool):
		return fmt.Errorf("rule tool %.80q is not one of %s", rule.Tool, strings.Join(ruleTools, ", "))
	}
	return nil
}

// restrictsCommands reports whether there is a rule that a command could evade.
func (s ruleSet) restrictsCommands() bool {
	return slices.ContainsFunc(s, func(r *rule) bool { return r.Command != "" && r.Effect != thread.EffectAllow })
}

// coversCommands reports whether there is a rule of an effect for every command.
func (s ruleSet) coversCommands(effect thread.Effect) bool {
	return s.find(effect, func(r *rule) bool { return r.Tool == shellTool && r.Path == "" }) != nil
}

func checkToolPattern(pattern string) error {
	const allowed = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-"
	switch name := strings.TrimSuffix(pattern, "*"); {
	case pattern != editsTool && pattern != patchTool && pattern != shellTool && slices.Contains(ruleTools, pattern):
		return fmt.Errorf("a rule for the built-in tool %s needs a path", pattern)
	case name == "" || strings.Trim(name, allowed) != "":
		return fmt.Errorf("rule tool %.80q is not a tool's name, or the start of one followed by *", pattern)
	}
	return nil
}

// namesTool reports whether it is a rule for the tool as a whole.
func (r *rule) namesTool(name string) bool {
	prefix, open := strings.CutSuffix(r.Tool, "*")
	return r.Command+r.Path == "" && (r.Tool == name || open && strings.HasPrefix(name, prefix))
}

// subject names a rule that has matched a file.
func (r *rule) subject() string {
	if r.Path == "" {
		return fmt.Sprintf("tool %q", r.Tool)
	}
	return fmt.Sprintf("path %q", r.Path)
}
