package service

import (
	"context"
	"slices"

	"github.com/holdfast-runtime/holdfast/internal/base/lists"
	"github.com/holdfast-runtime/holdfast/internal/decide"
	"github.com/holdfast-runtime/holdfast/internal/store"
	"github.com/holdfast-runtime/holdfast/thread"
)

// Rules lists the rules and grants that a thread's next turn is judged by. A child has its root's.
func (s *Service) Rules(ctx context.Context, who Caller, id thread.ID) ([]thread.RuleSet, error) {
	return serve(ctx, s, who, toAdminister, id, func() ([]thread.RuleSet, error) {
		root, err := store.Read(ctx, s.store, func(tx store.Tx) *decide.Thread {
			return tx.Thread(tx.Thread(id).Root())
		})
		if err != nil {
			return nil, err
		}
		own := thread.RuleSet{Source: thread.SourceThread, Granted: root.Granted}
		profile := thread.RuleSet{Source: thread.SourceProfile, Name: root.Profile}
		for _, rule := range root.Rules {
			if slices.Contains(root.Adherence.Rules, rule) {
				profile.Rules = append(profile.Rules, rule)
			} else {
				own.Rules = append(own.Rules, rule)
			}
		}
		others, err := s.cfg.Runtime.Rules(ctx, root.Thread)
		return append([]thread.RuleSet{}, lists.Filter(append([]thread.RuleSet{own, profile}, others...),
			func(set thread.RuleSet) bool { return len(set.Rules) > 0 || !set.Granted.IsZero() })...), err
	})
}
