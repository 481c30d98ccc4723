package crash_test

import (
	"regexp"
	"strings"
	"testing"

	"github.com/holdfast-runtime/holdfast/internal/model/scripted"
	"github.com/holdfast-runtime/holdfast/internal/testkit/harness"
	"github.com/holdfast-runtime/holdfast/thread"
)

func TestAnAdoptedCommandsLongOutputIsKept(t *testing.T) {
	t.Parallel()
	site := harness.NewSite(t, func(r *scripted.Request) scripted.Reply {
		switch r.Step() {
		case 0:
			return bash("seq 100000; echo FAIL here; cat gate; seq 100001 200000")
		case 1:
			return bash("wc -l < " + regexp.MustCompile(`\$TMPDIR/\S+txt`).FindString(r.Results()[0]))
		}
		return scripted.Say(r.Results()...)
	}, longGrace)
	openGate, p := newGate(site), site.Spawn()
	turn := startCommand(p.Client, fullAccess)
	p.Kill()
	openGate()
	p = site.Spawn()
	settled(p.Client, turn, thread.Completed)
	if told := answer(p.Client, turn); !strings.Contains(told, "FAIL here") || !strings.HasSuffix(told, "200001\n") {
		t.Errorf("the model was told %s", told)
	}
}
