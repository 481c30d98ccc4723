package cli_test

import (
	"fmt"
	"testing"

	"github.com/holdfast-runtime/holdfast/internal/model/scripted"
)

func TestWhatIsRememberedIsShownListedAndRemoved(t *testing.T) {
	needy := scripted.Use("bash",
		`{"command":"printenv DEPLOY_TOKEN | wc -c","workdir":"sub","needs":{"env":["DEPLOY_TOKEN"]}}`)
	u := newUser(t, steps(needy, needy, bash("echo a | sh"), bash("git branch topic"), bash("git branch topic")))
	u = u.with("DEPLOY_TOKEN=not-a-real-token")
	u.Write("sub/a", "")
	const rule = "allow cd sub && printenv DEPLOY_TOKEN $  (exactly this command)"
	p := u.terminal("run", "go").shows(`workdir: "sub"`, "It needs DEPLOY_TOKEN", rule, "allow wc",
		"grant DEPLOY_TOKEN").decides("k")
	p.shows("17", "17", "$ echo a | sh", "Allow? [y/a/n] ").types("k\n").shows("no rule could cover").decides("y")
	p.shows("$ git branch topic", "Allow?").types(ctrlD).exits(3)

	waiting := u.inbox()[0]
	id := string(waiting.ThreadID)
	u.run("rules", id).exits(0).shows("1. "+rule, "2. allow wc", "3. grant DEPLOY_TOKEN")
	u.run("rules", id, "--remove", "1", "--remove", "9").exits(2).notes(`"9" names 0`)
	u.run("rules", id, "--remove", "DEPLOY_TOKEN", "--remove", "1", "--grant", "./.env").exits(0).
		prints(" 1. allow wc  (with any arguments)\n 2. grant " + u.Workspace +
			"/.env  (the path, with all that is in it)\n")
	u.run("rules", id, "--remove", "1", "--remove", "2").exits(0).prints("").notes("no rules")

	u.run("inbox").exits(0).shows("--kind", "allow git branch topic $")
	u.run("approve", string(waiting.ID), "--kind").exits(0).notes("allow git branch topic $", "holdfast rules "+id)
	u.run("attach", id).exits(0)
}

func TestAllEditsAreAllowedAtThePromptOrByID(t *testing.T) {
	write := func(name string) scripted.Reply { return scripted.Use("write", `{"path":"`+name+`","content":"x"}`) }
	u := newUser(t, steps(write("a"), write("b")))
	u.terminal("run", "go").shows("e. allow all edits", "Allow? [y/k/e/a/n] ").types("e\n").exits(0)

	u.Workspace = t.TempDir()
	u.run("run", "go").exits(3).notes("--edits")
	waiting := u.inbox()[0]
	id := string(waiting.ThreadID)
	u.run("approve", string(waiting.ID), "--edits").exits(0).notes("all edits", "holdfast rules "+id)
	u.run("attach", id).exits(0)
	u.run("rules", id).exits(0).shows("1. allow **  (all edits")
	u.run("rules", id, "--remove", "1").exits(0).notes("no rules")
}

func TestANewThreadInChatKeepsARouteThatHasNoID(t *testing.T) {
	for name, config := range map[string]string{
		"unnamed":  "base_url = %q\nmodel = \"test-model\"\n",
		"built in": "provider = \"ollama\"\n[providers.ollama]\nbase_url = %q\nmodel = \"test-model\"\n",
	} {
		t.Run(name, func(t *testing.T) {
			u := newUser(t, say("Here I am."))
			u.Write("../config.toml", fmt.Sprintf(config, u.Model.URL))
			u.tmux(80, 24, "chat").shows("test-model").sends("/new").shows("This is a new thread.").sends("hello").
				idle("Here I am.")
		})
	}
}
