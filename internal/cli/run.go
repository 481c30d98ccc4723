package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/holdfast-runtime/holdfast/client"
	"github.com/holdfast-runtime/holdfast/internal/cli/command"
	"github.com/holdfast-runtime/holdfast/internal/decide"
	"github.com/holdfast-runtime/holdfast/internal/notify/telemetry"
	"github.com/holdfast-runtime/holdfast/internal/tui/follow"
	"github.com/holdfast-runtime/holdfast/internal/tui/tty"
	"github.com/holdfast-runtime/holdfast/thread"
)

// The commands that start a turn, follow it, steer it and stop it.

func (p program) run() *cobra.Command {
	c := p.Declare("run PROMPT|-", "Give an agent a task in this directory")
	c.Long = `Give an agent a task in this directory, and follow it to its end. The answer goes
to stdout and progress to stderr. Ctrl-C interrupts the turn. It stays through
an outage of the model, and while the turn waits for a time, a signal or a job.

Exit codes: 0 completed, 1 failed, 2 bad usage or config, 3 waiting for a person
with no terminal to ask on, 130 interrupted.`
	c.Example = `  holdfast run "fix the failing test"
  holdfast run --thread k3x "now add a test for it"
  holdfast run --posture auto_review - < task.md > report.md
  holdfast run --detach "update the dependencies"
  holdfast run --until "go test ./..." --max-calls 50 --on-limit ask "fix the tests"
  holdfast run --image bug.png --max-cost 0.50 "why is the button cut off?"
  holdfast run --output-schema todos.schema.json "list the TODOs" | jq .`
	c.Takes(1, command.Many, `a prompt, or "-" to read one from stdin`)
	c.ValidArgsFunction = cobra.NoFileCompletions
	in := c.Flags().String("thread", "", "continue the thread with this `ID`, in its own workspace")
	c.Complete("thread", p.completer(command.Many, lookUpThreads))
	here := c.Flags().Bool("here", false, "with --thread, move it to this directory first")
	c.Refuse("--here needs --thread", func() bool { return *here && *in == "" })
	queue := c.Flags().Bool("queue", false, "with --thread, wait behind a turn that is running")
	detach := c.Flags().Bool("detach", false, "print the thread's id and leave the turn running")
	f := addTurnFlags(c)
	c.JSON("the turn's events, one a line")
	return c.Runs(func(ctx context.Context, args []string) (err error) {
		if f.prompt.Prompt, err = readPrompt(args); err != nil {
			return err
		}
		if *here {
			f.settings.Workspace = new(command.Absolute("."))
		}
		overrides := f.settings.Overrides
		overrides.Until = f.prompt.Until
		f.prompt.Queue, f.prompt.Overrides = *queue, overrides
		if len(args) == 1 && args[0] == "-" {
			// The prompt has used up stdin, but a person may still be there.
			if device, err := os.Open("/dev/tty"); err == nil {
				defer device.Close()
				p.UseKeyboard(device)
			}
		}
		ctx = telemetry.Join(ctx, decide.Trace{Parent: os.Getenv("TRACEPARENT"), State: os.Getenv("TRACESTATE")})
		ctx, insisting := p.Interruptible(ctx)
		th, after, err := p.threadFor(ctx, *in, f)
		if err != nil {
			return err
		}
		// A first Ctrl-C lets this call end, or a turn could start that nobody interrupts.
		started, err := p.API.StartTurn(insisting, th.ID, f.prompt)
		if *in == "" && command.ExitOf(err) == command.BadUsage {
			_ = p.API.DeleteThread(ctx, th.ID) // It was made only for this turn, whose refusal is what matters.
		}
		if err != nil || *detach {
			return p.Report(started, p.advise(err, th.ID), func() {
				p.Printf("%s", th.ID)
				p.Notef(tty.Dim, "The turn runs in the background. To follow it: %s", p.Hint("attach %s", th.ID))
			})
		}
		defer p.mentionWork(insisting, th)
		return p.follow(ctx, insisting, follow.Config{Thread: th.ID, Turn: started.Turn.ID, After: after})
	})
}

func readPrompt(words []string) (string, error) {
	prompt := strings.Join(words, " ")
	if prompt == "-" {
		data, err := io.ReadAll(io.LimitReader(os.Stdin, thread.MaxPromptBytes+1))
		if err != nil {
			return "", command.Misuse("the prompt cannot be read: %w", err)
		}
		prompt = string(data)
	}
	if len(prompt) > thread.MaxPromptBytes {
		return "", command.Misuse("the prompt is longer than the limit of %d MiB", thread.MaxPromptBytes>>20)
	}
	if strings.TrimSpace(prompt) == "" {
		return "", command.Misuse("the prompt is empty")
	}
	return prompt, nil
}

// advise says what to do about a turn that did not start.
func (p program) advise(err error, id thread.ID) error {
	switch code := thread.CodeOf(err); {
	case code == thread.CodeActiveTurn:
		return fmt.Errorf("thread %s is still at work\n  to follow it: %s\n  to stop it:   %s\n"+
			"  to go after it, add --queue", id, p.Hint("attach %s", id), p.Hint("cancel %s", id))
	case code == thread.CodeNoRoute && p.RemoteURL() == "":
		return fmt.Errorf("%w\n\nFor a daemon with your environment, run %s and then try again", err, p.Hint("stop"))
	}
	return err
}

// threadFor returns a new thread unless one is named, and the end of its log. It adds the environment to the prompt.
func (p program) threadFor(ctx context.Context, typed string, f *turnFlags) (thread.Thread, thread.Seq, error) {
	if typed == "" {
		th, err := p.newThread(ctx, f.settings)
		return th, 0, err
	}
	th, err := p.findThread(ctx, typed)
	if err != nil {
		return th, 0, err
	}
	snapshot, err := p.API.Snapshot(ctx, th.ID, client.Window{Turns: 1, Items: 1})
	if err != nil {
		return th, 0, err
	}
	if f.settings.Workspace == nil {
		f.prompt.Env = p.envFor(th)
	} else if err := p.checkMove(ctx, th); err != nil {
		return th, 0, err
	} else {
		f.prompt.Env = p.callerEnv()
	}
	// What a turn can set for itself is not kept, but for the model that goes with a provider or an agent.
	kept := f.settings
	if kept.Overrides = (thread.Overrides{}); kept.ModelProvider != nil || kept.Agent != nil {
		kept.Model = f.settings.Model
	}
	_, err = p.update(ctx, th, kept)
	return th, snapshot.LatestSeq, err
}

func (p program) attach() *cobra.Command {
	c := p.Declare("attach THREAD", "Follow a thread's turn, as run does")
	c.Long = `Show a thread's active turn from its start, and follow it as "holdfast run" does,
with the same exit codes. Ctrl-C interrupts the turn. If no turn is active, it
shows how the last one went.`
	c.Example = `  holdfast attach k3x
  holdfast attach "$(holdfast run --detach 'update the dependencies')"`
	c.JSON("the turn's events, one a line")
	return p.onThread(c, used(func(ctx context.Context, th thread.Thread) error {
		ctx, insisting := p.Interruptible(ctx)
		now, err := p.API.Snapshot(ctx, th.ID, client.Window{Turns: 1, Items: 1})
		if err != nil {
			return err
		}
		turn := follow.Config{Thread: th.ID, Turn: now.Thread.LatestTurnID, History: now.LatestSeq}
		return p.follow(ctx, insisting, turn)
	}))
}

// follow shows a turn to its end, and gives that end its exit code. The end of ctx
// interrupts the turn, and that of insisting leaves it.
func (p program) follow(ctx, insisting context.Context, turn follow.Config) error {
	turn.Client, turn.Terminal, turn.JSON, turn.Interrupt = p.API, p.Terminal, p.AsJSON, ctx.Done()
	turn.Wake = p.Hint("wake %s", turn.Thread)
	outcome, err := follow.New(turn).Run(insisting)
	attach := p.Hint("attach %s", turn.Thread)
	switch {
	case insisting.Err() != nil:
		p.Notef(tty.Plain, "Left before the turn had stopped. To check on it: %s", attach)
		return command.Interrupted
	case err != nil:
		// It is told here, since after a Ctrl-C it means that the turn may not have stopped.
		return p.Tell(fmt.Errorf("%w\nThe turn is saved. To go on with it: %s", err, attach))
	case len(outcome.Waiting) > 0:
		for _, entry := range outcome.Waiting {
			if p.CanAsk() {
				p.Note(p.howToAnswer(entry)...)
			} else {
				p.Note(p.entryLines(entry)...)
			}
		}
		if follow.Chooses(outcome.Waiting[0]) {
			p.Notef(tty.Plain, "The turn is parked until someone answers. To follow it again: %s", attach)
		} else {
			p.Notef(tty.Plain, "The turn is parked until the quota is back. To follow it again: %s", attach)
		}
		return command.Waiting
	}
	// A script must stop at Ctrl-C, even if the turn ended just before it.
	return cmp.Or(p.showEnd(outcome.Turn), ctx.Err())
}

func (p program) showEnd(turn thread.Turn) error {
	more := "To continue: " + p.Hint("run --thread %s PROMPT", turn.ThreadID)
	switch turn.Status {
	case thread.Completed:
		if !p.AsJSON {
			p.Notef(tty.Dim, "Done in %s. %s", follow.Took(turn), more)
		}
		return nil
	case thread.Failed:
		return errors.New("the turn failed: " + turn.Error + "\n" + more)
	}
	p.Note(tty.Yellow.Line("%s.", follow.WhyStopped(turn)).And(tty.Dim, " %s", more))
	return command.Interrupted
}

func (p program) steer() *cobra.Command {
	c := p.Declare("steer THREAD MESSAGE|-", "Add a message to a thread's running turn")
	c.Long = "Add a message to a thread's running turn. The model gets it at its next call."
	c.Example = `  holdfast steer k3x "leave the vendored code alone"
  go test ./... 2>&1 | holdfast steer k3x -`
	c.Takes(2, command.Many, `a thread's id and a message, or "-" to read one from stdin`)
	c.ValidArgsFunction = p.completer(1, lookUpThreads)
	c.JSON("the turn as JSON")
	return c.Runs(func(ctx context.Context, args []string) error {
		message, err := readPrompt(args[1:])
		if err != nil {
			return err
		}
		return p.with(ctx, args[0], used(func(ctx context.Context, th thread.Thread) error {
			turn, err := p.API.Steer(ctx, th.ID, th.LatestTurnID, thread.Steer{Prompt: message})
			if thread.CodeOf(err) == thread.CodeTurnNotActive {
				return fmt.Errorf("%w\nTo start another turn: %s", err, p.Hint("run --thread %s PROMPT", th.ID))
			}
			return p.Confirm(turn, err, "Steered.")
		}))
	})
}

func (p program) cancel() *cobra.Command {
	c := p.Declare("cancel THREAD", "Stop a thread's active turn and its child agents")
	c.Example = `  holdfast cancel k3x
  holdfast cancel k3x --json | jq .status`
	c.JSON("the turn as JSON")
	return p.onThread(c, used(func(ctx context.Context, th thread.Thread) error {
		turn, err := p.API.Cancel(ctx, th.ID, th.LatestTurnID)
		if err == nil && !turn.Status.Settled() {
			turn, err = p.API.WaitTurn(ctx, th.ID, th.LatestTurnID, time.Minute)
		}
		if err == nil && !turn.Status.Settled() {
			return fmt.Errorf("turn %s is still stopping", turn.ID)
		}
		return p.Confirm(turn, err, "Turn %s is %s.", turn.ID, turn.Status)
	}))
}
