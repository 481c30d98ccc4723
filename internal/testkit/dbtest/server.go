package dbtest

import (
	"fmt"
	"net/url"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"syscall"
	"testing"

	"github.com/holdfast-runtime/holdfast/internal/testkit/must"
	"github.com/holdfast-runtime/holdfast/internal/testkit/process"
)

// Password is that of the user in a [Server]'s URL.
const Password = "test-db-password-0123"

// Server is a throwaway PostgreSQL.
type Server struct {
	URL string
	// Crash stops the server at once, with no checkpoint.
	Crash func()
	// Log is what it has printed since its last start.
	Log  *process.Log
	dir  string
	args []string
}

// SCRAM would spend thousands of hashes on each connection.
var initdb = []string{
	"initdb", "-D", "data", "-U", "holdfast", "--pwfile", "password", "-A", "md5",
	"--no-sync", "-E", "UTF8", "--no-locale",
}

// NewServer starts a server that this test alone uses, and may crash.
func NewServer(t testing.TB, settings ...string) *Server {
	t.Helper()
	return newServer(t, t.Cleanup, initdb, settings...)
}

// Standby starts a server that follows this one, under the name "standby".
func (s *Server) Standby(t testing.TB) *Server {
	t.Helper()
	return newServer(t, t.Cleanup, s.backup(), "fsync=off", "cluster_name=standby")
}

func (s *Server) backup() []string {
	return []string{"pg_basebackup", "-D", "data", "-d", s.URL, "-R", "-c", "fast", "--no-sync"}
}

// NewPair starts a primary and its synchronous standby. Each function may mount a small disk at a server's directory.
func NewPair(t testing.TB, mountPrimary, mountStandby func(dir string)) (primary, standby *Server) {
	t.Helper()
	start := func(mount func(string), fill []string, role string) *Server {
		dir := scratch(t, t.Cleanup, nil)
		mount(dir)
		return startServer(t, t.Cleanup, dir, fill, role, "fsync=off", "max_wal_size=32MB", "wal_keep_size=16MB")
	}
	primary = start(mountPrimary, append(slices.Clip(initdb), "--wal-segsize=1"), "synchronous_standby_names=standby")
	return primary, start(mountStandby, primary.backup(), "cluster_name=standby")
}

// newServer takes the command that fills its data directory.
func newServer(t testing.TB, cleanup func(func()), fill []string, settings ...string) *Server {
	t.Helper()
	return startServer(t, cleanup, scratch(t, cleanup, nil), fill, settings...)
}

func startServer(t testing.TB, cleanup func(func()), dir string, fill []string, settings ...string) *Server {
	t.Helper()
	furnish(t, dir, map[string]string{"password": Password})
	port := process.FreePort()
	s := &Server{
		URL:  fmt.Sprintf("postgres://holdfast:%s@127.0.0.1:%s/postgres?sslmode=disable", Password, port),
		dir:  dir,
		args: []string{"-D", "data", "-h", "127.0.0.1", "-p", port, "-k", "", "--max_connections=300"},
	}
	for _, setting := range settings {
		s.args = append(s.args, "--"+setting)
	}
	run(t, s.dir, fill[0], fill[1:]...)
	s.Start(t)
	cleanup(func() { s.Crash() })
	return s
}

// Start brings the server back after a crash.
func (s *Server) Start(t testing.TB) {
	t.Helper()
	s.Log, s.Crash = serve(t, s.dir, "database system is ready to accept", "postgres", s.args...)
}

// Promote makes a standby take writes. A query that did so could hold up the replay that it waits for.
func (s *Server) Promote(t testing.TB) { run(t, s.dir, "pg_ctl", "promote", "-D", "data") }

// Dump returns the statements that make a PostgreSQL database anew.
func Dump(t testing.TB, database string) string {
	t.Helper()
	dump := run(t, "/", "pg_dump", "--inserts", "--no-owner", "-d", database)
	return regexp.MustCompile(`(?m)^\\.*$`).ReplaceAllString(dump, "") // These lines are for psql.
}

const poolerConfig = `[databases]
* = host=%s port=%s
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = %s
unix_socket_dir =
auth_type = plain
auth_file = users
pool_mode = transaction
default_pool_size = 5
server_round_robin = 1
max_client_conn = 200
`

// Pooler puts PgBouncer, in transaction mode and with a few server connections,
// in front of a database. It returns the URL to use instead.
func Pooler(t testing.TB, database string) string {
	t.Helper()
	return Edit(t, database, func(u *url.URL) {
		port := process.FreePort()
		password, _ := u.User.Password()
		dir := scratch(t, t.Cleanup, map[string]string{
			"users":    fmt.Sprintf("%q %q\n", u.User.Username(), password),
			"pool.ini": fmt.Sprintf(poolerConfig, u.Hostname(), u.Port(), port),
		})
		_, stop := serve(t, dir, "process up", "pgbouncer", "pool.ini")
		t.Cleanup(stop)
		u.Host = "127.0.0.1:" + port
	})
}

// serve starts a server that also ends when the test's process does, however that ends.
func serve(t testing.TB, dir, readyLine, program string, args ...string) (_ *process.Log, stop func()) {
	t.Helper()
	const script = `"$@" </dev/null & exec >&- 2>&-; read _; kill -QUIT $!; kill -TERM $!; wait`
	cmd := command(t, dir, "sh", append([]string{"-c", script, "sh", locate(t, program)}, args...)...)
	lifeline, server := must.Get(cmd.StdinPipe()), must.Get(process.Start(cmd))
	stop = func() {
		lifeline.Close()
		<-server.Exited
	}
	if _, err := server.Await(readyLine); err != nil {
		stop()
		t.Fatal(err)
	}
	return server.Log, stop
}

func run(t testing.TB, dir, program string, args ...string) string {
	t.Helper()
	output, err := command(t, dir, program, args...).CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v\n%s", program, err, output)
	}
	return string(output)
}

func locate(t testing.TB, program string) string {
	path, err := exec.LookPath(program)
	for _, dir := range []string{"/usr/lib/postgresql/*/bin", "/usr/sbin", "/opt/homebrew/opt/postgresql*/bin"} {
		if found, _ := filepath.Glob(filepath.Join(dir, program)); err != nil && len(found) > 0 {
			return found[len(found)-1]
		}
	}
	if err != nil {
		t.Fatalf("%s is not installed: scripts/test installs it", program)
	}
	return path
}

func command(t testing.TB, dir, program string, args ...string) *exec.Cmd {
	cmd := exec.Command(locate(t, program), args...)
	cmd.Dir, cmd.Env = dir, []string{"PATH=" + os.Getenv("PATH"), "LC_ALL=C"}
	if cmd.SysProcAttr = (&syscall.SysProcAttr{Credential: account()}); posesAsRoot() {
		dropPose(cmd.SysProcAttr)
	}
	return cmd
}

// account is nil unless the tests run as root, which these servers refuse to be.
func account() *syscall.Credential {
	if os.Geteuid() != 0 || posesAsRoot() {
		return nil
	}
	nobody := must.Get(user.Lookup("nobody"))
	uid, gid := must.Get(strconv.Atoi(nobody.Uid)), must.Get(strconv.Atoi(nobody.Gid))
	return &syscall.Credential{Uid: uint32(uid), Gid: uint32(gid)}
}

// scratch makes a directory, with these files, that [command] can work in.
func scratch(t testing.TB, cleanup func(func()), files map[string]string) string {
	dir := must.Get(os.MkdirTemp("", "holdfast-pg-"))
	cleanup(func() { os.RemoveAll(dir) })
	furnish(t, dir, files)
	return dir
}

func furnish(t testing.TB, dir string, files map[string]string) {
	for name, content := range files {
		check(t, os.WriteFile(filepath.Join(dir, name), []byte(content), 0o644))
	}
	if owner := account(); owner != nil {
		check(t, os.Chown(dir, int(owner.Uid), int(owner.Gid)))
	}
}
