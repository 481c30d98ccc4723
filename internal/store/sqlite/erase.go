package sqlite

import (
	"context"
	"encoding/binary"

	"github.com/holdfast-runtime/holdfast/internal/store/db"
)

// Deleting rows leaves their words in four places. The setting secure_delete clears freed cells and pages,
// [withoutSlack] the copies that moving cells leaves, and [DB.Erase] the search index and the log. A deletion commits
// a row in erasures, so that a crash cannot make it skip the last.

// Shrink is the statement that gives freed space back to the file system.
const Shrink = `PRAGMA incremental_vacuum`

// Erasing runs a deletion. Clearing a page takes a page of the log, so on a disk with little room the freed ones are
// left for [DB.Erase] to cut off.
func (d *DB) Erasing(tx *db.Tx, deletion func()) {
	if tx.Exec(`INSERT INTO erasures DEFAULT VALUES`); d.cramped() {
		tx.Script(`PRAGMA secure_delete = FAST`)
		// The setting outlives the transaction, so it is put back even if that has failed.
		defer func() { tx.Fail(tx.Link.Script(`PRAGMA secure_delete = ON`)) }()
	} else {
		defer tx.Exec(Shrink)
	}
	deletion()
}

// LastErasure is zero if none is due.
func LastErasure(tx *db.Tx) int64 {
	return db.Value[int64](tx, `SELECT coalesce(max(n), 0) FROM erasures`)
}

// Erase takes what has been deleted out of the files. It fails as busy while a reader has a snapshot from before the
// deletion. Nothing may be indexed meanwhile, since that would keep the index's merge from ever ending.
func (d *DB) Erase(ctx context.Context) error {
	last, err := db.Read(ctx, d, LastErasure)
	if last == 0 {
		return err
	}
	for _, step := range []func(*db.Tx) bool{mergeIndex, cutFreePages} {
		if err := db.Repeat(ctx, d, step); err != nil {
			return err
		}
	}
	if err := d.Checkpoint(ctx); err != nil {
		return err
	}
	return db.Do(ctx, d, func(tx *db.Tx) { tx.Exec(`DELETE FROM erasures WHERE n BETWEEN 1 AND $1`, last) })
}

// mergeIndex is needed because the index only marks a document as deleted, until all its parts are merged.
func mergeIndex(tx *db.Tx) (more bool) {
	before := db.Value[int64](tx, `SELECT total_changes()`)
	tx.Exec(`INSERT INTO search_words (search_words, rank) VALUES ('merge', -64)`)
	return db.Value[bool](tx, `SELECT total_changes() - $1 > 1`, before)
}

func cutFreePages(tx *db.Tx) (more bool) {
	tx.Exec(`PRAGMA incremental_vacuum(64)`)
	return db.Value[bool](tx, `SELECT freelist_count > 0 FROM pragma_freelist_count`)
}

// rebuild writes a store of format 1 anew, since that cleared nothing that it freed. If it cannot, the store works
// all the same, and the next start tries again.
func (d *DB) rebuild(c *conn) {
	_ = c.Run(func(tx *db.Tx) {
		if db.Value[bool](tx, `SELECT 1 FROM erasures WHERE n = 0`) && !d.cramped() {
			tx.Script(`PRAGMA temp_store = FILE; INSERT INTO erasures DEFAULT VALUES;
				VACUUM; DELETE FROM erasures WHERE n = 0`)
			tx.Fail(c.Script(`PRAGMA temp_store = MEMORY`))
		}
	})
}

// The facts of SQLite's file format that [withoutSlack] needs.
const (
	pageSize = 4096
	// Page 2 is a pointer map, and so is every pointerMapStride-th after it.
	pointerMapStride = pageSize/5 + 1
	// In a smaller file no page number, with which overflow and free-list pages begin,
	// has a first byte that passes for the type of a b-tree page.
	maxClearedFile = 1 << 24 * pageSize

	interiorIndexPage, leafIndexPage, leafTablePage = 2, 10, 13
	leafHeader, interiorHeader                      = 8, 12
)

// withoutSlack zeroes the unused middle of a b-tree page, in a spare one. SQLite leaves the old bytes
// there when it spreads rows over pages, so a row has copies that no deletion finds.
func withoutSlack(spare *[pageSize]byte, page []byte, offset, fileSize int64) []byte {
	if len(page) != pageSize || offset%pageSize != 0 ||
		offset/pageSize%pointerMapStride == 1 || fileSize >= maxClearedFile {
		return page
	}
	header := leafHeader
	switch page[0] {
	case leafIndexPage, leafTablePage:
	case interiorIndexPage:
		header = interiorHeader
	default:
		return page
	}
	from, to := header+2*int(binary.BigEndian.Uint16(page[3:])), int(binary.BigEndian.Uint16(page[5:]))
	if from < to && to <= pageSize {
		page = append(spare[:0], page...)
		clear(page[from:to])
	}
	return page
}
