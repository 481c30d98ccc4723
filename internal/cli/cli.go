// Package cli is the holdfast command line: the daemon's entry point, and the
// commands that talk to it.
package cli

import (
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"
)

// program is what all commands share.
type program struct {
	version string
}

// Main runs the command that the process's arguments name, and returns the exit
// code. An empty version is taken from the build.
func Main(version string) int {
	p := &program{version: resolveVersion(version)}
	err := p.root().Execute()
	if err == nil {
		return exitOK
	}
	fmt.Fprintln(os.Stderr, "holdfast:", err)
	if exit, ok := errors.AsType[*exitError](err); ok {
		return exit.code
	}
	return exitFailed
}

func (p *program) root() *cobra.Command {
	root := &cobra.Command{Use: "holdfast", SilenceErrors: true, SilenceUsage: true}
	root.SetFlagErrorFunc(func(_ *cobra.Command, err error) error { return usageError(err) })
	root.AddCommand(p.serveCommand(), p.versionCommand())
	return root
}
