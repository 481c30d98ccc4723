package datadir

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"

	"github.com/holdfast-runtime/holdfast/internal/base/flock"
)

const loginSuffix = ".json"

// Logins is where the user's logins to MCP servers are kept, out of the database and its backups.
// Each belongs to one URL. Any process may use them, while a daemon runs too.
type Logins struct{ dir Dir }

// Logins returns the directory's place for logins, which need not exist yet.
func (d Dir) Logins() Logins { return Logins{Dir(d.Path("mcp-logins"))} }

func loginName(url string) string { return fmt.Sprintf("%.16x", sha256.Sum256([]byte(url))) }

// Get returns "" if there is none.
func (l Logins) Get(url string) (string, error) {
	if err := Secrets(l).check(); err != nil {
		return "", err
	}
	return l.dir.word(loginName(url) + loginSuffix)
}

// All returns those that can be read.
func (l Logins) All() (all []string) {
	entries, _ := os.ReadDir(string(l.dir))
	for _, entry := range entries {
		if login, err := l.dir.word(entry.Name()); err == nil && strings.HasSuffix(entry.Name(), loginSuffix) {
			all = append(all, login)
		}
	}
	return all
}

// Update replaces a login durably, or removes it if change returns "". Changes to one login take turns.
func (l Logins) Update(ctx context.Context, url string, change func(old string) (string, error)) error {
	if err := errors.Join(Secrets(l).check(), makeDurably(string(l.dir))); err != nil {
		return err
	}
	lock, err := flock.Lock(ctx, l.dir.Path(loginName(url)+".lock"))
	if err != nil {
		return err
	}
	defer lock.Close()
	old, err := l.Get(url)
	if err != nil {
		return err
	}
	name := loginName(url) + loginSuffix
	switch next, err := change(old); {
	case err != nil || next == old:
		return err
	case len(next) >= maxFileSize:
		return fmt.Errorf("the login has %d bytes, and the limit is %d KiB", len(next), maxFileSize>>10)
	case next != "":
		return l.dir.writeWord(name, next)
	}
	if err := os.Remove(l.dir.Path(name)); !errors.Is(err, fs.ErrNotExist) {
		return cmp.Or(err, syncDir(string(l.dir)))
	}
	return nil
}
