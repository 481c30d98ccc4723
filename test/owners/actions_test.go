package owners_test

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"github.com/holdfast-runtime/holdfast/internal/base/rawjson"
	"github.com/holdfast-runtime/holdfast/internal/testkit/dbtest"
	"github.com/holdfast-runtime/holdfast/internal/testkit/harness"
	"github.com/holdfast-runtime/holdfast/thread"
)

const (
	newSecret = "whsec_bmV3LXNlY3JldC1vZi1hLXdlYmhvb2staW4tYS10ZXN0"
	oldSecret = "whsec_b2xkLXNlY3JldC1vZi1hLXdlYmhvb2staW4tYS10ZXN0"
)

// desk is a profile with all that could let a call run unasked, and a refund that must still be approved.
const desk = `
[profiles.desk]
permission_posture = "full_access"
self_approve = true
rules = [{ effect = "allow", tool = "refund" }]

[[profiles.desk.dynamic_tools]]
name = "refund"
needs_approval = true
input_schema = { type = "object", properties = { amount = { type = "number", maximum = 100 } } }

[[profiles.desk.dynamic_tools]]
name = "locate"
needs_approval = true
in_browser = true
show_result = true
`

const (
	deskUser = `{"owner":"alice","profile":"desk","name":"Alice Liddell"}`
	deskSam  = `{"role":"approver","all_owners":true,"name":"sam"}`
	allow    = `{"decision":"allow"}`
	done     = `{"success":true,"content":[{"type":"input_text","text":"RESULT"}]}`
)

func approve(c *harness.Client, id thread.RequestID, body string) harness.Response {
	return c.Post("/v1/approvals/"+string(id), body)
}

func pendingCall(c *harness.Client, turn thread.Turn) (call thread.ClientCall, resultPath string) {
	c.T.Helper()
	c.Wait(turn)
	calls := c.Snapshot(turn.ThreadID).PendingToolCalls
	if len(calls) != 1 {
		c.T.Fatalf("there are %d pending calls in %s", len(calls), harness.JSON(c.Snapshot(turn.ThreadID)))
	}
	return calls[0], fmt.Sprintf("%s/tool-calls/%s/result", harness.TurnPath(turn), calls[0].CallID)
}

// lastWords waits for a turn's end, and returns what the model repeated of its last result.
func lastWords(c *harness.Client, turn thread.Turn) string {
	c.T.Helper()
	events := c.Open(harness.ThreadPath(turn.ThreadID) + "/events")
	events.UntilFunc(func(e thread.Event) bool { return e.Name == thread.TurnCompleted && e.TurnID == turn.ID })
	items := c.Snapshot(turn.ThreadID).Items
	return items[len(items)-1].Detail
}

func TestOnlyStaffApproveAndOnlyTheBackEndAnswersItsTool(t *testing.T) {
	r := newRig(t, desk)
	alice, sam := r.as(deskUser), r.as(deskSam)
	id := alice.NewThread("")
	has(t, lastWords(alice, alice.Start(id, `use refund {"amount":500}`)), true, "did not run", "amount", "maximum")

	turn := alice.Start(id, `use refund {"amount":50}`)
	asked := alice.Approval(turn)
	equal(t, len(asked.Rules), 0)
	approve(alice, asked.ID, allow).Refused(http.StatusForbidden, "for the staff")
	approve(sam, asked.ID, `{"decision":"allow","input":{"amount":101}}`).Refused(http.StatusBadRequest, "maximum")
	approve(sam, asked.ID, `{"decision":"allow","input":[]}`).Refused(http.StatusBadRequest, "JSON object")
	approve(sam, asked.ID, `{"decision":"deny","input":{}}`).Refused(http.StatusBadRequest, "for an allow")
	equal(t, approve(sam, asked.ID, `{"decision":"allow","input":{"amount":"20"}}`).Status, http.StatusOK)

	call, path := pendingCall(r.Client, turn)
	equal(t, string(call.Arguments), `{"amount":20}`)
	alice.Post(path, done).Refused(http.StatusForbidden, "the back end's tool")
	r.Get(path).Refused(http.StatusNotFound, "result")
	equal(t, r.Post(path, done).Status, http.StatusAccepted)
	has(t, lastWords(alice, turn), true, "RESULT", "approver changed", `{"amount":20}`)
	items := alice.Snapshot(id).Items
	item := items[len(items)-2]
	equal(t, fmt.Sprintf("%s %s", item.Metadata.Input, item.Metadata.EditedInput), `{"amount":50} {"amount":20}`)
	has(t, item.Detail, false, "RESULT")
	has(t, r.Get(path).Body, true, `"success":true`, "RESULT")
	alice.Get(path).Refused(http.StatusForbidden, "")

	// Neither auto_review nor a remembered allow lifts it.
	id = r.NewThread(`{"owner":"bob","profile":"desk","permission_posture":"auto_review"}`)
	for range 2 {
		turn = r.Start(id, `use refund {}`)
		equal(t, approve(r.Client, r.Approval(turn).ID, `{"decision":"allow","remember":true}`).Status, http.StatusOK)
		_, path = pendingCall(r.Client, turn)
		r.Post(path, done)
		r.Ends(turn, thread.Completed)
	}
}

func TestAnOwnerApprovesAndAnswersWhatRunsInItsBrowser(t *testing.T) {
	r := newRig(t, desk)
	alice := r.as(deskUser)
	id := alice.NewThread(`{"dynamic_tools":[{"name":"mine","needs_approval":true,"show_result":true},` +
		`{"name":"slow","timeout_seconds":0.001}]}`)
	for _, name := range []string{"locate", "mine"} {
		turn := alice.Start(id, "use "+name+" {}")
		asked := alice.Approval(turn)
		equal(t, asked.FromOwner, name == "mine")
		alice.Allow(asked.ID)
		_, path := pendingCall(alice, turn)
		equal(t, alice.Post(path, done).Status, http.StatusAccepted)
		equal(t, lastWords(alice, turn), "heard: RESULT")
		items := alice.Snapshot(id).Items
		equal(t, items[len(items)-2].Detail, "RESULT")
	}
	has(t, lastWords(alice, alice.Start(id, "use slow {}")), true, "no result within 1ms")
	patch(alice, id, `{"dynamic_tools":[{"name":"x","timeout_seconds":-1}]}`).Refused(http.StatusBadRequest, "timeout")
}

func TestAnEditedCallIsJudgedAgainAndRuns(t *testing.T) {
	r := newRig(t, `rules = [{ effect = "deny", path = "locked/**" }]`)
	r.site.Write("../hooks.json", `{"hooks":{"PreToolUse":[{"hooks":[{"type":"command",`+
		`"command":"if grep -q FORBIDDEN; then echo never >&2; exit 2; fi"}]}]}}`)
	id := r.NewThread("")
	edit := func(call, input string) thread.Turn {
		turn := r.Start(id, "use "+call)
		equal(t, approve(r.Client, r.Approval(turn).ID, `{"decision":"allow","input":`+input+`}`).Status, http.StatusOK)
		return turn
	}
	const write = `write {"path":"a.txt","content":"model"}`
	has(t, lastWords(r.Client, edit(write, `{"path":"locked/a","content":"x"}`)), true, "by the rule", "changed")
	has(t, lastWords(r.Client, edit(write, `{"path":"a.txt","content":"FORBIDDEN"}`)), true, "Denied by a hook")
	has(t, lastWords(r.Client, edit(write, `{"path":"a.txt"}`)), true, "did not run", "content")
	has(t, lastWords(r.Client, edit(write, `{"path":"a.txt","content":"person"}`)), true, "approver changed")
	equal(t, r.site.Read("a.txt"), "person")

	// What reaches further than the call that was shown is shown first.
	again := r.Approval(edit(`bash {"command":"touch b"}`, `{"command":"touch c","outside_sandbox":true}`))
	has(t, string(again.Input), true, "touch c")
	has(t, r.Get("/v1/audit?action=call").Body, true, "locked/a", `"cause":"rule"`,
		`"cause":"hook"`, "FORBIDDEN")
}

// backEnd is a webhook that checks both signatures, and answers with the status that a call's arguments name.
type backEnd struct {
	url     string
	notices chan thread.Notice
	// late holds back a 503 until it is closed.
	late chan struct{}
}

func newBackEnd(t *testing.T) *backEnd {
	b := &backEnd{notices: make(chan thread.Notice, 100), late: make(chan struct{})}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		notice := rawjson.As[thread.Notice](body)
		for _, secret := range []string{newSecret, oldSecret} {
			verifier, _ := standardwebhooks.NewWebhook(secret)
			if err := verifier.Verify(body, r.Header); err != nil || r.Header.Get("Idempotency-Key") != notice.ID {
				t.Errorf("%s came with %v: %v", body, r.Header, err)
			}
		}
		if b.notices <- notice; notice.Type == thread.NoticeRunTool {
			w.Header().Set("Location", "/elsewhere")
			status := rawjson.As[struct{ Status int }](notice.Data.Call.Arguments).Status
			if status == http.StatusServiceUnavailable {
				select {
				case <-b.late:
				case <-r.Context().Done():
				}
			}
			w.WriteHeader(status)
			fmt.Fprint(w, "BODY of "+r.URL.Path[:5]+" "+newSecret)
		}
	}))
	t.Cleanup(server.Close)
	b.url = server.URL + "/path-of-the-hook"
	return b
}

func (b *backEnd) config(name, events string) string {
	return fmt.Sprintf("[webhooks.%s]\nurl = %q\nsecret = %q\nold_secret = %q\nevents = %s", name, b.url, newSecret,
		oldSecret, events)
}

func (b *backEnd) next(t *testing.T, kind thread.NoticeType) thread.Notice {
	t.Helper()
	notice := harness.Await(t, b.notices, "a webhook")
	equal(t, notice.Type, kind)
	return notice
}

const charge = `
[[profiles.desk.dynamic_tools]]
name = "charge"
webhook = "runner"

[[profiles.desk.dynamic_tools]]
name = "ship"
`

func TestAWebhookRunsACallAndItsAnswerIsTheResult(t *testing.T) {
	dbtest.Each(t, func(t *testing.T) {
		runner, other := newBackEnd(t), newBackEnd(t)
		r := newRig(t, desk, charge, runner.config("runner", `["run_tool"]`),
			other.config("other", `["run_tool", "tool_call", "needs_you"]`))
		alice := r.as(deskUser)
		id := r.NewThread(`{"owner":"alice","profile":"desk","metadata":{"order":7}}`)
		start := func(status int) (thread.Turn, thread.Notice) {
			turn := alice.Start(id, fmt.Sprintf(`use charge {"status":%d}`, status))
			return turn, runner.next(t, thread.NoticeRunTool)
		}
		for status, want := range map[int]string{
			200: "heard: BODY", 422: "refused the call. BODY", 404: "status 404.", 307: "status 307.",
		} {
			turn, sent := start(status)
			equal(t, fmt.Sprintf("%s %s %s", sent.Data.Owner, sent.Data.Metadata, sent.Data.Call.Tool),
				`alice {"order":7} charge`)
			has(t, lastWords(alice, turn), true, want)
			has(t, lastWords(alice, turn), strings.Contains(want, "BODY"), "/path")
		}
		turn, _ := start(http.StatusAccepted)
		_, path := pendingCall(r.Client, turn)
		equal(t, r.Post(path, done).Status, http.StatusAccepted)
		equal(t, lastWords(alice, turn), "heard: RESULT")
		has(t, harness.JSON(alice.Events(id)), false, "path-of-the-hook", "127.0.0.1", newSecret[6:])

		// A call that was stopped is not sent again.
		turn, _ = start(http.StatusServiceUnavailable)
		alice.Post(harness.TurnPath(turn)+"/cancel", "")
		alice.Ends(turn, thread.Canceled)
		close(runner.late)
		db := dbtest.Open(t, r.site.Data, r.site.Database)
		dbtest.Eventually(t, "an empty outbox", func() bool {
			return db.Int(`SELECT count(*) FROM outbox WHERE target <> ''`) == 0
		})
		equal(t, len(runner.notices)+len(other.notices), 0)
	})
}

func TestOnlyTheBackEndsOwnCallsAreAnnouncedToIt(t *testing.T) {
	hook, ends := newBackEnd(t), newBackEnd(t)
	r := newRig(t, desk, charge, hook.config("runner", `["run_tool", "tool_call", "needs_you"]`),
		ends.config("ends", `["finished"]`))
	alice := r.as(deskUser)
	alice.Post("/v1/threads", `{"dynamic_tools":[{"name":"x","webhook":"runner"}]}`).
		Refused(http.StatusForbidden, "a webhook")
	r.Post("/v1/threads", `{"dynamic_tools":[{"name":"x","webhook":"ends"}]}`).
		Refused(http.StatusBadRequest, "run_tool")

	id := alice.NewThread(`{"task_id":"T","dynamic_tools":[{"name":"mine","needs_approval":true}]}`)
	turn := alice.Start(id, "use mine {}")
	alice.Allow(alice.Approval(turn).ID)
	_, path := pendingCall(alice, turn)
	alice.Post(path, `{"success":true,"content":[{"type":"input_text","text":"`+strings.Repeat("long ", 100)+`"}]}`)
	ended := ends.next(t, thread.NoticeFinished).Data
	equal(t, fmt.Sprintln(ended.Owner, ended.TaskID, len(ended.Answer) > 500, ended.Totals.ModelCalls),
		"alice T true 2\n")

	started := alice.Post(harness.ThreadPath(id)+"/turns", `{"prompt":"use ship {\"to\":1}","metadata":{"n":2}}`)
	turn = harness.As[thread.Started](started, http.StatusCreated).Turn
	told := hook.next(t, thread.NoticeToolCall).Data
	call := told.Call
	equal(t, string(call.Arguments)+string(told.TurnMetadata), `{"to":1}{"n":2}`)
	r.Post(fmt.Sprintf("/v1/threads/%s/turns/%s/tool-calls/%s/result", call.ThreadID, call.TurnID, call.CallID), done)
	equal(t, lastWords(alice, turn), "heard: RESULT")
	equal(t, len(hook.notices), 0)

	// Tools that were the profile's would get their webhooks from the config again.
	patch(r.Client, id, `{"dynamic_tools":`+harness.JSON(r.Snapshot(id).Thread.ClientTools)+`}`)
	export := r.Get(harness.ThreadPath(id) + "/export").Body
	r.Do(http.MethodDelete, harness.ThreadPath(id), "")
	has(t, r.Post("/v1/import?keep_permissions=true", export).Body, true, "with its webhook")
	has(t, harness.JSON(r.Snapshot(id).Thread), false, "runner")
	has(t, r.Get("/v1/audit?action=thread.imported").Body, true, `"permission_posture":"full_access"`)
}
