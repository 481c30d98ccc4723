package workspace

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/holdfast-runtime/holdfast/internal/workspace/environ"
	"github.com/holdfast-runtime/holdfast/internal/workspace/fspath"
	"github.com/holdfast-runtime/holdfast/internal/workspace/supervisor"
)

const (
	// explainBytes is how much of a program's stderr an explanation quotes.
	explainBytes = 2 << 10
	// exitGrace lets a program that has closed its pipes exit by itself.
	exitGrace = 500 * time.Millisecond
)

// These name the variables that a program needs to find its tools and its own settings,
// and to reach the network.
var (
	personal = []string{"PATH", "HOME", "USER", "LOGNAME", "SHELL", "TMPDIR", "TZ", "LANG", "LC_", "XDG_"}
	network  = []string{
		"HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY", "http_proxy", "https_proxy", "all_proxy", "no_proxy",
		"SSL_CERT_FILE", "SSL_CERT_DIR", "NODE_EXTRA_CA_CERTS",
	}
)

// Program is a server from the config that talks on its stdin and stdout. It is
// trusted, and so runs outside the sandbox.
type Program struct {
	// Command is the program, by path or by its name on PATH, and its arguments.
	Command []string
	// Workspace is what "." stands for in an argument or a variable. None of the
	// program's code comes from there, so it may have to start elsewhere.
	Workspace string
	// Env holds NAME=value entries. Besides them it gets only a few of the daemon's.
	Env []string
	// Caller is the environment of the one thread that it works for, if there is one. Of
	// the daemon's variables it then gets only those for the network.
	Caller []string
	// Local says that the user has trusted it to run the workspace's own code. It starts there, as it is written.
	Local bool
}

// Process is a running [Program]. Neither it nor anything that it starts
// outlives the daemon.
type Process struct {
	Stdin  io.WriteCloser
	Stdout io.ReadCloser

	// launch holds its arguments and variables.
	launch []string
	handle *supervisor.Handle
	ended  atomic.Bool
	done   chan struct{}
	// These two may be read once done is closed.
	fate   string
	stderr capture
}

func (w *local) Find(p Program) (string, error) { return Find(p, w.config.Env) }

// Find is [Programs.Find] for a workspace with this environment.
func Find(p Program, env []string) (string, error) {
	if len(p.Command) == 0 {
		return "", errors.New("its command is empty")
	}
	name := p.Command[0]
	if strings.Contains(name, "/") {
		// A relative path would name a different file in each workspace.
		if !filepath.IsAbs(name) {
			return "", fmt.Errorf("%s is a relative path: give the whole path, or a name on PATH", name)
		}
		return exec.LookPath(name)
	}
	if path := lookPath(name, searchPath(slices.Concat(env, p.Env))); path != "" {
		return path, nil
	}
	return "", fmt.Errorf("%s is not on the daemon's PATH", name)
}

// prepare returns how to start a program.
func (w *local) prepare(p Program) (command supervisor.Command, err error) {
	project := w.project(p.Workspace)
	if p.Local {
		return w.prepareLocal(p, project)
	}
	if command.Argv, err = project.arguments(p.Command); err != nil {
		return command, err
	}
	under := project.variables(environ.Only(w.config.Env, slices.Concat(personal, network)))
	search := searchPath(under)
	if p.Caller != nil {
		under = project.variables(slices.Concat(environ.Only(w.config.Env, network), p.Caller))
		search = append(searchPath(under), search...)
	}
	over := project.variables(p.Env)
	path, err := Find(Program{Command: command.Argv, Env: over}, []string{"PATH=" + strings.Join(search, ":")})
	if shadow, _ := w.Find(p); err != nil && project.holds(shadow) || project.holds(path) {
		err = fmt.Errorf("%s is the workspace's own code, which never runs outside the sandbox", shadow)
	}
	if err != nil {
		return command, err
	}
	dir, caches, err := w.quarters(project, path)
	if command.Argv[0], command.Dir = path, dir; p.Caller != nil {
		under = append(under, project.tools(p.Caller, command.Argv)...)
	} else if p.Workspace != "" && settled(command.Argv, p.Env, search) {
		command.Dir = p.Workspace
	}
	command.Env = slices.Concat(under, caches, over, []string{"PWD=" + command.Dir})
	return command, err
}

func (w *local) prepareLocal(p Program, project project) (command supervisor.Command, err error) {
	under := project.variables(environ.Only(w.config.Env, slices.Concat(personal, network)))
	command.Argv, command.Dir = slices.Clone(p.Command), p.Workspace
	if command.Env = slices.Concat(under, p.Env, []string{"PWD=" + p.Workspace}); strings.Contains(p.Command[0], "/") {
		command.Argv[0] = fspath.From(p.Workspace, p.Command[0])
	}
	command.Argv[0], err = Find(Program{Command: command.Argv}, command.Env)
	return command, err
}

func (w *local) Matches(process *Process, p Program) bool {
	command, err := w.prepare(p)
	return err == nil && slices.Equal(process.launch, slices.Concat(command.Argv, command.Env))
}

func (w *local) Start(p Program) (*Process, error) {
	command, err := w.prepare(p)
	if err != nil {
		return nil, err
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if err := w.admit(); err != nil {
		return nil, err
	}
	theirStdin, stdin, inErr := os.Pipe()
	stdout, theirStdout, outErr := os.Pipe()
	defer theirStdin.Close()
	defer theirStdout.Close()
	process := &Process{Stdin: stdin, Stdout: stdout, done: make(chan struct{})}
	process.launch = slices.Concat(command.Argv, command.Env)
	if err = errors.Join(inErr, outErr); err == nil {
		command.Mark, command.Tail = w.lock.run.Mark.Command(w.commands.Add(1)), TailBytes
		process.handle, err = supervisor.Start(command,
			supervisor.Setup{Env: command.Env, Lock: w.lock.file, Stdin: theirStdin, Stdout: theirStdout})
	}
	if err != nil {
		stdin.Close()
		stdout.Close()
		return nil, err
	}
	w.exiting.Go(func() { process.watch(w.life) })
	return process, nil
}

// watch waits for the program to exit, and ends what it leaves behind.
func (p *Process) watch(life context.Context) {
	defer close(p.done)
	defer context.AfterFunc(life, p.End)()
	defer p.handle.End()
	switch exit, err := p.handle.Run(p.stderr.remember); {
	case p.ended.Load():
		p.fate = "It was stopped."
	case exit.Lost:
		p.fate = "Its supervisor was killed."
	case err != nil:
		p.fate = fmt.Sprintf("It could not run: %v.", err)
	case exit.Status.Signaled():
		p.fate = fmt.Sprintf("It was killed by %s.", unix.SignalName(exit.Status.Signal()))
	default:
		p.fate = fmt.Sprintf("It exited with code %d.", exit.Status.ExitStatus())
	}
}

// Done is closed once the program and all that it started are gone. What it
// wrote to Stdout can still be read.
func (p *Process) Done() <-chan struct{} { return p.done }

// End ends all the program's processes, closes its pipes and returns once they
// are gone. It may be called again, from any goroutine.
func (p *Process) End() {
	p.ended.Store(true)
	p.Stdin.Close()
	p.handle.End()
	<-p.done
	p.Stdout.Close()
}

// Explain ends a program that has failed its caller. It says how the program
// ended, and quotes the end of its stderr.
func (p *Process) Explain() string {
	select {
	case <-p.done:
	case <-time.After(exitGrace):
	}
	p.End()
	colors := regexp.MustCompile("\x1b\\[[0-9;]*m")
	tail := strings.TrimSpace(colors.ReplaceAllString(p.stderr.tail(TailBytes), ""))
	if len(tail) > explainBytes {
		tail = "[... the start is cut ...]\n" + lastOf(tail, explainBytes)
	}
	if tail == "" {
		return p.fate + " It wrote nothing to stderr."
	}
	return p.fate + " Its stderr ends:\n" + tail
}
