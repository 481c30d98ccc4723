package worker

import (
	"context"
	"log/slog"
	"slices"
	"time"

	"github.com/holdfast-runtime/holdfast/internal/base/pause"
	"github.com/holdfast-runtime/holdfast/internal/decide"
	"github.com/holdfast-runtime/holdfast/internal/store"
	"github.com/holdfast-runtime/holdfast/internal/store/cluster"
	"github.com/holdfast-runtime/holdfast/thread"
)

// Tx is a transaction of this node.
type Tx struct {
	*decide.Tx
	worker *Worker
	// claims counts the places that are reserved for its turns.
	claims int
}

// Update commits commands, and claims in the same transaction whatever they
// made runnable. That spares a turn the wait for the scheduler, and a sync.
func Update[T any](ctx context.Context, w *Worker, target store.Target, commands func(*Tx) (T, error)) (T, error) {
	tx := &Tx{worker: w}
	defer tx.unreserve()
	return store.Update(ctx, w.store, target, func(attempt *decide.Tx) (T, error) {
		tx.unreserve()
		tx.Tx = attempt
		tx.UseTerms(w.Terms)
		answer, err := commands(tx)
		if err == nil {
			tx.Claim()
		}
		return answer, err
	})
}

// Claim takes the turns that can go on, as far as the node has room. Only a command
// whose answer depends on that need call it.
func (tx *Tx) Claim() {
	w := tx.worker
	tx.Seat()
	if term := w.term.Load(); !tx.Idle() && term.valid() && tx.canRun() {
		for tx.Kept = w.Machine.Kept; !tx.Idle() && w.reserve(); {
			tx.claims++
			tx.ClaimRunnable(term.node, tx.claims)
		}
	}
}

// Do is [Update] for commands that have no answer.
func (w *Worker) Do(ctx context.Context, target store.Target, commands func(*Tx) error) error {
	_, err := Update(ctx, w, target, func(tx *Tx) (struct{}, error) { return struct{}{}, commands(tx) })
	return err
}

// insist commits a write that must not be lost, for as long as the term lasts.
// It also fails if the term ran out meanwhile, so that a node which was paused
// does not go on to start a command.
func (w *Worker) insist(term *term, target store.Target, commands func(*Tx) error) error {
	target.Node = term.node
	err := w.persist(term.ctx, func() error {
		if !term.valid() {
			return decide.ErrFenced
		}
		return w.Do(term.ctx, target, commands)
	})
	if !term.valid() {
		return decide.ErrFenced
	}
	return err
}

// persist repeats the runtime's own use of the store while that is busy, full
// or away. Nobody else would.
func (w *Worker) persist(ctx context.Context, use func() error) error {
	const firstDelay, maxDelay = 20 * time.Millisecond, 500 * time.Millisecond
	for delay := firstDelay; ; delay = min(2*delay, maxDelay) {
		err := use()
		if store.Transient(err) && delay == firstDelay {
			w.Log.Warn("waiting for the store", "error", err)
		}
		if !store.Transient(err) || !pause.For(ctx, delay) {
			return err
		}
	}
}

// committed acts on a transaction of this node.
func (w *Worker) committed(changes decide.Changes) {
	w.Feed.Publish(changes.Events, changes.Owner())
	w.Observe(&changes)
	w.discardAgents(changes.Events)
	w.heedLine(&changes)
	var ended []thread.TurnID
	work := len(changes.Operations) > 0 || slices.ContainsFunc(changes.Requests, func(request *decide.Request) bool {
		return request.Status == decide.RequestPending && !request.Deadline.IsZero()
	})
	work = work || changes.Schedule != nil || len(changes.Jobs) > 0 || changes.Deleted
	for _, turn := range changes.Turns {
		work = work || turn.Runnable()
		if turn.Status.Settled() {
			ended = append(ended, turn.ID)
		}
		if turn.Stop != "" || turn.Status.Settled() {
			for _, t := range w.runsOf(turn.ID) {
				t.cancel()
			}
		}
		if i := slices.IndexFunc(changes.Claimed, func(v decide.View) bool { return v.Claim.Turn == turn.ID }); i >= 0 {
			w.startRun(turn.Owner, changes.Claimed[i])
		}
	}
	if len(ended) > 0 {
		w.spawn(func() {
			w.quiesce(ended)
			w.logEndings(changes.Turns)
		})
	}
	if work {
		pause.Wake(w.wake)
	}
	if w.cluster != nil && (work || len(changes.Events) > 0) {
		hint := cluster.Hint{Work: work}
		for _, e := range changes.Events {
			hint.Threads = append(hint.Threads, e.ThreadID)
		}
		w.cluster.Announce(hint)
	}
}

// logEndings leaves out the error's text, which may quote the conversation.
func (w *Worker) logEndings(turns []*decide.Turn) {
	for _, turn := range turns {
		level := slog.LevelDebug
		if turn.ErrorCode != "" {
			level = slog.LevelWarn
		}
		if turn.Status.Settled() && w.Log.Enabled(w.writing, level) {
			w.Log.Log(w.writing, level, "turn "+string(turn.Status), "thread", turn.ThreadID, "turn", turn.ID,
				"model", turn.Model, "took", turn.EndedAt.Sub(turn.CreatedAt), "error_code", turn.ErrorCode)
		}
	}
}

// discardAgents ends the idle agents that a transaction has made useless.
func (w *Worker) discardAgents(events []decide.Event) {
	for _, e := range events {
		updated, _ := e.Payload.(*thread.ThreadPayload)
		changed := updated != nil && updated.Changes != nil &&
			(decide.ChangesEngine(*updated.Changes) || updated.Thread.Archived)
		if changed || e.Name == thread.ThreadDeleted {
			w.Agents.Discard(e.ThreadID)
		}
	}
}
