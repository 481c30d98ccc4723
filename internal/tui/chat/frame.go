package chat

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/holdfast-runtime/holdfast/internal/tui/follow"
	"github.com/holdfast-runtime/holdfast/internal/tui/tty"
	"github.com/holdfast-runtime/holdfast/thread"
)

const (
	spinner       = "⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏"
	maxQueueRows  = 3
	maxOutputRows = 3
	maxFieldRows  = 10
	// maxOutputBytes is how much of a running command's output is searched for its last rows.
	maxOutputBytes = 4 << 10
	gaugeCells     = 8
	// Compaction begins at about this share of the window.
	fullContext = 0.75
)

// frame lays out the live rows: unfinished text, then what the turn is doing or
// asking, the draft, and the status line.
func (c *chat) frame(now time.Time, width, height int) tty.Frame {
	f := layout{width: width, fieldRows: max(min(maxFieldRows, height/3), 1)}
	f.Live = c.sheet.Unfinished()
	switch {
	case c.asking != nil:
		f.prompt(c.asking)
	case c.shell != nil:
		f.shell(c.shell, c.behind, now)
	case len(c.state.parked()) > 0:
		f.wait(c.state.parked())
	case c.state.busy():
		f.activity(&c.state, now)
	}
	f.queue(c.state.Turns)
	if f.attached(c.ran); c.stopAside != nil {
		f.add(tty.Dim.Line("  Asking on the side · Esc drops the question"))
	}
	if !c.asking.hasKeyboard() || !c.draft.empty() {
		f.add(nil)
		f.field(tty.Bold.With(tty.Cyan).Line("› "), &c.draft, !c.asking.hasKeyboard(), c.placeholder())
	}
	f.add(nil)
	switch hints := c.hints(max(height/2, 1)); {
	case c.flash != "":
		f.add(tty.Yellow.Line("  %s", c.flash).Hang(width)...)
	case len(hints) > 0:
		f.add(hints...)
	default:
		f.add(c.state.status(width))
	}
	return f.Frame
}

func (c *chat) placeholder() string {
	switch {
	case c.state.busy():
		return "Enter steers, Ctrl-Q queues"
	case c.state.Thread.LatestTurnID == "":
		return "Ask for anything, or /help"
	}
	return ""
}

type layout struct {
	tty.Frame
	width, fieldRows int
}

func (f *layout) add(rows ...tty.Line) { f.Live = append(f.Live, rows...) }

// field shows the rows of an editor that are nearest its cursor.
func (f *layout) field(lead tty.Line, e *editor, focused bool, placeholder string) {
	before, after := e.near()
	indent := lead.Width()
	rows, cursor := tty.Field(before, after, f.width-indent)
	if e.empty() {
		rows[0] = tty.Dim.Line("%s", placeholder)
	}
	first := max(min(cursor.Row-f.fieldRows/2, len(rows)-f.fieldRows), 0)
	if focused {
		f.Cursor = tty.Point{Row: len(f.Live) + cursor.Row - first, Column: indent + cursor.Column}
	}
	if first > 0 {
		lead = tty.Dim.Line("⋮").Pad(indent)
	}
	for _, row := range rows[first:min(first+f.fieldRows, len(rows))] {
		f.add(slices.Concat(lead, row))
		lead = tty.Line{}.Pad(indent)
	}
}

func (f *layout) prompt(a *asking) {
	step := a.dialog.Step()
	picks := step.Picks(a.answer.text())
	f.add(nil)
	for i, choice := range step.Choices {
		lead, box, style := tty.Plain.Line("    "), "☐ ", tty.Plain
		switch {
		case !a.focused:
			style = tty.Dim
		case slices.Contains(picks, choice):
			box, style = "☑ ", tty.Cyan
		}
		if a.focused && a.marked == i+1 {
			lead = tty.Cyan.Line("  ❯ ")
		}
		if step.Several {
			lead = lead.And(style, "%s", box)
		}
		f.add(choice.Line(style).Wrap(f.width, lead, tty.Line{}.Pad(lead.Width()))...)
	}
	switch {
	case a.focused:
		f.answerField(step, a)
	case a.seen:
		f.add(tty.Yellow.Line("  Tab to answer. Your draft is kept.").Hang(f.width)...)
	default:
		f.add(tty.Dim.Line("  …"))
	}
}

func (f *layout) answerField(step follow.Step, a *asking) {
	lead := tty.Bold.Line("  %s ", step.Label)
	if lead.Width() > f.width/2 {
		f.add(lead.Hang(f.width)...)
		lead = tty.Cyan.Line("  › ")
	}
	f.field(lead, &a.answer, true, "")
	keys := "Enter answers · Tab writes a message instead"
	switch {
	case step.Several:
		keys = "↑↓ and Space pick · " + keys
	case len(step.Choices) > 0:
		keys = "↑↓ pick · " + keys
	}
	f.add(tty.Dim.Line("  %s", keys).Hang(f.width)...)
}

func (f *layout) activity(s *state, now time.Time) {
	what, output := s.doing()
	f.working(what, output, now.Sub(s.Active().StartedAt))
	f.todos(s.Todos)
}

func (f *layout) working(what, output string, elapsed time.Duration) {
	elapsed = max(elapsed, 0)
	frames := []rune(spinner)
	f.add(nil, tty.Cyan.Line("%c ", frames[int(elapsed/tick)%len(frames)]).
		And(tty.Plain, "%s", what).And(tty.Dim, " · %s · Esc stops", elapsed.Truncate(time.Second)))
	tail := follow.Tail(output)
	f.add(tail[max(len(tail)-maxOutputRows, 0):]...)
}

// wait does not move, since it may stay for days.
func (f *layout) wait(waits []thread.Waiting) {
	f.add(nil)
	f.add(tty.Yellow.Line("• Waiting %s", follow.Awaited(waits)).Hang(f.width)...)
	keys := "/wake goes on now · Esc stops"
	if causes := follow.Causes(waits); len(causes) > 0 {
		rows := tty.Dim.Line("  %s", strings.Join(causes, " ")).Hang(f.width)
		f.add(rows[:min(len(rows), maxOutputRows)]...)
		keys = "/wake tries now · /wake MODEL moves the turn · Esc stops"
	}
	f.add(tty.Dim.Line("  %s", keys).Hang(f.width)...)
}

func (f *layout) queue(turns []thread.Turn) {
	var rows []tty.Line
	for _, turn := range turns {
		if turn.Status == thread.Queued {
			rows = append(rows, tty.Dim.Line("  Queued: %s", turn.InputSummary))
		}
	}
	f.add(follow.Head(rows, maxQueueRows, "")...)
}

// state is the part of a thread that the live rows show.
type state struct {
	follow.Live
	cost             string
	offline, deleted bool
}

// status gives up its least important parts to fit.
func (s *state) status(width int) tty.Line {
	if s.offline {
		return tty.Yellow.Line("  Disconnected. Trying again.")
	}
	th, posture := s.Thread, tty.Dim
	if th.Posture == thread.FullAccess {
		posture = tty.Yellow
	}
	if th.Mode == thread.ModeAgent {
		th.Mode = "" // The usual mode goes without saying.
	}
	compose := func(name string, cells int, title string) tty.Line {
		line, separator := tty.Line{}, "  "
		for _, part := range []tty.Line{
			tty.Dim.Text(name), tty.Cyan.Text(string(th.Mode)), posture.Text(string(th.Posture)),
			gauge(th.ContextTokens, th.ContextWindow, cells), tty.Dim.Text(s.cost), tty.Dim.Text(title),
		} {
			if part.String() != "" {
				line, separator = append(line.And(tty.Dim, "%s", separator), part...), " · "
			}
		}
		return line
	}
	name := strings.TrimSpace(cmp.Or(th.Agent, th.Model) + " " + string(th.ReasoningEffort))
	if compose(name, gaugeCells, "").Width() <= width {
		return compose(name, gaugeCells, th.Title)
	}
	over := compose(name, 0, "").Width() - width
	return compose(tty.Plain.Text(name).Fit(max(len(name)-over, gaugeCells)).String(), 0, "")
}

// gauge shows how full the model's context is, as far as that is known.
func gauge(tokens, window int64, cells int) tty.Line {
	switch {
	case tokens <= 0:
		return nil
	case window <= 0:
		return tty.Dim.Line("%.1fk tokens", float64(tokens)/1000)
	}
	share, style := min(float64(tokens)/float64(window), 1), tty.Dim
	if share >= fullContext {
		style = tty.Yellow
	}
	filled := int(share*float64(cells) + 0.5)
	bar := strings.Repeat("▰", filled) + strings.Repeat("▱", cells-filled)
	return style.Line("%s", strings.TrimSpace(fmt.Sprintf("%s %.0f%%", bar, 100*share)))
}

func (s *state) busy() bool { return s.Active().ID != "" }

// parked lists what the turn waits for, as far as that is known to hold.
func (s *state) parked() []thread.Waiting {
	if s.offline {
		return nil
	}
	return follow.Parked(s.Active().WaitingFor)
}

// doing names what the turn is busy with, and returns a running command's output.
func (s *state) doing() (what, output string) {
	switch {
	case s.offline:
		return "Waiting for the daemon", ""
	case s.Active().Phase == thread.PhaseStopping:
		return "Stopping", ""
	case s.Active().Phase == thread.PhaseQueued:
		return "Waiting for a daemon with room", ""
	}
	what = "Working"
	for _, item := range s.Items {
		switch {
		case item.Metadata.AgentID != "":
			what = "Working with child agents"
		case item.Kind == thread.KindCommand:
			if what = "Running"; item.Metadata.Check {
				what = "Checking"
			}
			return what, item.Detail[max(len(item.Detail)-maxOutputBytes, 0):]
		case item.Kind == thread.KindAgentReasoning:
			what = "Thinking"
		case item.Kind == thread.KindCompaction:
			what = "Compacting"
		}
	}
	return what, ""
}
