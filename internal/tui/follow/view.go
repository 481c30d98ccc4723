package follow

import (
	"cmp"
	"strings"
	"unicode/utf8"

	"github.com/holdfast-runtime/holdfast/internal/base/text"
	"github.com/holdfast-runtime/holdfast/internal/tui/tty"
	"github.com/holdfast-runtime/holdfast/thread"
)

// Page is where a view writes. But for Aside, its methods are those of a
// [tty.Terminal].
type Page interface {
	Live() bool
	Stream(fragment string)
	Retract()
	Print(...tty.Line)
	Note(...tty.Line)
	// Aside is like Note, and may wait for the end of the message that is streaming.
	Aside(...tty.Line)
}

type plainPage struct{ *tty.Terminal }

func (p plainPage) Aside(lines ...tty.Line) { p.Note(lines...) }

// view turns events into text. On a terminal the model's words stream. Anywhere
// else the result is only its last whole message, written once, and what it
// said along the way is progress.
type view struct {
	page Page
	// conversation also shows the prompts, and how each turn ended.
	conversation bool
	// unfolded shows all of each call's output, and the model's reasoning.
	unfolded bool
	// streamed counts the bytes of the open message so far. The white space at
	// their end is kept in gap until words follow, as models often end on some.
	streamed int
	gap      string
	// stopping is the last turn that was ordered to stop.
	stopping thread.TurnID
	thinking bool
	// answer is the latest whole message. It is unsaid until it has been written.
	answer string
	unsaid bool
	// lastCall is the call whose line is the last on the screen.
	lastCall thread.ItemID
	// shownDiff is the last diff that an approval showed.
	shownDiff  string
	shownTodos []thread.Todo
}

func (v *view) show(event thread.Event) {
	switch p := event.Payload.(type) {
	case *thread.DeltaPayload:
		if p.Kind == thread.KindAgentMessage && v.page.Live() {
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
		v.note(tty.Dim.Line("  Waiting for a client to run its tool %s.", short(p.Tool)))
	case *thread.SandboxPayload:
		// The call's output, which follows, has the reason.
		v.page.Note(tty.Yellow.Line("  The sandbox stopped this."))
	case *thread.LifecyclePayload:
		v.phase(p.Phase)
	case *thread.ControlPayload:
		if event.Name != thread.TurnSteered {
			v.stopping = p.TurnID
		} else if !v.conversation {
			v.note(tty.Dim.Line("• Steered: %s", short(p.Input)))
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
	if phase == thread.PhaseQueued && !v.conversation {
		v.note(tty.Dim.Line("• Queued, until a daemon has room and has the thread's workspace"))
	}
}

func (v *view) note(lines ...tty.Line) {
	if len(lines) > 0 {
		v.page.Note(lines...)
		v.lastCall = ""
	}
}

func (v *view) stream(fragment string) {
	v.streamed += len(fragment)
	pending := v.gap + fragment
	words := strings.TrimRight(pending, " \r\n")
	v.page.Stream(words)
	v.gap, v.lastCall = pending[len(words):], ""
}

// narrate writes as progress a message that turned out not to be the answer.
func (v *view) narrate() {
	if v.unsaid {
		v.note(indented(tty.Plain, "", strings.TrimSpace(v.answer))...)
		v.unsaid = false
	}
}

func isCall(item thread.Item) bool { return item.Metadata.ToolName != "" }

func (v *view) started(item thread.Item) {
	switch {
	case item.Kind == thread.KindAgentReasoning && !v.thinking && v.page.Live() && !v.conversation:
		// Once is enough to explain the silences.
		v.thinking = true
		v.note(tty.Dim.Line("• Thinking"))
	case isCall(item):
		// What the model has said before a check is the answer, if that passes.
		if !item.Metadata.Check {
			v.narrate()
		}
		v.note(tty.Cyan.Line("• ").And(tty.Plain, "%s", short(item.Summary)))
		v.lastCall = item.ID
	}
}

func (v *view) ended(item thread.Item) {
	switch {
	case item.Kind == thread.KindAgentMessage:
		v.message(item)
	case item.Kind == thread.KindUserMessage && v.conversation:
		v.page.Aside(promptLines(item, v.unfolded)...)
		v.lastCall = ""
	case item.Kind == thread.KindAgentReasoning && v.unfolded && !item.Metadata.Superseded:
		v.note(marked(tty.Dim, "• ", "    ", "Thinking\n"+strings.TrimSpace(item.Detail))...)
	case item.Kind == thread.KindStatus && item.Metadata.Todos != nil:
		v.note(append([]tty.Line{tty.Cyan.Line("• ").And(tty.Plain, "Plan")}, v.todos(item.Metadata.Todos)...)...)
	case item.Kind == thread.KindStatus && item.Metadata.AgentID == "":
		v.note(marked(tty.Yellow, "• ", "  ", item.Detail)...)
	case item.Kind == thread.KindCompaction:
		v.note(compacted(item))
	case isCall(item):
		lines := v.result(item)
		if item.Metadata.Check {
			lines = append(lines, v.checked(item)...)
		}
		if len(lines) > 0 && v.lastCall != item.ID {
			lines = append([]tty.Line{tty.Dim.Line("• %s:", short(item.Summary))}, lines...)
		}
		v.note(lines...)
	}
}

// checked gives the verdict of a check, unless that was cut off.
func (v *view) checked(item thread.Item) []tty.Line {
	switch {
	case item.Status == thread.Completed:
		return []tty.Line{tty.Green.Line("  The check passed.")}
	case item.Status != thread.Failed:
		return nil
	}
	v.narrate()
	v.answer = ""
	return []tty.Line{tty.Yellow.Line("  The check failed, so the work is not done.")}
}

func compacted(item thread.Item) tty.Line {
	if c := item.Metadata.Compaction; c != nil && item.Status == thread.Completed {
		before := text.Count(c.MessagesBefore, "message")
		return tty.Dim.Line("• History compacted from %s to %d.", before, c.MessagesAfter)
	}
	return tty.Dim.Line("• %s: %s", item.Summary, OneLine(cmp.Or(item.Metadata.Error, string(item.Status))))
}

func (v *view) message(item thread.Item) {
	whole, superseded := item.Status == thread.Completed, item.Metadata.Superseded
	if superseded && v.streamed == 0 {
		return
	}
	if !superseded && strings.TrimSpace(item.Detail) != "" {
		v.narrate()
		v.answer, v.unsaid = item.Detail, !v.page.Live()
	}
	if !v.page.Live() {
		return
	}
	if superseded {
		v.page.Retract()
	} else {
		v.stream(item.Detail[min(v.streamed, len(item.Detail)):])
	}
	v.streamed, v.gap = 0, ""
	if whole {
		v.page.Print()
	} else {
		// The mark goes with the text, not all of which can always be retracted.
		v.page.Print(tty.Yellow.Line("[cut off: %s]", lowerFirst(cmp.Or(item.Metadata.Error, string(item.Status)))))
	}
}

func (v *view) agent(name thread.EventName, p *thread.AgentPayload) {
	switch name {
	case thread.AgentProgress:
		v.note(tty.Dim.Line("  %s: %s", p.AgentID, short(p.Note)))
	case thread.AgentCompleted:
		status := strings.ReplaceAll(string(p.Item.Status), "_", " ")
		v.note(tty.Dim.Line("  %s: %s (%s)", p.AgentID, status, short(strings.TrimPrefix(p.Item.Summary, "Agent: "))))
	}
}

func (v *view) finished(turn thread.Turn) {
	switch {
	case v.conversation:
		v.note(ending(turn)...)
	case turn.Status != thread.Completed:
		v.narrate()
	case !v.page.Live():
		v.page.Stream(cmp.Or(string(turn.Output), v.answer))
		v.page.Print()
	}
}

// request introduces a prompt. Questions come one at a time, later.
func (v *view) request(entry thread.InboxEntry) []tty.Line {
	if entry.LimitAsk != nil {
		return Describe(entry)
	} else if entry.ApprovalAsk == nil {
		return []tty.Line{heading(entry)}
	}
	ask := *entry.ApprovalAsk
	if entry.ThreadID == entry.RootThreadID && ask.IntentSummary == v.answer {
		ask.IntentSummary = "" // It is just above.
	}
	v.shownDiff, entry.ApprovalAsk = ask.Diff, &ask
	return Describe(entry)
}

func lowerFirst(s string) string {
	_, size := utf8.DecodeRuneInString(s)
	return strings.ToLower(s[:size]) + s[size:]
}

// Show writes a snapshot as a conversation.
func Show(page Page, snapshot thread.Snapshot, unfolded bool) {
	(&view{page: page, conversation: true, unfolded: unfolded}).recap(snapshot)
	page.Print()
}

// recap leaves the view as the snapshot's events would have.
func (v *view) recap(snapshot thread.Snapshot) {
	items := map[thread.TurnID][]thread.Item{}
	for _, item := range snapshot.Items {
		items[item.TurnID] = append(items[item.TurnID], item)
	}
	for _, turn := range snapshot.Turns {
		if turn.Status == thread.Interrupted || turn.Status == thread.Canceled || turn.Phase == thread.PhaseStopping {
			v.stopping = turn.ID
		}
		for _, item := range items[turn.ID] {
			v.started(item)
			switch {
			case item.Metadata.AgentID != "":
				v.agent(thread.AgentCompleted, &thread.AgentPayload{AgentID: item.Metadata.AgentID, Item: item})
			case item.Status.Settled():
				v.ended(item)
			case item.Kind == thread.KindAgentMessage:
				v.stream(item.Detail)
			}
		}
		if turn.Status.Settled() {
			v.finished(turn)
		}
	}
}

// result is what a call's end is worth saying, which is often nothing.
func (v *view) result(item thread.Item) []tty.Line {
	outcome, output := item.Metadata.Outcome, Tail
	if v.unfolded {
		output = wholeOutput
	}
	switch {
	case outcome.ExitCode != nil && *outcome.ExitCode != 0:
		return append(output(item.Detail), tty.Red.Line("    exit code %d", *outcome.ExitCode))
	case outcome.Error != "" && v.stopping == item.TurnID:
		return output(item.Detail) // The turn's end says why.
	case outcome.Error != "":
		return append(output(item.Detail), tty.Yellow.Line("    %s.", short(outcome.Error)))
	case outcome.IsError && !v.unfolded:
		return []tty.Line{tty.Red.Line("    %s", short(cmp.Or(item.Detail, "It failed.")))}
	case outcome.Todos != nil:
		return v.todos(outcome.Todos)
	case outcome.Diff != "" && outcome.Diff != v.shownDiff:
		lines := diffLines(outcome.Diff)
		if lines = lines[min(2, len(lines)):]; v.unfolded {
			return lines
		}
		return Head(lines, maxDiffLines, "")
	case item.Kind == thread.KindCommand, v.unfolded:
		return output(item.Detail)
	}
	return nil
}
