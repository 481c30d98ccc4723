// Package logins keeps the browsers' logins. A row begins as a link, found by the hash of its code. Redeeming it
// swaps that for the hash of the browser's key, and adds the hash of its cookie.
package logins

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"slices"
	"time"

	"github.com/holdfast-runtime/holdfast/internal/store"
	"github.com/holdfast-runtime/holdfast/internal/store/db"
	"github.com/holdfast-runtime/holdfast/thread"
)

const (
	linkLifetime = 5 * time.Minute
	// lifetime counts from the last use, which is recorded once a useInterval.
	lifetime    = 30 * 24 * time.Hour
	useInterval = time.Hour
	maxLogins   = 1000
)

var errSpent = thread.Errorf(thread.CodeUnauthorized,
	"this link has expired or has been used: run holdfast web for another")

// Logins are those of one database.
type Logins struct{ db db.DB }

// New reads nothing yet.
func New(s *store.Store) Logins { return Logins{s.DB()} }

// Credentials are the two halves of a login. Neither is of use alone.
type Credentials struct{ Key, Cookie string }

// digest needs no salt or stretching, since every secret is 128 random bits.
func digest(secret string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(secret))) }

func now(tx *db.Tx) time.Time { return tx.Now().UTC().Truncate(time.Millisecond) }

// NewLink makes a link, and forgets the links and logins that have expired.
func (l Logins) NewLink(ctx context.Context, by thread.Actor) (thread.LoginLink, error) {
	return db.Commit(ctx, l.db, func(tx *db.Tx) thread.LoginLink {
		at := now(tx)
		link := thread.LoginLink{Code: rand.Text(), ExpiresAt: at.Add(linkLifetime)}
		live := db.Value[int](tx, `SELECT count(*) FROM logins WHERE expires_at > $1`, at.UnixMilli())
		if live >= maxLogins {
			tx.Refuse(thread.CodeConflict,
				"there are %d logins and unused links, which is the limit: revoke some", live)
		}
		tx.Exec(`DELETE FROM logins WHERE expires_at <= $1`, at.UnixMilli())
		id := thread.LoginID("login_" + store.NewID())
		tx.Exec(`INSERT INTO logins (id, secret, expires_at) VALUES ($1, $2, $3)`,
			id, digest(link.Code), link.ExpiresAt.UnixMilli())
		store.Audit(tx, thread.AuditEntry{At: at, Actor: by, Action: thread.AuditLoginInvited, LoginID: id})
		return link
	})
}

// Redeem spends a link's code on a login, whose key ends in mark.
func (l Logins) Redeem(ctx context.Context, code, userAgent, mark string) (thread.Login, Credentials, error) {
	// Anyone may try a code, so a wrong one must not reach the writer.
	id, err := db.Read(ctx, l.db, func(tx *db.Tx) thread.LoginID {
		return db.Value[thread.LoginID](tx, `SELECT id FROM logins WHERE secret = $1`, digest(code))
	})
	if id == "" {
		return thread.Login{}, Credentials{}, cmp.Or(err, errSpent)
	}
	given := Credentials{Key: rand.Text() + mark, Cookie: rand.Text()}
	login, err := db.Commit(ctx, l.db, func(tx *db.Tx) thread.Login {
		at := now(tx)
		if !tx.Exists(`UPDATE logins SET secret = $3, cookie = $4
			WHERE secret = $1 AND cookie IS NULL AND expires_at > $2 RETURNING 1`,
			digest(code), at.UnixMilli(), digest(given.Key), digest(given.Cookie)) {
			tx.Fail(errSpent)
		}
		store.Audit(tx, thread.AuditEntry{
			At: at, Actor: thread.Actor{Role: thread.ActorOperator, LoginID: id}, Action: thread.AuditLoginCreated,
			LoginID: id, Detail: &thread.AuditDetail{UserAgent: userAgent},
		})
		return saveUse(tx, thread.Login{ID: id, UserAgent: userAgent, CreatedAt: at}, at)
	})
	return login, given, err
}

func saveUse(tx *db.Tx, login thread.Login, at time.Time) thread.Login {
	login.UsedAt, login.ExpiresAt = at, at.Add(lifetime)
	tx.Exec(`UPDATE logins SET record = $1, expires_at = $2 WHERE id = $3`,
		tx.Encode(login), login.ExpiresAt.UnixMilli(), login.ID)
	return login
}

// Use checks that a key and one of the cookies make a live login, and keeps it alive.
func (l Logins) Use(ctx context.Context, key string, cookies []string) (thread.LoginID, error) {
	var at time.Time
	login, err := db.Read(ctx, l.db, func(tx *db.Tx) (login thread.Login) {
		at = now(tx)
		var cookie string
		var record []byte
		tx.Query(`SELECT cookie, record FROM logins WHERE secret = $1 AND cookie IS NOT NULL AND expires_at > $2`,
			digest(key), at.UnixMilli()).Scan(&cookie, &record)
		if !slices.ContainsFunc(cookies, func(given string) bool { return digest(given) == cookie }) {
			tx.Refuse(thread.CodeUnauthorized,
				"this browser's login has expired or was revoked: run holdfast web for another")
		}
		tx.Decode(record, &login, "a login")
		return login
	})
	if err == nil && at.Sub(login.UsedAt) >= useInterval {
		// A full disk must not lock a reader out, and the next use tries again.
		_ = db.Do(ctx, l.db, func(tx *db.Tx) { saveUse(tx, login, now(tx)) })
	}
	return login.ID, err
}

// List returns the live logins, last used first.
func (l Logins) List(ctx context.Context) ([]*thread.Login, error) {
	return db.Read(ctx, l.db, func(tx *db.Tx) []*thread.Login {
		live := []*thread.Login{}
		var record []byte
		for range tx.Query(`SELECT record FROM logins WHERE cookie IS NOT NULL AND expires_at > $1
			ORDER BY expires_at DESC, id`, tx.Now().UnixMilli()).Each(&record) {
			live = append(live, new(thread.Login))
			tx.Decode(record, live[len(live)-1], "a login")
		}
		return live
	})
}

// Revoke ends one login.
func (l Logins) Revoke(ctx context.Context, by thread.Actor, id thread.LoginID) error {
	return db.Do(ctx, l.db, func(tx *db.Tx) {
		if !tx.Exists(`DELETE FROM logins WHERE id = $1 RETURNING 1`, id) {
			tx.Refuse(thread.CodeNotFound, "there is no login %.80q", id)
		}
		store.Audit(tx, thread.AuditEntry{Actor: by, Action: thread.AuditLoginRevoked, LoginID: id})
	})
}

// RevokeAll ends every login, and every link that is still unused.
func (l Logins) RevokeAll(ctx context.Context, by thread.Actor) error {
	return db.Do(ctx, l.db, func(tx *db.Tx) {
		for _, id := range db.Column[thread.LoginID](tx, `DELETE FROM logins RETURNING id`) {
			store.Audit(tx, thread.AuditEntry{Actor: by, Action: thread.AuditLoginRevoked, LoginID: id})
		}
	})
}
