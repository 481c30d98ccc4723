package policy

import (
	"slices"

	"github.com/holdfast-runtime/holdfast/internal/base/lists"
	"github.com/holdfast-runtime/holdfast/thread"
)

// WalledRefusal is all the advice for a walled thread that lacks something.
const WalledRefusal = "This thread cannot be given that: do without it."

// of returns the policy that holds for an authority. The config's allow rules are the operator's own.
func (p *Policy) of(authority Authority) *Policy {
	if !authority.Walled {
		return p
	}
	restrictions := lists.Filter(p.config, func(r *rule) bool { return r.Effect != thread.EffectAllow })
	return &Policy{given: p.given, config: restrictions, private: p.private}
}

// beyondWalls denies a walled thread all that another could be allowed by a person.
func beyondWalls(authority Authority, action Action) Verdict {
	if !authority.Walled {
		return Verdict{}
	}
	lacks := ungranted(authority, action)
	if action.Online {
		lacks = slices.DeleteFunc(lacks, func(need string) bool { return slices.Contains(action.Needs.Hosts, need) })
	}
	switch {
	case len(lacks) > 0:
		return deny("%.300s is out of reach. %s", lacks[0], WalledRefusal)
	case action.Escapes || action.Exposes != "" || action.Command != "" && !action.Confined:
		return deny("it would reach outside the workspace. %s", WalledRefusal)
	}
	return Verdict{}
}
