package supervisor

import (
	"encoding/gob"
	"os"
	"syscall"
	"time"
)

const (
	chunkBytes = 32 << 10
	// maxPipeBytes is the most that a pipe can be made to hold.
	maxPipeBytes = 1 << 20
)

// relay sends the daemon all that the shell wrote, and returns its exit. Errors
// in sending mean that the daemon has gone, which the lifeline deals with.
func relay(output *os.File, exited <-chan Exit, reports *gob.Encoder) Exit {
	chunk := make([]byte, chunkBytes)
	for {
		n, err := output.Read(chunk)
		if err != nil {
			break
		}
		_ = reports.Encode(report{Output: chunk[:n]})
	}
	exit := <-exited
	_ = output.SetReadDeadline(time.Time{})
	// The shell's last words are in the pipe by now. The bound is for a
	// background process that keeps it full.
	for drained := 0; drained < maxPipeBytes; {
		n := readReady(output, chunk)
		if n <= 0 {
			break
		}
		drained += n
		_ = reports.Encode(report{Output: chunk[:n]})
	}
	return exit
}

// readReady reads what a pipe holds without waiting for more.
func readReady(pipe *os.File, chunk []byte) (n int) {
	if raw, err := pipe.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { n, _ = syscall.Read(int(fd), chunk) })
	}
	return n
}
