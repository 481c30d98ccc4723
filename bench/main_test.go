// Package bench_test measures holdfast. docs/performance.md has the results and
// the command for each.
package bench_test

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/holdfast-runtime/holdfast/internal/model/scripted"
	"github.com/holdfast-runtime/holdfast/internal/testkit/browser"
	"github.com/holdfast-runtime/holdfast/internal/testkit/dbtest"
	"github.com/holdfast-runtime/holdfast/internal/testkit/harness"
)

func TestMain(m *testing.M) {
	defer browser.Stop()
	harness.Main(m)
}

// onEach runs a benchmark on SQLite, and on a PostgreSQL that syncs its commits.
func onEach(b *testing.B, run func(b *testing.B, database string)) {
	b.Run("sqlite", func(b *testing.B) { run(b, "") })
	b.Run("postgresql", func(b *testing.B) { run(b, dbtest.NewServer(b).URL) })
}

// newSite has a model that costs almost nothing. It obeys a word in the request:
// "!ask" makes a write, "!fan" spawns 32 children, "!hang" never ends, "!paced"
// sends timestamps, "!long" sends 1 MB, and anything else gets 20 fragments.
func newSite(b *testing.B, database string) *harness.Site {
	site := harness.NewSite(b, nil)
	model := must(scripted.Start(obey))
	b.Cleanup(model.Close)
	site.Model, site.Database = model, database
	site.Configure()
	return site
}

const pacedFragments = 100

// together holds the paced replies that also say "!together", until all that it counts have been asked for.
var together sync.WaitGroup

func obey(request *scripted.Request) scripted.Reply {
	reply := scripted.Reply{Usage: &scripted.Usage{Input: 10, Output: 10}}
	switch has := func(word string) bool { return bytes.Contains(request.Body, []byte(word)) }; {
	case has("!ask"):
		reply.Calls = scripted.Use("write", `{"path":"a.txt","content":"a"}`).Calls
	case has("!fan"):
		reply.Calls = slices.Repeat(scripted.Use("spawn_agent", `{"prompt":"!hang"}`).Calls, 32)
	case has("!hang"):
		reply.Text, reply.Pause = []string{"working."}, func(ctx context.Context) { <-ctx.Done() }
	case has("!paced"):
		tick := time.Tick(30 * time.Millisecond)
		if has("!together") {
			together.Done()
			together.Wait()
			<-tick // The one that came meanwhile would put all streams in step.
		}
		reply.Text, reply.Pace = make([]string, pacedFragments), func(context.Context, string) string {
			<-tick
			return fmt.Sprintf("%d;", time.Now().UnixNano())
		}
	case has("!long"):
		reply.Text = slices.Repeat([]string{strings.Repeat("word ", 200)}, 1000)
	default:
		for i := range 20 {
			reply.Text = append(reply.Text, fmt.Sprintf("w%03d;", i))
		}
	}
	return reply
}

// spread has some callers share total calls, and returns the calls a second.
func spread(callers, total int, call func(caller int)) float64 {
	var next atomic.Int64
	var group sync.WaitGroup
	began := time.Now()
	for caller := range callers {
		group.Go(func() {
			for next.Add(1) <= int64(total) {
				call(caller)
			}
		})
	}
	group.Wait()
	return float64(total) / time.Since(began).Seconds()
}

func percentile(samples []time.Duration, p int) float64 {
	slices.Sort(samples)
	return samples[(len(samples)-1)*p/100].Seconds() * 1000
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}
