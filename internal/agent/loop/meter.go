package loop

import (
	"cmp"
	"context"
	"errors"
	"strings"

	"github.com/holdfast-runtime/holdfast/internal/agent"
	"github.com/holdfast-runtime/holdfast/internal/base/text"
	"github.com/holdfast-runtime/holdfast/internal/decide"
	"github.com/holdfast-runtime/holdfast/internal/model"
	"github.com/holdfast-runtime/holdfast/internal/testkit/crashpoint"
	"github.com/holdfast-runtime/holdfast/thread"
)

// meter is a turn whose every commit also says what became of the noted model
// call. So usage commits with whatever follows from it, and no path can forget it.
type meter struct {
	*agent.Log
	// route is the one that the run's calls go to, and key the owner's that they carry, if any.
	route thread.Route
	key   decide.OwnKey
	// fate and end are those of the last call, until they are committed.
	fate fate
	end  decide.CallEnd
}

type fate int

const (
	unsent fate = iota
	answered
	refused
	cutOff
)

// stream makes one model call, once its note is durable. That takes a commit of
// its own only after a failure. A reply that declines is an error.
func (m *meter) stream(ctx context.Context, c model.Conversation, request model.Request,
	emit func(model.Delta)) (model.Reply, error) {
	if m.fate != unsent || !m.View().Calling {
		if err := m.commit(false, (*decide.Step).Call); err != nil {
			return model.Reply{}, err
		}
	}
	if !m.View().Calling || ctx.Err() != nil {
		// The turn is being stopped, or its budget has ended it.
		return model.Reply{}, cmp.Or(ctx.Err(), decide.ErrStopping)
	}
	if m.moved() {
		return model.Reply{}, errAnew
	}
	m.fate, m.end = cutOff, decide.CallEnd{}
	reply, err := c.Stream(ctx, request, func(delta model.Delta) {
		m.end.Streamed += int64(len(delta.Text))
		emit(delta)
	})
	crashpoint.Reach(crashpoint.AfterModel)
	if failure, failed := errors.AsType[*model.Error](err); failed && failure.Unbilled {
		m.fate = refused
	} else if err == nil {
		m.fate, m.end.Usage, m.end.CostUSD = answered, reply.Usage, reply.CostUSD
	}
	if err == nil && reply.Stop == model.StopRefused {
		// Some models say why only in the reply's text.
		why := text.Summary(strings.TrimSpace(cmp.Or(reply.Explanation, reply.Text)), maxFaultChars)
		message := strings.TrimSuffix("the model declined to answer: "+why, ": ")
		err = &model.Error{Code: thread.CodeRefused, Message: message}
	}
	return reply, err
}

func (m *meter) moved() bool {
	view := m.View()
	return !decide.SameRoute(view.Route, m.route) || view.Key != m.key
}

// Commit implements [agent.Turn]. A delay follows a call that failed, and no call is noted during it.
func (m *meter) Commit(command agent.Command) error {
	return m.commit(m.fate == refused || m.fate == cutOff, command)
}

// Advance implements [agent.Turn]. The end of a model call is charged to the whole tree.
func (m *meter) Advance(command agent.Command) error {
	if m.fate == unsent && !m.View().Calling {
		return m.Log.Advance(command)
	}
	return m.Commit(command)
}

func (m *meter) commit(rest bool, command agent.Command) error {
	err := m.Log.Commit(func(step *decide.Step) {
		if m.fate == unsent || m.fate == refused {
			step.WithdrawModelCall()
		} else {
			step.EndModelCall(m.end)
		}
		if rest {
			step.Rest()
		}
		command(step)
	})
	if err == nil {
		m.fate = unsent
	}
	return err
}

// Close is for a run that leaves. The worker takes a call that is still noted as
// cut off, so only one that was not, or that was long, needs a commit.
func (m *meter) Close() error {
	if m.View().Calling && (m.fate != cutOff || m.end.Long()) {
		_ = m.commit(true, agent.Nothing) // If this fails, the call stands as cut off.
	}
	return m.Log.Close()
}
