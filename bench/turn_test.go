package bench_test

import (
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/holdfast-runtime/holdfast/internal/testkit/dbtest"
	"github.com/holdfast-runtime/holdfast/internal/testkit/harness"
	"github.com/holdfast-runtime/holdfast/thread"
)

// turns runs short turns on real daemons over HTTP, and reports the rate and
// the growth of the database. Each caller moves to a new thread every 10 turns.
func turns(b *testing.B, database string, nodes, callers int) {
	site := newSite(b, database)
	daemons := []*harness.Process{site.Spawn()}
	for len(daemons) < nodes {
		daemons = append(daemons, site.Another().Spawn())
	}
	threads, taken, before := make([]thread.ID, callers), make([]int, callers), sizeOnDisk(b, site.Data, database)
	b.ResetTimer()
	rate := spread(callers, b.N, func(caller int) {
		d := daemons[caller%nodes]
		if taken[caller]++; taken[caller]%10 == 1 {
			threads[caller] = d.NewThread("")
		}
		d.Ends(d.Start(threads[caller], "a short prompt"), thread.Completed)
	})
	b.StopTimer()
	b.ReportMetric(rate, "turns/s")
	b.ReportMetric(float64(sizeOnDisk(b, site.Data, database)-before)/float64(b.N), "disk-B/turn")
	b.ReportMetric(residentMiB(daemons[0].PID()), "MiB")
}

func BenchmarkTurn(b *testing.B) {
	for _, callers := range []int{1, 32} {
		b.Run(fmt.Sprint("callers=", callers), func(b *testing.B) {
			onEach(b, func(b *testing.B, database string) { turns(b, database, 1, callers) })
		})
	}
}

func BenchmarkThreeNodes(b *testing.B) { turns(b, dbtest.NewServer(b).URL, 3, 32) }

// BenchmarkRemoteLag follows ten paced streams on the node that runs them and
// on another, and reports how much later each fragment arrives on the other.
func BenchmarkRemoteLag(b *testing.B) {
	for _, via := range []string{"notify", "pooler"} {
		b.Run(via, func(b *testing.B) {
			site := newSite(b, dbtest.NewServer(b).URL)
			if via == "pooler" {
				site.Database = dbtest.Pooler(b, site.Database)
			}
			near, far := site.Spawn(), site.Another().Spawn()
			var mu sync.Mutex
			var added []time.Duration
			for b.Loop() {
				spread(10, 10, func(int) {
					lags := addedLags(near.Client, far.Client)
					mu.Lock()
					defer mu.Unlock()
					added = append(added, lags...)
				})
			}
			b.ReportMetric(percentile(added, 50), "p50-ms")
			b.ReportMetric(percentile(added, 99), "p99-ms")
		})
	}
}

func addedLags(near, far *harness.Client) (lags []time.Duration) {
	id := near.NewThread("")
	arrivals := [2]map[string]time.Time{{}, {}}
	var group sync.WaitGroup
	for i, stream := range []*harness.Stream{near.Follow(id, 0), far.Follow(id, 0)} {
		group.Go(func() {
			defer stream.Close()
			stream.UntilFunc(func(e thread.Event) bool {
				if delta, ok := e.Payload.(*thread.DeltaPayload); ok {
					for stamp := range strings.SplitSeq(strings.TrimSuffix(delta.Delta, ";"), ";") {
						arrivals[i][stamp] = time.Now()
					}
				}
				return e.Name == thread.TurnCompleted
			})
		})
	}
	near.Start(id, "!paced")
	group.Wait()
	for stamp, at := range arrivals[0] {
		lags = append(lags, arrivals[1][stamp].Sub(at))
	}
	return lags
}

// BenchmarkCancelTree times a cancel, from the request to the root's end, of a
// root whose 32 children are all streaming.
func BenchmarkCancelTree(b *testing.B) {
	onEach(b, func(b *testing.B, database string) {
		d := newSite(b, database).Spawn()
		for b.Loop() {
			b.StopTimer()
			turn := d.Start(d.NewThread(""), "!fan")
			root := d.Follow(turn.ThreadID, 0)
			for range 32 {
				child := d.Follow(root.Until(thread.AgentSpawned).Payload.(*thread.AgentPayload).AgentID, 0)
				child.Until(thread.ItemDelta)
				child.Close()
			}
			root.Close()
			b.StartTimer()
			d.Post(harness.TurnPath(turn)+"/cancel", "")
			d.Ends(turn, thread.Canceled)
		}
	})
}

// BenchmarkTakeover times a turn from its node's SIGKILL until another node has
// resumed it, with the default lease of 10 s.
func BenchmarkTakeover(b *testing.B) {
	site := newSite(b, dbtest.NewServer(b).URL)
	survivor := site.Spawn()
	for b.Loop() {
		b.StopTimer()
		doomed := site.Another().Spawn()
		stream := survivor.Follow(doomed.Start(doomed.NewThread(""), "!hang").ThreadID, 0)
		stream.Until(thread.ItemDelta)
		b.StartTimer()
		doomed.Kill()
		stream.Until(thread.TurnResumed)
	}
}
