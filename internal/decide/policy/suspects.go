package policy

import (
	"fmt"
	"slices"

	"github.com/holdfast-runtime/holdfast/thread"
)

// Suspects returns a test that passes every path which may be kept from a command, whatever is granted or lifted.
// Two guards with the same key have the same test.
func (g Guard) Suspects() (key string, test func(path string) bool) {
	rules := slices.DeleteFunc(slices.Clone(g.rules), func(r *rule) bool {
		return r.Effect == thread.EffectAllow || r.Path == ""
	})
	key = fmt.Sprintf("%q %q", g.workspace, g.policy.private)
	for _, r := range rules {
		key += fmt.Sprintf(" %q %q", r.Tool, r.Path)
	}
	return key, func(path string) bool {
		relative, _ := below(g.workspace, path)
		return isSecret(relative, path) || g.bars(shellTool, path) != nil || exposesProcess("grep", path) ||
			slices.ContainsFunc(rules, func(r *rule) bool {
				return r.matches(shellTool, g.workspace, path) || r.matches("grep", g.workspace, path)
			})
	}
}
