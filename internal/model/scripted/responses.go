package scripted

import (
	"encoding/json"
	"fmt"
	"slices"
)

type responsesRequest struct {
	Model     string
	Stream    bool
	Store     *bool
	Include   []string
	Reasoning struct{ Summary, Effort string }
	Text      *struct {
		Format struct {
			Type string
			format
		}
	}
	MaxOutputTokens int    `json:"max_output_tokens"`
	PromptCacheKey  string `json:"prompt_cache_key"`
	Tools           []struct {
		Type   string
		Strict *bool
		function
	}
	Input []json.RawMessage
}

type inputItem struct {
	Type, ID, Role, Status, Phase, Name, Arguments, Output string

	CallID  string `json:"call_id"`
	Content []struct {
		Type, Text, Detail string
		Annotations        []json.RawMessage
		ImageURL           string `json:"image_url"`
		inlineFile
	}
}

type reasoningItem struct {
	Type      string        `json:"type"`
	ID        string        `json:"id"`
	Summary   []summaryPart `json:"summary"`
	Encrypted string        `json:"encrypted_content,omitempty"`
}

type summaryPart struct {
	Type string `json:"type"`
	Text string `json:"text"`
}

// sealedFor covers the whole item, so that any change to it is noticed.
func (i reasoningItem) sealedFor(account string) string {
	return seal(account, i.ID, string(encode("%s", i.Summary)))
}

// itemReader gathers the items of each reply into one message, and verifies their reasoning.
type itemReader struct {
	*reading
	// account is the model and key that reasoning is encrypted for.
	account string
	// reasoned says that the reply so far has reasoning, and afterReasoning that its last item is that.
	reasoned, afterReasoning bool
}

func (r *reading) readResponses() {
	var body responsesRequest
	r.decode(r.Body, &body)
	r.start(body.Model, body.Stream, body.Tools)
	r.forbid(body.Store == nil || *body.Store, "the test model stores nothing: set store to false")
	r.forbid(len(body.PromptCacheKey) > 64, "prompt_cache_key is too long")
	r.setEffort(body.Reasoning.Effort, anyEffort[1:])
	if body.Text != nil {
		r.setFormat(body.Text.Format.Type, body.Text.Format.format)
	}
	for _, tool := range body.Tools {
		r.forbid(tool.Type != "function" || tool.Strict == nil || *tool.Strict,
			"tool %q is not a function with strict set to false", tool.Name)
		r.addTool(tool.Name, tool.Parameters)
	}
	items := itemReader{reading: r, account: body.Model + r.Header.Get("Authorization")}
	for i, raw := range body.Input {
		r.place = fmt.Sprintf("input[%d]: ", i)
		var reasoning reasoningItem
		if _ = json.Unmarshal(raw, &reasoning); reasoning.Type == "reasoning" { // what does not decode fails to verify
			items.readReasoning(reasoning)
		} else {
			items.read(raw)
		}
		r.extend(raw)
	}
	encrypts := slices.Contains(body.Include, "reasoning.encrypted_content")
	r.voice = func(s *stream) { s.speakResponses(items.account, encrypts) }
}

// reply returns the message of the reply in progress.
func (r *itemReader) reply() *Message {
	if last := len(r.Messages) - 1; last >= 0 && r.Messages[last].Role == "assistant" {
		return &r.Messages[last]
	}
	return r.open("assistant")
}

func (r *itemReader) readReasoning(item reasoningItem) {
	r.forbid(item.Encrypted == "", "reasoning %q cannot be looked up, since store is false", item.ID)
	if item.Encrypted != item.sealedFor(r.account) {
		r.unverified = fmt.Errorf("%w: the encrypted content could not be verified", ErrUnverified)
	}
	reply := r.reply()
	for _, part := range item.Summary {
		reply.Reasoning += part.Text
	}
	r.reasoned, r.afterReasoning = true, true
}

func (r *itemReader) read(raw json.RawMessage) {
	var item inputItem
	r.decode(raw, &item)
	ofReply := item.Type == "function_call" || item.Role == "assistant"
	r.reasoned = r.reasoned && ofReply
	r.forbid(r.afterReasoning && !ofReply, "reasoning is the last item of a reply")
	r.forbid(item.ID != "" && !r.reasoned, "item %q has an id and no reasoning before it", item.ID)
	if r.afterReasoning && item.ID == "" {
		r.unverified = fmt.Errorf("%w: it was provided without its required following item", ErrUnverified)
	}
	switch r.afterReasoning = false; {
	case item.Type == "function_call":
		reply := r.reply()
		reply.Calls = append(reply.Calls, Call{item.CallID, item.Name, item.Arguments})
	case item.Type == "function_call_output":
		r.Messages = append(r.Messages, Message{Role: "tool", ToolCallID: item.CallID, Content: item.Output})
	case item.Type != "message":
		r.forbid(true, "type %q is unknown", item.Type)
	case ofReply:
		r.addContent(r.reply(), item, "output_text")
	default:
		r.addContent(r.open(item.Role), item, "input_text")
	}
}

func (r *itemReader) addContent(m *Message, item inputItem, textType string) {
	for _, part := range item.Content {
		if part.Type == textType {
			r.addText(m, part.Text)
			continue
		}
		if part.Type == "input_file" {
			r.forbid(part.pdf() == "" || m.Role != "user", "an input_file needs a filename, and a PDF as a data URL")
			m.PDFs = append(m.PDFs, part.pdf())
			continue
		}
		image := part.Type == "input_image" && part.Detail != "" && imageURL(part.ImageURL)
		r.forbid(!image || m.Role != "user", "a part of type %q cannot stand here", part.Type)
		m.Images = append(m.Images, part.ImageURL)
	}
}

// speakResponses encrypts its reasoning for the account, if the request asked for what it can send back.
func (s *stream) speakResponses(account string, encrypts bool) {
	items := []json.RawMessage{}
	item := func(stage string, value json.RawMessage) {
		if s.event("response.output_item."+stage, `,"output_index":%s,"item":%s`, len(items), value); stage == "done" {
			items = append(items, value)
		}
	}
	delta := func(kind, itemID string) func(string) {
		return func(fragment string) {
			s.event("response."+kind+".delta", `,"item_id":%s,"output_index":%s,"content_index":0,"delta":%s`,
				itemID, len(items), fragment)
		}
	}
	s.event("response.created", `,"response":{"id":%s,"status":"in_progress","output":[],"error":null,"usage":null}`,
		s.id("resp"))
	if len(s.reply.Reasoning) > 0 {
		thought := reasoningItem{Type: "reasoning", ID: s.id("rs"), Summary: []summaryPart{}}
		item("added", encode("%s", thought))
		if text := s.speak(s.reply.Reasoning, delta("reasoning_summary_text", thought.ID)); text != "" {
			thought.Summary = append(thought.Summary, summaryPart{"summary_text", text})
		}
		if encrypts {
			thought.Encrypted = thought.sealedFor(account)
		}
		item("done", encode("%s", thought))
	}
	if len(s.reply.Text) > 0 {
		const head = `{"type":"message","id":%s,"role":"assistant","phase":"commentary","content":`
		item("added", encode(head+`[]}`, s.id("msg")))
		text := s.speak(s.reply.Text, delta("output_text", s.id("msg")))
		item("done", encode(head+`[{"type":"output_text","annotations":[],"text":%s}]}`, s.id("msg"), text))
	}
	finish := s.calls(func(i int, call Call) {
		const form = `{"type":"function_call","id":%s,"call_id":%s,"name":%s,"arguments":%s}`
		id := fmt.Sprintf("%s_%d", s.id("fc"), i)
		item("added", encode(form, id, s.callID("call", i), call.Name, ""))
		s.arguments(i, delta("function_call_arguments", id))
		item("done", encode(form, id, s.callID("call", i), call.Name, call.Arguments))
	})
	if why := s.reply.Refusal; why != "" {
		item("done", encode(`{"type":"message","role":"assistant","content":[{"type":"refusal","refusal":%s}]}`, why))
	}
	status, details := "incomplete", encode(`{"reason":%s}`, finish)
	switch finish {
	case "stop", "tool_calls":
		status, details = "completed", nil
	case "length":
		details = encode(`{"reason":"max_output_tokens"}`)
	}
	s.event("response."+status, `,"response":{"id":%s,"status":%s,"error":null,"incomplete_details":%s,"output":%s,`+
		`"usage":{"input_tokens":%s,"input_tokens_details":{"cached_tokens":%s},`+
		`"output_tokens":%s,"output_tokens_details":{"reasoning_tokens":%s},"total_tokens":%s}}`,
		s.id("resp"), status, details, items, s.input, s.cached, s.output, s.reasoning, s.input+s.output)
}
