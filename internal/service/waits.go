package service

import (
	"context"

	"github.com/holdfast-runtime/holdfast/internal/base/text"
	"github.com/holdfast-runtime/holdfast/internal/model/route"
	"github.com/holdfast-runtime/holdfast/internal/worker"
	"github.com/holdfast-runtime/holdfast/thread"
)

// Wake makes a waiting turn try again now, perhaps with another budget or model.
func (s *Service) Wake(ctx context.Context, who Caller, id thread.ID, turn thread.TurnID, wake thread.Wake,
) (thread.Turn, error) {
	if other := otherRoute(wake); other != (thread.Fallback{}) && other.Model == "" {
		// A local server may have to be asked for its model, which is too slow for a transaction.
		if err := s.perform(ctx, who, toChange, id, func() error {
			s.cfg.Routes().Discover(ctx, route.Instead(thread.Route{}, other))
			return nil
		}); err != nil {
			return thread.Turn{}, err
		}
	}
	return s.control(ctx, who, toChange, id, turn, func(tx *worker.Tx) (thread.Turn, error) {
		if err := tx.CheckWait(turn, wake.Expect); err != nil {
			return thread.Turn{}, err
		}
		if err := s.move(tx, turn, wake); err != nil {
			return thread.Turn{}, err
		}
		if _, err := tx.WakeTurn(turn, wake); err != nil {
			return thread.Turn{}, err
		}
		tx.Claim()
		return tx.Turn(turn)
	})
}

// Signal accepts a signal for a thread and its children.
func (s *Service) Signal(ctx context.Context, who Caller, id thread.ID, signal thread.Signal,
) (thread.SignalReceipt, error) {
	return serve(ctx, s, who, toChange, id, func() (none thread.SignalReceipt, _ error) {
		// Like a tool's output, it is nothing that the user wrote, and may quote a log.
		signal.Payload = text.Redacted(s.worker.Secrets, signal.Payload)
		if signal.Start {
			if err := s.checkStart(ctx, who, id, thread.Prompt{Prompt: "a signal"}); err != nil {
				return none, err
			}
		}
		return worker.Update(ctx, s.worker, who.on(id), func(tx *worker.Tx) (_ thread.SignalReceipt, err error) {
			var route thread.Route
			if signal.Start {
				if err = s.follow(tx, who); err == nil {
					route, err = s.routeOf(tx.Settings(), nil)
				}
				if err != nil {
					return none, err
				}
			}
			receipt, err := tx.Signal(signal, route)
			if err == nil && receipt.Turn != nil {
				*receipt.Turn, err = who.launch(tx, receipt.Turn.ID)
			}
			return receipt, err
		})
	})
}

// WaitCounts counts the waiting turns of all threads, by kind.
func (s *Service) WaitCounts(ctx context.Context, who Caller) ([]thread.WaitCount, error) {
	return serve(ctx, s, who, toRead, "", func() ([]thread.WaitCount, error) { return s.store.WaitCounts(ctx) })
}
