package api_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/holdfast-runtime/holdfast/internal/app/daemon"
	"github.com/holdfast-runtime/holdfast/internal/base/pause"
	"github.com/holdfast-runtime/holdfast/internal/testkit/harness"
	"github.com/holdfast-runtime/holdfast/internal/testkit/must"
	"github.com/holdfast-runtime/holdfast/thread"
)

const inWorktree = `{"permission_posture":"full_access","trust_mode":true,"worktree":true}`

func (r *rig) git(args ...string) string { return r.site.Git(r.site.Workspace, args...) }

func (r *rig) newWorktree(settings string) thread.Thread {
	return harness.As[thread.Thread](r.Post("/v1/threads", settings), http.StatusCreated)
}

func worktreePath(th thread.Thread) string { return harness.ThreadPath(th.ID) + "/worktree" }

func (r *rig) merge(th thread.Thread) harness.Response {
	return r.Post(worktreePath(th)+"/merge", `{}`)
}

func (r *rig) erase(path string) harness.Response { return r.Do(http.MethodDelete, path, "") }

func (r *rig) worktrees() []string { return must.Get(filepath.Glob(r.site.Data + "-worktrees/[^.]*")) }

func put(t *testing.T, th thread.Thread, name, content string) {
	harness.Check(t, os.WriteFile(filepath.Join(th.Workspace, name), []byte(content), 0o644))
}

func TestAWorktreeNeverChangesTheUsersCheckout(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	site := r.site
	// The repository lies where commands can read nothing unless it is opened to them.
	site.Workspace = filepath.Join(site.Root, "home", "app")
	site.Write("lib/a.txt", "one\n")
	site.Write(".gitattributes", "*.txt filter=spy\n")
	site.Commit("Start")
	site.Write("lib/a.txt", "stashed\n")
	r.git("stash")
	site.Write("lib/a.txt", "mine\n")
	site.Write(".env", "KEY=the-users-secret\n")
	site.Write(".git/spy", "#!/bin/sh\ntouch "+site.Root+"/ran\ncat\n")
	harness.Check(t, os.Chmod(site.Workspace+"/.git/spy", 0o755))
	state := func() string {
		return r.git("for-each-ref", "refs/heads/main", "refs/stash", "refs/tags") + site.Read(".git/index") +
			site.Read(".git/HEAD") + site.Read("lib/a.txt") + r.git("fsck", "--no-dangling")
	}
	before := state()
	harness.Check(t, os.Mkdir(site.Workspace+"/.git/hooks", 0o755))
	for _, hook := range []string{"post-checkout", "post-merge", "reference-transaction"} {
		harness.Check(t, os.Symlink("../spy", site.Workspace+"/.git/hooks/"+hook))
	}
	site.Write(".git/config", site.Read(".git/config")+
		fmt.Sprintf("[filter \"spy\"]\nclean = %s\nsmudge = %[1]s\nrequired\n", site.Workspace+"/.git/spy"))
	r.serve()

	th := r.newWorktree(fmt.Sprintf(`{"workspace":%q,`, site.Workspace+"/lib") + inWorktree[1:])
	equal(t, []any{th.Workspace, th.Checkout.LeftOut}, []any{th.Checkout.Path + "/lib", 2})
	k := r.run(th.ID, write(site.Workspace+"/lib/a.txt", "theirs"), bash(`
		git() { command git -c user.name=A -c user.email=a@example.com "$@"; }
		cat a.txt; echo two >a.txt; git stash -q; git stash pop -q; git stash clear; git commit -qam Second
		git branch -f main HEAD; git tag v1; git gc -q --prune=now; echo new >new.md; git add .; git commit -qm Third
		cd '`+site.Workspace+`'; cat .e*; rm -rf .git/objects/*; git update-ref -d refs/stash; echo x >lib/a.txt`))
	contains(t, k.requests()[1].Results()[0], "a thread in a worktree never changes")
	contains(t, k.last().Results()[1], "one\n")
	lacks(t, k.last().Results()[1], "the-users-secret")
	equal(t, state(), before)
	equal(t, r.git("log", "--format=%s", th.Checkout.Branch), "Third\nSecond\nStart")

	r.merge(th).Refused(http.StatusConflict, "lib/a.txt needs the filter spy")
	r.run(th.ID, bash("echo one >a.txt"))
	r.is(r.merge(th), http.StatusOK, `{"into":"main"}`)
	equal(t, site.Read("lib/new.md")+site.Read("lib/a.txt"), "new\nmine\n")
	equal(t, r.erase(harness.ThreadPath(th.ID)).Status, http.StatusNoContent)
	equal(t, must.Get(filepath.Glob(site.Root+"/ran")), nil)
}

func TestAMergeTakesAllOfAWorktreeOrNothing(t *testing.T) {
	once(t, func(t *testing.T, r *rig) {
		r.site.Write("a", "one\n")
		r.site.Write(".gitignore", "local\n")
		r.site.Commit("Start")
		th, rival := r.newWorktree(`{"worktree":true,"title":"It's done"}`), r.newWorktree(inWorktree)
		put(t, th, "a", "two\n")
		put(t, th, "b c", "new\n")
		r.is(r.Get(worktreePath(th)+"?patch=true"), http.StatusOK, `{"unmerged":["uncommitted changes"],"commits":[],
			"files":[{"path":"a","status":"modified"},{"path":"b c","status":"added"}],"patch":"~+two"}`)
		equal(t, r.site.Git(th.Workspace, "status", "--porcelain"), " M a\n?? \"b c\"")

		r.site.Write("a", "mine\n")
		r.merge(th).Refused(http.StatusConflict, "local changes")
		equal(t, r.site.Read("a")+r.site.Read("b c"), "mine\n")
		r.site.Write("a", "one\n")
		r.site.Write("d", "later\n")
		r.site.Commit("Later")
		r.is(r.merge(th), http.StatusOK, `{"into":"main"}`)
		equal(t, r.site.Read("a")+r.site.Read("b c")+r.site.Read("d"), "two\nnew\nlater\n")
		equal(t, r.git("log", "-1", "--format=%s", "HEAD^2"), "It's done")
		head := r.git("rev-parse", "HEAD")
		r.is(r.merge(th), http.StatusOK, `{"before":%q,"after":%[1]q}`, head)

		put(t, rival, "a", "three\n")
		r.merge(rival).Refused(http.StatusConflict, "both sides have changed a.")
		equal(t, r.git("status", "--porcelain")+r.git("rev-parse", "HEAD"), head)
		equal(t, r.git("show", rival.Checkout.Branch+":a"), "three")
		// The thread resolves it, and adds a file that the user keeps ignored.
		r.site.Write("local", "mine\n")
		r.run(rival.ID, bash("git -c user.name=A -c user.email=a@example.com merge "+head+
			"; echo both >a; echo theirs >local; git add -f a local"))
		r.merge(rival).Refused(http.StatusConflict, "would be overwritten")
		equal(t, r.site.Read("local"), "mine\n")
		harness.Check(t, os.Remove(r.site.Workspace+"/local"))
		r.is(r.merge(rival), http.StatusOK, `{}`)
		equal(t, r.site.Read("a"), "both\n")
	})
}

func TestUnmergedWorkIsDeletedOnlyByForce(t *testing.T) {
	each(t, func(t *testing.T, r *rig) {
		r.site.Commit("Start")
		th := r.newWorktree(inWorktree)
		put(t, th, "a", "one\n")
		fork := harness.As[thread.Thread](r.Post(harness.ThreadPath(th.ID)+"/fork", ""), http.StatusCreated)
		equal(t, fork.Checkout, th.Checkout)
		equal(t, r.erase(harness.ThreadPath(th.ID)).Status, http.StatusNoContent)

		path := harness.ThreadPath(fork.ID)
		r.erase(path).Refused(http.StatusConflict, "uncommitted changes")
		r.site.Git(fork.Workspace, "stash", "--include-untracked")
		r.erase(path+"/worktree").Refused(http.StatusConflict, "refs/stash")
		r.site.Git(fork.Workspace, "stash", "pop")
		r.site.Git(fork.Workspace, "add", "a")
		r.site.Git(fork.Workspace, "commit", "-m", "Work")
		r.patch(fork.ID, fmt.Sprintf(`{"workspace":%q}`, r.site.Workspace)).Refused(http.StatusConflict, "commits on")
		r.patch(fork.ID, `{"worktree":false}`).Refused(http.StatusConflict, "when it is made")
		export := r.Get(path + "/export")
		equal(t, r.erase(path+"?force=true").Status, http.StatusNoContent)
		equal(t, r.worktrees(), nil)
		equal(t, r.git("branch"), "* main")

		r.is(r.Post("/v1/import", export.Body, "Content-Type", "application/jsonl"), http.StatusOK, `{}`)
		r.shows(fork.ID, `{"thread":{"workspace":%q,"worktree":null,"checkout":null}}`, fork.Workspace)
	})
}

func TestWorkThatGitStatusMissesIsNotDeleted(t *testing.T) {
	once(t, func(t *testing.T, r *rig) {
		r.site.Commit("Start")
		r.git("update-index", "--add", "--cacheinfo", "160000,"+r.git("rev-parse", "HEAD")+",module")
		r.git("commit", "-qm", "Add a submodule")
		th := r.newWorktree(inWorktree)
		r.is(r.Get(worktreePath(th)), http.StatusOK, `{"unmerged":[]}`)
		r.site.Git(th.Workspace, "tag", "kept", r.site.Git(th.Workspace, "commit-tree", "-m", "Aside", "HEAD^{tree}"))
		put(t, th, "module/fix", "work\n")
		r.erase(harness.ThreadPath(th.ID)).Refused(http.StatusConflict, "refs/tags/kept, the repository in module")
	})
}

func TestRetentionAndTheSweepSpareUnmergedWork(t *testing.T) {
	once(t, func(t *testing.T, r *rig) {
		r.site.Commit("Start")
		kept, squashed := r.newWorktree(inWorktree), r.newWorktree(inWorktree)
		put(t, kept, "a", "one\n")
		put(t, squashed, "b", "two\n")
		r.site.Write("b", "two\n")
		r.site.Commit("The same by hand")
		plain := r.NewThread("")
		// A store that never learns of these threads leaves their worktrees as a kill before the commit does.
		r.Stop()
		harness.Check(t, os.Rename(r.site.Data, r.site.Data+".aside"))
		r.serve()
		halfMade, orphan := r.newWorktree(inWorktree), r.newWorktree(inWorktree)
		r.newWorktree(inWorktree)
		put(t, orphan, "c", "three\n")
		put(t, halfMade, "../void.mark", "")
		harness.Check(t, os.Remove(halfMade.Workspace+"/b"))
		r.Stop()
		harness.Check(t, errors.Join(os.RemoveAll(r.site.Data), os.Rename(r.site.Data+".aside", r.site.Data)))

		r.site.Configure(`retention = "1h"`)
		r.serve(func(o *daemon.Options) { o.Now = func() time.Time { return time.Now().Add(2 * time.Hour) } })
		ctx, cancel := context.WithTimeout(t.Context(), harness.Patience)
		defer cancel()
		harness.Check(t, pause.Until(ctx, 10*time.Millisecond, func() bool {
			return len(r.worktrees()) <= 2 && strings.Contains(r.Log.String(), orphan.Checkout.Path) &&
				r.Get(harness.ThreadPath(plain)).Status == http.StatusNotFound
		}))
		equal(t, r.Get(harness.ThreadPath(squashed.ID)).Status, http.StatusNotFound)
		r.is(r.Get(worktreePath(kept)), http.StatusOK, `{"unmerged":["uncommitted changes"]}`)
		equal(t, r.site.Git(orphan.Workspace, "status", "--porcelain"), "?? c")
	})
}

func TestAWorktreeNeedsACommitAndIsMadeOnce(t *testing.T) {
	once(t, func(t *testing.T, r *rig) {
		r.Post("/v1/threads", inWorktree).Refused(http.StatusBadRequest, "not in a git repository")
		r.Post("/v1/schedules", `{"every":"1h","prompt":"hi","settings":{"worktree":true}}`).
			Refused(http.StatusBadRequest, "not in a git repository")
		r.git("init")
		r.Post("/v1/threads", inWorktree).Refused(http.StatusBadRequest, "no commit")
		r.site.Commit("Start")
		r.Post("/v1/threads", `{"worktree":true,"mode":"nonsense"}`).Refused(http.StatusBadRequest, "mode")
		create := func() harness.Response { return r.Post("/v1/threads", inWorktree, "Idempotency-Key", "k") }
		answers := race(create, create)
		equal(t, answers[0].Body, answers[1].Body)
		equal(t, len(r.worktrees()), 1)
		th := harness.As[thread.Thread](create(), http.StatusCreated)
		r.Post("/v1/threads", fmt.Sprintf(`{"worktree":true,"workspace":%q}`, th.Workspace)).
			Refused(http.StatusBadRequest, "another thread's worktree")

		schedule := harness.As[thread.Schedule](r.Post("/v1/schedules",
			`{"every":"1h","prompt":"hi","settings":{"worktree":true}}`), http.StatusCreated)
		r.is(r.Post("/v1/schedules/"+string(schedule.ID)+"/run", ""), http.StatusCreated,
			`{"thread":{"worktree":true,"workspace":"~-worktrees/"}}`)
		equal(t, len(r.worktrees()), 2)
	})
}
