package confine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/holdfast-runtime/holdfast/internal/workspace/fspath"
)

// probeName is the argv[0] under which this binary tries out namespaces.
const probeName = "holdfast-sandbox-probe"

// cannotShare is the exit code of a probe whose namespaces work only for a whole process.
const cannotShare = 3

// System is what this machine can enforce.
type System struct {
	// Landlock is the version of the kernel's interface.
	Landlock int
	// Namespaces says that commands get a view of the file system, and if need
	// be a network, of their own. UserNamespace says that this takes one.
	Namespaces    bool
	UserNamespace bool
	// Shares says that a thread can make and join them too.
	Shares bool
	// HostMounts names the daemon's mount namespace, which must never be changed.
	HostMounts string
}

func init() {
	if len(os.Args) == 2 && os.Args[0] == probeName {
		trial := Profile{Writable: []string{"/etc"}, Secrets: []string{"/etc/passwd"},
			System: System{HostMounts: os.Args[1]}}
		opened := trial.unshare()
		if _, err := trial.furnish(); err != nil {
			syscall.Exit(1)
		} else if opened != nil || trial.join() != nil {
			syscall.Exit(cannotShare)
		}
		syscall.Exit(0)
	}
}

// Probe goes through all the steps, since some systems let a process make
// namespaces and then refuse what it does in them.
func Probe(maxLandlock int) (System, error) {
	newest, _, errno := unix.Syscall(unix.SYS_LANDLOCK_CREATE_RULESET, 0, 0, unix.LANDLOCK_CREATE_RULESET_VERSION)
	if errno != 0 {
		return System{}, fmt.Errorf("this kernel offers no Landlock (%w); it needs Linux 5.13 or later with "+
			"landlock among its security modules", errno)
	}
	version := min(int(newest), cmp.Or(maxLandlock, int(newest)))
	host, _ := os.Readlink("/proc/self/ns/mnt")
	for _, user := range []bool{false, true} {
		candidate := System{Landlock: version, Namespaces: true, UserNamespace: user, HostMounts: host}
		if code := (&Profile{System: candidate}).try(probeName); code == 0 || code == cannotShare {
			candidate.Shares = code == 0
			return candidate, nil
		}
	}
	return System{Landlock: version}, nil
}

// try returns a probe's exit code.
func (p *Profile) try(probe string) int {
	ctx, cancel := context.WithTimeout(context.Background(), 10*time.Second)
	defer cancel()
	trial := exec.CommandContext(ctx, "/proc/self/exe", p.System.HostMounts)
	trial.Args[0] = probe
	trial.SysProcAttr = &syscall.SysProcAttr{}
	p.Isolate(trial.SysProcAttr)
	_ = trial.Run() // One that did not start has the code -1.
	return trial.ProcessState.ExitCode()
}

// Limits says what the sandbox stops on other systems but not on this one.
func (s System) Limits() (limits []string) {
	if !s.Namespaces {
		limits = append(limits,
			"This system allows no namespaces, so the sandbox cannot hide secret files inside the workspace. "+
				"Where there is one, each command needs approval.",
			"Commands can write git's config and hooks, which are put back afterwards.",
			"Commands can change the mode and times of files outside the workspace, and see the daemon's command line.",
			"With the network off, commands cannot use loopback either. A list of hosts leaves it off.")
		if s.Landlock < landlockTruncate {
			limits = append(limits, "Commands can truncate files outside the workspace, so even ls is asked.")
		}
	}
	if s.Landlock < landlockRefer {
		limits = append(limits, "Commands cannot rename or link a file into another directory.")
	}
	if s.Landlock < landlockScopes {
		limits = append(limits, "Commands can signal the user's other processes, the daemon included.")
	}
	if s.Landlock < landlockSockets {
		limits = append(limits, "With the network on, a program made for it can get round the check of Unix sockets.")
	}
	return limits
}

// KeepsReadOnly reports whether a path inside a writable tree can be made read-only.
func (s System) KeepsReadOnly() bool { return s.Namespaces }

// CanHide says whether a path inside a writable tree can be kept from commands.
// Landlock cannot do it: what it grants on a directory holds for all below.
func (s System) CanHide(path, root string) error {
	switch {
	case !s.Namespaces:
		return errors.New("this system allows no mount namespace to hide it with")
	case !fspath.Exists(path) && filepath.Dir(path) == root:
		return errors.New("nothing can stop a command from creating it")
	}
	return nil
}

// Isolate gives the helper process its namespaces, or only the right to make them if it is shared. It cannot take
// that itself, since by then it has several threads.
func (p *Profile) Isolate(attr *syscall.SysProcAttr) {
	if !p.System.Namespaces {
		return
	}
	if !p.Shared {
		attr.Cloneflags |= p.namespaceFlags()
	}
	if p.Walled {
		attr.Cloneflags |= wallFlags
	}
	if p.System.UserNamespace {
		attr.Cloneflags |= unix.CLONE_NEWUSER
		attr.UidMappings = sameIDs(os.Geteuid(), "/proc/self/uid_map", unix.CAP_SETUID)
		attr.GidMappings = sameIDs(os.Getegid(), "/proc/self/gid_map", unix.CAP_SETGID)
		attr.AmbientCaps = []uintptr{unix.CAP_SYS_ADMIN, unix.CAP_NET_ADMIN, unix.CAP_SYS_CHROOT}
	}
}

// sameIDs maps ids to themselves: all that the daemon knows if it has the
// capability, so that root keeps its access to others' files, or else its own.
func sameIDs(own int, mapFile string, capability int) []syscall.SysProcIDMap {
	var ranges []syscall.SysProcIDMap
	if sets, err := capabilities(); err == nil && sets[0].Effective&(1<<capability) != 0 {
		known, _ := os.ReadFile(mapFile)
		for line := range strings.Lines(string(known)) {
			var first, outside, count int
			if _, err := fmt.Sscan(line, &first, &outside, &count); err == nil {
				ranges = append(ranges, syscall.SysProcIDMap{ContainerID: first, HostID: first, Size: count})
			}
		}
	}
	if ranges == nil {
		return []syscall.SysProcIDMap{{ContainerID: own, HostID: own, Size: 1}}
	}
	return ranges
}

// Enter gives the calling thread the command's view of the files, and returns a [syscall.ForkExec] into the sandbox.
// That confines the thread, which saves starting this binary a second time and leaves the helper outside.
// So only a helper started with [Profile.Isolate] may call the two, once, from a goroutine that ends while it is
// locked to its thread. That must not be the main thread.
func (p *Profile) Enter() (_ ForkExec, err error) {
	if err := os.Chdir(ownDescriptors); err != nil {
		return nil, err
	}
	if p.Shared && p.System.Namespaces {
		err = p.unshare()
	}
	var scratch []string
	if err == nil && (p.System.Namespaces || p.Walled) {
		scratch, err = p.furnish()
	}
	if err != nil {
		return nil, fmt.Errorf("set up the sandbox: %w", err)
	}
	return func(path string, argv []string, attr *syscall.ProcAttr) (int, error) {
		if err := p.confineThread(scratch); err != nil {
			return 0, fmt.Errorf("set up the sandbox: %w", err)
		}
		return syscall.ForkExec(path, argv, attr)
	}, nil
}

func (p *Profile) confineThread(scratch []string) error {
	// For an instant the command shares its sandbox with this thread, and must
	// not reach the helper's memory through it.
	if err := unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0); err != nil {
		return err
	}
	if err := unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0); err != nil {
		return err
	}
	if err := p.landlock(scratch); err != nil {
		return fmt.Errorf("apply Landlock: %w", err)
	}
	if err := p.filterSockets(); err != nil {
		return fmt.Errorf("cut the network: %w", err)
	}
	if err := p.freezeAttributes(); err != nil {
		return fmt.Errorf("keep the attributes of files: %w", err)
	}
	if err := p.closeKeyrings(); err != nil {
		return fmt.Errorf("close the keyrings: %w", err)
	}
	return p.dropCapabilities()
}

func capabilities() (sets [2]unix.CapUserData, err error) {
	err = unix.Capget(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &sets[0])
	return sets, err
}

// dropCapabilities leaves root only what it needs to work on other users' files
// and to listen on low ports. With no_new_privs set, exec gives nothing back.
func (p *Profile) dropCapabilities() error {
	const harmless = 1<<unix.CAP_CHOWN | 1<<unix.CAP_DAC_OVERRIDE | 1<<unix.CAP_FOWNER | 1<<unix.CAP_NET_BIND_SERVICE
	sets, err := capabilities()
	if err != nil {
		return err
	}
	kept := sets[0].Permitted & harmless
	if p.Walled {
		kept &^= 1 << unix.CAP_CHOWN // What it gave away, the daemon would not take for its own to remove.
	}
	sets = [2]unix.CapUserData{{Effective: kept, Permitted: kept}}
	return unix.Capset(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &sets[0])
}
