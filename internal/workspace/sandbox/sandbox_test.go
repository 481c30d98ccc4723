package sandbox

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/sys/unix"

	"github.com/holdfast-runtime/holdfast/internal/workspace/confine"
	"github.com/holdfast-runtime/holdfast/internal/workspace/fspath"
)

// The tests of package shell run real commands in the sandbox. These cover how
// a profile is worked out.

// tree makes empty files in a new directory.
func tree(t *testing.T, names ...string) string {
	t.Helper()
	root := fspath.Real(t.TempDir())
	for _, name := range names {
		path := filepath.Join(root, name)
		must(t, os.MkdirAll(filepath.Dir(path), 0o755))
		must(t, os.WriteFile(path, nil, 0o755))
	}
	return root
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantPaths(t *testing.T, root string, got []string, want ...string) {
	t.Helper()
	for i := range want {
		want[i] = filepath.Join(root, want[i])
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

// planIn plans a command in root/project, with root/home for its home.
func planIn(t *testing.T, root string, options Options, request Request) *Plan {
	t.Helper()
	box, err := New(nil, options)
	must(t, err)
	box.homes = nil
	request.Workspace, request.Env = root+"/project", append([]string{"HOME=" + root + "/home"}, request.Env...)
	if request.Forbidden == nil {
		request.Forbidden = func(string) bool { return false }
	}
	plan, err := box.Plan(t.Context(), request)
	must(t, err)
	return plan
}

func TestPlanGrantsCachesOfInstalledTools(t *testing.T) {
	root := tree(t, "bin/npm", "home/.gradle/caches/x", "home/.gradle/init.gradle", "project/x", "temp/x", "data/x")
	plan := planIn(t, root, Options{
		Private: []string{root + "/data"}, Writable: []string{"~/extra", "relative", root + "/data/cache",
			root + "/project/build"},
	}, Request{Env: []string{"PATH=" + root + "/bin"}})
	wantPaths(t, root, plan.Writable, "home/.cache/holdfast-commands/npm", "home/.gradle/caches", "home/.npm/_cacache",
		"home/.npm/_logs", "home/extra", "project")
	if _, err := plan.Prepare(root + "/data/temp"); err == nil {
		t.Error("granted a temporary directory inside the data directory")
	}
}

func TestNoVariableOpensAWholeHome(t *testing.T) {
	root := tree(t, "home/bin/tool", "home/envs/a/bin/python", "home/envs/a/pyvenv.cfg", "home/other/bin/tool",
		"home/other/notes", "home/notes", "home/bin/go", "project/x")
	home := root + "/home"
	plan := planIn(t, root, Options{}, Request{Env: []string{
		"PATH=" + strings.Join([]string{home, home + "/bin", home + "/bin/..", home + "/envs/a/bin",
			home + "/other/bin", root}, ":"),
		"GOROOT=" + home, "VIRTUAL_ENV=" + root, "GOCACHE=" + home, "CCACHE_DIR=" + root,
	}})
	for name, closed := range map[string]bool{
		"notes": true, "other/notes": true, "bin/tool": false, "other/bin/tool": false, "envs/a/pyvenv.cfg": false,
	} {
		if plan.Closes(filepath.Join(home, name)) != closed {
			t.Errorf("%s: want closed %t in %+v", name, closed, plan.Profile)
		}
	}
}

func TestScanFindsSecretsAtAnyDepthAndSize(t *testing.T) {
	deep := "project/" + strings.Repeat("z/", 40) + ".env"
	root := tree(t, "project/node_modules/x/package.json", "project/py/.env/pyvenv.cfg", "project/a/x", deep)
	for i := range 6000 {
		must(t, os.Link(root+"/project/a/x", fmt.Sprint(root, "/project/a/", i)))
	}
	must(t, syscall.Mkfifo(root+"/project/a/.git", 0o600))
	for _, name := range []string{deep, "project/a/.env", "project/node_modules/x/.env", "project/node_modules/.env"} {
		must(t, os.WriteFile(filepath.Join(root, name), []byte("secret"), 0o600))
	}
	plan := planIn(t, root, Options{}, Request{Forbidden: func(path string) bool {
		return strings.Contains(path, "/.env")
	}})
	wantPaths(t, root, plan.Secrets, "project/a/.env", "project/node_modules/.env", deep)

	must(t, os.WriteFile(root+"/project/a/x", []byte("secret"), 0o600))
	if plan := planIn(t, root, Options{}, Request{Forbidden: func(string) bool {
		return true
	}}); !strings.Contains(plan.Exposes, "too many") {
		t.Errorf("with 6000 secrets: %q", plan.Exposes)
	}
}

func TestSettingsLoseTheirCredentials(t *testing.T) {
	for settings, want := range map[string]string{
		"[a]\r\nurl = https://me:hunter22@pypi.example/\r\n":              "[a]\r\nurl = https://pypi.example/\r\n",
		"[registry]\ntoken = \"hunter22\"\n[build]\njobs = 2\n":           "[registry]\n[build]\njobs = 2\n",
		"<a><servers>\n<password>hunter22</password>\n</servers><b/></a>": "<a><b/></a>",
		"npmAuthToken: hunter22\nnodeLinker: pnp\n":                       "nodeLinker: pnp\n",
	} {
		if got := withoutCredentials(settings); got != want {
			t.Errorf("%q became %q", settings, got)
		}
	}
}

func TestDenialTellsTheSandboxFromOtherFailures(t *testing.T) {
	root := tree(t, "script.sh", ".env")
	profile := Plan{Profile: confine.Profile{Workspace: root, Writable: []string{root},
		Secrets: []string{root + "/.env"},
		Network: true}}
	for line, want := range map[string]bool{
		"touch: cannot touch '/etc/x': Read-only file system": true,
		"PermissionError: [Errno 13] Permission denied: '/x'": true,
		"Error: EACCES: permission denied, mkdir '/opt/x'":    true,
		"cat: .env: Permission denied":                        true,
		"bash: line 1: kill: (7) - Operation not permitted":   true,
		"/bin/sh: 1: ./script.sh: Permission denied":          false,
		"git@example.invalid: Permission denied (publickey).": false,
		"--- FAIL: TestLogin wanted permission denied":        false,
		"cat: missing: No such file or directory":             false,
		"curl: (7) Failed to connect to 127.0.0.1 port 8080":  false,
	} {
		if got := profile.Denial("before\n" + line + "\nafter\n").Line; (got == line) != want {
			t.Errorf("%s: got %q", line, got)
		}
	}
	profile.Network = false
	if profile.Denial("curl: (6) Could not resolve host: example.invalid").Line == "" {
		t.Error("missed a network error with the network off")
	}
}

func TestARememberedListingShowsTheNextChange(t *testing.T) {
	root := tree(t, "a")
	list := func() dirEntries {
		found, err := lister{era: takeNews()}.list(root, 10, unwatched)
		must(t, err)
		return found.entries
	}
	list()
	listings.Lock()
	known := listings.byPath[Suspects{}.keyOf(root)]
	known.seen -= coarseTick
	listings.byPath[Suspects{}.keyOf(root)] = known
	listings.Unlock()
	if first, second := list(), list(); &first[0] != &second[0] {
		t.Error("it lists a directory again that has not changed")
	}
	// The wait was only pretended, so the file system's clock may not have ticked yet.
	var before, after unix.Stat_t
	must(t, unix.Stat(root, &before))
	for after = before; after.Ctim == before.Ctim; must(t, unix.Stat(root, &after)) {
		_ = os.Remove(root + "/.env")
		must(t, os.WriteFile(root+"/.env", nil, 0o600))
	}
	if !list().has(".env") {
		t.Error("it misses a new file")
	}
}
