package wire

import (
	"bytes"
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"github.com/holdfast-runtime/holdfast/internal/model"
)

// schemaNode is a JSON Schema with its members left encoded.
type schemaNode map[string]json.RawMessage

var combinators = []string{"allOf", "anyOf", "oneOf"}

// objectSchema returns a schema whose root is a plain object with properties,
// since several services refuse any other. The branches of a root allOf, anyOf
// or oneOf are merged into it.
func objectSchema(schema json.RawMessage) json.RawMessage {
	schema, _ = model.CleanInput(schema)
	root := Member[schemaNode](schema)
	combined := slices.ContainsFunc(combinators, func(key string) bool { return root[key] != nil })
	if !combined && string(root["type"]) == `"object"` && bytes.HasPrefix(root["properties"], []byte("{")) {
		return schema // as written: the order of properties guides the model
	}
	properties := schemaNode{}
	required := Member[[]string](root["required"])
	for _, key := range combinators {
		branches := Member[[]schemaNode](root[key])
		delete(root, key)
		for i, branch := range branches {
			branches[i] = resolve(root, branch)
			mergeProperties(properties, Member[schemaNode](branches[i]["properties"]))
		}
		required = append(required, requiredBy(branches, key == "allOf")...)
	}
	maps.Copy(properties, Member[schemaNode](root["properties"]))
	root["type"], root["properties"] = json.RawMessage(`"object"`), Encoded(properties)
	if slices.Sort(required); len(required) > 0 {
		root["required"] = Encoded(slices.Compact(required))
	}
	return Encoded(root)
}

// resolve follows a branch's reference into the root's definitions.
func resolve(root, branch schemaNode) schemaNode {
	for _, section := range []string{"$defs", "definitions"} {
		if name, ok := strings.CutPrefix(Member[string](branch["$ref"]), "#/"+section+"/"); ok {
			return Member[schemaNode](Member[schemaNode](root[section])[name])
		}
	}
	return branch
}

func mergeProperties(into, from schemaNode) {
	for name, schema := range from {
		if earlier, ok := into[name]; ok && !bytes.Equal(earlier, schema) {
			choices := Member[[]json.RawMessage](Member[schemaNode](earlier)["anyOf"])
			if choices == nil {
				choices = []json.RawMessage{earlier}
			}
			schema = Encoded(schemaNode{"anyOf": Encoded(append(choices, schema))})
		}
		into[name] = schema
	}
}

// requiredBy returns what any branch requires if all of them apply, or else
// what every branch requires.
func requiredBy(branches []schemaNode, allApply bool) []string {
	var required []string
	for i, branch := range branches {
		names := Member[[]string](branch["required"])
		if allApply || i == 0 {
			required = append(required, names...)
		} else {
			required = slices.DeleteFunc(required, func(name string) bool { return !slices.Contains(names, name) })
		}
	}
	return required
}
