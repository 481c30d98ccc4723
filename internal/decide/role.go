package decide

import (
	"slices"
	"strings"
)

// Role is what a named agent's file makes of a child. It only ever takes from the child's authority.
type Role struct {
	Name   string `json:"name,omitempty"`
	Prompt string `json:"prompt,omitempty"`
	// A tool must be in each list of Only, and not in Not. A namespace stands for all its tools.
	Only [][]string `json:"only,omitempty"`
	Not  []string   `json:"not,omitempty"`
	// Plan keeps the child in plan mode.
	Plan bool `json:"plan,omitempty"`
}

// under returns the role with a parent's limits too, so that delegating is no way round them.
func (r Role) under(parent Role) Role {
	r.Only, r.Not, r.Plan = slices.Concat(parent.Only, r.Only), slices.Concat(parent.Not, r.Not), r.Plan || parent.Plan
	return r
}

func (r Role) limitsTools() bool { return len(r.Only)+len(r.Not) > 0 }

// Allows reports whether the child may use a tool.
func (r Role) Allows(tool string) bool {
	covers := func(name string) bool { return name == tool || strings.HasPrefix(tool, name+"__") }
	lacks := func(list []string) bool { return !slices.ContainsFunc(list, covers) }
	return lacks(r.Not) && !slices.ContainsFunc(r.Only, lacks)
}
