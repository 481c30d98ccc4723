package store

import (
	"context"
	"strconv"
	"strings"
	"time"

	"github.com/holdfast-runtime/holdfast/internal/decide"
	"github.com/holdfast-runtime/holdfast/internal/store/db"
	"github.com/holdfast-runtime/holdfast/internal/store/postgres"
	"github.com/holdfast-runtime/holdfast/internal/store/sqlite"
	"github.com/holdfast-runtime/holdfast/thread"
)

// What the user has trusted is kept here, where every node finds it and no command can reach.
const trustSQL = `
	CREATE TABLE IF NOT EXISTS trusted (dir TEXT NOT NULL PRIMARY KEY, record {bytes} NOT NULL);`

// Trusted returns the records of some directories or, given none, of all.
func (s *Store) Trusted(ctx context.Context, dirs ...string) ([]thread.Trust, error) {
	return Glance(ctx, s, func(tx Tx) []thread.Trust { return tx.trusted(dirs) })
}

// PeekTrusted is [Store.Trusted] for a store that is not open, and need not exist.
func PeekTrusted(ctx context.Context, dataDir, url string, dirs ...string) (records []thread.Trust, err error) {
	read := func(tx *db.Tx) { records = Tx{tx}.trusted(dirs) }
	if url != "" {
		err = postgres.Peek(ctx, url, schema, read)
	} else {
		err = sqlite.Peek(dataDir, schema, read)
	}
	return records, err
}

func (tx Tx) trusted(dirs []string) []thread.Trust {
	query, args, places := `SELECT dir, record FROM trusted`, make([]any, len(dirs)), make([]string, len(dirs))
	for i, dir := range dirs {
		args[i], places[i] = strings.ToValidUTF8(dir, "\uFFFD"), "$"+strconv.Itoa(i+1)
	}
	if len(dirs) > 0 {
		query += ` WHERE dir IN (` + strings.Join(places, ", ") + `)`
	}
	all := []thread.Trust{}
	var dir string
	var record []byte
	for range tx.Query(query+` ORDER BY dir`, args...).Each(&dir, &record) {
		all = append(all, thread.Trust{})
		tx.Decode(record, &all[len(all)-1], "what is trusted in %s", dir)
	}
	return all
}

// Trust replaces the records of some directories, all at once. One with no entries is removed.
func (s *Store) Trust(ctx context.Context, by thread.Actor, records []thread.Trust) error {
	return db.Do(ctx, s.db, func(tx *db.Tx) {
		for _, record := range records {
			record.TrustedAt = tx.Now().UTC().Truncate(time.Millisecond)
			entry := thread.AuditEntry{
				Actor: by, Action: thread.AuditTrustGranted, Detail: &thread.AuditDetail{Trust: &record},
			}
			if len(record.Entries) > 0 {
				tx.Exec(`INSERT INTO trusted (dir, record) VALUES ($1, $2) ON CONFLICT (dir) DO UPDATE SET record = $2`,
					record.Dir, tx.Encode(record))
				Audit(tx, entry)
			} else if tx.Exists(`DELETE FROM trusted WHERE dir = $1 RETURNING 1`, record.Dir) {
				entry.Action, record.Entries = thread.AuditTrustRevoked, []thread.TrustEntry{}
				Audit(tx, entry)
			}
		}
	})
}

// Said returns the text of one of a thread's messages.
func (s *Store) Said(ctx context.Context, id thread.ID, seq thread.Seq) (string, error) {
	item, err := Read(ctx, s, func(tx Tx) *decide.Item { return tx.itemAt(itemKey{id, seq}) })
	if err != nil {
		return "", err
	}
	return item.Detail, nil
}
