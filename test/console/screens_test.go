package console_test

import (
	"fmt"
	"io/fs"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/holdfast-runtime/holdfast/internal/testkit/browser"
	"github.com/holdfast-runtime/holdfast/internal/testkit/harness"
	"github.com/holdfast-runtime/holdfast/thread"
)

// noteOpeners keeps, on each dialog, the lines of code that opened it.
const noteOpeners = `
	const { showModal } = HTMLDialogElement.prototype;
	HTMLDialogElement.prototype.showModal = function () {
		this.openers = new Error().stack;
		showModal.call(this);
	};`

// misfits lists what is wider than a phone, and each control that only its placeholder or title names.
const misfits = `[
	...all('html, .page, .scroller, .thread-header, .composer, dialog').filter((e) => e.scrollWidth > 390),
	...all('button, a, input, select, textarea').filter((e) => e.checkVisibility() &&
		!(e.ariaLabel || e.labels?.length || e.matches('button, a') && e.textContent)),
].map((e) => location.hash + ' ' + e.cloneNode().outerHTML)`

// unvisited lists the routes that the router takes for none of some addresses.
const unvisited = `await (async (addresses) => {
	const from = (name) => import(all('script[src]')[0].src.replace('main.js', name));
	const [{ ROUTES }, { routeOf }] = await Promise.all([from('routes.js'), from('router.js')]);
	const visited = addresses.map((address) => routeOf(address.slice(2).split('?')[0]));
	return ROUTES.filter((route) => !visited.includes(route)).map(({ path }) => path);
})(%s)`

// tour inspects screens on a phone, and remembers which.
type tour struct {
	*desk
	t         *testing.T
	addresses []string
	openers   string
}

func (v *tour) screen(name string) {
	v.t.Helper()
	v.Lacks(".loading", "")
	v.Inspect(name)
	equal(v.t, browser.Eval[[]string](v.Tab, misfits), []string{})
	v.addresses = append(v.addresses, browser.Eval[string](v.Tab, "location.hash"))
}

// dialog presses a button, inspects the dialog that it opens, and leaves that.
func (v *tour) dialog(selector, label string) {
	v.t.Helper()
	v.Click(selector, label)
	v.openDialog(label)
}

func (v *tour) openDialog(name string) {
	v.t.Helper()
	v.Sees("dialog", "")
	v.Shot("dialog-" + regexp.MustCompile(`\W+`).ReplaceAllString(name, "-"))
	v.Accessible()
	equal(v.t, browser.Eval[[]string](v.Tab, misfits), []string{})
	v.openers += browser.Eval[string](v.Tab, "find('dialog').openers")
	v.Keys("\x1b")
	v.Lacks("dialog", "")
}

// unopened lists the lines of the console that open a dialog, and opened none of those inspected.
func (v *tour) unopened() (lines []string) {
	static, opens := os.DirFS("../../internal/console/static"), regexp.MustCompile(`confirmAction\(|\.showModal\(`)
	harness.Check(v.t, fs.WalkDir(static, ".", func(name string, _ fs.DirEntry, err error) error {
		source, _ := fs.ReadFile(static, name) // A directory has no lines.
		for i, line := range strings.Split(string(source), "\n") {
			place := fmt.Sprintf("/%s:%d:", name, i+1)
			if opens.MatchString(line) && !strings.Contains(line, "function confirmAction") &&
				!strings.Contains(v.openers, place) {
				lines = append(lines, place)
			}
		}
		return err
	}))
	return lines
}

var wide = strings.Repeat("wide", 60)

func TestEveryScreenAndDialogIsAccessibleAndFitsAPhone(t *testing.T) {
	t.Parallel()
	site := pricedSite(t, "[profiles.default.limits]\nmax_cost_usd = 5\n")
	site.Write("sum.go", summing)
	site.Write("out/chart.png", string(picture(t)))
	site.Write(".claude/settings.json", `{"permissions":{"allow":["Bash(make test)"]}}`)
	site.Commit("Start")
	v := &tour{desk: &desk{Daemon: site.Serve(), Tab: browser.Open(t), site: site}, t: t}
	v.trustWorkspace()
	v.AsPhone()
	v.Prepare(noteOpeners)
	v.Load(v.URL)
	v.Type(".gate input", "half a link")
	v.Press("Log in")
	v.Sees(".gate", "not a whole login link")
	v.screen("gate")
	v.Go("#/login/" + v.NewCode())

	v.visitAThread()
	v.visitAWorktree()
	v.visitRequests()
	v.visitLists()
	v.visitSchedules()
	v.visitAccess()

	if missed := append(browser.Eval[[]string](v.Tab, fmt.Sprintf(unvisited, harness.JSON(v.addresses))),
		v.unopened()...); len(missed) > 0 {
		t.Errorf("add these routes and dialogs to this test: %q", missed)
	}
}

func (d *desk) trustWorkspace() {
	review := harness.As[thread.Trust](d.Get("/v1/trust/review?dir="+url.QueryEscape(d.site.Workspace)), http.StatusOK)
	d.Post("/v1/trust", harness.JSON(thread.TrustGrant{Dir: review.Dir, Digest: review.Digest}))
}

func (v *tour) visitAThread() {
	id := v.begin(`{"title":"`+wide+`","permission_posture":"full_access","rules":[{"effect":"ask","command":"go"}]}`,
		wide+"\n\n```\n"+wide+"\n```\n\n| "+wide+" | b |\n| - | - |\n| 1 | 2 |").ThreadID
	for _, prompt := range []string{
		`bash {"command":"echo listening; sleep 600","background":true}`,
		`read {"path":"out/chart.png"}`, writing("a.txt"),
	} {
		v.Wait(v.Start(id, prompt))
	}
	v.Go(page(id))
	v.dialog(".thumbnail", "Image 1")
	v.Press("Details and actions")
	v.Sees(".rules", "make test")
	v.screen("details")
	for _, label := range []string{
		"Rename", "Change model", "Compact history", "Delete", "Remove go", "Stop trusting the workspace",
	} {
		v.dialog("button", label)
	}
	v.site.Write("a.txt", "mine")
	v.Press("Retry last turn")
	v.Click("dialog label", "Restore files")
	v.Click("dialog button", "Retry")
	v.Sees("dialog label", "Retry all the same")
	v.openDialog("Retry")
	v.Keys("\x1b")
	v.Lacks("button", "Rename")

	v.Start(id, planning)
	v.queue(id, "Then this.")
	v.Click(".todos summary", "")
	browser.Eval[bool](v.Tab, fmt.Sprintf(handOver,
		`[new File(['a,b'], 'orders.csv'), new File(['\0\1'], 'app.exe')]`, "drop"))
	v.Sees(".attachments .failed", "not a text")
	v.screen("thread")

	v.Go(page(id) + "/jobs")
	v.Sees(".job .output", "listening")
	v.screen("jobs")
	v.dialog(".job button", "Stop")
	v.Go(page(id) + "/files/out")
	v.Sees(".entries a", "chart.png")
	v.screen("files")
	v.Go(page(id) + "/file/sum.go")
	v.Sees(".file-text", "package sum")
	v.screen("file")
}

// visitAWorktree starts it from the form, with a file.
func (v *tour) visitAWorktree() {
	v.Go("#/new")
	v.Type(".task", "Mend the sum.")
	v.Click("label", "Work in a worktree")
	browser.Eval[bool](v.Tab, fmt.Sprintf(handOver, `[new File(['a,b'], 'orders.csv')]`, "change"))
	v.Sees(".attachments li", "orders.csv")
	v.Click("label", "Full access")
	v.screen("new-thread")
	v.dialog("button", "Start")
	v.Click("label", "Default")
	v.Press("Start")
	v.Sees(".user_message", "Mend the sum.", "orders.csv")
	v.Sees(".thread-header", "work (worktree)")
	th := v.shown().Thread
	v.Follow(th.ID, 0).Until(thread.TurnCompleted)
	equal(v.t, []any{th.Checkout.Source, th.Workspace == v.site.Workspace}, []any{v.site.Workspace, false})

	put := func(name, text string) {
		harness.Check(v.t, os.WriteFile(filepath.Join(th.Workspace, name), []byte(text), 0o644))
	}
	put("sum.go", strings.Replace(summing, "-= n", "+= n // "+wide, 1))
	v.Click(".thread-tabs a", "Changes")
	v.Click(".diff-line.removed", "total -= n")
	v.Type(".comment textarea", "Check for <b>overflow</b>.")
	v.dialog("button", "Send…")
	v.dialog(".work button", "Throw away")
	v.dialog(".work button", "Merge")
	put("unseen", "x\n")
	v.Click(".work button", "Merge")
	v.Click("dialog button", "Merge")
	v.Sees(".outcome", "has changed since")
	v.screen("changes")
}

func (v *tour) visitRequests() {
	v.begin(titled("Port the parser"), "fail")
	v.Start(v.NewThread(titled("Tag the release")), `wait {"signal":"ci","seconds":3600}`)
	v.begin("", askThree)
	v.Post(harness.ThreadPath(v.NewThread(""))+"/turns", overBudget)
	v.Start(v.NewThread(`{"model":"some-model-with-a-rather-long-name-2026-preview"}`), "quota")
	turn := v.begin("", writing(wide))
	v.Go("#/inbox")
	v.Sees(".request", "Stopped at a limit", "The quota is spent", "3 questions")
	v.Click(v.cardOf(turn)+"button", "More")
	v.Sees(".glance a", "is retired", "Waiting for the signal", "1 of 3")
	v.screen("inbox")
	v.dialog("button", "Set the budget…")
	v.dialog("button", "Another model…")

	v.Go("#/requests/" + string(v.Approval(v.begin(refunds, `refund {"amount":90,"notify":true,"why":"late"}`)).ID))
	v.Press("Edit the call")
	v.Type(".editor .field:first-child textarea", "9,5")
	v.Press("Allow as edited")
	v.Sees(".problem", "write a number")
	v.screen("request")
	v.Go(page(v.Start(v.NewThread(`{"model":"down"}`), "outage").ThreadID))
	v.Sees(".waits", "The model service is failing", "Try now")
	v.screen("waiting")
}

func (v *tour) visitLists() {
	v.Go("#/threads?q=mend")
	v.Sees(".thread-list mark", "Mend")
	v.screen("search")
	v.Go("#/usage")
	v.Sees(".bars li", "test-model")
	v.screen("usage")
}

func (v *tour) visitSchedules() {
	v.Go("#/schedules/new")
	v.Type(".task", "Triage the <i>new</i> issues.")
	v.choose("Repeat", "fri")
	v.screen("schedule-new")
	v.Press("Make the schedule")
	v.Press("Run now")
	v.Click("summary", "1 run")
	v.Sees(".ticks-log a", "Ran by hand")
	v.screen("schedules")
	v.dialog("button", "Delete")
	v.Click("a", "Edit")
	v.choose("Repeat", "cron")
	v.screen("schedule-edit")
}

func (v *tour) visitAccess() {
	const owner = "acme/eu <b>#1?"
	v.begin(`{"title":"Where is my order?","owner":`+harness.JSON(owner)+`}`, "On its way.")
	v.Go("#/owners")
	v.Sees(".thread-list a", owner)
	v.screen("owners")
	v.Click(".thread-list a", owner)
	v.Sees(".page", "of $5.00", "Where is my order?")
	v.screen("owner")
	v.dialog("button", "Erase…")
	v.Click(".page .actions a", "Tokens")
	v.dialog("button", "New token")
	v.Press("New token")
	v.Press("Make the token")
	v.Sees(".records li", "viewer")
	v.screen("tokens")
	v.dialog("button", "Revoke")
	v.Go("#/audit")
	v.Click(".audit summary", "viewer")
	v.screen("audit")
	v.Go("#/settings")
	v.Sees(".settings", "This browser")
	v.screen("settings")
	v.OnBothScreens(v.Accessible) // Each has a navigation of its own.
	v.dialog("button", "Log out")
}
