// Package workspace is the one way to the user's files and to the processes that work on them.
// The file tools, commands, undo, MCP servers and external agents all go through a [Workspace].
package workspace

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"

	"github.com/holdfast-runtime/holdfast/internal/decide/policy"
	"github.com/holdfast-runtime/holdfast/internal/workspace/fspath"
	"github.com/holdfast-runtime/holdfast/thread"
)

// Workspace is a machine on which threads work. [Open] returns this one. Its calls take and
// return plain data, or a stream of it, so that the machine could as well be another. Errors
// are worded for the model. It is safe for concurrent use.
type Workspace interface {
	Files
	Commands
	Jobs
	Programs
	Succession
	Worktrees
	// Close ends every process and refuses further ones.
	Close()
}

// Files is the part of a [Workspace] that reads and changes files. A call on a [Target] fails if
// the name has come to lead elsewhere since it was located.
type Files interface {
	Browser
	Checkpoints
	Downloads
	// Resolve returns a thread's directory without symlinks, or an error that says why it cannot be worked in.
	Resolve(dir string) (string, error)
	// Locate resolves a name as a model wrote it, and refuses one that no approval could open.
	Locate(at Scope, tool string, access policy.Access, name string) (Target, error)
	// Read passes on a text file's lines, from a line on, until each returns false.
	Read(ctx context.Context, at Scope, t Target, from int, each func(Line) bool) (Reading, error)
	// Bytes returns all of a file of any kind, up to [MaxFileBytes].
	Bytes(ctx context.Context, at Scope, t Target) (string, error)
	// List returns the names in a directory that the tool may see.
	List(at Scope, t Target) (Listing, error)
	// Search passes on the files or lines that match, in order of name, until each returns false.
	Search(ctx context.Context, at Scope, t Target, query Query, each func(Line) bool) (Searched, error)
	// Load returns a text file that is to be changed, which need not exist unless it must.
	Load(at Scope, t Target, mustExist bool) (File, error)
	// Replace makes a change durable, if the file still is as it was loaded.
	Replace(ctx context.Context, at Scope, change Change) error
	// Apply is Replace for several files. If one fails, it takes back the others.
	Apply(ctx context.Context, at Scope, changes []Change) error
	// Lock keeps other processes from restoring files in dir, where the file system has such locks.
	Lock(ctx context.Context, dir string) (io.Closer, error)
	// Settings finds the named files and directories in dir, or above it in its repository. Those in
	// the home directory are the user's own. The error says why they have no digest.
	Settings(dir, home string, names []string) (found []string, digest string, err error)
}

// Commands is the part of a [Workspace] that runs shell commands, so that none outlives its turn.
type Commands interface {
	// Confinement says how far commands can be sandboxed.
	Confinement() Confinement
	// CanWall returns an error that says why, if the commands of a walled scope cannot run here.
	CanWall() error
	// IgnoresHosts reports whether there is a sandbox, which gives a command with a list of hosts none of them.
	IgnoresHosts() bool
	// Plan works out how a command would run, and changes nothing.
	Plan(ctx context.Context, at Scope, command Command) (Launch, error)
	// Run passes on the start of the output as it comes. Its error is [ErrLeft], or says why nothing ran.
	Run(ctx context.Context, at Scope, launch Launch, emit func(text string)) (Outcome, error)
	// Resume is Run for a call whose command was adopted. It passes on the same text, from the start.
	Resume(ctx context.Context, at Scope, emit func(text string)) (Launch, Outcome, error)
	// Release says that a call's result is saved, or not wanted. It ends a command whose shell still runs.
	Release(id thread.TurnID, call thread.ItemID)
	// RunHook runs a hook of the scope's turn on an input. It runs outside the sandbox only if all that it
	// runs of the project has been trusted. The error says why it has no exit code, and may be [ErrChanged].
	RunHook(ctx context.Context, at Scope, hook Hook, input []byte) (HookOutput, error)
	// Status describes the repository of the scope's directory.
	Status(ctx context.Context, at Scope) (Status, error)
	// EndTurn ends all that the turn left running, and returns once that is gone.
	EndTurn(id thread.TurnID)
	// Over notes that a turn will never go on, so that ending it removes its temporary
	// directory. It does not block.
	Over(id thread.TurnID)
	// Turns lists the turns that have run a command and have not been ended.
	Turns() []thread.TurnID
	// Resting lists the turns that may have ended unseen: those others that have a temporary directory, and
	// those with adopted processes.
	Resting() []thread.TurnID
	// Notices returns what the user has yet to be told of a turn's commands, and whether
	// ending them could add to that.
	Notices(id thread.TurnID) (notices []string, more bool)
	// Shown forgets the first few notices.
	Shown(id thread.TurnID, count int)
	// SetEnv replaces [Config.Env] for the supervisors that start from now on.
	SetEnv(env []string)
}

// Programs is the part of a [Workspace] that runs MCP servers and external agents.
type Programs interface {
	// Find returns the path of a program's executable.
	Find(p Program) (string, error)
	// Start starts a program. The caller must at some time call [Process.End].
	Start(p Program) (*Process, error)
	// Matches reports whether a process is what starting a program now would give.
	Matches(process *Process, p Program) bool
}

// Scope is where a call runs, and what it may reach.
type Scope struct {
	Root thread.ID
	Turn thread.TurnID
	// Item is the call's own. A command that has none ends with the daemon.
	Item thread.ItemID
	// Workspace is the thread's directory: absolute, with symlinks resolved.
	Workspace string
	// Trusted lets file tools leave it.
	Trusted bool
	// Walled says that the thread has an owner, and so nothing but its workspace and its temporary directory.
	Walled bool
	// Network lets sandboxed commands use the whole network. Hosts are the entries of the thread's setting.
	Network bool
	Hosts   thread.Network
	// Guard says which paths are out of reach. Only a command can do without one.
	Guard *policy.Guard
	// Env is the environment of commands, and Withheld the secrets that were taken
	// out of it. Both hold NAME=value entries.
	Env, Withheld []string
	// Granted is what commands get without asking, although it is withheld by default.
	Granted thread.Needs
	// Pinned lists the scripts of trusted hooks and servers, which sandboxed commands cannot change.
	Pinned []string
	// Readable lists more directories that commands and file tools may read. Their secret files stay hidden.
	Readable []string
}

func (*local) Resolve(dir string) (string, error) { return Resolve(dir) }

// Resolve is [Files.Resolve] on this machine, for the checks that come before it is opened.
func Resolve(path string) (string, error) {
	switch info, err := os.Stat(path); {
	case errors.Is(err, fs.ErrNotExist):
		return "", fmt.Errorf("the workspace %.300q does not exist", path)
	case err != nil:
		return "", fmt.Errorf("the workspace %.300q cannot be used: %.300w", path, err)
	case !info.IsDir():
		return "", fmt.Errorf("the workspace %.300q is not a directory", path)
	}
	return fspath.Real(path), nil
}
