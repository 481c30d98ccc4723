package sandbox

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/holdfast-runtime/holdfast/internal/workspace/fspath"
)

// maxSecrets bounds the mounts of one command.
const maxSecrets = 2000

// placeholder is a comment to what loads a .env, which would fail on a file that cannot be
// opened. So do some test runners, on their way past it.
const placeholder = "# The sandbox hides this file's secrets until the user grants it.\n"

// survey finds the repositories that a command could change, and hides the secret
// files among all that was opened to it.
func (p *Plan) survey(ctx context.Context) {
	p.overlays = make(map[string]string)
	s := &scan{private: p.Private, judge: p.judge, suspects: p.suspects()}
	roots := fspath.Outermost(slices.Concat([]string{p.top, p.git}, p.programs, p.request.Granted))
	if err := s.run(ctx, roots...); err != nil {
		p.expose(fmt.Sprintf("the search for secret files could not finish, since %v", err))
	}
	for _, dir := range s.unlisted {
		p.hide(dir)
	}
	p.repositories = s.repositories
	for _, entry := range p.repositories {
		p.stripLogins(entry)
	}
	// A toolchain is too large to search, and its owner's files would lie at its top.
	for _, root := range p.Open {
		if !roots.Has(root) {
			for _, entry := range p.list(root) {
				if !entry.kind.IsDir() {
					s.judge(filepath.Join(root, entry.name), entry.kind)
				}
			}
		}
	}
}

// suspects are all files in a workspace that holds a home, whose dot files are secret by where they lie.
func (p *Plan) suspects() Suspects {
	if p.homes.Under(p.Workspace) {
		return Suspects{}
	}
	return p.request.Suspects
}

func (p *Plan) judge(path string, kind os.FileMode) verdict {
	personal := p.personal(path)
	switch at := slices.Index(p.cached, path); {
	case at >= 0 && kind.IsDir() && !p.caches[at].configured:
		return searchForRepositories // A tool's cache holds other people's files.
	case !personal && !p.request.Forbidden(path) && !HoldsNpmLogin(path):
		return search
	}
	target := fspath.Real(path)
	info, err := os.Lstat(target)
	switch {
	case err != nil, p.Private.Has(target), p.request.Granted.Has(target) && !p.request.Forbidden(target):
	case personal && target != path && !p.personal(target): // It is judged where it lies.
	case info.IsDir() && fspath.Exists(filepath.Join(target, "pyvenv.cfg")):
		return searchForRepositories // A Python environment, which is often called .env.
	case info.IsDir():
		// Git would take the files of a hidden directory for deleted.
		if target == path && !personal || p.tracks(target, true) ||
			slices.Concat(p.Open, p.Writable, p.cached).Under(target) {
			return search
		}
		p.hide(target)
	case info.Mode().Type() == os.ModeSocket:
		p.hide(target)
	case !info.Mode().IsRegular(), info.Size() == 0, slices.Contains(p.request.Made, target), p.harmless(target):
	default:
		p.replaceSecret(target, info)
	}
	return skip
}

// HoldsNpmLogin reports whether a file is a project's .npmrc that spells out a token. Most only name a variable.
func HoldsNpmLogin(path string) bool {
	return strings.HasSuffix(path, "/.npmrc") && npmLogin().MatchString(fspath.ReadText(path))
}

// collectKeys returns a judge that lists the key files that a command has made. Tests make
// and remove such keys, which hiding them would prevent.
func (p *Plan) collectKeys(made *[]string) func(string, os.FileMode) verdict {
	return func(path string, kind os.FileMode) verdict {
		if kind.IsRegular() && len(*made)+len(p.request.Made) < maxSecrets && !p.Secrets.Has(path) &&
			!slices.Contains(p.request.Made, path) && p.request.Forbidden(path) {
			*made = append(*made, path)
		}
		return search
	}
}

func isKeyName(name string) bool {
	return slices.Contains([]string{".key", ".pem", ".p12", ".pfx"}, filepath.Ext(name))
}

// projectNames are the dot files that belong to a project, also in a home directory.
var projectNames = strings.Fields(`.github .gitattributes .gitmodules .husky .githooks .pytest_cache .mypy_cache
	.ruff_cache .tox .coverage .next .env.example`)

// personal reports whether a path is among the dot files of a home directory that
// the workspace holds. They stay closed, as they are to any other workspace.
func (p *Plan) personal(path string) bool {
	return slices.ContainsFunc(p.homes, func(home string) bool {
		rest, ok := strings.CutPrefix(path, home)
		if !ok || !strings.HasPrefix(rest, "/.") || !fspath.Within(p.Workspace, home) {
			return false
		}
		name, _, _ := strings.Cut(rest[1:], "/")
		return !slices.Contains(projectNames, name) &&
			!slices.Concat(p.cached, p.request.Granted).Has(path) &&
			!slices.ContainsFunc(p.Open, func(open string) bool {
				return len(open) > len(home) && fspath.Within(open, path)
			})
	})
}

// hide keeps a path from the command, or says why that cannot be done.
func (p *Plan) hide(path string) (hidden bool) {
	switch root := p.Writable.Root(path); {
	case len(p.Secrets) >= maxSecrets:
		p.expose(fmt.Sprintf("there are more than %d secret files, which is too many to hide", maxSecrets))
	case root != "" && p.System.CanHide(path, root) != nil:
		p.expose(fmt.Sprintf("it could read %.200q, since this system allows no namespaces to hide secret files with",
			path))
	default:
		p.Secrets, hidden = append(p.Secrets, path), true
	}
	return hidden
}
