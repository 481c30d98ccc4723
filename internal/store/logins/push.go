package logins

import (
	"context"
	"fmt"
	"time"

	"github.com/holdfast-runtime/holdfast/internal/store"
	"github.com/holdfast-runtime/holdfast/internal/store/db"
	"github.com/holdfast-runtime/holdfast/internal/store/tokens"
	"github.com/holdfast-runtime/holdfast/thread"
)

// A notice goes through the outbox twice. A turn's commit adds one row for [Announced], however many browsers
// there are. Once that is due it is spread into a row of [Addressed] for each, whose workspace names the login.
// No webhook can have these names.
const (
	Announced = "push announced"
	Addressed = "push addressed"
)

// A browser gets a burst of notices, and then one in each gap. All beyond that are summed up in a digest.
const (
	burst      = 5
	gap        = 30 * time.Second
	allowance  = (burst - 1) * gap
	digestWait = time.Minute
)

const (
	subscribed = `SELECT 1 FROM logins WHERE push IS NOT NULL`
	enqueue    = `INSERT INTO outbox (record, workspace, thread_id, target, due_at, attempts)
		SELECT $1, $2, nullif($3, ''), $4, $5, 0 WHERE `
)

// Subscription is how a login's browser is notified.
type Subscription struct {
	thread.PushDraft
	// Key is the public VAPID key that the browser subscribed with.
	Key     string       `json:"key"`
	SavedAt time.Time    `json:"saved_at"`
	Login   thread.Login `json:"-"`
}

// Subscribe replaces a login's subscription.
func (l Logins) Subscribe(ctx context.Context, id thread.LoginID, sub Subscription) (Subscription, error) {
	return db.Commit(ctx, l.db, func(tx *db.Tx) Subscription {
		sub.SavedAt, sub.Login.ID = now(tx), id
		if !tx.Exists(`UPDATE logins SET push = $2 WHERE id = $1 RETURNING 1`, id, tx.Encode(sub)) {
			tx.Fail(errEnded)
		}
		return sub
	})
}

// Unsubscribe ends a login's subscription. Given an endpoint, it leaves one that has another by now.
func (l Logins) Unsubscribe(ctx context.Context, id thread.LoginID, endpoint string) error {
	return db.Do(ctx, l.db, func(tx *db.Tx) {
		for _, sub := range subscriptions(tx, id) {
			if endpoint == "" || endpoint == sub.Endpoint {
				tx.Exec(`UPDATE logins SET push = NULL WHERE id = $1`, id)
			}
		}
	})
}

// Subscriptions lists that of one live login or, with no id, those of all.
func (l Logins) Subscriptions(ctx context.Context, id thread.LoginID) ([]Subscription, error) {
	return db.Read(ctx, l.db, func(tx *db.Tx) []Subscription { return subscriptions(tx, id) })
}

func subscriptions(tx *db.Tx, id thread.LoginID) (found []Subscription) {
	for _, r := range live(tx, `l.push IS NOT NULL AND $2 IN ('', l.id) ORDER BY l.id`, id) {
		found = append(found, Subscription{Login: r.Login})
		tx.Decode(r.push, &found[len(found)-1], "the push subscription of %s", r.ID)
	}
	return found
}

// AnySubscribed reports whether there may be a subscription.
func (l Logins) AnySubscribed(ctx context.Context) (bool, error) {
	return db.Finds(ctx, l.db, subscribed+` LIMIT 1`)
}

// Announce belongs in the transaction that causes a notice. It adds nothing if nobody is subscribed.
func Announce(tx *db.Tx, about thread.ID, record any, due time.Time) {
	tx.Exec(enqueue+`EXISTS (`+subscribed+`)`, tx.Encode(record), "", about, Announced, due.UnixMilli())
}

// Letter is what one browser is to get.
type Letter struct {
	To thread.LoginID
	// Record is about a thread. Digest stands in for it, and for all others of its kind, if there are too many.
	Record, Digest any
	About          thread.ID
	Kind           thread.PushEvent
}

// Spread replaces an announcement with its letters, unless another attempt has. They must be in the order of their
// logins, whose rows it locks.
func (l Logins) Spread(ctx context.Context, announcement store.Delivery, letters []Letter) error {
	return db.Do(ctx, l.db, func(tx *db.Tx) {
		if !announcement.Take(tx) {
			return
		}
		at := tx.Now().UnixMilli()
		for _, letter := range letters {
			letter.post(tx, at)
		}
	})
}

// pace is the time until which a browser's earlier notices have used up its gaps.
type pace struct {
	login thread.LoginID
	until int64
}

func paceOf(tx *db.Tx, id thread.LoginID, at int64) pace {
	return pace{id, max(at, db.Value[int64](tx, `SELECT coalesce(push_paced, 0) FROM logins WHERE id = $1`, id))}
}

// free is the time from which it may get another.
func (p pace) free() int64 { return p.until - allowance.Milliseconds() }

func (p pace) spend(tx *db.Tx) {
	tx.Exec(`UPDATE logins SET push_paced = $2 WHERE id = $1`, p.login, p.until+gap.Milliseconds())
}

// AdmitTrial counts a test notice as any other, or refuses it if the browser has had too many.
func (l Logins) AdmitTrial(ctx context.Context, id thread.LoginID) error {
	return db.Do(ctx, l.db, func(tx *db.Tx) {
		if !tokens.HoldLogin(tx, id) {
			tx.Fail(errEnded)
		}
		at := tx.Now().UnixMilli()
		paced := paceOf(tx, id, at)
		if paced.free() > at {
			seconds := (paced.free() - at + 999) / 1000
			tx.Fail(&thread.Error{
				Code: thread.CodeLimit, RetryAfter: seconds,
				Message: fmt.Sprintf("this browser has had too many notices: try again in %d s", seconds),
			})
		}
		paced.spend(tx)
	})
}

func (letter Letter) post(tx *db.Tx, at int64) {
	const waiting = ` FROM outbox WHERE target = $4 AND workspace = $2`
	if !tokens.HoldLogin(tx, letter.To) {
		return
	}
	paced := paceOf(tx, letter.To, at)
	free := paced.free()
	// A service that is down must not have more than a burst waiting for it either.
	if free <= at && tx.Exists(enqueue+`(SELECT count(*)`+waiting+`) < $6 RETURNING 1`,
		tx.Encode(letter.Record), letter.To, letter.About, Addressed, at, burst) {
		paced.spend(tx)
		return
	}
	tx.Exec(enqueue+`NOT EXISTS (SELECT 1`+waiting+`)`, tx.Encode(letter.Digest),
		string(letter.To)+" "+string(letter.Kind), "", Addressed, max(free, at+digestWait.Milliseconds()))
}

// HoldBack sends a browser no new notice for a while, as its push service has asked.
func (l Logins) HoldBack(ctx context.Context, id thread.LoginID, wait time.Duration) error {
	return db.Do(ctx, l.db, func(tx *db.Tx) {
		tx.Exec(`UPDATE logins SET push_paced = $2 WHERE id = $1 AND coalesce(push_paced, 0) < $2`,
			id, tx.Now().Add(wait+allowance).UnixMilli())
	})
}

// SealedKey returns the VAPID key as it is stored, or nothing.
func (l Logins) SealedKey(ctx context.Context) (string, error) {
	return db.Read(ctx, l.db, func(tx *db.Tx) string { return db.Value[string](tx, `SELECT sealed FROM push_key`) })
}

// SwapKey stores a key in place of old, unless another node was first.
func (l Logins) SwapKey(ctx context.Context, old, sealed string) error {
	return db.Do(ctx, l.db, func(tx *db.Tx) {
		tx.Exec(`INSERT INTO push_key (id, sealed) VALUES (0, $1)
			ON CONFLICT (id) DO UPDATE SET sealed = $1 WHERE push_key.sealed = $2`, sealed, old)
	})
}
