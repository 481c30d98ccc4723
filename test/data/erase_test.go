package data_test

import (
	"bytes"
	"net/http"
	"strings"
	"testing"

	"github.com/holdfast-runtime/holdfast/internal/testkit/dbtest"
	"github.com/holdfast-runtime/holdfast/internal/testkit/harness"
	"github.com/holdfast-runtime/holdfast/thread"
)

func (n *node) traces(word string) []string {
	return dbtest.Traces(n.t, n.site.Data, n.site.Database, word)
}

func (n *node) awaitErasure(word string) {
	n.t.Helper()
	dbtest.Eventually(n.t, word+" to be gone", func() bool { return len(n.traces(word)) == 0 })
}

func TestADeletedThreadLeavesNoText(t *testing.T) {
	dbtest.Each(t, func(t *testing.T) {
		const word = erasedWord
		webhook, secret := deadWebhook(t)
		r := recorder{node: newReleaseSite(t, webhook)}
		r.site.Environ = append(r.site.Environ, secret)
		r.serve()
		keyed := func(path, body string) thread.Started { return r.keep(&r.Gone, http.MethodPost, path, body).Started }

		id := r.NewThread(`{"permission_posture":"full_access"}`)
		path := harness.ThreadPath(id)
		r.run(id, "a stork")
		r.Ends(keyed(path+"/turns", `{"prompt":"bash echo `+word+`"}`).Turn, thread.Completed)
		fork := keyed(path+"/undo", "").Thread.ID
		r.keep(&r.Gone, http.MethodPatch, path, `{"title":"`+word+`","system_prompt":"`+strings.Repeat(word, 999)+`"}`)
		for _, prompt := range []string{
			"write " + word, "spawn " + word, "bash echo " + word + " > a", "bash rm a " + word + ".txt",
			"job echo " + word + "; sleep 6000",
		} {
			r.Ends(keyed(path+"/turns", `{"prompt":"`+prompt+`"}`).Turn, thread.Completed)
		}
		r.AwaitJob(r.Jobs(id)[0], thread.JobRunning, word)
		contains(t, r.Get("/v1/threads/summary?search="+word).Body, string(id))
		usage, whole := r.usage(), r.export(fork, private)

		r.remove(id)
		var backup bytes.Buffer
		harness.Check(t, r.api.Backup(t.Context(), &backup))
		lacks(t, backup.String(), word)
		r.awaitErasure(word)
		for _, c := range r.Gone {
			r.repeat(c).Refused(http.StatusNotFound, "deleted")
		}
		same(t, "the usage", usage, r.usage())
		same(t, "the fork", whole, r.export(fork, private))
		contains(t, r.Get("/v1/threads/summary?search=stork").Body, string(fork))
		r.remove(fork)
		r.awaitErasure("stork")
	})
}
