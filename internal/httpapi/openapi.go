package httpapi

import (
	"context"
	"encoding/json"
	"maps"
	"net/http"
	"reflect"
	"slices"

	"github.com/danielgtaylor/huma/v2"
	"github.com/danielgtaylor/huma/v2/adapters/humago"

	"github.com/holdfast-runtime/holdfast/thread"
)

// Huma only describes the routes. To serve them with our errors it would need
// process-wide hooks, which a program that embeds holdfast may be using itself.

func registrar[In, Out any](api huma.API, op huma.Operation) {
	huma.Register(api, op, func(context.Context, *In) (*Out, error) { return new(Out), nil })
}

func streamRegistrar[In any](api huma.API, op huma.Operation) {
	op.Responses["200"] = &huma.Response{
		Description: "Server-sent events. Each frame's id is the cursor to resume from, and its data is an event as JSON.",
		Content:     map[string]*huma.MediaType{"text/event-stream": {Schema: &huma.Schema{Type: huma.TypeString}}},
	}
	registrar[In, struct{}](api, op)
}

func (s *server) openAPI() ([]byte, error) {
	registry := huma.NewMapRegistry("#/components/schemas/", huma.DefaultSchemaNamer)
	document := &huma.OpenAPI{
		OpenAPI: "3.1.0",
		Info:    &huma.Info{Title: "holdfast", Version: s.Version, Description: "Durable threads for AI agents."},
		Components: &huma.Components{
			Schemas:         registry,
			SecuritySchemes: map[string]*huma.SecurityScheme{"token": {Type: "http", Scheme: "bearer"}},
		},
	}
	api := humago.New(http.NewServeMux(), huma.Config{OpenAPI: document, Formats: huma.DefaultFormats, DefaultFormat: "application/json"})
	failure := &huma.Response{Description: "An error", Content: map[string]*huma.MediaType{
		"application/json": {Schema: registry.Schema(reflect.TypeFor[errorBody](), true, "")},
	}}
	for _, r := range s.routes {
		r.register(api, describe(r, failure))
	}
	loosen(registry.Map())
	allowEmptyBodies(document)
	return json.Marshal(document)
}

func describe(r route, failure *huma.Response) huma.Operation {
	op := huma.Operation{
		OperationID: r.id, Method: r.method, Path: r.path, Summary: r.summary, DefaultStatus: r.status,
		Responses: map[string]*huma.Response{"default": failure},
	}
	if !r.public {
		op.Security = []map[string][]string{{"token": {}}}
	}
	if r.method != http.MethodGet {
		op.Parameters = []*huma.Param{{
			Name: "Idempotency-Key", In: "header", Schema: &huma.Schema{Type: huma.TypeString, MaxLength: new(maxKeyBytes)},
			Description: "A repeat with the same key returns the first answer and does nothing again.",
		}}
	}
	return op
}

// loosen says what reflection cannot see: unknown fields are ignored, lists are
// never null, a client tool needs only a name, and an inbox entry has only the
// fields of its kind.
func loosen(schemas map[string]*huma.Schema) {
	maps.DeleteFunc(schemas, func(name string, _ *huma.Schema) bool { return name == "ErrorModel" || name == "ErrorDetail" })
	shared := reflect.VisibleFields(reflect.TypeFor[thread.Request]())
	for name, schema := range schemas {
		schema.AdditionalProperties = nil
		for _, property := range schema.Properties {
			property.Nullable = false
		}
		switch name {
		case "ClientTool":
			schema.Required = []string{"name"}
		case "ItemMetadata":
			schema.Required = nil
		case "InboxEntry":
			schema.Required = slices.DeleteFunc(schema.Required, func(field string) bool {
				return !slices.ContainsFunc(shared, func(f reflect.StructField) bool { return f.Tag.Get("json") == field })
			})
		}
	}
}

// allowEmptyBodies marks a body as optional if all its fields are.
func allowEmptyBodies(document *huma.OpenAPI) {
	for _, item := range document.Paths {
		for _, op := range []*huma.Operation{item.Post, item.Patch} {
			if op != nil && op.RequestBody != nil {
				schema := document.Components.Schemas.SchemaFromRef(op.RequestBody.Content["application/json"].Schema.Ref)
				op.RequestBody.Required = len(schema.Required) > 0
			}
		}
	}
}

func (s *server) serveDocument(context.Context, *struct{}) (json.RawMessage, error) {
	return s.document()
}
