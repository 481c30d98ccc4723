package service

import (
	"context"
	"errors"

	"github.com/holdfast-runtime/holdfast/thread"
)

// unspoken is a failure that nobody has worded for a customer, and that may name the machine's files.
type unspoken struct{ cause error }

func (unspoken) Error() string   { return "the request failed on the server: the daemon's log says why" }
func (u unspoken) Unwrap() error { return u.cause }

// shown returns a failure as a caller may read it.
func (s *Service) shown(ctx context.Context, who Caller, err error) error {
	_, worded := errors.AsType[*thread.Error](err)
	noRoute := thread.CodeOf(err) == thread.CodeNoRoute // Its words are about the config.
	if worded && !noRoute || who.Role == Operator || ctx.Err() != nil {
		return err
	}
	if s.worker.Log.Error("a token's request failed", "error", err); noRoute {
		return thread.Errorf(thread.CodeNoRoute, "the model cannot be used: the daemon's log says why")
	}
	return unspoken{err}
}
