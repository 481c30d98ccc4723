package worker

import "testing"

func TestOnlyASmallHeapGrowsFasterThanGoWouldLetIt(t *testing.T) {
	for mib, want := range map[uint64]int{0: 400, 3: 400, 4: 300, 6: 150, 8: 100, 4096: 100} {
		if got := growth(mib << 20); got != want {
			t.Errorf("a heap of %d MiB grows by %d%%, want %d%%", mib, got, want)
		}
	}
}
