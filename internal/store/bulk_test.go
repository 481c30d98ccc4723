package store

import (
	"errors"
	"slices"
	"testing"

	"github.com/holdfast-runtime/holdfast/thread"
)

func TestBulkKeepsTheOrderOfRowsAndTheFailureOfAny(t *testing.T) {
	s, err := Open(t.Context(), Options{Dir: t.TempDir()})
	if err != nil {
		t.Fatal(err)
	}
	defer s.Close()
	const count = `WITH RECURSIVE c(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM c WHERE n < $1)
		SELECT '', n, NULL, NULL FROM c`
	const size = 5*bulkRows + 3
	damage := errors.New("damaged")
	for _, bad := range []thread.Seq{0, 1, 3 * bulkRows, size} {
		got, err := Read(t.Context(), s, func(tx Tx) []thread.Seq {
			return bulk(tx, func(tx Tx, r row) thread.Seq {
				if r.seq == bad {
					tx.Fail(damage)
				}
				return r.seq
			}, count, size)
		})
		if errors.Is(err, damage) != (bad != 0) || bad == 0 && (len(got) != size || !slices.IsSorted(got)) {
			t.Errorf("with row %d damaged: %v, %v", bad, got, err)
		}
	}
}
