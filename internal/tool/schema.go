package tool

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math/big"
	"slices"
	"strings"

	"github.com/google/jsonschema-go/jsonschema"

	"github.com/holdfast-runtime/holdfast/internal/base/lists"
	"github.com/holdfast-runtime/holdfast/internal/base/rawjson"
	"github.com/holdfast-runtime/holdfast/internal/base/text"
)

// EmptySchema is the input schema of a tool that gave none.
const EmptySchema = `{"type":"object","properties":{}}`

// NoSchema reports whether a tool gave no input schema.
func NoSchema(raw json.RawMessage) bool { return len(raw) == 0 || string(raw) == "null" }

// CheckSchema catches now what a model service would refuse on every later
// call. Patterns are not compiled, since services accept more than Go does.
func CheckSchema(raw json.RawMessage) error {
	if NoSchema(raw) {
		return nil
	}
	schema, err := ParseSchema(raw)
	if err != nil {
		return err
	}
	if types := typesOf(schema); len(types) > 0 && !slices.Contains(types, "object") {
		return fmt.Errorf(`its type is %.40q, and a tool's input must be an "object"`, types[0])
	}
	return CheckTypes(schema)
}

// ParseSchema names the keyword that is wrong in a malformed schema.
func ParseSchema(raw json.RawMessage) (*jsonschema.Schema, error) {
	if raw[0] != '{' {
		return nil, errors.New("it must be a JSON object")
	}
	var schema jsonschema.Schema
	err := json.Unmarshal(raw, &schema)
	if mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		// The path up to the keyword names Go types.
		keyword := mismatch.Field[strings.LastIndex(mismatch.Field, ".")+1:]
		return nil, fmt.Errorf("%.40s cannot be a JSON %.40s", cmp.Or(keyword, "a schema"), mismatch.Value)
	}
	return &schema, err
}

func typesOf(s *jsonschema.Schema) []string {
	if s.Type != "" {
		return []string{s.Type}
	}
	return s.Types
}

// CheckTypes refuses a type that JSON Schema does not have, at any depth.
func CheckTypes(s *jsonschema.Schema) error {
	if s == nil {
		return nil
	}
	for _, name := range typesOf(s) {
		if typePhrases[name] == "" {
			return fmt.Errorf("%.40q is not a JSON Schema type", name)
		}
	}
	for _, inner := range nested(s) {
		if err := CheckTypes(inner); err != nil {
			return err
		}
	}
	return nil
}

// nested lists the schemas right inside one. Some may be nil.
func nested(s *jsonschema.Schema) []*jsonschema.Schema {
	inner := slices.Concat([]*jsonschema.Schema{s.Items, s.AdditionalProperties, s.Not}, s.ItemsArray, s.PrefixItems,
		s.AllOf, s.AnyOf, s.OneOf)
	for _, named := range []map[string]*jsonschema.Schema{s.Properties, s.Defs, s.Definitions} {
		inner = slices.AppendSeq(inner, maps.Values(named))
	}
	return inner
}

// typeByStart has every type but the number, by its values' first byte.
var typeByStart = map[byte]string{
	'{': "object", '[': "array", '"': "string", 't': "boolean", 'f': "boolean", 'n': "null",
}

// typeOf names the type of a valid JSON value.
func typeOf(raw json.RawMessage) string { return cmp.Or(typeByStart[raw[0]], "number") }

// asType returns raw as one of the types, taking it out of its quotes if need be.
func asType(types []string, raw json.RawMessage) (json.RawMessage, bool) {
	switch kind := typeOf(raw); {
	case len(types) == 0 || slices.Contains(types, kind):
		return raw, true
	case kind == "number" && slices.Contains(types, "integer"):
		return asInteger(raw)
	case kind != "string":
		return nil, false
	}
	inner := text.ValidJSON(bytes.TrimSpace([]byte(rawjson.As[string](raw))))
	if bytes.EqualFold(inner, []byte("true")) || bytes.EqualFold(inner, []byte("false")) {
		inner = bytes.ToLower(inner)
	}
	if !json.Valid(inner) || typeOf(inner) == "string" || text.NestedPast(inner, maxArgumentDepth) {
		return nil, false
	}
	return asType(types, inner)
}

// isOneItem reports whether a value that was sent for a list cannot be several items.
func isOneItem(raw json.RawMessage) bool {
	return typeOf(raw) == "object" || typeOf(raw) == "string" && !bytes.ContainsAny(raw, ` ,;[{\`)
}

// asInteger spells 5.0 and 1e3 as every decoder takes them, and exactly.
func asInteger(number json.RawMessage) (json.RawMessage, bool) {
	// Writing out a huge number would be costly, and of no use to any tool.
	_, exponent, _ := strings.Cut(strings.ToLower(string(number)), "e")
	if !bytes.ContainsAny(number, ".eE") || len(number) > 100 || len(strings.TrimLeft(exponent, "+-0")) > 2 {
		return number, true
	}
	exact, ok := new(big.Rat).SetString(string(number))
	if !ok || !exact.IsInt() {
		return nil, false
	}
	return exact.Num().Append(nil, 10), true
}

var typePhrases = map[string]string{
	"object": "a JSON object", "array": "an array", "string": "a string", "number": "a number",
	"integer": "a whole number", "boolean": "true or false", "null": "null",
}

func nameTypes(types []string) string {
	return strings.Join(lists.Map(types, func(name string) string { return typePhrases[name] }), " or ")
}
