package git

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"
)

const (
	maxRunTime     = 30 * time.Minute
	maxOutputBytes = 256 << 20
	maxStderrBytes = 4 << 10
)

// inert are the settings that keep git from starting hooks, helpers and upkeep of its own.
var inert = []Entry{
	{Key: "core.hooksPath", Value: "/dev/null"}, {Key: "core.fsmonitor", Value: "false"},
	{Key: "gc.auto", Value: "0"}, {Key: "maintenance.auto", Value: "false"},
	{Key: "submodule.recurse", Value: "false"}, {Key: "log.showSignature", Value: "false"},
}

// A Runner runs git outside the sandbox, with no hook, monitor or network. In a repository whose config is not
// holdfast's own, use what [Runner.Disarmed] returns. Some commands, such as add and status, also enter nested
// repositories and obey their config, unless they are told to ignore submodules.
type Runner struct {
	// Program is git's absolute path, and Dir where it starts.
	Program, Dir string
	// Env is all that it gets besides its settings. Of the user's, it should have no GIT_DIR and the like.
	Env []string
	// Settings outrank every config file.
	Settings []Entry
}

// With returns a runner that has more variables.
func (r Runner) With(env ...string) Runner {
	r.Env = slices.Concat(r.Env, env)
	return r
}

// Disarmed returns a runner that starts none of the filters, merge drivers and hooks that any config names.
func (r Runner) Disarmed(ctx context.Context) (Runner, error) {
	keys, err := r.Text(ctx, "", "config", "--list", "--name-only", "-z")
	r.Settings = slices.Clip(r.Settings)
	for key := range strings.SplitSeq(keys, "\x00") {
		section, _, _ := strings.Cut(key, ".")
		owner := key[:max(0, strings.LastIndexByte(key, '.'))]
		switch section + key[len(owner):] {
		case "filter.clean", "filter.smudge", "filter.process":
			r.Settings = append(r.Settings, Entry{Key: key})
		case "filter.required", "merge.driver": // A driver that fails makes a conflict.
			r.Settings = append(r.Settings, Entry{Key: key, Value: "false"})
		case "hook.command":
			r.Settings = append(r.Settings, Entry{Key: owner + ".enabled", Value: "false"})
		}
	}
	return r, err
}

// Error is an exit of git with another code than 0.
type Error struct {
	Command, Stderr string
	Code            int
}

func (e *Error) Error() string {
	return "git " + e.Command + ": " + cmp.Or(e.Stderr, "exit code "+strconv.Itoa(e.Code))
}

// Exited reports whether an error is an exit with this code.
func Exited(err error, code int) bool {
	exit, ok := errors.AsType[*Error](err)
	return ok && exit.Code == code
}

// Text returns what git prints, without its last line break, also if it fails.
func (r Runner) Text(ctx context.Context, stdin string, args ...string) (string, error) {
	out := Head{Limit: maxOutputBytes}
	err := r.Pipe(ctx, strings.NewReader(stdin), &out, args...)
	if out.Cut {
		return "", fmt.Errorf("git %s prints more than %d MiB", args[0], maxOutputBytes>>20)
	}
	return strings.TrimSuffix(out.String(), "\n"), err
}

// Pipe runs git between two streams, either of which may be nil.
func (r Runner) Pipe(ctx context.Context, stdin io.Reader, stdout io.Writer, args ...string) error {
	ctx, cancel := context.WithTimeout(ctx, maxRunTime)
	defer cancel()
	settings, stderr := slices.Concat(inert, r.Settings), Head{Limit: maxStderrBytes}
	cmd := exec.CommandContext(ctx, r.Program, args...)
	cmd.Dir, cmd.Stdin, cmd.Stdout, cmd.Stderr = r.Dir, stdin, stdout, &stderr
	cmd.Env = r.With("LC_ALL=C", "GIT_ALLOW_PROTOCOL=none", "GIT_NO_LAZY_FETCH=1", "GIT_OPTIONAL_LOCKS=0",
		fmt.Sprint("GIT_CONFIG_COUNT=", len(settings))).Env
	for i, setting := range settings {
		cmd.Env = append(cmd.Env, fmt.Sprintf("GIT_CONFIG_KEY_%d=%s", i, setting.Key),
			fmt.Sprintf("GIT_CONFIG_VALUE_%d=%s", i, setting.Value))
	}
	// Only the context ends it, not a terminal's Ctrl-C, and with the signal at which it removes its locks.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel, cmd.WaitDelay = func() error { return cmd.Process.Signal(syscall.SIGTERM) }, 5*time.Second
	err := cmd.Run()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		return cmp.Or(ctx.Err(), error(&Error{args[0], strings.TrimSpace(stderr.String()), exit.ExitCode()}))
	}
	return err
}

// Head is a writer that keeps the first Limit bytes, and notes whether there were more.
type Head struct {
	Limit int
	Cut   bool
	kept  bytes.Buffer
}

func (h *Head) Write(data []byte) (int, error) {
	room := min(len(data), h.Limit-h.kept.Len())
	h.kept.Write(data[:room])
	h.Cut = h.Cut || room < len(data)
	return len(data), nil
}

func (h *Head) String() string { return h.kept.String() }

// Nobody is the identity for a commit where the user has set none.
var Nobody = []string{
	"GIT_AUTHOR_NAME=holdfast", "GIT_AUTHOR_EMAIL=holdfast@localhost",
	"GIT_COMMITTER_NAME=holdfast", "GIT_COMMITTER_EMAIL=holdfast@localhost",
}
