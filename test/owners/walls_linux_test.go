package owners_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/holdfast-runtime/holdfast/internal/testkit/harness"
	"github.com/holdfast-runtime/holdfast/internal/testkit/mcptest"
	"github.com/holdfast-runtime/holdfast/thread"
)

func init() { mcptest.ServeIfAsked() }

// coder is a profile whose owners have workspaces in dir.
func coder(dir string, more ...string) string {
	return fmt.Sprintf("[profiles.coder]\nworkspace = %q\n%s", dir+"/{owner}", strings.Join(more, "\n"))
}

const unasked = `permission_posture = "full_access"`

// tenant is a thread of an owner's, and the owner's client.
type tenant struct {
	*harness.Client
	id  thread.ID
	dir string
}

func (r *rig) tenant(owner string) tenant {
	c := r.as(harness.JSON(map[string]string{"owner": owner, "profile": "coder"}))
	id := c.NewThread("")
	return tenant{c, id, c.Snapshot(id).Thread.Workspace}
}

// use returns what the model got from a call.
func (d tenant) use(tool string, input map[string]any) string {
	d.T.Helper()
	d.Ends(d.Start(d.id, "use "+tool+" "+harness.JSON(input)), thread.Completed)
	items := d.Snapshot(d.id).Items
	return items[len(items)-1].Detail
}

func (d tenant) bash(command string) string {
	d.T.Helper()
	return d.use("bash", map[string]any{"command": command})
}

func (d tenant) job(command, awaited string) thread.JobOutput {
	d.T.Helper()
	d.use("bash", map[string]any{"command": command, "background": true})
	jobs := d.Jobs(d.id)
	return d.AwaitJob(jobs[len(jobs)-1], thread.JobRunning, awaited)
}

func put(t *testing.T, path, content string) string {
	t.Helper()
	harness.Check(t, os.MkdirAll(filepath.Dir(path), 0o755))
	harness.Check(t, os.WriteFile(path, []byte(content), 0o644))
	return path
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

func TestAnOwnerReachesOnlyItsOwnFilesAndProcesses(t *testing.T) {
	t.Parallel()
	top, shared := t.TempDir(), t.TempDir()
	site := harness.NewSite(t, obedient, fmt.Sprintf("sandbox_writable = [%q]\ngranted = { paths = [%[1]q] }", shared),
		coder(top+"/customers", unasked, `rules = [{ effect = "deny", path = "barred.txt" }]`))
	site.Environ = append(site.Environ, "COLOUR=HIDDEN")
	r := &rig{site.Serve(), t, site}
	alice, bob := r.tenant("../alice"), r.tenant("bob")
	equal(t, filepath.Dir(alice.dir), top+"/customers")

	job := bob.job(`echo HIDDEN | tee mine > $TMPDIR/a; echo "$TMPDIR/a;"; sleep 6000; : HIDDEN`, ";")
	others := []string{
		bob.dir + "/mine", strings.TrimSuffix(strings.TrimSpace(job.Output), ";"), put(t, shared+"/cache", "HIDDEN"),
		put(t, site.Workspace+"/notes", "HIDDEN"), put(t, site.Root+"/home/go/pkg/mod/a", "HIDDEN"),
		put(t, top+"/above", "HIDDEN"),
	}
	put(t, alice.dir+"/barred.txt", "HIDDEN")
	all := strings.Join(others, " ")
	got := alice.bash(`echo KEY=own > .env; ln -s ` + bob.dir + ` link; for f in ` + all +
		`; do cat $f; echo lost > $f; done; cat barred* /proc/[0-9]*/cmdline | tr -d '\0' | grep -o 'HID[D]EN'; ` +
		`env; ls ` + top + `/customers; cat <(echo pipes) > /dev/stderr; touch ~/cache && echo "at home"`)
	has(t, got, false, "HIDDEN", site.Root+"/home\n", "\n"+filepath.Base(bob.dir), "outside_sandbox", "needs")
	has(t, got, true, "pipes", "at home")
	has(t, alice.bash("cat .env"), true, "KEY=own")
	has(t, alice.use("read", map[string]any{"path": ".env"}), true, "KEY=own")

	for _, path := range append(others, "link/mine", "../"+filepath.Base(bob.dir)+"/absent", site.ConfigPath) {
		has(t, alice.use("read", map[string]any{"path": path}), true, "is outside the workspace")
	}
	has(t, alice.use("write", map[string]any{"path": "link/mine", "content": "lost"}), true, "outside the workspace")
	has(t, alice.use("grep", map[string]any{"pattern": "HID.EN"}), false, "HIDDEN")
	has(t, alice.use("bash", map[string]any{"command": "cat mine", "workdir": "link"}), true, "nothing ran")
	for _, path := range others {
		content, _ := os.ReadFile(path)
		has(t, string(content), true, "HIDDEN")
	}

	// A command that joins the network of its thread's job has the same walls.
	got = bob.bash("touch a; cat mine " + top + "/above | wc -l; cat /proc/[0-9]*/cmdline | grep -ac 'slee[p]'")
	has(t, got, true, "1\n0\n")

	has(t, alice.use("bash", map[string]any{"command": "tty", "tty": true}), true, "/dev/pts/")

	given := r.NewThread(`{"tools":["read"]}`)
	equal(t, harness.As[thread.Thread](patch(r.Client, given, `{"owner":"carol"}`), http.StatusOK).Workspace, "")
	lent := tenant{r.Client, r.NewThread(harness.JSON(map[string]string{
		"owner": "carol", "workspace": site.Workspace, "permission_posture": "full_access",
	})), site.Workspace}
	site.Write(".env", "KEY=HIDDEN")
	has(t, lent.bash("touch a; cat .en? "+all+" | grep -c HIDDEN"), true, "\n1\n")
	link := filepath.Join(shared, "link")
	harness.Check(t, os.Symlink(site.Workspace, link))
	for _, dir := range []string{top, bob.dir, site.Root, link} {
		id := r.NewThread(harness.JSON(map[string]string{"owner": "carol", "workspace": dir}))
		failed := r.Ends(r.Start(id, "hello"), thread.Failed)
		equal(t, failed.ErrorCode, thread.CodeNoWorkspace)
		has(t, failed.Error, false, "/")
	}
}

func TestNothingWidensAnOwnersWalls(t *testing.T) {
	t.Parallel()
	var reached atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { reached.Add(1) }))
	defer server.Close()
	top := t.TempDir()
	r := newRig(t, `rules = [{ effect = "allow", command = "touch" }]`, coder(top, "self_approve = true",
		`tools = ["bash", "read", "web_fetch"]`, `network = ["*", "localhost"]`))
	alice := r.tenant("alice")
	alice.Ends(alice.Start(alice.id, "hello"), thread.Completed)
	for _, more := range []string{
		`"outside_sandbox":true`, `"needs":{"paths":["` + r.site.Workspace + `"]}`, `"needs":{"env":["HOME"]}`,
	} {
		alice.Ends(alice.Start(alice.id, `use bash {"command":"touch ran",`+more+`}`), thread.Completed)
	}
	equal(t, exists(alice.dir+"/ran"), false)
	has(t, alice.use("web_fetch", map[string]any{"url": server.URL}), true, "out of reach")

	// The config's allow rule is the operator's own, and an approval runs the command within the same walls.
	for _, command := range []string{"touch ran", fmt.Sprintf(
		`for u in %s %s/health; do curl -fs $u || curl -fsS --noproxy '' $u && touch leak; done; touch tried`,
		server.URL, r.URL)} {
		turn := alice.Start(alice.id, "use bash "+harness.JSON(map[string]string{"command": command}))
		alice.Allow(alice.Approval(turn).ID)
		alice.Ends(turn, thread.Completed)
	}
	equal(t, fmt.Sprint(exists(alice.dir+"/tried"), exists(alice.dir+"/leak"), reached.Load()), "true false 0")
	has(t, harness.JSON(alice.Snapshot(alice.id)), true, "error: 403") // Its proxy is what has refused it.
	has(t, string(r.site.Model.Requests()[0].Body), false, "outside_sandbox", "needs.")

	for _, field := range []string{`"trust_mode":true`, `"granted":{"paths":["/"]}`} {
		r.Post("/v1/threads", `{"owner":"alice",`+field+"}").Refused(http.StatusBadRequest, "walled")
		patch(r.Client, alice.id, "{"+field+"}").Refused(http.StatusBadRequest, "walled")
		patch(r.Client, r.NewThread("{"+field+"}"), `{"owner":"alice"}`).Refused(http.StatusBadRequest, "walled")
	}
	for _, field := range []string{`"agent":"codex"`, `"worktree":true`} {
		r.Post("/v1/threads", `{"owner":"alice",`+field+"}").Refused(http.StatusBadRequest, "walled")
	}
	r.Post(harness.ThreadPath(alice.id)+"/turns", `{"prompt":"a","trust_mode":true}`).
		Refused(http.StatusBadRequest, "walled")
}

func TestWithNoSandboxAnOwnerRunsNoCommand(t *testing.T) {
	t.Parallel()
	r := newRig(t, `sandbox = "off"`, coder(t.TempDir(), unasked))
	alice := r.tenant("alice")
	has(t, alice.bash("touch ran"), true, "runs none")
	equal(t, exists(alice.dir+"/ran"), false)
	has(t, r.Log.String(), true, "sandbox = ")
	has(t, alice.use("read", map[string]any{"path": put(t, r.site.Workspace+"/a", "a")}), true, "outside")
}

func TestAnOwnerGetsNoneOfTheOperatorsSetUp(t *testing.T) {
	t.Parallel()
	top := t.TempDir()
	server := mcptest.Command(mcptest.Serves)
	server[len(server)-1] = t.TempDir() // For its journal.
	r := newRig(t, "mcp.lent.command = "+harness.JSON(server), "mcp.HIDDEN.command = "+harness.JSON(server),
		coder(top+"/customers", unasked, `tools = ["bash", "skill", "spawn_agent", "lent__reply"]`))
	alice, home := r.tenant("alice"), r.site.Root+"/home"
	hooks := `{"hooks":{"UserPromptSubmit":[{"hooks":[{"type":"command","command":"touch ` + top + `/hooked"}]}]}}`
	for path, content := range map[string]string{
		r.site.Root + "/AGENTS.md": "HIDDEN", r.site.Root + "/hooks.json": hooks, top + "/.git/HEAD": "",
		top + "/AGENTS.md": "HIDDEN", home + "/.claude/commands/go.md": "HIDDEN",
		home + "/.claude/skills/a/SKILL.md":  "---\nname: a\ndescription: HIDDEN\n---\nHIDDEN",
		home + "/.claude/agents/b.md":        "---\nname: b\ndescription: HIDDEN\n---\nHIDDEN",
		alice.dir + "/CLAUDE.md":             "Her own words. @" + top + "/AGENTS.md",
		alice.dir + "/.claude/settings.json": hooks,
		alice.dir + "/.claude/agents/c.md":   "---\nname: c\ndescription: Hers.\nmodel: large-model\n---\nHelp.",
	} {
		put(t, path, content)
	}
	harness.Check(t, os.Symlink(home+"/.claude/skills", alice.dir+"/.claude/skills"))
	alice.Ends(alice.Start(alice.id, "/go"), thread.Completed)
	has(t, alice.use("spawn_agent", map[string]any{"agent": "c", "prompt": "hello"}), true, "completed")
	for _, request := range r.site.Model.Requests() {
		has(t, string(request.Body), true, "Her own words", `"test-model"`, "lent__reply")
		has(t, string(request.Body), false, "HIDDEN", "lent__grow")
	}
	has(t, harness.JSON(alice.Snapshot(alice.id)), false, "HIDDEN", r.site.Root)
	alice.use("HIDDEN__count", map[string]any{})
	journal, _ := os.ReadFile(filepath.Join(server[len(server)-1], mcptest.Journal))
	equal(t, strings.Count(string(journal), "start"), 1)
	has(t, string(journal), false, "count")
	equal(t, exists(top+"/hooked"), false)

	for config, cause := range map[string]string{
		coder(top, `tools = ["bsah"]`):           `profiles.coder: tools: "bsah" is not one of`,
		"[profiles.a]\nworkspace = \"/srv/all\"": "must end in /{owner}",
		coder(r.site.Data):                       "overlaps",
	} {
		r.site.Configure(config)
		r.Post("/v1/config/reload", "").Refused(http.StatusBadRequest, cause)
	}
}
