package checkpoint

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/holdfast-runtime/holdfast/internal/base/lists"
	"github.com/holdfast-runtime/holdfast/internal/base/text"
	"github.com/holdfast-runtime/holdfast/internal/decide"
	"github.com/holdfast-runtime/holdfast/internal/workspace/git"
	"github.com/holdfast-runtime/holdfast/thread"
)

// Ledger is the store, as a [Keeper] needs it.
type Ledger interface {
	// Save adds to the record of a root thread's turns.
	Save(root thread.ID, changes []decide.FileChange) error
	// Open reports whether a span still has its mark, and returns the secrets of its turn.
	Open(Span) (text.Redactor, bool)
	// Deleted picks the threads that are no more.
	Deleted(context.Context, []thread.ID) ([]thread.ID, error)
}

// Config is what a [Keeper] works with.
type Config struct {
	// Dir is for its own files, and Skip lists the paths that are no part of any workspace.
	Dir  string
	Skip []string
	// Grace is how long commands outlive their daemon.
	Grace time.Duration
	// Busy reports whether a turn has a process or a job here.
	Busy func(thread.TurnID) bool
	// Exited returns when the last process of an earlier daemon's span ended, or the zero time if that is not known.
	Exited func(Span) time.Time
	// SecretFiles recognizes a workspace's, where no turn is there to say more.
	SecretFiles func(workspace string) func(path string) bool
	// Git runs git in a directory of the keeper's.
	Git func(dir string) (git.Runner, error)
}

// Keeper finds out what calls change. It is safe for concurrent use, once it has its ledger.
type Keeper struct {
	Config
	ledger  Ledger
	opening sync.Once

	// mu comes after a baseline's lock.
	mu        sync.Mutex
	baselines map[string]*baseline
	spans     []*span
}

// New reads nothing yet.
func New(cfg Config) *Keeper { return &Keeper{Config: cfg, baselines: map[string]*baseline{}} }

// RecordIn must come before any span.
func (k *Keeper) RecordIn(ledger Ledger) { k.ledger = ledger }

func (k *Keeper) copies() string { return filepath.Join(k.Dir, "undone") }

func (k *Keeper) dirOf(workspace string) string {
	return filepath.Join(k.Dir, "baselines", Digest(workspace))
}

// open takes up what earlier daemons left.
func (k *Keeper) open() {
	k.opening.Do(func() {
		parent := filepath.Dir(k.dirOf(""))
		entries, _ := os.ReadDir(parent)
		for _, entry := range entries {
			b := &baseline{keeper: k, dir: filepath.Join(parent, entry.Name())}
			info, err := os.Stat(b.path(logFile))
			if err != nil || b.loadState() != nil || k.dirOf(b.Workspace) != b.dir {
				_ = os.RemoveAll(b.dir)
				continue
			}
			b.used, k.baselines[b.Workspace] = info.ModTime(), b
			if seen, err := os.Stat(b.path(openFile)); err == nil {
				b.marked = true
				for _, s := range b.load() {
					k.spans = append(k.spans,
						&span{Span: s, baseline: b, inherited: seen.ModTime().Add(k.Grace + 3*SweepEvery)})
				}
			}
		}
	})
}

func (k *Keeper) spansWhere(match func(*span) bool) []*span {
	k.open()
	k.mu.Lock()
	defer k.mu.Unlock()
	return lists.Filter(k.spans, match)
}

func (k *Keeper) spansOf(turn thread.TurnID) []*span {
	return k.spansWhere(func(s *span) bool { return s.Turn == turn })
}

func (k *Keeper) list(s *span) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.spans = append(k.spans, s)
}

func (k *Keeper) unlist(s *span) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.spans = slices.DeleteFunc(k.spans, func(other *span) bool { return other == s })
}

// enlist notes that a thread's text may come into a baseline. It needs mu.
func (b *baseline) enlist(root thread.ID) {
	if !slices.Contains(b.Users, root) {
		b.Users = append(b.Users, root)
		// Replacing the file would make the file system flush it.
		file, err := os.OpenFile(b.path(stateFile), os.O_WRONLY|os.O_APPEND, 0)
		if err != nil || errors.Join(json.NewEncoder(file).Encode(root), file.Close()) != nil {
			b.saveState()
		}
	}
}

// loadState reads the state, and the users that follow it.
func (b *baseline) loadState() error {
	data, _ := os.ReadFile(b.path(stateFile))
	values := json.NewDecoder(bytes.NewReader(data))
	err := values.Decode(&b.state)
	for err == nil && values.More() {
		b.Users = append(b.Users, "")
		err = values.Decode(&b.Users[len(b.Users)-1])
	}
	return err
}

// saveState needs the keeper's lock. A baseline that has no state is removed by the next daemon.
func (b *baseline) saveState() {
	data, _ := json.Marshal(b.state) // It always encodes.
	if os.MkdirAll(b.dir, 0o700) != nil || writeFile(b.path(stateFile), data) != nil {
		_ = os.Remove(b.path(stateFile))
	}
}

// take returns a workspace's baseline, loaded and locked.
func (k *Keeper) take(s Span, home string) *baseline {
	for k.open(); ; {
		k.mu.Lock()
		b := k.baselines[s.Workspace]
		if b == nil {
			b = &baseline{keeper: k, dir: k.dirOf(s.Workspace), state: state{Workspace: s.Workspace, Home: home}}
			b.used, k.baselines[s.Workspace] = time.Now(), b
		}
		k.mu.Unlock()
		if b.mu.Lock(); !b.removed && b.starved && len(b.spans()) == 0 {
			b.remove() // There may be room now.
		}
		if !b.removed {
			k.mu.Lock()
			b.enlist(s.Root)
			if k.mu.Unlock(); b.listings == nil {
				b.load()
			}
			return b
		}
		b.mu.Unlock()
	}
}

// Begin opens a span whose mark is committed. In the home directory, dot files are no part of a workspace.
// If ctx ends, it leaves out what it has yet to look into.
func (k *Keeper) Begin(ctx context.Context, s Span, home string, secrets Secrets) {
	b := k.take(s, home)
	defer b.mu.Unlock()
	b.begin(ctx, &span{Span: s, baseline: b, secrets: secrets, attended: true})
}

// End stores what a turn's call has changed, and closes its span unless the turn still has processes. It calls
// commit once, to store the rest of the record with the call's result, and returns its error.
func (k *Keeper) End(turn thread.TurnID, commit func(rest []decide.FileChange) error) error {
	var rest []decide.FileChange
	var closed []*span
	k.withSpans(turn, func(b *baseline, spans func() []*span) {
		busy := k.Busy(turn)
		b.update(context.Background(), written{})
		for i, s := range spans() {
			if s.attended = false; !busy || i > 0 {
				rest, closed = append(rest, b.finish(s)...), append(closed, s)
			}
		}
	})
	err := commit(rest)
	if err != nil && len(closed) > 0 {
		_ = k.ledger.Save(closed[0].Root, rest) // If this fails too, the mark stays and says so.
	}
	for _, s := range closed {
		s.baseline.mu.Lock()
		s.baseline.commit(record{Closed: []thread.ItemID{s.ID}})
		s.baseline.mu.Unlock()
	}
	return err
}

// withSpans locks each baseline in which a turn has spans.
func (k *Keeper) withSpans(turn thread.TurnID, use func(b *baseline, spans func() []*span)) {
	seen := map[*baseline]bool{}
	for _, s := range k.spansOf(turn) {
		b := s.baseline
		spans := func() []*span { return lists.Filter(b.spans(), func(s *span) bool { return s.Turn == turn }) }
		if b.mu.Lock(); !seen[b] && len(spans()) > 0 {
			use(b, spans)
		}
		seen[b] = true
		b.mu.Unlock()
	}
}

// Recording reports whether a turn has an open span.
func (k *Keeper) Recording(turn thread.TurnID) bool { return len(k.spansOf(turn)) > 0 }

// Pause closes a turn's spans, whatever it has running, since what changes from now on may be a person's work.
func (k *Keeper) Pause(turn thread.TurnID) {
	k.withSpans(turn, func(b *baseline, spans func() []*span) {
		busy := k.Busy(turn)
		b.update(context.Background(), written{})
		for _, s := range spans() {
			if busy && s.gap == "" {
				s.gap = whyOutlived
			}
		}
		b.close(spans())
	})
}

// Settle stores what is due to the open spans in a workspace, and closes those that have nothing running.
func (k *Keeper) Settle(workspace string) {
	if open := k.spansWhere(func(s *span) bool { return s.Workspace == workspace }); len(open) > 0 {
		b := open[0].baseline
		b.mu.Lock()
		defer b.mu.Unlock()
		b.settle(written{})
	}
}

// Write runs a file tool's change, so that it counts for no span but that of its own call.
func (k *Keeper) Write(root thread.ID, call thread.ItemID, workspace, path string, write func() error) error {
	k.open()
	k.mu.Lock()
	b := k.baselines[workspace]
	if b != nil {
		b.enlist(root)
	}
	if k.mu.Unlock(); b == nil || len(b.spans()) == 0 {
		return write()
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	defer b.settle(written{path, call})
	return write()
}

// Close leaves the open spans to the next daemon.
func (k *Keeper) Close() {
	for _, b := range k.all() {
		b.mu.Lock()
		b.beat()
		b.watch.close()
		b.log.Close()
		b.pack.Close()
		b.watch, b.log = nil, nil
		b.mu.Unlock()
	}
}
