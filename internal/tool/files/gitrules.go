package files

import (
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/holdfast-runtime/holdfast/internal/tool/files/ignore"
)

const maxIgnoreBytes = 256 << 10

// inheritedRules gathers the ignore rules from the directories above start, up
// to its repository's root or, outside a repository, the workspace.
func inheritedRules(at scope, start string) *ignore.Rules {
	top := start
	if _, inside := at.relative(start); inside {
		top = at.Workspace
	}
	for dir := start; ; dir = filepath.Dir(dir) {
		if _, err := os.Lstat(filepath.Join(dir, ".git")); err == nil {
			top = dir
			break
		}
		if dir == "/" {
			break
		}
	}
	var rules *ignore.Rules
	for name := range strings.FieldsFuncSeq(strings.TrimPrefix(start, top), func(r rune) bool { return r == '/' }) {
		if dir, err := os.OpenRoot(top); err == nil {
			rules = rulesIn(dir, top, rules)
			dir.Close()
		}
		// Whoever searches an ignored directory by name wants to see into it.
		if top = filepath.Join(top, name); rules.Ignores(top, true) {
			rules = nil
		}
	}
	return rules
}

// rulesIn adds a directory's own rules. A repository's root starts afresh.
func rulesIn(dir *os.Root, path string, outer *ignore.Rules) *ignore.Rules {
	if info, err := dir.Lstat(".git"); err == nil {
		gitDir := filepath.Join(path, ".git")
		if !info.IsDir() {
			gitDir = linkedGitDir(path, readSmall(dir, ".git"))
		}
		outer = ignore.Add(nil, path, readSmallIn(filepath.Join(gitDir, "info"), "exclude"))
	}
	return ignore.Add(outer, path, readSmall(dir, ".gitignore"))
}

// linkedGitDir follows the .git file of a worktree or submodule.
func linkedGitDir(workTree, link string) string {
	follow := func(from, to string) string {
		if to = strings.TrimSpace(to); filepath.IsAbs(to) {
			return to
		}
		return filepath.Join(from, to)
	}
	gitDir := follow(workTree, strings.TrimPrefix(link, "gitdir:"))
	return follow(gitDir, readSmallIn(gitDir, "commondir"))
}

// readSmall returns the start of a regular file, or "" if it cannot be read.
func readSmall(dir *os.Root, name string) string {
	file, _, err := openFile(dir, name)
	if err != nil {
		return ""
	}
	defer file.Close()
	content, _ := io.ReadAll(io.LimitReader(file, maxIgnoreBytes)) // Git too makes do with what it can read.
	return string(content)
}

func readSmallIn(path, name string) string {
	// The "/." fails on a FIFO, where a plain open would block.
	dir, err := os.OpenRoot(path + "/.")
	if err != nil {
		return ""
	}
	defer dir.Close()
	return readSmall(dir, name)
}
