package rest

import (
	"cmp"
	"encoding/json"
	"net/http"
	"reflect"
	"strconv"
	"strings"

	"github.com/holdfast-runtime/holdfast/internal/api/walk"
	"github.com/holdfast-runtime/holdfast/internal/service"
)

const description = "Durable threads for AI agents. Later releases may add fields, events and the values of enums, " +
	"so a client should ignore those that it does not know."

// object is a part of the OpenAPI document.
type object = map[string]any

func (s *server) openAPI() (json.RawMessage, error) {
	types, paths := newSchemas(), map[string]object{}
	for _, r := range s.routes {
		if paths[r.path] == nil {
			paths[r.path] = object{}
		}
		paths[r.path][strings.ToLower(r.method)] = r.describe(types)
	}
	return json.Marshal(object{
		"openapi": "3.1.0", "paths": paths, "webhooks": describeWebhooks(types),
		"info": object{"title": "holdfast", "version": s.Version, "description": description},
		"components": object{
			"schemas": types.named, "securitySchemes": object{"token": object{"type": "http", "scheme": "bearer"}},
		},
	})
}

func (r *route) describe(types schemas) object {
	failure := object{"description": "An error", "content": content(types.of(reflect.TypeFor[errorBody]()), typeJSON)}
	op := object{
		"operationId": r.id, "summary": r.summary,
		"responses": object{strconv.Itoa(r.status): r.describeAnswer(types), "default": failure},
	}
	if !r.public {
		op["security"] = []object{{"token": []string{}}}
	}
	var parameters []object
	if r.upload {
		op["requestBody"] = object{"required": true, "content": content(binary, r.takes())}
	} else if r.keyed() {
		parameters = append(parameters, object{
			"name": keyHeader, "in": "header", "schema": object{"type": "string", "maxLength": maxKeyBytes},
			"description": "A repeat with the same key returns the first answer and does nothing again.",
		})
	}
	for _, p := range r.parameters {
		parameters = append(parameters, described(p.describe(), r.explain(p, types.texts)))
	}
	if parameters != nil {
		op["parameters"] = parameters
	}
	if r.body != nil {
		body := object{"content": content(types.of(r.body), typeJSON)}
		// A body may be left out if all its fields may.
		if types.named[schemaName(r.body)]["required"] != nil {
			body["required"] = true
		}
		op["requestBody"] = body
	}
	return op
}

var binary = object{"type": "string", "format": "binary", "contentMediaType": "application/octet-stream"}

func content(schema object, media ...string) object {
	content := object{}
	for _, name := range media {
		content[name] = object{"schema": schema}
	}
	return content
}

func (r *route) describeAnswer(types schemas) object {
	response := object{"description": http.StatusText(r.status)}
	if r.answer == nil {
		return response
	}
	switch answer := reflect.Zero(r.answer).Interface().(type) {
	case *service.Subscription:
		response["content"] = content(ref("Event"), "text/event-stream")
		response["description"] = "Server-sent events. Each frame's id is the cursor to resume from, and its data is " +
			"one Event as JSON."
	case *walk.Stream:
		response["content"] = content(object{"type": "string"}, "text/event-stream")
		response["description"] = "Server-sent events in the browser library's own protocol. A resume with nothing " +
			"to replay gets 204."
	case service.File:
		response["description"], response["content"] = "The file.", content(binary, r.media...)
	case string:
		response["description"] = "Prometheus's text format."
		response["content"] = content(types.of(r.answer), "text/plain")
	case page:
		values, _ := answer.Parts()
		link := described(object{"schema": object{"type": "string"}}, `The next page, as rel="next", if there is one.`)
		response["content"] = content(types.of(reflect.TypeOf(values)), typeJSON)
		response["headers"] = object{"Link": link}
	default:
		response["content"] = content(types.of(r.answer), typeJSON)
	}
	return response
}

// explain describes a wildcard of the path as the type of its id, if it has one.
func (r *route) explain(p parameter, texts descriptions) string {
	if p.in == "path" {
		return cmp.Or(texts[p.Type.String()], "Names the "+p.name+".")
	}
	return texts.ofField(r.use.Type().In(p.argument), p.StructField)
}

func (p parameter) describe() object {
	if p.takesPairs() {
		pairs := object{"type": "object", "additionalProperties": object{"type": "string"}, "maxProperties": maxPairs}
		return object{"name": p.name, "in": p.in, "style": "deepObject", "explode": true, "schema": pairs}
	}
	schema := scalar(p.Type)
	for _, name := range []string{"default", "minimum", "maximum"} {
		if value, ok := p.Tag.Lookup(name); ok && schema["type"] == "string" {
			schema[name] = value
		} else if ok {
			schema[name] = json.Number(value)
		}
	}
	if choices, ok := p.Tag.Lookup("enum"); ok {
		schema["enum"] = strings.Split(choices, ",")
	}
	return object{"name": p.name, "in": p.in, "required": p.in == "path", "schema": schema}
}
