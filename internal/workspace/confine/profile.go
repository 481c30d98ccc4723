// Package confine holds a command to a [Profile] with what the operating system offers: Landlock
// and namespaces on Linux, Seatbelt on macOS. A helper process, started with [Profile.Isolate],
// runs the command with [Profile.Enter].
//
// That helper is this binary, and runs once this package is initialised. So keep its imports
// few and plain: each command waits for all that they bring in.
package confine

import (
	"maps"
	"path/filepath"
	"slices"
	"syscall"

	"github.com/holdfast-runtime/holdfast/internal/workspace/fspath"
)

// Profile is what one command may do: read all that is neither closed nor hidden,
// and write only what is listed.
type Profile struct {
	Workspace string
	// Writable holds no path that lies in another.
	Writable fspath.Trees
	ReadOnly fspath.Trees
	// Of the files in Closed, it can read only those in Open or Writable.
	Closed, Open fspath.Trees
	// Private is always hidden, Secrets as far as the system can.
	Private, Secrets fspath.Trees
	// Covers maps files to the copies that it finds in their place: of Secrets without the
	// credentials, and of the files of git's that make those copies safe.
	Covers map[string]string
	// Sockets are the Unix sockets outside Writable that it may connect to.
	Sockets fspath.Trees
	Network bool
	// Frozen says that nothing is writable, and that it may not change a file's attributes either.
	Frozen bool
	// Walled says that nothing exists for it but what is Open or Writable, and its own processes.
	Walled bool
	// Shared says that its helper goes on to other commands.
	Shared bool
	System System

	entered
}

// ForkExec is the type of [syscall.ForkExec].
type ForkExec = func(path string, argv []string, attr *syscall.ProcAttr) (pid int, err error)

// Hidden returns what it cannot see at all.
func (p *Profile) Hidden() fspath.Trees { return slices.Concat(p.Private, p.Secrets) }

// pinned returns the writable directories above what is protected. Renaming
// one would move that to a path which the next command's profile does not name.
func (p *Profile) pinned() []string {
	dirs := make(map[string]bool)
	for _, path := range slices.Concat(p.Hidden(), p.ReadOnly) {
		root := p.Writable.Root(path)
		for dir := filepath.Dir(path); root != "" && len(dir) > len(root); dir = filepath.Dir(dir) {
			dirs[dir] = true
		}
	}
	return slices.Sorted(maps.Keys(dirs))
}

// Closes reports whether a path is unreadable because it lies in a home directory.
func (p *Profile) Closes(path string) bool {
	return p.Closed.Has(path) && !p.Open.Has(path) && !p.Writable.Has(path)
}
