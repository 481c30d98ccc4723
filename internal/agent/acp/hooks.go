package acp

import (
	"context"

	"github.com/holdfast-runtime/holdfast/internal/agent/hook"
	"github.com/holdfast-runtime/holdfast/internal/decide"
	"github.com/holdfast-runtime/holdfast/internal/decide/setting"
	"github.com/holdfast-runtime/holdfast/internal/workspace"
	"github.com/holdfast-runtime/holdfast/thread"
)

// loadProject adds the project's rules to the gate, and finds the hooks that judge the agent's requests.
func (r *run) loadProject(ctx context.Context) error {
	dir, err := r.cfg.Workspace.Resolve(r.turn.View().Settings.Workspace)
	if err != nil {
		return thread.Errorf(thread.CodeNoWorkspace, "%v", err)
	}
	if r.project, err = r.cfg.Project(ctx, r.turn, dir); err != nil {
		return err
	}
	r.settings.Gate.Policy = r.settings.Gate.Policy.With(r.project.Rules)
	r.tellOnce(r.project.Alerts)
	return nil
}

func (r *run) tellOnce(notices []string) {
	if len(notices) > 0 {
		r.turn.Later(0, func(step *decide.Step) { step.NotifyOnce(notices...) })
	}
}

// screen has the hooks look at a request. An agent takes only yes or no, so a person must
// judge a call that they would change.
func (r *run) screen(ctx context.Context, a *ask) error {
	if !r.project.Guards() || a.plan.Fault != "" {
		return nil
	}
	view, gate, env := r.turn.View(), r.settings.Gate, r.turn.Environment()
	authority, network := gate.Authority(view.Settings), setting.Network(view.Settings)
	hooks := hook.Runner{
		InForce: &r.project.InForce, Commands: r.cfg.Workspace, View: view, Redactor: r.turn.Redactor(),
		Scope: workspace.Scope{
			Root: view.Settings.ID, Turn: view.Claim.Turn, Workspace: gate.Workspace, Env: env.Open,
			Withheld: env.Withheld, Granted: authority.Granted, Guard: new(gate.Policy.Guard(authority)),
			Network: network.All(), Hosts: network, Pinned: r.project.Pinned,
		},
	}
	name, _ := a.call.tool()
	answer, err := hooks.Before(ctx, hook.Call{
		ID: thread.CallID(a.call.ID), Tool: name, Input: a.call.RawInput, Actions: a.plan.Actions,
	})
	if answer.Input != nil && answer.Effect != thread.EffectDeny {
		answer.Effect, answer.Reason = thread.EffectAsk, "it would change this call, which the agent does not allow"
	}
	r.tellOnce(answer.Notices)
	answer.Advise(&a.plan)
	return err
}
