package cli

import (
	"context"
	"time"

	"github.com/spf13/cobra"

	"github.com/holdfast-runtime/holdfast/client"
	"github.com/holdfast-runtime/holdfast/internal/base/text"
	"github.com/holdfast-runtime/holdfast/internal/tui/tty"
	"github.com/holdfast-runtime/holdfast/thread"
)

func (p program) owners() *cobra.Command {
	c := p.Declare("owners", "List the customers who have threads, or erase one")
	c.Example = `  holdfast owners
  holdfast owners erase alice --yes`
	c.JSON("the owners as JSON")
	c.AddCommand(p.eraseOwner())
	return c.Calls(func(ctx context.Context, _ []string) error {
		owners := []thread.OwnerSummary{}
		for owner, err := range p.API.Owners(ctx) {
			if err != nil {
				return err
			}
			owners = append(owners, owner)
		}
		return p.Report(owners, nil, func() { p.showOwners(owners) })
	})
}

func (p program) showOwners(owners []thread.OwnerSummary) {
	if len(owners) == 0 {
		p.Notef(tty.Plain, "No thread has an owner.")
	}
	for _, owner := range owners {
		state := "last active " + owner.LastActiveAt.Local().Format(time.DateTime)
		if owner.Erasing {
			state = "being erased"
		}
		p.Printf("%s\t%s\t%s", owner.ID, text.Count(int(owner.Threads), "thread"), state)
	}
}

func (p program) eraseOwner() *cobra.Command {
	c := p.Declare("erase OWNER", "Stop and erase all that is an owner's, for good")
	c.Long = `Stop an owner's turns and jobs, and erase their threads, schedules, tokens, files
and workspace. Their usage totals stay. It goes on if you stop waiting.`
	c.Example = "  holdfast owners erase alice --yes"
	c.Takes(1, 1, "the owner's id")
	yes := c.Flags().BoolP("yes", "y", false, "confirm that it cannot be undone")
	c.Refuse("an erasure cannot be undone: add --yes", func() bool { return !*yes })
	c.JSON("nothing, as the route does")
	return c.Calls(func(ctx context.Context, args []string) error {
		owner := thread.OwnerID(args[0])
		had, err := first(p.API.Threads(ctx, client.ThreadFilter{Owner: owner, IncludeArchived: true}), 1)
		if err == nil {
			err = p.API.EraseOwner(ctx, owner)
		}
		if err != nil || p.AsJSON {
			return err
		} else if len(had) == 0 {
			p.Warn("%s had no thread. An id must be exact, letter case too: see %s", owner, p.Hint("owners"))
		}
		p.Printf("Nothing of %s is left.", args[0])
		return nil
	})
}
