package git

import (
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/git-pkgs/gitignore"

	"github.com/holdfast-runtime/holdfast/internal/workspace/fspath"
)

// View is what git makes of the names in one directory. The zero value shows all.
type View struct {
	files []ignoreFile
	rules *gitignore.Matcher
	// index is that of the repository at top, and nil outside one.
	index   func() *Index
	tracked func() tracked
	top     string
	// personal is the user's ignore file, for every repository.
	personal string
}

type ignoreFile struct{ dir, content string }

// ViewAbove gathers the ignore rules from the directories above start, up to
// its repository's root or, outside a repository, the workspace.
func ViewAbove(start, workspace string) View { return View{}.Above(start, workspace) }

// ViewFor returns a view that knows the ignore file of the user with this home, if any.
func ViewFor(home string) View {
	if home == "" {
		return View{}
	}
	path := home + "/.config/git/ignore"
	var search func(*Config)
	search = func(config *Config) {
		for _, entry := range config.Entries {
			if entry.Key == "core.excludesfile" {
				path = fspath.FromHome(home, entry.Value)
			} else if entry.Key == "include.path" && entry.Included != nil {
				search(entry.Included)
			}
		}
	}
	search(ReadConfig(home+"/.config/git/config", home))
	search(ReadConfig(home+"/.gitconfig", home))
	if !filepath.IsAbs(path) {
		return View{}
	}
	return View{personal: fspath.Real(path)}
}

// Above is [ViewAbove], from a view that has entered no directory.
func (v View) Above(start, workspace string) View {
	dir, _ := Find(start)
	if dir == "" {
		if dir = start; fspath.Within(workspace, start) {
			dir = workspace
		}
	}
	for name := range strings.FieldsFuncSeq(start[len(dir):], func(r rune) bool { return r == '/' }) {
		v, dir = v.Enter(dir), filepath.Join(dir, name)
		// Whoever searches an ignored directory by name wants to see into it.
		if v.ignores(dir, true) {
			v.files, v.rules = nil, nil
		}
	}
	return v
}

// Enter adds a directory's own rules. A repository's root starts afresh.
func (v View) Enter(dir string) View { return v.EnterListed(dir, func(string) bool { return true }) }

// EnterListed is [View.Enter] for a caller that knows which names the directory may have.
func (v View) EnterListed(dir string, has func(name string) bool) View {
	if has(".git") && IsTop(dir) {
		v = View{personal: v.personal}
		if own, common := Dirs(filepath.Join(dir, ".git")); own != "" {
			v.top, v.index = dir, sync.OnceValue(func() *Index { return ReadIndex(own) })
			v.tracked = sync.OnceValue(func() tracked { return ReadIndex(own).tracked() })
			v.add(dir, v.personal)
			v.add(dir, common+"/info/exclude")
		}
	}
	if has(".gitignore") {
		v.add(dir, filepath.Join(dir, ".gitignore"))
	}
	return v
}

func (v *View) add(dir, path string) {
	if content, _ := fspath.ReadFile(path, fspath.MaxTextBytes); content != "" {
		v.files, v.rules = append(slices.Clip(v.files), ignoreFile{dir, content}), gitignore.New("")
		for _, file := range v.files {
			v.rules.AddPatterns([]byte(file.content), v.below(file.dir))
		}
	}
}

// Shows reports whether git would show a path: it is not ignored, or is tracked all the same.
func (v View) Shows(path string, isDir bool) bool {
	return !v.ignores(path, isDir) || v.index != nil && v.tracked().has(fspath.Relative(v.top, path), isDir)
}

// Holds reports whether the repository's index has a file with this content.
func (v View) Holds(content string) bool { return v.index != nil && v.index().Holds(content) }

func (v View) ignores(path string, isDir bool) bool {
	return v.rules != nil && v.rules.MatchPath(v.below(path), isDir)
}

// below leaves out the directories above the first rules, each of which the matcher would try.
func (v View) below(path string) string {
	return strings.TrimPrefix(strings.TrimPrefix(path, v.files[0].dir), "/")
}
