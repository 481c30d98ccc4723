package data_test

import (
	"bytes"
	"os"
	"path/filepath"
	"sync"
	"testing"

	"github.com/holdfast-runtime/holdfast/internal/store"
	"github.com/holdfast-runtime/holdfast/internal/testkit/dbtest"
	"github.com/holdfast-runtime/holdfast/internal/testkit/harness"
	"github.com/holdfast-runtime/holdfast/thread"
)

// restore does what the docs say. For PostgreSQL it goes on to move the copy to an empty database.
func (n *node) restore(backup []byte) *node {
	n.t.Helper()
	restored := n.peer()
	site := restored.site
	harness.Check(n.t, os.Mkdir(site.Data, 0o700))
	harness.Check(n.t, os.WriteFile(filepath.Join(site.Data, store.FileName), backup, 0o600))
	db := dbtest.Open(n.t, site.Data, "")
	same(n.t, "a journal mode of WAL", 1, db.Int(`SELECT journal_mode = 'wal' FROM pragma_journal_mode`))
	same(n.t, "a file that shrinks", 2, db.Int(`PRAGMA auto_vacuum`))
	harness.Check(n.t, db.Close())
	if site.Database != "" {
		_, err := store.Move(n.t.Context(), site.Data, site.Database, func(store.Moved) {})
		harness.Check(n.t, err)
	}
	return restored.serve()
}

// addOwner returns the paths that show an owner's file, labels, key and audit log, each with a part of its answer.
func (n *node) addOwner() map[string]string {
	id := n.NewThread(`{"owner":"alice","metadata":{"order":"7"}}`)
	file := harness.As[thread.File](n.Post("/v1/uploads?owner=alice&name=a.txt", "her words"), 201)
	prompt := harness.JSON(thread.Prompt{Prompt: "see", Files: []thread.Attachment{{File: file}}})
	n.Ends(harness.As[thread.Started](n.Post(harness.ThreadPath(id)+"/turns", prompt), 201).Turn, thread.Completed)
	n.Post("/v1/owners/alice/keys", `{"provider":"test","key":"alice-own-key-0123456789"}`)
	return map[string]string{
		harness.ThreadPath(id) + "/uploads/" + string(file.ID): "her words",
		"/v1/threads?metadata.order=7":                         string(id), "/v1/owners/alice/keys": `"readable":true`,
		"/v1/audit?owner=alice": "key.set",
	}
}

func TestARestoredBackupRepeatsNothing(t *testing.T) {
	dbtest.Each(t, func(t *testing.T) {
		n := newSite(t)
		n.site.Environ = append(n.site.Environ, "HOLDFAST_ENCRYPTION_KEY=an-encryption-key-0123456789abcdefgh")
		ownersPaths := n.serve().addOwner()
		done, talking, waiting, busy := n.richThread(), n.NewThread(""), n.NewThread(""), n.NewThread("")
		n.Start(talking, "hang")
		n.Follow(talking, 0).Until(thread.ItemDelta)
		turn := n.Start(waiting, "bash echo once >> count")
		approval := n.Approval(turn)
		harness.As[any](n.Post(harness.ThreadPath(waiting)+"/turns", `{"prompt":"later","queue":true}`), 201)

		fork, err := n.api.Fork(t.Context(), done)
		harness.Check(t, err)
		link, err := n.api.NewLoginLink(t.Context())
		harness.Check(t, err)

		var backup bytes.Buffer
		var copying sync.WaitGroup
		copying.Go(func() { err = n.api.Backup(t.Context(), &backup) })
		for range 3 {
			n.run(busy, "meanwhile")
		}
		copying.Wait()
		harness.Check(t, err)

		t.Log("the original goes on")
		n.Allow(approval.ID)
		n.Ends(turn, thread.Completed)
		if _, err := os.Stat(filepath.Join(n.site.Data, "scratch")); !os.IsNotExist(err) {
			t.Fatalf("the copy was left behind: %v", err)
		}

		restored := n.restore(backup.Bytes())
		same(t, "a finished thread", n.export(done, private), restored.export(done, private))
		same(t, "its fork", n.export(fork.ID, private), restored.export(fork.ID, private))
		same(t, "its usage", n.usageOf(done), restored.usageOf(done))
		for path, want := range ownersPaths {
			contains(t, restored.Get(path).Body, want)
			same(t, path, n.Get(path).Body, restored.Get(path).Body)
		}
		restored.Post("/v1/logins", harness.JSON(link)).Refused(401, "expired")
		restored.Events(busy)
		for _, id := range []thread.ID{talking, waiting} {
			requireInterrupted(t, restored.Snapshot(id), restored.Events(id))
		}
		restored.Post("/v1/approvals/"+string(approval.ID), `{"decision":"allow"}`).Refused(404, "already settled")
		restored.Open("/v1/events").UntilFunc(func(e thread.Event) bool {
			return e.ThreadID == done && e.Name == thread.AgentCompleted
		})
		contains(t, restored.Get("/v1/threads/summary?search=lookup").Body, string(done))

		contains(t, harness.JSON(restored.history(waiting)), "Its outcome is unknown")
		same(t, "the command's runs", "once\n", n.site.Read("count"))
	})
}
