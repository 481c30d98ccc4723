// Package tokens keeps the tokens of owners and staff, by their hashes.
package tokens

import (
	"context"
	"crypto/rand"
	"sync"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/holdfast-runtime/holdfast/internal/store"
	"github.com/holdfast-runtime/holdfast/internal/store/db"
	"github.com/holdfast-runtime/holdfast/thread"
)

const (
	// Prefix begins each token.
	Prefix = "hft_"
	// Staleness is how long a node goes by what it has read of revocations.
	Staleness = 400 * time.Millisecond
	maxKnown  = 1 << 14
	// loginMemory is short enough that a login's open stream still counts as its use.
	loginMemory = time.Minute
)

// Tokens are those of one database. A token in use costs no read: a node remembers it for as long as the
// count of all revocations stays the same, and reads that count once in [Staleness].
type Tokens struct {
	store  *store.Store
	known  *lru.Cache[string, known]
	erased *lru.Cache[thread.OwnerID, erasure]
	logins *lru.Cache[string, liveLogin]
	// looking lets one caller read the count for all who find it stale.
	looking chan struct{}

	mu      sync.Mutex
	seen    sighting
	revoked chan struct{}
}

// sighting is the count of revocations and the store's time, as they were read no earlier than at.
type sighting struct {
	revocations int64
	now, at     time.Time
}

func (s sighting) before(t time.Time) bool { return s.now.Add(time.Since(s.at)).Before(t) }

type liveLogin struct {
	until       time.Time
	revocations int64
}

type known struct {
	thread.Token
	revocations int64
}

type erasure struct {
	at          time.Time
	revocations int64
}

// New reads nothing yet.
func New(s *store.Store) *Tokens {
	cache, _ := lru.New[string, known](maxKnown) // Only a size of zero fails.
	erased, _ := lru.New[thread.OwnerID, erasure](maxKnown)
	logins, _ := lru.New[string, liveLogin](maxKnown)
	return &Tokens{
		store: s, known: cache, erased: erased, logins: logins,
		looking: make(chan struct{}, 1), revoked: make(chan struct{}),
	}
}

// Mint makes a token, and forgets some that have expired.
func (t *Tokens) Mint(ctx context.Context, by thread.Actor, access thread.Access, lifetime time.Duration,
) (thread.MintedToken, error) {
	return db.Commit(ctx, t.store.DB(), func(tx *db.Tx) thread.MintedToken {
		now := tx.Now().UTC().Truncate(time.Millisecond)
		minted := thread.MintedToken{Secret: Prefix + rand.Text(), Token: thread.Token{
			ID: thread.TokenID("tok_" + store.NewID()), Access: access, CreatedAt: now, ExpiresAt: now.Add(lifetime),
			LoginID: by.LoginID,
		}}
		if by.LoginID != "" && !HoldLogin(tx, by.LoginID) {
			tx.Refuse(thread.CodeUnauthorized, "this browser's login was revoked")
		}
		store.CheckNotErasing(tx, access.Owner)
		tx.Exec(`DELETE FROM tokens WHERE id IN (SELECT id FROM tokens WHERE expires_at <= $1 LIMIT 8`+
			tx.UnlessLocked()+`)`, now.UnixMilli())
		tx.Exec(`INSERT INTO tokens (id, secret, owner_id, created_at, expires_at, record, login_id)
			VALUES ($1, $2, $3, $4, $5, $6, nullif($7, ''))`, minted.ID, store.Digest(minted.Secret), access.Owner,
			now.UnixMilli(), minted.ExpiresAt.UnixMilli(), tx.Encode(minted.Token), by.LoginID)
		store.Audit(tx, thread.AuditEntry{
			At: now, Actor: by, Action: thread.AuditTokenMinted, Owner: access.Owner, TokenID: minted.ID,
			Detail: &thread.AuditDetail{Token: &minted.Token},
		})
		return minted
	})
}

// HoldLogin reports whether a login is there, and makes its revocation wait for the transaction.
func HoldLogin(tx *db.Tx, id thread.LoginID) bool {
	return tx.Exists(`SELECT 1 FROM logins WHERE id = $1`+tx.Pick("", ` FOR UPDATE`), id)
}

// Get returns a live token.
func (t *Tokens) Get(ctx context.Context, id thread.TokenID) (thread.Token, error) {
	return db.Read(ctx, t.store.DB(), func(tx *db.Tx) (token thread.Token) {
		if !tx.Query(`SELECT record FROM tokens WHERE id = $1 AND expires_at > $2`, id, tx.Now().UnixMilli()).
			Decode(&token, "a token") {
			tx.Refuse(thread.CodeNotFound, "there is no token %.80q", id)
		}
		return token
	})
}

// Find returns the live token that has a secret, if any does.
func (t *Tokens) Find(ctx context.Context, secret string) (_ thread.Token, live bool, _ error) {
	seen, err := t.look(ctx)
	if err != nil {
		return thread.Token{}, false, err
	}
	key := store.Digest(secret)
	token, found := t.known.Get(key)
	if !found || token.revocations != seen.revocations {
		token = known{revocations: seen.revocations}
		found, err = db.Read(ctx, t.store.DB(), func(tx *db.Tx) bool {
			return tx.Query(`SELECT record FROM tokens WHERE secret = $1`, key).Decode(&token.Token, "a token")
		})
		if !found {
			return thread.Token{}, false, err
		}
		t.known.Add(key, token)
	}
	return token.Token, seen.before(token.ExpiresAt), nil
}

// ErasedAt is [store.ErasedAt], remembered as a token is. Each erasure counts as a revocation.
func (t *Tokens) ErasedAt(ctx context.Context, owner thread.OwnerID) (time.Time, error) {
	seen, err := t.look(ctx)
	if last, found := t.erased.Get(owner); err != nil || found && last.revocations == seen.revocations {
		return last.at, err
	}
	at, err := db.Read(ctx, t.store.DB(), func(tx *db.Tx) time.Time { return store.ErasedAt(tx, owner) })
	if err == nil {
		t.erased.Add(owner, erasure{at, seen.revocations})
	}
	return at, err
}

// CheckLogin returns the error of use, which reads the login that a proof stands for. A live one is remembered as a
// token is.
func (t *Tokens) CheckLogin(ctx context.Context, proof string, use func() (thread.Login, error)) error {
	seen, err := t.look(ctx)
	if err != nil {
		return err
	}
	key := store.Digest(proof)
	if last, found := t.logins.Get(key); found && last.revocations == seen.revocations && seen.before(last.until) {
		return nil
	}
	login, err := use()
	if err == nil {
		t.logins.Add(key, liveLogin{seen.now.Add(min(loginMemory, login.ExpiresAt.Sub(seen.now))), seen.revocations})
	}
	return err
}

// Revoked returns a channel that is closed when this node next learns of a revocation.
func (t *Tokens) Revoked() <-chan struct{} {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.revoked
}

func (t *Tokens) lastSeen() (_ sighting, fresh bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.seen, time.Since(t.seen.at) < Staleness
}

func (t *Tokens) look(ctx context.Context) (sighting, error) {
	if seen, fresh := t.lastSeen(); fresh {
		return seen, nil
	}
	select {
	case t.looking <- struct{}{}:
		defer func() { <-t.looking }()
	case <-time.After(Staleness): // That read would be stale anyway, and a hung one must not hold up the others.
	}
	if seen, fresh := t.lastSeen(); fresh {
		return seen, nil
	}
	return t.lookAgain(ctx)
}

func (t *Tokens) lookAgain(ctx context.Context) (sighting, error) {
	at := time.Now()
	seen, err := db.Read(ctx, t.store.DB(), func(tx *db.Tx) sighting {
		return sighting{db.Value[int64](tx, `SELECT total FROM revocations`), tx.Now(), at}
	})
	t.mu.Lock()
	defer t.mu.Unlock()
	if err == nil && at.After(t.seen.at) {
		if seen.revocations != t.seen.revocations {
			close(t.revoked)
			t.revoked = make(chan struct{})
		}
		t.seen = seen
	}
	return seen, err
}

// Filter picks tokens.
type Filter struct {
	Owner thread.OwnerID `query:"owner" doc:"Only this owner's."`
	Login thread.LoginID `query:"login_id" doc:"Only those that this login has made."`
}

// List lists the live tokens, oldest first.
func (t *Tokens) List(ctx context.Context, of Filter, page store.Page) (store.Listed[thread.Token], error) {
	return store.Read(ctx, t.store, func(tx store.Tx) store.Listed[thread.Token] {
		l := store.Listing{Args: []any{tx.Now().UnixMilli(), of.Login}}
		l.SQL = `SELECT created_at, id, record FROM tokens WHERE (created_at, id) > ($1, $2) AND expires_at > $3
			AND $4 IN ('', login_id)` + store.Selection{Owner: of.Owner}.Where("", 3, &l.Args) +
			` ORDER BY created_at, id`
		return store.List(tx, l, page, func(id string, record []byte) (token thread.Token) {
			tx.Decode(record, &token, "token %s", id)
			return token
		})
	})
}

// Revoke ends a token and the logins under it: at once on this node, and within [Staleness] on the others.
func (t *Tokens) Revoke(ctx context.Context, by thread.Actor, id thread.TokenID) error {
	defer t.Forget()
	return db.Do(ctx, t.store.DB(), func(tx *db.Tx) {
		if !revoke(tx, by, id) {
			tx.Refuse(thread.CodeNotFound, "there is no token %.80q", id)
		}
	})
}

func revoke(tx *db.Tx, by thread.Actor, id thread.TokenID) bool {
	entry := thread.AuditEntry{Actor: by, Action: thread.AuditTokenRevoked, TokenID: id}
	if !tx.Query(`DELETE FROM tokens WHERE id = $1 RETURNING coalesce(owner_id, '')`, id).Scan(&entry.Owner) {
		return false
	}
	tx.Exec(`DELETE FROM logins WHERE token_id = $1`, id)
	CountRevocation(tx)
	store.Audit(tx, entry)
	return true
}

// AnyMadeBy reports whether a login has made a token that is live.
func AnyMadeBy(tx *db.Tx, login thread.LoginID) bool {
	return tx.Exists(`SELECT 1 FROM tokens WHERE login_id = $1 AND expires_at > $2`, login, tx.Now().UnixMilli())
}

// RevokeMadeBy ends the tokens that a login has made.
func RevokeMadeBy(tx *db.Tx, by thread.Actor, login thread.LoginID) {
	for _, id := range db.Column[thread.TokenID](tx, `SELECT id FROM tokens WHERE login_id = $1`, login) {
		revoke(tx, by, id)
	}
}

// RevokeAll ends an owner's tokens, and the logins under them.
func RevokeAll(tx *db.Tx, owner thread.OwnerID) {
	tx.Exec(`DELETE FROM tokens WHERE owner_id = $1`, owner)
	tx.Exec(`DELETE FROM logins WHERE token_id IS NOT NULL
		AND NOT EXISTS (SELECT 1 FROM tokens t WHERE t.id = token_id)`)
	CountRevocation(tx)
}

// CountRevocation belongs in each transaction that ends a live token, or a login's credentials.
func CountRevocation(tx *db.Tx) {
	tx.Exec(`INSERT INTO revocations (id, total) VALUES (0, 1)
		ON CONFLICT (id) DO UPDATE SET total = revocations.total + 1`)
}

// Forget has this node see a revocation that has just been committed.
func (t *Tokens) Forget() {
	if _, err := t.lookAgain(context.Background()); err != nil {
		t.known.Purge()
		t.erased.Purge()
		t.logins.Purge()
	}
}
