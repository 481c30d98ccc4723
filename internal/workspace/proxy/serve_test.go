package proxy

import (
	"context"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"net/url"
	"testing"

	"github.com/holdfast-runtime/holdfast/internal/base/egress"
	"github.com/holdfast-runtime/holdfast/internal/base/hosts"
	"github.com/holdfast-runtime/holdfast/internal/testkit/must"
)

func TestAWalledProxyReachesOnlyTheListedHosts(t *testing.T) {
	served := http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusNoContent) })
	plain, secure := httptest.NewServer(served), httptest.NewTLSServer(served)
	defer plain.Close()
	defer secure.Close()
	// This machine's whole network is those two servers.
	network := map[string]net.Listener{"192.0.2.2:80": plain.Listener, "192.0.2.2:443": secure.Listener}
	machine := egress.Machine{
		Lookup: func(context.Context, string, string) ([]netip.Addr, error) {
			return []netip.Addr{netip.MustParseAddr("192.0.2.2")}, nil
		},
		Connect: func(ctx context.Context, _, address string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, "tcp", network[address].Addr().String())
		},
	}
	dialer := egress.Dialer{Machine: machine, Allowed: hosts.Of("example.com"), Walled: true}
	proxy := httptest.NewServer(newServer(dialer, "password", io.Discard))
	defer proxy.Close()
	client := secure.Client()
	client.Transport.(*http.Transport).Proxy = http.ProxyURL(&url.URL{
		Scheme: "http", Host: proxy.Listener.Addr().String(), User: url.UserPassword(user, "password"),
	})
	for target, want := range map[string]int{
		"http://example.com": http.StatusNoContent, "https://example.com": http.StatusNoContent,
		"http://other.test": http.StatusForbidden,
	} {
		answer, err := client.Do(must.Get(http.NewRequestWithContext(t.Context(), http.MethodGet, target, nil)))
		if err != nil {
			t.Fatal(err)
		}
		answer.Body.Close()
		if answer.StatusCode != want {
			t.Errorf("%s: got %s", target, answer.Status)
		}
	}
}
