package cli_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"unicode"

	"github.com/holdfast-runtime/holdfast/internal/model/scripted"
	"github.com/holdfast-runtime/holdfast/internal/testkit/harness"
	"github.com/holdfast-runtime/holdfast/thread"
)

// byPrompt follows the script for the last prompt, and otherwise repeats that prompt.
func byPrompt(scripts map[string]script) script {
	return func(r *scripted.Request) scripted.Reply {
		if script := scripts[r.LastUser()]; script != nil {
			return script(r)
		}
		return scripted.Say("Heard: ", r.LastUser())
	}
}

// held is a reply that waits after its text until it is released.
func held(reply scripted.Reply) (_ scripted.Reply, release func()) {
	released := make(chan struct{})
	reply.Pause = func(ctx context.Context) {
		select {
		case <-released:
		case <-ctx.Done():
		}
	}
	return reply, func() { close(released) }
}

func (u *user) has(name string) bool {
	_, err := os.Stat(filepath.Join(u.Workspace, name))
	return err == nil
}

// describeModel adds keys to the test provider, whose table ends the config.
func (u *user) describeModel(keys ...string) {
	u.Write("../config.toml", u.Read("../config.toml")+strings.Join(keys, "\n"))
}

const report = "# The plan\n\nFirst **fix** the `parser`, which drops the last line of any file that does not end " +
	"in a newline.\n\n" +
	"- one\n  - 日本語のテキストは単語の間に空白がありません\n\n```go\nreturn nil // done\n```\n\n" +
	"| File | Lines |\n| --- | ---: |\n| a.go | 7 |\n| 表.go | 120 |\n\nStill writing"

func TestChatStreamsMarkdownAndSurvivesAResize(t *testing.T) {
	reply, release := held(scripted.Say(strings.Split(report, "")...))
	u := newUser(t, byPrompt(map[string]script{"plan": steps(reply)}))
	u.describeModel("context_window = 10000", "max_output_tokens = 100", "price = { input = 1000, output = 1000 }")
	w := u.tmux(70, 12, "chat").shows("Ask for anything").sends("plan")
	w.shows("› plan\n\n  The plan\n\n  First fix the parser, which drops the last line of any file that\n  does "+
		"not end in a newline.\n",
		"  • one\n    • 日本語", "\n    return nil // done\n",
		"  File   Lines\n  ─────  ─────\n  a.go       7\n  表.go    120\n\n  Still writing\n", "Esc stops")

	const draft = "a draft that is long enough to be wrapped anew, 日本語"
	w.types(draft).shows(draft).resize(30, 12).shows("› a draft that is long enough\n  to be wrapped anew, 日本語")
	w.resize(90, 20).shows(draft)
	release()
	w.idle("test-model · ask · ", "% · $").count(1, "The plan", "return nil", "表.go", "Still writing", "a draft")
	w.press("C-c", "C-d").shows("To continue: holdfast chat thr_", "[exit 0]").count(0, "a draft", "test-model")
}

func TestChatEditsAndRecalls(t *testing.T) {
	u := newUser(t, byPrompt(nil))
	w := u.tmux(80, 20, "chat").shows("Ask for anything")
	w.types("on").press("C-j").types("two\\\r👩‍👩‍👧日x").press("Left", "BSpace", "BSpace", "Up", "Up", "End").types("e").
		press("Enter")
	w.idle("Heard: one\n  two\n  x\n")
	w.pastes("pasted\n/quit\n").shows("› pasted\n  /quit\n").sends("end").idle("Heard: pasted\n  /quit\n  end")
	w.types("unsent").press("Up", "Up", "Up", "Up").shows("Heard: pasted", "› one\n  two\n  x\n")
	w.press("Down", "Down", "Down", "Down").shows("› unsent")
	if got := len(u.Model.Requests()); got != 2 {
		t.Errorf("the model was called %d times, want 2", got)
	}
	w.press("C-u").sends("/nope").shows("› /nope", "There is no /nope")
	w.press("C-u").types("/po\t").shows("› /posture", "ask, auto_review").sends("brave").shows(`"brave" is not one of`,
		"› /posture brave")
	w.press("C-w").sends("auto-review").shows("Posture: auto_review", "test-model · auto_review")
	w.sends("/mode plan").sends("/model other").sends("/title A name").shows("other · plan · auto_review", "A name")
	w.sends("/help").shows("/undo", "Ctrl-D").sends("/quit").shows("[exit 0]")
}

func TestChatSteersQueuesAndStops(t *testing.T) {
	working, release := held(scripted.Say("Working on it"))
	stalled, _ := stall("Half a thought")
	u := newUser(t, byPrompt(map[string]script{"go": steps(working), "later": steps(stalled)}))
	w := u.tmux(70, 24, "chat").shows("Ask for anything").sends("go").shows("Working on it")
	w.types("later").press("C-q").sends("/queue never").shows("Queued: later", "Queued: never")
	w.sends("/unqueue").shows("Taken off the queue: never", "› never").press("C-u")
	w.sends("use tabs").shows("Working on it", "› use tabs\n", "Esc stops")
	release()
	w.shows("Working on it", "› use tabs", "Heard: use tabs", "› later", "Half a thought").press("Escape")
	w.idle("Half a thought", "[cut off: ", "Interrupted.").count(1, "Working on it", "› use tabs").count(0, "Queued:",
		"Heard: never")
}

func TestChatAsksForApprovalsAndAnswers(t *testing.T) {
	u := newUser(t, byPrompt(map[string]script{
		"go": steps(
			saying("A typo.", scripted.Use("edit", `{"path":"a.txt","old_text":"wrold","new_text":"world"}`)),
			bash("touch denied"), scripted.Use("spawn_agent", `{"prompt":"help"}`), questions,
			bash("seq 101 140 | cat >&2; touch counted"),
		),
		"help": steps(bash("touch helped")),
	}))
	u.Write("a.txt", "hello wrold\n")
	w := u.tmux(80, 30, "chat").shows("Ask for anything").sends("go")
	w.shows("-hello wrold", "+hello world").decides("").shows("not one of the choices").press("Down", "Enter")
	w.shows("› allow once", "$ touch denied").decides("n").shows("A note for the model").sends("not that")
	w.shows("(child agent thr_", "$ touch helped").decides("y")
	w.shows("Which one?", "1. SQLite  one file", "Type a number").press("Up", "Enter")
	w.shows("Which systems?", "one or more").press("Down", "Space", "Down", "Down", "Space", "Enter")
	w.shows("What name?", "your own answer").sends("order service")
	w.shows("$ seq 101").decides("y").idle("35 earlier lines", "140", "not that", "db: PostgreSQL", "os: Linux; BSD",
		"name: order service")
	w.press("C-o").shows("name: order service", "\n    101\n    102\n")
	if u.Read("a.txt") != "hello world\n" || u.has("denied") || !u.has("helped") {
		t.Errorf("the workspace does not follow the answers:\n%s", w.screen())
	}
	if raw := w.raw.String(); !strings.Contains(raw, "\x1b[32m") || !strings.Contains(raw, "\x1b[31m") {
		t.Error("the diff has no colours")
	}
}

func TestChatKeepsTheDraftAroundPrompts(t *testing.T) {
	first, release := held(saying("Thinking it over.", bash("touch a")))
	u := newUser(t, steps(first, bash("touch b"), bash("touch c")))
	w := u.tmux(80, 30, "chat").shows("Ask for anything").sends("go").shows("Thinking it over.").types("y").
		shows("› y\n")
	release()
	// A key that was typed ahead answers nothing, even with an Enter after the prompt is up.
	w.shows("$ touch a", "Tab to answer").press("Enter").shows("Allow?", "so it was not sent").count(1,
		"Approval needed")
	if u.has("a") || len(u.inbox()) != 1 {
		t.Fatalf("a key that was typed ahead answered:\n%s", w.screen())
	}

	w.press("Tab").types("my draft").press("Tab").decides("n").shows("A note").types("half a note").shows("half a note")
	u.run("approve", string(u.inbox()[0].ID)).exits(0)
	w.shows("Allowed from elsewhere.", "$ touch b", "Tab to answer", "› my draft\n  half a note\n")

	// Nor does a key that was meant for one request answer the next.
	w.press("Tab").shows("$ touch b", "Allow?").types("y").shows("[y/k/a/n] y")
	u.run("deny", string(u.inbox()[0].ID)).exits(0)
	w.shows("Denied from elsewhere.", "$ touch c", "Tab to answer").press("Tab").decides("").
		shows("not one of the choices")
	w.press("C-d").shows("Not sent: my draft", "The turn goes on.", "[exit 0]")
	if u.has("c") {
		t.Error("the third command ran")
	}
}

func TestChatCarriesOnThroughKillsAndAStop(t *testing.T) {
	const restarted = "The daemon died. Restarted it"
	halfSaid, _ := stall("Line one.\nI see the")
	u := newUser(t, firstThen(halfSaid, byPrompt(map[string]script{
		"go": steps(saying("I see it now.", bash("echo ran >> log")), scripted.Say("All done.")),
	})))
	w := u.tmux(80, 16, "chat").shows("Ask for anything").sends("go").shows("I see the").types("a draft")
	u.killDaemon()
	w.shows("[cut off: ", restarted, "I see it now.", "Tab to answer").press("Tab").shows("Allow?")
	u.killDaemon()
	w.shows("Approval needed", restarted).decides("y").idle("All done.", "› a draft")
	w.count(1, "› go", "I see it now.", "Approval needed", "All done.").count(0, "Line one.", "I see the")

	u.run("stop").exits(0)
	w.shows("Disconnected: the daemon was stopped", "› a draft").press("Enter").idle("Connected again.",
		"Heard: a draft").count(1, "All done.")
	if got := u.Read("log"); got != "ran\n" {
		t.Errorf("the command's log has %q, want one run", got)
	}
}

func TestChatWaitsForARemoteDaemon(t *testing.T) {
	u := newUser(t, byPrompt(nil)).with("HOLDFAST_TOKEN=" + harness.Token)
	served := u.run("serve").notes("serving")
	address := u.daemon().URL
	w := u.with("HOLDFAST_URL="+address).tmux(80, 16, "chat").shows("Ask for anything").sends("one").idle("Heard: one")
	served.signal(os.Kill)
	harness.Await(t, served.exited, "the daemon to die")
	w.shows("Lost the connection").sends("two")
	u.run("serve", "--listen", strings.TrimPrefix(address, "http://"))
	w.idle("The daemon is back.", "Heard: two").count(1, "Lost the connection", "Heard: one", "› two")
}

func TestChatDetachesAndComesBack(t *testing.T) {
	working, release := held(saying("First line.\nSecond, unfinished", bash("touch ran")))
	u := newUser(t, byPrompt(map[string]script{"go": steps(working, scripted.Say("Finished."))}))
	w := u.tmux(80, 24, "chat").shows("Ask for anything").sends("hello").idle("Heard: hello").sends("go").
		shows("unfinished")
	id := w.thread()
	w.press("C-d").shows("The turn goes on. To come back: holdfast chat "+id, "[exit 0]")

	w = u.tmux(80, 24, "chat", id[4:8]).shows("› hello", "Heard: hello", "› go", "Second, unfinished", "Esc stops")
	release()
	w.shows("Allow?").count(1, "First line.", "Second, unfinished").press("C-d").shows("[exit 0]")

	w = u.tmux(80, 24, "chat", "--continue").shows("$ touch ran").decides("y").idle("Finished.").press("Up").
		shows("Finished.", "› go\n")
	w.press("C-c", "C-c", "C-c").shows("[exit 0]")
}

func TestChatForksUndoesAndRetries(t *testing.T) {
	u := newUser(t,
		byPrompt(map[string]script{"write": steps(scripted.Use("write", `{"path":"new.txt","content":"made\n"}`))}))
	w := u.tmux(100, 30, "chat", "--posture", "full_access").shows("Ask for anything").sends("one").idle("Heard: one")
	source := w.thread()
	w.sends("/fork").shows("To continue: holdfast chat "+source, "This is a fork").sends("write").
		idle("+made", "Results:")
	w.sends("/undo files").shows("Removed new.txt", "now your draft", "Heard: one", "› write\n")
	w.press("C-c").sends("/retry uno").idle("tries the last prompt again", "› uno", "Heard: uno")
	if last := u.Model.Requests()[len(u.Model.Requests())-1]; len(last.Messages) != 1 || u.has("new.txt") {
		t.Errorf("after the undo and the retry the model got %+v", last.Messages)
	}
	w.sends("/compact").idle("History compacted from 2 messages to 1.")
	u.run("rm", w.thread()).exits(0)
	w.shows("has been deleted").sends("/new").shows("This is a new thread.", "Ask for anything", "full_access").
		press("C-d").shows("[exit 0]")
	// The thread that was never used is gone.
	if threads := decode[[]thread.Thread](t, u.run("threads", "--json").exits(0).stdout.String()); len(threads) != 3 {
		t.Errorf("there are %d threads, want the first and two forks", len(threads))
	}
}

func TestChatRetriesUnderItsOwnBudgetOrTheDroppedTurns(t *testing.T) {
	u := newUser(t, func(*scripted.Request) scripted.Reply { return scripted.Use("glob", `{"pattern":"*"}`) })
	u.run("run", "--max-calls", "1", "loop").exits(1).notes("it has made 1 model call").never("1 model calls")
	retry := func(spent string, flags ...string) {
		w := u.tmux(120, 30, append([]string{"chat", "--continue"}, flags...)...).shows("The turn failed")
		w.sends("/retry").idle("tries the last prompt again", spent).press("C-d").shows("[exit 0]")
	}
	retry("it has made 1 model call")
	retry("it has made 2 model calls", "--max-calls", "2")
	if got := len(u.Model.Requests()); got != 4 {
		t.Errorf("the model was called %d times, want 1, 1 and 2", got)
	}
}

// hostile has a control of each kind. Its marks are what holdfast shows for it.
const (
	hostile      = "\x1b]0;owned\x07\x1b[2J\x1b[41m\u009b2J\u009d0;owned\u009c\x1bP+q\x1b\\\b\u202e\u2067\u200f"
	hostileMarks = `\u202e\u2067\u200f`
)

// ownSequences are all that holdfast writes to a terminal by itself.
var ownSequences = regexp.MustCompile(`\x1b\[(\?(7|25|2004|2026)[hl]|[0-9]+[AG]|J|(([0-49]|3[1-6]);?)+m)`)

func requireOnlyText(t *testing.T, where, raw string) {
	t.Helper()
	text := ownSequences.ReplaceAllString(raw, "")
	if i := strings.IndexFunc(text, func(r rune) bool {
		return unicode.Is(unicode.Bidi_Control, r) || unicode.IsControl(r) && !strings.ContainsRune("\r\n\t", r)
	}); i >= 0 {
		t.Errorf("%s lets a control through: %q", where, text[max(i-40, 0):min(i+40, len(text))])
	}
	if !strings.Contains(text, hostileMarks) {
		t.Errorf("%s never shows the hostile text:\n%s", where, text)
	}
}

func TestNoControlReachesTheTerminalFromAnyCommand(t *testing.T) {
	markdown := fmt.Sprintf("# %[1]s\n- `%[1]s` [%[1]s](%[1]s) &#27;\n```sh\n# %[1]s\n```\n| %[1]s |\n|-|\n| a |\n",
		hostile)
	write := scripted.Use("write", harness.JSON(map[string]string{"path": "a" + hostile, "content": hostile + "\n"}))
	write.Reasoning, write.Text = []string{hostile}, strings.Split(markdown, "")
	ask := scripted.Use("request_user_input", harness.JSON(thread.Form{Questions: []thread.Question{
		{ID: "q", Header: hostile, Question: hostile, Options: []thread.Option{{Label: hostile, Description: hostile},
			{Label: "b"}}},
	}}))
	u := newUser(t, steps(write, bash("cat a*; exit 3"), ask))
	u.Workspace = filepath.Join(u.Root, "in"+hostile)
	harness.Check(t, os.Mkdir(u.Workspace, 0o755))

	w := u.tmux(200, 50, "chat").shows("Ask for anything").pastes("/title " + hostile).press("Enter").shows("Title: ")
	w.pastes("go " + hostile).press("Enter").shows("Allow?")
	id, asked := w.thread(), string(u.inbox()[0].ID)
	check := func(code int, args ...string) {
		requireOnlyText(t, strings.Join(args, " "), u.colourTerminal(args...).exits(code).stdout.String())
	}
	check(0, "inbox")
	check(0, "inbox", asked)
	check(0, "__complete", "approve", "")
	w.decides("y").shows("$ cat a*").decides("y").shows("exit code 3", "Type a number").press("C-o").pastes(hostile).
		press("Enter", "Down")
	w.press("Enter").idle("Results:").sends("/undo files").shows("Removed a", "now your draft", "› go")
	requireOnlyText(t, "chat", w.raw.String())
	if title := w.do("display-message -p '#{pane_title}'"); strings.Contains(title, "owned") {
		t.Errorf("the terminal's title is %q", title)
	}

	for _, args := range [][]string{
		{"show", id, "--full"}, {"show", id, "--json"}, {"attach", id}, {"attach", id, "--json"},
		{"fork", id, "--undo", "1", "--restore-files"}, {"threads", "--json"}, {"__complete", "show", ""},
		{"export", id}, {"export", id, "--markdown"},
	} {
		check(0, args...)
	}
	check(2, "show", hostile)
	requireOnlyText(t, "threads", u.run("threads").exits(0).stdout.String())
	requireOnlyText(t, "rm", u.colourTerminal("rm", id).shows("[y/N]").types("\n").exits(1).stdout.String())
}

func TestChatRespectsNoColorAndRefusesAPipe(t *testing.T) {
	u := newUser(t, say(report))
	u.run("chat").exits(2).notes("needs a terminal", "holdfast run")
	w := u.with("NO_COLOR=1").tmux(60, 20, "chat").shows("Ask for anything").sends("go").idle("Still writing")
	if styled := regexp.MustCompile(`\x1b\[[0-9;]*m`).FindString(w.raw.String()); styled != "" {
		t.Errorf("the chat wrote %q", styled)
	}
}
