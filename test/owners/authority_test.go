package owners_test

import (
	"bufio"
	"fmt"
	"net"
	"net/http"
	"strconv"
	"strings"
	"testing"

	"github.com/holdfast-runtime/holdfast/internal/model/scripted"
	"github.com/holdfast-runtime/holdfast/internal/testkit/harness"
	"github.com/holdfast-runtime/holdfast/internal/testkit/must"
	"github.com/holdfast-runtime/holdfast/thread"
)

func TestStaffSeeNoThreadOfTheOperators(t *testing.T) {
	each(t, func(t *testing.T, r *rig) {
		alice, staff := r.user("alice"), r.as(deskSam)
		feed := staff.Open("/v1/events")
		turn := r.Start(r.NewThread(`{"title":"common SECRET"}`), `use write {"path":"a","content":"SECRET"}`)
		approve(staff, r.Approval(turn).ID, `{"decision":"allow","input":{"path":"b","content":""}}`).
			Refused(http.StatusNotFound, "not found")
		for _, path := range []string{"", "/events", "/diff", "/export", "/jobs"} {
			staff.Get(harness.ThreadPath(turn.ThreadID)+path).Refused(http.StatusNotFound, "not found")
		}
		id := alice.NewThread(`{"title":"common"}`)
		alice.Approval(alice.Start(id, `use refund {}`))
		for _, path := range []string{"/v1/threads", "/v1/threads/summary?search=common", "/v1/inbox",
			"/v1/usage?group_by=thread"} {
			has(t, staff.Get(path).Body, false, "SECRET", string(turn.ThreadID))
			has(t, staff.Get(path).Body, true, string(id))
		}
		equal(t, harness.As[thread.UsageReport](staff.Get("/v1/usage"), http.StatusOK).Totals.ModelCalls, 1)
		equal(t, feed.Until(thread.ThreadStarted).ThreadID, id)
	}, shop)
}

func TestAnOwnerCannotKeepWhatTheOperatorTakesBack(t *testing.T) {
	t.Parallel()
	r := newRig(t, shop)
	alice := r.user("alice")

	// Not by choosing it first.
	id := alice.NewThread(`{"mode":"plan","metadata":{"tier":1}}`)
	equal(t, patch(r.Client, id, `{"mode":"plan","metadata":{"tier":1}}`).Status, http.StatusOK)
	patch(alice, id, `{"mode":"agent"}`).Refused(http.StatusForbidden, "mode")
	patch(alice, id, `{"metadata":{"tier":9}}`).Refused(http.StatusForbidden, "metadata")

	// Not by a fork.
	const theirs = `{"owner":"alice","profile":"shop",`
	for _, more := range []string{`"permission_posture":"full_access"`, `"rules":[{"effect":"allow","tool":"refund"}]`,
		`"dynamic_tools":[{"name":"wire"}]`, `"network":true`, `"env":{"A":"b"}`, `"workspace":"."`} {
		id = r.NewThread(theirs + more + "}")
		alice.Post(harness.ThreadPath(id)+"/fork", "").Refused(http.StatusForbidden, strings.Split(more, `"`)[1])
	}
	id = r.NewThread(theirs + `"system_prompt":"Order 7.","tools":[],"rules":[{"effect":"deny","tool":"locate"}]}`)
	equal(t, alice.Post(harness.ThreadPath(id)+"/fork", "").Status, http.StatusCreated)
	for settings, want := range map[string]string{
		theirs + `"title":"a"}`: "", `{}`: "",
		theirs + `"permission_posture":"auto_review"}`: "operator thread.authority permission_posture",
		`{"trust_mode":true}`:                          "operator thread.authority trust_mode",
	} {
		fork := harness.As[thread.Thread](r.Post(harness.ThreadPath(r.NewThread(settings))+"/fork", ""), 201)
		equal(t, r.acts("?thread_id="+string(fork.ID)), want)
	}

	// Not by a turn that has a tool of the owner's.
	id = alice.NewThread("")
	first := alice.Start(id, `use locate {}`)
	_, result := pendingCall(r.Client, first)
	queued := harness.As[thread.Started](alice.Post(harness.ThreadPath(id)+"/turns",
		`{"prompt":"use locate {}","queue":true,"dynamic_tools":[{"name":"mine"}]}`), http.StatusCreated).Turn
	patch(r.Client, id, `{"dynamic_tools":[{"name":"locate","needs_approval":true}]}`)
	r.Post(result, done)
	alice.Ends(first, thread.Completed)
	equal(t, alice.Approval(queued).ToolName, "locate")
}

func TestAnOwnerIsNotToldOfTheOperatorsAccount(t *testing.T) {
	t.Parallel()
	site := harness.NewSite(t, func(request *scripted.Request) scripted.Reply {
		return scripted.Reply{Status: must.Get(strconv.Atoi(request.LastUser())), Body: `{"error":"WORDS"}`}
	})
	r := &rig{site.Serve(), t, site}
	alice := r.as(`{"owner":"alice"}`)
	for status, told := range map[string]bool{"401": false, "403": false, "404": false, "400": true} {
		turn := alice.Ends(alice.Start(alice.NewThread(""), status), thread.Failed)
		has(t, turn.Error, true, status)
		has(t, harness.JSON(alice.Events(turn.ThreadID)), told, "WORDS")
	}
	has(t, r.Ends(r.Start(r.NewThread(""), "401"), thread.Failed).Error, true, "WORDS")

	// Nor of the config, once it lacks a thread's provider.
	r.reconfigure("[providers.old]", `base_url = "`+site.Model.URL+`"`, `model = "m"`)
	id := r.NewThread(`{"owner":"alice","model_provider":"old"}`)
	r.reconfigure()
	refused := alice.Post(harness.ThreadPath(id)+"/turns", `{"prompt":"hi"}`)
	has(t, refused.Refused(http.StatusBadRequest, "log says why").Message, false, site.Root)
}

func TestNoOwnerIsGivenASecondThreadOfOneName(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.as(`{"owner":"alice"}`).NewThread(`{"id":"chat"}`)
	patch(r.Client, r.NewThread(`{"id":"chat"}`), `{"owner":"alice"}`).Refused(http.StatusConflict, "already has")
	equal(t, patch(r.Client, "chat", `{"owner":"bob"}`).Status, http.StatusOK)
}

func TestOneOwnersSlowUploadsHoldUpNoOther(t *testing.T) {
	t.Parallel()
	r := newRig(t, shop)
	token, start := r.mint(`{"owner":"alice"}`).Secret, strings.Repeat("a", 20<<10)
	for range 3 {
		conn := must.Get(net.Dial("tcp", strings.TrimPrefix(r.URL, "http://")))
		defer conn.Close()
		fmt.Fprintf(conn, "POST /v1/uploads HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer %s\r\n"+
			"Expect: 100-continue\r\nContent-Length: %d\r\n\r\n%s", token, thread.MaxBodyBytes, start)
		has(t, must.Get(bufio.NewReader(conn).ReadString('\n')), true, "100 Continue")
	}
	equal(t, r.user("bob").Post("/v1/uploads?name=a.txt", start).Status, http.StatusCreated)
}
