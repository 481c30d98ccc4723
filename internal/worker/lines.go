package worker

import (
	"context"
	"slices"

	"github.com/holdfast-runtime/holdfast/internal/base/pause"
	"github.com/holdfast-runtime/holdfast/internal/decide"
	"github.com/holdfast-runtime/holdfast/thread"
)

// Any transaction on a tree gives its turns the places that have come free. So moving an owner's
// line on takes only a visit to the trees at its head, and it does no harm if two nodes pay one.

// heedLine follows a commit that may have freed a place. While no owner has a line, it reads nothing.
func (w *Worker) heedLine(changes *decide.Changes) {
	owner := changes.Owner()
	if owner == "" {
		return
	}
	if slices.ContainsFunc(changes.Turns, func(turn *decide.Turn) bool { return turn.Place.InLine() }) {
		w.lines.Store(true)
	}
	placeless := func(turn *decide.Turn) bool { return !turn.Place.Held() }
	if w.lines.Load() && slices.ContainsFunc(changes.Turns, placeless) {
		w.spawn(func() { w.Report("move an owner's line on", w.moveLine(w.draining, owner)) })
	}
}

func (w *Worker) moveLine(ctx context.Context, owner thread.OwnerID) error {
	trees, err := w.store.NextInLine(ctx, owner)
	w.advance(ctx, trees, sweepSize)
	return err
}

// moveLines finds the places that no commit here has told of: after a restart, or once a limit is raised.
func (w *Worker) moveLines(ctx context.Context) error {
	defer pause.For(ctx, lonePoll/2)
	owners, err := w.store.Lines(ctx)
	for _, owner := range owners {
		if err := w.moveLine(ctx, owner); err != nil {
			return err
		}
	}
	return err
}
