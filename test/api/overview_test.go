package api_test

import (
	"net/http"
	"net/url"
	"testing"
	"time"

	"github.com/holdfast-runtime/holdfast/internal/model/scripted"
	"github.com/holdfast-runtime/holdfast/internal/testkit/dbtest"
	"github.com/holdfast-runtime/holdfast/internal/testkit/harness"
	"github.com/holdfast-runtime/holdfast/thread"
)

func TestListsSayWhatRunsAndWhatHasEnded(t *testing.T) {
	dbtest.Each(t, func(t *testing.T) {
		var now clock
		r := newRig(t).serve(now.install)
		begin := func(settings string, replies ...scripted.Reply) thread.Turn {
			now.skipped.Add(int64(time.Second))
			turn, _ := r.begin(settings, replies...)
			return r.Wait(turn)
		}
		old := begin("", say("Long ago."))
		failed := begin("", scripted.Reply{Status: http.StatusBadRequest, Body: `{"error":{"message":"no good"}}`})
		done := begin(`{"metadata":{"latest_status":"failed"}}`, say("A needle."))
		again := begin("", say("Once."))
		busy := r.Wait(r.Start(again.ThreadID, r.task(scripted.Use("todo", `{"items":[
			{"text":"Look","status":"completed"},{"text":"Mend","status":"in_progress"},
			{"text":"Test","status":"pending"}]}`), write("a.txt", "x")).prompt))
		r.patch(old.ThreadID, `{"title":"Renamed since"}`)
		fork := harness.As[thread.Thread](r.Post(harness.ThreadPath(done.ThreadID)+"/fork", ""), http.StatusCreated)

		since := "ended_since=" + url.QueryEscape(failed.EndedAt.Format(time.RFC3339Nano))
		for query, want := range map[string][]string{
			"latest_turn_status=in_progress": {string(busy.ThreadID)},
			"latest_turn_status=failed":      {string(failed.ThreadID)},
			since:                            {string(done.ThreadID), string(failed.ThreadID)},
			"ids=" + string(failed.ThreadID) + ",gone," + string(done.ThreadID): {
				string(done.ThreadID), string(failed.ThreadID),
			},
		} {
			equal(t, r.pages("/v1/threads?"+query), [][]string{want})
		}

		one := func(query string) thread.Summary {
			return harness.As[[]thread.Summary](r.Get("/v1/threads/summary?with_turn=true&"+query), http.StatusOK)[0]
		}
		running := one("latest_turn_status=in_progress").LatestTurn
		equal(t, []any{running.Step, running.Todo, running.TodosDone, running.TodosTotal},
			[]any{"Write a.txt", "Mend", 1, 3})
		equal(t, running.TreeTotals.ModelCalls, 2)
		equal(t, one("latest_turn_status=failed").LatestTurn.Error, failed.Error)
		forked := one("search=needle&ids=" + string(fork.ID))
		equal(t, []any{forked.ForkedFrom, forked.LatestTurn.EndedAt, forked.MatchItemID},
			[]any{done.ThreadID, done.EndedAt, done.ItemIDs[len(done.ItemIDs)-1]})

		parent := begin("", scripted.Use("spawn_agent", `{"prompt":"`+r.task(say("Found.")).prompt+`"}`)).ThreadID
		equal(t, one("root_thread_id="+string(parent)).ParentThreadID, parent)
		equal(t, r.Get("/v1/threads?root_thread_id="+string(done.ThreadID)).Body, "[]\n")
	})
}
