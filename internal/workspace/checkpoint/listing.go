package checkpoint

import (
	"io/fs"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"
)

// stamp is what shows, without reading a file, that it has not changed.
type stamp struct {
	Mode               fs.FileMode
	Linked             bool
	Size, Mtime, Ctime int64
	Inode              uint64
}

// stampAt returns the zero stamp for what cannot be examined.
func stampAt(dir int, name string) (stamp, error) {
	var stat unix.Stat_t
	err := unix.Fstatat(dir, name, &stat, unix.AT_SYMLINK_NOFOLLOW)
	if err != nil {
		return stamp{}, err
	}
	s := stamp{
		Mode: fs.FileMode(stat.Mode) & fs.ModePerm, Size: stat.Size, Inode: stat.Ino,
		Mtime: stat.Mtim.Nano(), Ctime: stat.Ctim.Nano(),
	}
	switch stat.Mode & unix.S_IFMT {
	case unix.S_IFREG:
		s.Linked = stat.Nlink > 1
	case unix.S_IFDIR:
		s.Mode |= fs.ModeDir
	case unix.S_IFLNK:
		s.Mode = fs.ModeSymlink
	default:
		s.Mode = fs.ModeIrregular
	}
	for i, special := range [...]fs.FileMode{fs.ModeSticky, fs.ModeSetgid, fs.ModeSetuid} {
		if stat.Mode&(unix.S_ISVTX<<i) != 0 {
			s.Mode |= special
		}
	}
	return s, nil
}

// racy reports whether a file that was examined since a time could change again within one tick of its
// file system's clock, and keep its stamp.
func (s stamp) racy(since time.Time) bool {
	tick := 25 * time.Millisecond
	if s.Ctime%int64(time.Second) == 0 {
		tick = 2 * time.Second
	}
	return s.Ctime > since.Add(-tick).UnixNano()
}

// hold says what a baseline has of an entry. The numbers are stored in its log.
type hold uint8

const (
	absent hold = iota
	// copied is in the pack, and borrowed in one of git's.
	copied
	borrowed
	directory
	// Of these only the name is known.
	ignored
	repository
	// Of the rest the stamp is.
	secretFile
	holdsKey
	tooLarge
	unreadable
	noRoom
)

var whyNotHeld = map[hold]string{
	secretFile: whySecret, holdsKey: whyHoldsKey, tooLarge: "it is larger than 16 MiB",
	unreadable: "it cannot be read", noRoom: "there was no room for a copy of it",
}

// entry is one name in a directory.
type entry struct {
	Name   string
	Stamp  stamp
	Digest string
	// Object is git's id of what is borrowed.
	Object string
	// At and Length say where it is in the pack.
	At     int64
	Length int32
	Hold   hold
	Racy   bool
	// Fixture says that it only has a secret's name, being a test's file as it was committed.
	Fixture bool
}

func (e entry) followed() bool { return e.Hold != absent && e.Hold != ignored && e.Hold != repository }

// listing is a directory as it was last seen. It never changes: a scan makes a new one.
type listing struct {
	Stamp stamp
	// Rules is a digest of the stamps of the files here that say what is ignored, or empty if there is none.
	Rules string
	Shelf shelf
	// Blind says why it has no entries.
	Blind string
	// Racy says that its stamps are not to be trusted yet, and Linked that a file in it has another name.
	Racy, Linked bool
}

func rulesAt(dir int, has func(name string) bool) string {
	var rules [2]stamp
	if has(".gitignore") {
		rules[0], _ = stampAt(dir, ".gitignore")
	}
	if has(".git") {
		rules[1], _ = stampAt(dir, ".git/info/exclude")
	}
	if rules == [2]stamp{} {
		return ""
	}
	return digestOfBytes(entries{{Stamp: rules[0]}, {Stamp: rules[1]}}.encode())
}

// current reports whether a directory's stamps are all as they were.
func (b *baseline) current(path string) bool {
	l := b.listings[path]
	all, ok := b.entriesOf(l)
	if l.Racy || !ok {
		return false
	}
	dir, err := unix.Open(path, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
	if err != nil {
		return false
	}
	defer unix.Close(dir)
	if own, _ := stampAt(dir, "."); own != l.Stamp ||
		l.Rules != rulesAt(dir, func(name string) bool { return all.find(name).Hold != absent }) {
		return false
	}
	for i := range all {
		if e := &all[i]; e.followed() {
			if now, _ := stampAt(dir, e.Name); now.ofEntry() != e.Stamp {
				return false
			}
		}
	}
	return true
}

// ofEntry leaves out what a directory's own listing has.
func (s stamp) ofEntry() stamp {
	if s.Mode.IsDir() {
		return stamp{Mode: s.Mode}
	}
	return s
}

// stale returns those of some directories that may have changed.
func (b *baseline) stale(paths []string) (changed []string) {
	const perWorker = 32
	var next atomic.Int64
	var mu sync.Mutex
	check := func() {
		for i := next.Add(1) - 1; i < int64(len(paths)); i = next.Add(1) - 1 {
			if !b.current(paths[i]) {
				mu.Lock()
				changed = append(changed, paths[i])
				mu.Unlock()
			}
		}
	}
	var helpers sync.WaitGroup
	for range min(len(paths)/perWorker, runtime.GOMAXPROCS(0)-1, maxWorkers-1) {
		helpers.Go(check)
	}
	check()
	helpers.Wait()
	return changed
}
