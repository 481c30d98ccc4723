// Package logins keeps the browsers' logins. A row begins as a link, found by the hash of its code. Redeeming it
// swaps that for the hash of the browser's key, and adds the hash of its cookie.
//
// A login is the operator's, or is under a minted token. It then has that token's access, and lives only while
// the token does.
package logins

import (
	"cmp"
	"context"
	"crypto/rand"
	"slices"
	"time"

	"github.com/holdfast-runtime/holdfast/internal/store"
	"github.com/holdfast-runtime/holdfast/internal/store/db"
	"github.com/holdfast-runtime/holdfast/internal/store/tokens"
	"github.com/holdfast-runtime/holdfast/thread"
)

const (
	linkLifetime = 5 * time.Minute
	// Lifetime counts from the last use, which is recorded once a useInterval.
	Lifetime    = 30 * 24 * time.Hour
	useInterval = time.Hour
	// maxLogins is for the operator's, and maxPerToken for those under one token.
	maxLogins, maxPerToken = 1000, 20
)

var (
	errSpent = thread.Errorf(thread.CodeUnauthorized,
		"this link has expired or has been used: run holdfast web for another")
	errEnded = thread.Errorf(thread.CodeUnauthorized,
		"this browser's login has expired or was revoked: run holdfast web for another")
)

// Logins are those of one database.
type Logins struct{ db db.DB }

// New reads nothing yet.
func New(s *store.Store) Logins { return Logins{s.DB()} }

// Credentials are the two halves of a login. Neither is of use alone.
type Credentials struct{ Key, Cookie string }

func now(tx *db.Tx) time.Time { return tx.Now().UTC().Truncate(time.Millisecond) }

// row is a live login or, with no cookie, a link.
type row struct {
	thread.Login
	cookie string
	push   []byte
}

// live is the one way to read rows. In its condition, l is the row and $1 the time.
func live(tx *db.Tx, condition string, args ...any) (rows []row) {
	var r row
	var record, token []byte
	query := tx.Query(`SELECT l.id, coalesce(l.cookie, ''), l.record, l.push, t.record
		FROM logins l LEFT JOIN tokens t ON t.id = l.token_id
		WHERE l.expires_at > $1 AND (l.token_id IS NULL OR t.expires_at > $1) AND `+condition,
		append([]any{tx.Now().UnixMilli()}, args...)...)
	for range query.Each(&r.ID, &r.cookie, &record, &r.push, &token) {
		if r.cookie != "" {
			tx.Decode(record, &r.Login, "a login")
		}
		if len(token) > 0 {
			tx.Decode(token, &r.Token, "a token")
		}
		rows, r = append(rows, r), row{}
	}
	return rows
}

// NewLink makes a link under a token, or with none the operator's. It forgets the links and logins that have expired.
func (l Logins) NewLink(ctx context.Context, by thread.Actor, under thread.Token) (thread.LoginLink, error) {
	return db.Commit(ctx, l.db, func(tx *db.Tx) thread.LoginLink {
		at := now(tx)
		link := thread.LoginLink{Code: rand.Text(), ExpiresAt: at.Add(linkLifetime)}
		tx.Exec(`DELETE FROM logins WHERE expires_at <= $1`, at.UnixMilli())
		count := db.Value[int](tx, `SELECT count(*) FROM logins WHERE coalesce(token_id, '') = $1`, under.ID)
		if count >= maxLogins || under.ID != "" && count >= maxPerToken {
			tx.Refuse(thread.CodeConflict,
				"there are %d logins and unused links under this token, which is the limit: revoke some", count)
		}
		id := thread.LoginID("login_" + store.NewID())
		tx.Exec(`INSERT INTO logins (id, secret, expires_at, token_id) VALUES ($1, $2, $3, nullif($4, ''))`,
			id, store.Digest(link.Code), link.ExpiresAt.UnixMilli(), under.ID)
		store.Audit(tx, thread.AuditEntry{
			At: at, Actor: by, Action: thread.AuditLoginInvited, LoginID: id, TokenID: under.ID, Owner: under.Owner,
		})
		return link
	})
}

// Visit is a browser that brings a link.
type Visit struct {
	Code, UserAgent string
	// Had is the login that it has now, if any.
	Had thread.Login
	// Mark ends the key of an operator's login.
	Mark string
}

// Redeem spends a link's code on a login. If the browser had one under the same token, that gets the new
// credentials, and so keeps what ends with it. Any other that it had is revoked, unless tokens would end with that:
// anyone can be sent a link, and opens it unasked.
func (l Logins) Redeem(ctx context.Context, v Visit) (thread.Login, Credentials, error) {
	const unspent = `l.secret = $2 AND l.cookie IS NULL`
	// Anyone may try a code, so a wrong one must not reach the writer.
	links, err := db.Read(ctx, l.db, func(tx *db.Tx) []row { return live(tx, unspent, store.Digest(v.Code)) })
	if len(links) == 0 {
		return thread.Login{}, Credentials{}, cmp.Or(err, errSpent)
	}
	link, given := links[0].Login, Credentials{Key: rand.Text(), Cookie: rand.Text()}
	if link.Token.ID == "" {
		given.Key += v.Mark
	}
	login, err := db.Commit(ctx, l.db, func(tx *db.Tx) thread.Login {
		login := link
		login.UserAgent, login.CreatedAt = v.UserAgent, now(tx)
		if !tx.Exists(`UPDATE logins SET cookie = '' WHERE id = $1 AND cookie IS NULL RETURNING 1`, link.ID) {
			tx.Fail(errSpent)
		}
		switch {
		case !tokens.HoldLogin(tx, v.Had.ID):
		case v.Had.Token.ID == link.Token.ID:
			tx.Exec(`DELETE FROM logins WHERE id = $1`, link.ID)
			login.ID, login.CreatedAt = v.Had.ID, v.Had.CreatedAt
			tokens.CountRevocation(tx)
		case tokens.AnyMadeBy(tx, v.Had.ID):
			tx.Refuse(thread.CodeConflict, "this link would end the login that this browser has, and the tokens "+
				"that it has made: open it in another browser")
		default:
			revoke(tx, v.Had.Actor(), `id = $1`, v.Had.ID)
		}
		tx.Exec(`UPDATE logins SET secret = $2, cookie = $3 WHERE id = $1`,
			login.ID, store.Digest(given.Key), store.Digest(given.Cookie))
		store.Audit(tx, thread.AuditEntry{
			Actor: login.Actor(), Action: thread.AuditLoginCreated, LoginID: login.ID, Owner: login.Token.Owner,
			Detail: &thread.AuditDetail{UserAgent: v.UserAgent},
		})
		return saveUse(tx, login)
	})
	return login, given, err
}

func saveUse(tx *db.Tx, login thread.Login) thread.Login {
	login.UsedAt, login.ExpiresAt = now(tx), now(tx).Add(Lifetime)
	if login.Token.ID != "" && login.Token.ExpiresAt.Before(login.ExpiresAt) {
		login.ExpiresAt = login.Token.ExpiresAt
	}
	stored := login
	stored.Token = thread.Token{}
	tx.Exec(`UPDATE logins SET record = $1, expires_at = $2 WHERE id = $3`,
		tx.Encode(stored), login.ExpiresAt.UnixMilli(), login.ID)
	return login
}

// Use checks that a key and one of the cookies make a live login, and keeps it alive.
func (l Logins) Use(ctx context.Context, key string, cookies []string) (thread.Login, error) {
	var at time.Time
	login, err := db.Read(ctx, l.db, func(tx *db.Tx) thread.Login {
		at = now(tx)
		for _, r := range live(tx, `l.secret = $2`, store.Digest(key)) {
			if slices.ContainsFunc(cookies, func(given string) bool { return store.Digest(given) == r.cookie }) {
				return r.Login
			}
		}
		tx.Fail(errEnded)
		return thread.Login{}
	})
	if err == nil && at.Sub(login.UsedAt) >= useInterval {
		// A full disk must not lock a reader out, and the next use tries again.
		_ = db.Do(ctx, l.db, func(tx *db.Tx) { saveUse(tx, login) })
	}
	return login, err
}

// List returns the live logins under a token or, with none, all. The last used comes first.
func (l Logins) List(ctx context.Context, under thread.TokenID) ([]*thread.Login, error) {
	return db.Read(ctx, l.db, func(tx *db.Tx) []*thread.Login {
		found := []*thread.Login{}
		for _, r := range live(tx, `l.cookie IS NOT NULL AND $2 IN ('', l.token_id) ORDER BY l.id`, under) {
			found = append(found, &r.Login)
		}
		slices.SortStableFunc(found, func(a, b *thread.Login) int { return b.UsedAt.Compare(a.UsedAt) })
		return found
	})
}

// Revoke ends a login or, with no id, every login and unused link. One who acts by a token reaches only those under it.
func (l Logins) Revoke(ctx context.Context, by thread.Actor, id thread.LoginID) error {
	return db.Do(ctx, l.db, func(tx *db.Tx) {
		if revoke(tx, by, `$1 IN ('', id) AND $2 IN ('', token_id)`, id, by.TokenID) == 0 && id != "" {
			tx.Refuse(thread.CodeNotFound, "there is no login %.80q", id)
		}
	})
}

// revoke takes along the tokens that the logins have made, so that nothing outlives the revocation.
func revoke(tx *db.Tx, by thread.Actor, condition string, args ...any) int {
	ended := db.Column[thread.LoginID](tx, `DELETE FROM logins WHERE `+condition+` RETURNING id`, args...)
	for _, id := range ended {
		store.Audit(tx, thread.AuditEntry{Actor: by, Action: thread.AuditLoginRevoked, LoginID: id})
		tokens.RevokeMadeBy(tx, by, id)
	}
	if len(ended) > 0 {
		tokens.CountRevocation(tx)
	}
	return len(ended)
}
