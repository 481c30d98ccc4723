package cli

import (
	"bufio"
	"context"
	"fmt"
	"maps"
	"net/http"
	"os"
	"slices"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/holdfast-runtime/holdfast/internal/base/text"
	"github.com/holdfast-runtime/holdfast/internal/cli/command"
	"github.com/holdfast-runtime/holdfast/internal/config"
	"github.com/holdfast-runtime/holdfast/internal/tool/oauth"
	"github.com/holdfast-runtime/holdfast/internal/tui/tty"
)

func (p program) mcp() *cobra.Command {
	c := p.Declare("mcp", "List MCP servers, and log in to those that need it")
	c.Example = `  holdfast mcp list
  holdfast mcp login tracker`
	c.AddCommand(p.mcpList(), p.mcpLogin(), p.mcpLogout())
	return c.RunsAlone(func(context.Context, []string) error { return c.Help() })
}

// mcpServers returns those that a thread in this directory has.
func (p program) mcpServers(ctx context.Context) (map[string]config.MCPServer, error) {
	cfg, err := command.LoadConfig("")
	if err != nil {
		return nil, err
	}
	servers, err := p.projectServers(ctx)
	maps.Copy(servers, cfg.MCPServers)
	return servers, err
}

// takesLogin is false for a server that is a program, or whose entry gives it a token.
func takesLogin(server config.MCPServer) bool {
	return server.URL != "" && server.BearerTokenEnv == "" &&
		!slices.ContainsFunc(slices.Collect(maps.Keys(server.Headers)), func(name string) bool {
			return http.CanonicalHeaderKey(name) == "Authorization"
		})
}

func (p program) mcpList() *cobra.Command {
	c := p.Declare("list", "List the MCP servers, with the state of each login")
	c.Example = `  holdfast mcp list`
	c.JSON("the servers as JSON")
	type row struct {
		Name      string      `json:"name"`
		Transport string      `json:"transport"`
		Login     oauth.State `json:"login,omitempty"`
	}
	return c.Runs(func(ctx context.Context, _ []string) error {
		servers, err := p.mcpServers(ctx)
		if err != nil {
			return err
		}
		dir, _, err := p.DataDir()
		logins, rows, table := oauth.Open(dir, text.NewRedactor()), []row{}, tty.Table{}
		for _, name := range slices.Sorted(maps.Keys(servers)) {
			r := row{Name: name, Transport: "stdio"}
			if servers[name].URL != "" {
				r.Transport = "http"
			}
			if takesLogin(servers[name]) && err == nil {
				r.Login, err = logins.State(servers[name].URL)
			}
			words := map[oauth.State]string{oauth.None: "no login", oauth.Active: "logged in", oauth.Expired: "expired"}
			rows = append(rows, r)
			table.Add(tty.Bold.Text(name), tty.Plain.Text(r.Transport), tty.Plain.Text(words[r.Login]))
		}
		return p.Report(rows, err, func() {
			if p.Print(table.Lines()...); len(rows) == 0 {
				p.Notef(tty.Plain, "There are no MCP servers in the config, nor in a trusted .mcp.json here.")
			}
		})
	})
}

// withLogins ends the declaration of a command that changes one server's login.
func (p program) withLogins(c *command.Command,
	do func(ctx context.Context, logins *oauth.Logins, name string, server config.MCPServer) error) *cobra.Command {
	c.Takes(1, 1, "an MCP server's name")
	return c.Runs(func(ctx context.Context, args []string) error {
		servers, err := p.mcpServers(ctx)
		server, found := servers[args[0]]
		switch {
		case err != nil:
			return err
		case os.Getenv("HOLDFAST_URL") != "":
			return command.Misuse("a login is kept in the daemon's data directory: " +
				"run this on its machine, without HOLDFAST_URL")
		case !found:
			return command.Misuse("there is no MCP server %.80q in the config, nor in a trusted .mcp.json here: see %s",
				args[0], p.Hint("mcp list"))
		case !takesLogin(server):
			return command.Misuse("%s takes no login: it is a program, or its entry gives it a token", args[0])
		}
		dir, err := p.MakeDataDir()
		if err != nil {
			return err
		}
		return do(ctx, oauth.Open(dir, text.NewRedactor()), args[0], server)
	})
}

func (p program) mcpLogin() *cobra.Command {
	c := p.Declare("login NAME", "Log in to an MCP server in a browser")
	c.Long = `Log in to an MCP server with OAuth. The daemon uses the login at once, and renews it.

On a machine with no browser, open the link on another. That ends at a page which
does not load: paste its address here.`
	c.Example = `  holdfast mcp login tracker
  holdfast mcp login tracker --no-open`
	noOpen := c.Flags().Bool("no-open", false, "print the link and open no browser")
	return p.withLogins(c, func(ctx context.Context, logins *oauth.Logins, name string, server config.MCPServer) error {
		ctx, _ = p.Interruptible(ctx, syscall.SIGTERM)
		variable, pasted := server.OAuth.ClientSecretEnv, make(chan string)
		if variable != "" && os.Getenv(variable) == "" {
			return command.Misuse("%s is not set, and should hold the client secret for %s", variable, name)
		}
		err := logins.LogIn(ctx, oauth.Flow{
			URL: server.URL, OAuth: server.OAuth, ClientSecret: os.Getenv(variable), Pasted: pasted,
			Stray: func() { p.Warn("that is not this login's answer: paste the browser's whole address.") },
			Visit: func(page string) {
				if !*noOpen && openBrowser(page) {
					p.Notef(tty.Plain, "Opening a browser. If none appears, go to:")
				} else {
					p.Notef(tty.Plain, "To log in, go to:")
				}
				p.Print(tty.Cyan.Text(page))
				p.Notef(tty.Dim, "If the browser is on another machine, paste the address that it ends at.")
				go readLines(pasted)
			},
		})
		if err != nil {
			return fmt.Errorf("the login to %s failed: %w", name, err)
		}
		return p.Confirm(nil, nil, "Logged in to %s.", name)
	})
}

func readLines(into chan<- string) {
	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
		if strings.TrimSpace(lines.Text()) != "" {
			into <- lines.Text()
		}
	}
}

func (p program) mcpLogout() *cobra.Command {
	c := p.Declare("logout NAME", "Forget the login to an MCP server")
	c.Example = `  holdfast mcp logout tracker`
	return p.withLogins(c, func(ctx context.Context, logins *oauth.Logins, name string, server config.MCPServer) error {
		return p.Confirm(nil, logins.Remove(ctx, server.URL), "Logged out of %s.", name)
	})
}
