package app

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/holdfast-runtime/holdfast/internal/agent"
	"github.com/holdfast-runtime/holdfast/internal/decide"
	"github.com/holdfast-runtime/holdfast/internal/model/route"
	"github.com/holdfast-runtime/holdfast/internal/tool"
	"github.com/holdfast-runtime/holdfast/internal/tool/handoff"
	"github.com/holdfast-runtime/holdfast/internal/tool/skill"
	"github.com/holdfast-runtime/holdfast/internal/workspace"
	"github.com/holdfast-runtime/holdfast/thread"
)

// watchedEngine has each turn say what the workspace put back of its commands' changes to
// git's config and hooks, down to those of its last background process.
type watchedEngine struct {
	agent.Engine
	commands workspace.Commands
}

func (e watchedEngine) Run(ctx context.Context, claimed agent.Turn) error {
	turn, id := watchedTurn{claimed, e.commands}, claimed.View().Claim.Turn
	err := e.Engine.Run(ctx, turn)
	if turn.View().Held && !turn.Spared() {
		// The worker is about to end the turn or give it up.
		e.commands.EndTurn(id)
		if notices, _ := e.commands.Notices(id); len(notices) > 0 {
			_ = turn.Commit((*decide.Step).Rest) // If this fails, they are logged.
		}
	}
	return err
}

type watchedTurn struct {
	agent.Turn
	commands workspace.Commands
}

var errUnchecked = errors.New("the turn would end before its last check")

func (t watchedTurn) Commit(commands func(*decide.Step)) error {
	id := t.View().Claim.Turn
	notices, more := t.commands.Notices(id)
	err := t.Turn.Commit(func(step *decide.Step) {
		for _, notice := range notices {
			step.Notify(notice)
		}
		if commands(step); more && step.View().Ended {
			step.Abort(errUnchecked)
		}
	})
	if errors.Is(err, errUnchecked) {
		t.commands.EndTurn(id)
		return t.Commit(commands)
	}
	if err == nil {
		t.commands.Shown(id, len(notices))
	}
	return err
}

// scratchPace is brisk where another node can delete a thread whose files are here.
func (a *App) scratchPace() time.Duration {
	if a.Alone() {
		return time.Minute
	}
	return 5 * time.Second
}

// sweepScratch removes the temporary directories and adopted processes of turns that ended on another
// node, or while this one was down.
func (a *App) sweepScratch(ctx context.Context) error {
	resting := a.machine.Resting()
	if len(resting) == 0 {
		return nil
	}
	live, err := a.Store().LiveTurns(ctx)
	slices.Sort(live)
	for _, id := range resting {
		if _, found := slices.BinarySearch(live, id); !found && err == nil {
			a.machine.Over(id)
			a.machine.EndTurn(id)
		}
	}
	return err
}

// builtInTools adds to the workspace's tools those that a turn hands off. Of the external agents
// it offers only the config's: that a program is installed is no permission to give it the workspace.
func (a *App) builtInTools(local []tool.Tool) func(*decide.View) []tool.Tool {
	local = append(local, skill.Tool(), handoff.Question(), handoff.Wait(), handoff.Todo())
	return func(turn *decide.View) []tool.Tool {
		routeOf := func(agent, model string) (thread.Route, error) {
			if agent != "" {
				return a.agents.Route(agent, model)
			}
			own := turn.Route
			return a.live.settings(turn).Routes.Select(
				route.Selection{Provider: own.Provider, ProviderID: own.ProviderID, Model: cmp.Or(model, own.Model)})
		}
		children := handoff.Children{Depth: turn.Depth, Route: routeOf}
		if turn.Settings.Owner != "" {
			// An owner can write a named agent's file, and is held to the profile's model.
			children.Meant = func(string) string { return turn.Route.Model }
			return slices.Concat(local, children.Tools())
		}
		children.Agents = a.agents.Configured()
		children.Meant = func(model string) string { return a.live.settings(turn).Routes.Meant(turn.Route, model) }
		return slices.Concat(local, children.Tools())
	}
}
