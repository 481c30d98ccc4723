package bench_test

import (
	"bytes"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/holdfast-runtime/holdfast/internal/model/scripted"
	"github.com/holdfast-runtime/holdfast/internal/testkit/dbtest"
	"github.com/holdfast-runtime/holdfast/internal/testkit/harness"
	"github.com/holdfast-runtime/holdfast/thread"
)

// turnSteps is how many a long turn has.
const turnSteps = 100

// newWorkSite has a model that answers "!steps" with a long turn. In each step it says a few words, and then
// writes a file or reads it back.
func newWorkSite(tb testing.TB, database string) *harness.Site {
	site := harness.NewSite(tb, nil)
	model := must(scripted.Start(func(request *scripted.Request) scripted.Reply {
		reply, step := obey(request), bytes.Count(request.Body, []byte(`"tool_call_id"`))
		if step < turnSteps && bytes.Contains(request.Body, []byte("!steps")) {
			call := scripted.Use("write", fmt.Sprintf(`{"path":"%d.txt","content":"%d"}`, step/2, step))
			if step%2 == 1 {
				call = scripted.Use("read", fmt.Sprintf(`{"path":"%d.txt"}`, step/2))
			}
			reply.Calls = call.Calls
		}
		return reply
	}))
	tb.Cleanup(model.Close)
	site.Model, site.Database = model, database
	site.Configure()
	return site
}

func longTurn(c *harness.Client) {
	settings := fmt.Sprintf(`{"permission_posture":"full_access","workspace":%q}`, c.T.TempDir())
	c.Ends(c.Start(c.NewThread(settings), "!steps"), thread.Completed)
}

func pacedTurn(c *harness.Client) { c.Ends(c.Start(c.NewThread(""), "!paced"), thread.Completed) }

// tripsOf counts a node's round trips during some work. Those of its polls and hints are among them.
func tripsOf(proxy *dbtest.Proxy, work func()) int64 {
	before := proxy.Flights.Load()
	work()
	return proxy.Flights.Load() - before
}

func TestShortTurnTakesSixRoundTrips(t *testing.T) {
	proxy := dbtest.NewProxy(t, dbtest.Postgres(t, ""))
	d := newWorkSite(t, proxy.URL).Serve()
	id := d.NewThread("")
	// A connection's first use of a statement takes one more, and a poll may fall into any turn.
	var counts []int64
	for len(counts) == 0 || slices.Min(counts) > 6 {
		if counts = append(counts, tripsOf(proxy, func() { timeTurn(d.Client, id) })); len(counts) == 200 {
			t.Fatalf("the turns took %v round trips", counts)
		}
	}
}

// BenchmarkAcrossZones times short turns with 2 ms added to each round trip to PostgreSQL, and without.
func BenchmarkAcrossZones(b *testing.B) {
	const delay = 2 * time.Millisecond
	proxy := dbtest.NewProxy(b, dbtest.NewServer(b).URL)
	d := newWorkSite(b, proxy.URL).Spawn()
	var near, far []time.Duration
	var trips []int64
	var id thread.ID
	for i := 0; b.Loop(); i++ {
		if proxy.Delay.Store(0); i%10 == 0 {
			id = d.NewThread("")
		}
		near = append(near, timeTurn(d.Client, id))
		proxy.Delay.Store(int64(delay))
		trips = append(trips, tripsOf(proxy, func() { far = append(far, timeTurn(d.Client, id)) }))
	}
	slices.Sort(trips)
	b.ReportMetric(percentile(near, 50), "near-ms")
	b.ReportMetric(percentile(far, 50), "far-ms")
	b.ReportMetric(float64(trips[0]), "least-trips")
	b.ReportMetric(float64(trips[len(trips)/2]), "median-trips")
}

// spent is what a daemon and its database have used.
type spent struct {
	daemon, server time.Duration
	trips, wal     int64
}

// meter returns a function that reads what has been spent. Without a proxy the database is SQLite.
func meter(b *testing.B, d *harness.Process, database string, proxy *dbtest.Proxy) func() spent {
	return func() (now spent) {
		if now.daemon = processorTime([]int64{int64(d.PID())}); proxy == nil {
			return now
		}
		server := dbtest.Open(b, "", database)
		now.server, now.trips = processorTime(processesOf(server, "TRUE")), proxy.Flights.Load()
		now.wal = server.Int(`SELECT (pg_current_wal_insert_lsn() - '0/0')::bigint`)
		return now
	}
}

// processesOf lists those of a PostgreSQL server that meet a condition.
func processesOf(server *dbtest.DB, condition string) (pids []int64) {
	for pid := int64(0); ; pids = append(pids, pid) {
		pid = server.Int(`SELECT coalesce(min(pid), 0) FROM pg_stat_activity WHERE pid > $1 AND `+condition, pid)
		if pid == 0 {
			return pids
		}
	}
}

// BenchmarkSpent reports what a short turn, an owner's, a step of a long turn and a fragment cost among 8 callers.
// That includes their share of making threads, of polls and of indexing them for search.
func BenchmarkSpent(b *testing.B) {
	const callers, threadTurns = 8, 10
	shortTurns := func(c *harness.Client) {
		id := c.NewThread("")
		for range threadTurns {
			timeTurn(c, id)
		}
	}
	for _, load := range []struct {
		name  string
		units int
		owned bool
		work  func(*harness.Client)
	}{
		{"turn", threadTurns, false, shortTurns}, {"owned", threadTurns, true, shortTurns},
		{"step", turnSteps, false, longTurn}, {"fragment", pacedFragments, false, pacedTurn},
	} {
		b.Run(load.name, func(b *testing.B) {
			onEach(b, func(b *testing.B, database string) {
				site, proxy := newWorkSite(b, ""), (*dbtest.Proxy)(nil)
				if site.Configure(metered); database != "" {
					proxy = dbtest.NewProxy(b, database)
					site.Database = proxy.URL
				}
				d := site.Spawn()
				clients := slices.Repeat([]*harness.Client{d.Client}, callers)
				for i := 0; i < callers && load.owned; i++ {
					clients[i] = customer(d.Client, fmt.Sprint("owner", i))
				}
				run := func(rounds int) {
					spread(callers, rounds, func(caller int) { load.work(clients[caller]) })
					awaitIndex(b, site.Data, database)
				}
				read, rounds := meter(b, d, database, proxy), (b.N+load.units-1)/load.units
				if b.N > 1 {
					run(callers) // Each connection prepares its statements.
					before := read()
					run(rounds)
					read().report(b, before, float64(rounds*load.units))
				}
			})
		})
	}
}

func awaitIndex(b *testing.B, dir, database string) {
	db := dbtest.Open(b, dir, database)
	for db.Int(`SELECT count(*) FROM threads WHERE search_mark > 0`) > 0 {
		time.Sleep(200 * time.Millisecond)
	}
}

func (s spent) report(b *testing.B, before spent, units float64) {
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(1000*(s.daemon-before.daemon).Seconds()/units, "daemon-ms")
	if s.trips > 0 {
		b.ReportMetric(1000*(s.server-before.server).Seconds()/units, "postgres-ms")
		b.ReportMetric(float64(s.trips-before.trips)/units, "trips")
		b.ReportMetric(float64(s.wal-before.wal)/units, "WAL-B")
	}
}
