package owners_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/holdfast-runtime/holdfast/internal/app/daemon"
	"github.com/holdfast-runtime/holdfast/internal/base/lists"
	"github.com/holdfast-runtime/holdfast/internal/testkit/dbtest"
	"github.com/holdfast-runtime/holdfast/internal/testkit/harness"
	"github.com/holdfast-runtime/holdfast/thread"
)

// acts lists the audit log in brief, one entry to a line.
func (r *rig) acts(query string) string {
	r.t.Helper()
	entries := list[thread.AuditEntry](r.Client, "/v1/audit"+query)
	return strings.Join(lists.Map(entries, func(e thread.AuditEntry) string {
		return strings.Join(strings.Fields(fmt.Sprintln(e.Actor.Role, e.Actor.Name, e.Action, e.Cause, e.Tool,
			strings.Join(e.Changed, ","))), " ")
	}), "\n")
}

func TestTheAuditLogSaysWhoAllowedWhatAndOutlivesItsText(t *testing.T) {
	each(t, func(t *testing.T, r *rig) {
		r.Ends(r.Start(r.NewThread(`{"title":"plain","model":"other"}`), "an ordinary turn"), thread.Completed)
		equal(t, r.acts(""), "")

		alice, sam := r.as(deskUser), r.as(deskSam)
		id := alice.NewThread("")
		turn := alice.Start(id, `use refund {"amount":31.4159}`)
		approve(sam, alice.Approval(turn).ID, `{"decision":"deny","message":"PRIVATE"}`)
		alice.Ends(turn, thread.Completed)
		turn = alice.Start(id, `use refund {"amount":31.4159}`)
		approve(sam, alice.Approval(turn).ID, `{"decision":"allow","input":{"amount":27.1828}}`)
		_, path := pendingCall(r.Client, turn)
		r.Post(path, done)
		alice.Ends(turn, thread.Completed)
		turn = alice.Start(id, `use refund {}`)
		alice.Approval(turn)
		alice.Post(harness.TurnPath(turn)+"/cancel", "")
		alice.Ends(turn, thread.Canceled)
		patch(alice, id, `{"mode":"plan","title":"no authority"}`)
		const story = `approver sam approval.denied refund
approver sam approval.allowed refund
user Alice Liddell approval.denied turn_ended refund
user Alice Liddell thread.authority mode`
		equal(t, r.acts("?thread_id="+string(id)), story)
		has(t, r.Get("/v1/audit?owner=alice").Body, true, `"message":"PRIVATE"`, `"input":{"amount":31.4159}`,
			`"edited_input":{"amount":27.1828}`, `"settings":{"mode":"plan"}`)

		equal(t, alice.Do(http.MethodDelete, harness.ThreadPath(id), "").Status, http.StatusNoContent)
		equal(t, r.acts("?thread_id="+string(id)),
			strings.ReplaceAll(story, "Alice Liddell ", "")+"\nuser thread.deleted")
		has(t, r.Get("/v1/audit?action=approval").Body, true, `"erased":true`, `"edited":true`)
		dbtest.Eventually(t, "the erasure", func() bool {
			return len(dbtest.Traces(t, r.site.Data, r.site.Database, `"amount":27.1828`)) == 0
		})

		all := list[thread.AuditEntry](r.Client, "/v1/audit")
		equal(t, r.acts("?until=2020-01-01")+r.acts("?since=2999-01-01")+r.acts("?owner=bob"), "")
		for newest, second := range map[bool]int{false: 1, true: len(all) - 2} {
			link := r.Get(fmt.Sprint("/v1/audit?limit=1&newest=", newest)).Header.Get("Link")
			next := link[strings.Index(link, "?"):strings.Index(link, ">")]
			equal(t, list[thread.AuditEntry](r.Client, "/v1/audit"+next)[0].ID, all[second].ID)
		}
		r.Get("/v1/audit?action=approv").Refused(http.StatusBadRequest, "not one of")
	}, desk)
}

func TestEveryKindOfAuthorityIsAudited(t *testing.T) {
	r := newRig(t, `approval_timeout = "1ms"`, `budget = { max_model_calls = 5 }`)
	const write = `use write {"path":"../outside","content":""}`
	id := r.NewThread(`{"trust_mode":true}`)
	has(t, lastWords(r.Client, r.Start(id, write)), true, "Nobody approved")
	started := r.Post(harness.ThreadPath(id)+"/turns", harness.JSON(map[string]any{
		"prompt": write, "permission_posture": "auto_review", "budget": map[string]int{"max_model_calls": 6},
	}))
	r.Ends(harness.As[thread.Started](started, http.StatusCreated).Turn, thread.Completed)

	r.reconfigure()
	turn := r.Start(id, `use write {"path":"a","content":""}`)
	approve(r.Client, r.Approval(turn).ID, `{"decision":"allow","remember":true,"scope":"edits"}`)
	r.Ends(turn, thread.Completed)
	turn = r.Start(id, `use request_user_input {"questions":[{"id":"a","question":"?"}]}`)
	r.Wait(turn)
	r.Post(harness.TurnPath(turn)+"/wake", `{"budget":{"max_tokens":1000000}}`)

	made := r.Post("/v1/schedules", `{"prompt":"NIGHTLY","every":"24h","settings":{"env":{"A":"ENVIRONMENT"}}}`)
	has(t, r.Get("/v1/audit").Body, true, "NIGHTLY")
	has(t, r.Get("/v1/audit").Body, false, "ENVIRONMENT")
	r.Do(http.MethodDelete, "/v1/schedules/"+string(harness.As[thread.Schedule](made, http.StatusCreated).ID), "")

	r.site.Write(".claude/settings.json", `{"permissions":{"allow":["Bash(make)"]}}`)
	review := harness.As[thread.Trust](r.Get("/v1/trust/review?dir="+r.site.Workspace), http.StatusOK)
	r.Post("/v1/trust", harness.JSON(thread.TrustGrant{Dir: review.Dir, Digest: review.Digest}))
	r.Do(http.MethodDelete, "/v1/trust?dir="+r.site.Workspace, "")

	token := r.mint(`{"owner":"alice"}`)
	r.Do(http.MethodDelete, "/v1/tokens/"+string(token.ID), "")
	code := harness.As[thread.LoginLink](r.Post("/v1/login-links", ""), http.StatusCreated).Code
	r.Post("/v1/logins", harness.JSON(map[string]string{"code": code}))
	r.Do(http.MethodDelete, "/v1/logins", "")

	equal(t, r.acts(""), `operator thread.authority trust_mode
runtime approval.denied timeout write
operator turn.authority permission_posture
operator turn.budget
runtime approval.denied auto_review write
operator approval.allowed write
operator thread.authority remembered rules
operator turn.budget
operator schedule.saved
operator schedule.deleted
operator trust.granted
operator trust.revoked
operator token.minted
operator token.revoked
operator login.invited
operator login.created
operator login.revoked`)
	has(t, r.Get("/v1/audit").Body, false, "NIGHTLY", token.Secret, code)
}

func TestWhatCannotBeAuditedIsNotDone(t *testing.T) {
	each(t, func(t *testing.T, r *rig) {
		turn := r.Start(r.NewThread(`{"owner":"alice","profile":"desk"}`), "use refund {}")
		asked := r.Approval(turn)
		mend := dbtest.Open(t, r.site.Data, r.site.Database).FailInserts("audit", "true")
		for _, refused := range []harness.Response{approve(r.Client, asked.ID, allow), r.Post("/v1/tokens", deskUser)} {
			equal(t, refused.Status >= http.StatusInternalServerError, true)
		}
		mend()
		equal(t, r.Approval(turn).ID, asked.ID)
		equal(t, len(list[thread.Token](r.Client, "/v1/tokens")), 0)
	}, desk)
}

func TestOldAuditEntriesAreDropped(t *testing.T) {
	each(t, func(t *testing.T, r *rig) {
		r.mint(deskSam)
		later := func(days time.Duration) {
			r.Stop()
			r.Daemon = r.site.Serve(func(o *daemon.Options) {
				o.Now = func() time.Time { return time.Now().Add(days * 24 * time.Hour) }
			})
		}
		later(20)
		r.mint(`{"owner":"bob"}`)
		later(31)
		dbtest.Eventually(t, "the sweep", func() bool { return r.acts("") == "operator token.minted" })
		equal(t, r.acts("?owner=bob"), "operator token.minted")
	}, `audit_retention = "30d"`)
}
