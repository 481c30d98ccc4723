package policy_test

import (
	"strings"
	"testing"

	"github.com/holdfast-runtime/holdfast/internal/decide/policy"
	"github.com/holdfast-runtime/holdfast/thread"
)

const lookingCommands = `ls -la
pwd
cd sub && ls; echo ---; cat a.go | head -5
rg -n 'func main' -g '*.go' 2>/dev/null || true
grep -rn "$PATTERN" . 2>&1 | sort -rn | uniq -c
tail -n 50 "$TMPDIR/output-1.txt"
find . -name '*.go' -not -path './vendor/*' | xargs wc -l
for f in a b; do echo "== $f"; cat "$f"; done
LC_ALL=C timeout 5 /usr/bin/sort a
bash -lc 'ls'
sed -n '10,20p;/^func/,+3p' a.go
sed -e 's/a\/b/c/g' -e '$d' a.go
awk 'NR>=5 {print $1}' a
git status --short && git --no-pager diff --stat HEAD~1 -- '*.go'
git -C sub log --oneline --format=%h:%s -5
git diff main...HEAD -- *.go
git show HEAD:a.go
git branch -a
git branch --list 'fix/*'
git branch -vv --contains HEAD
git tag -l
git config user.name
go env GOPATH
date -u +%F
echo "$PATH"
[ -f go.mod ] && echo yes
git tag --sort=-v:refname
git stash list
git remote -v
git config --get user.name
go version
command -v go`

const actingCommands = `echo hi; sleep 9
echo hi > a
go env -w A=b
date -s now
git branch --list -D old
git config edit
touch a
ls; rm a
ls > out
ls &
cat a | tee b
cat $(rm a)
cat <(rm a)
./ls
PATH=. ls
ls() { ls | ls; }; ls
$TOOL a
cat < /dev/tcp/example.com/80
ls | xargs rm
sudo ls
find . -delete
find . -exec cat {} +
rg --pre ./x a
sort -ro a a
sort --out=a a
uniq a b
sed -ni p a
sed 'w b' a
sed -e p -e 's/a/b/w c' a
awk '{print > "b"}' a
awk 'BEGIN {system("rm a")}'
gofmt -l -w .
go test ./...
git
git commit -m x
git -c core.pager=x log
git diff --output=a
git branch new
git branch -D old
git tag v1
git stash
git stash pop
git remote -v add a b
git reflog expire --all
git config user.name x
git cat-file -p HEAD:.env
git show HEAD:.env
git show :0:sub/id_rsa
git show "$(echo HEAD:.env)"
git blame .env
git log -L1,5:.env
git log -pa
git log -p $(echo -a)
git show --stdin
git show --indexed-objects
git config --list --blob HEAD:.pypirc
git blame HEAD -- .e?v
ls; cd sub; git show 1234abcd
git diff --text`

func TestCommandsThatOnlyLook(t *testing.T) {
	guard := policy.New(nil, nil).Guard(under(thread.Ask))
	for commands, want := range map[string]bool{lookingCommands: true, actingCommands: false} {
		for command := range strings.SplitSeq(commands, "\n") {
			if got := guard.Looks(bash(command)); got != want {
				t.Errorf("%s: only looks is %v", command, got)
			}
		}
	}
	needy := bash("ls")
	if needy.Needs.Env = []string{"TOKEN"}; guard.Looks(needy) {
		t.Error("a command with needs only looks")
	}
}

func FuzzLooks(f *testing.F) {
	for command := range strings.SplitSeq(lookingCommands+"\n"+actingCommands, "\n") {
		f.Add(command)
	}
	guard := policy.New(nil, nil).Guard(under(thread.Ask))
	f.Fuzz(func(t *testing.T, command string) {
		if guard.Looks(bash(command)); guard.Looks(bash("rm a\n" + command)) {
			t.Errorf("rm before %q only looks", command)
		}
	})
}

func looking(command string) policy.Action {
	action := confined(command)
	action.Looks = true
	return action
}

func TestRulesHoldForCommandsThatOnlyLook(t *testing.T) {
	p := policy.New(append(append(commandRules(ask, "git log"), commandRules(deny, "du")...),
		pathRule(deny, "vault")), nil)
	unconfined := bash("ls")
	unconfined.WouldLook = true
	for mode, posture := range map[thread.Mode]thread.Posture{
		thread.ModeAgent: thread.Ask, thread.ModePlan: thread.FullAccess,
	} {
		authority := under(posture)
		authority.Mode = mode
		expect(t, p, authority, allow, looking("ls"))
		expect(t, p, authority, ask, looking("git log"), unconfined)
		expect(t, p, authority, deny, looking("du"), looking("cat vault/a"), looking("cat .env"))
		authority.AllowShell = false
		expect(t, p, authority, deny, looking("ls"))
	}
}

func TestLookingSeesNoMoreThanASearch(t *testing.T) {
	guard := policy.New([]thread.Rule{
		{Effect: allow, Tool: "bash", Path: "./.env"}, {Effect: deny, Tool: "read", Path: "a"}, pathRule(ask, "b"),
	}, nil).Guard(under(thread.Ask))
	for name, want := range map[string]bool{".env": true, "a": true, "b": true, "c": false} {
		if guard.Conceals(absolute(name)) != want || guard.Looks(bash("cat "+name)) == want {
			t.Errorf("%s: concealed should be %v", name, want)
		}
	}
}

func TestSecretGlobsNameSecretFiles(t *testing.T) {
	guard := policy.New(nil, nil).Guard(under(thread.Ask))
	for globs, want := range map[string]bool{policy.SecretGlobs: true, policy.PublicGlobs: false} {
		for glob := range strings.FieldsSeq(globs) {
			if guard.Conceals(absolute(strings.ReplaceAll(glob, "*", "x"))) != want {
				t.Errorf("%s: secret should be %v", glob, want)
			}
		}
	}
}

func TestAllEditsCoversOnlyTheWorkspacesOrdinaryFiles(t *testing.T) {
	p, authority := policy.New([]thread.Rule{pathRule(ask, "prod")}, nil), under(thread.Ask, policy.AllEdits)
	edit, scratch := write("sub/b.go"), write("/tmp/turn/a")
	edit.Tool, scratch.Scratch = "edit", true
	expect(t, p, authority, allow, write("a.go"), edit, scratch)
	authority.Rules = append(authority.Rules, commandRules(allow, "echo")...)
	expect(t, p, authority, ask, write("/etc/x"), write("prod/a"), write(".git/config"), write(".vscode/tasks.json"),
		confined("echo x > a.go"))
	expect(t, p, authority, deny, write(".env"))
}

func TestConfinedCommandIsNotDeniedForBeingHardToParse(t *testing.T) {
	p := policy.New(nil, nil)
	for _, command := range []string{"$CC a.c", "cat x.sh | sh", "echo (", "echo " + strings.Repeat("x", 40<<10)} {
		expect(t, p, under(thread.AutoReview), allow, confined(command))
		expect(t, p, under(thread.AutoReview), deny, bash(command))
		expect(t, p, under(thread.AutoReview, commandRules(deny, "git push")...), deny, confined(command))
	}
}
