package bench_test

import (
	"bufio"
	"fmt"
	"net"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/holdfast-runtime/holdfast/internal/store/search"
	"github.com/holdfast-runtime/holdfast/internal/testkit/harness"
	"github.com/holdfast-runtime/holdfast/thread"
)

// atSizes runs a benchmark at several sizes, each on a daemon of its own.
func atSizes(b *testing.B, sizes []int, run func(b *testing.B, p *harness.Process, size int)) {
	for _, size := range sizes {
		b.Run(strconv.Itoa(size), func(b *testing.B) { run(b, newSite(b, "").Spawn(), size) })
	}
}

// subscribe is a subscriber that costs this process next to nothing. It returns
// once the daemon has answered.
func subscribe(b *testing.B, c *harness.Client, id thread.ID) *http.Response {
	request := c.Request(http.MethodGet, harness.ThreadPath(id)+"/events", "")
	conn := must(net.Dial("tcp", request.URL.Host))
	b.Cleanup(func() { conn.Close() })
	must(0, request.Write(conn))
	response := must(http.ReadResponse(bufio.NewReader(conn), request))
	if response.StatusCode != http.StatusOK {
		b.Errorf("a subscriber got %s", response.Status)
	}
	return response
}

var (
	deltaText = regexp.MustCompile(`"delta":"([0-9;]+)"`)
	turnEnd   = "event: " + string(thread.TurnCompleted)
)

// pacedLags reads a paced turn, and returns how long each fragment took from the model.
func pacedLags(stream *http.Response) (lags []time.Duration) {
	for lines := bufio.NewScanner(stream.Body); lines.Scan() && lines.Text() != turnEnd; {
		if delta := deltaText.FindSubmatch(lines.Bytes()); delta != nil {
			for stamp := range strings.SplitSeq(strings.TrimSuffix(string(delta[1]), ";"), ";") {
				lags = append(lags, time.Since(time.Unix(0, must(strconv.ParseInt(stamp, 10, 64)))))
			}
		}
	}
	return lags
}

// BenchmarkLiveStreams runs paced turns all at once, each with a subscriber. The first stream while the rest start.
func BenchmarkLiveStreams(b *testing.B) { liveStreams(b, false) }

// BenchmarkSteadyStreams is the same, but no stream begins until every turn has called the model.
func BenchmarkSteadyStreams(b *testing.B) { liveStreams(b, true) }

func liveStreams(b *testing.B, steady bool) {
	atSizes(b, []int{100, 1000}, func(b *testing.B, p *harness.Process, streams int) {
		var mu sync.Mutex
		var lags []time.Duration
		for b.Loop() {
			threads, readers := make([]thread.ID, streams), make([]*http.Response, streams)
			for i := range threads {
				threads[i] = p.NewThread("")
				readers[i] = subscribe(b, p.Client, threads[i]) //nolint:bodyclose // The benchmark's end closes it.
			}
			prompt := "!paced"
			if steady {
				prompt += " !together"
				together.Add(streams)
			}
			var group sync.WaitGroup
			for i, id := range threads {
				group.Go(func() {
					p.Start(id, prompt)
					seen := pacedLags(readers[i])
					mu.Lock()
					defer mu.Unlock()
					lags = append(lags, seen...)
				})
			}
			group.Wait()
		}
		if len(lags) != b.N*streams*pacedFragments {
			b.Errorf("%d fragments arrived", len(lags))
		}
		b.ReportMetric(percentile(lags, 50), "p50-ms")
		b.ReportMetric(percentile(lags, 99), "p99-ms")
		b.ReportMetric(residentMiB(p.PID()), "MiB")
	})
}

// BenchmarkIdleSubscribers times a short turn beside subscribers to quiet threads.
func BenchmarkIdleSubscribers(b *testing.B) {
	atSizes(b, []int{0, 1000, 10_000}, func(b *testing.B, p *harness.Process, subscribers int) {
		spread(8, subscribers, func(int) {
			subscribe(b, p.Client, p.NewThread("")) //nolint:bodyclose // The benchmark's end closes it.
		})
		for b.Loop() {
			p.Ends(p.Start(p.NewThread(""), "a short prompt"), thread.Completed)
		}
		b.ReportMetric(residentMiB(p.PID()), "MiB")
	})
}

// BenchmarkStuckSubscribers times a reply of 1 MB, as a subscriber reads it, beside
// subscribers to the same thread that have stopped reading and whose sockets are full.
func BenchmarkStuckSubscribers(b *testing.B) {
	atSizes(b, []int{0, 10, 100}, func(b *testing.B, p *harness.Process, stuck int) {
		id := p.NewThread("")
		for range stuck {
			subscribe(b, p.Client, id) //nolint:bodyclose // The benchmark's end closes it.
		}
		reader := p.Follow(id, 0)
		turn := func() {
			p.Start(id, "!long")
			reader.Until(thread.TurnCompleted)
			reader.Seen = nil
		}
		for range 5 {
			turn()
		}
		for b.Loop() {
			turn()
		}
		b.ReportMetric(residentMiB(p.PID()), "MiB")
	})
}

// BenchmarkStart starts the real binary on stores of settled threads, until it has
// listed one. Each thread has two turns and 13 events.
func BenchmarkStart(b *testing.B) {
	for _, threads := range []int{0, 10_000, 100_000} {
		b.Run(fmt.Sprint(threads), func(b *testing.B) {
			site := newSite(b, "")
			site.Spawn().Kill()
			s := openStore(b, site.Data, "")
			spread(32, threads, func(int) { history(s, 2) })
			must(0, search.Index(b.Context(), s))
			events := must(s.LastPosition(b.Context()))
			must(0, s.Close())
			var resident float64
			for b.Loop() {
				p := site.Spawn()
				p.Get("/v1/threads?limit=1")
				b.StopTimer()
				resident = residentMiB(p.PID())
				p.Kill()
				b.StartTimer()
			}
			b.ReportMetric(float64(events), "events")
			b.ReportMetric(resident, "MiB")
		})
	}
}
