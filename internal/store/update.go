package store

import (
	"cmp"
	"context"
	"time"

	"github.com/holdfast-runtime/holdfast/internal/decide"
	"github.com/holdfast-runtime/holdfast/internal/store/db"
	"github.com/holdfast-runtime/holdfast/internal/store/sqlite"
	"github.com/holdfast-runtime/holdfast/thread"
)

// Target says which tree a write works on.
type Target struct {
	// Thread is any thread of the tree.
	Thread thread.ID
	// New says that Thread is a root that the write will create.
	New bool
	// Chosen says that a caller has chosen that root's id, for this Owner or for none.
	Chosen bool
	Owner  thread.OwnerID
	// Source, for a new root, is the thread that it forks. That is locked in its
	// place, so that it cannot be deleted before the fork has a hold on its rows.
	Source thread.ID
	// Shared is the thread whose rows that fork will share, which may be a deleted one.
	Shared thread.ID
	// Key, if set, makes a repeat of the write return the first answer.
	Key Key
	// Actor is who asks, for the audit log. If it is zero, that is the runtime.
	Actor thread.Actor
	// Node, if set, makes the write fail with [decide.ErrFenced] unless that node
	// is alive.
	Node decide.NodeID
	// Schedule, if set, is locked and loaded beside the tree. With no Thread it is all that the write works on:
	// New then says that the write will create it.
	Schedule thread.ScheduleID
	// Unread says that the schedule, or else the root Thread, is to be deleted, and so may be unreadable.
	Unread bool
	// Erasing, if set, makes the write a step of that owner's erasure, which fails with [ErrErased] after its end.
	Erasing thread.OwnerID
	// Part, if set, is all that is loaded of the tree, for [decide.Tx.StepOnPart] by the turn of Thread.
	Part decide.Part
}

// Update runs commands on a tree and commits their changes. If it returns an
// error, nothing changed, unless the error says that a commit is in doubt.
//
// The commands run under the tree's lock, perhaps more than once, so they must
// be quick and have no effect but on the Tx and their answer.
func Update[T any](ctx context.Context, s *Store, target Target, commands func(*decide.Tx) (T, error)) (T, error) {
	var answer, none T
	err := s.write(ctx, target.Node != "", func(tx Tx) *decide.Changes {
		var now time.Time
		answer = none
		schedule := tx.lockSchedule(target)
		if tx.lock(target, &now); tx.recall(target.Key, &answer) {
			return nil
		}
		if target.Chosen {
			tx.claimID(target.Thread, target.Owner)
		}
		tree := s.loader.tree(tx, target)
		if tx.Flush(); !tx.OK() {
			return nil
		}
		tree.Schedule = schedule
		var changes decide.Changes
		var err error
		rules := decide.Begin(tree, now, NewID)
		if s.opts.Limits != nil {
			rules.Accounts = accounts{tx, s.opts.Limits}
		}
		if answer, err = commands(rules); err == nil {
			changes, err = rules.End()
		}
		if err == nil && s.local.Low() {
			err = s.local.Admit(purpose(target, &changes))
		}
		if tx.Fail(err); tx.OK() {
			tx.heedErasure(target, &changes)
			tx.saveAudit(&changes, target.Actor)
			s.save(tx, &changes)
			tx.remember(target, answer, rules.Now())
		}
		return &changes
	})
	if err != nil {
		return none, err
	}
	return answer, nil
}

// write commits work, and then passes on the changes that it returns, if any.
func (s *Store) write(ctx context.Context, patient bool, work func(Tx) *decide.Changes) error {
	var changes *decide.Changes
	return s.db.Write(ctx, db.Write{
		Run: func(tx *db.Tx) { changes = work(Tx{tx}) },
		Committed: func() {
			if changes != nil && s.opts.OnCommit != nil {
				s.opts.OnCommit(*changes)
			}
		},
		Patient: patient,
	})
}

// lock comes before any read of the tree, and sets the time after it. On PostgreSQL it shares that read's round trip.
func (tx Tx) lock(target Target, now *time.Time) {
	if !tx.Postgres {
		*now = tx.Now() // The writer has locked everything.
		return
	}
	tx.Exec(`SELECT 1 FROM threads WHERE id = `+rootOf+` FOR NO KEY UPDATE`, cmp.Or(target.Source, target.Thread))
	var millis int64
	var alive bool
	tx.Send(db.Statement{
		SQL:  `SELECT ` + db.PostgresClock + `, $1 = '' OR EXISTS (SELECT 1 FROM nodes WHERE id = $1)`,
		Args: []any{target.Node}, Columns: []any{&millis, &alive},
		Row: func() bool {
			if *now = time.UnixMilli(millis); tx.Clock != nil {
				*now = tx.Clock()
			}
			if !alive {
				tx.Fail(decide.ErrFenced)
			}
			return false
		},
	})
}

// purpose says how much of a full disk's reserve a write may use. A node's own write continues what was admitted.
func purpose(target Target, changes *decide.Changes) sqlite.Purpose {
	switch {
	case changes.EndsWork():
		return sqlite.Ending
	case target.New, target.Node == "" && changes.BeginsWork():
		return sqlite.Beginning
	}
	return sqlite.Continuing
}
