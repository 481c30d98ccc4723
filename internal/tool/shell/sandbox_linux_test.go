package shell

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/holdfast-runtime/holdfast/internal/decide/policy"
	"github.com/holdfast-runtime/holdfast/internal/workspace/confine"
	"github.com/holdfast-runtime/holdfast/thread"
)

const secret = "opensesame"

// newSandboxed returns a sandboxed fixture under the real default deny list.
func newSandboxed(t testing.TB, rules ...thread.Rule) *fixture {
	f := newFixture(t, sandboxRequired)
	authority := policy.Authority{Workspace: f.scope.Workspace, AllowShell: true}
	f.scope.Guard = new(policy.New(rules, f.config.Private).Guard(authority))
	f.write("home/.gitconfig", "[user]\nname = Test\nemail = test@example.invalid\n")
	return f
}

// hasNamespaces asks the host, so that a probe that degrades for no reason fails the tests.
var hasNamespaces = sync.OnceValue(func() bool {
	return os.Getenv(hostVariable) != hostNoNamespaces &&
		(exec.Command("unshare", "-mn", "true").Run() == nil || exec.Command("unshare", "-Urmn", "true").Run() == nil)
})

// lacks reports whether the sandbox owns up to a limit.
func (f *fixture) lacks(limit string) bool {
	system, err := confine.Probe(f.config.MaxLandlock)
	must(f.t, err)
	return slices.ContainsFunc(system.Limits(), func(text string) bool { return strings.Contains(text, limit) })
}

// outside runs a command that must succeed, as if the user had let it out.
func (f *fixture) outside(command string) {
	f.t.Helper()
	got := execute(f.t.Context(), f.plan(input{Command: command, OutsideSandbox: true}), nil)
	if got.Failed {
		f.t.Fatalf("%s\nfailed: %+v", command, got)
	}
}

// denied runs commands that the sandbox must stop, and be seen to.
func (f *fixture) denied(commands ...string) {
	f.t.Helper()
	for _, command := range commands {
		got := f.run(command)
		if !got.Failed || got.SandboxDenial == "" || !strings.Contains(got.Note, "which asks the user") ||
			strings.Contains(got.text, secret) {
			f.t.Errorf("%s\nwas not denied: %+v", command, got)
		}
	}
}

func TestSandboxLimitsWrites(t *testing.T) {
	t.Parallel()
	f := newSandboxed(t)
	f.config.Writable = []string{"~/extra"}
	f.write("other/file", "kept")
	f.ok(`mkdir -p a/b && echo x >a/f && mv a/f a/b && echo x >$TMPDIR/f && mv $TMPDIR/f . && touch ~/extra/f &&
		echo x >/dev/null && echo x >/dev/stderr && head -c1 /dev/urandom && cat <(echo x) ../other/file`)
	f.denied("echo x >../other/file", "rm ../other/file", "mv ../other/file .", "mkdir ../other/dir", "touch ~/.bashrc",
		"touch $TMPDIR/../beside", "ln -s ../other link && echo x >link/file")
	f.run("ln ../other/file hard && echo x >hard")
	if hasNamespaces() {
		f.denied("chmod 777 ../other/file")
		f.ok("touch /dev/shm/own; exec 5<>/dev/ptmx")
	}
	f.want("ls ../other; cat ../other/file", "file\nkept")
}

func TestSandboxHidesDataAndConfig(t *testing.T) {
	t.Parallel()
	f := newSandboxed(t)
	f.write("data/token", secret)
	f.denied("echo x >../config.toml")
	f.write("config.toml", secret)
	f.denied("cat ../data/token", "cat ../config.toml", "touch ../data/new")
	got := f.run(`ln -s ../data link; ln ../data/token hard; cat link/token hard ` +
		`/proc/$PPID/root$PWD/../data/token; grep -r sesame ..`)
	if strings.Contains(got.text, secret) {
		t.Errorf("read the secret: %s", got.text)
	}
}

func TestSandboxHidesOrRefusesPrivatePathsInTheWorkspace(t *testing.T) {
	t.Parallel()
	f := newSandboxed(t)
	f.config.Private = []string{
		filepath.Dir(f.write("project/state/data/token", secret)),
		f.write("project/holdfast.toml", secret),
		filepath.Join(f.scope.Workspace, ".config/holdfast/absent.toml"),
	}
	if !hasNamespaces() {
		_, err := f.tryPlan(input{Command: "true"})
		wantContains(t, fmt.Sprint(err), "no mount namespace")
		return
	}
	f.denied("cat state/data/token", "cat holdfast.toml", "echo x >holdfast.toml", "rm holdfast.toml",
		"touch .config/holdfast/absent.toml")
	f.want("mv state moved 2>/dev/null; mv .config moved 2>/dev/null; touch state/beside .config/beside; ls",
		"holdfast.toml\nstate")
}

func TestSandboxRefusesWhatItCannotHide(t *testing.T) {
	t.Parallel()
	for name, cause := range map[string]string{"project/absent.toml": "move it elsewhere",
		".": "use another workspace"} {
		f := newSandboxed(t)
		f.config.Private = []string{filepath.Join(f.root, name)}
		_, err := f.tryPlan(input{Command: "true"})
		wantContains(t, fmt.Sprint(err), cause)
	}
}

func TestSandboxKeepsTheDaemonOutOfReach(t *testing.T) {
	t.Parallel()
	f := newSandboxed(t)
	for _, pid := range []string{fmt.Sprint(os.Getpid()), "$PPID"} {
		entries := []string{"environ", "maps", "fd/0"}
		if hasNamespaces() {
			entries = append(entries, "cmdline")
		}
		for _, entry := range entries {
			if got := f.run("cat /proc/" + pid + "/" + entry); !got.Failed {
				t.Errorf("read %s of %s", entry, pid)
			}
		}
	}
	if !f.lacks("can signal") {
		f.denied(fmt.Sprint("kill -0 ", os.Getpid()))
	}
	f.ok(`cat /proc/self/environ; sleep 300 & kill $!`)
	// At most CHOWN, DAC_OVERRIDE, FOWNER and NET_BIND_SERVICE.
	f.want(`echo $(( 0x$(grep CapPrm /proc/self/status | cut -f2) & ~0x40b ))`, "0")
}

func TestSandboxNeverMakesGitRecordAMask(t *testing.T) {
	t.Parallel()
	f := newSandboxed(t, thread.Rule{Effect: thread.EffectDeny, Path: "vault/**"})
	f.config.Sandbox = sandboxAuto
	f.write("project/.env", "committed")
	f.write("project/vault/note", "committed too")
	f.write("project/.env.local", secret)
	f.outside("git init -q && echo .env.local >.gitignore && echo 1 >file && git add . && git commit -qm first")
	f.want("git status --porcelain", "")
	f.want("echo 2 >file && git add -A && git commit -qam second && git show --format= --name-only", "file")
	if hasNamespaces() {
		f.write("project/.env", secret)
		f.write("project/vault/note", secret)
		f.want("grep -r sesame .; echo 3 >file; git commit -qam third && git show HEAD:.env HEAD:vault/note",
			"committedcommitted too")
	}
}

func TestSandboxAllowsGitCommit(t *testing.T) {
	t.Parallel()
	const commit = "echo $PWD >file && git add file && git commit -qm change && git log -1 --format=%s"
	f := newSandboxed(t)
	project := f.scope.Workspace
	f.want("git init -q && mkdir below && "+commit, "change")
	f.outside("git worktree add -q ../tree && git -c protocol.file.allow=always submodule -q add $PWD module")
	for _, name := range []string{"project/below", "tree", "project/module"} {
		f.scope.Workspace = filepath.Join(f.root, name)
		f.want(commit, "change")
		f.denied("echo x >" + project + "/file")
		f.undone("$(git rev-parse --git-common-dir)/hooks/pre-commit",
			"touch $(git rev-parse --git-common-dir)/hooks/pre-commit")
	}
}

func TestSandboxIgnoresAForgedGitFile(t *testing.T) {
	t.Parallel()
	f := newSandboxed(t)
	f.outside(
		"git init -q ../victim && cd ../victim && git commit -qm first --allow-empty && git worktree add -q ../tree")
	for _, target := range []string{"../victim/.git", "../victim/.git/worktrees/tree"} {
		f.write("project/.git", "gitdir: "+target)
		f.denied("touch " + target + "/planted")
	}
}

func TestSandboxCutsTheNetwork(t *testing.T) {
	t.Parallel()
	f := newSandboxed(t)
	tcp, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	must(t, err)
	defer tcp.Close()
	udp, err := net.ListenUDP("udp", &net.UDPAddr{IP: net.IPv4(127, 0, 0, 1)})
	must(t, err)
	defer udp.Close()
	overTCP := fmt.Sprintf(" >/dev/tcp/127.0.0.1/%d", tcp.Addr().(*net.TCPAddr).Port)
	overUDP := fmt.Sprintf(" >/dev/udp/127.0.0.1/%d", udp.LocalAddr().(*net.UDPAddr).Port)

	f.scope.Network = false
	f.denied("printf off" + overTCP)
	f.run("printf off" + overUDP)
	f.scope.Network = true
	f.ok("printf on" + overTCP + " && printf on" + overUDP)
	f.scope.Network = false
	plan := f.plan(input{Command: "printf on" + overTCP, Needs: thread.Needs{Hosts: []string{"*"}}})
	if got := execute(t.Context(), plan, nil); got.Failed || len(plan.Action.Needs.Hosts) != 1 ||
		plan.Caution != hostsCaution {
		t.Errorf("%+v gave %+v", plan, got)
	}

	must(t, udp.SetReadDeadline(time.Now().Add(10*time.Second)))
	first := make([]byte, 8)
	n, err := udp.Read(first)
	if err != nil || string(first[:n]) != "on" {
		t.Errorf("the first datagram was %q, %v", first[:n], err)
	}
}

func TestSandboxIsLeftOnlyOnRequest(t *testing.T) {
	t.Parallel()
	const command = "echo once >>count; touch ../made"
	f := newSandboxed(t)
	inside, outside := f.plan(input{Command: command}), f.plan(input{Command: command, OutsideSandbox: true})
	if !inside.Action.Confined || inside.Action.Escapes || outside.Action.Confined || !outside.Action.Escapes {
		t.Errorf("planned %+v and %+v", inside.Action, outside.Action)
	}
	wantContains(t, outside.Caution, "outside the sandbox")
	wantContains(t, execute(t.Context(), inside, nil).SandboxDenial, "../made")
	f.want("cat count; ls .. | grep made; true", "once")
	if got := execute(t.Context(), outside, nil); got.Failed || !exists(filepath.Join(f.root, "made")) {
		t.Errorf("outside: %+v", got)
	}
	for _, ordinary := range []string{"false", "cat missing", "./count", "touch ../again; true"} {
		if got := f.run(ordinary); got.SandboxDenial != "" {
			t.Errorf("%s: blamed the sandbox: %+v", ordinary, got)
		}
	}
	if plan := newFixture(t, sandboxOff).plan(input{Command: command, OutsideSandbox: true}); plan.Action.Escapes ||
		plan.Action.Confined {
		t.Errorf("with the sandbox off: %+v", plan.Action)
	}
}

func TestSandboxLetsALaterCommandEndBackgroundProcesses(t *testing.T) {
	t.Parallel()
	f := newSandboxed(t)
	got := f.run(stubborn)
	processes := watch(t, got.text, 3)
	quoted := strings.Split(got.Note, "`")
	if len(quoted) != 3 {
		t.Fatalf("the note offers no command: %q", got.Note)
	}
	f.want(quoted[1]+"; ls -A $TMPDIR | grep stop; true", "")
	processes.wantAlive(t, 0)
}

func BenchmarkCommand(b *testing.B) {
	b.Run("bash alone", func(b *testing.B) {
		for b.Loop() {
			must(b, exec.Command("bash", "-c", "true").Run())
		}
	})
	for _, c := range []struct {
		name, sandbox string
		network       bool
		files         int
	}{
		{"unconfined", sandboxOff, true, 0},
		{"sandboxed", sandboxRequired, true, 0},
		{"sandboxed without network", sandboxRequired, false, 0},
		{"sandboxed among 5000 files", sandboxRequired, true, 5000},
	} {
		b.Run(c.name, func(b *testing.B) {
			f := newSandboxed(b)
			f.config.Sandbox, f.scope.Network = c.sandbox, c.network
			for i := range c.files {
				f.write(fmt.Sprintf("project/dir%d/file%d.go", i/20, i), "")
			}
			f.ok("true")
			for b.Loop() {
				f.ok("true")
			}
		})
	}
}
