package api_test

import (
	"bufio"
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/holdfast-runtime/holdfast/internal/app/daemon"
	"github.com/holdfast-runtime/holdfast/internal/model/scripted"
	"github.com/holdfast-runtime/holdfast/internal/testkit/dbtest"
	"github.com/holdfast-runtime/holdfast/internal/testkit/harness"
	"github.com/holdfast-runtime/holdfast/thread"
)

func TestOneOfSimultaneousStartsWins(t *testing.T) {
	each(t, func(t *testing.T, r *rig) {
		id, model := r.NewThread(""), r.gate()
		k := r.task(model.holds(say()), say("answer"))
		start := func() harness.Response { return r.Post(turnsPath(id), `{"prompt":"`+k.prompt+`"}`) }
		var won []thread.Turn
		for _, answer := range race(start, start, start, start, start, start) {
			if answer.Status == http.StatusCreated {
				won = append(won, harness.As[thread.Started](answer, http.StatusCreated).Turn)
			} else {
				r.is(answer, http.StatusConflict,
					`{"error":{"status":409,"code":"active_turn","message":"~already has an active turn"}}`)
			}
		}
		equal(t, len(won), 1)
		model.open()
		r.Ends(won[0], thread.Completed)
		r.shows(id, `{"turns":[{}],"items":[{"kind":"user_message"},{"kind":"agent_message"}]}`)
		r.log(id).has("turn.started", `{}`)
	})
}

func TestStartOnUnusableRouteLeavesNothing(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.site.Configure(r.provider("gone", ""), r.provider("keyless", ""), r.provider("unverified", ""))
	r.serve()
	threads := map[string]thread.ID{
		"gone": r.NewThread(`{"model_provider":"gone"}`), "UNSET_KEY": r.NewThread(`{"model_provider":"keyless"}`),
		"insecure_skip_tls_verify": r.NewThread(`{"model_provider":"unverified"}`),
	}
	r.site.Configure(r.provider("keyless", `api_key_env = "UNSET_KEY"`),
		r.provider("unverified", "insecure_skip_tls_verify = true"))
	r.serve()
	for cause, id := range threads {
		r.unchangedBy(id, func() {
			equal(t, r.Post(turnsPath(id), `{"prompt":"hi"}`).Refused(http.StatusBadRequest, cause).Code,
				"no_route")
		})
		equal(t, len(r.site.Model.Requests()), 0)
	}
	r.is(r.patch(threads["gone"], `{"model_provider":"test"}`), http.StatusOK,
		`{"model_provider":"custom","model_provider_id":"test"}`)
	r.run(threads["gone"])
}

func TestRouteThatHasGoneFailsResumedAndQueuedTurns(t *testing.T) {
	dbtest.Each(t, func(t *testing.T) {
		r := newRig(t)
		r.site.Configure(r.provider("doomed", ""))
		model := r.serve().gate()
		running, _ := r.begin(`{"model_provider":"doomed"}`, model.holds(say()))
		queued := r.startWith(running.ThreadID, r.task(), `"queue":true`)
		model.await()
		r.site.Configure()
		r.serve()
		for _, turn := range []thread.Turn{running, queued} {
			r.is(r.Get(harness.TurnPath(turn)+"?wait=60"), http.StatusOK,
				`{"status":"failed","error_code":"no_route","error":"~doomed"}`)
		}
		equal(t, len(r.site.Model.Requests()), 1)
		r.Events(running.ThreadID)
	})
}

func TestStartDuringShutdownLeavesNothing(t *testing.T) {
	dbtest.Each(t, func(t *testing.T) {
		r := newRig(t).serve(func(o *daemon.Options) { o.Grace = time.Hour })
		idle, model := r.NewThread(""), r.gate()
		busy, _ := r.begin("", model.holds(say("last words")))
		model.await()
		go r.Stop()
		// A wait ends early once the runtime drains, and says to ask again.
		cut := r.Get(harness.TurnPath(busy) + "?wait=60")
		r.is(cut, http.StatusOK, `{"status":"in_progress"}`)
		equal(t, cut.Header.Get("Retry-After"), "1")
		refused := r.Post(turnsPath(idle), `{"prompt":"too late"}`)
		ready, live := r.Get("/health"), r.Get("/health/live")
		model.open()
		ready.Refused(http.StatusServiceUnavailable, "shutting down")
		r.is(live, http.StatusOK, `{"status":"ok"}`)
		refused.Refused(http.StatusServiceUnavailable, "shutting down")
		equal(t, refused.Header.Get("Retry-After"), "1")
		r.serve()
		r.shows(idle, `{"turns":[],"items":[],"latest_seq":1}`)
		r.Ends(busy, thread.Completed)
	})
}

// hangUp posts a body, short of what it announces by missing bytes, and stops
// sending. To the daemon that is a caller who has gone, yet its answer can be read.
func (r *rig) hangUp(path, body string, missing int) (status int) {
	r.t.Helper()
	conn, err := new(net.Dialer).DialContext(r.t.Context(), "tcp", strings.TrimPrefix(r.URL, "http://"))
	harness.Check(r.t, err)
	defer conn.Close()
	fmt.Fprintf(conn, "POST %s HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer %s\r\nContent-Length: %d\r\n\r\n%s",
		path, harness.Token, len(body)+missing, body)
	harness.Check(r.t, conn.(*net.TCPConn).CloseWrite())
	response, err := http.ReadResponse(bufio.NewReader(conn), nil)
	harness.Check(r.t, err)
	defer response.Body.Close()
	return response.StatusCode
}

func TestAbandonedStartIsAllOrNothing(t *testing.T) {
	each(t, func(t *testing.T, r *rig) {
		id := r.NewThread("")
		r.unchangedBy(id, func() { equal(t, r.hangUp(turnsPath(id), `{"prompt":"hi"}`, 1), http.StatusBadRequest) })
		for range 8 {
			id := r.NewThread("")
			if r.hangUp(turnsPath(id), `{"prompt":"hi"}`, 0) == http.StatusCreated {
				r.Ends(r.Snapshot(id).Turns[0], thread.Completed)
			} else {
				r.shows(id, `{"turns":[],"items":[],"latest_seq":1}`)
				r.run(id)
			}
		}
	})
}

func TestAcceptedWorkOutlivesItsCaller(t *testing.T) {
	each(t, func(t *testing.T, r *rig) {
		// No connection outlives its call.
		r.HTTP.Transport.(*http.Transport).DisableKeepAlives = true
		model := r.gate()
		turn, k := r.begin(withLookup, model.holds(write("a.txt", "kept")), lookup("c1"),
			use("request_user_input", colorQuestion))
		model.await()
		r.Follow(turn.ThreadID, 0).Close()
		r.is(r.control(turn, "steer", `{"prompt":"a steer"}`), http.StatusOK, `{}`)
		model.open()
		r.Allow(r.Approval(turn).ID)
		r.is(r.resolve(r.clientCall(turn), textResult("a result")), http.StatusAccepted, `{}`)
		r.is(r.answer(r.question(turn), pickRed), http.StatusOK, `{}`)
		r.Ends(turn, thread.Completed)

		equal(t, r.site.Read("a.txt"), "kept")
		contains(t, string(k.last().Body), "a steer", "a result", "color: Red")
		names := r.log(turn.ThreadID).names
		equal(t, names[:4], []string{"thread.started", "turn.started", "item.started", "item.completed"})
		equal(t, names[len(names)-1], "turn.completed")
	})
}

func TestEditThatRacesWithStartIsNotLost(t *testing.T) {
	each(t, func(t *testing.T, r *rig) {
		for range 8 {
			id, k := r.NewThread(""), r.task()
			answers := race(
				func() harness.Response { return r.Post(turnsPath(id), `{"prompt":"`+k.prompt+`"}`) },
				func() harness.Response {
					return r.patch(id, `{"title":"edited","model":"newer","system_prompt":"Be newer."}`)
				})
			r.is(answers[1], http.StatusOK, `{}`)
			turn := r.Ends(harness.As[thread.Started](answers[0], http.StatusCreated).Turn, thread.Completed)
			r.shows(id, `{"thread":{"title":"edited","model":"newer","latest_turn_id":%q}}`, turn.ID)

			want, names := "test-model", harness.Names(r.Events(id))
			if slices.Index(names, thread.ThreadUpdated) < slices.Index(names, thread.TurnStarted) {
				want = "newer"
				contains(t, k.last().System, "Be newer.")
			}
			equal(t, []string{turn.Model, k.last().Model}, []string{want, want})
		}
	})
}

func TestWorkspaceChangesOnlyBetweenTurns(t *testing.T) {
	each(t, func(t *testing.T, r *rig) {
		other := filepath.Join(r.site.Root, "other")
		harness.Check(t, os.CopyFS(other, os.DirFS(r.site.Workspace)))
		harness.Check(t, os.WriteFile(filepath.Join(other, "AGENTS.md"), []byte("Other rules."), 0o644))
		move := fmt.Sprintf(`{"workspace":%q}`, other)
		turn, _ := r.begin("", write("a.txt", "x"))
		id, approval := turn.ThreadID, r.Approval(turn)
		r.unchangedBy(id, func() { r.patch(id, move).Refused(http.StatusConflict, "active turn") })
		r.Allow(approval.ID)
		r.Ends(turn, thread.Completed)
		r.unchangedBy(id, func() {
			r.patch(id, `{"workspace":""}`).Refused(http.StatusBadRequest, "empty")
			r.patch(id, `{"workspace":"  "}`).Refused(http.StatusBadRequest, "empty")
		})

		r.is(r.patch(id, move), http.StatusOK, "%s", move)
		k := r.run(id, read("a.txt"), read("AGENTS.md"))
		k.told("Error", "Other rules.")
		contains(t, k.last().System, other)
		contains(t, k.last().Remark(), "Other rules.")
		lacks(t, k.last().System, r.site.Workspace)
		r.log(id).has("thread.updated", `{"thread":`+move+`,"changes":`+move+`}`)
	})
}

func TestTurnWithNoOutputFails(t *testing.T) {
	once(t, func(t *testing.T, r *rig) {
		id := r.NewThread("")
		r.run(id, say("An earlier turn's output."))
		for _, replies := range [][]scripted.Reply{
			{say(), say()},
			{say(" \n"), {Reasoning: []string{"Only thoughts."}}},
			// These leave notices of a retry and of a cut reply.
			{{Status: http.StatusBadGateway}, {Finish: "length"}, say(), say()},
		} {
			turn := r.Ends(r.Start(id, r.task(replies...).prompt), thread.Failed)
			r.is(r.Get(harness.TurnPath(turn)), http.StatusOK, `{"error_code":"no_output","error":"~no output"}`)
			items := r.Snapshot(id).Items
			equal(t, mismatch(harness.JSON(items[len(items)-1]),
				`{"kind":"error","status":"failed","detail":"~no output"}`), "")
		}
		r.run(id)
		r.Events(id)
	})
}

func TestModelErrorStaysTheOutcome(t *testing.T) {
	once(t, func(_ *testing.T, r *rig) {
		turn, _ := r.begin("", scripted.Raw(
			`{"choices":[{"delta":{"content":"So far"}}]}`,
			`{"error":{"message":"You exceeded your current quota","code":"insufficient_quota"}}`,
			`{"choices":[{"delta":{"content":" so good"},"finish_reason":"stop"}]}`, "[DONE]"))
		r.Ends(turn, thread.Failed)
		r.shows(turn.ThreadID, `{"turns":[{"error_code":"quota_exhausted"}],"items":[{},
			{"kind":"agent_message","status":"failed","detail":"So far"},
			{"kind":"error","detail":"~exceeded your current quota"}]}`)
		r.log(turn.ThreadID).has("turn.completed", `{"turn":{"status":"failed"}}`)
	})
}

func TestReasoningHasItsOwnItemAndSummariesAreCut(t *testing.T) {
	once(t, func(t *testing.T, r *rig) {
		long, fits := strings.Repeat("é🙂", 200), strings.Repeat("🙂", 280)
		turn, _ := r.begin("",
			scripted.Reply{Reasoning: []string{fits[:400], fits[400:]}, Text: []string{long[:600], long[600:]}})
		r.Ends(turn, thread.Completed)
		cut := string([]rune(long)[:277]) + "..."
		equal(t, utf8.RuneCountInString(cut), 280)
		r.shows(turn.ThreadID,
			`{"items":[{},{"kind":"agent_reasoning","status":"completed","summary":%q,"detail":%[1]q},
			{"kind":"agent_message","summary":%q,"detail":%q}]}`, fits, cut, long)
		streamed := map[thread.ItemKind]string{}
		for _, e := range r.Events(turn.ThreadID) {
			if delta, ok := e.Payload.(*thread.DeltaPayload); ok {
				streamed[delta.Kind] += delta.Delta
			}
		}
		equal(t, streamed, map[thread.ItemKind]string{"agent_reasoning": fits, "agent_message": long})
	})
}

func TestModelCallBudgetCoversTheTree(t *testing.T) {
	each(t, func(t *testing.T, r *rig) {
		look := use("glob", `{"pattern":"*"}`)
		child := r.task(look, look, look, look)
		turn, parent := r.begin("", look, spawn(child), look)
		equal(t, r.Ends(turn, thread.Failed).ErrorCode, "budget_exceeded")
		equal(t, []int{len(parent.requests()), len(child.requests())}, []int{2, 2})
		r.run(turn.ThreadID, look, look, look)
		r.Events(turn.ThreadID)
	}, "budget = { max_model_calls = 4 }")
}
