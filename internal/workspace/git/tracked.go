package git

import (
	"hash/maphash"
	"slices"
	"strings"
)

// tracked answers [Index.Tracks] from the hashes of an index's names and directories. A search holds it for as long
// as it runs, and it is a tenth of the index's size.
type tracked []uint64

var seed = maphash.MakeSeed()

func (x *Index) tracked() tracked {
	hashes, last := make(tracked, 0, len(x.names)+len(x.names)/8), ""
	for _, name := range x.names {
		hashes = append(hashes, maphash.String(seed, name))
		// The names are in order, so the last one has brought in the directories that it shares.
		for end := strings.LastIndexByte(name, '/'); end >= 0 && !strings.HasPrefix(last, name[:end+1]); {
			hashes = append(hashes, maphash.String(seed, name[:end+1]))
			end = strings.LastIndexByte(name[:end], '/')
		}
		last = name
	}
	slices.Sort(hashes)
	return hashes
}

func (t tracked) has(name string, isDir bool) bool {
	_, found := slices.BinarySearch(t, maphash.String(seed, name))
	return found || isDir && t.has(name+"/", false)
}
