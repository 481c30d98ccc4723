package dbtest

import (
	"bytes"
	"database/sql"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	_ "github.com/jackc/pgx/v5/stdlib"       // The driver "pgx".
	_ "github.com/ncruces/go-sqlite3/driver" // The driver "sqlite3".

	"github.com/holdfast-runtime/holdfast/internal/testkit/process"
)

// DB is a way into a store's database behind the store's back.
type DB struct {
	*sql.DB
	t        testing.TB
	postgres bool
}

// Open opens the database at url or, if that is empty, the SQLite file in dir.
func Open(t testing.TB, dir, url string) *DB {
	t.Helper()
	untouched.Delete(url)
	driver, source := "pgx", url
	if url == "" {
		driver, source = "sqlite3", "file:"+filepath.Join(dir, "holdfast.db")+"?_pragma=busy_timeout(60000)"
	}
	db, err := sql.Open(driver, source)
	check(t, err)
	t.Cleanup(func() { db.Close() })
	return &DB{db, t, url != ""}
}

// Run runs a statement, whose $n placeholders must come in order.
func (db *DB) Run(statement string, args ...any) {
	db.t.Helper()
	_, err := db.Exec(statement, args...)
	check(db.t, err)
}

// Int returns the one number that a query gives.
func (db *DB) Int(query string, args ...any) (n int64) {
	db.t.Helper()
	check(db.t, db.QueryRow(query, args...).Scan(&n))
	return n
}

// FailInserts makes each insert into a table, and each update, fail whose row meets a condition on
// one of its columns, until mend is called.
func (db *DB) FailInserts(table, condition string) (mend func()) {
	db.t.Helper()
	if db.postgres {
		db.Run(fmt.Sprintf(`ALTER TABLE %s ADD CONSTRAINT injected_fault CHECK (NOT (%s)) NOT VALID`, table, condition))
		return func() { db.Run(`ALTER TABLE ` + table + ` DROP CONSTRAINT injected_fault`) }
	}
	for _, change := range []string{"INSERT", "UPDATE"} {
		db.Run(fmt.Sprintf(`CREATE TRIGGER fault_%s_%s BEFORE %[1]s ON %s WHEN NEW.%s BEGIN SELECT RAISE(ABORT, `+
			`'injected_fault'); END`, change, table, condition))
	}
	return func() { db.Run(fmt.Sprintf(`DROP TRIGGER fault_INSERT_%s; DROP TRIGGER fault_UPDATE_%[1]s`, table)) }
}

// HasWaiter reports whether a PostgreSQL transaction waits for another to end.
func (db *DB) HasWaiter() bool {
	return db.Int(
		`SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND wait_event = 'transactionid'`) > 0
}

// CutWaits cancels the commits that wait for a standby, and counts them.
func (db *DB) CutWaits() int64 {
	return db.Int(`SELECT count(pg_cancel_backend(pid)) FROM pg_stat_activity WHERE wait_event = 'SyncRep'`)
}

// Traces lists the files under dir that hold a text and, if url is set, the tables that do.
func Traces(t testing.TB, dir, url, text string) (places []string) {
	t.Helper()
	check(t, filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() && entry.Name() != "reserve" {
			if data, _ := os.ReadFile(path); bytes.Contains(data, []byte(text)) {
				places = append(places, entry.Name())
			}
		}
		return nil
	}))
	if url == "" {
		return places
	}
	db, tables := Open(t, dir, url), ""
	defer db.Close()
	check(t, db.QueryRow(`SELECT string_agg(tablename, ' ') FROM pg_tables WHERE schemaname = 'public'`).Scan(&tables))
	for table := range strings.FieldsSeq(tables) {
		if db.Int(`SELECT count(*) FROM `+table+` t WHERE t::text ~ $1`, fmt.Sprintf("%s|%[1]x", text)) > 0 {
			places = append(places, table)
		}
	}
	return places
}

// Eventually is for states that take a while, and that nothing announces.
func Eventually(t testing.TB, what string, reached func() bool) {
	t.Helper()
	tick, deadline := time.NewTicker(10*time.Millisecond), time.Now().Add(process.Patience)
	defer tick.Stop()
	for !reached() {
		if (<-tick.C).After(deadline) {
			t.Fatalf("timed out waiting for %s", what)
		}
	}
}

// SpinUntil is for states that come at once, but that nothing announces.
func SpinUntil(reached func() bool) {
	for deadline := time.Now().Add(time.Minute); !reached() && time.Now().Before(deadline); {
		runtime.Gosched()
	}
}
