// Package chat speaks the streaming Chat Completions wire, in the dialects of
// the services that offer it.
package chat

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"net/http"
	"net/url"
	"sync/atomic"
	"time"

	"github.com/holdfast-runtime/holdfast/internal/model"
)

// Endpoint says where a model is and how to talk to it.
type Endpoint struct {
	// Name tells apart routes that share a URL and a model but not a key.
	Name    string
	BaseURL string
	Model   string
	// Key is sent as a bearer token unless it is empty.
	Key string
	// KeyHint tells the user what to check if the service refuses the key.
	KeyHint string
	// MaxOutputTokens is zero to leave the cap to the service.
	MaxOutputTokens int
	IdleTimeout     time.Duration
	Quirks          Quirks
	// Transport is used directly, so no redirect is ever followed.
	Transport http.RoundTripper
}

// Quirks are the ways in which a service departs from the common dialect. The
// zero value suits an unknown server.
type Quirks struct {
	// NoStreamOptions is for services that refuse the request for usage.
	NoStreamOptions bool
	// CompletionTokensCap sends the output cap as max_completion_tokens.
	CompletionTokensCap bool
	// CacheKey sends prompt_cache_key.
	CacheKey bool
	// CacheControl asks for prompt caching, where it is off unless asked for.
	CacheControl bool
	Reasoning    Replay
	// SignedCalls is for services that want a thought signature on the first
	// call of every reply.
	SignedCalls bool
	// ShortCallIDs is for services that take only ids of nine alphanumerics.
	ShortCallIDs bool
	// NoUserAfterTool is for services that want an assistant message between.
	NoUserAfterTool bool
	// TextOnly replaces images with a note.
	TextOnly bool
	// MaxTools is zero if there is no known limit.
	MaxTools int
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

// Model is one model on a Chat Completions endpoint. It is safe for concurrent
// use.
type Model struct {
	endpoint Endpoint
	url      string
	origin   string
	redactor model.Redactor
	// lastTools spares most requests the encoding of their tools.
	lastTools atomic.Pointer[toolset]
}

// New returns the model at an endpoint. It does no I/O.
func New(endpoint Endpoint) (*Model, error) {
	base, err := url.Parse(endpoint.BaseURL)
	if err != nil || base.Host == "" {
		return nil, errors.New("base_url is not an http or https URL")
	}
	m := &Model{endpoint: endpoint, redactor: model.Redactor{endpoint.Key}}
	m.url = base.JoinPath("chat", "completions").String()
	for _, values := range base.Query() {
		m.redactor = append(m.redactor, values...)
	}
	sum := sha256.Sum256([]byte(endpoint.Name + "\x00" + m.url + "\x00" + endpoint.Model))
	m.origin = "chat-" + hex.EncodeToString(sum[:8])
	return m, nil
}

// Origin implements [model.Model].
func (m *Model) Origin() string { return m.origin }

// NewConversation implements [model.Model].
func (m *Model) NewConversation() model.Conversation {
	return &conversation{model: m, usedIDs: idSet{}}
}
