//go:build linux

package main

import (
	"math"
	"slices"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/holdfast-runtime/holdfast/internal/testkit/must"
)

// Driver adapts one product to the scenarios, for one life of its server. Like
// everything in a run, its methods fail through package must.
type Driver interface {
	NewThread() (thread string)
	// Send starts a turn without waiting for it. Progress goes to [Host.emit].
	Send(thread, prompt string)
	// History reads the whole thread, following every page. It gives all assistant text, oldest
	// first, and the state of the last turn and its tool calls in the product's own words.
	History(thread string) (texts []string, status string)
	// Approvals lists the ids of the thread's pending approvals.
	Approvals(thread string) []string
	Approve(thread, id string)
	// Disconnect drops the event connection abruptly.
	Disconnect()
	// Attach follows an existing thread, after Disconnect or a restart. It
	// replays missed events if the product can, and says what it used.
	Attach(thread string) (how string)
}

// drivers launch a server, and return once it has answered a request to list
// threads and the driver is listening for events.
var drivers = map[string]func(*Host) Driver{
	"holdfast": startHoldfast, "codex": startCodex, "opencode1": startOpencode1, "opencode2": startOpencode2,
}

// Kind says what an Event is.
type Kind int

// The kinds.
const (
	Delta    Kind = iota // Text is new assistant text
	Block                // Text is a whole finished assistant message
	Approval             // Text is the approval's id
	End                  // Text is "" for success, else the product's own words
)

// Event is something that the client saw happen on a thread.
type Event struct {
	Kind Kind
	Text string
	At   time.Time
}

// Seen is a list of events in the order that they came.
type Seen []Event

func (s Seen) text(kind Kind) string {
	var b strings.Builder
	for _, e := range s {
		if e.Kind == kind {
			b.WriteString(e.Text)
		}
	}
	return b.String()
}

func (s Seen) endsWith(kind Kind) bool { return len(s) > 0 && s[len(s)-1].Kind == kind }

// Run is one scenario against one product, with the driver of the server's current life.
type Run struct {
	*Host
	Driver
	product string
	// out is the scenario's result line.
	out obj
}

// start begins a new life of the server.
func (r *Run) start() {
	r.inboxes.Clear()
	r.Driver = drivers[r.product](r.Host)
}

func (r *Run) stop() { r.end(syscall.SIGTERM) }

// watch collects a thread's events until its turn ends, an approval is asked
// for or the limit passes.
func (r *Run) watch(thread string, limit time.Duration) (seen Seen) {
	inbox, timeout := r.inbox(thread), time.After(limit)
	for !seen.endsWith(End) && !seen.endsWith(Approval) {
		select {
		case e := <-inbox:
			seen = append(seen, e)
		case <-timeout:
			return seen
		case <-r.ctx.Done():
			return seen
		}
	}
	return seen
}

// read gives all assistant text of a thread, and its state.
func (r *Run) read(thread string) (text, status string) {
	texts, status := r.History(thread)
	return strings.Join(texts, ""), status
}

// turn runs a text turn to its end and checks that every delta arrived.
func (r *Run) turn(thread string, n, paceMS, gate int) Seen {
	r.Send(thread, textPrompt(n, paceMS, gate))
	seen := r.watch(thread, timeLimit)
	got := strings.Count(seen.text(Delta), ";")
	must.Hold(seen.endsWith(End) && seen.text(End) == "" && got == n,
		"turn: ended=%t with %d of %d deltas %s", seen.endsWith(End), got, n, seen.text(End))
	return seen
}

// shortTurns runs count turns of 20 unpaced deltas and gives each one's ms.
func (r *Run) shortTurns(thread string, count int) []float64 {
	return timed(count, func() { r.turn(thread, 20, 0, 0) })
}

// warmThreads makes n threads, each with one finished turn.
func (r *Run) warmThreads(n int) (threads []string) {
	for range n {
		threads = append(threads, r.NewThread())
	}
	atOnce(n, func(i int) { r.shortTurns(threads[i], 1) })
	return threads
}

// atOnce makes n calls together, and passes on the first failure.
func atOnce(n int, call func(i int)) {
	var group errgroup.Group
	for i := range n {
		group.Go(func() error { return must.Catch(func() { call(i) }) })
	}
	must.OK(group.Wait())
}

func ms(d time.Duration) float64 { return round(d.Seconds() * 1000) }
func round(x float64) float64    { return math.Round(x*1000) / 1000 }

// timed gives the milliseconds that each of so many calls takes.
func timed(calls int, call func()) (times []float64) {
	for range calls {
		began := time.Now()
		call()
		times = append(times, ms(time.Since(began)))
	}
	return times
}

// quantile is the nearest-rank quantile, or zero if there are no samples.
func quantile(xs []float64, q float64) float64 {
	if len(xs) == 0 {
		return 0
	}
	return slices.Sorted(slices.Values(xs))[max(0, int(math.Ceil(q*float64(len(xs))))-1)]
}

func median(xs []float64) float64 { return quantile(xs, 0.5) }
