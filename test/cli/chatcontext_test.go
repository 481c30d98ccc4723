package cli_test

import (
	"strings"
	"testing"

	"github.com/holdfast-runtime/holdfast/internal/model/scripted"
)

func TestChatSendsFilesAndOutputAndRemembersWhatWasTyped(t *testing.T) {
	u := newUser(t, say("Heard."))
	u.Write("src/parser.go", "package parser\n")
	u.Write(".env", "DB_PASSWORD=hunter2-hunter2\n")
	u.Write(".claude/commands/fix-issue.md", "---\ndescription: Mend an issue\n---\nMend issue $ARGUMENTS now.")
	last := func() string { return u.Model.Requests()[len(u.Model.Requests())-1].LastUser() }
	w := u.tmux(80, 24, "chat").shows("Ask for anything")
	w.sends("!echo never; exec sleep 600").shows("Esc stops\n    never\n")
	w.sends("/drop").shows("After that: /drop").press("Escape").shows("    stopped")
	w.shows("Nothing goes").sends("!cat .env; exit 3").shows("exit code 3", "output of 1 command goes")
	w.types("see @.env and @pars").shows("  @src/parser.go").press("Tab").sends("please")
	w.idle("Not attached: .env is a secret", "[src/parser.go · 1 line]", "Heard.")
	const want = "see @.env and @src/parser.go please\n\nAttached: \"I ran: cat .env; exit 3\"\n```\n" +
		"DB_PASSWORD=[redacted]\n[exit code 3]\n```\n\nAttached: \"src/parser.go\"\n```\npackage parser\n```"
	if last() != want {
		t.Errorf("the model got %q", last())
	}
	w.types("/fi").shows("/fix-issue", "Mend an issue").press("Tab").sends("12").idle("› /fix-issue 12\n\n  Heard.")
	if !strings.Contains(last(), "Mend issue 12 now.") {
		t.Errorf("the model got %q", last())
	}
	id := w.thread()
	w.press("C-d").shows("[exit 0]")
	u.tmux(80, 24, "chat").shows("Ask for anything").press("Up", "Up").shows("› see @.env and @src/parser.go please\n")
	if u.run("rm", "--yes", id).exits(0); strings.Contains(u.Read("../data/chat-history.jsonl"), "please") {
		t.Error("the history outlived its thread")
	}
}

func TestChatShowsTheListAndTheDiffAndAsksOnTheSide(t *testing.T) {
	list := func(first, second string) scripted.Reply {
		return scripted.Use("todo",
			`{"items":[{"text":"Find it","status":"`+first+`"},{"text":"Fix it","status":"`+second+`"}]}`)
	}
	end, release := held(scripted.Say("All done.\n\n"))
	work := steps(list("in_progress", "pending"), scripted.Use("write", `{"path":"a.txt","content":"new line\n"}`),
		list("completed", "in_progress"), end)
	u := newUser(t, func(r *scripted.Request) scripted.Reply {
		if strings.HasSuffix(r.LastUser(), "how far?") {
			return scripted.Say("**Half** way.")
		}
		return work(r)
	})
	w := u.tmux(80, 30, "chat", "--posture", "full_access").shows("Ask for anything").sends("go")
	w.shows("• To do: 0 of 2 done\n    ▶ Find it\n    ☐ Fix it\n", "☑ Find it", "All done.",
		"Esc stops\n    ▶ Fix it\n")
	w.sends("/btw how far?").shows("• On the side: how far?\n  Half way.", "Esc stops")
	release()
	w.idle("All done.").sends("/todo").shows("• To do:\n    ☑ Find it\n    ▶ Fix it\n").sends("/diff")
	w.until("the diff", func(screen string) bool { return strings.Count(screen, "+new line") == 2 })
}
