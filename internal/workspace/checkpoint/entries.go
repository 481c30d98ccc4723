package checkpoint

import (
	"encoding/binary"
	"hash/crc32"
	"io/fs"
	"slices"
	"strings"
)

// A listing's entries are in the pack, so that a baseline's memory grows with its directories and not with its files.

// entries are in order of name.
type entries []entry

func (all entries) find(name string) entry {
	i, found := slices.BinarySearchFunc(all, name, func(e entry, name string) int {
		return strings.Compare(e.Name, name)
	})
	if !found {
		return entry{}
	}
	return all[i]
}

// shelf says where a listing's entries are. The zero value has none.
type shelf struct {
	At, Length int64
	Sum        uint32
	// Count is their number, and Live the bytes of the pack that they and their copies take.
	Count int32
	Live  int64
	// Unsaved has them if the disk was full.
	Unsaved string
}

// The flags of an encoded entry.
const (
	isLinked = 1 << iota
	isRacy
	isFixture
)

func (all entries) encode() []byte {
	const usualBytes = 128
	data := make([]byte, 0, usualBytes*len(all))
	for _, e := range all {
		var flags int64
		for i, set := range [...]bool{e.Stamp.Linked, e.Racy, e.Fixture} {
			if set {
				flags |= 1 << i
			}
		}
		for _, n := range [...]int64{
			flags, int64(e.Hold), int64(e.Stamp.Mode), e.Stamp.Size, e.Stamp.Mtime, e.Stamp.Ctime, int64(e.Stamp.Inode),
			e.At, int64(e.Length), int64(len(e.Name)), int64(len(e.Digest)), int64(len(e.Object)),
		} {
			data = binary.AppendVarint(data, n)
		}
		data = append(append(append(data, e.Name...), e.Digest...), e.Object...)
	}
	return data
}

// decodeEntries stops at the first that is not whole.
func decodeEntries(data []byte) (all entries) {
	for text := string(data); len(data) > 0; {
		var n [12]int64
		for i := range n {
			value, size := binary.Varint(data)
			if size <= 0 {
				return all
			}
			n[i], data = value, data[size:]
		}
		var texts [3]string
		for i, size := range n[len(n)-len(texts):] {
			if size < 0 || size > int64(len(data)) {
				return all
			}
			texts[i], data = text[len(text)-len(data):][:size], data[size:]
		}
		all = append(all, entry{
			Name: texts[0], Digest: texts[1], Object: texts[2], Hold: hold(n[1]), At: n[7], Length: int32(n[8]),
			Racy: n[0]&isRacy != 0, Fixture: n[0]&isFixture != 0,
			Stamp: stamp{
				Linked: n[0]&isLinked != 0, Mode: fs.FileMode(n[2]), Size: n[3], Mtime: n[4], Ctime: n[5],
				Inode: uint64(n[6]),
			},
		})
	}
	return all
}

// shelve encodes entries for the place in a pack at which they are about to be written.
func (all entries) shelve(at int64) (shelf, []byte) {
	data := all.encode()
	s := shelf{At: at, Length: int64(len(data)), Sum: crc32.ChecksumIEEE(data), Count: int32(len(all))}
	s.Live = s.Length
	for _, e := range all {
		s.Live += int64(e.Length)
	}
	return s, data
}

// shelved returns what is on a shelf, unless that is damaged.
func (b *baseline) shelved(s shelf) (data []byte, ok bool) {
	if s.Unsaved != "" || s.Length == 0 {
		return []byte(s.Unsaved), true
	}
	data = make([]byte, s.Length)
	_, err := b.pack.ReadAt(data, s.At)
	return data, err == nil && crc32.ChecksumIEEE(data) == s.Sum
}

// entriesOf reports whether they could be read. A nil listing has none.
func (b *baseline) entriesOf(l *listing) (entries, bool) {
	if l == nil {
		return nil, true
	}
	data, ok := b.shelved(l.Shelf)
	if !ok {
		return nil, false
	}
	return decodeEntries(data), true
}
