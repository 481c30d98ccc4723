package rest

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"os"
	"reflect"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/holdfast-runtime/holdfast/internal/archive/codewhale"
	"github.com/holdfast-runtime/holdfast/internal/base/rawjson"
	"github.com/holdfast-runtime/holdfast/internal/base/text"
	"github.com/holdfast-runtime/holdfast/thread"
)

const (
	// A body must come within readTime, with no pause of silenceTime.
	readTime    = time.Minute
	silenceTime = 10 * time.Second
	// An upload may take any time in all, and pause for readTime. Once refused, it is read for lingerTime.
	lingerTime = 2 * time.Second
	// maxValues bounds what a body decodes to: "{}," is three bytes, and its struct
	// may be hundreds. Each value is charged as valueBytes of body.
	maxValues  = 500_000
	valueBytes = 64
	// maxPublicBytes gives a route that anyone may call no room to fill memory.
	maxPublicBytes = 1 << 10
)

var errBodyTooLarge = thread.Errorf(thread.CodeTooLarge, "the request body is over the limit of %d MiB",
	thread.MaxBodyBytes>>20)

// admitBody returns the request's body, once there is room to act on it.
func (x *exchange) admitBody() ([]byte, error) {
	req := x.request
	if x.route.public && (req.ContentLength < 0 || req.ContentLength > maxPublicBytes) {
		return nil, thread.Errorf(thread.CodeTooLarge, "a login's body needs a Content-Length of at most %d bytes",
			maxPublicBytes)
	}
	body, arrived, err := x.readBody()
	if err != nil {
		return nil, err
	}
	defer arrived()
	if text.NestedPast(body, thread.MaxJSONDepth) {
		return nil, invalid("the JSON is nested past the limit of %d levels", thread.MaxJSONDepth)
	}
	values := text.CountValues(body)
	if values > maxValues {
		return nil, thread.Errorf(thread.CodeTooLarge, "the request body has %d JSON values; the limit is %d",
			values, maxValues)
	}
	if len(body) > smallBytes {
		if err := x.server.Service.CheckMemory(); err != nil {
			return nil, err
		}
	}
	release, err := x.server.working.take(req.Context(), int64(max(len(body), values*valueBytes)))
	if err == nil {
		x.leaveBody = sync.OnceFunc(release)
		x.onEnd(x.leaveBody)
	}
	return body, err
}

// readBody asks for room only once more than a small body has come, so a client
// that announces much and sends little holds none.
func (x *exchange) readBody() (_ []byte, release func(), err error) {
	from, announced := x.hurry(silenceTime, time.Now().Add(readTime)), x.request.ContentLength
	if announced > thread.MaxBodyBytes {
		return nil, nil, x.refuseUnread(errBodyTooLarge)
	}
	start, err := io.ReadAll(io.LimitReader(from, smallBytes+1))
	if err != nil || len(start) <= smallBytes {
		return start, func() {}, err
	}
	size := announced
	if size < 0 {
		size = thread.MaxBodyBytes
	}
	if release, err = x.takeArriving(size); err != nil {
		return nil, nil, x.refuseUnread(err)
	}
	body := bytes.NewBuffer(append(make([]byte, 0, max(announced, int64(len(start)))+bytes.MinRead), start...))
	_, err = body.ReadFrom(io.LimitReader(from, int64(thread.MaxBodyBytes+1-len(start))))
	if body.Len() > thread.MaxBodyBytes {
		err = x.refuseUnread(errBodyTooLarge)
	}
	if err != nil {
		release()
	}
	return body.Bytes(), release, err
}

// refuseUnread has the rest of the body read once the refusal is sent. Many clients
// look for an answer only when they have sent everything.
func (x *exchange) refuseUnread(refusal error) error {
	x.unread = true
	x.Header().Set("Connection", "close")
	_ = x.control.EnableFullDuplex() // HTTP/2 always is.
	return refusal
}

// hurried is a body that must keep coming, and end by until unless that is zero.
type hurried struct {
	from    io.Reader
	control *http.ResponseController
	silence time.Duration
	until   time.Time
	// ended is what the last read failed with. From then on, a deadline would cancel the request.
	ended error
}

func (x *exchange) hurry(silence time.Duration, until time.Time) *hurried {
	x.body = hurried{from: x.request.Body, control: x.control, silence: silence, until: until}
	if x.request.Body == http.NoBody {
		x.body.ended = io.EOF
	}
	return &x.body
}

func (h *hurried) Read(into []byte) (n int, _ error) {
	if h.ended != nil {
		return 0, h.ended
	}
	next := time.Now().Add(h.silence)
	_ = h.control.SetReadDeadline(slices.MinFunc([]time.Time{next, cmp.Or(h.until, next)}, time.Time.Compare))
	switch n, h.ended = h.from.Read(into); {
	case errors.Is(h.ended, os.ErrDeadlineExceeded) && h.until.IsZero():
		h.ended = invalid("the upload was silent for %.0f s, which is the limit", h.silence.Seconds())
	case errors.Is(h.ended, os.ErrDeadlineExceeded):
		h.ended = invalid("the request body came too slowly: the limit is %.0f s in all, and %.0f s of silence",
			readTime.Seconds(), h.silence.Seconds())
	case h.ended != nil && !errors.Is(h.ended, io.EOF):
		h.ended = invalid("the request body could not be read: %v", h.ended)
	}
	return n, h.ended
}

func decodeBody(body []byte, into any) error {
	body = text.ValidJSON(bytes.TrimPrefix(body, []byte("\uFEFF")))
	if len(bytes.TrimSpace(body)) == 0 {
		return nil
	}
	err := json.Unmarshal(body, into)
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		return invalid("the body is not valid JSON: %v, at byte %d", err, syntax.Offset)
	}
	if mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		return invalid("%s must be %s, not %.40s", misfit(body, mismatch), typeName(mismatch.Type), mismatch.Value)
	}
	if err != nil {
		err = invalid("the body cannot be read: %v", err)
	}
	return cmp.Or(checkFields(body, reflect.TypeOf(into), ""), err, applyAllowedTools(body, into))
}

// misfit names a value of the wrong type. The decoder gives an array's name for its entries too.
func misfit(body json.RawMessage, mismatch *json.UnmarshalTypeError) string {
	path := rawjson.Path(mismatch)
	for name := range strings.SplitSeq(path, ".") {
		body = rawjson.Read(body).Get(name)
	}
	if bytes.HasPrefix(body, []byte("[")) && mismatch.Value != "array" {
		return "each entry of " + path
	}
	return cmp.Or(path, "the body")
}

// applyAllowedTools obeys CodeWhale's list of tools. A turn has no such setting, so
// there the list can only take the shell away.
func applyAllowedTools(body []byte, into any) error {
	var theirs struct {
		Allowed []string `json:"allowed_tools"`
	}
	if !bytes.Contains(body, []byte(`"allowed_tools"`)) {
		return nil
	} else if json.Unmarshal(body, &theirs) != nil {
		return invalid("allowed_tools must be an array of strings")
	}
	tools, _ := codewhale.Tools(theirs.Allowed)
	settings, turn := new(thread.Patch), new(thread.Overrides)
	switch request := into.(type) {
	case *thread.Draft:
		settings = &request.Patch
	case *thread.Update:
		settings = &request.Patch
	case *thread.Prompt:
		turn = &request.Overrides
	case *thread.Retry:
		turn = &request.Overrides
	}
	if settings.Tools == nil {
		settings.Tools = tools
	}
	if tools != nil && !slices.Contains(tools, "bash") {
		turn.AllowShell = new(false)
	}
	return nil
}

func typeName(t reflect.Type) string {
	if t == reflect.TypeFor[thread.Network]() {
		return "true, false or an array of hosts"
	}
	switch t.Kind() {
	case reflect.String:
		return "a string"
	case reflect.Bool:
		return "true or false"
	case reflect.Slice:
		return "an array"
	case reflect.Struct, reflect.Map:
		return "an object"
	}
	return "a number"
}
