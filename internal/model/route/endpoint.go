package route

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"sync/atomic"
	"unicode"
	"unicode/utf8"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/holdfast-runtime/holdfast/internal/base/lists"
	"github.com/holdfast-runtime/holdfast/internal/config"
	"github.com/holdfast-runtime/holdfast/internal/model"
	"github.com/holdfast-runtime/holdfast/internal/model/wire"
	"github.com/holdfast-runtime/holdfast/thread"
)

// identity is all that a thread stores of its provider: a built-in's name, or
// "custom" with the entry's id. The top-level custom route has no id.
type identity struct {
	provider, id string
}

var topLevel = identity{provider: config.CustomProvider}

func identityOf(r thread.Route) identity { return identity{r.Provider, r.ProviderID} }

// endpoint is a provider with its key resolved.
type endpoint struct {
	identity
	// label names the provider in messages.
	label    string
	settings config.Provider
	// profile is the built-in that serves this URL, or zero.
	profile     builtin
	billing     billing
	key         string
	fingerprint string
	// problem, if set, is why the endpoint cannot be used.
	problem error
	// models are its [[models]] entries, and prices its [[prices]] by each model's label.
	models []config.Model
	prices map[string][]config.ModelPrice

	listed atomic.Pointer[listing]
	// clients are shared by all threads, and remember what the service refuses.
	clients *lru.Cache[string, *wire.Model]
	// ownClients have owners' keys. They are apart, so that no number of owners pushes the others out.
	ownClients *lru.Cache[string, *wire.Model]
}

func builtinEndpoint(b builtin) *endpoint {
	return &endpoint{
		identity: identity{provider: b.name}, label: fmt.Sprintf("provider %q", b.name), profile: b, billing: b.billing,
		settings: config.Provider{Kind: b.kind, BaseURL: b.baseURL, Model: b.model, APIKeyEnv: b.keyVariable},
	}
}

func customEndpoint(id string, settings config.Provider, cfg config.Config) *endpoint {
	e := &endpoint{identity: identity{config.CustomProvider, id}, settings: settings}
	position := cfg.Position(settings.Line)
	e.profile, e.label = profileOf(settings.BaseURL), fmt.Sprintf("[providers.%s] (%s)", id, position)
	if id == "" {
		e.label = fmt.Sprintf("the top-level custom route (%s)", position)
	}
	switch {
	case settings.Price != nil:
		e.billing = userPriced
	case IsLoopback(settings.BaseURL):
		e.billing = local
	default:
		e.billing = cmp.Or(e.profile.billing, unclassified)
	}
	return e
}

func (e *endpoint) resolve(getenv func(string) string) {
	const maxClients, maxOwnClients = 64, 1024
	e.ownClients, _ = lru.New[string, *wire.Model](maxOwnClients)
	e.clients, _ = lru.New[string, *wire.Model](maxClients) // It fails only for no size.
	needsKey := e.settings.APIKeyEnv != "" && (e.provider == config.CustomProvider || e.profile.hosted())
	e.key, e.settings.Kind = e.settings.APIKey, cmp.Or(e.settings.Kind, config.KindChat)
	if e.settings.APIKeyEnv != "" {
		e.key = strings.TrimSpace(getenv(e.settings.APIKeyEnv))
	}
	e.fingerprint, e.prices = hash(address(e.settings.BaseURL)), map[string][]config.ModelPrice{}
	switch {
	case e.settings.InsecureSkipTLSVerify:
		e.problem = refuse("%s has TLS verification switched off, and holdfast sends nothing over such a connection; "+
			"remove insecure_skip_tls_verify and add the server's certificate authority to the system's trusted ones",
			e.label)
	case needsKey && e.key == "":
		e.problem = refuse("%s needs a key: set %s, then stop the daemon and start it again "+
			"(holdfast restart would keep its old environment)", e.label, e.settings.APIKeyEnv)
	case strings.ContainsFunc(e.key, unicode.IsControl):
		e.problem = refuse("the key of %s has a line break or control character in it; %s", e.label, e.keyHint())
	}
}

func (e *endpoint) keyHint() string {
	switch {
	case e.settings.APIKeyEnv != "":
		return "check " + e.settings.APIKeyEnv + " in the daemon's environment"
	case e.key != "":
		return "check api_key in " + e.label
	}
	return "no key is set for " + e.label
}

func (e *endpoint) route(model string) thread.Route {
	billing := e.billing
	if e.prices[model] != nil && billing.mode != thread.BillingMetered {
		billing = userPriced
	}
	return thread.Route{
		Provider: e.provider, ProviderID: e.id, Model: model,
		BillingSurface: billing.surface, BillingMode: billing.mode, EndpointFingerprint: e.fingerprint,
	}
}

// factsOf returns the limits and quirks of one model on the endpoint. A [[models]] entry
// wins over the provider's entry, and that over the catalogue.
func (e *endpoint) factsOf(name string) wire.Endpoint {
	f, protocol := e.profile.factsOf(name), wires[e.settings.Kind]
	// A cap that is always sent must fit the window, and be kept free in it.
	f.MaxOutputTokens = cmp.Or(f.MaxOutputTokens, protocol.DefaultMaxTokens)
	override(&f, e.settings.ContextWindow, e.settings.MaxOutputTokens, e.settings.ReasoningEfforts)
	f.Quirks.TextOnly = f.Quirks.TextOnly || e.settings.TextOnly
	if i := slices.IndexFunc(e.models, func(m config.Model) bool { return m.Model == name }); i >= 0 {
		entry := e.models[i]
		override(&f, entry.ContextWindow, entry.MaxOutputTokens, entry.ReasoningEfforts)
		f.Quirks.TextOnly = *cmp.Or(entry.TextOnly, &f.Quirks.TextOnly)
	}
	if protocol.Adapt != nil {
		protocol.Adapt(name, &f.Quirks)
	}
	return f
}

func override(f *wire.Endpoint, window, output int, levels []thread.Effort) {
	if window > 0 {
		f.Window, f.MaxOutputTokens = window, min(f.MaxOutputTokens, window/4)
	}
	f.MaxOutputTokens, f.ChosenCap = cmp.Or(output, f.MaxOutputTokens), f.ChosenCap || output > 0
	if levels != nil {
		f.Quirks.Efforts = levels
	}
}

// configuredPrice is the one that the config file gives a call, if any. Of the
// [[prices]] that apply, the latest wins, and then that of the highest tier.
func (e *endpoint) configuredPrice(r thread.Route, input int64) *config.Price {
	var best *config.ModelPrice
	for _, p := range e.prices[r.Model] {
		applies := !p.From.After(r.DispatchedAt) && (p.AboveInputTokens == 0 || input > int64(p.AboveInputTokens))
		if applies && (best == nil || cmp.Or(p.From.Compare(best.From), p.AboveInputTokens-best.AboveInputTokens) > 0) {
			best = &p
		}
	}
	if best == nil {
		return e.settings.Price
	}
	return &best.Price
}

// limits prefers those of a model's client, which may have asked its server.
func (e *endpoint) limits(name string) (window, output int) {
	if client, ok := e.clients.Peek(name); ok {
		return client.Limits()
	}
	f := e.factsOf(name)
	return f.Window, f.MaxOutputTokens
}

// address is a URL without what may be secret or may vary in spelling.
func address(baseURL string) string {
	parsed, err := url.Parse(baseURL)
	if err != nil || parsed.Host == "" {
		return baseURL
	}
	host := strings.ToLower(parsed.Host)
	if parsed.Scheme == "https" {
		host = strings.TrimSuffix(host, ":443")
	}
	return parsed.Scheme + "://" + host + strings.TrimRight(parsed.Path, "/")
}

func profileOf(baseURL string) builtin {
	// A local server answers under either name, and DeepSeek with or without /v1.
	root := func(u string) string {
		return strings.Replace(strings.TrimSuffix(address(u), "/v1"), "//127.0.0.1:", "//localhost:", 1)
	}
	return lists.Find(builtins, func(b builtin) bool { return root(b.baseURL) == root(baseURL) })
}

// IsLoopback reports whether a URL names this machine.
func IsLoopback(baseURL string) bool {
	parsed, err := url.Parse(baseURL)
	if err != nil {
		return false
	}
	addr, err := netip.ParseAddr(parsed.Hostname())
	return err == nil && addr.IsLoopback() || strings.EqualFold(parsed.Hostname(), "localhost")
}

func refuse(format string, args ...any) error {
	return thread.Errorf(thread.CodeNoRoute, format, args...)
}

const aliasPrefix = "redacted-"

// unsafeLabel matches URLs, paths and what looks like a key. A slash alone is no
// sign of a path: vendor/model is an ordinary name.
var unsafeLabel = model.Words(`\bbearer `,
	`(?-i)://|\\|^[/.]|^~/|/\.\.(/|$)|^[A-Za-z]:/|[=?]|:[^/]*@`,
	`^(localhost|[0-9.]{7,}|[\w-]+(\.[\w-]+)+):\d{2,5}(/|$)`,
	`(^|[^A-Za-z0-9])((sk|pk|rk)[-_]|(gsk|ghp|gho|hf|github_pat)_|xox.-|AIza|AKIA|eyJ)[\w-]{8}|[A-Za-z0-9]{32}`)

// lastFit is a name that has passed. A turn selects its route several times, and the match is most of that work.
var lastFit atomic.Value

// Label returns a provider's or a model's name if it is fit to store. For one
// that looks like a URL, a path or a secret, it returns a stable alias.
func Label(name string) string {
	if lastFit.Load() == name {
		return name
	}
	if len(name) <= maxModelBytes && oneLine(name) && !unsafeLabel().MatchString(name) {
		lastFit.Store(name)
		return name
	}
	return aliasPrefix + hash(name)[:12]
}

func oneLine(name string) bool {
	return utf8.ValidString(name) && !strings.ContainsFunc(name, unicode.IsControl)
}

// hash stands for a text that must not be stored.
func hash(text string) string {
	sum := sha256.Sum256([]byte(text))
	return hex.EncodeToString(sum[:])
}

// Scrub makes a route from elsewhere fit to store: whatever its fields held, they
// now hold no URL, credential or path. A route from [Table.Select] stays as it is.
func Scrub(r thread.Route) thread.Route {
	r.Provider, r.ProviderID = Label(r.Provider), Label(r.ProviderID)
	r.Model, r.BillingSurface = Label(r.Model), Label(r.BillingSurface)
	modes := []thread.BillingMode{"", thread.BillingMetered, thread.BillingSubscription, thread.BillingLocal}
	if !slices.Contains(modes, r.BillingMode) {
		r.BillingMode = thread.BillingUnknown
	}
	if sum, err := hex.DecodeString(r.EndpointFingerprint); err != nil || len(sum) != 0 && len(sum) != sha256.Size {
		r.EndpointFingerprint = hash(address(r.EndpointFingerprint))
	}
	return r
}
