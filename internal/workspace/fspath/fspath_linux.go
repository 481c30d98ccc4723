package fspath

import (
	"errors"

	"golang.org/x/sys/unix"
)

// Unnamed is the flag that opens a new file with no name in a directory.
const Unnamed = unix.O_TMPFILE

// Open returns a descriptor that only names a path, and refuses one with a symlink in it.
func Open(path string) (int, error) { return OpenAt(unix.AT_FDCWD, path) }

// OpenAt is [Open] for a path that may be relative to an open directory.
func OpenAt(dir int, path string) (int, error) {
	return unix.Openat2(dir, path,
		&unix.OpenHow{Flags: unix.O_PATH | unix.O_CLOEXEC, Resolve: unix.RESOLVE_NO_SYMLINKS})
}

// hasNoSymlink settles most paths with one walk by the kernel.
func hasNoSymlink(path string) bool {
	fd, err := Open(path)
	if err == nil {
		unix.Close(fd)
	}
	return err == nil || errors.Is(err, unix.ENOENT)
}
