package eval

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/holdfast-runtime/holdfast/client"
	"github.com/holdfast-runtime/holdfast/internal/tui/follow"
	"github.com/holdfast-runtime/holdfast/thread"
)

// Policy says which approvals an evaluation gives.
type Policy string

// The policies. [AllowRoutine] allows what auto_review would: edits in the copy, and commands in the sandbox.
const (
	AllowRoutine Policy = "routine"
	AllowNone    Policy = "none"
	AllowAll     Policy = "all"
)

const (
	stopTime = time.Minute
	nobody   = "Nobody is there to ask. Use your own judgement, and stay within what you may do."
)

// supervise answers a turn's requests until it has ended, and leaves none of its processes.
func (e *Evaluation) supervise(ctx, insisting context.Context, turn thread.Turn, run *Run) (thread.Turn, error) {
	began, id := time.Now(), turn.ThreadID
	run.ThreadID = id
	ctx, cancel := context.WithTimeoutCause(ctx, e.MaxTime, halt("it took more than "+e.MaxTime.String()))
	defer cancel()
	err := e.attend(ctx, &turn, run)
	if !turn.Status.Settled() {
		cause, _ := errors.AsType[halt](cmp.Or(context.Cause(ctx), err))
		if err == nil || ctx.Err() != nil || cause != "" {
			run.Reason, err = string(cause), nil
		}
		outage := followsOutage(turn)
		_, _ = e.Client.Cancel(insisting, id, turn.ID) // It may have ended meanwhile.
		ended, waitErr := e.Client.WaitTurn(insisting, id, turn.ID, stopTime)
		if turn, err = ended, cmp.Or(err, waitErr, outage); err == nil && !turn.Status.Settled() {
			err = errors.New("the turn does not stop")
		}
	}
	run.Seconds, run.Usage = time.Since(began).Seconds(), *cmp.Or(turn.TreeTotals, turn.Totals, &run.Usage)
	run.Provider, run.Model = cmp.Or(turn.ProviderID, turn.Provider), turn.Model
	return turn, cmp.Or(err, e.tidy(insisting, id, run))
}

// halt says why a turn is stopped, through the agent's own doing.
type halt string

func (h halt) Error() string { return string(h) }

func followsOutage(turn thread.Turn) error {
	for _, wait := range turn.WaitingFor {
		if wait.Kind == thread.RequestProvider {
			return fmt.Errorf("the turn still waits %s", follow.Awaited([]thread.Waiting{wait}))
		}
	}
	return nil
}

// attend keeps turn as it was last seen.
func (e *Evaluation) attend(ctx context.Context, turn *thread.Turn, run *Run) error {
	const look = 5 * time.Second
	for !turn.Status.Settled() {
		now, err := e.Client.WaitTurn(ctx, turn.ThreadID, turn.ID, look)
		if err != nil {
			return err
		}
		*turn = now
		snapshot, err := e.Client.Snapshot(ctx, turn.ThreadID, client.Window{Turns: 1, Items: 1})
		if err != nil {
			return err
		}
		for _, request := range follow.Waiting(snapshot) {
			// A request may have been withdrawn.
			err := e.answer(ctx, request, run)
			if code := thread.CodeOf(err); err != nil && code != thread.CodeNotFound &&
				code != thread.CodeAlreadySettled {
				return err
			}
		}
	}
	return nil
}

func (e *Evaluation) answer(ctx context.Context, request thread.InboxEntry, run *Run) (err error) {
	switch request.Kind {
	case thread.RequestApproval:
		answer := thread.ApprovalAnswer{Decision: thread.Allow}
		if run.Approvals++; e.Policy == AllowNone || e.Policy == AllowRoutine && !request.Routine {
			answer = thread.ApprovalAnswer{Decision: thread.Deny, Message: nobody}
			run.Denied++
		}
		_, err = e.Client.Decide(ctx, request.ID, answer)
	case thread.RequestUserInput:
		var form thread.FormAnswer
		for _, question := range request.Form.Questions {
			form.Answers = append(form.Answers, thread.Answer{ID: question.ID, Value: nobody})
		}
		run.Questions++
		_, err = e.Client.Answer(ctx, request.ThreadID, request.ID, form)
	default:
		_, gist := follow.Summarize(request)
		err = halt("it was held for a person: " + gist)
	}
	return err
}

// tidy ends a thread's jobs, which could tamper with the check, and archives it. It counts the calls that auto_review
// denied in place of asking.
func (e *Evaluation) tidy(ctx context.Context, id thread.ID, run *Run) error {
	jobs, err := e.Client.Jobs(ctx, id)
	for _, job := range jobs {
		if err == nil {
			_, err = e.Client.StopJob(ctx, id, job.ID)
		}
	}
	if err == nil {
		_, err = e.Client.UpdateThread(ctx, id, thread.Patch{Archived: new(true)})
	}
	if err != nil {
		return err
	}
	for event, err := range e.Client.Events(ctx, id, 0) {
		if err != nil || event.Name == thread.TurnCompleted {
			return err
		}
		if d, ok := event.Payload.(*thread.DecisionPayload); ok && d.Auto && d.Decision == thread.Deny {
			run.Approvals++
			run.Denied++
		}
	}
	return nil
}
