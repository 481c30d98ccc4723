package tool

import (
	"strings"
	"testing"

	"github.com/holdfast-runtime/holdfast/thread"
)

func TestCheckArgumentsHoldsToWhatItCanJudge(t *testing.T) {
	for _, c := range []struct{ member, value, fault string }{
		{`{"type":"number","maximum":100}`, `101`, "maximum"},
		{`{"type":"string","pattern":"^ord_"}`, `"x"`, "pattern"},
		{`{"enum":[1,2]}`, `3`, "enum"},
		{`{"type":"string","pattern":"^(?!x)","maxLength":2}`, `"x"`, ""},
		{`{"type":"string","pattern":"^(?!x)","maxLength":2}`, `"long"`, "maxLength"},
		{`{"type":"number","multipleOf":0.01}`, `19.99`, ""},
		{`{"type":"string","nullable":true,"minLength":2}`, `null`, ""},
		{`{"type":"string","nullable":true,"minLength":2}`, `"a"`, "minLength"},
		{`{"type":"string","format":"nobody-knows"}`, `"a"`, ""},
		{`{"$ref":"https://example.invalid/other.json"}`, `1`, ""},
		{`{"$ref":"#/$defs/missing"}`, `1`, ""},
		{`{"$ref":"#/properties/a"}`, `1`, ""},
	} {
		for _, dialect := range []string{"", `"$schema":"http://json-schema.org/draft-04/schema#",`,
			`"$schema":"https://json-schema.org/draft/2019-09/schema",`} {
			client := thread.ClientTool{InputSchema: []byte(`{` + dialect + `"properties":{"a":` + c.member + `}}`)}
			err := CheckArguments(client, []byte(`{"a":`+c.value+`}`))
			if (err == nil) != (c.fault == "") || err != nil && !strings.Contains(err.Error(), c.fault) {
				t.Errorf("%s for %s: %v", c.value, client.InputSchema, err)
			}
		}
	}
}

func FuzzCheckArguments(f *testing.F) {
	f.Add(`{"properties":{"a":{"type":"string","nullable":true,"pattern":"(?=a)"}}}`, `{"a":null}`)
	f.Add(`{"$defs":{"a":{"$ref":"#"}},"allOf":[{"$ref":"#/$defs/a"},null],"items":[{"multipleOf":0}]}`, `{}`)
	f.Fuzz(func(t *testing.T, schema, input string) {
		if CheckSchema([]byte(schema)) == nil {
			err := CheckArguments(thread.ClientTool{InputSchema: []byte(schema)}, []byte(input))
			if err != nil && !strings.HasPrefix(err.Error(), "this call did not run") {
				t.Error(err)
			}
		}
	})
}
