package sandbox

import (
	"bytes"
	"encoding/binary"
	"errors"
	"os"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/holdfast-runtime/holdfast/internal/workspace/disk"
)

const (
	// maxWatches is lower where it would be more than a quarter of what the system allows a user.
	maxWatches = 50_000

	selfEvents = unix.IN_DELETE_SELF | unix.IN_MOVE_SELF
	nameEvents = unix.IN_CREATE | unix.IN_DELETE | unix.IN_MOVE | unix.IN_ATTRIB | selfEvents
	// After these, a path may lead to another directory than it did.
	upheavals = unix.IN_ISDIR | selfEvents | unix.IN_IGNORED | unix.IN_UNMOUNT | unix.IN_Q_OVERFLOW
)

// news has inotify say which directories need no look. An event is queued before the call that causes it returns,
// so none can be late. The lock of the listings guards it. A nil one knows nothing.
type news struct {
	fd, mounts int
	room       int
	// events counts those of each watch that is known to stand.
	events map[int32]uint32
}

func newNews() *news {
	limit, _ := os.ReadFile("/proc/sys/fs/inotify/max_user_watches")
	allowed, _ := strconv.Atoi(string(bytes.TrimSpace(limit)))
	n := &news{room: min(allowed/4, maxWatches), events: map[int32]uint32{}}
	var first, second error
	n.fd, first = unix.InotifyInit1(unix.IN_CLOEXEC | unix.IN_NONBLOCK)
	n.mounts, second = unix.Open("/proc/self/mounts", unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if first != nil || second != nil {
		n.close()
		return nil
	}
	return n
}

// watch must come before a directory is read. It returns zero if there will be no news of it.
func (n *news) watch(dir *os.File) int32 {
	path := "/proc/self/fd/" + strconv.Itoa(int(dir.Fd()))
	if n == nil || len(n.events) >= n.room || !disk.IsLocal(path) {
		return 0
	}
	id, err := unix.InotifyAddWatch(n.fd, path, nameEvents|unix.IN_ONLYDIR)
	if err != nil {
		return 0
	}
	n.events[int32(id)] += 0
	return int32(id)
}

// count also reports whether the watch still stands. None outlasts its file system's mount.
func (n *news) count(watch int32) (events uint32, stands bool) {
	if n != nil {
		events, stands = n.events[watch]
	}
	return events, stands
}

// read counts what has come. It reports whether a directory or a mount may have come, gone or moved.
func (n *news) read() (upheaval bool) {
	const maxReads = 1024
	if n == nil {
		return true
	}
	// The table of mounts says so once after each change.
	if ready, err := unix.Poll([]unix.PollFd{{Fd: int32(n.mounts), Events: unix.POLLPRI}}, 0); ready > 0 || err != nil {
		upheaval = true
	}
	var buffer [4 << 10]byte
	for range maxReads {
		size, err := unix.Read(n.fd, buffer[:])
		if err != nil {
			return upheaval || !errors.Is(err, unix.EAGAIN)
		}
		for rest := buffer[:size]; len(rest) >= unix.SizeofInotifyEvent; {
			watch, mask := int32(binary.NativeEndian.Uint32(rest)), binary.NativeEndian.Uint32(rest[4:])
			if n.events[watch]++; mask&unix.IN_Q_OVERFLOW != 0 {
				clear(n.events)
			} else if mask&unix.IN_IGNORED != 0 {
				delete(n.events, watch)
			}
			upheaval = upheaval || mask&upheavals != 0
			rest = rest[unix.SizeofInotifyEvent+binary.NativeEndian.Uint32(rest[12:]):]
		}
	}
	return true
}

func (n *news) close() {
	if n != nil {
		unix.Close(n.fd)
		unix.Close(n.mounts)
	}
}
