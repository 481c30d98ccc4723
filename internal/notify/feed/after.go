package feed

import (
	"github.com/holdfast-runtime/holdfast/internal/decide"
	"github.com/holdfast-runtime/holdfast/internal/store"
	"github.com/holdfast-runtime/holdfast/thread"
)

// SubscribeAfter gives a thread's events after the last Seq that read finds. It listens from before that read, and so
// has nothing to catch up on.
func (h *Hub) SubscribeAfter(from *store.Store, id thread.ID, read func() thread.Seq) *Subscription {
	sub := h.Subscribe(from, id, int64(decide.MaxSeq))
	sub.mu.Lock()
	sub.behind = false
	sub.mu.Unlock()
	sub.cursor.Store(int64(read()))
	return sub
}
