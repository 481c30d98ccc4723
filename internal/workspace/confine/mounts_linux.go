package confine

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/holdfast-runtime/holdfast/internal/workspace/fspath"
)

// furnish arranges the helper's namespaces. It returns the places that it made
// for the command alone, which Landlock should allow.
func (p *Profile) furnish() (scratch []string, err error) {
	own, err := os.Readlink("/proc/thread-self/ns/mnt")
	if err != nil || p.System.HostMounts == "" || own == p.System.HostMounts {
		return nil, errors.New("not in a mount namespace of its own")
	}
	if err := unix.Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, ""); err != nil {
		return nil, fmt.Errorf("detach from the host's mounts: %w", err)
	}
	if err := p.layOut(); err != nil {
		return nil, err
	}
	processes := []string{"/proc/" + strconv.Itoa(os.Getppid()), "/proc/" + strconv.Itoa(os.Getpid())}
	if err := p.protect(append(p.Hidden(), processes...), mask); err != nil {
		return nil, err
	}
	for path, copied := range p.Covers {
		// A secret that cannot be covered stays masked.
		if err := bind(copied, path, unix.MOUNT_ATTR_RDONLY); err == nil {
			scratch = append(scratch, path)
		} else if !p.Secrets.Has(path) {
			return nil, fmt.Errorf("cover %s: %w", path, err)
		}
	}
	if !p.Network {
		if err := RaiseLoopback(); err != nil {
			return nil, fmt.Errorf("raise loopback: %w", err)
		}
	}
	return append(scratch, p.mountScratch()...), nil
}

// layOut gives the helper the files that the command may see, and leaves only its own writable.
func (p *Profile) layOut() error {
	if p.Walled {
		if err := p.wall(); err != nil {
			return err
		}
		return p.pin()
	}
	readOnly, err := p.closeMissing()
	if err != nil {
		return err
	}
	if err := p.freezeOutside(); err != nil {
		return err
	}
	// Landlock cannot take these out of a writable tree.
	return p.protect(readOnly, func(path string) error { return bind(path, path, unix.MOUNT_ATTR_RDONLY) })
}

// freezeOutside makes all that is not writable read-only. Landlock alone would
// let modes, owners and times be changed.
func (p *Profile) freezeOutside() error {
	if slices.Contains(p.Writable, "/") {
		return p.pin()
	}
	copies := make(map[string]int)
	for _, path := range p.Writable {
		// A cache that has gone or been redirected simply stays read-only.
		if tree, err := copyTree(path); err == nil {
			defer unix.Close(tree)
			copies[path] = tree
		} else if fspath.Within(path, p.Workspace) {
			return fmt.Errorf("%s: %w", path, err)
		}
	}
	if err := unix.MountSetattr(unix.AT_FDCWD, "/", unix.AT_RECURSIVE,
		&unix.MountAttr{Attr_set: unix.MOUNT_ATTR_RDONLY}); err != nil {
		return fmt.Errorf("make / read-only: %w", err)
	}
	// The copies cover the pins, which so hold without being borders that files cannot be renamed across.
	if err := p.pin(); err != nil {
		return err
	}
	for path, tree := range copies {
		if err := attach(tree, path); err != nil {
			return fmt.Errorf("%s: %w", path, err)
		}
	}
	return nil
}

// pin makes mount points, which cannot be renamed.
func (p *Profile) pin() error {
	return p.protect(p.pinned(), func(path string) error { return bind(path, path, 0) })
}

// closeMissing returns what is to be read-only. That includes the directory of a private
// path that is missing, and so cannot be mounted on.
func (p *Profile) closeMissing() ([]string, error) {
	readOnly := slices.Clone(p.ReadOnly)
	for _, path := range p.Private {
		if p.Writable.Has(path) && !fspath.Exists(path) {
			if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
				return nil, err
			}
			readOnly = append(readOnly, filepath.Dir(path))
		}
	}
	return readOnly, nil
}

func (p *Profile) protect(paths []string, mount func(string) error) error {
	for _, path := range paths {
		if err := mount(path); err != nil && !p.needsNoMount(path, err) {
			return fmt.Errorf("protect %s: %w", path, err)
		}
	}
	return nil
}

// needsNoMount says whether the command is as unable to reach a path as the
// helper was. Only a private path must hold against a swapped-in symlink.
func (p *Profile) needsNoMount(path string, err error) bool {
	if p.Private.Has(path) && p.Writable.Has(path) {
		return errors.Is(err, unix.ENOENT)
	}
	return errors.Is(err, unix.ENOENT) || errors.Is(err, unix.EACCES) || errors.Is(err, unix.ENOTDIR) ||
		errors.Is(err, unix.ELOOP)
}

// mask covers a directory with an empty one, and a file with a device that not
// even root can open.
func mask(path string) error {
	fd, err := fspath.Open(path)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	if isDir(fd) {
		return unix.Mount("hidden", path, "tmpfs", unix.MS_RDONLY, "mode=555")
	}
	return bind(os.DevNull, path, unix.MOUNT_ATTR_RDONLY|unix.MOUNT_ATTR_NODEV)
}

// mountScratch gives the command its own shared memory and pseudo-terminals,
// which some test runners need. It can do without them.
func (p *Profile) mountScratch() (made []string) {
	const shm, pts = "/dev/shm", "/dev/pts"
	inUse := p.Writable.Under(shm) || p.Writable.Has(shm)
	if !inUse && unix.Mount("shm", shm, "tmpfs", unix.MS_NOSUID|unix.MS_NODEV, "mode=1777") == nil {
		made = append(made, shm)
	}
	if unix.Mount("pts", pts, "devpts", unix.MS_NOSUID|unix.MS_NOEXEC, "newinstance,ptmxmode=0666") == nil {
		made = append(made, pts, "/dev/ptmx")
	}
	return made
}

func bind(source, target string, attributes uint64) error {
	tree, err := copyTreeAs(source, attributes)
	if err != nil {
		return err
	}
	defer unix.Close(tree)
	return attach(tree, target)
}

func copyTreeAs(path string, attributes uint64) (int, error) {
	tree, err := copyTree(path)
	if err != nil {
		return -1, err
	}
	if err := unix.MountSetattr(tree, "", unix.AT_EMPTY_PATH|unix.AT_RECURSIVE,
		&unix.MountAttr{Attr_set: attributes}); err != nil {
		unix.Close(tree)
		return -1, err
	}
	return tree, nil
}

// copyTree returns a detached copy of the mounts at and below a path.
func copyTree(path string) (int, error) {
	fd, err := fspath.Open(path)
	if err != nil {
		return -1, err
	}
	defer unix.Close(fd)
	return unix.OpenTree(fd, "", unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC|unix.AT_EMPTY_PATH|unix.AT_RECURSIVE)
}

func attach(tree int, target string) error {
	return unix.MoveMount(tree, "", unix.AT_FDCWD, target, unix.MOVE_MOUNT_F_EMPTY_PATH)
}
