package workspace

import (
	"context"
	"errors"
	"io/fs"
	"runtime"
	"time"

	"github.com/holdfast-runtime/holdfast/internal/base/grep"
	"github.com/holdfast-runtime/holdfast/internal/workspace/git"
	"github.com/holdfast-runtime/holdfast/internal/workspace/sketch"
)

const (
	// MaxSearchTime is when a search stops with what it has found.
	MaxSearchTime = time.Minute
	// MaxLineBytes is the longest line that is searched in one piece.
	MaxLineBytes  = 1 << 20
	maxSkipsNamed = 6
)

// Query says what to search for. A search follows no symlinks.
type Query struct {
	// Text is a regular expression for lines. Without one, the search is for files.
	Text string
	// Glob is what a file's path from the target must match. With Text it may be left out or
	// negated, may start from the workspace, and without a slash is for the file's name.
	Glob string
	Show Show
	// Before and After are how many lines to show around each that matches.
	Before, After int
}

// Show is what a search for text gives.
type Show int

// It gives each line that matches, or else one for each file, which may count them.
const (
	ShowLines Show = iota
	ShowFiles
	ShowCounts
)

// SkipReason is why a search left something out.
type SkipReason int

// The reasons.
const (
	Unread SkipReason = iota
	Ignored
	Withheld
	NotText
	Symlink
	LongLine
	NotUTF8
	skipReasons
)

// Searched keeps an empty result from passing for proof that nothing is there.
type Searched struct {
	// Files counts the text files that were looked into.
	Files    int
	TimedOut bool
	// Skipped counts paths by the reason, and names the first few that are not withheld.
	Skipped [skipReasons]struct {
		Count int
		Names []string
	}
}

// search is one run of a query.
type search struct {
	Searched
	Query
	at    Scope
	start string
	hides func(path string) bool
	each  func(Line) bool
	// pattern is nil in a search for files.
	pattern *grep.Pattern
	// batches have begun, and have yet to be reported. Each takes one of the sieves while it runs.
	batches []*batch
	sieves  chan *sieve
	// sketches is nil if they are no use. named counts the names in the batches so far.
	sketches *sketch.Store
	named    int
	// sieve is for scans.
	sieve *sieve
}

func (w *local) Search(ctx context.Context, at Scope, t Target, query Query, each func(Line) bool) (Searched, error) {
	if err := ctx.Err(); err != nil {
		return Searched{}, err
	}
	// If the target itself needs approval, the search has it.
	s := &search{Query: query, at: at, start: t.Path, each: each, hides: w.hides(at, t, at.Guard.Hides(t.Tool, t.Path))}
	limited, cancel := context.WithTimeout(ctx, MaxSearchTime)
	defer cancel()
	err := s.run(limited, w, t)
	if s.TimedOut = errors.Is(err, context.DeadlineExceeded) && ctx.Err() == nil; s.TimedOut ||
		errors.Is(err, fs.SkipAll) {
		err = nil
	}
	return s.Searched, err
}

func (s *search) run(ctx context.Context, w *local, t Target) (err error) {
	if s.Text != "" {
		if s.pattern, err = grep.Compile(s.Text); err != nil {
			return err
		} else if s.pattern.UsesSketches() {
			s.sketches = w.sketches
		}
	}
	if s.Text == "" || t.IsDir {
		return s.inTree(ctx, w, t)
	}
	file, err := w.open(ctx, s.at, t)
	if err != nil {
		return err
	}
	defer file.Close()
	return s.scan(ctx, file, t.Path)
}

func (s *search) inTree(ctx context.Context, w *local, t Target) error {
	dir, err := w.openDir(s.at, t)
	if err != nil {
		return err
	}
	defer dir.Close()
	s.sieves = make(chan *sieve, min(runtime.GOMAXPROCS(0), maxSieves))
	for range cap(s.sieves) {
		s.sieves <- s.newSieve()
	}
	ctx, stop := context.WithCancel(ctx)
	if err = s.walk(ctx, dir, git.ViewAbove(t.Path, s.at.Workspace)); err == nil {
		err = s.report(ctx, 0)
	}
	stop()
	for _, b := range s.batches {
		<-b.done
		b.dir.Close()
	}
	return err
}

func (s *search) skip(why SkipReason, path string) {
	group := &s.Skipped[why]
	if group.Count++; why != Withheld && len(group.Names) < maxSkipsNamed {
		group.Names = append(group.Names, s.at.Relative(path))
	}
}
