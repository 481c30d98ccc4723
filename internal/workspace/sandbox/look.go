package sandbox

import (
	"path/filepath"
	"slices"
	"strings"

	"github.com/holdfast-runtime/holdfast/internal/decide/policy"
	"github.com/holdfast-runtime/holdfast/internal/workspace/fspath"
	"github.com/holdfast-runtime/holdfast/internal/workspace/git"
)

// systemDirs hold programs and their settings, and none of the user's work.
const systemDirs = "bin sbin lib lib32 lib64 libx32 usr etc opt proc sys dev nix gnu snap " +
	"System Library Applications private"

// Freezes reports whether this system can keep a command from changing anything at all.
func (s *Sandbox) Freezes() bool { return s.system.Freezes() }

// ToLook returns the request of a command that may only look: it can write nothing and reach no network.
func (r Request) ToLook(action policy.Action, guard policy.Guard) Request {
	look := Request{
		Workspace: r.Workspace, Dir: r.Dir, Env: r.Env, Granted: r.Granted, Readable: r.Readable, Made: r.Made,
		Forbidden: guard.Conceals, Suspects: r.Suspects, look: true, named: policy.NamedPaths(action, r.Workspace),
	}
	if len(policy.GitPrints(action, r.Workspace)) > 0 {
		look.undiffed = guard.Undiffed
	}
	return look
}

// closeMachine keeps a command that only looks, which nobody has seen, out of the places that have not been
// searched for secrets. Those that it names are searched, and opened, unless they are closed to all commands.
func (p *Plan) closeMachine() {
	closed := p.Closed
	for _, entry := range p.list("/") {
		if entry.kind.IsDir() && !slices.Contains(strings.Fields(systemDirs), entry.name) {
			p.Closed = append(slices.Clip(p.Closed), "/"+entry.name)
		}
	}
	p.Closed = fspath.Outermost(p.Closed)
	for _, path := range append(p.request.named, p.request.Dir) {
		if at := strings.IndexAny(path, "*?[$"); at >= 0 {
			path = filepath.Dir(path[:at+1])
		}
		target := fspath.Real(path)
		if !fspath.Within(p.top, target) && !closed.Has(target) && !p.request.Forbidden(target) &&
			!fspath.Trees([]string{"/proc", "/sys", "/dev"}).Has(target) && p.open(target) != "" {
			p.programs = append(p.programs, target)
		}
	}
}

// freeze leaves a command that only looks nothing to write or connect to.
func (p *Plan) freeze() {
	p.Open = fspath.Outermost(append(p.Open, p.Writable...))
	p.Writable, p.ReadOnly, p.Sockets, p.caches, p.Frozen = nil, nil, nil, nil, true
}

// lookingGit returns the settings for a command that only looks. A secret that was once committed is in the
// history whether or not it is still there to hide, so git is told to leave every such file out of its diffs.
func (p *Plan) lookingGit() []git.Entry {
	// A monitor could not start, or would outlive the command.
	settings := []git.Entry{{Key: "core.fsmonitor", Value: "false"}}
	if p.request.undiffed == nil {
		return settings
	}
	rules := p.request.undiffed(p.top)
	// Only this file outranks a .gitattributes, which may name a program that decrypts them.
	if _, common := git.Dirs(filepath.Join(p.top, ".git")); common != "" && p.System.KeepsReadOnly() {
		if own := under(common, "info/attributes"); p.overlay(own) {
			p.overlays[own] += rules
		}
	}
	attributes := standIn{text: p.usersGitFile(p.attributes, "git/attributes") + rules}
	p.replace(attributes)
	return append(settings, git.Entry{Key: "core.attributesfile", Value: standInMark + "/" + attributes.name()})
}
