package desk

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os/exec"
	"strings"
	"syscall"
	"time"

	"github.com/holdfast-runtime/holdfast/internal/base/text"
	"github.com/holdfast-runtime/holdfast/internal/workspace/environ"
	"github.com/holdfast-runtime/holdfast/thread"
)

const (
	// keptBytes are kept of each end of a command's output, and the model gets maxOutputBytes in all.
	keptBytes      = 256 << 10
	maxOutputBytes = 32 << 10
	// grace is how long a command has to end once it is told to, and what it left running to close its output.
	grace = time.Second
)

// Run implements [chat.Desk]. The command has a session of its own, so it cannot take the chat's terminal.
func (d Desk) Run(ctx context.Context, th thread.Thread, command string, show func(string)) (output, failure string) {
	cmd := exec.CommandContext(ctx, cmp.Or(environ.Getenv(d.Env)("SHELL"), "/bin/sh"), "-c", command)
	out := &ends{show: show}
	cmd.Dir, cmd.Env, cmd.Stdout, cmd.Stderr = d.root(th), d.Env, out, out
	cmd.SysProcAttr, cmd.WaitDelay = &syscall.SysProcAttr{Setsid: true}, grace
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGINT) }
	err := cmd.Run()
	switch exit, exited := errors.AsType[*exec.ExitError](err); {
	case ctx.Err() != nil:
		if failure = "stopped"; cmd.Process != nil {
			_ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) // Most have gone by now.
		}
	case exited && exit.Exited():
		failure = fmt.Sprintf("exit code %d", exit.ExitCode())
	case err != nil && !errors.Is(err, exec.ErrWaitDelay):
		failure = err.Error()
	}
	shown := text.Screen(text.Valid(string(out.head) + string(out.tail)))
	return text.Clip(strings.TrimRight(d.redact(shown), " \n"), maxOutputBytes), failure
}

// ends keeps the start and the end of what is written to it. The seam is far within what is clipped later.
type ends struct {
	head, tail []byte
	show       func(string)
}

func (e *ends) Write(chunk []byte) (int, error) {
	room := min(keptBytes-len(e.head), len(chunk))
	e.head, e.tail = append(e.head, chunk[:room]...), append(e.tail, chunk[room:]...)
	if len(e.tail) > 2*keptBytes {
		e.tail = append(e.tail[:0], e.tail[len(e.tail)-keptBytes:]...)
	}
	e.show(string(chunk))
	return len(chunk), nil
}
