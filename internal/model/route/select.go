package route

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/holdfast-runtime/holdfast/internal/base/lists"
	"github.com/holdfast-runtime/holdfast/internal/config"
	"github.com/holdfast-runtime/holdfast/thread"
)

const maxModelBytes = 256

// Selection is what a thread or a turn says about its model.
type Selection struct {
	// Provider is a built-in's name, "custom", or a custom entry's id. Empty
	// means the default route.
	Provider string
	// ProviderID is a custom entry's id.
	ProviderID string
	// Model is empty or "auto" for the provider's default.
	Model string
}

// Select returns the route for a selection, without its DispatchedAt. It does
// no I/O.
func (t *Table) Select(s Selection) (thread.Route, error) {
	e, err := t.selected(s)
	if err != nil {
		return thread.Route{}, err
	}
	name, err := t.modelName(e, s.Model)
	if err != nil {
		return thread.Route{}, err
	}
	return e.route(name), nil
}

// HasDefault reports whether a selection that names no provider has a route.
func (t *Table) HasDefault() bool { return t.noDefault == nil }

func (t *Table) selected(s Selection) (*endpoint, error) {
	switch {
	case s.Provider == "" && s.ProviderID == "":
		return t.preferred, t.noDefault
	case s.ProviderID != "" && strings.TrimSpace(s.ProviderID) == "":
		return nil, refuse("model_provider_id is blank; name a [providers.NAME] entry, or leave it out")
	case s.Provider == "" || s.Provider == config.CustomProvider:
		return t.usable(identity{config.CustomProvider, s.ProviderID})
	case s.ProviderID != "" && s.ProviderID != s.Provider:
		return nil, refuse(`model_provider %s does not go with model_provider_id %s; for a custom entry, `+
			`model_provider is "custom"`, t.quote(s.Provider), t.quote(s.ProviderID))
	case t.isEntry(s.Provider) && !t.isBuiltin(s.Provider):
		return t.usable(identity{config.CustomProvider, s.Provider})
	}
	return t.usable(identity{provider: s.Provider})
}

func (t *Table) isEntry(id string) bool {
	return id != "" && t.endpoints[identity{config.CustomProvider, id}] != nil
}

func (t *Table) isBuiltin(name string) bool {
	return name != config.CustomProvider && t.endpoints[identity{provider: name}] != nil
}

// usable returns exactly the endpoint that is named, or says why not.
func (t *Table) usable(want identity) (*endpoint, error) {
	e := t.endpoints[want]
	switch {
	case e == nil:
		return nil, t.missing(want)
	case t.isBuiltin(want.provider) && t.isEntry(want.provider):
		entry := t.endpoints[identity{config.CustomProvider, want.provider}]
		return nil, refuse(`%s shadows the built-in %s; rename the entry to use the built-in, or choose the `+
			`entry with model_provider "custom" and model_provider_id %q`, entry.label, e.label, entry.id)
	case e.problem != nil:
		return nil, e.problem
	}
	return e, nil
}

// Names lists the providers.
func (t *Table) Names() []string {
	return lists.Map(t.ordered, func(e *endpoint) string { return cmp.Or(e.id, e.provider) })
}

func (t *Table) missing(want identity) error {
	file := t.cfg.Position(0)
	switch {
	case want.provider != config.CustomProvider:
		names := t.Names()
		hint := "use one of " + strings.Join(names, ", ") + ", or add a [providers.NAME] entry to " + file
		if near := config.Nearest(want.provider, names); near != "" {
			hint = fmt.Sprintf("did you mean %q?", near)
		}
		return refuse("there is no provider %s; %s", t.quote(want.provider), hint)
	case want.id != "":
		return refuse("the custom provider %s has no [providers.NAME] entry in %s; "+
			"add the entry, or choose another provider", t.quote(want.id), file)
	case t.isEntry(config.CustomProvider):
		return refuse(`provider "custom" with no id needs a top-level base_url in %s; `+
			`[providers.custom] is another route, chosen with model_provider_id "custom"`, file)
	}
	return refuse(`provider "custom" with no id needs a top-level base_url in %s; add one, or name a `+
		`[providers.NAME] entry`, file)
}

// modelName returns the name under which a model is stored.
func (t *Table) modelName(e *endpoint, name string) (string, error) {
	if automatic(name) {
		var err error
		if name, err = t.defaultModel(e); err != nil {
			return "", err
		}
	}
	switch name = strings.TrimSpace(name); {
	case len(name) > maxModelBytes || !oneLine(name):
		return "", refuse("a model's name is one line of at most %d bytes", maxModelBytes)
	case t.redactor.Redact(name) != name:
		return "", refuse("the model's name holds an API key; give the name of a model instead")
	}
	return Label(name), nil
}

// quote makes a caller's words fit for a message.
func (t *Table) quote(words string) string {
	return fmt.Sprintf("%.80q", t.redactor.Redact(words))
}

func (t *Table) entryIDs() []string { return slices.Sorted(maps.Keys(t.cfg.Providers)) }

const minimalConfig = `provider = "local"

[providers.local]
base_url = "http://127.0.0.1:1234/v1"
model = "the-name-of-your-model"`

// configured says what a provider's name means in the config. An entry wins over
// a built-in of the same name: the file that defines it also chose it, and a new
// thread records it as custom.
func (t *Table) configured(name string) identity {
	if t.isEntry(name) && (name != config.CustomProvider || t.cfg.Custom == nil) {
		return identity{config.CustomProvider, name}
	}
	return identity{provider: name}
}

// firstWithKey returns the first hosted built-in whose key is set.
func (t *Table) firstWithKey() (*endpoint, error) {
	var variables []string
	for _, b := range builtins {
		switch e := t.endpoints[identity{provider: b.name}]; {
		case !b.hosted():
		case e.key != "":
			return t.usable(e.identity)
		case !slices.Contains(variables, b.keyVariable):
			variables = append(variables, b.keyVariable)
		}
	}
	const restart = "; then stop the daemon and start it again"
	advice := "describe a local server in " + t.cfg.Position(0) + restart + ":\n\n" + minimalConfig
	if ids := t.entryIDs(); len(ids) > 0 {
		advice = fmt.Sprintf("put provider = %q at the top of %s", ids[0], t.cfg.Position(0)) + restart
	}
	return nil, refuse("no model is configured. Set one of %s in the daemon's environment, or %s",
		strings.Join(variables, ", "), advice)
}

// Instead is the selection of a route in place of another, whose provider it has unless it names one.
func Instead(own thread.Route, other thread.Fallback) Selection {
	if other.ModelProvider == "" && other.ModelProviderID == "" {
		return Selection{own.Provider, own.ProviderID, other.Model}
	}
	return Selection{other.ModelProvider, other.ModelProviderID, other.Model}
}
