package workspace

import (
	"io"
	"io/fs"

	"golang.org/x/sys/unix"

	"github.com/holdfast-runtime/holdfast/internal/workspace/disk"
	"github.com/holdfast-runtime/holdfast/internal/workspace/fspath"
	"github.com/holdfast-runtime/holdfast/internal/workspace/git"
)

// Browser is the part of [Files] with which the runtime looks at files for itself. No guard
// applies, so its caller must judge what may reach a model. Paths are absolute.
type Browser interface {
	// Follow resolves the symlinks in a path that may be relative to dir, and need not exist.
	Follow(dir, path string) (string, error)
	// Exists follows no last symlink.
	Exists(path string) bool
	// IsRepository reports whether one begins at dir.
	IsRepository(dir string) bool
	// Entries returns up to limit entries of a directory, in no order, or none if it cannot be read.
	Entries(dir string, limit int) []Entry
	// Stamp changes whenever a file does. It is zero if that cannot be promised.
	Stamp(path string) Stamp
	// Head returns the start of a regular file. It follows no symlink, since its caller has judged that very
	// path, which probably lies in root.
	Head(root, path string, limit int) ([]byte, error)
}

// Entry is a name in a directory.
type Entry struct {
	Name string
	Type fs.FileMode
}

// Stamp tells a file's versions apart without reading them.
type Stamp struct {
	Inode         uint64
	Size, Changed int64
}

// Browse returns this machine's [Browser], for the checks that come before it is opened.
func Browse() Browser { return new(local) }

func (*local) Exists(path string) bool { return fspath.Exists(path) }

func (*local) IsRepository(dir string) bool { return git.IsTop(dir) }

func (*local) Entries(dir string, limit int) (entries []Entry) {
	for _, entry := range fspath.ReadDir(dir, limit) {
		entries = append(entries, Entry{entry.Name(), entry.Type()})
	}
	return entries
}

func (*local) Stamp(path string) Stamp {
	var stat unix.Stat_t
	if unix.Lstat(path, &stat) != nil || !disk.Settled(stat.Ctim.Nano()) {
		return Stamp{}
	}
	return Stamp{stat.Ino, stat.Size, stat.Ctim.Nano()}
}

func (*local) Head(root, path string, limit int) ([]byte, error) {
	file, info, err := disk.Open(root, path)
	if err != nil {
		return nil, fspath.Cause(err)
	}
	defer file.Close()
	head := make([]byte, min(info.Size(), int64(limit)))
	_, err = io.ReadFull(file, head)
	return head, fspath.Cause(err)
}

// Within reports whether path is dir or lies below it. Both are clean.
func Within(dir, path string) bool { return fspath.Within(dir, path) }
