package files

import (
	"crypto/rand"
	"errors"
	"io/fs"
	"os"
	"syscall"
)

// stagedFile is new content that is on disk but not yet under its name.
type stagedFile struct {
	dir  *os.Root
	file *os.File
	// name is its temporary name, or empty while it has none.
	name string
}

// stage writes content durably beside the file that it will replace, whose
// owner and mode it takes; like is nil for a new file.
func stage(dir *os.Root, content string, like fs.FileInfo) (*stagedFile, error) {
	mode := fs.FileMode(0o666)
	if like != nil {
		mode = 0o600
	}
	staged := &stagedFile{dir: dir}
	var err error
	// A file with no name leaves nothing behind if the daemon is killed.
	if staged.file, err = createUnnamed(dir, mode); err != nil {
		staged.name = temporaryName()
		if staged.file, err = dir.OpenFile(staged.name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode); err != nil {
			return nil, err
		}
	}
	if err := staged.fill(content, like); err != nil {
		staged.discard()
		return nil, err
	}
	return staged, nil
}

func temporaryName() string { return ".holdfast-" + rand.Text() + ".tmp" }

func (s *stagedFile) fill(content string, like fs.FileInfo) error {
	if _, err := s.file.WriteString(content); err != nil {
		return err
	}
	if like != nil {
		if stat, ok := like.Sys().(*syscall.Stat_t); ok && s.file.Chown(int(stat.Uid), int(stat.Gid)) != nil {
			_ = s.file.Chown(-1, int(stat.Gid)) // Only root can give a file away.
		}
		if err := s.file.Chmod(like.Mode()); err != nil {
			return err
		}
	}
	return s.file.Sync()
}

func (s *stagedFile) publish(name string) error {
	if s.name == "" {
		// A link cannot replace a file, so it takes a rename as well.
		s.name = temporaryName()
		if err := linkUnnamed(s.dir, s.file, s.name); err != nil {
			return err
		}
	}
	if err := s.dir.Rename(s.name, name); err != nil {
		return err
	}
	s.name = ""
	return nil
}

// discard closes the file, and removes it unless it was published.
func (s *stagedFile) discard() {
	s.file.Close()
	if s.name != "" {
		_ = s.dir.Remove(s.name) // The caller already has an error to report.
	}
}

func syncDir(dir *os.Root) error {
	file, err := dir.Open(".")
	if err != nil {
		return err
	}
	defer file.Close()
	// Some network and shared file systems cannot sync a directory.
	if err := file.Sync(); err != nil && !errors.Is(err, syscall.EINVAL) && !errors.Is(err, errors.ErrUnsupported) {
		return err
	}
	return nil
}
