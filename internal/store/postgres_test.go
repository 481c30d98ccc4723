package store_test

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/holdfast-runtime/holdfast/internal/archive"
	"github.com/holdfast-runtime/holdfast/internal/decide"
	"github.com/holdfast-runtime/holdfast/internal/store"
	"github.com/holdfast-runtime/holdfast/internal/store/cluster"
	"github.com/holdfast-runtime/holdfast/internal/store/logins"
	"github.com/holdfast-runtime/holdfast/internal/store/postgres"
	"github.com/holdfast-runtime/holdfast/internal/testkit/dbtest"
	"github.com/holdfast-runtime/holdfast/internal/testkit/replay"
	"github.com/holdfast-runtime/holdfast/thread"
)

func openPostgres(t *testing.T, database string, adjust ...func(*store.Options)) *fixture {
	return open(t, append(adjust, func(o *store.Options) { o.URL = database })...)
}

func TestBadDatabaseStopsTheStartWithoutShowingThePassword(t *testing.T) {
	t.Parallel()
	const password = "hunter2-hunter2"
	good := dbtest.Postgres(t, `ENCODING 'LATIN1' LOCALE 'C' TEMPLATE template0`)
	edit := func(change func(*url.URL)) string { return dbtest.Edit(t, good, change) }
	for database, cause := range map[string]string{
		"mysql://u:" + password + "@127.0.0.1/db":                                  "must have the form postgres://",
		"postgres://u:" + password + "@127.0.0.1:port/db":                          "is not valid",
		"postgres://u:1/" + password + "@127.0.0.1/db":                             "percent-encode",
		"postgres://u:" + password + "%zz@127.0.0.1/db":                            "is not valid",
		edit(func(u *url.URL) { u.User = url.UserPassword("holdfast", password) }): "password authentication failed",
		edit(func(u *url.URL) { u.Path = "/nowhere" }):                             `"nowhere" does not exist`,
		good: "must be UTF-8",
	} {
		_, err := store.Open(t.Context(), store.Options{URL: database})
		if refused(t, err, cause); strings.Contains(err.Error(), password) ||
			strings.Contains(err.Error(), dbtest.Password) {
			t.Errorf("the error shows the password: %v", err)
		}
	}
}

func TestLostCommitReplyIsResolvedAndNothingHappensTwice(t *testing.T) {
	t.Parallel()
	proxy, published := dbtest.NewProxy(t, dbtest.Postgres(t, "")), 0
	f := openPostgres(t, proxy.URL, func(o *store.Options) {
		o.OnCommit = func(changes decide.Changes) { published += len(changes.Events) }
	})
	id := f.newThread("/w")
	claim := f.start(id, "go")

	proxy.LoseReply.Store(new("only once"))
	f.say(claim, "only once")
	s := f.snapshot(id)
	if proxy.Lost.Load() != 1 || s.Items[1].Detail != "only once" || published != int(s.LatestSeq) {
		t.Errorf("%d replies lost; the text is %q; %d of %d events published", proxy.Lost.Load(), s.Items[1].Detail,
			published, s.LatestSeq)
	}
}

func TestCommitThatNeverArrivedIsMadeAgain(t *testing.T) {
	t.Parallel()
	proxy := dbtest.NewProxy(t, dbtest.Postgres(t, ""))
	f := openPostgres(t, proxy.URL)
	id, attempts := f.newThread("/w"), 0
	check(t, f.try(id, func(tx *decide.Tx) error {
		if attempts++; attempts == 1 {
			proxy.SetDown(false)
		}
		return errOf(tx.UpdateThread(id, thread.Patch{Title: new("new")}))
	}))
	if s := f.snapshot(id); attempts != 2 || s.Thread.Title != "new" || s.LatestSeq != 2 {
		t.Errorf("after %d attempts the thread is %q at %d", attempts, s.Thread.Title, s.LatestSeq)
	}
}

func TestDeadlockIsRiddenOut(t *testing.T) {
	t.Parallel()
	f := openPostgres(t, dbtest.Postgres(t, ""))
	id := f.newThread("/w")
	rival := must(f.db().Begin())
	must(rival.Exec(`SET LOCAL deadlock_timeout = '1h'; LOCK TABLE events IN EXCLUSIVE MODE`))
	var group sync.WaitGroup
	attempts := 0
	check(t, f.try(id, func(tx *decide.Tx) error {
		// The write now holds the thread and wants the events, and the rival the reverse.
		if attempts++; attempts == 1 {
			group.Go(func() {
				must(rival.Exec(`SELECT 1 FROM threads FOR UPDATE`))
				_ = rival.Rollback()
			})
		}
		return errOf(tx.UpdateThread(id, thread.Patch{Title: new("new")}))
	}))
	group.Wait()
	// A retry that is quicker than the rival meets the same deadlock again.
	if last := f.snapshot(id).LatestSeq; attempts < 2 || last != 2 {
		t.Errorf("after %d attempts the log ends at %d", attempts, last)
	}
}

func TestFullPoolIsBusyButTheHeartbeatGoesOn(t *testing.T) {
	t.Parallel()
	f := openPostgres(t, dbtest.Postgres(t, ""), func(o *store.Options) { o.LockWait = 300 * time.Millisecond })
	nodes := f.cluster()
	must(nodes.Join(t.Context(), "node_a", ""))
	var ids []thread.ID
	for range 9 {
		ids = append(ids, f.newThread("/w"))
	}
	var inside, group sync.WaitGroup
	release := make(chan struct{})
	for _, id := range ids[1:] {
		inside.Add(1)
		group.Go(func() {
			_ = f.try(id, func(*decide.Tx) error {
				inside.Done()
				<-release
				return nil
			})
		})
	}
	inside.Wait()
	busy, beat := f.rename(ids[0], "x"), nodes.Heartbeat(t.Context(), "node_a")
	close(release)
	group.Wait()
	if thread.CodeOf(busy) != thread.CodeBusy || beat != nil {
		t.Errorf("the write got %v, and the heartbeat %v", busy, beat)
	}
	check(t, f.rename(ids[0], "x"))
}

func TestFrozenTransactionLosesItsLock(t *testing.T) {
	t.Parallel()
	database := dbtest.Postgres(t, "")
	frozen, other := openPostgres(t, database, func(o *store.Options) {
		o.LeaseTTL = time.Second
	}), openPostgres(t, database)
	id := other.newThread("/w")
	var meanwhile error
	gaveUp := errors.New("second attempt")
	attempts := 0
	err := frozen.try(id, func(tx *decide.Tx) error {
		if attempts++; attempts > 1 {
			return gaveUp
		}
		meanwhile = other.rename(id, "taken over")
		return errOf(tx.UpdateThread(id, thread.Patch{Title: new("stale")}))
	})
	if title := other.snapshot(id).Thread.Title; meanwhile != nil || !errors.Is(err, gaveUp) || title != "taken over" {
		t.Errorf("the other node got %v, the frozen one %v, and the title is %q", meanwhile, err, title)
	}
}

func TestDeadNodeCanNeitherWriteNorComeBack(t *testing.T) {
	t.Parallel()
	f, ctx := openPostgres(t, dbtest.Postgres(t, "")), t.Context()
	nodes := f.cluster()
	if !must(nodes.Join(ctx, "node_a", "")) || must(nodes.Join(ctx, "node_b", "node_before_b")) {
		t.Error("only the first node is alone")
	}
	id := f.newThread("/w")
	f.start(id, "go")
	check(t, nodes.Reap(ctx))
	if orphans := must(f.Orphans(ctx, "")); len(orphans.Trees) != 0 {
		t.Fatalf("a live node's work counts as orphaned: %v", orphans)
	}

	f.db().Run(`UPDATE nodes SET expires_at = 0 WHERE id = 'node_a'`)
	check(t, nodes.Reap(ctx))
	want := store.Orphans{Dead: []decide.NodeID{"node_a"}, Trees: []thread.ID{id}}
	_, write := store.Update(ctx, f.Store, store.Target{Thread: id, Node: "node_a"}, func(*decide.Tx) (bool, error) {
		return true, nil
	})
	if got, beat := must(f.Orphans(ctx, "")), nodes.Heartbeat(ctx, "node_a"); !cmp.Equal(got, want) ||
		!errors.Is(write, decide.ErrFenced) || !errors.Is(beat, decide.ErrFenced) {
		t.Errorf("orphans %v; its write got %v, and its heartbeat %v", got, write, beat)
	}
	check(t, nodes.Heartbeat(ctx, "node_b"))
}

func TestFeedSkipsNoEventThatCommittedLate(t *testing.T) {
	t.Parallel()
	f := openPostgres(t, dbtest.Postgres(t, ""))
	slow, fast, db := f.newThread("/w"), f.newThread("/w"), f.db()
	// The slow write logs its event, and then waits for this rival's idempotency key.
	rival, late := must(db.Begin()), make(chan error)
	must(rival.Exec(`INSERT INTO idempotency_keys VALUES ('k', '', 0, '')`))
	go func() {
		late <- errOf(store.Update(t.Context(), f.Store, store.Target{Thread: slow, Key: store.Key{Name: "k"}},
			func(tx *decide.Tx) (thread.Thread, error) {
				return tx.UpdateThread(slow, thread.Patch{Title: new("late")})
			}))
	}()
	dbtest.SpinUntil(db.HasWaiter)
	check(t, f.rename(fast, "overtakes"))
	seen := must(f.AllEvents(t.Context(), store.Selection{}, 0))
	check(t, errors.Join(rival.Rollback(), <-late))

	rest := must(f.AllEvents(t.Context(), store.Selection{}, seen[len(seen)-1].Position))
	if len(seen) != 3 || len(rest) != 1 || rest[0].ThreadID != slow || rest[0].Seq != 2 {
		t.Errorf("saw %d events, and then %+v", len(seen), rest)
	}
}

func TestMoveTakesTheWholeStoreOrNothing(t *testing.T) {
	t.Parallel()
	from, database := open(t), dbtest.Postgres(t, "")
	parked, answered, talked := from.park("/w"), from.park("/w"), from.newThread("/w")
	check(t, from.complete(must(from.lease(answered.ThreadID, from.prepare(answered), "node_a"))))
	for i := range 3 {
		claim := from.start(talked, fmt.Sprint("a\x00", i))
		from.say(claim, "one ", "two")
		from.finish(claim)
	}
	to := openPostgres(t, database)
	move := func() (store.Moved, error) {
		return store.Move(t.Context(), from.opts.Dir, database, func(store.Moved) {})
	}

	db := to.db()
	db.Run(`CREATE FUNCTION garble() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN NEW.n = NEW.n + 1; RETURN NEW; END';
		CREATE TRIGGER garble BEFORE INSERT ON outbox FOR EACH ROW EXECUTE FUNCTION garble()`)
	if refused(t, errOf(move()), "read back differently"); db.Int(`SELECT count(*) FROM threads`) != 0 {
		t.Fatal("a failed move left threads behind")
	}
	db.Run(`DROP TRIGGER garble ON outbox`)
	if moved := must(move()); moved.Threads != 3 || moved.Verified != moved.Rows {
		t.Errorf("moved %+v", moved)
	}
	refused(t, errOf(move()), "must be empty")

	for _, id := range []thread.ID{parked.ThreadID, answered.ThreadID, talked} {
		if diff := cmp.Diff(from.snapshot(id), to.snapshot(id), replay.Public) +
			cmp.Diff(from.log(id, 0), to.log(id, 0)) +
			cmp.Diff(must(from.Transcript(t.Context(), id, 0)), must(to.Transcript(t.Context(), id, 0))); diff != "" {
			t.Error(diff)
		}
	}
	check(t, to.complete(must(to.lease(parked.ThreadID, to.prepare(parked), "node_a"))))
}

func TestMoveWhoseCommitIsInDoubtSaysSo(t *testing.T) {
	t.Parallel()
	from, proxy := open(t), dbtest.NewProxy(t, dbtest.Postgres(t, ""))
	from.newThread("/w")
	ctx, giveUp := context.WithCancel(t.Context())
	defer giveUp()
	refused(t, errOf(store.Move(ctx, from.opts.Dir, proxy.URL, func(m store.Moved) {
		if m.Verified == m.Rows {
			proxy.LoseReply.Store(new("setval"))
			giveUp()
		}
	})), "empty that database and move again")
}

func TestMoveKnowsEveryTable(t *testing.T) {
	t.Parallel()
	var names string
	check(t, open(t).db().QueryRow(`SELECT group_concat(name, ' ' ORDER BY name) FROM sqlite_schema
		WHERE type = 'table' AND name NOT LIKE 'search%'
		AND name NOT IN ('format_versions', 'sqlite_sequence', 'erasures')`,
	).Scan(&names))
	if diff := cmp.Diff(strings.Fields(names), slices.Sorted(slices.Values(store.Copied))); diff != "" {
		t.Errorf("(-schema +moved):\n%s", diff)
	}
}

// Even a write that reads nothing takes two: the server must have its mark before its COMMIT leaves.
func TestAWriteTakesTwoRoundTrips(t *testing.T) {
	t.Parallel()
	proxy := dbtest.NewProxy(t, dbtest.Postgres(t, ""))
	f := openPostgres(t, proxy.URL)
	id := f.newThread("/w")
	for name, write := range map[string]func() error{
		"a command":   func() error { return f.rename(id, store.NewID()) },
		"a statement": func() error { return logins.New(f.Store).Revoke(t.Context(), thread.Actor{}, "") },
	} {
		check(t, write()) // This prepares its statements.
		before := proxy.Flights.Load()
		if check(t, write()); proxy.Flights.Load()-before != 2 {
			t.Errorf("%s took %d round trips", name, proxy.Flights.Load()-before)
		}
	}
}

// cuttingSink drops the database's connections at its first record.
type cuttingSink struct {
	archive.Sink
	proxy   *dbtest.Proxy
	records int
}

func (s *cuttingSink) Write(archive.Record) error {
	if s.records++; s.records == 1 {
		s.proxy.SetDown(false)
	}
	return nil
}

func TestExportThatLosesItsConnectionRepeatsNoRecord(t *testing.T) {
	t.Parallel()
	sink := &cuttingSink{proxy: dbtest.NewProxy(t, dbtest.Postgres(t, ""))}
	f := openPostgres(t, sink.proxy.URL)
	id := f.newThread("/w")
	f.snapshot(id) // Only a connection that was already open earns a second try.
	if err := f.Export(t.Context(), id, thread.ExportOptions{}, sink); !store.Transient(err) || sink.records != 1 {
		t.Errorf("the export wrote %d records and got %v", sink.records, err)
	}
}

// The second finds the tables made while it waited. To make them again would lock out the node that is running.
func TestMigrationThatWaitedRepeatsNothing(t *testing.T) {
	t.Parallel()
	database := dbtest.Postgres(t, "")
	db := dbtest.Open(t, "", database)
	rival := must(db.Begin())
	must(rival.Exec(`SELECT pg_advisory_xact_lock($1)`, postgres.PlacementLock-1))
	var group sync.WaitGroup
	for range 2 {
		group.Go(func() { must(store.Open(t.Context(), store.Options{URL: database})).Close() })
	}
	dbtest.Eventually(t, "two waits", func() bool {
		return db.Int(`SELECT count(*) FROM pg_stat_activity
			WHERE datname = current_database() AND wait_event = 'advisory'`) == 2
	})
	check(t, rival.Rollback())
	group.Wait()
	if n := db.Int(`SELECT count(*) FROM format_versions WHERE version_id = 1`); n != 1 {
		t.Errorf("the migration ran %d times", n)
	}
}

func TestHintOfManyLongIDsArrives(t *testing.T) {
	t.Parallel()
	f := openPostgres(t, dbtest.Postgres(t, ""))
	var heard atomic.Int64
	from, to := f.cluster(), cluster.Start(openPostgres(t, f.opts.URL).Store, func(hint cluster.Hint) bool {
		return heard.Add(int64(len(hint.Threads))) > 0
	})
	defer to.Close()
	dbtest.Eventually(t, "both to listen", func() bool { return from.Listening() && to.Listening() })
	for i := range 200 {
		from.Announce(cluster.Hint{Threads: []thread.ID{thread.ID(fmt.Sprintf("%0128d", i))}})
	}
	dbtest.Eventually(t, "every thread", func() bool { return heard.Load() == 200 })
}
