package console_test

import (
	"context"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/holdfast-runtime/holdfast/internal/testkit/harness"
)

// gateway is a reverse proxy that serves a daemon under a path prefix, and keeps
// its address when the daemon is replaced.
type gateway struct {
	URL    string
	target atomic.Pointer[url.URL]
	// streams counts the open event streams, and counted signals each change of that.
	streams atomic.Int32
	counted chan struct{}

	t      *testing.T
	mu     sync.Mutex
	faults []*fault
}

func newGateway(t *testing.T, daemon string) *gateway {
	const prefix = "/team/agents"
	g := &gateway{t: t, counted: make(chan struct{}, 1)}
	g.aim(t, daemon)
	proxy := &httputil.ReverseProxy{
		Rewrite: func(r *httputil.ProxyRequest) {
			r.SetURL(g.target.Load())
			r.Out.Host = r.In.Host
		},
		ErrorHandler: func(w http.ResponseWriter, _ *http.Request, _ error) { w.WriteHeader(http.StatusBadGateway) },
		ErrorLog:     log.New(io.Discard, "", 0),
	}
	server := httptest.NewServer(http.StripPrefix(prefix,
		http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if strings.HasSuffix(r.URL.Path, "/events") {
				g.count(1)
				defer g.count(-1)
			}
			g.pass(proxy, w, r)
		})))
	t.Cleanup(func() {
		server.CloseClientConnections()
		server.Close()
	})
	g.URL = server.URL + prefix
	return g
}

func (g *gateway) count(streams int32) {
	g.streams.Add(streams)
	select {
	case g.counted <- struct{}{}:
	default:
	}
}

func (g *gateway) aim(t *testing.T, daemon string) {
	target, err := url.Parse(daemon)
	harness.Check(t, err)
	g.target.Store(target)
}

// fault befalls the requests whose "METHOD /path?query" matches, until it ends.
type fault struct {
	t       *testing.T
	pattern *regexp.Regexp
	serve   func(f *fault, daemon http.Handler, w http.ResponseWriter, r *http.Request)
	hits    chan struct{}
	ended   context.Context
	End     context.CancelFunc
}

// Hit waits until the fault has met a request.
func (f *fault) Hit() {
	f.t.Helper()
	harness.Await(f.t, f.hits, "a request like "+f.pattern.String())
}

func (f *fault) hit() {
	select {
	case f.hits <- struct{}{}:
	default:
	}
}

// Fail answers 502, and the daemon hears nothing.
func (g *gateway) Fail(pattern string) *fault {
	return g.add(pattern, func(f *fault, _ http.Handler, w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(http.StatusBadGateway)
		f.hit()
	})
}

// Lose answers 502 once the daemon has acted.
func (g *gateway) Lose(pattern string) *fault {
	return g.add(pattern, func(f *fault, daemon http.Handler, w http.ResponseWriter, r *http.Request) {
		daemon.ServeHTTP(httptest.NewRecorder(), r)
		w.WriteHeader(http.StatusBadGateway)
		f.hit()
	})
}

// Hold is a slow network: requests reach the daemon when the fault ends.
func (g *gateway) Hold(pattern string) *fault {
	return g.add(pattern, func(f *fault, daemon http.Handler, w http.ResponseWriter, r *http.Request) {
		f.hit()
		<-f.ended.Done()
		daemon.ServeHTTP(w, r)
	})
}

func (g *gateway) add(pattern string, serve func(*fault, http.Handler, http.ResponseWriter, *http.Request)) *fault {
	f := &fault{t: g.t, pattern: regexp.MustCompile(pattern), serve: serve, hits: make(chan struct{}, 1)}
	f.ended, f.End = context.WithCancel(g.t.Context())
	g.mu.Lock()
	defer g.mu.Unlock()
	g.faults = append(g.faults, f)
	return f
}

func (g *gateway) pass(daemon http.Handler, w http.ResponseWriter, r *http.Request) {
	g.mu.Lock()
	faults := g.faults
	g.mu.Unlock()
	for _, f := range faults {
		if f.ended.Err() == nil && f.pattern.MatchString(r.Method+" "+r.URL.RequestURI()) {
			f.serve(f, daemon, w, r)
			return
		}
	}
	daemon.ServeHTTP(w, r)
}
