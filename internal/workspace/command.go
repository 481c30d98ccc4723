package workspace

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/holdfast-runtime/holdfast/internal/decide/policy"
	"github.com/holdfast-runtime/holdfast/internal/workspace/environ"
	"github.com/holdfast-runtime/holdfast/internal/workspace/fspath"
	"github.com/holdfast-runtime/holdfast/internal/workspace/sandbox"
	"github.com/holdfast-runtime/holdfast/thread"
)

// bashTool is the name by which rules know commands.
const bashTool = "bash"

// Command is a shell command as a model asks for it.
type Command struct {
	Script, Workdir string
	Timeout         time.Duration
	// Needs is what it asks for, and Outside that it run with no sandbox.
	Needs   thread.Needs
	Outside bool
	// TTY gives it a pseudo-terminal, and Job says that it is for [Jobs.StartJob].
	TTY, Job bool
	// Acts says that it needs the usual sandbox, although it may seem only to look.
	Acts bool
}

// Confinement is how far a machine sandboxes commands.
type Confinement int

// With FullSandbox, but not with PartialSandbox, a command can be kept from changing anything at all.
const (
	NoSandbox Confinement = iota
	PartialSandbox
	FullSandbox
)

func (w *local) Confinement() Confinement {
	if w.config.Sandbox == sandboxOff {
		return NoSandbox
	}
	switch box, err := w.sandbox(); {
	case err != nil:
		return NoSandbox
	case box.Freezes():
		return FullSandbox
	}
	return PartialSandbox
}

// Launch is a command that is ready to run.
type Launch struct {
	// Action is what the gate must let through. Its needs are those that the command would lack without asking.
	Action   policy.Action
	Timeout  time.Duration
	TTY, Job bool
	// NoSandbox says why there is none, although the config wants one.
	NoSandbox string
	// plan spares a second search of the workspace. A launch that was encoded does without it.
	plan *sandbox.Plan
}

func (w *local) Plan(ctx context.Context, at Scope, command Command) (launch Launch, err error) {
	if !isDir(at.Workspace) {
		return launch, fmt.Errorf("the workspace %q is missing or not a directory", at.Workspace)
	}
	if err := w.checkWalled(at, command); err != nil {
		return launch, err
	}
	dir := w.existing(at, at.Workspace, cmp.Or(command.Workdir, "."))
	if !isDir(dir) {
		return launch, fmt.Errorf("workdir %.300q is missing or not a directory, so nothing ran", command.Workdir)
	}
	action := &launch.Action
	launch.Timeout, launch.TTY, *action = command.Timeout, command.TTY,
		policy.Action{Tool: bashTool, Access: policy.Execute, Command: command.Script}
	if launch.Job = command.Job; dir != at.Workspace {
		action.Dir = dir
	}
	action.Needs, err = w.lacking(at, dir, command.Needs)
	if !command.Acts && !command.Job && !command.Outside && w.looks(ctx, at, *action) {
		action.Looks = w.Confinement() == FullSandbox
		action.WouldLook = !action.Looks
	}
	if err == nil && w.config.Sandbox != sandboxOff {
		err = w.confine(ctx, at, &launch, command.Outside)
	}
	if !action.Confined {
		if action.Needs.Hosts = nil; len(at.Hosts) > 0 && !at.Reach().All() && !action.Escapes {
			action.Exposes = unlisted
		}
	}
	action.NotFiles = policy.NotFiles(*action, at.Workspace, at.stat)
	return launch, err
}

func isDir(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir()
}

// existing finds a file that the model has named as it would to a shell, or returns "".
func (w *local) existing(at Scope, dir, name string) string {
	first, rest, _ := strings.Cut(name, "/")
	// Such as $SSH_AUTH_SOCK.
	if variable := strings.Trim(first, "${}"); strings.HasPrefix(first, "$") && variable != "TMPDIR" {
		if value := environ.Getenv(at.Env)(variable); filepath.IsAbs(value) {
			name = value + "/" + rest
		}
	}
	path, err := w.expand(at, dir, name)
	if path = fspath.Real(path); err != nil || name == "" || w.checkWalls(at, name, path) != nil ||
		!fspath.Exists(path) {
		return ""
	}
	return path
}

// lacking returns those of a command's needs that it would lack without asking.
func (w *local) lacking(at Scope, dir string, asked thread.Needs) (needs thread.Needs, err error) {
	for _, name := range asked.Env {
		if name = strings.Trim(name, "${}"); slices.Contains(environ.Names(at.Withheld), name) {
			needs.Env = append(needs.Env, name)
		} else if !slices.Contains(environ.Names(at.Env), name) {
			return needs,
				fmt.Errorf("needs.env: this thread's environment has no %.100q to grant, so nothing ran", name)
		}
	}
	for _, name := range asked.Paths {
		path := w.existing(at, dir, name)
		if path == "" {
			return needs, fmt.Errorf("needs.paths: there is no %.300q to grant, so nothing ran", name)
		}
		needs.Paths = append(needs.Paths, path)
	}
	needs.Hosts, err = w.lackingHosts(at, asked.Hosts)
	return needs.With(thread.Needs{}), err
}

// confine decides whether a command runs in the sandbox.
func (w *local) confine(ctx context.Context, at Scope, launch *Launch, outside bool) error {
	if at.Walled {
		return w.confineWalled(ctx, at, launch)
	}
	box, err := w.sandbox()
	required := w.config.Sandbox == sandboxRequired
	switch {
	case err != nil && required:
		return fmt.Errorf(`no command can run, because the config says sandbox = "required" and %w`, err)
	case err != nil:
		launch.NoSandbox = err.Error()
		return nil //nolint:nilerr // The config lets it run without one, and the plan says so.
	case outside:
		launch.Action.Escapes = true
		return nil
	}
	plan, err := box.Plan(ctx, w.request(at, launch.Action))
	if err != nil {
		return fmt.Errorf("the command cannot be sandboxed: %w. %s", err,
			at.Advise("Tell the user, or ask them with outside_sandbox: true"))
	}
	if launch.Job && len(plan.ReadOnly) > 0 && !plan.System.KeepsReadOnly() {
		plan.Exposes = cmp.Or(plan.Exposes,
			"a job could change git's config and hooks while no turn is there to put them back")
	}
	if plan.Exposes != "" && required {
		return fmt.Errorf(`the config says sandbox = "required", so this command is refused: %s. Tell the user`,
			plan.Exposes)
	}
	launch.plan, launch.Action.Confined, launch.Action.Exposes = plan, true, plan.Exposes
	return nil
}

// request describes a command to the sandbox, with what it gets if it is allowed to run.
func (w *local) request(at Scope, action policy.Action) sandbox.Request {
	granted := at.Granted.With(action.Needs)
	request := sandbox.Request{
		Workspace: at.Workspace, Dir: action.Dir, Network: at.Reach(action.Needs.Hosts...).All(),
		Env: at.environment(action), Granted: granted.Paths, SecretEnv: len(granted.Env) > 0, Readable: at.Readable,
		Pinned: at.Pinned,
	}
	w.with(at.Turn, func(t *turn) { request.Made = t.record.Made })
	if request.Forbidden = func(string) bool { return false }; at.Guard != nil {
		guard := at.Guard.Granting(action.Needs.Paths)
		request.Forbidden = func(path string) bool { return guard.Forbids(bashTool, path) != nil }
		request.Suspects = sandbox.NewSuspects(guard.Suspects())
	}
	if action.Looks {
		request = request.ToLook(action, *at.Guard)
	}
	if request.Walled = at.Walled; at.Walled {
		request.Network = false // All of it is still only what a proxy lets through.
	}
	return request
}

// Advise returns advice on how to ask for more, unless following it would only be refused.
func (at Scope) Advise(advice string) string {
	if at.Guard == nil {
		return advice
	}
	return at.Guard.Advise(advice)
}

func (at Scope) environment(action policy.Action) []string {
	if action.Looks {
		return at.Env // Nobody sees the command, which could print a granted secret in a form that is not redacted.
	}
	return environ.Environment{Open: at.Env, Withheld: at.Withheld}.With(at.Granted.With(action.Needs).Env)
}

func searchPath(env []string) []string { return filepath.SplitList(environ.Getenv(env)("PATH")) }

// lookPath returns "" if none of the absolute directories has the program.
func lookPath(name string, dirs []string) string {
	for _, dir := range dirs {
		if path, err := exec.LookPath(filepath.Join(dir, name)); err == nil && filepath.IsAbs(dir) {
			return path
		}
	}
	return ""
}

// Status is the state of a workspace's git repository.
type Status struct {
	Workspace string `json:"workspace" doc:"The daemon's default workspace."`
	GitRepo   bool   `json:"git_repo" doc:"Whether it is in a git repository."`
	Branch    string `json:"branch,omitempty" doc:"The branch that is checked out."`
	Head      string `json:"head,omitempty" doc:"The commit that is checked out."`
	Dirty     bool   `json:"dirty" doc:"Whether anything is not committed."`
	Staged    int    `json:"staged" doc:"How many files have staged changes."`
	Unstaged  int    `json:"unstaged" doc:"How many files have changes that are not staged."`
	Untracked int    `json:"untracked" doc:"How many paths git does not track."`
}

// statusCommand counts the entries itself, so that its output is bounded. It prints nothing outside a repository.
const statusCommand = `git --no-optional-locks status --porcelain=v2 --branch 2>/dev/null | awk '
	/^# branch.oid/ { oid = $3 }
	/^# branch.head/ { branch = $3 }
	/^[12u]/ { staged += $2 !~ /^\./; unstaged += $2 !~ /\.$/ }
	/^\?/ { untracked++ }
	END { if (oid) print "counts:", oid, branch, staged + 0, unstaged + 0, untracked + 0 }'`

// Status runs git as an agent's command would, since a repository's config can make it run code.
func (w *local) Status(ctx context.Context, at Scope) (Status, error) {
	out, err := RunOnce(ctx, w, at, Command{Script: statusCommand, Timeout: 2 * time.Minute})
	if err != nil {
		return Status{}, thread.Errorf(thread.CodeConflict, "git cannot be run: %v", err)
	}
	// The shell may have warned of something first.
	_, counts, _ := strings.Cut(out.Tail, "counts:")
	s := Status{Workspace: at.Workspace}
	if _, err := fmt.Sscan(counts, &s.Head, &s.Branch, &s.Staged, &s.Unstaged, &s.Untracked); err != nil {
		return Status{Workspace: at.Workspace}, ctx.Err()
	}
	s.Head, s.Branch = strings.TrimSuffix(s.Head, "(initial)"), strings.TrimSuffix(s.Branch, "(detached)")
	s.GitRepo, s.Dirty = true, s.Staged+s.Unstaged+s.Untracked > 0
	return s, nil
}
