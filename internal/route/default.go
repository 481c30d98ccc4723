package route

import (
	"fmt"
	"slices"
	"strings"

	"github.com/holdfast-runtime/holdfast/internal/config"
)

const minimalConfig = `provider = "local"

[providers.local]
base_url = "http://127.0.0.1:1234/v1"
model = "the-name-of-your-model"`

// configuredDefault lets an entry win over a built-in of the same name: the
// file that defines it also chose it, and a new thread records it as custom.
func (t *Table) configuredDefault() (*endpoint, error) {
	name := t.cfg.Provider
	topLevel := name == config.CustomProvider && t.cfg.Custom != nil
	if t.isEntry(name) && !topLevel {
		return t.usable(identity{config.CustomProvider, name})
	}
	return t.usable(identity{provider: name})
}

// firstWithKey returns the first hosted built-in whose key is set.
func (t *Table) firstWithKey() (*endpoint, error) {
	var usable, unusable []string
	for _, b := range builtins {
		switch e := t.endpoints[identity{provider: b.name}]; {
		case !b.hosted():
		case !e.speaksChat():
			if e.key != "" {
				unusable = append(unusable, b.keyVariable)
			}
		case e.key != "":
			return t.usable(e.identity)
		case !slices.Contains(usable, b.keyVariable):
			usable = append(usable, b.keyVariable)
		}
	}
	return nil, t.noModel(usable, unusable)
}

func (t *Table) noModel(usable, unusable []string) error {
	var text strings.Builder
	text.WriteString("no model is configured. ")
	if len(unusable) > 0 {
		fmt.Fprintf(&text, "This version cannot use %s: that provider's wire is not supported yet. ", strings.Join(unusable, " or "))
	}
	fmt.Fprintf(&text, "Set one of %s in the daemon's environment, or ", strings.Join(usable, ", "))
	if ids := t.entryIDs(); len(ids) > 0 {
		fmt.Fprintf(&text, "put provider = %q at the top of %s; then restart the daemon", ids[0], t.cfg.Position(0))
	} else {
		fmt.Fprintf(&text, "describe a local server in %s, and then restart the daemon:\n\n%s", t.cfg.Position(0), minimalConfig)
	}
	return refuse("%s", text.String())
}
