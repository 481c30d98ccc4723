package crash_test

import (
	"strings"
	"sync/atomic"
	"testing"

	"github.com/holdfast-runtime/holdfast/internal/model/scripted"
	"github.com/holdfast-runtime/holdfast/internal/testkit/crashpoint"
	"github.com/holdfast-runtime/holdfast/internal/testkit/dbtest"
	"github.com/holdfast-runtime/holdfast/internal/testkit/harness"
	"github.com/holdfast-runtime/holdfast/thread"
)

func TestAHookThatAKillCutsOffEndsAndRunsAgain(t *testing.T) {
	t.Parallel()
	var answers atomic.Int64
	site := harness.NewSite(t, func(r *scripted.Request) scripted.Reply {
		if len(r.Messages) == 1 {
			return bash("echo ran >> command.txt")
		}
		answers.Add(1)
		return scripted.Say("done")
	})
	hook := func(event string) string {
		return `"` + event + `":[{"hooks":[{"command":"test -e ` + event + ` && again=1; exec 3>tether; ` +
			`echo >> ` + event + `; test $again || sleep 600"}]}]`
	}
	events := []string{"UserPromptSubmit", "PreToolUse", "PostToolUse", "Stop"}
	var hooks []string
	for _, event := range events {
		hooks = append(hooks, hook(event))
	}
	site.Write("../hooks.json", `{"hooks":{`+strings.Join(hooks, ",")+`}}`)
	tether, p := newTether(site), site.Spawn()
	turn := p.Start(p.NewThread(`{"permission_posture":"full_access"}`), "go")
	for _, event := range events {
		dbtest.Eventually(t, event+" to begin", func() bool { return site.Read(event) != "" })
		p.Kill()
		tether.awaitDeath()
		p = site.Spawn()
	}
	p.Ends(turn, thread.Completed)
	for _, event := range events {
		if got := site.Read(event); got != "\n\n" {
			t.Errorf("%s ran %d times", event, len(got))
		}
	}
	if got := site.Read("command.txt"); got != "ran\n" {
		t.Errorf("the command wrote %q", got)
	}
	if answers.Load() != 1 {
		t.Errorf("the model was asked for its final answer %d times", answers.Load())
	}
}

func TestAKillTellsWhatIsKnownOfAnEdit(t *testing.T) {
	t.Parallel()
	const patch = `{"patch":"*** Begin Patch\n*** Add File: b\n+b\n*** Add File: c\n+c\n*** End Patch"}`
	site := harness.NewSite(t, func(r *scripted.Request) scripted.Reply {
		switch len(r.Results()) {
		case 0:
			return scripted.Use("write", `{"path":"a","content":"a"}`)
		case 1:
			return scripted.Use("apply_patch", patch)
		}
		return scripted.Say("done")
	})
	site.Write("../hooks.json", `{"hooks":{"PostToolUse":[{"hooks":[{"command":"echo >> hooked; sleep 600"}]}]}}`)
	p := site.Spawn()
	turn := p.Start(p.NewThread(`{"permission_posture":"full_access"}`), "go")
	dbtest.Eventually(t, "the hook to begin", func() bool { return site.Read("hooked") != "" })
	p.Kill()
	site.Spawn(crashAt(crashpoint.AfterTool, 1)).ExitCode()
	site.Spawn().Ends(turn, thread.Completed)
	requests := site.Model.Requests()
	told := requests[len(requests)-1].Results()
	if !strings.Contains(told[0], "after this call had run") || strings.Contains(told[0], "unknown") ||
		!strings.Contains(told[1], "may be partly applied") {
		t.Errorf("the model was told %q", told)
	}
}
