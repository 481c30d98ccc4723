// Package push_test checks Web Push against a push service of its own, which decrypts what it gets.
package push_test

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/holdfast-runtime/holdfast/internal/app/daemon"
	"github.com/holdfast-runtime/holdfast/internal/base/pause"
	"github.com/holdfast-runtime/holdfast/internal/model/scripted"
	"github.com/holdfast-runtime/holdfast/internal/testkit/dbtest"
	"github.com/holdfast-runtime/holdfast/internal/testkit/harness"
	"github.com/holdfast-runtime/holdfast/internal/testkit/must"
	"github.com/holdfast-runtime/holdfast/internal/testkit/pushtest"
	"github.com/holdfast-runtime/holdfast/thread"
)

func TestMain(m *testing.M) {
	dir := must.Get(os.MkdirTemp("", "holdfast-push-"))
	defer os.RemoveAll(dir)
	must.Hold(os.Setenv("SSL_CERT_FILE", pushtest.Certificate(dir)) == nil, "a variable can be set")
	harness.Main(m)
}

const (
	subscriptions = "/v1/push/subscriptions"
	// shop's refund waits for an approval.
	shop = `[profiles.shop]
tools = ["request_user_input", "spawn_agent"]
rules = [{ effect = "ask", tool = "refund" }]
dynamic_tools = [{ name = "refund", input_schema = { type = "object" } }]`
	acme, other       = `{"owner":"acme","profile":"shop"}`, `{"owner":"other","profile":"shop"}`
	approve, question = "SECRET refund", "SECRET question"
	both              = "SECRET pair"
)

func script(r *scripted.Request) scripted.Reply {
	switch said := r.LastUser(); {
	case r.Step() > 0:
	case strings.HasSuffix(said, approve):
		return scripted.Use("refund", `{"order":"SECRET"}`)
	case strings.HasSuffix(said, both):
		pair := scripted.Use("spawn_agent", `{"prompt":"`+approve+`"}`)
		pair.Calls = append(pair.Calls, pair.Calls[0])
		return pair
	case strings.HasSuffix(said, question):
		return scripted.Use("request_user_input", `{"questions":[{"id":"q","header":"SECRET","question":"SECRET?",
			"options":[{"label":"a","description":"a"},{"label":"b","description":"b"}]}]}`)
	case strings.HasSuffix(said, "fail"):
		return scripted.Reply{Status: http.StatusUnauthorized}
	}
	return scripted.Say("SECRET answer")
}

// rig is a site with a push service, and a clock that can be put forward.
type rig struct {
	*harness.Client
	t       *testing.T
	site    *harness.Site
	service *pushtest.Service
	ahead   atomic.Int64
}

func newRig(t *testing.T, delay string) *rig {
	site := harness.NewSite(t, script, `push = { hosts = ["127.0.0.1"], delay = "`+delay+`" }`, shop)
	return &rig{t: t, site: site, service: pushtest.New(t)}
}

func (r *rig) serve(site *harness.Site) *harness.Daemon {
	d := site.Serve(func(o *daemon.Options) {
		o.Now = func() time.Time { return time.Now().Add(time.Duration(r.ahead.Load())) }
	})
	r.Client = d.Client
	return d
}

func (r *rig) pass(d time.Duration) { r.ahead.Add(int64(d)) }

func (r *rig) begin(settings, prompt string) thread.Turn {
	return r.Wait(r.Start(r.NewThread(settings), prompt))
}

// awaitOutbox waits until so many rows for browsers meet a condition.
func (r *rig) awaitOutbox(rows int64, condition string) {
	r.t.Helper()
	ctx, cancel := context.WithTimeout(r.t.Context(), harness.Patience)
	defer cancel()
	db := dbtest.Open(r.t, r.site.Data, r.site.Database)
	query := `SELECT count(*) FROM outbox WHERE target LIKE 'push %' AND ` + condition
	if pause.Until(ctx, 20*time.Millisecond, func() bool { return db.Int(query) == rows }) != nil {
		r.t.Fatalf("%s gives %d, want %d", query, db.Int(query), rows)
	}
}

func (r *rig) settle() {
	r.t.Helper()
	r.awaitOutbox(0, "1 = 1")
}

// phone is a browser that has logged in and subscribed.
type phone struct {
	*pushtest.Browser
	harness.Login
	t *testing.T
}

// phone logs in under a new token or, with no draft, as the operator.
func (r *rig) phone(token string, choice thread.PushChoice) *phone {
	r.t.Helper()
	c := r.Client
	if token != "" {
		c = c.With(harness.As[thread.MintedToken](c.Post("/v1/tokens", token), http.StatusCreated).Secret)
	}
	p := &phone{r.service.Subscribe(r.key()), c.LogIn(), r.t}
	draft := thread.PushDraft{Endpoint: p.Endpoint, Keys: p.Keys, PushChoice: choice}
	harness.As[thread.PushSubscription](r.Post(subscriptions, harness.JSON(draft), p.Headers()...), http.StatusCreated)
	return p
}

func (r *rig) key() string {
	return harness.As[thread.PushKey](r.Get("/v1/push/key"), http.StatusOK).Key
}

func (r *rig) subscribed() int {
	return len(harness.As[[]thread.PushSubscription](r.Get(subscriptions), http.StatusOK))
}

func (p *phone) next() pushtest.Message {
	p.t.Helper()
	return harness.Await(p.t, p.Got, "a notice")
}

// got takes all that has come, by where it leads.
func (p *phone) got() (messages map[string]pushtest.Message) {
	messages = map[string]pushtest.Message{}
	for len(p.Got) > 0 {
		m := <-p.Got
		if _, twice := messages[m.Open]; twice {
			p.t.Errorf("%s came twice", m.Plain)
		}
		messages[m.Open] = m
	}
	return messages
}

func (p *phone) refuse(status int, retryAfter, body string) {
	p.Answers <- func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Retry-After", retryAfter)
		w.Header().Set("Location", p.Endpoint)
		w.WriteHeader(status)
		fmt.Fprint(w, body)
	}
}

func (p *phone) hang() {
	p.Answers <- func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() }
}

func page(turn thread.Turn) string { return "#/threads/" + string(turn.ThreadID) }

func equal[T any](t *testing.T, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Fatalf("(-want +got):\n%s", diff)
	}
}
