package confine

import (
	"errors"
	"runtime"

	"golang.org/x/sys/unix"
)

// A helper that runs one command after another stays in the machine's namespaces. The thread that starts a command
// makes that command's own, and ends with the start.

// CanShare reports whether the profile may be Shared.
func (p *Profile) CanShare() bool { return !p.Walled && (!p.System.Namespaces || p.System.Shares) }

// entered is what a helper keeps for a command.
type entered struct {
	// own is nil if the whole helper is in the command's namespaces.
	own *namespaces
	// answering, if set, is closed when no connection is left to make.
	answering chan struct{}
}

// namespaces are open descriptors, so they last as long as the helper needs them.
type namespaces struct{ mounts, network int }

func (p *Profile) namespaceFlags() uintptr {
	if p.Network {
		return unix.CLONE_NEWNS
	}
	return unix.CLONE_NEWNS | unix.CLONE_NEWNET
}

// unshare gives the calling thread the command's namespaces.
func (p *Profile) unshare() error {
	if err := unix.Unshare(int(p.namespaceFlags())); err != nil {
		return err
	}
	mounts, first := unix.Open("/proc/thread-self/ns/mnt", unix.O_RDONLY|unix.O_CLOEXEC, 0)
	network, second := unix.Open("/proc/thread-self/ns/net", unix.O_RDONLY|unix.O_CLOEXEC, 0)
	p.own = &namespaces{mounts, network}
	return errors.Join(first, second)
}

// join has the calling goroutine see files and sockets as the command does, for the rest of its life.
func (p *Profile) join() error {
	if p.own == nil {
		return nil
	}
	runtime.LockOSThread()
	dir, err := unix.Open(".", unix.O_PATH|unix.O_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer unix.Close(dir)
	if err = unix.Unshare(unix.CLONE_FS); err == nil && !p.Network {
		err = unix.Setns(p.own.network, unix.CLONE_NEWNET)
	}
	if err != nil {
		return err
	}
	return errors.Join(unix.Setns(p.own.mounts, unix.CLONE_NEWNS), unix.Fchdir(dir))
}

// Leave lets go of the namespaces, once the command's last process has gone. Taking them down is slow, and would
// otherwise hold up that process's exit.
func (p *Profile) Leave() {
	if p.answering != nil {
		<-p.answering
	}
	if p.own != nil {
		unix.Close(p.own.mounts)
		unix.Close(p.own.network)
	}
}
