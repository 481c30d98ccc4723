package postgres

import (
	"context"
	"fmt"
	"time"

	"github.com/holdfast-runtime/holdfast/internal/base/pause"
	"github.com/holdfast-runtime/holdfast/internal/store/db"
)

const (
	// A node renews its lease ten times as it lasts, so a quarter of one shows two renewals.
	watchedShare = 4
	maxWatch     = 15 * time.Second
	watchEvery   = 100 * time.Millisecond
)

// refuseOlderNodes fails a migration if a node of an earlier format is alive. That one would go on writing rows
// without what it does not know, such as their owner. One that was killed leaves a lease, but does not renew it.
func (d *DB) refuseOlderNodes(ctx context.Context, tx *db.Tx) {
	if !db.Value[bool](tx, `SELECT to_regclass('nodes') IS NOT NULL AND to_regclass('format_versions') IS NOT NULL`) {
		return
	}
	// The sum rises only with a renewal, and is zero once another new node has migrated.
	leases := func() int64 {
		return db.Value[int64](tx, `SELECT coalesce(sum(expires_at), 0)::bigint FROM nodes WHERE home <> $1 AND
			expires_at > `+db.PostgresClock+` AND (SELECT max(version_id) FROM format_versions) < $2`,
			d.Home, len(d.options.Schema))
	}
	longest := db.Value[int64](tx, `SELECT coalesce(max(expires_at) - `+db.PostgresClock+`, 0) FROM nodes`)
	watching, cancel := context.WithTimeout(ctx, min(time.Duration(longest)*time.Millisecond/watchedShare, maxWatch))
	defer cancel()
	for first := leases(); first > 0 && tx.OK() && pause.For(watching, watchEvery); {
		if leases() > first {
			tx.Fail(fmt.Errorf("a node of an earlier release still uses the database %s, which has been left as it "+
				"is: stop every old node, and then start this one", d.name))
		}
	}
}
