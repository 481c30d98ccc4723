package web

import (
	"compress/gzip"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"github.com/holdfast-runtime/holdfast/internal/base/egress"
	"github.com/holdfast-runtime/holdfast/internal/base/rawjson"
	"github.com/holdfast-runtime/holdfast/internal/decide/policy"
	"github.com/holdfast-runtime/holdfast/internal/testkit/mcptest"
	"github.com/holdfast-runtime/holdfast/internal/tool"
	"github.com/holdfast-runtime/holdfast/internal/workspace"
	"github.com/holdfast-runtime/holdfast/thread"
)

// world is a network in which every address leads to one server on loopback, so no packet goes elsewhere.
type world struct {
	t      *testing.T
	tool   tool.Tool
	dialed []string
}

func newWorld(t *testing.T, serve http.HandlerFunc) *world {
	w, server := &world{t: t}, httptest.NewServer(serve)
	t.Cleanup(server.Close)
	w.tool = Tool(egress.Machine{
		Lookup: func(_ context.Context, _, name string) ([]netip.Addr, error) {
			if name == "inside.test" {
				return []netip.Addr{netip.MustParseAddr("10.0.0.1")}, nil
			}
			return []netip.Addr{netip.MustParseAddr("192.0.2.1")}, nil
		},
		Connect: func(_ context.Context, _, address string) (net.Conn, error) {
			w.dialed = append(w.dialed, address)
			return net.Dial("tcp", server.Listener.Addr().String())
		},
	}, "1")
	return w
}

func scopeOf(list string) tool.Scope {
	network := thread.Network(strings.Fields(list))
	guard := policy.New([]thread.Rule{{Effect: thread.EffectDeny, Host: "denied.test"}}, nil).Guard(policy.Authority{})
	return tool.Scope{Scope: workspace.Scope{Network: network.All(), Hosts: network, Guard: &guard}}
}

func (w *world) fetch(list, url string) tool.Result {
	w.t.Helper()
	planned, err := w.tool.Plan(w.t.Context(), scopeOf(list), rawjson.Of(input{url}))
	if w.dialed = nil; err != nil {
		w.t.Fatal(err)
	}
	return w.tool.Run(w.t.Context(), scopeOf(list), planned, nil)
}

func TestFetchReachesNothingUnlistedByRedirectOrDNS(t *testing.T) {
	w := newWorld(t, func(w http.ResponseWriter, r *http.Request) {
		if to := r.URL.Query().Get("to"); to != "" {
			http.Redirect(w, r, to, http.StatusFound)
		} else if r.URL.Path == "/loop" {
			http.Redirect(w, r, "/loop", http.StatusFound)
		} else {
			fmt.Fprint(w, "arrived")
		}
	})
	const public = "192.0.2.1:80"
	for _, c := range []struct{ list, url, dialed, told, denial string }{
		{"*", "http://inside.test/", "", "10.0.0.1 (the private address of inside.test)", "inside.test"},
		{"inside.test", "http://inside.test/", "", "Only the user", "10.0.0.1"},
		{"inside.test 10.0.0.1", "http://inside.test/", "10.0.0.1:80", "arrived", ""},
		{"*", "http://a.test/?to=http://169.254.169.254/", public, "not among", "169.254.169.254"},
		{"*", "http://a.test/?to=http://localhost:81/", public, "not among", "localhost:81"},
		{"*.test", "http://a.test/?to=http://inside.test/", public, "private address", "inside.test"},
		{"a.test", "http://a.test/?to=http://b.test/x", public, "redirects to http://b.test/x", "b.test"},
		{"*", "http://a.test/?to=http://b.test/x", public, "call web_fetch with http://b.test/x", ""},
		{"*.test", "http://a.test/?to=http://b.test/x", public + " " + public, "redirected to http://b.test/x", ""},
		{"*.test", "http://a.test/?to=http://u@Denied.test/", public, "a rule covers that host", ""},
		{"*", "http://a.test/?to=file:///etc/passwd", public, "unsupported protocol", ""},
		{"*", "http://a.test/loop", strings.TrimSpace(strings.Repeat(public+" ", 10)), "10 redirects", ""},
	} {
		got := w.fetch(c.list, c.url)
		if strings.Join(w.dialed, " ") != c.dialed || !strings.Contains(got.Output+got.Note, c.told) ||
			!strings.Contains(got.SandboxDenial, c.denial) || c.denial == "" && got.SandboxDenial != "" {
			t.Errorf("%+v dialed %q and gave %+v", c, w.dialed, got)
		}
	}
}

func TestWhoDecidesOnAFetch(t *testing.T) {
	postures := []thread.Posture{thread.Ask, thread.AutoReview, thread.FullAccess}
	rule := func(effect thread.Effect) []thread.Rule { return []thread.Rule{{Effect: effect, Tool: name}} }
	host := func(effect thread.Effect) []thread.Rule { return []thread.Rule{{Effect: effect, Host: "*.a.test"}} }
	for _, c := range []struct {
		list, url, needs, want string
		rules                  []thread.Rule
	}{
		{"*", "A.test/x", "a.test", "ask allow allow", nil},
		{"*", "http://bücher.test:8080", "xn--bcher-kva.test:8080", "ask allow allow", nil},
		{"*", "a.test", "a.test", "allow allow allow", rule(thread.EffectAllow)},
		{"* a.test", "a.test", "", "allow allow allow", nil},
		{"a.test", "a.test", "", "ask deny ask", rule(thread.EffectAsk)},
		{"*", "a.test", "a.test", "deny deny deny", rule(thread.EffectDeny)},
		{"registries", "a.test", "a.test", "ask deny deny", rule(thread.EffectAllow)},
		{"", "a.test", "a.test", "ask deny deny", nil},
		{"*", "B.a.test.", "b.a.test", "allow allow allow", host(thread.EffectAllow)},
		{"*", "b.test", "b.test", "ask allow allow", host(thread.EffectAllow)},
		{"", "b.a.test", "b.a.test", "ask deny deny", host(thread.EffectAllow)},
		{"*", "b.a.test", "b.a.test", "ask deny ask", host(thread.EffectAsk)},
		{"*.test", "b.a.test", "", "deny deny deny", host(thread.EffectDeny)},
		{"*", "http://169.254.169.254/", "169.254.169.254:80", "ask deny deny", rule(thread.EffectAllow)},
		{"* localhost:3000", "http://127.0.0.1:3000", "", "allow allow allow", nil},
		{"* localhost:3000", "http://localhost:3001", "localhost:3001", "ask deny deny", nil},
	} {
		planned, err := plan(t.Context(), scopeOf(c.list), rawjson.Of(input{c.url}))
		var got []string
		for _, posture := range postures {
			authority := policy.Authority{Posture: posture, Mode: thread.ModePlan, TrustMode: true, Rules: c.rules}
			got = append(got, string(policy.New(nil, nil).Judge(authority, planned.Action).Effect))
		}
		if err != nil || strings.Join(got, " ") != c.want || strings.Join(planned.Action.Needs.Hosts, "") != c.needs {
			t.Errorf("%+v needs %q, and gives %q, %v", c, planned.Action.Needs.Hosts, got, err)
		}
	}
	for _, bad := range []string{"", "file:///etc/passwd", "http://a.test@b.test", "http://0x7f.1", "http://*.a.test",
		"http://a.test:99999", "http://[fe80::1%25eth0]/", "a.test/" + strings.Repeat("x", maxURLBytes)} {
		if _, err := plan(t.Context(), scopeOf("*"), rawjson.Of(input{bad})); err == nil {
			t.Errorf("%.40q was taken", bad)
		}
	}
}

func TestPagesBecomeText(t *testing.T) {
	png, _ := base64.StdEncoding.DecodeString(mcptest.PNG)
	late := "<!--" + strings.Repeat(" ", 2000) + "--><p>café"
	pages := []struct{ kind, body, want string }{
		{"text/html", `<title> The  Guide </title><script>no()</script><nav>Home</nav>` +
			`<h1>Use</h1><a href="../b">B</a>` +
			`<img alt=x src="data:image/png;base64,AAAA"><pre><code class="language-go">a &lt; b</code></pre>` +
			`<table><tr><th>k<th>v<tr><td>1<td>2</table>`,
			"Title: The Guide\n\n# Use\n\n[B](http://a.test/b)\n\n```go\na < b\n```\n\n" +
				"| k | v |\n|---|---|\n| 1 | 2 |"},
		{"text/html; charset=Shift_JIS", "<p>\x93\xfa\x96\x7b", "日本"},
		{"text/html", `<meta charset="koi8-r"><p>` + "\xcd\xc9\xd2", "мир"},
		{"text/html", late, "café"},
		{"text/plain", "caf\xe9s", "cafés"},
		{"text/plain", "\xff\xfeh\x00i\x00", "hi"},
		{"application/json", "\ufeff" + `{"a":"<b>"}`, `{"a":"<b>"}`},
		{"image/png", string(png), "The image follows."},
	}
	w := newWorld(t, func(w http.ResponseWriter, r *http.Request) {
		page := pages[len(r.URL.RawQuery)]
		w.Header().Set("Content-Type", page.kind)
		_, _ = io.WriteString(w, page.body)
	})
	for i, page := range pages {
		got := w.fetch("*", "http://a.test/docs/a?"+strings.Repeat("i", i))
		if got.Failed || got.Output != page.want || (len(got.Images) == 1) != (page.kind == "image/png") {
			t.Errorf("%.60q gave\n%.300q, want\n%q", page.body, got.Output, page.want)
		}
	}
}

func TestAnswersAreBoundedAndFailuresNamed(t *testing.T) {
	w := newWorld(t, func(w http.ResponseWriter, r *http.Request) {
		switch r.URL.Path {
		case "/endless":
			w.Header().Set("Content-Type", "text/plain")
			w.Header().Set("Content-Encoding", "gzip")
			packed, _ := gzip.NewWriterLevel(w, gzip.BestSpeed)
			for err := error(nil); err == nil; {
				_, err = packed.Write(slices.Repeat([]byte("é"), 32<<10))
				err = errors.Join(err, packed.Flush())
			}
		case "/bomb":
			fmt.Fprint(w, "<html><table><tr><th>a<tr><td rowspan=99999 colspan=99999>b</table>")
		case "/pdf":
			fmt.Fprint(w, "%PDF-1.7")
		default:
			http.Error(w, strings.Repeat("gone ", 9000), http.StatusNotFound)
		}
	})
	if got := w.fetch("*", "http://a.test/endless"); got.Failed || len(got.Output) > maxTextBytes ||
		!strings.HasPrefix(got.Output, "éé") || !strings.Contains(got.Note, "only its start") {
		t.Errorf("%d bytes, %.40q: %s", len(got.Output), got.Output, got.Note)
	}
	for path, want := range map[string]string{
		"pdf": `"application/pdf"`, "missing": "404 Not Found.\ngone", "bomb": "too large",
	} {
		if got := w.fetch("*", "http://a.test/"+path); !got.Failed || !strings.Contains(got.Output, want) ||
			len(got.Output) > 2*maxErrorBytes {
			t.Errorf("%s gave %.200q", path, got.Output)
		}
	}
}
