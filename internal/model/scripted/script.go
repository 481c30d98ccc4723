package scripted

import (
	"context"
	"net/http"
	"strings"
)

// Request is a valid request, as a script sees it: in the shape of Chat
// Completions, whatever its wire.
type Request struct {
	Wire   Wire
	Model  string
	System string
	// Messages leaves out the system message.
	Messages []Message
	// Tools names the tools on offer.
	Tools []string
	// Effort is a level, or on Messages a budget in tokens. Schema is the answer's.
	Effort, Schema string
	Body           []byte
	Header         http.Header
}

// Message is one message of a request's history.
type Message struct {
	Role, Content, ToolCallID string
	// Reasoning is the readable reasoning that was sent back.
	Reasoning string
	Calls     []Call
	Images    []string
	// PDFs holds the content of each.
	PDFs []string
}

// Call is a tool call. In a [Reply], an empty ID is generated.
type Call struct {
	ID, Name, Arguments string
}

// takeSystem moves the system message out of the history.
func (r *Request) takeSystem() {
	if len(r.Messages) > 0 && r.Messages[0].Role == "system" {
		r.System, r.Messages = r.Messages[0].Content, r.Messages[1:]
	}
}

// remarkLead begins what the runtime adds to a prompt, such as a new date or posture.
const remarkLead = "\n\n[From the runtime:"

// Said returns a message's text without the runtime's remark.
func (m Message) Said() string {
	said, _, _ := strings.Cut(m.Content, remarkLead)
	return said
}

// LastUser returns what was said in the last user message.
func (r *Request) LastUser() string {
	return Message{Content: strings.Join(r.since("user"), "")}.Said()
}

// Remark returns the rest of that message.
func (r *Request) Remark() string { return strings.Join(r.since("user"), "")[len(r.LastUser()):] }

// Results returns the tool results since the last user message.
func (r *Request) Results() []string { return r.since("tool") }

// Step counts the assistant messages since the last user message.
func (r *Request) Step() int { return len(r.since("assistant")) }

// since returns what a role has said from the last user message on.
func (r *Request) since(role string) (contents []string) {
	for _, message := range r.Messages {
		if message.Role == "user" {
			contents = nil
		}
		if message.Role == role {
			contents = append(contents, message.Content)
		}
	}
	return contents
}

// Reply is a script's answer.
type Reply struct {
	// Reasoning and Text are sent one fragment to a chunk.
	Reasoning, Text []string
	Calls           []Call
	// Finish is "stop" or "tool_calls" unless it is set. The other wires
	// translate "length" and "content_filter", and pass on any other reason.
	Finish string
	// Refusal ends the reply as one that the service refused, with this explanation.
	Refusal string

	// Status and Body, if either is set, are sent in place of a stream.
	Status int
	Body   string
	Header http.Header

	// Usage, if set, replaces the server's own count.
	Usage *Usage

	// Pace is called before each fragment, once all before it is flushed, and returns
	// what to send for it. Its context is like Pause's.
	Pace func(ctx context.Context, fragment string) string
	// Pause is called once the text is flushed, before the calls and the
	// finish. Its context ends when the client leaves or the test ends.
	Pause func(ctx context.Context)
	// Cut drops the connection half way through the last call's arguments or,
	// with no calls, before the finish.
	Cut bool
}

func (r Reply) raw() bool { return r.Status != 0 || r.Body != "" }

// Usage counts tokens. On Chat Completions, a zero one is not reported.
type Usage struct{ Input, Output int }

// Say is a reply of text.
func Say(fragments ...string) Reply { return Reply{Text: fragments} }

// Use is a reply of one tool call.
func Use(name, arguments string) Reply {
	return Reply{Calls: []Call{{Name: name, Arguments: arguments}}}
}

// Raw is a stream of exactly these events' data, for the shapes that a
// well-behaved server does not send.
func Raw(events ...string) Reply {
	var body []byte
	for _, data := range events {
		body = append(body, "data: "+data+"\n\n"...)
	}
	return Reply{Status: http.StatusOK, Body: string(body), Header: http.Header{"Content-Type": {"text/event-stream"}}}
}
