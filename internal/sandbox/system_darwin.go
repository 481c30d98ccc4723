package sandbox

import (
	"context"
	"fmt"
	"os/exec"
	"syscall"
	"time"
)

const sandboxExec = "/usr/bin/sandbox-exec"

// system is what this machine can enforce.
type system struct {
	// Launcher is the program that applies a Seatbelt profile.
	Launcher string
}

// probe tries a profile, which fails inside another sandbox.
func probe() (system, error) {
	ctx, cancel := context.WithTimeout(context.Background(), 10*time.Second)
	defer cancel()
	trial := exec.CommandContext(ctx, sandboxExec, "-p", (&Profile{Network: true}).Seatbelt(), "/usr/bin/true")
	trial.Env = []string{}
	if output, err := trial.CombinedOutput(); err != nil {
		return system{}, fmt.Errorf("%s does not work (%w): %.200s", sandboxExec, err, output)
	}
	return system{Launcher: sandboxExec}, nil
}

func (system) limits() []string {
	return []string{"The macOS sandbox is untested.", "With the network off, commands cannot use loopback either."}
}

func (system) caution() string { return "" }

// canHide always succeeds: Seatbelt denies by path, whether or not it exists.
func (system) canHide(_, _ string) error { return nil }

// Isolate prepares the start of the helper process, which here needs nothing.
func (*Profile) Isolate(*syscall.SysProcAttr) {}

// Start is [syscall.ForkExec] inside the sandbox.
func (p *Profile) Start(path string, argv []string, attr *syscall.ProcAttr) (int, error) {
	return syscall.ForkExec(p.System.Launcher, append([]string{"sandbox-exec", "-p", p.Seatbelt(), path}, argv[1:]...), attr)
}
