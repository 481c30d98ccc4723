package policy_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/holdfast-runtime/holdfast/internal/decide/policy"
	"github.com/holdfast-runtime/holdfast/thread"
)

func needing(command string, needs thread.Needs) policy.Action {
	action := confined(command)
	action.Needs = needs
	return action
}

func paths(names ...string) (needs thread.Needs) {
	for _, name := range names {
		needs.Paths = append(needs.Paths, absolute(name))
	}
	return needs
}

func TestWhatIsWithheldNeedsAPersonUnderEveryPosture(t *testing.T) {
	p := policy.New(append(commandRules(allow, "cat"), pathRule(allow, "/**")), nil)
	exposing := confined("cat a")
	exposing.Exposes = "secret files cannot be hidden"
	needy := []policy.Action{
		needing("cat a", thread.Needs{Env: []string{"TOKEN"}}),
		needing("cat a", thread.Needs{Hosts: []string{"Example.test"}}),
		needing("cat .env", paths(".env")), needing("cat ~/.aws/credentials", paths("/home/u/.aws")),
	}
	for posture, want := range map[thread.Posture]thread.Effect{thread.Ask: ask, thread.AutoReview: deny,
		thread.FullAccess: ask} {
		authority := under(posture)
		expect(t, p, authority, want, append(needy, exposing)...)

		trusted := authority
		if trusted.TrustMode = true; posture == thread.FullAccess {
			expect(t, p, trusted, allow, append(needy, exposing)...)
		} else {
			expect(t, p, trusted, want, append(needy, exposing)...)
		}

		authority.Granted = paths(".env", "/home/u/.aws", "/srv").
			With(thread.Needs{Env: []string{"TOKEN"}, Hosts: []string{"example.test"}})
		expect(t, p, authority, allow,
			append(needy, read(".env"), bash("cat .env"), bash(`cat "$HOME/.aws/credentials"`))...)
		expect(t, p, authority, want, exposing, needing("cat a", paths("/srv2")),
			needing("cat a", thread.Needs{Env: []string{"TOKEN", "B"}}))
		expect(t, p, authority, deny, read("api/.env"), bash("cat .env.local"), bash("cat ~/.ssh/config"))
	}
}

func TestAFileToolThatStraysAsksOnlyUnderAsk(t *testing.T) {
	p := policy.New([]thread.Rule{pathRule(allow, "/**")}, nil)
	reading, writing := read("/srv/a"), write("/srv/a")
	reading.Needs, writing.Escapes = paths("/srv/a"), true
	for posture, want := range map[thread.Posture]thread.Effect{thread.Ask: ask, thread.AutoReview: deny,
		thread.FullAccess: deny} {
		authority := under(posture)
		expect(t, p, authority, want, reading, writing)
		authority.Granted = paths("/srv")
		expect(t, p, authority, allow, reading)
		expect(t, p, authority, want, writing)
	}
}

func TestADenialSaysHowToGetWhatIsWithheld(t *testing.T) {
	p := policy.New(nil, nil)
	for want, action := range map[string]policy.Action{
		`needs: {"paths": ["/home/u/project/.env"]}`: read(".env"),
		`needs: {"paths": ["~/.netrc"]}`:             confined("cat ~/.netrc"),
	} {
		if got := p.Judge(under(thread.Ask), action); got.Effect != deny || !strings.Contains(got.Reason, want) {
			t.Errorf("%+v: got %+v, want a denial with %s", action, got, want)
		}
	}
	planning, shellless := under(thread.Ask), under(thread.Ask)
	planning.Mode, shellless.AllowShell = thread.ModePlan, false
	for _, authority := range []policy.Authority{under(thread.AutoReview), planning, shellless} {
		if got := p.Judge(authority, read(".env")); got.Effect != deny || strings.Contains(got.Reason, "needs:") {
			t.Errorf("%+v: got %+v, want a denial that suggests nothing futile", authority, got)
		}
	}
	got := p.Judge(under(thread.AutoReview), needing("ls", thread.Needs{Env: []string{"TOKEN"}}))
	if got.Effect != deny || !strings.Contains(got.Reason, "--grant NAME") {
		t.Errorf("got %+v, want a denial that names --grant", got)
	}
}

func TestNoGrantOpensTheDaemonsFilesOrLiftsADenyRule(t *testing.T) {
	p := policy.New([]thread.Rule{pathRule(deny, ".env.prod")}, []string{"/var/hf"})
	authority := under(thread.FullAccess)
	authority.TrustMode, authority.Granted = true, paths("/")
	for _, name := range []string{"/var/hf/token", ".env.prod", "/proc/1/environ"} {
		expect(t, p, authority, deny, read(name), confined("cat "+name), needing("ls", paths(name)))
	}
}

func TestScratchFilesAreAsTheWorkspaces(t *testing.T) {
	p := policy.New(nil, []string{"/var/hf"})
	reading, writing := read("/var/hf/tmp/t/a.key"), write("/var/hf/tmp/t/.git/config")
	reading.Scratch, writing.Scratch = true, true
	expect(t, p, under(thread.Ask), allow, reading)
	expect(t, p, under(thread.Ask), ask, writing)
	expect(t, p, under(thread.AutoReview), allow, writing)
	expect(t, p, under(thread.FullAccess, pathRule(deny, "*.key")), deny, reading)
}

func TestFileToolsAskBeforeWritingGitsConfigOrHooks(t *testing.T) {
	p := policy.New([]thread.Rule{pathRule(allow, "/**")}, nil)
	trusted := under(thread.FullAccess)
	trusted.TrustMode = true
	for name := range strings.FieldsSeq(
		".git/config .git/hooks/pre-commit .git .GIT/config sub/.git vendor/a/.git/config " +
			".git/modules/a/hooks/b .git/worktrees/a/config.worktree .git/commondir .husky/pre-push " +
			"remote.git/hooks/update " +
			"/home/u/main/.git/config /home/u/.gitconfig /home/u/.config/git/config") {
		expect(t, p, under(thread.Ask), ask, write(name))
		expect(t, p, under(thread.FullAccess), ask, write(name))
		expect(t, p, under(thread.AutoReview), deny, write(name))
		expect(t, p, under(thread.Ask), allow, read(name))
		expect(t, p, trusted, allow, write(name))
	}
	expect(t, p, under(thread.FullAccess), allow,
		write(".gitignore"), write(".github/config"), write(".git/info/exclude"), write("git/config"), write("hooks/a"))
}

func TestWordsThatAreNotFilesAreNotSecrets(t *testing.T) {
	dir := t.TempDir()
	for _, name := range []string{".env/pyvenv.cfg", "api/.env", "server.key"} {
		if err := os.MkdirAll(filepath.Dir(filepath.Join(dir, name)), 0o700); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(filepath.Join(dir, name), nil, 0o600); err != nil {
			t.Fatal(err)
		}
	}
	p, authority := policy.New(nil, nil), under(thread.FullAccess)
	authority.Workspace = dir
	check := func(shape policy.Action, want thread.Effect, commands ...string) {
		t.Helper()
		for _, shape.Command = range commands {
			shape.NotFiles = policy.NotFiles(shape, dir, os.Stat)
			expect(t, p, authority, want, shape)
		}
	}
	exposing := confined("")
	exposing.Exposes, authority.TrustMode = "secret files cannot be hidden", true
	guessed := []string{"openssl rsa -in server.key", "grep -A 3 a api/.env", "cd api && node --env-file=.env a.js",
		"grep a *.key"}
	for _, shape := range []policy.Action{bash(""), confined(""), exposing} {
		check(shape, allow,
			"git grep item.key", "git grep server.key", "jq --indent 1 .key", "jq --arg a b .key c.json",
			"rg -t js item.key",
			"grep -A 3 server.key", "git log -S item.key", "git config user.signing.key", "redis-cli get a.key",
			"yq e .tls.key a.yaml",
			". .env/bin/activate", ".env/bin/python a.py", "python -m venv .env", "rm -r .env",
			"cd api && git log -S item.key")
		check(shape, deny, "cat server.key", "wc < api/.env", "cp a new.key", "cat .env/production")
	}
	check(bash(""), deny, guessed...)
	check(exposing, deny, guessed...)
	check(confined(""), allow, append(guessed, "git log -S server.key", "cat $TMPDIR/test.key")...)
}
