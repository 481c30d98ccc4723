package follow

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/holdfast-runtime/holdfast/internal/base/lists"
	"github.com/holdfast-runtime/holdfast/internal/decide/setting"
	"github.com/holdfast-runtime/holdfast/internal/tui/tty"
	"github.com/holdfast-runtime/holdfast/thread"
)

// The ways to allow a call: only it, its kind too, all edits too, or all that the thread does from now on.
var (
	AllowOnce       = thread.ApprovalAnswer{Decision: thread.Allow}
	AllowKind       = thread.ApprovalAnswer{Decision: thread.Allow, Remember: true, Scope: thread.ScopeCall}
	AllowEdits      = thread.ApprovalAnswer{Decision: thread.Allow, Remember: true, Scope: thread.ScopeEdits}
	AllowEverything = thread.ApprovalAnswer{Decision: thread.Allow, Remember: true, Scope: thread.ScopeThread}
)

const fullAccessNote = "asks only for secrets, to leave the sandbox, or by a rule"

var errNoChoice = errors.New("that is not one of the choices")

// Dialog collects the answer to an approval, a limit or questions, a step at a time.
type Dialog struct {
	// Form is the answer to questions.
	Form     thread.FormAnswer
	entry    thread.InboxEntry
	approval thread.ApprovalAnswer
	// stop is the answer to a limit, unless there are words, which steer the turn.
	stop bool
	// taken counts the steps that are answered.
	taken int
	// words is the free text among the answers.
	words []string
}

// Step is one thing to answer.
type Step struct {
	Intro   []tty.Line
	Choices []Choice
	// Several is set if more than one choice may be picked.
	Several bool
	// Label goes before what is typed.
	Label string
}

// Choice is an answer that typing its Key gives.
type Choice struct{ Key, Label, Note string }

// NewDialog starts on a request that needs a person.
func NewDialog(entry thread.InboxEntry) *Dialog { return &Dialog{entry: entry} }

// Done reports whether the answer is whole.
func (d *Dialog) Done() bool {
	if d.entry.LimitAsk != nil {
		return d.taken == 1
	} else if d.entry.ApprovalAsk == nil {
		return d.taken == len(d.entry.Form.Questions)
	}
	return d.approval.Decision == thread.Allow || d.taken == 2
}

// Step returns what is to be answered next.
func (d *Dialog) Step() Step {
	switch {
	case d.entry.LimitAsk != nil:
		return limitStep(*d.entry.LimitAsk)
	case d.entry.ApprovalAsk == nil:
		return questionStep(d.entry.Form.Questions[d.taken], "")
	case d.approval.Decision == thread.Deny:
		return Step{Label: "A note for the model, or just Enter:"}
	}
	return approvalStep(*d.entry.ApprovalAsk)
}

func approvalStep(ask thread.ApprovalAsk) Step {
	step := Step{Choices: []Choice{{Key: "y", Label: "allow once"}}}
	if remembered := Remembered(ask); remembered != nil {
		step.Intro = append([]tty.Line{tty.Dim.Line("  With k, the thread keeps:")}, remembered...)
		step.Choices = append(step.Choices, Choice{Key: "k", Label: "allow, and keep that for the thread"})
	}
	if ask.Edits {
		step.Choices = append(step.Choices, Choice{Key: "e", Label: "allow all edits", Note: setting.EditsAllow})
	}
	step.Choices = append(step.Choices,
		Choice{Key: "a", Label: "give the thread full access", Note: fullAccessNote},
		Choice{Key: "n", Label: "deny"})
	step.Label = "Allow? [" + strings.Join(lists.Map(step.Choices, func(c Choice) string { return c.Key }), "/") + "]"
	return step
}

// Take answers the step, or says why the text does not. No choice is a default,
// so a stray Enter decides nothing.
func (d *Dialog) Take(typed string) error {
	step, typed := d.Step(), strings.TrimSpace(typed)
	deny := thread.ApprovalAnswer{Decision: thread.Deny}
	decision, chosen := map[string]thread.ApprovalAnswer{
		"y": AllowOnce, "yes": AllowOnce, "k": AllowKind, "e": AllowEdits, "a": AllowEverything,
		"n": deny, "no": deny,
	}[strings.ToLower(typed)]
	switch {
	case d.entry.LimitAsk != nil:
		return d.takeAtLimit(typed)
	case d.entry.ApprovalAsk == nil:
		answers, err := ParseAnswer(d.entry.Form.Questions[d.taken], typed)
		if err != nil {
			return err
		}
		d.Form.Answers = append(d.Form.Answers, answers...)
	case d.approval.Decision == thread.Deny:
		d.approval.Message = typed
	case !chosen, decision.Scope == thread.ScopeEdits && !d.entry.Edits:
		return errNoChoice
	case decision.Scope == thread.ScopeCall && step.Picks(typed) == nil:
		return errors.New("no rule could cover this call, so choose y, a or n")
	default:
		d.approval = decision
	}
	if d.taken++; typed != "" && step.Picks(typed) == nil {
		d.words = append(d.words, typed)
	}
	return nil
}

func limitStep(limit thread.LimitAsk) Step {
	step := Step{Label: "Go on? [y/n]", Choices: []Choice{
		{Key: "y", Label: GoOn(limit)}, {Key: "n", Label: "stop the turn"},
	}}
	if limit.Raise == (thread.Budget{}) {
		step.Label = "Go on? [y/n, or what to try instead]"
	}
	return step
}

func (d *Dialog) takeAtLimit(typed string) error {
	switch strings.ToLower(typed) {
	case "y", "yes":
	case "n", "no":
		d.stop = true
	default:
		// A steer frees a model that repeats itself, but no budget.
		if typed == "" || d.entry.Raise != (thread.Budget{}) {
			return errNoChoice
		}
		d.words = []string{typed}
	}
	d.taken++
	return nil
}

func questionStep(q thread.Question, name string) Step {
	text := q.Question
	if q.Header != "" {
		text = q.Header + ": " + text
	}
	if name != "" {
		text = "[" + name + "] " + text
	}
	step := Step{Intro: indented(tty.Bold, "  ", text), Several: q.MultiSelect, Label: "Type your answer:"}
	if len(q.Options) > 0 && q.MultiSelect {
		step.Label = "Type one or more numbers or your own answer:"
	} else if len(q.Options) > 0 {
		step.Label = "Type a number or your own answer:"
	}
	for i, option := range q.Options {
		choice := Choice{Key: strconv.Itoa(i + 1), Label: OneLine(option.Label), Note: OneLine(option.Description)}
		if label, _ := pickOption(q.Options, choice.Key); label != option.Label {
			// Typing this number would pick the option that has it as its label.
			choice.Key = option.Label
		}
		step.Choices = append(step.Choices, choice)
	}
	return step
}

// Picks returns the choices whose keys were typed, or nil if anything else was.
func (s Step) Picks(typed string) (picks []Choice) {
	for _, key := range strings.FieldsFunc(typed, func(r rune) bool { return r == ',' || r == ' ' }) {
		i := slices.IndexFunc(s.Choices, func(c Choice) bool { return strings.EqualFold(c.Key, key) })
		if i < 0 {
			return nil
		}
		picks = append(picks, s.Choices[i])
	}
	return picks
}

// Line shows the choice.
func (c Choice) Line(style tty.Style) tty.Line {
	key := c.Key + "."
	if OneLine(c.Key) == c.Label && len(c.Key) > 1 {
		key = "- "
	}
	line := style.With(tty.Bold).Line("%s ", OneLine(key)).And(style, "%s", c.Label)
	if c.Note != "" {
		line = line.And(tty.Dim, "  %s", c.Note)
	}
	return line
}

func (s Step) lines() []tty.Line {
	lines := slices.Clip(s.Intro)
	for _, choice := range s.Choices {
		lines = append(lines, append(tty.Plain.Text("    "), choice.Line(tty.Plain)...))
	}
	return lines
}

// Person is someone who can be asked.
type Person interface {
	// Ask returns nil once the dialog is done, and [io.EOF] if they have left.
	Ask(context.Context, *Dialog) error
	// Keep hands back what they wrote in an answer that was not used.
	Keep(words string)
}

// AtPrompt is the person at a terminal, who answers a line at a time.
type AtPrompt struct{ Terminal *tty.Terminal }

// Ask implements [Person].
func (p AtPrompt) Ask(ctx context.Context, d *Dialog) error {
	for fresh := true; !d.Done(); {
		step := d.Step()
		if lines := step.lines(); fresh && len(lines) > 0 {
			p.Terminal.Note(lines...)
		}
		typed, err := p.Terminal.Ask(ctx, tty.Bold.Line("  %s ", step.Label))
		if err != nil {
			return err
		}
		err = d.Take(typed)
		if fresh = err == nil; !fresh {
			p.Terminal.Notef(tty.Yellow, "  %v.", err)
		}
	}
	return nil
}

// Keep implements [Person]. The words are still on the screen.
func (AtPrompt) Keep(string) {}

// ParseAnswer reads a person's answer: an option's label or number, a list of
// those if the question takes several, or their own words.
func ParseAnswer(q thread.Question, typed string) ([]thread.Answer, error) {
	typed = strings.TrimSpace(typed)
	readings := [][]string{{typed}}
	if q.MultiSelect {
		readings = append(readings, strings.Split(typed, ","), strings.Fields(strings.ReplaceAll(typed, ",", " ")))
	}
	for _, picks := range readings {
		if answers := pickAll(q, picks); answers != nil {
			return answers, nil
		}
	}
	switch {
	case typed == "":
		return nil, fmt.Errorf("the answer to %q is empty", q.Question)
	case q.AllowFreeText || len(q.Options) == 0:
		return []thread.Answer{{ID: q.ID, Label: typed, Value: typed}}, nil
	case strings.Trim(typed, "0123456789, ") == "":
		// More likely a slip than an answer.
		return nil, fmt.Errorf("%q does not answer %q: give an option's number, from 1 to %d, or words",
			typed, q.Question, len(q.Options))
	}
	return []thread.Answer{{ID: q.ID, Label: "Other", Value: typed}}, nil
}

// pickAll returns nil unless every pick is an option.
func pickAll(q thread.Question, picks []string) (answers []thread.Answer) {
	for _, pick := range picks {
		label, ok := pickOption(q.Options, strings.TrimSpace(pick))
		if !ok {
			return nil
		}
		if answer := (thread.Answer{ID: q.ID, Label: label, Value: label}); !slices.Contains(answers, answer) {
			answers = append(answers, answer)
		}
	}
	return answers
}

// pickOption prefers a label, since labels can be numbers too.
func pickOption(options []thread.Option, pick string) (label string, ok bool) {
	for _, option := range options {
		if strings.EqualFold(strings.TrimSpace(option.Label), pick) {
			return option.Label, true
		}
	}
	if n, err := strconv.Atoi(pick); err == nil && 1 <= n && n <= len(options) {
		return options[n-1].Label, true
	}
	return "", false
}
