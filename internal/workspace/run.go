package workspace

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"unicode/utf8"

	"github.com/holdfast-runtime/holdfast/internal/workspace/environ"
	"github.com/holdfast-runtime/holdfast/internal/workspace/sandbox"
	"github.com/holdfast-runtime/holdfast/internal/workspace/supervisor"
	"github.com/holdfast-runtime/holdfast/thread"
)

// ErrLeft is the cause with which to end the context of a command that is to go on for the next daemon.
var ErrLeft = errors.New("the command was left to the next daemon")

// Exit is how a command ended.
type Exit = supervisor.Exit

// unattended keeps programs from waiting for a person.
var unattended = []string{
	"TERM=dumb",
	"PAGER=cat", "GIT_PAGER=cat", "MANPAGER=cat", "GH_PAGER=cat", "AWS_PAGER=", "SYSTEMD_PAGER=",
	// Git takes a message as it stands, so that a merge or rebase goes on.
	"EDITOR=false", "VISUAL=false", "GIT_EDITOR=true", "GIT_SEQUENCE_EDITOR=true",
	"GIT_TERMINAL_PROMPT=0", "GIT_ASKPASS=", "SSH_ASKPASS_REQUIRE=never", "GCM_INTERACTIVE=never",
	"GH_PROMPT_DISABLED=1", "GPG_TTY=", "DEBIAN_FRONTEND=noninteractive",
}

// Outcome is how a command went.
type Outcome struct {
	Exit
	// Rest is the output that follows what was emitted, and Tail the end of all of it.
	Rest, Tail string
	// Uncut is set if Rest is cut, and has more of it.
	Uncut string
	// Bytes counts what it wrote.
	Bytes int64
	// Notes are about the turn's other commands and files.
	Notes []string

	// Denial is the first sign in Tail of the sandbox at work, and Stripped lists the
	// files in whose place the command found one with no secrets.
	Denial   sandbox.Denial
	Stripped []string
	// Switch is the pipe in TMPDIR that ends the processes which it left in the sandbox.
	Switch string
}

func (w *local) Run(ctx context.Context, at Scope, launch Launch, emit func(string)) (Outcome, error) {
	t, err := w.turn(at.Turn)
	if err != nil {
		return Outcome{}, err
	}
	command, about, err := w.ready(ctx, at, &launch)
	if err != nil {
		return Outcome{}, err
	}
	// The bytes just past the head show whether its last character is whole.
	command.Head, command.Tail, about.Call = MaxEmitBytes+utf8.UTFMax, KeptBytes, at.Item
	c, err := t.start(command, launch.plan, about)
	if err != nil {
		return Outcome{}, err
	}
	if !at.Walled {
		defer w.publish(ctx, at)
	}
	return t.await(ctx, c, launch.plan, emit)
}

// ready returns what a supervisor is to run and to remember.
func (w *local) ready(ctx context.Context, at Scope, launch *Launch) (_ supervisor.Command, _ label, err error) {
	if allowed := launch.Action.Exposes; launch.Action.Confined && launch.plan == nil {
		if err = w.confine(ctx, at, launch, false); err == nil &&
			(launch.plan == nil || launch.plan.Exposes != allowed) {
			err = errors.New("the sandbox is no longer as it was when the command was allowed")
		}
	}
	env, dir := at.environment(launch.Action), cmp.Or(launch.Action.Dir, at.Workspace)
	command := supervisor.Command{
		Shell:  cmp.Or(lookPath("bash", append(searchPath(env), "/bin", "/usr/bin", "/usr/local/bin")), "/bin/sh"),
		Script: launch.Action.Command, Dir: dir, Timeout: launch.Timeout, TTY: launch.TTY,
		Env: slices.Concat(env, unattended, []string{"PWD=" + dir}), // Of duplicates the last counts.
	}
	about := label{
		Root: at.Root, Turn: at.Turn, Launch: *launch, Offline: launch.plan != nil && !launch.plan.Network,
		Secrets: environ.Environment{Withheld: env[len(at.Env):]}.Secrets(),
	}
	if about.Launch.plan = nil; about.Offline && launch.plan.System.Proxies() {
		about.Hosts = at.Reach(launch.Action.Needs.Hosts...)
	}
	return command, about, cmp.Or(ctx.Err(), err)
}

// await follows a command until its shell exits. The plan is nil if it has none.
func (t *turn) await(ctx context.Context, c *supervised, plan *sandbox.Plan,
	emit func(string)) (out Outcome, err error) {
	leaves := func() bool { return c.Lasting() && errors.Is(context.Cause(ctx), ErrLeft) }
	stopWatching := context.AfterFunc(ctx, func() {
		if leaves() {
			c.TurnAway()
		} else {
			c.End()
		}
	})
	output := &capture{emit: emit, keep: KeptBytes}
	out.Exit, err = c.Run(output.write)
	if stopped := !stopWatching(); stopped && out.Lost && leaves() {
		return Outcome{}, ErrLeft
	} else if stopped && !leaves() {
		// A shell that exited by itself first has its result.
		out.Ended, out.Lingering, err = out.Ended || out.Lost || err != nil, false, nil
		c.End()
	} else if out.Ended || out.Lost {
		c.End()
	}
	out.Notes = t.finish(c, out.Lingering)
	out.Rest, out.Tail = output.finish(TailBytes), output.tail(TailBytes)
	out.Bytes, out.Switch = output.total, c.Switch
	if output.total > int64(output.used+TailBytes) {
		out.Uncut = output.finish(KeptBytes)
	}
	if plan != nil {
		out.Denial, out.Stripped = plan.Denial(out.Tail), plan.Stripped()
	}
	return out, err
}

func (w *local) Resume(ctx context.Context, at Scope, emit func(string)) (launch Launch, out Outcome, err error) {
	var held *supervised
	t := w.withCall(at.Turn, at.Item, func(_ *turn, c *supervised) { held, launch = c, c.Launch })
	if held == nil {
		return launch, Outcome{Exit: Exit{Lost: true}}, nil
	}
	// The plan only explains the output, so one made now will do, or none.
	again := launch
	if launch.Action.Confined {
		_ = w.confine(ctx, at, &again, false)
	}
	out, err = t.await(ctx, held, again.plan, emit)
	return launch, out, err
}

func (w *local) Release(id thread.TurnID, call thread.ItemID) { w.withCall(id, call, (*turn).release) }

// withCall calls use under the turn's lock, if the call has a command that is not released.
func (w *local) withCall(id thread.TurnID, call thread.ItemID, use func(*turn, *supervised)) (holder *turn) {
	w.with(id, func(t *turn) {
		if i := slices.IndexFunc(t.commands, func(c *supervised) bool {
			return c.Call == call && !c.released
		}); i >= 0 {
			holder = t
			use(t, t.commands[i])
		}
	})
	return holder
}
