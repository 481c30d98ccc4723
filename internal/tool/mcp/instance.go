package mcp

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/holdfast-runtime/holdfast/internal/tool"
)

// instance is one server in one place, through all its starts and deaths.
type instance struct {
	pool *Pool
	place
	server Server
	// life ends when the instance leaves the pool.
	life context.Context
	end  context.CancelFunc
	// known is nil until a start has succeeded, and changed says that the
	// server has since announced other tools.
	known   atomic.Pointer[tool.Found]
	changed atomic.Bool

	latest   *start
	users    atomic.Int32
	lastUsed time.Time
	idle     *time.Timer
}

// start is one attempt to reach a server. All who need it share it.
type start struct {
	began time.Time
	// patience is how long after that a turn waits to learn the tools.
	patience time.Duration
	// done ends once the rest is set.
	done  context.Context
	ended time.Time
	link  *link
	err   error
	// previous is why the attempt before this one failed, if it did.
	previous error
}

// current returns the start to wait for. It begins one if the server is down,
// unless the last failed less than holdOff ago, for want of anything but a login.
func (in *instance) current(holdOff time.Duration) *start {
	p := in.pool
	p.mu.Lock()
	defer p.mu.Unlock()
	next := &start{began: time.Now(), patience: p.timing.patience}
	switch last := in.latest; {
	case in.life.Err() != nil:
		next.done, next.err = in.life, errClosed
		return next
	case last == nil:
	case last.done.Err() == nil, last.err == nil && last.link.alive(),
		last.err != nil && time.Since(last.ended) < holdOff && !errors.Is(last.err, errLogin):
		return last
	case last.err != nil && last.ended.Sub(last.began) > p.timing.probe:
		// A server that is slow to fail holds up no second turn.
		next.patience, next.previous = 0, last.err
	}
	done, finish := context.WithCancel(context.Background())
	in.latest, next.done = next, done
	p.work.Go(func() { in.run(next, finish) })
	return next
}

// run makes an attempt, and sees its link through to the end.
func (in *instance) run(s *start, finish func()) {
	limit := in.pool.timing.start
	ctx, cancel := context.WithTimeoutCause(in.life, limit, fmt.Errorf("it did not start within %s", limit))
	s.link, s.err = in.open(ctx)
	cancel()
	s.ended = time.Now()
	finish()
	if s.err == nil {
		<-s.link.life.Done()
		s.link.close()
	}
}

func (in *instance) open(ctx context.Context) (*link, error) {
	l, err := in.dial(ctx, handshakeVersion)
	if refusal, ok := errors.AsType[*jsonrpc.Error](err); ok &&
		(refusal.Code == jsonrpc.CodeMethodNotFound || refusal.Code == sdk.CodeUnsupportedProtocolVersion) {
		l, err = in.dial(ctx, "")
	}
	if err != nil {
		return nil, err
	}
	if err := in.learn(ctx, l); err != nil {
		defer l.close()
		return nil, l.explain(fmt.Errorf("it did not list its tools: %w", err))
	}
	return l, nil
}

// learn reads the server's tools.
func (in *instance) learn(ctx context.Context, l *link) error {
	in.changed.Store(false)
	offered, err := l.tools(ctx)
	if err == nil {
		in.known.Store(in.newListing(offered, l.session.InitializeResult().Instructions))
	}
	return err
}

// list returns the tools, and starts the server only if they are unknown.
func (in *instance) list(ctx context.Context) (*tool.Found, error) {
	if in.known.Load() != nil {
		// Over HTTP nothing listens between calls, and a stateless server cannot announce.
		if in.changed.Load() || in.server.URL != "" {
			in.refresh(ctx)
		}
		return in.known.Load(), nil
	}
	s := in.current(in.pool.timing.holdOff)
	select {
	case <-s.done.Done():
	case <-time.After(s.patience - time.Since(s.began)):
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	switch {
	case s.done.Err() != nil:
		return in.known.Load(), s.err
	case s.previous != nil:
		return nil, fmt.Errorf("it is being tried again. Last time: %w", s.previous)
	}
	return nil, fmt.Errorf("it is still starting after %s", time.Since(s.began).Round(time.Second))
}

// refresh keeps the old tools if the new ones do not come promptly.
func (in *instance) refresh(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, in.pool.timing.probe)
	defer cancel()
	in.changed.Store(false)
	l, err := in.connect(ctx)
	if err != nil {
		return
	}
	watched, delivery := l.watchDelivery(ctx)
	if in.learn(watched, l) != nil && ctx.Err() == nil && delivery.Load().lost {
		l.drop()
		_, _ = in.connect(ctx) // A start reads the tools too.
	}
}

// connect returns a live link, and starts the server again if it has died.
func (in *instance) connect(ctx context.Context) (*link, error) {
	s := in.current(0)
	select {
	case <-s.done.Done():
		return s.link, s.err
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
}
