package acp

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	sdk "github.com/coder/acp-go-sdk"

	"github.com/holdfast-runtime/holdfast/internal/agent"
	"github.com/holdfast-runtime/holdfast/internal/agent/hook"
	"github.com/holdfast-runtime/holdfast/internal/base/rawjson"
	"github.com/holdfast-runtime/holdfast/internal/base/text"
	"github.com/holdfast-runtime/holdfast/internal/config"
	"github.com/holdfast-runtime/holdfast/internal/decide"
	"github.com/holdfast-runtime/holdfast/internal/testkit/crashpoint"
	"github.com/holdfast-runtime/holdfast/thread"
)

const (
	// confirmTime is how long an agent has to confirm a stop. The runner waits longer.
	confirmTime = 3 * time.Second
	// toolPatience multiplies the idle timeout while the agent runs a tool.
	toolPatience  = 12
	maxLabelBytes = 2 << 10
)

// run is one turn. All of it happens on one goroutine, but for the commands that it queues.
type run struct {
	*Host
	settings Settings
	name     string
	entry    config.Agent
	project  hook.Project
	// withheld names the secret variables that the agent does not get.
	withheld []string
	turn     *agent.Log
	hold     *hold
	agent    *instance

	stream stream
	calls  map[callID]*call
	asks   []*ask
	plan   string
	// prompted says that the turn's first prompt has gone out.
	prompted bool
	// denied says that the agent has done nothing since a call was denied.
	denied bool
	// faltered says that the agent's last word on its state was an error.
	faltered bool
	// logged counts the bytes that the turn has added to the log.
	logged int
}

// converse prompts the agent until the turn has ended. A steer, or the note of a
// denial, makes one more prompt.
func (r *run) converse(ctx context.Context) error {
	for r.turn.View().Held {
		id, err := r.prompt(ctx)
		if err != nil {
			return err
		}
		answer, err := r.listen(ctx, id)
		if ctx.Err() != nil && errors.Is(err, ctx.Err()) {
			return cmp.Or(r.stop(id), err)
		} else if err != nil {
			return err
		}
		if err := r.endPrompt(answer); err != nil {
			return err
		}
	}
	return nil
}

func (r *run) prompt(ctx context.Context) (json.RawMessage, error) {
	if err := r.chooseMode(ctx); err != nil {
		return nil, err
	}
	blocks, session, err := r.compose(ctx)
	if err != nil {
		return nil, err
	}
	if err := r.record(ctx, func(step *decide.Step) bool { step.BeginPrompt(session); return true }); err != nil {
		return nil, err
	}
	if !r.prompted {
		r.agent.dropLeftovers(ctx)
	}
	if r.prompted = true; ctx.Err() != nil {
		return nil, ctx.Err()
	}
	crashpoint.Reach(crashpoint.BeforePrompt)
	r.agent.session = session
	return r.agent.request(sdk.AgentMethodSessionPrompt,
		sdk.PromptRequest{SessionId: sdk.SessionId(session.ID), Prompt: blocks})
}

// heard notes that the agent is at work on its prompt, and so has got it.
func (r *run) heard() {
	if s := &r.agent.session; s.Heard != s.Told {
		s.Heard = s.Told
		r.turn.Later(0, (*decide.Step).Heard)
	}
}

// listen logs what the agent does until it answers the prompt.
func (r *run) listen(ctx context.Context, prompt json.RawMessage) (message, error) {
	silence := time.NewTimer(0)
	defer silence.Stop()
	for last := time.Now(); ; {
		// A person may take days, which a shutdown should not wait for.
		draining := r.turn.Draining()
		if silence.Stop(); len(r.asks) == 0 {
			draining = nil
			silence.Reset(time.Until(last.Add(r.patience())))
		}
		err := cmp.Or(r.checkLimits(), r.checkMode(), r.keepRecording(ctx))
		if err != nil {
			return message{}, err
		}
		select {
		case m, ok := <-r.agent.inbox:
			if !ok {
				return message{}, r.agent.broken
			}
			if m.answers(prompt) {
				return m, nil
			}
			err, last = r.handle(ctx, m), time.Now()
		case <-r.turn.Answered():
			crashpoint.Reach(crashpoint.BeforeAnswer)
			err, last = r.takeAnswers(ctx), time.Now()
		case <-r.turn.Flushed: // The thread's settings may have changed.
		case <-silence.C:
			// It is not silent if a slow store kept it waiting.
			if len(r.agent.inbox) == 0 {
				err = faultf("was silent for %s", r.patience())
			}
		case <-draining:
			err = decide.ErrStopping
		case <-ctx.Done():
			err = ctx.Err()
		}
		if err != nil {
			return message{}, err
		}
	}
}

func (r *run) patience() time.Duration {
	for _, c := range r.calls {
		if !c.denied {
			return toolPatience * r.settings.IdleTimeout
		}
	}
	return r.settings.IdleTimeout
}

func (r *run) handle(ctx context.Context, m message) error {
	switch {
	case m.Method == sdk.ClientMethodSessionUpdate && m.ID == nil:
		r.update(m.Params)
		return nil
	case m.Method == sdk.ClientMethodSessionRequestPermission && m.ID != nil:
		return r.requestPermission(ctx, m)
	}
	return r.agent.ignore(m)
}

func (r *run) endPrompt(answer message) error {
	var end sdk.PromptResponse
	if err := answer.decodeResult(sdk.AgentMethodSessionPrompt, &end); err != nil {
		return err
	}
	r.heard()
	said := r.stream.said.String()
	r.endStream()
	err := agent.Conclude(r.turn, r.cfg.Workspace, r.turn.Commit, func(step *decide.Step) {
		switch step.EndModelCall(decide.CallEnd{Usage: usageOf(end.Usage)}); {
		case end.StopReason == sdk.StopReasonMaxTokens:
			step.FallShort(thread.LimitOutput, "The reply was cut short by the model's output limit.")
		case end.StopReason == sdk.StopReasonMaxTurnRequests:
			step.FallShort(thread.LimitModelCalls, "The agent reached its own limit on model calls.")
		case end.StopReason == sdk.StopReasonRefusal:
			step.Fail(thread.CodeRefused, "The model declined to answer.")
		case r.faltered:
			step.Fail(thread.CodeAgent,
				fmt.Sprintf("The agent %q failed. %s", r.name, text.Summary(said, maxLabelBytes)))
		case r.denied:
			step.EndPrompt("The agent ended its turn at the call that was denied.")
		case end.StopReason != sdk.StopReasonEndTurn:
			step.Fail(thread.CodeIncomplete,
				fmt.Sprintf("The agent stopped before it had finished, with the reason %q.",
					text.Clip(string(end.StopReason), maxLabelBytes)))
		default:
			step.EndPrompt("")
		}
	})
	clear(r.calls)
	r.denied, r.faltered = false, false
	return cmp.Or(err, r.cancelAsks(nil))
}

// usageOf counts cached tokens as input and reasoning as output. Agents differ on
// whether their own counts do, which their total gives away.
func usageOf(reported *sdk.Usage) *thread.Usage {
	if reported == nil {
		return nil
	}
	count := func(n *int64) int64 { return *cmp.Or(n, new(int64)) }
	u := thread.Usage{
		InputTokens: reported.InputTokens, OutputTokens: reported.OutputTokens,
		ReasoningTokens: count(reported.ThoughtTokens),
		CacheHitTokens:  count(reported.CachedReadTokens), CacheWriteTokens: count(reported.CachedWriteTokens),
	}
	if cached := u.CacheHitTokens + u.CacheWriteTokens; reported.TotalTokens >= u.InputTokens+u.OutputTokens+cached {
		u.InputTokens += cached
	}
	if reported.TotalTokens >= u.InputTokens+u.OutputTokens+u.ReasoningTokens {
		u.OutputTokens += u.ReasoningTokens
	}
	return &u
}

// stop asks the agent to give up its prompt, if the turn is being stopped, and
// records it if the agent does not. Either way the caller then ends its processes.
func (r *run) stop(prompt json.RawMessage) error {
	defer r.hold.endAgent()
	if err := r.turn.Commit(agent.Nothing); err != nil || !r.turn.View().Stopping {
		return err
	}
	ctx, cancel := context.WithTimeout(context.Background(), confirmTime)
	defer cancel()
	giveUp := rawjson.Of(sdk.CancelNotification{SessionId: sdk.SessionId(r.agent.session.ID)})
	if cmp.Or(r.agent.send(message{Method: sdk.AgentMethodSessionCancel, Params: giveUp}), r.cancelAsks(nil)) == nil {
		// Any ending of its own confirms the stop. What it says until then is not
		// logged: the stop closes its calls, and is the cause.
		if _, err := r.agent.await(ctx, prompt); ctx.Err() == nil && !errors.Is(err, errDeaf) {
			return nil
		}
	}
	r.hold.endAgent()
	return r.turn.Commit((*decide.Step).Unconfirmed)
}

// explain turns what the agent did wrong into the turn's error.
func (r *run) explain(err error) error {
	refused, isRefusal := errors.AsType[*refusal](err)
	if _, isFault := errors.AsType[fault](err); !isFault && !isRefusal {
		return err
	}
	what := strings.TrimSuffix(text.Clip(err.Error(), maxLabelBytes), ".")
	if isRefusal && refused.wantsLogin() {
		what += ". Log in with the agent's own program, or give it a key with pass_env in the config"
	}
	return thread.Errorf(thread.CodeAgent, "The agent %q %s. %s", r.name, what, r.agent.process.Explain())
}
