package disk

import (
	"errors"
	"io"
	"os"

	"golang.org/x/sys/unix"
)

// Copy returns the same directory, to be closed by itself.
func (d Dir) Copy() (Dir, error) {
	fd, err := unix.FcntlInt(d.Fd(), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		return Dir{}, err
	}
	return Dir{os.NewFile(uintptr(fd), d.Name())}, nil
}

// Listed is a file that is open for reading. It takes half the system calls that an [os.File] does.
type Listed struct {
	// Stat_t is as it was when it was opened.
	unix.Stat_t
	fd   int
	read int64
}

// OpenListed opens what d's list gave as a regular file.
func (d Dir) OpenListed(name string) (Listed, error) {
	fd, err := unix.Openat(d.fd(), name, unix.O_RDONLY|unix.O_NOFOLLOW|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	if err != nil {
		return Listed{}, err
	}
	var stat unix.Stat_t
	if unix.Fstat(fd, &stat) != nil || stat.Mode&unix.S_IFMT != unix.S_IFREG {
		return Listed{}, errors.Join(errSwapped, unix.Close(fd))
	}
	return Listed{Stat_t: stat, fd: fd}, nil
}

// Read implements [io.Reader].
func (f *Listed) Read(into []byte) (int, error) {
	n, err := unix.Read(f.fd, into)
	if err != nil {
		return 0, err
	} else if f.read += int64(n); n == 0 || f.read == f.Size && n < len(into) {
		return n, io.EOF
	}
	return n, nil
}

// Close must be called just once.
func (f *Listed) Close() { _ = unix.Close(f.fd) }
