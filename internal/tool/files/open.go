package files

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
)

// maxEntries bounds the names that are held for one directory.
const maxEntries = 100_000

var errSwapped = errors.New("it was replaced while it was being opened")

// openDir opens a resolved path, one name at a time. os.Root keeps it inside
// the workspace, but would follow a link to a forbidden file in there; so a
// link, which can only have appeared since the path was resolved, is refused.
func (s scope) openDir(path string, create bool) (*os.Root, error) {
	top := s.Workspace
	rest, inside := s.relative(path)
	if !inside {
		top = "/"
	}
	dir, err := os.OpenRoot(top)
	if err != nil {
		return nil, err
	}
	for name := range strings.SplitSeq(rest, "/") {
		if name == "" || name == "." {
			continue
		}
		child, err := openChild(dir, name)
		if create && errors.Is(err, fs.ErrNotExist) {
			child, err = makeChild(dir, name)
		}
		dir.Close()
		if err != nil {
			return nil, err
		}
		dir = child
	}
	return dir, nil
}

func openChild(dir *os.Root, name string) (*os.Root, error) {
	info, err := dir.Lstat(name)
	if err != nil {
		return nil, err
	}
	if !info.IsDir() {
		return nil, fmt.Errorf("%s is %s, not a directory", name, kindOf(info.Mode()))
	}
	child, err := dir.OpenRoot(name)
	if err != nil {
		return nil, err
	}
	if opened, err := child.Stat("."); err != nil || !os.SameFile(info, opened) {
		child.Close()
		return nil, errSwapped
	}
	return child, nil
}

func makeChild(dir *os.Root, name string) (*os.Root, error) {
	if err := dir.Mkdir(name, 0o777); err != nil && !errors.Is(err, fs.ErrExist) {
		return nil, err
	}
	if err := syncDir(dir); err != nil {
		return nil, err
	}
	return openChild(dir, name)
}

// openFile opens a regular file for reading. It follows no link and never
// blocks, as opening a FIFO would.
func openFile(dir *os.Root, name string) (*os.File, fs.FileInfo, error) {
	info, err := dir.Lstat(name)
	if err != nil {
		return nil, nil, err
	}
	if !info.Mode().IsRegular() {
		return nil, nil, fmt.Errorf("it is %s, not a regular file", kindOf(info.Mode()))
	}
	file, err := dir.OpenFile(name, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil, nil, err
	}
	opened, err := file.Stat()
	if err != nil || !os.SameFile(info, opened) || !opened.Mode().IsRegular() {
		file.Close()
		return nil, nil, errSwapped
	}
	return file, opened, nil
}

func kindOf(mode fs.FileMode) string {
	switch mode.Type() {
	case 0:
		return "a file"
	case fs.ModeDir:
		return "a directory"
	case fs.ModeSymlink:
		return "a symlink"
	case fs.ModeNamedPipe:
		return "a FIFO"
	case fs.ModeSocket:
		return "a socket"
	}
	return "a device"
}

// listDir returns a directory's entries by name, and whether that is all.
func listDir(dir *os.Root) (entries []fs.DirEntry, complete bool, err error) {
	file, err := dir.Open(".")
	if err != nil {
		return nil, false, err
	}
	defer file.Close()
	if entries, err = file.ReadDir(maxEntries); err != nil && !errors.Is(err, io.EOF) {
		return nil, false, err
	}
	slices.SortFunc(entries, func(a, b fs.DirEntry) int { return strings.Compare(a.Name(), b.Name()) })
	return entries, len(entries) < maxEntries, nil
}

// isDir only picks a way to open the target; the opening checks again.
func (t target) isDir() bool {
	info, err := os.Lstat(t.path)
	return err == nil && info.IsDir()
}

// open opens the target as a regular file.
func (t target) open() (*os.File, fs.FileInfo, error) {
	if t.isDir() {
		return nil, nil, errors.New("it is a directory, not a regular file")
	}
	dir, err := t.scope.openDir(filepath.Dir(t.path), false)
	if err != nil {
		return nil, nil, err
	}
	defer dir.Close()
	return openFile(dir, filepath.Base(t.path))
}

// openError explains why the target could not be opened.
func (t target) openError(err error) error {
	if !errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("cannot open %s: %w", t, cause(err))
	}
	if names := t.similarNames(); len(names) > 0 {
		return fmt.Errorf("%s does not exist. Similar names: %s", t, strings.Join(names, ", "))
	}
	return fmt.Errorf("%s does not exist: use glob to find the file", t)
}
