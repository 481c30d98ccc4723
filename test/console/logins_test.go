package console_test

import (
	"errors"
	"io"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/holdfast-runtime/holdfast/internal/app/daemon"
	"github.com/holdfast-runtime/holdfast/internal/testkit/browser"
	"github.com/holdfast-runtime/holdfast/internal/testkit/dbtest"
	"github.com/holdfast-runtime/holdfast/internal/testkit/harness"
	"github.com/holdfast-runtime/holdfast/thread"
)

func TestLogins(t *testing.T) {
	dbtest.Each(t, func(t *testing.T) {
		var ahead atomic.Int64
		clock := func(o *daemon.Options) {
			o.Now = func() time.Time { return time.Now().Add(time.Duration(ahead.Load())) }
		}
		site := harness.NewSite(t, obey)
		d := site.Serve(clock)

		t.Run("a link works once", func(t *testing.T) {
			code := d.NewCode()
			var wins atomic.Int32
			var rivals sync.WaitGroup
			for range 8 {
				rivals.Go(func() {
					if d.Redeem(code).Status == http.StatusCreated {
						wins.Add(1)
					}
				})
			}
			rivals.Wait()
			equal(t, wins.Load(), 1)
			for _, bad := range []string{code, "", "wrong", `\u0000`, d.LogIn().Key} {
				d.Redeem(bad).Refused(http.StatusUnauthorized, "expired or has been used")
			}
			d.Redeem(strings.Repeat("x", 2000)).Refused(http.StatusRequestEntityTooLarge, "1024 bytes")
		})
		t.Run("both halves are needed", func(t *testing.T) {
			l, other := d.LogIn(), d.LogIn("Origin", "https"+strings.TrimPrefix(d.URL, "http"))
			equal(t, []any{l.Cookie.HttpOnly, l.Cookie.SameSite, l.Cookie.Secure, other.Cookie.Secure},
				[]any{true, http.SameSiteStrictMode, false, true})
			equal(t, l.Status(d.Client), http.StatusOK)
			for _, wrong := range [][]string{
				{"Cookie", ""}, {"Holdfast-Login", ""}, {"Holdfast-Login", other.Key},
				{"Holdfast-Login", l.Cookie.Value},
				{"Holdfast-Login", d.NewCode()}, {"Holdfast-Login", "", "Authorization", "Bearer " + l.Key},
			} {
				equal(t, l.Status(d.Client, wrong...), http.StatusUnauthorized)
			}
			equal(t, l.Status(d.Client, "Origin", "http://127.0.0.1:1"), http.StatusForbidden)
			d.Post("/v1/login-links", "", l.Headers()...).Refused(http.StatusForbidden, "the operator's token")
		})
		t.Run("only hashes are kept", func(t *testing.T) {
			l, code := d.LogIn(), d.NewCode()
			db, listed := dbtest.Open(t, site.Data, site.Database), d.Get("/v1/logins").Body
			for _, secret := range []string{l.Key, l.Cookie.Value, code} {
				equal(t, db.Int(`SELECT count(*) FROM logins WHERE secret = '`+secret+`' OR cookie = '`+secret+`'`), 0)
				equal(t, strings.Contains(listed+d.Log.String(), secret), false)
			}
			equal(t, strings.Contains(listed, string(l.Login.ID)), true)
		})
		t.Run("revoking ends streams", func(t *testing.T) {
			l, other, code := d.LogIn(), d.LogIn(), d.NewCode()
			ended, kept := d.Open("/v1/events?live=true", l.Headers()...),
				d.Open("/v1/events?live=true", other.Headers()...)
			equal(t, d.Do(http.MethodDelete, "/v1/logins/"+string(l.Login.ID), "").Status, http.StatusNoContent)
			awaitEnd(t, ended)
			d.Do(http.MethodDelete, "/v1/logins/"+string(l.Login.ID), "").Refused(http.StatusNotFound, "no login")
			id := d.NewThread("")
			equal(t, []any{l.Status(d.Client), kept.Until(thread.ThreadStarted).ThreadID},
				[]any{http.StatusUnauthorized, id})

			equal(t, d.Do(http.MethodDelete, "/v1/logins", "").Status, http.StatusNoContent)
			awaitEnd(t, kept)
			equal(t, []any{d.Redeem(code).Status, d.Get("/v1/logins").Body},
				[]any{http.StatusUnauthorized, "[]\n"})
		})
		t.Run("a login outlives the daemon, until it goes unused", func(t *testing.T) {
			used, unused, code := d.LogIn(), d.LogIn(), d.NewCode()
			d.Stop()
			d = site.Serve(clock)
			ahead.Add(int64(5 * time.Minute))
			d.Redeem(code).Refused(http.StatusUnauthorized, "expired")
			for range 2 {
				ahead.Add(int64(20 * 24 * time.Hour))
				equal(t, used.Status(d.Client), http.StatusOK)
			}
			equal(t, unused.Status(d.Client), http.StatusUnauthorized)
			equal(t, len(harness.As[[]thread.Login](d.Get("/v1/logins"), http.StatusOK)), 1)
		})
		t.Run("a new token shuts it out", func(t *testing.T) {
			l := d.LogIn()
			d.Stop()
			d = site.Serve(clock, func(o *daemon.Options) {
				o.Environ = []string{"HOLDFAST_TOKEN=another-" + harness.Token, "TEST_MODEL_KEY=k"}
			})
			unmarked, _, _ := strings.Cut(l.Key, ".")
			equal(t, l.Status(d.Client), http.StatusUnauthorized)
			equal(t, l.Status(d.Client, "Holdfast-Login", unmarked), http.StatusUnauthorized)
		})
	})
}

// awaitEnd requires that the daemon ends a stream, and not the reader's patience.
func awaitEnd(t *testing.T, stream *harness.Stream) {
	t.Helper()
	if e, err := stream.Read(); !errors.Is(err, io.ErrUnexpectedEOF) {
		t.Fatalf("the stream gave %q and %v, want its end", e.Name, err)
	}
}

func TestLoginsHoldOnEveryNode(t *testing.T) {
	t.Run("postgres", func(t *testing.T) {
		t.Parallel()
		site := harness.NewSite(t, obey)
		one, two := site.Serve(), site.Another().Serve()
		l := one.LogIn()
		stream := two.Open("/v1/events?live=true", l.Headers()...)
		equal(t, one.Do(http.MethodDelete, "/v1/logins", "").Status, http.StatusNoContent)
		equal(t, l.Status(two.Client), http.StatusUnauthorized)
		awaitEnd(t, stream)
	})
}

func TestLoggingInAndOutInABrowser(t *testing.T) {
	t.Parallel()
	d, second, tab := harness.NewSite(t, obey).Serve(), harness.NewSite(t, obey).Serve(), browser.Open(t)
	id, spent := d.NewThread(""), d.NewCode()
	other := harness.As[harness.Login](d.Redeem(spent, "User-Agent", "Mozilla/5.0 (iPhone) Mobile Safari"),
		http.StatusCreated)
	d.LogIn("User-Agent", "Mozilla/5.0 (iPhone) Mobile Safari")
	tab.Load(d.URL + "/#/login/" + spent)
	tab.Sees(".gate", "This link has expired or has already been used.", "holdfast web")

	tab.LogIn(d.Client, d.URL)
	equal(t, browser.Eval[[]string](tab, `[location.hash, (await fetch('v1/threads')).status + document.cookie]`),
		[]string{"#/inbox", "401"})
	// Neither another link nor another daemon on this host leaves the browser logged out, or in twice.
	tab.LogIn(d.Client, d.URL)
	tab.LogIn(second.Client, second.URL)
	tab.Load(d.URL + "/#/settings")
	tab.Sees(".settings", "Safari on iPhone", "This browser")
	// A double click revokes one, though another may have taken its row.
	tab.DoubleClick(".settings li:has(+ li button) button", "Revoke")
	tab.Until(`all('button').filter((button) => button.innerText === 'Revoke').length === 1`)
	tab.Press("Revoke")
	tab.Lacks(".settings", "iPhone")
	left := harness.As[[]thread.Login](d.Get("/v1/logins"), http.StatusOK)
	equal(t, len(left) == 1 && left[0].ID != other.Login.ID, true)

	tab.Go(page(id))
	tab.Type(message, "half a thought")
	d.Do(http.MethodDelete, "/v1/logins", "")
	tab.Sees(".gate", "expired or was revoked")
	tab.Go("#/login/" + d.NewCode())
	tab.Click(".recent a", "Untitled")
	tab.Sees(message, "half a thought")

	tab.Go("#/settings")
	tab.Press("Log out")
	tab.Sees(".gate", "Log in")
	equal(t, d.Get("/v1/logins").Body, "[]\n")
}
