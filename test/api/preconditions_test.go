package api_test

import (
	"fmt"
	"net/http"
	"testing"

	"github.com/holdfast-runtime/holdfast/internal/testkit/harness"
	"github.com/holdfast-runtime/holdfast/thread"
)

func TestACallIsRefusedIfWhatItsCallerSawHasChanged(t *testing.T) {
	each(t, func(t *testing.T, r *rig) {
		id := r.NewThread(`{"permission_posture":"full_access","rules":[{"effect":"deny","command":"rm"}]}`)
		path := harness.ThreadPath(id)
		seen := func() string {
			return fmt.Sprintf(`"expect":{"latest_turn_id":%q}`, r.Snapshot(id).Thread.LatestTurnID)
		}
		empty := seen()
		r.run(id, say("one"))
		old := seen()
		first := r.Post(path+"/undo", "{"+old+"}", "Idempotency-Key", "undo")
		r.run(id, write("a.txt", "two"))

		for _, stale := range []harness.Response{
			r.Post(path+"/undo", `{"restore_files":true,`+old+"}"), r.Post(path+"/retry", "{"+old+"}"),
			r.Post(path+"/fork", "{"+old+"}"), r.Post(path+"/compact", "{"+old+"}"),
			r.Do(http.MethodDelete, path, "{"+old+"}"), r.Do(http.MethodDelete, path, "{"+empty+"}"),
			r.patch(id, `{"rules":[],"expect":{"rules":[]}}`),
			r.patch(id, `{"granted":{},"expect":{"granted":{"env":["A"]}}}`),
			r.patch(id, `{"mode":"operate","expect":{"mode":"plan"}}`),
			r.patch(id, `{"title":"x","expect":{"permission_posture":"ask"}}`),
			r.patch(id, `{"title":"x","expect":{"status":"failed"}}`),
		} {
			equal(t, stale.Refused(http.StatusConflict, "changed").Code, thread.CodePreconditionFailed)
		}
		equal(t, r.site.Read("a.txt"), "two")
		equal(t, len(harness.As[[]thread.Thread](r.Get("/v1/threads"), http.StatusOK)), 2)
		equal(t, r.Post(path+"/undo", "{"+old+"}", "Idempotency-Key", "undo").Body, first.Body)

		// What would not be checked is refused.
		r.patch(id, `{"expect":{"colour":"x"}}`).Refused(http.StatusBadRequest, "expect.colour")
		r.Post(turnsPath(id), `{"prompt":"x",`+old+"}").Refused(http.StatusBadRequest, "does nothing on this route")

		r.is(r.patch(id, `{"rules":[],"expect":{"rules":[{"effect":"deny","command":"rm"}],"granted":{},
			"mode":"agent","status":"completed"}}`), http.StatusOK, `{}`)
		equal(t, r.Do(http.MethodDelete, path, "{"+seen()+"}").Status, http.StatusNoContent)
	})
}

func TestAStopGivesQueuedPromptsBackAndALateWithdrawalStopsNothing(t *testing.T) {
	each(t, func(t *testing.T, r *rig) {
		const whileQueued = `{"expect":{"status":"queued"}}`
		running, _ := r.begin("", forever(say("working")))
		queue := func(prompt, more string) thread.Turn {
			body := fmt.Sprintf(`{"queue":true,"prompt":%q%s}`, prompt, more)
			return harness.As[thread.Started](r.Post(turnsPath(running.ThreadID), body), http.StatusCreated).Turn
		}
		one := queue("one\nwhole", `,"files":[{"name":"a.txt","data":"aGk="}]`)
		two, three := queue("two", ""), queue("three", "")

		r.control(running, "cancel", whileQueued).Refused(http.StatusConflict, "in_progress")
		taken := harness.As[thread.Stopped](r.control(one, "cancel", whileQueued), http.StatusOK)
		back := taken.Withdrawn[0]
		equal(t, []any{taken.Status, back.Prompt, back.Files[0].Name}, []any{thread.Canceled, "one\nwhole", "a.txt"})
		r.control(one, "cancel", whileQueued).Refused(http.StatusConflict, "canceled")

		stop := func() []thread.Withdrawn {
			answer := r.Post(harness.TurnPath(running)+"/interrupt", `{"withdraw_queued":true}`, "Idempotency-Key", "k")
			return harness.As[thread.Stopped](answer, http.StatusOK).Withdrawn
		}
		want := []thread.Withdrawn{{TurnID: two.ID, Prompt: "two"}, {TurnID: three.ID, Prompt: "three"}}
		equal(t, stop(), want)
		r.Ends(running, thread.Interrupted)
		equal(t, stop(), want)
		equal(t, r.Ends(two, thread.Canceled).StartedAt.IsZero(), true)
		r.Ends(queue(r.task(say("ok")).prompt, fmt.Sprintf(`,"files":[{"id":%q}]`, back.Files[0].ID)), thread.Completed)
	})
}

func TestRetryDoesNotRunOnFilesThatItCannotRestore(t *testing.T) {
	once(t, func(t *testing.T, r *rig) {
		id := r.NewThread(fullAccess)
		r.run(id, together(write("a.txt", "agent's"), write("b.txt", "agent's")))
		r.site.Write("b.txt", "mine")
		path, again := harness.ThreadPath(id)+"/retry", `"restore_files":true,"prompt":"`+r.task(say("ok")).prompt+`"`
		refusal := r.Post(path, "{"+again+"}").Refused(http.StatusConflict, "b.txt (it was changed by someone else)")
		equal(t, []any{refusal.Code, r.site.Read("a.txt")}, []any{thread.CodeNotRestored, "agent's"})

		retried := harness.As[thread.Retried](r.Post(path, `{"allow_unrestored":true,`+again+"}"), http.StatusCreated)
		equal(t, outcomes(retried.Files),
			map[string]string{"a.txt": "removed ", "b.txt": "conflict it was changed by someone else"})
		r.Ends(retried.Turn, thread.Completed)
	})
}

func TestInboxListsTheKindsThatAreAskedFor(t *testing.T) {
	each(t, func(t *testing.T, r *rig) {
		for range 2 {
			call, _ := r.begin(`{"dynamic_tools":[{"name":"look","description":"x","input_schema":{"type":"object"}}]}`,
				use("look", `{}`))
			r.Wait(call)
		}
		asking, _ := r.begin("", write("a.txt", "a"))
		approval := r.Approval(asking)
		listed := harness.As[[]thread.InboxEntry](r.Get("/v1/inbox?limit=1&kind=approval,limit"), http.StatusOK)
		equal(t, []any{len(listed), listed[0].ID}, []any{1, approval.ID})
		equal(t, len(harness.As[[]thread.InboxEntry](r.Get("/v1/inbox?kind=tool_call"), http.StatusOK)), 2)
		r.Get("/v1/inbox?kind=approvals").Refused(http.StatusBadRequest, "approvals")
	})
}
