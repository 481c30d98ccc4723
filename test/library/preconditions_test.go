package library_test

import (
	"testing"

	"github.com/holdfast-runtime/holdfast/client"
	"github.com/holdfast-runtime/holdfast/internal/testkit/harness"
	"github.com/holdfast-runtime/holdfast/thread"
)

func TestTheClientActsOnWhatItSaw(t *testing.T) {
	t.Parallel()
	ctx, u := t.Context(), open(t, optionsOf(harness.NewSite(t, obedient))).user
	turn := u.start(thread.Patch{}, `write {"path":"a","content":"b"}`)
	id, empty := turn.ThreadID, thread.Expect{LatestTurnID: new(thread.TurnID(""))}
	u.wait(turn)
	equal(t, len(must(u.InboxOf(ctx, client.Selection{}, thread.RequestLimit, thread.RequestApproval))(t)), 1)
	equal(t, len(must(u.InboxOf(ctx, client.Selection{}, thread.RequestToolCall))(t)), 0)

	_, forking := u.ForkIf(ctx, id, empty)
	_, updating := u.UpdateThreadIf(ctx, id, thread.Patch{Title: new("x")}, empty)
	_, withdrawing := u.Withdraw(ctx, id, turn.ID)
	for _, err := range []error{forking, updating, withdrawing, u.DeleteThreadIf(ctx, id, empty)} {
		equal(t, thread.CodeOf(err), thread.CodePreconditionFailed)
	}

	queued := must(u.StartTurn(ctx, id, thread.Prompt{Prompt: "later", Queue: true}))(t).Turn
	equal(t, must(u.Stop(ctx, id, turn.ID, thread.Stop{WithdrawQueued: true}))(t).Withdrawn,
		[]thread.Withdrawn{{TurnID: queued.ID, Prompt: "later"}})
}
