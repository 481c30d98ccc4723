package policy

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/holdfast-runtime/holdfast/internal/base/hosts"
	"github.com/holdfast-runtime/holdfast/thread"
)

// Guard says which paths are out of one authority's reach. It is safe for
// concurrent use, and cheap enough to ask about every file of a workspace.
type Guard struct {
	policy    *Policy
	workspace string
	rules     ruleSet
	// granted are the paths in which secrets are not withheld.
	granted []string
	// wary says that a command needs a person, or is denied, unless it only looks.
	wary bool
	// refusal is the authority's [Authority.Refusal].
	refusal string
	// Shell says that the thread may run commands at all.
	Shell bool
}

// Guard returns the guard for an authority.
func (p *Policy) Guard(authority Authority) Guard {
	p = p.of(authority)
	return Guard{
		policy: p, workspace: authority.Workspace, rules: p.config.with(authority.Rules),
		granted: authority.Granted.Paths, refusal: authority.Refusal(), Shell: authority.AllowShell,
		wary: authority.Posture == thread.Ask || authority.Mode == thread.ModePlan,
	}
}

// Granting returns the guard as it would be with more paths granted.
func (g Guard) Granting(paths []string) Guard {
	g.granted = slices.Concat(g.granted, paths)
	return g
}

// Forbids returns an error that names the cause if the tool may not touch the
// path at all.
func (g Guard) Forbids(tool, path string) error {
	return cmp.Or(g.bars(tool, path), g.withholds(tool, path))
}

// forbidsAction checks the paths that an action declares.
func (g Guard) forbidsAction(action Action) error {
	for _, path := range append(slices.Clip(action.Needs.Paths), action.Dir) {
		if err := g.bars(action.Tool, path); path != "" && err != nil {
			return err
		}
	}
	switch {
	case action.Path == "":
		return nil
	case action.Scratch:
		// It holds only what the turn put there, wherever it lies.
		return g.denies(action.Tool, action.Path)
	}
	return g.Forbids(action.Tool, action.Path)
}

// ForbiddenError says why a path is out of a tool's reach.
type ForbiddenError string

func (e ForbiddenError) Error() string { return string(e) }

func forbid(format string, args ...any) error { return ForbiddenError(fmt.Sprintf(format, args...)) }

// bars is the part of [Guard.Forbids] that no grant lifts.
func (g Guard) bars(tool, path string) error {
	if slices.ContainsFunc(g.policy.private, func(private string) bool { return within(private, foldCase(path)) }) {
		return forbid("%.300q is holdfast's own data or config, which no tool can reach", path)
	}
	if exposesProcess(tool, path) {
		return forbid("%.300q exposes a running process, which no tool can reach", path)
	}
	return g.denies(tool, path)
}

func (g Guard) denies(tool, path string) error {
	if rule := g.match(thread.EffectDeny, tool, path); rule != nil {
		return forbid("%.300q is denied by the rule for %s", path, rule.subject())
	}
	return nil
}

func (g Guard) withholds(tool, path string) error {
	relative, _ := below(g.workspace, path)
	lifts := func(r *rule) bool { return r.matches(tool, g.workspace, path) }
	if !isSecret(relative, path) || slices.ContainsFunc(g.policy.lifts, lifts) || covers(g.granted, path) {
		return nil
	}
	return forbid("%.300q is on the deny list for secret files. %s", path, g.Advise(
		fmt.Sprintf(`If the task needs it, ask the user for it: call bash with needs: {"paths": [%.300q]}`, path)))
}

// Hides reports whether a search must leave the path out: it is forbidden, or
// reading it would need approval.
func (g Guard) Hides(tool, path string) bool {
	return g.match(thread.EffectAsk, tool, path) != nil || g.Forbids(tool, path) != nil
}

func (g Guard) match(effect thread.Effect, tool, path string) *rule {
	return g.rules.find(effect, func(r *rule) bool { return r.matches(tool, g.workspace, path) })
}

// ungranted returns those of an action's needs that the authority lacks.
func ungranted(authority Authority, action Action) []string {
	needs, granted := action.Needs, authority.Granted
	env := slices.DeleteFunc(slices.Clone(needs.Env), func(v string) bool { return slices.Contains(granted.Env, v) })
	paths := slices.DeleteFunc(slices.Clone(needs.Paths), func(path string) bool { return covers(granted.Paths, path) })
	return slices.Concat(env, paths, hosts.Lacking(granted.Hosts, needs.Hosts))
}

// covers reports whether a path is, or lies in, one of the granted ones. One that
// is [floating] is taken to start wherever that makes it so.
func covers(granted []string, path string) bool {
	_, rest, _ := strings.Cut(path, "/")
	return slices.ContainsFunc(granted, func(grant string) bool {
		if !floating(path) {
			return within(foldCase(grant), foldCase(path))
		}
		for grant != "" {
			if _, grant, _ = strings.Cut(grant, "/"); within(grant, rest) {
				return true
			}
		}
		return false
	})
}

// beyondBounds asks about an action that reaches past what the sandbox promises.
// No rule answers that question, and no posture does without trust mode.
func beyondBounds(authority Authority, action Action) Verdict {
	switch lacks := ungranted(authority, action); {
	case authority.Posture == thread.FullAccess && authority.TrustMode:
	case action.Escapes && action.Access == Write:
		return ask("%.300q is outside the workspace", action.Path)
	case action.Escapes:
		return ask("the command would run outside the sandbox")
	case len(lacks) > 0:
		return ask("it needs %.600s, which is withheld", strings.Join(lacks, ", "))
	case action.Exposes != "":
		return ask("%s", action.Exposes)
	}
	return Verdict{}
}

// strays denies a file tool a path that is out of its reach. Nobody may be watching a
// thread with full access, so it waits only for what the model has asked for on purpose.
func strays(authority Authority, action Action) Verdict {
	refuse := func(state, way string) Verdict {
		return deny("%.300q is %s, and trust_mode is off. Keep scratch files in $TMPDIR/. %s", action.Path, state,
			cmp.Or(authority.Refusal(), "If the task needs this path, ask the user: call bash with "+way))
	}
	switch {
	case authority.Posture != thread.FullAccess || authority.TrustMode:
	case action.Escapes:
		return refuse("outside the workspace", "outside_sandbox")
	case len(ungranted(authority, action)) > 0:
		return refuse("outside the workspace or withheld", fmt.Sprintf(`needs: {"paths": [%.300q]}`, action.Path))
	}
	return Verdict{}
}

// steersGit reports whether a file tool would write what git then runs unconfined.
func steersGit(authority Authority, action Action) bool {
	relative, _ := below(authority.Workspace, action.Path)
	return action.Access == Write && !action.Scratch && !authority.TrustMode && ConfiguresGit(relative)
}
