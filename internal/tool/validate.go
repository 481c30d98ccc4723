package tool

import (
	"encoding/json"
	"fmt"
	"math"
	"net/url"
	"regexp"
	"strings"

	"github.com/google/jsonschema-go/jsonschema"

	"github.com/holdfast-runtime/holdfast/internal/base/rawjson"
	"github.com/holdfast-runtime/holdfast/internal/base/text"
	"github.com/holdfast-runtime/holdfast/thread"
)

// ClientSchema is the schema that the model is given for a client tool.
func ClientSchema(t thread.ClientTool) json.RawMessage {
	if NoSchema(t.InputSchema) {
		return json.RawMessage(EmptySchema)
	}
	return t.InputSchema
}

// CheckArguments holds an input that [Normalize] has read to the rest of a client tool's schema, such as its
// bounds and patterns. What cannot be judged is left to the client.
//
// So is all of an owner's own schema, since one can be written that takes for ever to check.
func CheckArguments(t thread.ClientTool, input json.RawMessage) error {
	const maxFaultChars = 1000
	schema, err := ParseSchema(ClientSchema(t))
	if err != nil || t.FromOwner {
		return nil //nolint:nilerr // A schema that cannot be read is no fault of the call.
	}
	if schema.Schema != "" && !strings.Contains(schema.Schema, "/20") {
		schema.Schema = "http://json-schema.org/draft-07/schema#"
	} else {
		schema.Schema = ""
	}
	relax(schema)
	resolved, err := schema.Resolve(&jsonschema.ResolveOptions{
		Loader: func(*url.URL) (*jsonschema.Schema, error) { return new(jsonschema.Schema), nil },
	})
	if err != nil {
		return nil //nolint:nilerr // Nor is one that cannot be resolved.
	}
	if err = resolved.Validate(rawjson.As[any](input)); err == nil || strings.Contains(err.Error(), "reference cycle") {
		return nil
	}
	return fmt.Errorf("this call did not run: %s", text.Summary(plainFault(err), maxFaultChars))
}

var fraction = text.Lazy(`: -?\d+/\d+ is`)

// plainFault rewords the validator, which writes 19.99 as a fraction of two long numbers.
func plainFault(err error) string {
	fault := strings.ReplaceAll(strings.TrimPrefix(err.Error(), "validating root: "), "validating ", "")
	return fraction().ReplaceAllString(fault, ": the value is")
}

// relax takes out of a schema what the validator would read otherwise than its author meant.
func relax(s *jsonschema.Schema) {
	if s == nil {
		return
	}
	if _, err := regexp.Compile(s.Pattern); err != nil { // JavaScript's may look ahead.
		s.Pattern = ""
	}
	if s.MultipleOf != nil && *s.MultipleOf != math.Trunc(*s.MultipleOf) { // In binary, 19.99 is no multiple of 0.01.
		s.MultipleOf = nil
	}
	for _, inner := range nested(s) {
		relax(inner)
	}
	if s.Extra["nullable"] == true && s.Defs == nil && s.Definitions == nil { // As OpenAPI 3.0 writes it.
		*s = jsonschema.Schema{If: &jsonschema.Schema{Type: "null"}, Else: new(*s)}
	}
}
