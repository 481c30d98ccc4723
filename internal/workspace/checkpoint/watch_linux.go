package checkpoint

import (
	"encoding/binary"
	"errors"
	"maps"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/holdfast-runtime/holdfast/internal/workspace/disk"
)

const (
	// minWatched is the number of entries from which it is worth asking the system what has changed.
	minWatched = 2000
	// maxWatches leaves most of the system's to the user's editors.
	maxWatches = 30_000

	watched = unix.IN_ATTRIB | unix.IN_MODIFY | unix.IN_CLOSE_WRITE | unix.IN_CREATE | unix.IN_DELETE | unix.IN_MOVE |
		unix.IN_DELETE_SELF | unix.IN_MOVE_SELF | unix.IN_ONLYDIR | unix.IN_DONT_FOLLOW
)

// watch has inotify say which directories have changed. An event is queued before the call that causes it
// returns, so none can be late. A nil watch knows nothing.
type watch struct {
	fd    int
	paths map[int32]string
	ids   map[string]int32
	// late are the directories that were read before they were watched.
	late []string
	// complete says that no event has been missed since the last drain.
	complete bool
	// exhausted says that the system has run out of watches, and has been given these back.
	exhausted bool
	buffer    []byte
}

func newWatch(listings ...map[string]*listing) *watch {
	fd, err := unix.InotifyInit1(unix.IN_CLOEXEC | unix.IN_NONBLOCK)
	if err != nil {
		return nil
	}
	w := &watch{fd: fd, paths: map[int32]string{}, ids: map[string]int32{}, buffer: make([]byte, 16<<10)}
	for _, some := range listings {
		w.late = slices.AppendSeq(w.late, maps.Keys(some))
	}
	for _, path := range w.late {
		w.add(path)
	}
	w.complete = true
	return w
}

// add must come before a directory is read.
func (w *watch) add(path string) {
	if w == nil {
		return
	}
	delete(w.ids, path)
	if w.exhausted || len(w.paths) >= maxWatches || !disk.IsLocal(path) {
		return
	}
	id, err := unix.InotifyAddWatch(w.fd, path, watched)
	if errors.Is(err, unix.ENOSPC) {
		for id := range w.paths {
			_, _ = unix.InotifyRmWatch(w.fd, uint32(id))
		}
		w.exhausted = true
	} else if err == nil {
		w.forget(int32(id)) // It may have had another name.
		w.paths[int32(id)], w.ids[path] = path, int32(id)
	}
}

func (w *watch) forget(id int32) {
	if path, known := w.paths[id]; known && w.ids[path] == id {
		delete(w.ids, path)
	}
	delete(w.paths, id)
}

// drain returns the directories that have changed since the last call, and those of which it cannot tell.
// If nothing is known, any may have changed.
func (w *watch) drain(listings map[string]*listing) (touched, unsure []string, known bool) {
	const maxReads = 256
	if w == nil {
		return nil, nil, false
	}
	changed, reads := map[string]bool{}, 0
	for ; reads < maxReads; reads++ {
		n, err := unix.Read(w.fd, w.buffer)
		if err != nil {
			w.complete = w.complete && errors.Is(err, unix.EAGAIN)
			break
		}
		w.take(w.buffer[:n], changed)
	}
	unsure, w.late = slices.DeleteFunc(w.late, func(path string) bool { return listings[path] == nil }), nil
	for path, l := range listings {
		if _, has := w.ids[path]; !has || l.Linked || l.Blind != "" {
			unsure = append(unsure, path)
		}
	}
	maps.DeleteFunc(changed, func(path string, _ bool) bool { return listings[path] == nil })
	known, w.complete = w.complete && reads < maxReads, true
	return slices.Collect(maps.Keys(changed)), unsure, known
}

func (w *watch) take(events []byte, changed map[string]bool) {
	for len(events) >= unix.SizeofInotifyEvent {
		id, mask := int32(binary.NativeEndian.Uint32(events)), binary.NativeEndian.Uint32(events[4:])
		events = events[unix.SizeofInotifyEvent+binary.NativeEndian.Uint32(events[12:]):]
		if changed[w.paths[id]] = true; mask&unix.IN_IGNORED != 0 {
			w.forget(id)
		}
		w.complete = w.complete && mask&(unix.IN_Q_OVERFLOW|unix.IN_UNMOUNT) == 0
	}
}

func (w *watch) close() {
	if w != nil {
		unix.Close(w.fd)
	}
}
