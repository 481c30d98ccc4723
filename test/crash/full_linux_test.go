package crash_test

import (
	"testing"

	"golang.org/x/sys/unix"

	"github.com/holdfast-runtime/holdfast/internal/testkit/harness"
)

// A file size limit makes the kernel refuse the daemon's writes as a full disk would.
func TestFullDiskIsAnErrorUntilThereIsRoom(t *testing.T) {
	t.Parallel()
	site := harness.NewSite(t, runOnce("echo ran >> ran.txt"))
	p := site.Spawn()
	refusesThenRecovers(site, p.Client, func() func() {
		var room unix.Rlimit
		harness.Check(t, unix.Prlimit(p.PID(), unix.RLIMIT_FSIZE, &unix.Rlimit{Cur: 1, Max: unix.RLIM_INFINITY}, &room))
		return func() { harness.Check(t, unix.Prlimit(p.PID(), unix.RLIMIT_FSIZE, &room, nil)) }
	})
}
