package supervisor

import (
	"context"
	"encoding/gob"
	"io"
	"os"
	"os/signal"
	"syscall"
)

// The hook is here, not in main, so that it also works in test binaries and in
// programs that embed the runtime.
func init() {
	if len(os.Args) == 1 && os.Args[0] == processName {
		// os.Exit would run the host program's coverage and race hooks.
		syscall.Exit(supervise())
	}
}

// supervise is the supervisor's main function. It returns 0 only if none of
// the command's processes is left.
func supervise() int {
	for _, fd := range []int{lifelineFD, reportsFD, lockFD} {
		syscall.CloseOnExec(fd)
	}
	lifeline := os.NewFile(lifelineFD, "lifeline")
	reports := gob.NewEncoder(os.NewFile(reportsFD, "reports"))
	var command Command
	if gob.NewDecoder(lifeline).Decode(&command) != nil {
		return 0
	}
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM, syscall.SIGINT, syscall.SIGHUP)
	go func() {
		_, _ = io.Copy(io.Discard, lifeline)
		stop()
	}()

	shell, output, err := startShell(command)
	if err != nil {
		_ = reports.Encode(report{Failure: err.Error()})
		return 0
	}
	tree := &tree{shell: shell, mark: command.Mark, exited: make(chan Exit, 1), gone: make(chan struct{})}
	reported := make(chan struct{})
	go tree.reap(output)
	go func() {
		relay(output, tree.exited, reports)
		close(reported)
		// Background processes must never meet a full or closed pipe.
		_, _ = io.Copy(io.Discard, output)
	}()

	select {
	case <-tree.gone:
	case <-ctx.Done():
		if !tree.end() {
			return 1
		}
	}
	<-reported // A write fails at once if the daemon has gone.
	return 0
}
