// Package workload keeps daemons busy with a seeded mix of work while a test
// injures them, and checks the guarantees from outside: against what its clients
// were told, what the model was sent and what commands left in the workspace.
//
//	run := workload.New(t, workload.Options{Seed: 1})
//	run.Route(0, run.Site.Spawn().URL)
//	run.Start()
//	run.Pass(100) // then a fault, a new daemon, and Route again
//	run.Finish()
//
// A seed fixes the plans and most of the clients' choices, but not their timing.
package workload

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/holdfast-runtime/holdfast/client"
	"github.com/holdfast-runtime/holdfast/internal/base/pause"
	"github.com/holdfast-runtime/holdfast/internal/model/scripted"
	"github.com/holdfast-runtime/holdfast/internal/testkit/harness"
	"github.com/holdfast-runtime/holdfast/internal/testkit/must"
	"github.com/holdfast-runtime/holdfast/thread"
)

// Options shape a run. The zero value is four clients with the whole mix.
type Options struct {
	// ClockJumps leaves out the timers, which a clock that goes back would hold for days.
	ClockJumps bool
	Seed       uint64
	// Clients is how many threads are at work at once.
	Clients int
	// Threads, if set, is how many the run makes before its clients leave.
	Threads int
	// Plan, if set, gives each thread just one turn, of these steps, with every
	// approval allowed and no steer or stop.
	Plan []Step
	// Keep is how many finished threads stay: 8 by default. Older ones are deleted.
	Keep int
	// Rest is a client's pause between threads.
	Rest time.Duration
	// Config is lines for the top of the config file.
	Config []string
	// MayFail lists the errors that the faults excuse a turn for ending with.
	MayFail []thread.Code
	// Gentle says that the faults cut off no turn, model call or command.
	Gentle bool
	// Night, if set, scripts the turns. The test brings its faults through [Run.Act].
	Night *Night
	// Liar, if set, returns a base URL that stands in front of the model's. What
	// the model said is then not held against the log.
	Liar func(modelURL string) string
}

// Run is one workload and its checks. The first failed check fails the test and
// stops the clients.
type Run struct {
	// Site is where the test starts its daemons.
	Site *harness.Site

	t         testing.TB
	opts      Options
	providers []string
	ctx       context.Context
	stop      context.CancelFunc
	api       *client.Client
	transport *http.Transport
	// late has the clients that joined after the start.
	clients, late sync.WaitGroup
	busy          sync.RWMutex
	feedReader    sync.WaitGroup

	begun, replies, events atomic.Int64
	// refusal, if set, is the model's answer to every request.
	refusal   atomic.Pointer[scripted.Reply]
	finishing atomic.Bool
	// hold, if set, waits for the next command of a root thread.
	hold atomic.Pointer[hold]
	// progress has a value if events has risen, and idle is closed once all clients have left.
	progress, idle chan struct{}

	mu     sync.Mutex
	nodes  map[int]*node
	live   map[string]*session
	kept   []*session
	counts map[string]int
	// owners get the sessions in turn, those of schedules apart from the rest. ownerOf has them by name.
	owners   []*owner
	assigned map[bool]int
	ownerOf  map[string]*owner
	// asked has the latest approval of each owner, and under nil the operator's.
	asked map[*owner]thread.Request
	// feed is what one client of all threads' events has seen of each.
	feed map[thread.ID][]thread.Seq
	// longestSilence is the most that a client has waited for an event.
	longestSilence time.Duration
}

// The config has a provider for each wire, named "test-" and its kind.
var wires = []string{"openai-compatible", "anthropic", "openai-responses"}

// New prepares a site, with a config and a model, on the test's database.
func New(t testing.TB, opts Options) *Run {
	t.Helper()
	opts.Clients, opts.Keep = cmp.Or(opts.Clients, 4), cmp.Or(opts.Keep, 8)
	r := &Run{
		Site: harness.NewSite(t, nil), t: t, opts: opts, transport: &http.Transport{MaxIdleConnsPerHost: 64},
		progress: make(chan struct{}, 1), idle: make(chan struct{}),
		nodes: map[int]*node{}, live: map[string]*session{}, counts: map[string]int{},
		feed:     map[thread.ID][]thread.Seq{},
		assigned: map[bool]int{}, ownerOf: map[string]*owner{}, asked: map[*owner]thread.Request{},
	}
	if opts.Night != nil {
		opts.Night.turns, opts.Night.cutting = map[thread.TurnID]*liveTurn{}, map[int]bool{}
	}
	r.ctx, r.stop = context.WithCancel(t.Context())
	r.api = newClient(harness.Token, balancer{r})
	r.Site.Model = scripted.New(t, r.script, scripted.ExpectRefusals(), scripted.WholeEvents())
	url := r.Site.Model.URL
	if opts.Liar != nil {
		url = opts.Liar(url)
	}
	for _, kind := range wires {
		r.providers = append(r.providers,
			fmt.Sprintf("[providers.test-%s]\nkind = %[1]q\nbase_url = %q\nmodel = \"test-model\"\n"+
				"context_window = 16000\nmax_output_tokens = 2048\nprice = { input = 1, output = 5 }", kind, url))
	}
	r.Configure(opts.Config...)
	t.Cleanup(func() {
		r.stop()
		r.clients.Wait()
		r.late.Wait()
		r.feedReader.Wait()
		r.transport.CloseIdleConnections()
	})
	return r
}

// Configure replaces [Options.Config], for the next start.
func (r *Run) Configure(lines ...string) { r.Site.Configure(slices.Concat(lines, r.providers)...) }

// Start sets the clients to work.
func (r *Run) Start() {
	for range r.opts.Clients {
		r.clients.Go(r.work)
	}
	r.feedReader.Go(func() { r.check("the feed", r.readFeed) })
	go func() {
		r.clients.Wait()
		close(r.idle)
	}()
}

func (r *Run) work() {
	// A night's clients leave when it has no more turns.
	for r.ctx.Err() == nil && (r.opts.Night != nil || !r.finishing.Load()) {
		number := r.begun.Add(1)
		if r.opts.Threads > 0 && number > int64(r.opts.Threads) {
			return
		}
		s := r.newSession(number)
		if !s.claim() {
			return
		}
		r.serve(s, s.run)
		pause.For(r.ctx, r.opts.Rest)
	}
}

func (r *Run) serve(s *session, work func()) {
	r.busy.RLock()
	defer r.busy.RUnlock()
	if !r.check(s, work) {
		return
	}
	if old := r.keep(s); old != nil {
		r.check(old, old.remove)
	}
}

// AtRest calls a function while every client is between threads, and connected only to the feed.
func (r *Run) AtRest(look func()) {
	r.busy.Lock()
	defer r.busy.Unlock()
	r.transport.CloseIdleConnections()
	look()
}

// keep files a finished session, and returns the one that must make room.
func (r *Run) keep(s *session) (old *session) {
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.live, s.name)
	if r.kept = append(r.kept, s); len(r.kept) > r.opts.Keep {
		old, r.kept = r.kept[0], r.kept[1:]
	}
	return old
}

// check runs some work, whose failure ends the run.
func (r *Run) check(subject any, work func()) (passed bool) {
	err := must.Catch(work)
	if err != nil && r.ctx.Err() == nil {
		r.stop()
		r.t.Errorf("seed %d, %s: %.6000s", r.opts.Seed, subject, err.Error())
	}
	return err == nil
}

// Idle is closed once the clients have left: after [Options.Threads], or a failed check.
func (r *Run) Idle() <-chan struct{} { return r.idle }

// Pass returns once the clients have seen so many more events, or have left. It
// is how a test spaces its faults on a machine of any speed.
func (r *Run) Pass(events int) {
	r.t.Helper()
	r.PassUnless(events, nil)
}

// PassUnless is [Run.Pass], cut short by a signal.
func (r *Run) PassUnless(events int, signal <-chan struct{}) {
	r.t.Helper()
	for until := r.events.Load() + int64(events); r.events.Load() < until; {
		select {
		case <-r.progress:
			continue
		case <-signal:
		case <-r.idle:
		}
		break
	}
	if r.ctx.Err() != nil {
		r.t.FailNow()
	}
}

// Outage has the model refuse every request, as a service that is down or one whose quota is spent, until a turn
// has parked for that and during has returned.
func (r *Run) Outage(quota bool, during func()) {
	r.t.Helper()
	kind, refusal := "outage", scripted.Reply{
		Status: http.StatusServiceUnavailable, Header: http.Header{"Retry-After": {"2.1"}},
	}
	if quota {
		kind, refusal.Status = "quota", http.StatusTooManyRequests
		refusal.Body = `{"error":{"type":"insufficient_quota","message":"top up"}}`
	}
	before := r.Count(kind + parked)
	r.refusal.Store(&refusal)
	defer r.refusal.Store(nil)
	for r.Count(kind+parked) == before {
		r.Pass(1)
	}
	r.Note(kind)
	during()
}

const parked = ":parked a turn"

// Finish lets the clients end their threads, and checks all that is left. It
// needs a daemon that works.
func (r *Run) Finish() {
	r.t.Helper()
	// With a set number of threads, the clients leave by themselves.
	r.finishing.Store(r.opts.Threads == 0)
	<-r.idle
	r.late.Wait()
	for _, s := range r.kept {
		r.check(s, s.recheck)
	}
	r.check("at the end", r.checkRemains)
	if r.ctx.Err() != nil {
		r.t.FailNow()
	}
	r.stop()
	r.feedReader.Wait()
	r.t.Logf("seed %d waited at most %s for an event", r.opts.Seed, r.longestSilence.Round(time.Millisecond))
	if r.opts.Night == nil {
		r.t.Logf("it checked %v", r.counts)
	}
}

// Note counts something that happened.
func (r *Run) Note(name string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.counts[name]++
}

// Count says how often the checked logs held something: an event such as
// "turn.resumed", or an ending such as "turn:canceled" or "command_execution:interrupted".
func (r *Run) Count(name string) int {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.counts[name]
}
