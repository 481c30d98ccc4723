package api_test

import (
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/holdfast-runtime/holdfast/internal/model/scripted"
	"github.com/holdfast-runtime/holdfast/internal/testkit/dbtest"
	"github.com/holdfast-runtime/holdfast/internal/testkit/harness"
	"github.com/holdfast-runtime/holdfast/thread"
)

var tooLong = scripted.Reply{Status: http.StatusBadRequest,
	Body: `{"error":{"message":"This model's maximum context length is 8192 tokens."}}`}

func wantsSummary(r *scripted.Request) bool { return strings.HasPrefix(r.LastUser(), "<record>") }

// summarizing is a model that gives these replies to requests for a summary, in
// order, and leaves the rest to work.
func summarizing(work func(*scripted.Request) scripted.Reply,
	summaries ...scripted.Reply) func(*scripted.Request) scripted.Reply {
	var asked atomic.Int64
	return func(r *scripted.Request) scripted.Reply {
		if wantsSummary(r) {
			return summaries[asked.Add(1)-1]
		}
		return work(r)
	}
}

func answers(*scripted.Request) scripted.Reply { return scripted.Say("An answer.") }

func compact(c *harness.Client, id thread.ID, body string) thread.Turn {
	return harness.As[thread.Started](c.Post(harness.ThreadPath(id)+"/compact", body), http.StatusAccepted).Turn
}

func lastRequest(site *harness.Site) *scripted.Request {
	requests := site.Model.Requests()
	return requests[len(requests)-1]
}

func compactions(c *harness.Client, id thread.ID) []thread.Item {
	c.Events(id)
	return slices.DeleteFunc(c.Snapshot(id).Items, func(item thread.Item) bool {
		return item.Kind != thread.KindCompaction
	})
}

func TestManualCompactionLeavesTheModelOneSummaryAndTheLogWhole(t *testing.T) {
	dbtest.Each(t, func(t *testing.T) {
		site := harness.NewSite(t, summarizing(answers, scripted.Say("OLD-SUMMARY."), scripted.Say("NEW-SUMMARY.")))
		site.Write("AGENTS.md", "A guide.")
		d := site.Serve()
		id := d.NewThread(`{"system_prompt":"My own words."}`)
		d.Ends(compact(d.Client, id, ""), thread.Completed)
		if turn := d.Ends(d.Start(id, "one"), thread.Completed); turn.ContextTokens == 0 {
			t.Error("the turn does not say how full the context is")
		}
		system := lastRequest(site).System
		d.Ends(compact(d.Client, id, `{"reason":"keep the numbers"}`), thread.Completed)
		if record := lastRequest(site).LastUser(); !strings.Contains(record,
			"[user]\none\n\n[assistant]\nAn answer.") || !strings.Contains(record, "keep the numbers") {
			t.Errorf("the model was asked: %s", record)
		}
		d.Ends(d.Start(id, "two"), thread.Completed)
		d.Ends(compact(d.Client, id, ""), thread.Completed)
		equal(t, strings.Contains(lastRequest(site).LastUser(), "OLD-SUMMARY."), true)

		d.Stop()
		d = site.Serve()
		d.Ends(d.Start(id, "three"), thread.Completed)
		sent := lastRequest(site)
		if len(sent.Messages) != 1 || !strings.HasSuffix(sent.LastUser(), "NEW-SUMMARY.\n\nthree") ||
			sent.System != system {
			t.Errorf("the model got %+v", sent.Messages)
		}
		equal(t, *compactions(d.Client, id)[2].Metadata.Compaction,
			thread.Compaction{MessagesBefore: 3, MessagesAfter: 1})
		log := harness.JSON(d.Events(id))
		if strings.Contains(log, "SUMMARY") || !strings.Contains(log,
			`},"auto":false,"messages_before":3,"messages_after":1}`) || len(d.Snapshot(id).Items) != 9 {
			t.Errorf("the log is %s", log)
		}
	})
}

func TestFullContextIsCompactedAndKeepsTheRequestAndUnreadSteers(t *testing.T) {
	dbtest.Each(t, func(t *testing.T) {
		site := harness.NewSite(t, summarizing(func(r *scripted.Request) scripted.Reply {
			if strings.Contains(r.LastUser(), "SUMMARY.") {
				return answers(r)
			}
			return together(read("big.txt"), write("new.txt", "x"))
		}, scripted.Say("SUMMARY.")))
		site.Configure("[providers.small]", "base_url = "+harness.JSON(site.Model.URL), `model = "m"`,
			"context_window = 12000")
		site.Write("big.txt", strings.Repeat("a line of some thirty bytes...\n", 1000))
		d := site.Serve()
		turn := d.Start(d.NewThread(`{"model_provider":"small"}`), "the request")
		approval := d.Approval(turn)
		d.Post(harness.TurnPath(turn)+"/steer", `{"prompt":"a steer"}`)
		d.Allow(approval.ID)
		d.Ends(turn, thread.Completed)

		if sent := lastRequest(site); len(sent.Messages) != 1 ||
			!strings.Contains(sent.LastUser(), "SUMMARY.") ||
			!strings.HasSuffix(sent.LastUser(), "\"new.txt\"\n\nthe request\n\na steer") {
			t.Errorf("the model got %+v", sent.Messages)
		}
		equal(t, *compactions(d.Client, turn.ThreadID)[0].Metadata.Compaction,
			thread.Compaction{Auto: true, MessagesBefore: 5, MessagesAfter: 1})
	})
}

func TestTooLongBringsOneCompactionAndOneRetry(t *testing.T) {
	t.Parallel()
	site := harness.NewSite(t, summarizing(func(r *scripted.Request) scripted.Reply {
		if len(r.Messages) > 1 || strings.Contains(r.LastUser(), "hopeless") {
			return tooLong
		}
		return answers(r)
	}, tooLong, scripted.Say("SUMMARY."), scripted.Say("SUMMARY.")))
	d := site.Serve()
	id := d.NewThread("")
	d.Ends(d.Start(id, strings.Repeat("long ", 1000)), thread.Completed)
	d.Ends(d.Start(id, "two"), thread.Completed)
	if sent := site.Model.Requests(); len(sent) != 5 || len(sent[3].LastUser()) > len(sent[2].LastUser())*6/10 {
		t.Fatalf("after %d calls, the record that was too long was not halved", len(sent))
	}
	equal(t, d.Ends(d.Start(id, "hopeless"), thread.Failed).ErrorCode, thread.CodeContextTooLong)
	equal(t, len(site.Model.Requests()), 8)
	equal(t, len(compactions(d.Client, id)), 2)
}

func TestCompactionThatFailsOrIsCutOffChangesNothing(t *testing.T) {
	t.Parallel()
	asked := make(chan struct{}, 8)
	model := summarizing(answers, say(), say(), say(), forever(say("half")), forever(say("half")), say("SUMMARY."))
	site := harness.NewSite(t, func(r *scripted.Request) scripted.Reply {
		reply := model(r)
		if reply.Pause != nil {
			asked <- struct{}{}
		}
		return reply
	})
	p := site.Spawn()
	id := p.NewThread("")
	p.Ends(p.Start(id, "one"), thread.Completed)
	equal(t, p.Ends(compact(p.Client, id, ""), thread.Failed).ErrorCode, thread.CodeNoOutput)

	turn := compact(p.Client, id, "")
	harness.Await(t, asked, "the summary's call")
	p.Post(harness.ThreadPath(id)+"/compact", "").Refused(http.StatusConflict, "already has an active turn")
	p.Post(harness.TurnPath(turn)+"/steer", `{"prompt":"x"}`).Refused(http.StatusConflict, "only compacts")
	p.Post(harness.TurnPath(turn)+"/interrupt", "")
	p.Ends(turn, thread.Interrupted)
	p.Ends(p.Start(id, "two"), thread.Completed)
	equal(t, len(lastRequest(site).Messages), 3)

	turn = compact(p.Client, id, "")
	harness.Await(t, asked, "the summary's call")
	p.Kill()
	p = site.Spawn()
	p.Ends(turn, thread.Completed)
	var statuses []thread.Status
	for _, item := range compactions(p.Client, id) {
		statuses = append(statuses, item.Status)
	}
	equal(t, statuses, []thread.Status{thread.Failed, thread.Interrupted, thread.Interrupted, thread.Completed})
}

func TestCompactionShowsItsRetriesAndCountsAgainstTheBudget(t *testing.T) {
	t.Parallel()
	busy := scripted.Reply{Status: http.StatusTooManyRequests, Body: `{"error":{"message":"slow down"}}`}
	site := harness.NewSite(t, summarizing(func(r *scripted.Request) scripted.Reply {
		if len(r.Messages) > 1 && r.Messages[0].Content == "one" {
			return tooLong
		}
		return answers(r)
	}, busy, scripted.Say("SUMMARY.")))
	d := site.Serve()
	id := d.NewThread("")
	d.Ends(d.Start(id, "one"), thread.Completed)
	started := d.Post(turnsPath(id), `{"prompt":"two","budget":{"max_model_calls":1}}`)
	turn := d.Ends(harness.As[thread.Started](started, http.StatusCreated).Turn, thread.Failed)
	equal(t, []any{turn.ErrorCode, turn.Totals.ModelCalls, compactions(d.Client, id)[0].Status},
		[]any{thread.CodeBudget, int64(1), thread.Completed})
	contains(t, harness.JSON(d.Snapshot(id).Items), "(attempt 2 of 6)", "slow down")

	// The summary was paid for, and is kept.
	d.Ends(d.Start(id, "three"), thread.Completed)
	contains(t, heard(lastRequest(site)), "SUMMARY.\n\ntwo\nassistant: [This turn failed", "\nuser: three")
}
