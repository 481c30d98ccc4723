package worker

import (
	"math"
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/KimMachineGun/automemlimit/memlimit"

	"github.com/holdfast-runtime/holdfast/internal/base/pause"
	"github.com/holdfast-runtime/holdfast/thread"
)

// share is three quarters of the least that the machine, the cgroup and the limit on
// data allow. The rest is for commands, and for what is not on the heap.
var share = sync.OnceValue(func() uint64 {
	least := uint64(math.MaxInt64)
	for _, find := range []memlimit.Provider{memlimit.FromSystem, memlimit.FromCgroup, dataLimit} {
		if limit, err := find(); err == nil && limit > 0 {
			least = min(least, limit)
		}
	}
	return least / 4 * 3
})

func dataLimit() (uint64, error) {
	var limit syscall.Rlimit
	err := syscall.Getrlimit(syscall.RLIMIT_DATA, &limit)
	return limit.Cur, err
}

// OwnMemory has the collector keep to the process's share, unless GOMEMLIMIT is set, and paces it,
// unless GOGC is. That changes the whole process, so a library must not call it.
func OwnMemory() {
	if os.Getenv("GOGC") == "" {
		paceCollector(leastGrowth)
	}
	if os.Getenv("GOMEMLIMIT") == "" {
		debug.SetMemoryLimit(int64(share()))
	}
}

// collected is the second in which a collection was last asked for.
var collected atomic.Int64

// turnBytes is what a turn is taken to need until the collector has seen it.
const turnBytes = 4 << 20

// memoryRoom says how many more turns fit in half of the limit. The other half is for what
// they grow by, and for the collector.
func memoryRoom() (turns int, limit uint64) {
	samples := []metrics.Sample{{Name: "/gc/gomemlimit:bytes"}, {Name: "/gc/heap/live:bytes"}}
	metrics.Read(samples)
	if limit = samples[0].Value.Uint64(); limit == math.MaxInt64 {
		limit = share()
	}
	if live := samples[1].Value.Uint64(); live < limit/2 {
		return int((limit/2-live)/turnBytes) + 1, limit
	}
	// The figure is that of the last collection, and a process that only refuses makes no garbage.
	if now := time.Now().Unix(); collected.Swap(now) != now {
		go runtime.GC()
	}
	return 0, limit
}

// CheckMemory refuses new work while memory is short. With no turn running there is
// none to wait for: the memory is then that of a program which embeds the runtime.
func (w *Worker) CheckMemory() error {
	if room, limit := memoryRoom(); room == 0 && w.Running() > 0 {
		return thread.Errorf(thread.CodeBusy, "the daemon is at its limit of half of its memory in use: "+
			"it has %d MiB, by GOMEMLIMIT or else by the size of its machine or container. "+
			"Nothing was changed, so it is safe to retry", limit>>20)
	}
	return nil
}

// room is how many more turns this node may claim. The caller holds w.mu.
func (w *Worker) room() int {
	if w.draining.Err() != nil {
		return 0
	}
	// Turns that wake or resume must fit in memory too. One always may run.
	fit, _ := memoryRoom()
	taken := len(w.runs) + w.reserved
	room := min(w.MaxRunning-taken, max(fit-w.reserved, 1-taken))
	w.starved = w.starved || room <= 0
	return max(room, 0)
}

func (w *Worker) reserve() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.room() == 0 {
		return false
	}
	w.reserved++
	return true
}

func (tx *Tx) unreserve() {
	if w := tx.worker; tx.claims > 0 {
		w.mu.Lock()
		defer w.mu.Unlock()
		w.reserved, tx.claims = w.reserved-tx.claims, 0
		w.roomFreed()
	}
}

// roomFreed wakes the scheduler if a turn was waiting. The caller holds w.mu.
func (w *Worker) roomFreed() {
	if w.starved {
		w.starved = false
		pause.Wake(w.wake)
	}
}
