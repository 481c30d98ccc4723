package store_test

import (
	"slices"
	"testing"

	"github.com/holdfast-runtime/holdfast/internal/store"
	"github.com/holdfast-runtime/holdfast/internal/testkit/dbtest"
)

// PostgreSQL sends all the rows of a query, however few are wanted.
func TestListThatSkipsRowsReadsLittleBeyondItsPage(t *testing.T) {
	t.Parallel()
	f := openPostgres(t, dbtest.Postgres(t, ""))
	l := store.Listing{
		// Its last row cannot be read.
		SQL: `SELECT n, n::text, n::text::bytea FROM generate_series(1::bigint, 9000) AS n
			WHERE (n, n::text) > ($1, $2) AND 1 / (9000 - n) >= 0`,
		Skip: func(record []byte) bool { return !slices.Contains([]string{"7", "700", "701"}, string(record)) },
	}
	listed, err := store.Read(t.Context(), f.Store, func(tx store.Tx) store.Listed[string] {
		return store.List(tx, l, store.Page{Limit: 2}, func(id string, _ []byte) string { return id })
	})
	if check(t, err); !slices.Equal(listed.Values, []string{"7", "700"}) || listed.Next != "700-700" {
		t.Errorf("the page is %+v", listed)
	}
}
