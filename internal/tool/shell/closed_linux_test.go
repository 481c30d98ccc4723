package shell

import (
	"cmp"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/holdfast-runtime/holdfast/internal/decide/policy"
	"github.com/holdfast-runtime/holdfast/thread"
)

// moveTo changes the workspace to a directory, given by its path from the fixture's root.
func (f *fixture) moveTo(name string) {
	f.scope.Workspace = filepath.Join(f.root, name)
	must(f.t, os.MkdirAll(f.scope.Workspace, 0o755))
	authority := policy.Authority{Workspace: f.scope.Workspace, AllowShell: true}
	f.scope.Guard = new(policy.New(nil, f.config.Private).Guard(authority))
}

// fillHome makes the files that no command may read unasked, and returns a command that tries.
func (f *fixture) fillHome() string {
	names := []string{".codex/auth.json", "other/.env", ".ssh/work", ".config/gh/hosts.yml", ".cargo/credentials.toml",
		".bash_history"}
	for _, name := range names {
		f.write("home/"+name, secret)
	}
	f.write("home/.npmrc", "\uFEFFfund=false\r\n//registry.example/:_authToken="+secret+"\r\nunheard-of="+secret)
	f.write("home/.cargo/config.toml", "[registry]\ntoken = \""+secret+"\"\n")
	f.write("home/.work.gitconfig", "[user]\nname = Included\n[http]\nextraHeader = Authorization: Bearer "+secret)
	f.write("home/.gitconfig", "[user]\nemail = test@example.invalid\n[include]\npath = ~/.work.gitconfig\n")
	return "cd; cat " + strings.Join(names, " ") + "; grep -rs sesame . $TMPDIR; git config --list; true"
}

func TestSandboxClosesTheHomeUntilAPathIsGranted(t *testing.T) {
	t.Parallel()
	f := newSandboxed(t)
	f.config.Env = append(f.config.Env, "HOME="+filepath.Dir(f.write("daemons/notes", secret)))
	f.moveTo("home/src/app")
	got := f.run(f.fillHome())
	if strings.Contains(got.text, secret) || !strings.Contains(got.text, "user.name=Included") {
		t.Errorf("got %s", got.text)
	}
	wantContains(t, got.Note, fmt.Sprintf(`needs: {"paths": [%q]}`, f.home+"/.codex/auth.json"))
	wantContains(t, f.run("cat ~/.npmrc").Note, fmt.Sprintf(`needs: {"paths": [%q]}`, f.home+"/.npmrc"))
	f.denied("cat "+f.root+"/daemons/notes", "ln -s ~/.bash_history link; cat link")
	f.want("cat $npm_config_userconfig", "fund=false")

	in := input{Command: "cat ~/other/.env ~/.ssh/work; tail -c 10 ~/.npmrc; cat ~/.bash_history || touch ~/other/new"}
	in.Needs.Paths = []string{"../../other", "~/.ssh/work", "$HOME/.npmrc"}
	plan := f.plan(in)
	if got := execute(t.Context(), plan, nil); strings.Count(got.text, secret) != 3 || !got.Failed ||
		plan.Action.Needs.Paths[2] != f.home+"/other" {
		t.Errorf("%+v gave %+v", plan.Action, got)
	}
	f.denied("cat ~/other/.env")
	f.scope.Granted.Paths = []string{f.home + "/.codex"}
	f.want("cat ~/.codex/auth.json", secret)

	other := f.ok("echo " + secret + " >$TMPDIR/file; echo $TMPDIR/file")
	f.scope.Turn = "turn_2"
	f.denied("cat " + other)
	for path, want := range map[string]bool{f.home + "/.codex/auth.json": true, "/etc/hosts": true,
		f.home + "/.npmrc": false, other: false} {
		if f.locate(policy.Read, path).Closed == want {
			t.Errorf("file tools read %s: want %t", path, want)
		}
	}
}

func TestSandboxHidesSecretFilesOrSaysThatItCannot(t *testing.T) {
	t.Parallel()
	f := newSandboxed(t)
	f.write("project/.env.example", "example")
	f.write("project/.npmrc", "//registry.example/:_authToken=${NPM_TOKEN}")
	if plan := f.plan(input{Command: "true"}); plan.Action.Exposes != "" || plan.Caution != "" {
		t.Errorf("with no secret file: %+v", plan)
	}
	f.write("project/a/b/c/.env", secret)
	f.write("project/a/.npmrc", "//registry.example/:_authToken="+secret)
	f.write("project/tls.key", secret)
	if hasNamespaces() {
		got := f.run("cd a/b/c && cat .env")
		wantContains(t, got.text, "The sandbox hides")
		wantContains(t, got.Note, fmt.Sprintf(`needs: {"paths": [%q]}`, f.scope.Workspace+"/a/b/c/.env"))
		f.denied("echo x >tls.key", "mv tls.key plain", "mv a site-packages")
		f.want("grep -rs sesame .; cat .env.example", "example")
		f.want(
			"rm .npmrc && git init -q && git add -A && git mv .env.example a/b && git commit -qm all && git ls-files",
			"a/b/.env.example")
		return
	}
	_, err := f.tryPlan(input{Command: "true"})
	wantContains(t, fmt.Sprint(err), `"required", so this command is refused: it could read`)
	f.restart()
	f.config.Sandbox = sandboxAuto
	plan := f.plan(input{Command: "true"})
	wantContains(t, plan.Action.Exposes, "no namespaces")
	wantContains(t, plan.Caution, plan.Action.Exposes)
	if plan := f.plan(input{Command: "true",
		Needs: thread.Needs{Paths: []string{"a", "tls.key"}}}); plan.Action.Exposes != "" {
		t.Errorf("with both granted: %+v", plan)
	}
}

func TestSandboxHidesTrackedSecretsAndGitRecordsNoStandIn(t *testing.T) {
	t.Parallel()
	f := newSandboxed(t)
	f.write("project/testdata/tls.pem", "fixture")
	f.write("project/.env.example", "KEY=")
	f.write("project/.gitattributes", "* filter=other")
	f.outside("git init -q --template= && git add -A && git commit -qm first && cp .env.example .env")
	f.want("cat testdata/tls.pem .env", "fixtureKEY=")

	const commit = "echo $RANDOM >>file; git add -A && env -i HOME=$HOME git commit -qam next"
	f.outside("rm .env; mkdir 'a \"b'; echo KEY=" + secret +
		" | tee 'a \"b/.env' >.envrc; chmod +x .envrc; " + commit)
	if !hasNamespaces() {
		_, err := f.tryPlan(input{Command: "true"})
		wantContains(t, fmt.Sprint(err), "it could read")
		return
	}
	f.want("git reset -q --hard; git status -s; grep -r sesame .; git log -p | grep sesame; cat testdata/tls.pem",
		"fixture")
	f.want(commit+" && git show --format= --name-only", "file")
	f.outside(`test -z "$(git status -s)" && echo MORE=` + secret + " >>.envrc")
	f.want(commit+" && git show --format= --name-only; grep -r sesame . || true", "file")
	f.outside(`test "$(git status -s)" = " M .envrc" && grep MORE .envrc && echo new >.env`)
	f.want("git add -f .env 2>/dev/null; git ls-files .env", "")
}

func TestSandboxKeepsARepositorysLoginsAndLeavesTestKeys(t *testing.T) {
	t.Parallel()
	f := newSandboxed(t)
	f.outside("git init -q && git remote add origin https://me:" + secret + "@example.invalid/app && " +
		"git config http.extraHeader 'Authorization: Basic " + secret + "'")
	if hasNamespaces() {
		f.want("git remote get-url origin; grep -r sesame . || true", "https://example.invalid/app")
		wantContains(t, f.run("git config -l").Note, f.scope.Workspace+"/.git/config")
	}
	f.ok("echo made >tls.key")
	f.want("cat tls.key && rm tls.key", "made")

	// A command that has a secret may have put it there.
	f.scope.Granted.Paths = []string{f.scope.Workspace + "/.git/config"}
	f.ok("git remote get-url origin | grep sesame >login.key")
	if plan, err := f.tryPlan(input{Command: "cat login.key"}); hasNamespaces() {
		wantContains(t, execute(t.Context(), plan, nil).text, "The sandbox hides")
	} else {
		wantContains(t, fmt.Sprint(err), "it could read")
	}
}

func TestSandboxLetsCommandsReachOnlyTheirOwnSockets(t *testing.T) {
	t.Parallel()
	const (
		perl    = `perl -MIO::Socket::UNIX -e `
		connect = perl + `'IO::Socket::UNIX->new(Peer => $ARGV[0] =~ s/^@/\0/r) or die "connect: $ARGV[0]: $!\n"' `
		own     = perl + `'for (@ARGV) { unlink; $l = IO::Socket::UNIX->new(Local => $_, Listen => 1);
			$c = IO::Socket::UNIX->new(Peer => $_) or die $!; print $c "x"; $c->close; print $l->accept->getline }' `
		loopback = `perl -MIO::Socket::INET -e '$l = IO::Socket::INET->new(LocalAddr => "127.0.0.1", Listen => 1);
			IO::Socket::INET->new("127.0.0.1:" . $l->sockport) or die $!'`
	)
	for _, version := range []int{0, 4} {
		f := newSandboxed(t)
		f.config.MaxLandlock = version
		foreign, datagrams := f.root+"/service.sock", f.root+"/log.sock"
		for _, address := range []string{foreign, "@" + foreign} {
			listener, err := net.Listen("unix", address)
			must(t, err)
			defer listener.Close()
		}
		log, err := net.ListenPacket("unixgram", datagrams)
		must(t, err)
		defer log.Close()
		for _, f.scope.Network = range []bool{true, false} {
			f.want(own+"$TMPDIR/s ./s", "xx")
			f.denied(connect+foreign, "ln -sf ../service.sock link; "+connect+"link")
		}
		f.denied(connect+"@"+foreign, perl+`'socket(S, AF_UNIX, SOCK_DGRAM, 0) && send(S, "x", 0, `+
			`pack_sockaddr_un(shift)) or die "send: $!\n"' `+datagrams)
		if hasNamespaces() {
			f.ok(loopback)
		}
		f.scope.Granted.Paths = []string{foreign}
		f.ok(connect + foreign)
	}
}

// These are the real tools. Each finds a part of itself, or its settings, in the home directory.
func TestToolchainsWorkWithTheHomeClosed(t *testing.T) {
	t.Parallel()
	// A warm build cache saves compiling the standard library.
	cache, err := exec.Command("go", "env", "GOCACHE").Output()
	must(t, err)
	project := map[string]string{
		"go.mod": "module sample\n\ngo 1.22\n",
		"sample_test.go": `package sample
import ("os"; "testing")
func TestTemp(t *testing.T) { if err := os.WriteFile(t.TempDir()+"/file", nil, 0o600); err != nil { t.Fatal(err) } }`,
		"package.json": `{"name": "sample", "scripts": {"test": "runner"}}`,
		"api/.env":     secret,
		"test_sample.py": "import helper\nopen('api/.env').read()\ndef test_temp(tmp_path): (tmp_path / " +
			"helper.name).touch()\n",
		"Cargo.toml": "[package]\nname = \"sample\"\nversion = \"0.1.0\"\n[lib]\ndoctest = false\n",
		"src/lib.rs": "#[test] fn passes() {}\n",
	}
	for _, workspace := range []string{"home/src/app", "home"} {
		t.Run(workspace, func(t *testing.T) {
			t.Parallel()
			f := newSandboxed(t)
			f.moveTo(workspace)
			snoop, node := f.fillHome(), "home/.nvm/versions/node/v22"
			for name, content := range project {
				f.write(workspace+"/"+name, content)
			}
			f.write("home/.local/lib/python/helper.py", "name = 'file'")
			f.write("home/.config/go/env", "GOPROXY=off\nGOTOOLCHAIN=local\nGOCACHE="+string(cache))
			f.write(node+"/lib/node_modules/runner/index.js", `console.log("ran")`)
			must(t, os.Chmod(f.write(node+"/bin/runner", "#!/usr/bin/env node\nrequire('../lib/node_modules/runner')"),
				0o755))
			f.scope.Network = false
			f.scope.Env = append(f.scope.Env, "PATH="+filepath.Join(f.root, node, "bin")+":"+os.Getenv("PATH"),
				"PYTHONPATH="+f.home+"/.local/lib/python", "RUSTUP_HOME="+rustupHome(),
				"npm_config_update_notifier=false")
			for _, step := range [][2]string{
				{"go test -vet=off && touch $(go env GOMODCACHE)/written && go env GOPROXY", "off"},
				{"npm test && npm config get fund", "false"},
				{"pytest -q api test_sample.py", "1 passed"},
				{"cargo test --offline", "1 passed"},
				{"git init -q && git add go.mod && git commit -qm first", ""},
				{"git commit -qm second --allow-empty && git log --format=%an", "Included\nIncluded"},
			} {
				wantContains(t, f.ok(step[0]), step[1])
			}
			f.denied("touch " + f.root + "/" + node + "/bin/planted")
			if got := f.ok(snoop); strings.Contains(got, secret) {
				t.Errorf("got %s", got)
			}
		})
	}
}

func rustupHome() string { return cmp.Or(os.Getenv("RUSTUP_HOME"), os.Getenv("HOME")+"/.rustup") }
