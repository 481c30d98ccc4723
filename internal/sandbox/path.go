package sandbox

import (
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
)

// within reports whether path is dir or lies below it. Both are clean.
func within(dir, path string) bool {
	rest, ok := strings.CutPrefix(path, dir)
	return ok && (rest == "" || rest[0] == '/' || dir == "/")
}

// container returns the first of dirs that path is within.
func container(dirs []string, path string) (string, bool) {
	for _, dir := range dirs {
		if within(dir, path) {
			return dir, true
		}
	}
	return "", false
}

func withinAny(dirs []string, path string) bool {
	_, ok := container(dirs, path)
	return ok
}

// outermost returns, sorted, the paths that lie in no other.
func outermost(paths []string) []string {
	var kept []string
	for _, path := range slices.Sorted(slices.Values(paths)) {
		if filepath.IsAbs(path) && !withinAny(kept, path) {
			kept = append(kept, path)
		}
	}
	return kept
}

// resolve follows the symlinks in as much of an absolute path as exists.
func resolve(path string) string {
	path = filepath.Clean(path)
	if resolved, err := filepath.EvalSymlinks(path); err == nil {
		return resolved
	}
	if parent := filepath.Dir(path); parent != path {
		return filepath.Join(resolve(parent), filepath.Base(path))
	}
	return path
}

// from interprets a path that may be relative to dir.
func from(dir, path string) string {
	if filepath.IsAbs(path) {
		return filepath.Clean(path)
	}
	return filepath.Join(dir, path)
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

// readFile returns a regular file of at most limit bytes. Commands control the
// files that it reads, so it must not hang on a pipe.
func readFile(path string, limit int64) ([]byte, bool) {
	file, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK|syscall.O_NOFOLLOW, 0)
	if err != nil {
		return nil, false
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil || !info.Mode().IsRegular() || info.Size() > limit {
		return nil, false
	}
	content := make([]byte, info.Size())
	_, err = io.ReadFull(file, content)
	return content, err == nil
}

// readDir returns up to limit entries of a directory, in no order.
func readDir(path string, limit int) []os.DirEntry {
	dir, err := os.OpenFile(path, os.O_RDONLY|syscall.O_DIRECTORY, 0)
	if err != nil {
		return nil
	}
	defer dir.Close()
	entries, _ := dir.ReadDir(limit)
	return entries
}
