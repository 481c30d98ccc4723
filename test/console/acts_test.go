package console_test

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"testing"

	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/chromedp"

	"github.com/holdfast-runtime/holdfast/internal/testkit/browser"
	"github.com/holdfast-runtime/holdfast/internal/testkit/harness"
	"github.com/holdfast-runtime/holdfast/thread"
)

// deskBehind is a desk whose network can fail.
func deskBehind(t *testing.T, site *harness.Site) (*desk, *gateway) {
	d := &desk{Daemon: site.Serve(), Tab: browser.Open(t), site: site}
	g := newGateway(t, d.URL)
	d.LogIn(d.Client, g.URL)
	return d, g
}

func holds(text string) string {
	return fmt.Sprintf("find(%q)?.value === %s", message, harness.JSON(text))
}

func (d *desk) queue(id thread.ID, prompt string, files ...thread.Attachment) {
	body := harness.JSON(thread.Prompt{Prompt: prompt, Queue: true, Files: files})
	harness.As[thread.Started](d.Post(harness.ThreadPath(id)+"/turns", body), http.StatusCreated)
	d.Sees(".queued", prompt)
}

func (d *desk) statuses(id thread.ID) (statuses []thread.Status) {
	for _, turn := range d.Snapshot(id).Turns {
		statuses = append(statuses, turn.Status)
	}
	return statuses
}

func TestATapDoesWhatItWasAimedAtAndOnlyOnce(t *testing.T) {
	t.Parallel()
	d, g := deskBehind(t, harness.NewSite(t, obey))
	id := d.NewThread("")
	d.AsPhone()
	d.Go(page(id))
	d.Type(message, "hang Working.")
	d.DoubleClick("button", "Send")
	d.Sees(".agent_message", "Working.")

	// The second tap falls on the row above, which has moved down.
	d.queue(id, "hang First.")
	d.queue(id, "Second,")
	d.DoubleClick("button", "Withdraw")
	d.Until(holds("Second,"))

	// A row that comes under a finger is not pressed.
	land := d.Aim("button", "Withdraw")
	d.queue(id, "Third.")
	land()
	d.Type(message, "Typed.")

	// The prompt comes back even if every answer is lost, and the page is closed.
	losing := g.Lose("/cancel")
	d.Press("Withdraw")
	losing.Hit()
	d.Lacks(".queued", "Third.")
	d.Load("about:blank")
	losing.End()
	d.Load(g.URL + "/" + page(id))
	d.Until(holds("Typed.\n\nThird."))

	// A withdrawal that comes late stops nothing, and nor does a Stop that was meant for the turn before.
	slow := g.Hold("/cancel")
	d.Press("Withdraw")
	slow.Hit()
	land = d.Aim("button", "Stop")
	d.Post(harness.TurnPath(d.Snapshot(id).Turns[0])+"/interrupt", "")
	d.Sees(".agent_message", "First.")
	land()
	told := d.Expect(".toast", "was not stopped")
	slow.End()
	told()
	equal(t, d.statuses(id), []thread.Status{thread.Interrupted, thread.InProgress, thread.Canceled, thread.Canceled})

	d.queue(id, "Fourth.", thread.Attachment{File: thread.File{Name: "notes.txt"}, Data: []byte("notes")})
	d.DoubleClick("button", "Stop")
	d.Until(holds("Typed.\n\nThird.\n\nFourth."))
	d.Sees(".pill", "Stopped")
	equal(t, d.Snapshot(id).Turns[4].StartedAt.IsZero(), true)
	d.Sees(".attachments", "notes.txt")
	d.Press("Send")
	d.Sees(".user_message", "Fourth.", "notes.txt")
	d.Lacks(".attachments", "notes.txt")

	d.Press("Details and actions")
	told = d.Expect(".toast", "This is the fork")
	d.DoubleClick("button", "Fork")
	told()
	equal(t, len(harness.As[[]thread.Thread](d.Get("/v1/threads"), http.StatusOK)), 2)

	// The second tap on Steer stops nothing.
	id = d.Start(d.NewThread(""), "hang Working.").ThreadID
	d.Go(page(id))
	d.Sees(".agent_message", "Working.")
	d.Type(message, "Left.")
	d.DoubleClick("button", "Steer")
	d.Sees(".bubble", "Left.")
	d.queue(id, "Later.")
	equal(t, []any{d.statuses(id)[0], d.Snapshot(id).Turns[0].SteerCount}, []any{thread.InProgress, 1})
}

func TestADialogActsOnWhatItShowed(t *testing.T) {
	t.Parallel()
	d := newDesk(t, harness.NewSite(t, obey))
	id := d.begin(`{"permission_posture":"auto_review"}`, "One.").ThreadID
	d.Go(page(id))
	for _, action := range [][2]string{{"Undo last turn", "Undo"}, {"Delete", "Delete"}} {
		d.Sees(".pill", "Done")
		d.Press(action[0])
		d.Sees("dialog blockquote", "One.")
		d.Wait(d.Start(id, writing(action[1]+".txt")))
		d.Sees(".rows", action[1]+".txt")
		d.Click("dialog button", action[1])
		d.Sees("dialog .problem", "changed since you saw it")
		d.Keys("\x1b")
	}

	// A held Enter opens a dialog, and does not go on to press what is in it.
	d.Reach("button", "Delete")
	for _, repeat := range []bool{false, true} {
		_, err := chromedp.Call(d.Context(), input.DispatchKeyEvent, input.DispatchKeyEventParams{
			Type: "keyDown", Key: "Enter", Text: "\r", WindowsVirtualKeyCode: '\r', AutoRepeat: &repeat})
		harness.Check(t, err)
	}
	d.Click("dialog button", "Cancel")

	// Full access is asked about, and a refusal changes nothing.
	const posture = `all('select').find((select) => select.querySelector('[value=full_access]'))`
	browser.Eval[bool](d.Tab, "("+posture+".focus(), true)")
	d.Keys("f")
	d.Sees("dialog", "without asking you")
	d.Keys("\x1b")
	d.Until(posture + ".value === 'auto_review'")
	equal(t, d.Snapshot(id).Thread.Posture, thread.AutoReview)

	d.site.Write("Delete.txt", "mine")
	d.Press("Retry last turn")
	d.Click("dialog label", "Restore files")
	d.Click("dialog button", "Retry")
	d.Sees("dialog .problem", "Delete.txt (it was changed by someone else)")
	d.Click("dialog label", "Retry all the same")
	told := d.Expect(".toast", "Not restored: Delete.txt")
	d.Click("dialog button", "Retry")
	told()
}

func TestDraftsOutlastReloadsAndOtherTabs(t *testing.T) {
	t.Parallel()
	site, home := harness.NewSite(t, obey), t.TempDir()
	harness.Check(t, os.Mkdir(filepath.Join(home, "project"), 0o700))
	site.Environ = append(site.Environ, "HOME="+home)
	d := newDesk(t, site)
	d.Go("#/new")
	d.Type(".task", "A task.")
	d.Type(".field.wide input", "~/project")
	d.Click("label", "Plan")
	d.Keys("\r")
	d.Click("label", "Work in a worktree")
	d.Load("about:blank")
	d.Load(d.URL + "/#/new")
	d.Sees(".task", "A task.")
	d.Sees("label:has(:checked)", "Plan", "Work in a worktree")
	d.Press("Start")
	d.Sees(".problem", "git")
	d.Click("label", "Work in a worktree")
	d.DoubleClick("button", "Start")
	d.Sees(".agent_message", "A task.")
	threads := harness.As[[]thread.Thread](d.Get("/v1/threads"), http.StatusOK)
	equal(t, []any{len(threads), threads[0].Mode, threads[0].Workspace}, []any{1, thread.ModePlan, home + "/project"})

	// Each tab keeps its own, and a new tab finds what a closed one has left.
	address := d.URL + "/" + page(threads[0].ID)
	d.Type(message, "The first tab's.")
	second := d.Another()
	second.Load(address)
	second.Until(holds("The first tab's."))
	second.Type(message, "The second tab's.\n")
	second.Sees(".agent_message", "The second tab's.")
	second.Until(holds(""))
	d.Load("about:blank")
	second.Load("about:blank")
	second.Load(address)
	second.Until(holds("The first tab's."))
}

func TestWhatMayBeStaleSaysSoAndCatchesUp(t *testing.T) {
	t.Parallel()
	d, g := deskBehind(t, harness.NewSite(t, obey))
	d.Sees(".empty", "Nothing needs you")
	const calling = `{"dynamic_tools":[{"name":"look","description":"x","input_schema":{"type":"object"}}]}`
	for range 105 {
		d.begin(calling, "look {}")
	}
	failing := g.Fail("/v1/inbox")
	id := d.begin("", writing("a.txt")).ThreadID
	d.Sees(".stale", "may be out of date")
	d.Lacks(".empty", "Nothing needs you")
	failing.End()
	d.Sees(".request", "a.txt")
	d.Lacks(".stale", "may be out of date")

	// A thread that cannot be followed.
	failing = g.Fail("/threads/.*/events")
	d.Go(page(id))
	d.Sees(".request", "a.txt")
	down := g.Fail("GET /v1/threads/" + string(id) + `\?`)
	d.Sees(".composer .stale", "may be out of date")
	d.Shot("stale")
	d.Allow(d.Snapshot(id).PendingApprovals[0].ID)
	down.End()
	failing.End()
	d.Sees(".pill", "Done")
	d.Lacks(".stale", "may be out of date")

	// A revoked login clears the tab that has no connection of its own, too.
	d.SetHidden(true)
	second := d.Another()
	second.Load(g.URL + "/")
	second.Sees(".empty", "Nothing needs you")
	equal(t, d.Do(http.MethodDelete, "/v1/logins", "").Status, http.StatusNoContent)
	second.Sees("body", "revoked")
	defer g.Hold("/v1/").End()
	d.Until(`document.title.startsWith('Log in') && !all('.composer').length`)
}
