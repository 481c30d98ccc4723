package wire

import (
	"context"
	"net"
	"regexp"

	"github.com/holdfast-runtime/holdfast/internal/model"
)

// attempt is one way to put a request.
type attempt struct {
	model.Request
	tools     *toolset
	history   prefix
	summaries bool
	// afresh says that the history's reasoning has been left out.
	afresh bool
}

func (c *Conversation) newAttempt(request model.Request) attempt {
	m := c.model
	return attempt{
		Request: request, tools: m.toolset(request.Tools), history: c.closed,
		summaries: m.endpoint.Quirks.Summaries && !m.noSummaries.Load(),
	}
}

// Body returns the request that [Conversation.Stream] would send first.
func (c *Conversation) Body(request model.Request) net.Buffers { return c.body(c.newAttempt(request)) }

func (c *Conversation) body(a attempt) net.Buffers {
	return c.model.protocol.Body(Request{
		System: a.System, CacheKey: a.CacheKey, Summaries: a.summaries, Tools: a.tools.encoded,
		Earlier: a.history.bytes[:a.history.lastReply], LastReply: a.history.bytes[a.history.lastReply:],
		Tail: c.appendTail(Room(c.tail.size())),
	})
}

// Stream implements [model.Conversation].
func (c *Conversation) Stream(ctx context.Context, request model.Request, emit func(model.Delta)) (model.Reply, error) {
	reply, failure := c.negotiate(ctx, c.newAttempt(request), emit)
	switch {
	case ctx.Err() != nil:
		return model.Reply{}, ctx.Err()
	case failure != nil:
		failure.Message = c.model.redactor.Clean(failure.Message)
		return model.Reply{}, failure
	}
	return reply, nil
}

// negotiate asks again without what the service refuses, if the request can do
// without it. There are two such things, so it asks at most three times.
func (c *Conversation) negotiate(ctx context.Context, a attempt, emit func(model.Delta)) (model.Reply, *model.Error) {
	m := c.model
	if limit := m.endpoint.Quirks.MaxTools; limit > 0 && len(a.tools.names) > limit {
		return model.Reply{}, Final("this provider takes at most %d tools, and the thread has %d", limit, len(a.tools.names))
	}
	for {
		out := NewOutput(emit)
		out.tools, out.usedIDs, out.layout.Afresh = a.tools, c.usedIDs, a.afresh
		d := m.protocol.NewDecoder(out)
		switch failure := m.exchange(ctx, c.body(a), d); {
		case failure == nil:
			return d.Reply()
		case out.Text() != "" || out.Reasoning() != "":
			return model.Reply{}, failure
		case len(a.history.reasoning) > 0 && says(failure, m.traits.StaleReasoning):
			a.history, a.afresh = a.history.withoutReasoning(), true
		case a.summaries && says(failure, m.traits.NoSummaries):
			a.summaries = false
			m.noSummaries.Store(true)
		default:
			return model.Reply{}, failure
		}
	}
}

func says(failure *model.Error, words *regexp.Regexp) bool {
	return words != nil && words.MatchString(failure.Message)
}
