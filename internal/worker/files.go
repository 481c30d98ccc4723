package worker

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/holdfast-runtime/holdfast/internal/base/text"
	"github.com/holdfast-runtime/holdfast/internal/decide"
	"github.com/holdfast-runtime/holdfast/internal/store"
	"github.com/holdfast-runtime/holdfast/internal/workspace"
	"github.com/holdfast-runtime/holdfast/thread"
)

// ledgerTime is how long the record of a change to files waits for the store, while its workspace's calls do too.
const ledgerTime = 10 * time.Second

// ledger stores what the machine finds changed. That needs no claim: it may come after its turn has ended.
type ledger struct{ *Worker }

func (l ledger) patiently(use func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(l.writing, ledgerTime)
	defer cancel()
	return l.persist(ctx, func() error { return use(ctx) })
}

func (l ledger) Save(root thread.ID, changes []decide.FileChange) error {
	// A full disk's reserve is for ending turns.
	withdraws := func(change decide.FileChange) bool { return change.Reversal == nil }
	if err := l.store.Room(); err != nil && !slices.ContainsFunc(changes, withdraws) {
		return err
	}
	return l.patiently(func(ctx context.Context) error {
		return l.Do(ctx, store.Target{Thread: root}, func(tx *Tx) error {
			tx.NoteFiles(changes)
			return nil
		})
	})
}

func (l ledger) Open(span workspace.Span) (_ text.Redactor, open bool) {
	var noted store.Noted
	err := l.patiently(func(ctx context.Context) (err error) {
		noted, err = l.store.Noted(ctx, span.Root, span.Seq, span.ID)
		return err
	})
	env, unloaded := l.LoadEnv(noted.Environment)
	return l.Secrets.With(append(env.Secrets(), l.Machine.Secrets(span.Turn)...)...),
		noted.Stands && err == nil && unloaded == nil
}

func (l ledger) Deleted(ctx context.Context, ids []thread.ID) ([]thread.ID, error) {
	return l.store.Deleted(ctx, ids)
}

var errRecording = errors.New("the turn would stop while changes to files still count as its own")

// stopRecording is Commit for a turn that has an open span, as it does while a job of its own runs. Nobody must
// see it end, or be asked, before that is closed: what they change next is not the turn's.
func (t *run) stopRecording(commands func(*decide.Step)) error {
	var ended bool
	err := t.commit(decide.Part{}, func(tx *decide.Tx) (decide.View, error) {
		return tx.Step(t.claim, func(step *decide.Step) {
			commands(step)
			if ended = step.View().Ended; ended || t.answered == nil && step.AsksSomeone() {
				step.Abort(errRecording)
			}
		})
	})
	if !errors.Is(err, errRecording) {
		return err
	} else if ended {
		t.worker.Engine.EndTurn(t.claim.Turn)
	}
	t.worker.Machine.PauseSpans(t.claim.Turn)
	return t.Commit(commands)
}

func (t *run) ChangedFiles(ctx context.Context, limit int) (paths []string, err error) {
	err = t.worker.persist(ctx, func() (err error) {
		paths, err = t.worker.store.ChangedPaths(ctx, t.View().Settings.ID, limit)
		return err
	})
	return paths, err
}
