// Package route decides which model serves a turn, and makes its client. A
// route that cannot be used is refused: no other ever stands in for it.
package route

import (
	"cmp"
	"net"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/holdfast-runtime/holdfast/internal/config"
	"github.com/holdfast-runtime/holdfast/internal/model"
	"github.com/holdfast-runtime/holdfast/internal/model/chat"
	"github.com/holdfast-runtime/holdfast/internal/model/messages"
	"github.com/holdfast-runtime/holdfast/internal/model/responses"
	"github.com/holdfast-runtime/holdfast/internal/model/wire"
	"github.com/holdfast-runtime/holdfast/thread"
)

var wires = map[config.Kind]func(wire.Endpoint) (*wire.Model, error){
	config.KindChat:      chat.New,
	config.KindAnthropic: messages.New,
	config.KindResponses: responses.New,
}

// Table holds the routes of one config and environment. It never changes, and
// is safe for concurrent use.
type Table struct {
	cfg       config.Config
	endpoints map[identity]*endpoint
	// Just one of preferred and noDefault is set.
	preferred *endpoint
	noDefault error

	secrets, keyVariables []string
	transport             *http.Transport
}

// New reads the keys from the environment, once. It fails if the config names
// a default provider that cannot be used.
func New(cfg config.Config, getenv func(string) string) (*Table, error) {
	t := &Table{cfg: cfg, endpoints: map[identity]*endpoint{}, transport: newTransport(cfg)}
	for _, b := range builtins {
		e := builtinEndpoint(b, getenv)
		if b.name == cfg.Provider {
			e.settings.Model = cmp.Or(cfg.Model, b.model)
		}
		t.add(e)
	}
	for id, settings := range cfg.Providers {
		if id == cfg.Provider && cfg.Model != "" {
			settings.Model = cfg.Model
		}
		t.add(customEndpoint(id, settings, cfg.Position(settings.Line), getenv))
	}
	if cfg.Custom != nil {
		t.add(customEndpoint("", *cfg.Custom, cfg.Position(cfg.Custom.Line), getenv))
	}
	t.secrets, t.keyVariables = distinct(t.secrets), distinct(t.keyVariables)

	if cfg.Provider == "" {
		t.preferred, t.noDefault = t.firstWithKey()
		return t, nil
	}
	var err error
	if t.preferred, err = t.configuredDefault(); err != nil {
		return nil, refuse("%s: %v", cfg.Position(cfg.ProviderLine), err)
	}
	return t, nil
}

func (t *Table) add(e *endpoint) {
	if e.problem == nil {
		e.usual, e.problem = t.newClient(e, e.settings.Model)
	}
	t.endpoints[e.identity] = e
	t.secrets = append(t.secrets, e.key)
	t.keyVariables = append(t.keyVariables, e.settings.APIKeyEnv)
}

// Model returns the client for a route that [Table.Select] gave, perhaps in an
// earlier process. An entry that now has another URL is still the same route.
func (t *Table) Model(route thread.Route) (model.Model, error) {
	e, err := t.usable(identity{route.Provider, route.ProviderID})
	if err != nil {
		return nil, err
	}
	name, err := t.modelName(e, route.Model)
	if err != nil {
		return nil, err
	}
	if name == e.settings.Model {
		return e.usual, nil
	}
	client, err := t.newClient(e, name)
	if err != nil {
		return nil, err
	}
	return client, nil
}

// Limits returns a route's context window and its cap on output, in tokens.
// Each is zero if it is not known.
func (t *Table) Limits(route thread.Route) (window, output int) {
	e := t.endpoints[identity{route.Provider, route.ProviderID}]
	if e == nil {
		return 0, 0
	}
	return e.settings.ContextWindow, cmp.Or(e.settings.MaxOutputTokens, e.profile.maxOutputTokens)
}

func (t *Table) newClient(e *endpoint, name string) (*wire.Model, error) {
	quirks := e.profile.quirksFor(name)
	quirks.TextOnly = quirks.TextOnly || e.settings.TextOnly
	client, err := wires[cmp.Or(e.settings.Kind, config.KindChat)](wire.Endpoint{
		Name: e.provider + "/" + e.id, BaseURL: e.settings.BaseURL, Model: name,
		Key: e.key, KeyHint: e.keyHint(), Version: e.settings.AnthropicVersion,
		MaxOutputTokens: cmp.Or(e.settings.MaxOutputTokens, e.profile.maxOutputTokens),
		IdleTimeout:     cmp.Or(t.cfg.ModelIdleTimeout, config.Default().ModelIdleTimeout),
		Quirks:          quirks, Transport: t.transport,
	})
	if err != nil {
		return nil, refuse("%s: %v", e.label, err)
	}
	return client, nil
}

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
	texts = slices.DeleteFunc(texts, func(text string) bool { return strings.TrimSpace(text) == "" })
	slices.Sort(texts)
	return slices.Compact(texts)
}
