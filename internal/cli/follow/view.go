package follow

import (
	"cmp"
	"strings"

	"github.com/holdfast-runtime/holdfast/internal/cli/console"
	"github.com/holdfast-runtime/holdfast/internal/text"
	"github.com/holdfast-runtime/holdfast/thread"
)

const (
	maxLineChars   = 160
	maxOutputLines = 5
	maxDiffLines   = 12
)

// view turns events into text. On a terminal the model's words stream. Anywhere
// else the result is only its last whole message, written once, and what it
// said along the way is progress.
type view struct {
	con *console.Console
	// streamed counts the bytes of the open message so far. The white space at
	// their end is kept in gap until words follow, as models often end on some.
	streamed int
	gap      string
	// stopping is set once the turn is ordered to stop.
	stopping bool
	thinking bool
	// answer is the latest whole message. It is unsaid until it has been written.
	answer string
	unsaid bool
	// lastCall is the call whose line is the last on the screen.
	lastCall thread.ItemID
	// shownDiff is the last diff that an approval showed.
	shownDiff string
}

func (v *view) show(event thread.Event) {
	switch p := event.Payload.(type) {
	case *thread.DeltaPayload:
		if p.Kind == thread.KindAgentMessage && v.con.Live() {
			v.stream(p.Delta)
		}
	case *thread.ItemPayload:
		if event.Name == thread.ItemStarted {
			v.started(p.Item)
		} else {
			v.ended(p.Item)
		}
	case *thread.AgentPayload:
		v.agent(event.Name, p)
	case *thread.ClientCallPayload:
		v.note(console.Dim.Line("  Waiting for a client to run its tool %s.", short(p.Tool)))
	case *thread.SandboxPayload:
		// The call's output, which follows, has the reason.
		v.con.Note(console.Yellow.Line("  The sandbox stopped this."))
	case *thread.LifecyclePayload:
		v.phase(p.Phase)
	case *thread.ControlPayload:
		if event.Name == thread.TurnSteered {
			v.note(console.Dim.Line("• Steered: %s", short(p.Input)))
		} else {
			v.stopping = true
		}
	case *thread.TurnPayload:
		switch event.Name {
		case thread.TurnCompleted:
			v.finished(p.Turn)
		case thread.TurnStarted:
			v.phase(p.Turn.Phase)
		}
	}
}

func (v *view) phase(phase thread.Phase) {
	if phase == thread.PhaseQueued {
		v.note(console.Dim.Line("• Queued, until a daemon has room and has the thread's workspace"))
	}
}

func (v *view) note(lines ...console.Line) {
	if len(lines) > 0 {
		v.con.Note(lines...)
		v.lastCall = ""
	}
}

func (v *view) stream(fragment string) {
	v.streamed += len(fragment)
	pending := v.gap + fragment
	words := strings.TrimRight(pending, " \r\n")
	v.con.Stream(words)
	v.gap = pending[len(words):]
	v.lastCall = ""
}

// narrate writes as progress a message that turned out not to be the answer.
func (v *view) narrate() {
	if v.unsaid {
		v.note(indented(console.Plain, "", strings.TrimSpace(v.answer))...)
		v.unsaid = false
	}
}

func isCall(item thread.Item) bool { return item.Metadata.ToolName != "" }

func (v *view) started(item thread.Item) {
	switch {
	case item.Kind == thread.KindAgentReasoning && !v.thinking && v.con.Live():
		// Once is enough to explain the silences.
		v.thinking = true
		v.note(console.Dim.Line("• Thinking"))
	case isCall(item):
		v.narrate()
		v.note(console.Cyan.Line("• ").And(console.Plain, "%s", short(item.Summary)))
		v.lastCall = item.ID
	}
}

func (v *view) ended(item thread.Item) {
	switch {
	case item.Kind == thread.KindAgentMessage:
		v.message(item)
	case item.Kind == thread.KindStatus && item.Metadata.AgentID == "":
		v.note(console.Yellow.Line("• %s", oneLine(item.Detail)))
	case item.Kind == thread.KindCompaction:
		v.note(console.Dim.Line("• %s: %s", item.Summary, oneLine(cmp.Or(item.Metadata.Error, "done"))))
	case isCall(item):
		lines := v.result(item)
		if len(lines) > 0 && v.lastCall != item.ID {
			lines = append([]console.Line{console.Dim.Line("• %s:", short(item.Summary))}, lines...)
		}
		v.note(lines...)
	}
}

func (v *view) message(item thread.Item) {
	whole := item.Status == thread.Completed
	if whole && strings.TrimSpace(item.Detail) != "" {
		v.narrate()
		v.answer, v.unsaid = item.Detail, !v.con.Live()
	}
	if !v.con.Live() {
		return
	}
	v.stream(item.Detail[min(v.streamed, len(item.Detail)):])
	v.streamed, v.gap = 0, ""
	if whole {
		v.con.Print()
	} else {
		// The mark goes with the text, since the model may say it all again.
		v.con.Print(console.Yellow.Line("[cut off: %s]", lowerFirst(cmp.Or(item.Metadata.Error, string(item.Status)))))
	}
}

// result is what a call's end is worth saying, which is often nothing.
func (v *view) result(item thread.Item) []console.Line {
	outcome := item.Metadata.Outcome
	switch {
	case outcome.ExitCode != nil && *outcome.ExitCode != 0:
		return append(tail(item.Detail), console.Red.Line("    exit code %d", *outcome.ExitCode))
	case outcome.Error != "" && v.stopping:
		return tail(item.Detail) // The turn's end says why.
	case outcome.Error != "":
		return append(tail(item.Detail), console.Yellow.Line("    %s.", short(outcome.Error)))
	case outcome.IsError:
		return []console.Line{console.Red.Line("    %s", short(cmp.Or(item.Detail, "It failed.")))}
	case item.Kind == thread.KindCommand:
		return tail(item.Detail)
	case outcome.Diff != "" && outcome.Diff != v.shownDiff:
		lines := diffLines(outcome.Diff)
		return Head(lines[min(2, len(lines)):], maxDiffLines, "")
	}
	return nil
}

// tail is the end of a command's output.
func tail(output string) []console.Line {
	if output = strings.TrimRight(console.Unstyled(output), " \r\n"); output == "" {
		return nil
	}
	all := strings.Split(output, "\n")
	var lines []console.Line
	if hidden := len(all) - maxOutputLines; hidden > 1 {
		all, lines = all[hidden:], []console.Line{console.Dim.Line("    ... %d earlier lines", hidden)}
	}
	for _, line := range all {
		// Of a progress bar, only the last state is left.
		line = strings.TrimRight(line, "\r")
		lines = append(lines, console.Dim.Line("    %s", text.Summary(line[strings.LastIndexByte(line, '\r')+1:], maxLineChars)))
	}
	return lines
}

func (v *view) agent(name thread.EventName, p *thread.AgentPayload) {
	switch name {
	case thread.AgentProgress:
		v.note(console.Dim.Line("  %s: %s", p.AgentID, short(p.Note)))
	case thread.AgentCompleted:
		v.note(console.Dim.Line("  %s: %s", p.AgentID, p.Item.Status))
	}
}

func (v *view) finished(turn thread.Turn) {
	if turn.Status != thread.Completed {
		v.narrate()
	} else if !v.con.Live() {
		v.con.Stream(v.answer)
		v.con.Print()
	}
}

// request introduces a prompt. A form's questions come one at a time, later.
func (v *view) request(entry thread.InboxEntry) []console.Line {
	if entry.ApprovalAsk == nil {
		return []console.Line{heading(entry)}
	}
	ask := *entry.ApprovalAsk
	if entry.ThreadID == entry.RootThreadID && ask.IntentSummary == v.answer {
		ask.IntentSummary = "" // It is just above.
	}
	v.shownDiff = ask.Diff
	return append([]console.Line{heading(entry)}, approvalLines(ask)...)
}

func short(s string) string { return text.Summary(oneLine(s), maxLineChars) }

func lowerFirst(s string) string { return strings.ToLower(s[:1]) + s[1:] }
