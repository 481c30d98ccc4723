package store

import (
	"runtime"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/holdfast-runtime/holdfast/internal/base/lists"
	"github.com/holdfast-runtime/holdfast/internal/store/db"
)

// bulkRows are worth a goroutine.
const bulkRows = 48

// bulk is all of [rows], for a query that may have thousands. Decoding takes twice as long as reading, so other
// processors do it meanwhile.
func bulk[R any](tx Tx, decode func(Tx, row) R, sql string, args ...any) []R {
	type part struct {
		rows    []row
		records []R
	}
	run := func(p *part) error {
		// A transaction is for one goroutine, and a decoder only keeps its error there.
		return new(db.Conn).Run(func(own *db.Tx) {
			p.records, p.rows = lists.Map(p.rows, func(r row) R { return decode(Tx{own}, r) }), nil
		})
	}
	var helpers errgroup.Group
	helpers.SetLimit(runtime.GOMAXPROCS(0))
	parts := []*part{{}}
	for r := range rows(tx, func(_ Tx, r row) row { return r }, sql, args...) {
		last := parts[len(parts)-1]
		if last.rows = append(last.rows, r); len(last.rows) == bulkRows {
			helpers.Go(func() error { return run(last) })
			parts = append(parts, new(part))
		}
	}
	tx.Fail(run(parts[len(parts)-1]))
	if tx.Fail(helpers.Wait()); !tx.OK() {
		return nil
	}
	return slices.Concat(lists.Map(parts, func(p *part) []R { return p.records })...)
}
