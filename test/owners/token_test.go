package owners_test

import (
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/holdfast-runtime/holdfast/internal/app/daemon"
	"github.com/holdfast-runtime/holdfast/internal/testkit/dbtest"
	"github.com/holdfast-runtime/holdfast/internal/testkit/harness"
	"github.com/holdfast-runtime/holdfast/thread"
)

func TestARevokedOrExpiredTokenStopsOnEveryNode(t *testing.T) {
	dbtest.Each(t, func(t *testing.T) {
		var ahead atomic.Int64
		clock := func(o *daemon.Options) {
			o.Now = func() time.Time { return time.Now().Add(time.Duration(ahead.Load())) }
		}
		site := harness.NewSite(t, obedient)
		r := &rig{site.Serve(clock), t, site}
		other := r.Client
		if site.Database != "" {
			other = site.Another().Serve(clock).Client
		}
		refusal := other.With("hft_forged").Get("/v1/threads")
		refusal.Refused(http.StatusUnauthorized, "token")
		ends := func(token thread.MintedToken, end func()) {
			c := other.With(token.Secret)
			feed := c.Open("/v1/events?live=true")
			end()
			began := time.Now()
			if _, err := feed.Read(); err == nil || time.Since(began) >= harness.Patience {
				t.Fatalf("the stream outlived its token: %v", err)
			}
			equal(t, c.Get("/v1/threads").Body, refusal.Body)
		}
		revoked, expiring := r.mint(`{"owner":"a"}`), r.mint(`{"owner":"b","expires_in":1800}`)
		kept := harness.As[thread.MintedToken](r.Post("/v1/tokens", `{"owner":"c"}`, "Idempotency-Key", "k"),
			http.StatusCreated)
		ends(revoked, func() {
			equal(t, r.Do(http.MethodDelete, "/v1/tokens/"+string(revoked.ID), "").Status, http.StatusNoContent)
			r.With(revoked.Secret).Get("/v1/threads").Refused(http.StatusUnauthorized, "token")
		})
		ends(expiring, func() { ahead.Store(int64(31 * time.Minute)) })
		equal(t, other.With(kept.Secret).Get("/v1/threads").Status, http.StatusOK)

		listed := r.Get("/v1/tokens").Body
		has(t, listed, true, string(kept.ID))
		has(t, listed, false, string(expiring.ID), string(revoked.ID))
		has(t, listed, false, kept.Secret)
		equal(t, len(dbtest.Traces(t, site.Data, site.Database, strings.TrimPrefix(kept.Secret, "hft_"))), 0)
	})
}

func TestATokenIsAskedForExactly(t *testing.T) {
	t.Parallel()
	r := newRig(t, shop)
	for body, cause := range map[string]string{
		`{}`: "needs an owner", `{"owner":"","role":"viewer"}`: "all_owners", `{"all_owners":true}`: "all_owners",
		`{"owner":" a"}`: "no space", `{"owner":"a","role":"operator"}`: "role", `{"owner":"a","ttl":5}`: "expires_in",
		`{"owner":"a","profile":"shops"}`: "default, shop", `{"owner":"a","expires_in":0}`: "expires_in",
		`{"owner":"a","scope":"x"}`: "no field",
	} {
		r.Post("/v1/tokens", body).Refused(http.StatusBadRequest, cause)
	}
	r.Post("/v1/tokens", `{"owner":"a","role":"viewer","thread_id":"x"}`).Refused(http.StatusNotFound, "not found")
}

func TestATokenForOneThreadSeesNoOther(t *testing.T) {
	each(t, func(t *testing.T, r *rig) {
		alice, one := r.user("alice"), r.as(`{"owner":"alice","profile":"shop","thread_id":"chat"}`)
		alice.Approval(alice.Start(alice.NewThread(""), `use refund {"order":"SECRET"}`))
		one.Post("/v1/threads", "").Refused(http.StatusForbidden, "no other")
		one.Ends(one.Start(one.NewThread(`{"id":"chat"}`), `use spawn_agent {"prompt":"a"}`), thread.Completed)
		equal(t, one.Snapshot(one.Snapshot("chat").Children[0].ThreadID).Thread.RootThreadID, "chat")
		one.Post("/v1/threads/chat/fork", "").Refused(http.StatusForbidden, "may not")
		equal(t, len(list[thread.Thread](one, "/v1/threads?include_children=true")), 2)
		equal(t, one.Get("/v1/inbox").Body, "[]\n")
		equal(t, harness.As[thread.UsageReport](one.Get("/v1/usage"), http.StatusOK).Totals.ModelCalls, 3)
		equal(t, one.Open("/v1/events").Until(thread.ThreadStarted).ThreadID, "chat")
	}, shop)
}
