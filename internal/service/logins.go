package service

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"

	"github.com/holdfast-runtime/holdfast/internal/base/text"
	"github.com/holdfast-runtime/holdfast/internal/decide"
	"github.com/holdfast-runtime/holdfast/internal/store/logins"
	"github.com/holdfast-runtime/holdfast/thread"
)

const maxUserAgent = 300

func (s *Service) useLogin(ctx context.Context, by Proof) (thread.Login, error) {
	if strings.Contains(by.LoginKey, ".") && !strings.HasSuffix(by.LoginKey, s.tokenMark()) {
		return thread.Login{}, thread.Errorf(thread.CodeUnauthorized,
			"this browser's login was made under another token: run holdfast web for a new one")
	}
	return s.logins.Use(ctx, by.LoginKey, by.Cookies)
}

func principalOfLogin(login thread.Login) Principal {
	p := principalOf(login.Token)
	p.Role, p.Login = cmp.Or(p.Role, Operator), login.ID
	return p
}

// tokenMark ends the key of an operator's login, so that replacing a leaked token also shuts out the
// logins that were made with it. The stored hash covers it, so it cannot be changed.
func (s *Service) tokenMark() string {
	sum := sha256.Sum256([]byte("login " + s.cfg.Token))
	return fmt.Sprintf(".%x", sum[:4])
}

// LogIn trades a link's code for a login, which takes the place of the one that had proves, if any.
func (s *Service) LogIn(ctx context.Context, code, userAgent string, had Proof,
) (thread.Login, logins.Credentials, error) {
	old, err := s.useLogin(ctx, had)
	if err != nil && thread.CodeOf(err) != thread.CodeUnauthorized {
		return thread.Login{}, logins.Credentials{}, err
	}
	defer s.tokens.Forget()
	return s.logins.Redeem(ctx, logins.Visit{
		Code: code, UserAgent: text.Summary(text.Valid(userAgent), maxUserAgent), Had: old, Mark: s.tokenMark(),
	})
}

// NewLoginLink makes a code with which one browser can log in.
func (s *Service) NewLoginLink(ctx context.Context, who Caller, draft thread.LoginLinkDraft) (thread.LoginLink, error) {
	return serve(ctx, s, who, toLogIn, "", func() (none thread.LoginLink, err error) {
		var under thread.Token
		switch id := cmp.Or(draft.TokenID, who.Token); {
		case who.Role != Operator && id != who.Token:
			err = forbidden("this token can make a link only for itself: leave token_id out")
		case id != "":
			if err = decide.CheckID("token_id", id); err == nil {
				under, err = s.tokens.Get(ctx, id)
			}
		}
		switch {
		case err != nil:
			return none, err
		case under.Role == thread.TokenUser:
			return none, invalid("a login is an approver's or a viewer's, and %s is a user's token", under.ID)
		case who.Login != "" && under.LoginID != who.Login:
			return none, forbidden("a browser can make a link only for a token that it has made, so that " +
				"nothing outlives its revocation. Any other needs the operator's token")
		}
		return s.logins.NewLink(ctx, who.Actor(), under)
	})
}

// Logins lists the browsers that are logged in. A token sees those that are under it.
func (s *Service) Logins(ctx context.Context, who Caller) ([]*thread.Login, error) {
	return serve(ctx, s, who, toLogIn, "", func() ([]*thread.Login, error) { return s.logins.List(ctx, who.Token) })
}

// RevokeLogin ends a login, with its streams, its push subscription and the tokens that it has made.
func (s *Service) RevokeLogin(ctx context.Context, who Caller, id thread.LoginID) error {
	return s.perform(ctx, who, toLogIn, "", func() error {
		defer s.tokens.Forget()
		return s.logins.Revoke(ctx, who.Actor(), id)
	})
}

// RevokeLogins ends every login that the caller sees, and every such link that is unused.
func (s *Service) RevokeLogins(ctx context.Context, who Caller) error {
	return s.RevokeLogin(ctx, who, "")
}

// published has the rights that tell a client what to offer.
var published = map[thread.Right]right{
	thread.RightRead: toRead, thread.RightApprove: toApprove, thread.RightAnswer: toAnswer,
	thread.RightPrompt: toPrompt, thread.RightFork: toFork, thread.RightCreate: toCreate,
	thread.RightKeepKeys: toKeepKeys, thread.RightChange: toChange, thread.RightAdminister: toAdminister,
}

// Identity tells a caller who it is, and what it may do.
func (s *Service) Identity(ctx context.Context, who Caller) (thread.Identity, error) {
	return serve(ctx, s, who, toList, "", func() (thread.Identity, error) {
		me := thread.Identity{Actor: who.Actor(), ThreadID: who.Thread, ExpiresAt: who.expires}
		for name, needed := range published {
			if who.may(needed) {
				me.Rights = append(me.Rights, name)
			}
		}
		slices.Sort(me.Rights)
		return me, nil
	})
}
