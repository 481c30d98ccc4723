// Package fspath compares, resolves and reads the paths of this machine. Commands control
// what lies at them, so nothing here hangs on a pipe or reads without a bound.
package fspath

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"unsafe"
)

// MaxTextBytes bounds a file of settings.
const MaxTextBytes = 1 << 20

// Within reports whether path is dir or lies below it. Both are clean.
func Within(dir, path string) bool {
	rest, ok := strings.CutPrefix(path, dir)
	return ok && (rest == "" || rest[0] == '/' || dir == "/")
}

// Relative returns a path as seen from dir if it lies there, and otherwise as it is.
func Relative(dir, path string) string {
	switch {
	case path == dir:
		return "."
	case Within(dir, path):
		return strings.TrimPrefix(path[len(dir):], "/")
	}
	return path
}

// From interprets a path that may be relative to dir.
func From(dir, path string) string {
	if filepath.IsAbs(path) {
		return filepath.Clean(path)
	}
	return filepath.Join(dir, path)
}

// FromHome interprets a leading ~/. With no home it gives "".
func FromHome(home, path string) string {
	switch rest, ok := strings.CutPrefix(path, "~/"); {
	case !ok:
		return path
	case home == "":
		return ""
	default:
		return filepath.Join(home, rest)
	}
}

// Trees is a list of paths, each with all that lies below it.
type Trees []string

// Outermost returns, sorted, the absolute paths that lie in no other.
func Outermost(paths []string) (kept Trees) {
	for _, path := range slices.Sorted(slices.Values(paths)) {
		if filepath.IsAbs(path) && !kept.Has(path) {
			kept = append(kept, path)
		}
	}
	return kept
}

// Root returns the first of the trees that has a path, or "".
func (t Trees) Root(path string) string {
	for _, root := range t {
		if Within(root, path) {
			return root
		}
	}
	return ""
}

// Has reports whether a path lies in one of the trees.
func (t Trees) Has(path string) bool { return t.Root(path) != "" }

// Under reports whether one of the trees lies in dir.
func (t Trees) Under(dir string) bool {
	return slices.ContainsFunc(t, func(root string) bool { return Within(dir, root) })
}

// Steer reports whether a path leads through one of the trees, so that whoever can
// write those chooses where it ends.
func (t Trees) Steer(path string) bool {
	dir := filepath.Dir(path)
	resolved := Real(dir)
	return dir != path && (t.Has(resolved) || resolved != dir && t.Steer(dir))
}

// Resolve follows every symlink in an absolute path, as the kernel does. Unlike EvalSymlinks
// it accepts missing files, so that a dangling link shows where a write would land.
func Resolve(absolute string) (string, error) {
	const maxSymlinks = 40
	if filepath.Clean(absolute) == absolute && hasNoSymlink(absolute) {
		return absolute, nil
	}
	resolved, rest := "/", absolute
	for links := 0; rest != ""; {
		var name string
		name, rest, _ = strings.Cut(rest, "/")
		next := filepath.Join(resolved, name)
		// What cannot be examined cannot be opened either, and fails there.
		destination, err := os.Readlink(next)
		if err != nil {
			resolved = next
			continue
		}
		if links++; links > maxSymlinks {
			return "", errors.New("too many levels of symbolic links")
		}
		if filepath.IsAbs(destination) {
			resolved = "/"
		}
		rest = destination + "/" + rest
	}
	return resolved, nil
}

// Real is [Resolve] for a caller to whom a relative path, or a loop of links, is just a missing file.
func Real(path string) string {
	if !filepath.IsAbs(path) {
		return path
	}
	if resolved, err := Resolve(path); err == nil {
		return resolved
	}
	return filepath.Clean(path)
}

// Follow resolves a path that may be relative to dir. As in the kernel, ".." counts after a link and not before.
func Follow(dir, path string) string {
	if !filepath.IsAbs(path) {
		path = dir + "/" + path
	}
	return Real(path)
}

// Exists follows no last symlink.
func Exists(path string) bool {
	var stat syscall.Stat_t
	return syscall.Lstat(path, &stat) == nil
}

// ReadFile returns a regular file of at most limit bytes. It follows no last symlink.
func ReadFile(path string, limit int) (string, bool) {
	file, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK|syscall.O_NOFOLLOW, 0)
	if err != nil {
		return "", false
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil || !info.Mode().IsRegular() || info.Size() > int64(limit) {
		return "", false
	}
	content := make([]byte, info.Size())
	_, err = io.ReadFull(file, content)
	return unsafe.String(unsafe.SliceData(content), len(content)), err == nil // Nothing else has the bytes.
}

// ReadText returns a small file without the space around it, or "" if it cannot be read.
func ReadText(path string) string {
	text, _ := ReadFile(path, MaxTextBytes)
	return strings.TrimSpace(text)
}

// ReadDir returns up to limit entries of a directory, in no order.
func ReadDir(path string, limit int) []os.DirEntry {
	// With O_NONBLOCK, package os makes four system calls fewer to learn that it cannot be polled.
	dir, err := os.OpenFile(path, os.O_RDONLY|syscall.O_DIRECTORY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil
	}
	defer dir.Close()
	entries, _ := dir.ReadDir(limit)
	return entries
}

// List returns up to limit entries of an open directory, by name.
func List(dir *os.File, limit int) ([]os.DirEntry, error) {
	entries, err := dir.ReadDir(limit)
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	slices.SortFunc(entries, func(a, b os.DirEntry) int { return strings.Compare(a.Name(), b.Name()) })
	return entries, nil
}

// Cause strips the system call and the path from an error.
func Cause(err error) error {
	if pathError, ok := errors.AsType[*os.PathError](err); ok {
		return pathError.Err
	}
	return err
}
