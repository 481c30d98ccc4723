// Package data_test holds export, import and backup to their guarantees.
package data_test

import (
	"bytes"
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/holdfast-runtime/holdfast/client"
	"github.com/holdfast-runtime/holdfast/internal/model/scripted"
	"github.com/holdfast-runtime/holdfast/internal/testkit/dbtest"
	"github.com/holdfast-runtime/holdfast/internal/testkit/harness"
	"github.com/holdfast-runtime/holdfast/internal/testkit/replay"
	"github.com/holdfast-runtime/holdfast/thread"
)

func TestMain(m *testing.M) { harness.Main(m) }

// What only the model may see.
const (
	secretAnswer  = "PRIVATE-answer"
	secretResult  = "PRIVATE-result"
	secretSummary = "PRIVATE-summary"
)

// node is a daemon, and the last request that its model got.
type node struct {
	*harness.Client
	t    *testing.T
	site *harness.Site
	api  *client.Client
	last *atomic.Pointer[scripted.Request]
}

func newSite(t *testing.T, config ...string) *node {
	n := &node{t: t, last: new(atomic.Pointer[scripted.Request])}
	n.site = harness.NewSite(t, n.reply, config...)
	return n
}

func newNode(t *testing.T, config ...string) *node { return newSite(t, config...).serve() }

// peer has the same model and workspace, and an empty store. It is not yet serving.
func (n *node) peer() *node {
	site := n.site.Another()
	site.Database = dbtest.Reused(n.t)
	return &node{t: n.t, site: site, last: n.last}
}

func (n *node) serve() *node { return n.at(n.site.Serve().Client) }

func (n *node) at(daemon *harness.Client) *node {
	n.Client, n.api = daemon, client.New(daemon.URL, harness.Token)
	n.t.Cleanup(n.api.Close)
	return n
}

// reply does what the prompt's first word says.
func (n *node) reply(r *scripted.Request) scripted.Reply {
	n.last.Store(r)
	// A summary and the prompt after it make one message.
	prompt := r.LastUser()[strings.LastIndex(r.LastUser(), "\n")+1:]
	word, rest, _ := strings.Cut(prompt, " ")
	switch {
	case r.Step() > 0:
	case word == "bash":
		return scripted.Use("bash", harness.JSON(map[string]string{"command": rest}))
	case word == "job":
		return scripted.Use("bash", harness.JSON(map[string]any{"command": rest, "background": true}))
	case word == "ask":
		return scripted.Use("request_user_input",
			`{"questions":[{"id":"q","question":"Which <one>?","allow_free_text":true}]}`)
	case word == "lookup":
		return scripted.Use("lookup", `{"for":"a & b"}`)
	case word == "spawn":
		return scripted.Use("spawn_agent", harness.JSON(map[string]string{"prompt": rest}))
	case word == "swarm":
		return scripted.Reply{Calls: slices.Repeat([]scripted.Call{{Name: "spawn_agent",
			Arguments: `{"prompt":"help"}`}}, 5)}
	case word == "hang":
		return scripted.Reply{Text: []string{"half a "}, Pause: func(ctx context.Context) { <-ctx.Done() }}
	case prompt != "go on" && strings.Contains(strings.ToLower(r.LastUser()), "summar"):
		return scripted.Say(secretSummary)
	}
	return scripted.Reply{Reasoning: []string{"hm"}, Text: []string{"Done", " é\x00", " now."}}
}

func (n *node) run(id thread.ID, prompt string) thread.Turn {
	n.t.Helper()
	return n.Ends(n.Start(id, prompt), thread.Completed)
}

// history takes a turn, and returns what the strict model accepted as the history before it.
func (n *node) history(id thread.ID) []scripted.Message {
	n.t.Helper()
	n.run(id, "go on")
	return n.last.Load().Messages
}

// richThread has every kind of item, a child, and each kind of private value.
func (n *node) richThread() thread.ID {
	n.t.Helper()
	id := n.NewThread(
		`{"title":"Rich","system_prompt":"Be brief.","metadata":{"a":"<b>"},"dynamic_tools":[{"name":"lookup"}]}`)
	n.run(id, "first")
	n.Ends(harness.As[thread.Started](n.Post(harness.ThreadPath(id)+"/compact", ""), http.StatusAccepted).Turn,
		thread.Completed)

	turn := n.Start(id, "bash echo out; true")
	n.Allow(n.Approval(turn).ID)
	n.Ends(turn, thread.Completed)

	turn = n.Wait(n.Start(id, "ask"))
	question := n.Snapshot(id).PendingUserInputs[0]
	harness.As[any](n.Post(fmt.Sprintf("/v1/user-input/%s/%s", id, question.ID),
		`{"answers":[{"id":"q","label":"x","value":"`+secretAnswer+`"}]}`), http.StatusOK)
	n.Ends(turn, thread.Completed)

	turn = n.Wait(n.Start(id, "lookup"))
	call := n.Snapshot(id).PendingToolCalls[0]
	harness.As[any](n.Post(fmt.Sprintf("%s/tool-calls/%s/result", harness.TurnPath(turn), call.CallID),
		`{"success":true,"content":[{"type":"input_text","text":"`+secretResult+`"}]}`), http.StatusAccepted)
	n.Ends(turn, thread.Completed)

	n.run(id, "spawn help")
	return id
}

var private = thread.ExportOptions{Private: true}

func (n *node) export(id thread.ID, opts thread.ExportOptions) string {
	n.t.Helper()
	var out bytes.Buffer
	harness.Check(n.t, n.api.Export(n.t.Context(), id, &out, opts))
	return out.String()
}

func (n *node) tryImport(export string, opts thread.ImportOptions) (thread.Imported, error) {
	opts.Name = "t.jsonl"
	return n.api.Import(n.t.Context(), strings.NewReader(export), opts)
}

// add imports an export of one thread.
func (n *node) add(export string, opts ...thread.ImportOptions) thread.ImportedThread {
	n.t.Helper()
	imported, err := n.tryImport(export, append(opts, thread.ImportOptions{})[0])
	harness.Check(n.t, err)
	if len(imported.Threads) != 1 {
		n.t.Fatalf("imported %+v, want one thread", imported)
	}
	return imported.Threads[0]
}

func (n *node) remove(id thread.ID) {
	n.t.Helper()
	harness.Check(n.t, n.api.DeleteThread(n.t.Context(), id))
}

func (n *node) db() *dbtest.DB { return dbtest.Open(n.t, n.site.Data, n.site.Database) }

// rows counts all that an import can write.
func rows(db *dbtest.DB) map[string]int64 {
	counts := map[string]int64{}
	for _, table := range []string{"threads", "turns", "items", "events", "transcript", "forks", "imports", "staged"} {
		counts[table] = db.Int(`SELECT count(*) FROM ` + table)
	}
	return counts
}

// log reads a thread's events without judging them.
func (n *node) log(id thread.ID) []thread.Event {
	n.t.Helper()
	last, stream := n.Snapshot(id).LatestSeq, n.Follow(id, 0)
	defer stream.Close()
	stream.UntilFunc(func(e thread.Event) bool { return e.Seq == last })
	return stream.Seen
}

func (n *node) usage() thread.UsageTotals { return n.usageOf("") }

func (n *node) usageOf(id thread.ID) thread.UsageTotals {
	n.t.Helper()
	report, err := n.api.Usage(n.t.Context(), thread.UsageQuery{Thread: id})
	harness.Check(n.t, err)
	return report.Totals
}

func same[T any](t *testing.T, what string, want, got T) {
	t.Helper()
	if diff := cmp.Diff(want, got, replay.Public); diff != "" {
		t.Fatalf("%s (-want +got):\n%.4000s", what, diff)
	}
}

func contains(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Fatalf("%q is missing from %.4000s", part, text)
		}
	}
}

func lacks(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if i := strings.Index(text, part); i >= 0 {
			t.Fatalf("%q is in %.400s", part, text[max(0, i-200):])
		}
	}
}

func refused(t *testing.T, err error, parts ...string) {
	t.Helper()
	if code := thread.CodeOf(err); code != thread.CodeInvalid {
		t.Fatalf("got %v (%s), want a refusal that says %q", err, code, parts)
	}
	contains(t, err.Error(), parts...)
}
