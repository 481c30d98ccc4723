package supervisor

import (
	"slices"
	"sync"
	"syscall"
	"time"
)

const (
	maxResting = 4
	// restLimit covers a model's usual pause between two commands.
	restLimit = time.Minute
	// maxUses ends a supervisor before it has made enough garbage to collect.
	maxUses = 48
)

// Pool keeps a few supervisors whose commands have left no process, since starting this binary takes longer than most
// commands do. One that rests holds no output, and goes at once with its daemon. The zero value is ready.
type Pool struct {
	mu      sync.Mutex
	resting []resting
	ending  sync.WaitGroup
}

type resting struct {
	*Handle
	expiry *time.Timer
}

// kind is all that is fixed when a supervisor starts, for one that can run one command after another.
type kind struct {
	pool      *Pool
	registry  *Registry
	sandboxed bool
}

// kindOf returns the zero kind for a command that needs a supervisor to itself.
func kindOf(command Command, setup Setup) kind {
	if !reusable || setup.Pool == nil || command.Job || len(command.Argv) > 0 || setup.Loopback != nil ||
		setup.Proxy != nil || command.Sandbox != nil && !command.Sandbox.CanShare() {
		return kind{}
	}
	return kind{setup.Pool, setup.Registry, command.Sandbox != nil}
}

// Put takes the place of [Handle.End] for a command whose result is saved. It does not wait for a supervisor to go.
func (p *Pool) Put(h *Handle) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if h.kind.pool == p && h.clean.Load() && h.uses < maxUses && len(p.resting) < maxResting {
		h.once.Do(func() {
			// If the order does not arrive, neither will the ping before the next command.
			_ = h.send(order{Verb: orderRest}, termGrace)
			next := newHandle(h.Mark, h.lifeline)
			next.registry, next.process, next.kind, next.uses = h.registry, h.process, h.kind, h.uses
			p.resting = append(p.resting, resting{next, time.AfterFunc(restLimit, func() {
				p.end(func(r resting) bool { return r.Handle == next })
			})})
		})
	}
	p.ending.Go(h.End)
}

// take returns the supervisor that has rested least, or nil.
func (k kind) take() *Handle {
	if k.pool == nil {
		return nil
	}
	k.pool.mu.Lock()
	defer k.pool.mu.Unlock()
	for i, r := range slices.Backward(k.pool.resting) {
		if r.kind != k {
			continue
		}
		k.pool.resting = slices.Delete(k.pool.resting, i, i+1)
		r.expiry.Stop()
		if r.signal(syscall.SIGCONT); r.alive() {
			return r.Handle
		}
		k.pool.ending.Go(r.End)
	}
	return nil
}

func (p *Pool) end(match func(resting) bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.resting = slices.DeleteFunc(p.resting, func(r resting) bool {
		if !match(r) {
			return false
		}
		r.expiry.Stop()
		p.ending.Go(r.End)
		return true
	})
}

// Resting reports whether it has a supervisor.
func (p *Pool) Resting() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return len(p.resting) > 0
}

// Empty has those that rest go.
func (p *Pool) Empty() { p.end(func(resting) bool { return true }) }

// Close returns once all that it was given have gone. No call of Put may follow.
func (p *Pool) Close() {
	p.Empty()
	p.ending.Wait()
}
