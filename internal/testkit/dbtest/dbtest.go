// Package dbtest runs one test on each database.
package dbtest

import "testing"

// Each runs test once for each database, in parallel with other tests.
func Each(t *testing.T, test func(t *testing.T)) {
	t.Parallel()
	t.Run("sqlite", test)
}

// URL returns a new, empty database of the kind that the test runs on. It is
// empty for SQLite, and outside [Each].
func URL(testing.TB) string { return "" }

// Main is for a TestMain. It stops the database server that the tests started.
func Main(m *testing.M) { m.Run() }
