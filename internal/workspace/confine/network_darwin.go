package confine

import (
	"errors"
	"os"
	"os/exec"
)

// Loopback is the network of a helper whose command has no other. Here there is none.
type Loopback struct{}

// LoopbackOf always fails.
func LoopbackOf(int) (*Loopback, error) { return nil, errors.ErrUnsupported }

// Close does nothing.
func (*Loopback) Close() {}

// Start always fails.
func (*Loopback) Start(*exec.Cmd, bool) (*os.Process, error) { return nil, errors.ErrUnsupported }

// Proxies reports whether a command can be given a proxy as its only way out.
func (System) Proxies() bool { return false }
