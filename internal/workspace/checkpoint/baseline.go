package checkpoint

import (
	"bytes"
	"cmp"
	"crypto/rand"
	"encoding/binary"
	"encoding/gob"
	"errors"
	"hash/crc32"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/holdfast-runtime/holdfast/internal/workspace/disk"
	"github.com/holdfast-runtime/holdfast/thread"
)

const (
	// maxPackBytes bounds the copies of one workspace, and minFreeBytes is what they leave of the disk.
	maxPackBytes = 1 << 30
	minFreeBytes = 256 << 20
	// The pack and the log may hold this much beyond twice what they need.
	slackBytes, logSlackBytes = 16 << 20, 1 << 20
)

// The files of a baseline, beside its pack.
const (
	stateFile = "state"
	logFile   = "log"
	// openFile says that the log may have open spans. Its time is when their daemon was last seen.
	openFile = "open"
)

// state is what is known of a baseline without loading it. The keeper's lock guards what changes.
type state struct {
	Workspace, Home string
	// Users are the root threads whose text it may hold. Tainted says that it is to go once no span needs it.
	Users   []thread.ID
	Tainted bool
}

// baseline is a workspace as it was last seen: the listings in a log, and their entries and content in a pack.
// Both only grow until they are rewritten. Neither is synced: a log is good up to its first bad record,
// entries are checked against their sum, and a copy against its digest.
type baseline struct {
	keeper *Keeper
	dir    string
	state

	mu sync.Mutex
	// listings is nil unless it is loaded.
	listings map[string]*listing
	entries  int
	// blind has the directories that are not looked into, and told is the last turn that was told of them.
	blind map[string]string
	told  target
	used  time.Time
	// log is nil if a write to it has failed.
	log, pack *os.File
	// live counts the bytes of the pack that are in use, and firstLog those of the log's first record.
	live, packBytes, logBytes, firstLog int64
	// starved says that the disk was full, marked that there is an openFile, and removed that it is no more.
	starved, marked, removed bool
	watch                    *watch
	lender                   lender
}

// record is one step of the log.
type record struct {
	// Pack is set in the first.
	Pack        string
	Directories map[string]*listing
	Gone        []string
	Opened      []Span
	Closed      []thread.ItemID
}

func (b *baseline) path(name string) string { return filepath.Join(b.dir, name) }

// load reads the log, or begins one. It returns the spans that were left open.
func (b *baseline) load() (open []Span) {
	b.listings, b.blind, b.entries, b.live = map[string]*listing{}, map[string]string{}, 0, 0
	b.packBytes, b.logBytes, b.firstLog = 0, 0, 0
	data, _ := os.ReadFile(b.path(logFile))
	for r, size := decodeRecord(data); size > 0; r, size = decodeRecord(data[b.logBytes:]) {
		if b.logBytes == 0 {
			b.firstLog = size
			b.pack, _ = os.OpenFile(b.path(filepath.Base(r.Pack)), os.O_RDWR, 0)
		}
		if !b.hasEntries(r) {
			break
		}
		b.apply(r)
		b.logBytes += size
		open = slices.DeleteFunc(append(open, r.Opened...), func(s Span) bool {
			return slices.Contains(r.Closed, s.ID)
		})
	}
	if info, err := b.pack.Stat(); err == nil && b.logBytes > 0 && os.Truncate(b.path(logFile), b.logBytes) == nil {
		b.packBytes = info.Size()
		b.log, _ = os.OpenFile(b.path(logFile), os.O_WRONLY|os.O_APPEND, 0)
	}
	return open
}

// hasEntries reports whether the pack has all that a record refers to, which a loss of power may have cut off.
func (b *baseline) hasEntries(r record) bool {
	for _, l := range r.Directories {
		if _, ok := b.shelved(l.Shelf); !ok {
			return false
		}
	}
	return true
}

func (b *baseline) unload() {
	b.watch.close()
	b.log.Close()
	b.pack.Close()
	b.listings, b.blind, b.watch, b.log, b.pack = nil, nil, nil, nil, nil
}

const headerBytes = 8

func encodeRecord(r record) []byte {
	data := bytes.NewBuffer(make([]byte, headerBytes))
	_ = gob.NewEncoder(data).Encode(r) // It always encodes.
	framed := data.Bytes()
	binary.BigEndian.PutUint32(framed, uint32(len(framed)-headerBytes))
	binary.BigEndian.PutUint32(framed[4:], crc32.ChecksumIEEE(framed[headerBytes:]))
	return framed
}

// decodeRecord returns a size of zero unless the data starts with a whole record.
func decodeRecord(data []byte) (r record, size int64) {
	if len(data) < headerBytes {
		return r, 0
	}
	size = headerBytes + int64(binary.BigEndian.Uint32(data))
	if size > int64(len(data)) || crc32.ChecksumIEEE(data[headerBytes:size]) != binary.BigEndian.Uint32(data[4:]) ||
		gob.NewDecoder(bytes.NewReader(data[headerBytes:size])).Decode(&r) != nil {
		return record{}, 0
	}
	return r, size
}

func (b *baseline) apply(r record) {
	count := func(l *listing, sign int) {
		if l != nil {
			b.entries += sign * int(l.Shelf.Count)
			b.live += int64(sign) * l.Shelf.Live
		}
	}
	for _, path := range r.Gone {
		count(b.listings[path], -1)
		delete(b.listings, path)
		delete(b.blind, path)
	}
	for path, l := range r.Directories {
		count(b.listings[path], -1)
		count(l, 1)
		if b.listings[path], b.blind[path] = l, l.Blind; l.Blind == "" {
			delete(b.blind, path)
		}
	}
}

// commit applies a record and logs it. A log that lacks one must not be read again.
func (b *baseline) commit(r record) {
	if b.apply(r); b.log == nil || len(r.Directories)+len(r.Gone)+len(r.Opened)+len(r.Closed) == 0 {
		return
	}
	n, err := b.log.Write(encodeRecord(r))
	if b.logBytes += int64(n); err != nil {
		b.log.Close()
		b.log, b.starved = nil, true
		_ = os.Remove(b.path(logFile))
	}
}

// record is what a scan has found.
func (s *scan) record() (r record) {
	r.Directories = maps.Clone(s.fresh)
	for path, l := range s.fresh {
		if l == nil {
			r.Gone = append(r.Gone, path)
			delete(r.Directories, path)
		}
	}
	return r
}

func (b *baseline) wasteful() bool {
	return b.packBytes > 2*b.live+slackBytes || b.logBytes > 2*max(b.firstLog, int64(len(b.listings))*256)+logSlackBytes
}

// rewrite makes a pack and a log that have only what is needed now. If that fails, the old ones stay.
func (b *baseline) rewrite(open []Span) (err error) {
	first := record{Pack: "pack-" + rand.Text(), Directories: make(map[string]*listing, len(b.listings)), Opened: open}
	pack, err := os.OpenFile(b.path(first.Pack), os.O_RDWR|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	var size int64
	write := func(data []byte) {
		if size += int64(len(data)); err == nil {
			_, err = pack.Write(data)
		}
	}
	for path, l := range b.listings {
		all, ok := b.entriesOf(l)
		if !ok {
			err = errors.New(whyDamaged)
		}
		for i, e := range all {
			if e.Length > 0 {
				content := make([]byte, e.Length)
				_, _ = b.pack.ReadAt(content, e.At) // What cannot be read fails its digest later.
				all[i].At = size
				write(content)
			}
		}
		moved, data := *l, []byte(nil)
		moved.Shelf, data = all.shelve(size)
		first.Directories[path] = &moved
		write(data)
	}
	data := encodeRecord(first)
	if err = cmp.Or(err, writeFile(b.path(logFile), data)); err != nil {
		return errors.Join(err, pack.Close(), os.Remove(pack.Name()))
	}
	b.log.Close()
	b.pack.Close()
	b.listings, b.pack, b.packBytes = first.Directories, pack, size
	b.logBytes, b.firstLog = int64(len(data)), int64(len(data))
	b.log, err = os.OpenFile(b.path(logFile), os.O_WRONLY|os.O_APPEND, 0)
	others, _ := os.ReadDir(b.dir)
	for _, other := range others {
		if name := other.Name(); strings.HasPrefix(name, "pack-") && name != first.Pack {
			_ = os.Remove(b.path(name))
		}
	}
	return err
}

func writeFile(path string, data []byte) error {
	if err := os.WriteFile(path+".new", data, 0o600); err != nil {
		return errors.Join(err, os.Remove(path+".new"))
	}
	return os.Rename(path+".new", path)
}

func (b *baseline) hasRoom() bool {
	var stat unix.Statfs_t
	return unix.Statfs(b.dir, &stat) == nil && stat.Bavail*uint64(stat.Bsize) > minFreeBytes
}

// append adds to the pack, if there is room, and returns where.
func (s *scan) append(data []byte) (at int64, ok bool) {
	const checkEvery = 1 << 20
	at = s.packBytes
	end := at + int64(len(data))
	if !s.starved && end/checkEvery != at/checkEvery {
		s.starved = !s.hasRoom()
	}
	if !s.starved {
		_, err := s.pack.WriteAt(data, at)
		s.starved = err != nil
	}
	if s.starved {
		return 0, false
	}
	s.packBytes, s.stored = end, s.stored+int64(len(data))
	return at, true
}

// store puts a file's content in the pack.
func (s *scan) store(e entry, content []byte, digest string) entry {
	if at, ok := s.append(content); ok {
		e.Hold, e.Digest, e.At, e.Length = copied, digest, at, int32(len(content))
	} else {
		e.Hold = noRoom
	}
	return e
}

// shelve puts a listing's entries in the pack, or else keeps them in memory.
func (s *scan) shelve(all entries) shelf {
	place, data := all.shelve(s.packBytes)
	if _, ok := s.append(data); !ok {
		place.Unsaved = string(data)
	}
	return place
}

// file returns what an entry was. It fails if the baseline has no good copy.
func (b *baseline) file(e entry) (disk.File, error) {
	file := disk.File{Exists: e.Hold != absent, Mode: e.Stamp.Mode}
	if why, lacking := whyNotHeld[e.Hold]; lacking {
		return file, errors.New(why)
	} else if e.Digest == "" {
		return file, nil
	}
	content := make([]byte, e.Length)
	_, _ = b.pack.ReadAt(content, e.At) // The digest tells.
	if file.Content = string(content); e.Hold == borrowed {
		file.Content = b.lender.read(b, e.Object)
	}
	if Digest(file.Content) != e.Digest {
		return file, errors.New("the copy of it is damaged")
	}
	return file, nil
}
