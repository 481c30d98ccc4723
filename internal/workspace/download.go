package workspace

import (
	"io"
	"path/filepath"
	"time"
	"unicode/utf8"

	"golang.org/x/sys/unix"

	"github.com/holdfast-runtime/holdfast/internal/decide/policy"
	"github.com/holdfast-runtime/holdfast/internal/workspace/disk"
	"github.com/holdfast-runtime/holdfast/internal/workspace/fspath"
	"github.com/holdfast-runtime/holdfast/thread"
)

// ReadTool is the tool whose rules hold for a download.
const ReadTool = "read"

const maxDirectoryEntries = 10_000

// Downloads is the part of [Files] that hands files to a client. It offers only what lies in the workspace, and
// what the read tool would show there without asking. Its errors have a [thread.Code], and name no path of the machine.
type Downloads interface {
	// Directory lists the regular files and directories in one.
	Directory(at Scope, name string) (thread.Directory, error)
	// Fetch opens a regular file, and returns its size.
	Fetch(at Scope, name string) (io.ReadSeekCloser, int64, error)
}

// notOffered is the same for all causes, so that it says nothing of what lies outside or is withheld.
func notOffered(kind, name string) error {
	return thread.Errorf(thread.CodeNotFound, "the workspace has no %s %.300q that may be read", kind, name)
}

// offer resolves a name, and returns the test of which paths are not on offer.
func (w *local) offer(at Scope, kind, name string) (path string, hides func(string) bool, err error) {
	if name != "" && !filepath.IsLocal(name) {
		return "", nil, thread.Errorf(thread.CodeInvalid,
			"path %.300q must be relative to the workspace, and stay inside it", name)
	}
	hides = w.hides(at, Target{Action: policy.Action{Tool: ReadTool}}, false)
	// After the dot, neither ~ nor $TMPDIR stands for a place.
	path, err = w.resolve(at, ReadTool, "./"+name)
	if err != nil || !fspath.Within(at.Workspace, path) || hides(path) {
		return "", nil, notOffered(kind, name)
	}
	return path, hides, nil
}

func (w *local) Fetch(at Scope, name string) (io.ReadSeekCloser, int64, error) {
	path, _, err := w.offer(at, "file", name)
	if err != nil {
		return nil, 0, err
	}
	file, info, err := disk.Open(at.Workspace, path)
	if err != nil {
		return nil, 0, notOffered("file", name)
	}
	return file, info.Size(), nil
}

func (w *local) Directory(at Scope, name string) (listing thread.Directory, _ error) {
	path, hides, err := w.offer(at, "directory", name)
	if err != nil {
		return listing, err
	}
	dir, err := disk.OpenDir(at.Workspace, path, false)
	if err != nil {
		return listing, notOffered("directory", name)
	}
	defer dir.Close()
	entries, err := dir.List()
	if err != nil {
		return listing, notOffered("directory", name)
	}
	listing = thread.Directory{Entries: []thread.DirectoryEntry{}, Truncated: len(entries) > maxDirectoryEntries}
	for _, entry := range entries[:min(len(entries), maxDirectoryEntries)] {
		var stat unix.Stat_t
		if !entry.Type.IsDir() && !entry.Type.IsRegular() || !utf8.ValidString(entry.Name) ||
			hides(filepath.Join(path, entry.Name)) ||
			unix.Fstatat(int(dir.Fd()), entry.Name, &stat, unix.AT_SYMLINK_NOFOLLOW) != nil {
			continue
		}
		listed := thread.DirectoryEntry{
			Path: at.Relative(filepath.Join(path, entry.Name)), IsDir: entry.Type.IsDir(),
			// A command can give a file a time that JSON has no way to write.
			ModifiedAt: time.Unix(min(max(stat.Mtim.Sec, 0), 1<<37), 0).UTC(),
		}
		if !listed.IsDir {
			listed.Size = stat.Size
		}
		listing.Entries = append(listing.Entries, listed)
	}
	return listing, nil
}
