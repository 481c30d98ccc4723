package store

import (
	"sync"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"github.com/holdfast-runtime/holdfast/thread"
)

const (
	maxImages     = 1 << 14
	maxImageBytes = 32 << 20
	// A row takes rowBytes beside its texts, and about recordBytes more once it is decoded.
	rowBytes, recordBytes = 256, 2 << 10
	// restingWeight keeps the trees in which no turn runs to a small share of the memory.
	restingWeight = 16
)

// images has those of the trees that this node has written last.
type images struct {
	mu     sync.Mutex
	slots  *simplelru.LRU[thread.ID, *slot]
	weight int
	// locking counts, for each root, the writes under way that lock its tree before they decide.
	locking map[thread.ID]int
}

type slot struct {
	// latest may be of a write that has yet to commit, or that has failed: only its version vouches for it.
	latest *image
	// committed is nil, or has all that this node's writes have returned from.
	committed *image
	weight    int
}

func newImages() *images {
	m := &images{locking: map[thread.ID]int{}}
	// It fails only for no room.
	m.slots, _ = simplelru.NewLRU(maxImages, func(_ thread.ID, gone *slot) { m.weight -= gone.weight })
	return m
}

// get returns a tree's slot, which is zero if there is none, and whether a write that locks the tree is under way.
func (m *images) get(root thread.ID) (found slot, locking bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if s, ok := m.slots.Peek(root); ok {
		found = *s
	}
	return found, m.locking[root] > 0
}

func (m *images) countLocking(root thread.ID, more int) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.locking[root] += more; m.locking[root] == 0 {
		delete(m.locking, root)
	}
}

// propose takes the image that a write will leave. That of a running tree stays whatever its size.
func (m *images) propose(im *image) {
	fresh := &slot{latest: im}
	for _, r := range im.rows {
		if fresh.weight += rowBytes + r.size(); r.record.Load() != nil {
			fresh.weight += recordBytes + len(r.data)
		}
	}
	if !im.running {
		fresh.weight *= restingWeight
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if old, ok := m.slots.Peek(im.root); ok {
		fresh.committed = old.committed
		m.slots.Remove(im.root)
	}
	if im.running || fresh.weight < maxImageBytes/restingWeight {
		m.slots.Add(im.root, fresh)
		m.weight += fresh.weight
	}
	for m.weight > maxImageBytes && m.slots.Len() > 1 {
		m.slots.RemoveOldest()
	}
}

// confirm follows a write's commit. Commits are not always heard of in their order, so only the latest is believed.
func (m *images) confirm(im *image) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if s, ok := m.slots.Peek(im.root); ok {
		if s.committed = nil; s.latest == im {
			s.committed = im
		}
	}
}

// Forget drops what this node remembers of some trees that another has changed. That only spares it finding out.
func (s *Store) Forget(roots ...thread.ID) {
	s.images.mu.Lock()
	defer s.images.mu.Unlock()
	for _, root := range roots {
		s.images.slots.Remove(root)
	}
}
