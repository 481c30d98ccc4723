package sketch

import (
	"os"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/holdfast-runtime/holdfast/internal/base/grep"
	"github.com/holdfast-runtime/holdfast/internal/testkit/must"
	"github.com/holdfast-runtime/holdfast/internal/workspace/disk"
)

func TestASketchCountsOnlyWhileItsFileIsTheSame(t *testing.T) {
	root := t.TempDir()
	dir, store := must.Get(disk.OpenDir(root, root, false)), NewStore(root)
	defer dir.Close()
	defer store.Clear()
	var group Group
	add := func(name, content string) (stat unix.Stat_t) {
		must.OK(os.WriteFile(root+"/"+name, []byte(content), 0o600))
		must.OK(unix.Stat(root+"/"+name, &stat))
		group.Load(store, dir, "a")
		group.Add(&stat, []byte(content))
		group.Save()
		group.Load(store, dir, "a")
		return stat
	}
	if add("a", "heron"); group.Find("a") != nil {
		t.Fatal("a file was sketched that could still change within its time")
	}

	store.settled = func(int64) bool { return true }
	before := add("a", "heron")
	add("b", "stork")
	heron := must.Get(grep.Compile("(?i)HERON+|egret"))
	if a, b := group.Find("a"), group.Find("b"); a == nil || b == nil || !heron.MayMatch(a) || heron.MayMatch(b) {
		t.Fatalf("the sketches are %x and %x", a, b)
	}

	// The same size and time of modification, once the file system's clock has ticked.
	for after := before; after.Ctim == before.Ctim; must.OK(unix.Stat(root+"/a", &after)) {
		must.OK(os.WriteFile(root+"/a", []byte("crane"), 0o600))
		must.OK(unix.UtimesNano(root+"/a", []unix.Timespec{before.Atim, before.Mtim}))
	}
	if group.Find("a") != nil {
		t.Error("a file that has changed still has its sketch")
	}
	if names := must.Get(os.ReadDir(root)); len(names) != 2 {
		t.Errorf("the store has left a file among %v", names)
	}
}
