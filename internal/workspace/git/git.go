// Package git reads git's files. They are not asked of git itself, which would run
// what a command had put in the repository's config, outside the sandbox.
package git

import (
	"path/filepath"
	"slices"
	"strings"

	"github.com/holdfast-runtime/holdfast/internal/workspace/fspath"
)

// Find returns the top of the work tree that holds dir, and where its git
// directory claims to be. Both are empty outside a repository.
func Find(start string) (top, gitDir string) {
	for dir := start; ; dir = filepath.Dir(dir) {
		if entry := filepath.Join(dir, ".git"); IsTop(dir) || dir == start && fspath.Exists(entry) {
			if gitDir = follow(entry); gitDir != entry || fspath.Exists(entry+"/.") {
				return dir, gitDir
			}
		}
		if dir == filepath.Dir(dir) {
			return "", ""
		}
	}
}

// IsTop reports whether a repository begins at dir. An empty .git is none: other agents' sandboxes leave one in /tmp.
func IsTop(dir string) bool {
	entry := filepath.Join(dir, ".git")
	return fspath.Exists(entry) && (!fspath.Exists(entry+"/.") || len(fspath.ReadDir(entry, 1)) > 0)
}

// follow returns where a .git file or link points.
func follow(entry string) string {
	dir := fspath.Real(entry)
	if target, ok := strings.CutPrefix(fspath.ReadText(dir), "gitdir: "); ok {
		return fspath.Follow(filepath.Dir(entry), target)
	}
	return dir
}

// IsDir tells a git directory by what is in it, as git does.
func IsDir(dir string) bool {
	has := func(name string) bool { return fspath.Exists(filepath.Join(dir, name)) }
	return has("HEAD") && (has("objects") && has("refs") || has("commondir"))
}

// Dirs returns the git directory that an entry is or points to, and the one with its config and
// hooks, which differs for a linked worktree. Both are empty if there is none.
func Dirs(entry string) (own, common string) {
	if own = follow(entry); !filepath.IsAbs(entry) || !IsDir(own) {
		return "", ""
	}
	common = fspath.Follow(own, fspath.ReadText(fspath.Follow(own, "commondir")))
	if !fspath.Exists(filepath.Join(common, "objects")) {
		return own, own
	}
	return own, common
}

// SharedDir returns the directory outside a workspace that a commit in it writes to, if any. A
// command can rewrite the workspace's .git file, so that counts only if the place it names points back.
func SharedDir(workspace string) string {
	top, dir := Find(workspace)
	if top == "" || fspath.Within(workspace, dir) {
		return ""
	}
	entry := filepath.Join(top, ".git")
	pointsTo := func(link, target string) bool { return link != "" && fspath.Follow(dir, link) == target }
	namesTop := func(e Entry) bool { return e.Key == "core.worktree" && pointsTo(e.Value, top) }
	switch parent := filepath.Dir(dir); {
	case filepath.Base(parent) == "worktrees" && pointsTo(fspath.ReadText(dir+"/gitdir"), entry):
		dir = filepath.Dir(parent)
	case dir != entry && !slices.ContainsFunc(ReadConfig(dir+"/config", "").Entries, namesTop):
		return ""
	}
	if !IsDir(dir) {
		return ""
	}
	return dir
}
