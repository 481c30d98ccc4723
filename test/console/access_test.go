package console_test

import (
	"net/http"
	"testing"

	"github.com/holdfast-runtime/holdfast/internal/testkit/browser"
	"github.com/holdfast-runtime/holdfast/internal/testkit/harness"
	"github.com/holdfast-runtime/holdfast/thread"
)

func labelled(label string) string {
	return `all('label').find((label) => label.textContent === ` + harness.JSON(label) + `)?.control`
}

// choose picks an option of the list that has a label.
func (d *desk) choose(label, value string) {
	d.Until(`((select) => select && (select.value = ` + harness.JSON(value) + `,
		['input', 'change'].every((type) => select.dispatchEvent(new Event(type, { bubbles: true })))))
		(` + labelled(label) + `)`)
}

// enter types in the field that has a label.
func (d *desk) enter(label, text string) {
	d.Sees("label", label)
	d.Type("#"+browser.Eval[string](d.Tab, labelled(label)+".id"), text)
}

func TestSchedulesInTheConsole(t *testing.T) {
	t.Parallel()
	d := newDesk(t, pricedSite(t, ""))
	schedules := func() []thread.Schedule {
		return harness.As[[]thread.Schedule](d.Get("/v1/schedules"), http.StatusOK)
	}
	d.AsPhone()
	d.Click(".pages a", "Schedules")
	d.Click("a", "New schedule")
	d.Type(".task", "Triage the <i>new</i> issues.")
	d.choose("Repeat", "cron")
	d.enter("Cron line", "every morning")
	d.Press("Make the schedule")
	d.Sees(".problem", "ron")
	d.choose("Repeat", "fri")
	d.enter("Time zone", "Europe/Berlin")
	d.enter("Most that a run may cost", "2.5")
	d.Press("Make the schedule")
	d.Sees(".schedules li", "Triage the <i>new</i> issues.", "Every Friday at 09:00, Europe/Berlin", "up to $2.50")

	d.DoubleClick("button", "Run now")
	d.Sees(".schedules li", "Done", "1 run")
	d.Click("summary", "1 run")
	d.Sees(".ticks-log a", "Ran by hand")
	d.Press("Pause")
	d.Sees(".schedules li", "Paused", "Resume")
	d.Click("a", "Edit")
	d.choose("Repeat", "every")
	d.enter("Interval", "1h30m")
	d.Press("Save")
	d.Sees(".schedules li", "Every 1 h 30 min")
	saved := schedules()[0]
	equal(t, []any{saved.Paused, saved.StartedCount, saved.Cron, *saved.Budget.MaxCostUSD},
		[]any{true, int64(1), "", 2.5})

	d.Press("Delete")
	d.Click("dialog button", "Delete")
	d.Sees(".empty", "No schedules")
	equal(t, len(schedules()), 0)
}

func TestOwnersTokensAndAudit(t *testing.T) {
	t.Parallel()
	const owner = "acme/eu <b>#1?"
	d := newDesk(t, pricedSite(t, "[profiles.default.limits]\nmax_cost_usd = 5\n"))
	d.Sees(".empty", "Nothing needs you")
	d.Lacks(".sidebar a", "Owners")
	d.begin(`{"title":"Where is my order?","owner":`+harness.JSON(owner)+`}`, "On its way.")
	d.Click(".sidebar a", "Owners")
	d.Sees(".thread-list a", owner, "1 thread", "in 30 days")
	d.Click(".thread-list a", owner)
	d.Sees(".page", "of $5.00", "Where is my order?")

	// A token is shown once, and a login with it has only the pages that it may use.
	d.Click(".page .actions a", "Tokens")
	d.Press("New token")
	d.enter("Who holds it", "Ana")
	d.Press("Make the token")
	d.Sees(".records li", "Ana", "viewer")
	secret := browser.Eval[string](d.Tab, "texts('.secret code')[0]")
	equal(t, d.With(secret).Get("/v1/threads").Status, http.StatusOK)
	d.Press("Done")
	d.Lacks("main", secret)
	d.Press("Login link")
	d.Sees(".secret code", "#/login/")
	viewer := browser.Open(t)
	viewer.Load(browser.Eval[string](d.Tab, "texts('.secret code')[0]"))
	viewer.Sees(".identity", "Ana · viewer")
	viewer.Sees(".glance a", "Where is my order?")
	equal(t, browser.Eval[[]string](viewer, "texts('.pages a')"), []string{"Inbox", "Threads", "Usage", "Settings"})
	viewer.Go("#/audit")
	viewer.Sees(".empty", "not for this login")
	d.Press("Revoke")
	d.Click("dialog button", "Revoke")
	d.Sees(".empty", "No tokens")
	viewer.Sees("h1", "Log in")

	for range 50 {
		d.Post("/v1/tokens", `{"owner":"other"}`)
	}
	d.Click(".sidebar a", "Audit log")
	d.choose("What", "token")
	d.Until(`location.hash === '#/audit?action=token'`)
	d.Click("a", "Older")
	d.Sees(".audit li", "Revoked a token", "viewer for Ana", "operator in a browser")
	d.Lacks(".audit li", "Logged in")
	d.Click(".audit summary", "viewer for Ana")

	d.Go("#/usage")
	d.Click(".bars a", owner)
	d.Press("Erase…")
	d.enter("Type the owner’s id to confirm", "acme\n")
	d.Sees("dialog", "nothing was erased")
	d.enter("Type the owner’s id to confirm", owner+"\n")
	d.Sees(".empty", "No owners")
	equal(t, len(harness.As[[]thread.Thread](d.Get("/v1/threads"), http.StatusOK)), 0)
}
