package service

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/holdfast-runtime/holdfast/internal/base/jwks"
	"github.com/holdfast-runtime/holdfast/internal/base/text"
	"github.com/holdfast-runtime/holdfast/internal/config"
	"github.com/holdfast-runtime/holdfast/thread"
)

var errUnjudged = errors.New("the store could not say whether its owner was erased")

// authenticateJWT tells only the log why it refuses a token, and that at most once a second.
func (s *Service) authenticateJWT(ctx context.Context, bearer string) (Principal, error) {
	issuers := s.cfg.Routes().Config().JWTs
	if len(issuers) == 0 {
		return Principal{}, ErrUnknownToken
	}
	access, err := s.accessByJWT(ctx, bearer, issuers)
	if err == nil {
		return principalOf(thread.Token{Access: access}), nil
	}
	if now := s.store.Clock().Unix(); ctx.Err() == nil && s.refusedJWT.Swap(now) != now {
		s.worker.Log.Info("a JWT was refused", "why", text.Summary(err.Error(), 400))
	}
	if errors.Is(err, jwks.ErrNoKeys) || errors.Is(err, errUnjudged) {
		// A 401 would have the browser give up a token that may be good.
		return Principal{}, thread.Errorf(thread.CodeUnavailable, "tokens cannot be checked at present")
	}
	return Principal{}, ErrUnknownToken
}

func (s *Service) accessByJWT(ctx context.Context, bearer string, issuers []config.JWT) (none thread.Access, _ error) {
	token, err := s.jwts.Read(bearer)
	if err != nil {
		return none, err
	}
	i := slices.IndexFunc(issuers, func(entry config.JWT) bool {
		return entry.Issuer == token.Issuer && token.Audience.Contains(entry.Audience)
	})
	if i < 0 {
		return none, fmt.Errorf("no [jwt] entry has its iss %.100q and aud %.100q", token.Issuer, token.Audience)
	}
	entry := issuers[i]
	if err := s.jwts.Verify(ctx, token, jwks.Source{Issuer: entry.Issuer, URL: entry.KeysURL}); err != nil {
		return none, err
	}
	access, err := accessOf(entry, gjson.ParseBytes(token.Payload))
	if err == nil {
		access, err = s.checkAccess(access)
	}
	if err != nil || access.Owner == "" {
		return access, err
	}
	switch erased, err := s.tokens.ErasedAt(ctx, access.Owner); {
	case err != nil:
		return none, fmt.Errorf("%w: %w", errUnjudged, err)
	case !erased.IsZero() && !token.IssuedAt.Time().After(erased):
		return none, errors.New("its owner was erased, and it has no iat that is later")
	}
	return access, nil
}

// accessOf gives nothing for a claim's value unless the config lists it.
func accessOf(entry config.JWT, claims gjson.Result) (thread.Access, error) {
	roles, subject := claim(claims, entry.RoleClaim), identifier(claims.Get("sub"))
	if role := meaning(entry.Staff, roles); role != "" {
		return thread.Access{AllOwners: true, Role: thread.TokenRole(role), Name: subject}, nil
	}
	role, owner := meaning(entry.Roles, roles), identifier(claim(claims, entry.OwnerClaim))
	switch {
	case role == "" && entry.Roles != nil:
		return thread.Access{}, fmt.Errorf("its claim %s has no value that roles lists", entry.RoleClaim)
	case owner == "":
		return thread.Access{}, fmt.Errorf("its claim %s is no text or number", entry.OwnerClaim)
	case owner == subject:
		subject = ""
	}
	return thread.Access{
		Owner: thread.OwnerID(entry.OwnerPrefix + owner), Role: thread.TokenRole(role), Name: subject,
		Profile: cmp.Or(meaning(entry.Profiles, claim(claims, entry.ProfileClaim)), entry.Profile),
	}, nil
}

// claim finds one by its whole name, which may be a URL, or else by a path with dots.
func claim(claims gjson.Result, name string) gjson.Result {
	if found := claims.Get(gjson.Escape(name)); found.Exists() {
		return found
	}
	for part := range strings.SplitSeq(name, ".") {
		claims = claims.Get(gjson.Escape(part))
	}
	return claims
}

// identifier keeps a number's digits, which a float would round to another owner's.
func identifier(value gjson.Result) string {
	if value.Type == gjson.Number {
		return value.Raw
	}
	return value.Str
}

// meaning is that of the first mapping whose value the claim is, or has in its list.
func meaning(mappings []config.Mapping, claim gjson.Result) string {
	for _, mapping := range mappings {
		if slices.ContainsFunc(claim.Array(), func(value gjson.Result) bool {
			return value.Type != gjson.JSON && value.Type != gjson.Null && value.String() == mapping.Value
		}) {
			return mapping.Means
		}
	}
	return ""
}
