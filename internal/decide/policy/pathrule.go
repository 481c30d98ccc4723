package policy

import (
	"errors"
	"path"
	"runtime"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/holdfast-runtime/holdfast/thread"
)

const (
	globCharacters = `\*?[]{}`
	// maxAlternatives bounds {a,b} groups, which multiply the cost of a match.
	maxAlternatives = 256
)

// pathForm is what a rule's path is compiled to.
type pathForm struct {
	glob string
	// subtree matches what lies below a match of glob.
	subtree string
	// byName says that glob is one name, to be found at any depth.
	byName bool
	// plain says that glob has no special character.
	plain bool
}

func compilePath(rule thread.Rule) (pathForm, error) {
	switch {
	case fromHome(rule.Path):
		return pathForm{}, errors.New("starts with ~, which is not expanded: give the absolute path")
	case strings.HasPrefix(rule.Path, "!"):
		return pathForm{}, errors.New("starts with !, but a rule cannot be negated")
	case slices.Contains(strings.Split(rule.Path, "/"), ".."):
		return pathForm{}, errors.New("contains ..: give the absolute path")
	case !doublestar.ValidatePattern(rule.Path):
		return pathForm{}, errors.New("is not a valid glob: check its brackets, braces and backslashes")
	case HasMoreAlternatives(rule.Path, maxAlternatives):
		return pathForm{}, errors.New("has too many {a,b} alternatives: split it into several rules")
	}
	glob := path.Clean(rule.Path)
	byName := !strings.Contains(strings.TrimRight(rule.Path, "/"), "/")
	if glob == "." || glob == "**" {
		glob, byName = "**", false
	}
	if glob == "/" {
		glob, byName = "/**", false
	}
	if rule.Effect != thread.EffectAllow {
		glob = foldCase(glob)
	}
	plain := !strings.ContainsAny(glob, globCharacters)
	return pathForm{glob: glob, subtree: glob + "/**", byName: byName, plain: plain}, nil
}

// HasMoreAlternatives reports whether a glob's {a,b} groups may combine in more than limit ways.
func HasMoreAlternatives(glob string, limit int) bool {
	count := 1
	for _, group := range strings.Split(glob, "{")[1:] {
		if count *= strings.Count(group, ",") + 1; count > limit {
			return true
		}
	}
	return false
}

// matches reports whether the rule takes in a file, for a tool. One that restricts changes needs no path for that.
func (r *rule) matches(tool, workspace, file string) bool {
	restricts := r.Effect != thread.EffectAllow
	if r.Path == "" {
		return restricts && (r.Tool == patchTool || r.Tool == editsTool) && r.binds(tool)
	} else if !r.binds(tool) {
		return false
	}
	if restricts {
		workspace, file = foldCase(workspace), foldCase(file)
	}
	if isAbs(r.glob) {
		return r.covers(file)
	}
	relative, inside := below(workspace, file)
	if !r.byName {
		return inside && r.covers(relative)
	}
	// A name restricts wherever it is, but grants only in the workspace.
	if !inside && !restricts {
		return false
	}
	for name := range strings.SplitSeq(relative, "/") {
		if name == r.glob || !r.plain && name != "" && doublestar.MatchUnvalidated(r.glob, name) {
			return true
		}
	}
	return false
}

// binds has a rule that holds back read hold back grep too, which would show the same text. A patch can write and edit.
func (r *rule) binds(tool string) bool {
	restricts := r.Effect != thread.EffectAllow
	return r.Tool == "" || r.Tool == tool || restricts && r.Tool == "read" && tool == "grep" ||
		r.Tool == editsTool && editTools[tool] || restricts && editTools[r.Tool] && tool == patchTool
}

func (r *rule) covers(file string) bool {
	if r.plain {
		return within(r.glob, file)
	}
	return doublestar.MatchUnvalidated(r.glob, file) || doublestar.MatchUnvalidated(r.subtree, file)
}

// below returns file relative to dir if it is dir or lies in it, and otherwise
// file as it is.
func below(dir, file string) (relative string, inside bool) {
	rest, ok := strings.CutPrefix(file, strings.TrimSuffix(dir, "/"))
	if !ok || dir == "" || file == "" || rest != "" && rest[0] != '/' {
		return file, false
	}
	return strings.TrimPrefix(rest, "/"), true
}

func within(dir, file string) bool {
	_, inside := below(dir, file)
	return inside
}

// foldCase makes equal the names that the usual file system takes for the same.
func foldCase(name string) string {
	if runtime.GOOS == "darwin" {
		return strings.ToLower(name)
	}
	return name
}

func isAbs(name string) bool { return strings.HasPrefix(name, "/") }

func fromHome(name string) bool { return strings.HasPrefix(name, "~") }

// floating reports whether a path starts from a directory that only the shell knows.
func floating(name string) bool {
	return fromHome(name) || name == "$" || strings.HasPrefix(name, "$/")
}

func join(dir, name string) string {
	if isAbs(name) || floating(name) && !strings.Contains(name, "..") {
		return path.Clean(name)
	}
	return path.Join(dir, name)
}
