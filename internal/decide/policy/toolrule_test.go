package policy

import (
	"testing"

	"github.com/holdfast-runtime/holdfast/thread"
)

func TestAToolThatIsNotBuiltInIsJudgedByName(t *testing.T) {
	p := New([]thread.Rule{
		{Effect: thread.EffectAllow, Tool: "db__*"}, {Effect: thread.EffectDeny, Tool: "db__drop"},
		{Effect: thread.EffectAsk, Tool: "db__put*"},
	}, nil)
	for _, c := range []struct {
		tool    string
		access  Access
		mode    thread.Mode
		posture thread.Posture
		want    thread.Effect
	}{
		{"db__get", Act, thread.ModeAgent, thread.Ask, thread.EffectAllow},
		{"db__get", Act, thread.ModePlan, thread.FullAccess, thread.EffectDeny},
		{"db__drop", Act, thread.ModeAgent, thread.FullAccess, thread.EffectDeny},
		{"db__drop", Read, thread.ModeAgent, thread.Ask, thread.EffectDeny},
		{"db__drop_index", Act, thread.ModeAgent, thread.AutoReview, thread.EffectAllow},
		{"db__put_row", Act, thread.ModeAgent, thread.FullAccess, thread.EffectAsk},
		{"mail__send", Act, thread.ModeAgent, thread.Ask, thread.EffectAsk},
		{"mail__send", Act, thread.ModeAgent, thread.AutoReview, thread.EffectDeny},
		{"mail__send", Act, thread.ModeAgent, thread.FullAccess, thread.EffectAllow},
		{"mail__list", Read, thread.ModePlan, thread.Ask, thread.EffectAllow},
	} {
		if got := p.Judge(Authority{Mode: c.mode, Posture: c.posture},
			Action{Tool: c.tool, Access: c.access}); got.Effect != c.want {
			t.Errorf("%+v: got %+v", c, got)
		}
	}
}

func TestAToolRuleMustNameATool(t *testing.T) {
	for _, pattern := range []string{"*", "read", "a*b", "a b", "a.b"} {
		if CheckRule(thread.Rule{Effect: thread.EffectDeny, Tool: pattern}) == nil {
			t.Errorf("%q was taken", pattern)
		}
	}
}

func TestARuleForBashCoversEveryCommand(t *testing.T) {
	push := thread.Rule{Effect: thread.EffectDeny, Command: "git push"}
	for _, c := range []struct {
		rule   thread.Effect
		mode   thread.Mode
		action Action
		want   thread.Effect
	}{
		{thread.EffectAllow, thread.ModeAgent, Action{Command: "make > out && rm *.o"}, thread.EffectAllow},
		{thread.EffectAllow, thread.ModeAgent, Action{Command: "git push"}, thread.EffectDeny},
		{thread.EffectAllow, thread.ModeAgent, Action{Command: "$GIT push"}, thread.EffectAsk},
		{thread.EffectAllow, thread.ModeAgent, Action{Command: "make", Escapes: true}, thread.EffectAsk},
		{thread.EffectAllow, thread.ModeAgent, Action{Command: "make > .vscode/tasks.json"}, thread.EffectAsk},
		{thread.EffectAllow, thread.ModePlan, Action{Command: "make"}, thread.EffectDeny},
		{thread.EffectAllow, thread.ModePlan, Action{Command: "ls", WouldLook: true}, thread.EffectAsk},
		{thread.EffectAsk, thread.ModeAgent, Action{Command: "ls", Looks: true}, thread.EffectAsk},
		{thread.EffectDeny, thread.ModeAgent, Action{Command: "ls", Looks: true}, thread.EffectDeny},
	} {
		c.action.Tool, c.action.Access, c.action.Confined = shellTool, Execute, true
		authority := Authority{Workspace: "/w", Mode: c.mode, Posture: thread.Ask, AllowShell: true}
		p := New([]thread.Rule{push, {Effect: c.rule, Tool: shellTool}}, nil)
		if got := p.Judge(authority, c.action); got.Effect != c.want {
			t.Errorf("%+v: got %+v", c, got)
		}
	}
}
