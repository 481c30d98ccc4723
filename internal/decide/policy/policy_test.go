package policy_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/holdfast-runtime/holdfast/internal/decide/policy"
	"github.com/holdfast-runtime/holdfast/thread"
)

const (
	workspace = "/home/u/project"
	allow     = thread.EffectAllow
	ask       = thread.EffectAsk
	deny      = thread.EffectDeny
)

var postures = []thread.Posture{thread.Ask, thread.AutoReview, thread.FullAccess}

func under(posture thread.Posture, rules ...thread.Rule) policy.Authority {
	return policy.Authority{Workspace: workspace, Mode: thread.ModeAgent, Posture: posture,
		AllowShell: true, Rules: rules}
}

func absolute(name string) string {
	if strings.HasPrefix(name, "/") {
		return name
	}
	return workspace + "/" + name
}

func read(name string) policy.Action {
	return policy.Action{Tool: "read", Access: policy.Read, Path: absolute(name)}
}

func write(name string) policy.Action {
	return policy.Action{Tool: "write", Access: policy.Write, Path: absolute(name)}
}

func bash(command string) policy.Action {
	return policy.Action{Tool: "bash", Access: policy.Execute, Command: command}
}

func confined(command string) policy.Action {
	action := bash(command)
	action.Confined = true
	return action
}

func pathRule(effect thread.Effect, glob string) thread.Rule {
	return thread.Rule{Effect: effect, Path: glob}
}

func commandRules(effect thread.Effect, commands ...string) (rules []thread.Rule) {
	for _, command := range commands {
		rules = append(rules, thread.Rule{Effect: effect, Command: command})
	}
	return rules
}

func expect(t *testing.T, p *policy.Policy, authority policy.Authority, want thread.Effect, actions ...policy.Action) {
	t.Helper()
	for _, action := range actions {
		got := p.Judge(authority, action)
		if got.Effect != want || want != allow && got.Reason == "" {
			t.Errorf("%s, %s %.100q: got %+v, want %s", authority.Posture, action.Tool,
				action.Path+action.Command, got, want)
		}
	}
}

func TestPosturesWithoutRules(t *testing.T) {
	p := policy.New(nil, nil)
	for _, posture := range postures {
		expect(t, p, under(posture), allow, read("a.go"))
	}
	expect(t, p, under(thread.Ask), ask, write("a.go"), bash("ls"), confined("ls"), bash(""))
	expect(t, p, under(""), ask, write("a.go"), confined("ls"))
	expect(t, p, under(thread.FullAccess), allow, write("a.go"), write("/etc/x"), bash("ls"))
	expect(t, p, under(thread.AutoReview), allow, write("a.go"), write(".gitignore"),
		confined("go test ./... > out.txt"))
}

func TestPlanModeCannotWriteOrRun(t *testing.T) {
	p := policy.New(append(commandRules(allow, "ls"), pathRule(allow, "**")), nil)
	for _, posture := range postures {
		authority := under(posture)
		authority.Mode, authority.TrustMode = thread.ModePlan, true
		expect(t, p, authority, deny, write("a.go"), confined("ls"))
		expect(t, p, authority, allow, read("a.go"))
		authority.Mode = thread.ModeOperate
		expect(t, p, authority, allow, write("a.go"), confined("ls"))
	}
}

func TestAllowShellOffDeniesOnlyCommands(t *testing.T) {
	p := policy.New(commandRules(allow, "ls"), nil)
	authority := under(thread.FullAccess)
	authority.AllowShell = false
	expect(t, p, authority, deny, confined("ls"))
	expect(t, p, authority, allow, write("a.go"))
}

func TestDenyBeatsAskBeatsAllowAcrossConfigAndThread(t *testing.T) {
	both := func(effect thread.Effect) []thread.Rule {
		return append(commandRules(effect, "git push"), pathRule(effect, "docs"))
	}
	for _, pair := range [][2]thread.Effect{{deny, ask}, {deny, allow}, {ask, allow}} {
		for _, posture := range []thread.Posture{thread.Ask, thread.FullAccess} {
			actions := []policy.Action{read("docs/a"), write("docs/a"), bash("git push")}
			expect(t, policy.New(both(pair[0]), nil), under(posture, both(pair[1])...), pair[0], actions...)
			expect(t, policy.New(both(pair[1]), nil), under(posture, both(pair[0])...), pair[0], actions...)
		}
	}
}

func TestAutoReviewDeniesWhatNeedsAPerson(t *testing.T) {
	p := policy.New(append(commandRules(ask, "git push"), pathRule(ask, "prod"), pathRule(allow, "**")), nil)
	authority := under(thread.AutoReview, commandRules(allow, "ls")...)
	authority.TrustMode = true
	escaping := bash("ls")
	escaping.Escapes = true
	for _, action := range []policy.Action{
		bash("make"), escaping, confined("git push"), confined("$CC a.c"), read("prod/a"), write("/etc/x"),
		write(".git/hooks/pre-commit"), write(".git/config"), write("sub/.git"), write(".GIT/config"),
		write(".husky/pre-push"),
		confined("echo x > .git/hooks/pre-commit"), confined("cd .git && cp ../x hooks/pre-commit"),
	} {
		if got := p.Judge(authority, action); got.Effect != deny || !got.Reviewed {
			t.Errorf("%+v: got %+v, want a reviewed denial", action, got)
		}
	}
	expect(t, p, authority, allow, bash("ls -l"), confined("cat .git/config"), confined("git commit -m x"))
	if got := p.Judge(authority, read(".env")); got.Effect != deny || got.Reviewed {
		t.Errorf("the deny list gave %+v, want a plain denial", got)
	}
}

func TestLeavingTheSandboxNeedsFullAccessAndTrust(t *testing.T) {
	p := policy.New(append(commandRules(allow, "ls"), commandRules(deny, "rm")...), nil)
	for _, c := range []struct {
		posture thread.Posture
		trust   bool
		command string
		want    thread.Effect
	}{
		{thread.Ask, false, "ls", ask},
		{thread.Ask, true, "ls", ask},
		{thread.AutoReview, true, "ls", deny},
		{thread.FullAccess, false, "ls", ask},
		{thread.FullAccess, true, "ls", allow},
		{thread.FullAccess, true, "rm x", deny},
		{thread.Ask, false, "rm x", deny},
	} {
		authority, action := under(c.posture), bash(c.command)
		authority.TrustMode, action.Escapes = c.trust, true
		expect(t, p, authority, c.want, action)
	}
}

func TestTrustModeAloneApprovesNothing(t *testing.T) {
	authority := under(thread.Ask)
	authority.TrustMode = true
	expect(t, policy.New(nil, nil), authority, ask, write("a.go"), write("/tmp/a"), confined("ls"))
}

func TestOneThreadsRulesNeverReachAnother(t *testing.T) {
	p := policy.New([]thread.Rule{pathRule(deny, "a"), pathRule(deny, "b"), pathRule(deny, "c")}, nil)
	first := p.Guard(under(thread.Ask, pathRule(deny, "first")))
	second := p.Guard(under(thread.Ask, pathRule(deny, "second")))
	if first.Forbids("read", absolute("first")) == nil || first.Forbids("read", absolute("second")) != nil ||
		second.Forbids("read", absolute("second")) == nil {
		t.Error("the guards share their rules")
	}
}

func TestCheckRuleNamesTheCause(t *testing.T) {
	for want, rule := range map[string]thread.Rule{
		"not one of allow, ask, deny": {Effect: "permit", Command: "ls"},
		"needs a command or a path":   {Effect: allow, Command: " "},
		"not both":                    {Effect: allow, Command: "ls", Path: "a"},
		"goes with a path":            {Effect: allow, Command: "ls", Tool: "read"},
		`tool "cat"`:                  {Effect: allow, Path: "a", Tool: "cat"},
		"not a valid glob":            {Effect: deny, Path: "a["},
		"not expanded":                {Effect: deny, Path: "~/x"},
		"contains ..":                 {Effect: deny, Path: "../x"},
		"negated":                     {Effect: deny, Path: "!x"},
		"too many":                    {Effect: deny, Path: strings.Repeat("{a,b}", 20)},
		"at most 4096":                {Effect: deny, Path: strings.Repeat("a", 5000)},
		"does not parse":              {Effect: deny, Command: "echo 'a"},
		"not one program":             {Effect: allow, Command: "ls && pwd"},
		"without redirections":        {Effect: allow, Command: "ls > x"},
		"wildcard":                    {Effect: allow, Command: "git *"},
		"only an allow rule":          {Effect: deny, Command: "A=1"},
	} {
		if err := policy.CheckRule(rule); thread.CodeOf(err) != thread.CodeInvalid ||
			!strings.Contains(err.Error(), want) {
			t.Errorf("%.80s: got %v, want %q", fmt.Sprint(rule), err, want)
		}
	}
	for _, rule := range append(commandRules(allow, "git status", "make $", "A=1 go test", "export A=1", "time"),
		pathRule(deny, "/etc/**")) {
		if err := policy.CheckRule(rule); err != nil {
			t.Errorf("%+v: %v", rule, err)
		}
	}
}

func TestARuleMatchesOnlyItsOwnKindOfThing(t *testing.T) {
	nameless := policy.Action{Tool: "read", Access: policy.Read}
	p := policy.New([]thread.Rule{{Effect: deny, Tool: "read", Path: "a"}, {Effect: deny, Tool: "wr*"}}, nil)
	expect(t, p, under(thread.FullAccess), allow, nameless, write("b"), write(""), bash("$UNKNOWN"))
	p = policy.New([]thread.Rule{pathRule(allow, "**"), {Effect: allow, Tool: "ba*"}}, nil)
	expect(t, p, under(thread.Ask), ask, bash("ls"), bash("A=1"))
	p = policy.New(commandRules(allow, "ls"), nil)
	expect(t, p, under(thread.Ask), ask, write("ls"), write(""), bash("ls > out"))
}

func TestARuleForAllEditsRestrictsWithoutAPath(t *testing.T) {
	p, patch := policy.New(nil, nil), write("a")
	patch.Tool = "apply_patch"
	for _, effect := range []thread.Effect{ask, deny} {
		authority := under(thread.FullAccess, thread.Rule{Effect: effect, Tool: "edits"})
		expect(t, p, authority, effect, write("a"), patch)
		expect(t, p, authority, allow, read("a"))
		expect(t, p, under(thread.FullAccess, thread.Rule{Effect: effect, Tool: "apply_patch"}), allow, write("a"))
	}
}

func TestOnlyItsWholeNameAllowsAFetchFromAnyHost(t *testing.T) {
	fetch := policy.Action{Tool: "web_fetch", Access: policy.Act, Host: "example.com", Online: true,
		Needs: thread.Needs{Hosts: []string{"example.com"}}}
	for tool, want := range map[string]thread.Effect{"web_fetch": allow, "web_*": ask} {
		expect(t, policy.New(nil, nil), under(thread.Ask, thread.Rule{Effect: allow, Tool: tool}), want, fetch)
	}
}
