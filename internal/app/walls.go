package app

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/holdfast-runtime/holdfast/internal/agent/loop"
	"github.com/holdfast-runtime/holdfast/internal/config"
	"github.com/holdfast-runtime/holdfast/internal/decide"
	"github.com/holdfast-runtime/holdfast/internal/tool"
	"github.com/holdfast-runtime/holdfast/internal/tool/mcp"
	"github.com/holdfast-runtime/holdfast/internal/workspace"
	"github.com/holdfast-runtime/holdfast/internal/workspace/fspath"
	"github.com/holdfast-runtime/holdfast/internal/workspace/sandbox"
	"github.com/holdfast-runtime/holdfast/thread"
)

// Workspace returns a thread's directory without symlinks. An owner's own is made on first use. Why that
// cannot be used goes only to the log, since the owner is to learn nothing of the machine.
func (a *App) Workspace(ctx context.Context, th thread.Thread) (dir string, err error) {
	if th.Owner == "" {
		if dir, err = a.machine.Resolve(th.Workspace); err != nil {
			return "", thread.Errorf(thread.CodeNoWorkspace, "%v", err)
		}
		return dir, nil
	}
	if dir, err = a.enclose(ctx, th); err != nil && ctx.Err() == nil {
		a.opts.Log.Warn("an owner's workspace cannot be used", "thread", th.ID, "cause", err)
		err = thread.Errorf(thread.CodeNoWorkspace, "the workspace cannot be used: the daemon's log says why")
	}
	return dir, err
}

func (a *App) enclose(ctx context.Context, th thread.Thread) (string, error) {
	dir := th.Workspace
	if decide.OwnsWorkspace(th) {
		dir = filepath.Join(fspath.Real(filepath.Dir(dir)), filepath.Base(dir))
	}
	if err := a.checkEnclosure(a.live.routes().Config(), th.Owner, dir); err != nil {
		return "", err
	}
	if decide.OwnsWorkspace(th) && !fspath.Exists(dir) {
		// It is on record first, so that an erasure finds it whatever becomes of the thread or the config.
		if err := a.Store().NoteWorkspace(ctx, th.Owner, dir); err != nil {
			return "", err
		} else if err := os.MkdirAll(dir, 0o700); err != nil {
			return "", err
		}
	}
	resolved, err := a.machine.Resolve(dir)
	if err == nil && resolved != dir {
		return "", fmt.Errorf("%s has a symlink in it, which a command could have made: give the real path", dir)
	}
	return resolved, err
}

// checkEnclosure refuses a directory whose walls would take in what is another's.
func (a *App) checkEnclosure(cfg config.Config, owner thread.OwnerID, dir string) error {
	others := slices.Concat(a.private, sandbox.System(), []string{
		"/proc", "/sys", "/dev", fspath.Real(a.worktrees()), workspace.TempRoot(""),
	})
	switch home := fspath.Real(a.getenv("HOME")); {
	case !filepath.IsAbs(dir):
		return errors.New("the thread has none")
	case others.Has(dir) || others.Under(dir) || dir == "/etc":
		return fmt.Errorf("%s overlaps holdfast's own files or the system's", dir)
	case home != "" && fspath.Within(dir, home):
		return fmt.Errorf("%s holds the home directory", dir)
	}
	for _, profile := range cfg.Profiles {
		all := fspath.Real(profile.Workspaces)
		first, _, _ := strings.Cut(fspath.Relative(all, dir), "/")
		own := decide.OwnerDir(owner)
		if all != "" && (fspath.Within(dir, all) || len(first) == len(own) && first != own) {
			return fmt.Errorf("%s overlaps other owners' workspaces, which are in %s", dir, all)
		}
	}
	return nil
}

// checkProfiles refuses one that no thread could follow. It starts nothing.
func (a *App) checkProfiles(cfg config.Config) error {
	if len(cfg.Profiles) == 0 {
		return nil
	}
	servers, _ := mcpServers(a.opts.Config, a.getenv, a.own)
	tools := a.builtInTools(a.machineTools(nil))(&decide.View{Settings: thread.Thread{Owner: "any"}})
	engine, err := loop.New(loop.Config{
		Tools: func(*decide.View) []tool.Tool { return tools },
		Extra: a.opts.Tools, Sources: mcp.New(mcp.Config{Servers: servers}), Runners: a.opts.Config.ToolRunners(),
	})
	for _, name := range slices.Sorted(maps.Keys(cfg.Profiles)) {
		profile := cfg.Profiles[name]
		if err != nil {
			break
		}
		if err = engine.CheckTools(profile.Settings.Tools, profile.Settings.ClientTools); err == nil &&
			profile.Workspaces != "" {
			dir := filepath.Join(fspath.Real(profile.Workspaces), decide.OwnerDir(""))
			if err = a.checkEnclosure(cfg, "", dir); err != nil {
				err = fmt.Errorf("workspace: %w", err)
			}
		}
		if err != nil {
			return fmt.Errorf("%s: profiles.%s: %w", cfg.Path, name, err)
		}
	}
	return err
}
