package egress

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"net/url"
	"strings"
	"testing"

	"github.com/holdfast-runtime/holdfast/internal/base/hosts"
)

// paper is a machine that only writes down what it is asked, so no packet leaves whatever the dialer does.
func paper(log *[]string) Machine {
	names := map[string]string{
		"a.test": "2001:db8::1 192.0.2.1", "inside.test": "10.0.0.1", "mixed.test": "::ffff:169.254.169.254 192.0.2.2",
	}
	return Machine{
		Lookup: func(_ context.Context, _, name string) (found []netip.Addr, _ error) {
			*log = append(*log, "?"+name)
			for address := range strings.FieldsSeq(names[name]) {
				found = append(found, netip.MustParseAddr(address))
			}
			return found, nil
		},
		Connect: func(_ context.Context, _, address string) (net.Conn, error) {
			*log = append(*log, address)
			return nil, errors.New("no answer")
		},
	}
}

func TestOnlyAllowedNamesAreLookedUpAndOnlyAllowedAddressesDialed(t *testing.T) {
	for _, c := range []struct{ list, target, asked, refused string }{
		{"a.test", "a.test:443", "?a.test 192.0.2.1:443 [2001:db8::1]:443", ""},
		{"a.test", "secret.b.test:443", "", "secret.b.test:443"},
		{"a.test", "192.0.2.1:443", "", "192.0.2.1:443"},
		{"*", "inside.test:80", "?inside.test", "10.0.0.1 (the private address of inside.test)"},
		{"inside.test", "inside.test:80", "?inside.test", "10.0.0.1 (the private address of inside.test)"},
		{"inside.test 10.0.0.0/8", "inside.test:80", "?inside.test 10.0.0.1:80", ""},
		{"10.0.0.0/8", "inside.test:80", "", "inside.test:80"},
		{"mixed.test", "mixed.test:80", "?mixed.test 192.0.2.2:80", ""},
		{"*", "169.254.169.254:80", "", "169.254.169.254:80"},
		{"*", "[::ffff:127.0.0.1]:80", "", "127.0.0.1:80"},
		{"*", "2130706433:80", "", ""},
		{"*.test", "*.a.test:80", "", ""},
		{"localhost:80", "localhost:80", "127.0.0.1:80 [::1]:80", ""},
		{"127.0.0.1:80", "localhost:80", "127.0.0.1:80", ""},
	} {
		var log []string
		dialer := Dialer{Machine: paper(&log), Allowed: hosts.Of(strings.Fields(c.list)...)}
		_, err := dialer.Dial(t.Context(), "tcp", c.target)
		var refused string
		if refusal, ok := errors.AsType[*Refusal](err); ok {
			refused = refusal.Entry()
		}
		if err == nil || strings.Join(log, " ") != c.asked || refused != c.refused {
			t.Errorf("%+v: it asked for %q, and gave %v", c, log, err)
		}
	}
}

func TestTheMachinesOwnProxyGetsOnlyWhatIsAllowed(t *testing.T) {
	upstream := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Proxy-Authorization") != Basic("me", "pw") || r.Host == "blocked.test:22" {
			w.WriteHeader(http.StatusForbidden)
			return
		}
		conn, _, _ := http.NewResponseController(w).Hijack()
		fmt.Fprint(conn, "HTTP/1.1 200 OK\r\n\r\nhello from ", r.Host)
		conn.Close()
	}))
	defer upstream.Close()
	machine, at := paper(new([]string)), upstream.Listener.Addr().String()
	machine.Proxy = http.ProxyURL(&url.URL{Scheme: "http", Host: at, User: url.UserPassword("me", "pw")})
	machine.Connect = func(context.Context, string, string) (net.Conn, error) { return net.Dial("tcp", at) }
	for target, want := range map[string]string{
		"unknown.test:22": "hello from unknown.test:22", "blocked.test:22": "proxy answered 403",
		"inside.test:22": "the private address", "a.example:22": "not among",
	} {
		conn, err := Dialer{Machine: machine, Allowed: hosts.Of("*.test")}.Dial(t.Context(), "tcp", target)
		got := fmt.Append(nil, err)
		if err == nil {
			got, _ = io.ReadAll(conn)
			conn.Close()
		}
		if !strings.Contains(string(got), want) {
			t.Errorf("%s gave %q, want %q", target, got, want)
		}
	}
}
