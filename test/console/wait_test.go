package console_test

import (
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/holdfast-runtime/holdfast/internal/model/scripted"
	"github.com/holdfast-runtime/holdfast/internal/testkit/harness"
	"github.com/holdfast-runtime/holdfast/thread"
)

// overBudget starts a turn that stops at a limit.
const overBudget = `{"prompt":"glob {\"pattern\":\"*\"}","budget":{"max_tokens":5,"on_limit":"ask"}}`

var spentQuota = scripted.Reply{Status: http.StatusTooManyRequests, Body: "the usage limit is reached",
	Header: http.Header{"Retry-After": {"7200"}}}

func TestAWaitShowsAndALimitIsACard(t *testing.T) {
	t.Parallel()
	d := newDesk(t, harness.NewSite(t, obey, "[budget]\nmax_model_calls = 1\non_limit = \"ask\""))
	d.Sees(".empty", "Nothing needs you")
	stopped := d.begin(`{"title":"Look around"}`, `glob {"pattern":"*"}`)
	d.Sees(open, "Stopped at a limit", "Look around", "it has made 1 model call", "allows 2 model calls")
	d.Click(open+"button", "Stop")
	d.Follow(stopped.ThreadID, 0).Until(thread.TurnCompleted)
	d.Ends(stopped, thread.Interrupted)
	d.Sees(".empty", "Nothing needs you")

	turn := d.Start(d.NewThread(""), `wait {"signal":"ci","seconds":3600}`)
	d.Go(page(turn.ThreadID))
	d.Sees(".waits", "Waiting for the signal ci · until")
	d.Shot("cards-wait")
	d.Post(harness.ThreadPath(turn.ThreadID)+"/signals", `{"name":"ci","payload":"green"}`)
	d.Click(open+"button", "Go on")
	d.said(t, turn, "green")
	d.Lacks(".waits", "")
}

func TestAWaitingTurnCanBeMadeToGoOn(t *testing.T) {
	t.Parallel()
	var calls atomic.Int32
	tries := make(chan struct{}, 10)
	d := newDesk(t, harness.NewSite(t, func(r *scripted.Request) scripted.Reply {
		switch {
		case r.Model == "spent":
			tries <- struct{}{}
			return spentQuota
		case r.LastUser() != "outage" || r.Model == "other":
			return obey(r)
		}
		return scripted.Reply{
			Status: http.StatusServiceUnavailable, Header: http.Header{"Retry-After": {"300"}},
			Body: fmt.Sprintf(`{"error":{"message":"Overloaded %d"}}`, calls.Add(1)),
		}
	}))
	turn := d.Start(d.NewThread(""), `wait {"seconds":7200}`)
	d.Go(page(turn.ThreadID))
	d.Sees(".waits", "Sleeping until")
	d.Until(`/^in (2 h|1 h 59)/.test(find('.left').dataset.left)`)
	d.Press("Stop waiting")
	d.said(t, turn, "ended this wait early")
	d.Post(harness.ThreadPath(turn.ThreadID)+"/signals", `{"name":"ci","payload":"red","start":true}`)
	d.Sees(".user_message", `The signal "ci" started this turn`, `"red"`)

	id := d.NewThread("")
	d.Post(harness.ThreadPath(id)+"/turns", overBudget)
	d.Go(page(id))
	d.Sees(open, "Stopped at a limit")
	d.Shot("cards-limit")
	d.Press("Set the budget…")
	d.Type("dialog input", "6\n")
	d.Sees("dialog .problem", "still waits")
	d.Type("dialog input", "900000\n")
	d.Sees(".turn-end", "Done")

	turn = d.Start(d.NewThread(""), "outage")
	d.Go(page(turn.ThreadID))
	d.Sees(".waits", "The model service is failing", "next try by", "Overloaded 1")
	d.Click(".waits button", "Try now")
	d.Sees(".waits", "Overloaded 2")
	d.Press("Another model…")
	d.Sees("dialog select", "test")
	d.Type("dialog input", "other\n")
	d.said(t, turn, "outage")
	d.Sees(".status", "Moved from")

	// A spent quota is a card, which stays through a try that fails.
	turn = d.Start(d.NewThread(`{"model":"spent"}`), "Go on.")
	harness.Await(t, tries, "a call")
	d.Go("#/inbox")
	d.Sees(open, "The quota is spent", "usage limit", "tries again by itself")
	d.Click(open+"button", "Try now")
	harness.Await(t, tries, "another call")
	d.Click(open+"button", "Another model…")
	d.Type("dialog input", "other\n")
	d.said(t, turn, "Go on.")
	d.Sees(".empty", "Nothing needs you")
}

func TestAThreadOpensAtAnItem(t *testing.T) {
	t.Parallel()
	d := newDesk(t, harness.NewSite(t, obey))
	var messages []thread.Message
	for i := range 400 {
		text := fmt.Sprint("message ", i)
		if i == 20 {
			text = strings.Repeat("a long prompt\n", 300) + "the Needle"
		}
		messages = append(messages, thread.Message{
			Role:    []thread.Role{thread.RoleUser, thread.RoleAssistant}[i%2],
			Content: []thread.Block{{Type: thread.BlockText, Text: text}},
		})
	}
	id := d.NewThread(`{"messages":` + harness.JSON(messages) + `}`)
	d.Go(page(id) + "?q=needle&item=" + string(d.Snapshot(id).Items[20].ID))
	d.Until(`document.activeElement.matches('.found') && [...CSS.highlights.get('found')].some((match) =>
		String(match) === 'Needle' && match.getBoundingClientRect().top > 0 &&
		match.getBoundingClientRect().bottom < innerHeight)`)
	d.Shot("cards-found")
}
