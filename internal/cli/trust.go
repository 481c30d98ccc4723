package cli

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/holdfast-runtime/holdfast/internal/base/lists"
	"github.com/holdfast-runtime/holdfast/internal/base/text"
	"github.com/holdfast-runtime/holdfast/internal/cli/command"
	"github.com/holdfast-runtime/holdfast/internal/config"
	"github.com/holdfast-runtime/holdfast/internal/tui/tty"
	"github.com/holdfast-runtime/holdfast/internal/workspace/fspath"
	"github.com/holdfast-runtime/holdfast/internal/workspace/trust"
	"github.com/holdfast-runtime/holdfast/thread"
)

func (p program) trust() *cobra.Command {
	c := p.Declare("trust [DIR]", "Let this repository's hooks, MCP servers and permissions work")
	c.Long = `Show what this directory's hooks, MCP servers and permission lists would run or
allow, and ask whether to trust that. Until then none of it runs. Trust is for the
exact content, scripts included, so a change needs it again. It also holds below
the directory, and in its worktrees. It exits 1 if something is left untrusted.`
	c.Example = `  holdfast trust
  holdfast trust --yes
  holdfast trust --list
  holdfast trust --revoke`
	c.Takes(0, 1, "")
	yes := c.Flags().BoolP("yes", "y", false, "trust what is shown without asking")
	list := c.Flags().Bool("list", false, "list the trusted directories")
	revoke := c.Flags().Bool("revoke", false, "withdraw all trust that reaches the directory")
	c.JSON("the result as JSON")
	c.OneOf("list", "revoke")
	c.OneOf("list", "yes")
	return c.Calls(func(ctx context.Context, args []string) error {
		dir := command.Absolute(cmp.Or(strings.Join(args, ""), "."))
		switch {
		case *list:
			all, err := p.API.Trusted(ctx)
			return p.Report(all, err, func() { p.listTrust(all) })
		case *revoke:
			gone, err := p.API.RevokeTrust(ctx, dir)
			return p.Report(gone, err, func() {
				for _, one := range gone {
					p.Printf("No longer trusted: %s", one.Dir)
				}
				if len(gone) == 0 {
					p.Printf("Nothing is trusted in %s.", dir)
				}
			})
		}
		return p.reviewTrust(ctx, dir, *yes)
	})
}

func (p program) listTrust(all []thread.Trust) {
	if len(all) == 0 {
		p.Notef(tty.Plain, "No directory is trusted.")
	}
	for _, one := range all {
		p.Printf("%s\t%s\t%s", one.Dir, one.TrustedAt.Format(time.RFC3339), text.Count(len(one.Entries), "item"))
	}
}

func (p program) reviewTrust(ctx context.Context, dir string, yes bool) error {
	review, err := p.API.ReviewTrust(ctx, dir)
	if err != nil {
		return err
	}
	if !p.AsJSON {
		p.showTrust(review)
	}
	switch differs := func(e thread.TrustEntry) bool { return e.State != thread.TrustKept }; {
	case len(review.Entries) == 0:
		return p.Confirm(review, nil, "There is nothing to trust in %s.", review.Dir)
	case !slices.ContainsFunc(review.Entries, differs):
		return p.Confirm(review, nil, "All this is trusted already.")
	case !yes && p.CanAsk() && !p.AsJSON:
		ctx, _ := p.Interruptible(ctx)
		answer, err := p.Ask(ctx, tty.Bold.Line("Trust this? [y/N] "))
		if err != nil {
			return err
		}
		yes = slices.Contains([]string{"y", "yes"}, strings.ToLower(strings.TrimSpace(answer)))
	}
	if !yes {
		return cmp.Or(p.Confirm(review, nil, "Nothing was trusted. To trust this, run %s", p.Hint("trust --yes")),
			error(command.Failed))
	}
	review, err = p.API.Trust(ctx, thread.TrustGrant{Dir: review.Dir, Digest: review.Digest})
	// The files may lie above the directory, and their trust holds for all below them.
	dirs := lists.Map(review.Entries, func(entry thread.TrustEntry) string { return entry.Dir })
	return p.Confirm(review, err, "Trusted %s.", cmp.Or(strings.Join(slices.Compact(dirs), " and "), review.Dir))
}

func (p program) showTrust(review thread.Trust) {
	styles := map[thread.TrustState]tty.Style{
		thread.TrustKept: tty.Dim, thread.TrustNew: tty.Yellow, thread.TrustGone: tty.Red,
	}
	near := func(path string) string { return exactly(strings.TrimPrefix(path, review.Dir+"/")) }
	last := ""
	for _, entry := range review.Entries {
		if file := near(fspath.From(entry.Dir, entry.File)); file != last {
			p.Print(tty.Bold.Line("%s", file))
			last = file
		}
		lines := describeEntry(entry)
		p.Print(styles[entry.State].Line("  %-8s", entry.State).And(tty.Plain, "%s", lines[0]))
		for _, line := range lines[1:] {
			p.Printf("            %s", line)
		}
	}
	for _, part := range review.Skipped {
		p.Print(tty.Dim.Line("%s %s: %s", part.Status, strings.TrimSpace(near(part.Position())+" "+exactly(part.Name)),
			exactly(part.Cause)))
	}
}

// exactly quotes a text in which something would not show, or could hide the rest.
func exactly(s string) string {
	if strings.ContainsFunc(s, func(r rune) bool { return !strconv.IsPrint(r) }) {
		return strconv.Quote(s)
	}
	return s
}

func describeEntry(entry thread.TrustEntry) (lines []string) {
	switch hook, server := entry.Hook, entry.Server; {
	case hook != nil:
		when := strings.Join(strings.Fields(fmt.Sprint(hook.Event, " ", hook.Matcher, " ", hook.If)), " ")
		lines = []string{"hook " + when, "$ " + hook.Command}
		if entry.Runner == "" {
			lines[0] += ", outside the sandbox"
		} else {
			lines[0] += ", in the sandbox, because it runs the project's code through " + entry.Runner
		}
	case server != nil:
		lines = describeServer(*server)
		if entry.Runner != "" || len(entry.Scripts) > 0 {
			lines = append(lines, "Caution: what it loads from the project can change without new trust.")
		}
	case entry.Permission != nil:
		lines = []string{entry.Permission.String()}
	default:
		lines = []string{"read " + entry.Link + ", which is outside the project"}
	}
	for _, script := range entry.Scripts {
		lines = append(lines, fmt.Sprintf("runs %s (%.8s)", script.Path, cmp.Or(script.Digest, "missing")))
	}
	return lists.Map(lines, exactly)
}

func describeServer(server thread.MCPServer) []string {
	lines := []string{"MCP server " + server.Name}
	if server.URL != "" {
		lines[0] += " at " + server.URL
	} else if server.Command != nil {
		lines[0] += ", outside the sandbox"
		lines = append(lines, "$ "+strings.Join(lists.Map(server.Command, command.ShellWord), " "))
	}
	for _, name := range slices.Sorted(maps.Keys(server.Env)) {
		lines = append(lines, "with "+name+"="+server.Env[name])
	}
	for _, name := range slices.Sorted(maps.Keys(server.Headers)) {
		lines = append(lines, "sends "+name+": "+server.Headers[name])
	}
	return lines
}

// projectServers returns this directory's trusted MCP servers. Only if it names any is a daemon needed.
func (p program) projectServers(ctx context.Context) (map[string]config.MCPServer, error) {
	servers, dir := map[string]config.MCPServer{}, fspath.Real(command.Absolute("."))
	place := trust.At(dir, os.Getenv("HOME"))
	place.Read(nil)
	if !slices.ContainsFunc(place.Review().Entries, func(e thread.TrustEntry) bool { return e.Server != nil }) {
		return servers, nil
	}
	if err := p.Connect(ctx); err != nil {
		return servers, err
	}
	review, err := p.API.ReviewTrust(ctx, dir)
	for _, entry := range review.Entries {
		if entry.Server == nil || entry.State != thread.TrustKept {
			continue
		}
		given, missing := trust.Server{MCPServer: *entry.Server, Dir: entry.Dir}.Expand(os.LookupEnv)
		if missing != nil {
			p.Warn("%s: %v", given.Name, missing)
		}
		server := config.MCPServer{URL: given.URL, Headers: given.Headers}
		server.OAuth.ClientID, server.OAuth.CallbackPort = given.OAuth.ClientID, given.OAuth.CallbackPort
		server.OAuth.Scopes = strings.Fields(given.OAuth.Scopes)
		servers[given.Name] = server
	}
	return servers, err
}
