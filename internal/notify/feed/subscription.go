package feed

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/holdfast-runtime/holdfast/internal/base/pause"
	"github.com/holdfast-runtime/holdfast/internal/store"
	"github.com/holdfast-runtime/holdfast/thread"
)

// retryDelay is how long a subscriber waits for a store that is away.
const retryDelay = 100 * time.Millisecond

// Subscription gives every event after a cursor, once and in order. It is for
// one goroutine.
type Subscription struct {
	// Admit, if set, is waited for before each read of the store, which may load megabytes.
	Admit func(context.Context) error

	hub   *Hub
	store *store.Store
	topic thread.ID
	of    store.Selection
	ready chan struct{}
	// cursor is that of the last event that was given or passed over.
	cursor atomic.Int64

	mu sync.Mutex
	// events are the live ones that are unread.
	events []store.Placed
	size   int
	// behind says that some are missing, so the store must be read.
	behind bool
}

// Close ends the subscription.
func (s *Subscription) Close() {
	s.hub.mu.Lock()
	defer s.hub.mu.Unlock()
	if delete(s.hub.topics[s.topic], s); len(s.hub.topics[s.topic]) == 0 {
		delete(s.hub.topics, s.topic)
	}
}

func (s *Subscription) put(e thread.Event) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.size += weight(e); s.behind || len(s.events) == maxQueuedEvents || s.size > maxQueuedBytes {
		s.events, s.behind = nil, true
	} else {
		s.events = append(s.events, store.Placed{Event: e})
	}
	pause.Wake(s.ready)
}

func (s *Subscription) fallBehind() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.events, s.behind = nil, true
	pause.Wake(s.ready)
}

// Ready receives when [Subscription.Poll] may have more, after it gave nothing.
func (s *Subscription) Ready() <-chan struct{} { return s.ready }

// Cursor is where a client that has this event would resume.
func (s *Subscription) Cursor(e store.Placed) int64 {
	if s.topic == AllThreads {
		return int64(e.Position)
	}
	return int64(e.Seq)
}

// Position is the cursor of the last event that was given.
func (s *Subscription) Position() int64 { return s.cursor.Load() }

// Rewind has the events after a cursor given again, from the store.
func (s *Subscription) Rewind(cursor int64) {
	s.cursor.Store(cursor)
	s.fallBehind()
}

// Poll returns the next events, or none if there are none to be had now.
func (s *Subscription) Poll(ctx context.Context) ([]store.Placed, error) {
	s.mu.Lock()
	events, behind := s.events, s.behind
	s.events, s.size, s.behind = nil, 0, false
	s.mu.Unlock()
	for len(events) > 0 && int64(events[0].Seq) <= s.cursor.Load() {
		events = events[1:]
	}
	if behind || !s.follows(events) {
		var err error
		switch events, err = s.readStore(ctx); {
		case store.Transient(err):
			time.AfterFunc(retryDelay, s.fallBehind)
			return nil, nil
		case err != nil:
			return nil, err
		case len(events) > 0:
			s.fallBehind()
		}
	}
	if len(events) > 0 {
		s.cursor.Store(s.Cursor(events[len(events)-1]))
	}
	return events, nil
}

// Await passes over events until one matches, or stop is closed.
func (s *Subscription) Await(ctx context.Context, stop <-chan struct{}, match func(store.Placed) bool) error {
	for {
		events, err := s.Poll(ctx)
		if err != nil || slices.ContainsFunc(events, match) {
			return err
		}
		select {
		case <-s.ready:
		case <-stop:
			return nil
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// readAll moves on past the events that were not picked, or each read would go through more of them.
func (s *Subscription) readAll(ctx context.Context) (events []store.Placed, err error) {
	after := store.Position(s.cursor.Load())
	end := after
	if s.of.Labelled() || s.of.Owned {
		if end, err = s.store.LastPosition(ctx); err != nil {
			return nil, err
		}
	}
	if events, err = s.store.AllEvents(ctx, s.of, after); err == nil && len(events) == 0 {
		s.cursor.Store(int64(max(after, end)))
	}
	return events, err
}

// follows is false where another node wrote in between, or commits were published
// out of order.
func (s *Subscription) follows(events []store.Placed) bool {
	last := thread.Seq(s.cursor.Load())
	for _, e := range events {
		if e.PreviousSeq != last {
			return false
		}
		last = e.Seq
	}
	return true
}

func (s *Subscription) readStore(ctx context.Context) ([]store.Placed, error) {
	if s.Admit != nil {
		if err := s.Admit(ctx); err != nil {
			return nil, err
		}
	}
	if s.topic == AllThreads {
		return s.readAll(ctx)
	}
	return s.store.Events(ctx, s.topic, thread.Seq(s.cursor.Load()))
}
