package checkpoint

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"

	"github.com/holdfast-runtime/holdfast/internal/workspace/disk"
	"github.com/holdfast-runtime/holdfast/internal/workspace/fspath"
	"github.com/holdfast-runtime/holdfast/internal/workspace/git"
)

const (
	// Past these, a directory that is new to the baseline is not looked into.
	maxEntries  = 400_000
	maxDepth    = 128
	maxScanTime = 30 * time.Second
	maxWorkers  = 8
)

// change is a difference between the baseline and the workspace.
type change struct {
	path          string
	before, after entry
	// at is no earlier than when it was made.
	at int64
}

// scan is one comparison of a workspace with its baseline, of which it changes only the pack.
type scan struct {
	*baseline
	ctx     context.Context
	secrets guard
	began   time.Time
	// fresh has the listings that were made anew, and nil for those that have gone.
	fresh   map[string]*listing
	changes []change
	views   map[string]git.View
	// added counts new entries, and stored their bytes. linked says that a changed file has another name.
	added  int
	stored int64
	linked bool
	// damaged says that what a directory held could not be read back.
	damaged bool
	// helpers is nil but in a first scan, which reads every file. Each holds busy, but for [scan.meanwhile].
	helpers *errgroup.Group
	busy    sync.Mutex
}

// manner says how to look at a directory.
type manner struct {
	// deep also looks at all below it, and judges anew what is ignored.
	deep bool
	// quiet takes it as it is, since what it was is not known.
	quiet bool
}

func (b *baseline) compare(ctx context.Context, secrets guard) *scan {
	ctx, cancel := context.WithTimeout(ctx, maxScanTime)
	defer cancel()
	s := &scan{
		baseline: b, ctx: ctx, secrets: secrets, began: time.Now(),
		fresh: map[string]*listing{}, views: map[string]git.View{},
	}
	all := func() []string { return b.stale(slices.Collect(maps.Keys(b.listings))) }
	if b.listings[b.Workspace] == nil {
		s.helpers = new(errgroup.Group)
		s.helpers.SetLimit(min(runtime.GOMAXPROCS(0), maxWorkers))
		s.descend(b.Workspace, manner{quiet: true})
		if err := s.helpers.Wait(); err != nil {
			panic(err) // On this goroutine it fails only the turn.
		}
	} else if touched, unsure, known := b.watch.drain(b.listings); !known {
		s.relist(all())
	} else if s.relist(append(touched, b.stale(unsure)...)); s.linked {
		s.relist(all()) // The system tells only of the name through which a file was changed.
	}
	maps.DeleteFunc(s.fresh, func(path string, l *listing) bool {
		return l != nil && b.listings[path] != nil && *l == *b.listings[path]
	})
	return s
}

// descend leaves a directory to a helper, if one is free.
func (s *scan) descend(path string, how manner) {
	if s.helpers == nil || !s.helpers.TryGo(func() (err error) {
		defer func() {
			if cause := recover(); cause != nil {
				err = fmt.Errorf("%v\n%s", cause, debug.Stack())
			}
		}()
		s.busy.Lock()
		defer s.busy.Unlock()
		s.list(path, how)
		return nil
	}) {
		s.list(path, how)
	}
}

// meanwhile lets other helpers go on during some work, which must not touch the scan.
func (s *scan) meanwhile(work func()) {
	if s.helpers != nil {
		s.busy.Unlock()
		defer s.busy.Lock()
	}
	work()
}

func (s *scan) relist(dirs []string) {
	slices.Sort(dirs) // A directory comes before those in it.
	for _, dir := range dirs {
		s.list(dir, manner{})
	}
}

func (s *scan) list(path string, how manner) {
	if _, done := s.fresh[path]; done {
		return
	}
	old, now := s.listings[path], &listing{}
	s.fresh[path] = now
	before, intact := s.entriesOf(old)
	known := old != nil && old.Blind == "" && intact
	s.damaged = s.damaged || !intact
	if how.quiet = how.quiet || old != nil && !known; old == nil {
		old = &listing{}
	}
	dir, names := s.open(path, now, known)
	defer dir.Close()
	if now.Blind != "" {
		s.drop(path, before, manner{quiet: true}, 0)
		return
	}
	has := func(name string) bool { return disk.Has(names, name) }
	now.Rules = rulesAt(int(dir.Fd()), has)
	how.deep = how.deep || now.Rules != old.Rules || now.Stamp.Inode != old.Stamp.Inode
	if above, entered := s.views[filepath.Dir(path)]; entered && path != s.Workspace {
		s.views[path] = above.EnterListed(path, has)
	}
	after := make(entries, 0, len(names))
	for _, name := range names {
		if e := s.visit(dir, name, before.find(name.Name), how); e.Hold != absent {
			after = append(after, e)
			now.Racy, now.Linked = now.Racy || e.Racy, now.Linked || e.Stamp.Linked
		}
	}
	if now.Shelf = old.Shelf; !intact || !slices.Equal(before, after) {
		now.Shelf = s.shelve(after)
	}
	s.added += len(after) - len(before)
	gone := slices.DeleteFunc(before, func(e entry) bool { return after.find(e.Name).Hold != absent })
	s.drop(path, gone, how, now.Stamp.Ctime)
}

// open lists a directory, or says in its new listing why it does not.
func (s *scan) open(path string, now *listing, known bool) (dir disk.Dir, names []disk.Name) {
	now.Stamp, _ = stampAt(unix.AT_FDCWD, path)
	switch {
	case known:
	case s.ctx.Err() != nil:
		now.Blind, now.Racy = "there was no time to look into it", true
		return dir, nil
	case s.entries+s.added >= maxEntries || strings.Count(path, "/") > maxDepth:
		now.Blind = fmt.Sprintf("the workspace has more than %d files, or %d levels", maxEntries, maxDepth)
		return dir, nil
	}
	if s.watch == nil && s.entries+s.added > minWatched {
		s.watch = newWatch(s.listings, s.fresh)
	}
	s.watch.add(path)
	var err error
	s.meanwhile(func() {
		if dir, err = disk.OpenDir(s.Workspace, path, false); err == nil {
			now.Stamp, err = stampAt(int(dir.Fd()), ".")
		}
		if err == nil {
			names, err = dir.List()
		}
	})
	switch now.Racy = now.Stamp.racy(s.began); {
	case errors.Is(err, fs.ErrNotExist):
		now.Racy = true
	case err != nil:
		now.Blind = "it cannot be read"
	case len(names) == disk.MaxEntries:
		now.Blind = fmt.Sprintf("it has %d names or more", disk.MaxEntries)
	}
	return dir, names
}

// drop notes that some entries of a directory have gone, with all below them.
func (s *scan) drop(dir string, gone entries, how manner, at int64) {
	for _, e := range gone {
		path := filepath.Join(dir, e.Name)
		if e.Hold == directory {
			below, made := s.fresh[path]
			if !made {
				below = s.listings[path]
			}
			inside, intact := s.entriesOf(below)
			s.fresh[path], s.damaged = nil, s.damaged || !intact
			s.drop(path, inside, how, at)
		}
		s.note(change{path: path, before: e, at: at}, how)
	}
}

func (s *scan) note(c change, how manner) {
	if !how.quiet && c.before.Hold != ignored && !c.before.same(c.after) {
		s.changes, s.linked = append(s.changes, c), s.linked || c.after.Stamp.Linked
	}
}

func (e entry) same(other entry) bool {
	a, b := e.Stamp, other.Stamp
	if e.Digest != "" && other.Digest != "" {
		return e.Digest == other.Digest && a.Mode == b.Mode
	}
	a.Ctime, a.Linked = b.Ctime, b.Linked
	return a == b && (e.Hold == absent) == (other.Hold == absent)
}

// visit returns a name's new entry.
func (s *scan) visit(dir disk.Dir, name disk.Name, old entry, how manner) entry {
	path := strings.TrimSuffix(dir.Name(), "/") + "/" + name.Name
	if name.Name == ".git" {
		now := entry{Name: ".git", Hold: repository}
		s.note(change{path: path, before: old, after: now}, how)
		return now
	}
	unfollowed := entry{Name: name.Name, Hold: ignored, Stamp: stamp{Mode: name.Type}}
	shown := old.followed()
	if how.deep || old.Hold == absent || old.Stamp.Mode.Type() != name.Type {
		shown = s.shows(dir.Name(), path, name.Type)
	}
	if !shown && !old.followed() {
		return unfollowed
	}
	// What was ignored until now is not new.
	how.quiet = how.quiet || old.Hold == ignored
	now := s.follow(dir, path, old, how)
	if !shown && now.Hold != absent {
		s.drop(dir.Name(), []entry{now}, manner{quiet: true}, 0)
		return unfollowed
	}
	return now
}

func (s *scan) shows(dir, path string, kind fs.FileMode) bool {
	// The dot files of a home are a person's own, and their programs' caches.
	return kind&^(fs.ModeDir|fs.ModeSymlink) == 0 && !slices.Contains(s.keeper.Skip, path) &&
		(dir != s.Home || filepath.Base(path)[0] != '.') && s.view(dir).Shows(path, kind.IsDir())
}

func (s *scan) view(dir string) git.View {
	if _, known := s.views[dir]; !known && dir == s.Workspace {
		s.views[dir] = git.ViewFor(s.Home).Above(dir, dir).Enter(dir)
	} else if !known {
		s.views[dir] = s.view(filepath.Dir(dir)).Enter(dir)
	}
	return s.views[dir]
}

// Ignored reports whether git ignores a file in a workspace.
func Ignored(workspace, home, path string) bool {
	s := &scan{baseline: &baseline{state: state{Workspace: workspace, Home: home}}, views: map[string]git.View{}}
	return path != workspace && fspath.Within(workspace, path) && !s.view(filepath.Dir(path)).Shows(path, false)
}

// follow compares a name that is not ignored with its old entry.
func (s *scan) follow(dir disk.Dir, path string, old entry, how manner) entry {
	name := filepath.Base(path)
	var found stamp
	var err error
	s.meanwhile(func() { found, err = stampAt(int(dir.Fd()), name) })
	now := entry{Name: name, Stamp: found.ofEntry(), Hold: directory}
	switch {
	case errors.Is(err, fs.ErrNotExist), found.Mode.Type() == fs.ModeIrregular:
		return entry{}
	case err != nil:
		now.Hold = unreadable
	case found.Mode.IsDir():
	case found == old.Stamp && !old.Racy:
		return old
	default:
		now = s.read(dir, path, now, old)
	}
	if old.followed() && (old.Hold == directory) != (now.Hold == directory) {
		s.drop(dir.Name(), []entry{old}, how, found.Ctime)
		old = entry{}
	}
	s.note(change{path: path, before: old, after: now, at: found.Ctime}, how)
	if now.Hold == directory && (how.deep || old.Hold != directory) {
		s.descend(path, how)
	}
	return now
}
