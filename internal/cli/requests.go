package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/holdfast-runtime/holdfast/client"
	"github.com/holdfast-runtime/holdfast/internal/cli/command"
	"github.com/holdfast-runtime/holdfast/internal/decide/policy"
	"github.com/holdfast-runtime/holdfast/internal/decide/setting"
	"github.com/holdfast-runtime/holdfast/internal/tui/follow"
	"github.com/holdfast-runtime/holdfast/internal/tui/tty"
	"github.com/holdfast-runtime/holdfast/thread"
)

// The commands that list what waits for a person, and answer it.

const (
	// maxEntryLines keeps one large diff from burying a list.
	maxEntryLines = 24
	aRequest      = "an id from holdfast inbox"
)

func (p program) inbox() *cobra.Command {
	c := p.Declare("inbox [ID]", "List the approvals, questions and limits that wait")
	c.Long = `List what waits for an answer, in all threads and oldest first. With an id, show
that request in full.`
	c.Example = `  holdfast inbox
  holdfast inbox 7fq
  holdfast inbox --json | jq -r '.[].id'`
	c.Takes(0, 1, "")
	c.ValidArgsFunction = p.completeRequest("")
	var of client.Selection
	addSelection(c, &of.Owner, &of.TaskID, &of.Metadata)
	c.JSON("the requests as JSON")
	return c.Calls(func(ctx context.Context, args []string) error {
		if len(args) == 1 {
			entry, err := p.findRequest(ctx, args[0])
			return p.Report(entry, err, func() {
				p.Print(threadLine(entry, p.titles(ctx, "", maxPageSize)))
				p.Print(slices.Concat(follow.Describe(entry), p.howToAnswer(entry))...)
			})
		}
		entries, err := p.API.InboxOf(ctx, of)
		return p.Report(entries, err, func() {
			if len(entries) == 0 && selects(c) {
				p.Notef(tty.Plain, "No request matches.")
			} else {
				p.showInbox(ctx, entries)
			}
		})
	})
}

func (p program) showInbox(ctx context.Context, entries []thread.InboxEntry) {
	if len(entries) == 0 {
		// The empty inbox is the answer, with or without the counts.
		if counts, _ := p.API.WaitCounts(ctx); len(counts) > 0 {
			p.Notef(tty.Plain, "Nothing is waiting for you. Parked: %s. See %s", follow.Counted(counts),
				p.Hint("threads"))
		} else {
			p.Notef(tty.Plain, "Nothing is waiting.")
		}
		return
	}
	titles := p.titles(ctx, "", maxPageSize)
	for i, entry := range entries {
		if i > 0 {
			p.Print(tty.Line{})
		}
		p.Print(threadLine(entry, titles))
		p.Print(p.entryLines(entry)...)
	}
}

// titles asks a list, which alone knows the title of a thread that was given none. The threads past
// its limit go by their ids, as all do if it fails.
func (p program) titles(ctx context.Context, prefix thread.ID, limit int) map[thread.ID]string {
	filter := client.ThreadFilter{IDPrefix: string(prefix), IncludeArchived: true, PageSize: limit}
	listed, _ := threadCandidates(ctx, p.API, filter)
	titles := map[thread.ID]string{}
	for _, c := range listed {
		titles[thread.ID(c.id)] = c.about
	}
	return titles
}

func threadLine(entry thread.InboxEntry, titles map[thread.ID]string) tty.Line {
	return tty.Bold.Text(cmp.Or(titles[entry.RootThreadID], "Thread")).
		And(tty.Dim, "  %s, waiting since %s", entry.RootThreadID, entry.CreatedAt.Local().Format(time.DateTime))
}

// entryLines shows a request in brief, and how to answer it.
func (p program) entryLines(entry thread.InboxEntry) []tty.Line {
	lines := follow.Brief(entry, maxEntryLines, ": "+p.Hint("inbox %s", entry.ID))
	if len(lines) < len(follow.Describe(entry)) && entry.ApprovalAsk != nil {
		// Its rules would be as long, and are not to be chosen unseen.
		entry.ApprovalAsk = &thread.ApprovalAsk{Edits: entry.Edits}
	}
	return append(lines, p.howToAnswer(entry)...)
}

func (p program) howToAnswer(entry thread.InboxEntry) (ways []tty.Line) {
	way := func(label, verb, rest string) {
		ways = append(ways, tty.Dim.Line("  %s", label).And(tty.Plain, "%s", p.Hint("%s %s%s", verb, entry.ID, rest)))
	}
	switch {
	case entry.ApprovalAsk != nil:
		way("to allow: ", "approve", "")
		way("to deny:  ", "deny", "")
		if remembered := follow.Remembered(*entry.ApprovalAsk); remembered != nil {
			way("to allow, and keep the following: ", "approve", " --kind")
			ways = append(ways, remembered...)
		}
		if entry.Edits {
			way("to allow all edits in the workspace: ", "approve", " --edits")
		}
	case entry.UserInputAsk != nil:
		way("to answer: ", "answer", " "+answerPattern(entry.Form))
	case entry.LimitAsk != nil:
		ways = p.waysPast(entry)
	}
	return ways
}

// waysPast goes by threads, whose ids stay when a limit is reached anew.
func (p program) waysPast(limit thread.InboxEntry) (ways []tty.Line) {
	way := func(label, format string, args ...any) {
		ways = append(ways, tty.Dim.Line("  %-9s ", label).And(tty.Plain, "%s", p.Hint(format, args...)))
	}
	_, flags := follow.Allowance(limit.Raise)
	way("to go on:", "wake %s%s", limit.ThreadID, flags)
	if limit.Cause == thread.RequestProvider {
		way("to move:", "wake %s --provider NAME --model MODEL", limit.ThreadID)
	} else if flags == "" {
		way("to steer:", "steer %s MESSAGE", limit.ThreadID)
	}
	way("to stop:", "cancel %s", limit.RootThreadID)
	return ways
}

func answerPattern(asked thread.Form) string {
	if len(asked.Questions) == 1 {
		return "ANSWER"
	}
	var words []string
	for _, q := range asked.Questions {
		words = append(words, command.ShellWord(q.ID)+"=ANSWER")
	}
	return strings.Join(words, " ")
}

func (p program) approve() *cobra.Command {
	c := p.Declare("approve ID", "Allow a tool call")
	c.Example = `  holdfast approve 7fq
  holdfast approve 7fq --kind
  holdfast approve 7fq --input '{"order": "1042", "amount": 20}'`
	once := follow.AllowOnce
	c.Parsed("input", "run the call with this `JSON` in place of its whole input", func(input string) (err error) {
		if once.Input, err = setting.Object("--input", []byte(input), thread.MaxPromptBytes); once.Input == nil {
			return cmp.Or(err, errors.New("--input must be a JSON object"))
		}
		return nil
	})
	kind := c.Flags().Bool("kind", false, "also give the thread the rules and grants that holdfast inbox shows")
	edits := c.Flags().Bool("edits", false, "also allow all of the thread's edits in its workspace")
	everything := c.Flags().Bool("everything", false, "also give the thread full access from now on")
	c.OneOf("kind", "everything")
	c.OneOf("kind", "edits")
	c.OneOf("edits", "everything")
	for _, remembering := range []string{"kind", "edits", "everything"} {
		c.OneOf("input", remembering)
	}
	return p.deciding(c, "Allowed", func() thread.ApprovalAnswer {
		switch {
		case *kind:
			return follow.AllowKind
		case *edits:
			return follow.AllowEdits
		case *everything:
			return follow.AllowEverything
		}
		return once
	})
}

func (p program) deny() *cobra.Command {
	c := p.Declare("deny ID", "Deny a tool call")
	c.Example = `  holdfast deny 7fq -m "use the staging database"`
	answer := thread.ApprovalAnswer{Decision: thread.Deny}
	c.Flags().StringVarP(&answer.Message, "message", "m", "", "a `NOTE` for the model")
	return p.deciding(c, "Denied", func() thread.ApprovalAnswer { return answer })
}

// deciding ends the declaration of a command that answers an approval.
func (p program) deciding(c *command.Command, done string, chosen func() thread.ApprovalAnswer) *cobra.Command {
	c.Takes(1, 1, aRequest)
	c.ValidArgsFunction = p.completeRequest(thread.RequestApproval)
	c.JSON("the receipt as JSON")
	return c.Calls(func(ctx context.Context, args []string) error {
		id, ending := thread.RequestID(args[0]), "."
		entry, missing := p.findRequest(ctx, args[0])
		if missing == nil && entry.ApprovalAsk == nil {
			return command.Misuse("%s is not an approval: see %s", entry.ID, p.Hint("inbox %s", entry.ID))
		} else if missing == nil && entry.ID != id {
			id, ending = entry.ID, ": "+about(entry.Description)
		}
		// A whole id that no longer waits learns here of the answer that came first.
		receipt, err := p.API.Decide(ctx, id, chosen())
		if thread.CodeOf(err) == thread.CodeNotFound {
			return cmp.Or(missing, err)
		}
		if err == nil && missing == nil && chosen().Scope == thread.ScopeCall {
			defer p.noteRemembered(entry, *entry.ApprovalAsk)
		} else if err == nil && missing == nil && chosen().Scope == thread.ScopeEdits {
			defer p.noteRemembered(entry, thread.ApprovalAsk{Rules: []thread.Rule{policy.AllEdits}})
		}
		return p.Confirm(receipt, err, "%s%s", done, ending)
	})
}

func (p program) noteRemembered(entry thread.InboxEntry, kept thread.ApprovalAsk) {
	if remembered := follow.Remembered(kept); remembered == nil {
		p.Notef(tty.Yellow, "Nothing was remembered: no rule could cover this call.")
	} else if !p.AsJSON {
		p.Note(append(remembered, tty.Dim.Line("To take that back: %s", p.Hint("rules %s", entry.RootThreadID)))...)
	}
}

func (p program) answer() *cobra.Command {
	c := p.Declare("answer ID [ANSWER | QUESTION=ANSWER...]", "Answer the model's questions")
	c.Long = `Answer the model's questions. An answer is an option's label or number, several of
those with commas between, or your own words. With no answer given, it asks at
the terminal.`
	c.Example = `  holdfast answer 7fq
  holdfast answer 7fq 2
  holdfast answer 7fq database=PostgreSQL targets=1,3 "name=Order service"`
	c.Takes(1, command.Many, aRequest)
	c.ValidArgsFunction = p.completeRequest(thread.RequestUserInput)
	c.JSON("the receipt as JSON")
	return c.Calls(func(ctx context.Context, args []string) error {
		entry, err := p.findRequest(ctx, args[0])
		if err != nil || entry.UserInputAsk == nil {
			return cmp.Or(err, command.Misuse("%s is not a question: see %s", entry.ID, p.Hint("inbox %s", entry.ID)))
		}
		answers, err := p.collect(ctx, entry, args[1:])
		if errors.Is(err, io.EOF) {
			return command.Waiting
		} else if err != nil {
			return err
		}
		receipt, err := p.API.Answer(ctx, entry.ThreadID, entry.ID, answers)
		return p.Confirm(receipt, err, "Answered.")
	})
}

// collect reads answers from the arguments, or with none from the terminal.
func (p program) collect(ctx context.Context, entry thread.InboxEntry, words []string) (thread.FormAnswer, error) {
	var all thread.FormAnswer
	switch questions := entry.Form.Questions; {
	case len(words) == 0 && !p.CanAsk():
		return all, command.Misuse("there is no terminal to ask on, so give the answer: %s",
			p.Hint("answer %s %s", entry.ID, answerPattern(entry.Form)))
	case len(words) == 0:
		dialog := follow.NewDialog(entry)
		err := follow.AtPrompt{Terminal: p.Terminal}.Ask(ctx, dialog)
		return dialog.Form, err
	case len(questions) == 1 && !questions[0].MultiSelect:
		words = []string{strings.Join(words, " ")}
	}
	for _, word := range words {
		answers, err := parseAnswerWord(entry.Form, word)
		if err != nil {
			return all, command.Misuse("%w: see %s", err, p.Hint("inbox %s", entry.ID))
		}
		all.Answers = append(all.Answers, answers...)
	}
	return all, nil
}

func parseAnswerWord(asked thread.Form, word string) ([]thread.Answer, error) {
	for _, q := range asked.Questions {
		if typed, ok := strings.CutPrefix(word, q.ID+"="); ok {
			return follow.ParseAnswer(q, typed)
		}
	}
	if len(asked.Questions) == 1 {
		return follow.ParseAnswer(asked.Questions[0], word)
	}
	return nil, fmt.Errorf("%q names no question, as in %s", word, answerPattern(asked))
}
