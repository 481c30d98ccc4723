package sandbox

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/holdfast-runtime/holdfast/internal/base/text"
	"github.com/holdfast-runtime/holdfast/internal/workspace/fspath"
	"github.com/holdfast-runtime/holdfast/internal/workspace/git"
)

// Git would record what stands in for a secret file. So commands see copies of the repository's
// config and attributes, in which a filter answers for that file with what the index already holds.
// These two outrank .gitattributes, and need no variable that a command could drop.
const (
	indexFilter = "\n\n[filter \"holdfast\"]\nclean = git cat-file blob :0:%f\nsmudge = cat\nrequired\n"
	// Without -diff, `git log -p` and `git show` would print the secrets.
	indexAttributes = "filter=holdfast -diff -text -ident !eol !working-tree-encoding"
	// maxPatternBytes keeps a line of attributes shorter than those that git ignores.
	maxPatternBytes = 1900
)

var fixtureWords = text.Lazy(`(?i)(^|[^a-z])(test(s|ing|data|utils?|certs?|keys?)?|fixtures?|specs?|` +
	`examples?|samples?|mocks?|e2e|vendor|third_party)([^a-z]|$)`)

// index returns that of the repository with a path, and the path's name in it.
func (p *Plan) index(path string) (_ *git.Index, name string) {
	top, dir := git.Find(filepath.Dir(path))
	if top == "" {
		return new(git.Index), path
	}
	if dir != p.indexed {
		p.indexed, p.lastIndex = dir, git.ReadIndex(dir)
	}
	return p.lastIndex, fspath.Relative(top, path)
}

// tracks reports whether git may be tracking a path.
func (p *Plan) tracks(path string, isDir bool) bool {
	index, name := p.index(path)
	return index.Partial || index.Tracks(name, isDir)
}

// harmless reports whether a file only has a secret's name: it is a fixture as it was
// committed, or a plain copy of the .env.example beside it.
func (p *Plan) harmless(path string) bool {
	if index, name := p.index(path); fixtureWords().MatchString(name) {
		if content, ok := fspath.ReadFile(path, fspath.MaxTextBytes); ok && index.Holds(content) {
			return true
		}
	}
	return slices.ContainsFunc(exampleSuffixes, func(suffix string) bool {
		example := fspath.ReadText(filepath.Join(filepath.Dir(path), ".env."+suffix))
		return example != "" && example == fspath.ReadText(path) && filepath.Base(path) != ".env."+suffix
	})
}

// replaceSecret hides a file behind a comment and its public settings. A tracked file that git cannot be
// given the filter for gets no stand-in, so that git fails on it and records nothing.
func (p *Plan) replaceSecret(path string, info os.FileInfo) {
	if !p.hide(path) {
		return
	}
	top, gitDir := git.Find(filepath.Dir(path))
	tracked := p.tracks(path, false)
	// A checkout or `git add -f` can make a file tracked, but a new repository must be free to set its config.
	mayTrack := tracked || !p.request.look && !slices.Contains(p.request.Made, gitDir)
	filtered := top != "" && mayTrack && p.filter(top, path)
	switch settings, withheld := dotenvStandIn(path); {
	case !tracked:
		p.standIns = append(p.standIns, standIn{original: path, text: placeholder + settings, withheld: withheld})
	case filtered && info.Size() <= fspath.MaxTextBytes:
		// Git takes a file of another size or mode for changed, without asking the filter.
		p.standIns = append(p.standIns, standIn{
			original: path, text: ofSize(settings, int(info.Size())), mode: info.Mode() & 0o100, withheld: withheld,
		})
		if !slices.Contains(p.filtered, top) {
			p.filtered = append(p.filtered, top)
		}
	}
}

// ofSize returns as many whole lines of some settings as fit, with their dummies shortened if need be, and then
// as much of the placeholder.
func ofSize(settings string, size int) string {
	if len(settings) > size {
		settings = strings.ReplaceAll(settings, dummySecret, dummyMark)
		settings = settings[:strings.LastIndexByte(settings[:min(size, len(settings))], '\n')+1]
	}
	if size -= len(settings); size == 0 {
		return settings
	}
	return settings + (strings.TrimSpace(placeholder) + strings.Repeat(" ", size))[:size-1] + "\n"
}

// filter reports whether it could put a file of a work tree under the filter.
func (p *Plan) filter(top, path string) bool {
	pattern := git.Escape(globEscapes.Replace(path[len(strings.TrimSuffix(top, "/")):]))
	_, common := git.Dirs(filepath.Join(top, ".git"))
	config, attributes := under(common, "config"), under(common, "info/attributes")
	if len(pattern) > maxPatternBytes || !fspath.Exists(config) || !p.overlay(config) || !p.overlay(attributes) {
		return false
	}
	if !strings.HasSuffix(p.overlays[config], indexFilter) {
		p.overlays[config] += indexFilter
	}
	p.overlays[attributes] += fmt.Sprintf("\n\"%s\" %s\n", pattern, indexAttributes)
	return true
}

// overlay starts a copy of one of git's files, if commands could read and make that file anyway.
func (p *Plan) overlay(path string) bool {
	if _, started := p.overlays[path]; started {
		return true
	}
	content, ok := fspath.ReadFile(path, fspath.MaxTextBytes)
	if !ok && fspath.Exists(path) || fspath.Real(path) != path || !p.Writable.Has(path) ||
		p.Hidden().Has(path) {
		return false
	}
	p.overlays[path] = content
	return true
}

// prepareOverlays makes the files that are missing, since only what exists can be covered. An
// empty one changes nothing for git. Where that fails, git could not write its index either.
func (p *Plan) prepareOverlays() {
	for path, text := range p.overlays {
		_ = inWritable(p.Writable, path, func(root *os.Root, name string) error {
			_ = root.Mkdir(filepath.Dir(name), 0o755)
			return createFile(root, name, "", 0o644)
		})
		if fspath.Exists(path) {
			p.standIns = append(p.standIns, standIn{original: path, text: text, overlay: true})
		}
	}
}

// Script returns what the shell runs for a command. `git reset --hard` would try to rewrite a
// stand-in whose times are not those in the index, so git first looks at each, as `git status` does.
func (p *Plan) Script(command string) string {
	if !strings.Contains(command, "git ") || p.request.look {
		return command
	}
	for _, top := range p.filtered {
		top = strings.ReplaceAll(top, "'", `'\''`)
		command = "git -C '" + top + "' update-index -q --refresh >/dev/null 2>&1; " + command
	}
	return command
}

var globEscapes = strings.NewReplacer(`\`, `\\`, "*", `\*`, "?", `\?`, "[", `\[`, " ", `\ `)

// adjustGit gives the workspace's repositories the settings that keep git's everyday work
// from tripping over the sandbox. Those that a test makes in TMPDIR are left alone.
func (p *Plan) adjustGit() {
	var settings []git.Entry
	if fspath.Exists(filepath.Join(p.top, ".git")) {
		// Checking out a remote's branch would fail halfway, at recording its upstream.
		settings = append(settings, git.Entry{Key: "branch.autosetupmerge", Value: "false"})
	}
	if rules := p.ignoreRules(); rules != "" {
		ignore := standIn{text: p.usersGitFile(p.excludes, "git/ignore") + rules}
		p.replace(ignore)
		settings = append(settings, git.Entry{Key: "core.excludesfile", Value: standInMark + "/" + ignore.name()})
	}
	var keys []string
	for _, dir := range fspath.Outermost([]string{p.top, p.git}) {
		pattern := strings.ReplaceAll(globEscapes.Replace(strings.TrimSuffix(dir, "/")), "\n", "?")
		keys = append(keys, "includeIf.gitdir:"+pattern+"/.path")
	}
	if p.request.look {
		settings, keys = append(settings, p.lookingGit()...), []string{"include.path"}
	}
	count, err := strconv.Atoi(cmp.Or(p.env.get("GIT_CONFIG_COUNT"), "0"))
	if err != nil || len(settings) == 0 {
		return
	}
	for _, key := range keys {
		p.variables = append(p.variables,
			fmt.Sprintf("GIT_CONFIG_KEY_%d=%s", count, key), fmt.Sprint("GIT_CONFIG_COUNT=", count+1))
		p.replace(standIn{variable: fmt.Sprint("GIT_CONFIG_VALUE_", count), text: git.FormatConfig(settings)})
		count++
	}
}

// ignoreRules keeps `git add -A` from recording what stands in for a secret file.
func (p *Plan) ignoreRules() string {
	var rules strings.Builder
	for _, path := range p.Secrets {
		if fspath.Within(p.top, path) {
			top, _ := git.Find(filepath.Dir(path))
			if !fspath.Within(p.top, top) {
				top = p.top
			}
			relative := globEscapes.Replace(path[len(strings.TrimSuffix(top, "/")):])
			rules.WriteString("\n" + strings.ReplaceAll(relative, "\n", "?"))
		}
	}
	return rules.String()
}

// usersGitFile returns the text of the file that git's config names, or else of the one in its usual place.
func (p *Plan) usersGitFile(named, usual string) string {
	path := fspath.Real(cmp.Or(named, under(p.env.dir("XDG_CONFIG_HOME", ".config"), usual)))
	if p.Closes(path) || p.Hidden().Has(path) || p.request.Forbidden(path) {
		return ""
	}
	return fspath.ReadText(path)
}
