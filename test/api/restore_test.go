package api_test

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"testing"

	"github.com/holdfast-runtime/holdfast/internal/model/scripted"
	"github.com/holdfast-runtime/holdfast/internal/testkit/harness"
	"github.com/holdfast-runtime/holdfast/thread"
)

func edit(path, from, to string) scripted.Reply {
	return use("edit", harness.JSON(map[string]string{"path": path, "old_text": from, "new_text": to}))
}

func outcomes(files []thread.RestoredFile) map[string]string {
	found := map[string]string{}
	for _, file := range files {
		found[file.Path] = string(file.Outcome) + " " + file.Reason
	}
	return found
}

func TestRestoreFilesTakesBackWritesAndEditsAndNothingElse(t *testing.T) {
	each(t, func(t *testing.T, r *rig) {
		const odd = "\xef\xbb\xbfone\r\ncaf\xe9\r\ntwo"
		before := map[string]string{"odd.txt": odd, "theirs.txt": "one\n", "gone.txt": "one\n", "link.txt": "one\n",
			"key.txt": harness.ModelKey + "\n"}
		for name, content := range before {
			r.site.Write(name, content)
		}
		in := func(name string) string { return filepath.Join(r.site.Workspace, name) }
		harness.Check(t, os.Chmod(in("odd.txt"), 0o751))
		id := r.NewThread(fullAccess)
		r.run(id, write("kept.txt", "first turn\n"))
		child := r.task(write("new/deep/child.txt", "child\n"))
		r.run(id, edit("odd.txt", "one", "1"), write("kept.txt", "second turn\n"),
			use("spawn_agent", `{"prompt":"`+child.prompt+`"}`))
		fork := r.fork(id)
		r.remove(id)
		r.run(fork, read("key.txt"), together(edit("odd.txt", "two", "2"), edit("theirs.txt", "one", "1"),
			edit("gone.txt", "one", "1"), edit("link.txt", "one", "1"),
			write("key.txt", "none\n"), write("new/a.txt", "a"), write("shared/a.txt", "a"),
			bash("echo x > shared/command.txt")))
		r.site.Write("theirs.txt", "1\nmine\n")
		r.site.Write("target.txt", "1\n")
		harness.Check(t, os.Remove(in("gone.txt")))
		harness.Check(t, os.Remove(in("link.txt")))
		harness.Check(t, os.Symlink("target.txt", in("link.txt")))

		equal(t, r.undo(fork, `{"depth":1}`).Files, nil)
		equal(t, r.site.Read("kept.txt"), "second turn\n")
		for range 2 {
			equal(t, outcomes(r.undo(fork, `{"depth":1,"restore_files":true}`).Files), map[string]string{
				"odd.txt": "restored ", "kept.txt": "restored ", "new/a.txt": "removed ",
				"new/deep/child.txt": "removed ", "shared/a.txt": "removed ", "shared/command.txt": "removed ",
				"theirs.txt": "conflict it was changed by someone else",
				"gone.txt":   "conflict it was changed by someone else",
				"link.txt":   "conflict it was changed by someone else",
				"key.txt":    "conflict its earlier content held a key or token, and so was not stored",
			})
		}
		for name, want := range map[string]string{
			"odd.txt": odd, "kept.txt": "first turn\n", "theirs.txt": "1\nmine\n", "target.txt": "1\n",
			"key.txt": "none\n",
		} {
			equal(t, r.site.Read(name), want)
		}
		left, err := filepath.Glob(in("*"))
		harness.Check(t, err)
		lacks(t, fmt.Sprint(left), "/new", "/shared", "gone.txt")
		info, err := os.Stat(in("odd.txt"))
		harness.Check(t, err)
		equal(t, info.Mode().Perm(), 0o751)
	})
}

func TestRetryRestoresFilesBeforeItsTurnAndOnlyIfThatCanStart(t *testing.T) {
	once(t, func(t *testing.T, r *rig) {
		r.site.Write("a.txt", "before\n")
		id := r.NewThread(fullAccess)
		r.run(id, edit("a.txt", "before", "after"))
		path := harness.ThreadPath(id) + "/retry"
		r.Post(path, `{"restore_files":true,"prompt":" "}`).Refused(http.StatusBadRequest, "prompt")
		equal(t, r.site.Read("a.txt"), "after\n")

		k := r.task(read("a.txt"))
		retried := harness.As[thread.Retried](r.Post(path, `{"restore_files":true,"prompt":"`+k.prompt+`"}`),
			http.StatusCreated)
		equal(t, retried.Files, []thread.RestoredFile{{Path: "a.txt", Outcome: thread.FileRestored}})
		r.Ends(retried.Turn, thread.Completed)
		k.told("before")
	})
}

func TestRequestThatIsARepeatOrIsRefusedRestoresNothing(t *testing.T) {
	each(t, func(t *testing.T, r *rig) {
		r.site.Write("a.txt", "before\n")
		id := r.NewThread(fullAccess)
		r.run(id, edit("a.txt", "before", "after"), say("done"), edit("a.txt", "before", "after"))
		retry := func(key string) harness.Response {
			return r.Post(harness.ThreadPath(id)+"/retry", `{"restore_files":true}`, "Idempotency-Key", key)
		}
		first := retry("once")
		r.Ends(harness.As[thread.Retried](first, http.StatusCreated).Turn, thread.Completed)
		equal(t, []string{retry("once").Body, r.site.Read("a.txt")}, []string{first.Body, "after\n"})

		// The default budget cannot be kept on a route whose price starts later.
		r.site.Configure("budget = { max_cost_usd = 1 }",
			"prices = [{ provider = 'test', model = 'test-model', from = 9999-01-01, input = 1, output = 1 }]")
		r.is(r.Post("/v1/config/reload", ""), http.StatusOK, `{}`)
		retry("again").Refused(http.StatusBadRequest, "max_cost_usd")
		equal(t, r.site.Read("a.txt"), "after\n")

		// The files are in the workspace that the thread had then.
		r.is(r.patch(id, harness.JSON(thread.Patch{Workspace: new(t.TempDir())})), http.StatusOK, `{}`)
		equal(t, outcomes(r.undo(id, `{"restore_files":true}`).Files),
			map[string]string{filepath.Join(r.site.Workspace, "a.txt"): "restored "})
	})
}
