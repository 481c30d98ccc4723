package workspace

import (
	"context"
	"errors"
	"io/fs"
	"path/filepath"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/holdfast-runtime/holdfast/internal/workspace/disk"
	"github.com/holdfast-runtime/holdfast/internal/workspace/fspath"
	"github.com/holdfast-runtime/holdfast/internal/workspace/git"
)

// One goroutine walks a tree and reports in order of name. Others judge and sift its files, in batches.

const (
	// maxSearchDepth and maxBatches also bound the directories that are open at once.
	maxSearchDepth = 64
	maxBatches     = 32
	batchNames     = 32
	maxSieves      = 8
	// minSketched is how many names a search gets through before sketches are worth their file.
	minSketched = 256
)

// finding is what is to be done about a name.
type finding struct {
	kind findingKind
	why  SkipReason
}

type findingKind int

const (
	unwanted findingKind = iota
	skipped
	noMatch
	wanted
)

var worthScan = finding{kind: wanted}

// batch is some neighbouring names of a directory. Its findings are ready once done is closed.
type batch struct {
	dir      disk.Dir
	entries  []disk.Name
	findings []finding
	done     chan struct{}
}

func (s *search) walk(ctx context.Context, dir disk.Dir, view git.View) error {
	entries, err := dir.List()
	if err != nil || len(entries) == disk.MaxEntries {
		s.skip(Unread, dir.Name())
	}
	view = view.EnterListed(dir.Name(), func(name string) bool {
		return err != nil || len(entries) == disk.MaxEntries || disk.Has(entries, name)
	})
	from := 0
	for i, entry := range entries {
		if entry.Type.IsDir() && s.judge(dir, entry, view) == worthScan {
			if err := s.begin(ctx, dir, entries[from:i], view); err != nil {
				return err
			}
			from, err = i+1, s.descend(ctx, dir, entry.Name, view)
		} else if err = nil; i+1-from == batchNames {
			from, err = i+1, s.begin(ctx, dir, entries[from:i+1], view)
		}
		if err != nil {
			return err
		}
	}
	return s.begin(ctx, dir, entries[from:], view)
}

func (s *search) descend(ctx context.Context, dir disk.Dir, name string, view git.View) error {
	path := filepath.Join(dir.Name(), name)
	if child, err := dir.Child(name); err == nil {
		defer child.Close()
		if strings.Count(fspath.Relative(s.start, path), "/") < maxSearchDepth {
			return s.walk(ctx, child, view)
		}
	}
	s.skip(Unread, path)
	return nil
}

// begin starts a batch, and reports the oldest if that makes too many.
func (s *search) begin(ctx context.Context, dir disk.Dir, entries []disk.Name, view git.View) error {
	if err := ctx.Err(); err != nil || len(entries) == 0 {
		return err
	} else if s.pattern == nil { // Names alone are not worth a goroutine.
		for _, entry := range entries {
			if err := s.reportOne(ctx, dir, entry.Name, s.judge(dir, entry, view)); err != nil {
				return err
			}
		}
		return nil
	}
	own, err := dir.Copy()
	if err != nil {
		s.skip(Unread, dir.Name())
		return nil //nolint:nilerr // The search says that it was not whole.
	}
	b := &batch{dir: own, entries: entries, findings: make([]finding, len(entries)), done: make(chan struct{})}
	s.batches = append(s.batches, b)
	s.named += len(entries)
	sketched := s.sketches != nil && s.named > minSketched
	go func() {
		defer close(b.done)
		sieve := <-s.sieves
		defer func() { s.sieves <- sieve }()
		if sketched {
			sieve.group.Load(s.sketches, own, entries[0].Name)
			defer sieve.group.Save()
		}
		for i := 0; i < len(entries) && ctx.Err() == nil; i++ {
			if b.findings[i] = s.judge(own, entries[i], view); b.findings[i] == worthScan {
				b.findings[i] = sieve.sift(ctx, own, entries[i].Name, sketched)
			}
		}
	}()
	return s.report(ctx, maxBatches-1)
}

// report passes on the oldest batches' results, until only so many are left.
func (s *search) report(ctx context.Context, left int) (err error) {
	for len(s.batches) > left && err == nil {
		b := s.batches[0]
		s.batches = s.batches[1:]
		<-b.done
		for i := 0; i < len(b.entries) && err == nil; i++ {
			if err = ctx.Err(); err == nil {
				err = s.reportOne(ctx, b.dir, b.entries[i].Name, b.findings[i])
			}
		}
		b.dir.Close()
	}
	return err
}

func (s *search) reportOne(ctx context.Context, dir disk.Dir, name string, found finding) error {
	switch found.kind {
	case noMatch:
		s.Files++
	case skipped:
		s.skip(found.why, filepath.Join(dir.Name(), name))
	}
	if found != worthScan {
		return nil
	}
	path := filepath.Join(dir.Name(), name)
	if s.pattern == nil {
		if !s.each(Line{File: s.at.Relative(path)}) {
			return fs.SkipAll
		}
		return nil
	}
	file, _, err := dir.Open(name)
	if err == nil {
		defer file.Close()
		err = s.scan(ctx, file, path)
	}
	if err == nil || errors.Is(err, fs.SkipAll) || ctx.Err() != nil {
		return err
	}
	s.skip(Unread, path)
	return nil
}

// judge goes by a name and its type alone. It may run beside the walk.
func (s *search) judge(dir disk.Dir, entry disk.Name, view git.View) finding {
	path := strings.TrimSuffix(dir.Name(), "/") + "/" + entry.Name
	link := entry.Type == fs.ModeSymlink
	leadsOn := s.Text != "" || strings.Contains(s.Glob, "**") ||
		strings.Count(fspath.Relative(s.start, path), "/") < strings.Count(s.Glob, "/")
	switch {
	case entry.Name == ".git", entry.Type.IsDir() && !leadsOn:
	case !entry.Type.IsDir() && !s.wants(path):
		// A link to a directory may have what is wanted behind it.
		if link && leadsOn && !s.hides(path) && isDir(path) {
			return finding{skipped, Symlink}
		}
	case s.hides(path):
		return finding{skipped, Withheld}
	case !view.Shows(path, entry.Type.IsDir()):
		return finding{skipped, Ignored}
	case entry.Type.IsDir(), s.Text == "", entry.Type.IsRegular():
		return worthScan
	case link:
		return finding{skipped, Symlink}
	}
	return finding{}
}

func (s *search) wants(path string) bool {
	match := doublestar.MatchUnvalidated
	if name, anywhere := strings.CutPrefix(s.Glob, "**/"); anywhere && !strings.ContainsAny(name, "/[{") {
		return match(name, filepath.Base(path))
	} else if s.Text == "" {
		return match(s.Glob, fspath.Relative(s.start, path))
	}
	glob, negated := strings.CutPrefix(s.Glob, "!")
	if !strings.Contains(glob, "/") {
		return glob == "" || match(glob, filepath.Base(path)) != negated
	}
	glob = strings.TrimPrefix(glob, "./")
	return (match(glob, fspath.Relative(s.start, path)) || match(glob, s.at.Relative(path))) != negated
}
