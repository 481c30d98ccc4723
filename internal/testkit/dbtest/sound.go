package dbtest

import (
	"os"
	"path/filepath"
	"testing"
)

// RequireSound has SQLite check the database of a dead daemon. It works on a copy,
// since opening the original would repair it.
func RequireSound(t testing.TB, data string) {
	t.Helper()
	dir := t.TempDir()
	for _, name := range []string{"holdfast.db", "holdfast.db-wal", "holdfast.db-journal"} {
		if content, err := os.ReadFile(filepath.Join(data, name)); !os.IsNotExist(err) {
			check(t, err)
			check(t, os.WriteFile(filepath.Join(dir, name), content, 0o600))
		}
	}
	db := Open(t, dir, "")
	var verdict string
	if err := db.QueryRow("PRAGMA integrity_check(1)").Scan(&verdict); err != nil || verdict != "ok" {
		t.Fatalf("sound: the database is damaged: %s %v", verdict, err)
	}
	db.Close()
	check(t, os.RemoveAll(dir))
}
