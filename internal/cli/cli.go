// Package cli is the holdfast command line. It lists all commands, and has those that work
// with threads as any client of the API may. The operator's are in package operate.
package cli

import (
	"cmp"
	"context"
	"log/slog"
	"os"
	"os/signal"
	"runtime/debug"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/holdfast-runtime/holdfast/client"
	"github.com/holdfast-runtime/holdfast/internal/cli/command"
	"github.com/holdfast-runtime/holdfast/internal/cli/demo"
	"github.com/holdfast-runtime/holdfast/internal/cli/operate"
	"github.com/holdfast-runtime/holdfast/internal/editor"
	"github.com/holdfast-runtime/holdfast/internal/tui/chat"
	"github.com/holdfast-runtime/holdfast/internal/tui/tty"
	"github.com/holdfast-runtime/holdfast/thread"
)

type program struct{ *command.Program }

// Main runs the command that the process's arguments name, and returns the exit
// code. An empty version is taken from the build.
func Main(version string) int {
	if build, ok := debug.ReadBuildInfo(); ok && build.Main.Version != "(devel)" {
		version = cmp.Or(version, build.Main.Version)
	}
	p := program{&command.Program{Version: cmp.Or(version, "devel"), Terminal: tty.New(os.Stdin, os.Stdout, os.Stderr)}}
	return p.Execute(p.root())
}

func (p program) root() *cobra.Command {
	cobra.EnableCommandSorting = false
	root := &cobra.Command{
		Use:  "holdfast",
		Long: "holdfast runs AI agents durably: a turn outlives its client, and its daemon.",
		Example: `  holdfast demo                          # needs no key, config or network
  holdfast chat
  holdfast run "fix the failing test"`,
		Version: p.Version, SilenceErrors: true, SilenceUsage: true,
	}
	group := func(title string, commands ...*cobra.Command) {
		root.AddGroup(&cobra.Group{ID: title, Title: title})
		for _, cmd := range commands {
			cmd.GroupID = title
			root.AddCommand(cmd)
		}
	}
	op := p.Program
	group("Work:", p.demo(), p.web(), p.chat(), p.run(), p.attach(), p.steer(), p.cancel(), p.schedule(),
		p.eval(), p.acp(),
		p.mcp())
	group("Threads:", p.threads(), p.show(), p.diff(), p.undo(), p.fork(), p.worktree(), p.rules(), p.trust(),
		p.jobs(), p.rm())
	group("Answer a waiting turn:", p.inbox(), p.approve(), p.deny(), p.answer(), p.wake(), p.signal())
	group("Data:", p.export(), p.importThreads(), p.audit(), p.owners(), operate.Backup(op))
	group("The daemon:", operate.Serve(op), operate.Status(op), p.usage(), operate.Reload(op), operate.Restart(op),
		operate.Stop(op), operate.Logs(op), operate.Doctor(op), operate.Migrate(op))
	root.AddCommand(p.Declare("version", "Print the version").RunsAlone(func(context.Context, []string) error {
		return p.Confirm(nil, nil, "holdfast version %s", p.Version)
	}))
	return root
}

// The commands that hand over to a program of its own: the chat, the editor's agent and the demo.

func (p program) chat() *cobra.Command {
	c := p.Declare("chat [THREAD]", "Talk with an agent in this directory")
	c.Long = `Talk with an agent, in a new thread in this directory or in one that exists. What
you send during a turn steers it. Esc stops the turn, and Ctrl-D leaves it
running. /help lists the commands and the keys.`
	c.Example = `  holdfast chat
  holdfast chat --continue
  holdfast chat k3x --mode plan`
	c.Takes(0, 1, "")
	c.ValidArgsFunction = p.completer(1, lookUpThreads)
	last := c.Flags().BoolP("continue", "c", false, "go on with this directory's latest thread")
	f := addTurnFlags(c)
	c.Refuse("choose one of --continue and a thread's id", func() bool { return *last && c.Flags().NArg() > 0 })
	return c.Runs(func(ctx context.Context, args []string) (err error) {
		if !p.CanDraw() {
			return command.Misuse("chat needs a terminal that can move its cursor. In a script, use %s",
				p.Hint("run PROMPT"))
		}
		cfg := chat.Config{
			Terminal: p.Terminal, Fresh: len(args) == 0 && !*last, Prompt: f.prompt, Wake: p.Connect,
			ReadImage: readImage, Desk: p.desk(), Cost: costSoFar,
			Resume: func(id thread.ID) string { return p.Hint("chat %s", id) },
		}
		// The settings go to the thread, where a slash command can change them.
		var th thread.Thread
		switch {
		case cfg.Fresh:
			th, err = p.newThread(ctx, f.settings)
		case *last:
			th, err = p.latestHere(ctx)
		default:
			th, err = p.findThread(ctx, args[0])
		}
		if err == nil && !cfg.Fresh {
			_, err = p.update(ctx, th, f.settings)
		}
		if err != nil {
			return err
		}
		if cfg.Client, cfg.Thread, cfg.Prompt.Env = p.API, th.ID, p.callerEnv(); !cfg.Fresh {
			cfg.Prompt.Env = p.envFor(th)
		}
		defer p.mentionWork(ctx, th)
		return chat.Run(ctx, cfg)
	})
}

func (p program) acp() *cobra.Command {
	c := p.Declare("acp", "Be the agent of an editor, such as Zed")
	c.Long = `Speak the Agent Client Protocol on stdin and stdout. An editor starts this command.
Each of its sessions is a thread in the daemon, and goes on when the editor closes.`
	c.Example = `  In Zed's settings.json:
  "agent_servers": {"holdfast": {"type": "custom", "command": "holdfast", "args": ["acp"]}}`
	f := addTurnFlags(c)
	refuseFlags(c, "an editor's sessions take no", promptFlags...)
	c.Refuse("an editor's sessions work in its own directory: leave --worktree out", func() bool {
		return valueOf(f.settings.Worktree)
	})
	return c.Runs(func(ctx context.Context, _ []string) error {
		cfg, err := command.LoadConfig("")
		if err != nil {
			return err
		}
		ctx, _ = p.Interruptible(ctx, syscall.SIGTERM)
		p.ForEditor, f.settings.Env = true, p.callerEnv()
		editor.Serve(ctx, editor.Config{
			In: os.Stdin, Out: os.Stdout, Log: slog.New(slog.NewTextHandler(os.Stderr, nil)), Version: p.Version,
			Settings: f.settings, Budget: f.prompt.Budget, Until: f.prompt.Until,
			Rules: cfg.Rules, Environ: os.Environ(),
			Connect: func(ctx context.Context) (*client.Client, error) {
				if err := p.Connect(ctx); err != nil {
					return nil, err
				}
				return p.API, nil
			},
		})
		return nil
	})
}

func (p program) demo() *cobra.Command {
	c := p.Declare("demo", "Watch an agent's turn survive an outage and kill -9")
	c.Long = `Watch an agent fix a bug in a temporary project while its model goes down, and its
daemon is killed at an approval and during a command. Only the model is scripted.
It needs no key, config or network, and leaves your own data and config alone.

With --web, several agents work in the console, and wait for your answers there.`
	c.Example = `  holdfast demo
  holdfast demo --yes
  holdfast demo --web`
	yes := c.Flags().BoolP("yes", "y", false, "approve without asking")
	web := c.Flags().Bool("web", false, "show the console in a browser")
	noOpen := c.Flags().Bool("no-open", false, "with --web, print the link and open no browser")
	c.OneOf("yes", "web")
	return c.RunsAlone(func(ctx context.Context, _ []string) error {
		ctx, _ = p.Interruptible(ctx, syscall.SIGTERM, syscall.SIGHUP)
		// A reader that leaves early must not kill the demo before it cleans up.
		signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
		// The story is the result, so all of it goes to stdout.
		term := tty.New(os.Stdin, os.Stdout, os.Stdout)
		if *web {
			return demo.RunWeb(ctx, term, os.Stdin, func(api *client.Client) error {
				return p.openConsole(ctx, api, "", *noOpen)
			})
		}
		return cmp.Or(demo.Run(ctx, term, *yes), ctx.Err())
	})
}
