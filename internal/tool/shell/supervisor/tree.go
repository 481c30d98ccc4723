package supervisor

import (
	"errors"
	"os"
	"syscall"
	"time"
)

// tree is all the processes of one command.
type tree struct {
	shell  int
	mark   Mark
	exited chan Exit
	gone   chan struct{}
}

// reap collects processes until none is left. When the shell exits it
// interrupts the read of output.
func (t *tree) reap(output *os.File) {
	defer close(t.gone)
	for shell := t.shell; ; {
		var status syscall.WaitStatus
		pid, err := syscall.Wait4(-1, &status, 0, nil)
		if err != nil && !errors.Is(err, syscall.EINTR) {
			awaitOrphans(t.mark)
			return
		}
		if pid == shell {
			shell = 0 // Its number may be used again.
			_ = output.SetReadDeadline(time.Now())
			t.exited <- Exit{Status: status, Lingering: lingering(t.mark)}
		}
	}
}

// end reports whether it got rid of every process.
func (t *tree) end() bool {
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
