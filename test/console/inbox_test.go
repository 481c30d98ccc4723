package console_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/holdfast-runtime/holdfast/internal/testkit/browser"
	"github.com/holdfast-runtime/holdfast/internal/testkit/harness"
	"github.com/holdfast-runtime/holdfast/internal/testkit/mcptest"
	"github.com/holdfast-runtime/holdfast/thread"
)

const (
	open    = ".request:not(.ended) "
	colours = `"options":[{"label":"Red","description":"Warm"},{"label":"Blue","description":"Cool"}]`
	askOne  = `request_user_input {"questions":[{"id":"a","header":"Colour","question":"Which one?",` +
		`"allow_free_text":true,` + colours + `}]}`
	askThree = `request_user_input {"questions":[{"id":"a","header":"A","question":"Which one?",` + colours + `},
		{"id":"b","header":"B","question":"Which sizes?",
			"multi_select":true,"options":[{"label":"Small"},{"label":"Large"}]},
		{"id":"c","header":"C","question":"Why?"}]}`
)

func writing(name string) string {
	return `write {"path":` + harness.JSON(name) + `,"content":"new\n-- kept\n"}`
}

// said waits for a turn's end, and requires that its last message holds each text.
func (d *desk) said(t *testing.T, turn thread.Turn, texts ...string) {
	t.Helper()
	for events := d.Follow(turn.ThreadID, 0); events.Until(thread.TurnCompleted).TurnID != turn.ID; {
	}
	items := d.Snapshot(turn.ThreadID).Items
	for _, text := range texts {
		if last := items[len(items)-1].Detail; !strings.Contains(last, text) {
			t.Fatalf("the model said %q, want %q in it", last, text)
		}
	}
}

func TestInbox(t *testing.T) {
	t.Parallel()
	d := newDesk(t, harness.NewSite(t, obey, "mcp.tracker.command = "+harness.JSON(mcptest.Command(mcptest.Serves))))
	d.Sees(".empty", "Nothing needs you")

	// An approval shows its diff, is counted in the title, and takes one tap.
	d.site.Write("a.txt", "-- old\n-- kept\n")
	turn := d.begin(`{"title":"Tidy up"}`, `edit {"path":"a.txt","old_text":"-- old","new_text":"new"}`)
	d.Sees(".request", "Edit a.txt", "Tidy up")
	d.Until(`document.title === '(1) Inbox · holdfast'`)
	equal(t, browser.Eval[[]string](d.Tab, `texts('.diff del, .diff ins')`), []string{"-- old", "new"})
	d.Press("Allow")
	d.said(t, turn, "a.txt")
	equal(t, d.site.Read("a.txt"), "new\n-- kept\n")
	d.Until(`document.title === 'Inbox · holdfast'`)

	// An allowance can be remembered. The rule is shown beforehand, and can be removed, as a grant can.
	turn = d.begin(`{"granted":{"env":["A_TOKEN","B_TOKEN"]}}`, writing("b.txt"))
	d.Click(open+"button", "More")
	d.Sees(open+".rules", "allow "+d.site.Workspace+"/b.txt")
	d.Press("Always allow")
	d.said(t, turn, "b.txt")
	settings := d.Snapshot(turn.ThreadID).Thread
	equal(t, []any{len(settings.Rules), settings.Posture}, []any{1, thread.Ask})
	d.Go(page(turn.ThreadID))
	for _, entry := range []string{d.site.Workspace + "/b.txt", "A_TOKEN"} {
		d.Press("Remove " + entry)
		d.Lacks(".rules", entry)
	}
	settings = d.Snapshot(turn.ThreadID).Thread
	equal(t, []any{len(settings.Rules), settings.Granted.Env}, []any{0, []string{"B_TOKEN"}})
	d.Go("#/inbox")

	turn = d.begin("", writing("c.txt"))
	d.Click(open+"button", "More")
	d.Press("Allow all edits in the workspace")
	d.said(t, turn, "c.txt")
	equal(t, d.Snapshot(turn.ThreadID).Thread.Rules, []thread.Rule{{Effect: "allow", Path: "**", Tool: "edits"}})

	// One that cannot be is not offered.
	turn = d.begin("", `bash {"command":"$UNSET echo once"}`)
	d.Click(open+"button", "More")
	d.Click(open+"button", "full access")
	d.Sees("dialog", "without asking you")
	d.Keys("\x1b")
	d.Lacks(open+"button", "Always allow")
	d.Lacks(open+"button", "all edits")
	d.Press("Allow")
	d.said(t, turn, "once")
	equal(t, d.Snapshot(turn.ThreadID).Thread.Posture, thread.Ask)

	// An MCP call shows its input, and the keyboard is enough to allow it.
	d.Sees(".empty", "Nothing needs you")
	turn = d.begin("", `tracker__count {"label":"slow"}`)
	d.Sees(open+"h2", "Use tracker · count")
	d.Sees(open+".output", `"label":"slow"`)
	d.Keys("gu")
	d.Sees("h1", "Usage")
	d.Keys("gi")
	d.Reach(open+".primary", "Allow")
	d.Keys("\r")
	d.said(t, turn, "ran count")

	// One question takes one tap, and several take a form.
	turn = d.begin("", askOne)
	d.Click(open+".option", "Blue")
	d.said(t, turn, "a: Blue")
	turn = d.begin("", askThree)
	for _, option := range []string{"Blue", "Red", "Small", "Large"} {
		d.Click(open+".option", option)
	}
	d.Type(open+"fieldset:nth-child(2) textarea", "Huge")
	d.Type(open+"fieldset:nth-child(3) textarea", "Because.")
	d.Press("Send answers")
	d.said(t, turn, "a: Red", "b: Small; Large; Other: Huge", "c: Because.")
	d.Sees(".empty", "Nothing needs you")

	// What someone else has answered says so, and keeps the draft.
	turn = d.begin("", askOne)
	d.Type(open+"textarea", "Something greenish")
	asked := d.Snapshot(turn.ThreadID).PendingUserInputs[0]
	equal(t, d.Post(fmt.Sprintf("/v1/user-input/%s/%s", turn.ThreadID, asked.ID),
		`{"answers":[{"id":"a","label":"Red"}]}`).Status, http.StatusOK)
	d.Sees(".request", "Someone else has already answered this.")
	d.Sees(".request textarea", "Something greenish")
	d.Press("Dismiss")
}

func TestTabsShareOneFeed(t *testing.T) {
	t.Parallel()
	d, first := harness.NewSite(t, obey).Serve(), browser.Open(t)
	g, id := newGateway(t, d.URL), d.NewThread("")
	first.LogIn(d.Client, g.URL)
	first.Go(page(id))
	first.Sees(".empty", "A fresh thread")
	first.SetHidden(true)
	second := first.Another()
	second.Load(g.URL + "/")
	second.Sees(".empty", "Nothing needs you")
	for g.streams.Load() != 1 {
		harness.Await(t, g.counted, "the tabs to hold one stream")
	}

	// The hidden tab has no stream, yet counts what waits, and catches up when it is shown.
	d.Start(id, writing("a.txt"))
	first.Until(`document.title.startsWith('(1) ')`)
	second.Load("about:blank")
	d.Allow(d.Snapshot(id).PendingApprovals[0].ID)
	first.Until(`!document.title.startsWith('(')`)
	d.Follow(id, 0).Until(thread.TurnCompleted)
	first.SetHidden(false)
	showsExactly(t, first, d.Snapshot(id).Items)
}
