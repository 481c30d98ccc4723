package api_test

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"testing"

	"github.com/holdfast-runtime/holdfast/internal/model/scripted"
	"github.com/holdfast-runtime/holdfast/internal/testkit/harness"
	"github.com/holdfast-runtime/holdfast/internal/testkit/mcptest"
	"github.com/holdfast-runtime/holdfast/internal/testkit/must"
	"github.com/holdfast-runtime/holdfast/thread"
)

func todo(list ...thread.Todo) scripted.Reply {
	return use("todo", harness.JSON(map[string]any{"items": append([]thread.Todo{}, list...)}))
}

func (r *rig) todos(id thread.ID) []thread.Todo {
	r.t.Helper()
	return harness.As[[]thread.Todo](r.Get(harness.ThreadPath(id)+"/todos"), http.StatusOK)
}

// compacted compacts a thread, and returns what the model then gets.
func (r *rig) compacted(id thread.ID) string {
	r.t.Helper()
	r.Ends(compact(r.Client, id, ""), thread.Completed)
	return r.run(id).last().Messages[0].Content
}

func TestTheToDoListGoesWithItsItem(t *testing.T) {
	each(t, func(t *testing.T, r *rig) {
		first := []thread.Todo{{Text: "find it", Status: thread.TodoInProgress}, {Text: "fix it", Status: "pending"}}
		second := []thread.Todo{{Text: "ship it", Status: thread.TodoCompleted}}
		id := r.NewThread(`{"mode":"plan"}`)
		equal(t, r.todos(id), []thread.Todo{})
		r.run(id, todo(first...), todo(thread.Todo{Text: " ", Status: "pending"}),
			todo(thread.Todo{Text: "a", Status: "x"}), use("other", `{"todos":[]}`)).
			told("Saved", "items[0].text must be", "status", "no tool")
		equal(t, r.todos(id), first)
		r.run(id, todo(second...))
		equal(t, r.todos(id), second)

		undone := harness.As[thread.Undone](r.Post(harness.ThreadPath(id)+"/undo", "{}"), http.StatusCreated).Thread.ID
		equal(t, r.todos(undone), first)
		export := r.Get(harness.ThreadPath(undone) + "/export").Body
		other := newRig(t).serve()
		harness.As[struct{}](other.Post("/v1/import", export, "Content-Type", "application/x-ndjson"), http.StatusOK)
		equal(t, other.todos(undone), first)
		contains(t, other.compacted(undone), "[in_progress] find it\n- [pending] fix it")

		r.run(id, todo())
		equal(t, r.todos(id), []thread.Todo{})
		lacks(t, r.compacted(id), "to-do list")
		r.Get("/v1/threads/thr_none/todos").Refused(http.StatusNotFound, "not found")
	})
}

func TestTheListTheChangedFilesAndSkillsOutlastEverySummary(t *testing.T) {
	once(t, func(t *testing.T, r *rig) {
		id := r.NewThread(`{"permission_posture":"full_access"}`)
		skill := strings.Repeat("Tag before you push. ", 100)
		r.site.Write(".claude/skills/ship/SKILL.md", "---\ndescription: Ship\n---\n"+skill+"End.")
		k := r.run(id, append([]scripted.Reply{use("skill", `{"name":"ship"}`), write("a.txt", "a"),
			todo(thread.Todo{Text: "old", Status: "pending"}), todo(thread.Todo{Text: "polish", Status: "pending"})},
			r.bulk(14)...)...)
		results := strings.Join(k.last().Results(), "")
		lacks(t, results, "polish")
		contains(t, results, skill, "[Cleared")
		contains(t, r.compacted(id), "Your to-do list:\n- [pending] polish", `"a.txt"`)
		r.serve().run(id, bash("mkdir sub && echo b > sub/b.txt"))
		sent := r.compacted(id)
		contains(t, sent, "\n\"a.txt\"\n\"sub/b.txt\"", skill)
		equal(t, []int{strings.Count(sent, "polish"), strings.Count(sent, "a.txt"), strings.Count(sent, "] old")},
			[]int{1, 1, 0})
	})
}

// bulk writes files of 20 KB, and returns a reply that reads each.
func (r *rig) bulk(count int) (reads []scripted.Reply) {
	for i := range count {
		name := fmt.Sprintf("f%d.txt", i)
		r.site.Write(name, strings.Repeat(fmt.Sprintf("%-199s\n", "content of "+name), 100))
		reads = append(reads, read(name))
	}
	return reads
}

func TestClearedOutputStaysInReachAndWhatGovernsTheWorkStaysInView(t *testing.T) {
	each(t, func(t *testing.T, r *rig) {
		reason := strings.Repeat("Never touch the parser. ", 50)
		r.site.Write("masked.txt", harness.ModelKey+strings.Repeat("\npadding", 100))
		r.site.Write("shot.png", string(must.Get(base64.StdEncoding.DecodeString(mcptest.PNG))))
		first := []scripted.Reply{write("no.txt", "x"), together(read("masked.txt"), read("shot.png"))}
		turn, k := r.begin("", append(first, r.bulk(14)...)...)
		r.decide(r.Approval(turn).ID, harness.JSON(thread.ApprovalAnswer{Decision: thread.Deny, Message: reason}))
		id, results := r.Ends(turn, thread.Completed).ThreadID, k.last().Results()
		contains(t, results[0], reason)
		contains(t, results[16], "content of f13.txt")
		names := regexp.MustCompile(`\$TMPDIR/[\w.-]+`).FindAllString(results[2]+results[3], -1)
		equal(t, len(names), 3)
		lacks(t, string(k.last().Body), "data:image")
		contains(t, harness.JSON(r.Snapshot(id).Items), "content of f0.txt")

		// The file has gone from the disk and the model's view, so only the store can have it.
		r.site.Write("f0.txt", "changed")
		r.serve().patch(id, `{"permission_posture":"full_access"}`)
		again := r.run(id, write("f1.txt", "blind"), bash("echo [redacted]"), read(names[2]),
			write("f13.txt", "seen"), read(names[1]))
		contains(t, string(again.last().Body), mcptest.PNG)
		for i, want := range []string{"You have not read it", "stands for a secret", "content of f0.txt", "Replaced"} {
			contains(t, again.requests()[4].Results()[i], want)
		}
		before := k.last().Messages
		equal(t, again.requests()[0].Messages[:len(before)], before)
	})
}

func TestOutputIsClearedInPlaceOfACompaction(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.site.Configure(r.provider("small", "context_window = 60000"))
	const small = `{"model_provider":"custom","model_provider_id":"small"`
	id := r.serve().NewThread(small + "}")
	contains(t, r.run(id, r.bulk(12)...).last().Results()[0], "[Cleared")
	equal(t, len(compactions(r.Client, id)), 0)

	// With no tool to read it back, nothing is cleared.
	id = r.NewThread(`{"tools":[],"dynamic_tools":[{"name":"fetch"}]}`)
	k := r.task()
	for i := range 9 {
		k.replies = append(k.replies, use("fetch", fmt.Sprintf(`{"n":%d}`, i)))
	}
	turn := r.Start(id, k.prompt)
	for range k.replies {
		call := r.Snapshot(r.Wait(turn).ThreadID).PendingToolCalls[0]
		harness.As[struct{}](r.Post(harness.TurnPath(turn)+"/tool-calls/"+string(call.CallID)+"/result",
			`{"success":true,"content":[{"type":"input_text","text":"`+strings.Repeat("x", 45_000)+`"}]}`),
			http.StatusAccepted)
	}
	r.Ends(turn, thread.Completed)
	equal(t, len(k.last().Results()[0]), 45_000)
}

func TestASideQuestionLeavesOnlyItsCost(t *testing.T) {
	each(t, func(t *testing.T, r *rig) {
		turn, k := r.begin("", write("a.txt", "a"))
		id, approval := turn.ThreadID, r.Approval(turn)
		path := harness.ThreadPath(id) + "/side-questions"
		calls := func() int64 {
			usage := r.Get("/v1/usage?thread_id=" + string(id))
			return harness.As[thread.UsageReport](usage, http.StatusOK).Totals.ModelCalls
		}
		side := r.task(write("b.txt", "b"), say("It is ", harness.ModelKey))
		refused := r.task(scripted.Reply{Status: http.StatusUnauthorized, Body: `{"error":{"message":"no credit"}}`})
		r.unchangedBy(id, func() {
			for range 2 {
				r.is(r.Post(path, `{"question":"`+side.prompt+`"}`, "Idempotency-Key", "k"), http.StatusOK,
					`{"answer":"It is [redacted]","totals":{"model_calls":2}}`)
			}
			r.Post(path, `{"question":"`+refused.prompt+`"}`).Refused(http.StatusFailedDependency, "no credit")
			r.Post(path, `{"question":" "}`).Refused(http.StatusBadRequest, "question")
		})
		asked := side.requests()[0]
		equal(t, []any{asked.System, asked.Tools, asked.Messages[0]},
			[]any{k.last().System, k.last().Tools, k.last().Messages[0]})
		contains(t, asked.Messages[2].Content, "has not ended")
		equal(t, []any{calls(), len(side.requests()), r.site.Read("b.txt")}, []any{int64(3), 2, ""})

		r.Allow(approval.ID)
		r.Ends(turn, thread.Completed)
		lacks(t, string(k.last().Body), side.prompt, "has not ended")
		idle := r.task(say("Yes."))
		r.is(r.Post(path, `{"question":"`+idle.prompt+`"}`), http.StatusOK, `{"answer":"Yes."}`)
		equal(t, idle.last().System, k.last().System)
		lacks(t, string(r.run(id).last().Body), idle.prompt)
	})
}
