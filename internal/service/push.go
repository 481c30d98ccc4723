package service

import (
	"context"

	"github.com/holdfast-runtime/holdfast/internal/notify/push"
	"github.com/holdfast-runtime/holdfast/internal/store"
	"github.com/holdfast-runtime/holdfast/thread"
)

// maxPushTrials is far more than one login's burst, so a slow push service of one holds up no other.
const maxPushTrials = 64

// ListenerOf judges what a login's browser may be told.
func ListenerOf(login thread.Login) push.Listener { return principalOfLogin(login) }

// Hears reports whether it sees a thread, and may answer what that asks.
func (p Principal) Hears(of push.Subject) bool {
	needed := toChange // A limit is lifted by waking its turn.
	switch of.Asks {
	case "":
		needed = toRead
	case thread.RequestApproval:
		needed = toApprove
	case thread.RequestUserInput:
		needed = toAnswer
	default:
	}
	return p.may(needed) && p.reaches(store.Holding{ID: of.Thread, Root: of.Thread, Owner: of.Owner})
}

// serveBrowser is [serve] for a use case of the caller's own login.
func serveBrowser[T any](ctx context.Context, s *Service, who Caller, use func() (T, error)) (T, error) {
	return serve(ctx, s, who, toLogIn, "", func() (none T, _ error) {
		if who.Login == "" {
			return none, forbidden("a push subscription belongs to a browser's login, and this caller has none")
		}
		return use()
	})
}

// PushKey returns what a browser subscribes with.
func (s *Service) PushKey(ctx context.Context, who Caller) (thread.PushKey, error) {
	return serve(ctx, s, who, toLogIn, "", func() (thread.PushKey, error) {
		key, err := s.cfg.Push.PublicKey(ctx)
		return thread.PushKey{Key: key}, err
	})
}

// PushSubscriptions lists those of the logins that the caller sees.
func (s *Service) PushSubscriptions(ctx context.Context, who Caller) ([]thread.PushSubscription, error) {
	return serve(ctx, s, who, toLogIn, "", func() ([]thread.PushSubscription, error) {
		return s.cfg.Push.List(ctx, who.Token)
	})
}

// Subscribe has the caller's browser notified, in place of any subscription that it had.
func (s *Service) Subscribe(ctx context.Context, who Caller, draft thread.PushDraft) (thread.PushSubscription, error) {
	return serveBrowser(ctx, s, who, func() (thread.PushSubscription, error) {
		return s.cfg.Push.Subscribe(ctx, who.Login, draft)
	})
}

// Unsubscribe ends the subscription of the caller's browser, if it has one.
func (s *Service) Unsubscribe(ctx context.Context, who Caller) error {
	_, err := serveBrowser(ctx, s, who, func() (struct{}, error) {
		return struct{}{}, s.logins.Unsubscribe(ctx, who.Login, "")
	})
	return err
}

// TryPush sends the caller's browser a test notice.
func (s *Service) TryPush(ctx context.Context, who Caller) (thread.PushTrial, error) {
	return serveBrowser(ctx, s, who, func() (none thread.PushTrial, _ error) {
		if err := s.enter(ctx, s.trying); err != nil {
			return none, err
		}
		defer s.trying.leave()
		return s.cfg.Push.Try(ctx, who.Login)
	})
}
