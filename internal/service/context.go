package service

import (
	"cmp"
	"context"
	"strings"
	"time"

	"github.com/holdfast-runtime/holdfast/internal/decide"
	"github.com/holdfast-runtime/holdfast/internal/decide/setting"
	"github.com/holdfast-runtime/holdfast/internal/store"
	"github.com/holdfast-runtime/holdfast/internal/worker"
	"github.com/holdfast-runtime/holdfast/thread"
)

const (
	// maxSideQuestions are answered at a time. Each holds a history in memory.
	maxSideQuestions = 8
	// chargeWait is how long the cost of one may take to commit, even if its caller has left.
	chargeWait = 10 * time.Second
)

// Todos returns the to-do list that a thread's agent wrote last.
func (s *Service) Todos(ctx context.Context, who Caller, id thread.ID) ([]thread.Todo, error) {
	return serve(ctx, s, who, toRead, id, func() ([]thread.Todo, error) { return s.store.Todos(ctx, id) })
}

// AskAside has a thread's model answer a question that does not enter the thread.
func (s *Service) AskAside(ctx context.Context, who Caller, id thread.ID, asked thread.SideQuestion,
) (thread.SideAnswer, error) {
	return serve(ctx, s, who, toChange, id, func() (none thread.SideAnswer, _ error) {
		if strings.TrimSpace(asked.Question) == "" {
			return none, invalid("question must not be empty")
		}
		// A repeat must not pay for a second call.
		if first, found, err := store.Recall[thread.SideAnswer](ctx, s.store, who.Key); found || err != nil {
			return first, err
		}
		tooLong := setting.CheckSize("question", len(asked.Question), thread.MaxPromptBytes)
		if err := cmp.Or(tooLong, s.CheckMemory()); err != nil {
			return none, err
		}
		if err := s.enter(ctx, s.asking); err != nil {
			return none, err
		}
		defer s.asking.leave()
		view, err := s.sideView(ctx, id)
		if err != nil {
			return none, err
		}
		answer, calls, failure := s.worker.AskAside(ctx, &view, asked.Question)
		target := who.on(id)
		if failure != nil {
			target.Key = Key{}
		}
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), chargeWait)
		defer cancel()
		answered, err := worker.Update(ctx, s.worker, target, func(tx *worker.Tx) (thread.SideAnswer, error) {
			return thread.SideAnswer{Answer: answer, Totals: tx.ChargeSide(calls)}, nil
		})
		return answered, cmp.Or(failure, err)
	})
}

func (s *Service) sideView(ctx context.Context, id thread.ID) (decide.View, error) {
	return worker.Update(ctx, s.worker, store.Target{Thread: id}, func(tx *worker.Tx) (none decide.View, _ error) {
		th, err := tx.Thread(id)
		if err != nil {
			return none, err
		}
		route, err := s.routeOf(th, nil)
		if err != nil {
			return none, err
		}
		return tx.SideView(id, route)
	})
}
