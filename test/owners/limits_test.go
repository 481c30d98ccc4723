package owners_test

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/holdfast-runtime/holdfast/internal/app/daemon"
	"github.com/holdfast-runtime/holdfast/internal/model/scripted"
	"github.com/holdfast-runtime/holdfast/internal/testkit/dbtest"
	"github.com/holdfast-runtime/holdfast/internal/testkit/harness"
	"github.com/holdfast-runtime/holdfast/thread"
)

// calendar is a clock that stands still, at noon on a Wednesday, until a test moves it.
type calendar struct{ passed atomic.Int64 }

func (c *calendar) now() time.Time {
	return time.Date(2031, 1, 15, 12, 0, 0, 0, time.UTC).Add(time.Duration(c.passed.Load()))
}
func (c *calendar) pass(d time.Duration)      { c.passed.Add(int64(d)) }
func (c *calendar) tell(opts *daemon.Options) { opts.Now = c.now }

// limited is a shop with limits, where 1,000 tokens of input cost a dollar. Its small model has no price yet.
func limited(limits string) string {
	const price = "[[prices]]\nprovider = 'test'\ninput = 1000\noutput = 0\n"
	return price + "model = 'test-model'\n" + price + "model = 'small-model'\nfrom = 2099-01-01\n" +
		strings.Replace(shop, "[profiles.shop]\n", "[profiles.shop]\nlimits = { "+limits+" }\n", 1)
}

// nodes returns two on PostgreSQL, and on SQLite the same one twice.
func nodes(t *testing.T, site *harness.Site, adjust ...func(*daemon.Options)) [2]*rig {
	one := &rig{site.Serve(adjust...), t, site}
	if site.Database == "" {
		return [2]*rig{one, one}
	}
	other := site.Another()
	return [2]*rig{one, {other.Serve(adjust...), t, other}}
}

func standing(c *harness.Client, owner string) thread.OwnerStanding {
	c.T.Helper()
	return harness.As[thread.OwnerStanding](c.Get("/v1/owners/"+owner), http.StatusOK)
}

func overLimit(t *testing.T, answer harness.Response, limit thread.OwnerLimit, retryAfter string) {
	t.Helper()
	equal(t, answer.Refused(http.StatusTooManyRequests, string(limit)).Limit, limit)
	equal(t, answer.Header.Get("Retry-After"), retryAfter)
}

// dear makes each call cost a dollar.
func dear(request *scripted.Request) scripted.Reply {
	reply := obedient(request)
	reply.Usage = &scripted.Usage{Input: 1000}
	return reply
}

func TestAnOwnersCostIsLimitedByEveryWayToSpend(t *testing.T) {
	dbtest.Each(t, func(t *testing.T) {
		var clock calendar
		site := harness.NewSite(t, dear, limited(`max_cost_usd = 2.5, period = "day"`))
		n := nodes(t, site, clock.tell)
		alice, gone := n[0].user("alice"), n[0].user("alice").NewThread("")
		alice.Ends(alice.Start(gone, "hello"), thread.Completed)
		equal(t, alice.Do(http.MethodDelete, harness.ThreadPath(gone), "").Status, http.StatusNoContent)

		// The child's call passes the limit, so its parent gets no other.
		id := alice.NewThread("")
		cut := alice.Ends(alice.Start(id, `use spawn_agent {"prompt":"work"}`), thread.Failed)
		equal(t, cut.ErrorCode, thread.CodeLimit)
		has(t, cut.Error, true, "max_cost_usd", "$3.0000 of $2.5000")

		n[1].Stop()
		r := &rig{n[1].site.Serve(clock.tell), t, site}
		alice, path := r.user("alice"), harness.ThreadPath(id)
		fork := harness.As[thread.Thread](alice.Post(path+"/fork", ""), http.StatusCreated).ID
		schedule := harness.As[thread.Schedule](r.Post("/v1/schedules",
			`{"prompt":"hi","every":"48h","settings":{"owner":"alice","profile":"shop"}}`), http.StatusCreated)
		for _, answer := range []harness.Response{
			alice.Post(path+"/turns", `{"prompt":"hi"}`), alice.Post(path+"/compact", ""),
			alice.Post(harness.ThreadPath(fork)+"/turns", `{"prompt":"hi"}`), r.Post(path+"/turns", `{"prompt":"hi"}`),
			r.Post(path+"/signals", `{"name":"go","start":true}`), alice.Post(path+"/retry", ""),
			r.Post("/v1/schedules/"+string(schedule.ID)+"/run", ""),
		} {
			overLimit(t, answer, thread.OwnerMaxCost, "43200")
		}
		equal(t, len(site.Model.Requests()), 3)

		// A side question is the operator's: it is in the cost report, and the limit neither counts nor refuses it.
		equal(t, r.Post(path+"/side-questions", `{"question":"why?"}`).Status, http.StatusOK)
		has(t, r.Get("/v1/usage?owner=alice").Body, true, `"input_tokens":4000`)
		st := standing(alice, "me")
		equal(t, st, standing(r.Client, "alice"))
		equal(t, fmt.Sprint(st.Profile, " ", st.SpentUSD, st.SpentTokens, " ", st.Reached), "shop 3 3000 max_cost_usd")
		equal(t, st.ResetsAt, clock.now().Add(12*time.Hour))

		bob := r.user("bob")
		bob.Ends(bob.Start(bob.NewThread(""), "hello"), thread.Completed)
		bob.Post(harness.ThreadPath(bob.NewThread(`{"model":"small-model"}`))+"/turns", `{"prompt":"hi"}`).
			Refused(http.StatusConflict, "has no price")
		clock.pass(12 * time.Hour)
		alice = r.user("alice")
		alice.Ends(alice.Start(id, "hello"), thread.Completed)
	})
}

// turnstile is a model whose replies to "hold" wait until the test lets one go.
type turnstile struct {
	entered      chan string
	release      chan struct{}
	inside, most atomic.Int64
}

func newTurnstile() *turnstile {
	return &turnstile{entered: make(chan string, 64), release: make(chan struct{})}
}

func (g *turnstile) reply(request *scripted.Request) scripted.Reply {
	reply := obedient(request)
	if said := request.LastUser(); said == "fan out" && request.Step() == 0 {
		child := scripted.Use("spawn_agent", `{"prompt":"hold child"}`).Calls[0]
		reply = scripted.Reply{Calls: []scripted.Call{child, child, child}}
	} else if strings.HasPrefix(said, "hold") {
		if said == "hold forth" {
			reply.Text = []string{strings.Repeat("word ", 40_000)}
		}
		reply.Pause = func(ctx context.Context) {
			if n := g.inside.Add(1); n > g.most.Load() {
				g.most.Store(n)
			}
			defer g.inside.Add(-1)
			g.entered <- said
			select {
			case <-g.release:
			case <-ctx.Done():
			}
		}
	}
	return reply
}

func TestStoppingATurnBeforeItsUsageComesIsNotFree(t *testing.T) {
	model := newTurnstile()
	site := harness.NewSite(t, model.reply, limited(`max_tokens = 1000`))
	r := &rig{site.Serve(), t, site}
	alice, bob := r.user("alice"), r.user("bob")
	turn := alice.Start(alice.NewThread(`{"model":"small-model"}`), "hold")
	harness.Await(t, model.entered, "the call")
	alice.Post(harness.TurnPath(turn)+"/interrupt", "")
	alice.Ends(turn, thread.Interrupted)
	alice.Post(harness.ThreadPath(turn.ThreadID)+"/turns", `{"prompt":"hi"}`).
		Refused(http.StatusTooManyRequests, "max_tokens")

	turn = bob.Start(bob.NewThread(`{"model":"small-model"}`), "hold forth")
	bob.Follow(turn.ThreadID, 0).Until(thread.ItemDelta)
	bob.Post(harness.TurnPath(turn)+"/interrupt", "")
	bob.Ends(turn, thread.Interrupted)
	if spent := standing(bob, "me").SpentTokens; spent < 40_000 {
		t.Errorf("a reply of 40,000 words counts as %d tokens", spent)
	}
}

func TestAnOwnersRunningTurnsAreLimitedAndStarveNobody(t *testing.T) {
	dbtest.Each(t, func(t *testing.T) {
		model := newTurnstile()
		site := harness.NewSite(t, model.reply, "max_running_turns = 3",
			limited(`max_running_turns = 2, max_waiting_turns = 7`))
		n := nodes(t, site)
		alice := []*harness.Client{n[0].user("alice"), n[1].user("alice")}
		turns := make([]thread.Turn, 8)
		var all sync.WaitGroup
		for i := range turns {
			id := alice[0].NewThread("")
			all.Go(func() { turns[i] = alice[i%2].Start(id, "hold") })
		}
		all.Wait()
		st := standing(alice[0], "me")
		equal(t, [2]int64{st.RunningTurns, st.WaitingTurns}, [2]int64{2, 6})
		withdrawn := alice[0].Start(alice[0].NewThread(""), "hold never")
		equal(t, withdrawn.WaitingFor[0].Kind, thread.RequestPlace)
		has(t, withdrawn.WaitingFor[0].Detail, true, "max_running_turns")
		for _, id := range []thread.ID{alice[1].NewThread(""), withdrawn.ThreadID} {
			overLimit(t, alice[1].Post(harness.ThreadPath(id)+"/turns", `{"prompt":"hi","queue":true}`),
				thread.OwnerMaxWaitingTurns, "5")
		}
		woken := harness.As[thread.Turn](n[0].Post(harness.TurnPath(withdrawn)+"/wake", ""), http.StatusOK)
		equal(t, woken.Phase, thread.PhaseWaiting)
		alice[0].Post(harness.TurnPath(withdrawn)+"/cancel", "")
		alice[0].Ends(withdrawn, thread.Canceled)
		turns = append(turns, alice[1].Start(alice[1].NewThread(""), "fan out"))

		for _, other := range []*harness.Client{n[0].user("bob"), n[0].Client} {
			other.Ends(other.Start(other.NewThread(""), "hello"), thread.Completed)
		}
		harness.Await(t, model.entered, "the first call")
		for i := range 10 {
			// Those that came first go first.
			equal(t, harness.Await(t, model.entered, "the next call") == "hold child", i >= 7)
			model.release <- struct{}{}
		}
		model.release <- struct{}{}
		for _, turn := range turns {
			alice[0].Ends(turn, thread.Completed)
		}
		equal(t, model.most.Load(), 2)
		equal(t, standing(alice[0], "me").RunningTurns, 0)
	})
}

func TestALineOutlastsAKillAndFollowsAReload(t *testing.T) {
	model := newTurnstile()
	site := harness.NewSite(t, model.reply, limited(`max_running_turns = 1`))
	first := site.Spawn()
	const settings = `{"owner":"alice","profile":"shop"}`
	// A turn that waits for a person has no place.
	first.Approval(first.Start(first.NewThread(settings), `use refund {"order":"1"}`))
	one, two := first.Start(first.NewThread(settings), "hold one"), first.Start(first.NewThread(settings), "hold two")
	harness.Await(t, model.entered, "the first call")
	first.Kill()

	r := &rig{site.Serve(), t, site}
	equal(t, harness.Await(t, model.entered, "the first call again"), "hold one")
	equal(t, standing(r.Client, "alice").WaitingTurns, 1)
	r.reconfigure(limited(`max_running_turns = 2`))
	equal(t, harness.Await(t, model.entered, "the second call"), "hold two")
	close(model.release)
	r.Ends(one, thread.Completed)
	r.Ends(two, thread.Completed)
}

func TestAnOwnersRequestsAreLimitedAcrossNodesAndRestarts(t *testing.T) {
	dbtest.Each(t, func(t *testing.T) {
		var clock calendar
		clock.pass(15 * time.Second)
		site := harness.NewSite(t, obedient, limited(`max_requests_per_minute = 30, max_open_requests = 2`))
		n := nodes(t, site, clock.tell)
		admitted := func(clients ...*harness.Client) (count int) {
			for i := range 50 {
				if clients[i%len(clients)].Get("/v1/inbox").Status == http.StatusOK {
					count++
				}
			}
			return count
		}
		if count := admitted(n[0].user("alice"), n[1].user("alice")); count < 30 || count >= 33 {
			t.Fatalf("%d requests were let in", count)
		}
		n[1].Stop()
		r := &rig{n[1].site.Serve(clock.tell), t, site}
		alice := r.user("alice")
		equal(t, admitted(alice), 2)
		overLimit(t, alice.Get("/v1/inbox"), thread.OwnerMaxRequests, "45")
		for _, other := range []*harness.Client{r.user("bob"), r.as(`{"owner":"alice","role":"approver"}`), r.Client} {
			equal(t, other.Get("/v1/inbox").Status, http.StatusOK)
		}

		clock.pass(45 * time.Second)
		alice.Open("/v1/events")
		alice.Open("/v1/events")
		overLimit(t, alice.Get("/v1/events"), thread.OwnerMaxOpenRequests, "1")
		equal(t, standing(r.as(`{"owner":"carol"}`), "me").Limits, thread.OwnerLimits{
			Period: thread.PeriodMonth, MaxRunningTurns: 16, MaxRequestsPerMinute: 3000, MaxOpenRequests: 64,
			MaxWaitingTurns: 1024,
		})
	})
}
