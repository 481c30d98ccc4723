package store

import (
	"context"

	"github.com/holdfast-runtime/holdfast/internal/decide"
	"github.com/holdfast-runtime/holdfast/thread"
)

// Target says which tree a write works on.
type Target struct {
	// Thread is any thread of the tree.
	Thread thread.ID
	// New says that Thread is a root that the write will create.
	New bool
	// Key, if set, makes a repeat of the write return the first answer.
	Key Key
}

// Update runs commands on a tree and commits their changes. If it returns an
// error, nothing changed.
//
// The commands run on the store's writer, perhaps more than once, so they must
// be quick and have no effect but on the Tx and their answer.
func Update[T any](ctx context.Context, s *Store, target Target, commands func(*decide.Tx) (T, error)) (T, error) {
	var answer T
	err := s.writer.submit(ctx, func(c *conn) (*decide.Changes, error) {
		if repeated, err := c.recall(target.Key, &answer); repeated || err != nil {
			return nil, err
		}
		tree, err := c.loadTree(target)
		if err != nil {
			return nil, err
		}
		tx := decide.Begin(tree, s.Now(), NewID)
		if answer, err = commands(tx); err != nil {
			return nil, err
		}
		changes, err := tx.End()
		if err != nil {
			return nil, err
		}
		// From here a failure leaves part of the changes behind.
		if err := c.save(&changes); err != nil {
			return nil, spoil(err)
		}
		return &changes, spoil(c.remember(target.Key, answer, tx.Now()))
	})
	if err != nil {
		var none T
		return none, err
	}
	return answer, nil
}

// Do is [Update] for commands that have no answer.
func (s *Store) Do(ctx context.Context, id thread.ID, commands func(*decide.Tx) error) error {
	_, err := Update(ctx, s, Target{Thread: id}, func(tx *decide.Tx) (struct{}, error) { return struct{}{}, commands(tx) })
	return err
}

// exec runs one statement that is outside any tree.
func (s *Store) exec(ctx context.Context, query string, args ...any) error {
	return s.writer.submit(ctx, func(c *conn) (*decide.Changes, error) { return nil, c.exec(query, args...) })
}
