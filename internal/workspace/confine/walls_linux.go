package confine

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"syscall"

	"golang.org/x/sys/unix"
)

// A walled command is not kept out of the machine's files and processes, but given a root and a table of processes
// in which they do not exist. Its helper is the first process of that table.

const (
	// wallsProbeName is the argv[0] under which this binary tries out walls.
	wallsProbeName = "holdfast-walls-probe"
	// wallFlags are the namespaces that a walled command has besides the usual ones.
	wallFlags = unix.CLONE_NEWPID | unix.CLONE_NEWIPC
	// site is where the new root is put together. Any directory that every system has would do.
	site = "/etc"
)

func init() {
	if len(os.Args) == 2 && os.Args[0] == wallsProbeName {
		trial := Profile{Walled: true, Open: []string{"/usr/bin"}, System: System{HostMounts: os.Args[1]}}
		if _, err := trial.furnish(); err != nil {
			syscall.Exit(1)
		}
		syscall.Exit(0)
	}
}

// CanWall starts a process to find out whether commands can be walled. Its error says why not.
func (s System) CanWall() error {
	if !s.Namespaces {
		return errors.New("this system allows no namespaces")
	} else if (&Profile{System: s, Walled: true}).try(wallsProbeName) != 0 {
		return errors.New("this system lets no process have a root and a /proc of its own")
	}
	return nil
}

// piece is a part of the new root: a detached copy of some mounts, or else a symlink.
type piece struct {
	path, link string
	tree       int
}

// wall replaces the root with one that has only what the profile lists.
func (p *Profile) wall() error {
	if os.Getpid() != 1 {
		return errors.New("not in a table of processes of its own")
	}
	pieces, err := p.pieces()
	if err != nil {
		return err
	}
	if err := unix.Mount("walls", site, "tmpfs", unix.MS_NOSUID|unix.MS_NODEV, "mode=755"); err != nil {
		return fmt.Errorf("make a root: %w", err)
	}
	for _, piece := range pieces {
		if err := piece.place(); err != nil {
			return fmt.Errorf("%s: %w", piece.path, err)
		}
	}
	if err := errors.Join(p.writeAccounts(), os.Mkdir(site+"/proc", 0o555), os.Mkdir(site+"/dev/shm", 0o555),
		os.Mkdir(site+"/dev/pts", 0o555)); err != nil {
		return err
	}
	return enterSite()
}

// pieces must be taken before the site covers any of them. A system's path that is missing is left out.
func (p *Profile) pieces() ([]piece, error) {
	const plain, readOnly = unix.MOUNT_ATTR_NOSUID | unix.MOUNT_ATTR_NODEV, unix.MOUNT_ATTR_RDONLY
	pieces := []piece{
		{path: "/dev/fd", link: "/proc/self/fd"}, {path: "/dev/ptmx", link: "pts/ptmx"},
		{path: "/dev/stdin", link: "fd/0"}, {path: "/dev/stdout", link: "fd/1"}, {path: "/dev/stderr", link: "fd/2"},
	}
	for _, path := range slices.Concat(devices, p.Open, p.Writable) {
		attributes, own := uint64(plain|readOnly), path == p.Workspace || p.Writable.Has(path)
		if p.Writable.Has(path) {
			attributes = plain
		} else if slices.Contains(devices, path) {
			attributes = readOnly
		}
		if tree, err := copyTreeAs(path, attributes); err == nil {
			pieces = append(pieces, piece{path: path, tree: tree})
		} else if own {
			return nil, fmt.Errorf("%s: %w", path, err)
		} else if link, err := os.Readlink(path); err == nil {
			pieces = append(pieces, piece{path: path, link: link})
		}
	}
	return pieces, nil
}

func (p piece) place() (err error) {
	target := site + p.path
	if err := os.MkdirAll(filepath.Dir(target), 0o755); err != nil {
		return err
	} else if p.link != "" {
		return os.Symlink(p.link, target)
	}
	defer unix.Close(p.tree)
	if isDir(p.tree) {
		err = os.Mkdir(target, 0o755)
	} else {
		err = os.WriteFile(target, nil, 0o444)
	}
	if err != nil {
		return err
	}
	return attach(p.tree, target)
}

// writeAccounts stands in for the files that would name the machine's users and neighbours.
func (p *Profile) writeAccounts() error {
	uid, gid := os.Geteuid(), os.Getegid()
	return errors.Join(os.MkdirAll(site+"/etc", 0o755),
		os.WriteFile(site+"/etc/hosts", []byte("127.0.0.1 localhost\n::1 localhost\n"), 0o444),
		os.WriteFile(site+"/etc/passwd", fmt.Appendf(nil, "user:x:%d:%d::/nonexistent:/bin/sh\n", uid, gid), 0o444),
		os.WriteFile(site+"/etc/group", fmt.Appendf(nil, "user:x:%d:\n", gid), 0o444))
}

// enterSite makes it the root, and lets go of the old one.
func enterSite() error {
	// The kernel gives a new /proc only to a process that can still see a whole one.
	const flags = unix.MS_RDONLY | unix.MS_NOSUID | unix.MS_NODEV | unix.MS_NOEXEC
	for _, step := range []func() error{
		func() error { return unix.Mount("proc", site+"/proc", "proc", flags, "") },
		func() error { return unix.Chdir(site) },
		func() error { return unix.PivotRoot(".", ".") },
		func() error { return unix.Unmount(".", unix.MNT_DETACH) },
		func() error { return unix.Chdir(ownDescriptors) },
		func() error {
			return unix.MountSetattr(unix.AT_FDCWD, "/", 0, &unix.MountAttr{Attr_set: unix.MOUNT_ATTR_RDONLY})
		},
	} {
		if err := step(); err != nil {
			return fmt.Errorf("enter the new root: %w", err)
		}
	}
	return nil
}

// closeKeyrings takes the kernel's keys from the calling thread. They go by user, and all commands have the same.
func (p *Profile) closeKeyrings() error {
	if !p.Walled {
		return nil
	}
	const numberAt, archAt, x32Calls = 0, 4, 1 << 30
	absent := refuse(unix.ENOSYS)
	native := slices.Concat(load(numberAt), when(unix.BPF_JGE, x32Calls, absent),
		when(unix.BPF_JEQ, unix.SYS_KEYCTL, absent), when(unix.BPF_JEQ, unix.SYS_ADD_KEY, absent),
		when(unix.BPF_JEQ, unix.SYS_REQUEST_KEY, absent), answer(unix.SECCOMP_RET_ALLOW))
	_, err := slices.Concat(load(archAt), when(unix.BPF_JEQ, auditArch(), native), absent).install(0)
	return err
}
