package mcp

import (
	"errors"
	"fmt"
	"net/http"
	"strings"
)

// errLogin is the cause of a failure that a login would mend.
var errLogin = errors.New("it needs a login")

// authorized sends a request with the user's login, if there is one. A server that answers 401 has not acted,
// so the request goes once more with a renewed token.
func (t *webTransport) authorized(req *http.Request) (*http.Response, error) {
	if t.logins == nil || req.Header.Get("Authorization") != "" {
		return t.insist(req)
	}
	decline := func(cause error) (*http.Response, error) {
		noteFate(req, &fate{declined: cause})
		return nil, cause
	}
	advice := fmt.Errorf("%w: run `holdfast mcp login %s`", errLogin, t.server.Name)
	var refused string
	for attempt := range 2 {
		token, err := t.logins.Token(req.Context(), t.server.URL, refused)
		if err != nil {
			return decline(err)
		} else if token == "" && attempt > 0 {
			break
		}
		if req = req.Clone(req.Context()); token != "" {
			req.Header.Set("Authorization", "Bearer "+token)
		}
		if req.GetBody != nil {
			req.Body, _ = req.GetBody() // It is in memory.
		}
		resp, err := t.insist(req)
		narrow := err == nil && resp.StatusCode == http.StatusForbidden &&
			strings.Contains(resp.Header.Get("WWW-Authenticate"), "insufficient_scope")
		if err != nil || resp.StatusCode != http.StatusUnauthorized && !narrow {
			return resp, err
		}
		if resp.Body.Close(); narrow {
			return decline(fmt.Errorf("%w with more oauth scopes in its entry, since it answered %.300s", advice,
				resp.Header.Get("WWW-Authenticate")))
		}
		refused = token
	}
	return decline(advice)
}
