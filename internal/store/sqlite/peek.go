package sqlite

import (
	"os"
	"path/filepath"

	"github.com/holdfast-runtime/holdfast/internal/store/db"
)

// Peek reads a database that may be in use, if there is one of this format. It creates and migrates nothing.
func Peek(dir string, schema db.Schema, read func(*db.Tx)) error {
	d := &DB{config: db.Config{Schema: schema}, path: filepath.Join(dir, FileName), guard: registerSyncGuard(nil)}
	defer d.guard.close()
	if _, err := os.Lstat(d.path); os.IsNotExist(err) {
		return nil
	}
	c := d.newConn()
	defer c.Close()
	if behind, err := d.behind(c); behind || err != nil {
		return err
	}
	return c.Run(read)
}
