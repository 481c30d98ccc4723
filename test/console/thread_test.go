package console_test

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/holdfast-runtime/holdfast/internal/model/scripted"
	"github.com/holdfast-runtime/holdfast/internal/testkit/browser"
	"github.com/holdfast-runtime/holdfast/internal/testkit/dbtest"
	"github.com/holdfast-runtime/holdfast/internal/testkit/harness"
	"github.com/holdfast-runtime/holdfast/internal/testkit/mcptest"
	"github.com/holdfast-runtime/holdfast/thread"
)

// shown is the thread in view.
func (d *desk) shown() thread.Snapshot {
	d.Until(`location.hash.startsWith('#/threads/')`)
	return d.Snapshot(browser.Eval[thread.ID](d.Tab, `location.hash.split('/').pop()`))
}

func TestWorkingInAThread(t *testing.T) {
	t.Parallel()
	d := newDesk(t, harness.NewSite(t, obey))
	d.site.Write("sub/keep", "")
	d.Keys("gn")
	d.Sees("select", "test")
	d.Click("label", "Operate")
	d.Click("label", "Full access")
	d.Type(".field.wide input", "nowhere")
	d.Type(".task", "hang First words.\n")
	d.Click("dialog button", "Give full access")
	d.Sees(".problem", "nowhere")
	d.Type(".field.wide input", "sub")
	d.Type(".form-grid > .field:not(.wide) input[list]", "other-model")
	d.Press("Start")
	d.Click("dialog button", "Give full access")
	d.Sees(".agent_message", "First words.")
	source := d.shown().Thread
	equal(t, []any{source.Mode, source.Posture, source.Model, filepath.Base(source.Workspace)},
		[]any{thread.ModeOperate, thread.FullAccess, "other-model", "sub"})

	d.Type(message, "A steer.\n")
	d.Sees(".bubble", "A steer.")
	for _, prompt := range []string{writing("a.txt"), "Never mind."} {
		d.Until(`find('.composer textarea').value === ''`)
		d.Type(message, prompt)
		d.Press("Queue")
		d.Sees(".queued", prompt[:5])
	}
	d.Press("Withdraw")
	d.Lacks(".queued", "Never mind.")
	d.Sees(message, "Never mind.")
	d.Type(message, "")
	d.Press("Stop")
	d.Sees(message, writing("a.txt"))
	d.Sees(".pill", "Stopped")
	d.Press("Send")
	d.Sees(".turn-end", "Stopped", "Done")
	d.Sees(".diff ins", "new")
	showsExactly(t, d.Tab, d.shown().Items)

	d.Press("Undo last turn")
	d.Click("dialog label", "Restore files")
	d.Click("dialog button", "Undo")
	d.Sees(message, writing("a.txt"))
	equal(t, []any{d.shown().Thread.ForkedFrom, d.site.Read("sub/a.txt")}, []any{source.ID, ""})
	d.Type(message, "Something else.\n")
	d.Click("summary", "Thought")
	d.Sees(".unfolded", "Let me repeat it.")
	for _, action := range [][]string{{"Retry last turn", "Retry"}, {"Fork"}} {
		before := d.shown().Thread.ID
		if d.Press(action[0]); len(action) > 1 {
			d.Click("dialog button", action[1])
		}
		d.Sees(fmt.Sprintf(`.origin a[href$=%q]`, before), "forked")
		d.Sees(".pill", "Done")
		showsExactly(t, d.Tab, d.shown().Items)
	}

	d.Press("Compact history")
	d.Click("dialog button", "Compact")
	d.Sees(".context_compaction", "History compacted")
	d.Sees(".pill", "Done")
	d.Press("Rename")
	d.Type("dialog input", "A better name\n")
	d.Sees("h1", "A better name")
	d.Press("Archive")
	d.Sees(".thread-header", "Archived")
	d.Lacks(".recent", "A better name")
	last := d.shown().Thread.ID
	d.Press("Delete")
	d.Click("dialog button", "Delete")
	d.Sees("h1", "Threads")
	d.Get(harness.ThreadPath(last)).Refused(http.StatusNotFound, string(last))

	d.Go(page(source.ID))
	d.Sees(".bubble", "A steer.")
	equal(t, d.Do(http.MethodDelete, harness.ThreadPath(source.ID), "").Status, http.StatusNoContent)
	d.Sees(".empty", "There is no such thread")
	d.Lacks(fmt.Sprintf(`.recent a[href$=%q]`, source.ID), "")
}

func TestThreadOnAnExternalAgentShowsItsFailure(t *testing.T) {
	t.Parallel()
	d := newDesk(t, harness.NewSite(t, obey, `agents.broken.command = ["sh", "-c", "echo out of order >&2; exit 3"]`))
	d.Go("#/new")
	d.Until(`texts('option:enabled').includes('broken')`)
	browser.Eval[bool](d.Tab, `find('select').focus(), true`)
	d.Keys("b")
	d.Type(".task", "Hello.\n")
	d.Sees(".callout.failed", "out of order")
	equal(t, d.shown().Thread.Agent, "broken")
	d.Lacks("button", "Compact")
	d.Go("#/threads")
	d.Sees(".thread-list .meta", "broken")
}

func TestImagesRetriesBudgetsAndCompaction(t *testing.T) {
	t.Parallel()
	var retried atomic.Bool
	summarized := make(chan struct{})
	d := newDesk(t, harness.NewSite(t, func(r *scripted.Request) scripted.Reply {
		switch {
		case !retried.Swap(true):
			return scripted.Reply{Status: http.StatusTooManyRequests, Body: "slow down"}
		case strings.Contains(r.LastUser(), "<record>"):
			return scripted.Reply{Text: []string{"A summary."}, Pause: func(ctx context.Context) {
				select {
				case <-summarized:
				case <-ctx.Done():
				}
			}}
		}
		return obey(r)
	}))
	id := d.NewThread("")
	start := func(body string) {
		d.Wait(harness.As[thread.Started](d.Post(harness.ThreadPath(id)+"/turns", body), http.StatusCreated).Turn)
	}
	start(`{"prompt":"Look.","images":["data:image/png;base64,` + mcptest.PNG + `"]}`)
	start(`{"prompt":"glob {\"pattern\":\"*\"}","budget":{"max_model_calls":1}}`)
	d.Go(page(id))
	d.Sees(".user_message .thumbnail img", "")
	d.Sees(".aside", "Trying again")
	d.Sees(".turn-end", "not metered")
	d.Sees(".callout.failed", "budget is spent")

	// A compaction takes no steer, so the message waits for it.
	d.Post(harness.ThreadPath(id)+"/compact", "")
	d.Sees("button", "Steer")
	d.Type(message, "Afterwards.\n")
	d.Sees(".queued", "Afterwards.")
	close(summarized)
	d.Sees(".context_compaction", "History compacted")
	d.Sees(".bubble", "Afterwards.")
}

func TestThreadListIsLiveAndSearchIsText(t *testing.T) {
	t.Parallel()
	d := newDesk(t, harness.NewSite(t, obey))
	d.Keys("/")
	d.Sees(".empty", "No threads yet")
	d.begin(`{"title":"Haystack"}`, "About the needle (and more).")
	turn := d.begin(`{"title":"Busy"}`, writing("a.txt"))
	d.Sees(".thread-list li:first-child", "Busy", "Needs you")
	d.Allow(d.Approval(turn).ID)
	d.Sees(".thread-list li:first-child", "Done")

	d.Type("[type=search]", "needle (and")
	d.Sees("mark", "needle")
	d.Lacks(".thread-list", "Busy")
	d.Type("[type=search]", `zz" OR * \ [`)
	d.Sees(".empty", "No thread matches")
}

func TestChildrenContextAndUsage(t *testing.T) {
	t.Parallel()
	site := harness.NewSite(t, obey)
	config, err := os.ReadFile(site.ConfigPath)
	harness.Check(t, err)
	config = append(config, "context_window = 20000\nprice = { input = 100, cached = 100, output = 100 }\n"...)
	harness.Check(t, os.WriteFile(site.ConfigPath, config, 0o600))
	d := newDesk(t, site)
	d.Go("#/usage")
	d.Sees(".empty", "Nothing used yet")

	spawning := func(prompt string) string { return `spawn_agent {"prompt":` + harness.JSON(prompt) + `}` }
	turn := d.begin(`{"title":"Delegate"}`, spawning(spawning(writing("deep.txt"))))
	d.Go(page(turn.ThreadID))
	d.Sees(".agents ul ul a", "deep.txt", "Needs you")
	d.Press("Allow")
	d.Sees(".agents ul ul a", "Done", "$")
	d.Sees(".turn-end", "Done", "tokens")
	turn = d.Ends(turn, thread.Completed)
	spent := fmt.Sprintf("$%.2f", turn.TreeTotals.CostUSD)
	d.Sees(".details", spent, fmt.Sprintf("%.0f%%", float64(turn.ContextTokens)/200+1e-9))
	d.Click(".agents ul ul a", "")
	d.Sees(".thread-header", "Child agent")
	d.Lacks(message, "")

	// A call that is cut off has no known cost.
	cut := d.Start(d.NewThread(`{"title":"Cut short","model":"other-model"}`), "hang on")
	d.Follow(cut.ThreadID, 0).Until(thread.ItemDelta)
	d.Post(harness.TurnPath(cut)+"/interrupt", "")
	d.Ends(cut, thread.Interrupted)
	d.Go("#/usage")
	d.Sees(".tiles", spent+"\n+ unknown")
	d.Sees(".bars li", "Delegate\n"+spent, "test-model\n"+spent, "Cut short\ncost unknown", "other-model\ncost unknown")
	d.Sees(".columns li", spent+" + unknown")
	d.Click("label", "Tokens")
	d.Lacks(".bars", "$")
	d.Sees(".bars li", "Cut short\ntokens unknown")
}

// longHistory has turns of so many items each.
func longHistory(sizes ...int) string {
	var messages []thread.Message
	for turn, size := range sizes {
		for i := range size {
			role := map[bool]thread.Role{true: thread.RoleUser, false: thread.RoleAssistant}[i == 0]
			messages = append(messages, thread.Message{Role: role,
				Content: []thread.Block{{Type: thread.BlockText, Text: fmt.Sprint("Item ", turn, ".", i)}}})
		}
	}
	return harness.JSON(thread.Draft{Messages: messages})
}

func TestSnapshotWindowOfItems(t *testing.T) {
	dbtest.Each(t, func(t *testing.T) {
		d := harness.NewSite(t, obey).Serve()
		id := harness.As[thread.Thread](d.Post(harness.ThreadPath(d.NewThread(longHistory(2, 5)))+"/fork", ""),
			http.StatusCreated).ID
		// The last turn is queued while the one before it still adds items.
		asking := d.Start(id, writing("a.txt"))
		approval := d.Approval(asking)
		queued := harness.As[thread.Started](d.Post(harness.ThreadPath(id)+"/turns", `{"prompt":"next","queue":true}`),
			http.StatusCreated)
		d.Allow(approval.ID)
		d.Ends(queued.Turn, thread.Completed)
		for turns := 1; turns <= 4; turns++ {
			path := fmt.Sprint(harness.ThreadPath(id), "?turns=", turns)
			whole := harness.As[thread.Snapshot](d.Get(path), http.StatusOK)
			for items := 1; items <= len(whole.Items)+1; items++ {
				want := whole
				want.Items = whole.Items[max(len(whole.Items)-items, 0):]
				equal(t, harness.As[thread.Snapshot](d.Get(fmt.Sprint(path, "&items=", items)), http.StatusOK), want)
			}
		}
	})
}

func TestLongThreadOpensAtItsEnd(t *testing.T) {
	t.Parallel()
	d := newDesk(t, harness.NewSite(t, obey))
	id := d.NewThread(longHistory(2, 2, 400))
	d.Start(id, "hang Still talking.")
	d.Go(page(id))
	d.Sees(".agent_message", "Still talking.")
	d.Until(`((s) => s.scrollTop > 0 && s.scrollHeight - s.scrollTop - s.clientHeight < 2)(find('.scroller'))`)
	equal(t, browser.Eval[bool](d.Tab, `all('.row').length < 130`), true)

	for range 2 {
		first := browser.Eval[string](d.Tab, `all('.row')[0].dataset.id`)
		d.Press("Show earlier")
		d.Until(fmt.Sprintf(`all('.row')[0].dataset.id !== %q`, first))
		// The reader's place does not move.
		equal(t,
			browser.Eval[bool](d.Tab,
				fmt.Sprintf(`((top) => top > 0 && top < 200)(all('[data-id=%s]')[0].getBoundingClientRect().top)`,
					first)), true)
	}
	d.Lacks("button", "Show earlier")
	showsExactly(t, d.Tab, d.Snapshot(id).Items)
}
