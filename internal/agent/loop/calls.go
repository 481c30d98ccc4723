package loop

import (
	"context"
	"errors"
	"fmt"
	"hash/crc64"
	"strings"
	"sync"

	"github.com/holdfast-runtime/holdfast/internal/agent"
	"github.com/holdfast-runtime/holdfast/internal/decide"
	"github.com/holdfast-runtime/holdfast/internal/decide/policy"
	"github.com/holdfast-runtime/holdfast/internal/decide/setting"
	"github.com/holdfast-runtime/holdfast/internal/model/picture"
	"github.com/holdfast-runtime/holdfast/internal/testkit/crashpoint"
	"github.com/holdfast-runtime/holdfast/internal/tool"
	"github.com/holdfast-runtime/holdfast/internal/workspace"
	"github.com/holdfast-runtime/holdfast/thread"
)

const maxParallelReads = 8

// plannedCall is an open call, with what it would do.
type plannedCall struct {
	decide.Item
	tool.Plan
	tool  tool.Tool
	scope tool.Scope
	// asks is the plan as the gate sees it.
	asks decide.Plan
	// outcome is nil until the call has run.
	outcome *tool.Result
	// aside is what hooks have added for the model before it ran.
	aside string
	// digest is that of the output that it has emitted.
	digest uint64
	packed packed
}

func (c *plannedCall) note(output string) {
	c.digest = crc64.Update(c.digest, crc64.MakeTable(crc64.ISO), []byte(output))
}

// runCalls makes progress on the first open call, and on those right after it
// that do not depend on it.
func (r *run) runCalls(ctx context.Context, calls []decide.Item) error {
	view, first := r.turn.View(), calls[0]
	e := r.enabled(view, first.Metadata.ToolName)
	switch {
	case view.Running() != nil:
		return r.resume(ctx, first)
	case e == nil:
		result := decide.Failure(r.noSuchTool(view, first.Metadata.ToolName))
		return r.commitCall(func(step *decide.Step) { step.Finish(first.Seq, result) })
	case e.Access.HandsOff() && view.Partial:
		return r.turn.Commit(agent.Nothing) // They go together, so all must be in view.
	case e.Access.HandsOff():
		return r.runTogether(ctx, calls, policy.Access.HandsOff, r.turn.Commit)
	case e.Access == policy.Read:
		reads := func(access policy.Access) bool { return access == policy.Read }
		return r.runTogether(ctx, calls[:min(len(calls), maxParallelReads)], reads, r.commitCall)
	}
	if err := r.runAlone(ctx, *e.Tool, first); err != nil || e.source == "" || !r.turn.View().Held {
		return err
	}
	// The call may have changed which tools its source has.
	return r.discover(ctx)
}

// commitCall commits progress on the first call, at a cost that does not grow with those behind it.
func (r *run) commitCall(commands agent.Command) error {
	if len(r.turn.View().Calls) > 1 {
		return r.turn.Advance(commands)
	}
	return r.turn.Commit(commands)
}

// plan reads the arguments again, since the tool may have changed while the call waited.
func (r *run) plan(ctx context.Context, t tool.Tool, item decide.Item) *plannedCall {
	call := &plannedCall{Item: item, tool: t, scope: r.callScope(ctx, r.turn.View(), item)}
	r.provideOutputs(ctx, call)
	input, err := tool.Normalize(t.Spec.Schema, item.Metadata.Input)
	if err == nil {
		call.Plan, err = t.Plan(ctx, call.scope, input)
	}
	if call.asks.Client = call.Client; err != nil {
		call.Plan, call.asks.Fault = tool.Plan{Action: policy.Action{Tool: t.Spec.Name, Access: t.Access}}, err.Error()
		_, call.asks.Forbidden = errors.AsType[policy.ForbiddenError](err)
	}
	call.asks.Actions, call.asks.Diff = append([]policy.Action{call.Action}, call.Also...), call.Diff
	call.asks.Input, call.asks.Given = item.Edited, item.Metadata.Check && call.Caution == ""
	call.asks.Description = strings.TrimSpace(t.Describe(item.Metadata.Input) + "\n" + call.Caution)
	return call
}

// runTogether runs the leading calls that are alike side by side. They leave no mark until they pass the
// gate with their results, so after a crash they simply run again. None overtakes one that needs approval.
func (r *run) runTogether(ctx context.Context, items []decide.Item, alike func(policy.Access) bool,
	commit func(agent.Command) error,
) error {
	view, gate := r.turn.View(), r.settings.Gate
	var calls []*plannedCall
	var group sync.WaitGroup
	for _, item := range items {
		e := r.enabled(view, item.Metadata.ToolName)
		if e == nil || !alike(e.Access) || item.Stage == decide.StageWaiting {
			break
		}
		call := r.prepare(ctx, *e.Tool, item)
		calls = append(calls, call)
		if effect := gate.Foresee(view, item.CallState, call.asks); effect == thread.EffectAllow && ctx.Err() == nil {
			group.Go(func() { call.runBuffered(ctx) })
		} else if effect == thread.EffectAsk {
			break
		}
	}
	group.Wait()
	for _, call := range calls {
		if call.outcome != nil {
			r.review(ctx, call, call.outcome.Output)
			r.addDeeper(ctx, call)
		}
	}
	if ctx.Err() != nil {
		return ctx.Err()
	}
	return commit(func(step *decide.Step) {
		for _, call := range calls {
			if effect := step.Admit(call.Seq, gate, call.asks); effect == thread.EffectAllow && call.outcome != nil {
				call.conclude(step)
			} else if effect != thread.EffectDeny {
				return // It waits, or has been allowed since and runs next.
			}
		}
	})
}

func (c *plannedCall) runBuffered(ctx context.Context) {
	// The worker cannot catch a panic on this goroutine.
	defer func() {
		if cause := recover(); cause != nil {
			c.outcome = &tool.Result{Output: fmt.Sprint("The tool crashed: ", cause), Failed: true}
		}
	}()
	var emitted strings.Builder
	emit := func(text string) { emitted.WriteString(text) }
	c.outcome = new(fitImages(ctx, c.tool.Run(ctx, c.scope, c.Plan, emit)))
	c.outcome.Output = emitted.String() + c.outcome.Output
}

const piecemealNote = "\n[Its files are changed one by one, so it may be partly applied. Each is either as it was or " +
	"wholly changed, and none was deleted before the others were written. Read them before you go on.]"

// runAlone runs a call with side effects if the gate allows it in the transaction that records its start.
func (r *run) runAlone(ctx context.Context, t tool.Tool, item decide.Item) error {
	call := r.prepare(ctx, t, item)
	if err := ctx.Err(); err != nil {
		return err
	}
	var effect thread.Effect
	err := agent.Record(ctx, r.turn, r.cfg.Workspace, call.scope.Scope, r.commitCall, func(step *decide.Step) bool {
		if effect = step.Admit(call.Seq, r.settings.Gate, call.asks); effect != thread.EffectAllow {
			return false
		}
		if call.Reversal != nil {
			step.NoteFileChange(call.Seq, call.Action.Path, call.Reversal)
		}
		if step.Start(call.Seq, t.Repeatable); call.Action.Access == policy.Write && len(call.Also) > 0 {
			step.Keep(call.Seq, decide.CallResult{Note: piecemealNote})
		}
		return call.needsSpan()
	})
	if err != nil || effect != thread.EffectAllow {
		return err
	}
	crashpoint.Reach(crashpoint.BeforeTool)
	return r.execute(ctx, call, func(emit func(string)) tool.Result { return t.Run(ctx, call.scope, call.Plan, emit) })
}

// resume goes on with a call whose command was adopted. It has passed the gate, and is running already.
func (r *run) resume(ctx context.Context, item decide.Item) error {
	e := r.tools.find(item.Metadata.ToolName)
	if e == nil || e.Resume == nil {
		return fmt.Errorf("a call of %q is running that cannot be resumed", item.Metadata.ToolName)
	}
	call := &plannedCall{Item: item, tool: *e.Tool, scope: r.callScope(ctx, r.turn.View(), item)}
	return r.execute(ctx, call, func(emit func(string)) tool.Result { return e.Resume(ctx, call.scope, emit) })
}

func (r *run) execute(ctx context.Context, call *plannedCall, work func(emit func(string)) tool.Result) error {
	saved, emitted := call.Streamed, new(strings.Builder)
	emit := func(text string) {
		call.note(text)
		emitted.WriteString(text)
		skip := min(saved, len(text))
		saved -= skip
		r.turn.Output(call.Seq, text[skip:])
	}
	call.outcome = new(fitImages(ctx, work(emit)))
	crashpoint.Reach(crashpoint.AfterTool)
	if uncut := call.outcome.Uncut; uncut != "" {
		call.packed = pack(emitted.String()+uncut, call.scope.Redactor)
	}

	output := emitted.String() + call.outcome.Output
	if call.Kind == thread.KindCommand {
		// So that a client which follows the deltas has the whole output.
		call.note(call.outcome.Output)
		r.turn.Output(call.Seq, call.outcome.Output)
		call.outcome.Output = ""
	}
	if stopped := ctx.Err(); stopped != nil && call.outcome.Failed {
		// Whatever stopped the call also closes it, and says why.
		return r.cfg.Workspace.EndSpan(call.scope.Turn, func([]decide.FileChange) error { return stopped })
	}
	r.review(ctx, call, output)
	r.addDeeper(ctx, call)
	err := agent.Conclude(r.turn, r.cfg.Workspace, r.commitCall, call.conclude)
	if err == nil && call.tool.Release != nil {
		call.tool.Release(call.scope)
	}
	return err
}

func (c *plannedCall) result() decide.CallResult {
	outcome := c.outcome
	result := decide.CallResult{
		Output: outcome.Output, Digest: c.digest, Images: outcome.Images, Saw: outcome.Saw, Memos: outcome.Memos,
		Outcome: thread.Outcome{IsError: outcome.Failed, ExitCode: outcome.ExitCode, Todos: outcome.Todos},
	}
	if outcome.Note != "" {
		result.Note = "\n" + outcome.Note
	}
	if c.shape(&result); !outcome.Failed {
		result.Outcome.Diff = c.Diff
	}
	return result
}

// conclude records how a call's run has ended: with its result, or with a wait for that.
func (c *plannedCall) conclude(step *decide.Step) {
	outcome, result := c.outcome, c.result()
	if outcome.Failed && c.Reversal != nil {
		step.NoteFileChange(c.Seq, c.Action.Path, nil)
	}
	if outcome.Record != nil {
		outcome.Record(step)
	}
	if outcome.SandboxDenial != "" {
		step.ReportSandboxDenial(c.Seq, outcome.SandboxDenial)
	}
	if outcome.Wait != nil {
		step.Wait(c.Seq, *outcome.Wait, result)
	} else {
		step.Finish(c.Seq, result)
	}
}

func (r *run) scope(view *decide.View) workspace.Scope {
	authority, network := r.settings.Gate.Authority(view.Settings), setting.Network(view.Settings)
	return workspace.Scope{
		Root: view.Settings.ID, Turn: view.Claim.Turn, Workspace: r.workspace, Trusted: authority.TrustMode,
		Network: network.All(), Hosts: network, Guard: new(r.settings.Gate.Policy.Guard(authority)),
		Env: r.turn.Environment().Open, Withheld: r.turn.Environment().Withheld, Granted: authority.Granted,
		Readable: r.setup.Folders(),
		Pinned:   r.project.Pinned,
		Walled:   authority.Walled,
	}
}

func (r *run) callScope(ctx context.Context, view *decide.View, call decide.Item) tool.Scope {
	scope := tool.Scope{Scope: r.scope(view), Setup: r.setup, Redactor: r.turn.Redactor()}
	scope.Thread, scope.Item = view.Claim.Thread, call.ID
	scope.Seen = func() (*tool.Sights, error) { return &r.history.sights, r.history.catchUp(ctx, r.turn) }
	scope.Approved = func(path, diff string) bool {
		return call.Approves(decide.Plan{Actions: []policy.Action{{Path: path}}, Diff: diff})
	}
	return scope
}

// fitImages gives a tool's images the check that a prompt's get. Nobody is there
// to send a bad one again, so the model is told of it instead.
func fitImages(ctx context.Context, result tool.Result) tool.Result {
	images := result.Images
	result.Images = nil
	for i, image := range images {
		if fitted, err := picture.Fit(ctx, fmt.Sprintf("image %d", i+1), image); err == nil {
			result.Images = append(result.Images, fitted)
		} else {
			result.Output += fmt.Sprintf("\n[Left out: %v]", err)
		}
	}
	return result
}
