package acp

import (
	"context"
	"slices"

	sdk "github.com/coder/acp-go-sdk"

	"github.com/holdfast-runtime/holdfast/internal/agent"
	"github.com/holdfast-runtime/holdfast/internal/decide"
	"github.com/holdfast-runtime/holdfast/internal/workspace"
	"github.com/holdfast-runtime/holdfast/thread"
)

// An agent does not wait for us before each of its calls. So all that changes while it is at work counts as
// the turn's, and nothing that changes while it only waits for a person.

// record commits a command after which the agent goes to work, unless the command returns false.
func (r *run) record(ctx context.Context, command func(*decide.Step) bool) error {
	view, gate := r.turn.View(), r.settings.Gate
	at := workspace.Scope{
		Workspace: gate.Workspace, Env: r.turn.Environment().Open,
		Guard: new(gate.Policy.Guard(gate.Authority(view.Settings))),
	}
	recording := r.cfg.Workspace.Recording(view.Claim.Turn)
	return agent.Record(ctx, r.turn, r.cfg.Workspace, at, r.turn.Commit,
		func(step *decide.Step) bool { return command(step) && !recording })
}

// pauseFor comes before a request can reach a person.
func (r *run) pauseFor(a *ask) {
	for _, c := range r.calls {
		asked := slices.ContainsFunc(r.asks, func(a *ask) bool { return a.call == c })
		if !asked && !c.denied && c.Status == sdk.ToolCallStatusInProgress {
			return
		}
	}
	if view := r.turn.View(); r.settings.Gate.Foresee(view, decide.CallState{}, a.plan) == thread.EffectAsk {
		r.cfg.Workspace.PauseSpans(view.Claim.Turn)
	}
}

// keepRecording is for an agent that has withdrawn its request, and gone on.
func (r *run) keepRecording(ctx context.Context) error {
	if len(r.asks) > 0 || r.cfg.Workspace.Recording(r.turn.View().Claim.Turn) {
		return nil
	}
	return r.record(ctx, func(*decide.Step) bool { return true })
}
