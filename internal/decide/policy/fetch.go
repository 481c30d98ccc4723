package policy

import (
	"strings"

	"github.com/holdfast-runtime/holdfast/internal/base/hosts"
	"github.com/holdfast-runtime/holdfast/thread"
)

// judgeFetch decides on a tool's connection to a host. A URL can carry data away, so one that no list
// names is asked as a command would be. Where the thread has no such network, only a person can allow it.
func judgeFetch(rules ruleSet, authority Authority, action Action) Verdict {
	lacks := strings.Join(ungranted(authority, action), ", ")
	// A pattern such as web_* may have been written for someone's own tools.
	allows := rules.find(thread.EffectAllow, func(r *rule) bool { return r.Tool == action.Tool }) != nil ||
		rules.forHost(thread.EffectAllow, action.Host) != nil
	unasked := action.Online && (allows || authority.Posture != thread.Ask)
	denies, asks := rules.forHost(thread.EffectDeny, action.Host), rules.forHost(thread.EffectAsk, action.Host)
	switch byName := judgeTool(rules, authority.Posture, action); {
	case denies != nil:
		return deny("the rule for host %q denies it", denies.Host)
	case byName.Effect == thread.EffectDeny:
		return byName
	case asks != nil && (lacks == "" || unasked):
		return ask("the rule for host %q asks first", asks.Host)
	case lacks == "" || unasked:
		return byName
	case authority.Posture == thread.Ask:
		return ask("nothing allows the host %s", lacks)
	}
	// Nobody may be watching, and the model could not know.
	return deny("%s is not among the allowed hosts. If the task needs it, tell the user, "+
		"who can add it to the thread's network", lacks)
}

func (s ruleSet) forHost(effect thread.Effect, host string) *rule {
	target, err := hosts.Parse(host)
	return s.find(effect, func(r *rule) bool { return err == nil && r.Host != "" && hosts.Of(r.Host).Allows(target) })
}

// HoldsHost reports whether a rule denies a fetch from a host, or has it asked.
func (g Guard) HoldsHost(host string) bool {
	return g.rules.forHost(thread.EffectDeny, host) != nil || g.rules.forHost(thread.EffectAsk, host) != nil
}
