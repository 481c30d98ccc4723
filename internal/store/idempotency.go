package store

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"github.com/holdfast-runtime/holdfast/internal/store/db"
	"github.com/holdfast-runtime/holdfast/thread"
)

// keyLifetime is how long a repeat is recognised.
const keyLifetime = 7 * 24 * time.Hour

// sharedSetting is the size from which a setting is kept once for all answers.
const sharedSetting = 256

var (
	// settingMark, which JSON never has, encloses a setting's digest in a kept answer.
	settingMark = []byte{0}
	// deletedAnswer takes the place of an answer whose thread is gone.
	deletedAnswer = []byte("deleted")
)

// Key is a caller's name for one write. The zero Key names none.
type Key struct {
	Name string
	// Fingerprint identifies what was asked under that name.
	Fingerprint string
}

// Recall returns the answer that a write with this key gave, if one was committed.
func Recall[T any](ctx context.Context, s *Store, key Key) (answer T, found bool, err error) {
	if key.Name != "" {
		found, err = Read(ctx, s, func(tx Tx) bool { return tx.recall(key, &answer) })
	}
	return answer, found, err
}

// recall reports whether the key is known.
func (tx Tx) recall(key Key, answer any) bool {
	var fingerprint, owner string
	var record []byte
	const kept = `SELECT fingerprint, coalesce(thread_id, ''), answer FROM idempotency_keys WHERE key = $1`
	switch {
	case key.Name == "" || !tx.Query(kept, key.Name).Scan(&fingerprint, &owner, &record):
		return false
	case fingerprint != key.Fingerprint:
		tx.Refuse(thread.CodeKeyReused, "this Idempotency-Key was already used for a different request")
	case bytes.Equal(record, deletedAnswer):
		tx.Refuse(thread.CodeNotFound,
			"the request with this Idempotency-Key took effect, and its thread or schedule has been deleted since")
	}
	parts := bytes.Split(record, settingMark)
	for i := 1; i < len(parts); i += 2 {
		tx.Query(`SELECT value FROM kept_settings WHERE thread_id = $1 AND digest = $2`, owner, string(parts[i])).
			Scan(&parts[i])
	}
	tx.Decode(bytes.Join(parts, nil), answer, "an idempotency key's answer")
	return true
}

// remember keeps an answer for as long as the threads, or else the schedule, that it may quote.
func (tx Tx) remember(target Target, answer any, now time.Time) {
	if target.Key.Name != "" {
		tx.Exec(`INSERT INTO idempotency_keys (answer, key, fingerprint, created_at, thread_id, source_id)
			VALUES ($1, $2, $3, $4, $5, $6)`,
			tx.shareSettings(target.Thread, tx.Encode(answer)), target.Key.Name, target.Key.Fingerprint,
			now.UnixMilli(), cmp.Or(target.Thread, thread.ID(target.Schedule)),
			nullUnless(target.Source != "", target.Source))
	}
}

// shareSettings moves the large fields of an answer's thread, such as its system prompt and tools, to rows that all
// of the thread's answers share.
func (tx Tx) shareSettings(id thread.ID, record []byte) []byte {
	var answer struct {
		Thread map[string]json.RawMessage `json:"thread"`
	}
	_ = json.Unmarshal(record, &answer) // An answer of another shape has nothing to share.
	for _, value := range answer.Thread {
		if len(value) >= sharedSetting {
			digest := fmt.Appendf(nil, "%.16x", sha256.Sum256(value))
			record = bytes.Replace(record, value, slices.Concat(settingMark, digest, settingMark), 1)
			tx.Exec(`INSERT INTO kept_settings (thread_id, digest, value) VALUES ($1, $2, $3) ON CONFLICT DO NOTHING`,
				id, string(digest), []byte(value))
		}
	}
	return record
}

// forgetAnswers leaves the keys themselves, so that a repeat still does nothing.
func (tx Tx) forgetAnswers(id thread.ID) {
	const forget = `UPDATE idempotency_keys SET answer = $1, thread_id = NULL, source_id = NULL WHERE `
	tx.Exec(forget+`thread_id = $2`, deletedAnswer, id)
	tx.Exec(forget+`source_id = $2`, deletedAnswer, id)
}

// ForgetKeys drops those whose names begin with a prefix.
func ForgetKeys(tx *db.Tx, prefix string) {
	tx.Exec(`DELETE FROM idempotency_keys WHERE substr(key, 1, length($1)) = $1`, prefix)
}

// ForgetOld drops some of the keys that have outlived their time, and of the notices that no node has tried for as
// long: their webhook has left the config.
func (s *Store) ForgetOld(ctx context.Context) error {
	return cmp.Or(s.forget(ctx, "idempotency_keys", "key", `created_at < $1`, keyLifetime),
		s.forget(ctx, "outbox", "n", `target > '' AND due_at < $1`, keyLifetime))
}

// forget drops some rows that meet a condition, whose $1 is the time so long ago.
func (s *Store) forget(ctx context.Context, table, key, condition string, age time.Duration) error {
	old := `SELECT ` + key + ` FROM ` + table + ` WHERE ` + condition + ` LIMIT 10000`
	var before int64
	found, err := Read(ctx, s, func(tx Tx) bool {
		before = tx.Now().Add(-age).UnixMilli()
		return tx.Exists(old, before)
	})
	if !found {
		return err
	}
	return db.Do(ctx, s.db, func(tx *db.Tx) { tx.Exec(`DELETE FROM `+table+` WHERE `+key+` IN (`+old+`)`, before) })
}
