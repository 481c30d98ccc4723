package owners_test

import (
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"testing"

	"github.com/holdfast-runtime/holdfast/internal/testkit/crashpoint"
	"github.com/holdfast-runtime/holdfast/internal/testkit/dbtest"
	"github.com/holdfast-runtime/holdfast/internal/testkit/harness"
	"github.com/holdfast-runtime/holdfast/thread"
)

func TestAnErasureStopsAndRemovesAllThatIsAnOwners(t *testing.T) {
	dbtest.Each(t, func(t *testing.T) {
		const owner, word = "a/b c@example.test", "zebrafinch"
		site := harness.NewSite(t, obedient,
			coder(t.TempDir(), unasked, `rules = [{ effect = "ask", command = "rm" }]`))
		r, db := serveWith(t, site, oldRing), dbtest.Open(t, site.Data, site.Database)
		eraser := r.Client
		if r.site.Database != "" {
			eraser = r.site.Another().Serve().Client
		}
		alice, bob := r.tenant(owner), r.tenant("bob")
		bob.bash("echo kept > a")
		alice.bash("echo " + word + " > a")
		uploaded(alice.Client, "unused.txt", word)
		ends(alice.Client, sendFiles(alice.Client, alice.id, "see", inline("used.txt", word)))
		undone := alice.Post(harness.ThreadPath(alice.id)+"/undo", "", "Idempotency-Key", "k")
		fork := harness.As[thread.Undone](undone, http.StatusCreated).Thread.ID
		job := alice.job("echo "+word+" | tee $TMPDIR/a; echo $TMPDIR';'; sleep 6000", ";")
		scratch := strings.TrimSuffix(strings.Fields(job.Output)[1], ";")
		alice.Approval(alice.Start(fork, `use bash {"command":"rm `+word+`"}`))
		alice.Post(harness.ThreadPath(fork)+"/turns", `{"prompt":"`+word+`","queue":true}`)
		alice.Start(alice.id, `use bash {"command":"touch began; sleep 6000 # `+word+`"}`)
		dbtest.Eventually(t, "the command", func() bool { return exists(alice.dir + "/began") })
		for _, target := range []string{`"thread_id":"` + string(fork) + `"`, `"settings":{"owner":"` + owner + `"}`} {
			made := r.Post("/v1/schedules", `{"prompt":"`+word+`","every":"24h",`+target+"}")
			equal(t, made.Status, http.StatusCreated)
		}
		equal(t, setKey(r.Client, url.PathEscape(owner), alicesKey).Status, http.StatusOK)
		has(t, r.Get("/v1/threads/summary?search="+word).Body, true, string(alice.id))
		first := r.Get("/v1/owners?limit=1")
		has(t, first.Body, true, `"id":"`+owner+`","threads":2`)
		next, _, _ := strings.Cut(strings.TrimPrefix(first.Header.Get("Link"), "<"), ">")
		has(t, r.Get(next).Body, true, `[{"id":"bob","threads":1`)
		usage := r.Get("/v1/usage?group_by=owner").Body

		equal(t, eraser.Do(http.MethodDelete, "/v1/owners/"+url.PathEscape(owner), "").Status, http.StatusNoContent)
		equal(t, exists(alice.dir), false)
		equal(t, db.Int(allUploadRows+` + (SELECT count(*) FROM owner_keys)`), 0)
		alice.Get("/v1/threads").Refused(http.StatusUnauthorized, "token")
		equal(t, r.Get("/v1/schedules").Body, "[]\n")
		equal(t, len(list[thread.OwnerSummary](r.Client, "/v1/owners")), 1)
		has(t, r.Get("/v1/backup").Body, false, word)
		dbtest.Eventually(t, "the text to be gone", func() bool {
			return !exists(scratch) && len(dbtest.Traces(t, r.site.Data, r.site.Database, word)) == 0
		})
		_, groups, _ := strings.Cut(usage, `"totals"`)
		has(t, r.Get("/v1/usage?group_by=owner").Body, true, groups)
		equal(t, len(list[thread.AuditEntry](r.Client, "/v1/audit?action="+string(thread.AuditOwnerErased))), 1)
		has(t, bob.bash("cat a"), true, "kept")
		has(t, r.tenant(owner).bash("ls -A | wc -l"), true, "0")
	})
}

func TestAnErasureBarsNewWorkAndOutlastsAKill(t *testing.T) {
	dbtest.Each(t, func(t *testing.T) {
		site := harness.NewSite(t, obedient, coder(t.TempDir(), unasked))
		doomed := site.Spawn(crashpoint.Variable + "=" + string(crashpoint.ThreadsErased) + ":1")
		before := &rig{&harness.Daemon{Client: doomed.Client}, t, site}
		alice, bob := before.tenant("alice"), before.tenant("bob")
		job := bob.job("echo up; until [ -e go ]; do sleep .05; done; echo adopted", "up").Job
		alice.use("write", map[string]any{"path": "a", "content": "a"})
		for i := range 20 {
			alice.NewThread(fmt.Sprintf(`{"title":"zebrafinch %d"}`, i))
		}
		// Nor does damage stall it: to a thread that has a job, or to a turn that two forks share.
		db := dbtest.Open(t, site.Data, site.Database)
		defer db.Close()
		source := alice.Ends(alice.Start(alice.NewThread(""), "hello"), thread.Completed).ThreadID
		for range 2 {
			equal(t, alice.Post(harness.ThreadPath(source)+"/fork", "").Status, http.StatusCreated)
		}
		before.remove(harness.ThreadPath(source))
		hers := alice.job("echo $TMPDIR';'; sleep 6000", ";")
		db.Run(`UPDATE threads SET record = $1 WHERE id = $2`, []byte("{"), alice.id)
		db.Run(`UPDATE turns SET record = $1 WHERE thread_id = $2`, []byte("{"), source)
		equal(t, doomed.Do(http.MethodDelete, "/v1/owners/alice", "").Status, 0)
		doomed.ExitCode()
		equal(t, exists(alice.dir), true)

		// The erasure cannot end while this holds.
		mend := db.FailInserts("revocations", "TRUE")
		r := site.Serve()
		for path, body := range map[string]string{
			"/v1/threads": `{"owner":"alice"}`, "/v1/tokens": `{"owner":"alice"}`,
			"/v1/schedules": `{"prompt":"a","every":"1h","settings":{"owner":"alice"}}`,
		} {
			r.Post(path, body).Refused(http.StatusConflict, "being erased")
		}
		patch(r.Client, r.NewThread(""), `{"owner":"alice"}`).Refused(http.StatusConflict, "being erased")
		mend()
		dbtest.Eventually(t, "its end", func() bool { return db.Int(`SELECT count(*) FROM erasing`) == 0 })
		equal(t, exists(alice.dir), false)
		equal(t, db.Int(`SELECT count(*) FROM items WHERE thread_id IN ($1, $2)`, alice.id, source), 0)
		scratch, _, _ := strings.Cut(hers.Output, ";")
		dbtest.Eventually(t, "her job to be gone", func() bool { return !exists(scratch) })
		r.NewThread(`{"owner":"alice"}`)

		// Another owner's job has outlived the kill, within its walls.
		put(t, bob.dir+"/go", "")
		r.AwaitJob(job, thread.JobExited, "adopted")
	})
}

func TestAnErasureForgetsOnlyThatOwnersIdempotencyKeys(t *testing.T) {
	each(t, func(t *testing.T, r *rig) {
		create := func(owner, title string) int {
			return r.user(owner).Post("/v1/threads", `{"title":"`+title+`"}`, "Idempotency-Key", "k").Status
		}
		equal(t, [2]int{create("alice", "a"), create("bob", "a")}, [2]int{http.StatusCreated, http.StatusCreated})
		equal(t, r.Do(http.MethodDelete, "/v1/owners/alice", "").Status, http.StatusNoContent)
		equal(t, [2]int{create("alice", "b"), create("bob", "b")},
			[2]int{http.StatusCreated, http.StatusUnprocessableEntity})
	}, shop)
}
