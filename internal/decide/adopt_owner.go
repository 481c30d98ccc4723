package decide

import (
	"fmt"
	"slices"

	"github.com/holdfast-runtime/holdfast/internal/base/lists"
	"github.com/holdfast-runtime/holdfast/internal/decide/setting"
)

// keepFollowing keeps the profile from replacing what the operator had set on a thread, and returns its workspace.
// The owner's token can read that, so it is never one that the operator has not chosen for this owner.
func (a *Adoption) keepFollowing() (workspace string) {
	th, given := a.th, a.given
	if given.Parent != nil {
		return given.Parent.Workspace
	}
	settings := func(names []string) []string {
		return lists.Filter(lists.Map(setting.All, func(s setting.Setting) string { return s.Name }),
			func(name string) bool { return slices.Contains(names, name) })
	}
	th.Adherence.Following = given.Following
	th.Adherence.Pinned, th.Adherence.Chosen = settings(given.Following.Pinned), settings(given.Following.Chosen)
	if !given.KeepPermissions {
		// The owner's token may name another profile than the file does, so each that it follows judges them anew.
		th.Adherence.unpin("profile")
		th.Adherence.Unvouched = th.Adherence.Pinned
	}
	switch lent := th.Adherence.pins("workspace"); {
	case given.Workspace != "":
		th.Adherence.pin([]string{"workspace"})
		return given.Workspace
	case lent && (given.KeepPermissions || th.Workspace == ""):
		return th.Workspace
	case lent:
		th.Adherence.unpin("workspace")
		a.Notice(fmt.Sprintf("It is no longer lent the workspace %.1024q, and has only its profile's.", th.Workspace))
	}
	return given.Profile.WorkspaceOf(th.Owner)
}
