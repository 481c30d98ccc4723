package supervisor

import (
	"context"
	"errors"
	"os"
	"sync/atomic"
	"syscall"
	"time"
)

// tree is all the processes of one command.
type tree struct {
	mark Mark
	// whole says that the command exits with its last process, and not with its shell.
	whole bool
	// exit is known once reaped is closed. gone is closed after all of them.
	exit            Exit
	reaped, gone    chan struct{}
	ended, timedOut atomic.Bool
}

// await reports whether all processes have gone, by themselves or because it ended them.
func (t *tree) await(ctx context.Context, timeout <-chan time.Time) bool {
	for {
		select {
		case <-t.gone:
			return true
		case <-ctx.Done():
			return t.end()
		case <-timeout:
		}
		// If the supervisor was paused too, the shell's exit may be there to collect.
		select {
		case <-t.reaped:
		case <-time.After(termGrace / 2):
			t.timedOut.Store(true)
			return t.end()
		}
	}
}

// reap collects processes until none is left.
func (t *tree) reap(shell int, output *os.File) {
	defer close(t.gone)
	for {
		var status syscall.WaitStatus
		pid, err := syscall.Wait4(-1, &status, 0, nil)
		if err != nil && !errors.Is(err, syscall.EINTR) {
			break
		}
		if pid == shell {
			shell, t.exit.Status = 0, status // Its number may be used again.
			if !t.whole {
				t.exited(output)
			}
		}
	}
	if awaitOrphans(t.mark); t.whole {
		t.exited(output)
	}
}

// exited completes the exit, and interrupts the read of output.
func (t *tree) exited(output *os.File) {
	_ = output.SetReadDeadline(time.Now())
	t.exit.Ended, t.exit.TimedOut = t.ended.Load(), t.timedOut.Load()
	t.exit.Lingering = !t.exit.Ended && lingering(t.mark)
	t.exit.At = time.Now().UnixNano()
	close(t.reaped)
}

// end reports whether it got rid of every process.
func (t *tree) end() bool {
	t.ended.Store(true)
	if t.signal(syscall.SIGTERM, termGrace) {
		return true
	}
	for deadline := time.Now().Add(killLimit); time.Now().Before(deadline); {
		if t.signal(syscall.SIGKILL, killInterval) {
			return true
		}
	}
	return false
}

// signal reports whether all processes are gone within the wait.
func (t *tree) signal(signal syscall.Signal, wait time.Duration) bool {
	pids, _ := members(t.mark) // If this keeps failing, the daemon's sweep follows.
	signalAll(pids, signal)
	select {
	case <-t.gone:
		return true
	case <-time.After(wait):
		return false
	}
}

// maxPipeBytes is the most that a pipe can be made to hold.
const maxPipeBytes = 1 << 20

// relay passes on all that the shell wrote, and returns once that has exited.
func (t *tree) relay(output *os.File, send func([]byte)) {
	chunk := make([]byte, chunkBytes)
	for n, err := output.Read(chunk); err == nil; n, err = output.Read(chunk) {
		send(chunk[:n])
	}
	<-t.reaped
	_ = output.SetReadDeadline(time.Time{})
	// The shell's last words are in the pipe by now, and the read does not wait for more. The
	// bound is for a background process that keeps it full.
	control(output, func(fd int) {
		for drained, n := 0, 0; drained < maxPipeBytes; drained += n {
			if n, _ = syscall.Read(fd, chunk); n <= 0 {
				return
			}
			send(chunk[:n])
		}
	})
}
