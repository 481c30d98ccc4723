// Package sandbox works out what a command may do. It makes a [Plan] for each, whose profile
// package confine enforces. A [Watch] puts back what the system could not keep read-only.
package sandbox

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"os/user"
	"path/filepath"
	"slices"
	"sync"

	"github.com/holdfast-runtime/holdfast/internal/workspace/confine"
	"github.com/holdfast-runtime/holdfast/internal/workspace/environ"
	"github.com/holdfast-runtime/holdfast/internal/workspace/fspath"
	"github.com/holdfast-runtime/holdfast/internal/workspace/git"
)

// Options is what holds for all commands.
type Options struct {
	// Private lists what commands can neither read nor write: absolute, with
	// symlinks resolved. The paths need not exist.
	Private []string
	// Writable lists caches beyond the usual ones.
	Writable []string
	// Temp holds the turns' temporary directories, which are closed to each other.
	Temp string
	// Workspace is the operator's own, which walled commands never find.
	Workspace string
	// MaxLandlock, if set, imitates a kernel with no later version of Landlock.
	MaxLandlock int
}

// Sandbox makes plans. It is safe for concurrent use.
type Sandbox struct {
	options Options
	system  confine.System
	homes   []string
	canWall func() error
}

// New finds out what this system can enforce, which may start a process. Its
// error says why there is no sandbox. The home directory in the daemon's env is closed too.
func New(env []string, options Options) (*Sandbox, error) {
	system, err := confine.Probe(options.MaxLandlock)
	if err != nil {
		return nil, err
	}
	homes := []string{environment(env).get("HOME")}
	if account, err := user.Current(); err == nil {
		homes = append(homes, account.HomeDir)
	}
	return &Sandbox{options: options, system: system, homes: homes, canWall: sync.OnceValue(system.CanWall)}, nil
}

// Request describes one command. Its paths are absolute, with symlinks resolved.
type Request struct {
	// Dir is where in the workspace the command starts, if not in its root.
	Workspace, Dir string
	// Env is the command's environment, which says where its home, tools and caches are.
	Env     []string
	Network bool
	// Granted lists what it may read, or connect to, although that is closed.
	Granted fspath.Trees
	// Readable lists more directories that it may read, but for the secret files in them.
	Readable []string
	// Pinned lists what runs outside the sandbox, and so is read-only where the system can make it so.
	Pinned []string
	// Walled says that it has only its workspace, its temporary directory and the system's programs.
	Walled bool
	// SecretEnv says that Env holds a secret that was granted.
	SecretEnv bool
	// Made lists the git directories and keys that this turn's commands created. They are
	// neither read-only nor hidden, so that they can be set up and removed.
	Made []string
	// Forbidden says which files are secret and not granted.
	Forbidden func(path string) bool
	// Suspects include all that is forbidden, and spare the search the other files.
	Suspects Suspects
	// The rest is set by [Request.ToLook]. Undiffed is nil unless git may print the content of files.
	look     bool
	named    []string
	undiffed func(top string) string
}

// Plan is the profile of a command that has not started, and how it came about.
type Plan struct {
	confine.Profile
	// Exposes says which promise the sandbox cannot keep for the command, if any.
	Exposes string

	request Request
	listed  map[string]dirEntries
	// top is the tree that the workspace is part of, and git its git directory if that lies outside the workspace.
	top, git string
	env      environment
	homes    fspath.Trees
	// caches are those that it may write, and cached their paths.
	caches   []cache
	cached   fspath.Trees
	standIns []standIn
	// overlays are the texts that cover git's files, and filtered the work trees with a tracked stand-in.
	overlays map[string]string
	filtered []string
	// lastIndex is that of the git directory indexed, while the search goes on.
	lastIndex *git.Index
	indexed   string
	// logins are the repositories' config files whose overlays lack a login.
	logins []string
	// gitConfigs are the user's own, and excludes and attributes the files of such rules that git's config names.
	gitConfigs           []*git.Config
	excludes, attributes string
	// variables point tools at the commands' own caches.
	variables []string
	// path has the directories of the PATH, and programs those that are open although no known toolchain holds them.
	path, programs []string
	// repositories are the git directories and .git links that it could change.
	repositories []string
	controls     map[string]controlKind
}

// Plan works out what a command may do, and changes nothing. Its error says why
// the command cannot be confined.
func (s *Sandbox) Plan(ctx context.Context, request Request) (*Plan, error) {
	if request.Walled {
		return s.wall(ctx, request)
	}
	p := s.outline(request)
	if err := p.check(); err != nil {
		return nil, err
	}
	p.survey(ctx)
	p.findControls()
	p.Open, p.Secrets = fspath.Outermost(p.Open), fspath.Outermost(p.Secrets)
	p.adjustGit()
	p.listed, p.lastIndex, p.gitConfigs = nil, nil, nil // A plan is kept for as long as its processes.
	return p, ctx.Err()
}

// bounds is the part of a plan that says what is closed, and what is writable.
func (s *Sandbox) bounds(request Request) *Plan {
	p := &Plan{request: request, env: request.Env, listed: map[string]dirEntries{}}
	p.Workspace, p.Network = request.Workspace, request.Network
	p.Private, p.System = fspath.Outermost(s.options.Private), s.system
	for _, dir := range filepath.SplitList(p.env.get("PATH")) {
		if dir = filepath.Clean(dir); filepath.IsAbs(dir) && !slices.Contains(p.path, dir) {
			p.path = append(p.path, dir)
		}
	}
	p.gitConfigs = p.env.gitConfigs()
	p.closeHomes(s)
	p.top, p.git = p.repository()
	p.findCaches(s.options.Writable)
	p.Writable = fspath.Outermost(slices.Concat(p.cached, []string{p.Workspace, p.git}))
	return p
}

// outline is the part of a plan that takes no search of the workspace.
func (s *Sandbox) outline(request Request) *Plan {
	p := s.bounds(request)
	if request.look {
		p.closeMachine()
	}
	p.borrow()
	p.openToolchains()
	p.openSettings()
	p.Open = append(p.Open, p.top)
	for _, dir := range request.Readable {
		if dir = p.open(dir); dir != "" {
			p.programs = append(p.programs, dir) // They are searched for secrets.
		}
	}
	p.grant()
	return p
}

// Reads answers for single paths what a plan would, for tools that work outside the sandbox.
func (s *Sandbox) Reads(request Request) func(path string) bool {
	p := s.outline(request)
	return func(path string) bool {
		return !p.Closes(path) && !p.Hidden().Has(path) && !fspath.Within("/dev", path) && !p.personal(path) &&
			(request.Granted.Has(path) || !HoldsNpmLogin(path) && !holdsGitLogin(path))
	}
}

// Controls reports whether git or a shell runs what a path holds.
func (s *Sandbox) Controls(request Request, path string) bool {
	p := s.bounds(request)
	if p.homes.Under(p.Workspace) {
		p.openToolchains() // They are read-only too.
	}
	top, _ := git.Find(filepath.Dir(path))
	p.repositories = []string{under(top, ".git")}
	p.findControls()
	return p.ReadOnly.Has(path) || p.isControl(path)
}

func (p *Plan) dir() string { return cmp.Or(p.request.Dir, p.Workspace) }

func (p *Plan) expose(cause string) { p.Exposes = cmp.Or(p.Exposes, cause) }

// repository returns the tree that the workspace is part of, and the git directory
// outside the workspace that its commits write to. A repository of a whole home
// directory does not count, since its history would show what is closed.
func (p *Plan) repository() (top, shared string) {
	top, _ = git.Find(p.Workspace)
	if top == "" || top != p.Workspace && slices.Concat(p.homes, p.Closed).Under(top) {
		return p.Workspace, ""
	}
	if shared = git.SharedDir(p.Workspace); p.Private.Has(shared) {
		shared = ""
	}
	return top, shared
}

func (p *Plan) check() error {
	if private := p.Private.Root(p.Workspace); private != "" {
		return fmt.Errorf("the workspace lies in %s, which is holdfast's own and which commands must not reach: "+
			"use another workspace", private)
	}
	for _, private := range p.Private {
		if root := p.Writable.Root(private); root != "" {
			if err := p.System.CanHide(private, root); err != nil {
				return fmt.Errorf("holdfast's own %s lies in %s, which commands may write, and %w: move it elsewhere",
					private, root, err)
			}
		}
	}
	return nil
}

func (p *Plan) grant() {
	for _, path := range p.request.Granted {
		if info, err := os.Lstat(path); err == nil && !p.Private.Has(path) {
			if p.Open = append(p.Open, path); info.Mode().Type() == os.ModeSocket {
				p.Sockets = append(p.Sockets, path)
			}
		}
	}
}

// Prepare completes the profile for a turn's temporary directory, and makes the files
// that it counts on. It returns the variables to add to the command's environment.
func (p *Plan) Prepare(temp string) ([]string, error) {
	if private := p.Private.Root(temp); private != "" {
		return nil, fmt.Errorf("the temporary directory lies in %s, which commands must not reach: "+
			"start holdfast with another TMPDIR", private)
	}
	p.prepareOverlays()
	if p.Writable = fspath.Outermost(append(p.Writable, temp)); p.request.look {
		p.freeze()
	}
	for _, cache := range p.caches {
		cache.create()
	}
	p.makeMountPoints()
	variables, err := p.writeStandIns(temp)
	return slices.Concat(p.variables, variables, p.walledVariables(temp)), err
}

// environment is a list of NAME=value, in which the last of a name counts.
type environment []string

func (e environment) get(name string) string { return environ.Getenv(e)(name) }

// dir returns what a variable names, or else its default in the home directory.
func (e environment) dir(variable, inHome string) string {
	return cmp.Or(e.get(variable), under(e.get("HOME"), inHome))
}

// expand interprets a leading ~/.
func (e environment) expand(path string) string { return fspath.FromHome(e.get("HOME"), path) }

// under returns "" if the directory is unknown.
func under(dir, name string) string {
	if dir == "" {
		return ""
	}
	return filepath.Join(dir, name)
}
