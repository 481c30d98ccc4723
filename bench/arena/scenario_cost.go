//go:build linux

package main

import (
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/holdfast-runtime/holdfast/internal/testkit/must"
	"github.com/holdfast-runtime/holdfast/internal/testkit/process"
)

// measure records the product's peak memory during some work, and how many cores the
// product, the harness and everything else used.
func (r *Run) measure(work func()) (wall, cpu time.Duration) {
	time.Sleep(2 * time.Second) // Work that is left over from making threads finishes.
	began, product, self, all := time.Now(), r.cpu(), cpuClock(os.Getpid()), machineCPU()
	done, peak, field := make(chan error), 0.0, "peak_rss_mib"
	sample, every := func() float64 { rss, _ := r.memory(); return rss }, 100*time.Millisecond
	if r.defaults { // Commands run, in many processes of the same programs. This takes longer to read.
		sample, every, field = r.proportional, 250*time.Millisecond, "peak_pss_mib"
	}
	go func() { done <- must.Catch(work) }()
	for samples := time.Tick(every); wall == 0; {
		select {
		case <-samples:
		case err := <-done:
			must.OK(err)
			wall, cpu = time.Since(began), r.cpu()-product
		}
		peak = max(peak, sample())
	}
	self, all = cpuClock(os.Getpid())-self, machineCPU()-all
	for name, used := range map[string]time.Duration{"product": cpu, "harness": self, "other": all - cpu - self} {
		r.out["cores_"+name] = round(max(0, used.Seconds()/wall.Seconds()))
	}
	r.out[field] = peak
	return wall, cpu
}

// coldStart times five starts on a used data dir, then reads idle memory.
func coldStart(r *Run) {
	r.start()
	r.warmThreads(1)
	var ready, firstTurn []float64
	for range 5 {
		r.stop()
		firstTurn = append(firstTurn, timed(1, func() {
			ready = append(ready, timed(1, r.start)...)
			r.warmThreads(1)
		})...)
	}
	r.out["ready_ms"], r.out["ready_ms_all"], r.out["first_turn_done_ms"] = median(ready), ready, median(firstTurn)
	r.stop()
	r.start()
	time.Sleep(5 * time.Second)
	r.out["idle_rss_mib"], r.out["idle_anon_mib"] = r.memory()
	r.warmThreads(1)
	time.Sleep(5 * time.Second)
	r.out["after_turn_rss_mib"], r.out["after_turn_anon_mib"] = r.memory()
	r.out["processes"] = len(r.pids())
}

// sequential times 50 short turns on one thread, after 10 on another.
func sequential(r *Run) {
	const turns = 50
	r.start()
	r.shortTurns(r.NewThread(), 10)
	var times []float64
	thread, requests := r.warmThreads(1)[0], r.mock.Requests.Load()
	_, cpu := r.measure(func() { times = r.shortTurns(thread, turns) })
	r.out["turn_ms_p50"], r.out["turn_ms_p90"] = median(times), quantile(times, 0.9)
	r.out["cpu_ms_per_turn"] = ms(cpu / turns)
	r.out["model_requests_per_turn"] = float64(r.mock.Requests.Load()-requests) / turns
	r.out["model_request_bytes"] = len(r.mock.Last.Load().Body)
}

// throughput runs 8 short turns on each of 32 threads at once.
func throughput(r *Run) {
	const width, turns = 32, 8
	r.start()
	threads := r.warmThreads(width)
	wall, cpu := r.measure(func() { atOnce(width, func(i int) { r.shortTurns(threads[i], turns) }) })
	r.out["turns_per_s"], r.out["cpu_ms_per_turn"] = round(width*turns/wall.Seconds()), ms(cpu/(width*turns))
}

// streaming has width threads stream 50 deltas a second for 10 seconds.
// The mock holds every stream until all are open, so that they overlap.
func streaming(r *Run, width int) {
	r.start()
	threads, seen := r.warmThreads(width), make([]Seen, width)
	r.measure(func() { atOnce(width, func(i int) { seen[i] = r.turn(threads[i], 500, 20, width) }) })
	var lags, sent []float64
	events, now := slices.DeleteFunc(slices.Concat(seen...), func(e Event) bool { return e.Kind != Delta }), time.Now()
	for _, e := range events {
		for _, s := range stamps(e.Text) {
			lags, sent = append(lags, ms(e.At.Sub(sentAt(s)))), append(sent, sentAt(s).Sub(now).Seconds())
		}
	}
	r.out["lag_ms_p50"], r.out["lag_ms_p99"], r.out["lag_ms_max"] = median(lags), quantile(lags, 0.99), slices.Max(lags)
	r.out["deltas"], r.out["delta_events"] = len(lags), len(events)
	r.out["model_send_s"] = round(slices.Max(sent) - slices.Min(sent)) // It is 10 unless the mock was held up.
}

// longThread grows one thread to 205 turns. "Turn 10" is the median of
// turns 6-14 and "turn 200" that of turns 196-204.
func longThread(r *Run) {
	const turns = 205
	r.start()
	r.warmThreads(1)
	r.stop()
	r.start()
	r.shortTurns(r.NewThread(), 20) // so that turn 10 does not pay for a cold JIT
	before := r.stateSizes()
	thread := r.NewThread()
	times := r.shortTurns(thread, 1)
	r.measure(func() { times = append(times, r.shortTurns(thread, turns-1)...) })
	r.out["turn10_ms"], r.out["turn200_ms"] = median(times[5:14]), median(times[195:204])
	open := func() {
		text, _ := r.read(thread)
		deltas := strings.Count(text, ";")
		must.Hold(deltas == turns*20, "history has %d of %d deltas", deltas, turns*20)
	}
	r.out["history_ms"] = median(timed(5, open))

	// Write-ahead logs are reused, not grown per turn, so they count apart.
	var grown, wal int64
	byFile := map[string]int64{}
	for name, size := range r.stateSizes() {
		if strings.HasSuffix(name, "-wal") {
			wal += size
		} else if d := size - before[name]; d != 0 {
			grown += d
			byFile[shortName(name)] += d / turns
		}
	}
	r.out["disk_bytes_per_turn"], r.out["disk_bytes_per_turn_by_file"], r.out["wal_bytes"] = grown/turns, byFile, wal
	r.stop()
	r.start()
	r.out["history_after_restart_ms"] = timed(1, open)[0]
}

// stateSizes gives the size of each file under the product's HOME.
func (r *Run) stateSizes() map[string]int64 {
	sizes := map[string]int64{}
	_ = filepath.Walk(r.path("home"), func(path string, info fs.FileInfo, err error) error {
		if err == nil && info.Mode().IsRegular() {
			sizes[path] = info.Size()
		}
		return nil // A file may go while the walk runs.
	})
	return sizes
}

var uniquePart = regexp.MustCompile(`[0-9a-fT-]{20,}`)

func shortName(path string) string { return uniquePart.ReplaceAllString(filepath.Base(path), "*") }

var syncCall = regexp.MustCompile(`(f(?:data)?sync)\(\d+<([^>]*)>`)

// syncs attaches strace and counts sync calls during 20 short turns.
func syncs(r *Run) {
	const turns = 20
	r.start()
	thread := r.warmThreads(1)[0]
	strace := must.Get(process.Start(
		exec.Command("strace", "-f", "-y", "-e", "trace=fsync,fdatasync", "-p", fmt.Sprint(r.server.PID()))))
	defer strace.Signal(syscall.SIGKILL)
	must.Get(strace.Await(`attached`))
	r.shortTurns(thread, turns)
	strace.Signal(syscall.SIGINT)
	<-strace.Exited
	calls := map[string]int{}
	for _, m := range syncCall.FindAllStringSubmatch(strace.Log.String(), -1) {
		calls[m[1]+" "+shortName(m[2])]++
	}
	r.out["turns"], r.out["sync_calls"] = turns, calls
}

// rawDisk times a 4 KiB write plus fdatasync, growing a file and then
// overwriting it. It starts no product.
func rawDisk(r *Run) {
	f := must.Get(os.Create(r.path("raw")))
	defer f.Close()
	block := []byte(strings.Repeat("x", 4096))
	for _, mode := range []string{"append", "overwrite"} {
		must.Get(f.Seek(0, io.SeekStart))
		times := timed(1000, func() {
			must.Get(f.Write(block))
			must.OK(syscall.Fdatasync(int(f.Fd())))
		})
		r.out[mode+"_ms_p50"], r.out[mode+"_ms_p99"] = median(times), quantile(times, 0.99)
	}
}
