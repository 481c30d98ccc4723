package policy

import "github.com/holdfast-runtime/holdfast/thread"

// editsTool, as a path rule's tool, stands for all of editTools.
const editsTool = "edits"

var editTools = set("write edit apply_patch")

// AllEdits is the rule that an allow adds if it is remembered with [thread.ScopeEdits].
var AllEdits = thread.Rule{Effect: thread.EffectAllow, Tool: editsTool, Path: "**"}

// allowsWrite reports whether a rule allows a change. One for all edits takes in the turn's scratch files, and
// leaves out what would later run by itself: whoever gave it has not seen the file.
func (g Guard) allowsWrite(action Action, relative string) bool {
	return g.rules.find(thread.EffectAllow, func(r *rule) bool {
		if r.Rule == AllEdits && (action.Scratch || runsLater(relative)) {
			return action.Scratch
		}
		return r.matches(action.Tool, g.workspace, action.Path)
	}) != nil
}
