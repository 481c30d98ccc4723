// Package hook runs users' hooks under the contract of Claude Code and Codex. It says what they answered.
// What follows from that is up to the gate and the agent.
package hook

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/holdfast-runtime/holdfast/internal/base/rawjson"
	"github.com/holdfast-runtime/holdfast/internal/base/saved"
	"github.com/holdfast-runtime/holdfast/internal/base/text"
	"github.com/holdfast-runtime/holdfast/internal/decide"
	"github.com/holdfast-runtime/holdfast/internal/workspace"
	"github.com/holdfast-runtime/holdfast/thread"
)

const (
	maxParallel = 8
	// Of what one hook says, the model gets maxSaidBytes, and a notice has maxShownBytes.
	maxSaidBytes  = 16 << 10
	maxShownBytes = 2 << 10
)

// Runner runs the hooks of a turn.
type Runner struct {
	*workspace.InForce
	Commands workspace.Commands
	Scope    workspace.Scope
	View     *decide.View
	Redactor text.Redactor
	// Around, if set, is given the work of running them, if there is any.
	Around func(context.Context, func()) error
}

// Input is what a hook reads. The runner fills in the first group of fields.
type Input struct {
	SessionID  thread.ID     `json:"session_id"`
	TurnID     thread.TurnID `json:"turn_id"`
	AgentID    thread.ID     `json:"agent_id,omitempty"`
	Transcript string        `json:"transcript_path"`
	Dir        string        `json:"cwd"`
	Mode       string        `json:"permission_mode"`
	Model      string        `json:"model"`

	Event thread.HookEvent `json:"hook_event_name"`

	Tool     string          `json:"tool_name,omitempty"`
	CallID   thread.CallID   `json:"tool_use_id,omitempty"`
	Input    json.RawMessage `json:"tool_input,omitempty"`
	Response json.RawMessage `json:"tool_response,omitempty"`
	Error    string          `json:"error,omitempty"`

	Prompt string `json:"prompt,omitempty"`
	// Source says why a session starts, and Trigger why it is compacted. Matchers are tried on them.
	Source  string `json:"source,omitempty"`
	Trigger string `json:"trigger,omitempty"`
	// Again says that a hook has already kept the model from stopping.
	Again    *bool  `json:"stop_hook_active,omitempty"`
	LastWord string `json:"last_assistant_message,omitempty"`
}

// Answer is what the hooks of one event said together.
type Answer struct {
	// Ran says that there were any.
	Ran bool
	// Effect is the strictest of their decisions, if they made one. A block is a denial.
	Effect thread.Effect
	Reason string
	// Halt, if set, says why the turn must end.
	Halt string
	// Input, if set, replaces the call's.
	Input json.RawMessage
	// Context is for the model, and Notices are for the user.
	Context string
	Notices []string
}

// Fire runs the hooks of an event that is not about a call.
func (r Runner) Fire(ctx context.Context, input Input) (Answer, error) {
	var runs []invocation
	for _, h := range r.Hooks {
		if about := cmp.Or(input.Source, input.Trigger); h.Event == input.Event && (about == "" || h.Matches(about)) {
			runs = append(runs, invocation{hook: h, input: input})
		}
	}
	return r.run(ctx, runs)
}

// invocation is one run of one hook.
type invocation struct {
	hook  workspace.Hook
	input Input
	// adopt turns the hook's updatedInput into an input of the tool.
	adopt func(json.RawMessage) json.RawMessage
}

func (r Runner) run(ctx context.Context, runs []invocation) (all Answer, err error) {
	if len(runs) > 0 && r.Around != nil {
		err = r.Around(ctx, func() { all = r.runAll(ctx, runs) })
	} else if len(runs) > 0 {
		all = r.runAll(ctx, runs)
	}
	return all, cmp.Or(ctx.Err(), err)
}

// runAll runs hooks side by side, and each command once for each input.
func (r Runner) runAll(ctx context.Context, runs []invocation) (all Answer) {
	var group errgroup.Group
	group.SetLimit(maxParallel)
	answers, seen := make([]Answer, len(runs)), map[[3]string]bool{}
	for i, one := range runs {
		input := r.encode(one.input)
		if key := [3]string{one.hook.Dir, one.hook.Command, string(input)}; !seen[key] {
			seen[key], all.Ran = true, true
			group.Go(func() error {
				output, err := r.Commands.RunHook(ctx, r.Scope, one.hook, input)
				answers[i] = one.read(output, err)
				return nil
			})
		}
	}
	_ = group.Wait()
	for _, answer := range answers {
		all.add(answer)
	}
	return all
}

func (r Runner) encode(input Input) []byte {
	view := r.View
	input.SessionID, input.TurnID, input.Dir = view.Settings.ID, view.Claim.Turn, r.Scope.Workspace
	if input.Model, input.Mode = view.Route.Model, modeOf(view.Settings); view.Depth > 0 {
		input.AgentID = view.Claim.Thread
	}
	return append(rawjson.Of(text.Redacted(r.Redactor, input)), '\n')
}

func modeOf(settings thread.Thread) string {
	switch {
	case settings.Mode == thread.ModePlan:
		return "plan"
	case settings.Posture == thread.FullAccess:
		return "bypassPermissions"
	case settings.Posture == thread.AutoReview:
		return "dontAsk"
	}
	return "default"
}

var strictness = []thread.Effect{"", thread.EffectAllow, thread.EffectAsk, thread.EffectDeny}

func (a *Answer) add(other Answer) {
	if other.Effect == a.Effect {
		a.Reason = join(a.Reason, other.Reason)
	} else if slices.Index(strictness, other.Effect) > slices.Index(strictness, a.Effect) {
		a.Effect, a.Reason = other.Effect, other.Reason
	}
	if other.Input != nil {
		a.Input = other.Input
	}
	a.Halt, a.Context = cmp.Or(a.Halt, other.Halt), join(a.Context, other.Context)
	a.Notices = append(a.Notices, other.Notices...)
}

func join(first, second string) string {
	if second = strings.TrimSpace(second); strings.Contains(first, second) {
		return first
	}
	return text.Clip(strings.TrimSpace(first+"\n"+second), 2*maxSaidBytes)
}

// reply is what a hook may print.
type reply struct {
	Continue                                    *bool
	StopReason, SystemMessage, Decision, Reason string
	HookSpecificOutput                          struct {
		PermissionDecision, PermissionDecisionReason, AdditionalContext string
		UpdatedInput                                                    json.RawMessage
	}
}

var decisions = map[string]thread.Effect{
	"allow": thread.EffectAllow, "approve": thread.EffectAllow, "ask": thread.EffectAsk,
	"deny": thread.EffectDeny, "block": thread.EffectDeny,
}

// blockCode is the exit code with which a hook objects. Any other failure objects to nothing.
const blockCode = 2

func (one invocation) read(output workspace.HookOutput, err error) (answer Answer) {
	event := one.input.Event
	name := fmt.Sprintf("The %s hook at %s", event, one.hook.Source)
	stdout, stderr := strings.TrimSpace(saved.Text([]byte(output.Stdout))), strings.TrimSpace(output.Stderr)
	fail := func(format string, args ...any) {
		answer.Notices = append(answer.Notices, text.Clip(name+" "+fmt.Sprintf(format, args...), maxShownBytes))
	}
	switch {
	case errors.Is(err, workspace.ErrChanged):
		if fail("did not run: %v. To review it, run: holdfast trust", err); event == thread.HookPreTool {
			answer.Effect = thread.EffectDeny
			answer.Reason = fmt.Sprintf("its script %v, so this call cannot be checked. "+
				"Tell the user, who must restore it or run holdfast trust", err)
		}
	case err != nil:
		fail("failed: %s", join(err.Error()+".", stderr))
	case output.Code == blockCode:
		answer.Effect, answer.Reason = thread.EffectDeny, cmp.Or(stderr, "it gave no reason")
	case output.Code != 0:
		fail("failed: %s", join(fmt.Sprintf("it exited with code %d.", output.Code), stderr))
	case strings.HasPrefix(stdout, "{") && strings.HasSuffix(stdout, "}"):
		var said reply
		// A field of the wrong type spoils none of the others, so a denial still counts.
		err := json.Unmarshal(text.ValidJSON([]byte(stdout)), &said)
		if answer = one.take(said); err != nil {
			fail("printed JSON that cannot be read: %v", err)
		}
	case event == thread.HookSessionStart || event == thread.HookPrompt:
		answer.Context = stdout
	}
	answer.Reason, answer.Context = text.Clip(answer.Reason, maxSaidBytes), text.Clip(answer.Context, maxSaidBytes)
	return answer
}

func (one invocation) take(said reply) (answer Answer) {
	own := said.HookSpecificOutput
	answer.add(Answer{Effect: decisions[strings.ToLower(said.Decision)], Reason: said.Reason})
	answer.add(Answer{
		Effect: decisions[strings.ToLower(own.PermissionDecision)], Reason: own.PermissionDecisionReason,
		Context: own.AdditionalContext,
	})
	if said.Continue != nil && !*said.Continue {
		answer.Halt = text.Clip(cmp.Or(said.StopReason, "it gave no reason"), maxShownBytes)
	}
	if answer.Effect == thread.EffectDeny {
		answer.Reason = cmp.Or(answer.Reason, "it gave no reason")
	}
	if said.SystemMessage != "" {
		answer.Notices = []string{text.Clip(said.SystemMessage, maxShownBytes)}
	}
	if rawjson.Present(own.UpdatedInput) && one.adopt != nil {
		answer.Input = one.adopt(own.UpdatedInput)
	}
	return answer
}
