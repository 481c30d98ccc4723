package eval

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/holdfast-runtime/holdfast/internal/workspace/fspath"
	"github.com/holdfast-runtime/holdfast/internal/workspace/git"
)

// maxHeldBytes bounds each set of files that is kept in memory.
const maxHeldBytes = 64 << 20

// file is a regular file, or a symbolic link to what data says.
type file struct {
	name string
	mode fs.FileMode
	data []byte
}

type files []file

// walk visits what matches one of the globs below dir, or lies in a directory that does. It follows no link.
func walk(in fs.FS, dir string, globs []string, visit func(name string, entry fs.DirEntry) error) error {
	if _, err := fs.Stat(in, dir); errors.Is(err, fs.ErrNotExist) || len(globs) == 0 {
		return nil
	}
	return fs.WalkDir(in, dir, func(full string, entry fs.DirEntry, err error) error {
		name := strings.TrimPrefix(full, dir+"/")
		switch {
		case err == nil && name == ".git" && entry.IsDir():
			return fs.SkipDir
		case err != nil || entry.IsDir():
			return err
		case slices.ContainsFunc(globs, func(glob string) bool {
			return doublestar.MatchUnvalidated(glob, name) || doublestar.MatchUnvalidated(glob+"/**", name)
		}):
			return visit(name, entry)
		}
		return nil
	})
}

func readFiles(in fs.FS, dir string, globs ...string) (found files, _ error) {
	var size int64
	err := walk(in, dir, globs, func(name string, entry fs.DirEntry) error {
		info, err := entry.Info()
		if err != nil {
			return err
		}
		f, full := file{name: name, mode: info.Mode()}, path.Join(dir, name)
		switch size += info.Size(); {
		case size > maxHeldBytes:
			return fmt.Errorf("the files for the check pass %d MiB at %s", maxHeldBytes>>20, full)
		case f.mode.IsRegular():
			f.data, err = fs.ReadFile(in, full)
		default:
			var target string
			target, err = fs.ReadLink(in, full)
			f.data = []byte(target)
		}
		found = append(found, f)
		return err
	})
	return found, err
}

// layOver writes the files, and first removes what the globs match and whatever else is in their way.
func (all files) layOver(dir string, globs ...string) error {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	err = walk(root.FS(), ".", globs, func(name string, _ fs.DirEntry) error { return root.Remove(name) })
	for _, f := range all {
		err = cmp.Or(err, f.write(root))
	}
	return err
}

func (f file) write(root *os.Root) error {
	for i, letter := range f.name {
		if letter != '/' {
			continue
		}
		if info, err := root.Lstat(f.name[:i]); err == nil && !info.IsDir() {
			_ = root.Remove(f.name[:i]) // Making the directory says what is wrong.
		}
	}
	if err := cmp.Or(root.MkdirAll(path.Dir(f.name), 0o777), root.RemoveAll(f.name)); err != nil {
		return err
	} else if !f.mode.IsRegular() {
		return root.Symlink(string(f.data), f.name)
	}
	return root.WriteFile(f.name, f.data, 0o666|f.mode.Perm())
}

// copyRepository gives a new directory the task's files, as the only commit of a repository. So an agent can use git,
// and finds no later history with the answer.
func (t *Task) copyRepository(ctx context.Context, runner git.Runner, dir string) error {
	runner.Dir = dir
	var err error
	if t.Repository != "" {
		err = t.checkOut(ctx, runner, dir)
	} else if folder, subErr := fs.Sub(t.fs, "repo"); subErr == nil {
		err = cmp.Or(os.CopyFS(dir, folder), os.RemoveAll(filepath.Join(dir, ".git")))
	}
	for _, args := range [][]string{
		{"init", "--quiet", "--template=", "--initial-branch=main"}, {"add", "--all"},
		{"commit", "--quiet", "--allow-empty", "-m", "Start"},
	} {
		if err == nil {
			err = runner.With(git.Nobody...).Pipe(ctx, nil, nil, args...)
		}
	}
	if err != nil {
		return err
	}
	config := filepath.Join(dir, ".git", "config")
	const author = "\n[user]\n\tname = eval\n\temail = eval@localhost\n"
	return os.WriteFile(config, []byte(fspath.ReadText(config)+author), 0o644)
}

// checkOut changes nothing in the task's repository.
func (t *Task) checkOut(ctx context.Context, runner git.Runner, dir string) error {
	if _, common := git.Dirs(filepath.Join(t.Repository, ".git")); common == "" {
		return fmt.Errorf("%s is not the top of a git repository", t.Repository)
	}
	runner.Dir = t.Repository
	runner, err := runner.With("GIT_INDEX_FILE=" + dir + ".index").Disarmed(ctx)
	if err != nil {
		return err
	}
	defer os.Remove(dir + ".index")
	err = runner.Pipe(ctx, nil, nil, "read-tree", "--no-sparse-checkout", "--end-of-options", cmp.Or(t.Commit, "HEAD"))
	if err != nil {
		return err
	}
	return runner.Pipe(ctx, nil, nil, "checkout-index", "--all", "--prefix="+dir+"/")
}
