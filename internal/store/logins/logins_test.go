package logins_test

import (
	"testing"

	"github.com/holdfast-runtime/holdfast/internal/store"
	"github.com/holdfast-runtime/holdfast/internal/store/logins"
	"github.com/holdfast-runtime/holdfast/internal/store/tokens"
	"github.com/holdfast-runtime/holdfast/internal/testkit/must"
	"github.com/holdfast-runtime/holdfast/thread"
)

func TestALoginIsReadOnceUntilItsCredentialsEnd(t *testing.T) {
	ctx := t.Context()
	s := must.Get(store.Open(ctx, store.Options{Dir: t.TempDir()}))
	defer s.Close()
	all, node := logins.New(s), tokens.New(s)
	redeem := func(had thread.Login) (thread.Login, logins.Credentials, error) {
		link := must.Get(all.NewLink(ctx, thread.Actor{}, thread.Token{}))
		return all.Redeem(ctx, logins.Visit{Code: link.Code, Had: had})
	}
	for name, end := range map[string]func(thread.Login) error{
		"revoked": func(l thread.Login) error { return all.Revoke(ctx, thread.Actor{}, l.ID) },
		"renewed": func(l thread.Login) error { _, _, err := redeem(l); return err },
	} {
		login, given, err := redeem(thread.Login{})
		must.Hold(err == nil, "a link can be redeemed")
		reads := 0
		check := func() error {
			return node.CheckLogin(ctx, given.Key, func() (thread.Login, error) {
				reads++
				return all.Use(ctx, given.Key, []string{given.Cookie})
			})
		}
		for range 10 {
			if err := check(); err != nil || reads != 1 {
				t.Fatalf("a live login gave %v after %d reads", err, reads)
			}
		}
		signal := node.Revoked()
		must.Hold(end(login) == nil, "a login can be ended")
		node.Forget()
		select {
		case <-signal:
		default:
			t.Errorf("a %s login gave no signal", name)
		}
		if err := check(); thread.CodeOf(err) != thread.CodeUnauthorized {
			t.Errorf("a %s login gave %v", name, err)
		}
	}
}
