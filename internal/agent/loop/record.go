package loop

import (
	"context"

	"github.com/holdfast-runtime/holdfast/internal/agent"
	"github.com/holdfast-runtime/holdfast/internal/decide"
	"github.com/holdfast-runtime/holdfast/internal/decide/policy"
)

// needsSpan reports whether a call may change files without saying how to take that back.
func (c *plannedCall) needsSpan() bool {
	action := c.Action
	return c.Reversal == nil && action.Access != policy.Read && !action.Looks && (!action.Scratch || len(c.Also) > 0)
}

// recorded runs work that is no call's, and counts what it changes as the turn's.
func (r *run) recorded(ctx context.Context, work func()) error {
	err := agent.Record(ctx, r.turn, r.cfg.Workspace, r.scope(r.turn.View()), r.turn.Commit,
		func(step *decide.Step) bool {
			step.Rest() // A kill meanwhile cuts off no model call.
			return true
		})
	if err != nil {
		return err
	}
	work()
	return agent.Conclude(r.turn, r.cfg.Workspace, r.turn.Commit, agent.Nothing)
}
