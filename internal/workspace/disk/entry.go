package disk

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/holdfast-runtime/holdfast/internal/workspace/fspath"
)

// LoadEntry is [Load] for a symlink, whose content is its target, and a directory too. Nothing exists
// behind a symlink.
func LoadEntry(workspace, path string) (File, error) {
	info, err := os.Lstat(path)
	switch parent := filepath.Dir(path); {
	case errors.Is(err, fs.ErrNotExist), errors.Is(err, unix.ENOTDIR), fspath.Real(parent) != parent:
		return File{}, nil
	case err != nil:
		return File{}, err
	case info.IsDir():
		return File{Exists: true, Mode: info.Mode()}, nil
	case info.Mode().Type() == fs.ModeSymlink:
		target, err := os.Readlink(path)
		return File{Exists: true, Content: target, Mode: fs.ModeSymlink}, err
	}
	return Load(workspace, path)
}

// ReplaceEntry takes a path from what [LoadEntry] found there to another state. A directory must be empty
// to go. The mode stays, or is the default, unless setMode says otherwise.
func ReplaceEntry(workspace, path string, before, after File, setMode bool) (err error) {
	regular := func(f File) bool { return f.Exists && f.Mode.IsRegular() }
	stays := before.Exists && after.Exists && before.Mode.Type() == after.Mode.Type() &&
		(regular(before) || before.Content == after.Content)
	switch {
	case stays || !before.Exists:
	case regular(before):
		err, before = Remove(workspace, path, before), File{}
	default:
		err, before = inParent(workspace, path, false, before.unlink), File{}
	}
	switch {
	case err != nil || !after.Exists:
		return err
	case regular(after) && !stays && setMode:
		err = Create(context.Background(), workspace, path, after.Mode, after.Content)
	case regular(after) && (!stays || before.Content != after.Content):
		err = Replace(context.Background(), workspace, path, before, after.Content)
	case !stays:
		err = inParent(workspace, path, true, after.create)
	}
	if err != nil || !setMode || after.Mode.Type() == fs.ModeSymlink {
		return err
	}
	return inParent(workspace, path, false, after.chmod)
}

func inParent(workspace, path string, create bool, act func(dir Dir, name string) error) error {
	dir, err := OpenDir(workspace, filepath.Dir(path), create)
	if err != nil {
		return err
	}
	defer dir.Close()
	if err := act(dir, filepath.Base(path)); err != nil {
		return err
	}
	return dir.sync()
}

func (f File) unlink(dir Dir, name string) error {
	if f.Mode.IsDir() {
		return unix.Unlinkat(dir.fd(), name, unix.AT_REMOVEDIR)
	}
	return unix.Unlinkat(dir.fd(), name, 0)
}

func (f File) create(dir Dir, name string) error {
	if f.Mode.IsDir() {
		return unix.Mkdirat(dir.fd(), name, 0o777)
	}
	return unix.Symlinkat(f.Content, dir.fd(), name)
}

func (f File) chmod(dir Dir, name string) error {
	file, err := dir.open(name, os.O_RDONLY, 0)
	if err != nil {
		return err
	}
	defer file.Close()
	return file.Chmod(f.Mode)
}
