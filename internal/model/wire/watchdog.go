package wire

import (
	"context"
	"errors"
	"io"
	"time"
)

var errSilent = errors.New("the model service went silent")

// watchdog ends a request whose server has gone silent. It runs only while
// waiting for the server, so a slow consumer is never blamed on the model.
type watchdog struct {
	body  io.Reader
	timer *time.Timer
	idle  time.Duration
	// deadline, once set, bounds all further reads together.
	deadline time.Time
}

// newWatchdog starts at once, to cover the wait for the response's header.
func newWatchdog(idle time.Duration, cancel context.CancelCauseFunc) *watchdog {
	return &watchdog{idle: idle, timer: time.AfterFunc(idle, func() { cancel(errSilent) })}
}

func (w *watchdog) Read(p []byte) (int, error) {
	wait := w.idle
	if !w.deadline.IsZero() {
		wait = min(wait, time.Until(w.deadline))
	}
	if wait <= 0 {
		return 0, errSilent
	}
	w.timer.Reset(wait)
	defer w.timer.Stop()
	return w.body.Read(p)
}

func (w *watchdog) endWithin(grace time.Duration) { w.deadline = time.Now().Add(grace) }
