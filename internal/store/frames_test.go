package store_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/holdfast-runtime/holdfast/internal/store"
	"github.com/holdfast-runtime/holdfast/internal/store/db"
	"github.com/holdfast-runtime/holdfast/internal/store/sqlite"
)

// Such a commit overwrites frames that it has spilled, and then corrects their checksums. Only a recovery reads those.
func TestACommitThatOutgrewTheCacheIsRecoveredFromTheLog(t *testing.T) {
	dir, copied := t.TempDir(), t.TempDir()
	f := open(t, func(o *store.Options) { o.Dir, o.URL = dir, "" })
	check(t, db.Do(t.Context(), f.DB(), func(tx *db.Tx) {
		tx.Script(`CREATE TABLE filler (mark TEXT, data BLOB);
			WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 700)
			INSERT INTO filler SELECT 'old', randomblob(3000) FROM n;
			UPDATE filler SET mark = 'new'`)
	}))
	for _, name := range []string{sqlite.FileName, sqlite.FileName + "-wal"} {
		data, err := os.ReadFile(filepath.Join(dir, name))
		check(t, err)
		if name == sqlite.FileName && len(data) > 700*3000 {
			t.Fatal("the commit has left the log already")
		}
		check(t, os.WriteFile(filepath.Join(copied, name), data, 0o600))
	}
	after := open(t, func(o *store.Options) { o.Dir, o.URL = copied, "" })
	rows, err := db.Read(t.Context(), after.DB(), func(tx *db.Tx) int {
		return db.Value[int](tx, `SELECT count(*) FROM filler WHERE mark = 'new'`)
	})
	if rows != 700 || err != nil {
		t.Errorf("got %d rows, %v", rows, err)
	}
}
