package console_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/holdfast-runtime/holdfast/internal/model/scripted"
	"github.com/holdfast-runtime/holdfast/internal/testkit/browser"
	"github.com/holdfast-runtime/holdfast/internal/testkit/harness"
	"github.com/holdfast-runtime/holdfast/thread"
)

func touching(name string) string { return `bash {"command":"touch ` + name + `"}` }

func (d *desk) cardOf(turn thread.Turn) string {
	return fmt.Sprintf("[data-request=%s] ", d.Approval(turn).ID)
}

func TestCardsKeepTheirPlacesAndWhatWasSaid(t *testing.T) {
	t.Parallel()
	site := harness.NewSite(t, obey)
	d := &desk{Daemon: site.Serve(), Tab: browser.Open(t), site: site}
	g := newGateway(t, d.URL)
	d.AsPhone()
	d.LogIn(d.Client, g.URL)

	// An answer from elsewhere moves nothing, not even once the time has come to tidy up.
	browser.Eval[any](d.Tab, `((later) => void (window.setTimeout = (run, ms) => ms === 5000
		? later(() => { run(); window.tidied = true; }) : later(run, ms)))(setTimeout)`)
	first, second := d.begin("", touching("a")), d.begin("", touching("b"))
	one, other := d.cardOf(first), d.cardOf(second)
	d.Sees(one, site.Workspace)
	d.Sees(other, site.Workspace)
	// On a slow machine, a notice above the cards may say for a while that they are out of date.
	top := fmt.Sprintf(`(!find('.stale', 'out of date') && find(%q).offsetTop)`, other)
	d.Until("window.before = " + top)
	d.Allow(d.Approval(first).ID)
	d.Sees(one, "Someone else has already allowed this")
	d.Until("window.tidied && before === " + top)

	// A note goes with an allow too.
	d.Click(other+"button", "More")
	d.Type(other+"textarea", "Then run the tests.")
	d.Click(other+".primary", "Allow")
	d.said(t, second, "Then run the tests.")
	d.Lacks(".request", "")

	questionsKeepWhatWasSaid(t, d)
	answersSurviveTheNetwork(t, d, g)
}

func questionsKeepWhatWasSaid(t *testing.T, d *desk) {
	turn := d.begin("", askOne)
	d.Type(open+"textarea", "But dark.")
	d.Click(open+".option", "Blue")
	d.said(t, turn, "a: Blue: But dark.")
	d.Lacks(".request", "")

	turn = d.begin("", strings.Replace(askThree, `"header":"B"`, `"header":"Size"`, 1))
	d.Sees(open+"legend", "SIZE")
	d.Click(open+".option", "Red")
	d.Keys("\r")
	d.Click(open+".option", "Large")
	d.Go("#/usage")
	d.Sees("h1", "Usage")
	browser.Eval[any](d.Tab, "history.back()")
	d.Sees(open+"button", "Send 2 of 3 answers")
	d.Type(open+"fieldset:first-child textarea", "Green")
	d.Press("Send 2 of 3 answers")
	d.said(t, turn, "a: Other: Green\n", "b: Large\n")
	d.Lacks(".request", "")
}

func answersSurviveTheNetwork(t *testing.T, d *desk, g *gateway) {
	// The last thing said is what is sent, even while the first is still being tried.
	turn := d.begin("", touching("c"))
	down := g.Fail("POST .*/approvals/")
	d.Click(open+".primary", "Allow")
	down.Hit()
	d.Click(open+"button", "Deny")
	down.End()
	d.said(t, turn, "denied")
	d.Lacks(".request", "")

	// The browser hears nothing of its Allow, which has arrived.
	d.begin("", touching("d"))
	d.Sees(open+".command", "touch d")
	lost, deaf := g.Lose("POST .*/approvals/"), g.Fail("GET .*/inbox")
	d.Click(open+".primary", "Allow")
	lost.Hit()
	d.Click(open+"button", "Deny")
	lost.End()
	d.Sees(".request", "Too late: your earlier Allow had already arrived")
	deaf.End()
	d.Press("Dismiss")
	d.Lacks(".request", "")

	// An answer whose reply was lost is still one's own.
	answered := d.Expect(".answered", "Answered")
	d.begin("", askOne)
	lost = g.Lose("POST .*/user-input/")
	d.Click(open+".option", "Red")
	lost.Hit()
	lost.End()
	answered()
}

const refunds = `{"dynamic_tools":[{"name":"refund","needs_approval":true,"input_schema":{"type":"object","properties":{
	"order":{"type":"integer"},"amount":{"type":"number","maximum":500},"notify":{"type":"boolean"},
	"why":{"type":"string"},"lines":{"type":"array"}}}}]}`

func TestACardHasAnAddressAndItsCallCanBeEdited(t *testing.T) {
	t.Parallel()
	reason := strings.Repeat("This line is part of my reason.\n", 6) + "That is all."
	d := newDesk(t, harness.NewSite(t, func(r *scripted.Request) scripted.Reply {
		reply := obey(r)
		if len(reply.Calls) > 0 {
			reply.Text = []string{reason}
		}
		return reply
	}))
	const kept = `"lines":[1,2],"notify":true,"order":12345678901234567891,"why":"a\r\nb"}`
	turn := d.begin(refunds, `refund {"amount":90,`+kept)
	address := "#/requests/" + string(d.Approval(turn).ID)
	d.Go(address)
	d.Sees(open+".output", "12345678901234567891")
	d.Until(`find('.intent', 'That is all.').scrollHeight === find('.intent').clientHeight`)
	d.Press("Edit the call")
	const amount = ".editor .field:first-child textarea"
	d.Type(amount, "9,5")
	d.Press("Allow as edited")
	d.Sees(".problem", "amount", "write a number")
	d.Type(amount, "900")
	d.Press("Allow as edited")
	d.Sees(".problem", "500")
	d.Load(d.URL + "/" + address)
	d.Sees(amount, "900")
	d.Type(amount, "20")
	d.Press("Allow as edited")
	d.Sees(".empty", "This was allowed")
	d.Shot("cards-ended")
	equal(t, string(d.Wait(turn).WaitingFor[0].Kind), "tool_call")
	equal(t, string(d.Snapshot(turn.ThreadID).PendingToolCalls[0].Arguments), `{"amount":20,`+kept)

	// A request that was closed with its turn was not denied by anyone.
	turn = d.begin("", touching("late"))
	address = "#/requests/" + string(d.Approval(turn).ID)
	d.Post(harness.ThreadPath(turn.ThreadID)+"/turns/"+string(turn.ID)+"/interrupt", "")
	d.Go(address)
	d.Sees(".empty", "Its turn has ended")
	d.Click(".empty a", "Open the thread")
	d.Sees(".turn-end", "Stopped")
	d.Go("#/requests/req_none")
	d.Sees(".empty", "There is no such request")
}

func TestRulesShowTheirSources(t *testing.T) {
	t.Parallel()
	site := harness.NewSite(t, obey, "[[rules]]\neffect = \"deny\"\ncommand = \"git push\"")
	site.Write(".claude/settings.json", `{"permissions":{"allow":["Bash(make test)"],"ask":["Bash(make deploy)"]}}`)
	d := newDesk(t, site)
	d.trustWorkspace()
	const allow, ask = `{"effect":"allow","command":"go test"}`, `{"effect":"ask","command":"go test"}`
	id := d.NewThread(`{"rules":[` + allow + `,` + ask + `]}`)
	d.Go(page(id))
	d.Sees(".rule-set", site.ConfigPath, "deny git push", ".claude/settings.json", "allow make test")
	d.Shot("cards-rules")

	d.Click(".rules li:has(.ask) button", "Remove go test")
	d.Press("Remove it")
	d.Lacks(".rules", "ask go test")
	equal(t, d.Snapshot(id).Thread.Rules, []thread.Rule{{Effect: "allow", Command: "go test"}})
	d.Press("Stop trusting the workspace")
	d.Click("dialog button", "Stop trusting")
	d.Lacks(".rules", "make test")
	d.Sees(".rules", "ask make deploy")
}
