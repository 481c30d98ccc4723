package workspace

import (
	"context"
	"encoding/json"
	"io"
	"reflect"
	"slices"
	"testing"

	"github.com/holdfast-runtime/holdfast/internal/decide/policy"
	"github.com/holdfast-runtime/holdfast/internal/workspace/checkpoint"
)

// A workspace on another machine can get nothing but data. A callback is a stream of it.
func TestAWorkspacesCallsArePlainData(t *testing.T) {
	// A guard is a value made from rules alone, a process is its two streams, and an exit may be missing.
	// Checkpoints are read from the store and saved to it as they are needed, and a download is a stream.
	exempt := []reflect.Type{
		reflect.TypeFor[context.Context](), reflect.TypeFor[error](), reflect.TypeFor[io.Closer](),
		reflect.TypeFor[*policy.Guard](), reflect.TypeFor[*Process](), reflect.TypeFor[*Exit](),
		reflect.TypeFor[checkpoint.Ledger](), reflect.TypeFor[func() (json.RawMessage, error)](),
		reflect.TypeFor[io.ReadSeekCloser](),
	}
	var check func(where string, of reflect.Type, inStruct bool)
	check = func(where string, of reflect.Type, inStruct bool) {
		switch kind := of.Kind(); {
		case slices.Contains(exempt, of):
		case kind == reflect.Func && !inStruct:
			for _, part := range slices.AppendSeq(slices.Collect(of.Ins()), of.Outs()) {
				check(where, part, false)
			}
		case kind == reflect.Struct:
			for field := range of.Fields() {
				if field.IsExported() {
					check(where+"."+field.Name, field.Type, true)
				}
			}
		case kind == reflect.Slice, kind == reflect.Array:
			check(where, of.Elem(), inStruct)
		case kind > reflect.Float64 && kind != reflect.String:
			t.Errorf("%s has a %s", where, of)
		}
	}
	for method := range reflect.TypeFor[Workspace]().Methods() {
		check(method.Name, method.Type, false)
	}
}
