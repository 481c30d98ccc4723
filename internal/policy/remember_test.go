package policy_test

import (
	"slices"
	"testing"

	"github.com/holdfast-runtime/holdfast/internal/policy"
	"github.com/holdfast-runtime/holdfast/thread"
)

func TestRememberCoversOneToolAndPath(t *testing.T) {
	p := policy.New(nil, nil)
	for name, lookalike := range map[string]string{"a.go": "sub/a.go", "app/[id]/*.{a,b}": "app/i/x.a", `/tmp/a\b?`: "/tmp/abc"} {
		authority := under(thread.Ask, policy.Remember(under(thread.Ask), write(name))...)
		edit := write(name)
		edit.Tool = "edit"
		expect(t, p, authority, allow, write(name))
		expect(t, p, authority, ask, write(lookalike), edit, bash("echo > a.go"))
	}
}

func TestRememberCoversProgramAndSubcommand(t *testing.T) {
	p := policy.New(nil, nil)
	for _, c := range []struct {
		command string
		rules   []string
		asked   string
	}{
		{"git status -s", []string{"git status"}, "git push"},
		{"echo hello; echo $a", []string{"echo"}, "echo a > b"},
		{"cd api && go test ./... | tail", []string{"cd", "go test", "tail"}, "go run ."},
		{"A='b c' timeout 5 go test", []string{"A='b c' go test"}, "A=d timeout 5 go test"},
		{"env go vet", []string{"go vet"}, "env rm a"},
		{"sh -c 'ls -l'", []string{"ls"}, "sh -c 'rm a'"},
		{"sh check.sh", []string{"sh check.sh $"}, "sh other.sh"},
		{"env", []string{"env $"}, "env rm a"},
		{`python3.12 -c 'print("a")'`, []string{`python3.12 -c 'print("a")' $`}, "python3.12 -c pass"},
		{"python manage", []string{"python manage $"}, "python manage flush"},
		{"git -C api status", []string{"git -C api status $"}, "git -C api push"},
		{"npm run build", []string{"npm run build $"}, "npm run deploy"},
		{"make", []string{"make $"}, "make install"},
		{"rm build", []string{"rm build $"}, "rm build src"},
		{"sudo apt update", []string{"sudo apt update $", "apt update"}, "sudo apt remove a"},
		{"export A=1", []string{"export A=1 $"}, "export A=1 PATH=."},
	} {
		rules := policy.Remember(under(thread.Ask), bash(c.command))
		if want := commandRules(allow, c.rules...); !slices.Equal(rules, want) {
			t.Errorf("%q: got %+v, want %+v", c.command, rules, want)
		}
		expect(t, p, under(thread.Ask, rules...), allow, bash(c.command))
		expect(t, p, under(thread.Ask, rules...), ask, bash(c.asked))
	}
}

func TestRememberGivesNothingWhereNoRuleIsNarrowEnough(t *testing.T) {
	for _, command := range []string{
		"", "echo 'open", "$CC a.c", "echo a | sh", "python", "echo pass | python -u -", "python -W ignore <<EOF\npass\nEOF",
		`python "$a"`, "git $a", "rm *.o", "A=$b go test",
	} {
		if rules := policy.Remember(under(thread.Ask), bash(command)); rules != nil {
			t.Errorf("%q: got %+v", command, rules)
		}
	}
}
