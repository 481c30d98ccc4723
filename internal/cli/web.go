package cli

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"
	"rsc.io/qr"

	"github.com/holdfast-runtime/holdfast/client"
	"github.com/holdfast-runtime/holdfast/internal/cli/command"
	"github.com/holdfast-runtime/holdfast/internal/model/route"
	"github.com/holdfast-runtime/holdfast/internal/tui/tty"
	"github.com/holdfast-runtime/holdfast/thread"
)

const (
	linkTerms = "A link logs one browser in, within 5 minutes."
	// quietZone is the light border that a scanner needs, in modules.
	quietZone = 4
	// whiteOnBlack keeps a QR code the right way round on a light terminal too.
	whiteOnBlack tty.Style = "97;40"
)

func (p program) web() *cobra.Command {
	c := p.Declare("web", "Open the console in a browser, or on a phone")
	c.Long = `Open the console in a browser. ` + linkTerms + `

If the daemon listens beyond loopback, or --url says where a proxy or tunnel serves
it, a second link is shown as a QR code for a phone.

With --role the one link is for somebody else: an approver or a viewer of owners' threads.`
	c.Example = `  holdfast web
  holdfast web --no-open --url https://agents.example.com
  holdfast web --url https://agents.example.com --role approver --all-owners --name ana
  holdfast web logins`
	public := c.Flags().String("url", "", "the `URL` at which other machines reach the daemon")
	noOpen := c.Flags().Bool("no-open", false, "print the link and open no browser")
	c.Refuse("--url must be an http or https URL with no query, such as https://agents.example.com", func() bool {
		return *public != "" && (command.WebURL(*public) == nil || strings.ContainsAny(*public, "?#"))
	})
	guest := declareGuest(c)
	c.JSON("one link as JSON, and open no browser")
	c.AddCommand(p.logins(), p.revoke())
	return c.Calls(func(ctx context.Context, _ []string) error {
		if guest.Role != "" {
			return p.invite(ctx, *guest, *public)
		}
		return p.openConsole(ctx, p.API, *public, *noOpen)
	})
}

// guest is somebody who gets less than the caller has.
type guest struct {
	thread.Access
	days int
}

func declareGuest(c *command.Command) *guest {
	g, flags := new(guest), c.Flags()
	flags.StringVar((*string)(&g.Role), "role", "", "make the link for an approver or a viewer: the `ROLE`")
	flags.StringVar((*string)(&g.Owner), "owner", "", "with --role, the `OWNER` whose threads they see")
	flags.BoolVar(&g.AllOwners, "all-owners", false, "with --role, they see every owner's threads")
	flags.StringVar(&g.Name, "name", "", "with --role, their `NAME` in the audit log")
	flags.IntVar(&g.days, "days", 30, "with --role, the `N` days for which their access lasts")
	c.Refuse("--owner, --all-owners, --name and --days need --role", func() bool {
		return g.Role == "" && slices.ContainsFunc([]string{"owner", "all-owners", "name", "days"}, flags.Changed)
	})
	c.Refuse("--role must be approver or viewer", func() bool {
		return flags.Changed("role") && g.Role != thread.TokenApprover && g.Role != thread.TokenViewer
	})
	c.Refuse("--role needs either --owner or --all-owners", func() bool {
		return g.Role != "" && g.AllOwners == (g.Owner != "")
	})
	c.Refuse("--days must be from 1 to 366", func() bool { return g.days < 1 || g.days > 366 })
	return g
}

// invite makes a token whose secret nobody keeps, and a link under it.
func (p program) invite(ctx context.Context, g guest, public string) error {
	token, err := p.API.MintToken(ctx, thread.TokenDraft{Access: g.Access, ExpiresIn: new(int64(g.days) * 24 * 3600)})
	if err != nil {
		return err
	}
	link, err := p.API.NewLoginLinkUnder(ctx, token.ID)
	base := cmp.Or(public, outsideURL(p.API.URL(), link), p.API.URL())
	if err != nil || p.AsJSON {
		return p.reportLink(base, link, err)
	}
	p.Notef(tty.Plain, "Give this to the %s, whose access lasts until %s:", g.Role,
		token.ExpiresAt.Local().Format(time.DateOnly))
	defer p.Notef(tty.Dim, linkTerms)
	if route.IsLoopback(base) {
		p.Print(tty.Cyan.Text(linkURL(base, link)))
		p.Notef(tty.Plain, "It works only on this machine. For another, say with --url where that reaches the daemon.")
		return nil
	}
	return p.showCode(base, link)
}

func (p program) reportLink(base string, link thread.LoginLink, err error) error {
	return p.Report(struct {
		URL string `json:"url"`
		thread.LoginLink
	}{linkURL(base, link), link}, err, nil)
}

// The code is in the fragment, which a browser sends to no server.
func linkURL(base string, link thread.LoginLink) string {
	return strings.TrimRight(base, "/") + "/#/login/" + link.Code
}

func (p program) openConsole(ctx context.Context, api *client.Client, public string, noOpen bool) error {
	link, err := api.NewLoginLink(ctx)
	if err != nil || p.AsJSON {
		return p.reportLink(cmp.Or(public, api.URL()), link, err)
	}
	here := linkURL(api.URL(), link)
	if !noOpen && openBrowser(here) {
		p.Notef(tty.Plain, "Opening the console. If no browser appears, go to:")
	} else {
		p.Notef(tty.Plain, "To open the console, go to:")
	}
	p.Print(tty.Cyan.Text(here))
	if outside := cmp.Or(public, outsideURL(api.URL(), link)); outside != "" {
		if link, err = api.NewLoginLink(ctx); err != nil {
			return err
		}
		p.Notef(tty.Plain, "\nOn a phone, scan this:")
		if err := p.showCode(outside, link); err != nil {
			return err
		}
	}
	p.Notef(tty.Dim, linkTerms)
	return nil
}

// outsideURL is where another machine reaches the daemon, if one can.
func outsideURL(own string, link thread.LoginLink) string {
	u := command.WebURL(own)
	if u == nil || !route.IsLoopback(own) {
		return own
	}
	if u.Host = link.Address; u.Host == "" {
		return ""
	}
	return u.String()
}

// showCode draws a QR code with two modules to a character. The ink is the light modules.
func (p program) showCode(base string, link thread.LoginLink) error {
	code, err := qr.Encode(linkURL(base, link), qr.L)
	if err != nil {
		return fmt.Errorf("the link does not fit in a QR code: %w", err)
	}
	blocks := map[[2]bool]rune{{false, false}: '█', {false, true}: '▀', {true, false}: '▄', {true, true}: ' '}
	for y := -quietZone; y < code.Size+quietZone; y += 2 {
		var row []rune
		for x := -quietZone; x < code.Size+quietZone; x++ {
			row = append(row, blocks[[2]bool{code.Black(x, y), code.Black(x, y+1)}])
		}
		p.Note(whiteOnBlack.Text(string(row)))
	}
	p.Print(tty.Cyan.Text(linkURL(base, link)))
	if !strings.HasPrefix(strings.ToLower(base), "https:") && !route.IsLoopback(base) {
		p.Warn("without HTTPS, anyone on that network can read the login and take it over.")
	}
	return nil
}

// openBrowser reports whether it has started a program that should open address.
func openBrowser(address string) bool {
	program := os.Getenv("BROWSER")
	switch {
	case program != "":
	case runtime.GOOS == "darwin":
		program = "open"
	case os.Getenv("DISPLAY") != "" || os.Getenv("WAYLAND_DISPLAY") != "":
		program = "xdg-open"
	default:
		return false
	}
	cmd := exec.Command(program, address)
	// A Ctrl-C here must not close the browser.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	if cmd.Start() != nil {
		return false
	}
	go func() { _ = cmd.Wait() }() // The link is printed, in case it fails.
	return true
}

func (p program) logins() *cobra.Command {
	c := p.Declare("logins", "List the browsers that are logged in")
	c.Example = `  holdfast web logins`
	c.JSON("the logins as JSON")
	return c.Calls(func(ctx context.Context, _ []string) error {
		logins, err := p.API.Logins(ctx)
		return p.Report(logins, err, func() {
			if len(logins) == 0 {
				p.Notef(tty.Plain, "No browser is logged in.")
			}
			for _, login := range logins {
				since, used := login.CreatedAt.Local().Format(time.DateTime), login.UsedAt.Local().Format(time.DateTime)
				p.Print(tty.Bold.Line("%s", login.ID).And(tty.Plain, "  since %s, used %s", since, used),
					tty.Dim.Line("  %s · %s", holderOf(login), login.UserAgent))
			}
		})
	})
}

func holderOf(login thread.Login) string {
	holder := strings.TrimSpace(login.Token.Name + " " + string(login.Actor().Role))
	if login.Token.ID != "" {
		holder += " of " + cmp.Or(string(login.Token.Owner), "all owners")
	}
	return holder
}

func (p program) revoke() *cobra.Command {
	c := p.Declare("revoke ID | --all", "Log a browser out")
	c.Example = `  holdfast web revoke login_5kq2m7xw3hbad
  holdfast web revoke --all`
	c.Takes(0, 1, "")
	all := c.Flags().Bool("all", false, "revoke every login, and every link that is still unused")
	c.Refuse("revoke takes one argument: a login's id, or else --all", func() bool {
		return *all == (c.Flags().Arg(0) != "")
	})
	return c.Calls(func(ctx context.Context, args []string) error {
		if *all {
			return p.Confirm(nil, p.API.RevokeLogins(ctx), "Revoked every login and unused link.")
		}
		return p.Confirm(nil, p.API.RevokeLogin(ctx, thread.LoginID(args[0])), "Revoked %s.", args[0])
	})
}
