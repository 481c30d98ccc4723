package decide

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"path"
	"strings"

	"github.com/holdfast-runtime/holdfast/internal/decide/setting"
	"github.com/holdfast-runtime/holdfast/thread"
)

// A thread that has an owner is walled: it has its workspace, and nothing that the operator has for itself.

// OwnerMark ends a profile's workspace, and stands for each owner's own directory.
const OwnerMark = "{owner}"

// OwnerDir names an owner's directory. No choice of an id leads to another's, or to one that was there before.
func OwnerDir(owner thread.OwnerID) string { return fmt.Sprintf("%.16x", sha256.Sum256([]byte(owner))) }

// WorkspaceOf returns the one that the profile gives an owner, if it gives any.
func (p Profile) WorkspaceOf(owner thread.OwnerID) string {
	if p.Workspaces == "" {
		return ""
	}
	return path.Join(p.Workspaces, OwnerDir(owner))
}

// OwnsWorkspace reports whether a thread works in its owner's own directory, and not in one that it is lent.
func OwnsWorkspace(th thread.Thread) bool {
	return th.Owner != "" && strings.HasSuffix(th.Workspace, "/"+OwnerDir(th.Owner))
}

// walledGrants are the variables that the operator has granted to just this thread. An owner's own files are no
// secret from that owner.
func walledGrants(s thread.Thread, workspace string) thread.Needs {
	granted := thread.Needs{Env: s.Granted.Env}
	if OwnsWorkspace(s) && workspace != "" {
		granted.Paths = []string{workspace}
	}
	return granted
}

// CheckWalls refuses settings under which a thread with an owner could not be walled off.
func CheckWalls(th thread.Thread, patch thread.Patch) error {
	if setting.Apply(&th, patch); th.Owner == "" {
		return nil
	}
	var name string
	switch {
	case th.Agent != "":
		name = "an external agent"
	case th.TrustMode:
		name = "trust_mode"
	case th.Worktree || th.Checkout != nil:
		name = "a worktree"
	case len(th.Granted.Paths)+len(th.Granted.Hosts) > 0:
		name = "granted paths or hosts"
	default:
		return nil
	}
	return invalid("a thread that has an owner is walled off from the rest of the machine, so it cannot have %s", name)
}

// walledEnvironment is what a caller gave for a walled thread, with nothing of the daemon's under it.
func walledEnvironment(given *Environment) *Environment {
	env := *cmp.Or(given, new(Environment))
	env.Walled = true
	return &env
}

// LeaveWorkspace has the root thread's profile replace a workspace that it had only by default.
func (tx *Tx) LeaveWorkspace() { tx.root().Adherence.unpin("workspace") }
