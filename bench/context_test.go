package bench_test

import (
	"fmt"
	"os"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/holdfast-runtime/holdfast/internal/model/scripted"
	"github.com/holdfast-runtime/holdfast/internal/testkit/harness"
	"github.com/holdfast-runtime/holdfast/thread"
)

// BenchmarkBytesOfALongTurn sums the requests of a turn of 100 reads of 8 KB, and counts those that are shorter
// than the one before. HOLDFAST_BENCH_BINARY names another build to measure.
func BenchmarkBytesOfALongTurn(b *testing.B) {
	const steps = 100
	var sent, last, clearings, step atomic.Int64
	model := must(scripted.Start(func(request *scripted.Request) scripted.Reply {
		size := int64(len(request.Body))
		if sent.Add(size); last.Swap(size) > size {
			clearings.Add(1)
		}
		if n := step.Add(1); n <= steps {
			return scripted.Use("read", fmt.Sprintf(`{"path":"%d.txt"}`, n))
		}
		return scripted.Say("Done.")
	}))
	defer model.Close()
	site := harness.NewSite(b, nil)
	site.Model = model
	site.Configure()
	for n := 1; n <= steps; n++ {
		site.Write(fmt.Sprint(n, ".txt"), strings.Repeat(fmt.Sprintf("%099d\n", n), 80))
	}
	program := os.Getenv("HOLDFAST_BENCH_BINARY")
	if program == "" {
		program = harness.Binary(b)
	}
	p := site.SpawnOther(program)
	for b.Loop() {
		step.Store(0)
		last.Store(0)
		p.Ends(p.Start(p.NewThread(""), "read them all"), thread.Completed)
	}
	b.ReportMetric(float64(sent.Load())/float64(b.N)/1e6, "MB/turn")
	b.ReportMetric(float64(clearings.Load())/float64(b.N), "clearings/turn")
}
