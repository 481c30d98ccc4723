package shell

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
)

// tempPrefix is short because the path of a Unix socket must be.
func (r runRecord) tempPrefix() string {
	return "holdfast-" + strconv.FormatUint(uint64(r.Mark)>>22, 36) + "-"
}

// makeTempDir returns a new private directory, with symlinks resolved.
func (r runRecord) makeTempDir() (string, error) {
	dir, err := os.MkdirTemp(r.Temp, r.tempPrefix())
	if err != nil {
		return "", fmt.Errorf("make a temporary directory: %w", err)
	}
	return filepath.EvalSymlinks(dir)
}

// removeTempDirs removes what a run's turns left behind.
func (r runRecord) removeTempDirs() {
	entries, _ := os.ReadDir(r.Temp)
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), r.tempPrefix()) {
			removeTempDir(filepath.Join(r.Temp, entry.Name()))
		}
	}
}

// ownDir guards against a name in the shared directory that a cleaner freed
// and someone else took.
func ownDir(path string) bool {
	var stat syscall.Stat_t
	return syscall.Lstat(path, &stat) == nil &&
		stat.Mode&syscall.S_IFMT == syscall.S_IFDIR && int(stat.Uid) == os.Geteuid()
}

// removeTempDir does its best; what stays is left to the system's cleaner.
func removeTempDir(dir string) {
	if !ownDir(dir) || os.RemoveAll(dir) == nil {
		return
	}
	// Tools such as go leave directories that are not writable.
	_ = os.Chmod(dir, 0o700)
	root, err := os.OpenRoot(dir)
	if err != nil {
		return
	}
	defer root.Close()
	_ = fs.WalkDir(root.FS(), ".", func(path string, entry fs.DirEntry, _ error) error {
		if entry != nil && entry.IsDir() {
			_ = root.Chmod(path, 0o700)
		}
		return nil
	})
	_ = os.RemoveAll(dir)
}
