package api_test

import (
	"net/http"
	"os"
	"path/filepath"
	"testing"

	"github.com/holdfast-runtime/holdfast/internal/model/scripted"
	"github.com/holdfast-runtime/holdfast/internal/testkit/harness"
	"github.com/holdfast-runtime/holdfast/thread"
)

func TestFileToolsLeaveTheirReachOnlyWithAPersonOrTrust(t *testing.T) {
	t.Parallel()
	r := newRig(t, sandboxed)
	home := filepath.Join(r.site.Root, "closed")
	r.site.Environ = append(r.site.Environ, "HOME="+home)
	r.serve().site.Write("../closed/a.txt", canary)
	harness.Check(t, os.Symlink(home, filepath.Join(r.site.Workspace, "link")))
	k := r.run(r.NewThread(fullAccess), together(
		read("../closed/a.txt"), read("link/a.txt"), read(home+"/a.txt"),
		use("grep", `{"pattern":"canary","path":"link"}`), write("../beside/b.txt", "x"), write("link/b.txt", "x")))
	k.told("outside", "outside", "outside", "outside", "outside", "outside")
	lacks(t, string(k.last().Body), canary)
	equal(t, r.site.Read("../beside/b.txt"), "")

	r.site.Write(".npmrc", "//example.com/:_authToken="+canary+"\n")
	r.site.Write("sub/.npmrc", "fund=false\n")
	r.site.Write("sub/secrets.env", canary)
	r.site.Write("sub/.git/config", "[remote \"origin\"]\nurl = https://me:"+canary+"@example.com/a.git\n")
	k = r.run(r.NewThread(fullAccess), together(read(".npmrc"), read("sub/.git/config"), read("sub/secrets.env"),
		use("grep", `{"pattern":"canary"}`), read("sub/.npmrc")))
	k.told("withheld", "withheld", "deny list", "No matches", "fund")
	lacks(t, string(k.last().Body), canary)

	r.site.Write("../sdk/a.h", "a header")
	r.site.Write("../closed/.codex/auth.json", canary)
	r.run(r.NewThread(""), read("../sdk/a.h")).told("a header")
	atHome := r.NewThread(`{"auto_approve":true,"workspace":"` + home + `"}`)
	r.run(atHome, together(read("a.txt"), read("~/.codex/auth.json"))).told(canary, "withheld")

	turn, k := r.begin("", read("link/a.txt"), read(home+"/a.txt"), edit("link/a.txt", "text", "changed"))
	approval := r.Approval(turn)
	equal(t, approval.Needs.Paths, []string{home + "/a.txt"})
	r.is(r.decide(approval.ID, `{"decision":"allow","remember":true,"scope":"call"}`), http.StatusOK, `{}`)
	approval = r.Approval(turn)
	contains(t, approval.Description, "Edit", "outside the workspace")
	r.Allow(approval.ID)
	r.Ends(turn, thread.Completed)
	k.told(canary, canary, "Edited")

	r.run(r.NewThread(trusted), together(read("link/a.txt"), write("../beside/b.txt", "x"))).
		told("canary-changed", "b.txt")
	equal(t, r.site.Read("../beside/b.txt"), "x")
}

func TestWriteReplacesOnlyWhatThisHistoryHasShown(t *testing.T) {
	t.Parallel()
	r := newRig(t).serve()
	r.site.Write("a.txt", "one\n")
	id := r.NewThread(fullAccess)
	r.run(id, write("a.txt", "x\n")).told("not read it")
	r.run(id, read("a.txt"))
	r.serve()
	r.run(r.undo(id, `{}`).Thread.ID, write("a.txt", "x\n")).told("not read it")
	r.run(r.fork(id), write("a.txt", "two\n")).told("Replaced")
	r.run(id, write("a.txt", "x\n")).told("changed since")

	// A change while the approval waits is not written over either.
	r.run(id, read("a.txt"))
	turn := r.startWith(id, r.task(write("a.txt", "x\n")), `"permission_posture":"ask"`)
	approval := r.Approval(turn)
	r.site.Write("a.txt", "two\nmine\n")
	r.Allow(approval.ID)
	r.Ends(turn, thread.Completed)
	equal(t, r.site.Read("a.txt"), "two\nmine\n")
}

func TestACommandNeverWritesAMaskInPlaceOfWhatItHides(t *testing.T) {
	t.Parallel()
	r := newRig(t).serve()
	const config = "key = " + harness.ModelKey + "\nname = caf\xe9\n"
	r.site.Write("a.conf", config)
	id := r.NewThread(fullAccess)
	r.run(id, bash("echo '[redacted] is only text so far' | wc -w")).told("6")
	r.run(id, read("a.conf"))
	r.run(id, bash("cat > a.conf <<'END'\nkey = [redacted]\nEND"),
		use("bash", `{"command":"echo name = caf\ufffd > a.conf"}`), bash(`grep -c '\[redacted\]' a.conf`),
	).told("stands for a secret", "stands for bytes", "0")
	equal(t, r.site.Read("a.conf"), config)
}

func TestASummaryIsNoReadingOfAFile(t *testing.T) {
	t.Parallel()
	site := harness.NewSite(t, summarizing(func(r *scripted.Request) scripted.Reply {
		switch {
		case r.Step() > 0:
			return say("Done.")
		case r.LastUser() == "read":
			return read("a.txt")
		}
		return write("a.txt", "from memory")
	}, say("I read a.txt.")))
	site.Write("a.txt", "one")
	d := site.Serve()
	id := d.NewThread(fullAccess)
	d.Ends(d.Start(id, "read"), thread.Completed)
	d.Ends(compact(d.Client, id, ""), thread.Completed)
	d.Ends(d.Start(id, "write"), thread.Completed)
	contains(t, lastRequest(site).Results()[0], "not read it")
	equal(t, site.Read("a.txt"), "one")
}

func TestNoKindOfToolRunsWithAnArgumentThatItDoesNotUnderstand(t *testing.T) {
	t.Parallel()
	r := newRig(t).serve()
	turn, k := r.begin(`{"dynamic_tools":[{"name":"find","input_schema":{"type":"object",
		"properties":{"ids":{"type":"array","items":{"type":"integer"}}}}}]}`,
		together(use("bash", `{"command":"touch a","dry_run":true}`), use("spawn_agent", `{"prompt":"x","cwd":"sub"}`),
			use("find", `{"limit":1}`)),
		use("bash", `{"cmd":"printf ran","timeout":5000}`), use("find", `{"ids":"[1234567890123456789]"}`))
	approval := r.Approval(turn)
	k.told(`no argument "dry_run"`, `no argument "cwd"`, `no argument "limit"`)
	equal(t, string(approval.Input), `{"command":"printf ran","timeout_seconds":5}`)
	r.Allow(approval.ID)
	equal(t, string(r.clientCall(turn).Arguments), `{"ids":[1234567890123456789]}`)
}
