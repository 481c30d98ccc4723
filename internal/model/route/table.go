// Package route decides which model serves a turn, and makes its client. A
// route that cannot be used is refused: no other ever stands in for it.
package route

import (
	"cmp"
	"context"
	"net"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/holdfast-runtime/holdfast/internal/base/lists"
	"github.com/holdfast-runtime/holdfast/internal/base/text"
	"github.com/holdfast-runtime/holdfast/internal/config"
	"github.com/holdfast-runtime/holdfast/internal/model"
	"github.com/holdfast-runtime/holdfast/internal/model/price"
	"github.com/holdfast-runtime/holdfast/internal/model/wire"
	"github.com/holdfast-runtime/holdfast/thread"
)

// Table holds the routes of one config and environment. A reload makes a new
// one. It is safe for concurrent use.
type Table struct {
	cfg       config.Config
	endpoints map[identity]*endpoint
	// ordered has the config's endpoints first, and no built-in whose name an entry has taken.
	ordered []*endpoint
	// Just one of preferred and noDefault is set.
	preferred *endpoint
	noDefault error

	secrets, keyVariables []string
	redactor              text.Redactor
	transport             *http.Transport
}

// New reads the keys from the environment, once. It fails if the config names
// a default provider that cannot be used.
func New(cfg config.Config, getenv func(string) string) (*Table, error) {
	t := &Table{cfg: cfg, endpoints: map[identity]*endpoint{}, transport: newTransport(cfg)}
	for _, id := range t.entryIDs() {
		t.add(customEndpoint(id, cfg.Providers[id], cfg), getenv)
	}
	if cfg.Custom != nil {
		t.add(customEndpoint("", *cfg.Custom, cfg), getenv)
	}
	for _, b := range builtins {
		t.add(builtinEndpoint(b), getenv)
	}
	t.secrets, t.keyVariables = distinct(t.secrets), distinct(t.keyVariables)
	t.redactor = text.NewRedactor(t.secrets...)
	if err := t.checkEntries(); err != nil {
		return nil, err
	}
	if cfg.Provider == "" {
		t.preferred, t.noDefault = t.firstWithKey()
	} else if t.preferred, t.noDefault = t.usable(t.configured(cfg.Provider)); t.noDefault != nil {
		return nil, refuse("%s: %v", cfg.Position(cfg.ProviderLine), t.noDefault)
	}
	return t, nil
}

func (t *Table) add(e *endpoint, getenv func(string) string) {
	e.resolve(getenv)
	if cmp.Or(e.id, e.provider) == t.cfg.Provider && e.identity != topLevel {
		e.settings.Model = cmp.Or(t.cfg.Model, e.settings.Model)
	}
	if e.provider == config.CustomProvider || !t.isEntry(e.provider) {
		t.ordered = append(t.ordered, e)
	}
	t.endpoints[e.identity] = e
	t.secrets, t.keyVariables = append(t.secrets, e.key), append(t.keyVariables, e.settings.APIKeyEnv)
}

// checkEntries ties each [[models]] entry to its provider, and refuses entries
// that could never take effect.
func (t *Table) checkEntries() error {
	for id, entry := range t.cfg.Providers {
		if Label(id) != id {
			return refuse("%s: the entry's name looks like a key, and would be stored; rename it",
				t.cfg.Position(entry.Line))
		}
	}
	for _, entry := range t.cfg.Models {
		e, err := t.named(entry.Provider, entry.Line)
		if err != nil {
			return err
		}
		e.models = append(e.models, entry)
	}
	for _, entry := range t.cfg.Prices {
		e, err := t.named(entry.Provider, entry.Line)
		if err != nil {
			return err
		}
		e.prices[Label(entry.Model)] = append(e.prices[Label(entry.Model)], entry)
	}
	return nil
}

// named returns the provider that a line of the config names, usable or not.
func (t *Table) named(name string, line int) (*endpoint, error) {
	if e := t.endpoints[t.configured(name)]; e != nil {
		return e, nil
	}
	return nil, refuse("%s: %v", t.cfg.Position(line), t.missing(t.configured(name)))
}

// Check says why a route that [Table.Select] gave can no longer be used, if it cannot.
func (t *Table) Check(route thread.Route) error {
	_, err := t.usable(identityOf(route))
	return err
}

// Serves reports whether a route is usable, and still at the address that it records.
func (t *Table) Serves(route thread.Route) bool {
	e, err := t.usable(identityOf(route))
	return err == nil && e.fingerprint == route.EndpointFingerprint
}

// Model returns the client for a route that [Table.Select] gave, perhaps in an
// earlier process. An entry that now has another URL is still the same route.
func (t *Table) Model(route thread.Route) (model.Model, error) { return t.ModelWith(route, "") }

// ModelWith is [Table.Model] with an owner's key, unless that is empty, in place of the provider's.
func (t *Table) ModelWith(route thread.Route, ownKey string) (model.Model, error) {
	e, err := t.usable(identityOf(route))
	if err != nil {
		return nil, err
	}
	label, err := t.modelName(e, route.Model)
	if err != nil {
		return nil, err
	}
	if _, known := e.unalias(label); !known {
		t.list(context.Background(), e) // Some servers name a model by the path of its file.
	}
	name, known := e.unalias(label)
	if !known {
		return nil, refuse("the model's name looks like a path, a URL or a key, so it is stored only as %s, "+
			"and %s lists no such model; name it in a [[models]] entry in %s, or choose another",
			label, e.label, t.cfg.Position(0))
	}
	client, err := t.client(e, name, ownKey)
	if err != nil {
		return nil, err
	}
	return client, nil
}

// Current follows an entry whose URL or billing has changed since a turn began.
func (t *Table) Current(r thread.Route) thread.Route {
	if current, err := t.Select(Selection{r.Provider, r.ProviderID, r.Model}); err == nil && r.Provider != "" {
		return current
	}
	return r
}

// Cost prices a call on a metered route, in billionths of a dollar. It never guesses: a model
// has a price from the config file, from its provider's published list, or none.
func (t *Table) Cost(r thread.Route, usage thread.Usage) (cost int64, priced bool) {
	e := t.endpoints[identityOf(r)]
	if e == nil || r.BillingMode != thread.BillingMetered {
		return 0, false
	}
	if given := e.configuredPrice(r, usage.InputTokens); given != nil {
		return price.Cost(*given, usage)
	}
	// The same provider may sell the same model elsewhere on other terms.
	if r.BillingSurface != e.profile.billing.surface {
		return 0, false
	}
	return price.ListCost(e.profile.name, r.Model, r.DispatchedAt, usage)
}

// Window is a route's context window in tokens, or zero if it is not known.
func (t *Table) Window(route thread.Route) int64 {
	window, _ := t.Limits(route)
	return int64(window)
}

// Limits returns a route's context window and its cap on output, in tokens.
// Each is zero if it is not known.
func (t *Table) Limits(route thread.Route) (window, output int) {
	e := t.endpoints[identityOf(route)]
	if e == nil {
		return 0, 0
	}
	name, _ := e.unalias(route.Model)
	return e.limits(name)
}

func (t *Table) client(e *endpoint, name, ownKey string) (*wire.Model, error) {
	clients, account := e.clients, ""
	if ownKey != "" {
		// What a service has signed for one account, it may refuse from another.
		clients, account = e.ownClients, "\x00"+hash(ownKey)
	}
	if client, ok := clients.Get(name + account); ok {
		return client, nil
	}
	f := e.factsOf(name)
	f.Name, f.BaseURL, f.Model, f.Transport = e.provider+"/"+e.id+account, e.settings.BaseURL, name, t.transport
	f.Key, f.KeyHint, f.Version = e.key, e.keyHint(), e.settings.AnthropicVersion
	if ownKey != "" {
		f.Key, f.KeyHint = ownKey, "check the owner's own key for this provider"
	}
	// Ollama would cut a prompt to its own window, whatever the config says.
	f.AskWindow = f.Window == 0 && e.profile.model == "" || e.profile.name == "ollama"
	f.IdleTimeout = cmp.Or(t.cfg.ModelIdleTimeout, config.Default().ModelIdleTimeout)
	f.CallTimeout = cmp.Or(t.cfg.ModelCallTimeout, config.Default().ModelCallTimeout)
	client, err := wire.New(wires[e.settings.Kind], f)
	if err != nil {
		return nil, refuse("%s: %v", e.label, err)
	}
	earlier, _, _ := clients.PeekOrAdd(name+account, client)
	return cmp.Or(earlier, client), nil
}

// Kind is the wire of a route that [Table.Select] has just given.
func (t *Table) Kind(route thread.Route) config.Kind {
	return t.endpoints[identityOf(route)].settings.Kind
}

// Config returns the config that the table was made from.
func (t *Table) Config() config.Config { return t.cfg }

// Secrets returns the value of every key that the table knows, used or not.
func (t *Table) Secrets() []string { return slices.Clone(t.secrets) }

// KeyVariables names every variable that may hold a key, set or not.
func (t *Table) KeyVariables() []string { return slices.Clone(t.keyVariables) }

// Close drops the idle connections.
func (t *Table) Close() { t.transport.CloseIdleConnections() }

// newTransport keeps a connection for every turn that may run. It sets no
// deadline on responses: the wire times out on silence instead.
func newTransport(cfg config.Config) *http.Transport {
	const connectTimeout = 30 * time.Second
	idle := cmp.Or(cfg.MaxRunningTurns, config.Default().MaxRunningTurns)
	return &http.Transport{
		Proxy:               http.ProxyFromEnvironment,
		DialContext:         (&net.Dialer{Timeout: connectTimeout}).DialContext,
		TLSHandshakeTimeout: connectTimeout,
		ForceAttemptHTTP2:   true,
		// Without pings, every retry would reuse a dead HTTP/2 connection.
		HTTP2: &http.HTTP2Config{SendPingTimeout: connectTimeout},
		// A proxy that compresses a stream also buffers it.
		DisableCompression:  true,
		MaxIdleConns:        idle,
		MaxIdleConnsPerHost: idle,
		IdleConnTimeout:     90 * time.Second,
	}
}

// distinct sorts texts and drops the repeated and the blank ones.
func distinct(texts []string) []string {
	return lists.Filter(lists.Union(texts), func(text string) bool { return strings.TrimSpace(text) != "" })
}
