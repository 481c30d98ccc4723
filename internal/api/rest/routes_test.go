package rest

import (
	"context"
	"io"
	"net/http"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/holdfast-runtime/holdfast/internal/service"
	"github.com/holdfast-runtime/holdfast/thread"
)

// The compiler cannot see a row that does not fit its function, since routes are called by reflection.
func TestEveryRouteFitsItsFunction(t *testing.T) {
	ids := map[string]bool{}
	for _, r := range new(server).allRoutes() {
		for _, fault := range faultsOf(r) {
			t.Errorf("%s %s: %s", r.method, r.path, fault)
		}
		if ids[r.id] {
			t.Errorf("two routes are called %s", r.id)
		}
		ids[r.id] = true
	}
}

func TestAWrongRouteIsFound(t *testing.T) {
	type who = service.Caller
	type unbounded struct {
		N int `query:"n"`
	}
	type listed struct {
		Names []string `query:"names"`
	}
	const one = "POST /v1/threads/{id}"
	for want, r := range map[string]*route{
		"wildcards":      at(one+"/turns/{turn}", "", "", func(who, thread.ID) error { return nil }),
		"takes {id} as":  at(one+"/turns/{turn}", "", "", func(who, thread.TurnID, thread.ID) error { return nil }),
		"an error":       at(one, "", "", func(who, thread.ID) thread.Thread { return thread.Thread{} }),
		"no caller":      at(one, "", "", func(thread.ID) error { return nil }),
		"nothing fills":  at(one, "", "", func(who, thread.ID, thread.Undo, thread.Steer) error { return nil }),
		"a body":         at("GET /v1/x", "", "", func(who, thread.Undo) error { return nil }),
		"no maximum":     at("GET /v1/x", "", "", func(who, unbounded) error { return nil }),
		"cannot be read": at("GET /v1/x", "", "", func(who, listed) error { return nil }),
		"media":          at("GET /v1/x", "", "", func(who) (service.File, error) { return service.File{}, nil }),
	} {
		if found := strings.Join(faultsOf(r), "; "); !strings.Contains(found, want) {
			t.Errorf("got %q, want %q", found, want)
		}
	}
}

// idAfter has the type of the id that follows each word of a path.
var idAfter = map[string]reflect.Type{
	"threads": reflect.TypeFor[thread.ID](), "user-input": reflect.TypeFor[thread.ID](),
	"approvals": reflect.TypeFor[thread.RequestID](), "{thread}": reflect.TypeFor[thread.RequestID](),
	"chat": reflect.TypeFor[thread.ID](), "requests": reflect.TypeFor[thread.RequestID](),
	"uploads": reflect.TypeFor[thread.FileID](),
	"jobs":    reflect.TypeFor[thread.JobID](), "schedules": reflect.TypeFor[thread.ScheduleID](),
	"turns": reflect.TypeFor[thread.TurnID](), "tool-calls": reflect.TypeFor[thread.CallID](),
	"logins": reflect.TypeFor[thread.LoginID](), "tokens": reflect.TypeFor[thread.TokenID](),
	"owners": reflect.TypeFor[thread.OwnerID](), "keys": reflect.TypeFor[string](),
}

func faultsOf(r *route) (faults []string) {
	need := func(holds bool, fault string) {
		if !holds {
			faults = append(faults, fault)
		}
	}
	signature, words := r.use.Type(), strings.Split(r.path, "/")
	in, out := slices.Collect(signature.Ins()), slices.Collect(signature.Outs())
	need((len(out) == 1 || len(out) == 2) && out[len(out)-1] == reflect.TypeFor[error](),
		"it must return an error, after at most one answer")
	need(r.public || slices.Contains(in, reflect.TypeFor[service.Caller]()) ||
		slices.Contains(in, reflect.TypeFor[*exchange]()), "it takes no caller to judge")
	need(r.body == nil && !r.upload || r.method != http.MethodGet, "its method cannot have a body")
	need((r.answer == reflect.TypeFor[service.File]()) == (len(r.media) > 0), "a file, and only a file, has media")
	need((r.answer == nil) == (r.status == http.StatusNoContent), "its status does not fit its answer")

	filled, wildcards := map[int]bool{len(in) - 1: r.body != nil && len(fieldsOf(r.body)) > 0}, 0
	for _, p := range r.parameters {
		filled[p.argument] = true
		value := p.Type
		if value.Kind() == reflect.Pointer {
			value = value.Elem()
		}
		switch reflect.Zero(value).Interface().(type) {
		case int, int64, float64:
			need(p.Tag.Get("maximum") != "", p.name+" has no maximum")
		case bool, time.Time, thread.Match:
		default:
			need(value.Kind() == reflect.String, p.name+" cannot be read from text")
		}
		need(p.set(reflect.New(p.Type).Elem(), "") == nil, p.name+" refuses its own default")
		if p.in == "path" {
			wildcards++
			need(idAfter[words[slices.Index(words, "{"+p.name+"}")-1]] == p.Type,
				"it takes {"+p.name+"} as "+p.Type.String())
		}
	}
	need(wildcards == strings.Count(r.path, "{"), "it does not take all its wildcards")
	own := []reflect.Type{
		reflect.TypeFor[context.Context](), reflect.TypeFor[service.Caller](), reflect.TypeFor[*exchange](),
		reflect.TypeFor[io.Reader](),
	}
	for i, argument := range in {
		need(filled[i] || slices.Contains(own, argument), "nothing fills its "+argument.String())
	}
	return faults
}
