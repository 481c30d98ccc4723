package files

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"
	"time"

	"github.com/holdfast-runtime/holdfast/internal/tool/files/ignore"
)

const (
	maxSearchTime = time.Minute
	// maxSearchDepth also bounds the directories that are open at once.
	maxSearchDepth = 64
)

// found is a file that a walk came to.
type found struct {
	dir   *os.Root
	entry fs.DirEntry
	// path is absolute; relative starts from where the walk did.
	path, relative string
}

// walker visits, in order of name, the files that a search may show. It follows
// no symlinks.
type walker struct {
	start target
	// enter says whether a directory, given relative to start, is of interest.
	enter func(relative string) bool
	// visit may return fs.SkipAll.
	visit func(ctx context.Context, file found) error
	// approved says that start itself needs approval, so the search has it.
	approved bool
	// unread counts what the walk should have searched but could not.
	unread int
}

// run walks, and adds to out any notice of what it missed.
func (w *walker) run(ctx context.Context, out *page) error {
	at := w.start.scope
	dir, err := at.openDir(w.start.path, false)
	if err != nil {
		return w.start.openError(err)
	}
	defer dir.Close()
	w.approved = at.Guard.Hides(at.tool, w.start.path)
	err = withinSearchTime(ctx, out, func(ctx context.Context) error {
		return w.walk(ctx, dir, "", inheritedRules(at, w.start.path))
	})
	if w.unread > 0 {
		out.notice("Files or directories that could not be searched in full: %d.", w.unread)
	}
	return err
}

// withinSearchTime keeps what a search has found when its time runs out.
func withinSearchTime(ctx context.Context, out *page, search func(context.Context) error) error {
	limited, cancel := context.WithTimeout(ctx, maxSearchTime)
	defer cancel()
	err := search(limited)
	if errors.Is(err, context.DeadlineExceeded) && ctx.Err() == nil {
		out.notice("The search stopped after %.0f seconds. Narrow it to a directory.", maxSearchTime.Seconds())
		return nil
	}
	if errors.Is(err, fs.SkipAll) {
		return nil
	}
	return err
}

func (w *walker) walk(ctx context.Context, dir *os.Root, relative string, rules *ignore.Rules) error {
	entries, complete, err := listDir(dir)
	if err != nil || !complete {
		w.unread++
	}
	here := filepath.Join(w.start.path, relative)
	rules = rulesIn(dir, here, rules)
	for _, entry := range entries {
		if err := ctx.Err(); err != nil {
			return err
		}
		file := found{dir: dir, entry: entry, path: filepath.Join(here, entry.Name()), relative: path.Join(relative, entry.Name())}
		if entry.Name() == ".git" || rules.Ignores(file.path, entry.IsDir()) || w.hides(file.path) {
			continue
		}
		step := w.visit
		if entry.IsDir() {
			step = func(ctx context.Context, file found) error { return w.descend(ctx, file, rules) }
		}
		if err := step(ctx, file); err != nil {
			return err
		}
	}
	return nil
}

func (w *walker) descend(ctx context.Context, file found, rules *ignore.Rules) error {
	if !w.enter(file.relative) {
		return nil
	}
	if strings.Count(file.relative, "/") < maxSearchDepth {
		if child, err := openChild(file.dir, file.entry.Name()); err == nil {
			defer child.Close()
			return w.walk(ctx, child, file.relative, rules)
		}
	}
	w.unread++
	return nil
}

func (w *walker) hides(path string) bool {
	at := w.start.scope
	if w.approved {
		return at.Guard.Forbids(at.tool, path) != nil
	}
	return at.Guard.Hides(at.tool, path)
}
