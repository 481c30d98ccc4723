// Package operate has the operator's commands: those that run the daemon, look after it,
// and copy or move its store.
package operate

import (
	"cmp"
	"context"
	"errors"
	"io"
	"log/slog"
	"net"
	"os"
	"os/signal"
	"runtime/debug"
	"strconv"
	"sync"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/holdfast-runtime/holdfast/internal/app"
	"github.com/holdfast-runtime/holdfast/internal/app/daemon"
	"github.com/holdfast-runtime/holdfast/internal/cli/command"
	"github.com/holdfast-runtime/holdfast/internal/cli/local"
	"github.com/holdfast-runtime/holdfast/internal/store"
	"github.com/holdfast-runtime/holdfast/internal/worker"
)

const listenVariable = "HOLDFAST_LISTEN"

// Serve declares holdfast serve.
func Serve(p *command.Program) *cobra.Command {
	c := p.Declare("serve", "Run the daemon in the foreground")
	c.Long = `Run the daemon in the foreground, until SIGTERM or Ctrl-C. Unfinished turns go
on at the next start, and after SIGTERM so do their commands.
"holdfast run" starts a daemon by itself if there is none.
SIGHUP reloads the config, and "holdfast restart" upgrades the daemon in place.`
	c.Example = `  holdfast serve
  holdfast serve --listen 127.0.0.1:9000 --data ./data --config ./holdfast.toml`
	opts, flags := daemon.Options{Grace: daemon.DefaultGrace}, c.Flags()
	flags.StringVar(&opts.Listen, "listen", "",
		"listen on `HOST:PORT` (default $HOLDFAST_LISTEN or "+daemon.DefaultListen+")")
	configPath := flags.String("config", "", "read the config `FILE` (default $HOLDFAST_CONFIG or the platform's)")
	flags.StringVar(&opts.Database, "database", "",
		"use the PostgreSQL at `URL` (default $HOLDFAST_DATABASE or SQLite)")
	flags.StringVar(&opts.Workspace, "workspace", "", "`DIR` for threads that name none (default the current one)")
	flags.StringVar(&opts.TLSCert, "tls-cert", "", "serve HTTPS with this PEM certificate `FILE`")
	flags.StringVar(&opts.TLSKey, "tls-key", "", "the certificate's PEM key `FILE`")
	flags.BoolVar(&opts.OnDemand, "on-demand", false, "a client started it: take any free port, and bound the log")
	check := flags.Bool("check", false, "only check that it could start, for a restart")
	flags.Lookup("on-demand").Hidden, flags.Lookup("check").Hidden = true, true
	c.Refuse("--tls-cert and --tls-key go together", func() bool { return (opts.TLSCert == "") != (opts.TLSKey == "") })
	return c.Runs(func(ctx context.Context, _ []string) error {
		ctx = untilSignal(ctx)
		abortOnPanic()
		worker.OwnMemory()
		err := complete(p, &opts, *configPath)
		switch {
		case err != nil:
			return err
		case *check:
			return p.Confirm(nil, daemon.Check(ctx, opts), local.CanStart)
		}
		return serve(ctx, opts)
	})
}

// untilSignal ends a daemon's context. A second signal ends the process at once, which a daemon is built to survive.
func untilSignal(ctx context.Context) context.Context {
	ctx, cancel := context.WithCancelCause(ctx)
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, syscall.SIGTERM, os.Interrupt)
	go func() {
		first := <-signals
		signal.Stop(signals)
		// No command can outlive the first process of a container.
		if first == os.Interrupt || os.Getpid() == 1 {
			cancel(daemon.ErrStop)
		}
		cancel(nil)
	}()
	return ctx
}

// abortOnPanic has a panic or a fatal error end the process with SIGABRT. Go's own
// status for them is 2, which a service manager takes for a bad config and leaves down.
func abortOnPanic() {
	debug.SetTraceback("crash")
	// A core file would hold the keys, so one is written only for who asks.
	var core syscall.Rlimit
	if os.Getenv("GOTRACEBACK") != "crash" && syscall.Getrlimit(syscall.RLIMIT_CORE, &core) == nil {
		core.Cur = 0
		_ = syscall.Setrlimit(syscall.RLIMIT_CORE, &core) // Lowering it cannot fail.
	}
}

// complete adds to the flags what the environment and the config say.
func complete(p *command.Program, opts *daemon.Options, configPath string) (err error) {
	exposed := len(store.URLSecrets(opts.Database)) > 0
	opts.Database = cmp.Or(opts.Database, os.Getenv(app.DatabaseVariable))
	opts.Listen = cmp.Or(opts.Listen, os.Getenv(listenVariable), daemon.DefaultListen)
	opts.Environ, opts.Version, opts.AnyPort = os.Environ(), p.Version, opts.OnDemand
	_, port, _ := net.SplitHostPort(opts.Listen)
	if _, err := strconv.ParseUint(port, 10, 16); err != nil {
		return command.Misuse("cannot listen on %q: --listen and %s take HOST:PORT, such as %s",
			opts.Listen, listenVariable, daemon.DefaultListen)
	}
	// The config comes first, so that a bad one leaves no directory behind.
	if opts.Config, err = command.LoadConfig(configPath); err != nil {
		return err
	}
	if opts.Dir, err = p.MakeDataDir(); err != nil {
		return err
	}
	var log io.Writer = os.Stderr
	if opts.OnDemand {
		log = local.BoundedLog{Dir: opts.Dir, File: os.Stderr}
	}
	level := &slog.HandlerOptions{Level: opts.Config.LogLevel}
	if opts.Log = slog.New(slog.NewTextHandler(log, level)); opts.Config.LogFormat == "json" {
		opts.Log = slog.New(slog.NewJSONHandler(log, level))
	}
	if exposed {
		opts.Log.Warn("other processes can read the password in --database: put the URL in HOLDFAST_DATABASE instead")
	}
	return nil
}

// serve runs the daemon until ctx ends, or until a restart turns the process into its successor.
func serve(ctx context.Context, opts daemon.Options) error {
	restarter := &local.Restarter{Dir: opts.Dir, OnDemand: opts.OnDemand, Log: opts.Log}
	restarter.NoteBinary()
	hangups, asks := make(chan os.Signal, 1), make(chan os.Signal, 1)
	signal.Notify(hangups, syscall.SIGHUP)
	signal.Notify(asks, local.RestartSignal)
	serving, end := context.WithCancel(ctx)
	defer end()
	successor, withdraw := make(chan func() error, 1), func() {}
	opts.Hangups, opts.Ready = hangups, func(address string) {
		if os.Getenv(app.TokenVariable) == "" {
			opts.Log.Info("HTTP clients need the bearer token in this file", "file", opts.Dir.Path("token"))
		}
		restarter.Launch = recordLaunch(opts)
		withdraw = sync.OnceFunc(func() { local.Withdraw(opts.Dir) })
		context.AfterFunc(ctx, withdraw)
		go func() {
			defer end()
			if become := restarter.Await(serving, asks, address); become != nil {
				successor <- become
			}
		}()
	}
	err := daemon.Serve(serving, opts)
	if ctx.Err() != nil {
		withdraw()
	} else if len(successor) > 0 {
		if err != nil {
			opts.Log.Error("the stop before a restart was not clean", "error", err)
		}
		err = (<-successor)()
	}
	badConfig := command.ExitOf(err) == command.BadUsage
	restarter.Fail(local.StartError{Cause: cmp.Or(err, local.ErrStopped).Error(), BadConfig: badConfig})
	if ctx.Err() != nil && (errors.Is(err, context.Canceled) || errors.Is(err, daemon.ErrStop)) {
		return nil // It was stopped while it started.
	}
	return err
}

// recordLaunch tells clients how to start a daemon that is serving once more.
func recordLaunch(opts daemon.Options) local.Launch {
	holder, _, _ := opts.Dir.Holder() // This process holds the lock, so its file can be read.
	launch := local.Launch{
		Listen: opts.Listen, Workspace: command.Absolute(cmp.Or(opts.Workspace, ".")), Needs: holder.KeyVariables,
		TLSCert: command.Absolute(opts.TLSCert), TLSKey: command.Absolute(opts.TLSKey),
	}
	if _, err := os.Stat(opts.Config.Path); err == nil {
		launch.Config = opts.Config.Path
	}
	if opts.Database != "" {
		launch.Needs = append(launch.Needs, app.DatabaseVariable)
	}
	if os.Getenv(app.EncryptionVariable) != "" {
		launch.Needs = append(launch.Needs, app.EncryptionVariable)
	}
	if err := launch.Record(opts.Dir); err != nil {
		opts.Log.Warn("clients will not restart this daemon if it is killed", "error", err)
	}
	return launch
}
