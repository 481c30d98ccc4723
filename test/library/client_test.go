package library_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/holdfast-runtime/holdfast/client"
	"github.com/holdfast-runtime/holdfast/internal/app/daemon"
	"github.com/holdfast-runtime/holdfast/internal/testkit/harness"
	"github.com/holdfast-runtime/holdfast/thread"
)

// The same calls go to a runtime in this process and to a daemon. They reach each
// of its routes, and every answer must fit the OpenAPI document.
func TestTheClientCoversTheAPI(t *testing.T) {
	t.Parallel()
	newSite := func(t *testing.T) *harness.Site {
		site := harness.NewSite(t, obedient, `push = { hosts = ["127.0.0.1"] }`)
		site.Environ = append(site.Environ, "HOLDFAST_ENCRYPTION_KEY=an-encryption-key-0123456789abcdefghij")
		return site
	}
	t.Run("embedded", func(t *testing.T) {
		site := newSite(t)
		useAll(t, site, open(t, optionsOf(site)).user)
	})
	t.Run("daemon", func(t *testing.T) {
		site := newSite(t)
		raw := site.Serve().Client
		checked := newConformance(t, raw)
		u := user{client.New(raw.URL, harness.Token+"\n", client.WithTransport(checked)), t}
		useAll(t, site, u)

		// These routes are for browsers, probes and generators.
		raw.HTTP = &http.Client{Transport: checked}
		usePush(t, u, raw, raw.LogInBy(must(u.NewLoginLink(t.Context()))(t).Code))
		harness.Check(t, u.RevokeLogin(t.Context(), must(u.Logins(t.Context()))(t)[0].ID))
		harness.Check(t, u.RevokeLogins(t.Context()))
		equal(t, must(u.Identity(t.Context()))(t).Role, thread.ActorOperator)
		for _, path := range []string{"/health/live", "/metrics", "/openapi.json", "/v1/threads/thr_old/summary"} {
			raw.Get(path)
		}
		useChats(raw)
		equal(t, checked.unused(), nil)
	})
}

func useAll(t *testing.T, site *harness.Site, u user) {
	ctx := t.Context()
	harness.Check(t, u.Health(ctx))
	defer useSchedules(t, u)
	defer useTrust(t, u)
	defer useTokens(t, u)
	defer useWorktrees(t, site, u)
	equal(t, must(u.Info(ctx))(t).Service, "holdfast")
	equal(t, must(u.WorkspaceStatus(ctx))(t), client.WorkspaceStatus{Workspace: site.Workspace})
	equal(t, must(u.Setup(ctx, ""))(t).Project, site.Workspace)
	equal(t, must(u.Providers(ctx))(t).Default, "test")
	equal(t, len(must(u.Reload(ctx))(t).Applied), 0)
	for _, use := range []func(*testing.T, user){useLists, useWindows, useRequests, useForks,
		useWaits, useJobs, useTransfers, useFiles, useStreams} {
		use(t, u)
	}
}

func useLists(t *testing.T, u user) {
	ctx := t.Context()
	var ids []thread.ID
	for i := range 5 {
		keyed, draft := client.WithIdempotencyKey(ctx, fmt.Sprint("thread ", i)),
			thread.Draft{Patch: thread.Patch{Title: new(fmt.Sprint("a&b ", i))}}
		ids = append(ids, must(u.CreateThread(keyed, draft))(t).ID)
		equal(t, must(u.CreateThread(keyed, draft))(t).ID, ids[i])
	}
	equal(t, must(u.UpdateThread(ctx, ids[0], thread.Patch{Archived: new(true)}))(t).Archived, true)
	harness.Check(t, u.DeleteThread(ctx, ids[1]))
	_, err := u.Thread(ctx, ids[1])
	equal(t, thread.CodeOf(err), thread.CodeNotFound)
	equal(t, must(u.Thread(ctx, ids[2]))(t).Title, "a&b 2")
	for filter, want := range map[client.ThreadFilter]int{{PageSize: 2}: 3, {IncludeArchived: true}: 4,
		{ArchivedOnly: true}: 1, {Search: "A&B 3"}: 1} {
		equal(t, []int{len(all(t, u.Threads(ctx, filter))), len(all(t, u.Summaries(ctx, filter)))}, []int{want, want})
	}
}

func useWindows(t *testing.T, u user) {
	ctx, first := t.Context(), u.start(thread.Patch{}, "one")
	u.answer(first)
	second := must(u.StartTurn(ctx, first.ThreadID, thread.Prompt{Prompt: "two"}))(t).Turn
	equal(t, u.answer(second), "two")
	contains(t, must(u.AskAside(ctx, first.ThreadID, thread.SideQuestion{Question: "why"}))(t).Answer, "why")
	equal(t, must(u.Todos(ctx, first.ThreadID))(t), []thread.Todo{})
	equal(t, must(u.Snapshot(ctx, first.ThreadID, client.Window{Before: second.ID, Turns: 1}))(t).Turns[0].ID, first.ID)
	equal(t, len(must(u.Snapshot(ctx, first.ThreadID, client.Window{Items: 1}))(t).Items), 1)
	equal(t, u.wait(must(u.Compact(ctx, first.ThreadID, thread.Compact{Reason: "keep the numbers"}))(t).Turn).Status,
		thread.Completed)
	equal(t, len(must(u.Snapshot(ctx, first.ThreadID, client.Window{}))(t).Turns), 3)
	_, err := u.StartTurn(ctx, first.ThreadID, thread.Prompt{Prompt: strings.Repeat("x", thread.MaxPromptBytes+1)})
	contains(t, fmt.Sprint(err), "limit")
}

func useWaits(t *testing.T, u user) {
	ctx, budget := t.Context(), thread.Budget{MaxModelCalls: new(int64(1)), OnLimit: thread.OnLimitAsk}
	id := must(u.CreateThread(ctx, thread.Draft{}))(t).ID
	turn := must(u.StartTurn(ctx, id, thread.Prompt{Prompt: `wait {"signal":"ci"}`, Budget: budget}))(t).Turn
	must(u.Signal(ctx, id, thread.Signal{Name: "ci", Payload: json.RawMessage(`"green"`)}))(t)
	equal(t, u.wait(turn).WaitingFor[0].Kind, thread.RequestBudget)
	equal(t, must(u.Inbox(ctx))(t)[0].Cause, thread.RequestBudget)
	equal(t, must(u.WaitCounts(ctx))(t), []thread.WaitCount{{Kind: thread.RequestBudget, Turns: 1}})
	limit, _ := u.wait(turn).Limit()
	must(u.Wake(ctx, id, turn.ID, thread.Wake{Budget: limit.Raise}))(t)
	contains(t, u.answer(turn), "green")
	ended := must(u.Request(ctx, limit.ID))(t)
	equal(t, []any{ended.Kind, ended.TurnID, ended.Pending == nil}, []any{thread.RequestLimit, turn.ID, true})
	equal(t, must(u.Rules(ctx, id))(t), []thread.RuleSet{})
}

func useJobs(t *testing.T, u user) {
	ctx, settings := t.Context(), thread.Patch{Overrides: thread.Overrides{Posture: new(thread.FullAccess)}}
	turn := u.start(settings, `bash {"command":"sleep 600","background":true}`)
	told, job := u.answer(turn), must(u.Jobs(ctx, turn.ThreadID))(t)[0]
	contains(t, told, string(job.ID))
	equal(t, must(u.Job(ctx, turn.ThreadID, job.ID))(t), thread.JobOutput{Job: job})
	equal(t, must(u.StopJob(ctx, turn.ThreadID, job.ID))(t).Status, thread.JobStopped)
}

func useRequests(t *testing.T, u user) {
	ctx := t.Context()
	write := u.start(thread.Patch{}, `write {"path":"a","content":"b"}`)
	ask := u.start(thread.Patch{}, `request_user_input {"questions":[{"id":"q","header":"H","question":"Which?",
		"options":[{"label":"red","description":"r"},{"label":"blue","description":"b"}]}]}`)
	tools := thread.Overrides{ClientTools: []thread.ClientTool{{Name: "mine",
		InputSchema: json.RawMessage(`{"type":"object"}`)}}}
	call := u.start(thread.Patch{Overrides: tools}, "mine {}")
	approval, input, handed := u.pending(write).PendingApprovals[0], u.pending(ask).PendingUserInputs[0],
		u.pending(call).PendingToolCalls[0]
	equal(t, len(must(u.Inbox(ctx))(t)), 3)

	must(u.Answer(ctx, ask.ThreadID, input.ID,
		thread.FormAnswer{Answers: []thread.Answer{{ID: "q", Label: "blue"}}}))(t)
	contains(t, u.answer(ask), "blue")
	result := thread.ClientResult{Success: true, Content: []thread.Content{{Type: thread.InputText, Text: "done"}}}
	must(u.ResolveCall(ctx, call.ThreadID, call.ID, handed.CallID, result))(t)
	equal(t, u.answer(call), "Result: done")
	equal(t, must(u.CallResult(ctx, call.ThreadID, call.ID, handed.CallID))(t), result)
	equal(t, must(u.Steer(ctx, write.ThreadID, write.ID, thread.Steer{Prompt: "be quick"}))(t).SteerCount, 1)
	must(u.Cancel(ctx, write.ThreadID, write.ID))(t)
	equal(t, u.wait(write).Status, thread.Canceled)
	again := u.start(thread.Patch{}, `write {"path":"a","content":"b"}`)
	u.decide(again, thread.Deny)
	u.answer(again)
	again = u.start(thread.Patch{}, `write {"path":"a","content":"b"}`)
	must(u.Interrupt(ctx, again.ThreadID, again.ID))(t)
	equal(t, u.wait(again).Status, thread.Interrupted)
	_, err := u.Decide(ctx, approval.ID, thread.ApprovalAnswer{Decision: thread.Allow})
	equal(t, thread.CodeOf(err), thread.CodeAlreadySettled)
	equal(t, all(t, u.Operations(ctx, client.OperationFilter{ThreadID: write.ThreadID,
		Status: thread.OperationCompleted}))[0].Kind, thread.OperationStop)
}

func useForks(t *testing.T, u user) {
	ctx, turn := t.Context(), u.start(under(thread.FullAccess), `write {"path":"undone","content":"b"}`)
	u.answer(turn)
	equal(t, must(u.Fork(ctx, turn.ThreadID))(t).ForkedFrom, turn.ThreadID)
	diff := must(u.Diff(ctx, turn.ThreadID, thread.DiffQuery{Turn: turn.ID}))(t)
	equal(t, diff.Files[0].Status, thread.FileAdded)
	undone := must(u.Undo(ctx, turn.ThreadID, thread.Undo{RestoreFiles: true}))(t)
	equal(t, undone.Files, []thread.RestoredFile{{Path: "undone", Outcome: thread.FileRemoved}})
	equal(t, u.answer(must(u.Retry(ctx, turn.ThreadID, thread.Retry{Prompt: "other"}))(t).Turn), "other")
	query := thread.UsageQuery{Since: turn.CreatedAt, Until: turn.CreatedAt.Add(time.Hour), GroupBy: thread.ByModel,
		Thread: turn.ThreadID}
	equal(t, must(u.Usage(ctx, query))(t).Buckets[0].ModelCalls, 2)
}

// sparseExport has no more than CodeWhale's oldest records do.
var sparseExport = strings.ReplaceAll(`{"type":"holdfast_export","version":1}
{"type":"thread","thread":{"id":"thr_old","created_at":"2026-01-01T00:00:00Z"}}
{"type":"turn","seq":1,"turn":{"id":"t","thread_id":"thr_old","status":"in_progress",
	"created_at":"2026-01-01T00:00:00Z"}}
{"type":"event","event":{"seq":1,"event":"thread.started",
	"timestamp":"2026-01-01T00:00:00Z","payload":{"thread":{"id":"thr_old"}}}}
{"type":"event","event":{"seq":2,"event":"turn.lifecycle","turn_id":"t",
	"timestamp":"2026-01-01T00:00:00Z","payload":{"status":"in_progress"}}}
{"type":"event","event":{"seq":3,"event":"approval.required","turn_id":"t",
	"timestamp":"2026-01-01T00:00:00Z","payload":{"approval_id":"a"}}}
{"type":"event","event":{"seq":4,"event":"approval.timeout","turn_id":"t",
	"timestamp":"2026-01-01T00:00:00Z","payload":{"approval_id":"a"}}}
{"type":"end","records":6}`, "\n\t", "")

func useTransfers(t *testing.T, u user) {
	ctx := t.Context()
	id := must(u.Import(ctx, strings.NewReader(sparseExport),
		thread.ImportOptions{Name: "old", KeepPermissions: true}))(t).Threads[0].ID
	last := must(u.Snapshot(ctx, id, client.Window{}))(t).LatestSeq
	for e, err := range u.Events(ctx, id, 0) {
		if harness.Check(t, err); e.Seq == last {
			break
		}
	}
	var out strings.Builder
	harness.Check(t, u.Export(ctx, id, &out, thread.ExportOptions{Private: true}))
	harness.Check(t, u.Export(ctx, id, &out, thread.ExportOptions{Format: thread.ExportMarkdown}))
	harness.Check(t, u.Backup(ctx, &out))
	contains(t, out.String(), `"private":true`, "# Thread thr_old", "SQLite format 3")
}

func useStreams(t *testing.T, u user) {
	turn := u.start(under(thread.FullAccess), `spawn_agent {"prompt":"bash {\"command\":\"echo hi\"}"}`)
	contains(t, u.answer(turn), "hi")
	follow := func(after client.Cursor) (seen []client.FeedEvent) {
		for e, err := range u.AllEvents(t.Context(), after) {
			harness.Check(t, err)
			if seen = append(seen, e); e.Event.Name == thread.TurnCompleted && e.Event.TurnID == turn.ID {
				break
			}
		}
		return seen
	}
	whole := follow(0)
	equal(t, follow(whole[20].Cursor), whole[21:])
}

func TestEventsGoOnAcrossARestart(t *testing.T) {
	t.Parallel()
	site := harness.NewSite(t, obedient)
	d := site.Serve()
	u := user{client.New(d.URL, harness.Token), t}
	turn := u.start(thread.Patch{}, `write {"path":"a","content":"b"}`)
	var seqs []thread.Seq
	for e, err := range u.Events(t.Context(), turn.ThreadID, 0) {
		harness.Check(t, err)
		seqs = append(seqs, e.Seq)
		if e.Name == thread.ApprovalRequired {
			d.Stop()
			equal(t, errors.Is(client.New(d.URL, "", client.WithPatience(0)).Health(t.Context()),
				client.ErrUnreachable), true)
			site.Serve(func(o *daemon.Options) { o.Listen = must(url.Parse(d.URL))(t).Host })
			u.decide(turn, thread.Allow)
		} else if e.Name == thread.TurnCompleted {
			break
		}
	}
	equal(t, slices.IsSorted(seqs) && len(slices.Compact(slices.Clone(seqs))) == len(seqs), true)
	equal(t, site.Read("a"), "b")
}

func useTokens(t *testing.T, u user) {
	minted := must(u.MintToken(t.Context(), thread.TokenDraft{Access: thread.Access{Owner: "alice"}}))(t)
	for token, err := range u.Tokens(t.Context(), "alice") {
		harness.Check(t, err)
		equal(t, token, minted.Token)
	}
	harness.Check(t, u.RevokeToken(t.Context(), minted.ID))
	revoked := all(t, u.AuditLog(t.Context(), thread.AuditQuery{Action: thread.AuditTokenRevoked}))[0]
	equal(t, revoked.TokenID, minted.ID)
	equal(t, must(u.Standing(t.Context(), "a/b"))(t).Owner, "a/b")
	key := must(u.SetOwnerKey(t.Context(), "a/b", thread.OwnerKeyDraft{Provider: "test", Key: "an-owners-own-key"}))(t)
	equal(t, must(u.OwnerKeys(t.Context(), "a/b"))(t), []thread.OwnerKey{key})
	harness.Check(t, u.RemoveOwnerKey(t.Context(), "a/b", "test"))
	harness.Check(t, u.EraseOwner(t.Context(), "alice"))
	for owner, err := range u.Owners(t.Context()) {
		harness.Check(t, err)
		equal(t, owner.ID == "alice", false)
	}
}

func useSchedules(t *testing.T, u user) {
	ctx := t.Context()
	s := must(u.CreateSchedule(ctx, thread.SchedulePatch{Prompt: new("hello"), Every: new("24h")}))(t)
	equal(t, must(u.UpdateSchedule(ctx, s.ID, thread.SchedulePatch{Paused: new(true)}))(t).Paused, true)
	turn := must(u.RunSchedule(ctx, s.ID))(t).Turn
	equal(t, must(u.WaitTurn(ctx, turn.ThreadID, turn.ID, harness.Patience))(t).ScheduleID, s.ID)
	var listed []thread.Schedule
	for one, err := range u.Schedules(ctx) {
		listed = append(listed, must(one, err)(t))
	}
	equal(t, listed, []thread.Schedule{must(u.Schedule(ctx, s.ID))(t)})
	harness.Check(t, u.DeleteSchedule(ctx, s.ID))
}
