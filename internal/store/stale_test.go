package store_test

import (
	"testing"

	"github.com/holdfast-runtime/holdfast/internal/decide"
	"github.com/holdfast-runtime/holdfast/internal/testkit/dbtest"
	"github.com/holdfast-runtime/holdfast/thread"
)

// A side question's charge changes none of its tree's rows.
func TestRouteOfAChargeThatFailedIsStoredWithTheNext(t *testing.T) {
	dbtest.Each(t, func(t *testing.T) {
		f := open(t)
		id := f.newThread("/w")
		charge := func(tx *decide.Tx) error {
			tx.ChargeSide([]decide.SideCall{{Route: thread.Route{Provider: "custom"}}})
			return nil
		}
		mend := f.db().FailInserts("usage_calls", "TRUE")
		if f.try(id, charge) == nil {
			t.Fatal("the first charge was stored")
		}
		mend()
		check(t, f.try(id, charge))
		if routes := f.db().Int(`SELECT count(*) FROM usage_routes`); routes != 1 {
			t.Errorf("the ledger has %d routes", routes)
		}
	})
}

func TestChildsTurnIsNotTakenForItsRoots(t *testing.T) {
	t.Parallel()
	f := open(t)
	claim := f.start(f.newThread("/w"), "go")
	f.step(claim, func(step *decide.Step) {
		step.Reply(decide.Reply{Calls: []decide.Call{bash}})
		spawn := decide.Wait{Kind: thread.RequestChild, Child: &decide.Task{Prompt: "help"}}
		step.Wait(step.View().Calls[0].Seq, spawn, decide.CallResult{})
	})
	childs := f.snapshot(f.snapshot(claim.Thread).Children[0].ThreadID).Turns[0].ID
	if own, other := f.Working(claim.Thread, claim.Turn), f.Working(claim.Thread, childs); own == 0 || other != 0 {
		t.Errorf("the root's turn works as of %d, and the child's as of %d", own, other)
	}
}
