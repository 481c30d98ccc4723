// Package loop is the built-in agent. It is a re-entrant step: look at what
// is committed, do the one next thing, commit. Nothing that matters lives in
// its memory, so going on after an approval and going on after a crash are the
// same code.
package loop

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/holdfast-runtime/holdfast/internal/agent"
	"github.com/holdfast-runtime/holdfast/internal/agent/hook"
	"github.com/holdfast-runtime/holdfast/internal/decide"
	"github.com/holdfast-runtime/holdfast/internal/model"
	"github.com/holdfast-runtime/holdfast/internal/model/route"
	"github.com/holdfast-runtime/holdfast/internal/setup"
	"github.com/holdfast-runtime/holdfast/internal/tool"
	"github.com/holdfast-runtime/holdfast/internal/workspace"
	"github.com/holdfast-runtime/holdfast/thread"
)

// Config is what the loop works with.
type Config struct {
	// Settings says what a turn runs under.
	Settings func(*decide.View) Settings
	// Tools returns the built-in tools of a turn. Their names must be the same for every turn.
	Tools func(*decide.View) []tool.Tool
	// Extra are a program's own tools, and Sources supply more.
	Extra   []tool.Tool
	Sources tool.Sources
	// Project gives a turn its hooks and its project's rules. Its sources take the place of those above.
	Project hook.Load
	// Workspace has the threads' files, and what the tools left running for a turn.
	Workspace workspace.Workspace
	// Resolve returns a thread's directory without symlinks, if it can be worked in.
	Resolve func(context.Context, thread.Thread) (string, error)
	// Setup finds a workspace's instructions, skills, agents and commands. Links are the digests
	// of what the user has trusted to lead out of the project.
	Setup func(view *decide.View, at workspace.Scope, links []string) *setup.Setup

	// Runners names the webhooks that run client tools.
	Runners []string

	// FirstRetry is the delay before a model call's second attempt.
	FirstRetry time.Duration
	// Log gets what an owner is not told.
	Log *slog.Logger
}

// Settings are the part of the config that a reload may change between turns.
type Settings struct {
	// Routes serves the turn's route, and Newest has those that it may move to.
	Routes, Newest *route.Table
	// Patience is how long the turn may wait for its provider.
	Patience time.Duration
	// Gate gets its workspace from the loop.
	Gate              decide.Gate
	ClientToolTimeout time.Duration
}

// Loop is the built-in [agent.Engine].
type Loop struct {
	cfg       Config
	tools     catalog
	histories *historyCache
	ceilings  *lru.Cache[model.Model, ceiling]
}

// New returns the built-in engine. The extra tools must pass the same checks as a client's.
func New(cfg Config) (*Loop, error) {
	cfg.FirstRetry = cmp.Or(cfg.FirstRetry, defaultFirstRetry)
	l := &Loop{cfg: cfg, tools: newCatalog(cfg.Tools(&decide.View{})), histories: newHistoryCache()}
	l.ceilings, _ = lru.New[model.Model, ceiling](maxCeilings) // It fails only for no room.
	seen := map[string]bool{}
	for _, t := range cfg.Extra {
		if err := l.checkTool(thread.ClientTool{Name: t.Spec.Name, InputSchema: t.Spec.Schema}, seen); err != nil {
			return nil, fmt.Errorf("tools: %w", err)
		}
	}
	l.tools = newCatalog(cfg.Tools(&decide.View{}), cfg.Extra)
	return l, nil
}

// EndTurn implements [agent.Engine].
func (l *Loop) EndTurn(id thread.TurnID) { l.cfg.Workspace.EndTurn(id) }

// run is one stretch of work on a turn, from a claim to the next park or the end.
type run struct {
	*Loop
	settings Settings
	turn     *meter
	model    model.Model
	// address is the turn's route as it is configured now, and health what was known of it at its last failure.
	address thread.Route
	health  decide.Health
	// failing is when the first of a call's attempts failed.
	failing time.Time
	// first says that no call of the turn's tree has got through.
	first bool
	// tools are the loop's own, then those of the sources.
	tools   catalog
	sources []tool.Found
	// workspace has its symlinks resolved. It is empty if no tool needs one.
	workspace string
	// setup is nil if there is no workspace. setupFacts are made of it when they are first wanted.
	setup      *setup.Setup
	setupFacts facts
	history    *history
	project    hooked
	// tooLong says that the model has just refused the history for its size.
	tooLong bool
	// begun is the reply so far, if it was cut short. Until it is whole it is in no
	// transcript, so after a crash it begins again, like any reply that broke off.
	begun model.Reply
	// spoke says that the last model call has added text to the open message.
	spoke bool
	// summaryRefused says that the service would not summarize the history, for its content.
	summaryRefused bool
	// searches counts the times that the history was searched for refused content.
	searches int
}

// Run implements [agent.Engine].
func (l *Loop) Run(ctx context.Context, claimed agent.Turn) (err error) {
	ctx, log := agent.NewLog(ctx, claimed)
	r := &run{Loop: l, settings: l.cfg.Settings(claimed.View()), turn: &meter{Log: log}}
	defer func() { err = cmp.Or(r.turn.Close(), err) }()
	if err := r.begin(ctx); err != nil {
		return err
	}
	for err = r.discover(ctx); err == nil && r.turn.View().Held; err = r.step(ctx) {
		select {
		case <-r.draining():
			return nil
		case <-ctx.Done():
			return ctx.Err()
		default:
		}
	}
	if ended := r.turn.View().Ended; ended || err == nil {
		l.histories.put(r.history, !ended)
	}
	return err
}

// draining lets a reply that is being continued come to its end, as one that streams may.
func (r *run) draining() <-chan struct{} {
	if r.begun.Text != "" {
		return nil
	}
	return r.turn.Draining()
}

func (r *run) begin(ctx context.Context) (err error) {
	view := r.turn.View()
	if r.first = !view.Called; r.NeedsWorkspace(view.Settings.Tools) {
		if r.workspace, err = r.cfg.Resolve(ctx, view.Settings); err != nil {
			return err
		}
		r.settings.Gate.Workspace = r.workspace
	}
	if err := r.loadProject(ctx); err != nil {
		return err
	}
	r.findSetup(view)
	return r.takeRoute(view)
}

func (r *run) step(ctx context.Context) error {
	if r.workspace != "" {
		if _, err := r.cfg.Workspace.Resolve(r.workspace); err != nil {
			return thread.Errorf(thread.CodeNoWorkspace, "%v", err)
		}
	}
	if err := r.heed(ctx); err != nil {
		return err
	}
	if calls := r.turn.View().Calls; len(calls) > 0 {
		return r.runCalls(ctx, calls)
	}
	if r.turn.moved() {
		return r.followMove()
	}
	if err := r.history.catchUp(ctx, r.turn); err != nil {
		return err
	}
	next := r.callModel
	if due := r.dueHook(); due != nil {
		next = due
	} else if clearing := r.clearing(); clearing != nil {
		next = clearing
	} else if r.mustCompact() {
		next = r.compact
	}
	if err := next(ctx); !errors.Is(err, errAnew) {
		return err
	}
	return nil
}
