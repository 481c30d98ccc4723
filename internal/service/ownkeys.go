package service

import (
	"context"
	"slices"
	"strings"

	"github.com/holdfast-runtime/holdfast/internal/decide"
	"github.com/holdfast-runtime/holdfast/internal/model/route"
	"github.com/holdfast-runtime/holdfast/internal/store"
	"github.com/holdfast-runtime/holdfast/thread"
)

// A shorter key could not be redacted without damage to ordinary text.
const minKeyBytes, maxKeyBytes = 12, 4096

// SetOwnerKey has an owner's model calls to one provider use that owner's key, from the next call on. Its answer
// is never kept, since a repeat does no harm.
func (s *Service) SetOwnerKey(ctx context.Context, who Caller, owner thread.OwnerID, draft thread.OwnerKeyDraft,
) (thread.OwnerKey, error) {
	return serveOwner(ctx, s, who, toKeepKeys, owner, func(owner thread.OwnerID) (none thread.OwnerKey, _ error) {
		key := strings.TrimSpace(draft.Key)
		if len(s.worker.Keys) == 0 {
			return none, thread.Errorf(thread.CodeConflict,
				"owners' keys cannot be stored, because the daemon has no HOLDFAST_ENCRYPTION_KEY")
		}
		if len(key) < minKeyBytes || len(key) > maxKeyBytes ||
			strings.ContainsFunc(key, func(r rune) bool { return r <= ' ' || r > '~' }) {
			return none, invalid("key must be %d to %d characters of ASCII, with no space", minKeyBytes, maxKeyBytes)
		}
		providers, err := s.providersOf(who)
		if err != nil {
			return none, err
		}
		// What was given is not repeated, since it may be the key.
		if !slices.Contains(providers, draft.Provider) {
			return none, invalid("provider must be one of %s", strings.Join(providers, ", "))
		}
		at, err := s.store.SetOwnerKey(ctx, who.Actor(), store.SealedKey{
			Owner: owner, Provider: draft.Provider, Sealed: s.worker.Keys.Seal(key, string(owner), draft.Provider),
		})
		return thread.OwnerKey{Provider: draft.Provider, SetAt: at, Readable: true}, err
	})
}

// providersOf lists those that a caller may give a key for. A user learns only of its profile's.
func (s *Service) providersOf(who Caller) ([]string, error) {
	routes := s.cfg.Routes()
	if !who.bounded() {
		return routes.Names(), nil
	}
	profile, err := s.profile(who, who.Profile)
	if err != nil {
		return nil, err
	}
	if !profile.OwnKeys {
		return nil, forbidden("the profile %q does not have own_keys", profile.Name)
	}
	own := thread.Route{
		Provider: valueOf(profile.Settings.ModelProvider), ProviderID: valueOf(profile.Settings.ModelProviderID),
	}
	names := []string{decide.ProviderName(own)}
	for _, fallback := range profile.Settings.Fallback {
		if found, err := routes.Select(route.Instead(own, fallback)); err == nil {
			names = append(names, decide.ProviderName(found))
		}
	}
	slices.Sort(names)
	return slices.Compact(names), nil
}

// OwnerKeys lists the providers that an owner has a key for.
func (s *Service) OwnerKeys(ctx context.Context, who Caller, owner thread.OwnerID) ([]thread.OwnerKey, error) {
	return serveOwner(ctx, s, who, toKeepKeys, owner, func(owner thread.OwnerID) ([]thread.OwnerKey, error) {
		stored, err := s.store.OwnerKeys(ctx, owner)
		keys := []thread.OwnerKey{}
		for _, key := range stored {
			_, readable := s.worker.Keys.Open(key.Sealed, string(owner), key.Provider)
			keys = append(keys, thread.OwnerKey{Provider: key.Provider, SetAt: key.SetAt, Readable: readable})
		}
		return keys, err
	})
}

// RemoveOwnerKey has the owner's next calls to that provider use the operator's key, within the owner's limits.
func (s *Service) RemoveOwnerKey(ctx context.Context, who Caller, owner thread.OwnerID, provider string) error {
	_, err := serveOwner(ctx, s, who, toKeepKeys, owner, func(owner thread.OwnerID) (struct{}, error) {
		return struct{}{}, s.store.RemoveOwnerKey(ctx, who.Actor(), owner, provider)
	})
	return err
}
