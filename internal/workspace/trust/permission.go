package trust

import (
	"errors"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/holdfast-runtime/holdfast/internal/base/lists"
	"github.com/holdfast-runtime/holdfast/internal/base/text"
	"github.com/holdfast-runtime/holdfast/internal/decide/policy"
	"github.com/holdfast-runtime/holdfast/thread"
)

// wholeTools are Claude Code's names for the tools that a rule can name as a whole.
var wholeTools = map[string]string{
	"task": "spawn_agent", "agent": "spawn_agent", "webfetch": "web_fetch", "askuserquestion": "request_user_input",
	"skill": "skill", "todowrite": "todo", "bash": "bash",
}

// translate returns the rule that says what an entry of Claude Code's does, for the project in dir.
func translate(p thread.Permission, dir, home string) (thread.Rule, error) {
	name, argument, _ := strings.Cut(p.Text, "(")
	argument, closed := strings.CutSuffix(argument, ")")
	if !closed && name != p.Text {
		return thread.Rule{}, errors.New("it has no closing bracket")
	}
	rule, argument := thread.Rule{Effect: p.Effect}, strings.TrimSpace(argument)
	switch tool, whole := strings.ToLower(strings.TrimSpace(name)), argument == "" || argument == "*"; {
	case tool == "bash" && !whole:
		rule.Command = commandOf(argument)
	case tool == "read" && p.Effect != thread.EffectAllow: // A command could show the file too.
		rule.Path = globOf(argument, dir, home)
	case tool == "read", tool == "grep", tool == "glob":
		rule.Path, rule.Tool = globOf(argument, dir, home), tool
	case tool == "edit", tool == "write", tool == "multiedit":
		rule.Path, rule.Tool = globOf(argument, dir, home), policy.AllEdits.Tool
	case tool == "webfetch" && strings.HasPrefix(argument, "domain:"):
		rule.Host = strings.TrimSpace(argument[len("domain:"):])
	case wholeTools[tool] != "" && whole:
		rule.Tool = wholeTools[tool]
	case strings.HasPrefix(tool, "mcp__") && whole:
		if rule.Tool = name[len("mcp__"):]; !strings.Contains(rule.Tool, "__") {
			rule.Tool += "__*"
		}
	default:
		return rule, errors.New("holdfast has no rule that says the same")
	}
	return rule, policy.CheckRule(rule)
}

func commandOf(pattern string) string {
	if start, open := strings.CutSuffix(pattern, "*"); open {
		return strings.TrimSpace(strings.TrimSuffix(start, ":"))
	}
	return pattern + " $"
}

var globSpecial = text.Lazy(`[\\*?\[\]{}]`)

func globOf(pattern, dir, home string) string {
	under := func(dir, rest string) string {
		return strings.TrimSuffix(globSpecial().ReplaceAllString(dir, `\$0`), "/") + "/" + rest
	}
	switch {
	case pattern == "":
		return "**"
	case strings.HasPrefix(pattern, "//"):
		return pattern[1:]
	case strings.HasPrefix(pattern, "~/") && home != "":
		return under(home, pattern[2:])
	case strings.Contains(strings.TrimSuffix(pattern, "/"), "/") && pattern[0] != '~':
		return path.Clean(under(dir, pattern))
	}
	return pattern
}

var plainNames = text.Lazy(`^[\w\s|,-]*$`)

// compileMatcher reads a list of whole names, or else a regular expression that may match any part of one.
func compileMatcher(matcher string) (func(name string) bool, error) {
	if matcher == "" || matcher == "*" {
		return func(string) bool { return true }, nil
	}
	if !text.IsASCII(matcher) {
		return nil, errors.New("its matcher is not ASCII, as every name is")
	}
	if plainNames().MatchString(matcher) {
		names := strings.FieldsFunc(matcher, func(r rune) bool { return r == '|' || r == ',' })
		names = lists.Map(names, strings.TrimSpace)
		return func(name string) bool {
			return slices.ContainsFunc(names, func(one string) bool { return strings.EqualFold(one, name) })
		}, nil
	}
	expression, err := regexp.Compile(matcher)
	if err != nil {
		return nil, fmt.Errorf("its matcher cannot be read: %w", err)
	}
	return expression.MatchString, nil
}

// Hook is one that is in force.
type Hook struct {
	thread.Hook
	// Source is its file and line.
	Source string
	// Dir is its project's directory. Origin is that of the checkout that was trusted, if Dir is in a worktree of it.
	Dir, Origin string
	// Own says that it is the user's and not a repository's, and Codex that it was written for Codex.
	Own, Codex bool
	// Scripts and Runner are as they were trusted.
	Scripts []thread.Script
	Runner  string

	matches func(string) bool
	only    []thread.Rule
}

func newHook(entry thread.TrustEntry, dir, home string) Hook {
	h := Hook{
		Hook: *entry.Hook, Source: fmt.Sprintf("%s:%d", entry.File, entry.Line), Dir: dir,
		Codex: entry.File == codexFile, Scripts: entry.Scripts, Runner: entry.Runner,
	}
	// Both were checked when the file was read.
	h.matches, _ = compileMatcher(h.Matcher)
	if rule, err := translate(thread.Permission{Effect: thread.EffectAsk, Text: h.If}, dir, home); err == nil {
		h.only = []thread.Rule{rule}
	}
	return h
}

// Matches reports whether its matcher takes any of the names.
func (h Hook) Matches(names ...string) bool {
	return h.matches == nil || slices.ContainsFunc(names, h.matches)
}

// Concerns reports whether an action meets its condition, or may.
func (h Hook) Concerns(action policy.Action) bool {
	if h.only == nil {
		return true
	}
	free := policy.Authority{Workspace: h.Dir, Posture: thread.FullAccess, AllowShell: true, TrustMode: true}
	return policy.New(h.only, nil).Judge(free, action).Effect != thread.EffectAllow
}
