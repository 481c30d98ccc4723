// Package scripted is the scripted model: a loopback HTTP server that answers
// from a script. [New] is for tests. It serves the Chat Completions, Messages and
// Responses wires, and refuses every request that a real service is known to
// refuse. [Start] is for the demo and the benchmarks, and checks nothing, so the
// linker leaves the checks out of the binary. Neither shares code with the clients.
package scripted

import (
	"bytes"
	"context"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// Server is a running scripted model.
type Server struct {
	// URL is the base URL, which ends in /v1.
	URL string

	script func(*Request) Reply
	mux    http.ServeMux
	stop   func()
	// running counts the listener and the open connections.
	running     sync.WaitGroup
	connections atomic.Int64

	// The rest is for tests.

	t              T
	dialect        Dialect
	whole, lenient bool

	mu       sync.Mutex
	requests []*Request
	refusals []string
	// cache holds the tokens of each earlier request, by its digest.
	cache map[string]int
}

// Start serves Chat Completions and Responses to any client, at almost no cost.
// It keeps no request and decodes none: see [Request.Decode]. The script may be
// called from several goroutines at once.
func Start(script func(*Request) Reply) (*Server, error) {
	s := &Server{script: script}
	var count atomic.Int64
	for wire, voice := range map[Wire]func(*stream){
		Chat:      func(out *stream) { out.speakChat(Common, "scripted", true) },
		Responses: func(out *stream) { out.speakResponses("", false) },
	} {
		s.mux.HandleFunc("POST /v1/"+string(wire), func(w http.ResponseWriter, r *http.Request) {
			body := readBody(r)
			out := &stream{ctx: r.Context(), w: w, number: int(count.Add(1)), buffered: true}
			out.play(voice, script(&Request{Wire: wire, Body: body, Header: r.Header}), len(body)/bytesPerToken, 0)
		})
	}
	return s, s.listen()
}

// T is what a [Server] needs of a test. Importing package testing would put it in the binary.
type T interface {
	Cleanup(func())
	Errorf(format string, args ...any)
	Fatal(args ...any)
}

// Option changes a [Server] before it starts.
type Option func(*Server)

// As makes the server as strict as one particular Chat Completions service.
func As(dialect Dialect) Option { return func(s *Server) { s.dialect = dialect } }

// WholeEvents writes each event in one piece, which is faster.
func WholeEvents() Option { return func(s *Server) { s.whole = true } }

// ExpectRefusals keeps a refused request from failing the test.
func ExpectRefusals() Option { return func(s *Server) { s.lenient = true } }

// Listing makes the server answer GET /models with these ids.
func Listing(ids ...string) Option {
	var models []map[string]string
	for _, id := range ids {
		models = append(models, map[string]string{"id": id, "object": "model"})
	}
	return func(s *Server) {
		s.mux.HandleFunc("GET /v1/models", func(w http.ResponseWriter, _ *http.Request) {
			_, _ = w.Write(encode(`{"object":"list","data":%s}`, models))
		})
	}
}

// New starts a server that lives until the test ends. The script answers each
// valid request, and may be called from several goroutines at once.
func New(t T, script func(*Request) Reply, options ...Option) *Server {
	s := &Server{script: script, t: t, cache: map[string]int{}}
	for _, option := range options {
		option(s)
	}
	for _, wire := range []Wire{Chat, Messages, Responses} {
		s.mux.HandleFunc("POST /v1/"+string(wire), func(w http.ResponseWriter, r *http.Request) { s.check(wire, w, r) })
	}
	if err := s.listen(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(s.Close)
	return s
}

func (s *Server) check(wire Wire, w http.ResponseWriter, r *http.Request) {
	read, err := wire.read(s.dialect, readBody(r), r.Header.Clone())
	if err != nil {
		s.refuse(w, err)
		return
	}
	s.mu.Lock()
	s.requests = append(s.requests, read.Request)
	out := &stream{ctx: r.Context(), w: w, number: len(s.requests)}
	s.mu.Unlock()
	if !s.whole {
		out.splits = rand.New(rand.NewPCG(0, uint64(out.number)))
	}
	tokens, cached := len(read.Body)/bytesPerToken, 0
	reply := s.script(read.Request)
	if read.cached && !reply.raw() {
		cached = s.remember(read.digests, tokens)
	}
	out.play(read.voice, reply, tokens, cached)
}

// remember caches a request, and returns the tokens of the longest earlier one that it extends.
func (s *Server) remember(digests []string, tokens int) (cached int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, digest := range digests {
		cached = max(cached, s.cache[digest])
	}
	s.cache[digests[len(digests)-1]] = tokens
	return min(cached, tokens)
}

func (s *Server) refuse(w http.ResponseWriter, reason error) {
	s.mu.Lock()
	s.refusals = append(s.refusals, reason.Error())
	s.mu.Unlock()
	if !s.lenient {
		s.t.Errorf("the test model refused a request: %v", reason)
	}
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(http.StatusBadRequest)
	_, _ = w.Write(encode(`{"type":"error","error":{"type":"invalid_request_error","message":%s}}`, reason.Error()))
}

// Requests returns the valid requests so far, in order of arrival.
func (s *Server) Requests() []*Request {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.requests)
}

// Refusals returns why each invalid request was refused.
func (s *Server) Refusals() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.refusals)
}

// Connections counts the connections that clients have opened.
func (s *Server) Connections() int { return int(s.connections.Load()) }

func (s *Server) listen() error {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(context.Background())
	server := &http.Server{
		Handler: &s.mux, ReadHeaderTimeout: 5 * time.Minute, ConnState: s.track,
		BaseContext: func(net.Listener) context.Context { return ctx },
	}
	s.URL, s.stop = "http://"+listener.Addr().String()+"/v1", func() {
		cancel()
		server.Close()
	}
	s.running.Go(func() { _ = server.Serve(listener) }) // A failure shows as a failed turn.
	return nil
}

func (s *Server) track(_ net.Conn, state http.ConnState) {
	switch state {
	case http.StateNew:
		s.connections.Add(1)
		s.running.Add(1)
	case http.StateClosed:
		s.running.Done()
	}
}

// Close drops every connection, and waits for the script's calls to return.
func (s *Server) Close() {
	s.stop()
	s.running.Wait()
}

func readBody(r *http.Request) []byte {
	const maxBytes = 256 << 20
	body := bytes.NewBuffer(make([]byte, 0, min(max(r.ContentLength, 0), maxBytes)+bytes.MinRead))
	_, err := body.ReadFrom(io.LimitReader(r.Body, maxBytes))
	hangUpIf(err != nil) // A client that was killed while sending has done nothing wrong.
	return body.Bytes()
}

func hangUpIf(over bool) {
	if over {
		panic(http.ErrAbortHandler)
	}
}
