// Package sketch remembers enough of the small files that a search has read for later ones to pass over most of them
// unopened. A sketch counts only while its file's inode, size and time of change are the same.
package sketch

import (
	"bytes"
	"encoding/binary"
	"hash/maphash"
	"iter"
	"os"
	"slices"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/holdfast-runtime/holdfast/internal/base/grep"
	"github.com/holdfast-runtime/holdfast/internal/workspace/disk"
	"github.com/holdfast-runtime/holdfast/internal/workspace/fspath"
)

const (
	// maxFileBytes is where sketching a file costs about as much as opening it twice.
	maxFileBytes = 16 << 10
	// All sketches are dropped after keep. They take up to maxBytes, of a disk with minFreeBytes.
	keep                   = 10 * time.Minute
	maxBytes, minFreeBytes = 256 << 20, 2 << 30
	maxInGroup             = 64
	// A stamp is four numbers, of which the first two name the file and the last is its size.
	stampBytes, nameBytes, sizeAt = 32, 16, 24
)

// Store holds sketches in a file that has no name, and so ends with the process. It is safe for concurrent use.
type Store struct {
	dir  string
	seed maphash.Seed
	// settled is for tests to replace.
	settled func(changed int64) bool

	mu sync.Mutex
	// expiry is set from the first use on, and file too if it could be made.
	expiry *time.Timer
	file   *os.File
	size   int64
	groups map[uint64]extent
}

type extent struct{ at, length int32 }

// NewStore touches no file yet.
func NewStore(dir string) *Store {
	return &Store{dir: dir, seed: maphash.MakeSeed(), settled: disk.Settled}
}

// Clear drops all sketches.
func (s *Store) Clear() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.expiry != nil {
		s.expiry.Stop()
	}
	s.file.Close()
	s.expiry, s.file, s.size, s.groups = nil, nil, 0, nil
}

// open needs mu.
func (s *Store) open() {
	s.expiry, s.groups = time.AfterFunc(keep, s.Clear), map[uint64]extent{}
	var stat unix.Statfs_t
	if unix.Statfs(s.dir, &stat) == nil && stat.Bavail*uint64(stat.Bsize) >= minFreeBytes {
		s.file, _ = os.OpenFile(s.dir, os.O_RDWR|fspath.Unnamed, 0o600) // Searches can do without it.
	}
}

// Group is the sketches of some neighbouring files, each after its stamp. It may be loaded again and again.
type Group struct {
	store      *Store
	dir        disk.Dir
	key        uint64
	old, fresh []byte
}

// Load takes up the group that begins with a name.
func (g *Group) Load(s *Store, dir disk.Dir, first string) {
	g.store, g.dir, g.key = s, dir, maphash.Comparable(s.seed, [2]string{dir.Name(), first})
	s.mu.Lock()
	file, place := s.file, s.groups[g.key]
	s.mu.Unlock()
	g.old, g.fresh = slices.Grow(g.old[:0], int(place.length))[:place.length], g.fresh[:0]
	if _, err := file.ReadAt(g.old, int64(place.at)); err != nil {
		g.old = g.old[:0]
	}
}

func appendStamp(to []byte, stat *unix.Stat_t) []byte {
	//nolint:unconvert // A device's type differs by system.
	for _, n := range [...]uint64{uint64(stat.Dev), stat.Ino, uint64(stat.Ctim.Nano()), uint64(stat.Size)} {
		to = binary.NativeEndian.AppendUint64(to, n)
	}
	return to
}

// each yields stamps with their sketches behind them.
func each(data []byte) iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		for len(data) >= stampBytes {
			size := min(binary.NativeEndian.Uint64(data[sizeAt:]), maxFileBytes)
			end := stampBytes + grep.SketchBytes(int(size))
			if end > len(data) || !yield(data[:end]) {
				return
			}
			data = data[end:]
		}
	}
}

func find(data, prefix []byte) []byte {
	for entry := range each(data) {
		if bytes.HasPrefix(entry, prefix) {
			return entry
		}
	}
	return nil
}

// Find returns the sketch of a file as it is now, or nil.
func (g *Group) Find(name string) []byte {
	var stat unix.Stat_t
	if len(g.old) == 0 || unix.Fstatat(int(g.dir.Fd()), name, &stat, unix.AT_SYMLINK_NOFOLLOW) != nil {
		return nil
	}
	if entry := find(g.old, appendStamp(make([]byte, 0, stampBytes), &stat)); entry != nil {
		return entry[stampBytes:]
	}
	return nil
}

// Add sketches all the bytes of a file, which were read after its status.
func (g *Group) Add(stat *unix.Stat_t, content []byte) {
	if len(content) > maxFileBytes || int64(len(content)) != stat.Size || !g.store.settled(stat.Ctim.Nano()) {
		return
	}
	size := grep.SketchBytes(len(content))
	more := slices.Grow(appendStamp(g.fresh, stat), size)
	if grep.Sketch(more[len(more):][:size], content) {
		g.fresh = more[:len(more)+size]
	}
}

// Save keeps what was added, with the earlier sketches of other files.
func (g *Group) Save() {
	if len(g.fresh) == 0 || !disk.IsLocal(g.dir.Name()) {
		return
	}
	added, count := len(g.fresh), 0
	for entry := range each(g.old) {
		if count++; count <= maxInGroup && find(g.fresh[:added], entry[:nameBytes]) == nil {
			g.fresh = append(g.fresh, entry...)
		}
	}
	s := g.store
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.expiry == nil {
		s.open()
	}
	if end := s.size + int64(len(g.fresh)); end <= maxBytes {
		if _, err := s.file.WriteAt(g.fresh, s.size); err == nil {
			s.groups[g.key], s.size = extent{int32(s.size), int32(len(g.fresh))}, end
		}
	}
}
