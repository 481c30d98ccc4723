package cli

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/holdfast-runtime/holdfast/client"
	"github.com/holdfast-runtime/holdfast/internal/app"
	"github.com/holdfast-runtime/holdfast/internal/cli/command"
	"github.com/holdfast-runtime/holdfast/internal/model/route"
	"github.com/holdfast-runtime/holdfast/internal/tui/tty"
	"github.com/holdfast-runtime/holdfast/thread"
)

// A thread works in its caller's directory, and with its caller's environment.

// newThread connects, and makes a thread in the current directory.
func (p program) newThread(ctx context.Context, settings thread.Patch) (none thread.Thread, _ error) {
	if err := p.settleHere(ctx, &settings); err != nil {
		return none, err
	}
	th, err := p.API.CreateThread(ctx, thread.Draft{Patch: settings})
	p.announceWorktree(th)
	return th, err
}

// settleHere connects, and gives the settings of a new thread the current directory and environment.
func (p program) settleHere(ctx context.Context, settings *thread.Patch) error {
	workspace, err := os.Getwd()
	if err != nil {
		return command.Misuse("the current directory cannot be the workspace: %w", err)
	}
	if err = p.checkModel(ctx, *settings); err == nil {
		err = p.Connect(ctx)
	}
	settings.Workspace, settings.Env = &workspace, p.callerEnv()
	return err
}

// checkModel gives the daemon's own verdict on the model before a daemon is
// started. One with no model would only be in the way once a key is set.
func (p program) checkModel(ctx context.Context, settings thread.Patch) error {
	if settings.Agent != nil || p.RemoteURL() != "" {
		return nil
	}
	if _, holder, err := p.FindLocal(ctx); err != nil || holder.PID != 0 {
		return err
	}
	routes, err := command.LoadRoutes("")
	if err != nil {
		return err
	}
	defer routes.Close()
	_, err = routes.Select(route.Selection{Provider: valueOf(settings.ModelProvider), Model: valueOf(settings.Model)})
	if err != nil && routes.Config().Provider == "" {
		return fmt.Errorf("%w\n\nTo see holdfast at work with no model, run holdfast demo", err)
	}
	return err
}

// latestHere connects, and looks through one page of threads.
func (p program) latestHere(ctx context.Context) (none thread.Thread, _ error) {
	if err := p.Connect(ctx); err != nil {
		return none, err
	}
	recent, err := first(p.API.Threads(ctx, client.ThreadFilter{PageSize: maxPageSize}), maxPageSize)
	if i := slices.IndexFunc(recent, func(th thread.Thread) bool { return worksFor(".", th) }); i >= 0 {
		return recent[i], nil
	}
	return none, cmp.Or(err, command.Misuse("no recent thread works in this directory: see %s", p.Hint("threads")))
}

// callerEnv is this process's environment, for the commands of the turns that it
// starts. It is nil for a daemon on another machine, which must not get this one's secrets.
func (p program) callerEnv() map[string]string {
	if address := p.RemoteURL(); address != "" && !route.IsLoopback(address) {
		return nil
	}
	env := map[string]string{}
	for _, entry := range os.Environ() {
		// JSON would change what is not UTF-8.
		if name, value, ok := strings.Cut(entry, "="); ok && name != "" && utf8.ValidString(entry) {
			env[name] = value
		}
	}
	delete(env, app.TokenVariable)
	delete(env, app.DatabaseVariable)
	return env
}

// envFor is the environment for a turn of a thread that exists, or nil to leave it its own.
// A shell that is not in or below the workspace may be set up for another project.
func (p program) envFor(th thread.Thread) map[string]string {
	if th.Owner != "" {
		return nil // Its owner could read what the commands are given.
	}
	dir, _ := filepath.EvalSymlinks(command.Absolute(".")) // A directory that is gone lies nowhere.
	for ; !worksFor(dir, th); dir = filepath.Dir(dir) {
		if dir == "" || dir == filepath.Dir(dir) {
			p.Notef(tty.Dim, "This thread works in %s, and keeps its own environment.", th.Workspace)
			return nil
		}
	}
	if th.Workspace != command.Absolute(".") {
		p.Notef(tty.Dim, "This thread works in %s.", th.Workspace)
	}
	return p.callerEnv()
}

// checkMove refuses a move to this directory that would do more than that.
func (p program) checkMove(ctx context.Context, th thread.Thread) error {
	if th.Owner != "" {
		return command.Misuse("thread %s has an owner, to whom --here would lend this directory", th.ID)
	} else if th.Checkout == nil {
		return nil
	}
	if _, err := p.API.Work(ctx, th.ID, false); err == nil {
		return command.Misuse("thread %s still has its worktree: see %s", th.ID, p.Hint("worktree show %s", th.ID))
	}
	return nil
}

// worksFor reports whether a thread works in a directory, or in a worktree of it.
func worksFor(dir string, th thread.Thread) bool {
	return sameDir(dir, th.Workspace) || th.Checkout != nil && sameDir(dir, th.Checkout.Source)
}

func sameDir(a, b string) bool {
	one, _ := os.Stat(a) // SameFile is false for one that is missing.
	other, _ := os.Stat(b)
	return os.SameFile(one, other)
}
