package store

import (
	"cmp"
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/holdfast-runtime/holdfast/internal/decide"
	"github.com/holdfast-runtime/holdfast/internal/store/db"
	"github.com/holdfast-runtime/holdfast/internal/store/postgres"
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
	// Part, if set, is all that is decoded of the tree, for [decide.Tx.StepOnPart] by the turn of Thread.
	Part decide.Part
	// Root, if the caller knows it, lets a write to a child go by this node's image of the tree.
	Root thread.ID
	// Presume says that this node has very likely written the tree last, and that the commands can do with a time
	// which is a moment behind. On PostgreSQL the write then tries to do without reading.
	Presume bool
}

func (t Target) root() thread.ID { return cmp.Or(t.Root, t.Thread) }

// Update runs commands on a tree and commits their changes. If it returns an
// error, nothing changed, unless the error says that a commit is in doubt.
//
// The commands run under the tree's lock, perhaps more than once, so they must
// be quick and have no effect but on the Tx and their answer.
func Update[T any](ctx context.Context, s *Store, target Target, commands func(*decide.Tx) (T, error)) (T, error) {
	u := &update[T]{store: s, Target: target, commands: commands}
	if err := u.commit(ctx); err != nil {
		return *new(T), err
	}
	return u.answer, nil
}

// update is one call of [Update].
type update[T any] struct {
	store *Store
	Target
	commands func(*decide.Tx) (T, error)
	// The rest is what its latest attempt has left. With no changes, the answer is one that was kept.
	answer  T
	changes *decide.Changes
	left    *image
}

func (u *update[T]) commit(ctx context.Context) error {
	write := func(attempt func(Tx)) db.Write {
		return db.Write{Committed: u.committed, Patient: u.Node != "", Run: func(tx *db.Tx) {
			u.answer, u.changes, u.left = *new(T), nil, nil
			attempt(Tx{tx})
		}}
	}
	if shared, ok := u.store.db.(*postgres.DB); ok {
		if u.Presume && u.presumable() != nil {
			if err := shared.Presume(ctx, string(u.root()), write(u.presume)); !errors.Is(err, postgres.ErrPresumed) {
				return err
			}
		}
		u.store.images.countLocking(u.root(), 1)
		defer u.store.images.countLocking(u.root(), -1)
	}
	return u.store.db.Write(ctx, write(u.lockAndDecide))
}

func (u *update[T]) committed() {
	if u.left != nil {
		u.store.images.confirm(u.left)
	}
	if u.changes != nil {
		u.store.opts.OnCommit(*u.changes)
	}
}

// presumable returns the tree's image, unless a write of this node's is about to outdate it, or this one is a
// caller's that must look at the owner's account.
func (u *update[T]) presumable() *image {
	kept, locking := u.store.images.get(u.root())
	if locking || kept.latest.thread(u.Thread) == nil || kept.latest.owned && u.Node == "" {
		return nil
	}
	return kept.latest
}

// presume decides by the tree's image. Its first statement locks the tree, and fails if it has another version.
func (u *update[T]) presume(tx Tx) {
	const advance = `WITH advanced AS (UPDATE threads SET version = $3 WHERE id = $1 AND version = $2
		AND ($4 = '' OR EXISTS (SELECT 1 FROM nodes WHERE id = $4)) RETURNING 1) `
	base := u.presumable()
	if base == nil {
		tx.Fail(postgres.ErrPresumed)
		return
	}
	next := base.next()
	next.version = newVersion()
	tx.Exec(advance+postgres.Unless+`EXISTS (SELECT 1 FROM advanced)`, base.root, base.version, next.version, u.Node)
	// A refusal may rest on what is no longer so, or be of a repeat. Asking for the whole tree tells nobody anything.
	if err := u.decide(tx, next, nil, tx.Now()); errors.Is(err, decide.ErrWholeTree) {
		tx.Fail(err)
	} else if err != nil {
		tx.Fail(postgres.ErrPresumed)
	}
	u.leave(tx, next)
}

func newVersion() int64 { return rand.Int64() | 1 }

func (u *update[T]) lockAndDecide(tx Tx) {
	schedule := tx.lockSchedule(u.Target)
	held := tx.lock(u.Target)
	if tx.recall(u.Key, &u.answer) {
		return
	}
	if u.Chosen {
		tx.claimID(u.Thread, u.Owner)
	}
	next := u.read(tx, held)
	if tx.Flush(); !tx.OK() {
		return
	}
	next.version = held.version
	tx.Fail(u.decide(tx, next, schedule, held.now))
	if tx.Postgres && next.changed {
		next.version = newVersion()
		tx.Exec(`UPDATE threads SET version = $2 WHERE id = $1`, next.root, next.version)
	}
	u.leave(tx, next)
}

// read returns an image of the locked tree for this write to change.
func (u *update[T]) read(tx Tx, held *lock) *image {
	if u.Source != "" {
		tx.holdSource(u.Target)
	}
	if u.New || u.Source != "" || u.Unread || u.Thread == "" && u.Schedule != "" {
		return &image{root: u.Thread}
	}
	// With no image to compare, the tree is read in the same round trip as its version.
	if kept, _ := u.store.images.get(u.root()); kept.latest != nil {
		tx.Flush()
	}
	kept, _ := u.store.images.get(u.root())
	if kept.latest.thread(u.Thread) != nil && kept.latest.version == held.version {
		return kept.latest.next()
	}
	return tx.load(u.Thread)
}

// decide runs the commands on an image and saves their changes, or returns their refusal.
func (u *update[T]) decide(tx Tx, im *image, schedule *decide.Schedule, now time.Time) (err error) {
	tree := tx.tree(im, u.Target)
	if tree.Schedule = schedule; !tx.OK() {
		return nil
	}
	rules := decide.Begin(tree, now, NewID)
	if u.store.opts.Limits != nil {
		rules.Accounts = accounts{tx, u.store.opts.Limits}
	}
	var changes decide.Changes
	if u.answer, err = u.commands(rules); err == nil {
		changes, err = rules.End()
	}
	if err == nil && u.store.local.Low() {
		err = u.store.local.Admit(purpose(u.Target, &changes))
	}
	if err == nil && tx.OK() {
		u.changes = &changes
		tx.heedErasure(u.Target, &changes)
		tx.saveAudit(&changes, u.Actor)
		u.store.save(tx, &changes, im)
		tx.remember(u.Target, u.answer, rules.Now())
	}
	return err
}

// leave keeps a write's image for the next, unless the write has changed rows that the image does not follow.
func (u *update[T]) leave(tx Tx, im *image) {
	switch {
	case !tx.OK():
	case u.changes.Deleted, u.changes.Given, u.Source != "", u.Unread, im.version == 0, len(im.rows) == 0:
		u.store.Forget(im.root)
	default:
		im.running = slices.ContainsFunc(u.changes.Tree.Turns, func(t *decide.Turn) bool { return t.Owner != "" })
		im.owned, u.left = u.changes.Owner() != "", im
		u.store.images.propose(im)
	}
}

// lock is the version of a tree that is locked, and the time after that.
type lock struct {
	version int64
	now     time.Time
}

// lock comes before any read of the tree. On PostgreSQL it shares that read's round trip, and is zero until then.
func (tx Tx) lock(target Target) *lock {
	if !tx.Postgres {
		return &lock{sqlite.Era(tx.Tx), tx.Now()} // The writer has locked everything.
	}
	held := new(lock)
	tx.Send(db.Statement{
		SQL:  `SELECT version FROM threads WHERE id = ` + rootOf + ` FOR NO KEY UPDATE`,
		Args: []any{cmp.Or(target.Source, target.Thread)}, Columns: []any{&held.version},
		Row: func() bool { return false },
	})
	var millis int64
	var alive bool
	tx.Send(db.Statement{
		SQL:  `SELECT ` + db.PostgresClock + `, $1 = '' OR EXISTS (SELECT 1 FROM nodes WHERE id = $1)`,
		Args: []any{target.Node}, Columns: []any{&millis, &alive},
		Row: func() bool {
			if held.now = time.UnixMilli(millis); tx.Clock != nil {
				held.now = tx.Clock()
			}
			if !alive {
				tx.Fail(decide.ErrFenced)
			}
			return false
		},
	})
	return held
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
