package sandbox

import (
	"cmp"
	"errors"
	"hash/maphash"
	"math/bits"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/holdfast-runtime/holdfast/internal/workspace/disk"
)

const (
	maxKeptEntries = 300_000
	maxListed      = 20_000
	keepListings   = 2 * time.Minute
	// A directory could change again within one tick of its file system's clock, and keep its
	// time. No tick is as long as coarseTick, or as fineTick where times have fractions of a second.
	coarseTick = 2 * time.Second
	fineTick   = 25 * time.Millisecond
)

type dirEntry struct {
	name string
	kind os.FileMode
}

// dirEntries are in order of name.
type dirEntries []dirEntry

func (d dirEntries) has(name string) bool {
	_, found := slices.BinarySearchFunc(d, name, func(e dirEntry, name string) int { return cmp.Compare(e.name, name) })
	return found
}

// Suspects are the files that a search must judge. The zero value has all.
type Suspects struct {
	key  listingKey
	test func(path string) bool
}

// NewSuspects takes a test that goes by the path alone, and a key that no other test has.
func NewSuspects(key string, test func(path string) bool) Suspects {
	return Suspects{Suspects{}.keyOf("\x00" + key), test}
}

// include also has what a search goes by, or judges by its content.
func (s Suspects) include(dir string, entry disk.Name) bool {
	switch entry.Name {
	case ".git", "HEAD", "package.json", ".npmrc":
		return true
	}
	return s.test == nil || entry.Type.IsDir() || s.test(strings.TrimSuffix(dir, "/")+"/"+entry.Name)
}

// listingKey stands for a path and its suspects, in a fifth of their room. Nobody outside the process knows its seeds.
type listingKey [2]uint64

var seeds = [2]maphash.Seed{maphash.MakeSeed(), maphash.MakeSeed()}

func (s Suspects) keyOf(path string) listingKey {
	return listingKey{s.key[0] ^ maphash.String(seeds[0], path), s.key[1] ^ maphash.String(seeds[1], path)}
}

var began = time.Now()

type listing struct {
	inode   uint64
	changed int64
	// seen is when the directory was first found with that time, counted from began.
	seen time.Duration
	// entries is nil until that time is sure to show the next change.
	entries dirEntries
	// count includes the files that are no suspects.
	count int32
	// It was last found to hold in this era, after so many events of its watch, which is zero if it has none.
	watch       int32
	events, era uint32
}

// listings remembers directories for a while, since each command's workspace is
// searched anew and nearly all of it is as it was.
var listings struct {
	sync.Mutex
	byPath  map[listingKey]listing
	entries int
	news    *news
	// An era ends whenever a path may have come to lead to another directory.
	// The watches of a search that began before since are another's.
	era, since uint32
}

// takeNews begins a search, and returns its era.
func takeNews() uint32 {
	listings.Lock()
	defer listings.Unlock()
	if startListings(); listings.news == nil {
		listings.news = newNews()
	}
	if listings.news.read() {
		listings.era++
	}
	return listings.era
}

// startListings needs the lock.
func startListings() {
	if listings.byPath == nil {
		listings.era++
		listings.byPath, listings.since = map[listingKey]listing{}, listings.era
		time.AfterFunc(keepListings, forgetListings)
	}
}

func forgetListings() {
	listings.Lock()
	defer listings.news.close() // That is slow.
	defer listings.Unlock()
	listings.byPath, listings.entries, listings.news = nil, 0, nil
}

// lister lists directories for one search.
type lister struct {
	suspects Suspects
	era      uint32
}

// standing says how a search has come to a directory.
type standing int

const (
	// atRoot, the path may have changed in any part.
	atRoot standing = iota
	// belowWatches, there would be news of a change to its path.
	belowWatches
	unwatched
)

// list returns the directories and the suspects among up to limit entries of a directory.
func (l lister) list(path string, limit int, place standing) (listing, error) {
	key := l.suspects.keyOf(path)
	listings.Lock()
	known := listings.byPath[key]
	events, stands := listings.news.count(known.watch)
	heard := stands && known.events == events && known.era == listings.era
	listings.Unlock()
	if heard && place == belowWatches && known.entries != nil {
		return known, nil
	}
	var stat unix.Stat_t
	if err := unix.Lstat(path, &stat); err != nil {
		return listing{}, err
	}
	inode := inodeOf(&stat)
	if known.inode != inode && place == atRoot {
		listings.Lock()
		listings.era++
		listings.Unlock()
	}
	if known.inode != inode || known.changed != stat.Ctim.Nano() {
		known = listing{inode: inode, changed: stat.Ctim.Nano(), seen: time.Since(began)}
	}
	if known.entries == nil || known.watch != 0 && !stands {
		known.entries = nil
		return l.read(path, known, limit, place)
	}
	if known.events, known.era = events, l.era; !heard && known.watch != 0 && place != unwatched {
		keep(key, known, 0)
	}
	return known, nil
}

// inodeOf takes in the device, since a snapshot has the inodes and times of its source.
func inodeOf(stat *unix.Stat_t) uint64 {
	return stat.Ino ^ bits.Reverse64(uint64(stat.Dev)) //nolint:unconvert // It is not on macOS.
}

// read lists a directory whose time has just been taken.
func (l lister) read(path string, known listing, limit int, place standing) (listing, error) {
	// The short wait is measured on this clock alone, since a file server's may be behind.
	settled := time.Since(time.Unix(0, known.changed)) > coarseTick ||
		known.changed%int64(time.Second) != 0 && time.Since(began)-known.seen > fineTick
	dir, err := os.OpenFile(path, os.O_RDONLY|syscall.O_DIRECTORY|syscall.O_NOFOLLOW, 0)
	if err != nil {
		return listing{}, err
	}
	defer dir.Close()
	if known.watch = 0; place != unwatched {
		listings.Lock()
		known.watch, known.era = listings.news.watch(dir), l.era
		known.events, _ = listings.news.count(known.watch)
		listings.Unlock()
	}
	names, err := disk.Dir{File: dir}.ListUpTo(limit)
	if err != nil {
		return listing{}, err
	}
	found := known
	found.entries, found.count = dirEntries{}, int32(len(names))
	for _, name := range names {
		if l.suspects.include(path, name) {
			found.entries = append(found.entries, dirEntry{strings.Clone(name.Name), name.Type})
		}
	}
	// The watch must be of the very directory whose time was taken.
	var stat unix.Stat_t
	if settled && len(names) < limit && unix.Fstat(int(dir.Fd()), &stat) == nil && inodeOf(&stat) == known.inode {
		known = found
	}
	keep(l.suspects.keyOf(path), known, len(known.entries)+1)
	return found, nil
}

// keep takes the number of entries that it adds. A listing that there is no room for takes the last one with it.
func keep(key listingKey, fresh listing, added int) {
	listings.Lock()
	defer listings.Unlock()
	startListings()
	if listings.entries += added; added > 0 && listings.entries > maxKeptEntries {
		delete(listings.byPath, key)
	} else if fresh.watch == 0 || fresh.era >= listings.since {
		listings.byPath[key] = fresh
	}
}

// list returns the entries of a directory of tools or settings, which a plan looks at once.
// They are nil if they cannot be known.
func (p *Plan) list(dir string) dirEntries {
	if _, listed := p.listed[dir]; !listed {
		entries, err := dirEntries{}, error(nil)
		if filepath.IsAbs(dir) {
			var found listing
			found, err = lister{}.list(dir+"/", maxListed, unwatched) // The slash follows a link.
			entries = found.entries
		}
		if errors.Is(err, os.ErrNotExist) || errors.Is(err, syscall.ENOTDIR) {
			entries = dirEntries{}
		}
		p.listed[dir] = entries
	}
	return p.listed[dir]
}

// present returns the paths of those names that a directory may have. Hundreds are
// asked about before each command, and nearly all are missing.
func (p *Plan) present(dir, names string) (paths []string) {
	for name := range strings.FieldsSeq(names) {
		if p.mayHave(dir, name) {
			paths = append(paths, filepath.Join(dir, name))
		}
	}
	return paths
}

func (p *Plan) mayHave(dir, name string) bool {
	first, rest, deeper := strings.Cut(name, "/")
	entries := p.list(dir)
	return entries == nil || len(entries) == maxListed ||
		entries.has(first) && (!deeper || p.mayHave(dir+"/"+first, rest))
}
