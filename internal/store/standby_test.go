package store_test

import (
	"context"
	"net/url"
	"sync/atomic"
	"testing"
	"time"

	"github.com/holdfast-runtime/holdfast/internal/decide"
	"github.com/holdfast-runtime/holdfast/internal/store"
	"github.com/holdfast-runtime/holdfast/internal/testkit/dbtest"
	"github.com/holdfast-runtime/holdfast/thread"
)

// A commit whose wait is cut short is visible on the primary, and so is every commit
// that was waiting when the primary crashed.
func TestNothingIsShownThatTheStandbyLacks(t *testing.T) {
	t.Parallel()
	// These settings would skip the wait, and hide the warning that it was cut.
	primary := dbtest.NewServer(t, "fsync=off", "synchronous_standby_names=standby", "synchronous_commit=local",
		"client_min_messages=error")
	standby := primary.Standby(t)
	both := dbtest.Edit(t, primary.URL, func(u *url.URL) { u.Host += "," + must(url.Parse(standby.URL)).Host })
	var published atomic.Int64
	node := func() *fixture {
		return openPostgres(t, both, func(o *store.Options) {
			o.LockWait = 300 * time.Millisecond
			o.OnCommit = func(changes decide.Changes) { published.Add(int64(len(changes.Events))) }
		})
	}
	f, other, db := node(), node(), dbtest.Open(t, "", primary.URL)
	id, key := f.newThread("/w"), store.Key{Name: "k"}
	rename := func(f *fixture) error {
		return errOf(store.Update(t.Context(), f.Store, store.Target{Thread: id, Key: key},
			func(tx *decide.Tx) (thread.Thread, error) {
				return tx.UpdateThread(id, thread.Patch{Title: new("lost")})
			}))
	}
	// cut makes a call while someone cancels every wait for the standby.
	cut := func(call func() error) error {
		done := make(chan error, 1)
		go func() { done <- call() }()
		dbtest.Eventually(t, "an answer", func() bool { return db.CutWaits() >= 0 && len(done) > 0 })
		return <-done
	}
	ctx := t.Context()
	views := map[string]func() error{
		"a snapshot":    func() error { return errOf(other.Snapshot(ctx, id, store.Window{})) },
		"a list":        func() error { return errOf(f.threads("", 9)) },
		"a stream":      func() error { return errOf(other.Events(ctx, id, 0)) },
		"the feed":      func() error { return errOf(other.AllEvents(ctx, store.Selection{}, 0)) },
		"a backup":      func() error { return other.Backup(ctx, unopened(t).opts.Dir) },
		"a repeat":      func() error { return rename(other) },
		"a kept answer": func() error { return recall(ctx, other, key) },
		"a refusal": func() error {
			return other.try(id, func(tx *decide.Tx) error { return tx.DeleteThread("thr_none") })
		},
	}

	f.refuseLate() // Its commit, which vouches for what it saw, must not keep what it wrote.
	standby.Crash()
	refused(t, cut(func() error { return rename(f) }), "may have taken effect")
	if db.Int(`SELECT count(*) FROM idempotency_keys`) != 1 {
		t.Fatal("the primary does not show the commit")
	}
	for name, view := range views {
		if err := cut(view); !store.Transient(err) {
			t.Errorf("%s got %v", name, err)
		}
	}
	primary.Crash()
	primary.Start(t)
	if err := views["a snapshot"](); !store.Transient(err) {
		t.Errorf("after the primary's restart a snapshot got %v", err)
	}

	primary.Crash()
	standby.Start(t)
	refused(t, views["a snapshot"](), "read-only")
	standby.Promote(t)
	if title := other.snapshot(id).Thread.Title; title != "" || published.Load() != 1 {
		t.Fatalf("the standby has the title %q, and %d events were published", title, published.Load())
	}
	check(t, rename(f))
	if title := other.snapshot(id).Thread.Title; title != "lost" {
		t.Errorf("after the retry the title is %q", title)
	}
}

func recall(ctx context.Context, f *fixture, key store.Key) error {
	_, _, err := store.Recall[thread.Thread](ctx, f.Store, key)
	return err
}

// A session keeps the setting that it began with, as it keeps the server that it reached.
func TestConnectionThatWasOnceReadOnlyIsDropped(t *testing.T) {
	t.Parallel()
	database := dbtest.Postgres(t, "")
	proxy, name := dbtest.NewProxy(t, database), must(url.Parse(database)).Path[1:]
	f := openPostgres(t, proxy.URL+"&target_session_attrs=any")
	id := f.newThread("/w")
	dbtest.Exec(t, database, `ALTER DATABASE `+name+` SET default_transaction_read_only = on`)
	proxy.SetDown(false)
	refused(t, f.rename(id, "refused"), "read-only")
	refused(t, errOf(store.Open(t.Context(), store.Options{URL: database})), "it is read-only")
	dbtest.Exec(t, database, `BEGIN READ WRITE; ALTER DATABASE `+name+` RESET default_transaction_read_only; COMMIT`)
	check(t, f.rename(id, "accepted"))
}

func TestTheFeedEndsAfterAllThatIsCommitted(t *testing.T) {
	dbtest.Each(t, func(t *testing.T) {
		f := open(t)
		id := f.newThread("/w")
		if f.opts.URL != "" {
			// This is more than one transaction gives positions to.
			f.db().Run(`INSERT INTO events
			SELECT 'thr_old', n, name, turn_seq, item_seq, at, -nextval('event_arrivals'), data
				FROM events, generate_series(1, $1::int) AS n`, 17*store.ReplayBatch)
		}
		end := must(f.LastPosition(t.Context()))
		check(t, f.rename(id, "live"))
		live := must(f.AllEvents(t.Context(), store.Selection{}, end))
		if len(live) != 1 || live[0].Name != thread.ThreadUpdated {
			t.Errorf("%d events came after the end, want the new one", len(live))
		}
	})
}
