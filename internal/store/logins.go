package store

import (
	"crypto/sha256"
	"fmt"
)

// Digest is all that is stored of a token or a login's secret. It needs no salt or stretching, since each
// is 128 random bits.
func Digest(secret string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(secret))) }

// addLoginColumns ties a login to the token that it was made under, and a token to the login that made it.
// A browser's push subscription is in its login's row, and so cannot outlast it.
func (tx Tx) addLoginColumns() {
	addColumn(tx.Tx, "tokens", "login_id", "TEXT")
	addColumn(tx.Tx, "logins", "token_id", "TEXT")
	addColumn(tx.Tx, "logins", "push", tx.Pick("BLOB", "BYTEA"))
	addColumn(tx.Tx, "logins", "push_paced", tx.Pick("INTEGER", "BIGINT"))
	tx.Script(`
		CREATE INDEX IF NOT EXISTS tokens_by_login ON tokens (login_id) WHERE login_id IS NOT NULL;
		CREATE INDEX IF NOT EXISTS logins_by_token ON logins (token_id);
		CREATE INDEX IF NOT EXISTS logins_subscribed ON logins (id) WHERE push IS NOT NULL;
		CREATE TABLE IF NOT EXISTS push_key (id BIGINT NOT NULL PRIMARY KEY, sealed TEXT NOT NULL)`)
}
