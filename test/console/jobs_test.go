package console_test

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/holdfast-runtime/holdfast/internal/testkit/browser"
	"github.com/holdfast-runtime/holdfast/internal/testkit/harness"
	"github.com/holdfast-runtime/holdfast/thread"
)

// person is at a desk, and has one way to reach its controls.
type person struct {
	*desk
	t *testing.T
	// point gives a field the focus, and use presses a control.
	point, use func(selector, text string)
	// turn is the one that the last job began.
	turn thread.Turn
}

func (p *person) write(selector, text string) {
	p.t.Helper()
	p.point(selector, "")
	p.Keys(text)
}

// asks has the agent of the thread in view ask for something, once the last card has gone.
func (p *person) asks(prompt string) {
	p.t.Helper()
	p.Lacks(".request", "")
	p.turn = p.Start(p.turn.ThreadID, prompt)
}

// mainJobs are done in this order, in one thread.
var mainJobs = []struct {
	name string
	do   func(p *person)
}{
	{"log in", func(p *person) {
		p.Load(p.URL)
		p.point(".gate input", "")
		p.Type(".gate input", p.URL+"/#/login/"+p.NewCode())
		p.use("button", "Log in")
		p.Sees(".empty", "Nothing needs you")
	}},
	{"start a thread", func(p *person) {
		p.use(".shell a[href='#/new']", "")
		p.write(".task", "hang Go")
		p.use("button", "Start")
		p.Sees(".agent_message", "Go")
		p.turn = p.shown().Turns[0]
	}},
	{"steer", func(p *person) {
		p.write(message, "Left")
		p.use("button", "Steer")
		p.Sees(".bubble", "Left")
		equal(p.t, p.shown().Turns[0].SteerCount, 1)
	}},
	{"stop", func(p *person) {
		p.use("button", "Stop")
		p.Sees(".pill", "Stopped")
		p.Ends(p.turn, thread.Interrupted)
	}},
	{"allow", func(p *person) {
		p.asks(writing("a.txt"))
		p.use(open+".primary", "Allow")
		p.said(p.t, p.turn, "a.txt")
		equal(p.t, p.site.Read("a.txt"), "new\n-- kept\n")
	}},
	{"deny with a note", func(p *person) {
		p.asks(`bash {"command":"touch one\ntouch two"}`)
		p.Sees(open+".command", "touch one\ntouch two")
		p.use(open+"button", "More")
		p.write(open+"textarea", "Later")
		p.use("button", "Deny with this note")
		p.said(p.t, p.turn, "denied", "Later")
	}},
	{"edit a call", func(p *person) {
		p.asks(`bash {"command":"printf wrong >b"}`)
		p.use("button", "Edit the call")
		p.Until(`document.activeElement.value === 'printf wrong >b'`)
		p.Type(".editor textarea", "printf right >b")
		p.use("button", "Allow as edited")
		p.said(p.t, p.turn, "changed this call's input")
		equal(p.t, p.site.Read("b"), "right")
		p.Lacks(".request", "")
		p.use("summary", "printf right")
		p.Sees(".command_execution", "edited", "printf wrong")
	}},
	{"answer a question", func(p *person) {
		p.asks(askThree)
		p.use(open+"input", "Red")
		p.use(open+"input", "Large")
		p.write(open+"fieldset:nth-child(3) textarea", "So")
		p.use("button", "Send answers")
		p.said(p.t, p.turn, "a: Red", "b: Large", "c: So")
		p.Lacks(".request", "")
	}},
	{"comment on a change", func(p *person) {
		p.use(".thread-tabs a", "Changes")
		p.use(".diff-line", "right")
		p.Until(`document.activeElement.matches('.comment textarea')`)
		p.Keys("Why")
		p.use("button", "Send…")
		p.use("dialog button", "Send to the agent")
		p.Sees(".bubble", "1. b, added line 1:\n> right\n\nWhy")
	}},
}

// showsFocus holds if the focus has a ring: its own, or that of the box around it.
const showsFocus = `((e) => getComputedStyle(e).outlineStyle !== 'none' ||
	getComputedStyle(e.parentElement).boxShadow !== 'none')(document.activeElement)`

func TestEveryKindOfUserCanDoTheMainJobs(t *testing.T) {
	t.Parallel()
	for name, seat := range map[string]func(p *person){
		"with a mouse in Firefox": func(p *person) {
			p.Tab = browser.OpenFirefox(p.t)
			p.point, p.use = p.Click, p.Click
		},
		"with a finger at 390 px": func(p *person) {
			p.Tab = browser.Open(p.t)
			p.AsPhone()
			p.point, p.use = p.Click, p.Click
		},
		"with only a keyboard": func(p *person) {
			p.Tab = browser.Open(p.t)
			p.point = func(selector, text string) {
				p.Reach(selector, text)
				p.Until(showsFocus)
			}
			p.use = func(selector, text string) {
				p.point(selector, text)
				p.Keys("\r")
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			site := harness.NewSite(t, obey)
			p := &person{desk: &desk{Daemon: site.Serve(), site: site}, t: t}
			seat(p)
			for _, job := range mainJobs {
				t.Log(job.name)
				job.do(p)
			}
		})
	}
}

// guest is another browser, whose login has a role in one thread.
func (d *desk) guest(t *testing.T, base, role string, id thread.ID) *browser.Tab {
	token := mint(d.Client, fmt.Sprintf(`{"role":%q,"all_owners":true,"thread_id":%q}`, role, id))
	tab := browser.Open(t)
	tab.LogIn(d.With(token.Secret), base)
	return tab
}

// offers lists the controls of the open card that can be used.
func offers(tab *browser.Tab, title string) []string {
	tab.Sees(open+"h2", title)
	return browser.Eval[[]string](tab, `all('`+open+`:is(button, input, textarea):enabled')
		.filter((e) => e.checkVisibility() && !e.closest('.call')).map((e) => e.ariaLabel ?? e.innerText)`)
}

func TestTwoBrowsersRaceOnACardAndEachIsOfferedOnlyWhatItMayDo(t *testing.T) {
	t.Parallel()
	d, g := deskBehind(t, harness.NewSite(t, obey))
	turn := d.begin("", touching("raced"))
	id := turn.ThreadID
	approver, viewer := d.guest(t, g.URL, "approver", id), d.guest(t, g.URL, "viewer", id)
	approver.AsPhone()
	approver.Click(open+"button", "More")
	equal(t, offers(approver, "Run a command"),
		[]string{"Allow", "Deny", "Edit the call", "More", "A note for the agent", "Deny with this note"})
	equal(t, offers(viewer, "Run a command"), []string{})
	viewer.Sees(".onlooker", "your login cannot answer it")

	// Both answers are on their way before either arrives.
	operatorIsTold, approverIsTold := d.Expect(".ended .outcome", ""), approver.Expect(".ended .outcome", "")
	viewerIsTold := viewer.Expect(".ended .outcome", "")
	slow := g.Hold("POST .*/approvals/")
	d.Click(open+".primary", "Allow")
	slow.Hit()
	approver.Click(open+".main button", "Deny")
	slow.Hit()
	slow.End()
	d.said(t, turn)
	told := []string{operatorIsTold(), approverIsTold(), viewerIsTold()}
	const allowed = "Someone else has already allowed this.Dismiss"
	const denied = "Someone else has already denied this.Dismiss"
	if _, err := os.Stat(filepath.Join(d.site.Workspace, "raced")); err == nil {
		equal(t, told, []string{"Allowed", allowed, allowed})
	} else {
		equal(t, told, []string{denied, "Denied", denied})
	}

	// Neither guest may answer a question, go on past a limit, or act on the thread.
	turn = d.Start(id, askThree)
	for _, guest := range []*browser.Tab{approver, viewer} {
		guest.Go(page(id))
		equal(t, offers(guest, "3 questions"), []string{})
		guest.Sees(open+".onlooker", "your login cannot answer it")
	}
	d.Post(harness.TurnPath(turn)+"/interrupt", "")
	d.said(t, turn)
	d.Post(harness.ThreadPath(id)+"/turns", overBudget)
	equal(t, offers(viewer, "Stopped at a limit"), []string{})
	approver.Sees(".waits", "budget is spent") // Its inbox has only approvals.
	for _, guest := range []*browser.Tab{approver, viewer} {
		guest.Lacks(message+", .menu button, .waits button", "")
	}
}
