package crash_test

import (
	"context"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/holdfast-runtime/holdfast/internal/testkit/dbtest"
	"github.com/holdfast-runtime/holdfast/internal/testkit/harness"
	"github.com/holdfast-runtime/holdfast/internal/testmodel"
	"github.com/holdfast-runtime/holdfast/thread"
)

// fleet is three nodes behind a client that tries another when one fails.
type fleet struct {
	t     *testing.T
	sites [3]*harness.Site
	nodes [3]atomic.Pointer[harness.Process]
	// done gets each turn as its client sees it end.
	done chan thread.Turn
}

func newFleet(t *testing.T, database string) *fleet {
	site := harness.NewSite(t, func(r *testmodel.Request) testmodel.Reply {
		return runOnce("echo " + r.LastUser() + " >> ran.txt; echo finished")(r)
	}, shortLease)
	site.Database = database
	f := &fleet{t: t, sites: [3]*harness.Site{site, site.Another(), site.Another()}}
	for i := range f.nodes {
		f.start(i)
	}
	return f
}

func (f *fleet) start(i int) { f.nodes[i].Store(f.sites[i].Spawn()) }

// call repeats a request, under one idempotency key, until a node answers it.
func (f *fleet) call(ctx context.Context, random *rand.Rand, method, path, body string, into any) bool {
	key := fmt.Sprint(random.Uint64())
	for ctx.Err() == nil {
		node := f.nodes[random.IntN(len(f.nodes))].Load()
		impatient := http.Client{Transport: node.HTTP.Transport, Timeout: 2 * time.Second}
		r := (&harness.Client{T: f.t, URL: node.URL, HTTP: &impatient}).Do(method, path, body, "Idempotency-Key", key)
		switch {
		case r.Status == 0 || r.Status == http.StatusServiceUnavailable:
			<-time.After(20 * time.Millisecond) // A client's back-off.
		case r.Status >= http.StatusMultipleChoices || json.Unmarshal([]byte(r.Body), into) != nil:
			f.t.Errorf("%s %s: %d %s", method, path, r.Status, r.Body)
			return false
		default:
			return true
		}
	}
	return false
}

// work runs turns on one thread, and approves each one's command.
func (f *fleet) work(ctx context.Context, client, turns int) {
	random := rand.New(rand.NewPCG(1, uint64(client)))
	var th thread.Thread
	ok := f.call(ctx, random, http.MethodPost, "/v1/threads", "", &th)
	for i := 0; i < turns && ok; i++ {
		var started thread.Started
		ok = f.call(ctx, random, http.MethodPost, harness.ThreadPath(th.ID)+"/turns", fmt.Sprintf(`{"prompt":"job-%d-%d"}`, client, i), &started)
		for turn := &started.Turn; ok && !turn.Status.Settled(); {
			var s thread.Snapshot
			ok = f.call(ctx, random, http.MethodGet, harness.TurnPath(*turn)+"?wait=1", "", turn) &&
				f.call(ctx, random, http.MethodGet, harness.ThreadPath(th.ID)+"?turns=1", "", &s)
			for _, approval := range s.PendingApprovals {
				ok = ok && f.call(ctx, random, http.MethodPost, "/v1/approvals/"+string(approval.ID), `{"decision":"allow"}`, new(struct{}))
			}
		}
		select {
		case f.done <- started.Turn:
		case <-ctx.Done():
		}
	}
}

// run has ten clients do the turns, and spreads the faults evenly between them.
// It returns how many commands lost their outcome.
func (f *fleet) run(total int, faults ...func()) (lost int) {
	const clients = 10
	ctx, cancel := context.WithCancel(f.t.Context())
	var group sync.WaitGroup
	defer group.Wait()
	defer cancel()
	f.done = make(chan thread.Turn)
	for client := range clients {
		group.Go(func() { f.work(ctx, client, total/clients) })
	}
	threads, every := map[thread.ID]bool{}, total/(len(faults)+1)
	for n := 1; n <= total; n++ {
		threads[harness.Await(f.t, f.done, "a turn to end").ThreadID] = true
		if n%every == 0 && n/every <= len(faults) {
			faults[n/every-1]()
		}
	}
	for id := range threads {
		lost += f.check(id, total/clients)
	}
	return lost
}

func (f *fleet) check(id thread.ID, turns int) (lost int) {
	node, ran := f.nodes[0].Load(), "\n"+f.sites[0].Read("ran.txt")
	eventually(f.t, "the node to be ready", func() bool { return node.Get("/health").Status == http.StatusOK })
	s, events := node.Snapshot(id), node.Events(id)
	if len(s.Turns) != turns || count(events, thread.TurnCompleted) != turns || count(events, thread.ApprovalDecided) != turns {
		f.t.Errorf("thread %s has %d turns and %d endings", id, len(s.Turns), count(events, thread.TurnCompleted))
	}
	for _, turn := range s.Turns {
		for _, item := range s.Items {
			if item.TurnID != turn.ID || item.Kind != thread.KindCommand {
				continue
			}
			runs := strings.Count(ran, "\n"+turn.InputSummary+"\n")
			if item.Status != thread.Completed {
				lost++
			}
			if turn.Status != thread.Completed || runs > 1 || runs == 0 && item.Status == thread.Completed {
				f.t.Errorf("%s is %s (%s), and its command is %s after %d runs", turn.InputSummary, turn.Status, turn.Error, item.Status, runs)
			}
		}
	}
	return lost
}

func TestRollingRestartFailsNoTurn(t *testing.T) {
	t.Parallel()
	f := newFleet(t, dbtest.Postgres(t, ""))
	restart := func(i int) func() {
		return func() {
			f.nodes[i].Load().Signal(syscall.SIGTERM)
			if code := f.nodes[i].Load().ExitCode(); code != 0 {
				t.Errorf("node %d exited with %d", i, code)
			}
			f.start(i)
		}
	}
	if lost := f.run(60, restart(0), restart(1), restart(2)); lost != 0 {
		t.Errorf("%d commands were cut off", lost)
	}
}

func TestThreeNodesRideOutKillsPausesAndADatabaseCrash(t *testing.T) {
	t.Parallel()
	server := dbtest.NewServer(t)
	f := newFleet(t, server.URL)
	db := dbtest.Open(t, "", server.URL)
	declaredDead := func() {
		eventually(t, "a node to be declared dead", func() bool {
			var nodes int
			return db.QueryRow(`SELECT count(*) FROM nodes`).Scan(&nodes) == nil && nodes < len(f.nodes)
		})
	}
	kill := func(i int, stayDown func()) func() {
		return func() {
			f.nodes[i].Load().Kill()
			stayDown()
			f.start(i)
		}
	}
	pause := func(i int) func() {
		return func() {
			f.nodes[i].Load().Signal(syscall.SIGSTOP)
			declaredDead()
			f.nodes[i].Load().Signal(syscall.SIGCONT)
		}
	}
	crashDatabase := func() {
		server.Crash()
		server.Start(t)
	}
	lost := f.run(200, kill(0, func() {}), pause(1), crashDatabase, kill(2, declaredDead), crashDatabase, pause(0), kill(1, func() {}))
	t.Logf("%d of 200 commands were cut off, and reported as such", lost)
}
