// Package feed streams a log to subscribers: stored events first, then live
// ones. Memory holds only a short cut. The store stays the truth, and a
// subscriber that falls behind reads on from there, so it never holds up a
// writer.
package feed

import (
	"sync"

	"github.com/holdfast-runtime/holdfast/internal/decide"
	"github.com/holdfast-runtime/holdfast/internal/store"
	"github.com/holdfast-runtime/holdfast/thread"
)

// A subscriber with more than this unread goes back to the store.
const (
	maxQueuedEvents = 256
	maxQueuedBytes  = 256 << 10
)

// AllThreads is the topic of subscribers to every thread, who get no deltas.
const AllThreads thread.ID = ""

// Hub passes committed events to subscribers. The zero Hub is ready to use.
type Hub struct {
	mu     sync.Mutex
	topics map[thread.ID]map[*Subscription]struct{}
}

// Publish announces a transaction's events, and whose they are if that is known. It never blocks.
func (h *Hub) Publish(events []decide.Event, owner thread.OwnerID) {
	h.mu.Lock()
	defer h.mu.Unlock()
	placed := false
	for _, e := range events {
		placed = placed || e.Name != thread.ItemDelta
		for sub := range h.topics[e.ThreadID] {
			sub.put(e.Event)
		}
	}
	if placed {
		for sub := range h.topics[AllThreads] {
			if owner == "" || sub.of.Owner == "" || sub.of.Owner == owner {
				sub.fallBehind()
			}
		}
	}
}

// Subscribers counts the open subscriptions.
func (h *Hub) Subscribers() (count int) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, subs := range h.topics {
		count += len(subs)
	}
	return count
}

// Poke sends the subscribers of some threads, and of all threads, to the store
// for what another node has committed. It reports whether there are any.
func (h *Hub) Poke(threads []thread.ID) (poked bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, id := range append(threads, AllThreads) {
		for sub := range h.topics[id] {
			sub.fallBehind()
			poked = true
		}
	}
	return poked
}

// Positions returns, for each thread that has subscribers, how far the one
// furthest back has been served.
func (h *Hub) Positions() map[thread.ID]thread.Seq {
	h.mu.Lock()
	defer h.mu.Unlock()
	positions := make(map[thread.ID]thread.Seq, len(h.topics))
	for id, subs := range h.topics {
		for sub := range subs {
			cursor := thread.Seq(sub.cursor.Load())
			if least, ok := positions[id]; id != AllThreads && (!ok || cursor < least) {
				positions[id] = cursor
			}
		}
	}
	return positions
}

// Subscribe gives a thread's events after a Seq.
func (h *Hub) Subscribe(from *store.Store, id thread.ID, after int64) *Subscription {
	return h.join(&Subscription{store: from, topic: id}, after)
}

// SubscribeAll gives some threads' events, but for deltas, after a Position.
func (h *Hub) SubscribeAll(from *store.Store, of store.Selection, after int64) *Subscription {
	return h.join(&Subscription{store: from, topic: AllThreads, of: of}, after)
}

// join comes before the first read, so nothing falls between the two.
func (h *Hub) join(sub *Subscription, after int64) *Subscription {
	topic := sub.topic
	sub.hub, sub.ready, sub.behind = h, make(chan struct{}, 1), true
	sub.cursor.Store(after)
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.topics == nil {
		h.topics = map[thread.ID]map[*Subscription]struct{}{}
	}
	if h.topics[topic] == nil {
		h.topics[topic] = map[*Subscription]struct{}{}
	}
	h.topics[topic][sub] = struct{}{}
	return sub
}

// weight is about how much memory an event keeps alive.
func weight(e thread.Event) int {
	switch p := e.Payload.(type) {
	case *thread.DeltaPayload:
		return len(p.Delta)
	case *thread.ItemPayload:
		m := p.Item.Metadata
		return len(p.Item.Detail) + len(m.Input) + len(m.Diff) + len(m.ContentBlocks)
	case *thread.TurnPayload:
		return len(p.Turn.Output)
	case *thread.ApprovalPayload:
		return len(p.Input) + len(p.Diff)
	case *thread.ClientCallPayload:
		return len(p.Arguments)
	case *thread.ControlPayload:
		return len(p.Input)
	case *thread.ThreadPayload:
		size := len(p.Thread.SystemPrompt) + len(p.Thread.Metadata)
		for _, tool := range p.Thread.ClientTools {
			size += len(tool.Description) + len(tool.InputSchema)
		}
		return size
	}
	return 0
}
