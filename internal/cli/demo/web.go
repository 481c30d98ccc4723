package demo

import (
	"bufio"
	"context"
	"io"
	"strings"

	"github.com/holdfast-runtime/holdfast/client"
	"github.com/holdfast-runtime/holdfast/internal/base/pause"
	"github.com/holdfast-runtime/holdfast/internal/tui/tty"
	"github.com/holdfast-runtime/holdfast/thread"
)

// RunWeb starts several agents, has open show them in the console, and serves until
// ctx ends. Each line of keys kills the daemon and starts another.
func RunWeb(ctx context.Context, term *tty.Terminal, keys io.Reader, open func(*client.Client) error) error {
	return perform(term, func(s *stage) error {
		s.Print(tty.Bold.Line("Seven agents are at work in a temporary project, and three will need you."),
			tty.Plain.Line(disclosure), tty.Plain.Line("Its prices are made up."), tty.Line{})
		if err := s.startDaemon(ctx, anyPort); err != nil {
			return err
		}
		if err := s.populate(ctx); err != nil {
			return err
		}
		if err := open(s.api); err != nil {
			return err
		}
		s.Print(tty.Line{}, tty.Plain.Line("Press ").And(tty.Bold, "Enter").And(tty.Plain,
			" to kill -9 the daemon (pid %d) and watch the page carry on. Ctrl-C ends the demo.", s.daemon.Pid))
		return s.serve(ctx, keys)
	})
}

// populate gives each part of the first page a thread. The schedule keeps one at work.
func (s *stage) populate(ctx context.Context) error {
	settings := map[string]thread.Overrides{
		reviewTask: {Mode: new(thread.ModeOperate)}, syntaxTask: {Model: new(uncountedModel)},
		portTask: {Model: new(retiredModel)},
	}
	for _, task := range []string{fixTask, reviewTask, featureTask, syntaxTask, releaseTask, portTask} {
		if _, err := s.assign(ctx, task, thread.Patch{Overrides: settings[task]}); err != nil {
			return err
		}
	}
	mayWrite := thread.Rule{Effect: thread.EffectAllow, Tool: "write", Path: guideName}
	schedule, err := s.api.CreateSchedule(ctx, thread.SchedulePatch{
		Prompt: new(guideTask), Every: new("2m"), Settings: &thread.Patch{Rules: []thread.Rule{mayWrite}},
	})
	if err == nil {
		_, err = s.api.RunSchedule(ctx, schedule.ID)
	}
	return err
}

func (s *stage) serve(ctx context.Context, keys io.Reader) error {
	pressed := make(chan struct{}, 1)
	go func() {
		for lines := bufio.NewScanner(keys); lines.Scan(); {
			pressed <- struct{}{}
		}
	}()
	// The address stays, since the browser looks for the daemon there.
	for address := strings.TrimPrefix(s.api.URL(), "http://"); ; {
		select {
		case <-pressed:
		case <-s.exited:
			pause.For(ctx, stepPace) // Ctrl-C reaches the daemon too, and may get there first.
		case <-ctx.Done():
		}
		if ctx.Err() != nil {
			return nil //nolint:nilerr // Ctrl-C is how the demo ends.
		}
		if err := s.replaceDaemon(ctx, 2*stepPace, address); err != nil && ctx.Err() == nil {
			return err
		}
	}
}
