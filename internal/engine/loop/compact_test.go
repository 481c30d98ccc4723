package loop

import "testing"

func TestCompactionStartsAtFourFifthsOfTheSpendableInput(t *testing.T) {
	for _, c := range []struct {
		window, reserve int
		want            int64
	}{{272_000, 4096, 213_504}, {272_000, 0, 213_504}, {128_000, 32_000, 75_981}, {4096, 0, 820}} {
		if got := compactionThreshold(c.window, c.reserve); got != c.want {
			t.Errorf("a window of %d with %d reserved gives %d, want %d", c.window, c.reserve, got, c.want)
		}
	}
}
