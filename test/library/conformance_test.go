package library_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/google/jsonschema-go/jsonschema"

	"github.com/holdfast-runtime/holdfast/internal/base/sse"
	"github.com/holdfast-runtime/holdfast/internal/testkit/harness"
)

type content struct {
	Content map[string]struct{ Schema *jsonschema.Schema }
}

type parameter struct{ Name, In string }

type operation struct {
	OperationID string
	Parameters  []parameter
	RequestBody content
	Responses   map[string]content
}

type document struct {
	Paths      map[string]map[string]operation
	Components struct{ Schemas map[string]*jsonschema.Schema }
}

// fetchDocument moves the schemas to where a JSON Schema validator looks for them.
func fetchDocument(t *testing.T, c *harness.Client) (doc document) {
	harness.Check(t, json.Unmarshal([]byte(strings.ReplaceAll(c.Get("/openapi.json").Body, "#/components/schemas/",
		"#/$defs/")), &doc))
	return doc
}

// conformance is a transport that holds every body, both ways, to the document.
type conformance struct {
	t      *testing.T
	next   http.RoundTripper
	routes *http.ServeMux
	doc    document
	// bodies checks an object whose one key is that of a schema in doc.
	bodies *jsonschema.Resolved
	// answered holds the id of each operation that has succeeded.
	answered sync.Map
}

func newConformance(t *testing.T, api *harness.Client) *conformance {
	c := &conformance{t: t, next: api.HTTP.Transport, routes: http.NewServeMux(), doc: fetchDocument(t, api)}
	closed := func() *jsonschema.Schema { return &jsonschema.Schema{Not: &jsonschema.Schema{}} }
	root := &jsonschema.Schema{Defs: c.doc.Components.Schemas, Properties: map[string]*jsonschema.Schema{},
		AdditionalProperties: closed()}
	for _, schema := range root.Defs {
		if schema.Properties != nil {
			schema.AdditionalProperties = closed() // So that no field goes undocumented.
		}
	}
	for name := range root.Defs {
		root.Properties[name] = &jsonschema.Schema{Ref: "#/$defs/" + name}
	}
	for path, operations := range c.doc.Paths {
		for method, op := range operations {
			route := strings.ToUpper(method) + " " + path
			c.routes.Handle(route, http.NotFoundHandler())
			op.Responses["request"] = op.RequestBody
			for part, body := range op.Responses {
				if schema := body.Content["application/json"].Schema; schema != nil {
					root.Properties[route+" "+part] = schema
				}
			}
		}
	}
	c.bodies = must(root.Resolve(nil))(t)
	return c
}

func (c *conformance) check(key string, body []byte) {
	var value any
	if err := json.Unmarshal(body, &value); err != nil {
		c.t.Errorf("%s: %v", key, err)
	} else if err := c.bodies.Validate(map[string]any{key: value}); err != nil {
		c.t.Errorf("%s does not fit the document: %v\n%.2000s", key, err, body)
	}
}

func (c *conformance) RoundTrip(req *http.Request) (*http.Response, error) {
	_, route := c.routes.Handler(req)
	method, path, _ := strings.Cut(route, " ")
	op := c.doc.Paths[path][strings.ToLower(method)]
	for name := range req.URL.Query() {
		if !slices.Contains(op.Parameters, parameter{name, "query"}) {
			c.t.Errorf("%s has no parameter %s in the document", route, name)
		}
	}
	if path != "/v1/uploads" && req.ContentLength > int64(len("{}")) && req.ContentLength < 1<<20 {
		c.check(route+" request", must(io.ReadAll(must(req.GetBody())(c.t)))(c.t))
	}
	resp, err := c.next.RoundTrip(req)
	if err != nil {
		return nil, err
	}
	part := "default"
	if resp.StatusCode < http.StatusBadRequest {
		part = strconv.Itoa(resp.StatusCode)
		c.answered.Store(op.OperationID, true)
	}
	kind, _, _ := strings.Cut(resp.Header.Get("Content-Type"), ";")
	described, known := op.Responses[part]
	if _, ofKind := described.Content[kind]; !known || !ofKind && kind != "" {
		c.t.Errorf("%s answered %d with %q, which is not in the document", route, resp.StatusCode, kind)
	}
	if kind == "text/event-stream" && strings.HasSuffix(path, "/events") {
		resp.Body = &checkedStream{ReadCloser: resp.Body, c: c}
	}
	if kind != "application/json" {
		return resp, nil
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	c.check(route+" "+part, body)
	checked := *resp
	checked.Body = io.NopCloser(bytes.NewReader(body))
	return &checked, err
}

// unused lists the operations that have never succeeded.
func (c *conformance) unused() (ids []string) {
	for _, operations := range c.doc.Paths {
		for _, op := range operations {
			if _, used := c.answered.Load(op.OperationID); !used {
				ids = append(ids, op.OperationID)
			}
		}
	}
	return slices.Sorted(slices.Values(ids))
}

// checkedStream checks the events that were read, when it is closed.
type checkedStream struct {
	io.ReadCloser
	c    *conformance
	read bytes.Buffer
}

func (s *checkedStream) Read(p []byte) (int, error) {
	return io.TeeReader(s.ReadCloser, &s.read).Read(p)
}

func (s *checkedStream) Close() error {
	for frames := sse.NewReader(&s.read); ; {
		frame, err := frames.Next()
		if err != nil || frame.Unterminated {
			return s.ReadCloser.Close()
		}
		s.c.check(s.c.doc.events()[frame.Name], frame.Data)
	}
}

// events returns the name of each event's schema.
func (d document) events() map[string]string {
	members := map[string]string{}
	for _, member := range d.Components.Schemas["Event"].OneOf {
		name := strings.TrimPrefix(member.Ref, "#/$defs/")
		members[fmt.Sprint(d.Components.Schemas[name].Properties["event"].Enum...)] = name
	}
	return members
}
