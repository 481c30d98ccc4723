package rest

import (
	"net/url"
	"reflect"
	"slices"
	"strings"

	"github.com/holdfast-runtime/holdfast/thread"
)

// maxPairs bounds the conditions of one query.
const maxPairs = 16

// takesPairs reports whether the parameter comes as any number of NAME.KEY=VALUE.
func (p parameter) takesPairs() bool { return p.Type == reflect.TypeFor[thread.Match]() }

// takePairs moves those from a query into the arguments.
func (r *route) takePairs(query url.Values, arguments []reflect.Value) error {
	for _, p := range r.parameters {
		if !p.takesPairs() {
			continue
		}
		pairs, err := pairsOf(query, p.name)
		if err != nil {
			return err
		}
		arguments[p.argument].FieldByIndex(p.Index).Set(reflect.ValueOf(thread.Matching(pairs)))
	}
	return nil
}

// pairsOf also takes NAME[KEY]=VALUE, which is what clients made from the OpenAPI document send.
func pairsOf(query url.Values, name string) (pairs map[string]string, _ error) {
	if query.Has(name) {
		return nil, invalid("the parameter %s needs a key: write %[1]s.KEY=VALUE", name)
	}
	for given, values := range query {
		key, found := strings.CutPrefix(given, name+".")
		if rest, opened := strings.CutPrefix(given, name+"["); opened {
			key, found = strings.CutSuffix(rest, "]")
		}
		if !found {
			continue
		}
		if other, twice := pairs[key]; twice && other != values[0] || len(slices.Compact(values)) > 1 {
			return nil, invalid("the parameter %.80q is given more than once, and takes one value", given)
		}
		if pairs == nil {
			pairs = map[string]string{}
		}
		if pairs[key] = values[0]; len(pairs) > maxPairs {
			return nil, invalid("a query takes at most %d keys of %s", maxPairs, name)
		}
		delete(query, given)
	}
	return pairs, nil
}
