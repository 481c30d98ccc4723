package bench_test

import (
	"net/http"
	"testing"

	"github.com/holdfast-runtime/holdfast/internal/testkit/harness"
	"github.com/holdfast-runtime/holdfast/thread"
)

// BenchmarkOverview makes the calls of the console's first page, with 10,000 threads that have ended and 50 that
// wait. None has failed, so the list of failures has to look at them all.
func BenchmarkOverview(b *testing.B) {
	const ended, active = 10_000, 50
	onEach(b, func(b *testing.B, database string) {
		p := newSite(b, database).Spawn()
		spread(8, active, func(int) { p.Wait(p.Start(p.NewThread(""), "!ask")) })
		spread(8, ended, func(int) { p.Wait(p.Start(p.NewThread(""), "Go.")) })
		for _, c := range []struct {
			name, query string
			want        int
		}{
			{"active", "latest_turn_status=in_progress&limit=100", active},
			{"ended", "ended_since=2020-01-01&limit=50", 50},
			{"failed", "ended_since=2020-01-01&latest_turn_status=failed", 0},
		} {
			b.Run(c.name, func(b *testing.B) {
				for b.Loop() {
					answer := p.Get("/v1/threads/summary?with_turn=true&" + c.query)
					if got := len(harness.As[[]thread.Summary](answer, http.StatusOK)); got != c.want {
						b.Fatalf("got %d threads, want %d", got, c.want)
					}
				}
			})
		}
	})
}
