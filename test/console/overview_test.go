package console_test

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"strings"
	"testing"

	"github.com/holdfast-runtime/holdfast/internal/model/scripted"
	"github.com/holdfast-runtime/holdfast/internal/testkit/browser"
	"github.com/holdfast-runtime/holdfast/internal/testkit/harness"
	"github.com/holdfast-runtime/holdfast/thread"
)

const planning = `todo {"items":[{"text":"Find the leak","status":"completed"},
	{"text":"Close the <b>pool</b> on exit","status":"in_progress"},{"text":"Test it","status":"pending"}]}`

// toil is obey, but it never gets past its to-do list, and is refused when told to fail.
func toil(r *scripted.Request) scripted.Reply {
	switch said := r.LastUser(); {
	case strings.HasPrefix(said, "todo ") && r.Step() > 0:
		return scripted.Reply{Pause: func(ctx context.Context) { <-ctx.Done() }}
	case strings.HasPrefix(said, "fail"):
		return scripted.Reply{Status: http.StatusNotFound, Body: `{"error":{"message":"this model is retired"}}`}
	case said == "quota":
		return spentQuota
	case said == "outage":
		return scripted.Reply{Status: http.StatusServiceUnavailable, Header: http.Header{"Retry-After": {"300"}},
			Body: `{"error":{"message":"Overloaded"}}`}
	}
	return obey(r)
}

// pricedSite has a model that costs something, and then more of the config.
func pricedSite(t *testing.T, more string) *harness.Site {
	site := harness.NewSite(t, toil)
	config, err := os.ReadFile(site.ConfigPath)
	harness.Check(t, err)
	config = append(config, "price = { input = 100, cached = 100, output = 100 }\n"+more...)
	harness.Check(t, os.WriteFile(site.ConfigPath, config, 0o600))
	return site
}

func titled(title string) string { return `{"title":` + harness.JSON(title) + `}` }

func TestFirstPageSaysWhatIsHappening(t *testing.T) {
	t.Parallel()
	d := &desk{Daemon: pricedSite(t, "").Serve(), Tab: browser.Open(t)}
	g := newGateway(t, d.URL)
	d.begin(titled("Port the parser"), "fail")
	d.begin(titled("Explain the cache "+strings.Repeat("wide", 30)), "It is **write-through**.")
	working := d.NewThread(titled("Mend the leak"))
	d.Start(working, planning)
	d.Follow(working, 0).Until(thread.ItemCompleted)
	d.Start(d.NewThread(titled("Tag the release")), `wait {"signal":"ci","seconds":3600}`)
	for _, title := range []string{"Write the notes", "Write the guide"} {
		d.begin(titled(title), writing(title))
	}
	d.AsPhone()
	d.LogIn(d.Client, g.URL)
	d.Sees(".tally", "2\nNeed you", "1\nWorking", "1\nWaiting", "2\n1 failed", "$")
	d.Sees(".request", "Write the notes", "Write the guide")
	d.Sees(".glance a", "1 of 3Close the <b>pool</b> on exit", "Waiting for the signal ci · until", "is retired",
		"It is write-through.")
	// Neither a row nor a card makes a call of its own.
	equal(t, browser.Eval[[]string](d.Tab, `performance.getEntriesByType('resource').map(({ name }) => name)
		.filter((name) => /v1\/threads\/thr_|views\/usage|marked/.test(name))`), []string{})

	// A tap on its way does not open the thread that has taken that row's place.
	d.Click(".tally button", "failed")
	d.Shot("overview-lists")
	land := d.Aim(".glance a", "Port the parser")
	d.begin(titled("Port the lexer"), "fail")
	d.Until(`document.elementFromPoint(...aim.point).closest('a')?.textContent.includes('Port the lexer')`)
	land()
	equal(t, browser.Eval[string](d.Tab, "location.hash"), "#/inbox")

	// What was seen stays through a reload, and goes once one has been away.
	d.Load(g.URL + "/")
	d.Sees(".tally", "3\n2 failed")
	d.Go("#/usage")
	d.Sees("h1", "Usage")
	browser.Eval[bool](d.Tab, `((key) => !!(localStorage[key] =
		JSON.stringify({ ...JSON.parse(localStorage[key]), at: 0 })))('holdfast:' + location.pathname + ':looked')`)
	d.begin(titled("Count the lines"), "Twelve.")
	d.Go("#/inbox")
	d.Sees(".tally", "1\nFinished")
	d.Press("Clear")
	d.Lacks(".glance", "Count the lines")

	// A view that cannot be loaded says so, and opens once it can be.
	outage := g.Fail(`GET /($|console/)`)
	d.Go("#/schedules")
	d.Sees(".empty", "The daemon cannot be reached")
	opened := g.Hold("GET /v1/schedules")
	outage.End()
	opened.Hit()
	opened.End()
	d.Sees(".empty", "No schedules")
}

func TestFindingOnesWay(t *testing.T) {
	t.Parallel()
	d := newDesk(t, pricedSite(t, ""))
	source := d.begin(`{"id":"order-17_b","title":"Haystack"}`, "About the needle.")
	d.Post(harness.ThreadPath(source.ThreadID)+"/fork", "")
	gone := d.begin("", "Short-lived.")
	d.Do(http.MethodDelete, harness.ThreadPath(gone.ThreadID), "")
	d.Go("#/usage")
	d.Sees(".bars li", "A deleted thread", "Haystack")

	// A fork says that it is one, and a hit leads to its message.
	d.Keys("/")
	d.Type("[type=search]", "needle")
	d.Sees(".thread-list li:first-child", "ForkHaystack")
	d.Sees(".recent a", "Fork: Haystack")
	d.Sees(".thread-list li:last-child mark", "needle")
	d.Click(".thread-list li:last-child a", "")
	d.Until(fmt.Sprintf(`location.hash === '#/threads/order-17_b?item=%s&q=needle'`, source.ItemIDs[0]))
	d.Sees(".bubble", "About the needle.")

	// The way back finds the list as it was: its search, its place and its focus.
	for i := range 20 {
		d.NewThread(titled(fmt.Sprint("Chore ", i)))
	}
	d.Go("#/threads")
	d.Until(`all('[type=search]')[0]?.value === 'needle'`)
	d.Type("[type=search]", "chore")
	d.Click(".thread-list li:nth-child(18) a", "")
	d.Sees(".empty", "A fresh thread")
	browser.Eval[bool](d.Tab, "history.back(), true")
	d.Until(`location.hash === '#/threads?q=chore' && all('.page')[0]?.scrollTop > 500 &&
		document.activeElement.matches('.thread-list li:nth-child(18) a')`)

	// A row under a finger says what is new, and moves only once the finger has gone.
	held := browser.Eval[string](d.Tab, "(window.held = document.activeElement).dataset.row")
	const touch = `held.dispatchEvent(new PointerEvent('pointer%s', { bubbles: true }))`
	browser.Eval[bool](d.Tab, fmt.Sprintf(touch, "down"))
	d.Do(http.MethodPatch, harness.ThreadPath(thread.ID(held)), titled("Chore, renamed"))
	d.Sees(".thread-list li:nth-child(18)", "renamed")
	browser.Eval[bool](d.Tab, fmt.Sprintf(touch, "up"))
	d.Sees(".thread-list li:first-child:focus-within", "renamed")
}
