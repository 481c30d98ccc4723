package owners_test

import (
	"net/http"
	"testing"

	"github.com/holdfast-runtime/holdfast/internal/testkit/harness"
	"github.com/holdfast-runtime/holdfast/thread"
)

func TestAViewersLinkCannotRevokeTheTokensOfTheBrowserThatOpensIt(t *testing.T) {
	each(t, func(t *testing.T, r *rig) {
		operator := r.LogIn()
		made := harness.As[thread.MintedToken](r.Post("/v1/tokens", `{"owner":"acme"}`, operator.Headers()...),
			http.StatusCreated)
		code := r.as(`{"role":"viewer","owner":"other"}`).NewCode()
		r.Redeem(code, operator.Headers()...).Refused(http.StatusConflict, "another browser")
		equal(t, r.With(made.Secret).Get("/v1/threads").Status, http.StatusOK)

		// With nothing to lose, the login is replaced.
		r.Do(http.MethodDelete, "/v1/tokens/"+string(made.ID), "")
		equal(t, r.LogInBy(code, operator.Headers()...).Login.Token.Role, thread.TokenViewer)
		equal(t, operator.Status(r.Client), http.StatusUnauthorized)
	})
}
