package workspace

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"

	"github.com/holdfast-runtime/holdfast/internal/base/text"
	"github.com/holdfast-runtime/holdfast/internal/decide/policy"
	"github.com/holdfast-runtime/holdfast/internal/workspace/environ"
	"github.com/holdfast-runtime/holdfast/internal/workspace/fspath"
)

const (
	maxPathBytes = 4096
	// maxLinkSearch bounds the names that are looked at to find a file's hard links.
	maxLinkSearch = 500_000
)

var (
	scratchPrefix = text.Lazy(`^\$(TMPDIR|\{TMPDIR(:?-[^}]*)?\})(/|$)`)
	// Unexpanded matches a path's first name if it is meant for a shell.
	Unexpanded = text.Lazy(`^(~[\w.+-]*$|\$[A-Za-z_]\w*$|\$[({]\w|%\w+%$)`)
	// variable is stricter, since $id.tsx and Outer$Inner.class are ordinary names.
	variable = text.Lazy(`^~$|(^|\W)\$[A-Z_][A-Z0-9_]+\b|\$[({]\w`)
)

// Target is a path that a call may use. It need not exist.
type Target struct {
	// Action is what the gate must let through.
	policy.Action
	// Given is the name as the model wrote it, and Name the one by which messages call it.
	Given, Name string
	// Closed says that nothing of it may be shown until a person has allowed the call.
	Closed bool
	// IsDir and Size are as they were when it was located.
	IsDir bool
	Size  int64
	// IsLink says, for a write, that the name is a symlink to Path.
	IsLink bool
	// For a write, Links are its other names in the workspace, and NewDirs counts the missing directories above it.
	Links   []string
	NewDirs int
}

func (w *local) Locate(at Scope, tool string, access policy.Access, name string) (Target, error) {
	path, err := w.resolve(at, tool, name)
	if err != nil {
		return Target{}, err
	}
	t := Target{Action: policy.Action{Tool: tool, Access: access, Path: path}, Given: name, Name: at.Relative(path)}
	inside, writes := fspath.Within(at.Workspace, path), access == policy.Write
	if writes && !inside {
		if err := sparesSource(at.Workspace, path); err != nil {
			return Target{}, err
		}
	}
	if !inside || scratchPrefix().MatchString(name) {
		scratch, err := w.scratch(at.Turn)
		t.Scratch = err == nil && fspath.Within(scratch, path)
	}
	t.Closed = !t.Scratch && !w.reads(at)(path)
	if info, err := os.Lstat(path); err == nil {
		if t.IsDir, t.Size = info.IsDir(), info.Size(); writes && !t.IsDir {
			t.Links = otherNames(at.Workspace, path, info)
		}
	}
	if writes {
		absolute, _ := w.expand(at, at.Workspace, name) // It has just been resolved.
		info, err := os.Lstat(absolute)
		t.IsLink = err == nil && info.Mode().Type() == fs.ModeSymlink
	}
	for dir := filepath.Dir(path); writes && !fspath.Exists(dir); dir = filepath.Dir(dir) {
		t.NewDirs++
	}
	switch {
	case t.Scratch || at.Trusted || at.Walled && !t.Closed:
		return t, nil
	case writes && !inside:
		t.Escapes = true
		return t, nil
	case writes:
		t.Exposes = w.exposure(at, append(t.Links, path))
	}
	if t.Closed {
		t.Needs.Paths = []string{path}
	}
	return t, nil
}

// Relative returns a path as seen from the workspace if it lies there, and otherwise as it is.
func (at Scope) Relative(path string) string { return fspath.Relative(at.Workspace, path) }

func (w *local) resolve(at Scope, tool, name string) (string, error) {
	switch {
	case at.Workspace == "":
		return "", errors.New("this thread has no workspace")
	case name == "":
		return "", errors.New("path must not be empty")
	case len(name) > maxPathBytes || strings.ContainsRune(name, 0):
		return "", fmt.Errorf("a path has at most %d bytes and no NUL", maxPathBytes)
	}
	absolute, err := w.expand(at, at.Workspace, name)
	if err == nil && at.Walled {
		// This comes first, since the guard's words would tell what is there.
		err = cmp.Or(w.checkWalls(at, name, filepath.Clean(absolute)), w.checkWalls(at, name, fspath.Real(absolute)))
	}
	if err == nil {
		err = at.Guard.Forbids(tool, filepath.Clean(absolute))
	}
	if err != nil {
		return "", err
	}
	path, err := fspath.Resolve(absolute)
	if err != nil {
		return "", fmt.Errorf("cannot resolve %s: %w", name, err)
	}
	return path, cmp.Or(w.checkWalls(at, name, path), at.Guard.Forbids(tool, path))
}

// recheck confirms that the name still leads to the path that was judged.
func (w *local) recheck(at Scope, t Target) error {
	path, err := w.resolve(at, t.Tool, t.Given)
	if err == nil && path != t.Path {
		return fmt.Errorf("%s now leads to another file than when the call was checked; nothing was done", t.Given)
	}
	return err
}

func (*local) Follow(dir, path string) (string, error) {
	if !filepath.IsAbs(path) {
		path = dir + "/" + path
	}
	return fspath.Resolve(path)
}

// expand makes a name absolute, with $TMPDIR and the home directory spelt out. It refuses
// what else a shell would expand, which would otherwise become a directory's name.
func (w *local) expand(at Scope, dir, name string) (_ string, err error) {
	first, _, _ := strings.Cut(name, "/")
	switch prefix, home := scratchPrefix().FindString(name), at.home(); {
	case prefix != "":
		if dir, err = w.scratch(at.Turn); err != nil {
			return "", err
		}
		name = name[len(prefix):]
	case slices.Contains([]string{"~", "$HOME", "${HOME}"}, first) && home != "":
		dir, name = home, name[len(first):]
	case first == "":
		dir = "/"
	case Unexpanded().MatchString(first):
		return "", notExpanded(first)
	}
	// Not Join, which would drop "link/.." where the system follows the link.
	for part := range strings.FieldsFuncSeq(name, func(r rune) bool { return r == '/' }) {
		if dir = strings.TrimSuffix(dir, "/") + "/" + part; variable().MatchString(part) && !fspath.Exists(dir) {
			return "", notExpanded(part)
		}
	}
	return dir, nil
}

func notExpanded(part string) error {
	return fmt.Errorf("%.80s is not expanded: give a path relative to the workspace, an absolute one, or one that "+
		"starts with $TMPDIR/. If that really is its name, make it with bash and start the path with ./", part)
}

// home is that of the thread's commands, if they have one.
func (at Scope) home() string {
	if home := environ.Getenv(at.Env)("HOME"); filepath.IsAbs(home) {
		return home
	}
	return ""
}

// reads returns the test of whether the file tools may read a path without asking: if a sandboxed
// command could. Where there is no sandbox to ask, only the workspace and what is granted can be read.
func (w *local) reads(at Scope) func(path string) bool {
	if at.Walled {
		return w.walledRoots(at)
	}
	command := sync.OnceValue(func() func(string) bool {
		if box, err := w.sandbox(); err == nil {
			return box.Reads(w.request(at, policy.Action{}))
		}
		return fspath.Trees(slices.Concat(at.Granted.Paths, at.Readable)).Has
	})
	// The sandbox hides a person's own files in a workspace that holds their home.
	holdsHome := !at.Trusted && fspath.Within(at.Workspace, fspath.Real(cmp.Or(at.home(), at.Workspace))) &&
		command()(at.Workspace)
	return func(path string) bool {
		return at.Trusted || fspath.Within(at.Workspace, path) && !MayHoldLogin(path) && !holdsHome || command()(path)
	}
}

// MayHoldLogin reports whether a file is one of npm's or git's, which are judged by their content.
func MayHoldLogin(path string) bool {
	return strings.HasSuffix(path, "/.npmrc") || strings.Contains(path, "/.git/")
}

// hides returns the test of whether a path below a target must be left out of what is shown of it.
// With approved, that does not go for one that only a rule to ask holds back.
func (w *local) hides(at Scope, t Target, approved bool) func(path string) bool {
	reads := w.reads(at)
	return func(path string) bool {
		return !t.Scratch && !t.Closed && !reads(path) ||
			at.Guard.Hides(t.Tool, path) && (!approved || at.Guard.Forbids(t.Tool, path) != nil)
	}
}

// exposure says why writing to the paths could make something run outside the sandbox.
func (w *local) exposure(at Scope, paths []string) string {
	box, err := w.sandbox()
	for _, path := range paths {
		name := at.Relative(path)
		if policy.ConfiguresGit(name) || err == nil && box.Controls(w.request(at, policy.Action{}), path) {
			return fmt.Sprintf("what is written to %.300q can later run outside the sandbox", name)
		}
	}
	return ""
}

// otherNames finds a file's other hard links in dir.
func otherNames(dir, path string, info fs.FileInfo) (names []string) {
	others, seen := int(info.Sys().(*syscall.Stat_t).Nlink)-1, 0
	_ = filepath.WalkDir(dir, func(name string, entry fs.DirEntry, err error) error {
		if seen++; seen > maxLinkSearch || len(names) >= others {
			return fs.SkipAll
		}
		if err == nil && entry.Type().IsRegular() && name != path {
			if other, err := entry.Info(); err == nil && os.SameFile(info, other) {
				names = append(names, name)
			}
		}
		return nil
	})
	return names
}
