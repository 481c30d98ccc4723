package crash_test

import (
	"strings"
	"testing"

	"github.com/holdfast-runtime/holdfast/internal/model/scripted"
	"github.com/holdfast-runtime/holdfast/internal/testkit/dbtest"
	"github.com/holdfast-runtime/holdfast/internal/testkit/harness"
	"github.com/holdfast-runtime/holdfast/thread"
)

func TestAHookThatAKillCutsOffEndsAndRunsAgain(t *testing.T) {
	t.Parallel()
	site := harness.NewSite(t, func(r *scripted.Request) scripted.Reply {
		if len(r.Messages) == 1 {
			return bash("echo ran >> command.txt")
		}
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
}
