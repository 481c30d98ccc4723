package cli_test

import (
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/holdfast-runtime/holdfast/internal/model/scripted"
	"github.com/holdfast-runtime/holdfast/internal/testkit/harness"
	"github.com/holdfast-runtime/holdfast/thread"
)

const threadID = `thr_\w+`

func TestRunPrintsOnlyTheAnswerOnStdout(t *testing.T) {
	u := newUser(t, steps(saying("Let me look.", scripted.Use("read", `{"path":"a.txt"}`)),
		scripted.Say("It says ", "hello.")))
	u.Write("a.txt", "hello\n")
	u.run("run", "what", "is in a.txt?").exits(0).prints("It says hello.\n").notes("Let me look.", "Read a.txt",
		"Done in").never("\x1b")
	if got := u.Model.Requests()[0].LastUser(); got != "what is in a.txt?" {
		t.Errorf("the model got the prompt %q", got)
	}
}

func TestATerminalGetsNoTrailingBlankLines(t *testing.T) {
	u := newUser(t, say("One.\n\n", "Two.\n", "\n"))
	u.terminal("run", "go").exits(0).shows("One.\r\n\r\nTwo.\r\nDone in")
}

func TestRunReadsStdinAndContinuesAThread(t *testing.T) {
	u := newUser(t, func(r *scripted.Request) scripted.Reply {
		return scripted.Say(r.Model, " after ", r.Messages[0].Content)
	})
	first := u.pipe("from stdin", "run", "-").exits(0).prints("test-model after from stdin\n")
	id := first.await(first.stderr, threadID)
	u.run("run", "--thread", id, "--provider", "test", "--model", "other", "more").exits(0).
		prints("other after from stdin\n")
}

func TestRunJSONIsOneEventALine(t *testing.T) {
	u := newUser(t, say("hi \u009b31m"))
	p := u.run("run", "--json", "go").exits(0).never("\u009b")
	var names []thread.EventName
	var said string
	for line := range strings.Lines(p.stdout.String()) {
		event := decode[thread.Event](t, line)
		if delta, ok := event.Payload.(*thread.DeltaPayload); ok {
			said += delta.Delta
		}
		names = append(names, event.Name)
	}
	if names[0] != thread.TurnStarted || names[len(names)-1] != thread.TurnCompleted || said != "hi \u009b31m" {
		t.Errorf("got the events %v, which say %q", names, said)
	}
}

func TestDetachThenAttach(t *testing.T) {
	u := newUser(t, steps(bash("printf ran")))
	id := strings.TrimSpace(u.run("run", "--detach", "go").exits(0).stdout.String())
	u.terminal("attach", id).shows("$ printf ran").decides("y").shows("Results: ran").exits(0)
	// What was answered is not asked again.
	u.terminal("attach", id).exits(0).shows("Results: ran").never("Allow?")

	started := decode[thread.Started](t, u.run("run", "--detach", "--json", "--thread", id, "again").exits(0).
		stdout.String())
	u.run("attach", id).exits(3)
	u.run("run", "--thread", id, "a third").exits(1).notes("still at work", "holdfast attach "+id)
	turn := decode[thread.Turn](t, u.run("cancel", id, "--json").exits(0).stdout.String())
	if turn.ID != started.Turn.ID || turn.Status != thread.Canceled {
		t.Errorf("cancel printed %+v", turn)
	}
	u.run("attach", id).exits(130).notes("Canceled.")
}

func TestAFailedTurnExits1(t *testing.T) {
	u := newUser(t, func(*scripted.Request) scripted.Reply {
		return scripted.Reply{Status: http.StatusBadRequest, Body: `{"error":{"message":"no such model"}}`}
	})
	u.run("run", "go").exits(1).prints("").notes("the turn failed", "no such model")
}

func TestARetriedCallIsNeverPrintedTwiceUnmarked(t *testing.T) {
	cut := scripted.Reply{Text: []string{"The answer"}, Cut: true}
	t.Run("pipe", func(t *testing.T) {
		u := newUser(t, firstThen(cut, say("The answer", " is 42.")))
		u.run("run", "go").exits(0).prints("The answer is 42.\n").notes("Trying again")
	})
	t.Run("terminal", func(t *testing.T) {
		u := newUser(t, firstThen(cut, say("The answer", " is 42.")))
		u.terminal("run", "go").exits(0).shows("The answer\r \x1b[J\r[cut off: ", "Trying again",
			"The answer is 42.\r\n")
	})
}

func TestBadUsageExits2AndStartsNothing(t *testing.T) {
	u := newUser(t, say("unused"))
	for cause, args := range map[string][]string{
		"needs a prompt":         {"run"},
		"the prompt is empty":    {"run", "-"},
		"unknown flag":           {"run", "--nope", "go"},
		"is not one of ask":      {"run", "--posture", "brave", "go"},
		`did you mean "test"`:    {"run", "--provider", "tets", "go"},
		"unknown command":        {"rnu"},
		"takes one argument":     {"approve"},
		"choose one of":          {"approve", "req_1", "--kind", "--everything"},
		"--yes and --web":        {"demo", "--yes", "--web"},
		"take HOST:PORT":         {"serve", "--listen", "7878"},
		"go together":            {"serve", "--tls-cert", "cert.pem"},
		"no.toml does not exist": {"serve", "--config", "no.toml"},
	} {
		u.run(args...).exits(2).prints("").notes(cause)
	}
	u.pipe(strings.Repeat("x", thread.MaxPromptBytes+1), "run", "-").exits(2).notes("limit of 4 MiB")
	if _, err := os.Stat(u.Data); err == nil {
		t.Error("a refused command made the data directory")
	}
}

func TestUnknownIDsAreNamed(t *testing.T) {
	u := newUser(t, say("unused"))
	for _, args := range [][]string{
		{"run", "go", "--thread"}, {"attach"}, {"cancel"}, {"approve"}, {"deny"}, {"answer"}, {"inbox"},
	} {
		u.run(append(args, "no/such id")...).exits(2).notes("no/such id")
	}
}

func TestNoModelGivesAdviceAndLeavesNothing(t *testing.T) {
	u := newUser(t, say("unused")).with("HOLDFAST_CONFIG=", "HOLDFAST_TOKEN="+harness.Token)
	u.run("run", "go").exits(2).notes("no model is configured", "[providers.local]", "holdfast demo")
	if _, err := os.Stat(u.Data); err == nil {
		t.Error("the data directory was made")
	}

	u.run("inbox").exits(0)
	u.run("run", "go").exits(2).notes("no model is configured", "holdfast stop")
	api := harness.NewClient(t, u.daemon().URL)
	if threads := harness.As[[]thread.Thread](api.Get("/v1/threads"), http.StatusOK); len(threads) > 0 {
		t.Errorf("the refused run left %+v", threads)
	}
}

func TestTheWorkspaceIsTheCallersDirectory(t *testing.T) {
	u := newUser(t, steps(scripted.Use("write", `{"path":"new.txt","content":"made\n"}`)))
	u.run("inbox").exits(0)
	u.Workspace = filepath.Join(u.Root, "elsewhere")
	harness.Check(t, os.Mkdir(u.Workspace, 0o755))
	u.run("run", "--posture", "full-access", "go").exits(0).notes("+made")
	if got := u.Read("new.txt"); got != "made\n" {
		t.Errorf("the caller's directory has %q", got)
	}
}

func TestHoldfastURLNamesTheDaemon(t *testing.T) {
	u := newUser(t, say("from afar"))
	u.Environ = append(u.Environ, "HOLDFAST_TOKEN="+harness.Token)
	d, unused := u.Serve(), filepath.Join(u.Root, "unused")
	remote := u.with("HOLDFAST_DATA="+unused, "HOLDFAST_URL="+d.URL+"/")

	remote.with("HOLDFAST_TOKEN="+harness.Token).run("run", "go").exits(0).prints("from afar\n").
		notes("the daemon is version test")
	remote.with("HOLDFAST_TOKEN=wrong").run("run", "go").exits(2).notes("refused the token")
	remote.run("run", "go").exits(2).notes("needs HOLDFAST_TOKEN")
	remote.with("HOLDFAST_URL=localhost").run("inbox").exits(2).notes("http or https URL")
	u.with("HOLDFAST_TOKEN="+harness.Token).run("inbox").exits(0).notes("the daemon is version test",
		"holdfast restart")

	d.Stop()
	if _, err := os.Stat(unused); err == nil {
		t.Error("a local daemon was started")
	}
}
