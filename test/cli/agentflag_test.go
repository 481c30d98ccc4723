package cli_test

import (
	"testing"

	"github.com/holdfast-runtime/holdfast/internal/testkit/fakeagent"
)

func TestAnExternalAgentWorksInRunAndChat(t *testing.T) {
	u := newUser(t, say("unused"), fakeagent.Config("outside"))
	u.run("run", "--agent", "outside", "say from outside").exits(0).prints("from outside\n")
	w := u.tmux(80, 24, "chat", "--agent", "outside").shows("outside · ask").sends("/new").shows("new thread",
		"outside · ask")
	w.sends("ask ls | spell abc | say def").decides("y").idle("› allow once", "abcdef")
	w.sends("plan test it").idle("• Plan\n    ☑ look\n    ☐ test it\n")
	u.run("threads").exits(0).shows("\toutside\task ls")
}
