package service

import (
	"cmp"
	"context"

	"github.com/holdfast-runtime/holdfast/internal/store/rates"
	"github.com/holdfast-runtime/holdfast/thread"
)

// Admit counts a request against its owner's limits. Unless it is refused, the edge must leave once it has ended.
func (s *Service) Admit(ctx context.Context, who Principal) (leave func(), _ error) {
	if who.Owner == "" {
		return func() {}, nil
	}
	limits := s.cfg.Routes().Config().Limits(cmp.Or(who.Profile, thread.DefaultProfile))
	return s.rates.Enter(ctx, rates.Key{Owner: who.Owner, Role: thread.TokenRole(who.Role)}, limits)
}

// StandingQuery says whose limits apply.
type StandingQuery struct {
	Profile string `query:"profile" doc:"Not for an owner's token. By default, that of the owner's latest thread."`
}

// Standing says how an owner stands against its limits.
func (s *Service) Standing(ctx context.Context, who Caller, owner thread.OwnerID, query StandingQuery,
) (thread.OwnerStanding, error) {
	return serveOwner(ctx, s, who, toList, owner, func(owner thread.OwnerID) (none thread.OwnerStanding, _ error) {
		if query.Profile != "" && who.Owner != "" {
			return none, forbidden("an owner's token cannot ask about a profile: leave profile out")
		}
		if _, err := s.configured(cmp.Or(query.Profile, thread.DefaultProfile)); err != nil {
			return none, err
		}
		return s.store.Standing(ctx, owner, cmp.Or(who.Profile, query.Profile))
	})
}
