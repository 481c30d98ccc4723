package cli

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/holdfast-runtime/holdfast/internal/base/lists"
	"github.com/holdfast-runtime/holdfast/internal/base/rawjson"
	"github.com/holdfast-runtime/holdfast/internal/base/text"
	"github.com/holdfast-runtime/holdfast/internal/cli/command"
	"github.com/holdfast-runtime/holdfast/internal/tui/tty"
	"github.com/holdfast-runtime/holdfast/thread"
)

func (p program) audit() *cobra.Command {
	c := p.Declare("audit", "Show who allowed what")
	c.Long = `Show the latest approvals, denials, changes of authority, tokens, logins and
deletions, oldest first. A TIME is a date in UTC, an RFC 3339 time, or an age such
as 90m, 24h or 7d.`
	c.Example = `  holdfast audit --since 24h
  holdfast audit --owner alice --action approval
  holdfast audit --limit 0 --json > audit.json`
	query, flags := thread.AuditQuery{Newest: true}, c.Flags()
	addMoment(c, "since", "only entries from this `TIME` on", &query.Since, 0)
	addMoment(c, "until", "only entries up to this `TIME`, or to the end of this date", &query.Until, lastMoment)
	flags.StringVar((*string)(&query.Owner), "owner", "", "only those about this `OWNER`")
	flags.StringVar((*string)(&query.Action), "action", "", "only this `ACTION`, such as token.minted or just token")
	typed := flags.String("thread", "", "only those about the thread with this `ID`")
	c.Complete("thread", p.completer(command.Many, lookUpThreads))
	limit := flags.Uint("limit", 50, "show the latest `N` entries, or with 0 all")
	c.JSON("the entries as JSON")
	return c.Calls(func(ctx context.Context, _ []string) error {
		if *typed != "" {
			// A deleted thread is not found, and still has its entries.
			th, err := p.findThread(ctx, *typed)
			if err != nil && thread.CodeOf(err) != thread.CodeNotFound {
				return err
			}
			query.Thread = cmp.Or(th.RootThreadID, th.ID, thread.ID(*typed))
		}
		entries := []thread.AuditEntry{}
		for entry, err := range p.API.AuditLog(ctx, query) {
			if err != nil {
				return err
			}
			if entries = append(entries, entry); uint(len(entries)) == *limit {
				break
			}
		}
		slices.Reverse(entries)
		return p.Report(entries, nil, func() { p.showAudit(entries) })
	})
}

func (p program) showAudit(entries []thread.AuditEntry) {
	const maxDetailChars = 300
	if len(entries) == 0 {
		p.Notef(tty.Plain, "The audit log has no such entry.")
	}
	for _, e := range entries {
		who := words(string(e.Actor.Role), cmp.Or(e.Actor.Name, string(e.Actor.Owner)),
			cmp.Or(string(e.Actor.TokenID), string(e.Actor.LoginID)))
		about := words(string(e.Cause), e.Tool, string(e.Owner), string(e.ThreadID), string(e.ScheduleID),
			string(e.TokenID), string(e.LoginID), strings.Join(e.Changed, ","))
		p.Print(tty.Dim.Line("%s  ", e.At.Local().Format(time.DateTime)).And(tty.Bold, "%s", e.Action).
			And(tty.Plain, " by %s  %s", who, about))
		if e.Detail != nil {
			p.Print(tty.Dim.Line("  %s", text.Summary(string(rawjson.Of(e.Detail)), maxDetailChars)))
		}
	}
}

func words(parts ...string) string {
	return strings.Join(lists.Filter(parts, func(part string) bool { return part != "" }), " ")
}
