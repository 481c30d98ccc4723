package store

import (
	"context"

	"github.com/holdfast-runtime/holdfast/internal/decide"
	"github.com/holdfast-runtime/holdfast/internal/store/db"
	"github.com/holdfast-runtime/holdfast/thread"
)

// Copied lists the tables that [Move] and [Store.Backup] copy.
var Copied = copied

// SaveCharges commits rows of the usage ledger by themselves.
func (s *Store) SaveCharges(ctx context.Context, root thread.ID, charges ...decide.Charge) error {
	return db.Do(ctx, s.db, func(tx *db.Tx) { Tx{tx}.saveCharges(root, "", charges, new(int64)) })
}
