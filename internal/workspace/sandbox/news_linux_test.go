package sandbox

import (
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/holdfast-runtime/holdfast/internal/workspace/fspath"
)

// It runs alone, since any test's directories end an era.
func TestASearchThatGoesByNewsMissesNoChange(t *testing.T) {
	changes := []string{
		"touch a/b/.env",
		"mkdir a/b/c; touch a/b/c/.env",
		"mv a ../old; mv ../spare/a a",
		"cd ..; mv root old; mv spare root",
		"cd ../..; mv top old; mkdir top; mv old/spare top/root",
	}
	if os.Geteuid() == 0 {
		changes = append(changes, "mount --bind ../spare/a/b a/b")
	}
	// A file system that is mounted again has the same inodes and times, and has lost its watches.
	const remounted = "touch a/b/.env # after its watch has ended"
	changes = append(changes, remounted)
	for _, change := range changes {
		top := fspath.Real(t.TempDir()) + "/top"
		must(t, os.Mkdir(top, 0o700))
		sh := func(script string) {
			if out, err := exec.Command("sh", "-ec", "cd "+top+"; "+script).CombinedOutput(); err != nil {
				t.Fatalf("%s: %v\n%s", script, err, out)
			}
		}
		sh("mkdir -p root/a/b spare/a/b; touch root/a/b/plain spare/a/b/.env")
		suspects := NewSuspects("dot env", func(path string) bool { return strings.HasSuffix(path, "/.env") })
		files := func() (found []string) {
			s := &scan{suspects: suspects, judge: func(path string, kind os.FileMode) verdict {
				if kind.IsRegular() {
					found = append(found, path)
				}
				return search
			}}
			must(t, s.run(t.Context(), top+"/root"))
			return found
		}
		isHeard := func(dir string) bool {
			listings.Lock()
			defer listings.Unlock()
			known := listings.byPath[suspects.keyOf(top+dir)]
			return known.entries != nil && known.watch != 0 && known.era == listings.era
		}
		// This ends once the directories are old enough.
		for slices.ContainsFunc([]string{"/root", "/root/a", "/root/a/b"}, func(d string) bool { return !isHeard(d) }) {
			if found := files(); found != nil || listings.news == nil {
				t.Fatalf("found %v, with the news %v", found, listings.news)
			}
		}
		if change == remounted {
			watch := listings.byPath[suspects.keyOf(top+"/root/a/b")].watch
			_, err := unix.InotifyRmWatch(listings.news.fd, uint32(watch))
			must(t, err)
			files()
		}
		sh("cd root; " + change)
		if found := files(); len(found) != 1 {
			t.Errorf("after %q it found %v", change, found)
		}
		if strings.HasPrefix(change, "mount") {
			sh("umount root/a/b")
		}
	}
}
