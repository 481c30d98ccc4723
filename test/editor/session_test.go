package editor_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	acp "github.com/coder/acp-go-sdk"

	"github.com/holdfast-runtime/holdfast/internal/testkit/fakeagent"
	"github.com/holdfast-runtime/holdfast/internal/testkit/harness"
	"github.com/holdfast-runtime/holdfast/thread"
)

const (
	once   = acp.PermissionOptionKindAllowOnce
	always = acp.PermissionOptionKindAllowAlways
	reject = acp.PermissionOptionKindRejectOnce
)

// desk is a daemon, and editors on it.
type desk struct {
	*harness.Site
	api *harness.Client
}

func newDesk(t *testing.T) desk {
	site := harness.NewSite(t, obey)
	return desk{site, site.Serve().Client}
}

func (d desk) editor(t *testing.T) *editor { return openEditor(t, d.Site, d.api.URL) }

func (d desk) lastTurn(e *editor) thread.Turn {
	turns := d.api.Snapshot(e.thread()).Turns
	return turns[len(turns)-1]
}

func TestAnEditorSeesTheWorkAndALoadReplaysIt(t *testing.T) {
	t.Parallel()
	d := newDesk(t)
	d.Write("a.txt", "1\n2\n3\n4\n5\n6\nold")
	e := d.editor(t).begin()
	e.say("hello")
	e.say(`read {"path":"a.txt","offset":7}`)
	end := e.send(`edit {"path":"a.txt","old_text":"old","new_text":"new"}`)
	ask := e.asked()
	content, _ := ask.ToolCall.Content.Value()
	expect(t, describe(content, nil), `a.txt "4\n5\n6\nold" "4\n5\n6\nnew"`)
	ask.choose <- once
	e.finish(end)
	e.say(`write {"path":"b.txt","content":"b\n"}`, once)
	e.say(`bash {"command":"echo out; exit 3"}`, once)
	expect(t, e.screen(),
		"user: hello\nthought: Hmm.\nagent: You said: hello\n",
		"read completed: ", "  at $CWD/a.txt:7\n",
		"edit completed: ", `  at $CWD/a.txt:4`+"\n"+`  diff $CWD/a.txt "4\n5\n6\nold" "4\n5\n6\nnew"`,
		`  diff $CWD/b.txt null "b\n"`,
		"execute failed: ", "```\\nout\\n")

	later := d.editor(t)
	if loaded := later.load(e.id); loaded.Modes.CurrentModeId != "ask" {
		t.Errorf("the mode is %s", loaded.Modes.CurrentModeId)
	}
	later.shows(e.screen())
	later.say("from the other editor")
	e.await("user: from the other editor\nthought: Hmm.\nagent: You said: from the other editor\n")
}

func TestPermissions(t *testing.T) {
	t.Parallel()
	d := newDesk(t)
	const touch = `bash {"command":"printf ran"}`
	t.Run("reject, once and always", func(t *testing.T) {
		e := d.editor(t).begin()
		expect(t, e.say(`write {"path":"no","content":"x"}`, reject), "denied")
		expect(t, e.say(`bash {"command":"printf 1"}`, once), "1")
		expect(t, e.say(`bash {"command":"printf 2"}`, always), "2")
		expect(t, e.say(`bash {"command":"printf 3"}`), "3")
		expect(t, e.say(`bash {"command":"touch no"}`, reject), "denied")
		expect(t, e.say(`write {"path":"first","content":"x"}`, "allow_edits"), "first")
		expect(t, e.say(`write {"path":"second","content":"x"}`), "second")
		if d.Read("no") != "" {
			t.Error("the rejected write ran")
		}
	})
	t.Run("answered elsewhere", func(t *testing.T) {
		e := d.editor(t).begin()
		end := e.send(touch)
		ask := e.asked()
		expect(t, harness.JSON(ask.ToolCall), "Always allow adds", "allow printf  (with any arguments)")
		d.api.Allow(d.api.Approval(d.lastTurn(e)).ID)
		harness.Await(t, ask.withdrawn, "the request to be withdrawn")
		expect(t, e.finish(end), "ran")
	})
	t.Run("a child's", func(t *testing.T) {
		e := d.editor(t).begin()
		expect(t, e.say("spawn_agent "+harness.JSON(map[string]string{"prompt": touch}), once), "ran")
		expect(t, e.screen(), "think completed: Agent: bash", "execute completed: Child agent: ")
	})
	t.Run("dismissed, and asked again after a load", func(t *testing.T) {
		e := d.editor(t).begin()
		e.send(touch)
		e.asked().choose <- "none"
		e.quit()
		later := d.editor(t)
		later.load(e.id)
		later.asked().choose <- once
		later.await("agent: ran")
		if screen := later.screen(); strings.Count(screen, "execute") != 1 {
			t.Errorf("the call is not shown once:\n%s", screen)
		}
	})
}

func TestAnEditorDrivesAnExternalAgent(t *testing.T) {
	t.Parallel()
	site := harness.NewSite(t, nil, fakeagent.Config("fake"))
	d := desk{site, site.Serve().Client}
	e := d.editor(t)
	e.load(acp.SessionId(d.api.NewThread(`{"agent":"fake"}`)))
	e.say("ask ls | edit a.txt | say done", once, once)
	expect(t, e.screen(), "execute completed: ls", "edit completed: Edit a.txt", `-old\n+new`, "agent: done")
}

func TestModes(t *testing.T) {
	t.Parallel()
	d := newDesk(t)
	e := d.editor(t).begin()
	const write = `write {"path":"a","content":"x"}`
	e.setMode("plan")
	expect(t, e.say(write), "plan mode")
	e.setMode("full_access")
	if e.say(write); d.Read("a") != "x" {
		t.Error("nothing was written")
	}
	harness.As[thread.Thread](d.api.Do(http.MethodPatch, harness.ThreadPath(e.thread()),
		`{"permission_posture":"auto_review"}`), http.StatusOK)
	e.await("mode: auto_review")
	_, err := e.SetSessionMode(t.Context(), acp.SetSessionModeRequest{SessionId: e.id, ModeId: "wild"})
	expect(t, fmt.Sprint(err), "is not one of")
}

func TestEndings(t *testing.T) {
	t.Parallel()
	d := newDesk(t)
	t.Run("cancel", func(t *testing.T) {
		e := d.editor(t)
		for _, prompt := range []string{"hang", `bash {"command":"true"}`} {
			end := e.begin().send(prompt)
			if prompt == "hang" {
				e.await("Hanging")
			} else {
				e.asked()
			}
			harness.Check(t, e.Cancel(t.Context(), acp.CancelNotification{SessionId: e.id}))
			if reason, turn := end(), d.lastTurn(e); reason != "cancelled" || turn.Status != thread.Canceled {
				t.Errorf("%s ended with %s, and its turn is %s", prompt, reason, turn.Status)
			}
		}
		expect(t, e.say("next"), "You said: next")
	})
	t.Run("failure", func(t *testing.T) {
		e := d.editor(t).begin()
		expect(t, e.send("fail")(), "no such model", "model_error")
		later := d.editor(t)
		later.load(e.id)
		expect(t, later.screen(), "> The turn ended as failed", "no such model")
	})
	t.Run("an unfinished reply", func(t *testing.T) {
		for prompt, want := range map[string]string{"ramble": "max_tokens", "decline": "refusal"} {
			e := d.editor(t).begin()
			if got := e.send(prompt)(); got != want {
				t.Errorf("%s ended with %s", prompt, got)
			}
			expect(t, e.screen(), "> The turn ended as failed")
		}
	})
	t.Run("the budget's model calls", func(t *testing.T) {
		site := harness.NewSite(t, obey, "[budget]\nmax_model_calls = 1")
		e := desk{site, site.Serve().Client}.editor(t).begin()
		if got := e.send(`glob {"pattern":"*"}`)(); got != "max_turn_requests" {
			t.Errorf("the prompt ended with %s", got)
		}
	})
	t.Run("the editor leaves, and another stops the turn", func(t *testing.T) {
		e := d.editor(t).begin()
		e.send("hang")
		e.await("Hanging")
		e.quit()
		later := d.editor(t)
		later.load(e.id)
		later.shows("user: hang\nagent: Hanging\n")
		if turn := d.lastTurn(e); turn.Phase != thread.PhaseRunning {
			t.Fatalf("the turn is %s", turn.Phase)
		}
		harness.Check(t, later.Cancel(t.Context(), acp.CancelNotification{SessionId: e.id}))
		d.api.Ends(d.lastTurn(e), thread.Canceled)
	})
}

func TestQuestions(t *testing.T) {
	t.Parallel()
	d := newDesk(t)
	const questions = `request_user_input {"questions":[` +
		`{"id":"color","question":"Which color?","options":[{"label":"red"},{"label":"blue","description":"calm"}]},` +
		`{"id":"sizes","question":"Which sizes?","options":[{"label":"S"},{"label":"L"}],"multi_select":true},` +
		`{"id":"name","question":"What name?"}]}`
	const answered = "- color: blue\n- sizes: S; L\n- name: Ada"
	t.Run("typed", func(t *testing.T) {
		e := d.editor(t).begin()
		expect(t, e.say(questions), "Which color?\n1. red\n2. blue: calm", "one a line")
		expect(t, e.say("green\nAda"), "3 questions, and it has 2 lines")
		expect(t, e.say("2\nS, L\nAda"), answered)
		e.say(questions)
		if reason := e.send("cancel")(); reason != "cancelled" {
			t.Errorf("the prompt ended with %s", reason)
		}
	})
	t.Run("in a form", func(t *testing.T) {
		e := d.editor(t)
		e.initialize(
			acp.ClientCapabilities{Elicitation: &acp.ElicitationCapabilities{Form: &acp.ElicitationFormCapabilities{}}})
		var forms int
		e.answers = func(form *acp.CreateElicitationForm) acp.CreateElicitationResponse {
			if forms++; forms > 1 {
				return acp.CreateElicitationResponse{Decline: &acp.CreateElicitationDecline{}}
			}
			expect(t, harness.JSON(form), `"const":"blue"`, `"type":"array"`, "What name?", string(e.id))
			content := map[string]acp.ElicitationContentValue{
				"color": acp.NewElicitationContentValueString("blue"),
				"name":  acp.NewElicitationContentValueString("Ada"),
				"sizes": acp.NewElicitationContentValueStringArray("S", "L"),
			}
			return acp.CreateElicitationResponse{Accept: &acp.CreateElicitationAccept{Content: content}}
		}
		expect(t, e.begin().say(questions), answered)
		expect(t, e.say(questions), "as the next message")
		expect(t, e.say("blue\n1 2\nAda"), answered)
	})
}

func TestSessionsAreListedResumedAndDeleted(t *testing.T) {
	t.Parallel()
	d := newDesk(t)
	d.editor(t).begin()
	e := d.editor(t).begin()
	e.say("a task")
	list := func(cwd string) []acp.SessionInfo {
		listed, err := e.ListSessions(t.Context(), acp.ListSessionsRequest{Cwd: &cwd})
		harness.Check(t, err)
		return listed.Sessions
	}
	if got := list(d.Workspace); len(got) != 1 || got[0].SessionId != e.id || *got[0].Title != "a task" ||
		len(list(d.Root)) != 0 {
		t.Errorf("the sessions are %s", harness.JSON(got))
	}
	later := d.editor(t)
	later.id = e.id
	_, err := later.ResumeSession(t.Context(), acp.ResumeSessionRequest{SessionId: e.id, Cwd: d.Workspace})
	harness.Check(t, err)
	later.say("more")
	later.shows("user: more\nthought: Hmm.\nagent: You said: more\n")

	_, err = e.DeleteSession(t.Context(), acp.DeleteSessionRequest{SessionId: e.id})
	harness.Check(t, err)
	expect(t, e.send("gone")(), "is not open")
	expect(t, later.send("gone")(), "-32002")
	_, err = e.LoadSession(t.Context(),
		acp.LoadSessionRequest{SessionId: e.id, Cwd: d.Workspace, McpServers: []acp.McpServer{}})
	expect(t, fmt.Sprint(err), "-32002")
	_, err = e.NewSession(t.Context(), acp.NewSessionRequest{Cwd: "here", McpServers: []acp.McpServer{}})
	expect(t, fmt.Sprint(err), "not an absolute path")
}
