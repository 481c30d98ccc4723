package setup

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	lru "github.com/hashicorp/golang-lru/v2"
	"github.com/holdfast-runtime/holdfast/internal/base/saved"
	"github.com/holdfast-runtime/holdfast/internal/workspace"
	"github.com/holdfast-runtime/holdfast/thread"
)

const (
	maxFileBytes = 256 << 10
	// maxEntries bounds what is looked at in one directory, and in one tree of files.
	maxEntries = 1024
)

// spot is a file or directory as it was come upon. The zero value is one that is missing.
type spot struct {
	path string
	// own says that the user put it there, and not a repository, so it may lead anywhere.
	own bool
}

// ownDir does not take a directory for the user's own if it came with the project.
func (s *Setup) ownDir(dir string) spot { return spot{dir, !workspace.Within(s.Project, dir)} }

func (s *Setup) real(path string) string {
	if !filepath.IsAbs(path) {
		return ""
	}
	resolved, _ := s.files.Follow("/", path) // A loop of links is as good as missing.
	return resolved
}

type listing struct {
	entries []workspace.Entry
	partial bool
}

func (s *Setup) list(dir string) listing {
	l, known := s.listings[dir]
	if !known && dir != "" {
		l.entries = s.files.Entries(dir, maxEntries)
		l.partial = len(l.entries) == maxEntries
		slices.SortFunc(l.entries, func(a, b workspace.Entry) int { return cmp.Compare(a.Name, b.Name) })
		s.listings[dir] = l
	}
	return l
}

// child finds a name in any letter case, as the file systems of macOS and Windows would.
func (s *Setup) child(dir spot, name string) (found spot) {
	l := s.list(dir.path)
	for _, entry := range l.entries {
		if entry.Name == name || found.path == "" && strings.EqualFold(entry.Name, name) {
			found = spot{filepath.Join(dir.path, entry.Name), dir.own}
		}
	}
	if l.partial && s.files.Exists(filepath.Join(dir.path, name)) {
		return spot{filepath.Join(dir.path, name), dir.own}
	}
	return found
}

// admit resolves a path and judges where it leads. Blame is what to record if that is refused.
func (s *Setup) admit(at spot, blame thread.SetupPart) (resolved string, ok bool) {
	resolved, err := s.files.Follow("/", at.path)
	within := func(dir string) bool { return workspace.Within(dir, resolved) }
	switch {
	case err != nil:
		s.note(blame, thread.SetupSkipped, blame.Line, err.Error())
	case s.place.Hides(resolved) || s.place.Hides(at.path) || workspace.MayHoldLogin(resolved):
		s.note(blame, thread.SetupSkipped, blame.Line,
			s.name(resolved)+" is kept from the model, as a secret or by a rule")
	case at.own || within(s.Project) || slices.ContainsFunc(s.admitted, within):
		return resolved, true
	default:
		blame.NeedsTrust, blame.Digest = true, workspace.Digest("reads "+resolved)
		cause := "it leads to " + resolved + ", outside the project"
		if s.place.Trusts == nil || !s.place.Trusts(blame) {
			s.note(blame, thread.SetupUntrusted, blame.Line, cause+". To allow that, run holdfast trust")
			break
		}
		s.note(blame, thread.SetupLoaded, blame.Line, cause)
		s.admitted = append(s.admitted, resolved)
		return resolved, true
	}
	return "", false
}

// take returns the text and the real path of a file that may be used, and has not been taken as that kind yet.
func (s *Setup) take(at spot, blame thread.SetupPart) (content, resolved string, ok bool) {
	if resolved, ok = s.admit(at, blame); !ok || s.taken[string(blame.Kind)+resolved] {
		return "", "", false
	}
	s.taken[string(blame.Kind)+resolved] = true
	content, err := s.read(resolved)
	if err != nil {
		s.note(blame, thread.SetupSkipped, blame.Line, err.Error())
		return "", "", false
	}
	if before, _, found := strings.Cut(content, "\uFFFD"); found {
		blame.File = at.path
		s.note(blame, thread.SetupCut, lineAfter(before), "some of its characters cannot be read: save it as UTF-8")
	}
	return content, resolved, true
}

func lineAfter(before string) int { return strings.Count(before, "\n") + 1 }

var errNotText = errors.New("it is not text: save it as UTF-8")

// version is a file as it was at one time.
type version struct {
	path  string
	stamp workspace.Stamp
}

const maxRemembered, maxRememberedBytes = 256, 32 << 10

// remembered spares each turn the reading of files that have not changed.
var remembered = sync.OnceValue(func() *lru.Cache[version, string] {
	cache, _ := lru.New[version, string](maxRemembered) // It fails only for no room.
	return cache
})

func (s *Setup) read(path string) (string, error) {
	now := version{path, s.files.Stamp(path)}
	if content, ok := remembered().Get(now); ok {
		return content, nil
	}
	content, err := s.readAnew(path)
	if err == nil && now.stamp != (workspace.Stamp{}) && len(content) <= maxRememberedBytes {
		remembered().Add(now, content)
	}
	return content, err
}

func (s *Setup) readAnew(path string) (string, error) {
	data, err := s.files.Head(s.Project, path, maxFileBytes)
	if err != nil {
		return "", fmt.Errorf("%s cannot be read: %w", s.name(path), err)
	}
	content := saved.Text(data)
	if strings.ContainsRune(content, 0) {
		return "", errNotText
	}
	if len(data) == maxFileBytes {
		content = strings.TrimSuffix(content, "\uFFFD") // The limit may have halved a character.
	}
	return content, nil
}

// walk visits the Markdown files below a directory, in order, each with its path from there, less the extension.
func (s *Setup) walk(root spot, kind thread.SetupKind, visit func(file spot, name string)) {
	const maxDepth = 5
	room := maxEntries
	var descend func(dir spot, prefix string)
	descend = func(dir spot, prefix string) {
		for _, entry := range s.enter(dir, kind) {
			at, extension := spot{filepath.Join(dir.path, entry.Name), dir.own}, filepath.Ext(entry.Name)
			switch room--; {
			case room < 0:
				return
			case strings.HasPrefix(entry.Name, "."):
			case strings.EqualFold(extension, ".md") && !entry.Type.IsDir():
				visit(at, prefix+strings.TrimSuffix(entry.Name, extension))
			case mayBeDir(entry) && strings.Count(prefix, "/") < maxDepth:
				descend(at, prefix+entry.Name+"/")
			}
		}
	}
	if descend(root, ""); room <= 0 {
		s.note(s.partAt(kind, root), thread.SetupCut, 0, fmt.Sprintf("only %d of its entries were read", maxEntries))
	}
}

func mayBeDir(entry workspace.Entry) bool { return entry.Type&(fs.ModeDir|fs.ModeSymlink) != 0 }

// enter lists a directory, unless it leads out of reach.
func (s *Setup) enter(dir spot, kind thread.SetupKind) []workspace.Entry {
	entries := s.list(dir.path).entries
	if len(entries) > 0 {
		if _, ok := s.admit(dir, s.partAt(kind, dir)); !ok {
			return nil
		}
	}
	return entries
}

func (s *Setup) partAt(kind thread.SetupKind, at spot) thread.SetupPart {
	return thread.SetupPart{Kind: kind, Name: s.name(at.path), File: at.path}
}
