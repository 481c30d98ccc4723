package scripted

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/holdfast-runtime/holdfast/internal/base/text"
)

// Wire is a protocol, named by its path under the base URL.
type Wire string

// The wires.
const (
	Chat      Wire = "chat/completions"
	Messages  Wire = "messages"
	Responses Wire = "responses"
)

// ErrUnverified marks the refusal of a request whose only fault is reasoning
// that was not written for it.
var ErrUnverified = errors.New("invalid reasoning")

const (
	signaturePrefix = "signed-by-the-test-model-"
	maxMarkers      = 4
)

var (
	anyEffort = []string{"none", "minimal", "low", "medium", "high", "xhigh", "max"}
	plainName = matcher(`^[A-Za-z0-9_-]{1,64}$`)
	imageURL  = matcher(`^(https?://|data:image/)`)
)

func matcher(expression string) func(string) bool {
	compiled := text.Lazy(expression)
	return func(s string) bool { return compiled().MatchString(s) }
}

// Check says why a service on this wire would refuse a request's body, if it would.
func (w Wire) Check(body []byte) error {
	_, err := w.read(Common, body, http.Header{"Anthropic-Version": {"2023-06-01"}})
	return err
}

// reading is a request that is being checked, and put in the shape that scripts see.
type reading struct {
	*Request
	dialect Dialect
	validID func(string) bool
	voice   func(*stream)
	// place names the message that is being read.
	place      string
	faults     []error
	unverified error
	// digests stand for ever longer starts of the request, and cached says that it asks to be cached.
	digests []string
	cached  bool
	markers int
}

func (w Wire) read(dialect Dialect, body []byte, header http.Header) (*reading, error) {
	r := &reading{Request: &Request{Wire: w, Body: body, Header: header}, validID: plainName, cached: true}
	switch w {
	case Messages:
		r.readMessages()
	case Responses:
		r.readResponses()
	default:
		r.dialect = dialect
		r.readChat()
	}
	r.checkHistory()
	r.forbid(r.markers > maxMarkers, "at most %d blocks may have cache_control", maxMarkers)
	r.takeSystem()
	return r, cmp.Or(errors.Join(r.faults...), r.unverified)
}

// History reads the messages of a request on any wire, however many rules it breaks.
func (r *Request) History() []Message {
	read, _ := r.Wire.read(Common, r.Body, r.Header)
	return read.Messages
}

// forbid is a rule: the request is refused if it is broken.
func (r *reading) forbid(broken bool, format string, args ...any) {
	if broken {
		r.faults = append(r.faults, fmt.Errorf(r.place+format, args...))
	}
}

// decode refuses any member that the value does not list.
func (r *reading) decode(data []byte, into any) {
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.DisallowUnknownFields()
	err := decoder.Decode(into)
	r.forbid(!utf8.Valid(data), "the body is not UTF-8")
	r.forbid(err != nil, "%v", err)
	r.forbid(err == nil && !blank(string(data[decoder.InputOffset():])), "the body goes on after its JSON")
}

// start takes what a request has on every wire.
func (r *reading) start(model string, stream bool, tools any) {
	r.forbid(model == "", "model is missing")
	r.forbid(!stream, "the test model only streams")
	r.Model, r.digests = model, []string{seal(model, string(encode("%s", tools)))}
}

// extend adds a part of the history to the digests.
func (r *reading) extend(part any) {
	r.digests = append(r.digests, seal(r.digest(), string(encode("%s", part))))
}

func (r *reading) digest() string { return r.digests[len(r.digests)-1] }

// seal stands in for a service's signature over some facts.
func seal(facts ...string) string {
	sum := sha256.Sum256([]byte(strings.Join(facts, "\x00")))
	return fmt.Sprintf("%s%x", signaturePrefix, sum[:12])
}

func (r *reading) setEffort(effort string, known []string) {
	r.Effort = effort
	r.forbid(effort != "" && !slices.Contains(known, effort), "the effort %q is not supported by this model", effort)
}

func (r *reading) addTool(name string, schema json.RawMessage) {
	var root struct {
		Type                string
		OneOf, AnyOf, AllOf json.RawMessage
	}
	err := json.Unmarshal(schema, &root)
	r.forbid(!plainName(name) || slices.Contains(r.Tools, name), "tool %q has no valid name of its own", name)
	r.forbid(err != nil || root.Type != "object" || root.OneOf != nil || root.AnyOf != nil || root.AllOf != nil,
		"the parameters of tool %q are not a plain object schema", name)
	r.Tools = append(r.Tools, name)
}

// format is an answer's schema on OpenAI's wires.
type format struct {
	Name   string
	Strict bool
	Schema json.RawMessage
}

func (r *reading) setFormat(kind string, f format) {
	root := r.setSchema(f.Schema)
	r.forbid(kind != "json_schema" || !plainName(f.Name), "the format is not a json_schema with a valid name")
	r.forbid(root.Type != "object", "the format's schema must be of type object")
	if f.Strict {
		r.checkClosed(root, true)
	}
}

type schemaNode struct {
	Type, AdditionalProperties any
	Properties                 map[string]schemaNode
	Required                   []string
	Items                      *schemaNode
}

func (r *reading) setSchema(schema json.RawMessage) (root schemaNode) {
	err := json.Unmarshal(schema, &root)
	r.forbid(err != nil, "the format's schema cannot be read: %v", err)
	r.Schema = string(schema)
	return root
}

func (r *reading) checkClosed(n schemaNode, allRequired bool) {
	r.forbid(n.Type == "object" && n.AdditionalProperties != false, "additionalProperties must be false")
	r.forbid(allRequired && len(n.Required) != len(n.Properties), "required must list every property")
	for _, property := range n.Properties {
		r.checkClosed(property, allRequired)
	}
	if n.Items != nil {
		r.checkClosed(*n.Items, allRequired)
	}
}

// open begins a message. The result is good until the next one begins.
func (r *reading) open(role string) *Message {
	r.Messages = append(r.Messages, Message{Role: role})
	return &r.Messages[len(r.Messages)-1]
}

func (r *reading) addText(m *Message, text string) {
	r.forbid(blank(text), "a text block is empty")
	if m.Content != "" {
		m.Content += "\n\n"
	}
	m.Content += text
}

// checkHistory has the rules of order that all wires share.
func (r *reading) checkHistory() {
	last, used := "", map[string]bool{}
	var waiting []Call // those that have no result yet
	for i, m := range r.Messages {
		r.place = fmt.Sprintf("messages[%d]: ", i)
		r.forbid(blank(m.Content) && len(m.Images)+len(m.PDFs)+len(m.Calls) == 0, "the message is empty")
		if m.Role == "tool" {
			answers := len(waiting) > 0 && waiting[0].ID == m.ToolCallID
			r.forbid(!answers, "result %q does not answer the next open call", m.ToolCallID)
			waiting = waiting[min(len(waiting), 1):]
		} else {
			r.forbid(len(waiting) > 0, "a call has no result: %v", waiting)
			r.checkRole(last, m.Role)
			waiting = m.Calls
		}
		for _, call := range m.Calls {
			r.forbid(!r.validID(call.ID), "call id %q is not valid", call.ID)
			r.forbid(used[call.ID], "call id %q is used twice", call.ID)
			r.forbid(!plainName(call.Name), "call %q has no valid name", call.ID)
			r.forbid(!json.Valid([]byte(call.Arguments)) || strings.TrimSpace(call.Arguments)[0] != '{',
				"the arguments of call %q are not a JSON object", call.ID)
			used[call.ID] = true
		}
		last = m.Role
	}
	r.place = ""
	r.forbid(len(waiting) > 0, "a call has no result: %v", waiting)
	r.forbid(last != "user" && last != "tool", "the last message must be a user's or a tool's")
}

func (r *reading) checkRole(last, role string) {
	r.forbid(role != "system" && role != "user" && role != "assistant", "role %q is unknown", role)
	r.forbid(role == "system" && last != "", "a system message must come first")
	r.forbid(role == last || role == "assistant" && (last == "" || last == "system"),
		"roles must alternate, starting with user")
	r.forbid(r.dialect == Mistral && role == "user" && last == "tool", "a user message cannot follow a tool message")
}

func blank(text string) bool { return strings.TrimSpace(text) == "" }
