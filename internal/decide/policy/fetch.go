package policy

import (
	"strings"

	"github.com/holdfast-runtime/holdfast/thread"
)

// judgeFetch decides on a tool's connection to a host that no list names. A URL can carry data away, so
// that is asked as a command would be. Where the thread has no such network, only a person can allow it.
func judgeFetch(rules ruleSet, authority Authority, action Action) Verdict {
	lacks := strings.Join(ungranted(authority, action), ", ")
	allows := rules.find(thread.EffectAllow, func(r *rule) bool { return r.namesTool(action.Tool) }) != nil
	unasked := action.Online && (allows || authority.Posture != thread.Ask)
	switch byName := judgeTool(rules, authority.Posture, action); {
	case byName.Effect == thread.EffectDeny || lacks == "" || unasked:
		return byName
	case authority.Posture == thread.Ask:
		return ask("nothing allows the host %s", lacks)
	}
	// Nobody may be watching, and the model could not know.
	return deny("%s is not among the allowed hosts. If the task needs it, tell the user, "+
		"who can add it to the thread's network", lacks)
}
