package console_test

import (
	"testing"

	"github.com/holdfast-runtime/holdfast/internal/model/scripted"
	"github.com/holdfast-runtime/holdfast/internal/testkit/browser"
	"github.com/holdfast-runtime/holdfast/internal/testkit/harness"
)

func TestASupervisorSeesWhatWasSaidAndActsOnlyOnThat(t *testing.T) {
	t.Parallel()
	const ask = `request_user_input {"questions":[{"id":"db","header":"Store","question":"Which store?","options":[]}]}`
	d := newDesk(t, harness.NewSite(t, func(r *scripted.Request) scripted.Reply {
		if r.LastUser() == "watch" && r.Step() < 2 {
			return scripted.Use("wait", `{"signal":"ci"}`)
		}
		return obey(r)
	}))

	// A press that arrives late does not end the next wait, though that looks the same.
	turn := d.Start(d.NewThread(""), "watch")
	d.Go(page(turn.ThreadID))
	d.Until(`(window.direct ??= fetch, window.fetch = (path, init) => !path.endsWith('/wake') ? direct(path, init) :
		new Promise((go) => window.arrive = go).then(() => direct(path, init)))`)
	d.Press("Stop waiting")
	d.Until(`window.arrive`)
	d.Post(harness.ThreadPath(turn.ThreadID)+"/signals", `{"name":"ci"}`)
	d.Until(`all('.tool_call').length === 2 && find('.waits button:not([aria-busy])')`)
	told := d.Expect(".toast.failed", "no longer waits for that")
	d.Until(`(arrive(), true)`)
	told()

	// The tree of agents takes no call for each, and a parent is in the state that lists give it.
	turn = d.Start(d.NewThread(""), `spawn_agent {"prompt":"wait {\"seconds\":3600}"}`)
	d.Until(`(window.asked = [], window.fetch = (path, init) => (asked.push(path), direct(path, init)))`)
	d.Go(page(turn.ThreadID))
	d.Sees(".agents a", "Waiting")
	d.Sees(".thread-header .pill", "Working")
	child := string(d.Snapshot(turn.ThreadID).Children[0].ThreadID)
	equal(t, browser.Eval[bool](d.Tab, `asked.some((path) => path.includes('`+child+`'))`), false)

	d.Go(page(d.begin("", `spawn_agent {"prompt":"bash {\"command\":\"touch a\"}"}`).ThreadID))
	d.Until(`find('.child .dot.needs_you')`)

	// The thread shows the answer that the agent got, and takes another model.
	turn = d.begin("", ask)
	d.Go(page(turn.ThreadID))
	d.Type(".request textarea", "Redis\n")
	d.Sees(".turn-end", "Done")
	d.Click(".tool_call summary", "Which store?")
	d.Sees(".answers blockquote", "Redis")
	d.Press("Change model")
	d.Type("dialog input", "other\n")
	d.Sees(".thread-header", "other")

	// An approver is not needed for a question.
	d.begin(`{"owner":"acme","tools":["request_user_input"]}`, ask)
	token := mint(d.Client, `{"role":"approver","owner":"acme"}`)
	d.Reloads(func() { d.Go("#/login/" + codeOf(linkUnder(d.Client, token))) })
	d.Sees(".glance", "Waiting for an answer")
	d.Sees(".asks", "Nothing needs you")

	// The inbox was right for as long as the daemon was heard, though it has not been read since.
	d.NewThread(`{"owner":"acme","title":"Sooner"}`)
	d.Sees(".recent", "Sooner")
	d.Until(`(Date.now = () => Date.UTC(2040, 5), true)`)
	d.NewThread(`{"owner":"acme","title":"Later"}`)
	d.Sees(".recent", "Later")
	d.Until(`(window.fetch = () => Promise.reject(), dispatchEvent(new Event('offline')))`)
	d.Until(`find('.stale').textContent.includes('2040')`)
}
