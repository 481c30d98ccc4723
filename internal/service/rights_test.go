package service_test

import (
	"context"
	"reflect"
	"slices"
	"testing"

	"github.com/holdfast-runtime/holdfast/internal/service"
	"github.com/holdfast-runtime/holdfast/thread"
)

func TestEveryUseCaseJudgesItsCaller(t *testing.T) {
	// These tell nothing of any thread, or are how a caller becomes a principal.
	open := []string{
		"Ready", "Stopping", "CheckMemory", "Authenticate", "Admit", "Outlast", "Find", "LogIn",
	}
	for method, use := range reflect.ValueOf(start(t, asksOnce, 1).Service).Methods() {
		if slices.Contains(open, method.Name) {
			continue
		}
		var arguments []reflect.Value
		for in := range use.Type().Ins() {
			arguments = append(arguments, reflect.Zero(in))
		}
		if use.Type().In(0) != reflect.TypeFor[context.Context]() ||
			use.Type().In(1) != reflect.TypeFor[service.Caller]() {
			t.Fatalf("%s takes no caller", method.Name)
		}
		arguments[0] = reflect.ValueOf(t.Context())
		results := use.Call(arguments)
		if err, _ := results[len(results)-1].Interface().(error); thread.CodeOf(err) != thread.CodeForbidden {
			t.Errorf("%s gives a caller without a role %v", method.Name, err)
		}
	}
}
