package policy

import (
	"slices"

	"github.com/holdfast-runtime/holdfast/thread"
)

// With returns the policy with a project's rules too. Like a thread's, they lift nothing off the deny list.
func (p *Policy) With(rules []thread.Rule) *Policy {
	if len(rules) == 0 {
		return p
	}
	wider := *p
	wider.given, wider.config = slices.Concat(p.given, rules), p.config.with(rules)
	return &wider
}
