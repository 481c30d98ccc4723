package checkpoint

import (
	"errors"
	"io"
	"io/fs"
	"slices"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/holdfast-runtime/holdfast/internal/workspace/disk"
	"github.com/holdfast-runtime/holdfast/internal/workspace/fspath"
	"github.com/holdfast-runtime/holdfast/internal/workspace/sandbox"
)

// content is a file's bytes, or a symlink's.
type content struct {
	bytes  []byte
	digest string
	// object is empty unless one of git's packs lists it.
	object string
}

var contents = sync.Pool{New: func() any { return new(content) }}

// read takes a copy of a file or symlink, if it may.
func (s *scan) read(dir disk.Dir, path string, now, old entry) entry {
	secret := s.secrets.File(path)
	switch {
	case secret && !sandbox.NamesFixture(fspath.Relative(s.Workspace, path)):
		now.Hold = secretFile
	case now.Stamp.Size > disk.MaxFileBytes:
		now.Hold = tooLarge
	case s.live+s.stored >= maxPackBytes && old.Digest == "":
		now.Hold = noRoom
	default:
		now = s.take(dir, now, old, secret)
	}
	now.Racy = now.Digest != "" && now.Stamp.racy(s.began)
	return now
}

func (s *scan) take(dir disk.Dir, now, old entry, secret bool) entry {
	c, packs := contents.Get().(*content), s.lender.packs(s)
	defer contents.Put(c)
	var err error
	s.meanwhile(func() {
		err = c.read(dir, now)
		c.digest, c.object = digestOfBytes(c.bytes), packs.find(c.bytes)
	})
	switch {
	case err != nil:
		now.Hold = unreadable
	case c.digest == old.Digest:
		old.Stamp = now.Stamp
		return old
	case secret && !s.view(dir.Name()).Holds(string(c.bytes)):
		now.Hold = secretFile
	default:
		now = s.keep(now, c)
		now.Fixture = secret && now.Hold != holdsKey
	}
	return now
}

// keep borrows or copies some content. What is borrowed adds no copy of a key, so it is searched for one only when it
// has changed.
func (s *scan) keep(e entry, c *content) entry {
	switch {
	case s.lender.lends(s.baseline, c):
		e.Hold, e.Digest, e.Object = borrowed, c.digest, c.object
	case s.secrets.Holds(string(c.bytes)):
		e.Hold = holdsKey
	default:
		e = s.store(e, c.bytes, c.digest)
	}
	return e
}

func (c *content) read(dir disk.Dir, e entry) error {
	if c.bytes = c.bytes[:0]; e.Stamp.Mode.Type() == fs.ModeSymlink {
		c.bytes = slices.Grow(c.bytes, unix.PathMax)
		n, err := unix.Readlinkat(int(dir.Fd()), e.Name, c.bytes[:unix.PathMax])
		c.bytes = c.bytes[:max(n, 0)]
		return err
	}
	file, err := dir.OpenListed(e.Name)
	if err != nil {
		return err
	}
	defer file.Close()
	// If it is being written, its stamp will not be the same next time.
	size := int(min(file.Size, disk.MaxFileBytes))
	c.bytes = slices.Grow(c.bytes, size)
	n, err := io.ReadFull(&file, c.bytes[:size])
	if c.bytes = c.bytes[:n]; errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, io.EOF) {
		return nil
	}
	return err
}
