package mcp

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/http"
	"net/url"
	"sync/atomic"
	"time"

	"github.com/holdfast-runtime/holdfast/internal/base/pause"
	"github.com/holdfast-runtime/holdfast/internal/tool/oauth"
)

const (
	connectTimeout = 10 * time.Second
	// maxResumes bounds the attempts to read on in a reply's stream. None of
	// them sends the call again.
	maxResumes = 2
	// A server that is too busy is asked again up to maxRetries times, after waits that
	// double from firstWait unless it names one. It may not name more than maxWait.
	maxRetries = 4
	firstWait  = 500 * time.Millisecond
	maxWait    = time.Minute
)

// webTransport adds to each request what the SDK leaves to its caller: the
// headers, the login, a bound on the reply, and an end.
type webTransport struct {
	endpoint *url.URL
	server   Server
	logins   *oauth.Logins
	base     *http.Transport
	// version is that of the protocol, once it is agreed.
	version atomic.Pointer[string]
	life    context.Context
	end     context.CancelFunc
}

func newWebTransport(server Server, logins *oauth.Logins) (*webTransport, error) {
	endpoint, err := url.Parse(server.URL)
	if err != nil || endpoint.Host == "" {
		return nil, errors.New("its URL is not valid")
	}
	t := &webTransport{endpoint: endpoint, server: server, logins: logins, base: &http.Transport{
		Proxy: http.ProxyFromEnvironment, DialContext: (&net.Dialer{Timeout: connectTimeout}).DialContext,
		TLSHandshakeTimeout: connectTimeout, ForceAttemptHTTP2: true,
		// A call on a connection that the server has just closed could not be
		// told from one that it took and died of.
		DisableKeepAlives: true,
	}}
	t.life, t.end = context.WithCancel(context.Background())
	return t, nil
}

// fate is what HTTP has shown of a request.
type fate struct {
	// lost says that it reached no server, or one that has forgotten the session.
	lost bool
	// declined, if set, is why the server would not take it.
	declined error
}

type fateKey struct{}

// watchDelivery returns where to find the fate of the call that is made under the context.
func (l *link) watchDelivery(ctx context.Context) (context.Context, *atomic.Pointer[fate]) {
	last := new(atomic.Pointer[fate])
	last.Store(&fate{lost: l.web != nil}) // The SDK sends nothing on a link that has failed.
	return context.WithValue(ctx, fateKey{}, last), last
}

func noteFate(req *http.Request, f *fate) {
	if last, ok := req.Context().Value(fateKey{}).(*atomic.Pointer[fate]); ok && req.Method == http.MethodPost {
		last.Store(f)
	}
}

// RoundTrip implements [http.RoundTripper].
func (t *webTransport) RoundTrip(req *http.Request) (*http.Response, error) {
	if req.URL.Scheme != t.endpoint.Scheme || req.URL.Host != t.endpoint.Host {
		return nil, errors.New("it redirects to another site, which is not followed")
	}
	ctx, cancel := context.WithCancel(req.Context())
	unlink := context.AfterFunc(t.life, cancel)
	context.AfterFunc(ctx, func() { unlink() })
	req = req.Clone(ctx)
	maps.Copy(req.Header, t.server.Header)
	if version := t.version.Load(); version != nil {
		req.Header.Set("Mcp-Protocol-Version", *version)
	}
	resp, err := t.authorized(req)
	if err == nil {
		resp.Body = http.MaxBytesReader(nil, resp.Body, maxMessageBytes)
	}
	return resp, err
}

// insist sends a request again for as long as the server says that it is too busy to take it.
func (t *webTransport) insist(req *http.Request) (*http.Response, error) {
	ctx := req.Context()
	for attempt := 0; ; attempt++ {
		resp, err := t.base.RoundTrip(req)
		if req.Method != http.MethodPost {
			return resp, err
		}
		noteFate(req, fateOf(req, resp, err))
		if err != nil || !busy(resp) {
			return resp, err
		}
		wait := cmp.Or(pause.RetryAfter(resp.Header), firstWait<<attempt)
		deadline, bounded := ctx.Deadline()
		if attempt == maxRetries || wait > maxWait || bounded && wait > time.Until(deadline) {
			return resp, nil
		}
		resp.Body.Close()
		if !pause.For(ctx, wait) {
			return nil, ctx.Err()
		}
		req = req.Clone(ctx)
		if req.Body, err = req.GetBody(); err != nil {
			return nil, err
		}
	}
}

// busy reports a refusal that passes. A bare 503 is none: proxies also send it for a
// server that broke off in mid-call.
func busy(resp *http.Response) bool {
	switch resp.StatusCode {
	case http.StatusRequestTimeout, http.StatusTooEarly, http.StatusTooManyRequests:
		return true
	}
	return resp.StatusCode == http.StatusServiceUnavailable && resp.Header.Get("Retry-After") != ""
}

func fateOf(req *http.Request, resp *http.Response, err error) *fate {
	if err != nil {
		failed, ok := errors.AsType[*net.OpError](err)
		return &fate{lost: ok && failed.Op == "dial"}
	}
	switch status := resp.StatusCode; {
	// The protocol has 404 for a forgotten session, and the reference server 400.
	case req.Header.Get("Mcp-Session-Id") != "" && (status == http.StatusNotFound || status == http.StatusBadRequest):
		return &fate{lost: true}
	case busy(resp) && resp.Header.Get("Retry-After") != "":
		wait := pause.RetryAfter(resp.Header).Round(time.Second)
		return &fate{declined: fmt.Errorf("it answered %s, and asks for a wait of %s", resp.Status, wait)}
	case status >= http.StatusBadRequest && status <= http.StatusUnavailableForLegalReasons:
		return &fate{declined: fmt.Errorf("it answered %s", resp.Status)}
	}
	return &fate{}
}
