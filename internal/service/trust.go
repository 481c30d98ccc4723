package service

import (
	"context"
	"path/filepath"
	"slices"
	"unicode/utf8"

	"github.com/holdfast-runtime/holdfast/internal/base/lists"
	"github.com/holdfast-runtime/holdfast/internal/workspace/trust"
	"github.com/holdfast-runtime/holdfast/thread"
)

// TrustQuery names a directory.
type TrustQuery struct {
	Dir string `query:"dir" doc:"An absolute path on the daemon's machine."`
}

func (s *Service) place(ctx context.Context, dir string) (*trust.Place, error) {
	if !filepath.IsAbs(dir) || !utf8.ValidString(dir) {
		return nil, thread.Errorf(thread.CodeInvalid, "dir must be an absolute path in UTF-8, not %.300q", dir)
	}
	return s.cfg.Runtime.Project(ctx, dir)
}

// Trusted lists the directories that have been trusted, each with what was recorded.
func (s *Service) Trusted(ctx context.Context, who Caller) ([]thread.Trust, error) {
	return serve(ctx, s, who, toAdminister, "", func() ([]thread.Trust, error) { return s.store.Trusted(ctx) })
}

// ReviewTrust says what a directory's files would run or allow.
func (s *Service) ReviewTrust(ctx context.Context, who Caller, query TrustQuery) (thread.Trust, error) {
	return serve(ctx, s, who, toAdminister, "", func() (thread.Trust, error) { return s.review(ctx, query.Dir) })
}

func (s *Service) review(ctx context.Context, dir string) (thread.Trust, error) {
	place, err := s.place(ctx, dir)
	if err != nil {
		return thread.Trust{}, err
	}
	return place.Review(), nil
}

// Trust records what a review has shown, unless that has changed since. To do so twice does no more.
func (s *Service) Trust(ctx context.Context, who Caller, grant thread.TrustGrant) (thread.Trust, error) {
	return serve(ctx, s, who, toAdminister, "", func() (none thread.Trust, _ error) {
		place, err := s.place(ctx, grant.Dir)
		if err != nil {
			return none, err
		}
		if place.Review().Digest != grant.Digest {
			return none, thread.Errorf(thread.CodeConflict,
				"the set-up of %s is not the one with this digest, so nothing was trusted: review it again", grant.Dir)
		}
		if err := s.store.Trust(ctx, who.Actor(), place.Records()); err != nil {
			return none, err
		}
		return s.review(ctx, grant.Dir)
	})
}

// RevokeTrust removes all the trust that reaches a directory, which need not exist any more, and returns it.
func (s *Service) RevokeTrust(ctx context.Context, who Caller, query TrustQuery) ([]thread.Trust, error) {
	return serve(ctx, s, who, toAdminister, "", func() ([]thread.Trust, error) {
		dirs := []string{filepath.Clean(query.Dir)}
		if place, err := s.place(ctx, query.Dir); err == nil {
			dirs = slices.Concat(dirs, place.Dirs())
		} else if !filepath.IsAbs(query.Dir) {
			return nil, err
		}
		records, err := s.store.Trusted(ctx, dirs...)
		if err != nil {
			return nil, err
		}
		emptied := lists.Map(records, func(t thread.Trust) thread.Trust { return thread.Trust{Dir: t.Dir} })
		return records, s.store.Trust(ctx, who.Actor(), emptied)
	})
}
