package store_test

import (
	"errors"
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/holdfast-runtime/holdfast/internal/base/lists"
	"github.com/holdfast-runtime/holdfast/internal/decide"
	"github.com/holdfast-runtime/holdfast/internal/store"
	"github.com/holdfast-runtime/holdfast/internal/store/db"
	"github.com/holdfast-runtime/holdfast/internal/store/postgres"
	"github.com/holdfast-runtime/holdfast/internal/store/sqlite"
	"github.com/holdfast-runtime/holdfast/internal/testkit/dbtest"
	"github.com/holdfast-runtime/holdfast/thread"
)

// presume commits a step as a node's run does.
func (f *fixture) presume(node decide.NodeID, claim decide.Claim, commands func(*decide.Step)) (decide.View, error) {
	return store.Update(f.t.Context(), f.Store, store.Target{Thread: claim.Thread, Node: node, Presume: true},
		func(tx *decide.Tx) (decide.View, error) { return tx.Step(claim, commands) })
}

// beside opens the same database again, as another process would.
func (f *fixture) beside() *fixture {
	return open(f.t, func(o *store.Options) { o.Dir, o.URL = f.opts.Dir, f.opts.URL })
}

func saying(text string) func(*decide.Step) {
	return func(step *decide.Step) { step.Say(thread.KindAgentMessage, text) }
}

func TestWriteGoesByWhatAnotherProcessHasWritten(t *testing.T) {
	dbtest.Each(t, func(t *testing.T) {
		f := open(t)
		other, claim := f.beside(), f.start(f.newThread("/w"), "go")
		f.step(claim, func(step *decide.Step) { step.Reply(decide.Reply{Calls: []decide.Call{bash}}) })
		// This logs no event, so nothing but the version tells of it.
		start := func(step *decide.Step) { step.Start(step.View().Calls[0].Seq, false) }
		other.step(claim, start)
		refused(t, errOf(f.presume("", claim, start)), "is already running")

		// Nor does a refusal stand that rests on what this process remembers.
		f.step(claim, func(*decide.Step) {})
		other.step(claim, func(step *decide.Step) {
			step.Finish(step.View().Calls[0].Seq, decide.CallResult{})
			step.Reply(decide.Reply{Calls: []decide.Call{bash}})
		})
		f.step(claim, start)
	})
}

// A batch that one write spoils is rolled back with all that the others have left in memory.
func TestRollbackOutdatesEveryImageOnSQLite(t *testing.T) {
	t.Parallel()
	f := open(t)
	era := func() int64 { return must(db.Commit(t.Context(), f.DB(), sqlite.Era)) }
	first := era()
	f.newThread("/w")
	second := era()
	if f.refuseLate(); first != second || era() == second {
		t.Errorf("the era was %d, then %d after a commit, and %d after a rollback", first, second, era())
	}
}

func TestEndOfATranscriptComesFromMemory(t *testing.T) {
	dbtest.Each(t, func(t *testing.T) {
		f := open(t)
		id := f.newThread("/w")
		// same requires that the last so many messages are known, and that all that is known is right.
		same := func(last int) {
			t.Helper()
			all := must(f.Transcript(t.Context(), id, 0))
			for skip := range all {
				got, known := f.Recent(id, id, skip)
				if diff := cmp.Diff(all[skip:], got); known && diff != "" || !known && skip >= len(all)-last {
					t.Errorf("after %d of %d (-stored +remembered):\n%s", skip, len(all), diff)
				}
			}
		}
		claim := f.start(id, "go")
		same(1)
		f.step(claim, func(step *decide.Step) { step.Say(thread.KindAgentReasoning, "hm") })
		f.say(claim, "let me ", "see")
		f.step(claim, func(s *decide.Step) { s.Reply(decide.Reply{Text: "let me see", Calls: []decide.Call{bash}}) })
		same(1)
		f.step(claim, func(s *decide.Step) { s.Finish(s.View().Calls[0].Seq, decide.CallResult{Output: "ok"}) })
		same(2)
		f.say(claim, "done")
		f.finish(claim)
		f.finish(f.beside().start(id, "elsewhere"))
		f.start(id, "again")
		same(2)
	})
}

// farTurn has a turn that streams, on a database behind a proxy.
func farTurn(t *testing.T) (*fixture, *dbtest.Proxy, decide.Claim) {
	t.Parallel()
	proxy := dbtest.NewProxy(t, dbtest.Postgres(t, ""))
	f := openPostgres(t, proxy.URL)
	claim := f.start(f.newThread("/w"), "go")
	f.say(claim, "a")
	f.say(claim, "b") // The statements are prepared by now.
	return f, proxy, claim
}

func TestPresumedWriteTakesOneRoundTrip(t *testing.T) {
	f, proxy, claim := farTurn(t)
	before := proxy.Flights.Load()
	if f.say(claim, "c"); proxy.Flights.Load()-before != 1 {
		t.Errorf("it took %d round trips", proxy.Flights.Load()-before)
	}
}

func TestPresumedWriteOfADeadNodeIsFenced(t *testing.T) {
	f, _, claim := farTurn(t)
	if _, err := f.presume("node_a", claim, saying("c")); !errors.Is(err, decide.ErrFenced) {
		t.Errorf("got %v", err)
	}
}

// The write is one that changes no tree's version, so only its mark can stop it.
func TestCommitThatArrivesAfterItWasGivenUpDoesNothing(t *testing.T) {
	f, proxy, _ := farTurn(t)
	insert := func(id string) {
		check(t, db.Do(t.Context(), f.DB(), func(tx *db.Tx) {
			tx.Exec(`INSERT INTO addresses (fingerprint) VALUES ($1)`, id)
		}))
	}
	insert("prepared")
	proxy.Detain.Store(new("too late"))
	err := f.DB().(*postgres.DB).Presume(t.Context(), "", db.Write{Committed: func() {}, Run: func(tx *db.Tx) {
		tx.Exec(`INSERT INTO addresses (fingerprint) VALUES ($1)`, "too late")
	}})
	(<-proxy.Detained)()
	if rows := f.db().Int(`SELECT count(*) FROM addresses`); !errors.Is(err, postgres.ErrPresumed) || rows != 1 {
		t.Errorf("the write got %v, and there are %d rows", err, rows)
	}
}

func TestOneWrongPresumptionCostsItsGroupNothing(t *testing.T) {
	f, proxy, first := farTurn(t)
	other, claims := f.beside(), []decide.Claim{first}
	for range 7 {
		claims = append(claims, f.start(f.newThread("/w"), "go"))
	}
	other.say(claims[3], "elsewhere;")
	proxy.Delay.Store(int64(time.Millisecond))
	var group sync.WaitGroup
	for i, claim := range claims {
		group.Go(func() { f.say(claim, fmt.Sprint(i)) })
	}
	group.Wait()
	for i, claim := range claims {
		want := map[int]string{0: "ab", 3: "elsewhere;"}[i] + fmt.Sprint(i)
		if got := f.snapshot(claim.Thread).Items[1].Detail; got != want {
			t.Errorf("thread %d has %q, want %q", i, got, want)
		}
	}
}

func TestRecordOfARunningTurnDoesNotGrowWithItsItems(t *testing.T) {
	dbtest.Each(t, func(t *testing.T) {
		f := open(t)
		id := f.newThread("/w")
		claim, db := f.start(id, "go"), f.db()
		for i := range 12 {
			if i%4 == 3 {
				f.Forget(id)
			}
			f.step(claim, func(step *decide.Step) {
				for range 25 {
					step.Notify("a notice")
				}
			})
		}
		size, running := db.Int(`SELECT length(record) FROM turns`), f.snapshot(id)
		turn := must(f.Turn(t.Context(), id, claim.Turn))
		ids := lists.Map(running.Items, func(item thread.Item) thread.ItemID { return item.ID })
		if size > 2000 || len(ids) != 301 || !cmp.Equal(turn.ItemIDs, ids) {
			t.Errorf("the record has %d bytes, the turn %d items and the thread %d", size, len(turn.ItemIDs),
				len(running.Items))
		}
		f.log(id, 0)
		f.say(claim, "done")
		f.finish(claim)
		if ended := f.snapshot(id); len(ended.Items) != 302 || db.Int(`SELECT count(*) FROM earlier_items`) != 0 {
			t.Errorf("the turn has ended with %d items, or left its earlier ones behind", len(ended.Items))
		}
	})
}

func TestQueuedPresumedWritesShareATransaction(t *testing.T) {
	f, proxy, _ := farTurn(t)
	var claims []decide.Claim
	for range 8 {
		claims = append(claims, f.start(f.newThread("/w"), "go"))
	}
	proxy.Delay.Store(int64(time.Millisecond))
	db := f.db()
	dbtest.Eventually(t, "a shared transaction", func() bool {
		var group sync.WaitGroup
		for _, claim := range claims {
			group.Go(func() { f.say(claim, "a") })
		}
		group.Wait()
		return db.Int(`SELECT count(*) - count(DISTINCT xmin::text) FROM threads`) > 0
	})
}

func TestPresumedWriteWhoseTimeIsWrongIsMadeAgain(t *testing.T) {
	f, proxy, claim := farTurn(t)
	proxy.Delay.Store(int64(1100 * time.Millisecond))
	attempts := 0
	f.step(claim, func(step *decide.Step) {
		if attempts++; attempts > 1 {
			proxy.Delay.Store(0)
		}
		step.Say(thread.KindAgentMessage, "c")
	})
	if text := f.snapshot(claim.Thread).Items[1].Detail; attempts != 2 || text != "abc" {
		t.Errorf("after %d attempts the text is %q", attempts, text)
	}
}
