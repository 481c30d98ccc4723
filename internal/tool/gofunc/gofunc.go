// Package gofunc makes tools of the Go functions of a program that embeds the
// runtime. Whatever such a function does, its call gets one result.
package gofunc

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"reflect"
	"runtime/debug"
	"strings"
	"time"

	"github.com/google/jsonschema-go/jsonschema"

	"github.com/holdfast-runtime/holdfast/internal/base/rawjson"
	"github.com/holdfast-runtime/holdfast/internal/base/text"
	"github.com/holdfast-runtime/holdfast/internal/decide/policy"
	"github.com/holdfast-runtime/holdfast/internal/model"
	"github.com/holdfast-runtime/holdfast/internal/tool"
	"github.com/holdfast-runtime/holdfast/thread"
)

const (
	// lastChance is how long a function gets to notice that its context has ended.
	lastChance     = 2 * time.Second
	maxDescription = 280
)

// Spec is all of a tool but its function.
type Spec struct {
	Name, Description string
	Access            policy.Access
	Repeatable        bool
	Log               *slog.Logger
}

// New returns the tool that calls fn.
func New[In, Out any](spec Spec, fn func(context.Context, tool.Scope, In) (Out, error)) (tool.Tool, error) {
	schema, err := schemaOf(reflect.TypeFor[In]())
	if err != nil {
		return tool.Tool{}, err
	}
	encoded, err := json.Marshal(schema.Schema())
	return tool.Tool{
		Spec: model.ToolSpec{Name: spec.Name, Description: spec.Description, Schema: encoded},
		Kind: thread.KindToolCall, Access: spec.Access, Repeatable: spec.Repeatable, Standalone: true,
		Describe: func(input json.RawMessage) string {
			return text.Summary(spec.Name+" "+strings.Join(strings.Fields(string(input)), " "), maxDescription)
		},
		Plan: func(ctx context.Context, _ tool.Scope, input json.RawMessage) (tool.Plan, error) {
			return spec.plan(ctx, schema, input, new(In))
		},
		Run: func(ctx context.Context, scope tool.Scope, plan tool.Plan, _ func(string)) tool.Result {
			output, err := spec.contain(ctx, func() (string, error) { return render(fn(ctx, scope, *plan.Work.(*In))) })
			if err != nil {
				output = err.Error()
			}
			return tool.Result{Output: text.Clip(text.Valid(output), tool.MaxOutputBytes), Failed: err != nil}
		},
	}, err
}

func schemaOf(input reflect.Type) (*jsonschema.Resolved, error) {
	schema, err := jsonschema.ForType(input, &jsonschema.ForOptions{TypeSchemas: map[reflect.Type]*jsonschema.Schema{
		// Left to itself, the library takes both for arrays of numbers.
		reflect.TypeFor[json.RawMessage](): {},
		reflect.TypeFor[[]byte]():          {Type: "string", ContentEncoding: "base64"},
		reflect.TypeFor[time.Time]():       {Type: "string", Format: "date-time"},
	}})
	if err != nil {
		return nil, fmt.Errorf("its input has no JSON Schema: %w", err)
	}
	if schema.Type != "object" {
		return nil, fmt.Errorf("its input is %s, and must be a struct", input)
	}
	if schema.Properties == nil {
		// Some services refuse an object that does not list them.
		schema.Properties = map[string]*jsonschema.Schema{}
	}
	return schema.Resolve(nil)
}

// plan checks the input, and decodes it into in.
func (s Spec) plan(ctx context.Context, schema *jsonschema.Resolved, input json.RawMessage, in any) (tool.Plan, error) {
	var generic any
	err := json.Unmarshal(input, &generic)
	if err == nil {
		err = schema.Validate(generic)
	}
	if err == nil {
		// The input may have an UnmarshalJSON of the program's.
		_, err = s.contain(ctx, func() (string, error) { return "", decode(input, in) })
	}
	if err != nil {
		return tool.Plan{}, fmt.Errorf("the input does not fit the tool's schema: %w", err)
	}
	return tool.Plan{Action: policy.Action{Tool: s.Name, Access: s.Access}, Work: in}, nil
}

// decode keeps Go's names for types out of what the model is told.
func decode(input json.RawMessage, in any) error {
	err := json.Unmarshal(input, in)
	if mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		return fmt.Errorf("%s cannot be the %.60s", cmp.Or(mismatch.Field, "it"), mismatch.Value)
	}
	return err
}

// render returns a function's result as the model gets it.
func render[Out any](out Out, err error) (string, error) {
	if err != nil {
		return "", err
	}
	if plain, ok := any(out).(string); ok {
		return plain, nil
	}
	encoded, err := rawjson.Encode(out)
	if err != nil {
		return "", fmt.Errorf("the tool ran, but its result cannot be written as JSON: %w", err)
	}
	return string(encoded), nil
}

// contain runs the program's code on a goroutine of its own, so that no panic,
// Goexit or deadlock in it takes the turn along.
func (s Spec) contain(ctx context.Context, work func() (string, error)) (string, error) {
	var output string
	failure, done := errors.New("the tool ended its goroutine without a result"), make(chan struct{})
	go func() {
		defer close(done)
		defer func() {
			if cause := recover(); cause != nil {
				s.Log.Error("a tool panicked", "tool", s.Name, "panic", cause, "stack", string(debug.Stack()))
				failure = fmt.Errorf("the tool crashed: %v", cause)
			}
		}()
		// Even an error's text is the program's code.
		if output, failure = work(); failure != nil {
			failure = errors.New(failure.Error())
		}
	}()
	select {
	case <-done:
	case <-ctx.Done():
		select {
		case <-done:
		case <-time.After(lastChance):
			s.Log.Warn("a tool ignores its context, and is left behind", "tool", s.Name)
			return "", ctx.Err()
		}
	}
	return output, failure
}
