package data_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/holdfast-runtime/holdfast/internal/testkit/dbtest"
	"github.com/holdfast-runtime/holdfast/internal/testkit/harness"
	"github.com/holdfast-runtime/holdfast/thread"
)

// TestRoundTrip moves threads from one store to another.
func TestRoundTrip(t *testing.T) {
	dbtest.Each(t, func(t *testing.T) {
		from := newNode(t)
		to := from.peer().serve()
		id := from.richThread()
		whole, plain := from.export(id, private), from.export(id, thread.ExportOptions{})

		t.Log("a private export gives the same thread")
		feed := to.Open("/v1/events")
		if got := to.add(whole); !got.Added || got.Children != 1 || got.Turns != 7 || len(got.Notices) > 0 {
			t.Fatalf("imported %+v", got)
		}
		for _, id := range []thread.ID{id, from.Snapshot(id).Children[0].ThreadID} {
			same(t, "the snapshot", from.Get(harness.ThreadPath(id)).Body, to.Get(harness.ThreadPath(id)).Body)
			same(t, "the log", harness.JSON(from.Events(id)), harness.JSON(to.Events(id)))
		}
		same(t, "the list", from.Get("/v1/threads/summary").Body, to.Get("/v1/threads/summary").Body)
		same(t, "a second export", whole, to.export(id, private))
		same(t, "the usage", from.usage(), to.usage())
		same(t, "the feed's first event", thread.ThreadStarted, feed.UntilFunc(func(thread.Event) bool {
			return true
		}).Name)

		t.Log("importing it again adds nothing")
		db := to.db()
		before := rows(db)
		same(t, "the report", thread.ImportedThread{ID: id}, to.add(whole))
		same(t, "the rows", before, rows(db))
		same(t, "the usage", from.usage(), to.usage())

		history := from.history(id)
		contains(t, harness.JSON(history), secretAnswer, secretResult, secretSummary)
		same(t, "the model's history", history, to.history(id))

		t.Log("a default export holds placeholders, and can be continued")
		lacks(t, plain+from.export(id, thread.ExportOptions{Format: thread.ExportMarkdown}), "PRIVATE")
		contains(t, from.export(id, thread.ExportOptions{Format: thread.ExportMarkdown, Private: true}), secretAnswer,
			secretResult, secretSummary)
		used := to.usage()
		to.remove(id)
		to.add(plain)
		same(t, "the usage of a thread that was here before", used, to.usage())
		retold := harness.JSON(to.history(id))
		contains(t, retold, `"first"`, `echo out`, `"out\n"`, "The user answered.", "The client returned a result.",
			"completed.]")
		lacks(t, retold, "PRIVATE")
	})
}

func TestImportWhereTheThreadHasBeen(t *testing.T) {
	dbtest.Each(t, func(t *testing.T) {
		n := newNode(t)
		fork := func(id thread.ID) thread.ID {
			return harness.As[thread.Thread](n.Post(harness.ThreadPath(id)+"/fork", ""), http.StatusCreated).ID
		}
		view := func(id thread.ID) string { return n.Get(harness.ThreadPath(id)).Body }
		source := n.NewThread(`{"permission_posture":"ask"}`)
		first := n.run(source, "one")
		middle := fork(source)
		n.run(middle, "two")
		leaf := fork(middle)
		n.run(leaf, "three")

		t.Log("a fork is whole by itself, and fits beside its source")
		export, want, used := n.export(leaf, private), view(leaf), n.usage()
		n.remove(leaf)
		n.add(export)
		same(t, "the fork", want, view(leaf))
		same(t, "a second export", export, n.export(leaf, private))
		same(t, "the usage", used, n.usage())
		for _, id := range []thread.ID{source, leaf} {
			same(t, "a shared turn's thread", id, n.Wait(thread.Turn{ID: first.ID, ThreadID: id}).ThreadID)
		}
		contains(t, harness.JSON(n.history(leaf)), `"one"`, `"two"`, `"three"`)

		t.Log("an older export replaces a deleted thread, whose rows a fork still shares")
		export, want = n.export(source, private), view(middle)
		n.run(source, "forgotten")
		n.remove(source)
		n.add(export)
		same(t, "the source", export, n.export(source, private))
		same(t, "the fork", want, view(middle))
		lacks(t, harness.JSON(n.history(source)), "forgotten")
		again := fork(middle)
		contains(t, harness.JSON(n.history(again)), `"one"`, `"two"`)

		t.Log("a newer one does too, though its log runs through the event of the deletion")
		newer, log := n.export(source, private), harness.JSON(n.Events(source))
		n.remove(source)
		n.add(export)
		n.remove(source)
		n.add(newer)
		same(t, "the log", log, harness.JSON(n.Events(source)))

		t.Log("nothing is left once all are deleted")
		for _, id := range []thread.ID{source, middle, leaf, again} {
			n.remove(id)
		}
		same(t, "the rows", map[string]int64{"threads": 0, "turns": 0, "items": 0, "events": 4, "transcript": 0,
			"forks": 0, "imports": 0, "staged": 0}, rows(n.db()))
	})
}

func TestUnfinishedWorkIsImportedAsInterrupted(t *testing.T) {
	dbtest.Each(t, func(t *testing.T) {
		from := newNode(t)
		to := from.peer().serve()
		asking := from.NewThread("")
		approval := from.Approval(from.Start(asking, "spawn bash touch ran"))
		harness.As[any](from.Post(harness.ThreadPath(asking)+"/turns", `{"prompt":"later","queue":true}`),
			http.StatusCreated)
		talking := from.NewThread("")
		from.Start(talking, "hang")
		from.Follow(talking, 0).Until(thread.ItemDelta)

		for _, opts := range []thread.ExportOptions{private, {}} {
			imported, err := to.tryImport(from.export(asking, opts)+from.export(talking, opts), thread.ImportOptions{})
			harness.Check(t, err)
			contains(t, harness.JSON(imported), "now interrupted")
			for _, id := range []thread.ID{asking, approval.ThreadID, talking} {
				requireInterrupted(t, to.Snapshot(id), to.Events(id))
			}
			for _, id := range []thread.ID{asking, approval.ThreadID} {
				log := to.Events(id)
				closed := log[slices.Index(harness.Names(log),
					thread.ApprovalDecided)].Payload.(*thread.DecisionPayload)
				same(t, "the approval's end", thread.Closure{Terminal: true, Recovered: true,
					Reason: thread.ReasonProcessRestart}, closed.Closure)
			}
			same(t, "the inbox", "[]\n", to.Get("/v1/inbox").Body)
			same(t, "the text so far", "half a ", to.Snapshot(talking).Items[1].Detail)
			same(t, "live turns", 0, to.db().Int(`SELECT count(*) FROM turns WHERE live_root IS NOT NULL`))
			same(t, "the calls that had ended", from.usageOf(asking).ModelCalls,
				to.Snapshot(asking).Turns[0].TreeTotals.ModelCalls)
			if opts.Private {
				same(t, "the usage", from.usageOf(asking), to.usageOf(asking))
			}
			history := harness.JSON(to.history(asking))
			contains(t, history, "its outcome is unknown")
			same(t, "the open call and its prompt, once each", 2, strings.Count(history, "bash touch ran"))
			to.remove(asking)
			to.remove(talking)
		}
		same(t, "the command's file", "", from.site.Read("ran"))
	})
}

func requireInterrupted(t *testing.T, snapshot thread.Snapshot, log []thread.Event) {
	t.Helper()
	for _, turn := range snapshot.Turns {
		endings := slices.DeleteFunc(slices.Clone(log), func(e thread.Event) bool {
			return e.Name != thread.TurnCompleted || e.TurnID != turn.ID
		})
		if turn.Status != thread.Interrupted || turn.Error != "Interrupted by process restart" ||
			turn.EndedAt.IsZero() ||
			(turn.DurationMS == nil) != turn.StartedAt.IsZero() || len(endings) != 1 {
			t.Fatalf("the turn is %s, and ended %d times", harness.JSON(turn), len(endings))
		}
	}
	for _, item := range snapshot.Items {
		if want := map[bool]thread.Status{true: thread.Completed,
			false: thread.Interrupted}[item.Kind == thread.KindUserMessage]; item.Status != want {
			t.Fatalf("the item is %s", harness.JSON(item))
		}
	}
}

func TestAnImportCarriesNoPermissions(t *testing.T) {
	dbtest.Each(t, func(t *testing.T) {
		n := newNode(t)
		id := n.NewThread(`{"permission_posture":"full_access","trust_mode":true,"network":true,
			"granted":{"env":["GITHUB_TOKEN"],"paths":["/usr"]},"until":{"command":"touch checked"},
			"rules":[{"effect":"allow","command":"touch"},{"effect":"deny","command":"rm"}]}`)
		export, original := n.export(id, private), n.Snapshot(id).Thread
		n.remove(id)
		n.add(export, thread.ImportOptions{KeepPermissions: true})
		same(t, "the thread", original, n.Snapshot(id).Thread)

		n.remove(id)
		n.site.Write("sub/file", "")
		contains(t, harness.JSON(n.add(export, thread.ImportOptions{Workspace: "sub"})),
			"full_access, trust_mode, network, grants, until, allow rules")
		want := original
		want.Posture, want.AutoApprove, want.TrustMode = thread.Ask, false, false
		want.Network, want.Rules = thread.Network{}, original.Rules[1:]
		want.Workspace, want.Granted, want.Until = want.Workspace+"/sub", thread.Needs{}, thread.Until{}
		same(t, "the thread", want, n.Snapshot(id).Thread)
		same(t, "the log", []thread.EventName{thread.ThreadStarted, thread.ThreadUpdated}, harness.Names(n.Events(id)))
		n.Approval(n.Start(id, "bash touch ran"))
	})
}

func golden(t *testing.T, name string) string {
	data, err := os.ReadFile("testdata/" + name)
	harness.Check(t, err)
	return string(data)
}

// requireKept allows a later export only to have more fields.
func requireKept(t *testing.T, earlier, later string) {
	t.Helper()
	parse := func(export string) (records []any) {
		harness.Check(t,
			json.Unmarshal([]byte("["+strings.ReplaceAll(strings.TrimSpace(export), "\n", ",")+"]"), &records))
		return records
	}
	added := cmp.FilterPath(func(path cmp.Path) bool {
		before, _ := path.Last().Values()
		_, field := path.Last().(cmp.MapIndex)
		return field && !before.IsValid()
	}, cmp.Ignore())
	if diff := cmp.Diff(parse(earlier), parse(later), added); diff != "" {
		t.Fatalf("the export has changed (-earlier +later):\n%.4000s", diff)
	}
}

// TestFormatOne pins what the first release wrote. The file must never change.
func TestFormatOne(t *testing.T) {
	dbtest.Each(t, func(t *testing.T) {
		n := newNode(t, `retention = "24h"`)
		export := golden(t, "format1.jsonl")
		id := n.add(export).ID
		t.Log("an old thread does not expire on arrival")
		if snapshot := n.Snapshot(id); !snapshot.Thread.UpdatedAt.After(snapshot.Turns[len(snapshot.Turns)-1].EndedAt) {
			t.Fatalf("it was last changed at %s", snapshot.Thread.UpdatedAt)
		}

		n = newNode(t)
		n.add(export, thread.ImportOptions{KeepPermissions: true})
		requireKept(t, export, n.export(id, private))
		same(t, "the Markdown", golden(t, "format1.md"),
			n.export(id, thread.ExportOptions{Format: thread.ExportMarkdown, Private: true}))
		t.Log("each delta's seq is still a cursor")
		log := n.log(id)
		run := log[slices.IndexFunc(log, func(e thread.Event) bool { return e.Seq-e.PreviousSeq > 1 })]
		same(t, "the rest of the text", " é\x00 now.",
			n.Follow(id, run.PreviousSeq+1).Until(thread.ItemDelta).Payload.(*thread.DeltaPayload).Delta)
		contains(t, harness.JSON(n.history(id)), secretAnswer, secretResult, secretSummary)
	})
}

func TestABadExportAddsNothing(t *testing.T) {
	good := strings.SplitAfter(golden(t, "format1.jsonl"), "\n")
	good = good[:len(good)-1]
	last := len(good)
	find := func(text string) int {
		return 1 + slices.IndexFunc(good, func(line string) bool { return strings.Contains(line, text) })
	}
	type fault struct {
		export, cause string
		line          int
	}
	edit := func(old, text, cause string) fault {
		return fault{strings.Replace(strings.Join(good, ""), old, text, 1), cause, find(old)}
	}
	without := func(line int) string { return strings.Join(slices.Delete(slices.Clone(good), line-1, line), "") }
	faults := map[string]fault{
		"cut at a line":   {without(last), "cut short", last - 1},
		"cut in a line":   {without(last)[:len(without(last))-20], "cut short", last - 1},
		"a line lost":     {without(last - 1), "lines were lost", last - 1},
		"an item lost":    {without(find(`"type":"item"`)), "item_ids", find(`"type":"item"`)},
		"something after": {strings.Join(good, "") + "{}\n", "after the export's end", last + 1},
		"a backup":        {"SQLite format 3\x00\xff", "this is a backup", 1},
		"Markdown":        {golden(t, "format1.md"), "Markdown", 1},
		"newer":           edit(`"version":1`, `"version":2`, "newer than supported"),
		"not JSON":        edit(`"type":"event"`, `"type":event`, "not valid JSON"),
		"not UTF-8":       edit(`é`, "\xe9", "not UTF-8"),
		"unknown record":  edit(`"type":"message"`, `"type":"memo"`, `"memo" is unknown`),
		"wrong type":      edit(`"steer_count":0`, `"steer_count":"0"`, "turn.steer_count cannot be a JSON string"),
		"bad time":        edit(`"timestamp":"`, `"timestamp":"at `, "RFC 3339"),
		"bad id":          edit(`{"id":"thr_`, `{"id":"../thr_`, "is not an id"),
		"bad link":        edit(`"parent_turn_id":"`, `"parent_turn_id":"../`, "is not an id"),
		"bad status":      edit(`"status":"completed"`, `"status":"done"`, `"done" is not one of`),
		"bad rule":        edit(`"title":`, `"rules":[{"effect":"maybe"}],"title":`, "rules[0]"),
		"seq falls":       edit(`{"seq":3,`, `{"seq":1,`, "does not rise"),
		"bad event name":  edit(`"event":"turn.started"`, `"event":"x\ndata: y"`, "name of an event"),
		"unknown item":    edit(`"item_id":"item_`, `"item_id":"item_x`, "does not have"),
		"a stray child":   edit(`"parent_thread_id":"`, `"parent_thread_id":"x`, "must follow its root"),
	}
	dbtest.Each(t, func(t *testing.T) {
		n := newNode(t)
		db := n.db()
		empty := rows(db)
		for name, fault := range faults {
			t.Log(name)
			_, err := n.tryImport(fault.export, thread.ImportOptions{})
			refused(t, err, fmt.Sprintf("t.jsonl:%d: ", fault.line), fault.cause)
			same(t, "the rows", empty, rows(db))
		}
		same(t, "the calls in the ledger", 0, n.usage().ModelCalls)
	})
}

func TestAnImportThatTheStoreFails(t *testing.T) {
	export := golden(t, "format1.jsonl")
	dbtest.Each(t, func(t *testing.T) {
		n := newNode(t)
		db := n.db()
		empty := rows(db)
		t.Log("a child that cannot be published takes its root with it")
		mend := db.FailInserts("threads", "parent_id IS NOT NULL")
		_, err := n.tryImport(export, thread.ImportOptions{})
		same(t, "the error's code", thread.CodeUnavailable, thread.CodeOf(err))
		same(t, "the rows", empty, rows(db))
		mend()

		t.Log("usage that cannot be charged at once is charged later")
		mend = db.FailInserts("usage_calls", "n > 0")
		n.add(export)
		same(t, "the calls in the ledger", 0, n.usage().ModelCalls)
		mend()
		n.add(export)
		same(t, "the calls in the ledger", 11, n.usage().ModelCalls)
	})
}
