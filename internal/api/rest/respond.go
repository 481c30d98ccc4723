package rest

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/holdfast-runtime/holdfast/internal/api/walk"
	"github.com/holdfast-runtime/holdfast/internal/service"
	"github.com/holdfast-runtime/holdfast/thread"
)

const (
	typeJSON     = "application/json"
	typeExport   = service.TypeExport
	typeMarkdown = service.TypeMarkdown
	typeBackup   = service.TypeBackup

	// writeTime drops a client that has stopped reading.
	writeTime = 2 * time.Minute
)

var statuses = map[thread.Code]int{
	thread.CodeInvalid:            http.StatusBadRequest,
	thread.CodeNoRoute:            http.StatusBadRequest,
	thread.CodeUnauthorized:       http.StatusUnauthorized,
	thread.CodeForbidden:          http.StatusForbidden,
	thread.CodeNotFound:           http.StatusNotFound,
	thread.CodeAlreadySettled:     http.StatusNotFound,
	thread.CodeBadMethod:          http.StatusMethodNotAllowed,
	thread.CodeActiveTurn:         http.StatusConflict,
	thread.CodeTurnNotActive:      http.StatusConflict,
	thread.CodeConflict:           http.StatusConflict,
	thread.CodeNotRestored:        http.StatusConflict,
	thread.CodePreconditionFailed: http.StatusConflict,
	thread.CodeTooLarge:           http.StatusRequestEntityTooLarge,
	thread.CodeKeyReused:          http.StatusUnprocessableEntity,
	thread.CodeModel:              http.StatusFailedDependency,
	thread.CodeLimit:              http.StatusTooManyRequests,
	thread.CodeBusy:               http.StatusServiceUnavailable,
	thread.CodeUnavailable:        http.StatusServiceUnavailable,
}

type errorBody struct {
	// Error says why the call was refused.
	Error thread.Error `json:"error"`
}

func (s *server) fail(w http.ResponseWriter, r *http.Request, err error) {
	failure := thread.Error{Code: thread.CodeInternal, Message: err.Error()}
	if known, ok := errors.AsType[*thread.Error](err); ok {
		failure = *known
	}
	failure.Status = cmp.Or(statuses[failure.Code], http.StatusInternalServerError)
	// A probe asks again and again, and the worker has logged what ails it.
	logged := failure.Status >= http.StatusInternalServerError && r.Context().Err() == nil && r.URL.Path != "/health"
	switch now := time.Now().Unix(); failure.Status {
	case http.StatusUnauthorized:
		w.Header().Set("WWW-Authenticate", "Bearer")
	case http.StatusTooManyRequests:
		w.Header().Set("Retry-After", strconv.FormatInt(failure.RetryAfter, 10))
	case http.StatusServiceUnavailable:
		w.Header().Set("Retry-After", "1")
		// Under overload, or on a full disk, a line for each refusal would be a flood of its own.
		logged = logged && s.complained.Swap(now) != now
	}
	if logged {
		s.Log.Error("a request failed", "route", r.Pattern, "error", err)
	}
	_ = respond(w, failure.Status, errorBody{failure}) // If the client has gone, there is nobody to tell.
}

func respond(w http.ResponseWriter, status int, body any) error {
	w.Header().Set("Content-Type", typeJSON)
	w.WriteHeader(status)
	encoder := json.NewEncoder(w)
	encoder.SetEscapeHTML(false)
	return encoder.Encode(body)
}

// answer sends what a route's function returned, as its type says.
func (x *exchange) answer(value any) error {
	switch answer := value.(type) {
	case nil:
		return nil
	case *service.Subscription:
		return x.stream(answer)
	case *walk.Stream:
		return x.relay(answer)
	case service.File:
		return x.download(answer)
	case string:
		x.Header().Set("Content-Type", "text/plain; version=0.0.4; charset=utf-8")
		return x.send([]byte(answer))
	case page:
		values, next := answer.Parts()
		x.linkTo(next)
		return respond(x, x.status, values)
	default:
		return respond(x, x.status, answer)
	}
}

func (x *exchange) linkTo(cursor string) {
	if cursor != "" {
		query := x.request.URL.Query()
		query.Set("cursor", cursor)
		// Unlike the URL's path, this keeps a prefix under which the API is mounted.
		path, _, _ := strings.Cut(x.request.RequestURI, "?")
		x.Header().Set("Link", fmt.Sprintf(`<%s?%s>; rel="next"`, path, query.Encode()))
	}
}
