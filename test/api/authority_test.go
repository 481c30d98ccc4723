package api_test

import (
	"fmt"
	"net/http"
	"slices"
	"testing"

	"github.com/holdfast-runtime/holdfast/internal/testkit/harness"
	"github.com/holdfast-runtime/holdfast/thread"
)

func TestModesHaveAliasesAndKeepThePosture(t *testing.T) {
	once(t, func(_ *testing.T, r *rig) {
		id := r.NewThread(`{"permission_posture":"auto_review"}`)
		for given, mode := range map[string]string{
			"agent": "agent", "act": "agent", "  Auto\t": "agent", "1": "agent", "PLAN\n": "plan", "2": "plan",
			"Operate": "operate", "3": "operate",
		} {
			r.is(r.patch(id, fmt.Sprintf(`{"mode":%q}`, given)), http.StatusOK,
				`{"mode":%q,"permission_posture":"auto_review"}`, mode)
		}
		for _, yolo := range []string{" YOLO", "4"} {
			r.is(r.Post("/v1/threads", `{"mode":"`+yolo+`"}`), http.StatusCreated,
				`{"mode":"agent","permission_posture":"full_access","auto_approve":true}`)
		}
		r.unchangedBy(id, func() {
			for _, given := range []string{"please plan this", "yolo mode", "5", ""} {
				r.patch(id, `{"mode":"`+given+`"}`).Refused(http.StatusBadRequest, "mode")
				r.Post(turnsPath(id), `{"prompt":"hi","mode":"`+given+`"}`).Refused(http.StatusBadRequest, "mode")
			}
		})
		r.Events(id)
	})
}

func TestPlanModeOnlyReads(t *testing.T) {
	once(t, func(t *testing.T, r *rig) {
		r.site.Write("a.txt", "old")
		k := r.run(r.NewThread(`{"mode":"plan","auto_approve":true,"trust_mode":true}`), together(
			read("a.txt"), write("a.txt", "new"), use("edit", `{"path":"a.txt","old_text":"old","new_text":"new"}`),
			bash("echo new > a.txt")))
		k.told("old", "plan mode", "plan mode", "plan mode")
		equal(t, r.site.Read("a.txt"), "old")
		equal(t, k.last().Tools, []string{"bash", "glob", "grep", "read", "request_user_input", "spawn_agent", "todo",
			"wait", "wait_agents", "web_fetch"})
		contains(t, k.last().System, "plan mode")
	})
}

func TestOperateModeTellsOnlyWhoCanDelegate(t *testing.T) {
	once(t, func(t *testing.T, r *rig) {
		worker := r.task()
		turn, k := r.begin(`{"mode":"operate"}`, spawn(worker), write("a.txt", "x"))
		r.Allow(r.Approval(turn).ID)
		r.Ends(turn, thread.Completed)
		equal(t, r.site.Read("a.txt"), "x")
		contains(t, k.last().System, "delegate")
		// A child that was told the same would only pass its task on.
		lacks(t, worker.last().System, "delegate")
		lacks(t, r.run(r.NewThread(`{"mode":"operate","tools":["read"]}`)).last().System, "delegate")
	})
}

func TestPosturesHaveOneSpelling(t *testing.T) {
	once(t, func(_ *testing.T, r *rig) {
		for settings, posture := range map[string]string{
			`{}`: "ask", `{"auto_approve":false}`: "ask", `{"trust_mode":true}`: "ask",
			`{"auto_approve":true}`:                            "full_access",
			`{"permission_posture":"auto-review"}`:             "auto_review",
			`{"permission_posture":"auto_review"}`:             "auto_review",
			`{"permission_posture":"full-access"}`:             "full_access",
			`{"permission_posture":"ask","auto_approve":true}`: "ask",
		} {
			r.is(r.Post("/v1/threads", settings), http.StatusCreated, `{"permission_posture":%q,"auto_approve":%t}`,
				posture, posture == "full_access")
		}
		r.is(r.patch(r.NewThread(fullAccess), `{"auto_approve":false}`), http.StatusOK, `{"permission_posture":"ask"}`)
	})
}

func TestTurnOverridesItsThreadEitherWay(t *testing.T) {
	once(t, func(t *testing.T, r *rig) {
		strict, loose := r.NewThread(""), r.NewThread(fullAccess)
		r.Ends(r.startWith(strict, r.task(write("a.txt", "x")), `"auto_approve":true`), thread.Completed)
		equal(t, r.site.Read("a.txt"), "x")
		r.Approval(r.Start(strict, r.task(write("b.txt", "x")).prompt))
		r.shows(strict, `{"thread":{"permission_posture":"ask"},"turns":[{"permission_posture":"full_access"},`+
			`{"permission_posture":"ask"}]}`)

		r.Approval(r.startWith(loose, r.task(write("b.txt", "x")), `"permission_posture":"ask"`))
		r.shows(loose, `{"thread":{"permission_posture":"full_access"},"turns":[{"permission_posture":"ask"}]}`)
		equal(t, r.site.Read("b.txt"), "")
	})
}

func TestPostureChangeReachesTheRunningTurn(t *testing.T) {
	each(t, func(t *testing.T, r *rig) {
		first, second := r.gate(), r.gate()
		id := r.NewThread("")
		turn := r.startWith(id, r.task(first.holds(write("a.txt", "x")), second.holds(write("b.txt", "x"))),
			`"permission_posture":"ask"`)
		first.await()
		r.is(r.patch(id, fullAccess), http.StatusOK, `{}`)
		first.open()
		r.until(id, thread.ItemCompleted, `{"payload":{"item":{"kind":"file_change"}}}`)
		second.await()
		r.is(r.Get(harness.TurnPath(turn)), http.StatusOK, fullAccess)
		r.is(r.patch(id, `{"permission_posture":"ask"}`), http.StatusOK, `{}`)
		second.open()
		contains(t, r.Approval(turn).Description, "b.txt")
		equal(t, []string{r.site.Read("a.txt"), r.site.Read("b.txt")}, []string{"x", ""})
		r.Events(id)
	})
}

func TestAutoReviewNeverOpensAnApproval(t *testing.T) {
	once(t, func(t *testing.T, r *rig) {
		turn, k := r.begin(`{"permission_posture":"auto_review","trust_mode":true}`, together(
			write("safe.txt", "x"), bash("echo confined"),
			write(".git/hooks/pre-commit", "x"), write("../outside.txt", "x"), outside("echo free"),
		), use("request_user_input", colorQuestion))
		r.is(r.answer(r.question(turn), pickRed), http.StatusOK, `{}`)
		r.Ends(turn, thread.Completed)
		k.told("safe.txt", "confined\n", "auto_review denies", "auto_review denies", "auto_review denies", "Red")
		equal(t, []string{r.site.Read("safe.txt"), r.site.Read(".git/hooks/pre-commit"), r.site.Read("../outside.txt")},
			[]string{"x", "", ""})
		r.shows(turn.ThreadID, `{"thread":{"auto_approve":false}}`)
		log := r.log(turn.ThreadID)
		log.has("approval.required")
		log.has("approval.decided",
			slices.Repeat([]string{`{"decision":"deny","auto":true,"posture":"auto_review"}`}, 3)...)
	}, sandboxed)
}
