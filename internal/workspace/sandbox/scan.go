package sandbox

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"
	"unique"

	"golang.org/x/sys/unix"

	"github.com/holdfast-runtime/holdfast/internal/workspace/disk"
	"github.com/holdfast-runtime/holdfast/internal/workspace/fspath"
	"github.com/holdfast-runtime/holdfast/internal/workspace/git"
)

const (
	maxScanEntries = 3_000_000
	maxScanTime    = time.Minute
)

// scan walks whole trees, to find their repositories and their secret files.
type scan struct {
	private  fspath.Trees
	suspects Suspects
	// judge, if set, hides an entry that is secret. It says what to do with a directory.
	judge func(path string, kind os.FileMode) verdict
	// wants, if set, picks by their names the files that are judged.
	wants func(name string) bool

	room int
	// repositories are git directories, and files or links named .git.
	repositories []string
	// unlisted are the directories that a command could use, although they cannot be listed.
	unlisted []string
}

type verdict int

const (
	search verdict = iota
	// searchForRepositories is for a directory whose files are no secrets of the user's.
	searchForRepositories
	skip
)

// run returns an error if it could not see everything.
func (s *scan) run(ctx context.Context, roots ...string) error {
	ctx, cancel := context.WithTimeoutCause(ctx, maxScanTime, fmt.Errorf("that takes more than %s", maxScanTime))
	defer cancel()
	s.room = maxScanEntries
	for _, root := range roots {
		if err := s.walk(ctx, root, s.judge != nil && !git.IsDir(root)); err != nil {
			return err
		}
	}
	return nil
}

func (s *scan) walk(ctx context.Context, dir string, judged bool) error {
	listed, err := listDir(dir, s.room, s.suspects)
	entries := listed.entries
	switch s.room -= listed.count; {
	case s.room <= 0:
		return fmt.Errorf("it has more than %d files", maxScanEntries)
	case ctx.Err() != nil:
		return context.Cause(ctx)
	case err != nil:
		return s.failed(dir, err)
	}
	if entries.has("HEAD") && git.IsDir(dir) {
		s.repositories = append(s.repositories, dir)
	}
	// An installed package is public, and hiding its sample keys would keep it from being removed.
	judged = judged && (!strings.Contains(dir, "/node_modules/") || !entries.has("package.json"))
	for _, entry := range entries {
		if !entry.kind.IsDir() && entry.name != ".git" && (!judged || s.wants != nil && !s.wants(entry.name)) {
			continue
		}
		path := strings.TrimSuffix(dir, "/") + "/" + entry.name
		if next := s.visit(path, entry, judged); entry.kind.IsDir() && next != skip {
			if err := s.walk(ctx, path, next == search); err != nil {
				return err
			}
		}
	}
	return nil
}

func (s *scan) visit(path string, entry dirEntry, judged bool) verdict {
	switch {
	case path == "/proc", path == "/sys", path == "/dev", s.private.Has(path):
		return skip
	case entry.name == ".git" && !entry.kind.IsDir():
		s.repositories = append(s.repositories, path)
		return skip
	case !judged, entry.name == ".git", entry.name == "site-packages":
		return searchForRepositories
	}
	return s.judge(path, entry.kind)
}

// failed returns nil if a directory that cannot be listed is no reason to give up.
func (s *scan) failed(dir string, err error) error {
	if errors.Is(err, fs.ErrPermission) {
		var stat unix.Stat_t
		if unix.Lstat(dir, &stat) == nil && (int(stat.Uid) == os.Geteuid() || unix.Access(dir, unix.X_OK) == nil) {
			s.unlisted = append(s.unlisted, dir)
		}
		return nil
	}
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR) || errors.Is(err, syscall.ELOOP) {
		return nil
	}
	return fmt.Errorf("%.200s cannot be listed: %w", dir, fspath.Cause(err))
}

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
	key  unique.Handle[string]
	test func(path string) bool
}

// NewSuspects takes a test that goes by the path alone, and a key that no other test has.
func NewSuspects(key string, test func(path string) bool) Suspects {
	return Suspects{unique.Make(key), test}
}

// include also has what a search goes by, or judges by its content.
func (s Suspects) include(dir string, entry disk.Name) bool {
	switch entry.Name {
	case ".git", "HEAD", "package.json", ".npmrc":
		return true
	}
	return s.test == nil || entry.Type.IsDir() || s.test(strings.TrimSuffix(dir, "/")+"/"+entry.Name)
}

type listingKey struct {
	suspects unique.Handle[string]
	path     string
}

type listing struct {
	inode   uint64
	changed unix.Timespec
	// seen is when the directory was first found with that time.
	seen time.Time
	// entries is nil until that time is sure to show the next change.
	entries dirEntries
	// count includes the files that are no suspects.
	count int
}

// listings remembers directories for a while, since each command's workspace is
// searched anew and nearly all of it is as it was.
var listings struct {
	sync.Mutex
	byPath  map[listingKey]listing
	entries int
}

// listDir returns the directories and the suspects among up to limit entries of a directory.
func listDir(path string, limit int, suspects Suspects) (listing, error) {
	var stat unix.Stat_t
	if err := unix.Lstat(path, &stat); err != nil {
		return listing{}, err
	}
	key := listingKey{suspects.key, path}
	listings.Lock()
	known := listings.byPath[key]
	listings.Unlock()
	if known.inode != stat.Ino || known.changed != stat.Ctim {
		known = listing{inode: stat.Ino, changed: stat.Ctim, seen: time.Now()}
	} else if known.entries != nil {
		return known, nil
	}
	// The short wait is measured on this clock alone, since a file server's may be behind.
	settled := time.Since(time.Unix(stat.Ctim.Unix())) > coarseTick ||
		stat.Ctim.Nsec != 0 && time.Since(known.seen) > fineTick
	dir, err := os.OpenFile(path, os.O_RDONLY|syscall.O_DIRECTORY|syscall.O_NOFOLLOW, 0)
	if err != nil {
		return listing{}, err
	}
	defer dir.Close()
	names, err := disk.Dir{File: dir}.ListUpTo(limit)
	if err != nil {
		return listing{}, err
	}
	found := known
	found.entries, found.count = dirEntries{}, len(names)
	for _, name := range names {
		if suspects.include(path, name) {
			found.entries = append(found.entries, dirEntry{strings.Clone(name.Name), name.Type})
		}
	}
	if settled && len(names) < limit {
		known = found
	}
	keep(key, known)
	return found, nil
}

func keep(key listingKey, fresh listing) {
	listings.Lock()
	defer listings.Unlock()
	if listings.byPath == nil {
		listings.byPath = make(map[listingKey]listing)
		time.AfterFunc(keepListings, func() {
			listings.Lock()
			defer listings.Unlock()
			listings.byPath, listings.entries = nil, 0
		})
	}
	if listings.entries += len(fresh.entries) + 1; listings.entries <= maxKeptEntries {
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
			found, err = listDir(dir+"/", maxListed, Suspects{}) // The slash follows a link.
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
