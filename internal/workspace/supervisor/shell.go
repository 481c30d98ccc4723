package supervisor

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"syscall"

	"golang.org/x/sys/unix"
)

// maxArgument is well below the 128 KiB that Linux allows one argument.
const maxArgument = 64 << 10

// shell is a command's first process, with the supervisor's ends of its output and, for a job, its input.
type shell struct {
	pid           int
	input, output *os.File
}

// startShell works on a thread of its own, which the sandbox changes for good. The main thread is never that one,
// since it is locked to the main goroutine during init.
func startShell(command *Command) (sh shell, err error) {
	done := make(chan struct{})
	go func() {
		defer close(done)
		if command.Sandbox != nil {
			runtime.LockOSThread()
		}
		sh, err = forkShell(command)
	}()
	<-done
	return sh, err
}

func forkShell(command *Command) (sh shell, err error) {
	forkExec := syscall.ForkExec
	// This comes first: a descriptor that is opened before would lead back to the daemon's writable mounts.
	if command.Sandbox != nil {
		if forkExec, err = command.Sandbox.Enter(); err != nil {
			return sh, fmt.Errorf("start %s in %s: %w", command.Shell, command.Dir, err)
		}
	}
	if len(command.Listen) > 0 {
		if err := listenForProxy(command); err != nil {
			return sh, fmt.Errorf("open the way to the allowed hosts: %w", err)
		}
	}
	source, sink, err := sh.connect(command)
	if err != nil {
		return sh, err
	}
	defer source.Close()
	defer sink.Close()
	// In a group of its own, `kill 0` does not reach the supervisor.
	attr := &syscall.ProcAttr{
		Dir: command.Dir, Env: command.Env, Files: []uintptr{source.Fd(), sink.Fd(), sink.Fd()},
		Sys: &syscall.SysProcAttr{Setpgid: !command.TTY, Setsid: command.TTY, Setctty: command.TTY},
	}
	path, argv := command.Shell, []string{filepath.Base(command.Shell), "-c", "--", command.Script}
	if len(command.Argv) > 0 {
		// Stdin and stdout are handed on, so that they close when the program's do.
		defer os.Stdout.Close()
		path, argv, attr.Files[1] = command.Argv[0], command.Argv, 1
	} else if len(command.Script) > maxArgument {
		// Unlike a file, a pipe cannot be changed by another command after the script was approved.
		script, feed, err := os.Pipe()
		if err != nil {
			return sh, err
		}
		defer script.Close()
		go func() {
			_, _ = feed.WriteString(command.Script)
			feed.Close()
		}()
		argv[3], attr.Files = `eval "$(command -p cat <&3)" 3<&-`, append(attr.Files, script.Fd())
	}
	if sh.pid, err = forkExec(path, argv, attr); err != nil {
		return sh, fmt.Errorf("start %s in %s: %w", path, command.Dir, err)
	}
	return sh, nil
}

// connect returns the command's ends of its input and output.
func (sh *shell) connect(command *Command) (source, sink *os.File, err error) {
	switch {
	case command.TTY:
		if sh.output, source, err = openTerminal(command.Job); err != nil {
			return nil, nil, fmt.Errorf("open a terminal: %w", err)
		}
		sh.input = sh.output
		return source, source, nil
	case command.Job:
		source, sh.input, err = os.Pipe()
	case len(command.Argv) > 0:
		source = os.Stdin
	default:
		source, err = os.Open(os.DevNull)
	}
	if err == nil {
		sh.output, sink, err = os.Pipe()
	}
	return source, sink, err
}

// openTerminal returns the two ends of a new pseudo-terminal, whose lines end as a pipe's do.
// Unless it can be typed at, each read finds the end of its input.
func openTerminal(typedAt bool) (ours, theirs *os.File, err error) {
	fd, err := unix.Open("/dev/ptmx", unix.O_RDWR|unix.O_NOCTTY|unix.O_CLOEXEC|unix.O_NONBLOCK, 0)
	if err != nil {
		return nil, nil, err
	}
	name, err := unlockTerminal(fd)
	if err != nil {
		return nil, nil, err
	}
	peer, err := unix.Open(name, unix.O_RDWR|unix.O_NOCTTY|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, nil, err
	}
	// A program can do without either.
	_ = unix.IoctlSetWinsize(peer, unix.TIOCSWINSZ, &unix.Winsize{Row: 40, Col: 120})
	if modes, err := unix.IoctlGetTermios(peer, getModes); err == nil {
		modes.Oflag &^= unix.ONLCR
		if !typedAt {
			modes.Lflag &^= unix.ICANON
			modes.Cc[unix.VMIN], modes.Cc[unix.VTIME] = 0, 0
		}
		_ = unix.IoctlSetTermios(peer, setModes, modes)
	}
	return os.NewFile(uintptr(fd), "terminal"), os.NewFile(uintptr(peer), name), nil
}

// offerSwitch calls stop when someone opens a new named pipe at path. The pipe
// stays open, so its reader waits until the supervisor exits.
func offerSwitch(path string, stop func()) {
	_ = os.Remove(path) // One that was killed may have left its own.
	if syscall.Mkfifo(path, 0o600) != nil {
		return
	}
	go func() {
		if _, err := syscall.Open(path, syscall.O_WRONLY|syscall.O_NOFOLLOW, 0); err == nil {
			stop()
		}
	}()
}
