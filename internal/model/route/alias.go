package route

import (
	"slices"
	"strings"

	"github.com/holdfast-runtime/holdfast/internal/base/lists"
	"github.com/holdfast-runtime/holdfast/internal/model/price"
	"github.com/holdfast-runtime/holdfast/thread"
)

// claudeAliases are the families that Claude Code's files name in place of a model.
var claudeAliases = []string{"haiku", "sonnet", "opus", "fable"}

// Meant returns the model of a route's provider that a file which was written for another
// program means by a name, or "" if the provider seems to have none.
func (t *Table) Meant(own thread.Route, name string) string {
	e, err := t.selected(Instead(own, thread.Fallback{}))
	if err != nil {
		return ""
	}
	// These choose an effort and a window.
	name, _, _ = strings.Cut(strings.TrimSuffix(name, "[1m]"), "#")
	catalogue := lists.Map(slices.Concat(e.profile.newer, price.Models(e.profile.name)), func(m price.Model) string {
		return m.ID
	})
	known := slices.Concat([]string{own.Model}, e.names(), catalogue)
	if alias := strings.ToLower(name); slices.Contains(claudeAliases, alias) {
		return lists.Find(known, func(id string) bool { return id == alias || strings.Contains(id, "-"+alias) })
	}
	// opencode puts the provider first.
	_, bare, prefixed := strings.Cut(name, "/")
	if exact := lists.Find(known, func(id string) bool { return id == name || id == bare }); exact != "" {
		return exact
	}
	family := func(id string) string { return strings.SplitN(id, "-", 2)[0] }
	switch {
	case prefixed && family(bare) == family(own.Model):
		return bare
	case family(name) == family(own.Model), len(catalogue) == 0 && !prefixed && family(name) != "claude":
		return name
	}
	return ""
}
