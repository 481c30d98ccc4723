package oauth

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/oauth2"

	"github.com/holdfast-runtime/holdfast/internal/base/rawjson"
	"github.com/holdfast-runtime/holdfast/internal/base/text"
	"github.com/holdfast-runtime/holdfast/internal/config/datadir"
)

func TestCallersShareOneRenewalWhichNoCancelLoses(t *testing.T) {
	var issued atomic.Int32
	name := func(kind string, n int32) string { return fmt.Sprintf("%s-token-%04d", kind, n) }
	ctx, cancel := context.WithCancel(t.Context())
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		cancel()
		w.Header().Set("Content-Type", "application/json")
		if n := issued.Add(1); r.FormValue("refresh_token") == name("refresh", n-1) {
			fmt.Fprintf(w, `{"access_token":%q,"refresh_token":%q}`, name("access", n), name("refresh", n))
		}
	}))
	defer server.Close()
	dir, redactor := datadir.Dir(t.TempDir()), text.NewRedactor()
	old := login{URL: "u", TokenURL: server.URL, AuthStyle: oauth2.AuthStyleInParams,
		Token: oauth2.Token{AccessToken: name("access", 0), RefreshToken: name("refresh", 0), Expiry: time.Unix(1, 0)}}
	store := func(string) (string, error) { return string(rawjson.Of(old)), nil }
	if err := dir.Logins().Update(ctx, "u", store); err != nil {
		t.Fatal(err)
	}
	logins := Open(dir, redactor)
	if !redactor.Holds(name("refresh", 0)) {
		t.Error("a stored token is not redacted from the start")
	}
	for n := range int32(maxHidden) {
		var callers sync.WaitGroup
		for range 3 {
			callers.Go(func() {
				if token, err := logins.Token(ctx, "u", name("access", n)); token != name("access", n+1) {
					t.Errorf("renewal %d gave %q, %v", n+1, token, err)
				}
			})
		}
		callers.Wait()
	}
	if redactor.Holds(name("access", 0)) || !redactor.Holds(name("access", maxHidden-1)) ||
		!redactor.Holds(name("refresh", maxHidden)) {
		t.Error("the redactor should know the latest tokens, and not all that there ever were")
	}
}

func TestNothingOfALoginGoesInTheClear(t *testing.T) {
	for address, secure := range map[string]bool{
		"https://a.test": true, "http://localhost:1": true, "http://[::1]:1": true,
		"http://a.test": false, "http://localhost.a.test": false, "javascript:alert(1)": false,
		"file://localhost/x": false,
	} {
		u, _ := url.Parse(address)
		if err := checkSecure(u); (err == nil) != secure || err != nil && !strings.Contains(err.Error(), "HTTPS") {
			t.Errorf("%s gave %v", address, err)
		}
	}
}
