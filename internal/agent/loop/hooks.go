package loop

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/holdfast-runtime/holdfast/internal/agent/hook"
	"github.com/holdfast-runtime/holdfast/internal/base/lists"
	"github.com/holdfast-runtime/holdfast/internal/base/text"
	"github.com/holdfast-runtime/holdfast/internal/decide"
	"github.com/holdfast-runtime/holdfast/internal/decide/policy"
	"github.com/holdfast-runtime/holdfast/internal/decide/transcript"
	"github.com/holdfast-runtime/holdfast/internal/tool"
	"github.com/holdfast-runtime/holdfast/thread"
)

const (
	maxRewriteChars = 1000
	maxToldNotices  = 32
)

// hooked is a run's hold on its project.
type hooked struct {
	hook.Project
	// config is the policy without the project's rules.
	config *policy.Policy
	// halt, if set, is why a hook has ended the turn.
	halt string
	told []string
}

// loadProject reads what is in force now.
func (r *run) loadProject(ctx context.Context) (err error) {
	p := &r.project
	if p.Project, err = r.cfg.Project(ctx, r.turn, r.workspace); err != nil {
		return err
	}
	p.config = cmp.Or(p.config, r.settings.Gate.Policy)
	if r.settings.Gate.Policy = p.config.With(p.Rules); r.turn.View().Depth == 0 {
		r.tellOnce(p.Alerts)
	}
	return nil
}

// tellOnce shows notices with the next commit, unless the turn has shown them.
func (r *run) tellOnce(notices []string) {
	for _, notice := range notices {
		if !slices.Contains(r.project.told, notice) {
			r.project.told = append(r.project.told[max(len(r.project.told)-maxToldNotices, 0):], notice)
			r.turn.Later(len(notice), func(step *decide.Step) { step.NotifyOnce(notice) })
		}
	}
}

// runHooks runs some hooks, and sees to what they say to the user.
func (r *run) runHooks(fire func(hook.Runner) (hook.Answer, error)) (hook.Answer, error) {
	view := r.turn.View()
	answer, err := fire(hook.Runner{
		InForce: &r.project.InForce, Commands: r.cfg.Workspace, Scope: r.scope(view), View: view,
		Redactor: r.turn.Redactor(),
	})
	if err == nil {
		r.tellOnce(answer.Notices)
		r.project.halt = cmp.Or(r.project.halt, answer.Halt)
	}
	return answer, err
}

// fire runs the hooks of an event between two model calls.
func (r *run) fire(ctx context.Context, input hook.Input) (hook.Answer, error) {
	return r.runHooks(func(hooks hook.Runner) (hook.Answer, error) {
		hooks.Around = r.recorded
		return hooks.Fire(ctx, input)
	})
}

// heed comes before each step. It ends a turn that a hook has halted, and follows changes of trust.
func (r *run) heed(ctx context.Context) error {
	if why := r.project.halt; why != "" {
		return thread.Errorf(thread.CodeHookBlocked, "a hook ended the turn: %s", why)
	}
	if view := r.turn.View(); r.project.Stands() && (len(view.Calls) > 0 || view.Hooks.Finished) {
		return r.loadProject(ctx)
	}
	return nil
}

// dueHook returns the hooks that must run before the model is called, or nil.
func (r *run) dueHook() func(context.Context) error {
	view, h := r.turn.View(), r.history
	if h.answered == 0 && view.Depth == 0 {
		r.tellOnce(r.project.Notices)
	}
	switch fresh := h.answered == 0 || h.answered < h.summary; {
	case view.Hooks.Finished:
		return r.stop
	case view.Depth > 0 || view.Compact != nil:
	case fresh && view.Hooks.Session != h.summary+1 && r.project.Has(thread.HookSessionStart):
		return r.startSession
	case len(view.Hooks.Unheard) > 0 && r.project.Has(thread.HookPrompt):
		return r.submitPrompt
	}
	return nil
}

func (r *run) startSession(ctx context.Context) error {
	input := hook.Input{Event: thread.HookSessionStart, Source: "startup"}
	if r.history.summary > 0 {
		input.Source = "compact"
	}
	answer, err := r.fire(ctx, input)
	if err != nil {
		return err
	}
	r.cannotBlock(input.Event, answer)
	return r.turn.Commit(func(step *decide.Step) { step.NoteSession(r.history.summary+1, answer.Context) })
}

func (r *run) cannotBlock(event thread.HookEvent, answer hook.Answer) {
	if answer.Effect == thread.EffectDeny {
		r.tellOnce([]string{fmt.Sprintf("A %s hook says: %s", event, answer.Reason)})
	}
}

func (r *run) beforeCompaction(ctx context.Context) error {
	view := r.turn.View()
	if view.Compacting || !r.project.Has(thread.HookPreCompact) {
		return nil
	}
	input := hook.Input{Event: thread.HookPreCompact, Trigger: "auto"}
	if view.Compact != nil {
		input.Trigger = "manual"
	}
	answer, err := r.fire(ctx, input)
	r.cannotBlock(input.Event, answer)
	return err
}

// userMessage is one of the user's, and its place in the transcript.
type userMessage struct {
	n     int
	texts []string
}

// unanswered returns the user's messages that the model is yet to get. A turn that was stopped may have
// left some that no hook has had.
func (r *run) unanswered(ctx context.Context) (found []userMessage, _ error) {
	h := r.history
	err := r.turn.Transcript(ctx, h.answered, func(m transcript.Message) {
		own := !m.Aside && !m.Expands && m.LeavesOut == transcript.Gap{} && m.Clears == 0
		if m.Role == transcript.User && own && h.gapAt(m.N) == nil && m.N <= h.length {
			texts := lists.Map(m.Blocks, func(b transcript.Block) string { return b.Text })
			if m.Summary {
				texts = texts[1:]
			}
			found = append(found, userMessage{m.N, texts})
		}
	})
	return slices.DeleteFunc(found, func(m userMessage) bool { return len(m.texts) == 0 }), err
}

func objects(answer hook.Answer) bool { return answer.Effect == thread.EffectDeny || answer.Halt != "" }

// submitPrompt shows the hooks the turn's prompt, after what earlier turns left, or else its next steer.
// A blocked prompt ends the turn.
func (r *run) submitPrompt(ctx context.Context) error {
	due := r.turn.View().Hooks
	seq := due.Unheard[0]
	said, err := r.turn.Said(ctx, seq)
	waiting, unread := r.unanswered(ctx)
	if err = cmp.Or(err, unread); err != nil {
		return err
	}
	at, own := r.history.length, 0
	for i, m := range waiting {
		if slices.Contains(m.texts, said) {
			at, own = m.n, i
		}
	}
	for i := 0; i < own && due.Heard == 0; i++ {
		answer, err := r.fire(ctx, hook.Input{Event: thread.HookPrompt, Prompt: strings.Join(waiting[i].texts, "\n")})
		if err != nil {
			return err
		} else if objects(answer) {
			return r.block(ctx, 0, waiting[i].n, answer)
		}
	}
	answer, err := r.fire(ctx, hook.Input{Event: thread.HookPrompt, Prompt: said})
	if err != nil {
		return err
	} else if objects(answer) {
		return r.block(ctx, seq, at, answer)
	}
	return r.turn.Commit(func(step *decide.Step) { step.NoteHeard(seq, answer.Context) })
}

// block keeps the message at a place in the transcript from the model. Seq is zero for an earlier turn's.
func (r *run) block(ctx context.Context, seq thread.Seq, at int, answer hook.Answer) error {
	if err := r.history.catchUp(ctx, r.turn); err != nil {
		return err
	}
	isPrompt := seq != 0 && r.turn.View().Hooks.Heard == 0
	return r.turn.Commit(func(step *decide.Step) {
		step.BlockMessage(seq, r.history.gap(at, at))
		if why := cmp.Or(answer.Halt, answer.Reason); isPrompt {
			step.Fail(thread.CodeHookBlocked, "a hook blocked the prompt: "+why)
		} else {
			step.Notify("A hook blocked your message, so the model does not get it: " + why)
		}
	})
}

func (r *run) stopEvent() thread.HookEvent {
	if r.turn.View().Depth > 0 {
		return thread.HookChildStop
	}
	return thread.HookStop
}

// stop asks the hooks whether the model may finish.
func (r *run) stop(ctx context.Context) error {
	due := r.turn.View().Hooks
	answer, err := r.fire(ctx, hook.Input{Event: r.stopEvent(), Again: new(due.Objections > 0), LastWord: due.LastWord})
	if err != nil {
		return err
	}
	objection := ""
	if r.project.halt = ""; answer.Effect == thread.EffectDeny && answer.Halt == "" {
		objection = answer.Reason
	}
	return r.turn.Commit(func(step *decide.Step) { step.NoteStop(objection) })
}

func (r *run) forHooks(call *plannedCall) hook.Call {
	e := r.tools.find(call.Metadata.ToolName)
	return hook.Call{
		ID: call.Metadata.ToolUseID, Tool: call.Metadata.ToolName, Input: call.Metadata.Input,
		Actions: call.asks.Actions, MCP: e != nil && e.source != "",
	}
}

// prepare plans a call, and has the hooks look at it. Nothing of their answer is kept, so they look again
// whenever the call comes before the gate again: after an approval, or a restart.
func (r *run) prepare(ctx context.Context, t tool.Tool, item decide.Item) *plannedCall {
	if item.Edited != nil {
		item.Metadata.Input = item.Edited
	}
	call := r.plan(ctx, t, item)
	if !r.project.Guards() || call.asks.Fault != "" {
		return call
	}
	answer := hook.Answer{Halt: r.project.halt}
	if answer.Halt == "" {
		// If ctx has ended, the caller begins nothing.
		answer, _ = r.runHooks(func(hooks hook.Runner) (hook.Answer, error) {
			return hooks.Before(ctx, r.forHooks(call))
		})
	}
	if answer.Input != nil {
		item.Metadata.Input = answer.Input
	}
	if answer.Ran && answer.Effect != thread.EffectDeny { // They took time, and may have changed files.
		call = r.plan(ctx, t, item)
	}
	if answer.Input != nil && answer.Effect != thread.EffectDeny {
		changed := "A hook changed the call's input to " + text.Summary(string(answer.Input), maxRewriteChars)
		call.asks.Input, call.asks.Given, call.aside = answer.Input, false, "["+changed+"]"
		if r.tellOnce([]string{changed}); call.asks.Fault != "" {
			call.asks.Fault += "\n" + call.aside
		}
	}
	call.aside = strings.TrimSpace(call.aside + "\n" + answer.Context)
	answer.Advise(&call.asks)
	return call
}

// review has the hooks look at a call that has run, and adds what they say to its result. If ctx
// ends meanwhile, the result is kept without that.
func (r *run) review(ctx context.Context, call *plannedCall, output string) {
	outcome, said := call.outcome, []string{call.outcome.Note, call.aside}
	if outcome.Wait == nil && r.project.Has(thread.HookPostTool, thread.HookToolFailure) && ctx.Err() == nil {
		answer, _ := r.runHooks(func(hooks hook.Runner) (hook.Answer, error) {
			hooks.Around = func(ctx context.Context, work func()) error { return r.afterCall(ctx, call, work) }
			result := hook.Result{Output: output, Failed: outcome.Failed, ExitCode: outcome.ExitCode}
			return hooks.After(ctx, r.forHooks(call), result)
		})
		if said = append(said, answer.Context); answer.Effect == thread.EffectDeny {
			said = append(said, "[The call has run, and a hook objects:]\n"+answer.Reason)
			r.tellOnce([]string{"A hook objects to a call: " + text.Summary(answer.Reason, maxRewriteChars)})
		}
	}
	outcome.Note = strings.Join(slices.DeleteFunc(said, func(s string) bool { return s == "" }), "\n")
}

// afterCall runs the hooks of a call whose result is not committed, so that a kill meanwhile does not lose that.
// A read would run again, and a command's result is its supervisor's to keep.
func (r *run) afterCall(ctx context.Context, call *plannedCall, work func()) error {
	if r.turn.View().Running() != nil && (call.Kind != thread.KindCommand || call.Action.Access == policy.Write) {
		result := call.result()
		if result.Status = thread.Completed; result.Outcome.IsError {
			result.Status = thread.Failed
		}
		if err := r.commitCall(func(step *decide.Step) { step.Keep(call.Seq, result) }); err != nil {
			return err
		}
	}
	if call.Reversal != nil { // A formatter may change more than the edit did.
		return r.recorded(ctx, work)
	}
	work()
	return nil
}
