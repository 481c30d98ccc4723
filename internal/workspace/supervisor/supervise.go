package supervisor

import (
	"cmp"
	"context"
	"crypto/subtle"
	"errors"
	"io"
	"math"
	"os"
	"os/signal"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// The hook is here, not in main, so that it also works in test binaries and in
// programs that embed the runtime.
func init() {
	if len(os.Args) == 1 && os.Args[0] == processName {
		// os.Exit would run the host program's coverage and race hooks.
		syscall.Exit(supervise())
	}
}

// server is a supervisor's own side.
type server struct {
	command *Command
	// key is empty if there is no registry.
	key      string
	pid      int
	shell    shell
	spool    spool
	deadline time.Time
	// stopped asks for the processes to end, and released for the supervisor to go once they have.
	stopped, released context.Context
	stop, release     context.CancelFunc
	// heirs are the daemons that want to adopt it.
	heirs chan heir
	// following is held for reading by whoever has yet to report the exit.
	following sync.RWMutex
	// resting says that the lifeline is left for the next command.
	resting atomic.Bool
	// refusals is held while the proxy's are taken.
	refusals sync.Mutex
}

type heir struct {
	lifeline *link
	grace    time.Duration
}

// supervise is the supervisor's main function. It returns 0 only if none of
// the command's processes is left.
func supervise() int {
	for _, fd := range []int{lifelineFD, homeFD, listenerFD, proxyFD} {
		syscall.CloseOnExec(fd)
	}
	lifeline := newLink(lifelineFD)
	first, ok := lifeline.awaitRun()
	if !ok {
		return 1 // The daemon, or the next, removes the socket.
	}
	if first.Key != "" {
		defer unix.Unlinkat(homeFD, first.Command.Mark.String(), 0) //nolint:errcheck // The next daemon removes it too.
	}
	ended, end := signal.NotifyContext(context.Background(), syscall.SIGTERM, syscall.SIGINT, syscall.SIGHUP)
	if err := becomeReaper(first.Command.Mark); err != nil {
		_ = lifeline.send(report{Failure: "become the command's reaper: " + err.Error()})
		return 0
	}
	for ok {
		s := &server{command: first.Command, key: first.Key, pid: first.PID, heirs: make(chan heir)}
		s.stopped, s.stop = context.WithCancel(ended)
		s.released, s.release = context.WithCancel(ended)
		if code := s.run(heir{lifeline, first.Grace}, end); code != 0 || !s.resting.Load() {
			return code
		}
		s.stop()
		s.shell.output.Close()
		if sandbox := s.command.Sandbox; sandbox != nil {
			go sandbox.Leave()
		}
		// A signal ends the rest, and the daemon can no longer send.
		busy := context.AfterFunc(ended, func() { lifeline.shut(syscall.SHUT_RD) })
		first, ok = lifeline.awaitRun()
		busy()
	}
	return 0
}

// awaitRun reports whether the next order, but for pings, is to run a command.
func (l *link) awaitRun() (order, bool) {
	for {
		var next order
		if err := l.decoder.Decode(&next); err != nil || next.Verb != orderPing {
			return next, err == nil && next.Verb == orderRun
		}
	}
}

// run returns the supervisor's exit code. It calls end when no daemon is left.
func (s *server) run(owner heir, end func()) int {
	command, lifeline := s.command, owner.lifeline
	s.spool.maxHead, s.spool.maxTail = command.Head, command.Tail
	var err error
	if s.shell, err = startShell(command); err != nil {
		_ = lifeline.send(report{Failure: err.Error()})
		return 0
	}
	if command.Timeout > 0 {
		s.deadline = time.Now().Add(command.Timeout)
	}
	// The first report is slow to encode and decode, and here nobody waits for that.
	_ = lifeline.send(report{}) // If the daemon has gone, the next read says so.
	if !command.Job {
		s.carryOut(lifeline, order{Verb: orderFollow, Wait: true})
	}
	go func() {
		if s.stayOwned(owner); !s.resting.Load() {
			end()
		}
	}()
	return s.watch()
}

// watch returns the supervisor's exit code, once it may go.
func (s *server) watch() int {
	command, output := s.command, s.shell.output
	tree := &tree{mark: command.Mark, whole: command.Job, reaped: make(chan struct{}), gone: make(chan struct{})}
	go tree.reap(s.shell.pid, output)
	go func() {
		tree.relay(output, s.spool.write)
		if tree.exit.Lingering && command.Switch != "" {
			offerSwitch(command.Switch, s.stop)
		}
		if refused, _ := s.takeRefusals(); !command.Job {
			tree.exit.Refused = refused
		}
		s.spool.finish(tree.exit)
		// Background processes must never meet a full or closed pipe.
		_, _ = io.Copy(io.Discard, output)
	}()
	if command.Job {
		go s.followRefusals()
	}
	defer os.Remove(command.Switch)
	if !tree.await(s.stopped, time.After(cmp.Or(command.Timeout, math.MaxInt64))) {
		return 1
	}
	if s.key != "" || command.Reusable {
		<-s.released.Done()
	}
	s.following.Lock() // A report fails at once if the daemon has gone.
	return 0
}

// stayOwned obeys one daemon after another, and returns when none has come in time.
func (s *server) stayOwned(owner heir) {
	listen := sync.OnceFunc(func() { go s.listen() })
	if s.command.Job {
		listen()
	}
	s.obey(owner.lifeline)
	for s.key != "" && owner.grace > 0 && !s.resting.Load() {
		listen()
		if owner = s.awaitHeir(min(owner.grace, leaseLeft(homeFD))); owner.lifeline == nil {
			return
		}
		hello, _ := s.spool.read(math.MaxInt64, nil)
		hello.PID, hello.Note, hello.Released = s.pid, s.command.Note, s.released.Err() != nil
		if !s.deadline.IsZero() {
			hello.TimeLeft = max(time.Until(s.deadline), 1)
		}
		_ = owner.lifeline.send(hello) // If the daemon has gone, the next read says so.
		s.obey(owner.lifeline)
	}
}

// awaitHeir gives up early if its socket is removed, as with the data directory, since nobody can come then.
func (s *server) awaitHeir(wait time.Duration) heir {
	for deadline := time.Now().Add(wait); wait > 0; wait = time.Until(deadline) {
		if unix.Fstatat(homeFD, s.command.Mark.String(), new(unix.Stat_t), 0) != nil {
			break
		}
		select {
		case next := <-s.heirs:
			return next
		case <-time.After(min(wait, termGrace)):
		}
	}
	return heir{}
}

// listen begins only once the shell has started, so nothing inherits a connection.
func (s *server) listen() {
	for {
		if fd, _, err := syscall.Accept(listenerFD); err == nil {
			go s.admit(newLink(fd))
		} else {
			time.Sleep(killInterval)
		}
	}
}

func (s *server) admit(l *link) {
	var first order
	_ = l.SetReadDeadline(time.Now().Add(answerLimit))
	err := errors.Join(l.decoder.Decode(&first), l.SetReadDeadline(time.Time{}))
	switch {
	case err != nil || subtle.ConstantTimeCompare([]byte(first.Key), []byte(s.key)) != 1:
		l.Close()
	case first.Verb == orderAdopt:
		// If it is too late, the daemon waits here until all is gone.
		s.heirs <- heir{l, first.Grace}
	default:
		s.carryOut(l, first)
		s.obey(l)
	}
}

// obey carries out a connection's orders until it closes, or the supervisor is to rest.
func (s *server) obey(l *link) {
	for !s.resting.Load() {
		var next order
		if l.decoder.Decode(&next) != nil {
			l.Close()
			close(l.closed)
			return
		}
		s.carryOut(l, next)
	}
}

func (s *server) carryOut(l *link, o order) {
	switch o.Verb {
	case orderFollow:
		s.following.RLock()
		go func() {
			defer s.following.RUnlock()
			s.spool.follow(l, o)
		}()
	case orderWrite:
		_ = l.send(report{Failure: s.write(o.Input)})
	case orderStop:
		s.stop()
	case orderRelease, orderRest:
		s.resting.Store(o.Verb == orderRest)
		s.spool.forget()
		s.release()
	case orderEnd:
		s.stop()
		s.release()
	case orderRun, orderAdopt, orderPing:
	}
}

// write says why the job did not get all of its input, if that is so.
func (s *server) write(input []byte) (failure string) {
	if len(input) == 0 && !s.command.TTY {
		s.shell.input.Close()
		return ""
	} else if len(input) == 0 {
		input = []byte{'D' & 0x1f} // A terminal's end of input.
	}
	_ = s.shell.input.SetWriteDeadline(time.Now().Add(inputLimit))
	switch _, err := s.shell.input.Write(input); {
	case errors.Is(err, os.ErrDeadlineExceeded):
		return "it is not reading its input, and may have got only a part"
	case err != nil:
		return "its input is closed"
	}
	return ""
}
