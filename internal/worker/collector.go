package worker

import (
	"runtime"
	"runtime/debug"
	"runtime/metrics"
)

// Go collects whenever the heap has doubled. With a few MiB live that is every few turns. So a small heap
// may grow to heapFloor, and only a larger one is held to Go's own pace.
const (
	heapFloor = 16 << 20
	// At mostGrowth percent, the least heap that Go itself collects is heapFloor.
	leastGrowth, mostGrowth = 100, 400
)

// growth is the percentage by which a heap may grow. It moves in steps, since each change stops the world.
func growth(live uint64) int {
	percent := int(100*heapFloor/max(live, 1)) - 100
	return min(max(percent/50*50, leastGrowth), mostGrowth)
}

// paceCollector sets the growth now, and again after each collection.
func paceCollector(was int) {
	samples := []metrics.Sample{{Name: "/gc/heap/live:bytes"}, {Name: "/gc/scan/stack:bytes"}}
	metrics.Read(samples)
	percent := growth(samples[0].Value.Uint64() + samples[1].Value.Uint64())
	if percent != was {
		debug.SetGCPercent(percent)
	}
	runtime.AddCleanup(new(*byte), paceCollector, percent)
}
