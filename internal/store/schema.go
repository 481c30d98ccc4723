package store

import (
	_ "embed"
	"fmt"
	"strings"

	"github.com/holdfast-runtime/holdfast/internal/store/db"
	"github.com/holdfast-runtime/holdfast/internal/store/postgres"
)

// A migration can be repeated, and is never edited once it is released.
var schema = db.Schema{format1, format2}

var (
	//go:embed migrations/sqlite/00001_core.sql
	format1SQLite string
	//go:embed migrations/postgres/00001_core.sql
	format1Postgres string
)

func format1(tx *db.Tx) { tx.Script(tx.Pick(format1SQLite, format1Postgres)) }

// Format 2 says whose each kept answer and unsent notice is, so that they go with their
// thread. A value in kept_settings is one that answers of its thread have in common.
const format2SQL = `
	CREATE INDEX IF NOT EXISTS idempotency_keys_by_thread ON idempotency_keys (thread_id) WHERE thread_id IS NOT NULL;
	CREATE INDEX IF NOT EXISTS idempotency_keys_by_source ON idempotency_keys (source_id) WHERE source_id IS NOT NULL;
	CREATE INDEX IF NOT EXISTS outbox_by_thread ON outbox (thread_id);
	CREATE INDEX IF NOT EXISTS turns_owned ON turns (owner) WHERE owner <> '';
	CREATE INDEX IF NOT EXISTS turns_to_interrupt ON turns (on_restart)
		WHERE live_root IS NOT NULL AND on_restart = 'interrupt';
	CREATE TABLE IF NOT EXISTS kept_settings (
		thread_id TEXT NOT NULL, digest TEXT NOT NULL, value {bytes} NOT NULL, PRIMARY KEY (thread_id, digest));
	CREATE TABLE IF NOT EXISTS signals (
		thread_id TEXT NOT NULL, n BIGINT NOT NULL, record {bytes} NOT NULL, payload {bytes},
		PRIMARY KEY (thread_id, n));

	UPDATE idempotency_keys SET
		thread_id = coalesce({answer} -> 'thread' ->> 'id', {answer} ->> 'thread_id', {answer} ->> 'id'),
		source_id = CASE WHEN {answer} ->> 'original_user_text' <> '' THEN {answer} -> 'thread' ->> 'forked_from' END
	WHERE thread_id IS NULL;
	UPDATE idempotency_keys SET answer = CAST('deleted' AS {bytes}), thread_id = NULL, source_id = NULL
	WHERE thread_id IS NOT NULL AND NOT EXISTS (SELECT 1 FROM threads WHERE id = thread_id)
		OR source_id IS NOT NULL AND NOT EXISTS (SELECT 1 FROM threads WHERE id = source_id);

	UPDATE outbox SET thread_id = coalesce({record} -> 'data' ->> 'thread_id', {record} ->> 'thread_id')
	WHERE thread_id IS NULL;
	DELETE FROM outbox WHERE NOT EXISTS (SELECT 1 FROM threads WHERE id = thread_id);`

// A row of erasures stands for a deletion that SQLite's files may still show. Row 0
// asks for the whole file to be rebuilt.
const format2SQLite = `
	CREATE TABLE IF NOT EXISTS erasures (n INTEGER PRIMARY KEY) STRICT;
	INSERT OR IGNORE INTO erasures SELECT column1 FROM (VALUES (0), (1)) WHERE EXISTS (SELECT 1 FROM events)`

func format2(tx *db.Tx) {
	addColumn(tx, "idempotency_keys", "thread_id", "TEXT")
	addColumn(tx, "idempotency_keys", "source_id", "TEXT")
	addColumn(tx, "outbox", "thread_id", "TEXT")
	addColumn(tx, "requests", "route", "TEXT")
	addColumn(tx, "requests", "ready_at", tx.Pick("INTEGER", "BIGINT"))
	addColumn(tx, "turns", "waiting", "TEXT")
	addColumn(tx, "threads", "worktree", "TEXT")
	tx.Script(worktreesSQL)
	if tx.Postgres {
		addColumn(tx, "threads", "version", "BIGINT NOT NULL DEFAULT 0")
		tx.Script(postgres.PresumingSQL)
	}
	for _, table := range ownedTables {
		addColumn(tx, table, "owner_id", "TEXT")
	}
	// Only ids are wanted, so this garbles the escapes and bytes that PostgreSQL would refuse.
	asJSON := tx.Pick(`CASE WHEN json_valid(CAST(%s AS TEXT)) THEN CAST(%[1]s AS TEXT) END`,
		`CASE WHEN substr(%s, 1, 1) = '{' THEN replace(convert_from(%[1]s, 'LATIN1'), E'\\u', E'\\n')::json END`)
	tx.Script(strings.NewReplacer(
		"{bytes}", tx.Pick("BLOB", "BYTEA"), "{collation}", tx.Pick("", `COLLATE "C"`),
		"{answer}", fmt.Sprintf(asJSON, "answer"), "{record}", fmt.Sprintf(asJSON, "record"),
	).Replace(format2SQL + jobsSQL + schedulesSQL + routesSQL + trustSQL + waitingSQL +
		auditSQL + uploadsSQL + ownersSQL + erasingSQL + earlierItemsSQL +
		tx.Pick(format2SQLite, "")))
	Tx{tx}.addAccounts()
	Tx{tx}.noteBilledAddresses()
	Tx{tx}.noteWaits()
	Tx{tx}.addLabelsTable()
	Tx{tx}.addLoginColumns()
}

// addColumn looks first, since SQLite cannot add a column "if not exists".
func addColumn(tx *db.Tx, table, column, kind string) {
	if tx.Postgres {
		column = `IF NOT EXISTS ` + column
	} else if db.Value[bool](tx, `SELECT 1 FROM pragma_table_info($1) WHERE name = $2`, table, column) {
		return
	}
	tx.Script(`ALTER TABLE ` + table + ` ADD COLUMN ` + column + ` ` + kind)
}
