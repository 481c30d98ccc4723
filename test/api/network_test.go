package api_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"

	"github.com/holdfast-runtime/holdfast/internal/model/scripted"
	"github.com/holdfast-runtime/holdfast/internal/testkit/harness"
	"github.com/holdfast-runtime/holdfast/thread"
)

// page serves one on loopback, and counts its visits.
func page(t *testing.T) (address string, visits *atomic.Int32) {
	visits = new(atomic.Int32)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		visits.Add(1)
		fmt.Fprint(w, "<html><h1>Hello</h1>")
	}))
	t.Cleanup(server.Close)
	return server.Listener.Addr().String(), visits
}

func fetching(address string) scripted.Reply {
	return use("web_fetch", fmt.Sprintf(`{"url":"http://%s/"}`, address))
}

func curling(address string) scripted.Reply {
	return use("bash", fmt.Sprintf(`{"command":"curl -fsS --noproxy x %s"}`, address))
}

func TestAnUnattendedTreeReachesItsHostsAndNoOther(t *testing.T) {
	once(t, func(t *testing.T, r *rig) {
		listed, _ := page(t)
		other, visits := page(t)
		id := r.NewThread(`{"permission_posture":"auto_review","network":true}`)
		r.is(r.Get(harness.ThreadPath(id)), http.StatusOK, `{"thread":{"network":true}}`)
		child := r.task(curling(listed), curling(other), fetching(listed), fetching(other))
		k := r.task(use("spawn_agent", fmt.Sprintf(`{"prompt":%q}`, child.prompt)), use("wait_agents", `{}`))
		r.Ends(r.startWith(id, k, fmt.Sprintf(`"network":["Registries",%q]`, listed)), thread.Completed)
		child.told("<h1>Hello", "The sandbox refused to connect to "+other, "# Hello", other+" is not among")
		contains(t, child.last().System, "registries, "+listed)
		equal(t, visits.Load(), 0)
	})
}

func TestAFetchIsAskedOnceForEachHost(t *testing.T) {
	once(t, func(t *testing.T, r *rig) {
		address, visits := page(t)
		turn, k := r.begin(`{}`, fetching(address), fetching(address+"/more"))
		approval := r.Approval(turn)
		contains(t, approval.Description, "Fetch http://"+address, "this machine")
		equal(t, visits.Load(), 0)
		r.decide(approval.ID, `{"decision":"allow","remember":true,"scope":"call"}`)
		r.Ends(turn, thread.Completed)
		k.told("# Hello", "# Hello")
		r.is(r.Get(harness.ThreadPath(turn.ThreadID)), http.StatusOK, `{"thread":{"granted":{"hosts":[%q]}}}`, address)
	})
}

func TestANarrowerNetworkBindsAQueuedTurnAndAJobsInput(t *testing.T) {
	once(t, func(t *testing.T, r *rig) {
		address, visits := page(t)
		id := r.NewThread(fmt.Sprintf(`{"permission_posture":"auto_review","network":[%q]}`, address))
		job := r.startJob(id, asJob("cat"))
		r.run(id, onJob(job, "input", "one\n")).told("Sent 4 bytes")
		held := r.gate()
		r.Start(id, r.task(held.holds(scripted.Say("wait"))).prompt)
		k := r.task(curling(address), onJob(job, "input", "two\n"))
		queued := r.startWith(id, k, `"queue":true,"network":true`)
		r.is(r.patch(id, `{"network":["a.test"]}`), http.StatusOK, `{"network":["a.test"]}`)
		close(held.opened)
		r.Ends(queued, thread.Completed)
		k.told("refused to connect to "+address, "it needs "+address)
		r.until(id, thread.SandboxDenied, fmt.Sprintf(`{"payload":{"reason":"The sandbox refused to connect to %s."}}`,
			address))
		equal(t, visits.Load(), 0)
	})
}
