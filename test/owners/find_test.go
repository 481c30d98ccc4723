package owners_test

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/holdfast-runtime/holdfast/client"
	"github.com/holdfast-runtime/holdfast/internal/base/lists"
	"github.com/holdfast-runtime/holdfast/internal/testkit/harness"
	"github.com/holdfast-runtime/holdfast/thread"
)

// found returns the ids of the threads that a query lists, in order of their names.
func found(c *harness.Client, query string) string {
	c.T.Helper()
	listed := list[thread.Thread](c, "/v1/threads?"+query)
	ids := lists.Map(listed, func(th thread.Thread) string { return string(th.ID) })
	return strings.Join(slices.Sorted(slices.Values(ids)), " ")
}

func TestThreadsAreFoundByTheirLabels(t *testing.T) {
	each(t, func(t *testing.T, r *rig) {
		r.NewThread(`{"id":"a","owner":"alice","task_id":"T-1","title":"late parcel",
			"metadata":{"plan":"pro","n":7,"vip":true,"tags":["x",2],"a.b":"é &=","":"","no":null,"deep":{"k":"v"}}}`)
		r.NewThread(`{"id":"b","owner":"bob","task_id":"T-1","metadata":{"plan":"free","n":"7"}}`)
		r.NewThread(`{"id":"c","metadata":{"task_id":"T-1","plan":"pro"}}`)
		for query, want := range map[string]string{
			"task_id=T-1": "a b", "task_id=t-1": "", "metadata.plan=pro": "a c", "metadata[plan]=free": "b",
			"metadata.n=7": "a b", "metadata.n=7&metadata.plan=pro": "a", "metadata.vip=true": "a",
			"metadata.tags=x&metadata.=": "a", "metadata.tags=2": "a", "metadata.a.b=%C3%A9+%26%3D": "a",
			"metadata.no=null": "", "metadata.k=v": "", "metadata.plan=": "", "metadata.pla=npro": "",
			"task_id=T-1&owner=bob": "b", "metadata.plan=pro&search=parcel": "a", "metadata.plan=pro&id_prefix=c": "c",
		} {
			equal(t, query+": "+found(r.Client, query), query+": "+want)
		}
		equal(t, found(r.as(`{"owner":"bob"}`), "task_id=T-1"), "b")
		for _, query := range []string{
			"metadata=x", "task_id=", "metadata.a=1&metadata.a=2", "metadata.a=1&metadata[a]=2",
		} {
			equal(t, r.Get("/v1/threads?"+query).Status, http.StatusBadRequest)
		}

		// Labels follow a change, a fork, a deletion and an import.
		patch(r.Client, "b", `{"task_id":""}`)
		patch(r.Client, "c", `{"metadata":{"plan":"gone"}}`)
		equal(t, found(r.Client, "task_id=T-1")+found(r.Client, "metadata.plan=pro"), "aa")
		equal(t, found(r.Client, "metadata.plan=free"), "b")
		fork := harness.As[thread.Thread](r.Post("/v1/threads/c/fork", ""), http.StatusCreated)
		equal(t, found(r.Client, "metadata.plan=gone"), "c "+string(fork.ID))
		export := r.Get("/v1/threads/b/export").Body
		for _, id := range []thread.ID{"b", "c", fork.ID} {
			r.Do(http.MethodDelete, harness.ThreadPath(id), "")
		}
		r.NewThread(`{"id":"c"}`)
		equal(t, found(r.Client, "metadata.plan=gone"), "")
		_, err := r.api().Import(t.Context(), strings.NewReader(export), thread.ImportOptions{})
		harness.Check(t, err)
		equal(t, found(r.Client, "metadata.plan=free"), "b")
	})
}

func (r *rig) api() *client.Client { return client.New(r.URL, harness.Token) }

func TestTheInboxTheFeedAndUsageGoByTheRootsLabels(t *testing.T) {
	each(t, func(t *testing.T, r *rig) {
		const ask = `use spawn_agent {"prompt":"use write {\"path\":\"a.txt\",\"content\":\"a\"}"}`
		ctx, of := t.Context(), client.Selection{TaskID: "mine", Metadata: thread.Matching(map[string]string{"k": "&"})}
		var children []thread.ID
		for _, task := range []string{"other", "mine"} {
			id := r.NewThread(fmt.Sprintf(`{"id":%q,"task_id":%[1]q,"metadata":{"k":"&"}}`, task))
			r.Start(id, ask)
			asked := r.Follow(id, 0).Until(thread.ApprovalRequired).Payload.(*thread.ApprovalPayload)
			children = append(children, asked.ThreadID)
		}
		equal(t, found(r.Client, "task_id=mine&include_children=true"), "mine "+string(children[1]))
		inbox, err := r.api().InboxOf(ctx, of)
		harness.Check(t, err)
		equal(t, len(inbox) == 1 && inbox[0].ThreadID == children[1], true)

		seen := map[thread.ID]bool{}
		for e, err := range r.api().EventsOf(ctx, of, 0) {
			harness.Check(t, err)
			seen[e.Event.ThreadID] = true
			if e.Event.Name == thread.ApprovalRequired && e.Event.ThreadID == "mine" {
				patch(r.Client, "other", `{"title":"passed over"}`)
				r.Allow(inbox[0].ID)
			} else if e.Event.Name == thread.TurnCompleted && e.Event.ThreadID == "mine" {
				break
			}
		}
		equal(t, len(seen) == 2 && seen[children[1]], true)

		report, err := r.api().Usage(ctx, thread.UsageQuery{TaskID: of.TaskID, Metadata: of.Metadata})
		harness.Check(t, err)
		equal(t, report.Totals.ModelCalls, 4)
		equal(t, harness.As[thread.UsageReport](r.Get("/v1/usage?metadata.k=no"), http.StatusOK).Totals.ModelCalls, 0)
	})
}

func TestATurnKeepsItsMetadata(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	alice := r.as(`{"owner":"alice"}`)
	path := harness.ThreadPath(alice.NewThread(`{}`))
	turn := harness.As[thread.Started](alice.Post(path+"/turns", `{"prompt":"hi","metadata":{ "order": 7 }}`),
		http.StatusCreated).Turn
	ended := alice.Follow(turn.ThreadID, 0).Until(thread.TurnCompleted).Payload.(*thread.TurnPayload).Turn
	retried := harness.As[thread.Retried](alice.Post(path+"/retry", `{}`), http.StatusCreated).Turn
	equal(t, string(ended.Metadata)+string(retried.Metadata), `{"order":7}{"order":7}`)
	has(t, alice.Post(path+"/turns", `{"prompt":"hi","metadata":[]}`).Body, true, "metadata must be a JSON object")
	has(t, alice.Post(path+"/turns", `{"prompt":"hi","metadata":{"a":"`+strings.Repeat("x", 16<<10)+`"}}`).Body, true,
		"the limit is 16 KiB")
}
