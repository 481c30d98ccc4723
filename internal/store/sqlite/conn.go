package sqlite

import (
	"cmp"
	"fmt"
	"net/url"
	"reflect"
	"strings"
	"time"

	"github.com/ncruces/go-sqlite3"
	"github.com/ncruces/go-sqlite3/ext/fts5"

	"github.com/holdfast-runtime/holdfast/internal/store/db"
)

// The busy timeout is short because the writer does its own waiting, against each caller's deadline. A [logFile]
// relies on a sync in every commit.
const connectionPragmas = `
	PRAGMA busy_timeout = 100;
	PRAGMA synchronous = FULL;
	PRAGMA fullfsync = ON;
	PRAGMA secure_delete = ON;
	PRAGMA journal_size_limit = 8388608;
	PRAGMA temp_store = MEMORY;`

// conn is a [db.Link] that opens on first use, and keeps its prepared statements.
type conn struct {
	db.Conn
	file       *DB
	raw        *sqlite3.Conn
	statements map[string]*sqlite3.Stmt
	// failures counts the statements that have failed, each of which may have ended its transaction.
	failures int64
	era      era
}

func (d *DB) newConn() *conn {
	c := &conn{file: d, statements: map[string]*sqlite3.Stmt{}}
	c.Conn = db.Conn{Link: c, Clock: d.config.Now}
	return c
}

func (c *conn) open() (err error) {
	if c.raw != nil {
		return nil
	}
	source := url.URL{Scheme: "file", Path: c.file.path, RawQuery: guarded + "=1&vfs=" + c.file.guard.name}
	if c.raw, err = sqlite3.Open(source.String()); err != nil {
		return c.fail(err)
	}
	// Without this, a statement whose LIMIT is a parameter is compiled anew for each call.
	_, err = c.raw.Config(sqlite3.DBCONFIG_ENABLE_QPSG, true)
	err = cmp.Or(c.fail(err), c.fail(fts5.Register(c.raw)),
		whileBusy(time.Now().Add(busyWait), func() error { return c.Script(connectionPragmas) }))
	if err != nil {
		c.Close()
	}
	return err
}

func (c *conn) fail(err error) error {
	if err != nil {
		c.failures++
	}
	return c.file.explain(err)
}

// effects rises with each row that is changed and each statement that fails.
func (c *conn) effects() int64 { return c.raw.TotalChanges() + c.failures }

func (c *conn) Script(sql string) error {
	if err := c.open(); err != nil {
		return err
	}
	return c.fail(c.raw.Exec(sql))
}

func (c *conn) Send(s db.Statement) error {
	if err := c.open(); err != nil {
		return err
	}
	return c.fail(c.run(s))
}

func (c *conn) Flush() error { return nil }

func (c *conn) exec(sql string, args ...any) error { return c.Send(db.Statement{SQL: sql, Args: args}) }

func (c *conn) run(s db.Statement) (err error) {
	stmt := c.statements[s.SQL]
	if stmt == nil {
		// SQLite numbers $n by first use, and ?n by n.
		if stmt, _, err = c.raw.Prepare(strings.ReplaceAll(s.SQL, "$", "?")); err != nil {
			return err
		}
		c.statements[s.SQL] = stmt
	}
	defer func() { err = cmp.Or(err, stmt.Reset(), stmt.ClearBindings()) }()
	for i, arg := range s.Args {
		if err := bind(stmt, i+1, reflect.ValueOf(arg)); err != nil {
			return err
		}
	}
	for more := true; more && stmt.Step(); more = s.Row == nil || stmt.Err() == nil && s.Row() {
		for i, column := range s.Columns {
			scan(stmt, i, reflect.ValueOf(column).Elem())
		}
	}
	return stmt.Err()
}

func bind(stmt *sqlite3.Stmt, n int, arg reflect.Value) error {
	switch arg.Kind() {
	case reflect.Invalid:
		return stmt.BindNull(n)
	case reflect.String:
		return stmt.BindText(n, arg.String())
	case reflect.Int, reflect.Int64:
		return stmt.BindInt64(n, arg.Int())
	case reflect.Slice:
		return stmt.BindBlob(n, arg.Bytes())
	}
	return fmt.Errorf("an argument has the type %s", arg.Type())
}

func scan(stmt *sqlite3.Stmt, n int, into reflect.Value) {
	switch into.Kind() {
	case reflect.String:
		into.SetString(stmt.ColumnText(n))
	case reflect.Bool:
		into.SetBool(stmt.ColumnBool(n))
	case reflect.Slice:
		into.SetBytes(stmt.ColumnBlob(n, nil))
	case reflect.Interface:
		*into.Addr().Interface().(*any) = value(stmt, n)
	default:
		into.SetInt(stmt.ColumnInt64(n))
	}
}

// value is a column in the type that it is stored as.
func value(stmt *sqlite3.Stmt, n int) any {
	switch stmt.ColumnType(n) {
	case sqlite3.NULL:
		return nil
	case sqlite3.INTEGER:
		return stmt.ColumnInt64(n)
	case sqlite3.BLOB:
		return stmt.ColumnBlob(n, []byte{})
	}
	return stmt.ColumnText(n)
}

// rollback ends the transaction, if there is one, and if need be by closing the connection.
func (c *conn) rollback() {
	if c.raw != nil && !c.raw.GetAutocommit() && c.exec(`ROLLBACK`) != nil {
		c.Close()
	}
}

func (c *conn) Close() {
	for _, stmt := range c.statements {
		stmt.Close()
	}
	clear(c.statements)
	c.raw.Close()
	c.raw = nil
}
