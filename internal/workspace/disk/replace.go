package disk

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/holdfast-runtime/holdfast/internal/workspace/fspath"
)

const (
	// MaxFileBytes bounds the files that are held in memory.
	MaxFileBytes = 16 << 20
	// descriptors is the only way for an ordinary user to name a file that has no name.
	descriptors = "/proc/self/fd/"
)

// The errors of a file that is too large to load, and of one that is no longer as it was loaded.
var (
	ErrTooLarge = fmt.Errorf("write and edit handle files of at most %d MiB: use bash", MaxFileBytes>>20)
	ErrChanged  = errors.New("it changed after this call was prepared, so it was left as it is: read it again")
)

// publishing makes the last comparison and the change one step, so that of two
// threads that change one file, the second is told and loses nothing.
var publishing sync.Mutex

// File is a file's state at one moment. It is zero if there is none.
type File struct {
	Exists  bool
	Content string
	Mode    fs.FileMode
	Links   int
}

// Load reads a whole file.
func Load(workspace, path string) (File, error) { return load(Open(workspace, path)) }

func load(file *os.File, info fs.FileInfo, err error) (File, error) {
	if errors.Is(err, fs.ErrNotExist) {
		return File{}, nil
	} else if err != nil {
		return File{}, err
	}
	defer file.Close()
	var content strings.Builder
	if info.Size() <= MaxFileBytes {
		content.Grow(int(info.Size()))
		_, err = io.Copy(&content, io.LimitReader(file, MaxFileBytes+1))
	}
	if max(info.Size(), int64(content.Len())) > MaxFileBytes {
		return File{}, ErrTooLarge
	}
	return File{true, content.String(), info.Mode(), int(info.Sys().(*syscall.Stat_t).Nlink)}, err
}

// ifUnchanged acts on a file if it still is as it was, and makes that durable.
func (d Dir) ifUnchanged(name string, before File, act func(now fs.FileInfo) error) error {
	publishing.Lock()
	file, info, err := d.Open(name)
	now, err := load(file, info, err)
	if err == nil && now != before {
		err = ErrChanged
	} else if err == nil {
		err = act(info)
	}
	publishing.Unlock()
	if err != nil {
		return err
	}
	if err := d.sync(); err != nil {
		return fmt.Errorf("the change is in place but may not survive a power loss (%s)", fspath.Cause(err).Error())
	}
	return nil
}

// Remove removes a file if it still is as it was.
func Remove(workspace, path string, before File) error {
	dir, err := OpenDir(workspace, filepath.Dir(path), false)
	if err != nil {
		return err
	}
	defer dir.Close()
	name := filepath.Base(path)
	return dir.ifUnchanged(name, before, func(fs.FileInfo) error { return unix.Unlinkat(dir.fd(), name, 0) })
}

// Replace gives a file new content if it still is as it was, and keeps all else that belongs to it.
func Replace(ctx context.Context, workspace, path string, before File, content string) error {
	mode := fs.FileMode(0o666)
	if before.Exists {
		mode = 0o600
	}
	return replace(ctx, workspace, path, before, mode, content)
}

// Create makes a file with no more permissions than a mode has, if there still is none.
func Create(ctx context.Context, workspace, path string, mode fs.FileMode, content string) error {
	return replace(ctx, workspace, path, File{}, mode, content)
}

func replace(ctx context.Context, workspace, path string, before File, mode fs.FileMode, content string) error {
	dir, err := OpenDir(workspace, filepath.Dir(path), !before.Exists)
	if err != nil {
		return err
	}
	defer dir.Close()
	name, staged := filepath.Base(path), &stagedFile{dir: dir}
	if err := staged.create(uint32(mode.Perm())); err != nil {
		return err
	}
	defer staged.discard()
	_, err = staged.WriteString(content)
	alike := !before.Exists || before.Links == 1 && staged.imitate(name) == nil
	if err = cmp.Or(err, staged.Sync(), ctx.Err()); err != nil {
		return err
	}
	return dir.ifUnchanged(name, before, func(now fs.FileInfo) error {
		if before.Exists && before.Content == content {
			return nil // A new modification time would only set off rebuilds.
		}
		// A link cannot replace a file, so it takes a rename as well.
		if err := staged.link(); err != nil {
			return err
		}
		if alike {
			// A file that is a mount point, as in a container, cannot be renamed over.
			if err := unix.Renameat(dir.fd(), staged.name, dir.fd(), name); !errors.Is(err, unix.EBUSY) {
				return err
			}
		}
		return staged.overwrite(name, now, before.Content, content)
	})
}

// stagedFile is new content that is on disk but not yet under its name.
type stagedFile struct {
	*os.File
	dir Dir
	// name is its temporary name, or empty while it has none.
	name string
}

func (s *stagedFile) create(mode uint32) (err error) {
	// A file with no name leaves nothing behind if the daemon is killed.
	if fspath.Exists(descriptors) {
		s.File, _ = s.dir.open(".", os.O_WRONLY|fspath.Unnamed, mode)
	}
	if s.File == nil {
		s.name = temporaryName()
		s.File, err = s.dir.open(s.name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
	}
	return err
}

func temporaryName() string { return ".holdfast-" + rand.Text() + ".tmp" }

func (s *stagedFile) link() error {
	if s.name != "" {
		return nil
	}
	s.name = temporaryName()
	return unix.Linkat(unix.AT_FDCWD, fmt.Sprint(descriptors, s.Fd()), s.dir.fd(), s.name, unix.AT_SYMLINK_FOLLOW)
}

// imitate takes on all that belongs to a file. It fails if that cannot be done.
func (s *stagedFile) imitate(name string) error {
	old, info, err := s.dir.Open(name)
	if err != nil {
		return err
	}
	defer old.Close()
	// Some file systems refuse any change of owner, so it is not asked for in vain.
	var own unix.Stat_t
	if owner := info.Sys().(*syscall.Stat_t); unix.Fstat(int(s.Fd()), &own) != nil ||
		own.Uid != owner.Uid || own.Gid != owner.Gid {
		if err := s.Chown(int(owner.Uid), int(owner.Gid)); err != nil {
			return err
		}
	}
	if err := copyAttributes(old, s.File); err != nil {
		return err
	}
	return s.Chmod(info.Mode())
}

// overwrite puts the content into the old file itself. That is not atomic, so the
// staged file's name is made durable first: a crash then leaves a whole copy.
func (s *stagedFile) overwrite(name string, compared fs.FileInfo, old, content string) error {
	file, err := s.dir.open(name, os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	defer file.Close()
	if info, err := file.Stat(); err != nil || !os.SameFile(info, compared) {
		return errSwapped
	}
	if err := s.dir.sync(); err != nil {
		return err
	}
	fill := func(content string) error {
		if _, err := file.WriteAt([]byte(content), 0); err != nil {
			return err
		}
		return cmp.Or(file.Truncate(int64(len(content))), file.Sync())
	}
	if err = fill(content); err != nil && fill(old) != nil {
		err = fmt.Errorf("it is damaged (%s), and %s beside it has the whole new content",
			fspath.Cause(err).Error(), s.name)
		s.name = ""
	}
	return err
}

// discard closes the file, and removes its temporary name if it still has one.
func (s *stagedFile) discard() {
	s.Close()
	if s.name != "" {
		_ = unix.Unlinkat(s.dir.fd(), s.name, 0) // At worst a copy stays behind.
	}
}

// ofOneInode are the attributes that the system works out for a file's content or origin.
var ofOneInode = []string{"security.ima", "security.evm", "security.capability", "com.apple.provenance"}

// copyAttributes makes one file's extended attributes, which on Linux include
// its ACL, those of another.
func copyAttributes(from, to *os.File) error {
	want, err := attributes(from)
	if err != nil {
		return err
	}
	have, err := attributes(to)
	if err != nil {
		return err
	}
	// A new file inherits its directory's default ACL, which the old one may not have had.
	for name := range have {
		if _, ok := want[name]; !ok {
			err = errors.Join(err, unix.Fremovexattr(int(to.Fd()), name))
		}
	}
	// Backwards, "user." comes before the ACL, which may take away the right to set it.
	for _, name := range slices.Backward(slices.Sorted(maps.Keys(want))) {
		if value, ok := have[name]; !ok || value != want[name] {
			err = errors.Join(err, unix.Fsetxattr(int(to.Fd()), name, []byte(want[name]), 0))
		}
	}
	return err
}

func attributes(file *os.File) (map[string]string, error) {
	// Linux has none that is larger. Elsewhere such a one is an error, which leaves the old file in place.
	fd, buffer, values := int(file.Fd()), make([]byte, 64<<10), map[string]string{}
	size, err := unix.Flistxattr(fd, buffer)
	if errors.Is(err, errors.ErrUnsupported) {
		return nil, nil
	}
	for name := range strings.SplitSeq(string(buffer[:max(size, 0)]), "\x00") {
		if err == nil && name != "" && !slices.Contains(ofOneInode, name) {
			size, err = unix.Fgetxattr(fd, name, buffer)
			values[name] = string(buffer[:max(size, 0)])
		}
	}
	return values, err
}
