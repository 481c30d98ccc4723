package operate

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"runtime"

	"github.com/spf13/cobra"

	"github.com/holdfast-runtime/holdfast/internal/app"
	"github.com/holdfast-runtime/holdfast/internal/cli/command"
	"github.com/holdfast-runtime/holdfast/internal/cli/trial"
	"github.com/holdfast-runtime/holdfast/internal/config"
	"github.com/holdfast-runtime/holdfast/internal/model/route"
	"github.com/holdfast-runtime/holdfast/internal/tui/tty"
)

// Doctor declares holdfast doctor.
func Doctor(p *command.Program) *cobra.Command {
	c := p.Declare("doctor", "Check this machine's set-up")
	c.Long = `Check the config, the data directory, the database, the default model's key, the
sandbox and the programs that the config names. List the instruction files,
skills, agents and commands of the current directory, and what is skipped. It
changes nothing and calls no model. It exits 1 if a check fails.

With --provider it tries that provider instead, in five short model calls: text, a
tool call, a second turn, an image and usage. That report is safe to paste into a bug.`
	c.Example = `  holdfast doctor
  holdfast doctor --config ./holdfast.toml --json
  holdfast doctor --provider anthropic`
	flags := c.Flags()
	configPath := flags.String("config", "", "check the config `FILE` (default $HOLDFAST_CONFIG or the platform's)")
	database := flags.String("database", "", "check the PostgreSQL at `URL` (default $HOLDFAST_DATABASE or SQLite)")
	provider := flags.String("provider", "", "spend a few tokens to try the provider of this `NAME`")
	model := flags.String("model", "", "with --provider, try this `MODEL` in place of its default")
	c.JSON("the findings as JSON")
	c.Refuse("--model goes with --provider", func() bool { return *model != "" && !flags.Changed("provider") })
	return c.Runs(func(ctx context.Context, _ []string) error {
		if !flags.Changed("provider") {
			defer noteRemote(p)
			return report(p, examine(ctx, p, *configPath, cmp.Or(*database, os.Getenv(app.DatabaseVariable))))
		}
		// The model is called from this process, with its config and its keys.
		routes, err := command.LoadRoutes(*configPath)
		if err != nil {
			return err
		}
		defer routes.Close()
		p.Notef(tty.Dim, "Trying the provider. This spends a few tokens.")
		version := app.Found("version", fmt.Sprintf("%s on %s/%s", p.Version, runtime.GOOS, runtime.GOARCH), nil)
		tried := trial.Run(ctx, routes, route.Selection{Provider: *provider, Model: *model})
		return report(p, append([]app.Finding{version}, tried...))
	})
}

func examine(ctx context.Context, p *command.Program, configPath, database string) []app.Finding {
	cfg, err := command.LoadConfig(configPath)
	detail := cfg.Path
	if _, missing := os.Stat(cfg.Path); missing != nil {
		detail = fmt.Sprintf("there is no %s, so the defaults apply", cfg.Path)
	}
	findings := []app.Finding{app.Found("version", p.Version, nil), app.Found("config", detail, err)}
	if err != nil {
		cfg = config.Default()
	}
	dir, holder, err := p.FindLocal(ctx)
	where := fmt.Sprintf("pid %d, at %s", holder.PID, cmp.Or(holder.URL, "no address"))
	daemon := app.Found("daemon", where, cmp.Or(err, health(ctx, holder)))
	switch {
	case daemon.Verdict == app.Broken:
	case holder.PID == 0:
		daemon.Detail = "not running; commands start one when they need it"
	case holder.Version != p.Version:
		daemon.Verdict = app.Warning
		daemon.Detail = fmt.Sprintf("it is version %s: run holdfast restart to upgrade it", holder.Version)
	}
	rest := app.Examine(ctx, app.Options{Dir: dir, Config: cfg, Environ: os.Environ(), Database: database})
	return append(append(findings, daemon), rest...)
}

func report(p *command.Program, findings []app.Finding) (exit error) {
	styles := map[app.Verdict]tty.Style{app.Well: tty.Green, app.Warning: tty.Yellow, app.Broken: tty.Red}
	var table tty.Table
	for _, f := range findings {
		table.Add(styles[f.Verdict].Line("%-8s", f.Verdict).And(tty.Bold, "%s", f.Check), tty.Plain.Text(f.Detail))
		if f.Verdict == app.Broken {
			exit = command.Failed
		}
	}
	return cmp.Or(p.Report(findings, nil, func() { p.Print(table.Lines()...) }), exit)
}
