package store_test

import (
	"encoding/hex"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/holdfast-runtime/holdfast/internal/decide"
	"github.com/holdfast-runtime/holdfast/internal/store"
	"github.com/holdfast-runtime/holdfast/internal/testkit/dbtest"
	"github.com/holdfast-runtime/holdfast/internal/testkit/replay"
	"github.com/holdfast-runtime/holdfast/thread"
)

func TestProcessesShareOneSequence(t *testing.T) {
	dbtest.Each(t, func(t *testing.T) {
		f := open(t)
		id := f.newThread("/w")
		f.together(4, "write", id)

		titles := map[string]bool{}
		for i, e := range f.log(id, 1) {
			if e.Seq != thread.Seq(i+2) {
				t.Fatalf("event %d has seq %d", i+2, e.Seq)
			}
			titles[e.Payload.(*thread.ThreadPayload).Thread.Title] = true
		}
		if len(titles) != 32 {
			t.Errorf("got %d distinct events, want 32", len(titles))
		}
	})
}

func TestFullLogRefusesWritesAndChangesNothing(t *testing.T) {
	dbtest.Each(t, func(t *testing.T) {
		f := open(t)
		id := f.newThread("/w")
		f.db().Run(`UPDATE events SET seq = $1`, int64(decide.MaxSeq-1))
		f.Forget(id)
		check(t, f.rename(id, "last"))

		refused(t, f.rename(id, "one too many"), "is full")
		if s := f.snapshot(id); s.Thread.Title != "last" || s.LatestSeq != decide.MaxSeq {
			t.Errorf("the thread is %q at %d", s.Thread.Title, s.LatestSeq)
		}
	})
}

func TestFailedWriteIsNeverPublishedAndSparesItsNeighbours(t *testing.T) {
	dbtest.Each(t, func(t *testing.T) {
		var published sync.Map
		f := open(t, func(o *store.Options) {
			o.OnCommit = func(changes decide.Changes) {
				for _, e := range changes.Events {
					if _, twice := published.LoadOrStore(fmt.Sprint(e.ThreadID, e.Seq), e.Event); twice {
						t.Errorf("event %d was published twice", e.Seq)
					}
				}
			}
		})
		good, bad := f.newThread("/w"), f.newThread("/w")
		// The thread's row is written after its event, so the event must be rolled back.
		f.db().FailInserts("threads", "id = '"+string(bad)+"'")
		var group sync.WaitGroup
		for i := range 40 {
			group.Go(func() {
				id := []thread.ID{good, bad}[i%2]
				if err := f.rename(id, fmt.Sprint(i)); (id == bad) != store.Transient(err) {
					t.Errorf("write %d: %v", i, err)
				}
			})
		}
		group.Wait()

		if _, leaked := published.Load(fmt.Sprint(bad, thread.Seq(2))); leaked || len(f.log(bad, 0)) != 1 ||
			len(f.log(good, 0)) != 21 {
			t.Fatalf("published a failed write: %v; logs of %d and %d events", leaked, len(f.log(bad, 0)),
				len(f.log(good, 0)))
		}
		for _, stored := range f.log(good, 0) {
			if live, _ := published.Load(fmt.Sprint(good, stored.Seq)); !cmp.Equal(live, stored) {
				t.Errorf("live and stored differ: %s", cmp.Diff(live, stored))
			}
		}
	})
}

func TestReplayEqualsWhatWasPublished(t *testing.T) {
	dbtest.Each(t, func(t *testing.T) {
		var live []thread.Event
		f := open(t, func(o *store.Options) {
			o.OnCommit = func(changes decide.Changes) {
				for _, e := range changes.Events {
					live = append(live, e.Event)
				}
			}
		})
		approval := f.park("/w")
		id := approval.ThreadID
		f.seconds.Add(1)
		check(t, f.try(id, func(tx *decide.Tx) error {
			must(tx.StartTurn(id, thread.Prompt{Prompt: "next", Queue: true}, thread.Route{Provider: "custom"}))
			must(tx.Steer(approval.TurnID, "and hurry"))
			op := must(tx.Decide(approval.ID, thread.ApprovalAnswer{Decision: thread.Deny}))
			must(tx.Complete(must(tx.Lease(op, "node_a", 1))))
			tx.ClaimRunnable("node_a", 1)
			tx.Recover(decide.Recovery{Dead: []decide.NodeID{"node_a"}, OnRestart: thread.RestartResume})
			tx.ClaimRunnable("node_b", 2)
			return nil
		}))
		f.seconds.Add(1)
		claim := decide.Claim{Thread: id, Turn: approval.TurnID, Epoch: 3}
		f.say(claim, "the end")
		f.finish(claim)

		if diff := cmp.Diff(live, f.log(id, 0)); diff != "" {
			t.Errorf("(-live +replayed):\n%s", diff)
		}
	})
}

func TestSnapshotIsOneCutWhileAWriterRuns(t *testing.T) {
	dbtest.Each(t, func(t *testing.T) {
		f := open(t)
		id := f.newThread("/w")
		done := make(chan struct{})
		go func() {
			defer close(done)
			for range 8 {
				claim := f.start(id, "go")
				f.say(claim, "a")
				f.say(claim, "b")
				f.finish(claim)
			}
		}()
		cuts := map[thread.Seq]thread.Snapshot{}
		for running := true; running; {
			select {
			case <-done:
				running = false
			default:
				cut := f.snapshot(id)
				cuts[cut.LatestSeq] = cut
			}
		}
		last := f.snapshot(id)
		for at, cut := range cuts {
			for _, e := range f.log(id, at) {
				check(t, replay.Apply(&cut, e))
			}
			if diff := replay.Diff(last, cut); diff != "" {
				t.Fatalf("the snapshot at %d plus replay differs:\n%s", at, diff)
			}
		}
	})
}

func TestReplayReadsInBoundedBatches(t *testing.T) {
	dbtest.Each(t, func(t *testing.T) {
		f := open(t)
		chatty, heavy := f.newThread("/w"), f.newThread("/w")
		f.say(f.start(chatty, "go"), strings.Split(strings.Repeat("x", 600), "")...)
		for range 3 {
			f.finish(f.start(heavy, strings.Repeat("x", 1<<20)))
		}
		if n := len(must(f.Events(t.Context(), chatty, 0))); n != 256 {
			t.Errorf("one read gave %d events, want 256", n)
		}
		if n := len(must(f.Events(t.Context(), heavy, 0))); n > 4 {
			t.Errorf("one read gave %d events, past the first large prompt", n)
		}
	})
}

func TestSettledReplyIsStoredOnceAndReplaysFromAnyCursor(t *testing.T) {
	dbtest.Each(t, func(t *testing.T) {
		const count, size = 20_000, 50
		f := open(t)
		id := f.newThread("/w")
		claim := f.start(id, "go")
		first := f.snapshot(id).LatestSeq + 2
		var whole strings.Builder
		for commit := range count / 500 {
			fragments := make([]string, 500)
			for i := range fragments {
				fragments[i] = fmt.Sprintf("é%0*d", size-2, commit*500+i)
				whole.WriteString(fragments[i])
			}
			f.say(claim, fragments...)
		}
		f.finish(claim)

		for _, seen := range []int{0, 1, 255, 256, 257, 12_345, count - 1, count} {
			cursor := first + thread.Seq(seen) - 1
			var rest strings.Builder
			for _, e := range f.log(id, cursor) {
				if e.PreviousSeq != cursor {
					t.Fatalf("event %d follows %d, want %d", e.Seq, e.PreviousSeq, cursor)
				}
				if delta, ok := e.Payload.(*thread.DeltaPayload); ok {
					rest.WriteString(delta.Delta)
				}
				cursor = e.Seq
			}
			if rest.String() != whole.String()[seen*size:] {
				t.Errorf("after %d fragments, replay gave %d bytes, want %d", seen, rest.Len(), (count-seen)*size)
			}
		}
		if used := f.spaceInUse(); used > 2<<20 {
			t.Errorf("1 MB of text takes %d bytes", used)
		}
	})
}

// spaceInUse leaves out what the database has freed and will use again.
func (f *fixture) spaceInUse() int64 {
	db := f.db()
	if f.opts.URL == "" {
		return db.Int(`SELECT (page_count - freelist_count) * page_size FROM pragma_page_count, ` +
			`pragma_freelist_count, pragma_page_size`)
	}
	db.Run(`VACUUM FULL events, items, turns, transcript`)
	return db.Int(
		`SELECT sum(pg_total_relation_size(name)) FROM unnest('{events,items,turns,transcript}'::regclass[]) AS name`)
}

func TestDeletingFreesTheSpaceAndReusesNoPosition(t *testing.T) {
	dbtest.Each(t, func(t *testing.T) {
		f := open(t)
		kept, id := f.newThread("/w"), f.newThread("/w")
		noise := make([]byte, 1<<20)
		must(rand.NewChaCha8([32]byte{}).Read(noise))
		f.finish(f.start(id, hex.EncodeToString(noise)))
		must(f.AllEvents(t.Context(), store.Selection{}, 0))
		seen, before := must(f.LastPosition(t.Context())), f.spaceInUse()

		check(t, f.try(id, func(tx *decide.Tx) error { return tx.DeleteThread(id) }))
		check(t, f.rename(kept, "later"))
		rest := must(f.AllEvents(t.Context(), store.Selection{}, seen))
		if len(rest) != 2 || rest[0].Name != thread.ThreadDeleted || rest[1].Name != thread.ThreadUpdated {
			t.Errorf("after the cursor came %+v", rest)
		}
		freed := before - f.spaceInUse()
		// A vacuum keeps dead rows while an older transaction is open, and other tests share the server.
		for end := time.Now().Add(time.Minute); freed < 1<<20 && f.opts.URL != "" && time.Now().Before(end); {
			freed = before - f.spaceInUse()
		}
		if freed < 1<<20 || f.opts.URL == "" && f.db().Int(`PRAGMA freelist_count`) != 0 {
			t.Errorf("%d bytes were freed, or the file was not shrunk", freed)
		}
	})
}

func TestCursorsAreChecked(t *testing.T) {
	dbtest.Each(t, func(t *testing.T) {
		f := open(t)
		id := f.newThread("/w")
		refused(t, errOf(f.ReplayFrom(t.Context(), id, 2, nil)), "outside the log")
		refused(t, errOf(f.ReplayFrom(t.Context(), id, 0, new(4097))), "4096")
		refused(t, errOf(f.Inbox(t.Context(), store.Selection{}, store.Page{Limit: 1, Cursor: "x"})), "cursor")
		if at := must(f.ReplayFrom(t.Context(), id, 0, new(0))); at != 1 {
			t.Errorf("a limit of 0 starts at %d, want the end", at)
		}
	})
}

func TestListsAndWindowsReadPastWhatTheyLeaveOut(t *testing.T) {
	dbtest.Each(t, func(t *testing.T) {
		f := open(t)
		id := f.newThread("/w")
		check(t, f.rename(id, "Needle"))
		for range 5 {
			f.seconds.Add(1)
			f.newThread("/w")
		}
		found := must(f.threads("needle", 1))
		if len(found.Values) != 1 || found.Values[0].ID != id || found.Next != "" {
			t.Errorf("the search found %+v", found)
		}

		claim := f.start(id, "first")
		check(t, f.try(id, func(tx *decide.Tx) error {
			return errOf(tx.StartTurn(id, thread.Prompt{Prompt: "second", Queue: true}, thread.Route{}))
		}))
		f.step(claim, func(step *decide.Step) {
			for range 300 {
				step.Retry("a notice", "")
			}
		})
		f.finish(claim)
		if items := must(f.Snapshot(t.Context(), id, store.Window{Turns: 1})).Items; len(items) != 1 ||
			items[0].Detail != "second" {
			t.Errorf("the newest turn has the items %+v", items)
		}
	})
}

func TestNULSurvivesEverywhere(t *testing.T) {
	dbtest.Each(t, func(t *testing.T) {
		const odd = "a\x00b\uFFFD<&>\U0001F600"
		f := open(t)
		id := f.newThread("/w")
		check(t, f.rename(id, odd))
		claim := f.start(id, odd)
		f.say(claim, odd)
		f.finish(claim)
		check(t, f.reopen())

		s, history := f.snapshot(id), must(f.Transcript(t.Context(), id, 0))
		for _, got := range []string{s.Thread.Title, s.Turns[0].InputSummary, s.Items[0].Detail, s.Items[1].Detail,
			history[1].Blocks[0].Text} {
			if got != odd {
				t.Errorf("read back %q", got)
			}
		}
	})
}
