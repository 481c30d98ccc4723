// Package app puts a runtime together from its parts, and takes it apart again
// in the right order.
package app

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/holdfast-runtime/holdfast/internal/agent/acp"
	"github.com/holdfast-runtime/holdfast/internal/agent/loop"
	"github.com/holdfast-runtime/holdfast/internal/api/rest"
	"github.com/holdfast-runtime/holdfast/internal/base/egress"
	"github.com/holdfast-runtime/holdfast/internal/base/pause"
	"github.com/holdfast-runtime/holdfast/internal/base/seal"
	"github.com/holdfast-runtime/holdfast/internal/base/text"
	"github.com/holdfast-runtime/holdfast/internal/config"
	"github.com/holdfast-runtime/holdfast/internal/config/datadir"
	"github.com/holdfast-runtime/holdfast/internal/decide"
	"github.com/holdfast-runtime/holdfast/internal/notify/push"
	"github.com/holdfast-runtime/holdfast/internal/notify/telemetry"
	"github.com/holdfast-runtime/holdfast/internal/notify/webhook"
	"github.com/holdfast-runtime/holdfast/internal/service"
	"github.com/holdfast-runtime/holdfast/internal/store"
	"github.com/holdfast-runtime/holdfast/internal/tool"
	"github.com/holdfast-runtime/holdfast/internal/tool/files"
	"github.com/holdfast-runtime/holdfast/internal/tool/mcp"
	"github.com/holdfast-runtime/holdfast/internal/tool/oauth"
	"github.com/holdfast-runtime/holdfast/internal/tool/shell"
	"github.com/holdfast-runtime/holdfast/internal/tool/web"
	"github.com/holdfast-runtime/holdfast/internal/worker"
	"github.com/holdfast-runtime/holdfast/internal/workspace"
	"github.com/holdfast-runtime/holdfast/internal/workspace/environ"
	"github.com/holdfast-runtime/holdfast/internal/workspace/sandbox"
	"github.com/holdfast-runtime/holdfast/thread"
)

// The variables that hold the runtime's own secrets.
const (
	TokenVariable    = "HOLDFAST_TOKEN"
	DatabaseVariable = "HOLDFAST_DATABASE"
)

// Options say what to open.
type Options struct {
	Dir    datadir.Dir
	Config config.Config
	// Load reads the config again, for a reload. By default it reads Config.Path.
	Load func() (config.Config, error)
	// Database is a postgres:// URL, or empty for SQLite in Dir.
	Database string
	// Workspace is for threads that name none. It defaults to the current directory.
	Workspace string
	// Environ is the only environment that the runtime sees. Unless a client started the
	// runtime, OnDemand, it is also that of the commands of threads that were given none.
	Environ  []string
	OnDemand bool
	// Tools are those of a program that embeds the runtime.
	Tools   []tool.Tool
	Version string
	Log     *slog.Logger
	// Now is the store's clock, and FirstRetry the first delay after a failed
	// model call. Both have defaults.
	Now        func() time.Time
	FirstRetry time.Duration
}

// ConfigError is a start that failed on what the user asked for.
type ConfigError struct{ Err error }

func (e ConfigError) Error() string { return e.Err.Error() }
func (e ConfigError) Unwrap() error { return e.Err }

// App is a running runtime.
type App struct {
	*worker.Worker
	Service *service.Service
	Token   string
	Lock    *datadir.Lock

	// opts has an absolute Workspace.
	opts   Options
	getenv func(string) string
	// private are the paths that no tool may reach.
	private []string
	// own knows the runtime's secrets, and redactor also those of the programs that it starts.
	own, redactor text.Redactor
	keyring       seal.Ring
	// keyVariables names those that providers' keys are read from, or have been.
	keyVariables atomic.Pointer[[]string]
	live         live
	reloading    sync.Mutex
	// deleted wakes the sweep of unused secrets, and drained ends the API's streams.
	deleted, drained chan struct{}

	environments *environ.Keeper
	machine      workspace.Workspace
	mcp          *mcp.Pool
	agents       *acp.Host
	webhooks     *webhook.Sender
	push         *push.Sender
	metrics      *telemetry.Metrics
	tracer       *telemetry.Tracer
}

// configure checks what the user asked for. It changes nothing.
func configure(opts Options) (*App, error) {
	opts.Log = cmp.Or(opts.Log, slog.New(slog.DiscardHandler))
	a := &App{
		opts: opts, getenv: environ.Getenv(opts.Environ), private: privatePaths(opts.Dir, opts.Config.Path),
		own: text.NewRedactor(), redactor: text.NewRedactor(),
		deleted: make(chan struct{}, 1), drained: make(chan struct{}),
		push: push.New(opts.Config.Push, egress.Local(), opts.Database != ""),
	}
	first, err := a.generationOf(opts.Config)
	if err == nil {
		err = a.openKeyring()
	}
	if err == nil {
		a.webhooks, err = webhook.New(opts.Config, a.getenv)
	}
	if err == nil {
		a.opts.Workspace, err = filepath.Abs(opts.Workspace)
	}
	if err == nil {
		_, err = workspace.Resolve(a.opts.Workspace)
	}
	if err != nil {
		return nil, ConfigError{Err: err}
	}
	a.keyVariables.Store(new([]string))
	a.hideKeys(first)
	a.live.Store(&generations{current: first})
	return a, nil
}

// Check returns the error with which [Open] would refuse its settings or its store.
// It changes nothing, so another runtime may have the directory.
func Check(ctx context.Context, opts Options) error {
	_, err := configure(opts)
	if err == nil {
		_, err = store.Inspect(ctx, string(opts.Dir), opts.Database)
	}
	return err
}

const commandsLock = "commands.lock"

// EndCommands ends the commands and jobs that wait for a directory's next runtime.
func EndCommands(ctx context.Context, dir datadir.Dir) error {
	return workspace.EndLeft(ctx, dir.Path(commandsLock))
}

// Open takes the data directory, adopts or ends all that a predecessor started, and goes on with its turns.
func Open(ctx context.Context, opts Options) (*App, error) {
	a, err := configure(opts)
	if err != nil {
		return nil, err
	}
	holder := datadir.Holder{PID: os.Getpid(), Version: opts.Version, Since: time.Now().UTC(),
		KeyVariables: a.keysSet()}
	if opts.Database != "" {
		if holder.Database, err = store.Address(opts.Database); err != nil {
			return nil, ConfigError{Err: err}
		}
	}
	if a.Lock, err = opts.Dir.Lock(ctx, holder); err != nil {
		return nil, err
	}
	if err := a.start(ctx); err != nil {
		return nil, errors.Join(err, a.Close(0))
	}
	return a, nil
}

func (a *App) start(ctx context.Context) (err error) {
	opts, cfg := a.opts, a.opts.Config
	if a.Token = a.getenv(TokenVariable); a.Token == "" {
		if a.Token, err = opts.Dir.EnsureToken(); err != nil {
			return fmt.Errorf("the token cannot be stored: %w", err)
		}
	}
	home, err := homeOf(opts)
	if err != nil {
		return err
	}
	secrets := slices.Concat(a.webhooks.Secrets, store.URLSecrets(opts.Database), []string{a.Token})
	a.own.Add(secrets...)
	servers, theirs := mcpServers(cfg, a.getenv, a.own)
	a.redactor.Add(append(secrets, theirs...)...)
	a.environments, a.metrics = a.newKeeper(), telemetry.NewMetrics(opts.Version)
	a.tracer = telemetry.NewTracer(cfg.OTLPEndpoint, opts.Version, a.getenv, opts.Log)
	a.machine, err = workspace.Open(ctx, workspace.Config{
		LockPath: opts.Dir.Path(commandsLock), Env: a.programEnviron(), Sandbox: cfg.Sandbox, Log: opts.Log,
		Worktrees: a.worktrees(), Grace: cfg.CommandGrace,
		Options: sandbox.Options{Private: a.private, Writable: cfg.SandboxWritable, Workspace: opts.Workspace},
	})
	if err != nil {
		return err
	}
	a.mcp = mcp.New(mcp.Config{
		Servers: servers, Programs: a.machine, Version: opts.Version, Logins: oauth.Open(opts.Dir, a.redactor),
	})
	a.agents = acp.New(acp.Config{
		Workspace: a.machine, Version: opts.Version, Settings: a.agentSettings, Environment: a.agentEnvironment,
		Project: a.project,
	})
	jobs := new(worker.Jobs)
	engine, err := loop.New(loop.Config{
		Settings: a.live.settings, Workspace: a.machine, FirstRetry: opts.FirstRetry, Log: opts.Log,
		Tools: a.builtInTools(a.machineTools(jobs)), Setup: a.setupOf, Resolve: a.Workspace,
		Extra: opts.Tools, Runners: a.webhooks.Runners, Sources: a.mcp, Project: a.project,
	})
	if err != nil {
		return err
	}
	a.Worker, err = worker.Start(ctx, worker.Config{
		Database: store.Options{Dir: string(opts.Dir), URL: opts.Database, Home: home, Now: opts.Now,
			Subscribers: append(a.webhooks.Subscribers, a.push.Subscriber()), Limits: a.live.limits},
		Engine: watchedEngine{engine, a.machine}, LoadEnv: a.environments.Load, Secrets: a.redactor,
		Agents: a.agents, Terms: &a.live, Log: opts.Log, Observe: a.observe, Machine: a.machine, Jobs: jobs,
		OnRestart: cfg.OnRestart, LeaseTTL: cfg.LeaseTTL, MaxRunning: cfg.MaxRunningTurns, Retention: cfg.Retention,
		CommandGrace: cfg.CommandGrace, Keys: a.keyring,
	})
	if err != nil {
		return err
	}
	a.Service = service.New(a.Worker, service.Config{
		Runtime: a, Routes: a.live.routes, Metrics: a.metrics, Token: a.Token, Workspace: a.opts.Workspace,
		Files: a.machine, Worktrees: a.machine, KeepEnv: a.environments.Keep, Push: a.push, Home: a.getenv("HOME"),
	})
	a.startSenders()
	a.Repeat("remove unused secrets", worker.Pace{Before: 2 * time.Second, After: 10 * time.Minute, Wake: a.deleted},
		a.sweepSecrets)
	a.Repeat("remove temporary directories", worker.Pace{After: a.scratchPace()}, a.sweepScratch)
	return nil
}

func (a *App) startSenders() {
	a.webhooks.Start(a.Store(), a.finishCall, a.opts.Log)
	a.push.Start(push.Parts{
		Store: a.Store(), Keys: push.Keys{Ring: a.keyring, Token: a.Token}, Listener: service.ListenerOf,
		Log: a.opts.Log,
	})
}

func (a *App) worktrees() string {
	return cmp.Or(a.opts.Config.WorktreeDir, string(a.opts.Dir)+"-worktrees")
}

// machineTools are the tools that work on this machine.
func (a *App) machineTools(jobs shell.Jobs) []tool.Tool {
	bash := files.WithPatches(shell.Tool(a.machine, jobs), a.machine)
	return append(files.Tools(a.machine), bash, shell.JobTool(jobs), web.Tool(egress.Local(), a.opts.Version))
}

func (a *App) observe(changes *decide.Changes) {
	if changes.Deleted || changes.Schedule != nil && changes.Schedule.Deleted {
		pause.Wake(a.deleted)
	}
	for _, turn := range changes.Turns {
		if turn.Status.Settled() {
			a.machine.Over(turn.ID)
		}
	}
	a.metrics.Committed(changes)
	a.tracer.Committed(changes)
	a.webhooks.Committed(changes)
	a.push.Committed(changes)
}

// homeOf names the data directory among those of a cluster's nodes. On SQLite it
// checks that the directory's store is still the one to use.
func homeOf(opts Options) (string, error) {
	if opts.Database == "" {
		if err := opts.Dir.CheckNotMoved(); err != nil {
			return "", ConfigError{Err: err}
		}
		return "", nil
	}
	id, err := opts.Dir.EnsureID()
	// A copy of the directory on another machine is another home.
	host, _ := os.Hostname()
	return id + "@" + host, err
}

// privatePaths has a config that is a symlink under both its names.
func privatePaths(dir datadir.Dir, configPath string) []string {
	private := append([]string{string(dir)}, privateHooks(configPath)...)
	path, err := filepath.Abs(configPath)
	if configPath == "" || err != nil {
		return private
	}
	if parent, err := filepath.EvalSymlinks(filepath.Dir(path)); err == nil {
		path = filepath.Join(parent, filepath.Base(path))
	}
	if target, err := filepath.EvalSymlinks(path); err == nil && target != path {
		private = append(private, target)
	}
	return append(private, path)
}

// Handler serves the runtime's API at an address. If connections is not nil, it says how many the server can hold.
func (a *App) Handler(address netip.AddrPort, connections func() int) http.Handler {
	return rest.New(rest.Config{
		Service: a.Service, Version: a.opts.Version, Log: a.Log, Metrics: a.metrics, Closing: a.drained,
		Address: address, Connections: connections,
		AllowedHosts: a.opts.Config.AllowedHosts, CORSOrigins: a.opts.Config.CORSOrigins,
	})
}

// Drain is the first step of a shutdown, to be taken once. Clients keep their streams while the last steps end.
func (a *App) Drain(grace time.Duration) {
	a.Worker.Drain(grace)
	close(a.drained)
}

// Close gives running steps up to grace to end, and frees everything.
func (a *App) Close(grace time.Duration) (err error) {
	if a.Worker != nil {
		a.webhooks.Close()
		a.push.Close()
		err = a.Worker.Close(grace)
	}
	if a.mcp != nil {
		a.mcp.Close()
	}
	if a.Worker != nil && !a.Sparing() {
		a.machine.Close()
	} else if a.machine != nil {
		a.machine.Leave()
	}
	a.tracer.Close()
	a.live.close()
	return errors.Join(err, a.Lock.Release())
}

// WorkspaceStatus describes the default workspace's repository.
func (a *App) WorkspaceStatus(ctx context.Context) (workspace.Status, error) {
	dir, err := a.machine.Resolve(a.opts.Workspace)
	if err != nil {
		return workspace.Status{}, thread.Errorf(thread.CodeConflict, "%v", err)
	}
	env, err := a.environments.Load(nil)
	if err != nil {
		return workspace.Status{}, err
	}
	// It prints only counts, so no file need be hidden from it.
	status, err := a.machine.Status(ctx, workspace.Scope{Workspace: dir, Env: env.Open})
	status.Workspace = a.opts.Workspace
	return status, err
}
