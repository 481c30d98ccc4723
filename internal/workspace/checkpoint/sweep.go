package checkpoint

import (
	"context"
	"maps"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/holdfast-runtime/holdfast/internal/base/lists"
	"github.com/holdfast-runtime/holdfast/thread"
)

const (
	// SweepEvery is how often [Keeper.Sweep] is due.
	SweepEvery = 3 * time.Second
	// An unused baseline leaves the memory, and later the disk.
	keepLoaded, keepBaseline = 10 * time.Minute, 24 * time.Hour
	// Beyond so many, the least recently used go at once. There may be busyShare times as many that were used within
	// busyFor, since a turn would only make its own again.
	maxLoaded, maxBaselines = 6, 12
	busyShare, busyFor      = 8, 5 * time.Minute
	// maxUsers bounds what each sweep asks the store. Past it, a baseline is cleared as after a deletion.
	maxUsers   = 256
	keepCopies = 30 * 24 * time.Hour
)

func (k *Keeper) all() []*baseline {
	k.mu.Lock()
	defer k.mu.Unlock()
	return slices.Collect(maps.Values(k.baselines))
}

// Sweep closes the spans that a crash or a stop has left, and removes what is old or a deleted thread's.
func (k *Keeper) Sweep(ctx context.Context) error {
	k.open()
	all, copies := k.all(), k.listCopies()
	k.mu.Lock()
	users := lists.Flat(all, func(b *baseline) []thread.ID { return b.Users })
	k.mu.Unlock()
	if users = slices.AppendSeq(users, maps.Keys(copies)); len(users)+len(all) == 0 {
		return nil
	}
	deleted, err := k.ledger.Deleted(ctx, users)
	for id, dir := range copies {
		if info, missing := os.Stat(dir); slices.Contains(deleted, id) ||
			missing == nil && time.Since(info.ModTime()) > keepCopies {
			_ = os.RemoveAll(dir) // The next sweep tries again.
		}
	}
	used := map[*baseline]time.Time{}
	for _, b := range all {
		b.mu.Lock()
		b.tidy(deleted)
		used[b] = b.used
		b.mu.Unlock()
	}
	slices.SortFunc(all, func(a, b *baseline) int { return used[b].Compare(used[a]) })
	for rank, b := range all {
		b.mu.Lock()
		b.expire(rank)
		b.mu.Unlock()
	}
	return err
}

func (k *Keeper) listCopies() map[thread.ID]string {
	dirs := map[thread.ID]string{}
	entries, _ := os.ReadDir(k.copies())
	for _, entry := range entries {
		if id, err := url.PathUnescape(entry.Name()); err == nil {
			dirs[thread.ID(id)] = filepath.Join(k.copies(), entry.Name())
		}
	}
	return dirs
}

func (b *baseline) tidy(deleted []thread.ID) {
	if b.removed {
		return
	}
	isDeleted := func(id thread.ID) bool { return slices.Contains(deleted, id) }
	working := lists.Map(b.spans(), func(s *span) thread.ID { return s.Root })
	b.keeper.mu.Lock()
	tainted := len(b.Users) > len(working)+maxUsers || slices.ContainsFunc(b.Users, isDeleted)
	if tainted {
		b.Users, b.Tainted = slices.DeleteFunc(working, isDeleted), true
		b.saveState()
	}
	b.keeper.mu.Unlock()
	if tainted || len(b.idle()) > 0 {
		b.settle(written{})
	}
	if tainted && len(b.spans()) > 0 {
		// Those who still need it keep only what the workspace has now. It goes when they are done.
		_ = b.rewrite(b.logged())
	}
	b.beat()
}

// beat tells a successor until when the open spans' commands can have run.
func (b *baseline) beat() {
	if spans := b.spans(); len(spans) == 0 && b.marked {
		b.marked = os.Remove(b.path(openFile)) != nil
	} else if b.marked && !slices.ContainsFunc(spans, func(s *span) bool { return !s.inherited.IsZero() }) {
		_ = os.Chtimes(b.path(openFile), time.Time{}, time.Now())
	}
}

// expire takes the number of baselines that have been used since this one.
func (b *baseline) expire(rank int) {
	if b.removed || len(b.spans()) > 0 {
		return
	}
	unused := time.Since(b.used)
	if unused < busyFor {
		rank /= busyShare
	}
	if b.Tainted || unused > keepBaseline || rank >= maxBaselines {
		b.remove()
	} else if unused > keepLoaded || rank >= maxLoaded {
		b.unload()
	}
}

func (b *baseline) remove() {
	b.unload()
	_ = os.Remove(b.path(logFile))
	_ = os.RemoveAll(b.dir) // Without its log, the next daemon removes what is left.
	b.keeper.mu.Lock()
	defer b.keeper.mu.Unlock()
	b.removed = true
	delete(b.keeper.baselines, b.Workspace)
}
