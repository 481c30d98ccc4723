package app

import (
	"context"

	"github.com/holdfast-runtime/holdfast/internal/decide"
	"github.com/holdfast-runtime/holdfast/internal/workspace"
	"github.com/holdfast-runtime/holdfast/internal/workspace/trust"
	"github.com/holdfast-runtime/holdfast/thread"
)

// ReadScope implements [service.Runtime].
func (a *App) ReadScope(ctx context.Context, th thread.Thread) (at workspace.Scope, _ error) {
	dir, err := a.Workspace(ctx, th)
	if err != nil {
		return at, thread.Errorf(thread.CodeConflict, "%v", err)
	}
	var project trust.InForce
	if th.Owner == "" {
		place := trust.At(dir, a.getenv("HOME"))
		records, err := a.Store().Trusted(ctx, place.Dirs()...)
		if err != nil {
			return at, err
		}
		place.Read(records)
		place.InForce(&project)
	}
	authority := decide.Gate{Workspace: dir}.Authority(th)
	// A grant is for commands, whose output is redacted.
	authority.Granted = thread.Needs{}
	guard := a.live.Load().current.policy.With(project.Rules).Guard(authority)
	return workspace.Scope{Root: th.ID, Workspace: dir, Guard: &guard, Walled: authority.Walled}, nil
}
