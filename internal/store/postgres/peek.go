package postgres

import (
	"context"

	"github.com/holdfast-runtime/holdfast/internal/store/db"
)

// Peek reads a database if it has this format. It creates and migrates nothing.
func Peek(ctx context.Context, url string, schema db.Schema, read func(*db.Tx)) error {
	s, err := parse(url)
	if err != nil {
		return err
	}
	c := (&DB{server: s, options: db.Config{Schema: schema}}).newConn(db.MigrationWait)
	defer c.Close()
	if err := c.open(ctx); err != nil {
		return err
	}
	return c.Run(func(tx *db.Tx) {
		if !schema.Behind(tx, s.name) {
			read(tx)
		}
	})
}
