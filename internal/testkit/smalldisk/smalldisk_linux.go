package smalldisk

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"syscall"
	"testing"

	"github.com/holdfast-runtime/holdfast/internal/testkit/harness"
)

// Main is [harness.Main] in a mount namespace, where the tests may call [Mount].
func Main(m *testing.M) {
	const inside = "HOLDFAST_TEST_NAMESPACE"
	if os.Getenv(inside) != "" {
		harness.Main(m)
		return
	}
	runtime.LockOSThread() // Pdeathsig follows the thread.
	cmd := exec.Command("/proc/self/exe", os.Args[1:]...)
	cmd.Env, cmd.Stdout, cmd.Stderr = append(os.Environ(), inside+"=1"), os.Stdout, os.Stderr
	// Root brings the other users along, since it runs PostgreSQL as one of them.
	ids, root := 1, os.Getuid() == 0 && os.Getgid() == 0
	if root {
		ids = 1<<16 - 1
	}
	cmd.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags: syscall.CLONE_NEWUSER | syscall.CLONE_NEWNS, Pdeathsig: syscall.SIGKILL,
		UidMappings: []syscall.SysProcIDMap{{HostID: os.Getuid(), Size: ids}},
		GidMappings: []syscall.SysProcIDMap{{HostID: os.Getgid(), Size: ids}}, GidMappingsEnableSetgroups: root,
	}
	if err := cmd.Run(); err != nil {
		fmt.Fprintln(os.Stderr, "the tests, in a user namespace:", err)
		os.Exit(1)
	}
}

// Disk is a tmpfs.
type Disk struct {
	t       testing.TB
	ballast string
}

// Mount puts a disk of so many MiB at a directory, until the test ends.
func Mount(t testing.TB, dir string, size int) Disk {
	harness.Check(t, os.MkdirAll(dir, 0o700))
	harness.Check(t, syscall.Mount("small", dir, "tmpfs", 0, fmt.Sprintf("size=%dm,mode=0700", size)))
	t.Cleanup(func() { harness.Check(t, syscall.Unmount(dir, syscall.MNT_DETACH)) })
	return Disk{t, filepath.Join(dir, "ballast")}
}

// Fill takes all the room but for spare bytes.
func (d Disk) Fill(spare int64) {
	file, err := os.OpenFile(d.ballast, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	harness.Check(d.t, err)
	defer file.Close()
	for block := make([]byte, 1<<20); err == nil; {
		_, err = file.Write(block)
	}
	if !errors.Is(err, syscall.ENOSPC) {
		d.t.Fatal(err)
	}
	info, err := file.Stat()
	harness.Check(d.t, err)
	harness.Check(d.t, file.Truncate(max(0, info.Size()-spare)))
}

// MakeRoom gives back what Fill took.
func (d Disk) MakeRoom() { harness.Check(d.t, os.Remove(d.ballast)) }
