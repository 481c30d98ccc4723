// Package disk opens and replaces files at paths that have been resolved and judged. A symlink in
// such a path can only have appeared since, so none is followed. os.Root would follow one that stays
// inside it, as a link to a secret file in the workspace does.
package disk

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/holdfast-runtime/holdfast/internal/workspace/fspath"
)

// MaxEntries bounds the names that are held for one directory.
const MaxEntries = 100_000

var errSwapped = errors.New("it was replaced while it was being opened")

var kinds = map[fs.FileMode]string{
	0: "a file", fs.ModeDir: "a directory", fs.ModeSymlink: "a symlink", fs.ModeNamedPipe: "a FIFO",
	fs.ModeSocket: "a socket", fs.ModeDevice: "a device", fs.ModeDevice | fs.ModeCharDevice: "a device",
}

// Dir is an open directory.
type Dir struct{ *os.File }

// OpenDir goes to a path one name at a time, from the workspace if it lies there. It
// can make the directories that are missing.
func OpenDir(workspace, path string, create bool) (Dir, error) {
	if !fspath.Within(workspace, path) {
		workspace = "/"
	}
	top, err := os.OpenFile(workspace, os.O_RDONLY|unix.O_DIRECTORY, 0)
	dir := Dir{top}
	for name := range strings.SplitSeq(path[len(workspace):], "/") {
		if err != nil || name == "" {
			continue
		}
		parent := dir
		if dir, err = parent.Child(name); create && errors.Is(err, fs.ErrNotExist) {
			if err = unix.Mkdirat(parent.fd(), name, 0o777); err == nil || errors.Is(err, fs.ErrExist) {
				err = parent.sync()
			}
			if err == nil {
				dir, err = parent.Child(name)
			}
		}
		parent.Close()
	}
	return dir, err
}

func (d Dir) fd() int { return int(d.Fd()) }

// open never blocks, as opening a FIFO would.
func (d Dir) open(name string, flags int, mode uint32) (*os.File, error) {
	if flags&unix.O_DIRECTORY == 0 {
		flags |= unix.O_NONBLOCK // With this, package os tries to poll it.
	}
	for {
		fd, err := unix.Openat(d.fd(), name, flags|unix.O_NOFOLLOW|unix.O_CLOEXEC, mode)
		if err == nil {
			return os.NewFile(uintptr(fd), filepath.Join(d.Name(), name)), nil
		} else if !errors.Is(err, unix.EINTR) {
			return nil, err
		}
	}
}

// Child opens a directory in d.
func (d Dir) Child(name string) (Dir, error) {
	child, err := d.open(name, os.O_RDONLY|unix.O_DIRECTORY, 0)
	if err != nil {
		if info, missing := os.Lstat(filepath.Join(d.Name(), name)); missing == nil && !info.IsDir() {
			err = fmt.Errorf("%s is %s, not a directory", name, kinds[info.Mode().Type()])
		}
	}
	return Dir{child}, err
}

// Open opens a regular file in d for reading.
func (d Dir) Open(name string) (*os.File, fs.FileInfo, error) {
	// Merely opening a device can have an effect.
	if info, err := os.Lstat(filepath.Join(d.Name(), name)); err == nil && !info.Mode().IsRegular() {
		return nil, nil, fmt.Errorf("it is %s, not a regular file", kinds[info.Mode().Type()])
	}
	file, err := d.open(name, os.O_RDONLY, 0)
	if err != nil {
		return nil, nil, err
	}
	info, err := file.Stat()
	if err != nil || !info.Mode().IsRegular() {
		file.Close()
		return nil, nil, errSwapped
	}
	return file, info, nil
}

// Open opens the regular file at a path for reading.
func Open(workspace, path string) (*os.File, fs.FileInfo, error) {
	dir, err := OpenDir(workspace, filepath.Dir(path), false)
	if err != nil {
		return nil, nil, err
	}
	defer dir.Close()
	return dir.Open(filepath.Base(path))
}

func (d Dir) sync() error {
	// Some network and shared file systems cannot sync a directory.
	if err := d.Sync(); !errors.Is(err, unix.EINVAL) && !errors.Is(err, errors.ErrUnsupported) {
		return err
	}
	return nil
}

// RemoveEmptyDirs removes up to count of the directories above a path. One that holds anything stays.
func RemoveEmptyDirs(workspace, path string, count int) {
	for range count {
		path = filepath.Dir(path)
		if parent, err := OpenDir(workspace, filepath.Dir(path), false); err == nil {
			_ = unix.Unlinkat(parent.fd(), filepath.Base(path), unix.AT_REMOVEDIR)
			parent.Close()
		}
	}
}
