package policy

import (
	"fmt"

	"github.com/holdfast-runtime/holdfast/thread"
)

// Guard says which paths are out of one authority's reach. It is safe for
// concurrent use, and cheap enough to ask about every file of a workspace.
type Guard struct {
	policy    *Policy
	workspace string
	rules     ruleSet
}

// Guard returns the guard for an authority.
func (p *Policy) Guard(authority Authority) Guard {
	return Guard{policy: p, workspace: authority.Workspace, rules: p.config.with(authority.Rules)}
}

// Forbids returns an error that names the cause if the tool may not touch the
// path at all.
func (g Guard) Forbids(tool, path string) error {
	if g.isPrivate(path) {
		return fmt.Errorf("%.300q is holdfast's own data or config, which no tool can reach", path)
	}
	if exposesProcess(tool, path) {
		return fmt.Errorf("%.300q exposes a running process, which no tool can reach", path)
	}
	if rule, ok := g.match(thread.EffectDeny, tool, path); ok {
		return fmt.Errorf("%.300q is denied by the rule for path %q", path, rule.Path)
	}
	if relative, _ := below(g.workspace, path); isSecret(relative, path) && !g.isLifted(tool, path) {
		return fmt.Errorf("%.300q is on the deny list for secret files; only an allow rule in the config that names it lifts that", path)
	}
	return nil
}

// Hides reports whether a search must leave the path out: it is forbidden, or
// reading it would need approval.
func (g Guard) Hides(tool, path string) bool {
	_, asks := g.match(thread.EffectAsk, tool, path)
	return asks || g.Forbids(tool, path) != nil
}

func (g Guard) match(effect thread.Effect, tool, path string) (thread.Rule, bool) {
	for i := range g.rules.paths {
		if rule := &g.rules.paths[i]; rule.Effect == effect && rule.binds(tool) && rule.matches(g.workspace, path) {
			return rule.Rule, true
		}
	}
	return thread.Rule{}, false
}

func (g Guard) isPrivate(path string) bool {
	path = foldCase(path)
	for _, private := range g.policy.private {
		if _, inside := below(private, path); inside {
			return true
		}
	}
	return false
}

func (g Guard) isLifted(tool, path string) bool {
	for _, rule := range g.policy.lifts {
		if rule.binds(tool) && rule.matches(g.workspace, path) {
			return true
		}
	}
	return false
}
