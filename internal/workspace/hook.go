package workspace

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/holdfast-runtime/holdfast/internal/base/text"
	"github.com/holdfast-runtime/holdfast/internal/decide/policy"
	"github.com/holdfast-runtime/holdfast/internal/workspace/environ"
	"github.com/holdfast-runtime/holdfast/internal/workspace/trust"
	"github.com/holdfast-runtime/holdfast/thread"
)

const (
	maxHookOutput = 1 << 20
	// hookDrain is how long a hook's output may stay open for processes that it left.
	hookDrain = 200 * time.Millisecond
)

// Hook is a command that a project or the user runs at an event.
type Hook = trust.Hook

// InForce says which of a project's hooks and permissions hold.
type InForce = trust.InForce

// ErrChanged says that a hook did not run, because its scripts are not those that were trusted.
var ErrChanged = errors.New("has changed or gone since it was trusted")

// HookOutput is what a hook wrote before it exited.
type HookOutput struct {
	Code           int
	Stdout, Stderr string
}

func (w *local) RunHook(ctx context.Context, at Scope, hook Hook, input []byte) (HookOutput, error) {
	dir, code, err := codeOf(hook)
	if err != nil {
		return HookOutput{}, err
	}
	at.Item, at.Workspace = "", cmp.Or(at.Workspace, "/")
	launch := Launch{
		Timeout: max(time.Duration(hook.TimeoutSeconds*float64(time.Second)), time.Millisecond),
		Action:  policy.Action{Tool: bashTool, Access: policy.Execute, Command: hook.Command, Dir: dir},
	}
	// Outside the sandbox, nothing may be looked for where the agent can put it.
	outside := w.project(at.Workspace).variables(at.Env)
	projects := func(name string) bool {
		return lookPath(name, searchPath(outside)) == "" && lookPath(name, searchPath(at.Env)) != ""
	}
	unpinned := code.Runner != "" || hook.Own && len(code.Scripts) > 0 || slices.ContainsFunc(code.Programs, projects)
	if !unpinned {
		// Python would also look in the directory that it starts in.
		modules := slices.Concat(code.Modules, filepath.SplitList(environ.Getenv(outside)("PYTHONPATH")))
		at.Env = slices.Concat(outside, []string{"PYTHONSAFEPATH=1", "PYTHONPATH=" + strings.Join(modules, ":")})
	} else if w.config.Sandbox != sandboxOff && hook.Dir != "" {
		if err := w.confine(ctx, at, &launch, false); err != nil {
			return HookOutput{}, err
		}
	}
	at.Env = append(slices.Clip(at.Env), trust.ProjectVariable+"="+cmp.Or(dir, at.Workspace))
	return w.converse(ctx, at, launch, input)
}

// codeOf returns the directory in which a hook's scripts are as they were trusted. A worktree may lack
// them. A guard then runs in the main checkout, where any other hook might change the user's files.
func codeOf(hook Hook) (dir string, code trust.Code, err error) {
	if hook.Dir != "" {
		code = trust.Inspect(hook.Dir, hook.Command)
	}
	changed := code.Changed(hook.Scripts)
	switch {
	case hook.Own || changed == "":
		return hook.Dir, code, nil
	case hook.Origin != "" && hook.Event == thread.HookPreTool:
		if code = trust.Inspect(hook.Origin, hook.Command); code.Changed(hook.Scripts) == "" {
			return hook.Origin, code, nil
		}
	}
	return "", code, fmt.Errorf("%s %w", changed, ErrChanged)
}

// converse runs a command of the turn with an input, and keeps its two outputs apart.
func (w *local) converse(ctx context.Context, at Scope, launch Launch, input []byte) (HookOutput, error) {
	t, err := w.turn(at.Turn)
	if err != nil {
		return HookOutput{}, err
	}
	command, about, err := w.ready(ctx, at, &launch)
	theirStdin, stdin, inErr := os.Pipe()
	stdout, theirStdout, outErr := os.Pipe()
	defer stdin.Close()
	defer stdout.Close()
	// No person has allowed it, so it must not vouch for what the turn's other processes did to git's config.
	about.Launch.Action.Confined, about.stdin, about.stdout, command.Tail = true, theirStdin, theirStdout, TailBytes
	var c *supervised
	if err = errors.Join(err, inErr, outErr); err == nil {
		c, err = t.start(command, launch.plan, about)
	}
	theirStdin.Close()
	theirStdout.Close()
	if err != nil {
		return HookOutput{}, err
	}
	go func() {
		_, _ = stdin.Write(input) // A hook need not read it.
		stdin.Close()
	}()
	written := make(chan []byte, 1)
	go func() {
		head, _ := io.ReadAll(io.LimitReader(stdout, maxHookOutput)) // A deadline only ends it.
		_, _ = io.Copy(io.Discard, stdout)
		written <- head
	}()
	out, err := t.await(ctx, c, nil, func(string) {})
	w.with(at.Turn, func(t *turn) {
		for _, note := range out.Notes { // They are for the model's next command.
			t.tell(note)
		}
	})
	drain := hookDrain
	if !out.Lingering {
		drain = time.Minute
	}
	_ = stdout.SetReadDeadline(time.Now().Add(drain)) // A pipe has deadlines.
	output := HookOutput{Code: out.Status.ExitStatus(), Stdout: text.Valid(string(<-written)), Stderr: out.Tail}
	return output, cmp.Or(ctx.Err(), err, fateOf(out.Exit, launch.Timeout))
}

func fateOf(exit Exit, timeout time.Duration) error {
	switch {
	case exit.TimedOut:
		return fmt.Errorf("it timed out after %s", timeout)
	case exit.Lost || exit.Ended:
		return errors.New("it was stopped")
	case exit.Status.Signaled():
		return fmt.Errorf("it was killed by %s", unix.SignalName(exit.Status.Signal()))
	}
	return nil
}
