package checkpoint

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/holdfast-runtime/holdfast/internal/base/text"
	"github.com/holdfast-runtime/holdfast/internal/workspace/disk"
	"github.com/holdfast-runtime/holdfast/internal/workspace/fspath"
	"github.com/holdfast-runtime/holdfast/thread"
)

// restoration is one undo.
type restoration struct {
	workspace string
	// copies is the directory for what it overwrites.
	copies string
	files  []thread.RestoredFile
	// holders are the directories of what is in files. They are worth a word only when they are empty.
	holders map[string]bool
	// emptied are the files that have gone, and for which a file tool had made directories.
	emptied []emptied
}

type emptied struct {
	path string
	dirs int
}

// Restore takes back a thread's changes, which are in order of path: all of a file's, or none. Doing so again
// changes nothing. It also returns where it has put copies, if anywhere. An error is one of loading the changes.
func (k *Keeper) Restore(id thread.ID, workspace string, histories []History) ([]thread.RestoredFile, string, error) {
	u := &restoration{workspace: workspace, holders: map[string]bool{}, copies: filepath.Join(k.copies(),
		url.PathEscape(string(id)), time.Now().UTC().Format("20060102-150405.000000"))}
	err := u.run(histories)
	if !fspath.Exists(u.copies) {
		u.copies = ""
	}
	slices.SortStableFunc(u.files, func(a, b thread.RestoredFile) int { return cmp.Compare(a.Path, b.Path) })
	return u.files, text.Valid(u.copies), err
}

// Unrestorable names the files that a restore is sure to leave as they are. It changes nothing.
func Unrestorable(workspace string, histories []History) ([]thread.RestoredFile, error) {
	u := &restoration{workspace: workspace, holders: map[string]bool{}}
	for _, h := range histories {
		h, err := u.withoutGaps(h)
		if err != nil {
			return nil, err
		} else if len(h.Reversals) == 0 || h.isDir() {
			continue
		}
		w, err := u.rewind(h)
		if err != nil {
			return nil, err
		}
		// What is in the way of a path may be gone by the time that its turn comes.
		if w.lost != "" || w.stuck != nil && !w.unreadable {
			u.report(h.Path, u.outcome(h, w))
		}
	}
	return u.files, nil
}

// run begins with what goes, since that may be in the way. A directory comes after what is in it.
func (u *restoration) run(histories []History) error {
	var returning []History
	for _, h := range slices.Backward(histories) {
		h, err := u.withoutGaps(h)
		if err != nil {
			return err
		} else if len(h.Reversals) == 0 {
			continue
		}
		first, err := h.load(0)
		if err == nil && first.Before != "" {
			returning = append(returning, h)
		} else if err = cmp.Or(err, u.restore(h)); err != nil {
			return err
		}
	}
	u.removeEmptied("/")
	for _, h := range returning {
		if err := u.restore(h); err != nil {
			return err
		}
	}
	return nil
}

func (u *restoration) withoutGaps(h History) (History, error) {
	if !h.isDir() {
		return h, nil
	}
	gaps, rest, err := h.gaps(u.workspace)
	for _, gap := range gaps {
		u.report(h.Path, thread.RestoredFile{Path: gap.Path, Outcome: thread.FileUnrecorded, Reason: gap.Reason})
	}
	return rest, err
}

func (u *restoration) report(path string, result thread.RestoredFile) {
	u.files = append(u.files, result)
	for dir := filepath.Dir(filepath.Clean(path)); !u.holders[dir]; dir = filepath.Dir(dir) {
		u.holders[dir] = true
	}
}

// rewind is a path on its way back through its changes.
type rewind struct {
	now, earlier disk.File
	// first is the earliest change, and stuck says why the path cannot be taken back.
	first    reversal
	stuck    error
	lost     string
	setsMode bool
	unlinks  bool
	// unreadable says that what is there now could not be loaded.
	unreadable bool
}

func (u *restoration) rewind(h History) (w rewind, err error) {
	var unreadable error
	if w.now, unreadable = disk.LoadEntry(u.workspace, filepath.Clean(h.Path)); w.now.Mode.IsDir() != h.isDir() {
		w.now = disk.File{} // That has a history of its own.
	}
	w.earlier, w.stuck, w.unreadable = w.now, unreadable, unreadable != nil
	for i := range slices.Backward(h.Reversals) {
		if w.first, err = h.load(i); err != nil {
			return w, err
		}
		w.lost, w.setsMode = cmp.Or(w.lost, w.first.Lost), w.setsMode || w.first.setsMode()
		if w.unlinks = w.unlinks || w.first.Linked; w.stuck == nil {
			w.earlier, w.stuck = w.first.undo(w.earlier)
		}
	}
	if w.stuck != nil && unreadable == nil && digestOf(w.now) == w.first.Before {
		w.earlier, w.stuck = w.first.undo(w.now)
	}
	return w, nil
}

func (u *restoration) restore(h History) error {
	w, err := u.rewind(h)
	if err != nil {
		return err
	}
	path := filepath.Clean(h.Path)
	if h.isDir() {
		u.removeEmptied(path)
	}
	if w.lost == "" && w.stuck == nil && w.earlier != w.now {
		w.stuck = u.putBack(path, w)
	}
	if w.lost == "" && w.stuck == nil && w.first.Dirs > 0 {
		u.emptied = append(u.emptied, emptied{path, w.first.Dirs})
	}
	// A new directory stays for the ignored files, or someone else's, that are in it.
	occupied := errors.Is(w.stuck, syscall.ENOTEMPTY)
	if !h.isDir() || !occupied && (w.stuck != nil || !u.holders[path]) {
		u.report(path, u.outcome(h, w))
	}
	return nil
}

func (u *restoration) outcome(h History, w rewind) thread.RestoredFile {
	result := thread.RestoredFile{Path: nameOf(u.workspace, filepath.Clean(h.Path)), Outcome: thread.FileRemoved}
	switch {
	case w.lost != "":
		result.Outcome, result.Reason = thread.FileUnrecorded, w.lost
	case errors.Is(w.stuck, disk.ErrChanged):
		result.Outcome, result.Reason = thread.FileConflict, errChangedSince.Error()
	case w.stuck != nil:
		result.Outcome, result.Reason = thread.FileConflict, text.Valid(fspath.Cause(w.stuck).Error())
	case w.earlier.Exists:
		result.Outcome = thread.FileRestored
	}
	return result
}

// removeEmptied comes after all the files in a directory.
func (u *restoration) removeEmptied(dir string) {
	slices.SortStableFunc(u.emptied, func(a, b emptied) int {
		return strings.Count(b.path, "/") - strings.Count(a.path, "/")
	})
	u.emptied = slices.DeleteFunc(u.emptied, func(e emptied) bool {
		if !fspath.Within(dir, e.path) {
			return false
		}
		disk.RemoveEmptyDirs(u.workspace, e.path, e.dirs)
		return true
	})
}

func (u *restoration) putBack(path string, w rewind) error {
	if err := u.keep(path, w); err != nil {
		return err
	}
	if w.unlinks && w.now.Links > 1 {
		if err := disk.Remove(u.workspace, path, w.now); err != nil {
			return err
		}
		w.now, w.setsMode = disk.File{}, true
	}
	return disk.ReplaceEntry(u.workspace, path, w.now, w.earlier, w.setsMode)
}

// keep copies a file that is about to lose its content.
func (u *restoration) keep(path string, w rewind) error {
	if !w.now.Exists || w.now.Mode.IsDir() || w.earlier.Exists && w.earlier.Content == w.now.Content {
		return nil
	}
	copied := filepath.Join(u.copies, strings.TrimPrefix(fspath.Relative(u.workspace, path), "/"))
	err := os.MkdirAll(u.copies, 0o700)
	if err == nil {
		w.now.Mode &= fs.ModeType | fs.ModePerm
		err = disk.ReplaceEntry(u.copies, copied, disk.File{}, w.now, w.now.Mode&0o111 != 0)
	}
	if err != nil {
		return fmt.Errorf("no copy of it could be kept (%s)", fspath.Cause(err).Error())
	}
	return nil
}
