package git

import (
	"crypto/sha1"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"slices"
	"strings"

	"github.com/holdfast-runtime/holdfast/internal/workspace/fspath"
)

// maxIndexBytes bounds an index, and the names in it: some 500,000.
const maxIndexBytes = 64 << 20

// Index is what a repository tracks.
type Index struct {
	// Partial says that some of it could not be understood.
	Partial bool
	names   []string
	// files are its own, and the shared one if it is split.
	files []string
}

// ReadIndex returns an empty index for a repository that has none.
func ReadIndex(gitDir string) *Index {
	const maxEntries = 256
	index := &Index{}
	index.add(gitDir + "/index")
	for _, entry := range fspath.ReadDir(gitDir, maxEntries) {
		suffix, shared := strings.CutPrefix(entry.Name(), "sharedindex.")
		// A split index names the one that has the rest.
		id, _ := hex.DecodeString(suffix)
		if shared && len(id) >= sha1.Size && len(index.files) == 1 && strings.Contains(index.files[0], string(id)) {
			index.add(gitDir + "/" + entry.Name())
			slices.Sort(index.names)
		}
	}
	return index
}

func (x *Index) add(path string) {
	content, ok := fspath.ReadFile(path, maxIndexBytes)
	if !ok {
		x.Partial = fspath.Exists(path)
		return
	}
	// The index does not say which hash it uses, and only the right size fits its entries.
	names, ok := parseIndex(content, sha1.Size)
	if !ok {
		names, ok = parseIndex(content, sha256.Size)
	}
	x.Partial, x.names, x.files = x.Partial || !ok, append(names, x.names...), append(x.files, content)
}

// Tracks reports whether it has a file, or for a directory any file in it.
func (x *Index) Tracks(name string, isDir bool) bool {
	if _, found := slices.BinarySearch(x.names, name); found || !isDir {
		return found
	}
	next, _ := slices.BinarySearch(x.names, name+"/")
	return next < len(x.names) && strings.HasPrefix(x.names[next], name+"/")
}

// Holds reports whether it has a file with this content. Every version of the format stores
// object ids as plain bytes, and only someone who knows the content can put its id there.
func (x *Index) Holds(content string) bool {
	blob := fmt.Appendf(nil, "blob %d\x00%s", len(content), content)
	short, long := sha1.Sum(blob), sha256.Sum256(blob)
	return slices.ContainsFunc(x.files, func(file string) bool {
		return strings.Contains(file, string(short[:])) || strings.Contains(file, string(long[:]))
	})
}

func parseIndex(content string, hashBytes int) (names []string, ok bool) {
	const headerBytes, statBytes, extendedFlag, nameLength = 12, 40, 0x4000, 0xfff
	if len(content) < headerBytes || !strings.HasPrefix(content, "DIRC") {
		return nil, false
	}
	rest, name, total := content[headerBytes:], "", 0
	count := int(binary.BigEndian.Uint32([]byte(content[8:headerBytes])))
	names = make([]string, 0, min(count, len(rest)/statBytes))
	for range count {
		start, kept := statBytes+hashBytes+2, 0
		if len(rest) < start+hashBytes { // A checksum follows the last entry.
			return nil, false
		}
		flags := int(rest[start-2])<<8 | int(rest[start-1])
		if flags&extendedFlag != 0 {
			start += 2
		}
		// Version 4 shares the start of the previous name, and has no padding.
		compact := content[7] == 4
		if compact {
			dropped, size := varint(rest[start:])
			kept, start = len(name)-dropped, start+size
		}
		own, _, ended := strings.Cut(rest[start:], "\x00")
		if total += kept + len(own); !ended || kept < 0 || total > maxIndexBytes ||
			min(kept+len(own), nameLength) != flags&nameLength {
			return nil, false
		}
		end := start + len(own) + 1
		if !compact {
			end += -end & 7
		}
		name, rest = name[:kept]+own, rest[min(end, len(rest)):]
		names = append(names, name)
	}
	return names, true
}

// varint reads git's encoding of an offset, from at most three bytes.
func varint(data string) (value, size int) {
	for {
		b := data[size]
		if value, size = value+int(b&0x7f), size+1; b&0x80 == 0 || size == 3 {
			return value, size
		}
		value = (value + 1) << 7
	}
}
