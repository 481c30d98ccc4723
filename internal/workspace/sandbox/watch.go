package sandbox

import (
	"context"
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/holdfast-runtime/holdfast/internal/base/text"
	"github.com/holdfast-runtime/holdfast/internal/workspace/fspath"
	"github.com/holdfast-runtime/holdfast/internal/workspace/git"
)

// harmlessKeys are the settings of a new repository that start no program.
var harmlessKeys = text.Lazy(`^(core\.(repositoryformatversion|filemode|bare|logallrefupdates|ignorecase|symlinks|` +
	`precomposeunicode|autocrlf|eol|safecrlf|quotepath|sparsecheckout|sparsecheckoutcone)|` +
	`(user|branch|extensions|index|advice|color)\..*|init\.defaultbranch|pull\.(rebase|ff)|gc\.auto|` +
	`push\.(default|autosetupremote)|(commit|tag)\.gpgsign|lfs\.repositoryformatversion|submodule\.active|` +
	`(remote|submodule)\..*\.(url|pushurl|fetch|push|tagopt|mirror|promisor|partialclonefilter|active|branch))$`)

// Watch remembers git's config and hooks as they were before a command. It covers what no
// mount does: everything where there are no namespaces, and elsewhere what did not exist.
// Its fields are exported so that it can outlive the daemon.
type Watch struct {
	Workspace         string
	Writable, Private fspath.Trees
	// Repositories maps the git directories that it knows to their inodes.
	Repositories map[string]uint64
	Controls     map[string]watched

	// keyless is the plan of a command that had no secret in reach, until the first check after it.
	keyless  *Plan
	suspects Suspects
}

type watched struct {
	Files snapshot
	// Mounted is the inode that is read-only to commands, so that a change to it is the
	// user's. Replacing the file from outside lifts the mount.
	Mounted uint64
	// Lenient lets a config file keep the changes that are harmless.
	Lenient bool
}

// Warden keeps the watches of running commands in agreement, since they may share a
// repository. Its zero value is ready, and it is safe for concurrent use.
type Warden struct {
	mu     sync.Mutex
	active map[*Watch]bool
}

// Begin starts a watch for a prepared plan.
func (w *Warden) Begin(p *Plan) *Watch {
	watch := &Watch{
		Workspace: p.Workspace, Writable: p.Writable, Private: p.Private, suspects: p.suspects(),
		Repositories: map[string]uint64{}, Controls: map[string]watched{},
	}
	if p.Exposes == "" && len(p.request.Granted) == 0 && !p.request.SecretEnv {
		watch.keyless = p
	}
	for _, dir := range allGitDirs(p.repositories) {
		watch.Repositories[dir] = inode(dir)
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	for path, kind := range p.controls {
		fixed := p.ReadOnly.Has(path)
		control := watched{Files: takeSnapshot(path), Lenient: kind == controlConfig &&
			(!fixed || p.System.KeepsReadOnly())}
		if fixed && p.System.KeepsReadOnly() {
			control.Mounted = inode(path)
		}
		// What is there now may be the work of a command that is still running.
		for other := range w.active {
			if earlier, ok := other.Controls[path]; ok {
				control = earlier
			}
		}
		watch.Controls[path] = control
	}
	w.add(watch)
	return watch
}

// Resume takes up the watch, if any, of commands that an earlier daemon started.
func (w *Warden) Resume(watch *Watch) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if watch != nil {
		w.add(watch)
	}
}

func (w *Warden) add(watch *Watch) {
	if w.active == nil {
		w.active = make(map[*Watch]bool)
	}
	w.active[watch] = true
}

// Encode writes a value that holds watches.
func (w *Warden) Encode(to io.Writer, value any) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	return gob.NewEncoder(to).Encode(value)
}

// Accept takes the controls as they are now for right, after a change that a person allowed.
func (w *Warden) Accept(watch *Watch) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for path, control := range watch.Controls {
		control.Files = takeSnapshot(path)
		watch.Controls[path] = control
	}
}

// End is for a watch whose commands are gone, or that another has taken the place of.
func (w *Warden) End(watch *Watch) {
	w.mu.Lock()
	defer w.mu.Unlock()
	delete(w.active, watch)
}

// Check puts back what has changed, and resets the settings of new repositories. It returns
// those and the keys that the command made, and a notice if it changed anything.
func (w *Warden) Check(watch *Watch) (made []string, notice string) {
	s := &scan{private: watch.Private, suspects: watch.suspects}
	if p := watch.keyless; p != nil {
		watch.keyless, s.judge, s.wants = nil, p.collectKeys(&made), isKeyName
	}
	r := &repair{writable: watch.Writable, suffix: copySuffix + time.Now().UTC().Format("20060102-150405.000")}
	// Not even a stop cuts this short.
	roots := fspath.Outermost([]string{watch.Workspace, git.SharedDir(watch.Workspace)})
	if err := s.run(context.Background(), roots...); err != nil {
		r.failures = append(r.failures, fmt.Sprintf("any new repository (%v)", err))
	}
	for _, dir := range s.unlisted {
		if unix.Access(dir, unix.X_OK) == nil {
			r.failures = append(r.failures, fmt.Sprintf("any repository in %.300q (it cannot be listed)", dir))
		}
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, dir := range s.repositories {
		watch.moveBack(dir, r)
	}
	// A directory comes before what is in it.
	for _, path := range slices.Sorted(maps.Keys(watch.Controls)) {
		watch.putBack(path, r)
	}
	for _, dir := range allGitDirs(s.repositories) {
		if _, known := watch.Repositories[dir]; !known && watch.Writable.Has(dir) {
			watch.adopt(dir, r)
			made = append(made, dir)
		}
	}
	for other := range w.active {
		for path, control := range other.Controls {
			if mine, ok := watch.Controls[path]; ok {
				control.Files = mine.Files
				other.Controls[path] = control
			}
		}
	}
	return made, r.notice()
}

func allGitDirs(entries []string) (dirs []string) {
	for _, entry := range entries {
		if own, common := git.Dirs(entry); own != "" {
			dirs = append(dirs, own, common)
		}
	}
	return dirs
}

// moveBack undoes the renaming of a .git directory.
func (w *Watch) moveBack(dir string, r *repair) {
	if _, known := w.Repositories[dir]; known || filepath.Base(dir) == ".git" || strings.Contains(dir, "/.git/") {
		return
	}
	for former, number := range w.Repositories {
		root := w.Writable.Root(former)
		if root != "" && number == inode(dir) && filepath.Base(former) == ".git" && fspath.Within(root, dir) &&
			fspath.Exists(filepath.Dir(former)) {
			r.change(former, func(tree *os.Root, name string) error {
				_ = r.setAside(tree, name) // If something is still in the way, the renaming says so.
				return tree.Rename(fspath.Relative(root, dir), name)
			})
		}
	}
}

func (w *Watch) putBack(path string, r *repair) {
	control := w.Controls[path]
	now := takeSnapshot(path)
	switch parent := filepath.Dir(path); {
	case maps.Equal(now, control.Files):
		return
	case !fspath.Exists(parent) || fspath.Real(parent) != parent:
		// It has gone with its repository. A link in its place leads to a new one, or is a control itself.
		return
	case control.Mounted != 0 && control.Mounted == inode(path) && !control.Lenient:
		control.Files = now
	case control.Lenient:
		control.Files = w.harmless(path, control.Files, now)
	}
	control.Files.putBack(now, r)
	w.Controls[path] = control
}

// adopt watches a new git directory, which keeps only what is harmless or was there
// before under another name.
func (w *Watch) adopt(dir string, r *repair) {
	w.Repositories[dir] = inode(dir)
	for _, name := range []string{"config", "config.worktree", "hooks"} {
		path := filepath.Join(dir, name)
		familiar := takeSnapshot(path)
		maps.DeleteFunc(familiar, func(path string, n node) bool {
			return !n.Mode.IsDir() && !w.knows(path, n) || n.Opaque
		})
		if _, known := w.Controls[path]; !known {
			w.Controls[path] = watched{Files: familiar, Lenient: name != "hooks"}
			w.putBack(path, r)
		}
	}
}

func (w *Watch) knows(path string, n node) bool {
	for _, control := range w.Controls {
		for other, known := range control.Files {
			if known == n && n.Mode.IsRegular() && filepath.Base(other) == filepath.Base(path) &&
				!fspath.Exists(other) {
				return true
			}
		}
	}
	return false
}

// harmless returns a config file as it is now, less the new settings that could start a program.
func (w *Watch) harmless(path string, before, now snapshot) snapshot {
	file, there := now[path]
	if !there {
		return now
	} else if !file.Mode.IsRegular() || file.Opaque {
		return before
	}
	old, _ := git.ParseConfig(before[path].Content)
	entries, whole := git.ParseConfig(file.Content)
	kept := slices.DeleteFunc(slices.Clone(entries), func(entry git.Entry) bool {
		harmless := harmlessKeys().MatchString(entry.Key) && !strings.Contains(entry.Value, "::") ||
			entry.Key == "core.worktree" && fspath.Within(w.Workspace, fspath.Follow(filepath.Dir(path), entry.Value))
		return !harmless && !slices.Contains(old, entry)
	})
	if !whole || len(kept) < len(entries) {
		file.Content = git.FormatConfig(kept)
	}
	return snapshot{path: file}
}

func (r *repair) notice() string {
	const maxNamed = 10
	var sentences []string
	if len(r.changed) > 0 {
		sentences = append(sentences, fmt.Sprintf("Git's config or hooks changed while sandboxed commands ran. "+
			"They would run outside the sandbox, so these were put back: %.300q. What was replaced is beside them, "+
			"with the suffix %s.", r.changed[:min(len(r.changed), maxNamed)], r.suffix))
	}
	if len(r.failures) > 0 {
		sentences = append(sentences, "Check these before you run git, since they could not be put back: "+
			strings.Join(r.failures[:min(len(r.failures), maxNamed)], ", ")+".")
	}
	return strings.Join(sentences, " ")
}

// inode returns 0 for what is missing, and for a link, which takes no mount.
func inode(path string) uint64 {
	var stat unix.Stat_t
	if unix.Lstat(path, &stat) != nil || stat.Mode&unix.S_IFMT == unix.S_IFLNK {
		return 0
	}
	return stat.Ino
}

const (
	maxSnapshotBytes = 8 << 20
	// copySuffix marks what was taken out of git's way.
	copySuffix = ".replaced-"
)

// snapshot is a file or a small tree by its paths. It is empty for one that is missing.
type snapshot map[string]node

type node struct {
	Mode fs.FileMode
	// Content is a file's, or a link's target. If Opaque, it only stands for the real one.
	Content string
	Opaque  bool
}

func takeSnapshot(path string) snapshot {
	s, room := snapshot{}, maxSnapshotBytes
	s.add(path, &room)
	return s
}

func (s snapshot) add(path string, room *int) {
	info, err := os.Lstat(path)
	if err != nil {
		return
	}
	n, ok := node{Mode: info.Mode()}, true
	switch info.Mode().Type() {
	case fs.ModeSymlink:
		n.Content, _ = os.Readlink(path)
	case fs.ModeDir:
		entries := fspath.ReadDir(path, maxHookFiles)
		ok = len(s)+len(entries) < maxHookFiles && unix.Access(path, unix.R_OK) == nil
		for _, entry := range entries {
			// Git runs no sample, and no copy.
			if name := entry.Name(); ok && !strings.HasSuffix(name, ".sample") && !strings.Contains(name, copySuffix) {
				s.add(filepath.Join(path, name), room)
			}
		}
	default:
		n.Content, ok = fspath.ReadFile(path, *room)
		*room -= len(n.Content)
	}
	if !ok {
		var stat unix.Stat_t
		_ = unix.Lstat(path, &stat)
		n.Content, n.Opaque = fmt.Sprint(stat.Ino, stat.Ctim), true
	}
	s[path] = n
}

// putBack makes the files that are now as in s. What is in the way is renamed, so nothing is lost.
func (s snapshot) putBack(now snapshot, r *repair) {
	paths := slices.Concat(slices.Collect(maps.Keys(s)), slices.Collect(maps.Keys(now)))
	slices.Sort(paths)
	var moved fspath.Trees
	for _, path := range slices.Compact(paths) {
		want, wanted := s[path]
		got, there := now[path]
		there = there && !moved.Has(path)
		listable := got.Mode.IsDir() && !got.Opaque
		if there == wanted && (!there || got == want) || there && listable && (!wanted || want.Mode.IsDir()) {
			continue
		}
		r.change(path, func(root *os.Root, name string) (err error) {
			if there {
				moved, err = append(moved, path), r.setAside(root, name)
			}
			if err == nil && wanted {
				err = want.create(root, name)
			}
			return err
		})
	}
}

func (n node) create(root *os.Root, name string) error {
	switch {
	case n.Opaque:
		return errors.New("its content was too large to remember")
	case n.Mode.IsDir():
		return root.Mkdir(name, n.Mode.Perm())
	case n.Mode.Type() == fs.ModeSymlink:
		return root.Symlink(n.Content, name)
	}
	return createFile(root, name, n.Content, n.Mode.Perm())
}

// repair is one round of putting things back, and its account.
type repair struct {
	writable fspath.Trees
	// suffix is that of this round's copies.
	suffix            string
	changed, failures []string
}

func (r *repair) change(path string, act func(root *os.Root, name string) error) {
	err := inWritable(r.writable, path, func(root *os.Root, name string) error {
		// A command may have locked the door behind it.
		if info, err := root.Lstat(filepath.Dir(name)); err == nil && info.Mode()&0o700 != 0o700 {
			_ = root.Chmod(filepath.Dir(name), info.Mode()|0o700)
		}
		return act(root, name)
	})
	if err != nil {
		r.failures = append(r.failures, fmt.Sprintf("%.300q (%.200v)", path, err))
	} else {
		r.changed = append(r.changed, path)
	}
}

func (r *repair) setAside(root *os.Root, name string) error {
	if err := root.Rename(name, name+r.suffix); err != nil {
		return err
	}
	// Some hooks run every program that lies beside them.
	if info, err := root.Lstat(name + r.suffix); err == nil && info.Mode().IsRegular() {
		_ = root.Chmod(name+r.suffix, info.Mode()&^0o111)
	}
	return nil
}
