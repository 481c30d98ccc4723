// Package sandbox confines commands with what the operating system offers:
// Landlock and namespaces on Linux, Seatbelt on macOS.
//
// The daemon works out a [Profile] for each command. A helper process, started
// with [Profile.Isolate], then runs the command with [Profile.Start].
package sandbox

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
)

// Options is what holds for all commands.
type Options struct {
	// Env is the commands' environment, which says where home and caches are.
	Env []string
	// Private lists what commands can neither read nor write: absolute, with
	// symlinks resolved. The paths need not exist.
	Private []string
	// Writable lists caches beyond the usual ones.
	Writable []string
}

// Sandbox makes profiles. It is safe for concurrent use.
type Sandbox struct {
	system  system
	home    string
	private []string
	caches  []cache
}

// New finds out what this system can enforce, which may start a process. Its
// error says why there is no sandbox.
func New(options Options) (*Sandbox, error) {
	system, err := probe()
	if err != nil {
		return nil, err
	}
	env := environment(options.Env)
	s := &Sandbox{system: system, private: options.Private, caches: findCaches(env, options.Writable)}
	if home := env.get("HOME"); filepath.IsAbs(home) {
		s.home = resolve(home)
	}
	return s, nil
}

// Limits says, in a sentence each, what the sandbox stops on other systems but
// not on this one.
func (s *Sandbox) Limits() []string { return s.system.limits() }

// Caution is the limit that whoever approves a command should know, if any.
func (s *Sandbox) Caution() string { return s.system.caution() }

// Check returns an error if commands cannot be confined to the workspace.
func (s *Sandbox) Check(workspace string) error {
	writable, _ := s.writable(workspace)
	return s.check(workspace, writable)
}

// Request describes one command. Its paths are absolute, with symlinks resolved.
type Request struct {
	Workspace string
	Temp      string
	Network   bool
	// Forbidden says which files are secret. It may be nil.
	Forbidden func(path string) bool
}

// Profile returns what the command may do.
func (s *Sandbox) Profile(request Request) (*Profile, error) {
	for _, cache := range s.caches {
		if !withinAny(s.private, cache.path) {
			cache.create()
		}
	}
	writable, readOnly := s.writable(request.Workspace)
	writable = outermost(append(writable, request.Temp))
	if private, ok := container(s.private, request.Temp); ok {
		return nil, fmt.Errorf("the temporary directory lies in %s, which commands must not reach: start holdfast with another TMPDIR", private)
	}
	if err := s.check(request.Workspace, writable); err != nil {
		return nil, err
	}
	profile := &Profile{
		Workspace: request.Workspace,
		Writable:  writable,
		ReadOnly:  readOnly,
		Private:   outermost(s.private),
		Network:   request.Network,
		System:    s.system,
	}
	if request.Forbidden != nil {
		profile.Secrets = findSecrets(profile, s.home, request.Forbidden)
	}
	return profile, nil
}

// writable returns the trees that a workspace's commands may write, and the
// exceptions inside them.
func (s *Sandbox) writable(workspace string) (writable, readOnly []string) {
	if git := sharedGitDir(workspace); git != "" && !within(workspace, git) {
		writable = append(writable, git)
		readOnly = []string{filepath.Join(git, "hooks"), filepath.Join(git, "config")}
	}
	for _, cache := range s.caches {
		writable = append(writable, cache.path)
	}
	writable = slices.DeleteFunc(writable, func(path string) bool { return !exists(path) || withinAny(s.private, path) })
	return outermost(append(writable, workspace)), readOnly
}

func (s *Sandbox) check(workspace string, writable []string) error {
	if private, ok := container(s.private, workspace); ok {
		return fmt.Errorf("the workspace lies in %s, which is holdfast's own and which commands must not reach: use another workspace", private)
	}
	for _, private := range outermost(s.private) {
		if root, ok := container(writable, private); ok {
			if err := s.system.canHide(private, root); err != nil {
				return fmt.Errorf("holdfast's own %s lies in %s, which commands may write, and %w: move it elsewhere", private, root, err)
			}
		}
	}
	return nil
}

// Profile is what one command may do: read all that is not hidden, and write
// only what is listed. Its fields are exported so that it can be encoded.
type Profile struct {
	Workspace string
	// Writable holds no path that lies in another.
	Writable []string
	ReadOnly []string
	// Private is always hidden, Secrets as far as the system can.
	Private []string
	Secrets []string
	Network bool
	System  system
}

func (p *Profile) hidden() []string { return slices.Concat(p.Private, p.Secrets) }

// pinned returns the writable directories above what is protected. Renaming
// one would move that to a path which the next command's profile does not name.
func (p *Profile) pinned() []string {
	var dirs []string
	for _, path := range slices.Concat(p.Private, p.ReadOnly) {
		root, ok := container(p.Writable, path)
		for dir := filepath.Dir(path); ok && len(dir) > len(root); dir = filepath.Dir(dir) {
			dirs = append(dirs, dir)
		}
	}
	slices.Sort(dirs)
	return slices.Compact(dirs)
}

// environment is a list of NAME=value, in which the last of a name counts.
type environment []string

func (e environment) get(name string) string {
	for _, entry := range slices.Backward(e) {
		if value, ok := strings.CutPrefix(entry, name+"="); ok {
			return value
		}
	}
	return ""
}
