package owners_test

import (
	"net/http"
	"net/url"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/holdfast-runtime/holdfast/internal/base/lists"
	"github.com/holdfast-runtime/holdfast/internal/testkit/harness"
	"github.com/holdfast-runtime/holdfast/thread"
)

func fetchFile(c *harness.Client, id thread.ID, path string) harness.Response {
	return c.Get(harness.ThreadPath(id) + "/files/content?path=" + url.QueryEscape(path))
}

func listFiles(c *harness.Client, id thread.ID, path string) string {
	c.T.Helper()
	listing := harness.As[thread.Directory](c.Get(harness.ThreadPath(id)+"/files?path="+path), http.StatusOK)
	return strings.Join(lists.Map(listing.Entries, func(e thread.DirectoryEntry) string { return e.Path }), " ")
}

func TestADownloadHasOnlyWhatReadWouldShow(t *testing.T) {
	r := newRig(t)
	// The key lies across two reads, and the page ends as the key begins.
	page := "<script>\x00\xff" + harness.ModelKey[:9]
	for name, content := range map[string]string{
		"out/page.html": page, "out/.env": "A=1", "denied": "no", "asked": "no", "../outside/a": "no", "~/a": "tilde",
		"out/dump": strings.Repeat("x", 8<<10-5) + harness.ModelKey,
	} {
		r.site.Write(name, content)
	}
	for link, to := range map[string]string{"in": "out/page.html", "away": "../outside", "innocent": "out/.env"} {
		harness.Check(t, os.Symlink(to, r.site.Workspace+"/"+link))
	}
	harness.Check(t, syscall.Mkfifo(r.site.Workspace+"/pipe", 0o600))
	id := r.NewThread(`{"trust_mode":true,"granted":{"paths":["` + r.site.Workspace + `/out/.env"]},
		"rules":[{"effect":"deny","path":"denied"},{"effect":"ask","tool":"read","path":"asked"}]}`)

	equal(t, listFiles(r.Client, id, ""), "out ~")
	equal(t, listFiles(r.Client, id, "out/"), "out/dump out/page.html")
	got := fetchFile(r.Client, id, "out/page.html")
	equal(t, got.Body, page)
	equal(t, got.Header.Get("Content-Type"), "application/octet-stream")
	equal(t, got.Header.Get("Content-Disposition"), `attachment; filename="page.html"`)
	equal(t, fetchFile(r.Client, id, "in").Body+fetchFile(r.Client, id, "~/a").Body, page+"tilde")
	for _, path := range []string{"out/.env", "denied", "asked", "innocent", "away/a", "away/../outside/a", "pipe",
		"out", "absent", ""} {
		refusal := fetchFile(r.Client, id, path).Refused(http.StatusNotFound, "that may be read")
		has(t, refusal.Message, false, r.site.Root)
	}
	r.Get(harness.ThreadPath(id)+"/files?path=away").Refused(http.StatusNotFound, "that may be read")
	for _, path := range []string{"../outside/a", r.site.Workspace + "/in"} {
		fetchFile(r.Client, id, path).Refused(http.StatusBadRequest, "stay inside")
	}
	fetchFile(r.Client, id, "out/dump").Refused(http.StatusForbidden, `"out/dump" holds a secret`)
	viewer := r.as(`{"role":"viewer","all_owners":true,"thread_id":"` + string(id) + `"}`)
	fetchFile(viewer, id, "in").Refused(http.StatusForbidden, "owner's thread")
}

func TestAnOwnerFetchesOnlyFromItsOwnWorkspace(t *testing.T) {
	r := newRig(t, shop)
	r.reconfigure(shop, "[profiles.maker]\ntools = [\"read\", \"write\"]\npermission_posture = \"full_access\"",
		`workspace = "`+r.site.Root+`/owners/{owner}"`)
	alice, bob := r.as(`{"owner":"alice","profile":"maker"}`), r.as(`{"owner":"bob","profile":"maker"}`)
	hers, his := alice.NewThread(""), bob.NewThread("")
	alice.Ends(alice.Start(hers, `use write {"path":"report.txt","content":"SECRET"}`), thread.Completed)
	equal(t, fetchFile(alice, hers, "report.txt").Body, "SECRET")
	equal(t, listFiles(bob, his, ""), "")
	harness.Check(t, os.Symlink(r.Snapshot(hers).Thread.Workspace, r.Snapshot(his).Thread.Workspace+"/link"))
	fetchFile(bob, his, "link/report.txt").Refused(http.StatusNotFound, "that may be read")
	fetchFile(bob, hers, "report.txt").Refused(http.StatusNotFound, "not found")
	fetchFile(r.user("carol"), r.NewThread(`{"owner":"carol","profile":"shop"}`), "a").
		Refused(http.StatusNotFound, "no workspace")
}
