// Package supervisor runs a command so that all its processes can be ended, and so that it can
// outlive the daemon for a while.
//
// Each command runs under a supervisor: this same binary, started again under a special name. The
// supervisor keeps the output and the exit in its memory until the daemon releases it. It holds one
// end of a socket, the lifeline. When the other end closes, it ends all that the command started,
// unless a daemon adopts it in time through a [Registry]. A [Mark] finds the processes if the
// supervisor itself was killed. One whose command has left nothing may wait in a [Pool] for the next.
package supervisor

import (
	"bytes"
	"encoding/gob"
	"os"
	"sync"
	"syscall"
	"time"

	"github.com/holdfast-runtime/holdfast/internal/workspace/confine"
)

// processName is the argv[0] that turns this binary into a supervisor.
const processName = "holdfast-supervisor"

// The descriptors that a supervisor inherits. One in a registry has that directory and a listening
// socket. Any other has the daemon's lock. One whose command has a proxy has the line to that.
const (
	lifelineFD = 3 + iota
	homeFD
	listenerFD
	proxyFD
)

const (
	// termGrace lets programs such as git remove their lock files.
	termGrace = 200 * time.Millisecond
	// killLimit bounds the wait for processes that are stuck in the kernel.
	killLimit = 3 * time.Second
	// killInterval is the pause between two rounds of killing.
	killInterval = 5 * time.Millisecond
	// endLimit is how long a supervisor gets to end its command.
	endLimit = termGrace + killLimit + time.Second
	// answerLimit is how long either side waits for what the other should say at once.
	answerLimit = 10 * time.Second
	// inputLimit is how long a job gets to read its input.
	inputLimit = 3 * time.Second
)

// Command is what a supervisor runs.
type Command struct {
	// Shell is the path of bash or sh.
	Shell  string
	Script string
	// Argv, if set, is run in place of a shell. It gets the supervisor's stdin
	// and stdout, and its output is only its stderr.
	Argv []string
	Dir  string
	Mark Mark
	// Env is never the supervisor's own: the packages of a program that embeds the runtime may have added secrets.
	Env []string
	// Timeout, if set, is how long the shell may run. The supervisor keeps the time,
	// since a daemon that was held up cannot tell which came first.
	Timeout time.Duration
	// Switch, if set, is where to make a named pipe should the shell leave
	// processes behind. Reading it ends them, which a signal from another
	// sandbox cannot.
	Switch string
	// Sandbox is nil for a command that runs unconfined.
	Sandbox *confine.Profile
	// Listen has the addresses in the sandbox's network whose connections go to [Setup.Proxy].
	Listen []syscall.SockaddrInet4
	// Head and Tail are how many of the output's first and last bytes are kept. What follows a
	// head is passed on only at the exit.
	Head, Tail int
	// Job gives it a stdin, and has it exit with its last process. TTY gives it a terminal.
	Job, TTY bool
	// Reusable says that orderRest may follow. [Start] sets it.
	Reusable bool
	// Note is kept for whoever adopts the command.
	Note []byte
}

// Exit is how a command's shell ended.
type Exit struct {
	Status syscall.WaitStatus
	// Lingering says that the shell left processes behind.
	Lingering bool
	// Ended says that the supervisor ended the shell, and TimedOut that it did so for its timeout.
	Ended, TimedOut bool
	// At is when, in Unix nanoseconds. It is zero if that is not known.
	At int64
	// Lost says that the supervisor died before it told of the exit.
	Lost bool
	// Refused has a line for each host that its proxy would not connect to. It is empty for a job.
	Refused string
}

// A supervisor may be adopted by a later release. So orders and reports may gain fields and
// verbs, but those that they have must keep their names and meanings.

type verb string

const (
	// orderRun is the first on a new lifeline, and is answered when the shell has started. Unless the
	// command is a job, orderFollow is implied next.
	orderRun verb = "run"
	// orderAdopt makes a connection the lifeline.
	orderAdopt  verb = "adopt"
	orderFollow verb = "follow"
	orderWrite  verb = "write"
	// orderStop ends the processes, and orderRelease lets the supervisor go once they have ended.
	orderStop    verb = "stop"
	orderRelease verb = "release"
	// orderEnd is both.
	orderEnd verb = "end"
	// orderRest releases a command that has left no process, and has the supervisor await another orderRun.
	orderRest verb = "rest"
	// orderPing only shows whether anyone is there.
	orderPing verb = "ping"
)

// order is a message to a supervisor.
type order struct {
	Verb verb
	// Key is in a connection's first order, if there is a registry. Grace is for the lifeline's.
	Key     string
	Grace   time.Duration
	Command *Command
	// PID is the supervisor's as the machine knows it, which one within walls cannot tell.
	PID int
	// From is where to follow the output from, and Wait whether to go on until the exit.
	From  int64
	Wait  bool
	Input []byte
}

// report is a message to the daemon. Any but output is the last for its order.
type report struct {
	Offset int64
	Output []byte
	Exited bool
	Exit   Exit
	// Failure says why the order was not carried out.
	Failure string

	// These answer orderAdopt, with the exit if there is one.
	PID      int
	Note     []byte
	Released bool
	TimeLeft time.Duration
}

// link is a connection between a daemon and a supervisor. Any goroutine may send, and one receive.
type link struct {
	*os.File
	decoder *gob.Decoder
	// closed is closed by a supervisor when no more orders can come.
	closed chan struct{}

	mu      sync.Mutex
	encoder *gob.Encoder
	// outgoing makes one write of a message and the types before it.
	outgoing bytes.Buffer
}

func newLink(fd int) *link {
	_ = syscall.SetNonblock(fd, true) // It fails only for a bad descriptor, as its use then will.
	file := os.NewFile(uintptr(fd), "link")
	l := &link{File: file, decoder: gob.NewDecoder(file), closed: make(chan struct{})}
	l.encoder = gob.NewEncoder(&l.outgoing)
	return l
}

func (l *link) send(message any) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if err := l.encoder.Encode(message); err != nil {
		return err
	}
	_, err := l.outgoing.WriteTo(l.File)
	if err == nil {
		l.outgoing = bytes.Buffer{} // A link may be kept for days.
	}
	return err
}

// shut closes one or both directions, also for a child that holds a copy between its fork and its exec.
func (l *link) shut(how int) {
	control(l.File, func(fd int) { _ = syscall.Shutdown(fd, how) })
}

// control does nothing for a file that is closed.
func control(file *os.File, use func(fd int)) {
	if raw, err := file.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { use(int(fd)) })
	}
}
