package cli_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/holdfast-runtime/holdfast/internal/testkit/dbtest"
	"github.com/holdfast-runtime/holdfast/internal/testkit/harness"
)

// restarts requires a new daemon in the same process, at the same address.
func (u *user) restarts() {
	u.T.Helper()
	before := u.daemon()
	// The keys are the daemon's, and not those of whoever restarts it.
	u.with("TEST_MODEL_KEY=", "HOLDFAST_CONFIG=").run("restart").exits(0).shows("Restarted", before.URL)
	if after := u.daemon(); after.PID != before.PID || after.URL != before.URL || !after.Since.After(before.Since) {
		u.T.Fatalf("the daemon was %+v, and is %+v", before, after)
	}
}

func TestRestartKeepsADaemonThatAClientStartedAndItsTurns(t *testing.T) {
	u := newUser(t, steps(bash("printf ran")))
	u.run("restart").exits(0).shows("not running")
	p := u.terminal("run", "go").shows("Allow?")
	since := u.daemon().Since
	u.Configure(`sandbx = "off"`)
	u.run("restart").exits(2).notes("left running", "sandbx")
	if u.Configure(); !u.daemon().Since.Equal(since) {
		t.Fatal("the daemon was replaced")
	}
	u.restarts()
	u.restarts()
	u.run("approve", string(u.inbox()[0].ID)).exits(0)
	p.shows("Results: ran").exits(0).never("died")
	u.run("stop").exits(0)
	u.run("status").exits(1)
}

// A service manager knows only the process that it started, and how that ends.
func TestAServiceIsUpgradedInPlaceAndACrashIsNoBadConfig(t *testing.T) {
	u := newUser(t, say("hi"))
	installed, marker := filepath.Join(u.Root, "holdfast"), filepath.Join(u.Root, "upgraded")
	harness.Check(t, os.Symlink(harness.Binary(t), installed))
	service := &process{t: t, cmd: exec.Command(installed, "serve"), stdout: newOutput(), stderr: newOutput(),
		exited: make(chan struct{})}
	service.cmd.Dir, service.cmd.Env, service.cmd.Stderr = u.Workspace, u.environ, service.stderr
	harness.Check(t, service.cmd.Start())
	service.watch(func() {})
	service.notes("serving")

	harness.Check(t, os.Remove(installed))
	u.run("restart").exits(1).notes("left running", installed)
	harness.Check(t, os.WriteFile(installed, []byte("#!/bin/sh\n"), 0o700))
	u.run("restart").exits(1).notes("left running", "another program")
	harness.Check(t,
		os.WriteFile(installed, []byte("#!/bin/sh\necho >>"+marker+"\nexec "+harness.Binary(t)+` "$@"`), 0o700))
	u.restarts()
	if runs, _ := os.ReadFile(marker); len(runs) != 2 {
		t.Errorf("the installed program ran %d times, want once to check and once to serve", len(runs))
	}
	u.run("run", "go").exits(0).prints("hi\n")

	// The runtime takes this as it does a fatal error.
	service.signal(syscall.SIGQUIT).notes("goroutine ")
	harness.Await(t, service.exited, "the daemon to end")
	if status := service.cmd.ProcessState.Sys().(syscall.WaitStatus); !status.Signaled() || status.CoreDump() {
		t.Errorf("the crash ended as %s", service.cmd.ProcessState)
	}
}

func TestRestartKeepsARunningCommand(t *testing.T) {
	u := newUser(t, steps(bash("echo $PPID >supervisor; echo before; cat gate; echo after")))
	gate := filepath.Join(u.Workspace, "gate")
	harness.Check(t, syscall.Mkfifo(gate, 0o600))
	p := u.terminal("run", "go").decides("y")
	dbtest.Eventually(t, "the command to run", func() bool { return u.Read("supervisor") != "" })
	u.restarts()
	harness.Check(t, os.WriteFile(gate, nil, 0))
	p.shows("Results: before", "after").exits(0).never("died")
	// The supervisor is still the process's child, and must not stay a zombie.
	dbtest.Eventually(t, "the supervisor to go", func() bool {
		_, err := os.Stat("/proc/" + strings.TrimSpace(u.Read("supervisor")))
		return err != nil
	})
}
