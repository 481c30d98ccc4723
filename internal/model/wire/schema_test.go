package wire

import (
	"encoding/json"
	"testing"
)

func TestRootCombinatorsAreMergedIntoOneObject(t *testing.T) {
	const plain = `{"type":"object","properties":{"z":{},"a":{"oneOf":[]}}}`
	for schema, want := range map[string]string{
		plain: plain,
		"":    `{"properties":{},"type":"object"}`,
		`{"oneOf":[{"properties":{"k":{"const":1},"a":{}},"required":["k","a"]},{"properties":{"k":{"const":2}},"required":["k"]}]}`: `` +
			`{"properties":{"a":{},"k":{"anyOf":[{"const":1},{"const":2}]}},"required":["k"],"type":"object"}`,
		`{"allOf":[{"$ref":"#/$defs/x"},{"required":["b"]}],"$defs":{"x":{"properties":{"a":{}},"required":["a"]}}}`: `` +
			`{"$defs":{"x":{"properties":{"a":{}},"required":["a"]}},"properties":{"a":{}},"required":["a","b"],"type":"object"}`,
	} {
		if got := objectSchema(json.RawMessage(schema)); string(got) != want {
			t.Errorf("%s\n got %s\nwant %s", schema, got, want)
		}
	}
}
