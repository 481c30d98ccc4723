package rest

import (
	"sync"

	"golang.org/x/sync/semaphore"

	"github.com/holdfast-runtime/holdfast/thread"
)

// portions keep one owner from all of a thing that requests share, and that a slow or a large one holds for long.
type portions struct {
	mu sync.Mutex
	// inUse has only those that a request holds or waits for.
	inUse map[portionKey]*portion
}

type portionKey struct {
	owner thread.OwnerID
	of    string
}

type portion struct {
	free  *semaphore.Weighted
	users int
}

// use returns a portion, and the function to call once it is no longer used.
func (p *portions) use(key portionKey, size int64) (*semaphore.Weighted, func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.inUse == nil {
		p.inUse = map[portionKey]*portion{}
	}
	if p.inUse[key] == nil {
		p.inUse[key] = &portion{free: semaphore.NewWeighted(size)}
	}
	one := p.inUse[key]
	one.users++
	return one.free, func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		if one.users--; one.users == 0 {
			delete(p.inUse, key)
		}
	}
}

// takePortion comes before a request takes a share of the thing itself, so an owner's excess waits in no line of all.
func (x *exchange) takePortion(of string, size, share int64) (release func(), _ error) {
	if x.who.Owner == "" {
		return func() {}, nil
	}
	free, done := x.server.portions.use(portionKey{x.who.Owner, of}, size)
	if !acquire(x.request.Context(), free, share) {
		done()
		return nil, busy("this owner's other requests hold all that one owner gets of the daemon")
	}
	return func() {
		free.Release(share)
		done()
	}, nil
}

// takeArriving makes room for a body that is being read.
func (x *exchange) takeArriving(bytes int64) (release func(), _ error) {
	own, err := x.takePortion("bodies", thread.MaxBodyBytes, bytes)
	if err != nil {
		return nil, err
	}
	shared, err := x.server.arriving.take(x.request.Context(), bytes)
	if err != nil {
		own()
		return nil, err
	}
	return func() {
		shared()
		own()
	}, nil
}
