package rest

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"reflect"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"golang.org/x/sync/semaphore"

	"github.com/holdfast-runtime/holdfast/internal/decide"
	"github.com/holdfast-runtime/holdfast/internal/notify/telemetry"
	"github.com/holdfast-runtime/holdfast/internal/service"
	"github.com/holdfast-runtime/holdfast/thread"
)

// route is one operation of the API.
type route struct {
	method, path string
	id, summary  string
	status       int
	public       bool
	// bulky says that an answer may be megabytes, so building lets only a few be made at a time.
	bulky    bool
	building *semaphore.Weighted
	// media are the types of a file that it answers with.
	media []string

	use        reflect.Value
	parameters []parameter
	// queries names the parameters that are in the query.
	queries []string
	// body and answer are nil unless use has them, and upload says that it reads its body as a stream.
	body, answer reflect.Type
	upload       bool
}

// parameter is where one of a function's arguments, or a field of it, comes from.
type parameter struct {
	in, name string
	argument int
	reflect.StructField
}

// page is an answer that is part of a list.
type page interface {
	Parts() (values any, next string)
}

// at makes a route of a function, most often a method of the service. That returns an
// error, after an answer if it has one. The types of its arguments say what they are:
//
//   - an id is the next wildcard of the path;
//   - a struct with query or header tags holds those parameters;
//   - any other struct, which comes last, is the body as JSON, and an [io.Reader] is the body as it comes;
//   - a context, a [service.Caller] and an *[exchange] are the request's.
func at(pattern, id, summary string, use any) *route {
	method, path, _ := strings.Cut(pattern, " ")
	r := &route{
		method: method, path: path, id: id, summary: summary, status: http.StatusNoContent, use: reflect.ValueOf(use),
		building: semaphore.NewWeighted(int64(min(max(2, runtime.GOMAXPROCS(0)), maxBuilding))),
	}
	signature, wildcards := r.use.Type(), strings.Split(path, "{")[1:]
	for i := range signature.NumIn() {
		switch t := signature.In(i); {
		case t == reflect.TypeFor[context.Context](), t == reflect.TypeFor[service.Caller](),
			t == reflect.TypeFor[*exchange]():
		case t == reflect.TypeFor[io.Reader]():
			r.upload = true
		case t.Kind() == reflect.String:
			name, _, _ := strings.Cut(wildcards[0], "}")
			r.parameters = append(r.parameters, parameter{"path", name, i, reflect.StructField{Type: t}})
			wildcards = wildcards[1:]
		case !r.addParameters(i, t):
			r.body = t
		}
	}
	if signature.NumOut() > 1 {
		r.status, r.answer = http.StatusOK, signature.Out(0)
		r.bulky = r.answer.Implements(reflect.TypeFor[page]())
	}
	return r
}

// addParameters reports whether the argument has any.
func (r *route) addParameters(argument int, t reflect.Type) bool {
	before := len(r.parameters)
	for _, field := range reflect.VisibleFields(t) {
		if name, ok := field.Tag.Lookup("query"); ok {
			r.parameters = append(r.parameters, parameter{"query", name, argument, field})
			r.queries = append(r.queries, name)
		} else if name, ok := field.Tag.Lookup("header"); ok {
			r.parameters = append(r.parameters, parameter{"header", name, argument, field})
		}
	}
	return len(r.parameters) > before
}

// keyed reports whether the route takes an idempotency key. The repeat of an upload adds nothing without one,
// and a chat knows one by its message's id.
func (r *route) keyed() bool {
	return r.method != http.MethodGet && !r.upload && !r.relays() && !strings.HasPrefix(r.path, chatPath)
}

func (r *route) answers(status int, media ...string) *route {
	r.status, r.media = status, media
	return r
}

func (r *route) withoutToken() *route {
	r.public = true
	return r
}

func (r *route) inBulk() *route {
	r.bulky = true
	return r
}

func invalid(format string, args ...any) error {
	return thread.Errorf(thread.CodeInvalid, format, args...)
}

const (
	keyHeader   = "Idempotency-Key"
	maxKeyBytes = 255
)

// bind reads a request into the arguments of its route's function.
func (x *exchange) bind() ([]reflect.Value, error) {
	r := x.route
	arguments := make([]reflect.Value, r.use.Type().NumIn())
	for i := range arguments {
		arguments[i] = reflect.New(r.use.Type().In(i)).Elem()
	}
	if err := x.bindParameters(arguments); err != nil {
		return nil, err
	}
	body, err := x.bindBody(arguments)
	if err == nil && r.keyed() {
		x.who.Key, err = idempotencyKey(x.who, x.request, body)
	}
	x.who.Trace = telemetry.Extract(x.request.Header)
	for _, argument := range arguments {
		switch into := argument.Addr().Interface().(type) {
		case *context.Context:
			*into = x.request.Context()
		case *service.Caller:
			*into = x.who
		case **exchange:
			*into = x
		case *io.Reader:
			*into = x.hurry(readTime, time.Time{})
		}
	}
	return arguments, err
}

func (x *exchange) bindParameters(arguments []reflect.Value) error {
	query, err := url.ParseQuery(x.request.URL.RawQuery)
	if err != nil {
		return invalid("the query is malformed: %v", err)
	}
	if err := x.route.takePairs(query, arguments); err != nil {
		return err
	}
	// What probes a public route, or scrapes the metrics, may add anything.
	if len(query) > 0 && !x.route.public && x.route.path != metricsPath {
		err = checkQuery(query, x.route.queries)
	}
	for _, p := range x.route.parameters {
		target, given := arguments[p.argument], query.Get(p.name)
		if p.in == "path" {
			given = x.request.PathValue(p.name)
		} else if target = target.FieldByIndex(p.Index); p.in == "header" {
			given = x.request.Header.Get(p.name)
		}
		err = cmp.Or(err, p.set(target, given))
		if id, names := target.Addr().Interface().(*thread.ID); names && err == nil {
			*id, err = x.server.Service.Find(x.request.Context(), &x.who, *id)
		}
	}
	return err
}

// bindBody returns the body, if the route takes one.
func (x *exchange) bindBody(arguments []reflect.Value) ([]byte, error) {
	if x.route.body == nil && (x.route.method != http.MethodPost || x.route.upload) {
		return nil, nil
	}
	body, err := x.admitBody()
	if err != nil || x.route.body == nil {
		// A setting in it would be dropped.
		return nil, cmp.Or(err, checkFields(body, reflect.TypeFor[struct{}](), ""))
	}
	return body, decodeBody(body, arguments[len(arguments)-1].Addr().Interface())
}

func idempotencyKey(who service.Caller, req *http.Request, body []byte) (service.Key, error) {
	name := req.Header.Get(keyHeader)
	if name == "" {
		return service.Key{}, nil
	}
	if len(name) > maxKeyBytes {
		return service.Key{}, invalid("%s is %d bytes; the limit is %d", keyHeader, len(name), maxKeyBytes)
	}
	request := sha256.New()
	fmt.Fprintln(request, req.Method, req.URL.EscapedPath())
	request.Write(body)
	return service.Key{Name: who.KeyName(name), Fingerprint: fmt.Sprintf("%.16x", request.Sum(nil))}, nil
}

// set goes by the same tags that describe the parameter in the OpenAPI document.
func (p parameter) set(target reflect.Value, given string) (err error) {
	choices := p.Tag.Get("enum")
	switch given = cmp.Or(given, p.Tag.Get("default")); {
	case given == "":
		return nil
	case !utf8.ValidString(given) || strings.ContainsRune(given, 0):
		return invalid("%s %.80q holds NUL or invalid UTF-8", p.name, given)
	case choices != "" && !slices.Contains(strings.Split(choices, ","), given):
		return invalid("%s %.80q is not one of %s", p.name, given, choices)
	case target.Kind() == reflect.Pointer:
		target.Set(reflect.New(p.Type.Elem()))
		target = target.Elem()
	}
	switch into := target.Addr().Interface().(type) {
	case *bool:
		if *into, err = strconv.ParseBool(given); err != nil {
			return invalid("%s %.80q is not true or false", p.name, given)
		}
		return nil
	case *int, *int64, *float64:
		return p.setNumber(target, given)
	case *time.Time:
		return p.setTime(into, given)
	case *thread.ID, *thread.TurnID, *thread.RequestID, *thread.LoginID, *thread.ScheduleID, *thread.JobID,
		*thread.TokenID:
		err = decide.CheckID(p.name, given)
	}
	target.SetString(given)
	return err
}

func (p parameter) setNumber(target reflect.Value, given string) error {
	least, _ := strconv.ParseFloat(p.Tag.Get("minimum"), 64)
	most, _ := strconv.ParseFloat(p.Tag.Get("maximum"), 64)
	number, err := strconv.ParseFloat(given, 64)
	if err == nil && target.CanInt() {
		_, err = strconv.ParseInt(given, 10, 64)
	}
	if inRange := number >= least && number <= most; err != nil || !inRange {
		return invalid("%s %.80q is not a number from %.0f to %.0f", p.name, given, least, most)
	}
	target.Set(reflect.ValueOf(number).Convert(target.Type()))
	return nil
}

// setTime also takes a date, for the start of that day or, with the tag day:"end", for its end.
func (p parameter) setTime(into *time.Time, given string) (err error) {
	// The + of an offset arrives as a space, unless the client has escaped it.
	if *into, err = time.Parse(time.RFC3339, strings.Replace(given, " ", "+", 1)); err != nil {
		if *into, err = time.Parse(time.DateOnly, given); p.Tag.Get("day") == "end" {
			*into = into.Add(24*time.Hour - time.Millisecond)
		}
	}
	if year := into.UTC().Year(); err != nil || year < 1 || year > 9999 {
		return invalid("%s %.80q is not a time: write it as 2026-09-01T00:00:00Z, or as the date 2026-09-01",
			p.name, given)
	}
	return nil
}
