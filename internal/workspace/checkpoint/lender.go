package checkpoint

import (
	"bufio"
	"bytes"
	"context"
	"crypto/sha1"
	"encoding/binary"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"sort"
	"strconv"
	"strings"
	"sync"

	"github.com/holdfast-runtime/holdfast/internal/workspace/disk"
	"github.com/holdfast-runtime/holdfast/internal/workspace/fspath"
	"github.com/holdfast-runtime/holdfast/internal/workspace/git"
)

const (
	// A baseline borrows once it has copied so much, or from the start if git's index has some thousand files.
	minBorrowingBytes, largeIndexBytes = 4 << 20, 128 << 10
	maxPacks                           = 64
	// An index of a pack has a header, a count for each first byte, and then the ids in order.
	indexHeader = "\xfftOc\x00\x00\x00\x02"
	idsAt       = int64(len(indexHeader) + 256*4)
)

// lender spares a baseline the copies of files that the workspace's repository has in a pack. The baseline has
// hard links to the packs in a git directory of its own, so they outlive the repository, and git reads them with
// none of its config. A file is known by the hash of its very bytes, so no filter or attribute has a say.
type lender struct {
	mu sync.Mutex
	// indexes are open, and git runs, only during a scan. proven says that git has given back a file.
	indexes        packIndexes
	opened, proven bool
	// large is nil until the repository's size is known.
	large   *bool
	ask     io.WriteCloser
	answers *bufio.Reader
	end     func()
}

type packIndex struct {
	*os.File
	counts [256]uint32
}

type packIndexes []*packIndex

// packs returns those that a scan may borrow from.
func (l *lender) packs(s *scan) packIndexes {
	if s.secrets.walled() || !l.worthwhile(s) {
		return nil
	} else if !l.opened {
		l.open(s.baseline)
	}
	return l.indexes
}

// find returns the id under which one of them lists some content, or "".
func (all packIndexes) find(content []byte) string {
	if len(content) <= sha1.Size || len(all) == 0 {
		return ""
	}
	var id [sha1.Size]byte
	hash := sha1.New()
	hash.Write(append(strconv.AppendInt([]byte("blob "), int64(len(content)), 10), 0))
	hash.Write(content)
	hash.Sum(id[:0])
	if !slices.ContainsFunc(all, func(index *packIndex) bool { return index.has(id) }) {
		return ""
	}
	return string(id[:])
}

// lends reports whether git will give back what a pack lists. If it fails at the first, the scan asks no more.
func (l *lender) lends(b *baseline, c *content) bool {
	if c.object == "" || len(l.indexes) == 0 {
		return false
	}
	if l.proven = l.proven || l.read(b, c.object) == string(c.bytes); !l.proven {
		l.rest()
		l.opened = true
	}
	return l.proven
}

func (l *lender) worthwhile(s *scan) bool {
	if l.large == nil {
		_, gitDir := git.Find(s.Workspace)
		index, err := os.Stat(gitDir + "/index")
		l.large = new(gitDir != "" && err == nil && index.Size() >= largeIndexBytes)
	}
	return *l.large || s.live+s.stored >= minBorrowingBytes
}

func (l *lender) open(b *baseline) {
	l.opened = true
	own := b.path("git/objects/pack")
	if !fspath.Exists(own) {
		link(b.Workspace, own)
	}
	for _, entry := range fspath.ReadDir(own, 2*maxPacks) {
		if !strings.HasSuffix(entry.Name(), ".idx") {
			continue
		}
		file, _, err := disk.Open(own, filepath.Join(own, entry.Name()))
		index, header := &packIndex{File: file}, make([]byte, len(indexHeader))
		if err == nil {
			_, err = io.ReadFull(file, header)
		}
		if err == nil && string(header) == indexHeader && binary.Read(file, binary.BigEndian, &index.counts) == nil {
			l.indexes = append(l.indexes, index)
		} else {
			file.Close()
		}
	}
}

// link does what it can: on another file system, nothing.
func link(workspace, own string) {
	_, gitDir := git.Find(workspace)
	_, common := git.Dirs(gitDir)
	top := filepath.Dir(filepath.Dir(own))
	if common == "" || os.MkdirAll(top+"/refs", 0o700) != nil ||
		os.WriteFile(top+"/HEAD", []byte("ref: refs/heads/none\n"), 0o600) != nil || os.MkdirAll(own, 0o700) != nil {
		return
	}
	objects, count := common+"/objects", 0
	for dir := range strings.SplitSeq(objects+"\n"+fspath.ReadText(objects+"/info/alternates"), "\n") {
		dir = fspath.Follow(objects, dir) + "/pack/"
		for _, entry := range fspath.ReadDir(dir, 16*maxPacks) {
			name, isPack := strings.CutSuffix(entry.Name(), ".pack")
			if isPack && entry.Type().IsRegular() && count < maxPacks &&
				os.Link(dir+name+".pack", own+"/"+name+".pack") == nil {
				_ = os.Link(dir+name+".idx", own+"/"+name+".idx")
				count++
			}
		}
	}
}

// has reads some ids at a time. They are spread evenly, so the first place that it looks at is nearly always right.
func (x *packIndex) has(id [sha1.Size]byte) bool {
	const window = 32
	low, high := int64(0), int64(x.counts[id[0]])
	if id[0] > 0 {
		low = int64(x.counts[id[0]-1])
	}
	var ids [window * sha1.Size]byte
	for middle := low + (high-low)*int64(binary.BigEndian.Uint16(id[1:]))>>16; low < high; middle = (low + high) / 2 {
		first := max(low, middle-window/2)
		count := int(min(window, high-first))
		if _, err := x.ReadAt(ids[:count*sha1.Size], idsAt+first*sha1.Size); err != nil {
			return false
		}
		at, found := sort.Find(count, func(i int) int { return bytes.Compare(id[:], ids[i*sha1.Size:][:sha1.Size]) })
		switch {
		case found || at > 0 && at < count:
			return found
		case at == 0:
			high = first
		default:
			low = first + int64(count)
		}
	}
	return false
}

// read returns an object's content, or "" if git does not give it.
func (l *lender) read(b *baseline, id string) string {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.end == nil && l.start(b) != nil {
		return ""
	}
	_, _ = fmt.Fprintf(l.ask, "%x\n", id) // If git has gone, there is no answer.
	header, _ := l.answers.ReadString('\n')
	var size int
	if _, err := fmt.Sscanf(header, "%s blob %d", &id, &size); err != nil || size < 0 || size > disk.MaxFileBytes {
		l.stop()
		return ""
	}
	content := make([]byte, size+len("\n"))
	_, _ = io.ReadFull(l.answers, content) // The digest tells.
	return string(content[:size])
}

func (l *lender) start(b *baseline) error {
	runner, err := b.keeper.Git(b.dir)
	if err != nil {
		return err
	}
	questions, ask, err := os.Pipe()
	if err != nil {
		return err
	}
	answers, out := io.Pipe()
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() {
		runner = runner.With("GIT_DIR="+b.path("git"), "GIT_CONFIG_GLOBAL=/dev/null", "GIT_CONFIG_NOSYSTEM=1")
		out.CloseWithError(runner.Pipe(ctx, questions, out, "cat-file", "--batch"))
		questions.Close()
	})
	l.ask, l.answers, l.end = ask, bufio.NewReader(answers), func() {
		ask.Close()
		answers.Close()
		cancel()
		running.Wait()
	}
	return nil
}

func (l *lender) stop() {
	if l.end != nil {
		l.end()
		l.end = nil
	}
}

// rest frees what a scan has used.
func (l *lender) rest() {
	l.stop()
	for _, index := range l.indexes {
		index.Close()
	}
	l.indexes, l.opened = nil, false
}
