package workload

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/holdfast-runtime/holdfast/client"
	"github.com/holdfast-runtime/holdfast/internal/base/pause"
	"github.com/holdfast-runtime/holdfast/internal/testkit/harness"
	"github.com/holdfast-runtime/holdfast/internal/testkit/must"
	"github.com/holdfast-runtime/holdfast/thread"
)

const backOff = 10 * time.Millisecond

// errNotYet is a failure that time may mend.
var errNotYet = errors.New("no answer")

// retry repeats an attempt for as long as it fails with [errNotYet], within [harness.Patience].
func retry(ctx context.Context, attempt func() error) error {
	for began := time.Now(); ; {
		err := attempt()
		if !errors.Is(err, errNotYet) || time.Since(began) > harness.Patience || !pause.For(ctx, backOff) {
			return err
		}
	}
}

type node struct {
	host string
	ctx  context.Context
	drop context.CancelFunc
}

// Route tells the clients where a node is now, as a load balancer would. Calls to
// its old address are dropped, and an empty URL takes it out.
func (r *Run) Route(number int, url string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if old := r.nodes[number]; old != nil {
		old.drop()
		delete(r.nodes, number)
	}
	if url != "" {
		n := &node{host: strings.TrimPrefix(url, "http://")}
		n.ctx, n.drop = context.WithCancel(r.ctx)
		r.nodes[number] = n
	}
}

// balancer sends each request to any node. It tries again sooner than the client
// would, so that a new daemon meets its load at once.
type balancer struct{ *Run }

func (b balancer) RoundTrip(req *http.Request) (resp *http.Response, err error) {
	err = retry(req.Context(), func() error {
		b.mu.Lock()
		nodes := slices.Collect(maps.Values(b.nodes))
		b.mu.Unlock()
		if len(nodes) == 0 {
			return errNotYet
		}
		resp, err = b.send(req, nodes[rand.IntN(len(nodes))]) //nolint:bodyclose // The caller does.
		if err != nil {
			return fmt.Errorf("%w: %w", errNotYet, err)
		}
		if resp.StatusCode == http.StatusServiceUnavailable {
			defer resp.Body.Close()
			refusal, _ := io.ReadAll(resp.Body)
			return fmt.Errorf("%w: %s", errNotYet, refusal)
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	return resp, nil
}

func (b balancer) send(req *http.Request, to *node) (*http.Response, error) {
	ctx, cancel := context.WithCancel(to.ctx)
	context.AfterFunc(req.Context(), cancel)
	req = req.Clone(ctx)
	req.URL.Host, req.Host = to.host, to.host
	req.Body, _ = req.GetBody() // It is in memory.
	// A browser comes back to a stream with the cursor that it first had, and the true one in a header.
	query, cursor, _ := strings.Cut(req.URL.RawQuery, "=")
	if strings.HasSuffix(req.URL.Path, "/events") && rand.IntN(2) == 0 {
		req.URL.RawQuery = query + "=0"
		req.Header.Set("Last-Event-ID", cursor)
	}
	return b.transport.RoundTrip(req)
}

// await requires that an attempt soon stops failing with [errNotYet].
func (r *Run) await(attempt func() error) { must.OK(retry(r.ctx, attempt)) }

// follow passes on a thread's events after a cursor, for as long as its handler wants
// more. It fails if none comes for too long.
func (s *session) follow(id thread.ID, after thread.Seq, handle func(thread.Event) (more bool)) {
	ctx, cancel := context.WithCancel(s.ctx)
	defer cancel()
	heard, stuck := time.Now(), time.AfterFunc(harness.Patience, cancel)
	defer stuck.Stop()
	for e, err := range s.api.Events(ctx, id, after) {
		must.Hold(stuck.Stop(), "stuck: nothing has followed event %d of %s for %s", after, id, harness.Patience)
		must.Hold(err == nil, "following %s after %d: %w", id, after, err)
		s.mu.Lock()
		s.longestSilence = max(s.longestSilence, time.Since(heard))
		s.mu.Unlock()
		if !handle(e) {
			return
		}
		heard, after = time.Now(), e.Seq
		stuck.Reset(harness.Patience)
	}
}

func (s *session) snapshot(id thread.ID) thread.Snapshot {
	snapshot, err := s.api.Snapshot(s.ctx, id, client.Window{})
	must.Hold(err == nil, "seen: the snapshot of %s: %w", id, err)
	return snapshot
}
