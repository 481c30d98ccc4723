package bench_test

import (
	"net/http"
	"testing"
	"time"

	"github.com/holdfast-runtime/holdfast/internal/testkit/harness"
	"github.com/holdfast-runtime/holdfast/thread"
)

// metered has every limit, and none that a benchmark reaches but that on running turns.
const metered = `[profiles.default]
limits = { max_cost_usd = 1000, max_tokens = 1000000000, max_requests_per_minute = 1000000 }`

func customer(d *harness.Client, owner string) *harness.Client {
	minted := d.Post("/v1/tokens", `{"owner":"`+owner+`"}`)
	return d.With(harness.As[thread.MintedToken](minted, http.StatusCreated).Secret)
}

// timeTurn returns how long a short turn takes from its request to its end.
func timeTurn(c *harness.Client, id thread.ID) time.Duration {
	began := time.Now()
	c.Ends(c.Start(id, "a short prompt"), thread.Completed)
	return time.Since(began)
}

// BenchmarkLimitedTurn alternates between turns with the same tools: of no owner, of an owner as the operator starts
// them, and of that owner by its token.
func BenchmarkLimitedTurn(b *testing.B) {
	onEach(b, func(b *testing.B, database string) {
		site := newSite(b, database)
		site.Configure(metered)
		d := site.Spawn()
		alice := customer(d.Client, "alice")
		var plain, owned, limited []time.Duration
		var own, forHer, hers thread.ID
		for i := 0; b.Loop(); i++ {
			if i%10 == 0 {
				own, forHer, hers = d.NewThread(`{"tools":[]}`), alice.NewThread(""), alice.NewThread("")
			}
			plain, limited = append(plain, timeTurn(d.Client, own)), append(limited, timeTurn(alice, hers))
			owned = append(owned, timeTurn(d.Client, forHer))
		}
		b.ReportMetric(percentile(plain, 50), "operator-ms")
		b.ReportMetric(percentile(limited, 50), "owner-ms")
		b.ReportMetric(100*(percentile(limited, 50)/percentile(owned, 50)-1), "token-%")
		b.ReportMetric(100*(percentile(limited, 50)/percentile(plain, 50)-1), "token-and-limits-%")
	})
}

// BenchmarkBesideABacklog times one owner's turns before and after another has 1,000 waiting, on a node
// that those would fill many times over.
func BenchmarkBesideABacklog(b *testing.B) {
	onEach(b, func(b *testing.B, database string) {
		site := newSite(b, database)
		site.Configure("max_running_turns = 32", metered)
		d := site.Spawn()
		alice, bob := customer(d.Client, "alice"), customer(d.Client, "bob")
		median := func() float64 {
			var took []time.Duration
			for range max(b.N, 50) {
				took = append(took, timeTurn(bob, bob.NewThread("")))
			}
			return percentile(took, 50)
		}
		usual := median()
		spread(8, 1016, func(int) { alice.Start(alice.NewThread(""), "!hang") })
		beside := median()
		standing := harness.As[thread.OwnerStanding](alice.Get("/v1/owners/me"), http.StatusOK)
		b.ReportMetric(float64(standing.WaitingTurns), "waiting")
		b.ReportMetric(usual, "usual-ms")
		b.ReportMetric(beside/usual, "times-usual")
	})
}
