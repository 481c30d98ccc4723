package store

import (
	"context"
	"time"

	"github.com/holdfast-runtime/holdfast/internal/store/db"
	"github.com/holdfast-runtime/holdfast/thread"
)

// SealedKey is an owner's own key for a provider, as it is stored.
type SealedKey struct {
	Owner            thread.OwnerID
	Provider, Sealed string
	SetAt            time.Time
}

func (tx Tx) sealedKeys(where string, args ...any) (keys []SealedKey) {
	var key SealedKey
	var at int64
	for range tx.Query(`SELECT owner_id, provider, sealed, set_at FROM owner_keys WHERE `+where, args...).
		Each(&key.Owner, &key.Provider, &key.Sealed, &at) {
		key.SetAt = time.UnixMilli(at).UTC()
		keys = append(keys, key)
	}
	return keys
}

// OwnerKeys lists an owner's keys by provider.
func (s *Store) OwnerKeys(ctx context.Context, owner thread.OwnerID) ([]SealedKey, error) {
	return Glance(ctx, s, func(tx Tx) []SealedKey { return tx.sealedKeys(`owner_id = $1 ORDER BY provider`, owner) })
}

// SetOwnerKey replaces the one that the owner had for that provider, and returns the time of that.
func (s *Store) SetOwnerKey(ctx context.Context, by thread.Actor, key SealedKey) (time.Time, error) {
	return db.Commit(ctx, s.db, func(tx *db.Tx) time.Time {
		CheckNotErasing(tx, key.Owner)
		now := tx.Now().UTC().Truncate(time.Millisecond)
		tx.Exec(`INSERT INTO owner_keys (owner_id, provider, sealed, set_at) VALUES ($1, $2, $3, $4)
			ON CONFLICT (owner_id, provider) DO UPDATE SET sealed = $3, set_at = $4`,
			key.Owner, key.Provider, key.Sealed, now.UnixMilli())
		auditKey(tx, by, thread.AuditKeySet, key.Owner, key.Provider)
		return now
	})
}

// RemoveOwnerKey refuses a key that is not there.
func (s *Store) RemoveOwnerKey(ctx context.Context, by thread.Actor, owner thread.OwnerID, provider string) error {
	return db.Do(ctx, s.db, func(tx *db.Tx) {
		if !tx.Exists(`DELETE FROM owner_keys WHERE owner_id = $1 AND provider = $2 RETURNING 1`, owner, provider) {
			tx.Refuse(thread.CodeNotFound, "the owner has no key for that provider")
		}
		auditKey(tx, by, thread.AuditKeyRemoved, owner, provider)
	})
}

func auditKey(tx *db.Tx, by thread.Actor, action thread.AuditAction, owner thread.OwnerID, provider string) {
	detail := &thread.AuditDetail{Provider: provider}
	Audit(tx, thread.AuditEntry{Actor: by, Action: action, Owner: owner, Detail: detail})
}

// ResealKeys replaces each stored key with what reseal returns, unless somebody has changed it meanwhile.
func (s *Store) ResealKeys(ctx context.Context, reseal func(SealedKey) string) error {
	for last := (SealedKey{}); ; {
		keys, err := Read(ctx, s, func(tx Tx) []SealedKey {
			return tx.sealedKeys(`(owner_id, provider) > ($1, $2) ORDER BY owner_id, provider LIMIT 256`,
				last.Owner, last.Provider)
		})
		if len(keys) == 0 {
			return err
		}
		changed := map[SealedKey]string{}
		for _, last = range keys {
			if sealed := reseal(last); sealed != last.Sealed {
				changed[last] = sealed
			}
		}
		if err := db.Do(ctx, s.db, func(tx *db.Tx) {
			for key, sealed := range changed {
				tx.Exec(`UPDATE owner_keys SET sealed = $1 WHERE owner_id = $2 AND provider = $3 AND sealed = $4`,
					sealed, key.Owner, key.Provider, key.Sealed)
			}
		}); err != nil {
			return err
		}
	}
}
