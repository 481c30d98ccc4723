package app

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"net/http"
	"path/filepath"
	"slices"
	"strings"

	"github.com/holdfast-runtime/holdfast/internal/agent"
	"github.com/holdfast-runtime/holdfast/internal/agent/hook"
	"github.com/holdfast-runtime/holdfast/internal/base/lists"
	"github.com/holdfast-runtime/holdfast/internal/config"
	"github.com/holdfast-runtime/holdfast/internal/tool/mcp"
	"github.com/holdfast-runtime/holdfast/internal/workspace/environ"
	"github.com/holdfast-runtime/holdfast/internal/workspace/fspath"
	"github.com/holdfast-runtime/holdfast/internal/workspace/trust"
	"github.com/holdfast-runtime/holdfast/thread"
)

// project is the one way by which the operator's own hooks, and all that the operator has trusted, reach a turn.
// A thread that has another owner gets none of it.
func (a *App) project(ctx context.Context, turn agent.Turn, dir string) (p hook.Project, _ error) {
	if p.Sources = a.mcp; turn.View().Settings.Owner != "" {
		return p, nil
	}
	home := a.getenv("HOME")
	switch path := ownHooks(a.opts.Config.Path); {
	case path == "" || !fspath.Exists(path):
	case dir != "" && fspath.Within(dir, path) && !slices.Contains(a.private, path):
		p.Alerts = []string{path + " has appeared where commands can write, so it is not used until holdfast restart"}
	default:
		p.InForce, _ = trust.Own(path, dir, home)
	}
	if dir == "" {
		return p, nil
	}
	place := trust.At(dir, home)
	records, err := turn.Trusted(ctx, place.Dirs()...)
	if err != nil {
		return p, err
	}
	place.Read(records)
	if place.InForce(&p.InForce); len(p.Servers) > 0 {
		servers := map[string]mcp.Server{}
		for _, entry := range p.Servers { // The nearest of a name comes last.
			servers[entry.Name] = a.projectServer(entry, turn)
		}
		p.Sources = a.mcp.With(servers)
	}
	return p, nil
}

// ownHooks is where the user's own hooks are, or "" if there is no config.
func ownHooks(configPath string) string {
	dir, err := filepath.Abs(filepath.Dir(configPath))
	if configPath == "" || err != nil {
		return ""
	}
	return filepath.Join(fspath.Real(dir), "hooks.json")
}

// privateHooks lists the paths of that file that no tool may reach. To keep one from being made, the sandbox
// must close its whole directory, and only the config's usual one is surely meant for nothing else.
func privateHooks(configPath string) []string {
	path := ownHooks(configPath)
	if path == "" || !fspath.Exists(path) && path != ownHooks(config.DefaultPath()) {
		return nil
	}
	return lists.Union([]string{path, fspath.Real(path)})
}

// projectServer takes an entry's variables from the thread's environment. Trust has shown their
// names, so secrets count too, but that environment has none of the runtime's own.
func (a *App) projectServer(entry trust.Server, turn agent.Turn) mcp.Server {
	env := slices.Concat(turn.Environment().Open, turn.Environment().Withheld)
	given, err := entry.Expand(func(name string) (string, bool) {
		return environ.Getenv(env)(name), slices.Contains(environ.Names(env), name)
	})
	server := mcp.Server{
		Name: entry.Name, Command: given.Command, URL: given.URL, Header: http.Header{}, Unusable: err,
		Dir: entry.Dir, Version: entry.Digest, Local: entry.Local(), Check: entry.Check,
		Env: []string{trust.ProjectVariable + "=" + entry.Dir},
	}
	for _, name := range slices.Sorted(maps.Keys(given.Env)) {
		server.Env = append(server.Env, name+"="+given.Env[name])
	}
	for name, value := range given.Headers {
		server.Header.Set(name, value)
	}
	if scheme, _, _ := strings.Cut(strings.ToLower(given.URL), "://"); given.Command == nil &&
		scheme != "http" && scheme != "https" {
		server.Unusable = cmp.Or(err, errors.New("its url must start with https:// or http://"))
	}
	// A key that the file spells out is known to no redactor yet.
	unknown := lists.Filter(server.Secrets(), func(s string) bool { return !turn.Redactor().Holds(s) })
	if len(unknown) > 0 {
		a.redactor.Add(unknown...)
	}
	return server
}

// programParts lists the user's hooks and a place's, its servers and its permissions, as parts of a set-up.
func programParts(opts Options, place *trust.Place) (parts []thread.SetupPart) {
	_, own := trust.Own(ownHooks(opts.Config.Path), "", "")
	review := place.Review()
	for _, entry := range slices.Concat(own.Entries, review.Entries) {
		part := thread.SetupPart{
			Status: thread.SetupLoaded, File: filepath.Join(entry.Dir, entry.File), Line: entry.Line,
		}
		switch {
		case entry.Hook != nil:
			part.Kind, part.Name = thread.SetupHook, strings.TrimSpace(string(entry.Hook.Event)+" "+entry.Hook.Matcher)
		case entry.Server != nil:
			part.Kind, part.Name = thread.SetupServer, entry.Server.Name
		case entry.Permission != nil:
			part.Kind, part.Name = thread.SetupPermission, entry.Permission.String()
		default:
			continue
		}
		switch {
		case entry.Waits():
			part.Status, part.Cause = thread.SetupUntrusted, "to review it, run holdfast trust"
		case entry.State == thread.TrustGone && (entry.Hook != nil || entry.Restricts()):
			part.Cause = "it holds as it was trusted, though the file has changed: run holdfast trust"
		case entry.State == thread.TrustGone:
			continue
		}
		parts = append(parts, part)
	}
	return slices.Concat(parts, own.Skipped, review.Skipped)
}
