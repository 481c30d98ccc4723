package sandbox

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/google/go-cmp/cmp"
)

// The tests of package shell run real commands in the sandbox. These cover how
// a profile is worked out.

// tree makes empty files in a new directory.
func tree(t *testing.T, names ...string) string {
	t.Helper()
	root := resolve(t.TempDir())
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

func TestProfileGrantsCachesOfInstalledTools(t *testing.T) {
	root := tree(t, "bin/npm", "home/.gradle/caches/x", "home/.gradle/init.gradle", "project/x", "temp/x", "data/x")
	env := environment{"PATH=" + root + "/bin", "HOME=" + root + "/home"}
	box := &Sandbox{
		private: []string{root + "/data"},
		caches:  findCaches(env, []string{"~/extra", "relative", root + "/data/cache", root + "/project/build"}),
	}
	profile, err := box.Profile(Request{Workspace: root + "/project", Temp: root + "/temp"})
	must(t, err)
	wantPaths(t, root, profile.Writable, "home/.gradle/caches", "home/.npm", "home/extra", "project", "temp")

	if _, err := box.Profile(Request{Workspace: root + "/project", Temp: root + "/data/temp"}); err == nil {
		t.Error("granted a temporary directory inside the data directory")
	}
}

func TestScanFindsSecrets(t *testing.T) {
	root := tree(t, "dotfiles/ssh/key", "home/.gnupg/key", "home/.gnupg/public", "home/notes/.env",
		"project/.env", "project/a/b/.env", "project/.ssh/key", "project/node_modules/x/.env", "project/py/.env/pyvenv.cfg")
	must(t, os.Symlink(root+"/dotfiles/ssh", root+"/home/.ssh"))
	must(t, syscall.Mkfifo(root+"/project/a/.git", 0o600))
	forbidden := func(path string) bool {
		return !strings.HasSuffix(path, "public") &&
			(strings.Contains(path, "/.env") || strings.Contains(path, "/.ssh") || strings.Contains(path, "/.gnupg"))
	}
	found := findSecrets(&Profile{Workspace: root + "/project"}, root+"/home", forbidden)
	wantPaths(t, root, found, "dotfiles/ssh", "home/.gnupg/key", "project/.env", "project/.ssh/key", "project/a/b/.env")
}

func TestScanIsBounded(t *testing.T) {
	names := []string{".env"}
	for i := range maxWorkspaceEntries + 100 {
		names = append(names, fmt.Sprintf("dir%d/%d", i%20, i))
	}
	root, asked := tree(t, names...), 0
	found := findSecrets(&Profile{Workspace: root}, "", func(path string) bool {
		asked++
		return filepath.Base(path) == ".env"
	})
	wantPaths(t, root, found, ".env")
	if asked > maxWorkspaceEntries {
		t.Errorf("looked at %d entries", asked)
	}
	if found := findSecrets(&Profile{Workspace: root}, "", func(string) bool { return true }); len(found) != maxSecrets {
		t.Errorf("hid %d files", len(found))
	}
}

func TestDenialTellsTheSandboxFromOtherFailures(t *testing.T) {
	root := tree(t, "script.sh", ".env")
	profile := Profile{Workspace: root, Writable: []string{root}, Secrets: []string{root + "/.env"}, Network: true}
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
		if got := profile.Denial("before\n" + line + "\nafter\n"); (got == line) != want {
			t.Errorf("%s: got %q", line, got)
		}
	}
	profile.Network = false
	if profile.Denial("curl: (6) Could not resolve host: example.invalid") == "" {
		t.Error("missed a network error with the network off")
	}
}
