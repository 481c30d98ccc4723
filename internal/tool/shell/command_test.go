package shell

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/holdfast-runtime/holdfast/internal/workspace"
	"github.com/holdfast-runtime/holdfast/thread"
)

func TestCommandRunsInBashInTheWorkspace(t *testing.T) {
	t.Parallel()
	f := newFixture(t, sandboxOff)
	f.want(`echo "${BASH_VERSION:+bash} $PWD"; echo two >&2; echo three`, "bash "+f.scope.Workspace+"\ntwo\nthree")
}

func TestCommandHasNoTerminalInputOrPrompt(t *testing.T) {
	t.Parallel()
	f := newFixture(t, sandboxOff)
	f.scope.Env = append(f.scope.Env, "PAGER=less", "GIT_EDITOR=vi", "GIT_ASKPASS=/bin/echo")
	f.want(`wc -c | tr -d ' '; for fd in 0 1 2; do test -t $fd && echo terminal; done; { : </dev/tty; } `+
		`2>/dev/null || echo none`, "0\nnone")
	f.want(`echo $PAGER; git var GIT_PAGER; git var GIT_EDITOR`, "cat\ncat\ntrue")
	wantContains(t, f.run(`printf 'protocol=https\nhost=example.invalid\n' | git credential fill`).text,
		"prompts disabled")
}

func TestCommandWithATerminalHasNoInputEither(t *testing.T) {
	t.Parallel()
	f := newFixture(t, sandboxOff)
	plan := f.plan(input{Command: `test -t 0 && echo terminal; read -r line; echo $?; cat; cat /dev/tty`, TTY: true})
	if got := execute(t.Context(), plan, nil); got.Failed || got.text != "terminal\n1\n" {
		t.Errorf("got %+v", got)
	}
}

func TestCommandInheritsOnlyItsOwnEnvironmentAndDescriptors(t *testing.T) {
	t.Setenv("DAEMON_ONLY", "secret")
	f := newFixture(t, sandboxOff)
	f.want(`echo "${DAEMON_ONLY-unset}"; for fd in 3 4 5 6 7 8 9; do { true <&$fd; } 2>/dev/null && echo $fd; `+
		`done; true`, "unset")
}

func TestOutputStreamsAsItComes(t *testing.T) {
	t.Parallel()
	f := newFixture(t, sandboxOff)
	gate := filepath.Join(f.scope.Workspace, "gate")
	must(t, syscall.Mkfifo(gate, 0o600))
	// The euro sign's last byte is written only after its first two were read.
	plan := f.plan(input{Command: `printf 'first \342\202'; cat gate; printf '\254 last'`, TimeoutSeconds: 20})
	got := execute(t.Context(), plan, func(text string) {
		if text == "first " {
			must(t, os.WriteFile(gate, nil, 0))
		}
	})
	if got.text != "first € last" || got.Failed {
		t.Errorf("got %+v", got)
	}
}

func TestNoteSaysHowTheCommandEnded(t *testing.T) {
	t.Parallel()
	f := newFixture(t, sandboxOff)
	for _, c := range []struct {
		command, note string
		code          int
	}{
		{"echo hello", "", 0},
		{"true", "No output.", 0},
		{"echo no; exit 3", "Exit code 3.", 3},
		{"-x 2>/dev/null", "Exit code 127. No output.", 127},
		{"kill -KILL 0", "Killed by signal 9 (SIGKILL). No output.", -1},
	} {
		got, code := f.run(c.command), -1
		if got.ExitCode != nil {
			code = *got.ExitCode
		}
		if got.Note != c.note || code != c.code || got.Failed != (c.code != 0) {
			t.Errorf("%s: got %+v with code %d", c.command, got, code)
		}
	}
}

func TestLongCommandRuns(t *testing.T) {
	t.Parallel()
	f := newFixture(t, sandboxOff)
	got := f.run("cat\nwc -c <<'END' | tr -d ' '\n" + strings.Repeat("x", 3<<20) + "\nEND\nexit 7")
	if got.text != "3145729\n" || got.Note != "Exit code 7." {
		t.Errorf("got %+v", got)
	}
}

func TestBadInputNamesItsCause(t *testing.T) {
	t.Parallel()
	f := newFixture(t, sandboxOff)
	for raw, cause := range map[string]string{
		`{`:                                    "JSON object",
		`[]`:                                   "JSON object",
		`{"command":" "}`:                      "missing or empty",
		`{"command":"ls","workdir":"missing"}`: "not a directory",
		`{"command":"ls","needs":{"env":["UNSET"]}}`:       "has no \"UNSET\"",
		`{"command":"ls","needs":{"paths":["~/missing"]}}`: "there is no \"~/missing\"",
		`{"command":"ls","needs":{"hosts":["http://a"]}}`:  "is not a host",
		`{"command":"a\u0000b"}`:                           "NUL",
		`{"command":"ls","timeout_seconds":-1}`:            "21600",
		`{"command":"ls","timeout_seconds":1e300}`:         "21600",
	} {
		_, err := Tool(f.open(), nil).Plan(t.Context(), f.scope, json.RawMessage(raw))
		if err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("%s: got %v, want %q", raw, err, cause)
		}
	}
}

func TestMissingWorkspaceIsReported(t *testing.T) {
	t.Parallel()
	f := newFixture(t, sandboxOff)
	plan := f.plan(input{Command: "true"})
	must(t, os.Remove(f.scope.Workspace))
	wantContains(t, execute(t.Context(), plan, nil).Note, "did not start")
	if _, err := f.tryPlan(input{Command: "true"}); err == nil {
		t.Error("planned a command in a missing workspace")
	}
}

func TestDescribeIsOneLine(t *testing.T) {
	t.Parallel()
	for raw, want := range map[string]string{
		`nonsense`:                                      "Run a command",
		`{"command":"ls"}`:                              "Run ls",
		`{"command":"a\nb"}`:                            "Run a ...",
		`{"command":"ls","workdir":"a\nb"}`:             "Run in a b: ls",
		`{"command":"ls","outside_sandbox":true}`:       "Run outside the sandbox: ls",
		`{"command":"` + strings.Repeat("€", 99) + `"}`: "Run " + strings.Repeat("€", 66) + "...",
	} {
		if got := describe(json.RawMessage(raw)); got != want {
			t.Errorf("%s: got %q", raw, got)
		}
	}
}

func TestTempDirIsPrivateToItsTurn(t *testing.T) {
	t.Parallel()
	f := newFixture(t, sandboxOff)
	first := f.ok(`mkdir -p $TMPDIR/a/b && chmod 0 $TMPDIR/a && echo $TMPDIR`)
	f.want(`ls $TMPDIR`, "a")
	f.scope.Turn = "turn_2"
	second := f.ok(`ls $TMPDIR; echo $TMPDIR`)
	f.shell.Over("turn_1")
	f.shell.EndTurn("turn_1")
	if exists(first) || !exists(second) {
		t.Errorf("after the first turn: %s exists: %t, %s exists: %t", first, exists(first), second, exists(second))
	}
	must(t, os.Remove(second))
	wantContains(t, f.run(`touch $TMPDIR/after-a-cleaner && echo made`).Note, "$TMPDIR are gone")
}

func TestTempDirSurvivesARestartUntilItsTurnIsOver(t *testing.T) {
	t.Parallel()
	f := newFixture(t, sandboxOff)
	temp := f.ok(`echo kept >$TMPDIR/file; echo $TMPDIR`)
	f.shell.EndTurn(f.scope.Turn)
	f.config.Temp = f.home // A daemon that another terminal starts may have another.
	f.restart()
	if got := f.run(`cat $TMPDIR/file`); got.text != "kept\n" || got.Note != "" {
		t.Errorf("got %+v", got)
	}
	must(t, os.RemoveAll(temp))
	f.restart()
	got := f.run(`echo $TMPDIR`)
	wantContains(t, got.Note, "$TMPDIR are gone")
	f.restart()
	if resting := f.open().Resting(); len(resting) != 1 {
		t.Fatalf("resting: %v", resting)
	}
	f.shell.Over(f.scope.Turn)
	if f.restart(); exists(strings.TrimSpace(got.text)) || len(f.open().Resting()) != 0 {
		t.Error("the turn's files were left behind")
	}
}

func TestWorkdirIsWhereTheCommandStarts(t *testing.T) {
	t.Parallel()
	f := newFixture(t, sandboxRequired)
	root, sub := f.write("project/build/x", ""), f.write("project/sub/build/x", "")
	plan := f.plan(input{Command: "rm -r build; echo $PWD", Workdir: "sub/"})
	dir := f.scope.Workspace + "/sub"
	if got := execute(t.Context(), plan, nil); got.text != dir+"\n" || plan.Action.Dir != dir || exists(sub) ||
		!exists(root) {
		t.Errorf("%+v gave %+v", plan.Action, got)
	}
	if got := execute(t.Context(), f.plan(input{Command: `test $PWD = $TMPDIR`, Workdir: "$TMPDIR"}), nil); got.Failed {
		t.Errorf("got %+v", got)
	}
}

func TestCommandGetsItsScopesEnvironmentAndOnlyGrantedSecrets(t *testing.T) {
	t.Parallel()
	f := newFixture(t, sandboxOff)
	f.config.Env = append(f.config.Env, "DAEMONS=1")
	f.scope.Env = append(f.scope.Env, "CALLERS=2")
	f.scope.Withheld, f.scope.Granted.Env = []string{"A_TOKEN=a", "B_TOKEN=b"}, []string{"B_TOKEN"}
	in := input{Command: `echo "$DAEMONS,$CALLERS,$A_TOKEN,$B_TOKEN"`}
	got := f.run(in.Command)
	if wantContains(t, got.Note, `needs: {"env": ["A_TOKEN"]}`); got.text != ",2,,b\n" {
		t.Errorf("got %+v", got)
	}
	in.Needs = thread.Needs{Env: []string{"A_TOKEN", "CALLERS"}, Hosts: []string{"example.invalid"}}
	plan := f.plan(in)
	if got := execute(t.Context(), plan, nil); got.text != ",2,a,b\n" || got.Note != "" ||
		fmt.Sprint(plan.Action.Needs) != "{[A_TOKEN] [] []}" {
		t.Errorf("%+v gave %+v", plan.Action, got)
	}
	if runtime.GOOS == "linux" {
		f.want(`grep -c 'CALLERS\|TOKEN' /proc/$PPID/environ; true`, "0")
	}
}

func TestCommandsRunSideBySide(t *testing.T) {
	t.Parallel()
	f := newFixture(t, sandboxOff)
	f.ok("mkfifo pipe")
	writer := f.plan(input{Command: "echo across >pipe"})
	var group sync.WaitGroup
	group.Go(func() { execute(t.Context(), writer, nil) })
	f.want("cat pipe", "across")
	group.Wait()
}

func TestNothingStartsAfterCloseOrCancel(t *testing.T) {
	t.Parallel()
	f := newFixture(t, sandboxOff)
	plan := f.plan(input{Command: "touch ran"})
	canceled, cancel := context.WithCancel(t.Context())
	cancel()
	wantContains(t, execute(canceled, plan, nil).Note, "did not start")
	f.shell.Close()
	wantContains(t, execute(t.Context(), plan, nil).Note, "shutting down")
	if exists(filepath.Join(f.scope.Workspace, "ran")) {
		t.Error("the command ran")
	}
}

func TestOpenRefusesBadConfig(t *testing.T) {
	t.Parallel()
	f := newFixture(t, "sometimes")
	if _, err := workspace.Open(t.Context(), f.config); err == nil || !strings.Contains(err.Error(), "sometimes") {
		t.Errorf("unknown sandbox mode: got %v", err)
	}
	f.config.Sandbox = sandboxOff
	target := filepath.Join(f.root, "target")
	must(t, os.Symlink(target, f.config.LockPath))
	if _, err := workspace.Open(t.Context(), f.config); err == nil || !strings.Contains(err.Error(), "symbolic link") ||
		exists(target) {
		t.Errorf("symlink as lock: got %v", err)
	}
}

func TestOpenWaitsForALiveHolder(t *testing.T) {
	t.Parallel()
	f := newFixture(t, sandboxOff)
	f.open()
	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
	defer cancel()
	if _, err := workspace.Open(ctx, f.config); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("got %v", err)
	}
}

func BenchmarkOpen(b *testing.B) {
	f := newFixture(b, sandboxAuto)
	for b.Loop() {
		shell, err := workspace.Open(b.Context(), f.config)
		must(b, err)
		shell.Close()
	}
}

// A workspace on another machine would get a command's plan encoded.
func TestAnEncodedPlanRunsConfinedOrNotAtAll(t *testing.T) {
	t.Parallel()
	f := newFixture(t, sandboxRequired)
	plan := f.plan(input{Command: "touch inside ../outside"})
	encoded, err := json.Marshal(plan.Work)
	must(t, err)
	var launch workspace.Launch
	must(t, json.Unmarshal(encoded, &launch))
	plan.Work = launch
	if got := execute(t.Context(), plan, nil); got.SandboxDenial == "" || exists(f.root+"/outside") ||
		!exists(f.scope.Workspace+"/inside") {
		t.Errorf("got %+v", got)
	}
	launch.Action.Exposes = "something else"
	plan.Work = launch
	wantContains(t, execute(t.Context(), plan, nil).Note, "no longer as it was")
}
