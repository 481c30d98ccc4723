package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"hash/maphash"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/holdfast-runtime/holdfast/internal/decide"
	"github.com/holdfast-runtime/holdfast/internal/store/db"
	"github.com/holdfast-runtime/holdfast/internal/store/postgres"
	"github.com/holdfast-runtime/holdfast/thread"
)

// copied names all that goes from one database to the other. The search index is rebuilt instead.
var copied = []string{
	"threads", "turns", "items", "events", "transcript", "forks", "file_changes", "imports", "staged", "requests",
	"operations", "logins", "outbox", "usage_routes", "usage_calls", "usage_hours", "usage_thread_hours",
	"idempotency_keys", "kept_settings", "jobs", "routes", "addresses", "signals", "schedules",
	"erasing", "erased", "owner_workspaces",
	"owner_spend", "owner_requests", "owner_keys",
	"tokens", "revocations", "push_key", "trusted",
	"uploads", "upload_parts", "upload_uses", "audit", "labels", "earlier_items",
}

type table struct{ name, columns string }

// tables asks the SQLite end of a copy for the columns.
func tables(local *db.Tx) (list []table) {
	const columns = `SELECT group_concat(name, ', ') FROM pragma_table_info($1) WHERE name <> 'search_mark'`
	for _, name := range copied {
		list = append(list, table{name, db.Value[string](local, columns, name)})
	}
	return list
}

// insertInto is a statement that takes a value for each column.
func insertInto(table, columns string) string {
	places := "$1"
	for i := range strings.Count(columns, ",") {
		places += ", $" + strconv.Itoa(i+2)
	}
	return "INSERT INTO " + table + " (" + columns + ") VALUES (" + places + ")"
}

// each visits all rows, a part at a time. PostgreSQL's come through a cursor, since each exchange has a time limit.
func (t table) each(ctx context.Context, tx *db.Tx, visit func(rows [][]any) error) {
	const fetchRows, partRows, partBytes = 1024, 8192, 4 << 20
	row := make([]any, strings.Count(t.columns, ",")+1)
	columns := make([]any, len(row))
	for i := range row {
		columns[i] = &row[i]
	}
	query := `SELECT ` + t.columns + ` FROM ` + t.name
	if tx.Postgres {
		tx.Script(`DECLARE copy_` + t.name + ` NO SCROLL CURSOR FOR ` + query)
		query = fmt.Sprintf(`FETCH %d FROM copy_%s`, fetchRows, t.name)
	}
	var part [][]any
	for more, size := true, 0; more; {
		got := 0
		for range tx.Query(query).Each(columns...) {
			got, part = got+1, append(part, slices.Clone(row))
			for _, value := range row {
				data, _ := value.([]byte)
				size += len(data)
			}
			if len(part) == partRows || size >= partBytes {
				tx.Fail(cmp.Or(ctx.Err(), visit(part)))
				part, size = nil, 0
			}
		}
		more = tx.Postgres && got == fetchRows
	}
	if len(part) > 0 {
		tx.Fail(cmp.Or(ctx.Err(), visit(part)))
	}
}

// transfer runs work on one cut of a database, in one transaction of another. A failure at either end fails both.
func transfer(ctx context.Context, source, target db.DB, work func(from, to *db.Tx)) error {
	return source.Read(ctx, func(from *db.Tx) {
		from.Fail(db.Do(ctx, target, func(to *db.Tx) {
			work(from, to)
			to.Fail(from.Err())
		}))
	})
}

// Moved counts what [Move] has done. Each row is copied and then verified.
type Moved struct {
	Threads, Rows    int64
	Copied, Verified int64
}

// Move copies the SQLite store in dir to an empty PostgreSQL database, and reads it all back before it commits. It is
// one transaction, so a failure leaves the target empty. The source is only read, and no runtime may be using it.
func Move(ctx context.Context, dir, url string, progress func(Moved)) (moved Moved, err error) {
	name, err := postgres.Address(url)
	if err != nil {
		return moved, err
	}
	source, err := Open(ctx, Options{Dir: dir})
	if err != nil {
		return moved, err
	}
	defer source.Close()
	// The lease only bounds the transaction's pauses, in which the source is read.
	target, err := Open(ctx, Options{URL: url, LeaseTTL: time.Hour})
	if err != nil {
		return moved, err
	}
	defer target.Close()
	err = transfer(ctx, source.db, target.db, func(from, to *db.Tx) { moved = move(ctx, from, to, progress) })
	if errors.Is(err, postgres.ErrInDoubt) {
		return Moved{}, fmt.Errorf("the move to %s may or may not have been committed, since the database or its "+
			"standby went away: empty that database and move again", name)
	} else if err != nil {
		return Moved{}, fmt.Errorf("the move to %s failed: %v", name, err) //nolint:errorlint // Its code is no guide.
	}
	return moved, nil
}

func move(ctx context.Context, from, to *db.Tx, progress func(Moved)) Moved {
	moved := Moved{Threads: db.Value[int64](from, `SELECT count(*) FROM threads`)}
	for _, t := range tables(from) {
		moved.Rows += db.Value[int64](from, `SELECT count(*) FROM `+t.name)
		to.Exec(`LOCK TABLE ` + t.name + ` IN EXCLUSIVE MODE NOWAIT`)
		if to.Exists(`SELECT 1 FROM ` + t.name + ` LIMIT 1`) {
			to.Fail(errors.New("it already holds threads, and must be empty"))
		}
	}
	for _, t := range tables(from) {
		var sent, stored uint64
		t.each(ctx, from, func(rows [][]any) error {
			sent, moved.Copied = sent+checksum(rows), moved.Copied+int64(len(rows))
			progress(moved)
			return postgres.Copy(to, t.name, strings.Split(t.columns, ", "), rows)
		})
		to.Fail(from.Err())
		t.each(ctx, to, func(rows [][]any) error {
			stored, moved.Verified = stored+checksum(rows), moved.Verified+int64(len(rows))
			progress(moved)
			return nil
		})
		if sent != stored || moved.Copied != moved.Verified {
			to.Fail(fmt.Errorf("the table %s read back differently from how it was written", t.name))
		}
	}
	to.Exec(`SELECT setval(pg_get_serial_sequence('operations', 'n'), (SELECT coalesce(max(n), 0) + 1 FROM operations)),
		setval(pg_get_serial_sequence('outbox', 'n'), (SELECT coalesce(max(n), 0) + 1 FROM outbox))`)
	return moved
}

var checksumSeed = maphash.MakeSeed()

// checksum sums the hashes of rows, so their order does not matter.
func checksum(rows [][]any) (sum uint64) {
	var hash maphash.Hash
	for _, row := range rows {
		hash.SetSeed(checksumSeed)
		for i, value := range row {
			if data, ok := value.([]byte); ok {
				value = maphash.Bytes(checksumSeed, data)
			}
			maphash.WriteComparable(&hash, [2]any{i, value})
		}
		sum += hash.Sum64()
	}
	return sum
}

// Backup makes a SQLite store in an empty directory from one consistent cut of this one, which goes on working. Every
// turn that had not ended is interrupted in the copy: it goes on in the original, so resuming it would repeat its
// commands.
func (s *Store) Backup(ctx context.Context, dir string) error {
	if s.local != nil {
		if err := s.local.CopyTo(ctx, dir); err != nil {
			return err
		}
	}
	backup, err := Open(ctx, Options{Dir: dir, Now: s.opts.Now, Place: s.opts.Place})
	if err != nil {
		return err
	}
	if s.local == nil {
		err = transfer(ctx, s.db, backup.db, func(from, to *db.Tx) { download(ctx, from, to) })
	}
	if err == nil {
		// The copy's search index may still have the words of a thread that has just been deleted.
		err = cmp.Or(backup.endLoginsAndTurns(ctx), backup.pauseSchedules(ctx), backup.Erase(ctx))
	}
	// Only a checkpoint that reports its failure proves that the one file is whole.
	return cmp.Or(err, backup.local.Checkpoint(ctx), backup.Close())
}

// download copies PostgreSQL's rows to SQLite.
func download(ctx context.Context, from, to *db.Tx) {
	for _, t := range tables(to) {
		insert := insertInto(t.name, t.columns)
		t.each(ctx, from, func(rows [][]any) error {
			for _, row := range rows {
				to.Exec(insert, row...)
			}
			return to.Err()
		})
	}
	// Events that were still waiting for a position get one, in the order of their arrival.
	to.Exec(`UPDATE events SET position = $1 - position WHERE position < 0`, db.Value[int64](to, lastPosition))
}

// endLoginsAndTurns takes out of a copy what the original may end before the copy is used.
func (s *Store) endLoginsAndTurns(ctx context.Context) error {
	roots, err := db.Commit(ctx, s.db, func(tx *db.Tx) []thread.ID {
		// A restore must not bring back a login or a token that has been revoked since.
		tx.Exec(`DELETE FROM logins`)
		tx.Exec(`DELETE FROM tokens`)
		tx.Exec(`DELETE FROM push_key`)
		return db.Column[thread.ID](tx, `SELECT DISTINCT live_root FROM turns WHERE live_root IS NOT NULL`)
	})
	for _, root := range roots {
		_, err := Update(ctx, s, Target{Thread: root}, func(tx *decide.Tx) (struct{}, error) {
			tx.InterruptBackup()
			return struct{}{}, nil
		})
		// A tree that cannot be read cannot be run either, and is no reason to have no backup.
		if err != nil && thread.CodeOf(err) != thread.CodeDamaged {
			return err
		}
	}
	return err
}
