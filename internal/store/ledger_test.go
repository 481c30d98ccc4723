package store_test

import (
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/holdfast-runtime/holdfast/internal/decide"
	"github.com/holdfast-runtime/holdfast/internal/store"
	"github.com/holdfast-runtime/holdfast/internal/testkit/dbtest"
	"github.com/holdfast-runtime/holdfast/thread"
)

func (f *fixture) prepare(approval thread.Approval) thread.OperationID {
	return must(store.Update(f.t.Context(), f.Store, store.Target{Thread: approval.ThreadID},
		func(tx *decide.Tx) (thread.OperationID, error) {
			return tx.Decide(approval.ID, thread.ApprovalAnswer{Decision: thread.Allow})
		}))
}

func (f *fixture) lease(id thread.ID, op thread.OperationID, node decide.NodeID) (decide.Lease, error) {
	return store.Update(f.t.Context(), f.Store, store.Target{Thread: id}, func(tx *decide.Tx) (decide.Lease, error) {
		return tx.Lease(op, node, 30*time.Second)
	})
}

func (f *fixture) complete(lease decide.Lease) error {
	return f.try(lease.ThreadID, func(tx *decide.Tx) error { return errOf(tx.Complete(lease)) })
}

func (f *fixture) claimable(workspace string, limit int) (ids []thread.OperationID) {
	for _, op := range must(f.Operations(f.t.Context(), store.OperationFilter{Workspace: workspace, Claimable: true},
		store.Page{Limit: limit})).Values {
		ids = append(ids, op.ID)
	}
	return ids
}

func TestPreparedAnswerIsClaimedAndSurvivesReopening(t *testing.T) {
	dbtest.Each(t, func(t *testing.T) {
		f := open(t)
		approval := f.park("/w")
		op := f.prepare(approval)
		check(t, f.reopen())

		if !slices.Equal(f.claimable("", 10), []thread.OperationID{op}) {
			t.Errorf("claimable: %v", f.claimable("", 10))
		}
		inbox, turn := must(f.Inbox(t.Context(), store.Selection{}, store.Page{Limit: 10})),
			must(f.Turn(t.Context(), approval.ThreadID, approval.TurnID))
		if len(inbox.Values)+len(f.snapshot(approval.ThreadID).PendingApprovals) != 0 || turn.Asking {
			t.Error("a claimed request still shows as pending")
		}
		refused(t, f.try(approval.ThreadID, func(tx *decide.Tx) error {
			return errOf(tx.Decide(approval.ID, thread.ApprovalAnswer{Decision: thread.Deny}))
		}), `the decision was "allow"`)
	})
}

func TestClockThatIsPutBackHoldsUpNoNewOperation(t *testing.T) {
	dbtest.Each(t, func(t *testing.T) {
		f := open(t)
		approval := f.park("/w")
		op := f.prepare(approval)
		f.seconds.Store(-3600)
		if !must(f.Due(t.Context(), 1)).Operations || len(f.claimable("", 1)) != 1 {
			t.Error("it is not due")
		}
		must(f.lease(approval.ThreadID, op, "node_a"))
	})
}

func TestLeaseHoldsUntilItsExpiry(t *testing.T) {
	dbtest.Each(t, func(t *testing.T) {
		f := open(t)
		approval := f.park("/w")
		op := f.prepare(approval)
		first := must(f.lease(approval.ThreadID, op, "node_a"))

		f.seconds.Store(29)
		if _, err := f.lease(approval.ThreadID, op, "node_b"); !errors.Is(err, decide.ErrNotClaimable) ||
			len(f.claimable("", 1)) != 0 {
			t.Fatalf("at 29: %v", err)
		}
		f.seconds.Store(30)
		if len(f.claimable("", 1)) != 1 {
			t.Fatal("not listed at 30")
		}
		second := must(f.lease(approval.ThreadID, op, "node_b"))
		if err := f.complete(first); second.Attempt != 2 || !errors.Is(err, decide.ErrFenced) {
			t.Fatalf("attempt %d; the former owner got %v", second.Attempt, err)
		}

		check(t, f.try(approval.ThreadID, func(tx *decide.Tx) error {
			return tx.Release(second, "no luck", 5*time.Second)
		}))
		if due := must(f.Due(t.Context(), 1)); due.Operations || due.Next != 5*time.Second {
			t.Errorf("after a release: %+v", due)
		}
		f.seconds.Store(35)
		if third := must(f.lease(approval.ThreadID, op, "node_a")); third.Error != "no luck" {
			t.Errorf("the release recorded %q", third.Error)
		}
	})
}

func TestCompletionAndItsOutboxEventAreOneTransaction(t *testing.T) {
	dbtest.Each(t, func(t *testing.T) {
		f := open(t)
		approval := f.park("/w")
		lease := must(f.lease(approval.ThreadID, f.prepare(approval), "node_a"))
		state := func() (decide.RequestStatus, thread.OperationStatus, int) {
			ops := must(f.Operations(t.Context(), store.OperationFilter{}, store.Page{Limit: 1}))
			return must(f.Request(t.Context(), approval.ID)).Status, ops.Values[0].Status,
				len(must(f.Outbox(t.Context(), "", 10)))
		}

		mend := f.db().FailInserts("outbox", "workspace = '/w'")
		refused(t, f.complete(lease), "safe to retry")
		if request, op, events := state(); request != decide.RequestClaimed ||
			op != thread.OperationLeased || events != 0 {
			t.Fatalf("after the failure: %s, %s, %d events", request, op, events)
		}
		mend()
		check(t, f.complete(lease))
		if request, op, events := state(); request != decide.RequestSettled ||
			op != thread.OperationCompleted || events != 1 {
			t.Errorf("after the retry: %s, %s, %d events", request, op, events)
		}
	})
}

func TestLedgerAndOutboxListOldestFirstByWorkspace(t *testing.T) {
	dbtest.Each(t, func(t *testing.T) {
		f := open(t)
		var approvals []thread.Approval
		var ops []thread.OperationID
		for _, workspace := range []string{"/a", "/b", "/a", "/a"} {
			approvals = append(approvals, f.park(workspace))
			ops = append(ops, f.prepare(approvals[len(ops)]))
		}
		if all, a := f.claimable("", 3), f.claimable("/a", 2); !slices.Equal(all, ops[:3]) ||
			!slices.Equal(a, []thread.OperationID{ops[0], ops[2]}) {
			t.Errorf("of %v, listed %v and %v", ops, all, a)
		}
		for i, op := range ops {
			check(t, f.complete(must(f.lease(approvals[i].ThreadID, op, "node_a"))))
		}
		sent := must(f.Outbox(t.Context(), "/a", 2))
		check(t, f.MarkSent(t.Context(), sent))
		if left := must(f.Outbox(t.Context(), "", 10)); sent[1].ID != ops[2] || len(left) != 2 ||
			left[0].ID != ops[1] || left[1].ID != ops[3] {
			t.Errorf("sent %v, left %v", sent, left)
		}
	})
}

func TestOldIdempotencyKeysAreForgotten(t *testing.T) {
	dbtest.Each(t, func(t *testing.T) {
		const week = 7 * 24 * 60 * 60
		f := open(t)
		key := store.Key{Name: "k", Fingerprint: "f"}
		must(store.Update(t.Context(), f.Store, store.Target{Thread: f.newThread("/w"), Key: key},
			func(*decide.Tx) (int, error) { return 7, nil }))
		for _, age := range []int64{week, week + 1} {
			f.seconds.Store(age)
			check(t, f.ForgetOld(t.Context()))
			if answer, found, err := store.Recall[int](t.Context(), f.Store, key); err != nil ||
				found != (age == week) || found && answer != 7 {
				t.Errorf("at %d s: %d, %v, %v", age, answer, found, err)
			}
		}
	})
}
