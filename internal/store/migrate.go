package store

import (
	"context"
	"database/sql"
	"embed"
	"fmt"
	"io/fs"
	"time"

	"github.com/pressly/goose/v3"

	"github.com/holdfast-runtime/holdfast/internal/flock"
)

// FormatVersion is the newest migration. A store that has had a later one is refused.
const FormatVersion = 1

const (
	versionTable  = "format_versions"
	migrationWait = 5 * time.Minute
)

//go:embed migrations
var migrations embed.FS

// migrate brings the database to the current format. One that is current, or
// newer, is only read.
func (d sqlite) migrate(ctx context.Context, db *sql.DB) error {
	if current, err := d.isCurrent(ctx, db); current || err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, migrationWait)
	defer cancel()
	lock, err := flock.Lock(ctx, d.path+"-migrate")
	if err != nil {
		return err
	}
	defer lock.Close()
	if current, err := d.isCurrent(ctx, db); current || err != nil {
		return err
	}
	// Both settings stay in the file. The first must precede any table.
	err = retryWhileBusy(func() error {
		_, err := db.ExecContext(ctx, "PRAGMA auto_vacuum = INCREMENTAL; PRAGMA journal_mode = WAL")
		return err
	})
	if err == nil {
		err = retryWhileBusy(func() error { return applyMigrations(ctx, db, goose.DialectSQLite3, "sqlite") })
	}
	if err != nil {
		return d.explain(err)
	}
	return nil
}

func (d sqlite) isCurrent(ctx context.Context, db *sql.DB) (bool, error) {
	var tables, version int
	err := retryWhileBusy(func() error {
		err := db.QueryRowContext(ctx, "SELECT count(*) FROM sqlite_schema WHERE name = ?", versionTable).Scan(&tables)
		if err != nil || tables == 0 {
			return err
		}
		return db.QueryRowContext(ctx, "SELECT coalesce(max(version_id), 0) FROM "+versionTable).Scan(&version)
	})
	switch {
	case err != nil:
		return false, d.explain(err)
	case version > FormatVersion:
		return false, fmt.Errorf("the database %s has format %d, which is newer than supported (%d): upgrade holdfast",
			d.path, version, FormatVersion)
	}
	return version == FormatVersion, nil
}

func applyMigrations(ctx context.Context, db *sql.DB, dialect goose.Dialect, folder string) error {
	files, err := fs.Sub(migrations, "migrations/"+folder)
	if err != nil {
		return err
	}
	provider, err := goose.NewProvider(dialect, db, files,
		goose.WithTableName(versionTable), goose.WithDisableGlobalRegistry(true))
	if err != nil {
		return err
	}
	_, err = provider.Up(ctx)
	return err
}
