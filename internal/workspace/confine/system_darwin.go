package confine

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"strings"
	"syscall"
	"time"

	"github.com/holdfast-runtime/holdfast/internal/workspace/fspath"
)

const sandboxExec = "/usr/bin/sandbox-exec"

// System is what this machine can enforce.
type System struct {
	// UserTemp is where mktemp and Apple's libraries put files, whatever TMPDIR says.
	UserTemp string
}

// Probe tries a profile, which fails inside another sandbox.
func Probe(int) (System, error) {
	ctx, cancel := context.WithTimeout(context.Background(), 10*time.Second)
	defer cancel()
	trial := exec.CommandContext(ctx, sandboxExec, "-p", (&Profile{Network: true}).Seatbelt(""), "/usr/bin/true")
	trial.Env = []string{}
	if output, err := trial.CombinedOutput(); err != nil {
		return System{}, fmt.Errorf("%s does not work (%w): %.200s", sandboxExec, err, output)
	}
	var found System
	if dir, err := exec.CommandContext(ctx, "/usr/bin/getconf", "DARWIN_USER_TEMP_DIR").Output(); err == nil {
		found.UserTemp = fspath.Real(strings.TrimSpace(string(dir)))
	}
	return found, nil
}

// Limits says what the sandbox stops on other systems but not on this one.
func (System) Limits() []string {
	return []string{"The macOS sandbox is untested.",
		"With the network off, commands cannot use loopback either. A list of hosts leaves it off."}
}

// CanWall always fails: Seatbelt gives a command no root, processes or loopback of its own.
func (System) CanWall() error { return errors.New("only Linux can wall commands off") }

// KeepsReadOnly reports whether a path inside a writable tree can be made read-only.
func (System) KeepsReadOnly() bool { return true }

// Freezes reports whether a command can be kept from changing any file at all.
func (System) Freezes() bool { return true }

// CanHide always succeeds: Seatbelt denies by path, whether or not it exists.
func (System) CanHide(_, _ string) error { return nil }

// Isolate prepares the start of the helper process, which here needs nothing.
func (*Profile) Isolate(*syscall.SysProcAttr) {}

// entered is what a helper keeps for a command, which here is nothing.
type entered struct{}

// CanShare reports whether the profile may be Shared.
func (*Profile) CanShare() bool { return false }

// Leave is for when the command's last process has gone.
func (*Profile) Leave() {}

// Enter returns a [syscall.ForkExec] into the sandbox.
func (p *Profile) Enter() (ForkExec, error) { return p.forkExec, nil }

func (p *Profile) forkExec(path string, argv []string, attr *syscall.ProcAttr) (int, error) {
	temp := p.System.UserTemp
	if p.Frozen {
		temp = ""
	}
	argv = append([]string{"sandbox-exec", "-p", p.Seatbelt(temp), path}, argv[1:]...)
	return syscall.ForkExec(sandboxExec, argv, attr)
}
