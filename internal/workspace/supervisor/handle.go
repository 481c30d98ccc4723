package supervisor

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"os/exec"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/holdfast-runtime/holdfast/internal/workspace/confine"
)

// Setup is what a supervisor's process gets.
type Setup struct {
	Env []string
	// Registry, if set, lets a later daemon adopt it. If it is not entered there, it keeps Lock open
	// for as long as any of the command's processes lives.
	Registry *Registry
	Lock     *os.File
	// Loopback, if set, is the network of a sandbox that would otherwise get a new one.
	Loopback *confine.Loopback
	// Proxy is the line to the proxy of a sandbox that may reach some hosts.
	Proxy *os.File
	// Pool, if set, may have a supervisor to spare. Its command then has that one's mark.
	Pool *Pool
	// Stdin and Stdout are for a command that has an Argv.
	Stdin  io.Reader
	Stdout io.Writer
}

// Handle is the daemon's hold on a supervisor. Between calls it needs no goroutine. It is safe for
// concurrent use, and must at some time get End or Leave.
type Handle struct {
	Mark Mark
	// These are as the supervisor had them when it was adopted. Exit is nil for a shell that still ran.
	Note     []byte
	Exit     *Exit
	Released bool

	// registry is nil if no later daemon can adopt it.
	registry *Registry
	lifeline *link
	// process is nil if its number means nothing here.
	process *os.Process
	// kind is zero unless it may rest after its command, and uses counts those that it has had.
	kind kind
	uses int
	// clean says that Run has seen the command exit by itself, and leave no process.
	clean atomic.Bool
	// command is set until it has been sent.
	command *Command
	// timeout is how long the shell had left when the daemon got hold of it, or zero.
	timeout time.Duration

	// fate is set within once, unless the command was left to a later daemon.
	once sync.Once
	fate *Exit
	// users counts the handle itself and a call of Run. The last to go closes the lifeline.
	users atomic.Int32
}

func newHandle(mark Mark, lifeline *link) *Handle {
	h := &Handle{Mark: mark, lifeline: lifeline}
	h.users.Store(1)
	return h
}

func (h *Handle) done() {
	if h.users.Add(-1) == 0 {
		h.lifeline.Close()
	}
}

// Start returns a supervisor, which does nothing until Run or Begin.
func Start(command Command, setup Setup) (h *Handle, err error) {
	kind := kindOf(command, setup)
	if command.Reusable = kind.pool != nil; command.Sandbox != nil {
		command.Sandbox = new(*command.Sandbox)
		command.Sandbox.Shared = command.Reusable
	}
	if h = kind.take(); h == nil {
		if h, err = spawn(command, setup); err != nil {
			return nil, err
		}
	}
	if command.Mark = h.Mark; h.registry == setup.Registry {
		h.kind, h.uses = kind, h.uses+1
	}
	// This leaves out duplicates.
	command.Env = (&exec.Cmd{Env: append(slices.Clip(command.Env), command.Mark.variable())}).Environ()
	h.command, h.timeout = &command, command.Timeout
	return h, nil
}

func spawn(command Command, setup Setup) (*Handle, error) {
	self, err := executable()
	if err != nil {
		return nil, fmt.Errorf("start a supervisor: %w", err)
	}
	ours, theirs, err := socketPair()
	if err != nil {
		return nil, fmt.Errorf("start a supervisor: %w", err)
	}
	defer theirs.Close()
	h := newHandle(command.Mark, ours)
	cmd := &exec.Cmd{
		Path: self, Args: []string{processName}, Env: append(slices.Clip(setup.Env), command.Mark.variable()),
		Stdin: setup.Stdin, Stdout: setup.Stdout, ExtraFiles: []*os.File{theirs, setup.Lock, nil, setup.Proxy},
		SysProcAttr: supervisorAttr(),
	}
	// A full disk must not stop the command that would free it. Only a job cannot do without its socket.
	if setup.Registry != nil {
		if dir, listener, failure := setup.Registry.enter(command.Mark); failure == nil {
			defer listener.Close()
			h.registry, cmd.ExtraFiles = setup.Registry, []*os.File{theirs, dir, listener, setup.Proxy}
		} else if command.Job {
			err = failure
		}
	}
	if err == nil {
		h.process, err = launch(cmd, command.Sandbox, setup.Loopback)
	}
	if err != nil {
		h.registry.remove(h.Mark)
		h.done()
		return nil, fmt.Errorf("start a supervisor: %w", err)
	}
	return h, nil
}

func launch(cmd *exec.Cmd, sandbox *confine.Profile, loopback *confine.Loopback) (*os.Process, error) {
	if loopback != nil {
		return loopback.Start(cmd, sandbox != nil && sandbox.Walled)
	} else if sandbox != nil {
		sandbox.Isolate(cmd.SysProcAttr)
	}
	err := cmd.Start()
	return cmd.Process, err
}

// Lasting reports whether a later daemon could adopt it.
func (h *Handle) Lasting() bool { return h.registry != nil && h.registry.grace > 0 }

// PID is the supervisor's, or 0 if that is not known.
func (h *Handle) PID() int {
	if h.process == nil {
		return 0
	}
	return h.process.Pid
}

// send bounds the wait for a supervisor that is stopped.
func (h *Handle) send(o order, limit time.Duration) error {
	_ = h.lifeline.SetWriteDeadline(time.Now().Add(limit))
	return h.lifeline.send(o)
}

// begin sends the command, or else asks one that was adopted for its output.
func (h *Handle) begin() error {
	first := order{Verb: orderFollow, Wait: true, PID: h.PID()}
	if h.command != nil {
		first.Verb, first.Command, h.command = orderRun, h.command, nil // A handle may be kept for days.
	}
	if h.registry != nil {
		first.Key, first.Grace = h.registry.key, h.registry.grace
	}
	return h.send(first, time.Minute)
}

// Output takes bytes of a command's output, and their offset in it.
type Output = func(offset int64, chunk []byte)

// Run runs a command that is no job, unless it was adopted, and passes on its output from the start until its
// shell exits. Its error says why that did not start. Call it once.
func (h *Handle) Run(output Output) (Exit, error) {
	h.users.Add(1)
	defer h.done()
	fresh := h.command != nil
	if h.begin() != nil {
		return Exit{Lost: true}, nil
	}
	if h.timeout > 0 {
		done := make(chan struct{})
		defer close(done)
		go h.rouse(done)
	}
	last, err := h.lifeline.answer(output)
	if fresh && err == nil && last.Failure == "" {
		last, err = h.lifeline.answer(output)
	}
	if err != nil {
		return Exit{Lost: true}, nil
	}
	h.clean.Store(last.Exited && !last.Exit.Lingering && !last.Exit.Ended)
	return last.Exit, last.failure()
}

// answer returns the last report for an order.
func (l *link) answer(output Output) (report, error) {
	for next := (report{}); ; next = (report{Output: next.Output[:0]}) {
		if err := l.decoder.Decode(&next); err != nil || len(next.Output) == 0 {
			return next, err
		}
		output(next.Offset, next.Output)
	}
}

func (r report) failure() error {
	if r.Failure == "" {
		return nil
	}
	return errors.New(r.Failure)
}

func discard(int64, []byte) {}

// TurnAway has Run return with a lost exit, and leaves the command as it is.
func (h *Handle) TurnAway() { h.lifeline.shut(syscall.SHUT_RD) }

// rouse keeps a supervisor from sleeping through its timeout because its command has stopped it.
func (h *Handle) rouse(done <-chan struct{}) {
	for wait := h.timeout; ; wait = termGrace {
		select {
		case <-done:
			return
		case <-time.After(wait):
			h.signal(syscall.SIGCONT)
		}
	}
}

func (h *Handle) signal(signal syscall.Signal) {
	if h.process != nil {
		_ = h.process.Signal(signal)
	}
}

// Begin runs a job, and returns once its shell has started.
func (h *Handle) Begin() error {
	_ = h.lifeline.SetReadDeadline(time.Now().Add(time.Minute))
	if err := h.begin(); err != nil {
		return fmt.Errorf("its supervisor has gone: %w", err)
	}
	last, err := h.lifeline.answer(discard)
	return errors.Join(err, last.failure())
}

// Follow passes on what is kept of a job's output from an offset, with wait until the job's exit. That is nil
// for a job that still runs.
func (h *Handle) Follow(ctx context.Context, from int64, wait bool, output Output) (*Exit, error) {
	last, err := h.registry.ask(ctx, h.Mark, order{Verb: orderFollow, From: from, Wait: wait}, output)
	// A process that dies closes its connections one by one.
	for start := time.Now(); err != nil && ctx.Err() == nil && time.Since(start) < termGrace; time.Sleep(killInterval) {
		if h.Collect() && h.fate != nil {
			return new(*h.fate), nil
		}
	}
	if err != nil || !last.Exited {
		return nil, err
	}
	return &last.Exit, nil
}

// Write gives a job input. With none, it closes the job's stdin.
func (h *Handle) Write(ctx context.Context, input []byte) error {
	ctx, cancel := context.WithTimeout(ctx, answerLimit)
	defer cancel()
	last, err := h.registry.ask(ctx, h.Mark, order{Verb: orderWrite, Input: input}, discard)
	return errors.Join(err, last.failure())
}

// Stop ends a job's processes and returns once they are gone. Its output and exit stay.
func (h *Handle) Stop() {
	ctx, cancel := context.WithTimeout(context.Background(), endLimit)
	defer cancel()
	h.signal(syscall.SIGCONT)
	_ = h.send(order{Verb: orderStop}, endLimit) // If it does not arrive, no exit will.
	if exit, _ := h.Follow(ctx, math.MaxInt64, true, discard); exit == nil {
		h.End()
	}
}

// Release says that the output and the exit are saved. The supervisor goes with the command's last process.
func (h *Handle) Release() { _ = h.send(order{Verb: orderRelease}, endLimit) }

func (h *Handle) alive() bool {
	err := h.send(order{Verb: orderPing}, termGrace)
	return err == nil || errors.Is(err, os.ErrDeadlineExceeded)
}

// Collect ends a command whose supervisor has gone by itself, and reports whether it has.
func (h *Handle) Collect() (gone bool) {
	if gone = !h.alive(); gone {
		h.end(Exit{Lost: true})
	}
	return gone
}

// End ends all the command's processes and returns once they are gone.
func (h *Handle) End() { h.end(Exit{Ended: true}) }

func (h *Handle) end(fate Exit) {
	h.once.Do(func() {
		defer h.done()
		h.fate = &fate
		h.signal(syscall.SIGCONT)
		_ = h.send(order{Verb: orderEnd}, endLimit) // If it does not arrive, the sweep follows.
		if !h.awaitExit() {
			h.signal(syscall.SIGKILL)
			// Without a process table there is nothing more to try.
			_ = sweep(func(mark Mark) bool { return mark == h.Mark })
			h.TurnAway()
			h.registry.remove(h.Mark)
		}
	})
}

// awaitExit reports whether the supervisor has exited and vouched that nothing is left. One that an earlier
// daemon started can tell only its parent.
func (h *Handle) awaitExit() bool {
	deadline, clean := time.Now().Add(endLimit), make(chan bool, 1)
	go func() { clean <- h.reap() }()
	select {
	case ok := <-clean:
		for !ok && time.Now().Before(deadline) && h.alive() {
			time.Sleep(killInterval)
		}
		return ok
	case <-time.After(endLimit):
		return false
	}
}

func (h *Handle) reap() (clean bool) {
	if h.process == nil {
		return false
	}
	state, err := h.process.Wait()
	return err == nil && state.Success()
}

// Leave leaves a lasting command to a later daemon, and ends any other.
func (h *Handle) Leave() {
	if !h.Lasting() {
		h.End()
	}
	h.once.Do(func() {
		defer h.done()
		h.lifeline.shut(syscall.SHUT_RDWR)
		go h.reap() // A program that embeds the runtime may live on.
	})
}
