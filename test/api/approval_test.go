package api_test

import (
	"fmt"
	"net/http"
	"sync/atomic"
	"testing"
	"time"

	"github.com/holdfast-runtime/holdfast/internal/app/daemon"
	"github.com/holdfast-runtime/holdfast/internal/testkit/dbtest"
	"github.com/holdfast-runtime/holdfast/internal/testkit/harness"
	"github.com/holdfast-runtime/holdfast/thread"
)

func TestApprovalShowsTheCallAndObeysTheDecision(t *testing.T) {
	each(t, func(t *testing.T, r *rig) {
		turn, k := r.begin(`{"trust_mode":true}`, together(say("I will add a note."), write("note.txt", "hello\n")),
			bash("rm note.txt"))
		id, first := turn.ThreadID, r.Approval(turn)
		pending := fmt.Sprintf(`{"id":%q,"thread_id":%q,"turn_id":%q,"tool_name":"write","description":"~note.txt",
			"intent_summary":"I will add a note.","input":{"path":"note.txt","content":"hello\n"},"diff":"~+hello"}`,
			first.ID, id, turn.ID)
		r.shows(id, `{"pending_approvals":[%s]}`, pending)
		equal(t, r.site.Read("note.txt"), "")
		r.unchangedBy(id, func() {
			r.is(r.decide("req_unknown", `{"decision":"allow"}`), http.StatusNotFound, `{"error":{"code":"not_found"}}`)
			r.decide(thread.RequestID(r.Snapshot(id).Items[2].Metadata.ToolUseID), `{"decision":"allow"}`).
				Refused(http.StatusNotFound, "not found")
			r.decide(first.ID, "").Refused(http.StatusBadRequest, "decision")
			r.decide(first.ID, `{"decision":"maybe"}`).Refused(http.StatusBadRequest, `"maybe"`)
			r.decide(first.ID, `{"decision":"allow","remember":true,"scope":"world"}`).
				Refused(http.StatusBadRequest, "scope")
		})
		r.is(r.decide(first.ID, `{"decision":"allow"}`), http.StatusOK,
			`{"ok":true,"approval_id":%q,"decision":"allow","delivered":true}`, first.ID)
		r.is(r.decide(r.Approval(turn).ID, `{"decision":"deny","message":"Keep it, please.","remember":true}`),
			http.StatusOK, `{"decision":"deny"}`)
		r.Ends(turn, thread.Completed)

		k.told("note.txt", "Keep it, please.")
		equal(t, r.site.Read("note.txt"), "hello\n")
		r.shows(id, `{"thread":{"permission_posture":"ask"},"items":[{},{},{"kind":"file_change","status":"completed",
			"metadata":{"diff":"~+hello"}},{"kind":"command_execution","status":"failed"},{}]}`)
		log := r.log(id)
		log.has("approval.required", pending,
			`{"approval_id":"*","tool_name":"bash","input":{"command":"rm note.txt"}}`)
		log.has("approval.decided", fmt.Sprintf(`{"approval_id":%q,"decision":"allow","remember":false}`, first.ID),
			`{"decision":"deny","remember":false}`)
	})
}

func TestApprovalCoversOnlyTheChangeThatItShowed(t *testing.T) {
	once(t, func(t *testing.T, r *rig) {
		r.site.Write("a.txt", "old\n")
		turn, _ := r.begin("", edit("a.txt", "old", "new"))
		stale := r.Approval(turn)
		r.site.Write("a.txt", "a person's old work\n")
		r.Allow(stale.ID)
		contains(t, r.Approval(turn).Diff, "-a person's old work")
		equal(t, r.site.Read("a.txt"), "a person's old work\n")
	})
}

func TestReadUnderAnAskRuleWaits(t *testing.T) {
	once(t, func(_ *testing.T, r *rig) {
		r.site.Write("open.txt", "open text")
		r.site.Write("held.txt", "held text")
		turn, k := r.begin(`{"auto_approve":true,"rules":[{"effect":"ask","path":"held.txt"}]}`,
			together(read("open.txt"), read("held.txt"), read("open.txt"), read("held.txt")))
		r.Allow(r.Approval(turn).ID)
		r.is(r.decide(r.Approval(turn).ID, `{"decision":"deny"}`), http.StatusOK, `{}`)
		r.Ends(turn, thread.Completed)
		k.told("open text", "held text", "open text", "denied")
		r.Events(turn.ThreadID)
	})
}

func TestRememberedAllowGrantsTheTreeFullAccess(t *testing.T) {
	each(t, func(t *testing.T, r *rig) {
		id, sub := r.NewThread(""), r.task(write("a.txt", "x"), write("b.txt", "x"))
		turn := r.startWith(id, r.task(spawn(sub), write("c.txt", "x"), spawn(r.task(write("d.txt", "x")))),
			`"permission_posture":"ask"`)
		r.is(r.decide(r.Approval(turn).ID, `{"decision":"allow","remember":true}`), http.StatusOK, `{}`)
		r.Ends(turn, thread.Completed)
		equal(t, r.site.Read("b.txt")+r.site.Read("c.txt")+r.site.Read("d.txt"), "xxx")
		for _, th := range []thread.ID{id, r.child(turn, sub).ThreadID} {
			r.shows(th, `{"thread":{"permission_posture":"full_access","auto_approve":true},"turns":[%s]}`, fullAccess)
			r.log(th).has("approval.decided", `{"remember":true}`)
		}
	})
}

func TestRememberedCallCoversOnlyItsLike(t *testing.T) {
	once(t, func(t *testing.T, r *rig) {
		const remember, deny = `{"decision":"allow","remember":true,"scope":"call"}`, `{"decision":"deny"}`
		turn, _ := r.begin("", spawn(r.task(write("a.txt", "1"), bash("git branch topic"))), read("a.txt"), together(
			write("a.txt", "2"), write("b.txt", "1"), use("edit", `{"path":"a.txt","old_text":"2","new_text":"3"}`),
			bash("git branch topic"), bash("git branch -D main"), bash("git branch topic; touch b.txt")))
		var offered []thread.Rule
		for _, step := range [][2]string{
			{`"a.txt"`, remember}, {"topic", remember}, {`"b.txt"`, deny}, {"old_text", deny}, {"-D", deny},
			{"touch", deny},
		} {
			approval := r.Approval(turn)
			contains(t, string(approval.Input), step[0])
			if step[1] == remember {
				offered = append(offered, approval.Rules...)
			}
			r.is(r.decide(approval.ID, step[1]), http.StatusOK, `{}`)
		}
		r.Ends(turn, thread.Completed)
		equal(t, []string{r.site.Read("a.txt"), r.site.Read("b.txt")}, []string{"2", ""})
		r.shows(turn.ThreadID, `{"thread":{"permission_posture":"ask","rules":[{"tool":"write"},{"effect":"allow",`+
			`"command":"git branch topic $"}]}}`)
		equal(t, r.Snapshot(turn.ThreadID).Thread.Rules, offered)
		r.Events(turn.ThreadID)
	})
}

// clock is the real time and as much more as a test has skipped.
type clock struct{ skipped atomic.Int64 }

func (c *clock) install(o *daemon.Options) {
	o.Now = func() time.Time { return time.Now().Add(time.Duration(c.skipped.Load())) }
}

func TestApprovalIsDeniedAtItsDeadline(t *testing.T) {
	dbtest.Each(t, func(t *testing.T) {
		var now clock
		r := newRig(t, `approval_timeout = "1h"`).serve(now.install)
		turn, k := r.begin("", write("late.txt", "x"))
		id, approval := turn.ThreadID, r.Approval(turn)
		equal(t, approval.Deadline.Sub(approval.CreatedAt), time.Hour)
		now.skipped.Store(int64(time.Hour))
		r.serve(now.install).until(id, thread.TurnCompleted, `{"payload":{"turn":{"status":"completed"}}}`)
		k.told("Nobody approved this call within 1h")
		r.is(r.decide(approval.ID, `{"decision":"allow"}`), http.StatusNotFound,
			`{"error":{"code":"already_settled","decision":"deny"}}`)
		log, ending := r.log(id),
			fmt.Sprintf(`{"approval_id":%q,"decision":"deny","timeout":true,"timeout_secs":3600}`, approval.ID)
		log.has("approval.timeout", ending)
		log.has("approval.decided", ending)
		log.ordered("approval.timeout", "approval.decided")

		turn = r.Start(id, r.task(write("prompt.txt", "x")).prompt)
		r.Allow(r.Approval(turn).ID)
		r.Ends(turn, thread.Completed)
		equal(t, []string{r.site.Read("late.txt"), r.site.Read("prompt.txt")}, []string{"", "x"})
	})
}

func TestOneOfCompetingAnswersApplies(t *testing.T) {
	each(t, func(t *testing.T, r *rig) {
		for round := range 4 {
			name, model := fmt.Sprint(round, ".txt"), r.gate()
			turn, _ := r.begin("", write(name, "allow"), model.holds(say("Noted.")))
			approval := r.Approval(turn)
			allow := func() harness.Response { return r.decide(approval.ID, `{"decision":"allow"}`) }
			deny := func() harness.Response { return r.decide(approval.ID, `{"decision":"deny"}`) }
			var winners, learned []thread.Decision
			for _, answer := range race([]func() harness.Response{allow, deny, allow, deny, allow, deny,
				allow}[round%2:][:6]...) {
				if answer.Status == http.StatusOK {
					winners = append(winners, harness.As[thread.ApprovalReceipt](answer, http.StatusOK).Decision)
				} else {
					learned = append(learned, answer.Refused(http.StatusNotFound, "already settled").Decision)
				}
			}
			equal(t, len(winners), 1)
			won := winners[0]
			equal(t, learned, []thread.Decision{won, won, won, won, won})
			r.shows(turn.ThreadID, `{"pending_approvals":[]}`)
			r.is(r.Get("/v1/inbox"), http.StatusOK, `[]`)
			model.await()
			go model.open()
			r.Ends(turn, thread.Completed)
			equal(t, r.site.Read(name) != "", won == thread.Allow)
			r.log(turn.ThreadID).has("approval.decided", fmt.Sprintf(`{"decision":%q}`, won))
			r.is(r.Get("/v1/operations?thread_id="+string(turn.ThreadID)), http.StatusOK,
				`[{"request_id":%q}]`, approval.ID)
		}
	})
}
