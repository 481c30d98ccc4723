package app

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"slices"
	"sync/atomic"
	"time"

	"github.com/holdfast-runtime/holdfast/internal/agent/loop"
	"github.com/holdfast-runtime/holdfast/internal/base/lists"
	"github.com/holdfast-runtime/holdfast/internal/config"
	"github.com/holdfast-runtime/holdfast/internal/decide"
	"github.com/holdfast-runtime/holdfast/internal/decide/policy"
	"github.com/holdfast-runtime/holdfast/internal/model/route"
	"github.com/holdfast-runtime/holdfast/thread"
)

// Reload reads the config again, for the turns that begin from now on. If it
// fails, nothing has changed.
func (a *App) Reload(ctx context.Context) (done thread.Reloaded, _ error) {
	a.reloading.Lock()
	defer a.reloading.Unlock()
	began, before := time.Now(), a.live.Load()
	next, err := a.succeed(ctx, before)
	if err != nil {
		a.Log.Warn("the config was not reloaded", "error", err)
		return done, err
	}
	a.hideKeys(next.current)
	a.machine.SetEnv(a.programEnviron())
	a.live.Store(next)
	before.current.routes.Close()

	cfg := next.current.routes.Config()
	done.Applied, _ = config.Changed(before.current.routes.Config(), cfg)
	_, done.NeedsRestart = config.Changed(a.opts.Config, cfg)
	a.Log.Info("reloaded the config", "applied", done.Applied, "needs_restart", done.NeedsRestart)
	// If this fails, clients only give a needless warning.
	_ = a.Lock.AnnounceReload(began, a.keysSet())
	return done, nil
}

func (a *App) generationOf(cfg config.Config) (*generation, error) {
	routes, err := route.New(cfg, a.getenv)
	if err != nil {
		return nil, err
	}
	if err := a.checkProfiles(cfg); err != nil {
		return nil, err
	}
	agentKeys, err := agentSecrets(cfg, a.getenv)
	return &generation{routes, policy.New(cfg.Rules, a.private), agentKeys}, err
}

// hideKeys comes before a generation is used.
func (a *App) hideKeys(g *generation) {
	a.redactor.Add(slices.Concat(g.routes.Secrets(), g.agentKeys)...)
	a.own.Add(g.routes.Secrets()...)
	a.keyVariables.Store(new(lists.Union(g.routes.KeyVariables(), *a.keyVariables.Load())))
}

// keysSet names the variables that hold a provider's key.
func (a *App) keysSet() []string {
	return slices.DeleteFunc(a.live.routes().KeyVariables(), func(name string) bool { return a.getenv(name) == "" })
}

func (a *App) reread(current config.Config) (*generation, error) {
	// A file that has gone, or is half way through being saved, is no wish for the
	// defaults, which have no deny rule.
	customized := len(slices.Concat(config.Changed(config.Default(), current))) > 0
	if info, err := os.Stat(current.Path); customized && err == nil && info.Size() == 0 {
		return nil, fmt.Errorf("%s is empty; to go back to the defaults, put a comment in it", current.Path)
	}
	load := a.opts.Load
	if load == nil {
		load = func() (config.Config, error) { return config.Load(current.Path, customized) }
	}
	cfg, err := load()
	if err != nil {
		return nil, err
	}
	return a.generationOf(cfg)
}

// succeed reads the next generation, and leaves each turn that has begun with
// its own. It refuses one in which an unsettled turn could not resume.
func (a *App) succeed(ctx context.Context, before *generations) (*generations, error) {
	newest, err := a.reread(before.current.routes.Config())
	if err != nil {
		return nil, thread.Errorf(thread.CodeInvalid, "%s", a.redactor.Redact(err.Error()))
	}
	next := &generations{current: newest, pinned: map[thread.TurnID]footing{}}
	needed := map[*route.Table]bool{before.current.routes: true}
	var refusal error
	err = a.Store().EachUnsettled(ctx, func(turn thread.Turn) {
		_, had := before.current.routes.Config().Agents[turn.Agent()]
		if _, has := newest.routes.Config().Agents[turn.Agent()]; had && !has && refusal == nil {
			refusal = thread.Errorf(thread.CodeConflict,
				"thread %s has an unsettled turn of the agent %q: let it end, "+
					"or cancel it, before this reload, which removes that agent", turn.ThreadID, turn.Agent())
		}
		own := before.of(turn.ID, turn.Route)
		if own.served.Check(turn.Route) != nil {
			return // It is an external agent's, or another node's.
		}
		if needed[own.served] = true; turn.Status != thread.Queued {
			next.pinned[turn.ID] = own
		}
		if lost := newest.routes.Check(turn.Route); lost != nil && refusal == nil {
			refusal = thread.Errorf(thread.CodeConflict,
				"thread %s has an unsettled turn on the route %q: let it end, or cancel it, "+
					"before this reload, in which %v", turn.ThreadID, cmp.Or(turn.ProviderID, turn.Provider), lost)
		}
	})
	next.retired = slices.DeleteFunc(append([]*route.Table{before.current.routes}, before.retired...),
		func(t *route.Table) bool { return !needed[t] })
	return next, cmp.Or(err, refusal)
}

// Providers lists what a thread can run on. See [route.Table.Describe] for probe.
func (a *App) Providers(ctx context.Context, probe bool) thread.Providers {
	providers := a.live.routes().Describe(ctx, probe)
	for _, name := range a.agents.Names() {
		providers.Agents = append(providers.Agents, thread.AgentInfo{Name: name, Available: a.agents.Installed(name)})
	}
	return providers
}

// generation is what one reading of the config gives.
type generation struct {
	routes *route.Table
	policy *policy.Policy
	// agentKeys are the secrets that it gives to external agents.
	agentKeys []string
}

// footing is what a turn runs under. The table that serves it is older than its
// generation only if its address has moved since it was accepted.
type footing struct {
	*generation
	served *route.Table
}

// generations never changes: a reload replaces it.
type generations struct {
	current *generation
	// pinned holds the turns that began under an earlier one.
	pinned map[thread.TurnID]footing
	// retired lists the routes that unsettled turns use, and the last ones in any case, newest first.
	retired []*route.Table
}

// live is the part of the config that a reload changes. It is the worker's Terms.
type live struct{ atomic.Pointer[generations] }

func (l *live) routes() *route.Table { return l.Load().current.routes }

func (l *live) limits(profile string) thread.OwnerLimits { return l.routes().Config().Limits(profile) }

func (l *live) Defaults(root thread.TurnID) thread.Patch {
	g := l.Load()
	return cmp.Or(g.pinned[root].generation, g.current).routes.Config().Defaults
}

func (l *live) Budget() thread.Budget               { return l.routes().Config().Budget }
func (l *live) Current(r thread.Route) thread.Route { return l.Load().serving(r).Current(r) }
func (l *live) Window(r thread.Route) int64         { return l.Load().serving(r).Window(r) }

func (l *live) Cost(r thread.Route, used thread.Usage) (cost int64, priced bool) {
	return l.Load().serving(r).Cost(r, used)
}

// serving returns the newest table that has a route at its recorded address.
// That covers a turn which was queued before a reload, or accepted during one.
func (g *generations) serving(r thread.Route) *route.Table {
	i := slices.IndexFunc(g.retired, func(old *route.Table) bool { return old.Serves(r) })
	if i < 0 || g.current.routes.Serves(r) {
		return g.current.routes
	}
	return g.retired[i]
}

func (g *generations) of(turn thread.TurnID, r thread.Route) footing {
	pinned, ok := g.pinned[turn]
	switch {
	case !ok:
		return footing{g.current, g.serving(r)}
	case !pinned.served.Serves(r) && g.serving(r).Serves(r):
		pinned.served = g.serving(r) // The turn has moved to a route that came after it.
	}
	return pinned
}

// settings gives the loop what a turn runs under. That goes by the root's turn,
// so a child that starts after a reload gets no rule that its parent lacks.
func (l *live) settings(view *decide.View) loop.Settings {
	f := l.Load().of(view.Settings.LatestTurnID, view.Route)
	cfg := f.routes.Config()
	return loop.Settings{
		Routes: f.served, Newest: l.routes(), Patience: cfg.ModelPatience, ClientToolTimeout: cfg.ClientToolTimeout,
		Gate: decide.Gate{Policy: f.policy, Granted: cfg.Granted, ApprovalTimeout: cfg.ApprovalTimeout},
	}
}

func (l *live) close() {
	g := l.Load()
	g.current.routes.Close()
	for _, old := range g.retired {
		old.Close()
	}
}
