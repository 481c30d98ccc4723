package rest

import (
	"context"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/holdfast-runtime/holdfast/internal/service"
	"github.com/holdfast-runtime/holdfast/thread"
)

// authenticate lets in a token, or a browser's login. If end is not nil, it is called once that stops working.
func (s *server) authenticate(r *http.Request, end func()) (service.Principal, error) {
	proof := proofOf(r)
	who, err := s.Service.Authenticate(r.Context(), proof)
	if err == nil && end != nil && (who.Role != service.Operator || who.Login != "") {
		s.Service.Outlast(r.Context(), proof, end)
	}
	return who, err
}

func proofOf(r *http.Request) (proof service.Proof) {
	if key := r.Header.Get(loginHeader); key != "" {
		return service.Proof{LoginKey: key, Cookies: loginCookies(r)}
	}
	if scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " "); strings.EqualFold(scheme, "Bearer") {
		proof.Token = strings.TrimSpace(token)
	}
	return proof
}

// guarded keeps web pages away. A foreign Host on a loopback bind is how DNS
// rebinding looks, and a foreign Origin is another site's script.
func (s *server) guarded(next http.Handler) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("X-Content-Type-Options", "nosniff")
		w.Header().Set("Cache-Control", "no-store")
		origin, given := r.Header.Get("Origin"), r.URL.EscapedPath()
		foreign := origin != "" && origin != "http://"+r.Host && origin != "https://"+r.Host
		switch clean := path.Clean(given); {
		case !s.hostAllowed(r.Host):
			s.fail(w, r, thread.Errorf(thread.CodeForbidden, "the host %.200q is not in allowed_hosts", r.Host))
		case foreign && !s.grant(w.Header(), origin):
			s.fail(w, r, thread.Errorf(thread.CodeForbidden, "the origin %.200q is not in cors_origins", origin))
		case foreign && r.Method == http.MethodOptions:
			w.WriteHeader(http.StatusNoContent)
		case given != clean && given != clean+"/":
			// The mux would redirect it, and with such an id taken out it names another route.
			s.fail(w, r, invalid(`the path %.200q has an id that is empty, "." or ".."`, given))
		default:
			next.ServeHTTP(w, r)
		}
	}
}

// grant lets an origin read the answer, if the config lists it.
func (s *server) grant(h http.Header, origin string) bool {
	if !slices.Contains(s.CORSOrigins, origin) {
		return false
	}
	h.Set("Vary", "Origin")
	h.Set("Access-Control-Allow-Origin", origin)
	h.Set("Access-Control-Allow-Methods", "GET, POST, PATCH, DELETE")
	h.Set("Access-Control-Allow-Headers",
		"Authorization, Content-Type, Idempotency-Key, Last-Event-ID, traceparent, tracestate")
	h.Set("Access-Control-Expose-Headers", "Link, Retry-After, Content-Disposition")
	return true
}

func (s *server) hostAllowed(hostPort string) bool {
	if !s.Address.Addr().IsLoopback() {
		return true
	}
	host := (&url.URL{Host: hostPort}).Hostname()
	if address, _ := netip.ParseAddr(host); address.IsLoopback() || strings.EqualFold(host, "localhost") {
		return true
	}
	return slices.ContainsFunc(s.AllowedHosts, func(allowed string) bool {
		return strings.EqualFold(allowed, host) || strings.EqualFold(allowed, hostPort)
	})
}

// A browser sends a host's cookies to all its ports, and so to any server that an
// agent starts there. A login therefore has a second half: a key that the console
// keeps in its origin's storage and sends in a header. No other site can make a
// browser send that header, which also rules out forged requests.
const (
	loginHeader  = "Holdfast-Login"
	cookiePrefix = "holdfast_"
	// cookieLifetime is the most that browsers allow. The store ends a login sooner.
	cookieLifetime = 400 * 24 * time.Hour
)

func (s *server) newLoginLink(ctx context.Context, who service.Caller, draft thread.LoginLinkDraft,
) (thread.LoginLink, error) {
	link, err := s.Service.NewLoginLink(ctx, who, draft)
	if who.Role == service.Operator {
		link.Address = outwardAddress(s.Address)
	}
	return link, err
}

// outwardAddress is empty if no other machine can reach the daemon. Of several
// addresses it takes the first of IPv4, which a home network's phones share.
func outwardAddress(bound netip.AddrPort) string {
	if bound.Addr().IsGlobalUnicast() {
		return bound.String()
	}
	if !bound.Addr().IsUnspecified() {
		return ""
	}
	own, _ := net.InterfaceAddrs() // Without them the user can still name a URL.
	for _, address := range own {
		if prefix, err := netip.ParsePrefix(address.String()); err == nil && prefix.Addr().Is4() &&
			prefix.Addr().IsGlobalUnicast() {
			return netip.AddrPortFrom(prefix.Addr(), bound.Port()).String()
		}
	}
	return ""
}

type loginCode struct {
	// Code is the one-time code of a login link.
	Code string `json:"code"`
}

type loginGrant struct {
	// Login is the new login.
	Login thread.Login `json:"login"`
	Key   string       `json:"key" doc:"To send as Holdfast-Login, along with the cookie."`
}

func (s *server) logIn(ctx context.Context, x *exchange, link loginCode) (loginGrant, error) {
	login, given, err := s.Service.LogIn(ctx, link.Code, x.request.UserAgent(), proofOf(x.request))
	if err == nil {
		http.SetCookie(x, loginCookie(x.request, given.Cookie))
	}
	return loginGrant{login, given.Key}, err
}

// loginCookie is named for the port that the browser sees, so daemons on one host
// keep a cookie each. With no Path it covers /v1, under whatever prefix.
func loginCookie(req *http.Request, value string) *http.Cookie {
	origin, err := url.Parse(req.Header.Get("Origin"))
	if err != nil || origin.Host == "" {
		origin = &url.URL{Host: req.Host}
	}
	return &http.Cookie{
		Name: cookiePrefix + origin.Port(), Value: value, MaxAge: int(cookieLifetime.Seconds()),
		HttpOnly: true, SameSite: http.SameSiteStrictMode, Secure: req.TLS != nil || origin.Scheme == "https",
	}
}

func loginCookies(req *http.Request) (values []string) {
	for _, cookie := range req.Cookies() {
		if strings.HasPrefix(cookie.Name, cookiePrefix) {
			values = append(values, cookie.Value)
		}
	}
	return values
}
