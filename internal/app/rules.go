package app

import (
	"context"

	"github.com/holdfast-runtime/holdfast/internal/workspace/trust"
	"github.com/holdfast-runtime/holdfast/thread"
)

// Rules implements [service.Runtime].
func (a *App) Rules(ctx context.Context, th thread.Thread) (sets []thread.RuleSet, _ error) {
	current := a.live.Load().current
	config := thread.RuleSet{Source: thread.SourceConfig, Name: a.opts.Config.Path, Rules: current.policy.Rules()}
	if th.Owner != "" {
		return []thread.RuleSet{config}, nil
	}
	if th.Agent == "" {
		config.Granted = current.routes.Config().Granted
	}
	// Without its workspace, a thread still has the other rules.
	dir, err := a.Workspace(ctx, th)
	if err == nil && dir != "" {
		place, err := a.Project(ctx, dir)
		if err != nil {
			return nil, err
		}
		sets = place.RuleSets()
	}
	if path := ownHooks(a.opts.Config.Path); path != "" {
		own, _ := trust.Own(path, dir, a.getenv("HOME"))
		sets = append(sets, thread.RuleSet{Source: thread.SourceConfig, Name: path, Rules: own.Rules})
	}
	return append(sets, config), nil
}
