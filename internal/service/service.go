// Package service has one method for each thing that a caller can ask of a runtime.
// Every edge goes through it, and it alone judges who may see and do what.
//
// A method checks what the pure rules cannot, does what is too slow for a
// transaction, and then hands one command to package decide.
package service

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/holdfast-runtime/holdfast/internal/base/jwks"
	"github.com/holdfast-runtime/holdfast/internal/decide"
	"github.com/holdfast-runtime/holdfast/internal/model/route"
	"github.com/holdfast-runtime/holdfast/internal/notify/push"
	"github.com/holdfast-runtime/holdfast/internal/notify/telemetry"
	"github.com/holdfast-runtime/holdfast/internal/store"
	"github.com/holdfast-runtime/holdfast/internal/store/logins"
	"github.com/holdfast-runtime/holdfast/internal/store/rates"
	"github.com/holdfast-runtime/holdfast/internal/store/tokens"
	"github.com/holdfast-runtime/holdfast/internal/worker"
	"github.com/holdfast-runtime/holdfast/internal/workspace"
	"github.com/holdfast-runtime/holdfast/internal/workspace/trust"
	"github.com/holdfast-runtime/holdfast/thread"
)

// Config is what a service works with.
type Config struct {
	Runtime Runtime
	// Routes returns those of the config that is in force.
	Routes  func() *route.Table
	Metrics *telemetry.Metrics
	Push    *push.Sender
	// Token is the operator's.
	Token string
	// Workspace is for threads that name none. Home is what ~ stands for in one that they name.
	Workspace, Home string
	// Files is where an undo restores them.
	Files workspace.Files
	// Worktrees makes, merges and removes those of threads.
	Worktrees workspace.Worktrees
	// KeepEnv returns what may be stored of a caller's environment. Its secrets are kept at least until done is called.
	KeepEnv func(map[string]string) (stored *decide.Environment, done func(), err error)
}

// Runtime answers for the config and the machine.
type Runtime interface {
	Providers(ctx context.Context, probe bool) thread.Providers
	Reload(context.Context) (thread.Reloaded, error)
	WorkspaceStatus(context.Context) (workspace.Status, error)
	// Workspace returns a thread's directory without symlinks, if it can be worked in.
	Workspace(context.Context, thread.Thread) (string, error)
	// Project reads what a directory has to be trusted for.
	Project(ctx context.Context, dir string) (*trust.Place, error)
	Setup(ctx context.Context, workspace string) (thread.Setup, error)
	// Rules are those that a root thread has from outside its own settings.
	Rules(context.Context, thread.Thread) ([]thread.RuleSet, error)
	// ReadScope is what a root thread's read tool may reach with no approval and no grant.
	ReadScope(context.Context, thread.Thread) (workspace.Scope, error)
}

// Service is safe for concurrent use. It lasts as long as its worker.
type Service struct {
	cfg    Config
	worker *worker.Worker
	store  *store.Store
	logins logins.Logins
	tokens *tokens.Tokens
	rates  *rates.Counter
	jwts   *jwks.Verifier
	// refusedJWT is the second in which the refusal of one was last logged.
	refusedJWT atomic.Int64
	// importing admits one import at a time, copying one export or backup, and restoring one restore of files.
	importing, copying, restoring gate
	// asking admits a few side questions, and trying a few test notices.
	asking, trying gate
	// erasing wakes the erasure of owners.
	erasing chan struct{}
	// merging admits one merge of a worktree, and making is shared by those who make one.
	merging gate
	making  sync.RWMutex
}

// New returns the service of a node.
func New(w *worker.Worker, cfg Config) *Service {
	s := &Service{
		cfg: cfg, worker: w, store: w.Store(), logins: logins.New(w.Store()), tokens: tokens.New(w.Store()),
		importing: make(gate, 1), copying: make(gate, 1), restoring: make(gate, 1), merging: make(gate, 1),
		asking: make(gate, maxSideQuestions), trying: make(gate, maxPushTrials), erasing: make(chan struct{}, 1),
	}
	s.rates, s.jwts = rates.New(s.store), jwks.New(s.store.Clock)
	w.Repeat("clear what transfers left", worker.Pace{Before: worker.TidyEvery}, s.sweepTransfers)
	w.Repeat("remove unused worktrees", worker.Pace{After: sweepWorktreesEvery}, s.sweepWorktrees)
	w.Repeat("erase owners", worker.Pace{After: erasureRetry, Wake: s.erasing}, s.eraseOwners)
	w.Repeat("drop old audit entries", worker.Pace{After: time.Minute}, s.sweepAudit)
	w.OnTick(s.tick)
	return s
}

// Ready returns an error that says why, if the node should get no requests.
func (s *Service) Ready() error { return s.worker.Ready() }

// Stopping reports whether a shutdown has begun.
func (s *Service) Stopping() bool { return s.worker.Draining().Err() != nil }

// CheckMemory says whether an edge may take in a large request.
func (s *Service) CheckMemory() error { return s.worker.CheckMemory() }

// gate lets one caller through at a time.
type gate chan struct{}

func (g gate) leave() { <-g }

func (s *Service) enter(ctx context.Context, g gate) error {
	select {
	case g <- struct{}{}:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	case <-s.worker.Draining().Done():
		return worker.ErrDraining
	}
}

// ifFree leaves out a cleaning if somebody is inside, who has done it first.
func (g gate) ifFree(clean func() error) error {
	select {
	case g <- struct{}{}:
		defer g.leave()
		return clean()
	default:
		return nil
	}
}

// backlogWait keeps a database that is away from costing a scrape all its metrics.
const backlogWait = 2 * time.Second

// ProviderQuery says how far to look for providers.
type ProviderQuery struct {
	Probe bool `query:"probe" doc:"Also ask the built-in local providers that the config does not name."`
}

// Providers lists the model providers and the external agents.
func (s *Service) Providers(ctx context.Context, who Caller, query ProviderQuery) (thread.Providers, error) {
	return serve(ctx, s, who, toRead, "", func() (thread.Providers, error) {
		return s.cfg.Runtime.Providers(ctx, query.Probe), nil
	})
}

// Reload reads the config again, for the turns from now on.
func (s *Service) Reload(ctx context.Context, who Caller) (thread.Reloaded, error) {
	return serve(ctx, s, who, toAdminister, "", func() (thread.Reloaded, error) { return s.cfg.Runtime.Reload(ctx) })
}

// WorkspaceStatus describes the default workspace's repository.
func (s *Service) WorkspaceStatus(ctx context.Context, who Caller) (workspace.Status, error) {
	return serve(ctx, s, who, toAdminister, "", func() (workspace.Status, error) {
		return s.cfg.Runtime.WorkspaceStatus(ctx)
	})
}

// Metrics returns this node's metrics, in Prometheus's text format.
func (s *Service) Metrics(ctx context.Context, who Caller) (string, error) {
	return serve(ctx, s, who, toAdminister, "", func() (string, error) {
		ctx, cancel := context.WithTimeout(ctx, backlogWait)
		defer cancel()
		now := telemetry.Now{Running: s.worker.Running(), Subscribers: s.worker.Feed.Subscribers()}
		if s.Ready() == nil {
			if backlog, err := s.store.Backlog(ctx); err == nil {
				now.Backlog = &backlog
			}
		}
		return s.cfg.Metrics.Text(now), nil
	})
}
