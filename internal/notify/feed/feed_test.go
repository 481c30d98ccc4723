package feed

import (
	"fmt"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/holdfast-runtime/holdfast/internal/decide"
	"github.com/holdfast-runtime/holdfast/internal/store"
	"github.com/holdfast-runtime/holdfast/internal/testkit/dbtest"
	"github.com/holdfast-runtime/holdfast/thread"
)

func TestMain(m *testing.M) { dbtest.Main(m) }

const id thread.ID = "thr_1"

func setUp(t *testing.T) (*Hub, *store.Store, func(title string)) {
	hub := new(Hub)
	dir, _ := filepath.EvalSymlinks(t.TempDir())
	s, err := store.Open(t.Context(), store.Options{Dir: dir, URL: dbtest.URL(t), OnCommit: func(c decide.Changes) {
		hub.Publish(c.Events, c.Owner())
	}})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { s.Close() })
	update := func(target store.Target, command func(*decide.Tx) (thread.Thread, error)) {
		if _, err := store.Update(t.Context(), s, target, command); err != nil {
			t.Error(err)
		}
	}
	update(store.Target{Thread: id, New: true}, func(tx *decide.Tx) (thread.Thread, error) {
		return tx.CreateThread(thread.Draft{})
	})
	return hub, s, func(prompt string) {
		update(store.Target{Thread: id}, func(tx *decide.Tx) (thread.Thread, error) {
			return tx.UpdateThread(id, thread.Patch{SystemPrompt: &prompt})
		})
	}
}

// readUntil requires every event up to last, once and in order.
func readUntil(t *testing.T, sub *Subscription, last thread.Seq) {
	for next := thread.Seq(sub.cursor.Load() + 1); next <= last; {
		events, err := sub.Poll(t.Context())
		if err != nil {
			t.Fatal(err)
		}
		for _, e := range events {
			if e.Seq != next {
				t.Fatalf("got event %d, want %d", e.Seq, next)
			}
			next++
		}
		if len(events) == 0 {
			select {
			case <-sub.Ready():
			case <-time.After(time.Minute):
				t.Fatalf("event %d never came", next)
			}
		}
	}
}

func TestSubscriberSeesTheStoredOrderOfConcurrentWriters(t *testing.T) {
	dbtest.Each(t, func(t *testing.T) {
		hub, s, write := setUp(t)
		sub := hub.Subscribe(s, id, 0)
		defer sub.Close()
		var writers sync.WaitGroup
		defer writers.Wait()
		for writer := range 4 {
			writers.Go(func() {
				for i := range 25 {
					write(fmt.Sprint(writer, i))
				}
			})
		}
		readUntil(t, sub, 101)
	})
}

func TestEventPublishedOutOfOrderSendsTheSubscriberToTheStore(t *testing.T) {
	hub, s, write := setUp(t)
	sub := hub.Subscribe(s, id, 1)
	defer sub.Close()
	if events, err := sub.Poll(t.Context()); len(events) != 0 || err != nil {
		t.Fatal(events, err)
	}
	write("two")
	write("three")
	sub.events = sub.events[1:]
	readUntil(t, sub, 3)
}

func TestSubscriberThatDoesNotReadHoldsLittleAndMissesNothing(t *testing.T) {
	dbtest.Each(t, func(t *testing.T) {
		hub, s, write := setUp(t)
		sub := hub.Subscribe(s, id, 0)
		for _, load := range []struct{ events, size int }{{maxQueuedEvents + 10, 1}, {5, maxQueuedBytes / 3}} {
			if events, _ := sub.Poll(t.Context()); len(events) > 0 {
				_, _ = sub.Poll(t.Context()) // Now it is live.
			}
			start := thread.Seq(sub.cursor.Load())
			for i := range load.events {
				write(fmt.Sprint(i, strings.Repeat("x", load.size)))
			}
			if held := len(sub.events); held != 0 {
				t.Errorf("%d events are held past the bound", held)
			}
			readUntil(t, sub, start+thread.Seq(load.events))
		}
		if sub.Close(); len(hub.topics) != 0 {
			t.Error("a closed subscription is still listed")
		}
	})
}
