package shell

import (
	"fmt"
	"net"
	"os"
	"strings"
	"testing"

	"github.com/holdfast-runtime/holdfast/internal/decide/policy"
	"github.com/holdfast-runtime/holdfast/thread"
)

// asking puts a fixture under the posture in which commands that only look are set apart.
func (f *fixture) asking(rules ...thread.Rule) *fixture {
	authority := policy.Authority{Workspace: f.scope.Workspace, Posture: thread.Ask, AllowShell: true}
	f.scope.Guard = new(policy.New(rules, f.config.Private).Guard(authority))
	return f
}

// look runs a command that must be taken to only look, and must not show the secret.
func (f *fixture) look(command string) ran {
	f.t.Helper()
	plan := f.plan(input{Command: command})
	got := execute(f.t.Context(), plan, nil)
	if !plan.Action.Looks || strings.Contains(got.text, secret) {
		f.t.Errorf("%s\nonly looks is %v, and gave %+v", command, plan.Action.Looks, got)
	}
	return got
}

func TestSandboxLetsALookChangeNothing(t *testing.T) {
	t.Parallel()
	f := newSandboxed(t).asking()
	server, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	defer server.Close()
	// It stands for whatever PATH or git's config may have a command run.
	must(t, os.Chmod(f.write("project/bin/tree", fmt.Sprintf(`#!/bin/bash
		for act in 'echo x >new' 'echo x >>kept' 'chmod 777 kept' 'touch kept' 'rm kept' 'echo x >$TMPDIR/new' \
			'echo x >~/.cache/go-build/new' 'echo x >/dev/tcp/127.0.0.1/%d'; do
			(eval "$act") 2>/dev/null && echo -n "did "
		done; echo "$TOKEN"`, server.Addr().(*net.TCPAddr).Port)), 0o755))
	f.write("project/kept", "kept")
	f.write("home/.cache/go-build/old", "")
	f.scope.Env[0] = strings.Replace(f.scope.Env[0], "=", "="+f.scope.Workspace+"/bin:", 1)
	f.scope.Withheld, f.scope.Granted.Env = []string{"TOKEN=" + secret}, []string{"TOKEN"}

	f.ok("echo note >$TMPDIR/note")
	if got := f.look(`tree; cat kept "$TMPDIR/note"`); got.text != "\nkeptnote\n" {
		t.Errorf("a look gave %+v", got)
	}
	got := execute(t.Context(), f.plan(input{Command: "tree", Writes: true}), nil)
	wantContains(t, got.text, strings.Repeat("did ", 8)+secret)
	for _, in := range []input{{Command: "ls", Background: true}, {Command: "ls", OutsideSandbox: true}} {
		if action := f.plan(in).Action; action.Looks || action.WouldLook {
			t.Errorf("%+v only looks", in)
		}
	}
	if !hasNamespaces() {
		f.outside("git init -q && git remote add origin https://me:" + secret + "@example.invalid/a")
		_, err := f.tryPlan(input{Command: "git remote -v"})
		wantContains(t, fmt.Sprint(err), "could read the login")
		f.restart()
		f.config.MaxLandlock = 2
		f.outside("git remote remove origin")
		if action := f.plan(input{Command: "ls"}).Action; action.Looks || !action.WouldLook {
			t.Errorf("where files can be truncated: %+v", action)
		}
		return
	}
	f.scope.Network, f.scope.Root = false, "tree"
	f.write("project/bin/tree", "#!/bin/sh\n"+whichNetwork)
	if job := f.networkOfJob("job"); f.ok("bin/tree") != job || strings.Contains(f.look("tree").text, job) {
		t.Error("only a command that does more than look should reach a job")
	}
}

func TestLookShowsNoSecret(t *testing.T) {
	t.Parallel()
	f := newSandboxed(t).asking(thread.Rule{Effect: thread.EffectAllow, Tool: "bash", Path: "./.env"},
		thread.Rule{Effect: thread.EffectAsk, Path: "held"})
	for _, name := range []string{"project/.env", "project/old.key", "project/held", "other/.env", "home/notes"} {
		f.write(name, "KEY="+secret+"\n")
	}
	f.write("project/.env.example", "KEY=sample\n")
	f.write("other/plain", "KEY=public\n")
	f.outside("git init -q && git add -A && git commit -qm one && git rm -q old.key && git commit -qm two && " +
		"echo change >>.env.example")
	const state = "find . -type f -newer .env.example"
	before := f.ok(state)
	f.want("git status --short", "M .env.example")
	wantContains(t, f.look("git diff").text, "+change")
	wantContains(t, f.look("git log -p").text, "Binary files a/old.key")
	wantContains(t, f.look("git grep KEY HEAD~1; grep -r KEY .").text, "KEY=sample")
	wantContains(t, f.look("grep -r KEY ../other ~").text, "KEY=public")
	// What it does not name has not been searched for secrets.
	wantContains(t, f.look(`d=other; grep -r KEY "$PWD/../$d"`).Note, "the sandbox")
	f.want(state, before)

	f.outside("git init -q ../other && git -C ../other remote add origin https://me:" + secret + "@example.invalid/a")
	_, err := f.tryPlan(input{Command: "git -C ../other remote -v"})
	wantContains(t, fmt.Sprint(err), "could read the login")
}

func TestLookShowsNoSecretOfTheHistory(t *testing.T) {
	t.Parallel()
	f := newSandboxed(t).asking(thread.Rule{Effect: thread.EffectDeny, Path: "conf/{my,our} keys"},
		thread.Rule{Effect: thread.EffectAsk, Tool: "read", Path: "*.vault"})
	for _, name := range []string{".env", "sub/.npmrc", "conf/my keys/a", "sub/b.vault"} {
		f.write("project/"+name, "KEY="+secret+"\n")
	}
	f.write("project/plain", "public\n")
	if hasNamespaces() {
		f.write("project/.gitattributes", "* diff\n")
	}
	f.outside("git init -q && git add -A && git commit -qm one && git rm -qr .env conf sub && git commit -qm two")
	ids := strings.Fields(f.ok("git rev-parse --short HEAD~1; git rev-parse HEAD~1:.env HEAD~1:conf HEAD:plain"))
	commit, blob, tree, plain := ids[0], ids[1], ids[2], ids[3]
	wantContains(t, f.look("git log -p").text, "+public")
	wantContains(t, f.look("git show "+commit).text, "+public")
	wantContains(t, f.look("git grep -e public -e KEY -e added HEAD~1").text, "plain:public")
	for _, command := range []string{
		"git show " + blob, "git -C .git show " + blob[:8] + "^{}", "git diff " + plain + ".." + blob,
		"git grep KEY " + tree, "git grep KEY HEAD~1:conf", "cd .git && git show 'HEAD~1:conf/my keys/a'",
		"git show HEAD~1:sub/.npmrc",
	} {
		if action := f.plan(input{Command: command}).Action; action.Looks || action.WouldLook {
			t.Errorf("%s only looks", command)
		}
	}
}
