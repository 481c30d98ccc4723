package store

import (
	"cmp"
	"context"
	"strings"
	"time"

	"github.com/holdfast-runtime/holdfast/internal/decide"
	"github.com/holdfast-runtime/holdfast/internal/store/db"
	"github.com/holdfast-runtime/holdfast/internal/store/postgres"
	"github.com/holdfast-runtime/holdfast/thread"
)

// A turn has place_of while it holds a place of that owner's, and line_of while it is in line for one. Unlike the
// usage ledger, owner_spend has estimates for calls that were cut off, and nothing that was imported.
const accountsSQL = `
	CREATE INDEX IF NOT EXISTS turns_placed ON turns (place_of) WHERE place_of IS NOT NULL;
	CREATE INDEX IF NOT EXISTS turns_in_line ON turns (line_of, line_at) WHERE line_of IS NOT NULL;
	CREATE TABLE IF NOT EXISTS owner_spend (
		owner_id TEXT NOT NULL, hour BIGINT NOT NULL, cost BIGINT NOT NULL, tokens BIGINT NOT NULL,
		PRIMARY KEY (owner_id, hour)) {clustered};
	CREATE TABLE IF NOT EXISTS owner_requests (
		owner_id TEXT NOT NULL, role TEXT NOT NULL, minute BIGINT NOT NULL, total BIGINT NOT NULL,
		PRIMARY KEY (owner_id, role));
	CREATE TABLE IF NOT EXISTS owner_keys (
		owner_id TEXT NOT NULL, provider TEXT NOT NULL, sealed TEXT NOT NULL, set_at BIGINT NOT NULL,
		PRIMARY KEY (owner_id, provider));`

func (tx Tx) addAccounts() {
	addColumn(tx.Tx, "turns", "place_of", "TEXT")
	addColumn(tx.Tx, "turns", "line_of", "TEXT")
	addColumn(tx.Tx, "turns", "line_at", tx.Pick("INTEGER", "BIGINT"))
	tx.Script(strings.ReplaceAll(accountsSQL, "{clustered}", tx.Pick("WITHOUT ROWID", "")))
}

// ForgetAccount deletes an owner's keys, and what it has used of its limits.
func ForgetAccount(tx *db.Tx, owner thread.OwnerID) {
	for _, table := range []string{"owner_spend", "owner_requests", "owner_keys"} {
		tx.Exec(`DELETE FROM `+table+` WHERE owner_id = $1`, owner)
	}
}

// accounts implements [decide.Accounts]. A query that fails also fails the transaction, whatever the rules decide.
type accounts struct {
	tx     Tx
	limits func(profile string) thread.OwnerLimits
}

func (a accounts) Limits(profile string) thread.OwnerLimits { return a.limits(profile) }

func (a accounts) Account(owner thread.OwnerID, since time.Time) decide.Account {
	account := decide.Account{Keys: map[string]string{}}
	var provider, sealed string
	var spent decide.Spend
	for range a.tx.Query(`
		SELECT '', '', CAST(coalesce(sum(cost), 0) AS BIGINT), CAST(coalesce(sum(tokens), 0) AS BIGINT)
			FROM owner_spend WHERE owner_id = $1 AND hour >= $2
		UNION ALL SELECT provider, sealed, 0, 0 FROM owner_keys WHERE owner_id = $1`,
		owner, since.UnixMilli()/hourMillis).Each(&provider, &sealed, &spent.Cost, &spent.Tokens) {
		if provider == "" {
			account.Spent = spent
		} else {
			account.Keys[provider] = sealed
		}
	}
	return account
}

func (a accounts) PlacesTaken(owner thread.OwnerID, root thread.ID, before time.Time, most int) int {
	if a.tx.Postgres {
		// The seed keeps it apart from the lock on a thread's id.
		a.tx.Exec(`SELECT pg_advisory_xact_lock(hashtextextended($1, 1))`, owner)
	}
	// With coalesce, no planner prefers the index of all live turns.
	return db.Value[int](a.tx.Tx, `SELECT
		(SELECT count(*) FROM (SELECT 1 FROM turns WHERE place_of = $1
			AND coalesce(live_root, '') <> $2 LIMIT $4) AS held) +
		(SELECT count(*) FROM (SELECT 1 FROM turns WHERE line_of = $1 AND line_at < $3
			AND coalesce(live_root, '') <> $2 ORDER BY line_at LIMIT $4) AS ahead)`,
		owner, root, before.UnixMilli(), most)
}

func (a accounts) InLine(owner thread.OwnerID, most int) int {
	return db.Value[int](a.tx.Tx,
		`SELECT count(*) FROM (SELECT 1 FROM turns WHERE line_of = $1 ORDER BY line_at LIMIT $2) AS line`, owner, most)
}

// maxSpend is where an hour's sums stay, so that a month's cannot overflow.
const maxSpend = 1 << 52

func (tx Tx) saveSpend(changes *decide.Changes) {
	if spent := changes.Spent; spent != (decide.Spend{}) {
		least := tx.Pick("min", "least")
		tx.Send(db.Statement{
			SQL: `INSERT INTO owner_spend (owner_id, hour, cost, tokens) VALUES ($1, $2, $3, $4)
				ON CONFLICT (owner_id, hour) DO UPDATE SET cost = ` + least + `(owner_spend.cost + $3, $5),
					tokens = ` + least + `(owner_spend.tokens + $4, $5)`,
			Args: []any{changes.Owner(), changes.At.UnixMilli() / hourMillis,
				min(spent.Cost, maxSpend), min(spent.Tokens, maxSpend), int64(maxSpend)},
			Shared: string(changes.Owner()),
		})
	}
}

// Lines lists the owners that have turns in line.
func (s *Store) Lines(ctx context.Context) ([]thread.OwnerID, error) {
	return db.Read(ctx, s.db, func(tx *db.Tx) []thread.OwnerID {
		// This steps from one owner to the next, and so skips their backlogs.
		return db.Column[thread.OwnerID](tx, `WITH RECURSIVE lines (id) AS (
			SELECT min(line_of) FROM turns WHERE line_of IS NOT NULL
			UNION ALL SELECT (SELECT min(line_of) FROM turns WHERE line_of > lines.id) FROM lines WHERE id IS NOT NULL
		) SELECT id FROM lines WHERE id IS NOT NULL`)
	})
}

// NextInLine lists the trees at the head of an owner's line, as far as it has free places.
func (s *Store) NextInLine(ctx context.Context, owner thread.OwnerID) ([]thread.ID, error) {
	const head = `SELECT live_root FROM turns WHERE line_of = $1 ORDER BY line_at LIMIT $2`
	return Read(ctx, s, func(tx Tx) []thread.ID {
		postgres.ByIndex(tx.Tx)
		first := db.Value[thread.ID](tx.Tx, head, owner, 1)
		if first == "" {
			return nil
		}
		free := s.opts.Limits(tx.profileOf(first)).MaxRunningTurns - db.Value[int](tx.Tx, countPlaced, owner)
		return db.Column[thread.ID](tx.Tx, head, owner, max(free, 0))
	})
}

const countPlaced = `SELECT count(*) FROM turns WHERE place_of = $1`

// profileOf is empty for a thread that is missing or damaged.
func (tx Tx) profileOf(id thread.ID) string {
	var th struct {
		Profile string `json:"profile"`
	}
	var record []byte
	if tx.Query(`SELECT record FROM threads WHERE id = $1`, id).Scan(&record) {
		tx.Tolerate(func() { tx.Decode(record, &th, "thread %s", id) })
	}
	return th.Profile
}

// Standing says how an owner stands under a profile or, given none, under that of its latest thread.
func (s *Store) Standing(ctx context.Context, owner thread.OwnerID, profile string) (thread.OwnerStanding, error) {
	return Read(ctx, s, func(tx Tx) thread.OwnerStanding {
		st := thread.OwnerStanding{Owner: owner, Profile: profile}
		if profile == "" {
			latest := db.Value[thread.ID](tx.Tx, `SELECT coalesce(root_id, id) FROM threads WHERE owner_id = $1
				ORDER BY updated_at DESC LIMIT 1`, owner)
			st.Profile = cmp.Or(tx.profileOf(latest), thread.DefaultProfile)
		}
		st.Limits = s.opts.Limits(st.Profile)
		start, end := decide.Bounds(st.Limits.Period, tx.Now())
		spent := accounts{tx: tx}.Account(owner, start).Spent
		st.SpentUSD, st.SpentTokens, st.Reached, st.ResetsAt = spent.USD(), spent.Tokens, spent.Reaches(st.Limits), end
		tx.Query(`SELECT (`+countPlaced+`), (SELECT count(*) FROM turns WHERE line_of = $1)`, owner).
			Scan(&st.RunningTurns, &st.WaitingTurns)
		return st
	})
}

// Clock is this node's time, or the one that replaces the database's. It asks the database nothing.
func (s *Store) Clock() time.Time {
	if s.opts.Now != nil {
		return s.opts.Now()
	}
	return time.Now()
}
