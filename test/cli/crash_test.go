package cli_test

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/holdfast-runtime/holdfast/internal/model/scripted"
	"github.com/holdfast-runtime/holdfast/internal/testkit/dbtest"
	"github.com/holdfast-runtime/holdfast/internal/testkit/harness"
)

func (u *user) git(args ...string) string {
	u.T.Helper()
	cmd := exec.Command("git",
		append([]string{"-c", "user.name=Test", "-c", "user.email=test@example.com"}, args...)...)
	cmd.Dir, cmd.Env = u.Workspace, u.environ
	output, err := cmd.CombinedOutput()
	if err != nil {
		u.T.Fatalf("git %v: %v\n%s", args, err, output)
	}
	return string(output)
}

func TestRunChangesARepositoryThroughThreeKills(t *testing.T) {
	const restarted = "The daemon died. Restarted it"
	halfSaid, _ := stall("I see the")
	u := newUser(t, firstThen(halfSaid, steps(
		saying("I see the typo.",
			scripted.Use("edit", `{"path":"greeting.txt","old_text":"wrold","new_text":"world"}`)),
		bash("echo ran >> runs.log; cat gate"),
		bash("git -c user.name=Agent -c user.email=agent@example.com commit -qam 'Fix the typo'"),
	)))
	u.Write("greeting.txt", "hello wrold\n")
	u.git("init", "-q")
	u.git("add", ".")
	u.git("commit", "-qm", "Greet")
	gate := filepath.Join(u.Workspace, "gate")
	harness.Check(t, syscall.Mkfifo(gate, 0o600))

	p := u.terminal("run", "fix the typo").shows("I see the")
	u.killDaemon()
	p.shows(restarted, "[cut off: ", "I see the typo.", "+hello world", "Allow?")

	asked := u.inbox()[0].ID
	u.killDaemon()
	p.shows(restarted, "Allow?")
	if waiting := u.inbox(); len(waiting) != 1 || waiting[0].ID != asked {
		t.Fatalf("after the kill the inbox has %+v, want %s", waiting, asked)
	}
	p.types("y\n").shows("$ echo ran").decides("y")

	var pipe *os.File
	dbtest.Eventually(t, "the command to run", func() bool {
		pipe, _ = os.OpenFile(gate, os.O_WRONLY|syscall.O_NONBLOCK, 0)
		return pipe != nil
	})
	u.killDaemon()
	p.shows(restarted)
	_, err := pipe.WriteString("it went on")
	harness.Check(t, errors.Join(err, pipe.Close()))
	p.shows("$ git").decides("y").shows("it went on", "Done in").exits(0)

	if got := u.Read("runs.log"); got != "ran\n" {
		t.Errorf("the command's log has %q, want one run", got)
	}
	if got := u.git("show", "HEAD"); !strings.Contains(got, "Fix the typo") || !strings.Contains(got, "+hello world") {
		t.Errorf("the last commit is:\n%s", got)
	}
}

func TestAKilledDaemonComesBackAsItWasStarted(t *testing.T) {
	halfSaid, streaming := stall("The answer")
	u := newUser(t, firstThen(halfSaid, say("The answer", " is 42."))).with("HOLDFAST_CONFIG=")
	served := u.run("serve", "--config", "../config.toml").notes("serving")
	p := u.run("run", "go")
	harness.Await(t, streaming, "the model to answer")
	served.signal(syscall.SIGKILL)
	p.exits(0).prints("The answer is 42.\n").notes("Restarted it")
}

func TestADaemonIsNotRestartedWithoutItsKey(t *testing.T) {
	u := newUser(t, steps(bash("printf ran")))
	id := string(u.park().ThreadID)
	p := u.with("TEST_MODEL_KEY=").terminal("attach", id).shows("Allow?")
	u.killDaemon()
	p.exits(1).shows("without TEST_MODEL_KEY", "holdfast attach "+id)
	u.terminal("attach", id).decides("y").shows("Results: ran").exits(0)
}

func TestRunDoesNotFightADeliberateStop(t *testing.T) {
	for name, stop := range map[string]func(*user){
		"holdfast stop": func(u *user) { u.run("stop").exits(0).shows("Stopped") },
		"SIGTERM":       func(u *user) { harness.Check(u.T, syscall.Kill(u.daemon().PID, syscall.SIGTERM)) },
	} {
		t.Run(name, func(t *testing.T) {
			u := newUser(t, steps(bash("printf ran")))
			p := u.terminal("run", "go").shows("Allow?")
			stop(u)
			p.exits(1).shows("the daemon was stopped", "holdfast attach").never("Restarted")
			u.run("status").exits(1)
			u.terminal("attach", p.await(p.stdout, threadID)).decides("y").shows("Results: ran").exits(0)
		})
	}
}
