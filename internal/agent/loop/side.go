package loop

import (
	"cmp"
	"context"
	"errors"
	"strings"
	"time"

	"github.com/holdfast-runtime/holdfast/internal/agent"
	"github.com/holdfast-runtime/holdfast/internal/agent/hook"
	"github.com/holdfast-runtime/holdfast/internal/base/text"
	"github.com/holdfast-runtime/holdfast/internal/decide"
	"github.com/holdfast-runtime/holdfast/internal/decide/transcript"
	"github.com/holdfast-runtime/holdfast/internal/model"
	"github.com/holdfast-runtime/holdfast/internal/workspace"
	"github.com/holdfast-runtime/holdfast/thread"
)

const (
	sideLead = "[The user has a question on the side. Your work goes on elsewhere, undisturbed: do not take it up " +
		"here. Answer briefly from what you know already, or say that you do not know. No tool works here.]\n\n"
	sideAgain = "[Call no tool. Answer in words.]"
	stillOpen = "[This call has not ended yet.]"
	cutShort  = "\n\n[The answer was cut short.]"
)

// AskAside implements [agent.Engine]. The request is the turn's own with the question added, tools and
// all, so that the provider reads the history from its cache and accepts the signed reasoning in it.
func (l *Loop) AskAside(ctx context.Context, turn agent.Turn, question string) (string, []decide.SideCall, error) {
	ctx, log := agent.NewLog(ctx, turn)
	defer log.Close() // Nothing is committed through it.
	r := &run{Loop: l, settings: l.cfg.Settings(turn.View()), turn: &meter{Log: log}}
	if err := r.readAside(ctx); err != nil {
		return "", nil, err
	}
	question, err := r.screenAside(ctx, question)
	if err != nil {
		return "", nil, err
	}
	r.endOpenCalls()
	request := r.request()
	request.OutputSchema = nil
	var calls []decide.SideCall
	for _, words := range []string{sideLead + question, sideAgain} {
		r.history.Append(userSays(words))
		call := decide.SideCall{Route: r.address}
		call.Route.DispatchedAt = time.Now()
		reply, err := r.history.Stream(ctx, request, func(model.Delta) {})
		failure, failed := errors.AsType[*model.Error](err)
		if call.Usage, call.CostUSD = reply.Usage, reply.CostUSD; !failed || !failure.Unbilled {
			calls = append(calls, call)
		}
		answer := turn.Redactor().Redact(strings.TrimSpace(cmp.Or(reply.Text, reply.Explanation)))
		switch {
		case failed:
			return "", calls, unanswered(turn.Redactor().Redact(failure.Message))
		case err != nil:
			return "", calls, err
		case answer == "", len(reply.Calls) > 0, reply.Stop == model.StopMalformed:
		case reply.Stop == model.StopDone, reply.Stop == model.StopRefused:
			return answer, calls, nil
		default:
			return answer + cutShort, calls, nil
		}
	}
	return "", calls, unanswered("it would only call tools, or said nothing")
}

// screenAside has the hooks look at a question as they would at a prompt, and adds what they say. First they get the
// messages that would go with it, unless they have passed them.
func (r *run) screenAside(ctx context.Context, question string) (string, error) {
	if !r.project.Has(thread.HookPrompt) {
		return question, nil
	}
	waiting, err := r.unanswered(ctx)
	if due := r.turn.View().Hooks; due.Heard != 0 && len(due.Unheard) == 0 {
		waiting = nil
	}
	var answer hook.Answer
	for _, m := range append(waiting, userMessage{texts: []string{question}}) {
		if err != nil || objects(answer) {
			break
		}
		answer, err = r.runHooks(func(hooks hook.Runner) (hook.Answer, error) {
			defer workspace.Apart(r.cfg.Workspace, &hooks.Scope)()
			return hooks.Fire(ctx, hook.Input{Event: thread.HookPrompt, Prompt: strings.Join(m.texts, "\n")})
		})
	}
	if answer = text.Redacted(r.turn.Redactor(), answer); err == nil && objects(answer) {
		return "", thread.Errorf(thread.CodeConflict, "a hook blocked the question, or the message before it: %s",
			cmp.Or(answer.Halt, answer.Reason))
	} else if answer.Context != "" {
		question += "\n\n[A hook adds:]\n" + answer.Context
	}
	return question, err
}

func unanswered(why string) error {
	return thread.Errorf(thread.CodeModel, "the model did not answer the side question: %s", why)
}

// readAside reads the history as far as it is committed.
func (r *run) readAside(ctx context.Context) error {
	if err := r.begin(ctx); err != nil {
		return err
	}
	return cmp.Or(r.discover(ctx), r.history.catchUp(ctx, r.turn))
}

// endOpenCalls ends the history with a result for each open call.
func (r *run) endOpenCalls() {
	open := transcript.Message{Role: transcript.Tool}
	for _, call := range r.turn.View().Calls {
		open.Blocks = append(open.Blocks,
			transcript.Block{Type: transcript.Result, CallID: call.Metadata.ToolUseID, Text: stillOpen})
	}
	r.history.Append(open)
}
