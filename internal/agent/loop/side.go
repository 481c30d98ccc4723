package loop

import (
	"cmp"
	"context"
	"errors"
	"strings"
	"time"

	"github.com/holdfast-runtime/holdfast/internal/agent"
	"github.com/holdfast-runtime/holdfast/internal/agent/hook"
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
	defer log.Close() //nolint:errcheck // Nothing is committed through it.
	r := &run{Loop: l, settings: l.cfg.Settings(turn.View()), turn: &meter{Log: log}}
	if err := r.readAside(ctx); err != nil {
		return "", nil, err
	}
	question, err := r.screenAside(ctx, question)
	if err != nil {
		return "", nil, err
	}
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

// screenAside has the hooks look at a question as they would at a prompt, and adds what they say.
func (r *run) screenAside(ctx context.Context, question string) (string, error) {
	if !r.project.Has(thread.HookPrompt) {
		return question, nil
	} else if view := r.turn.View(); len(view.Hooks.Unheard) > 0 && len(view.Calls) == 0 {
		return "", thread.Errorf(thread.CodeConflict, "a hook has yet to pass the thread's last message: ask again")
	}
	answer, err := r.runHooks(func(hooks hook.Runner) (hook.Answer, error) {
		defer workspace.Apart(r.cfg.Workspace, &hooks.Scope)()
		return hooks.Fire(ctx, hook.Input{Event: thread.HookPrompt, Prompt: question})
	})
	if err == nil && (answer.Effect == thread.EffectDeny || answer.Halt != "") {
		why := r.turn.Redactor().Redact(cmp.Or(answer.Halt, answer.Reason))
		return "", thread.Errorf(thread.CodeConflict, "a hook blocked the question: %s", why)
	} else if answer.Context != "" {
		question += "\n\n[A hook adds:]\n" + r.turn.Redactor().Redact(answer.Context)
	}
	return question, err
}

func unanswered(why string) error {
	return thread.Errorf(thread.CodeModel, "the model did not answer the side question: %s", why)
}

// readAside reads the history as far as it is committed, and ends it with a result for each open call.
func (r *run) readAside(ctx context.Context) error {
	if err := r.begin(ctx); err != nil {
		return err
	}
	if err := cmp.Or(r.discover(ctx), r.history.catchUp(ctx, r.turn)); err != nil {
		return err
	}
	open := transcript.Message{Role: transcript.Tool}
	for _, call := range r.turn.View().Calls {
		open.Blocks = append(open.Blocks,
			transcript.Block{Type: transcript.Result, CallID: call.Metadata.ToolUseID, Text: stillOpen})
	}
	r.history.Append(open)
	return nil
}
