package console_test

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

func mint(c *harness.Client, draft string, headers ...string) thread.MintedToken {
	return harness.As[thread.MintedToken](c.Post("/v1/tokens", draft, headers...), http.StatusCreated)
}

func linkUnder(c *harness.Client, token thread.MintedToken, headers ...string) harness.Response {
	return c.Post("/v1/login-links", `{"token_id":"`+string(token.ID)+`"}`, headers...)
}

func bearing(token thread.MintedToken) []string {
	return []string{"Authorization", "Bearer " + token.Secret}
}

func codeOf(link harness.Response) string {
	return harness.As[thread.LoginLink](link, http.StatusCreated).Code
}

func TestALoginHasItsTokensAccessAndEndsWithIt(t *testing.T) {
	dbtest.Each(t, func(t *testing.T) {
		var ahead atomic.Int64
		site := harness.NewSite(t, obey)
		d := site.Serve(func(o *daemon.Options) {
			o.Now = func() time.Time { return time.Now().Add(time.Duration(ahead.Load())) }
		}).Client
		under := func(token thread.MintedToken) harness.Login { return d.LogInBy(codeOf(linkUnder(d, token))) }
		for _, settings := range []string{`{"owner":"acme"}`, `{"owner":"other"}`, ""} {
			d.NewThread(settings)
		}

		t.Run("never more", func(t *testing.T) {
			operator, staff := d.LogIn(), under(mint(d, `{"role":"viewer","all_owners":true}`))
			token := mint(d, `{"role":"approver","owner":"acme","name":"ana"}`)
			ana := d.LogInBy(codeOf(d.Post("/v1/login-links", "", bearing(token)...)))
			get := func(l harness.Login, path string) harness.Response {
				return d.Do(http.MethodGet, path, "", l.Headers()...)
			}
			actor := thread.Actor{
				Role: "approver", Owner: "acme", Name: "ana", TokenID: token.ID, LoginID: ana.Login.ID,
			}
			equal(t, harness.As[thread.Identity](get(ana, "/v1/me"), http.StatusOK),
				thread.Identity{Actor: actor, Rights: []thread.Right{"approve", "read"}, ExpiresAt: token.ExpiresAt})
			for i, l := range []harness.Login{ana, staff, operator} {
				equal(t, len(harness.As[[]thread.Thread](get(l, "/v1/threads"), http.StatusOK)), i+1)
			}
			equal(t, len(harness.As[[]thread.Login](get(ana, "/v1/logins"), http.StatusOK)), 1)
			equal(t, strings.Contains(ana.Key, "."), false) // It tells nothing of the operator's token.
			for _, path := range []string{"/v1/threads", "/v1/tokens", "/v1/login-links"} {
				d.Post(path, "{}", ana.Headers()...).Refused(http.StatusForbidden, "")
			}
			linkUnder(d, mint(d, `{"role":"viewer","owner":"other"}`), bearing(token)...).
				Refused(http.StatusForbidden, "only for itself")
			linkUnder(d, mint(d, `{"owner":"acme"}`)).Refused(http.StatusBadRequest, "a user's token")
			d.Do(http.MethodDelete, "/v1/logins/"+string(operator.Login.ID), "", ana.Headers()...).
				Refused(http.StatusNotFound, "no login")
			d.Do(http.MethodDelete, "/v1/logins", "", ana.Headers()...)
			equal(t, []int{ana.Status(d), staff.Status(d), operator.Status(d)}, []int{401, 200, 200})
			last := harness.As[[]thread.AuditEntry](d.Get("/v1/audit?newest=true&action=login"), http.StatusOK)
			equal(t, []thread.Actor{last[0].Actor, last[1].Actor}, []thread.Actor{actor, actor})
		})
		t.Run("a browser's tokens end with its login", func(t *testing.T) {
			browser := d.LogIn()
			d.Post("/v1/tokens", `{"owner":"acme","expires_in":2592001}`, browser.Headers()...).
				Refused(http.StatusBadRequest, "30 days")
			linkUnder(d, mint(d, `{"role":"viewer","owner":"acme"}`), browser.Headers()...).
				Refused(http.StatusForbidden, "that it has made")
			token := mint(d, `{"role":"viewer","owner":"acme"}`, browser.Headers()...)
			code := codeOf(linkUnder(d, token, browser.Headers()...))
			d.Redeem(code, browser.Headers()...).Refused(http.StatusConflict, "another browser")
			guest := d.LogInBy(code)

			again := d.LogInBy(d.NewCode(), browser.Headers()...)
			equal(t, []any{again.Login.ID, browser.Status(d), guest.Status(d)}, []any{browser.Login.ID, 401, 200})
			d.Do(http.MethodDelete, "/v1/logins/"+string(again.Login.ID), "")
			equal(t, []int{guest.Status(d), d.With(token.Secret).Get("/v1/me").Status}, []int{401, 401})
		})
		for name, end := range map[string]func(thread.MintedToken){
			"revoked": func(token thread.MintedToken) { d.Do(http.MethodDelete, "/v1/tokens/"+string(token.ID), "") },
			"erased":  func(thread.MintedToken) { d.Do(http.MethodDelete, "/v1/owners/leaving", "") },
			"expired": func(thread.MintedToken) { ahead.Add(int64(time.Minute)) },
		} {
			t.Run(name, func(t *testing.T) {
				token := mint(d, `{"role":"viewer","owner":"leaving","expires_in":60}`)
				l, code := under(token), codeOf(linkUnder(d, token))
				stream := d.Open("/v1/events?live=true", l.Headers()...)
				end(token)
				equal(t, []int{l.Status(d), d.Redeem(code).Status}, []int{401, 401})
				awaitEnd(t, stream)
				equal(t, strings.Contains(d.Get("/v1/logins").Body, "leaving"), false)
			})
		}
	})
}
