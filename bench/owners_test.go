package bench_test

import (
	"encoding/json"
	"flag"
	"fmt"
	"math/rand/v2"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/holdfast-runtime/holdfast/internal/testkit/dbtest"
	"github.com/holdfast-runtime/holdfast/internal/testkit/harness"
	"github.com/holdfast-runtime/holdfast/thread"
)

var ownerCount = flag.Int("owners", 10_000, "how many owners BenchmarkOwnersLists has, each with ten threads")

// seedOwners gives each owner ten threads of one turn, the last of which waits for an approval.
func seedOwners(c *harness.Client, workspace string) {
	var made atomic.Int64
	spread(32, *ownerCount*10, func(int) {
		n, random := int(made.Add(1))-1, rand.New(rand.NewPCG(rand.Uint64(), 0))
		id := c.NewThread(fmt.Sprintf(`{"owner":"o%d","workspace":%q,"task_id":"t%[1]d",
			"metadata":{"plan":"pro","team":%[1]d},"messages":[
			{"role":"user","content":[{"type":"text","text":"please %[3]s"}]},
			{"role":"assistant","content":[{"type":"text","text":%q}]}]}`,
			n%*ownerCount, workspace, prose(random, 10), prose(random, 40)))
		if n >= *ownerCount*9 {
			c.Get(harness.TurnPath(c.Start(id, "!ask")) + "?wait=60")
		}
	})
	// The newest thread is indexed last.
	c.NewThread(`{"title":"needle"}`)
	for len(harness.As[[]thread.Summary](c.Get("/v1/threads/summary?search=needle"), http.StatusOK)) == 0 {
		c.T.Log("waiting for the index")
	}
}

// BenchmarkOwnersLists reads what one of many owners has, with that owner's token, and then finds threads by their
// labels, as the operator.
func BenchmarkOwnersLists(b *testing.B) {
	onEach(b, func(b *testing.B, database string) {
		site := newSite(b, database)
		site.Configure("[profiles.default]", "limits = { max_requests_per_minute = 1000000 }")
		p := site.Spawn()
		seedOwners(p.Client, site.Workspace)
		if database != "" {
			dbtest.Exec(b, database, `ANALYZE`) // A short run ends before autovacuum would have.
		}
		var owners []*harness.Client
		for range 100 {
			minted := p.Post("/v1/tokens", fmt.Sprintf(`{"owner":"o%d"}`, rand.IntN(*ownerCount)))
			owners = append(owners, p.With(harness.As[thread.MintedToken](minted, http.StatusCreated).Secret))
		}
		read := func(name, path string, want int, callers ...*harness.Client) {
			b.Run(name, func(b *testing.B) {
				for b.Loop() {
					one := strings.ReplaceAll(path, "N", fmt.Sprint(rand.IntN(*ownerCount)))
					answer := callers[rand.IntN(len(callers))].Get(one)
					if got := len(harness.As[[]json.RawMessage](answer, http.StatusOK)); got != want {
						b.Fatalf("%s has %d entries, not %d", one, got, want)
					}
				}
			})
		}
		read("list", "/v1/threads/summary", 10, owners...)
		read("search", "/v1/threads/summary?search=please", 10, owners...)
		read("inbox", "/v1/inbox", 1, owners...)
		read("rare-label", "/v1/threads?metadata.plan=pro&metadata.team=N", 10, p.Client)
		read("common-label", "/v1/threads?metadata.plan=pro", 50, p.Client)
		read("inbox-by-task", "/v1/inbox?task_id=tN", 1, p.Client)
	})
}
