package cli

import (
	"context"
	"os"
	"os/signal"
)

// interrupts holds the two stages of Ctrl-C.
type interrupts struct {
	// first ends at the first Ctrl-C, and second at the next.
	first, second context.Context
	release       func()
}

func watchInterrupts(ctx context.Context) interrupts {
	second, leave := context.WithCancel(ctx)
	first, interrupt := context.WithCancel(second)
	signals := make(chan os.Signal, 2)
	signal.Notify(signals, os.Interrupt)
	go func() {
		defer signal.Stop(signals)
		for _, stage := range []func(){interrupt, leave} {
			select {
			case <-signals:
				stage()
			case <-second.Done():
			}
		}
	}()
	return interrupts{first, second, leave}
}

// explain turns what a Ctrl-C cut short into its exit code.
func (i interrupts) explain(err error) error {
	if err != nil && i.first.Err() != nil {
		return quietExit(exitInterrupted)
	}
	return err
}
