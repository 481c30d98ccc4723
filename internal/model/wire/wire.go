// Package wire is all that the model wires share: the repair of a history, the HTTP
// exchange with its timers, and the answer to a refusal. A wire adds only a [Protocol].
package wire

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"net/http"
	"net/url"
	"sync/atomic"
	"time"

	"github.com/holdfast-runtime/holdfast/internal/base/rawjson"
	"github.com/holdfast-runtime/holdfast/internal/base/sse"
	"github.com/holdfast-runtime/holdfast/internal/base/text"
	"github.com/holdfast-runtime/holdfast/internal/model"
	"github.com/holdfast-runtime/holdfast/thread"
)

// Protocol is one wire: how a request is written, and how a reply is read. A request is a
// JSON object that ends in its list of messages, so that each extends the one before.
type Protocol struct {
	// Name starts an origin, Title is for people, and Path follows the base URL.
	Name, Title, Path string
	// Tool is a template for a tool's name, description and schema.
	Tool string
	Head func(Request) Head
	// WriteReply and WriteTail write messages, each followed by a comma.
	WriteReply func(*History, Quirks, Reply)
	WriteTail  func(*rawjson.Buffer, Quirks, Tail)
	NewDecoder func(*Output) Decoder

	// The rest is optional.

	// MaxImageBytes bounds an inline image's base64, and says that the service also
	// refuses one whose bytes are not of a common format.
	MaxImageBytes int
	// DefaultMaxTokens is for a wire that demands a cap on output.
	DefaultMaxTokens int
	// Authorize replaces the bearer token with the wire's own headers.
	Authorize func(Endpoint, http.Header)
	// TakesID reports whether a call may be sent under its stored id. By default a [Plain] one may.
	TakesID func(q Quirks, id string, own bool) bool
	// TakesSchema reports whether an answer's schema is worth sending. By default it is.
	TakesSchema func(model.Request) bool
	// Adapt adds the quirks that follow from a model's name.
	Adapt func(model string, q *Quirks)
}

// Decoder reads one reply into an [Output]. It never sees an event that is named error, or
// does not start as JSON does.
type Decoder interface {
	// Event sets the output's Finished, once the reply is whole.
	Event(event sse.Event) error
	// Whole takes the answer of a server that does not stream, or returns [ErrOtherProtocol].
	Whole(data []byte) error
	// End says how a finished reply stopped, and gives the service's word for that.
	End() (stop model.Stop, why string, err error)
}

// Model is one model on one endpoint. It is safe for concurrent use.
type Model struct {
	endpoint Endpoint
	protocol Protocol
	url      string
	base     *url.URL
	origin   string
	redactor text.Redactor
	// lastTools spares most requests the encoding of their tools.
	lastTools atomic.Pointer[toolset]
	lessons   lessons
	served    served
}

// New returns the model at an endpoint. It does no I/O.
func New(protocol Protocol, endpoint Endpoint) (*Model, error) {
	base, err := url.Parse(endpoint.BaseURL)
	if err != nil || base.Host == "" {
		return nil, errors.New("base_url is not an http or https URL")
	}
	endpoint.MaxOutputTokens = cmp.Or(endpoint.MaxOutputTokens, protocol.DefaultMaxTokens)
	m := &Model{endpoint: endpoint, protocol: protocol, redactor: text.NewEagerRedactor(endpoint.Key)}
	m.url, m.base = base.JoinPath(protocol.Path).String(), base
	for _, values := range base.Query() {
		m.redactor.Add(values...)
	}
	sum := sha256.Sum256([]byte(endpoint.Name + "\x00" + m.url + "\x00" + endpoint.Model))
	m.origin = protocol.Name + "-" + hex.EncodeToString(sum[:8])
	return m, nil
}

// Origin implements [model.Model].
func (m *Model) Origin() string { return m.origin }

// NewConversation implements [model.Model].
func (m *Model) NewConversation() model.Conversation {
	return &Conversation{model: m, usedIDs: idSet{}}
}

// Endpoint says where a model is and how to talk to it.
type Endpoint struct {
	// Name tells apart routes that share a URL and a model but not a key.
	Name    string
	BaseURL string
	Model   string
	// Key is sent unless it is empty.
	Key string
	// KeyHint tells the user what to check if the service refuses the key.
	KeyHint string
	// Window is zero if it is not known, and MaxOutputTokens to leave the cap to the service.
	Window, MaxOutputTokens int
	// AskWindow lets the server say how large a window it has. The cap then shrinks to
	// fit that, unless it is ChosenCap: the user's own.
	AskWindow, ChosenCap bool
	// Version, if set, replaces the version of the wire that is asked for.
	Version string
	// IdleTimeout bounds the wait for more output, and CallTimeout, if set, the whole of a request.
	IdleTimeout, CallTimeout time.Duration
	Quirks                   Quirks
	// Transport is used directly, so no redirect is ever followed.
	Transport http.RoundTripper
}

// Quirks are the ways in which a service departs from its wire's common dialect. The
// zero value suits an unknown server.
type Quirks struct {
	// TextOnly replaces images with a note.
	TextOnly bool
	// MaxTools is zero if there is no known limit.
	MaxTools int
	// CacheKey sends prompt_cache_key, on the wires that have it.
	CacheKey bool
	// Summaries asks for readable reasoning, on the wires that hide it.
	Summaries bool
	// Efforts lists those that the model takes. With none, none is sent.
	Efforts []thread.Effort
	// On Messages, Adaptive lets the model decide when to think. ThinkingBudget sends
	// an effort as a number of tokens instead and, with EffortAndBudget, as well.
	Adaptive, ThinkingBudget, EffortAndBudget bool
	// BoundReasoning says that signed reasoning is refused once anything before it has changed.
	BoundReasoning bool
	// Each of these leaves out a field, on the wires that have it: stream, the output
	// cap, cache_control, and on Responses include and store.
	NoStream, NoCap, NoMarkers, NoInclude, NoStore bool
	// NoSchema is for services that cannot enforce an answer's schema.
	NoSchema bool

	// The rest concern only Chat Completions.

	// NoStreamOptions is for services that refuse the request for usage.
	NoStreamOptions bool
	// ToolStream is for services that hold a call back until it is whole, unless asked.
	ToolStream bool
	// NoSystem is for models that have no system role.
	NoSystem bool
	// CompletionTokensCap sends the output cap as max_completion_tokens.
	CompletionTokensCap bool
	// CacheControl asks for prompt caching, where it is off unless asked for.
	CacheControl bool
	Reasoning    Replay
	// ThinkingSwitch is for services that turn reasoning off by a field of its own.
	ThinkingSwitch bool
	// NestedEffort sends the effort inside a reasoning object.
	NestedEffort bool
	// ReportsCost is for services whose usage has the call's cost in dollars.
	ReportsCost bool
	// SignedCalls is for services that want a thought signature on the first
	// call of every reply.
	SignedCalls bool
	// ShortCallIDs is for services that take only ids of nine alphanumerics.
	ShortCallIDs bool
	// NoUserAfterTool is for services that want an assistant message between.
	NoUserAfterTool bool
}

// Replay says how a model's reasoning goes back to it. Reasoning of another
// origin never does.
type Replay int

// The ways to replay reasoning.
const (
	// ReplayKnown returns what came as reasoning_content or reasoning_details:
	// the services that write those fields also read them.
	ReplayKnown Replay = iota
	// ReplayAll also returns what came as reasoning.
	ReplayAll
	// ReplayRequired puts reasoning_content on every assistant message, with a
	// placeholder where there is none.
	ReplayRequired
	// ReplayNone returns nothing.
	ReplayNone
)
