package checkpoint

import (
	"cmp"
	"fmt"
	"io/fs"
	"slices"
	"strings"

	"github.com/holdfast-runtime/holdfast/internal/decide"
)

const (
	// What one scan adds to the store for a turn is bounded. Of that, maxShownBytes may be for diffs alone.
	maxChanges     = 100_000
	maxStoredBytes = 256 << 20
	maxShownBytes  = 8 << 20
	// A transaction has at most this much.
	batchChanges, batchBytes = 500, 2 << 20
)

// save stores some changes as a span's.
func (b *baseline) save(s *span, changes []change) error {
	if len(changes) > maxChanges {
		// What was there before matters most.
		changes = slices.Clone(changes)
		slices.SortStableFunc(changes, func(a, b change) int {
			return cmp.Compare(min(b.before.Hold, 1), min(a.before.Hold, 1))
		})
		changes, s.gap = changes[:maxChanges], fmt.Sprintf("a call changed more than %d files", maxChanges)
	}
	var batch []decide.FileChange
	var total, shown, size int
	for i, c := range changes {
		r := b.reversalOf(c, s.secrets, total, shown)
		if c.before.Hold == directory || c.after.Hold == directory || strings.HasSuffix(c.path, "/.git") {
			c.path += "/"
		}
		data := r.encode()
		batch = append(batch, decide.FileChange{Turn: s.Seq, Path: c.path, Reversal: data})
		total, shown, size = total+len(data), shown+len(r.Text)+len(r.Hunks), size+len(data)
		if len(batch) == batchChanges || size >= batchBytes || i == len(changes)-1 {
			if err := b.keeper.ledger.Save(s.Root, batch); err != nil {
				return err
			}
			batch, size = nil, 0
		}
	}
	return nil
}

// reversalOf takes the bytes that the scan has stored so far, and those of them that are only for diffs.
func (b *baseline) reversalOf(c change, secrets Secrets, stored, shown int) reversal {
	if c.before.Hold == repository || c.after.Hold == repository {
		return reversal{Lost: "it was made or removed, and git's own files are not recorded"}
	}
	lost := func(why string) reversal {
		return reversal{Before: c.before.version(), After: c.after.version(), Lost: why}
	}
	isDir := c.before.Hold == directory || c.after.Hold == directory
	secret := !isDir && secrets.File(c.path)
	if secret && (c.before.Hold != absent && !c.before.Fixture || c.after.Hold != absent && !c.after.Fixture) {
		return lost(whySecret)
	} else if stored > maxStoredBytes && c.before.Digest != "" {
		return lost(fmt.Sprintf("its call changed more than %d MiB", maxStoredBytes>>20))
	}
	before, first := b.file(c.before)
	after, second := b.file(c.after)
	if err := cmp.Or(first, second); err != nil {
		return lost(err.Error())
	} else if c.before.Hold == borrowed && secrets.Holds(before.Content) ||
		c.after.Hold == borrowed && secrets.Holds(after.Content) {
		return lost(whyHoldsKey)
	}
	r := between(before, after, secrets.Redactor)
	r.Linked = c.after.Stamp.Linked && c.after.Stamp.Inode != c.before.Stamp.Inode
	switch r.Modes = &[2]fs.FileMode{before.Mode, after.Mode}; {
	case isDir:
	case secret:
		r.Hidden = whySecret
	case shown > maxShownBytes:
		r.Hidden = "its call changed too much to show it all"
	default:
		r.show(before, after, secrets.Redactor)
	}
	return r
}

// version stands for the digest of what was not read.
func (e entry) version() string {
	if e.Hold == absent || e.Digest != "" {
		return e.Digest
	}
	return fmt.Sprint(e.Stamp.Inode, e.Stamp.Mtime, e.Stamp.Size, uint32(e.Stamp.Mode))
}
