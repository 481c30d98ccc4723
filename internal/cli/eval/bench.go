package eval

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/holdfast-runtime/holdfast/internal/workspace"
	"github.com/holdfast-runtime/holdfast/internal/workspace/environ"
	"github.com/holdfast-runtime/holdfast/internal/workspace/fspath"
	"github.com/holdfast-runtime/holdfast/internal/workspace/git"
)

// maxOutputBytes is how much of the end of a check's output is reported.
const maxOutputBytes = 4 << 10

// Bench is where tasks are copied and checked. It is safe for concurrent use.
type Bench struct {
	// Dir holds the copies. Keep says to leave them there.
	Dir  string
	Keep bool

	env     []string
	git     git.Runner
	machine workspace.Workspace
}

// Open makes a bench below a directory. Checks get the config's environment, and its sandbox unless that is off.
func Open(ctx context.Context, parent string, cfg workspace.Config) (*Bench, error) {
	program, err := exec.LookPath("git")
	if err != nil {
		return nil, errors.New("git is needed, and is not on the PATH")
	}
	b := &Bench{env: cfg.Env, git: git.Runner{Program: program,
		Env: append(environ.Only(cfg.Env, []string{"PATH"}), "GIT_CONFIG_NOSYSTEM=1")}}
	_ = os.MkdirAll(parent, 0o700) // The next call says what is wrong.
	if b.Dir, err = os.MkdirTemp(fspath.Real(parent), ""); err != nil {
		return nil, err
	}
	if cfg.LockPath = filepath.Join(b.Dir, "checks.lock"); cfg.Sandbox != "off" {
		cfg.Sandbox = "required"
	}
	if b.machine, err = workspace.Open(ctx, cfg); err != nil {
		return nil, errors.Join(err, os.RemoveAll(b.Dir))
	}
	return b, nil
}

// Close ends the checks, and removes the copies unless they are kept.
func (b *Bench) Close() {
	if b.machine.Close(); !b.Keep {
		workspace.RemoveTree(b.Dir)
	}
}

// Ready returns an error if a task's check could not run here, so that no agent is paid for it.
func (b *Bench) Ready(ctx context.Context, tasks []*Task) (err error) {
	for _, t := range tasks {
		for _, program := range t.Requires {
			if _, missing := exec.LookPath(program); missing != nil {
				err = errors.Join(err, fmt.Errorf("the task %s needs %s, which is not on the PATH", t.Name, program))
			}
		}
	}
	_, refusal := b.machine.Plan(ctx, workspace.Scope{Workspace: b.Dir, Env: b.env}, workspace.Command{Script: "true"})
	if refusal != nil {
		refusal = fmt.Errorf("checks run what a model wrote, so they need the sandbox, or "+
			`sandbox = "off" in the config: %w`, refusal)
	}
	return errors.Join(err, refusal)
}

// attempt is one fresh copy of a task.
type attempt struct {
	*Task
	bench *Bench
	dir   string
	// protected are the originals of the files that the task protects.
	protected files
}

// begin must be followed by end, also if it fails.
func (b *Bench) begin(ctx context.Context, t *Task, label string) (a *attempt, err error) {
	a = &attempt{Task: t, bench: b, dir: filepath.Join(b.Dir, t.Name+"."+label)}
	if err = os.Mkdir(a.dir, 0o777); err == nil {
		err = t.copyRepository(ctx, b.git, a.dir)
	}
	if err == nil {
		a.protected, err = readFiles(os.DirFS(a.dir), ".", t.Protect...)
	}
	return a, err
}

func (a *attempt) end() {
	if !a.bench.Keep {
		workspace.RemoveTree(a.dir)
	}
}

// verdict is how a check went.
type verdict struct {
	// failure is empty if it passed.
	failure, output string
}

// judge puts the protected files back, adds the check's own, and runs it. Its error is no fault of the agent's.
func (a *attempt) judge(ctx context.Context) (v verdict, _ error) {
	if fspath.Real(a.dir) != a.dir {
		return verdict{failure: "the copy was replaced by a link"}, nil
	}
	if err := cmp.Or(a.protected.layOver(a.dir, a.Protect...), a.check.layOver(a.dir)); err != nil {
		return verdict{failure: fmt.Sprintf("the check's files cannot be put in place: %v", err)}, nil
	}
	at := workspace.Scope{Workspace: a.dir, Env: a.bench.env, Network: a.Network}
	out, err := workspace.RunOnce(ctx, a.bench.machine, at, workspace.Command{Script: a.Check, Timeout: a.timeout})
	switch v.output = strings.ToValidUTF8(out.Tail[max(0, len(out.Tail)-maxOutputBytes):], ""); {
	case out.TimedOut:
		v.failure = "the check ran for more than " + a.timeout.String()
	case out.Ended || out.Lost || out.Status.Signaled():
		v.failure = "the check was killed"
	case out.Status.ExitStatus() != 0:
		v.failure = fmt.Sprintf("the check exited with code %d", out.Status.ExitStatus())
	}
	return v, cmp.Or(ctx.Err(), err)
}

// Verify returns an error unless a task's check fails on its repository, and passes with its solution.
func (b *Bench) Verify(ctx context.Context, t *Task) error {
	try := func(label string, changes files) (verdict, error) {
		a, err := b.begin(ctx, t, label)
		defer a.end()
		if err = cmp.Or(err, changes.layOver(a.dir)); err != nil {
			return verdict{}, err
		}
		return a.judge(ctx)
	}
	switch before, err := try("before", nil); {
	case err != nil:
		return err
	case before.failure == "":
		return errors.New("the check passes with no change")
	case len(t.solution) == 0:
		return errors.New("the check fails with no change, but there is no solution to pass it")
	}
	after, err := try("solved", t.solution)
	if err == nil && after.failure != "" {
		return fmt.Errorf("with the solution, %s\n%s", after.failure, after.output)
	}
	return err
}
