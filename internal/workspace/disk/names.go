package disk

import (
	"io/fs"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/holdfast-runtime/holdfast/internal/workspace/fspath"
)

const (
	// Names are remembered for keepNames, up to maxKeptBytes. A directory takes keptDirBytes besides its names.
	keepNames                  = 2 * time.Minute
	maxKeptBytes, keptDirBytes = 8 << 20, 80
	// A file that is younger than this could change again within one tick of its file system's clock.
	settledAfter = 2 * time.Second
)

// Name is an entry of a directory.
type Name struct {
	Name string
	// Type has only the type bits of a mode.
	Type fs.FileMode
}

type identity struct{ device, inode uint64 }

// remembered is a directory as it was at some time of change. Each name follows a byte for its type, and ends in NUL.
type remembered struct {
	changed int64
	names   string
}

// kept spares the searches of a workspace most of their work, since nearly all of its directories stay as they are.
var kept struct {
	sync.Mutex
	dirs  map[identity]remembered
	bytes int
}

// types are those that an entry can have.
var types = [...]fs.FileMode{
	0, fs.ModeDir, fs.ModeSymlink, fs.ModeNamedPipe, fs.ModeSocket, fs.ModeDevice, fs.ModeDevice | fs.ModeCharDevice,
}

// List returns up to [MaxEntries] entries, by name.
func (d Dir) List() ([]Name, error) { return d.ListUpTo(MaxEntries) }

// ListUpTo is [Dir.List] with another limit.
func (d Dir) ListUpTo(limit int) ([]Name, error) {
	var stat unix.Stat_t
	if err := unix.Fstat(d.fd(), &stat); err != nil {
		return nil, err
	}
	id, changed := identity{uint64(stat.Dev), stat.Ino}, stat.Ctim.Nano() //nolint:unconvert // It is not on macOS.
	kept.Lock()
	known, found := kept.dirs[id]
	kept.Unlock()
	if found && known.changed == changed {
		names := unpack(known.names)
		return names[:min(len(names), limit)], nil
	}
	settled := Settled(changed)
	entries, err := fspath.List(d.File, limit)
	names := make([]Name, len(entries))
	for i, entry := range entries {
		names[i] = Name{entry.Name(), entry.Type()}
	}
	if err == nil && len(names) < limit && settled && IsLocal(d.Name()) {
		remember(id, changed, names)
	}
	return names, err
}

// Settled reports whether whatever changes a file from now on will give it another time of change than this.
func Settled(changed int64) bool { return now().Sub(time.Unix(0, changed)) > settledAfter }

// now is for tests to replace.
var now = time.Now

func remember(id identity, changed int64, names []Name) {
	size := keptDirBytes
	for _, n := range names {
		size += len(n.Name) + 2
	}
	kept.Lock()
	defer kept.Unlock()
	if kept.dirs == nil {
		kept.dirs = map[identity]remembered{}
		time.AfterFunc(keepNames, func() {
			kept.Lock()
			defer kept.Unlock()
			kept.dirs, kept.bytes = nil, 0
		})
	}
	if kept.bytes+size > maxKeptBytes {
		return
	}
	var packed strings.Builder
	packed.Grow(size - keptDirBytes)
	for _, n := range names {
		kind := slices.Index(types[:], n.Type)
		if kind < 0 {
			return
		}
		packed.WriteByte(byte('0' + kind))
		packed.WriteString(n.Name)
		packed.WriteByte(0)
	}
	kept.dirs[id], kept.bytes = remembered{changed, packed.String()}, kept.bytes+size
}

func unpack(packed string) []Name {
	names := make([]Name, strings.Count(packed, "\x00"))
	for i := range names {
		end := strings.IndexByte(packed, 0)
		names[i], packed = Name{packed[1:end], types[packed[0]-'0']}, packed[end+1:]
	}
	return names
}

// Has reports whether some entries, which are in order, include a name.
func Has(names []Name, name string) bool {
	_, found := slices.BinarySearchFunc(names, name, func(n Name, name string) int {
		return strings.Compare(n.Name, name)
	})
	return found
}
