package console_test

import (
	"context"
	"sync/atomic"
	"testing"

	"github.com/holdfast-runtime/holdfast/internal/model/scripted"
	"github.com/holdfast-runtime/holdfast/internal/testkit/browser"
	"github.com/holdfast-runtime/holdfast/internal/testkit/harness"
	"github.com/holdfast-runtime/holdfast/thread"
)

func TestPageCarriesOnThroughAKill(t *testing.T) {
	t.Parallel()
	var calls atomic.Int32
	site := harness.NewSite(t, func(r *scripted.Request) scripted.Reply {
		switch calls.Add(1) {
		case 1:
			return scripted.Reply{Text: []string{"One, ", "two, "}, Pause: func(ctx context.Context) { <-ctx.Done() }}
		case 2:
			return scripted.Reply{Text: []string{"One, ", "two, ", "three."},
				Calls: []scripted.Call{{Name: "write", Arguments: `{"path":"a.txt","content":"a"}`}}}
		}
		return obey(r)
	})
	d, tab := site.Spawn(), browser.Open(t)
	g, id := newGateway(t, d.URL), d.NewThread("")
	tab.LogIn(d.Client, g.URL)
	tab.Go(page(id))
	tab.Type(message, "Count.\n")
	tab.Sees(".agent_message", "One, two,")

	// In mid-sentence.
	d.Kill()
	tab.Sees(".connection", "Connection lost")
	tab.Type(message, "Sent to nobody.\n")
	tab.Sees(".composer .problem", "Your draft is kept")
	d = site.Spawn()
	told := tab.Expect(".connection", "Reconnected")
	g.aim(t, d.URL)
	told()
	tab.Sees(".request", "Write a.txt")
	tab.Sees(".agent_message", "One, two, three.")
	tab.Until(`all('.agent_message[data-status=interrupted][hidden]').length === 1`)
	tab.Sees(message, "Sent to nobody.")
	showsExactly(t, tab, d.Snapshot(id).Items)

	// With an approval waiting, and a turn that ends before the page is back.
	d.Kill()
	tab.Sees(".connection", "Connection lost")
	d = site.Spawn()
	d.Allow(d.Snapshot(id).PendingApprovals[0].ID)
	d.Follow(id, 0).Until(thread.TurnCompleted)
	// The words that follow depend on whether the page catches up by events or by a snapshot.
	told = tab.Expect(".request", "Someone else has already")
	g.aim(t, d.URL)
	told()
	showsExactly(t, tab, d.Snapshot(id).Items)

	// A prompt whose answers are all lost takes effect once, though it is sent again as a steer.
	losing := g.Lose("^POST")
	tab.Type(message, "hang Only once.\n")
	tab.Sees(".agent_message", "Only once.")
	tab.Until(`!find('.composer textarea').readOnly`)
	losing.End()
	tab.Load(g.URL + "/" + page(id))
	tab.Sees(message, "hang Only once.")
	tab.Press("Steer")
	tab.Lacks(message, "Only once.")
	snapshot := d.Snapshot(id)
	equal(t, []int{len(snapshot.Turns), snapshot.Turns[1].SteerCount}, []int{2, 0})
	showsExactly(t, tab, snapshot.Items)
}
