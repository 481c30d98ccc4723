package service

import (
	"context"
	"crypto/sha256"
	"fmt"
	"strings"
	"time"

	"github.com/holdfast-runtime/holdfast/internal/base/pause"
	"github.com/holdfast-runtime/holdfast/internal/base/text"
	"github.com/holdfast-runtime/holdfast/internal/store/logins"
	"github.com/holdfast-runtime/holdfast/thread"
)

const (
	// recheckInterval is how long a stream outlives a login that another node revoked.
	recheckInterval = 5 * time.Second
	maxUserAgent    = 300
)

// UseLogin returns the principal of a login's key and one of some cookies. If end is not nil,
// it is called once that login is revoked, or ctx has ended.
func (s *Service) UseLogin(ctx context.Context, key string, cookies []string, end func()) (Principal, error) {
	if strings.Contains(key, ".") && !strings.HasSuffix(key, s.tokenMark()) {
		return Principal{}, thread.Errorf(thread.CodeUnauthorized,
			"this browser's login was made under another token: run holdfast web for a new one")
	}
	var revoked <-chan struct{}
	check := func() (thread.LoginID, error) {
		revoked = *s.revoked.Load()
		return s.logins.Use(ctx, key, cookies)
	}
	id, err := check()
	if err != nil {
		return Principal{}, err
	}
	if end != nil {
		go func() {
			defer end()
			for pause.ForOr(ctx, recheckInterval, revoked) {
				if _, err := check(); thread.CodeOf(err) == thread.CodeUnauthorized {
					return
				}
			}
		}()
	}
	return Principal{Role: Operator, Browser: true, Login: id}, nil
}

// tokenMark ends a login's key, so that replacing a leaked token also shuts out the
// logins that were made with it. The stored hash covers it, so it cannot be changed.
func (s *Service) tokenMark() string {
	sum := sha256.Sum256([]byte("login " + s.cfg.Token))
	return fmt.Sprintf(".%x", sum[:4])
}

// LogIn trades a link's code for a login.
func (s *Service) LogIn(ctx context.Context, code, userAgent string) (thread.Login, logins.Credentials, error) {
	return s.logins.Redeem(ctx, code, text.Summary(text.Valid(userAgent), maxUserAgent), s.tokenMark())
}

// NewLoginLink makes a code with which one browser can log in.
func (s *Service) NewLoginLink(ctx context.Context, who Caller) (thread.LoginLink, error) {
	return serve(ctx, s, who, toInvite, "", func() (thread.LoginLink, error) {
		return s.logins.NewLink(ctx, who.Actor())
	})
}

// Logins lists the browsers that are logged in.
func (s *Service) Logins(ctx context.Context, who Caller) ([]*thread.Login, error) {
	return serve(ctx, s, who, toAdminister, "", func() ([]*thread.Login, error) { return s.logins.List(ctx) })
}

// RevokeLogin ends a login and its streams.
func (s *Service) RevokeLogin(ctx context.Context, who Caller, id thread.LoginID) error {
	return s.revoke(ctx, who, func() error { return s.logins.Revoke(ctx, who.Actor(), id) })
}

// RevokeLogins ends every login and unused link.
func (s *Service) RevokeLogins(ctx context.Context, who Caller) error {
	return s.revoke(ctx, who, func() error { return s.logins.RevokeAll(ctx, who.Actor()) })
}

func (s *Service) revoke(ctx context.Context, who Caller, revoke func() error) error {
	defer func() { close(*s.revoked.Swap(new(make(chan struct{})))) }()
	return s.perform(ctx, who, toAdminister, "", revoke)
}
