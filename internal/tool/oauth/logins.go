// Package oauth logs in to MCP servers, and keeps the logins fresh. The files are the only truth, so
// a daemon sees a login or a logout at its next request.
package oauth

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/oauth2"
	"golang.org/x/oauth2/clientcredentials"

	"github.com/holdfast-runtime/holdfast/internal/base/rawjson"
	"github.com/holdfast-runtime/holdfast/internal/base/text"
	"github.com/holdfast-runtime/holdfast/internal/config/datadir"
)

const (
	// requestTime bounds one request to an authorization server, and maxReplyBytes its answer.
	requestTime   = 30 * time.Second
	maxReplyBytes = 1 << 20
	// maxHidden bounds the secrets of one server that are redacted. The oldest have long expired.
	maxHidden = 16
)

// login is all that it takes to use and renew a token.
type login struct {
	URL string `json:"url"`
	// Resource is how the authorization server knows the MCP server.
	Resource     string           `json:"resource"`
	TokenURL     string           `json:"token_url"`
	AuthStyle    oauth2.AuthStyle `json:"auth_style"`
	ClientID     string           `json:"client_id"`
	ClientSecret string           `json:"client_secret,omitempty"`
	Token        oauth2.Token     `json:"token"`
}

// Logins are a data directory's. It is safe for concurrent use.
type Logins struct {
	files    datadir.Logins
	redactor text.Redactor

	mu sync.Mutex
	// hidden has what the redactor was given for each URL, oldest first.
	hidden map[string][]string
}

// Open returns a directory's logins, and keeps a redactor told of their secrets.
func Open(dir datadir.Dir, redactor text.Redactor) *Logins {
	l := &Logins{files: dir.Logins(), redactor: redactor, hidden: map[string][]string{}}
	for _, stored := range l.files.All() {
		l.read(stored)
	}
	return l
}

// read takes a file that is damaged for none, which a new login mends.
func (l *Logins) read(stored string) login {
	in := rawjson.As[login]([]byte(stored))
	secrets := []string{in.ClientSecret, in.Token.RefreshToken, in.Token.AccessToken}
	l.mu.Lock()
	defer l.mu.Unlock()
	known := l.hidden[in.URL]
	if stored != "" && !slices.Equal(known[max(len(known)-len(secrets), 0):], secrets) {
		known = slices.DeleteFunc(known, func(secret string) bool { return slices.Contains(secrets, secret) })
		excess := max(len(known)+len(secrets)-maxHidden, 0)
		l.redactor.Add(secrets...)
		l.redactor.Remove(known[:excess]...)
		l.hidden[in.URL] = append(known[excess:], secrets...)
	}
	return in
}

// State is how a server's login is.
type State string

// The states. A login whose token has run out is only expired if it cannot be renewed.
const (
	None    State = "none"
	Active  State = "active"
	Expired State = "expired"
)

// State looks at what is stored, and asks no server.
func (l *Logins) State(server string) (State, error) {
	stored, err := l.files.Get(server)
	switch token := l.read(stored).Token; {
	case stored == "":
		return None, err
	case token.Valid() || token.RefreshToken != "":
		return Active, nil
	}
	return Expired, nil
}

// Remove forgets a server's login.
func (l *Logins) Remove(ctx context.Context, server string) error {
	ctx, cancel := context.WithTimeout(ctx, 2*requestTime)
	defer cancel()
	return l.files.Update(ctx, server, func(string) (string, error) { return "", nil })
}

// Token returns a server's access token, or "" if it would take a login. It renews one that has run out, or
// that the server has just refused.
func (l *Logins) Token(ctx context.Context, server, refused string) (string, error) {
	stored, err := l.files.Get(server)
	in := l.read(stored)
	usable := func() bool { return in.Token.Valid() && in.Token.AccessToken != refused }
	if err == nil && !usable() && in.Token.RefreshToken != "" {
		// A refresh token may work only once, so a call that is canceled must still save its successor.
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 2*requestTime)
		defer cancel()
		err = l.files.Update(ctx, server, func(old string) (string, error) {
			if in = l.read(old); usable() || in.Token.RefreshToken == "" {
				return old, nil // Another came first.
			}
			err := in.renew(ctx)
			renewed := string(rawjson.Of(in))
			l.read(renewed)
			return renewed, err
		})
	}
	// A new token counts however short its life is.
	if err != nil || in.Token.AccessToken == refused {
		return "", err
	}
	return in.Token.AccessToken, nil
}

// renew drops the tokens if the authorization server will have no more of them.
func (in *login) renew(ctx context.Context) error {
	// Package oauth2's own refresh cannot name the resource, which MCP requires.
	request := clientcredentials.Config{
		ClientID: in.ClientID, ClientSecret: in.ClientSecret, TokenURL: in.TokenURL, AuthStyle: in.AuthStyle,
		EndpointParams: url.Values{
			"grant_type": {"refresh_token"}, "refresh_token": {in.Token.RefreshToken}, "resource": {in.Resource},
		},
	}
	token, err := request.Token(context.WithValue(ctx, oauth2.HTTPClient, newClient()))
	refusal, answered := errors.AsType[*oauth2.RetrieveError](err)
	switch {
	case err == nil:
		in.Token = *token
	case !answered:
		return fmt.Errorf("its login cannot be renewed now: %w", err)
	case strings.HasPrefix(refusal.ErrorCode, "invalid_") || refusal.Response.StatusCode == http.StatusUnauthorized:
		in.Token = oauth2.Token{}
	default:
		return fmt.Errorf("its login cannot be renewed now: the authorization server answered %d %.80s",
			refusal.Response.StatusCode, refusal.ErrorCode)
	}
	return nil
}

func newClient() *http.Client { return &http.Client{Timeout: requestTime, Transport: secure{}} }

// secure sends no code or token in the clear, and bounds the answers.
type secure struct{}

func (secure) RoundTrip(request *http.Request) (*http.Response, error) {
	if err := checkSecure(request.URL); err != nil {
		return nil, err
	}
	response, err := http.DefaultTransport.RoundTrip(request)
	if err == nil {
		response.Body = struct {
			io.Reader
			io.Closer
		}{io.LimitReader(response.Body, maxReplyBytes), response.Body}
	}
	return response, err
}
