package checkpoint

import (
	"context"
	"maps"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/holdfast-runtime/holdfast/internal/base/lists"
	"github.com/holdfast-runtime/holdfast/internal/base/text"
	"github.com/holdfast-runtime/holdfast/internal/decide"
	"github.com/holdfast-runtime/holdfast/thread"
)

const (
	// maxTargets is how many turns may share the changes of one workspace.
	maxTargets    = 8
	maxBlindNamed = 20
)

// Why a span's record is incomplete.
const (
	whyOpen     = "a call is still running, or its node stopped before it had recorded what the call changed"
	whyCrowded  = "so many threads ran commands here at once that their changes cannot be told apart"
	whyUnsaved  = "what a call changed could not be stored, as on a full disk"
	whyDamaged  = "the copy of the workspace is damaged"
	whyLate     = "files changed after holdfast had stopped in the middle of a call, and are not taken for the call's"
	whyOutlived = "a job or background process ran on while the turn waited for a person, or after it had ended"
)

// Span is a time in which all that changes in a workspace counts as one turn's.
type Span struct {
	ID thread.ItemID
	// Root and Seq name the root turn, which has the record. Turn may be a child's.
	Root thread.ID
	Seq  thread.Seq
	Turn thread.TurnID
	// Call is the call that it is for, if any.
	Call      thread.ItemID
	Workspace string
	// Walled says that the workspace is an owner's, whose repository could name any other's packs.
	Walled bool `json:",omitempty"`
}

// Mark must be committed before the span begins. It says that changes are missing from the record, until the
// span's end takes it back. So that is known on every node, whatever becomes of this one.
func (s Span) Mark() decide.FileChange {
	mark := s.gapAt(s.Workspace, whyOpen)
	mark.Call = s.ID
	return mark
}

func (s Span) gapAt(dir, why string) decide.FileChange {
	dir = strings.TrimSuffix(dir, "/") + "/"
	return decide.FileChange{Turn: s.Seq, Path: dir, Reversal: reversal{Lost: why}.encode()}
}

// Secrets says what must not be copied.
type Secrets struct {
	text.Redactor
	File   func(path string) bool
	walled bool
}

// target is a root turn.
type target struct {
	root thread.ID
	seq  thread.Seq
}

// span is an open [Span]. Its baseline's lock guards it.
type span struct {
	Span
	baseline *baseline
	secrets  Secrets
	// attended says that its call is under way in this process. Others last while their turn has processes.
	attended bool
	// inherited is set for an earlier daemon's, until its first scan, to when that one's commands had to be over.
	inherited time.Time
	// gap says why its record is incomplete.
	gap string
}

func (s *span) target() target { return target{s.Root, s.Seq} }

// turns picks one span of each root turn.
func turns(spans []*span) []*span {
	byTarget := map[target]*span{}
	for _, s := range spans {
		byTarget[s.target()] = s
	}
	return slices.Collect(maps.Values(byTarget))
}

// written is a file that a call has changed by itself, and so no other did.
type written struct {
	path string
	call thread.ItemID
}

// update brings the baseline up to date, and gives what has changed to the open spans. That is stored first, so
// a crash can only have it stored twice.
func (b *baseline) update(ctx context.Context, own written, beginning ...*span) {
	spans := b.adopt()
	s := b.compare(ctx, union(append(beginning, spans...)))
	gaps := map[*span]string{}
	for _, span := range spans {
		if gaps[span] = span.gap; s.damaged {
			span.gap = whyDamaged
		}
	}
	if len(s.changes) > 0 {
		b.share(s.changes, spans, own)
	}
	r := s.record()
	for _, span := range spans {
		// Only this process knows why, so after a crash the span's mark must stay.
		if span.inherited = (time.Time{}); span.gap != gaps[span] {
			r.Closed = append(r.Closed, span.ID)
		}
	}
	for _, span := range beginning {
		r.Opened = append(r.Opened, span.Span)
	}
	b.commit(r)
	b.lender.rest()
	if b.used = time.Now(); b.watch == nil && b.entries > minWatched {
		b.watch = newWatch(b.listings)
	}
}

// adopt returns the open spans, without those of an earlier daemon whose end is in the store.
func (b *baseline) adopt() []*span {
	return slices.DeleteFunc(b.spans(), func(s *span) bool {
		if s.inherited.IsZero() {
			return false
		}
		secrets, open := b.keeper.ledger.Open(s.Span)
		if s.secrets = (Secrets{Redactor: secrets, File: b.keeper.SecretFiles(b.Workspace)}); !open {
			b.keeper.unlist(s)
			b.commit(record{Closed: []thread.ItemID{s.ID}})
		}
		return !open
	})
}

// guard is the secrets of all who have a say in a scan.
type guard []Secrets

func union(spans []*span) guard {
	return lists.Map(turns(spans), func(s *span) Secrets {
		secrets := s.secrets
		secrets.walled = s.Walled
		return secrets
	})
}

func (g guard) File(path string) bool {
	return slices.ContainsFunc(g, func(s Secrets) bool { return s.File(path) })
}

func (g guard) walled() bool { return slices.ContainsFunc(g, func(s Secrets) bool { return s.walled }) }

func (g guard) Holds(content string) bool {
	return slices.ContainsFunc(g, func(s Secrets) bool { return s.Holds(content) })
}

func (b *baseline) share(changes []change, spans []*span, own written) {
	sharing := turns(spans)
	var saves sync.WaitGroup
	for _, s := range sharing {
		wrote := slices.ContainsFunc(spans, func(o *span) bool {
			return o.target() == s.target() && o.Call == own.call
		})
		late := b.lateFor(s)
		theirs := lists.Filter(changes, func(c change) bool {
			if late(c) {
				s.gap = whyLate
				return false
			}
			return c.path != own.path || wrote
		})
		if len(sharing) > maxTargets && len(theirs) > 0 {
			s.gap = whyCrowded
			continue
		}
		saves.Go(func() {
			if b.save(s, theirs) != nil {
				s.gap = whyUnsaved
			}
		})
	}
	saves.Wait()
}

// lateFor recognizes the changes that were made after all that an earlier daemon had started for a span was over.
func (b *baseline) lateFor(s *span) func(change) bool {
	const clockSkew = 100 * time.Millisecond
	if s.inherited.IsZero() || b.keeper.Busy(s.Turn) {
		return func(change) bool { return false }
	}
	exited := b.keeper.Exited(s.Span)
	return func(c change) bool {
		// A deletion has only its directory's time, which any later change there moves on. Undoing one loses nothing.
		exact := !exited.IsZero() && c.after.Hold != absent
		return c.at > s.inherited.UnixNano() || exact && c.at > exited.Add(clockSkew).UnixNano()
	}
}

// begin opens a span.
func (b *baseline) begin(ctx context.Context, s *span) {
	if b.log == nil || b.wasteful() {
		if b.adopt(); b.rewrite(b.logged()) != nil && b.log == nil {
			b.starved = true
		}
	}
	if !b.marked {
		b.marked = os.WriteFile(b.path(openFile), nil, 0o600) == nil
	}
	b.update(ctx, written{}, s)
	b.keeper.list(s)
}

// logged lists the spans that a successor may take up.
func (b *baseline) logged() (open []Span) {
	for _, s := range b.spans() {
		if s.gap == "" {
			open = append(open, s.Span)
		}
	}
	return open
}

// finish closes a span, after an update. It returns what must be stored to complete its record.
func (b *baseline) finish(s *span) []decide.FileChange {
	b.keeper.unlist(s)
	rest := []decide.FileChange{{Turn: s.Seq, Call: s.ID}}
	if s.gap != "" {
		rest = append(rest, s.gapAt(b.Workspace, s.gap))
	}
	if b.told != s.target() && len(b.blind) > 0 {
		b.told = s.target()
		dirs := slices.Sorted(maps.Keys(b.blind))
		for _, dir := range dirs[:min(len(dirs), maxBlindNamed)] {
			rest = append(rest, s.gapAt(dir, b.blind[dir]))
		}
		if len(dirs) > maxBlindNamed {
			rest = append(rest, s.gapAt(b.Workspace,
				text.Count(len(dirs)-maxBlindNamed, "more folder")+" could not be looked into"))
		}
	}
	return rest
}

// close is finish where there is no commit to share.
func (b *baseline) close(spans []*span) {
	for _, s := range spans {
		_ = b.keeper.ledger.Save(s.Root, b.finish(s)) // If this fails, the mark stays and says so.
		b.commit(record{Closed: []thread.ItemID{s.ID}})
	}
}

func (b *baseline) spans() []*span {
	return b.keeper.spansWhere(func(s *span) bool { return s.baseline == b })
}

// idle lists the spans of which nothing is running any more.
func (b *baseline) idle() []*span {
	return lists.Filter(b.spans(), func(s *span) bool { return !s.attended && !b.keeper.Busy(s.Turn) })
}

// settle stores all that is due to open spans, and closes the idle ones.
func (b *baseline) settle(own written) {
	if len(b.spans()) > 0 {
		idle := b.idle() // What they did before now is in the scan.
		b.update(context.Background(), own)
		open := b.spans()
		b.close(lists.Filter(idle, func(s *span) bool { return slices.Contains(open, s) }))
	}
}
