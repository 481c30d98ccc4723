package rest

import (
	"container/list"
	"context"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/holdfast-runtime/holdfast/thread"
)

const (
	// smallBytes is what a body may take without asking. Answers and stops are far
	// smaller, so they pass any flood.
	smallBytes = 16 << 10
	// arrivingBytes bounds the bodies that are being read, and workingBytes those
	// that are being acted on, which takes several times their size.
	arrivingBytes = 2 * thread.MaxBodyBytes
	workingBytes  = thread.MaxBodyBytes
	// waitingBytes bounds the bodies that wait for either, and admissionWait their wait.
	waitingBytes  = 8 * thread.MaxBodyBytes
	admissionWait = 5 * time.Second
	// maxBuilding bounds the large answers that each route is making. Each takes several
	// times its size, before anything is known of whether its client reads.
	maxBuilding = 4
)

func busy(format string, args ...any) error {
	return thread.Errorf(thread.CodeBusy, format+". Nothing was changed, so it is safe to retry", args...)
}

// admit lets in a request that needs the token, if the server has room for it.
func (x *exchange) admit() (err error) {
	if err := x.takeConnection(); err != nil {
		return err
	}
	var end func()
	if x.request.Method == http.MethodGet || x.route.streams() {
		// A stream or a wait lasts no longer than its token or login.
		var ctx context.Context
		ctx, end = context.WithCancel(x.request.Context())
		x.request = x.request.WithContext(ctx)
		x.onEnd(end)
	}
	if x.who.Principal, err = x.server.authenticate(x.request, end); err != nil {
		return err
	}
	leave, err := x.server.Service.Admit(x.request.Context(), x.who.Principal)
	if err != nil {
		return err
	}
	if x.onEnd(leave); !x.route.bulky {
		return nil
	}
	if x.leavePortion, err = x.takePortion(x.route.id, 1, 1); err != nil {
		return err
	}
	if x.placed = acquire(x.request.Context(), x.route.building, 1); !x.placed {
		return busy("the daemon is at its limit of answers that it makes at once on this route")
	}
	return nil
}

func acquire(ctx context.Context, from *semaphore.Weighted, share int64) bool {
	ctx, cancel := context.WithTimeout(ctx, admissionWait)
	defer cancel()
	return from.Acquire(ctx, share) == nil
}

// takeConnection keeps some connections free: a few for refusals and probes, and as many
// again from the requests that stay open, so that an answer or a stop gets through.
func (x *exchange) takeConnection() error {
	s := x.server
	if s.Connections == nil {
		return nil
	}
	count := func(open *atomic.Int64, limit int, what string) error {
		if x.onEnd(func() { open.Add(-1) }); int(open.Add(1)) <= limit {
			return nil
		}
		x.Header().Set("Connection", "close")
		return busy("the daemon is at its limit of %d %s, which follows from its limit on open files", limit, what)
	}
	all := s.Connections()
	err := count(&s.requests, all-all/16, "requests in progress")
	if err == nil && (x.route.streams() || x.request.URL.Query().Has("wait")) {
		return count(&s.lasting, all-all/8, "event streams and waits")
	}
	return err
}

// budget shares out bytes, first come first served.
type budget struct {
	size    int64
	free    *semaphore.Weighted
	waiting atomic.Int64
}

func newBudget(size int64) *budget { return &budget{size: size, free: semaphore.NewWeighted(size)} }

// take returns the function that gives the bytes back.
func (b *budget) take(ctx context.Context, bytes int64) (release func(), err error) {
	if bytes <= smallBytes {
		return func() {}, nil
	}
	bytes = min(bytes, b.size)
	defer b.waiting.Add(-bytes)
	if b.waiting.Add(bytes) > waitingBytes || !acquire(ctx, b.free, bytes) {
		return nil, busy("the daemon is at its limit of %d MiB of request bodies at once", b.size>>20)
	}
	return func() { b.free.Release(bytes) }, nil
}

const (
	// sendingBytes bounds what waits for clients to read it.
	sendingBytes = 64 << 20
	// leastShare stands for all else that a blocked write holds.
	// A write of no more than this is never refused.
	leastShare = 256 << 10
	// stallTime is how long a write may block before it must give way to others.
	stallTime = time.Second
)

var errNoRoom = busy("the daemon is at its limit of %d MiB of answers that clients have yet to read", sendingBytes>>20)

// sending knows the writes in progress, oldest first.
type sending struct {
	mu     sync.Mutex
	writes list.List
	bytes  int
}

type pendingWrite struct {
	to    *http.ResponseController
	share int
	since time.Time
}

// enter returns nil if there is no room, and the write may be refused.
func (s *sending) enter(to *http.ResponseController, size int, refusable bool) *list.Element {
	// An answer of any size can be sent, and never fills the budget alone.
	write := &pendingWrite{to, min(max(size, leastShare), sendingBytes/2), time.Now()}
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.makeRoom() && refusable {
		return nil
	}
	s.bytes += write.share
	return s.writes.PushBack(write)
}

func (s *sending) hasRoom() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.makeRoom()
}

// makeRoom cuts off the clients that have stalled, and reports whether that was enough.
func (s *sending) makeRoom() bool {
	for s.bytes >= sendingBytes {
		first := s.writes.Front()
		oldest := first.Value.(*pendingWrite)
		if time.Since(oldest.since) < stallTime {
			return false
		}
		_ = oldest.to.SetWriteDeadline(time.Now())
		s.remove(first)
	}
	return true
}

func (s *sending) leave(write *list.Element) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.remove(write)
}

// remove may come twice for a write that was cut off.
func (s *sending) remove(element *list.Element) {
	write := s.writes.Remove(element).(*pendingWrite)
	s.bytes, write.share = s.bytes-write.share, 0
}
