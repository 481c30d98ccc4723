package api_test

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/holdfast-runtime/holdfast/internal/testkit/dbtest"
	"github.com/holdfast-runtime/holdfast/internal/testkit/harness"
	"github.com/holdfast-runtime/holdfast/thread"
)

func (r *rig) fork(id thread.ID) thread.ID {
	r.t.Helper()
	return harness.As[thread.Thread](r.Post(harness.ThreadPath(id)+"/fork", ""), http.StatusCreated).ID
}

func (r *rig) undo(id thread.ID, body string) thread.Undone {
	r.t.Helper()
	return harness.As[thread.Undone](r.Post(harness.ThreadPath(id)+"/undo", body), http.StatusCreated)
}

func (r *rig) remove(id thread.ID) {
	r.t.Helper()
	equal(r.t, r.Do(http.MethodDelete, harness.ThreadPath(id), "").Status, http.StatusNoContent)
}

func (r *rig) talk(id thread.ID, prompts ...string) {
	r.t.Helper()
	for _, prompt := range prompts {
		r.Ends(r.Start(id, prompt), thread.Completed)
	}
}

func promptsIn(snapshot thread.Snapshot) (prompts []string) {
	for _, item := range snapshot.Items {
		if item.Kind == thread.KindUserMessage {
			prompts = append(prompts, item.Detail)
		}
	}
	return prompts
}

// remembers requires that clients and the model see just these prompts in a thread.
// It asks the model on a fork, so the thread stays as it is.
func (r *rig) remembers(id thread.ID, prompts ...string) {
	r.t.Helper()
	equal(r.t, promptsIn(r.Snapshot(id)), prompts)
	probe := r.fork(id)
	var heard []string
	k := r.run(probe)
	for _, message := range k.last().Messages {
		if message.Role == "user" {
			heard = append(heard, message.Said())
		}
	}
	equal(r.t, heard, append(slices.Clone(prompts), k.prompt))
	r.remove(probe)
}

func TestForkSharesItsHistoryAndNeverChangesItsSource(t *testing.T) {
	each(t, func(t *testing.T, r *rig) {
		source := r.NewThread(`{"title":"T","system_prompt":"Be brief.","archived":true}`)
		r.site.Write("a.txt", "alpha")
		first := r.run(source, read("a.txt"), say("read it")).prompt
		r.talk(source, "two")
		db := dbtest.Open(t, r.site.Data, r.site.Database)
		const rows = `SELECT (SELECT count(*) FROM turns) + (SELECT count(*) FROM items) + (SELECT count(*) FROM ` +
			`transcript)`
		before, stored := r.Snapshot(source), db.Int(rows)

		var fork thread.ID
		r.unchangedBy(source, func() {
			fork = r.fork(source)
			equal(t, db.Int(rows), stored)
			r.shows(fork, `{"latest_seq":1,"thread":{"forked_from":%q,"title":"T","archived":false,`+
				`"latest_turn_id":%q},"turns":[{"thread_id":%[3]q},{"thread_id":%[3]q}]}`,
				source, before.Thread.LatestTurnID, fork)
			equal(t, r.Snapshot(fork).Items, before.Items)
			r.until(fork, thread.ThreadForked,
				fmt.Sprintf(`{"seq":1,"payload":{"source_thread_id":%q,"thread":{"id":%q}}}`, source, fork))
			contains(t, r.run(fork).last().Messages[2].Content, "alpha")
		})
		r.talk(source, "only the source")
		r.remembers(source, first, "two", "only the source")
		r.remembers(fork, first, "two", "task-2")

		shared := r.Snapshot(fork).Turns
		r.is(r.Get(harness.TurnPath(shared[0])), http.StatusOK, `{"thread_id":%q,"status":"completed"}`, fork)
		later := r.Snapshot(source).Turns[2]
		later.ThreadID = fork
		r.Get(harness.TurnPath(later)).Refused(http.StatusNotFound, "not found")
		for query, want := range map[string][]string{
			"turns=2": {"two", "task-2"}, "turns=1&before=" + string(shared[2].ID): {"two"},
			"before=" + string(shared[1].ID): {first},
		} {
			equal(t, promptsIn(harness.As[thread.Snapshot](r.Get(harness.ThreadPath(fork)+"?"+query), http.StatusOK)),
				want)
		}
	})
}

func TestForkOfABusyThreadHasItsFinishedTurns(t *testing.T) {
	each(t, func(t *testing.T, r *rig) {
		id := r.NewThread("")
		r.talk(id, "one")
		k := r.task(write("a.txt", "a"))
		turn := r.Start(id, k.prompt)
		approval := r.Approval(turn)
		r.parked(turn)
		r.stop(r.startWith(id, r.task(), `"queue":true`), "cancel")
		r.startWith(id, r.task(), `"queue":true`)
		r.unchangedBy(id, func() {
			fork := r.fork(id)
			r.shows(fork, `{"turns":[{"status":"completed"}],"pending_approvals":[]}`)
			r.remembers(fork, "one")
			undone := r.undo(id, "")
			equal(t, undone.OriginalUserText, k.prompt)
			r.remembers(undone.Thread.ID, "one")
			r.Post(harness.ThreadPath(id)+"/undo", `{"restore_files":true}`).Refused(http.StatusConflict,
				"cancel it first")
		})
		r.Allow(approval.ID)
		r.Ends(turn, thread.Completed)
	})
}

func TestUndoDropsPromptsAndRetryRunsTheEarliestAgain(t *testing.T) {
	each(t, func(t *testing.T, r *rig) {
		id := r.NewThread("")
		path := harness.ThreadPath(id)
		r.Post(path+"/undo", "").Refused(http.StatusBadRequest, "no prompt")
		r.talk(id, "one", "two")
		r.Ends(compact(r.Client, id, ""), thread.Completed)
		long := strings.Repeat("three ", 100)
		r.talk(id, long)
		r.unchangedBy(id, func() {
			r.Post(path+"/undo", `{"depth":3}`).Refused(http.StatusBadRequest, "its first prompt is at depth 2")
			r.Post(path+"/retry", `{"depth":-1}`).Refused(http.StatusBadRequest, "depth")
			r.Post(path+"/retry", `{"prompt":" "}`).Refused(http.StatusBadRequest, "prompt")
			r.is(r.Get("/v1/threads"), http.StatusOK, `[{}]`)

			// The summary is kept only by the fork that keeps its compaction.
			last := r.undo(id, "")
			equal(t, last.OriginalUserText, long)
			contains(t, r.run(last.Thread.ID).last().Messages[0].Content, "replaced by this summary")
			second := r.undo(id, `{"depth":1}`)
			equal(t, second.OriginalUserText, "two")
			r.remembers(second.Thread.ID, "one")
			all := r.undo(last.Thread.ID, `{"depth":2}`)
			equal(t, []any{all.OriginalUserText, all.Thread.LatestTurnID}, []any{"one", thread.TurnID("")})
			r.remembers(all.Thread.ID)

			for body, want := range map[string]string{`{"depth":1}`: "two", `{"depth":1,"prompt":"better"}`: "better"} {
				retry := func() thread.Retried {
					return harness.As[thread.Retried](r.Post(path+"/retry", body, "Idempotency-Key", want),
						http.StatusCreated)
				}
				retried := retry()
				equal(t, retry().Turn.ID, r.Ends(retried.Turn, thread.Completed).ID)
				r.remembers(retried.Thread.ID, "one", want)
			}
		})
	})
}

func TestRetryTakesATurnsOwnSettings(t *testing.T) {
	each(t, func(t *testing.T, r *rig) {
		id := r.NewThread("")
		k := r.run(id, say("first"), say("[1]"), look)
		retry := func(body string) thread.Turn {
			return harness.As[thread.Retried](r.Post(harness.ThreadPath(id)+"/retry", body), http.StatusCreated).Turn
		}
		turn := r.Ends(retry(`{"model":"better","output_schema":{"type":"array"}}`), thread.Completed)
		equal(t, []string{k.last().Model, turn.Model, string(turn.Output)}, []string{"better", "better", "[1]"})
		equal(t, r.Ends(retry(`{"budget":{"max_model_calls":1}}`), thread.Failed).ErrorCode, thread.CodeBudget)
	})
}

func TestRetryKeepsTheDroppedTurnsLimitsButNotItsPermissions(t *testing.T) {
	once(t, func(t *testing.T, r *rig) {
		id := r.NewThread("")
		k := r.task(look, look, say("[1]"))
		first := harness.As[thread.Started](r.Post(harness.ThreadPath(id)+"/turns", `{"prompt":"`+k.prompt+`",
			"mode":"plan","auto_approve":true,"budget":{"max_model_calls":1},"output_schema":{"type":"array"}}`),
			http.StatusCreated).Turn
		equal(t, r.Ends(first, thread.Failed).ErrorCode, thread.CodeBudget)
		retry := func(id thread.ID, body string) thread.Turn {
			return harness.As[thread.Retried](r.Post(harness.ThreadPath(id)+"/retry", body), http.StatusCreated).Turn
		}
		second := r.serve().Ends(retry(id, ""), thread.Failed)
		equal(t, []any{second.ErrorCode, second.Posture}, []any{thread.CodeBudget, thread.Ask})
		third := r.Ends(retry(second.ThreadID, `{"budget":{"max_model_calls":5}}`), thread.Completed)
		equal(t, string(third.Output), "[1]")
		contains(t, k.last().System, "plan mode")
	})
}

func TestForksStayWholeAndTheLastOneFreesWhatTheyShared(t *testing.T) {
	each(t, func(t *testing.T, r *rig) {
		db := dbtest.Open(t, r.site.Data, r.site.Database)
		holds := func(turns, forks int64) {
			t.Helper()
			for table, rows := range map[string]int64{"turns": turns, "items": 2 * turns, "transcript": 2 * turns,
				"forks": forks} {
				equal(t, []any{table, db.Int(`SELECT count(*) FROM ` + table)}, []any{table, rows})
			}
		}
		a := r.NewThread("")
		r.talk(a, "a1", "a2", "a3")
		short, b := r.undo(a, `{"depth":1}`).Thread.ID, r.undo(a, "").Thread.ID
		r.talk(b, "b1")
		c := r.fork(b)
		r.talk(c, "c1")

		r.remove(a)
		r.remove(b)
		holds(4, 3)
		r.Post(harness.ThreadPath(b)+"/fork", "").Refused(http.StatusNotFound, "not found")
		r.serve().remembers(c, "a1", "a2", "b1", "c1")
		r.remove(c)
		holds(1, 1)
		r.remembers(short, "a1")
		r.remove(short)
		holds(0, 0)
	})
}

func TestForkThatRacesADeleteIsWholeOrRefused(t *testing.T) {
	each(t, func(t *testing.T, r *rig) {
		for range 10 {
			id := r.NewThread(`{"messages":[{"role":"user","content":[{"type":"text","text":"one"}]}]}`)
			answer := race(
				func() harness.Response { return r.Post(harness.ThreadPath(id)+"/fork", "") },
				func() harness.Response { return r.Do(http.MethodDelete, harness.ThreadPath(id), "") },
			)[0]
			if answer.Status != http.StatusNotFound {
				equal(t, promptsIn(r.Snapshot(harness.As[thread.Thread](answer, http.StatusCreated).ID)),
					[]string{"one"})
			}
		}
	})
}

func TestModelGetsAllOfAHistoryThatSpansForksAndBatches(t *testing.T) {
	each(t, func(_ *testing.T, r *rig) {
		var draft thread.Draft
		var prompts []string
		for i := range 129 {
			prompts = append(prompts, fmt.Sprint("p", i))
			draft.Messages = append(draft.Messages,
				thread.Message{Role: thread.RoleUser,
					Content: []thread.Block{{Type: thread.BlockText, Text: prompts[i]}}},
				thread.Message{Role: thread.RoleAssistant,
					Content: []thread.Block{{Type: thread.BlockText, Text: "ok"}}})
		}
		fork := r.undo(r.NewThread(harness.JSON(draft)), `{"depth":1}`).Thread.ID
		r.talk(fork, "f1", "f2")
		r.remembers(fork, append(prompts[:127], "f1", "f2")...)
	})
}

func TestRetentionDeletesOnlyOldIdleThreads(t *testing.T) {
	dbtest.Each(t, func(t *testing.T) {
		var now clock
		r := newRig(t, `retention = "30d"`).serve(now.install)
		parked, _ := r.begin("", write("a.txt", "a"))
		r.Approval(parked)
		old := r.NewThread("")
		r.talk(old, "one")
		now.skipped.Store(int64(29 * 24 * time.Hour))
		fork := r.fork(old)
		now.skipped.Store(int64(31 * 24 * time.Hour))

		r.serve(now.install).Open("/v1/events?cursor=0").UntilFunc(func(e thread.Event) bool {
			return e.Name == thread.ThreadDeleted
		})
		r.is(r.Get("/v1/threads"), http.StatusOK, `[{"id":%q},{"id":%q}]`, fork, parked.ThreadID)
		r.remembers(fork, "one")
	})
}
