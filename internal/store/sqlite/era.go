package sqlite

import (
	"github.com/holdfast-runtime/holdfast/internal/store/db"
)

// era is a run of the writer's transactions in which each has committed, and no other connection has written.
type era struct {
	n int64
	// whole says that the latest transaction has committed, and foreign is SQLite's count of others' commits.
	whole   bool
	foreign int64
}

// Era is never zero. For as long as it stays the same, all that earlier writes have saved is still as they left it.
func Era(tx *db.Tx) int64 { return tx.Link.(*conn).era.n }

// noteBegun follows each BEGIN of the writer.
func (c *conn) noteBegun() error {
	return c.Run(func(tx *db.Tx) {
		foreign := db.Value[int64](tx, `PRAGMA data_version`)
		if !c.era.whole || foreign != c.era.foreign {
			c.era.n++
		}
		c.era.whole, c.era.foreign = false, foreign
	})
}
