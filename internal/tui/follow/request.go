package follow

import (
	"bytes"
	"cmp"
	"encoding/json"
	"math"
	"slices"
	"strings"

	"github.com/holdfast-runtime/holdfast/internal/base/rawjson"
	"github.com/holdfast-runtime/holdfast/internal/decide/policy"
	"github.com/holdfast-runtime/holdfast/internal/decide/setting"
	"github.com/holdfast-runtime/holdfast/internal/tui/tty"
	"github.com/holdfast-runtime/holdfast/thread"
)

// Describe shows a request whole: who asks, what for and why.
func Describe(entry thread.InboxEntry) []tty.Line { return Brief(entry, math.MaxInt-1, "") }

// Brief is [Describe] cut as by [Head], though never in what sets a call apart from an ordinary one.
// An approval ends with its call, which is then next to the prompt however much the model has said.
func Brief(entry thread.InboxEntry, limit int, hint string) []tty.Line {
	lines := []tty.Line{heading(entry)}
	switch {
	case entry.ApprovalAsk != nil:
		_, caution, _ := strings.Cut(entry.Description, "\n")
		call := Head(append(lines, callLines(*entry.ApprovalAsk)...), limit, hint)
		return slices.Concat(call, indented(tty.Yellow, "  ", caution), Needed(*entry.ApprovalAsk))
	case entry.UserInputAsk != nil:
		for _, q := range entry.Form.Questions {
			name := ""
			if len(entry.Form.Questions) > 1 {
				name = q.ID
			}
			lines = append(lines, questionStep(q, name).lines()...)
		}
	case entry.ClientCallAsk != nil:
		lines = append(lines, inputLines(entry.Arguments)...)
	case entry.LimitAsk != nil:
		if lines = append(lines, indented(tty.Plain, "  ", entry.Detail)...); !entry.Deadline.IsZero() {
			lines = append(lines, tty.Plain.Line("  The turn tries again by itself, by %s.", Clock(entry.Deadline)))
		}
	}
	return Head(lines, limit, hint)
}

// Summarize says in brief what kind of request this is, and what it is about.
func Summarize(entry thread.InboxEntry) (title, gist string) {
	switch {
	case entry.ApprovalAsk != nil:
		return "Approval needed", entry.Description
	case entry.ClientCallAsk != nil:
		return "Waiting for a client to run its tool " + OneLine(entry.Tool), entry.Tool
	case entry.LimitAsk != nil:
		return "Stopped at a limit", entry.Detail
	case entry.UserInputAsk == nil || len(entry.Form.Questions) == 0:
		return "Waiting for " + string(entry.Kind), string(entry.Kind)
	case len(entry.Form.Questions) > 1:
		return "Questions for you", entry.Form.Questions[0].Question
	}
	return "A question for you", entry.Form.Questions[0].Question
}

func heading(entry thread.InboxEntry) tty.Line {
	title, _ := Summarize(entry)
	line := tty.Yellow.Line("? %s", title)
	if entry.ThreadID != entry.RootThreadID {
		line = line.And(tty.Yellow, " (child agent %s)", entry.ThreadID)
	}
	return line.And(tty.Dim, "  %s", entry.ID)
}

func callLines(ask thread.ApprovalAsk) []tty.Line {
	intent := indented(tty.Dim, "  > ", strings.TrimSpace(ask.IntentSummary))
	summary, _, _ := strings.Cut(ask.Description, "\n")
	var input struct{ Command string }
	switch {
	case ask.ToolName == "bash" && json.Unmarshal(ask.Input, &input) == nil && input.Command != "":
		// The summary has only the start of a long command.
		return slices.Concat(intent, marked(tty.Bold, "  $ ", "    ", input.Command), settingLines(ask.Input))
	case ask.Diff != "":
		return slices.Concat(intent, marked(tty.Bold, "  ", "", summary), diffLines(ask.Diff))
	case strings.HasPrefix(summary, ask.ToolName+" {"):
		summary = "Use " + ask.ToolName // The rest only repeats the input.
	}
	return slices.Concat(intent, marked(tty.Bold, "  ", "", summary), inputLines(ask.Input))
}

// settingLines shows what else a command's input says, such as its directory,
// under whichever name the model gave it.
func settingLines(input json.RawMessage) (lines []tty.Line) {
	for _, member := range rawjson.Read(input) {
		if !slices.Contains([]string{"command", "needs", "outside_sandbox", "timeout_seconds"}, member.Name) {
			lines = append(lines, indented(tty.Plain, "  ", member.Name+": "+string(member.Value))...)
		}
	}
	return lines
}

func inputLines(input json.RawMessage) []tty.Line {
	var spread bytes.Buffer
	if json.Indent(&spread, input, "", "  ") == nil {
		input = spread.Bytes()
	}
	return indented(tty.Plain, "    ", string(input))
}

// Entry is a rule or a grant, as a person reads it.
type Entry struct {
	// Verb is a rule's effect, or "grant".
	Verb string
	// Text is as it is stored, and Reach says what it covers.
	Text, Reach string
}

// Entries words rules and then grants, one for one and in their order.
func Entries(rules []thread.Rule, granted thread.Needs) (entries []Entry) {
	for _, rule := range rules {
		subject := cmp.Or(rule.Command, rule.Path, rule.Host, rule.Tool)
		entries = append(entries, Entry{string(rule.Effect), subject, reach(rule)})
	}
	reaches := []string{"the secret variable", "the path, with all that is in it", "the host"}
	for i, names := range [][]string{granted.Env, granted.Paths, granted.Hosts} {
		for _, name := range names {
			entries = append(entries, Entry{"grant", name, reaches[i]})
		}
	}
	return entries
}

func reach(rule thread.Rule) string {
	switch {
	case rule == policy.AllEdits:
		return "all edits: " + setting.EditsAllow
	case rule.Path != "":
		return "this path, for " + cmp.Or(rule.Tool, "every tool")
	case rule.Host != "":
		return "this host, for web_fetch"
	case rule.Command == "":
		return "this tool, with any input"
	case strings.HasSuffix(rule.Command, " $"):
		return "exactly this command"
	case strings.HasSuffix(rule.Command, " ...") && rule.Effect == thread.EffectAllow:
		return "with any operands and harmless options"
	}
	return "with any arguments"
}

// Line shows the entry after a lead.
func (e Entry) Line(lead string) tty.Line {
	return tty.Plain.Line("%s%s ", lead, e.Verb).And(tty.Bold, "%s", e.flat()).And(tty.Dim, "  (%s)", e.Reach)
}

// flat keeps a part of the text from passing for a line of ours.
func (e Entry) flat() string { return strings.ReplaceAll(e.Text, "\n", `\n`) }

// Remembered shows what an allow with [thread.ScopeCall] would add to the thread. It is
// empty if that is nothing.
func Remembered(ask thread.ApprovalAsk) (lines []tty.Line) {
	for _, entry := range Entries(ask.Rules, ask.Needs) {
		lines = append(lines, entry.Line("    "))
	}
	return lines
}

// Needed shows what a call asks for that is withheld.
func Needed(ask thread.ApprovalAsk) (lines []tty.Line) {
	for _, need := range Entries(nil, ask.Needs) {
		name := tty.Yellow.Line("  It needs ").And(tty.Yellow.With(tty.Bold), "%s", need.flat())
		lines = append(lines, name.And(tty.Yellow, " (%s).", need.Reach))
	}
	return lines
}
