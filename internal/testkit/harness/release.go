package harness

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"sync"

	"github.com/holdfast-runtime/holdfast/internal/testkit/must"
)

const firstRelease = "5dfcc0e22b1e1713499e84d52bb4f13f4e59e1ff"

// ErrNoHistory says that the tests run from an archive or a shallow clone.
var ErrNoHistory = errors.New("this checkout lacks commit " + firstRelease[:7] + ", the first release")

// FirstRelease returns the program of the first release, with its crash points. It is built from git's history
// once, and then kept in the user's cache.
var FirstRelease = sync.OnceValues(func() (path string, err error) {
	err = must.Catch(func() {
		cache := filepath.Join(must.Get(os.UserCacheDir()), "holdfast-test")
		path = filepath.Join(cache, "holdfast-"+firstRelease[:7])
		if _, err := os.Stat(path); err == nil {
			return
		}
		must.Hold(exec.Command("git", "cat-file", "-e", firstRelease).Run() == nil, "%w", ErrNoHistory)
		must.OK(os.MkdirAll(cache, 0o755))
		dir := must.Get(os.MkdirTemp(cache, "build-"))
		defer os.RemoveAll(dir)
		root := string(bytes.TrimSpace(output(".", "git", "rev-parse", "--show-toplevel")))
		output(root, "git", "archive", "-o", filepath.Join(dir, "source.tar"), firstRelease)
		output(dir, "tar", "-xf", "source.tar")
		output(dir, "go", "build", "-trimpath", "-buildvcs=false", "-tags=crashpoints", "-o", "old", "./cmd/holdfast")
		must.OK(os.Rename(filepath.Join(dir, "old"), path))
	})
	return path, err
})

func output(dir, program string, args ...string) []byte {
	cmd := exec.Command(program, args...)
	cmd.Dir = dir
	cmd.Env = append(cmd.Environ(), "CGO_ENABLED=0", "GOWORK=off")
	said, err := cmd.CombinedOutput()
	if err != nil {
		must.OK(fmt.Errorf("%s: %w\n%s", cmd, err, said))
	}
	return said
}
