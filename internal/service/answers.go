package service

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/holdfast-runtime/holdfast/internal/decide"
	"github.com/holdfast-runtime/holdfast/internal/model/picture"
	"github.com/holdfast-runtime/holdfast/internal/worker"
	"github.com/holdfast-runtime/holdfast/thread"
)

// Decide answers an approval.
func (s *Service) Decide(ctx context.Context, who Caller, id thread.RequestID, given thread.ApprovalAnswer,
) (thread.ApprovalReceipt, error) {
	return serve(ctx, s, who, toApprove, "", func() (thread.ApprovalReceipt, error) {
		receipt := thread.ApprovalReceipt{OK: true, ApprovalID: id, Decision: given.Decision, Delivered: true}
		if err := decide.CheckDecision(given); err != nil {
			return receipt, err
		}
		to := decide.Address{Kind: thread.RequestApproval, ID: id, Name: string(id)}
		return answer(ctx, s, who, to, receipt,
			func(tx *decide.Tx, id thread.RequestID, given thread.ApprovalAnswer) (thread.OperationID, error) {
				return s.decide(tx, who, id, given)
			}, given)
	})
}

// AnswerQuestions answers questions that a thread, or a child under that root, asks.
func (s *Service) AnswerQuestions(ctx context.Context, who Caller, in thread.ID, id thread.RequestID,
	given thread.FormAnswer,
) (thread.FormReceipt, error) {
	return serve(ctx, s, who, toAnswer, in, func() (thread.FormReceipt, error) {
		receipt := thread.FormReceipt{OK: true, InputID: id, Delivered: true}
		to := decide.Address{Kind: thread.RequestUserInput, ID: id, Name: string(id), Thread: in}
		return answer(ctx, s, who, to, receipt, (*decide.Tx).AnswerQuestions, given)
	})
}

// ResolveClientCall gives a client tool call its result.
func (s *Service) ResolveClientCall(ctx context.Context, who Caller, in thread.ID, turn thread.TurnID,
	call thread.CallID, given thread.ClientResult,
) (thread.ClientReceipt, error) {
	return serve(ctx, s, who, toAnswer, in, func() (_ thread.ClientReceipt, err error) {
		receipt := thread.ClientReceipt{OK: true, CallID: call, Delivered: true}
		if given.Content, err = fitContent(ctx, given.Content); err != nil {
			return receipt, err
		}
		to := decide.Address{
			Kind: thread.RequestToolCall, ID: decide.ClientRequestID(turn, call), Name: string(call), Thread: in,
		}
		return answer(ctx, s, who, to, receipt, who.resolve, given)
	})
}

// answer is the path of every answer to every kind of request.
func answer[Answer, Receipt any](ctx context.Context, s *Service, who Caller, to decide.Address, receipt Receipt,
	prepare func(*decide.Tx, thread.RequestID, Answer) (thread.OperationID, error), given Answer,
) (Receipt, error) {
	request, err := s.pending(ctx, who, to)
	if err = cmp.Or(decide.CheckSizes(given), err); err != nil {
		return receipt, err
	}
	first, err := worker.Update(ctx, s.worker, who.on(request.ThreadID), func(tx *worker.Tx) (Receipt, error) {
		op, err := prepare(tx.Tx, to.ID, given)
		if err == nil {
			tx.Deliver(op)
		}
		return receipt, err
	})
	if errors.Is(err, decide.ErrNotLive) {
		// It was settled in between, and its record now names the winner.
		_, settled := s.pending(ctx, who, to)
		err = cmp.Or(settled, err)
	}
	return first, err
}

// Request returns a request of the inbox, or says how it has ended.
func (s *Service) Request(ctx context.Context, who Caller, id thread.RequestID) (thread.RequestState, error) {
	return serve(ctx, s, who, toList, "", func() (none thread.RequestState, _ error) {
		request, err := s.seenRequest(ctx, who, id)
		if request != nil && err == nil {
			if state, listed := request.State(); listed {
				return state, nil
			}
		}
		return none, cmp.Or(err, decide.NotFound("request", id))
	})
}

func (s *Service) pending(ctx context.Context, who Caller, to decide.Address) (*decide.Request, error) {
	request, err := s.seenRequest(ctx, who, to.ID)
	return request, cmp.Or(err, to.Check(request))
}

// seenRequest returns nil if there is none that the caller sees.
func (s *Service) seenRequest(ctx context.Context, who Caller, id thread.RequestID) (*decide.Request, error) {
	request, err := s.store.Request(ctx, id)
	if request != nil && err == nil {
		if err = s.sees(ctx, who, request.ThreadID); thread.CodeOf(err) == thread.CodeNotFound {
			request, err = nil, nil
		}
	}
	return request, err
}

func fitContent(ctx context.Context, content []thread.Content) (_ []thread.Content, err error) {
	content, images := slices.Clone(content), 0
	for i, part := range content {
		if part.Type != thread.InputImage {
			continue
		}
		if images++; images > picture.MaxCount {
			return nil, thread.Errorf(thread.CodeTooLarge, "content has more than %d images, which is the limit",
				picture.MaxCount)
		}
		content[i].ImageURL, err = picture.Fit(ctx, fmt.Sprintf("content[%d].image_url", i), part.ImageURL)
		if err != nil {
			return nil, err
		}
	}
	return content, nil
}
