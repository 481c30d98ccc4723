package cli

import (
	"errors"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/holdfast-runtime/holdfast/internal/cli/console"
	"github.com/holdfast-runtime/holdfast/internal/demo"
)

func (p *program) demoCommand() *cobra.Command {
	var yes bool
	cmd := &cobra.Command{
		Use:   "demo",
		Short: "Watch an agent's turn survive kill -9",
		Long: `Watch an agent fix a bug in a temporary project while its daemon is killed. Only
the model is scripted. It needs no key, config or network, and leaves your own
data and config alone.`,
		Example: `  holdfast demo
  holdfast demo --yes`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			ctx, stop := signal.NotifyContext(cmd.Context(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
			defer stop()
			// A reader that leaves early must not kill the demo before it cleans up.
			signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
			// The story is the result, so all of it goes to stdout.
			con := console.New(os.Stdout, os.Stdout)
			con.UseKeyboard(os.Stdin)
			switch err := demo.Run(ctx, con, yes); {
			case ctx.Err() != nil:
				return quietExit(exitInterrupted)
			case errors.Is(err, demo.ErrUnanswered):
				return quietExit(exitWaiting)
			default:
				return err
			}
		},
	}
	cmd.Flags().BoolVarP(&yes, "yes", "y", false, "approve without asking")
	return cmd
}
