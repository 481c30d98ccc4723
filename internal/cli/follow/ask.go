package follow

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/holdfast-runtime/holdfast/internal/cli/console"
	"github.com/holdfast-runtime/holdfast/thread"
)

var choices = console.Bold.Line("  y").And(console.Plain, " allow once   ").
	And(console.Bold, "k").And(console.Plain, " allow this kind of call   ").
	And(console.Bold, "a").And(console.Plain, " allow everything   ").
	And(console.Bold, "n").And(console.Plain, " deny")

// askApproval has no default, so a stray Enter decides nothing.
func askApproval(ctx context.Context, con *console.Console) (thread.ApprovalAnswer, error) {
	con.Note(choices)
	for {
		typed, err := con.Ask(ctx, console.Bold.Line("  Allow? [y/k/a/n] "))
		if err != nil {
			return thread.ApprovalAnswer{}, err
		}
		switch strings.ToLower(typed) {
		case "y", "yes":
			return thread.ApprovalAnswer{Decision: thread.Allow}, nil
		case "k":
			return thread.ApprovalAnswer{Decision: thread.Allow, Remember: true, Scope: thread.ScopeCall}, nil
		case "a":
			return thread.ApprovalAnswer{Decision: thread.Allow, Remember: true, Scope: thread.ScopeThread}, nil
		case "n", "no":
			note, err := con.Ask(ctx, console.Bold.Line("  A note for the model, or just Enter: "))
			return thread.ApprovalAnswer{Decision: thread.Deny, Message: note}, err
		}
		con.Note(choices)
	}
}

// AskForm puts each question of a form to the person at the terminal.
func AskForm(ctx context.Context, con *console.Console, form thread.Form) (thread.FormAnswer, error) {
	var all thread.FormAnswer
	for _, question := range form.Questions {
		answers, err := askQuestion(ctx, con, question)
		if err != nil {
			return all, err
		}
		all.Answers = append(all.Answers, answers...)
	}
	return all, nil
}

func askQuestion(ctx context.Context, con *console.Console, q thread.Question) ([]thread.Answer, error) {
	con.Note(questionLines(q, "")...)
	for {
		typed, err := con.Ask(ctx, console.Bold.Line("  Type %s: ", accepts(q)))
		if err != nil {
			return nil, err
		}
		answers, err := ParseAnswer(q, typed)
		if err == nil {
			return answers, nil
		}
		con.Note(console.Yellow.Line("  %v.", err))
	}
}

// accepts says what would answer a question.
func accepts(q thread.Question) string {
	what := "a number"
	if q.MultiSelect {
		what = "one or more numbers"
	}
	switch {
	case len(q.Options) == 0:
		return "your answer"
	case q.AllowFreeText:
		return what + " or your own answer"
	}
	return what
}

// ParseAnswer reads a person's answer: an option's label or number, a list of
// those if the question takes several, or free text if it takes that.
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
	if typed != "" && q.AllowFreeText {
		return []thread.Answer{{ID: q.ID, Label: typed, Value: typed}}, nil
	}
	if len(q.Options) == 0 {
		return nil, fmt.Errorf("%q does not answer %q", typed, q.Question)
	}
	return nil, fmt.Errorf("%q does not answer %q, which takes an option's label or its number, from 1 to %d", typed, q.Question, len(q.Options))
}

// pickAll returns nil unless every pick is an option.
func pickAll(q thread.Question, picks []string) []thread.Answer {
	var answers []thread.Answer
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
