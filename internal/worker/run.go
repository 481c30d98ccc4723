package worker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"runtime/debug"
	"slices"
	"sync/atomic"
	"time"

	"github.com/holdfast-runtime/holdfast/internal/base/text"
	"github.com/holdfast-runtime/holdfast/internal/decide"
	"github.com/holdfast-runtime/holdfast/internal/decide/transcript"
	"github.com/holdfast-runtime/holdfast/internal/store"
	"github.com/holdfast-runtime/holdfast/internal/workspace/environ"
	"github.com/holdfast-runtime/holdfast/thread"
)

// stopTime is how long an engine has to confirm a stop.
const stopTime = 5 * time.Second

// run is a claimed turn on its goroutine. It implements [agent.Turn].
type run struct {
	worker *Worker
	term   *term
	claim  decide.Claim
	// root is that of the turn's tree. An onlooker has none, as it has made no commit to go by.
	root thread.ID
	view atomic.Pointer[decide.View]
	// halt stops the engine, and unhook keeps a shutdown from doing so.
	halt   context.CancelCauseFunc
	unhook func() bool
	// unwanted says that the turn is stopping, or is no longer this node's.
	unwanted atomic.Bool
	done     chan struct{}
	env      environ.Environment
	// redaction is as the last commit left it.
	redaction atomic.Pointer[decide.Redaction]
	// answered is nil unless the turn is attached.
	answered chan struct{}
	// leaving is set from when the run wants to release its turn until that is done.
	leaving atomic.Bool
	// deadline stops an engine whose turn runs out of time between two commits, as during a long command.
	deadline *time.Timer
}

// startRun runs a turn that node has claimed. If that is not this node's term
// any more, or the worker has closed, the turn is recovered like a dead node's.
func (w *Worker) startRun(node decide.NodeID, view decide.View) {
	term := w.term.Load()
	if term.node != node {
		return
	}
	ctx, halt := context.WithCancelCause(term.ctx)
	t := &run{worker: w, term: term, claim: view.Claim, root: view.Settings.ID, done: make(chan struct{}), halt: halt}
	t.view.Store(&view)
	t.unhook = context.AfterFunc(w.working, t.cutShort)
	if view.Route.Agent() != "" {
		t.answered = make(chan struct{}, 1)
	}
	w.mu.Lock()
	w.runs[t.claim] = t
	w.mu.Unlock()
	if !w.spawn(func() { t.work(ctx) }) {
		t.forget()
	}
}

func (t *run) cancel() {
	t.unwanted.Store(true)
	t.unhook()
	t.halt(nil)
}

func (t *run) forget() {
	w := t.worker
	t.cancel()
	w.mu.Lock()
	defer w.mu.Unlock()
	delete(w.runs, t.claim)
	close(t.done)
	w.roomFreed()
}

func (w *Worker) runsWhere(match func(*run) bool) []*run {
	w.mu.Lock()
	defer w.mu.Unlock()
	var runs []*run
	for _, t := range w.runs {
		if match(t) {
			runs = append(runs, t)
		}
	}
	return runs
}

func (w *Worker) runsOf(turns ...thread.TurnID) []*run {
	return w.runsWhere(func(t *run) bool { return slices.Contains(turns, t.claim.Turn) })
}

// quiesce waits for the canceled runs of some turns, and ends what they left running.
func (w *Worker) quiesce(turns []thread.TurnID) {
	ctx, cancel := context.WithTimeout(w.writing, stopTime)
	defer cancel()
	for _, t := range w.runsOf(turns...) {
		select {
		case <-t.done:
		case <-ctx.Done():
		}
	}
	for _, turn := range turns {
		w.endTurn(turn)
	}
}

// endTurn returns once nothing that the turn started is running.
func (w *Worker) endTurn(id thread.TurnID) {
	w.Engine.EndTurn(id)
	w.Agents.EndTurn(id)
	w.Machine.PauseSpans(id)
}

// work runs the engine, and sees to it that the turn is not left held by nobody.
func (t *run) work(ctx context.Context) {
	defer t.forget()
	w := t.worker
	cause := t.runEngine(ctx)
	defer t.deadline.Stop()
	if !t.View().Held {
		return
	}
	stopped := ctx.Err() != nil || errors.Is(cause, decide.ErrStopping) || errors.Is(cause, decide.ErrFenced) ||
		cause == nil && w.draining.Err() != nil
	if cause == nil {
		cause = errors.New("the engine left the turn unfinished")
	}
	var err error
	if stopped {
		err = t.giveUp(cause)
	} else {
		w.endTurn(t.claim.Turn)
		cause = t.shown(cause)
		err = t.Commit(func(step *decide.Step) { step.Fail(thread.CodeOf(cause), cause.Error()) })
	}
	if err != nil && !errors.Is(err, decide.ErrFenced) {
		w.Log.Error("a turn could not be given up", "thread", t.claim.Thread, "turn", t.claim.Turn, "error", err)
	}
}

// shown keeps from an owner a failure that nobody has worded for them, and that may name the machine's files.
func (t *run) shown(cause error) error {
	if _, worded := errors.AsType[*thread.Error](cause); worded || t.View().Settings.Owner == "" {
		return cause
	}
	t.worker.Log.Error("an owner's turn failed", "turn", t.claim.Turn, "error", t.Redactor().Redact(cause.Error()))
	return errors.New("the turn failed on the server: the daemon's log says why")
}

// release gives the turn up. A stop ends all the runs of a tree together, and
// they would queue for its lock, so one transaction releases all that are ready.
func (t *run) release() (err error) {
	w, root := t.worker, t.View().Settings.ID
	for t.leaving.Store(true); t.leaving.Load(); {
		_, err, _ = w.releases.Do(string(t.term.node)+string(root), func() (any, error) {
			ready := w.runsWhere(func(o *run) bool {
				return o.leaving.Load() && o.term == t.term && o.View().Settings.ID == root
			})
			err := w.insist(t.term, store.Target{Thread: root}, func(tx *Tx) error {
				for _, o := range ready {
					tx.Redaction = *o.redaction.Load()
					// A run that is fenced has nothing left to release.
					_, _ = tx.Step(o.claim, func(step *decide.Step) {
						step.EndStreams()
						step.Release()
					})
				}
				return nil
			})
			for _, o := range ready {
				o.leaving.Store(false)
			}
			return nil, err
		})
	}
	return err
}

// runEngine runs it for no longer than the turn's budget allows.
func (t *run) runEngine(ctx context.Context) (err error) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	t.deadline = time.AfterFunc(math.MaxInt64, func() {
		if !t.extend(ctx) {
			cancel(decide.ErrOutOfTime)
		}
	})
	t.deadline.Reset(timeLeft(t.View()))
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("the engine crashed: %v", cause)
			t.worker.Log.Error(t.Redactor().Redact(err.Error()), "turn", t.claim.Turn, "stack", string(debug.Stack()))
		}
		if errors.Is(context.Cause(ctx), decide.ErrOutOfTime) {
			err = decide.ErrOutOfTime
		}
	}()
	t.env, err = t.worker.LoadEnv(t.View().Environment)
	keys, unread := t.ownersKeys(ctx)
	secrets := slices.Concat(t.env.Secrets(), t.worker.Machine.Secrets(t.claim.Turn), keys)
	t.redaction.Store(&decide.Redaction{Redactor: t.worker.Secrets.With(secrets...)})
	switch err = cmp.Or(err, unread); {
	case err != nil:
		return err
	case t.answered != nil && t.View().Settings.Owner != "":
		return errors.New("an external agent cannot be walled off")
	case t.answered != nil:
		return t.worker.Agents.Run(ctx, t)
	}
	return t.worker.Engine.Run(ctx, t)
}

// extend puts the deadline off if the budget has been raised. A run that is in a silent command or model
// call has made no commit from which to learn that.
func (t *run) extend(ctx context.Context) (given bool) {
	var left time.Duration
	seen := t.View()
	err := t.worker.Do(ctx, store.Target{Thread: t.claim.Thread}, func(tx *Tx) error {
		left, given = tx.MoreTime(*seen)
		return nil
	})
	if given = given && err == nil; given && left > 0 {
		t.deadline.Reset(left)
	}
	return given
}

func timeLeft(view *decide.View) time.Duration { return cmp.Or(max(view.TimeLeft, 0), math.MaxInt64) }

func (t *run) Answered() <-chan struct{} { return t.answered }

func (t *run) Environment() environ.Environment { return t.env }

func (t *run) Redactor() text.Redactor { return t.redaction.Load().Redactor }

func (t *run) View() *decide.View { return t.view.Load() }

func (t *run) Draining() <-chan struct{} { return t.worker.draining.Done() }

func (t *run) Commit(commands func(*decide.Step)) error {
	if t.worker.Machine.Recording(t.claim.Turn) {
		return t.stopRecording(commands)
	}
	return t.commit(decide.Part{}, func(tx *decide.Tx) (decide.View, error) { return tx.Step(t.claim, commands) })
}

func (t *run) Advance(commands func(*decide.Step)) error {
	err := t.commit(t.View().Part, func(tx *decide.Tx) (decide.View, error) { return tx.StepOnPart(t.claim, commands) })
	if errors.Is(err, decide.ErrWholeTree) {
		return t.Commit(commands)
	}
	return err
}

func (t *run) commit(part decide.Part, step func(*decide.Tx) (decide.View, error)) error {
	var view decide.View
	var redaction decide.Redaction
	target := store.Target{Thread: t.claim.Thread, Root: t.root, Part: part, Presume: true}
	err := t.worker.insist(t.term, target, func(tx *Tx) (err error) {
		tx.Redaction = *t.redaction.Load()
		view, err = step(tx.Tx)
		redaction = tx.Redaction
		return err
	})
	if err == nil {
		t.hideNewKey(&view, &redaction)
		t.view.Store(&view)
		t.redaction.Store(&redaction)
		t.deadline.Reset(timeLeft(&view))
	}
	return err
}

func (t *run) Transcript(ctx context.Context, skip int, visit func(transcript.Message)) error {
	for {
		batch, known := t.worker.store.Recent(t.root, t.claim.Thread, skip)
		if !known {
			if err := t.worker.persist(ctx, func() (err error) {
				batch, err = t.worker.store.Transcript(ctx, t.claim.Thread, skip)
				return err
			}); err != nil {
				return err
			}
		}
		for _, message := range batch {
			visit(message)
			skip = message.N
		}
		if len(batch) < store.ReplayBatch {
			return nil
		}
	}
}

func (t *run) Message(ctx context.Context, n int) (message transcript.Message, err error) {
	err = t.worker.persist(ctx, func() (err error) {
		message, err = t.worker.store.Message(ctx, t.claim.Thread, n)
		return err
	})
	return message, err
}
