package service

import (
	"cmp"
	"context"
	"crypto/subtle"
	"strings"
	"time"

	"github.com/holdfast-runtime/holdfast/internal/base/pause"
	"github.com/holdfast-runtime/holdfast/internal/decide"
	"github.com/holdfast-runtime/holdfast/internal/decide/setting"
	"github.com/holdfast-runtime/holdfast/internal/store"
	"github.com/holdfast-runtime/holdfast/internal/store/logins"
	"github.com/holdfast-runtime/holdfast/internal/store/tokens"
	"github.com/holdfast-runtime/holdfast/thread"
)

const (
	usualTokenSeconds = 60 * 60
	maxTokenSeconds   = 366 * 24 * 60 * 60
)

// ErrUnknownToken is all that a token which does not work is told, whatever is wrong with it.
var ErrUnknownToken = thread.Errorf(thread.CodeUnauthorized, `the token is missing or wrong: `+
	`send "Authorization: Bearer TOKEN". The operator's is HOLDFAST_TOKEN, or in the data directory's token file`)

// Proof is what a caller shows of who it is: a token, or a login's key and the browser's cookies.
type Proof struct {
	Token, LoginKey string
	Cookies         []string
}

// Authenticate returns the principal that a proof stands for.
func (s *Service) Authenticate(ctx context.Context, by Proof) (Principal, error) {
	switch {
	case by.LoginKey != "":
		login, err := s.useLogin(ctx, by)
		if err != nil {
			return Principal{}, err
		}
		return principalOfLogin(login), nil
	case by.Token == "":
		return Principal{}, ErrUnknownToken
	case subtle.ConstantTimeCompare([]byte(by.Token), []byte(s.cfg.Token)) == 1:
		return Principal{Role: Operator}, nil
	case !strings.HasPrefix(by.Token, tokens.Prefix):
		return s.authenticateJWT(ctx, by.Token)
	}
	found, live, err := s.tokens.Find(ctx, by.Token)
	if !live {
		return Principal{}, cmp.Or(err, ErrUnknownToken)
	}
	return principalOf(found), nil
}

// Outlast calls end once a token or a login has been revoked or has expired, until ctx ends. A short request never
// gets as far as a second look.
func (s *Service) Outlast(ctx context.Context, by Proof, end func()) {
	watch := time.AfterFunc(tokens.Staleness, func() {
		for ctx.Err() == nil {
			revoked := s.tokens.Revoked()
			if thread.CodeOf(s.recheck(ctx, by)) == thread.CodeUnauthorized {
				end()
			}
			pause.ForOr(ctx, tokens.Staleness, revoked)
		}
	})
	context.AfterFunc(ctx, func() { watch.Stop() })
}

// recheck goes by what the node remembers, so open streams add no reads.
func (s *Service) recheck(ctx context.Context, by Proof) error {
	if by.LoginKey == "" {
		_, err := s.Authenticate(ctx, by)
		return err
	}
	// Only a proof that was let in gets here, and a key has one cookie, so the key stands for both.
	return s.tokens.CheckLogin(ctx, by.LoginKey, func() (thread.Login, error) { return s.useLogin(ctx, by) })
}

// MintToken makes a token. Its answer is never kept, so a repeat with the same idempotency key makes another.
func (s *Service) MintToken(ctx context.Context, who Caller, draft thread.TokenDraft) (thread.MintedToken, error) {
	return serve(ctx, s, who, toAdminister, "", func() (none thread.MintedToken, _ error) {
		seconds := *cmp.Or(draft.ExpiresIn, new(int64(usualTokenSeconds)))
		if seconds < 1 || seconds > maxTokenSeconds {
			return none, invalid("expires_in is %d: give from 1 to %d seconds", seconds, maxTokenSeconds)
		}
		if who.Login != "" && seconds > int64(logins.Lifetime.Seconds()) {
			return none, invalid("a token that a browser makes lasts at most 30 days, and ends with its login")
		}
		access, err := s.checkAccess(draft.Access)
		if err == nil && access.ThreadID != "" {
			access.ThreadID, err = s.onlyThread(ctx, access)
		}
		if err != nil {
			return none, err
		}
		return s.tokens.Mint(ctx, who.Actor(), access, time.Duration(seconds)*time.Second)
	})
}

// checkAccess fills in the defaults. An owner that was left out by mistake must not make a token for staff.
func (s *Service) checkAccess(access thread.Access) (_ thread.Access, err error) {
	access.Role = cmp.Or(access.Role, thread.TokenUser)
	switch isUser := access.Role == thread.TokenUser; {
	case !isUser && access.Role != thread.TokenApprover && access.Role != thread.TokenViewer:
		err = invalid("role %.80q is not one of user, approver, viewer", access.Role)
	case access.AllOwners && (isUser || access.Owner != ""):
		err = invalid("all_owners is for an approver or a viewer, in place of owner")
	case !access.AllOwners && access.Owner == "":
		err = invalid(`a token needs an owner. One for staff has the role approver or viewer, and "all_owners": true`)
	case !access.AllOwners:
		err = setting.CheckName("owner", string(access.Owner))
	}
	if err == nil && access.Name != "" {
		err = setting.CheckName("name", access.Name)
	}
	if err == nil && (access.Role == thread.TokenUser || access.Profile != "") {
		access.Profile = cmp.Or(access.Profile, thread.DefaultProfile)
		_, err = s.configured(access.Profile)
	}
	return access, err
}

// onlyThread returns the id of the one thread that a token will see. A user may have yet to make it.
func (s *Service) onlyThread(ctx context.Context, access thread.Access) (thread.ID, error) {
	if err := decide.CheckID("thread_id", access.ThreadID); err != nil {
		return "", err
	}
	seer := Principal{Owner: access.Owner}
	held, err := s.find(ctx, seer, access.ThreadID)
	switch {
	case thread.CodeOf(err) == thread.CodeNotFound && access.Role == thread.TokenUser:
		return s.chooseID(ctx, seer, access.Owner, access.ThreadID)
	case err == nil && held.Root != held.ID:
		err = invalid("thread %s is a child agent: give thread %s, which covers it", held.ID, held.Root)
	}
	return held.ID, err
}

// Tokens lists the live tokens, oldest first.
func (s *Service) Tokens(ctx context.Context, who Caller, page store.Page, filter tokens.Filter,
) (store.Listed[thread.Token], error) {
	return serve(ctx, s, who, toAdminister, "", func() (store.Listed[thread.Token], error) {
		return s.tokens.List(ctx, filter, page)
	})
}

// RevokeToken ends a token and its streams.
func (s *Service) RevokeToken(ctx context.Context, who Caller, id thread.TokenID) error {
	return s.perform(ctx, who, toAdminister, "", func() error { return s.tokens.Revoke(ctx, who.Actor(), id) })
}
