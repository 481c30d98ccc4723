package chat

import (
	"bytes"
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"github.com/holdfast-runtime/holdfast/internal/model"
)

// toolset is the tools of a request, encoded. It never changes once built.
type toolset struct {
	specs []model.ToolSpec
	// encoded is the request's tools member and a comma, or empty.
	encoded []byte
	// names maps a name on the wire to the tool's own.
	names map[string]string
}

func (m *Model) toolset(specs []model.ToolSpec) *toolset {
	if last := m.lastTools.Load(); last != nil && slices.EqualFunc(last.specs, specs, sameTool) {
		return last
	}
	tools := newToolset(specs)
	m.lastTools.Store(tools)
	return tools
}

func sameTool(a, b model.ToolSpec) bool {
	return a.Name == b.Name && a.Description == b.Description && bytes.Equal(a.Schema, b.Schema)
}

func newToolset(specs []model.ToolSpec) *toolset {
	tools := &toolset{specs: slices.Clone(specs), names: map[string]string{}}
	if len(specs) == 0 {
		return tools
	}
	// A service's cache matches by prefix, so the order must not vary.
	sorted := slices.SortedStableFunc(slices.Values(specs), func(a, b model.ToolSpec) int { return strings.Compare(a.Name, b.Name) })
	out := []byte(`"tools":[`)
	for _, spec := range sorted {
		name := wireName(spec.Name)
		if _, repeated := tools.names[name]; repeated {
			continue
		}
		tools.names[name] = spec.Name
		out = appendString(append(out, `{"type":"function","function":{"name":`...), name)
		out = appendString(append(out, `,"description":`...), spec.Description)
		out = append(append(append(out, `,"parameters":`...), objectSchema(spec.Schema)...), "}},"...)
	}
	tools.encoded = append(closeList(out), ',')
	return tools
}

// ownName undoes [wireName]. A name that is no tool's is passed on, cut to a
// sane length, so that the model can be told.
func (t *toolset) ownName(name string) string {
	if own, ok := t.names[name]; ok {
		return own
	}
	return strings.ToValidUTF8(name[:min(len(name), 2*maxNameBytes)], "")
}

// schemaNode is a JSON Schema with its members left encoded.
type schemaNode map[string]json.RawMessage

var combinators = []string{"allOf", "anyOf", "oneOf"}

// objectSchema returns a schema whose root is a plain object with properties,
// since several services refuse any other. The branches of a root allOf, anyOf
// or oneOf are merged into it.
func objectSchema(schema json.RawMessage) json.RawMessage {
	schema, _ = model.CleanInput(schema)
	root := member[schemaNode](schema)
	combined := slices.ContainsFunc(combinators, func(key string) bool { return root[key] != nil })
	if !combined && string(root["type"]) == `"object"` && bytes.HasPrefix(root["properties"], []byte("{")) {
		return schema // as written: the order of properties guides the model
	}
	properties := schemaNode{}
	required := member[[]string](root["required"])
	for _, key := range combinators {
		branches := member[[]schemaNode](root[key])
		delete(root, key)
		for i, branch := range branches {
			branches[i] = resolve(root, branch)
			mergeProperties(properties, member[schemaNode](branches[i]["properties"]))
		}
		required = append(required, requiredBy(branches, key == "allOf")...)
	}
	maps.Copy(properties, member[schemaNode](root["properties"]))
	root["type"], root["properties"] = json.RawMessage(`"object"`), encoded(properties)
	if slices.Sort(required); len(required) > 0 {
		root["required"] = encoded(slices.Compact(required))
	}
	return encoded(root)
}

// resolve follows a branch's reference into the root's definitions.
func resolve(root, branch schemaNode) schemaNode {
	for _, section := range []string{"$defs", "definitions"} {
		if name, ok := strings.CutPrefix(member[string](branch["$ref"]), "#/"+section+"/"); ok {
			return member[schemaNode](member[schemaNode](root[section])[name])
		}
	}
	return branch
}

func mergeProperties(into, from schemaNode) {
	for name, schema := range from {
		if earlier, ok := into[name]; ok && !bytes.Equal(earlier, schema) {
			choices := member[[]json.RawMessage](member[schemaNode](earlier)["anyOf"])
			if choices == nil {
				choices = []json.RawMessage{earlier}
			}
			schema = encoded(schemaNode{"anyOf": encoded(append(choices, schema))})
		}
		into[name] = schema
	}
}

// requiredBy returns what any branch requires if all of them apply, or else
// what every branch requires.
func requiredBy(branches []schemaNode, allApply bool) []string {
	var required []string
	for i, branch := range branches {
		names := member[[]string](branch["required"])
		if allApply || i == 0 {
			required = append(required, names...)
		} else {
			required = slices.DeleteFunc(required, func(name string) bool { return !slices.Contains(names, name) })
		}
	}
	return required
}

// member decodes as much of a loosely specified value as fits T.
func member[T any](raw json.RawMessage) T {
	var value T
	_ = json.Unmarshal(raw, &value)
	return value
}

// encoded is for values made only of strings, numbers and valid JSON, which
// always encode.
func encoded[T any](value T) json.RawMessage {
	raw, _ := json.Marshal(value)
	return raw
}
