// Package rest serves the service over HTTP. Each route is one typed function,
// from which both its handler and its part of the OpenAPI document are made.
package rest

import (
	"log/slog"
	"net/http"
	"net/netip"
	"sync/atomic"

	"github.com/holdfast-runtime/holdfast/internal/console"
	"github.com/holdfast-runtime/holdfast/internal/notify/telemetry"
	"github.com/holdfast-runtime/holdfast/internal/service"
	"github.com/holdfast-runtime/holdfast/thread"
)

// Config is what the API serves, and to whom.
type Config struct {
	Service *service.Service
	Version string
	// Address is where the server listens.
	Address      netip.AddrPort
	AllowedHosts []string
	CORSOrigins  []string
	Log          *slog.Logger
	Metrics      *telemetry.Metrics
	// Connections, if set, says how many the server can hold.
	Connections func() int
	// Closing is closed when event streams should end.
	Closing <-chan struct{}
}

type server struct {
	Config
	routes []*route
	// These bound what the requests in progress hold, so that a flood is refused
	// while the work that was accepted goes on.
	requests, lasting atomic.Int64
	arriving, working *budget
	sending           sending
	portions          portions
	// complained is the second in which a refusal was last logged.
	complained atomic.Int64
}

// New returns the API's handler.
func New(cfg Config) http.Handler {
	s := &server{Config: cfg, arriving: newBudget(arrivingBytes), working: newBudget(workingBytes)}
	s.routes = s.allRoutes()
	mux := http.NewServeMux()
	for _, r := range s.routes {
		mux.Handle(r.method+" "+r.path, s.handler(r))
	}
	console.Mount(mux)
	mux.HandleFunc("/", func(w http.ResponseWriter, r *http.Request) {
		_, err := s.authenticate(r, nil)
		if err == nil {
			err = noRoute(mux, w, r)
		}
		s.fail(w, r, err)
	})
	return s.guarded(mux)
}

func noRoute(mux *http.ServeMux, w http.ResponseWriter, r *http.Request) error {
	err := thread.Errorf(thread.CodeNotFound, "there is no route %.200q: see /openapi.json", r.URL.Path)
	for _, method := range []string{http.MethodGet, http.MethodPost, http.MethodPatch, http.MethodDelete} {
		if _, pattern := mux.Handler(&http.Request{Method: method, URL: r.URL, Host: r.Host}); pattern != "/" {
			w.Header().Add("Allow", method)
			err = thread.Errorf(thread.CodeBadMethod, "this route does not take %.20s", r.Method)
		}
	}
	return err
}
