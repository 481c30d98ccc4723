package decide

import (
	"bytes"
	"slices"

	"github.com/holdfast-runtime/holdfast/internal/base/lists"
	"github.com/holdfast-runtime/holdfast/internal/base/rawjson"
	"github.com/holdfast-runtime/holdfast/internal/decide/setting"
	"github.com/holdfast-runtime/holdfast/thread"
)

// What the operator gives to an owner's thread stays the operator's to take back.

// pinGiven holds for a value that the thread had already too, or its owner could choose it first and undo it later.
func (tx *Tx) pinGiven(patch thread.Patch) {
	if root := tx.root(); root.Owner != "" {
		root.Adherence.pin(setting.Given(patch))
		tx.saveThread(root)
	}
}

func partTools(tools []thread.ClientTool) (operators, owners []thread.ClientTool) {
	return lists.Filter(tools, func(t thread.ClientTool) bool { return !t.FromOwner }),
		lists.Filter(tools, func(t thread.ClientTool) bool { return t.FromOwner })
}

// VetFork refuses an owner's fork of a thread to which the operator has given more authority than the profile
// does. The copy would keep that after the operator had taken it back.
func (p Profile) VetFork(th *Thread) error {
	more := p.beyond(th, th.Adherence.Pinned)
	if env := th.Environment; env != nil && len(env.Open)+len(env.Secret) > 0 {
		more = append(more, "env")
	}
	if len(more) > 0 {
		return forbidden("this thread's %s is beyond what the profile %q allows, so only the operator can fork it",
			more[0], p.Name)
	}
	return nil
}

// beyond picks those of some settings in which a thread has more authority than the profile gives.
func (p Profile) beyond(th *Thread, names []string) []string {
	usual := p.ceiling(&Thread{Thread: thread.Thread{Owner: th.Owner}})
	more := setting.Beyond(setting.Only(th.Thread, names...), usual)
	more = slices.DeleteFunc(more, func(name string) bool {
		switch name {
		case "rules":
			return !slices.ContainsFunc(th.Rules, func(rule thread.Rule) bool {
				return rule.Effect == thread.EffectAllow && !slices.Contains(usual.Rules, rule)
			})
		case "dynamic_tools":
			return !slices.ContainsFunc(th.ClientTools, func(tool thread.ClientTool) bool {
				return !tool.FromOwner && !slices.ContainsFunc(usual.ClientTools, func(given thread.ClientTool) bool {
					return bytes.Equal(rawjson.Of(given), rawjson.Of(tool))
				})
			})
		}
		return slices.Contains(powerless, name)
	})
	if th.Tools == nil {
		more = append(more, "tools")
	}
	return more
}

// dropUnvouched takes back what only an imported file says that the operator gave, if the profile allows less.
func (p Profile) dropUnvouched(th *Thread) (dropped []string) {
	a := &th.Adherence
	if len(a.Unvouched) == 0 {
		return nil
	}
	dropped = lists.Filter(p.beyond(th, a.Unvouched), func(name string) bool {
		return slices.Contains(a.Unvouched, name)
	})
	a.unpin(dropped...)
	return dropped
}

// passToolsOn follows a change of the root thread. A turn that was given an owner's tools has copies of the
// operator's beside them, which must not outlast that.
func (tx *Tx) passToolsOn(before thread.Thread) {
	old, _ := partTools(before.ClientTools)
	now, _ := partTools(tx.root().ClientTools)
	if before.Owner == "" || sameTools(old, now) {
		return
	}
	for _, turn := range tx.tree.Turns {
		if copies, own := partTools(turn.Overrides.ClientTools); turn.Overrides.ClientTools != nil &&
			sameTools(copies, old) {
			turn.Overrides.ClientTools = Profile{OwnTools: true}.keepOwnTools(now, own)
			tx.saveTurn(turn)
		}
	}
}

func sameTools(one, other []thread.ClientTool) bool {
	return len(one)+len(other) == 0 || bytes.Equal(rawjson.Of(one), rawjson.Of(other))
}

// keepOwnTools is [Profile.withOwnTools] that leaves out those which are no longer allowed.
func (p Profile) keepOwnTools(operators, own []thread.ClientTool) []thread.ClientTool {
	all := append([]thread.ClientTool{}, operators...)
	for _, tool := range own {
		if with, err := p.withOwnTools(all, []thread.ClientTool{tool}); err == nil {
			all = with
		}
	}
	return all
}
