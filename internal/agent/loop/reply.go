package loop

import (
	"cmp"
	"context"
	"errors"
	"strings"

	"github.com/holdfast-runtime/holdfast/internal/agent"
	"github.com/holdfast-runtime/holdfast/internal/base/text"
	"github.com/holdfast-runtime/holdfast/internal/decide"
	"github.com/holdfast-runtime/holdfast/internal/decide/policy"
	"github.com/holdfast-runtime/holdfast/internal/decide/transcript"
	"github.com/holdfast-runtime/holdfast/internal/model"
	"github.com/holdfast-runtime/holdfast/internal/tool"
	"github.com/holdfast-runtime/holdfast/thread"
)

// callModel gets and commits the model's next reply, or the next part of one.
func (r *run) callModel(ctx context.Context) error {
	for attempt := 1; ; attempt++ {
		if err := r.applySetup(ctx); err != nil {
			return err
		}
		if err := r.tellFacts(ctx); err != nil {
			return err
		}
		request := r.request()
		conversation, err := r.conversation(ctx, &request)
		if err != nil {
			return err
		}
		reply, err := r.ask(ctx, conversation, request)
		switch failure, failed := errors.AsType[*model.Error](err); {
		case err == nil:
			return r.commitReply(reply, request.Tools)
		case !failed:
			return err
		case r.quick(ctx, attempt, failure):
			if err := r.backOff(ctx, attempt, failure, r.retry); err != nil {
				return err
			}
		default:
			return r.overcome(ctx, attempt, failure)
		}
		// A steer may have come during the delay.
		if err := cmp.Or(r.turn.Commit((*decide.Step).ReadNews), r.history.catchUp(ctx, r.turn)); err != nil {
			return err
		}
	}
}

// ask makes one attempt at a reply, and says it as it comes.
func (r *run) ask(ctx context.Context, c model.Conversation, request model.Request) (model.Reply, error) {
	if r.spoke = false; !r.turn.View().Standing.Quiet {
		return r.call(ctx, c, request, r.hear)
	}
	reply, err := r.call(ctx, c, request, func(model.Delta) {})
	if err == nil {
		r.hear(model.Delta{Reasoning: true, Text: reply.Reasoning})
		r.hear(model.Delta{Text: reply.Text})
	}
	return reply, err
}

func (r *run) request() model.Request {
	view := r.turn.View()
	tools := r.offered(view)
	specs := make([]model.ToolSpec, len(tools))
	for i, e := range tools {
		specs[i] = e.Spec
	}
	return model.Request{
		System: r.systemPrompt(view, tools), Tools: specs, CacheKey: string(view.Claim.Thread),
		Effort: view.Settings.ReasoningEffort, OutputSchema: view.OutputSchema,
	}
}

func (r *run) hear(delta model.Delta) {
	switch begun := r.begun.Text; {
	case delta.Restart:
		r.spoke = false
		r.turn.Later(0, func(step *decide.Step) { step.Unsay("The model service began its reply again", begun) })
	case delta.Reasoning:
		r.turn.Say(thread.KindAgentReasoning, delta.Text)
	default:
		r.spoke = true
		r.turn.Say(thread.KindAgentMessage, delta.Text)
	}
}

func notify(notice string) agent.Command {
	return func(step *decide.Step) { step.Notify(notice) }
}

// retry gives up a call. If that was to continue a reply, the earlier parts stay, or
// open a new message if the call has added to theirs.
func (r *run) retry(notice string) agent.Command {
	if r.begun.Text != "" && !r.spoke {
		return notify(notice)
	}
	return func(step *decide.Step) { step.Retry(notice, r.begun.Text) }
}

func (r *run) commitReply(reply model.Reply, tools []model.ToolSpec) error {
	rest := reply.Text
	if begun := r.begun; begun.Text != "" {
		// Only the first part's reasoning follows from the history as it is kept.
		reply.Text, reply.Reasoning, reply.ReasoningOpaque = begun.Text+rest, begun.Reasoning, begun.ReasoningOpaque
	}
	record := decide.Reply{
		Text: reply.Text, ReasoningOpaque: reply.ReasoningOpaque, Origin: r.model.Origin(),
		Usage: reply.Usage, Notices: reply.Notices, Explanation: reply.Explanation, Facts: r.told().unsaved,
	}
	r.tooLong, record.StopHooks = r.full(reply), r.project.Has(r.stopEvent())
	if len(reply.Calls) == 0 || reply.Stop == model.StopMalformed {
		if record.Verdict = r.judge(reply.Text, rest); record.Verdict.Output != nil {
			tools = nil // An answer that matches its schema is no call, whatever it quotes.
		}
		record.Flaw, reply.Calls = r.flaw(reply, rest, tools), nil
	}
	for _, call := range reply.Calls {
		record.Calls = append(record.Calls, r.readCall(call))
	}
	if r.begun = reply; !record.Continues() {
		r.begun = model.Reply{}
	}
	return r.turn.Commit(func(step *decide.Step) { step.Reply(record) })
}

// readCall gives a call's input the form that its tool's schema describes, or says what is
// wrong with it. A call of no known tool is refused when its turn comes.
func (r *run) readCall(c model.Call) decide.Call {
	name := cmp.Or(c.Name, "unnamed")
	call := decide.Call{
		ID: c.ID, Name: name, Input: c.Input, Opaque: c.Opaque, Kind: thread.KindToolCall, Description: name,
		Fault: c.Fault,
	}
	if e := r.enabled(r.turn.View(), name); e != nil {
		input, err := tool.Normalize(e.Spec.Schema, c.Input)
		if err == nil && (e.Access == policy.Execute || e.Access == policy.Act) {
			err = r.history.sights.CheckMasks(input)
		}
		if err != nil {
			input, call.Fault = c.Input, cmp.Or(c.Fault, err.Error())
		}
		call.Input = input
	}
	if e := r.tools.find(name); e != nil {
		call.Kind, call.Description = e.Kind, e.Describe(call.Input)
	}
	return call
}

const goOn = "Your reply was cut off by a limit. Continue it from exactly where it stops, " +
	"even in the middle of a word. Repeat nothing, and add no introduction."

// flaw says what keeps a reply that runs no call from being an answer. Rest is what
// the last model call added to its text.
func (r *run) flaw(reply model.Reply, rest string, tools []model.ToolSpec) decide.Flaw {
	switch {
	case r.full(reply):
		return decide.FlawFull
	case reply.Stop == model.StopMalformed:
		return decide.FlawMalformed
	case reply.Stop != model.StopDone, rest != reply.Text && strings.TrimSpace(rest) == "":
		return decide.FlawCut
	case len(tools) > 0 && leaksCall(reply.Text, tools):
		return decide.FlawMalformed
	}
	return ""
}

// full reports whether a reply was cut short by the context window. Most services
// give the same reason for that as for the output limit, so only the usage tells.
func (r *run) full(reply model.Reply) bool {
	// No output limit is as low as this unless it was set so, and no window as small.
	const fewTokens, smallWindow = 64, 4000
	used := reply.Usage
	if reply.Stop != model.StopTruncated || used == nil {
		return reply.Stop == model.StopFull
	}
	window, reserve := r.limits()
	if window > 0 {
		return used.InputTokens >= int64(window-window/100)-used.OutputTokens
	}
	return used.InputTokens >= smallWindow && used.OutputTokens < int64(min(cmp.Or(reserve, fewTokens), fewTokens))
}

// conversation is the history, followed by the reply that the request is to continue,
// if there is one.
func (r *run) conversation(ctx context.Context, request *model.Request) (model.Conversation, error) {
	// This comes from memory and not from the transcript, so nothing has redacted it yet.
	said := r.turn.Redactor().Redact(r.begun.Text)
	if said == "" {
		return r.history, nil
	}
	// A service that enforces the schema would make the model begin again.
	request.OutputSchema = nil
	if window, reserve := r.limits(); window > 0 {
		said = text.Clip(said, int(compactionThreshold(window, reserve))*bytesPerToken/2)
	}
	blocks := []transcript.Block{{Type: transcript.Text, Text: said}}
	if thought, signed := r.begun.Reasoning, r.begun.ReasoningOpaque; thought != "" || signed != nil {
		if thought = r.turn.Redactor().Redact(thought); r.turn.Redactor().Holds(string(signed)) {
			signed = nil // What is signed cannot be redacted, but the wires can do without it.
		}
		blocks = append(blocks, transcript.Block{Type: transcript.Reasoning, Text: thought, Opaque: signed})
	}
	// Nothing can be taken off a conversation again, so this needs one of its own.
	scratch := r.history.emptied()
	err := scratch.catchUp(ctx, r.turn)
	scratch.Append(transcript.Message{Role: transcript.Assistant, Origin: r.model.Origin(), Blocks: blocks})
	scratch.Append(userSays(goOn))
	return scratch, err
}
