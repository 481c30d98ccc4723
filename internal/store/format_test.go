package store_test

import (
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/holdfast-runtime/holdfast/internal/store"
	"github.com/holdfast-runtime/holdfast/internal/store/sqlite"
	"github.com/holdfast-runtime/holdfast/internal/testkit/dbtest"
	"github.com/holdfast-runtime/holdfast/thread"
)

func TestFormatVersionIsPinned(t *testing.T) {
	dbtest.Each(t, func(t *testing.T) {
		stored := open(t).db().Int(`SELECT max(version_id) FROM format_versions`)
		if stored != 2 {
			t.Errorf("the format is %d: a new one needs a test that migrates the old", stored)
		}
	})
}

func TestNewerFormatIsRefusedAndLeftAlone(t *testing.T) {
	dbtest.Each(t, func(t *testing.T) {
		f := open(t)
		id, db := f.newThread("/w"), f.db()
		db.Run(`INSERT INTO format_versions (version_id, is_applied) VALUES (99, TRUE)`)
		db.Run(`DROP TABLE outbox`)

		refused(t, f.reopen(), "newer than supported")
		if _, err := db.Exec(`SELECT 1 FROM outbox`); err == nil ||
			db.Int(`SELECT count(*) FROM threads WHERE id = $1`, id) != 1 {
			t.Error("the refused database was changed")
		}
	})
}

func TestUnreadableRecordIsReportedNotSkipped(t *testing.T) {
	dbtest.Each(t, func(t *testing.T) {
		f := open(t)
		id, ctx := f.newThread("/w"), t.Context()
		f.finish(f.start(id, "go"))
		db := f.db()
		damaged := func(err error) {
			t.Helper()
			if refused(t, err, string(id)); thread.CodeOf(err) != thread.CodeDamaged {
				t.Errorf("got the code %s", thread.CodeOf(err))
			}
		}
		db.Run(`UPDATE items SET record = $1`, []byte("{"))
		damaged(errOf(f.Snapshot(ctx, id, store.Window{})))
		damaged(errOf(f.Events(ctx, id, 0)))
		damaged(errOf(f.Transcript(ctx, id, 0)))
		db.Run(`DELETE FROM items`)
		damaged(errOf(f.Snapshot(ctx, id, store.Window{})))
		db.Run(`UPDATE transcript SET record = $1`, []byte(`{"v":2}`))
		refused(t, errOf(f.Transcript(ctx, id, 0)), "newer than supported")
		db.Run(`UPDATE threads SET record = $1`, []byte("{}"))
		damaged(errOf(f.threads("", 10)))
	})
}

func TestMissingFieldsLoadAsAbsentAndAnUnknownModeAsAgent(t *testing.T) {
	dbtest.Each(t, func(t *testing.T) {
		f := open(t)
		id := f.newThread("/w")
		f.db().Run(`UPDATE threads SET record = $1`, []byte(`{"id":"`+id+`","mode":"please plan this"}`))
		if th := f.snapshot(id).Thread; th.Mode != thread.ModeAgent || th.ModelProvider != "" || th.Model != "" {
			t.Errorf("loaded %+v", th)
		}
	})
}

func TestMigrationRunsAgainWithoutItsMarker(t *testing.T) {
	dbtest.Each(t, func(t *testing.T) {
		f := open(t)
		approval, db := f.park("/w"), f.db()
		for _, loss := range []string{`DELETE FROM format_versions WHERE version_id > 0`,
			`DROP TABLE format_versions`} {
			db.Run(loss)
			db.Run(`DROP TABLE outbox`) // As if the last run had got only so far.
			check(t, f.reopen())
			if len(f.snapshot(approval.ThreadID).PendingApprovals) != 1 ||
				len(must(f.Outbox(t.Context(), "", 1))) != 0 {
				t.Fatalf("after %s the store is not whole", loss)
			}
		}
	})
}

func TestNoMigrationRunsUnderALiveNodeOfAnEarlierFormat(t *testing.T) {
	t.Parallel()
	f := openPostgres(t, dbtest.Postgres(t, ""), func(o *store.Options) { o.LeaseTTL = time.Second })
	db := f.db()
	db.Run(`DELETE FROM format_versions WHERE version_id > 1`)
	lease := func() int64 { return time.Now().Add(8 * time.Second).UnixMilli() }
	db.Run(`INSERT INTO nodes (id, home, expires_at) VALUES ('old', 'elsewhere', $1)`, lease())
	opened := make(chan error, 1)
	go func() { opened <- f.reopen() }()
	dbtest.Eventually(t, "the start's end", func() bool {
		db.Run(`UPDATE nodes SET expires_at = $1`, lease())
		return len(opened) > 0
	})
	refused(t, <-opened, "stop every old node")
	if db.Int(`SELECT max(version_id) FROM format_versions`) != 1 {
		t.Error("the refused database was changed")
	}
	check(t, f.reopen()) // The lease has yet to run out, but nobody renews it.
}

func TestProcessesMigrateTogether(t *testing.T) {
	dbtest.Each(t, func(t *testing.T) {
		f := unopened(t)
		f.together(4, "open", "")
		if n := f.db().Int(`SELECT count(*) FROM format_versions WHERE version_id = 1`); n != 1 {
			t.Errorf("the migration is recorded %d times", n)
		}
	})
}

func TestMigrationRunsAgainAfterAKill(t *testing.T) {
	dbtest.Each(t, func(t *testing.T) {
		f := unopened(t)
		for _, reached := range f.migrationStages() {
			p := f.process("open", "")
			p.begin()
			dbtest.SpinUntil(reached)
			p.kill()
		}
		if f.blocker != nil {
			check(t, f.blocker.Rollback())
		}
		check(t, f.reopen())
		if pending := f.snapshot(f.park("/w").ThreadID).PendingApprovals; len(pending) != 1 {
			t.Errorf("the store does not work: %v", pending)
		}
	})
}

// migrationStages tell when a first migration has come to certain points. On
// PostgreSQL it is held at its last tables by a rival that is creating one.
func (f *fixture) migrationStages() []func() bool {
	if f.opts.URL != "" {
		db := f.db()
		f.blocker = must(db.Begin())
		must(f.blocker.Exec(`CREATE TABLE outbox ()`))
		return []func() bool{db.HasWaiter}
	}
	path := filepath.Join(f.opts.Dir, sqlite.FileName)
	grown := func(suffix string, size int64) bool {
		info, err := os.Stat(path + suffix)
		return err == nil && info.Size() > size
	}
	return []func() bool{
		func() bool { return grown("-migrate", -1) },
		func() bool { return grown("", 0) },
		func() bool { return grown("-wal", 32<<10) || grown("", 32<<10) },
	}
}

func TestPathWithDotDotIsRefused(t *testing.T) {
	refused(t, errOf(store.Open(t.Context(), store.Options{Dir: t.TempDir() + "/../" + filepath.Base(t.TempDir())})),
		`".."`)
}

func TestSymlinkInTheDataDirectoryIsRefused(t *testing.T) {
	for _, suffix := range []string{"", "-wal", "-shm", "-migrate"} {
		f, elsewhere := unopened(t), filepath.Join(t.TempDir(), "elsewhere")
		check(t, os.Symlink(elsewhere, filepath.Join(f.opts.Dir, sqlite.FileName+suffix)))
		refused(t, f.reopen(), "symbolic link")
		if _, err := os.Lstat(elsewhere); err == nil {
			t.Errorf("the link %q was followed", suffix)
		}
	}
}

func TestSymlinkSwappedInLaterIsRefused(t *testing.T) {
	other := open(t)
	foreign := other.newThread("/w")
	other.close()

	f := open(t)
	f.newThread("/w")
	path := filepath.Join(f.opts.Dir, sqlite.FileName)
	check(t, os.Rename(path, path+".real"))
	check(t, os.Symlink(filepath.Join(other.opts.Dir, sqlite.FileName), path))
	// The first read opens a connection of its own.
	refused(t, errOf(f.Thread(t.Context(), foreign)), "symbolic link")
}

func TestDamagedDatabaseIsReportedByPathAndKept(t *testing.T) {
	f := open(t)
	f.newThread("/w")
	f.close()
	path := filepath.Join(f.opts.Dir, sqlite.FileName)
	whole := must(os.ReadFile(path))
	for _, damaged := range [][]byte{[]byte(strings.Repeat("not a database\n", 999)),
		append(whole[:100:100], make([]byte, len(whole)-100)...)} {
		check(t, os.WriteFile(path, damaged, 0o600))
		refused(t, f.reopen(), path+" is damaged")
		if !bytes.Equal(must(os.ReadFile(path)), damaged) {
			t.Error("the damaged file was changed")
		}
	}
}
