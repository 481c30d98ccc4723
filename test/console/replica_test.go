package console_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"testing"

	"github.com/holdfast-runtime/holdfast/internal/testkit/browser"
	"github.com/holdfast-runtime/holdfast/internal/testkit/harness"
	"github.com/holdfast-runtime/holdfast/internal/testkit/replay"
	"github.com/holdfast-runtime/holdfast/thread"
)

// fixture is a real log, with the daemon's snapshots at some of its events.
type fixture struct {
	events    []thread.Event
	snapshots map[thread.Seq]thread.Snapshot
}

// recordFixture takes one thread through all that changes a snapshot, and through a restart.
func recordFixture(t *testing.T) (fixture, *harness.Daemon) {
	const lookup = `{"dynamic_tools":[{"name":"lookup","description":"Looks.","input_schema":{"type":"object"}}]}`
	site := harness.NewSite(t, obey)
	d := site.Serve()
	id := d.NewThread(lookup)
	f, stream := fixture{snapshots: map[thread.Seq]thread.Snapshot{}}, d.Follow(id, 0)
	until := func(name thread.EventName) thread.Event {
		e, s := stream.Until(name), d.Snapshot(id)
		f.snapshots[s.LatestSeq] = s
		return e
	}
	post := func(path, body string) {
		equal(t, d.Post(path, body).Status < http.StatusMultipleChoices, true)
	}
	stop := func(turn thread.Turn) {
		post(harness.TurnPath(turn)+"/interrupt", "{}")
		until(thread.TurnCompleted)
	}
	queue := func(prompt string) thread.Turn {
		body := fmt.Sprintf(`{"prompt":%q,"queue":true}`, prompt)
		started := d.Post(harness.ThreadPath(id)+"/turns", body)
		until(thread.TurnQueued)
		return harness.As[thread.Started](started, started.Status).Turn
	}

	// A restart in mid-sentence, a queue, a change of settings, a steer and a stop.
	turn := d.Start(id, "hang On")
	until(thread.ItemDelta)
	d.Stop()
	d, f.events = site.Serve(), stream.Seen
	stream = d.Follow(id, f.events[len(f.events)-1].Seq)
	until(thread.TurnResumed)
	until(thread.ItemDelta)
	post(harness.TurnPath(queue("Withdrawn."))+"/cancel", "{}")
	until(thread.TurnCompleted)
	queue("Next.")
	d.Do(http.MethodPatch, harness.ThreadPath(id), `{"title":"All of it"}`)
	until(thread.ThreadUpdated)
	post(harness.TurnPath(turn)+"/steer", `{"prompt":"hang Here"}`)
	until(thread.TurnSteered)
	stop(turn)
	until(thread.TurnCompleted)

	// Each kind of request, answered and not. The approval is a child's.
	d.Start(id, `spawn_agent {"prompt":"write {\"path\":\"a.txt\",\"content\":\"a\"}"}`)
	d.Allow(until(thread.ApprovalRequired).Payload.(*thread.ApprovalPayload).ID)
	until(thread.TurnCompleted)
	d.Start(id, askOne)
	asked := until(thread.UserInputRequired).Payload.(*thread.UserInputPayload)
	post(fmt.Sprintf("/v1/user-input/%s/%s", id, asked.ID), `{"answers":[{"id":"a","label":"Red"}]}`)
	until(thread.TurnCompleted)
	turn = d.Start(id, "lookup {}")
	call := until(thread.ToolCallRequested).Payload.(*thread.ClientCallPayload)
	post(fmt.Sprintf("%s/tool-calls/%s/result", harness.TurnPath(turn), call.CallID), `{"success":true,"content":[]}`)
	until(thread.TurnCompleted)
	turn = d.Start(id, askOne)
	until(thread.UserInputRequired)
	stop(turn)
	turn = d.Start(id, "lookup {}")
	until(thread.ToolCallRequested)
	stop(turn)
	f.events = slices.Concat(f.events, stream.Seen)
	return f, d
}

// compareReplicas applies each event twice, and lists those after which the replica
// is not one that was made from the next snapshot.
const compareReplicas = `(({ Replica }, events, snapshots) => {
	// An event repeats an approval's id as approval_id, which nothing reads.
	const fields = (object) => Object.entries(object).filter(([k, v]) => v !== undefined && k !== 'approval_id').sort();
	const sorted = (_, v) => (v instanceof Map ? [...v] : v?.constructor === Object ? fields(v) : v);
	const shown = (replica) => JSON.stringify({ ...replica, requests: [...replica.requests].sort() }, sorted);
	const [live, fresh] = [new Replica(), new Replica()];
	return events.flatMap((event, i) => {
		const early = events[i + 1] && live.apply(events[i + 1]);
		fresh.reset(snapshots[i], false);
		const fits = !early && live.apply(event) && live.apply(event) && shown(live) === shown(fresh);
		return fits ? [] : [event.event + ' gave\n' + shown(live) + '\nand not\n' + shown(fresh)];
	}).slice(0, 1);
})(await import('./console/state/replica.js'), JSON.parse(%s), JSON.parse(%s))`

func TestGoAndTheBrowserReduceALogAlike(t *testing.T) {
	t.Parallel()
	f, d := recordFixture(t)

	// Go's reducer is held to the daemon's snapshots, and fills in those between them.
	s := thread.Snapshot{
		PendingApprovals: []thread.Approval{}, PendingUserInputs: []thread.UserInput{},
		PendingToolCalls: []thread.ClientCall{}, Items: []thread.Item{}, Turns: []thread.Turn{},
		Children: []thread.Child{},
	}
	var snapshots []json.RawMessage
	compared := 0
	for _, e := range f.events {
		harness.Check(t, s.Apply(e))
		harness.Check(t, s.Apply(e))
		snapshots = append(snapshots, json.RawMessage(harness.JSON(s)))
		if want, ok := f.snapshots[e.Seq]; ok {
			if compared++; harness.JSON(want) != harness.JSON(s) {
				equal(t, replay.Diff(want, s), "")
			}
		}
	}
	equal(t, compared > 10, true)

	tab := browser.Open(t)
	tab.Load(d.URL)
	script := fmt.Sprintf(compareReplicas, harness.JSON(harness.JSON(f.events)), harness.JSON(harness.JSON(snapshots)))
	for _, difference := range browser.Eval[[]string](tab, script) {
		t.Error(difference)
	}
}
