package cli

// The exit codes.
const (
	exitOK     = 0
	exitFailed = 1
	exitUsage  = 2
)

// exitError gives an error its exit code.
type exitError struct {
	code int
	error
}

func (e *exitError) Unwrap() error { return e.error }

// usageError marks a mistake in the arguments or the config.
func usageError(err error) error { return &exitError{exitUsage, err} }
