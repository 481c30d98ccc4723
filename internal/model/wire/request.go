package wire

import (
	"encoding/json"
	"net"
	"slices"

	"github.com/holdfast-runtime/holdfast/internal/base/rawjson"
	"github.com/holdfast-runtime/holdfast/internal/model"
	"github.com/holdfast-runtime/holdfast/thread"
)

// Request is one way to put a call. Its Effort and OutputSchema are sent if they are set.
// A concession changes a copy, and nothing that the copy shares.
type Request struct {
	model.Request
	Model string
	// Quirks are the endpoint's, with those that its refusals have shown.
	Quirks Quirks
	// MaxTokens is zero to leave the cap to the service.
	MaxTokens int

	// asked is the request as the caller made it.
	asked   *model.Request
	history History
	tail    Tail
	// omitted is what is left out of those two.
	omitted omissions
}

// omissions are what a request left out of its history, because the service refused it.
// They are kept with the reply, on every wire, so that later requests leave it out too.
type omissions struct {
	// Afresh leaves out all earlier reasoning. This reply's own is bound to that.
	Afresh bool      `json:"afresh,omitempty"`
	Blind  blindness `json:"blind,omitempty"`
	// Unread leaves out the PDFs since the last reply.
	Unread bool `json:"unread,omitempty"`
}

// blindness says which images are left out.
type blindness int

const (
	seesAll blindness = iota
	// blindToLatest covers the images since the last reply.
	blindToLatest
	blindToAll
)

func (o omissions) appliedTo(history History, tail Tail) (History, Tail) {
	if o.Afresh {
		history = history.without(Reasoning)
	}
	if o.Unread {
		tail = tail.withoutPDFs()
	}
	if o.Blind != seesAll {
		tail = tail.blind()
	}
	if o.Blind == blindToAll {
		history = history.without(images)
	}
	return history, tail
}

// addTo writes them into a reply's Opaque.
func (o omissions) addTo(opaque json.RawMessage) json.RawMessage {
	if o == (omissions{}) {
		return opaque
	}
	return append(rawjson.Read(rawjson.Of(o)), rawjson.Read(opaque)...).Encode()
}

// newRequest fits a call to all that is known of the service.
func (c *Conversation) newRequest(asked model.Request) Request {
	m := c.model
	r := Request{
		Request: asked, Model: m.endpoint.Model, Quirks: m.endpoint.Quirks,
		asked: &asked, history: c.history, tail: c.tail,
	}
	r.omitted.Unread = c.unread
	_, r.MaxTokens = m.Limits()
	r.Effort = nearestEffort(asked.Effort, r.Quirks.Efforts)
	takes := m.protocol.TakesSchema
	if r.OutputSchema != nil && (r.Quirks.NoSchema || !isObject(rawjson.Read(r.OutputSchema)) ||
		takes != nil && !takes(asked)) {
		r.OutputSchema = nil
	}
	m.lessons.apply(&r)
	if r.Quirks.ThinkingBudget && r.Effort != thread.EffortNone && r.ThinkingBudget() == 0 {
		r.Effort = ""
	}
	r.limitTools(r.Quirks.MaxTools)
	return r
}

// Head is a request up to its history.
type Head struct {
	// Options opens the object and comes before the tools. System comes after them, and
	// opens the list of messages.
	Options, System rawjson.Buffer
	// Cached asks for cache markers in the history. Each message must end in a list of blocks.
	Cached bool
}

// Open starts a head with the members that all wires share.
func (r Request) Open(capName string) Head {
	h := Head{Options: room(len(r.OutputSchema)), System: room(len(r.System))}
	h.Options.Put(`{"model":?,`, r.Model)
	h.Options.PutIf(!r.Quirks.NoStream, `"stream":true,`)
	h.Options.PutIf(r.MaxTokens > 0 && !r.Quirks.NoCap, `?:?,`, capName, r.MaxTokens)
	return h
}

// PutCacheKey writes prompt_cache_key, for a service that takes it.
func (r Request) PutCacheKey(options *rawjson.Buffer) {
	const maxKeyBytes = 64
	if len(r.CacheKey) > maxKeyBytes {
		r.CacheKey = ShortHash(r.CacheKey)
	}
	options.PutIf(r.Quirks.CacheKey && r.CacheKey != "", `"prompt_cache_key":?,`, r.CacheKey)
}

// Marker is the member that asks for a block and all before it to be cached, if the service takes it.
func (r Request) Marker() string {
	if r.Quirks.NoMarkers {
		return ""
	}
	return `,"cache_control":{"type":"ephemeral"}`
}

// Body returns the request that [Conversation.Stream] would send first.
func (c *Conversation) Body(asked model.Request) net.Buffers {
	return c.model.body(c.newRequest(asked))
}

// body is in pieces, so that the history is never copied.
func (m *Model) body(r Request) net.Buffers {
	// messageEnd closes a message's last block, and then the message.
	const messageEnd = "}]},"
	r.history, r.tail = r.omitted.appliedTo(r.history, r.tail)
	head, tail := m.protocol.Head(r), room(r.tail.size())
	m.writeTail(&tail, r.tail)
	earlier, lastReply := r.history.Buffer[:r.history.lastReply], r.history.Buffer[r.history.lastReply:]
	var marker []byte
	if head.Cached {
		// The end of the previous request is marked too, since the service looks only twenty blocks back.
		marker = []byte(r.Marker() + messageEnd)
		tail = append(tail[:len(tail)-len(messageEnd)], marker...)
		if len(earlier) == 0 {
			marker = nil
		}
		earlier = earlier[:max(len(earlier)-len(messageEnd), 0)]
	}
	tail.End("]}")
	return net.Buffers{head.Options, m.toolset(r.Tools).encoded, head.System, earlier, marker, lastReply, tail}
}

// room returns an empty buffer that will hold this much text once it is encoded.
func room(textBytes int) rawjson.Buffer {
	const overhead = 256
	return make([]byte, 0, textBytes*9/8+overhead)
}

// History is the messages up to the latest reply, encoded. What it holds is never
// overwritten, so a request in flight can share it.
type History struct {
	rawjson.Buffer
	// lastReply is where the latest reply starts.
	lastReply int
	// edits are in order, and do not overlap.
	edits []edit
}

// Content is a kind of history that a service may not accept.
type Content int

// The kinds of content.
const (
	// Reasoning is what only the service that wrote it can verify.
	Reasoning Content = iota
	// Gaps are the places where a reply has no reasoning.
	Gaps
	// EmptyTexts are those of replies that hold only calls.
	EmptyTexts
	images
)

// edit replaces a range of bytes, to rid the history of some content.
type edit struct {
	from, to int
	removes  Content
	with     string
}

// PutRemovable writes content that gives way to instead, if the service refuses its kind.
func (h *History) PutRemovable(kind Content, instead, template string, values ...any) {
	from := len(h.Buffer)
	h.Put(template, values...)
	h.edits = append(h.edits, edit{from, len(h.Buffer), kind, instead})
}

// without returns the history with no content of this kind.
func (h History) without(kind Content) History {
	if !slices.ContainsFunc(h.edits, func(e edit) bool { return e.removes == kind }) {
		return h
	}
	bare := History{Buffer: make([]byte, 0, len(h.Buffer)), lastReply: h.lastReply}
	from := 0
	for _, e := range h.edits {
		if shift := len(bare.Buffer) - from; e.removes != kind {
			e.from, e.to = e.from+shift, e.to+shift
			bare.edits = append(bare.edits, e)
			continue
		}
		bare.Buffer = append(append(bare.Buffer, h.Buffer[from:e.from]...), e.with...)
		if from = e.to; e.from < h.lastReply {
			bare.lastReply += len(e.with) - (e.to - e.from)
		}
	}
	bare.Buffer = append(bare.Buffer, h.Buffer[from:]...)
	return bare
}
