package bench_test

import (
	"fmt"
	"net/http"
	"syscall"
	"testing"
	"time"

	"github.com/holdfast-runtime/holdfast/internal/testkit/dbtest"
	"github.com/holdfast-runtime/holdfast/internal/testkit/harness"
	"github.com/holdfast-runtime/holdfast/thread"
)

// fillLedger writes a month of calls, by SQL since a million turns would take an
// hour: 100 to a thread, on four routes, through so many connections.
func fillLedger(db *dbtest.DB, month time.Time, calls, connections int64) {
	for id := range 4 {
		db.Run(`INSERT INTO usage_routes VALUES ($1, $2)`, id,
			[]byte(harness.JSON(thread.CallRoute{Provider: "anthropic", Model: fmt.Sprint("model-", id)})))
	}
	const totals = `route_id, input, output, cached, cache_write, reasoning, replayed, server_tools, cost,
		calls, unknown_calls, turns, priced, unpriced, nonmetered, dropped, reasons`
	db.Run(fmt.Sprintf(`
		WITH RECURSIVE calls(i) AS (SELECT CAST(0 AS BIGINT) UNION ALL SELECT i + 1 FROM calls WHERE i + 1 < %d)
		INSERT INTO usage_calls (at, turn_id, n, root_id, `+totals+`)
		SELECT %d + i * %d, 'turn_' || (1000000000000 + i / 10), i %% 10,
			'thr_' || (1000000000000 + i / 100), i / 100 %% 4,
			900, 300, 20000, 1000, 100, 0, 0, 9300000, 1, 0, 1, 1, 0, 0, 0, 0 FROM calls`,
		calls, month.UnixMilli(), 30*24*time.Hour.Milliseconds()/calls))
	for table, part := range map[string]string{"usage_hours": fmt.Sprint("'c' || (n % ", connections, ")"),
		"usage_thread_hours": "root_id"} {
		db.Run(`INSERT INTO ` + table + ` (hour, part, ` + totals + `) SELECT at / 3600000, ` + part +
			`, route_id, sum(input), sum(output), sum(cached), sum(cache_write),
			sum(reasoning), 0, 0, sum(cost), count(*), 0, count(*), count(*), 0, 0, 0, 0
			FROM usage_calls GROUP BY 1, 2, 3`)
	}
}

// processTime is the CPU time of this process, so without that of PostgreSQL.
func processTime() time.Duration {
	var used syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &used)
	return time.Duration(used.Utime.Nano() + used.Stime.Nano())
}

// BenchmarkUsage asks over HTTP for a month of a million calls, with both ends of
// the range within an hour.
func BenchmarkUsage(b *testing.B) {
	const calls = 1_000_000
	onEach(b, func(b *testing.B, database string) {
		site := newSite(b, database)
		d, connections := site.Serve(), int64(1)
		if database != "" {
			connections = 8
		}
		fillLedger(dbtest.Open(b, site.Data, database), time.Date(2026, 9, 1, 0, 0, 0, 0, time.UTC), calls, connections)
		for _, group := range []thread.UsageGroup{thread.ByDay, thread.ByModel, thread.ByThread} {
			b.Run(string(group), func(b *testing.B) {
				var answer harness.Response
				began := processTime()
				for b.Loop() {
					answer = d.Get("/v1/usage?since=2026-09-01T00:00:00.001Z&until=2026-09-30T23:59:59Z&group_by=" +
						string(group))
				}
				b.ReportMetric(float64((processTime()-began).Milliseconds())/float64(b.N), "cpu-ms/op")
				if got := harness.As[thread.UsageReport](answer, http.StatusOK).Totals.ModelCalls; got != calls-1 {
					b.Fatalf("the report has %d calls, want all but the first", got)
				}
			})
		}
	})
}
