package app

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/holdfast-runtime/holdfast/internal/base/lists"
	"github.com/holdfast-runtime/holdfast/internal/config"
	"github.com/holdfast-runtime/holdfast/internal/config/datadir"
	"github.com/holdfast-runtime/holdfast/internal/model/route"
	"github.com/holdfast-runtime/holdfast/internal/notify/webhook"
	"github.com/holdfast-runtime/holdfast/internal/store"
	"github.com/holdfast-runtime/holdfast/internal/workspace"
	"github.com/holdfast-runtime/holdfast/internal/workspace/confine"
	"github.com/holdfast-runtime/holdfast/internal/workspace/environ"
)

// Verdict is how a check went.
type Verdict string

// The verdicts. With a warning holdfast works, but less well or less safely.
const (
	Well    Verdict = "ok"
	Warning Verdict = "warning"
	Broken  Verdict = "failed"
)

// Finding is the result of one check.
type Finding struct {
	Check   string  `json:"check"`
	Verdict Verdict `json:"status"`
	Detail  string  `json:"detail"`
}

// Found makes a finding that is [Broken] if there is an error.
func Found(check, detail string, err error) Finding {
	if err != nil {
		return Finding{check, Broken, err.Error()}
	}
	return Finding{check, Well, detail}
}

// Examine checks what [Open] and a turn would need. It changes nothing, and
// reaches nothing over the network but the database. Dir need not exist.
func Examine(ctx context.Context, opts Options) []Finding {
	getenv := environ.Getenv(opts.Environ)
	database, err := store.Inspect(ctx, string(opts.Dir), opts.Database)
	if err == nil && opts.Database == "" {
		err = opts.Dir.CheckNotMoved()
	}
	findings := slices.Concat(
		[]Finding{examineDir(opts.Dir), Found("database", database, err), examineRoute(opts.Config, getenv)},
		examineSandbox(opts), examinePrograms(opts), examineSetup(ctx, opts),
	)
	if count := len(opts.Config.Webhooks); count > 0 {
		_, err := webhook.New(opts.Config, getenv)
		findings = append(findings, Found("webhooks", fmt.Sprintf("%d with a valid secret", count), err))
	}
	return findings
}

func examineDir(dir datadir.Dir) Finding {
	const check, lowSpace = "data", 256 << 20
	// A directory that is yet to be made is judged by the one that will hold it.
	path := string(dir)
	info, err := os.Stat(path)
	for os.IsNotExist(err) && path != filepath.Dir(path) {
		path = filepath.Dir(path)
		info, err = os.Stat(path)
	}
	var disk unix.Statfs_t
	if err := cmp.Or(err, unix.Access(path, unix.W_OK), unix.Statfs(path, &disk)); err != nil {
		return Found(check, "", fmt.Errorf("%s cannot be written: %w", dir, err))
	}
	switch free := float64(disk.Bavail) * float64(disk.Bsize); {
	case free < lowSpace:
		return Finding{check, Warning, fmt.Sprintf("%s has only %.0f MB free", dir, free/1e6)}
	case path == string(dir) && info.Mode().Perm()&0o077 != 0:
		return Finding{check, Warning, fmt.Sprintf("other users can look into %s: chmod 700 it", dir)}
	default:
		return Found(check, fmt.Sprintf("%s, %.1f GB free", dir, free/1e9), nil)
	}
}

func examineRoute(cfg config.Config, getenv func(string) string) Finding {
	const check = "model"
	routes, err := route.New(cfg, getenv)
	if err != nil {
		return Found(check, "", err)
	}
	defer routes.Close()
	chosen, err := routes.Select(route.Selection{})
	if err != nil {
		// Threads that name a provider or an agent still work.
		return Finding{check, Warning, err.Error()}
	}
	name := cmp.Or(chosen.ProviderID, chosen.Provider)
	return Found(check, fmt.Sprintf("%s on %s, which was not called", chosen.Model, name), nil)
}

func examineSandbox(opts Options) []Finding {
	const check = "sandbox"
	if opts.Config.Sandbox == "off" {
		return []Finding{{check, Warning, "it is switched off, so commands can do all that you can"}}
	}
	system, err := confine.Probe(0)
	switch {
	case err != nil && opts.Config.Sandbox == "required":
		return []Finding{{check, Broken,
			fmt.Sprintf("there is none (%v), and the config requires one, so no command will run", err)}}
	case err != nil:
		return []Finding{{check, Warning, fmt.Sprintf("there is none (%v), so commands can do all that you can", err)}}
	}
	limits := lists.Map(system.Limits(), func(limit string) Finding { return Finding{check, Warning, limit} })
	return append([]Finding{Found(check, "commands are confined", nil)}, limits...)
}

func examinePrograms(opts Options) (findings []Finding) {
	look := func(check string, command []string, env map[string]string, missing Verdict) {
		program := workspace.Program{Command: command}
		if path, ok := env["PATH"]; ok {
			program.Env = []string{"PATH=" + path}
		}
		path, err := workspace.Find(program, opts.Environ)
		finding := Finding{check, Well, path}
		if err != nil {
			finding = Finding{check, missing, strings.Replace(err.Error(), "the daemon's ", "", 1)}
		}
		findings = append(findings, finding)
	}
	look("shell", []string{"bash"}, nil, Warning)
	for _, name := range slices.Sorted(maps.Keys(opts.Config.Agents)) {
		if agent := opts.Config.Agents[name]; len(agent.Command) > 0 {
			look("agents."+name, agent.Command, agent.Env, Broken)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(opts.Config.MCPServers)) {
		if server := opts.Config.MCPServers[name]; len(server.Command) > 0 {
			look("mcp."+name, server.Command, server.Env, Broken)
		}
	}
	return findings
}
