package disk

import (
	"io/fs"
	"os"
	"slices"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/holdfast-runtime/holdfast/internal/testkit/must"
)

func TestRememberedNamesShowTheNextChange(t *testing.T) {
	root := t.TempDir()
	must.OK(os.Mkdir(root+"/dir", 0o700))
	must.OK(os.Symlink("dir", root+"/link"))
	list := func(path string) (names []Name, isKept bool) {
		dir := must.Get(OpenDir(path, path, false))
		defer dir.Close()
		names = must.Get(dir.List())
		return names, must.Get(unix.Seek(dir.fd(), 0, unix.SEEK_CUR)) == 0
	}
	list(root)
	if _, isKept := list(root); isKept {
		t.Fatal("a directory was remembered that could still change within its time")
	}

	now = func() time.Time { return time.Now().Add(2 * settledAfter) }
	defer func() { now = time.Now }()
	want := []Name{{"dir", fs.ModeDir}, {"link", fs.ModeSymlink}}
	list(root)
	if names, isKept := list(root); !isKept || !slices.Equal(names, want) {
		t.Fatalf("got %v, remembered: %t", names, isKept)
	}
	list("/proc")
	if _, isKept := list("/proc"); isKept {
		t.Error("a directory was remembered whose time says nothing")
	}

	// The wait was only pretended, so the file system's clock may not have ticked yet.
	var before, after unix.Stat_t
	must.OK(unix.Stat(root, &before))
	for after = before; after.Ctim == before.Ctim; must.OK(unix.Stat(root, &after)) {
		_ = os.Remove(root + "/new")
		must.OK(os.WriteFile(root+"/new", nil, 0o600))
	}
	if names, _ := list(root); !slices.Equal(names, append(want, Name{Name: "new"})) {
		t.Errorf("got %v", names)
	}
}
