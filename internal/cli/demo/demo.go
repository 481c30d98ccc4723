// Package demo shows turns surviving an outage and kill -9. The daemon, its tools and the
// project's bug are real, and only the model is scripted.
package demo

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"

	"github.com/holdfast-runtime/holdfast/client"
	"github.com/holdfast-runtime/holdfast/internal/cli/command"
	"github.com/holdfast-runtime/holdfast/internal/tui/follow"
	"github.com/holdfast-runtime/holdfast/internal/tui/tty"
	"github.com/holdfast-runtime/holdfast/thread"
)

const (
	anyPort    = "127.0.0.1:0"
	disclosure = "The model is scripted, and served on loopback. Everything else is real."
	// denial is in the result of a call that a person denied.
	denial = "denied this call"
)

// Run plays the demo in the terminal. With yes it approves without asking.
func Run(ctx context.Context, term *tty.Terminal, yes bool) error {
	return perform(term, func(s *stage) error {
		s.Print(tty.Bold.Line("An agent fixes a bug while its model goes down and its daemon is killed."),
			tty.Plain.Line(disclosure))
		s.step(ctx, "A temporary project has a failing check")
		output, err := s.inProject(exec.CommandContext(ctx, "/bin/sh", "-c", checkCommand)).CombinedOutput()
		if !strings.HasPrefix(string(output), "FAIL") {
			return errors.Join(fmt.Errorf("the demo's check cannot be run: %s", output), err)
		}
		s.Print(tty.Plain.Line("  $ %s", checkCommand), tty.Red.Line("  %s", strings.TrimSpace(string(output))))
		follower, approval, err := s.workUntilApproval(ctx)
		if err != nil {
			return err
		}
		s.step(ctx, "The daemon is killed, and another starts")
		if err := s.replaceDaemon(ctx, stepPace, anyPort); err != nil {
			return err
		}
		if inbox, err := s.api.Inbox(ctx); len(inbox) != 1 || inbox[0].ID != approval {
			return cmp.Or(err, fmt.Errorf("approval %s did not survive the restart", approval))
		}
		s.Print(tty.Plain.Line("  The same approval is still waiting: ").And(tty.Yellow, "%s", approval))
		follower.Client, follower.Park = s.api, yes
		return s.finish(ctx, follower, approval, yes)
	})
}

func (s *stage) workUntilApproval(ctx context.Context) (*follow.Follower, thread.RequestID, error) {
	if err := s.startDaemon(ctx, anyPort); err != nil {
		return nil, "", err
	}
	s.step(ctx, "A daemon (pid %d) gets the task %q", s.daemon.Pid, fixTask)
	s.outage.Store(true)
	if err := os.WriteFile(s.path("project/"+slowName), nil, 0o600); err != nil {
		return nil, "", err
	}
	// The edit is allowed up front, which leaves one question for the viewer.
	mayEdit := thread.Rule{Effect: thread.EffectAllow, Tool: "edit", Path: scriptName}
	started, err := s.assign(ctx, fixTask, thread.Patch{Rules: []thread.Rule{mayEdit}})
	if err != nil {
		return nil, "", err
	}
	follower := follow.New(follow.Config{
		Client: s.api, Terminal: s.Terminal, Thread: started.Thread.ID, Turn: started.Turn.ID, Park: true,
		Observe: func(event thread.Event) {
			if p, ok := event.Payload.(*thread.ItemPayload); ok && event.Name == thread.ItemCompleted &&
				p.Item.Kind == thread.KindStatus && strings.Contains(p.Item.Detail, "overloaded") {
				s.step(ctx, "The model service goes down, and the turn waits until it is back")
			}
		},
	})
	outcome, err := follower.Run(ctx)
	if len(outcome.Waiting) == 0 {
		return nil, "", cmp.Or(err, fmt.Errorf("the turn ended as %s before it could ask to run the check: %s",
			outcome.Turn.Status, outcome.Turn.Error))
	}
	s.Print(tty.Plain.Line("  The turn waits for approval ").And(tty.Yellow, "%s", outcome.Waiting[0].ID))
	return follower, outcome.Waiting[0].ID, nil
}

func (s *stage) finish(ctx context.Context, follower *follow.Follower, approval thread.RequestID, yes bool) error {
	s.step(ctx, "The turn goes on from where it was")
	if yes {
		s.Print(tty.Plain.Line("  Approved by --yes: ").And(tty.Bold, checkCommand))
		if _, err := s.api.Decide(ctx, approval, follow.AllowOnce); err != nil {
			return err
		}
	}
	outcome, err := s.killDuringCommand(ctx, follower)
	switch {
	case err != nil:
		return err
	case len(outcome.Waiting) > 0:
		s.Printf("  Nobody is here to approve, so the check has not run and the demo ends.")
		s.Print(tty.Plain.Line("  To see the rest, answer at a terminal or run: ").And(tty.Bold, "holdfast demo --yes"))
		return command.Waiting
	case outcome.Turn.Status != thread.Completed:
		return fmt.Errorf("the turn ended as %s: %s", outcome.Turn.Status, outcome.Turn.Error)
	}
	return s.report(ctx, follower.Thread)
}

// killDuringCommand follows the turn, and replaces the daemon once the check has begun, if it does.
func (s *stage) killDuringCommand(ctx context.Context, follower *follow.Follower) (follow.Outcome, error) {
	untilCheck, begun := context.WithCancel(ctx)
	defer begun()
	follower.Observe = func(event thread.Event) {
		if delta, ok := event.Payload.(*thread.DeltaPayload); ok && delta.Kind == thread.KindCommand {
			begun()
		}
	}
	outcome, err := follower.Run(untilCheck)
	if ctx.Err() != nil || untilCheck.Err() == nil {
		return outcome, err
	}
	s.step(ctx, "The daemon is killed again, in the middle of the command")
	if err := s.replaceDaemon(ctx, stepPace, anyPort); err != nil {
		return outcome, err
	}
	s.Printf("  The command is still running, and the new daemon adopts it.")
	if err := os.Remove(s.path("project/" + slowName)); err != nil {
		return outcome, err
	}
	follower.Client = s.api
	return follower.Run(ctx)
}

// report goes by the daemon's record of the check, not by the model's word.
func (s *stage) report(ctx context.Context, id thread.ID) error {
	snapshot, err := s.api.Snapshot(ctx, id, client.Window{})
	if err != nil {
		return err
	}
	var check thread.Item
	for _, item := range snapshot.Items {
		if item.Kind == thread.KindCommand {
			check = item
		}
	}
	verdict := tty.Green.Line("The check passes. An outage and two kills cost the turn nothing.")
	switch code := check.Metadata.ExitCode; {
	case code == nil && strings.Contains(check.Detail, denial):
		verdict = tty.Yellow.Line(
			"You denied the check, so it never ran. The turn still survived an outage and a kill.")
	case code == nil || *code != 0:
		return errors.New("the turn survived the kill, but the check did not pass")
	}
	s.Print(tty.Line{}, verdict,
		tty.Plain.Line("Next, with a model of your own: ").And(tty.Bold, `holdfast run "fix the failing test"`))
	return nil
}
