package shell

import (
	"net"
	"os"
	"path/filepath"
	"strconv"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/holdfast-runtime/holdfast/internal/decide/policy"
	"github.com/holdfast-runtime/holdfast/thread"
)

func (f *fixture) supervisor(command string) int {
	f.t.Helper()
	pid, err := strconv.Atoi(f.ok(command + "\necho $PPID"))
	must(f.t, err)
	return pid
}

// awaitExit returns once a process has ended.
func awaitExit(t *testing.T, pid int, end func()) {
	fd, err := unix.PidfdOpen(pid, 0)
	must(t, err)
	defer unix.Close(fd)
	end()
	for ready := 0; ready < 1; {
		if ready, _ = unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}, 30_000); ready == 0 {
			t.Fatalf("the supervisor %d is still there", pid)
		}
	}
}

func TestSandboxIsNewForEachCommandOfOneSupervisor(t *testing.T) {
	t.Parallel()
	f := newSandboxed(t)
	first := f.supervisor("true")
	if !hasNamespaces() {
		f.want("echo $PPID", strconv.Itoa(first))
		return
	}
	path := f.write("project/.env", secret)
	f.scope.Network = false
	f.ok("! grep " + secret + " .env && touch /dev/shm/left")
	closed := f.ok("readlink /proc/self/ns/net")
	f.scope.Network, f.scope.Granted.Paths = true, []string{path}
	f.scope.Guard = new(f.scope.Guard.Granting(f.scope.Granted.Paths))
	f.want("test ! -e /dev/shm/left && cat .env", secret)
	if own, _ := os.Readlink("/proc/self/ns/net"); closed == own || f.ok("readlink /proc/self/ns/net") != own {
		t.Error("a command had another's network")
	}
	if f.supervisor("true") != first {
		t.Error("a command that left nothing did not pass its supervisor on")
	}
}

func TestSandboxHidesASocketFromASupervisorThatConnectsForTheCommand(t *testing.T) {
	t.Parallel()
	if f := newSandboxed(t); hasNamespaces() {
		f.config.MaxLandlock = 4
		listener, err := net.Listen("unix", f.scope.Workspace+"/agent.key")
		must(t, err)
		defer listener.Close()
		const connect = `perl -MIO::Socket::UNIX -e 'IO::Socket::UNIX->new(Peer => shift) or die "$!\n"' `
		if got := f.run(connect + "$PWD/agent.key"); !got.Failed {
			t.Error("it reached a hidden socket")
		}
	}
}

func TestASupervisorRestsOnlyWhileItCanBeUsed(t *testing.T) {
	t.Parallel()
	f := newSandboxed(t)
	holder := f.supervisor("sleep 600 &")
	killed := f.supervisor("true")
	if killed == holder {
		t.Fatal("a command got the supervisor of another's background process")
	}
	awaitExit(t, killed, func() { must(t, syscall.Kill(killed, syscall.SIGKILL)) })
	stopped := f.supervisor("true")
	must(t, syscall.Kill(stopped, syscall.SIGSTOP))
	last := f.supervisor("true")
	awaitExit(t, last, func() { f.open().EndTurn(f.scope.Turn) })
}

func TestARuleHidesAFileThatEarlierSearchesPassedOver(t *testing.T) {
	t.Parallel()
	f := newSandboxed(t)
	f.write("project/notes.txt", secret)
	// Some commands later the directory is old enough to be remembered.
	for range 12 {
		f.want("cat notes.txt", secret)
	}
	rules := []thread.Rule{{Effect: thread.EffectDeny, Path: filepath.Join(f.scope.Workspace, "notes.txt")}}
	authority := policy.Authority{Workspace: f.scope.Workspace, AllowShell: true}
	f.scope.Guard = new(policy.New(rules, f.config.Private).Guard(authority))
	f.ok("! grep " + secret + " notes.txt")
}
