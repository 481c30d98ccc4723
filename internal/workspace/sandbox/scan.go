package sandbox

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/holdfast-runtime/holdfast/internal/workspace/fspath"
	"github.com/holdfast-runtime/holdfast/internal/workspace/git"
)

const (
	maxScanEntries = 3_000_000
	maxScanTime    = time.Minute
)

// scan walks whole trees, to find their repositories and their secret files.
type scan struct {
	private  fspath.Trees
	suspects Suspects
	// judge, if set, hides an entry that is secret. It says what to do with a directory.
	judge func(path string, kind os.FileMode) verdict
	// wants, if set, picks by their names the files that are judged.
	wants func(name string) bool

	room   int
	lister lister
	// repositories are git directories, and files or links named .git.
	repositories []string
	// unlisted are the directories that a command could use, although they cannot be listed.
	unlisted []string
}

type verdict int

const (
	search verdict = iota
	// searchForRepositories is for a directory whose files are no secrets of the user's.
	searchForRepositories
	skip
)

// run returns an error if it could not see everything.
func (s *scan) run(ctx context.Context, roots ...string) error {
	ctx, cancel := context.WithTimeoutCause(ctx, maxScanTime, fmt.Errorf("that takes more than %s", maxScanTime))
	defer cancel()
	s.room, s.lister = maxScanEntries, lister{s.suspects, takeNews()}
	for _, root := range roots {
		if err := s.walk(ctx, root, s.judge != nil && !git.IsDir(root), atRoot); err != nil {
			return err
		}
	}
	return nil
}

func (s *scan) walk(ctx context.Context, dir string, judged bool, place standing) error {
	listed, err := s.lister.list(dir, s.room, place)
	entries := listed.entries
	switch s.room -= int(listed.count); {
	case s.room <= 0:
		return fmt.Errorf("it has more than %d files", maxScanEntries)
	case ctx.Err() != nil:
		return context.Cause(ctx)
	case err != nil:
		return s.failed(dir, err)
	}
	if listed.watch == 0 {
		place = unwatched
	} else if place == atRoot {
		place = belowWatches
	}
	if entries.has("HEAD") && git.IsDir(dir) {
		s.repositories = append(s.repositories, dir)
	}
	// An installed package is public, and hiding its sample keys would keep it from being removed.
	judged = judged && (!strings.Contains(dir, "/node_modules/") || !entries.has("package.json"))
	for _, entry := range entries {
		if !entry.kind.IsDir() && entry.name != ".git" && (!judged || s.wants != nil && !s.wants(entry.name)) {
			continue
		}
		path := strings.TrimSuffix(dir, "/") + "/" + entry.name
		if next := s.visit(path, entry, judged); entry.kind.IsDir() && next != skip {
			if err := s.walk(ctx, path, next == search, place); err != nil {
				return err
			}
		}
	}
	return nil
}

func (s *scan) visit(path string, entry dirEntry, judged bool) verdict {
	switch {
	case path == "/proc", path == "/sys", path == "/dev", s.private.Has(path):
		return skip
	case entry.name == ".git" && !entry.kind.IsDir():
		s.repositories = append(s.repositories, path)
		return skip
	case !judged, entry.name == ".git", entry.name == "site-packages":
		return searchForRepositories
	}
	return s.judge(path, entry.kind)
}

// failed returns nil if a directory that cannot be listed is no reason to give up.
func (s *scan) failed(dir string, err error) error {
	if errors.Is(err, fs.ErrPermission) {
		var stat unix.Stat_t
		if unix.Lstat(dir, &stat) == nil && (int(stat.Uid) == os.Geteuid() || unix.Access(dir, unix.X_OK) == nil) {
			s.unlisted = append(s.unlisted, dir)
		}
		return nil
	}
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR) || errors.Is(err, syscall.ELOOP) {
		return nil
	}
	return fmt.Errorf("%.200s cannot be listed: %w", dir, fspath.Cause(err))
}
