package acp

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	sdk "github.com/coder/acp-go-sdk"

	"github.com/holdfast-runtime/holdfast/internal/base/rawjson"
	"github.com/holdfast-runtime/holdfast/internal/base/text"
	"github.com/holdfast-runtime/holdfast/internal/decide"
	"github.com/holdfast-runtime/holdfast/internal/decide/policy"
	"github.com/holdfast-runtime/holdfast/internal/workspace/environ"
	"github.com/holdfast-runtime/holdfast/thread"
)

const (
	maxAsks  = 128
	maxPaths = 1024
	// unknownCommand stands for one that the agent did not spell out. No allow rule
	// covers it, and every other rule may.
	unknownCommand = `"$UNKNOWN"`
	commandCaution = "The agent %q would run this itself, outside holdfast's sandbox."
)

// ask is a permission request that the agent waits on.
type ask struct {
	id      json.RawMessage
	call    *call
	options map[thread.Effect]sdk.PermissionOptionId
	plan    decide.Plan
	// effect is what the last transaction made of it.
	effect thread.Effect
}

func (r *run) requestPermission(ctx context.Context, m message) error {
	request := rawjson.As[struct {
		SessionID string `json:"sessionId"`
		ToolCall  update `json:"toolCall"`
		Options   []struct {
			ID   sdk.PermissionOptionId   `json:"optionId"`
			Kind sdk.PermissionOptionKind `json:"kind"`
		} `json:"options"`
	}](m.Params)
	if request.SessionID != r.agent.session.ID {
		return r.agent.ignore(m)
	}
	if len(r.asks) >= maxAsks {
		return faultf("has more than %d permission requests open", maxAsks)
	}
	a := &ask{id: m.ID, call: r.askedCall(&request.ToolCall), options: map[thread.Effect]sdk.PermissionOptionId{}}
	// "Always" is never chosen: the agent would stop asking, whatever the rules become.
	for _, option := range slices.Backward(request.Options) {
		switch option.Kind {
		case sdk.PermissionOptionKindAllowOnce:
			a.options[thread.EffectAllow] = option.ID
		case sdk.PermissionOptionKindRejectOnce:
			a.options[thread.EffectDeny] = option.ID
		}
	}
	r.assess(a)
	r.asks = append(r.asks, a)
	if err := r.screen(ctx, a); err != nil {
		return err
	}
	r.pauseFor(a)
	r.turn.Later(0, func(step *decide.Step) { step.HoldCall(a.call.seq) })
	return r.takeAnswers(ctx)
}

// askedCall logs the call that a request is about. An item can have one request
// at a time, so a second one gets an item of its own.
func (r *run) askedCall(u *update) *call {
	c := r.calls[u.ID]
	if c == nil || c.denied || slices.ContainsFunc(r.asks, func(a *ask) bool { return a.call == c }) {
		c = &call{report: cmp.Or(c, new(call)).report}
		r.calls[u.ID] = c
	}
	// Its text explains the request, and is not the call's output.
	output := c.output
	c.merge(u)
	c.output, c.Status = output, sdk.ToolCallStatusPending
	r.logCall(c)
	return c
}

// assess works out what a call would do, in the policy's terms.
func (r *run) assess(a *ask) {
	p, dir := &a.call.report, r.agent.program.Workspace
	name, _ := p.tool()
	a.plan = decide.Plan{Description: r.describe(p), Input: r.input(p), Diff: text.Clip(p.diff(dir), maxOutputBytes)}
	paths, access := p.paths(), policy.Read
	switch a.plan.Confined = len(paths) > 0 && (p.reads() || p.writes()); {
	case p.Kind == sdk.ToolKindExecute:
		a.plan.Description += "\n" + fmt.Sprintf(commandCaution, r.name)
		a.plan.Actions, paths = []policy.Action{{Tool: name, Access: policy.Execute,
			Command: cmp.Or(p.command(), unknownCommand)}}, nil
	case !a.plan.Confined:
		// A rule for a call that is known only by its kind would cover every other of that kind.
		a.plan.Actions, a.plan.Vague = []policy.Action{{Tool: name, Access: policy.Act}}, p.Kind != sdk.ToolKindFetch
	case p.writes():
		access = policy.Write
	}
	for _, path := range paths[:min(len(paths), maxPaths)] {
		resolved, err := r.cfg.Workspace.Follow(dir, path)
		if err != nil {
			a.plan.Fault = fmt.Sprintf("Denied: %.300q cannot be checked: %v", path, err)
		}
		a.plan.Actions = append(a.plan.Actions, policy.Action{Tool: name, Access: access, Path: resolved})
	}
	if len(paths) > maxPaths || len(p.command()) > maxInputBytes/8 {
		a.plan.Fault = "Denied: the call is too large to check and show"
	}
	if a.options[thread.EffectAllow] == "" {
		a.plan.Fault = "Denied: the agent offers no way to allow this call just once"
	}
}

// takeAnswers commits what has become of each request, and only then tells the agent.
func (r *run) takeAnswers(ctx context.Context) error {
	err := r.record(ctx, func(step *decide.Step) bool {
		step.TakeAnswers()
		for _, a := range r.asks {
			a.effect = step.Permit(a.call.seq, r.settings.Gate, a.plan)
		}
		return slices.ContainsFunc(r.asks, func(a *ask) bool { return a.effect != thread.EffectAsk })
	})
	r.asks = slices.DeleteFunc(r.asks, func(a *ask) bool {
		if a.effect == thread.EffectDeny {
			a.call.denied, r.denied = true, true
		}
		if err == nil && a.effect != thread.EffectAsk {
			err = r.agent.permit(a.id, a.options[a.effect])
		}
		return a.effect != thread.EffectAsk
	})
	return err
}

// cancelAsks tells the agent that the requests about a call, or else all, will get no answer.
func (r *run) cancelAsks(c *call) (err error) {
	r.asks = slices.DeleteFunc(r.asks, func(a *ask) bool {
		if c != nil && a.call != c {
			return false
		}
		err = cmp.Or(err, r.agent.permit(a.id, ""))
		return true
	})
	return err
}

// An agent obeys the settings that it finds in a project, which a cloned repository or a
// sandboxed command may have put there. So a session waits until they are allowed, as a
// call of a tool whose name ends in their digest.
const (
	settingsTool    = "agent_settings"
	settingsCaution = "With these, the agent %q may run programs outside holdfast's sandbox, and act without asking."
)

// trust returns once the agent may load the project's settings as they are now.
func (r *run) trust(ctx context.Context) error {
	a, dir := r.agent, r.agent.program.Workspace
	for {
		found, digest, err := r.cfg.Workspace.Settings(dir, environ.Getenv(a.program.Caller)("HOME"), a.preset.loads)
		if len(found) == 0 || r.turn.View().Settings.TrustMode {
			return nil
		}
		if err != nil && r.turn.View().Settings.Posture != thread.FullAccess {
			return thread.Errorf(thread.CodeAgent, "The project's settings for the agent %q cannot be checked: %v. "+
				"To load them all the same, turn on trust_mode.", r.name, err)
		}
		if digest == "" || digest == a.trusted {
			return nil
		}
		if err := r.askToLoad(ctx, settingsTool+"_"+digest, found); err != nil {
			return err
		}
		a.trusted = digest // They may have changed while the person looked.
	}
}

// askToLoad takes a call of the host's own through the gate. One that is allowed unasked is not logged.
func (r *run) askToLoad(ctx context.Context, tool string, paths []string) error {
	names := strings.ReplaceAll(strings.Join(paths, ", "), r.agent.program.Workspace+"/", "")
	gate, plan := r.settings.Gate, decide.Plan{
		Actions: []policy.Action{{Tool: tool, Access: policy.Act}}, Essential: true,
		Description: "Load " + names + "\n" + fmt.Sprintf(settingsCaution, r.name),
	}
	if gate.Foresee(r.turn.View(), decide.CallState{}, plan) == thread.EffectAllow {
		return nil
	}
	input := rawjson.Of(map[string][]string{"paths": paths})
	var seq thread.Seq
	var effect thread.Effect
	admit := func(step *decide.Step) {
		step.TakeAnswers()
		if effect = step.Permit(seq, gate, plan); effect == thread.EffectAllow {
			step.Finish(seq, decide.CallResult{Output: "Allowed."})
		} else if effect == "" {
			step.Abort(decide.ErrStopping)
		}
	}
	err := r.turn.Commit(func(step *decide.Step) {
		seq = step.ReportCall(decide.Call{
			ID: thread.CallID(tool), Name: tool, Kind: thread.KindToolCall, Input: input, Description: "Load " + names,
		})
		step.HoldCall(seq)
		admit(step)
	})
	for ; err == nil && effect == thread.EffectAsk; err = r.turn.Commit(admit) {
		select {
		case <-r.turn.Answered():
		case <-r.turn.Draining():
			return decide.ErrStopping
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	if err == nil && effect == thread.EffectDeny {
		return thread.Errorf(thread.CodeAgent, "The agent %q may not load %s, and cannot work here without doing so.",
			r.name, names)
	}
	return err
}
