package holdfast

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"runtime/debug"
	"slices"
	"time"

	"github.com/holdfast-runtime/holdfast/internal/app"
	"github.com/holdfast-runtime/holdfast/internal/config"
	"github.com/holdfast-runtime/holdfast/internal/config/datadir"
)

const modulePath = "github.com/holdfast-runtime/holdfast"

// Options say what to open. Only Dir is required. Nothing is taken from the
// daemon's config file or its variables unless it is named here.
type Options struct {
	// Dir is the data directory, which is made if need be. One runtime has it at
	// a time. On PostgreSQL each node has its own.
	Dir string
	// Database is a postgres:// URL. Without it the threads are in SQLite, in Dir.
	Database string
	// Workspace is for threads that name none. It defaults to the current directory.
	Workspace string

	// ConfigFile is the path of a config file, as the daemon takes, and Config is
	// the text of one. At most one of them is set.
	ConfigFile string
	Config     string
	// Model, if set, is the default model, in place of the config's.
	Model Model

	// Env is the environment, as NAME=value entries, in which keys are looked up.
	// Commands get it too, less those keys and other secrets that are not granted.
	// Nil is empty: pass [os.Environ] to share the program's.
	Env []string
	// Tools are offered to the model beside the built-in ones. A thread's tools
	// setting picks among both by name.
	Tools []Tool

	// Token is the bearer token of [Runtime.Handler]. Without it, or
	// HOLDFAST_TOKEN in Env, one is made and kept in Dir.
	Token string
	// Grace is how long [Runtime.Close] waits for running work: 10 seconds if it is
	// zero, and not at all if it is negative.
	Grace time.Duration
	// Logger gets the runtime's log. Nil discards it.
	Logger *slog.Logger
}

// Model says which model serves threads that name none. It has a Provider or a
// BaseURL.
type Model struct {
	// Provider is a built-in provider, such as "anthropic", whose key is in
	// [Options.Env], or an entry of the config.
	Provider string
	// Name is the model's name. It may be empty for a provider's default.
	Name string

	// BaseURL is any other server, such as "http://127.0.0.1:1234/v1".
	BaseURL string
	// Kind is that server's wire: "openai-compatible", which is the default,
	// "openai-responses" or "anthropic".
	Kind string
	// APIKey is that server's key, if it wants one.
	APIKey string
}

// resolve makes the directory last, so that bad options leave none behind.
func (o Options) resolve(r *Runtime) (opts app.Options, err error) {
	opts = app.Options{
		Database: o.Database, Workspace: o.Workspace, Environ: slices.Clone(o.Env), Version: version(),
		Log: cmp.Or(o.Logger, slog.New(slog.DiscardHandler)),
	}
	if o.Dir == "" {
		return opts, errors.New("Options.Dir is empty: name a directory for the runtime's data")
	}
	if o.Token != "" {
		opts.Environ = append(opts.Environ, app.TokenVariable+"="+o.Token)
	}
	if opts.Config, err = o.loadConfig(); err != nil {
		return opts, err
	}
	// The path is now absolute, so a reload finds it from any directory.
	o.ConfigFile = opts.Config.Path
	opts.Load = o.loadConfig
	for i, t := range o.Tools {
		if t.make == nil {
			return opts, fmt.Errorf("Options.Tools[%d] does not come from NewTool", i)
		}
		made, err := t.make(r, opts.Log)
		if err != nil {
			return opts, err
		}
		opts.Tools = append(opts.Tools, made)
	}
	opts.Dir, err = datadir.Resolve(o.Dir)
	return opts, err
}

func (o Options) loadConfig() (cfg config.Config, err error) {
	switch {
	case o.ConfigFile != "" && o.Config != "":
		return cfg, errors.New("Options.ConfigFile and Options.Config are both set: keep one")
	case o.ConfigFile != "":
		cfg, err = config.Load(o.ConfigFile, true)
	default:
		cfg, err = config.Parse("Options.Config", o.Config)
	}
	if err != nil || o.Model == (Model{}) {
		return cfg, err
	}
	m := o.Model
	err = cfg.SetDefaultRoute(map[string]string{"provider": m.Provider, "model": m.Name, "base_url": m.BaseURL,
		"kind": m.Kind, "api_key": m.APIKey})
	if err != nil {
		return cfg, fmt.Errorf("Options.Model: %w", err)
	}
	return cfg, nil
}

// version is that of this module, as the program requires it.
func version() string {
	if build, ok := debug.ReadBuildInfo(); ok {
		for _, module := range build.Deps {
			if module.Path == modulePath {
				return module.Version
			}
		}
	}
	return "devel"
}
