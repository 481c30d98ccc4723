package oauth

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/modelcontextprotocol/go-sdk/auth"
	"github.com/modelcontextprotocol/go-sdk/oauthex"
	"golang.org/x/oauth2"

	"github.com/holdfast-runtime/holdfast/internal/base/hosts"
	"github.com/holdfast-runtime/holdfast/internal/base/rawjson"
	"github.com/holdfast-runtime/holdfast/internal/config"
)

// loginTime is how long a person has in the browser.
const loginTime = 10 * time.Minute

type answer = auth.AuthorizationResult

// Flow is one login by a person.
type Flow struct {
	// URL is the MCP server's.
	URL string
	config.OAuth
	ClientSecret string
	// Visit sends the person to a page.
	Visit func(page string)
	// Pasted takes the addresses at which a browser on another machine has ended up, and Stray is told of each
	// that does not belong to this login.
	Pasted <-chan string
	Stray  func()
}

// LogIn finds the authorization server, registers with it if need be, waits for the person, and stores the login.
func (l *Logins) LogIn(ctx context.Context, flow Flow) error {
	ctx, cancel := context.WithTimeoutCause(ctx, loginTime,
		fmt.Errorf("nobody logged in within %.0f minutes", loginTime.Minutes()))
	defer cancel()
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", fmt.Sprint("127.0.0.1:", flow.CallbackPort))
	if err != nil {
		return fmt.Errorf("wait for the browser: %w", err)
	}
	defer listener.Close()
	in := login{URL: flow.URL}
	handler, err := auth.NewAuthorizationCodeHandler(flow.configure(listener, &in))
	if err != nil {
		return err
	}
	challenge, err := knock(ctx, flow.URL) //nolint:bodyclose // knock has closed it.
	if err != nil {
		return err
	}
	status := challenge.StatusCode
	challenge.StatusCode = http.StatusUnauthorized // Some servers ask only at their first tool call.
	switch err := handler.Authorize(ctx, challenge.Request, challenge); {
	case err == nil:
		return l.files.Update(ctx, flow.URL, func(string) (string, error) { return string(rawjson.Of(in)), nil })
	case in.Resource != "":
		return err
	case status != http.StatusUnauthorized:
		return fmt.Errorf("it answered %d %s, and offers no login that works: %w", status, http.StatusText(status), err)
	case flow.ClientID == "" && strings.Contains(err.Error(), "regist"):
		return fmt.Errorf("%w. If it admits only clients that it knows, give its entry an oauth client_id", err)
	default:
		return err
	}
}

// configure has the SDK fill in a login as it goes.
func (f Flow) configure(listener net.Listener, in *login) *auth.AuthorizationCodeHandlerConfig {
	cfg := &auth.AuthorizationCodeHandlerConfig{
		Client: newClient(), RequestRefreshToken: true, AcceptUnadvertisedIss: true,
		RedirectURL: fmt.Sprintf("http://%s/callback", listener.Addr()),
		AuthorizationCodeFetcher: func(ctx context.Context, page *auth.AuthorizationArgs) (*answer, error) {
			return f.await(ctx, listener, page.URL, in)
		},
		NewTokenSource: func(_ context.Context, c *oauth2.Config, token *oauth2.Token) (oauth2.TokenSource, error) {
			in.ClientID, in.ClientSecret, in.Token = c.ClientID, c.ClientSecret, *token
			in.TokenURL, in.AuthStyle = c.Endpoint.TokenURL, c.Endpoint.AuthStyle
			return oauth2.StaticTokenSource(token), nil
		},
	}
	if f.CallbackPort != 0 { // This is the form that such clients are registered with.
		cfg.RedirectURL = fmt.Sprintf("http://localhost:%d/callback", f.CallbackPort)
	}
	if len(f.Scopes) > 0 {
		cfg.ScopeFilter = func([]string) []string { return f.Scopes }
	}
	if f.ClientID == "" {
		cfg.DynamicClientRegistrationConfig = &auth.DynamicClientRegistrationConfig{
			Metadata: &oauthex.ClientRegistrationMetadata{
				ClientName: "holdfast", RedirectURIs: []string{cfg.RedirectURL}, TokenEndpointAuthMethod: "none",
				GrantTypes: []string{"authorization_code", "refresh_token"}, ResponseTypes: []string{"code"},
			},
		}
	} else if cfg.PreregisteredClient = (&oauthex.ClientCredentials{ClientID: f.ClientID}); f.ClientSecret != "" {
		cfg.PreregisteredClient.ClientSecretAuth = &oauthex.ClientSecretAuth{ClientSecret: f.ClientSecret}
	}
	return cfg
}

// knock makes a request with no token, whose answer says where to log in.
func knock(ctx context.Context, server string) (*http.Response, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, server,
		strings.NewReader(`{"jsonrpc":"2.0","id":1,"method":"ping"}`))
	if err != nil {
		return nil, errors.New("its URL is not valid")
	}
	request.Header.Set("Content-Type", "application/json")
	request.Header.Set("Accept", "application/json, text/event-stream")
	response, err := newClient().Do(request)
	if err != nil {
		return nil, cmp.Or(errors.Unwrap(err), err) // Without the URL, which may hold a key.
	}
	response.Body.Close()
	response.Body, response.Request = http.NoBody, request
	return response, nil
}

func checkSecure(u *url.URL) error {
	if host, _ := hosts.Parse(u.Hostname()); u.Scheme == "https" || u.Scheme == "http" && host.Loopback() {
		return nil
	}
	return fmt.Errorf("a login needs HTTPS, which %.20s://%.200s does not use", u.Scheme, u.Host)
}

// await sends the person to a page, and returns the answer that their browser brings back or that they paste.
func (f Flow) await(ctx context.Context, listener net.Listener, page string, in *login) (*answer, error) {
	asked, err := url.Parse(page)
	if err == nil {
		err = checkSecure(asked)
	}
	if err != nil {
		return nil, err
	}
	in.Resource = asked.Query().Get("resource")
	state, answers := asked.Query().Get("state"), make(chan url.Values, 1)
	server := &http.Server{Handler: callback(state, answers), ReadHeaderTimeout: requestTime}
	go func() { _ = server.Serve(listener) }() // It ends with the listener.
	defer server.Close()
	f.Visit(page)
	for {
		var query url.Values
		select {
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		case query = <-answers:
		case pasted := <-f.Pasted:
			if address, err := url.Parse(strings.TrimSpace(pasted)); err == nil {
				query = address.Query()
			}
		}
		switch {
		case query.Get("state") != state:
			f.Stray()
		case query.Has("error"):
			return nil, fmt.Errorf("the authorization server refused: %.300s",
				strings.TrimSpace(query.Get("error")+" "+query.Get("error_description")))
		default:
			return &answer{Code: query.Get("code"), State: state, Iss: query.Get("iss")}, nil
		}
	}
}

// callback passes over a request that is not the answer, since any page can send the browser here.
func callback(state string, answers chan<- url.Values) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Query().Get("state") != state {
			http.Error(w, "This is not the login that holdfast is waiting for.", http.StatusBadRequest)
			return
		}
		const done = "You can close this page, and go back to your terminal.\n"
		w.Header().Set("Content-Length", fmt.Sprint(len(done)))
		_, _ = io.WriteString(w, done) // The answer counts although the browser has gone.
		_ = http.NewResponseController(w).Flush()
		select {
		case answers <- r.URL.Query():
		default:
		}
	}
}
