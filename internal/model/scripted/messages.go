package scripted

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"image"
	_ "image/jpeg" // for the size of an image
	_ "image/png"  // likewise
	"net/http"
	"strconv"
	"strings"
)

type messagesRequest struct {
	Model     string
	Stream    bool
	MaxTokens int `json:"max_tokens"`
	Thinking  *struct {
		Type, Display string
		Budget        int `json:"budget_tokens"`
	}
	Output struct {
		Effort string
		Format *struct {
			Type   string
			Schema json.RawMessage
		}
	} `json:"output_config"`
	System []block
	Tools  []struct {
		Name, Description string
		Schema            json.RawMessage `json:"input_schema"`
	}
	Messages []struct {
		Role    string
		Content []block
	}
}

type block struct {
	Type, Text, Signature, Data, ID, Name string

	Thinking  *string
	Input     json.RawMessage
	ToolUseID string `json:"tool_use_id"`
	IsError   bool   `json:"is_error"`
	Content   []block
	Source    struct {
		Type, URL, Data string
		MediaType       string `json:"media_type"`
	}
	Marker *struct{ Type string } `json:"cache_control"`
}

func (b block) thinks() bool { return b.Type == "thinking" || b.Type == "redacted_thinking" }

func (r *reading) readMessages() {
	var body messagesRequest
	r.decode(r.Body, &body)
	r.start(body.Model, body.Stream, body.Tools)
	r.forbid(r.Header.Get("Anthropic-Version") == "" || r.Header.Get("Authorization") != "",
		"anthropic-version is required, and the key goes in x-api-key")
	r.readMessagesOptions(&body)
	for _, tool := range body.Tools {
		r.addTool(tool.Name, tool.Schema)
	}
	if body.System != nil {
		r.place = "system: "
		r.readBlocks("system", body.System)
	}
	for i, message := range body.Messages {
		r.place = fmt.Sprintf("messages.%d: ", i)
		r.forbid(message.Role != []string{"user", "assistant"}[i%2], "roles must alternate, starting with user")
		r.readBlocks(message.Role, message.Content)
	}
	r.voice = func(s *stream) { s.speakMessages(r.digest(), r.cached) }
}

// readMessagesOptions takes a model named like Claude 5 for one that has only adaptive thinking.
func (r *reading) readMessagesOptions(body *messagesRequest) {
	r.forbid(body.MaxTokens < 1, "max_tokens is required")
	r.setEffort(body.Output.Effort, anyEffort[2:])
	if t := body.Thinking; t != nil && (t.Type != "adaptive" || t.Budget != 0) {
		r.forbid(t.Type != "enabled" || strings.HasPrefix(r.Model, "claude-sonnet-5"),
			"thinking.type is not supported by this model")
		r.forbid(t.Budget < 1024 || t.Budget >= body.MaxTokens,
			"budget_tokens must be at least 1024, and less than max_tokens")
		r.Effort = strconv.Itoa(t.Budget)
	}
	if f := body.Output.Format; f != nil {
		r.checkClosed(r.setSchema(f.Schema), false)
		r.forbid(strings.Contains(r.Schema, `"minimum"`), "output_config.format.schema: minimum is not supported")
	}
}

// readBlocks verifies thinking. As on the newest models, that is bound to all before its message.
func (r *reading) readBlocks(role string, blocks []block) {
	r.forbid(len(blocks) == 0 || blocks[len(blocks)-1].thinks(), "content is empty, or ends in thinking")
	message, results, boundTo := Message{Role: role}, 0, r.digest()
	for i, b := range blocks {
		if r.cached = b.Marker != nil; r.cached {
			r.markers++
		}
		switch {
		case b.Type == "tool_result" && role == "user" && i == results:
			results++
			result := r.open("tool")
			for _, inner := range b.Content {
				r.forbid(b.IsError && inner.Type != "text", "a result with is_error may hold only text")
				r.addBlock(result, inner)
			}
			result.ToolCallID = b.ToolUseID
		case b.Type == "tool_use" && role == "assistant":
			message.Calls = append(message.Calls, Call{b.ID, b.Name, string(b.Input)})
		case b.thinks() && role == "assistant":
			thought := *cmp.Or(b.Thinking, new(""))
			r.forbid(b.Marker != nil, "thinking cannot have cache_control")
			r.forbid(b.Type == "thinking" && (b.Thinking == nil || b.Signature == ""),
				"thinking and signature are required")
			message.Reasoning += thought
			if b.Type != "thinking" || b.Signature != seal(boundTo, thought) {
				r.unverified = fmt.Errorf("%w: the block is bound to a different conversation", ErrUnverified)
			}
		default:
			r.addBlock(&message, b)
		}
		b.Marker = nil // a signature does not cover it
		r.extend([]any{role, b})
	}
	if results < len(blocks) {
		r.Messages = append(r.Messages, message)
	}
}

func (r *reading) addBlock(m *Message, b block) {
	switch source := b.Source; {
	case b.Type == "text":
		r.addText(m, b.Text)
	case b.Type == "document" && m.Role == "user":
		pdf := decodePDF(source.Data)
		r.forbid(source.Type != "base64" || source.MediaType != "application/pdf" || pdf == "",
			"pdf.source.base64.data: The PDF specified was not valid")
		m.PDFs = append(m.PDFs, pdf)
	case b.Type != "image" || m.Role == "assistant" || m.Role == "system":
		r.forbid(true, "a block of type %q cannot stand here", b.Type)
	case source.Type == "url" && strings.HasPrefix(source.URL, "http"):
		m.Images = append(m.Images, source.URL)
	default:
		// These are the limits of a request with many images.
		const maxSide, maxBytes = 2000, 5 << 20 / 4 * 3
		data, err := base64.StdEncoding.DecodeString(source.Data)
		size, _, _ := image.DecodeConfig(bytes.NewReader(data)) // one that cannot be read has no size
		r.forbid(source.Type != "base64" || err != nil || http.DetectContentType(data) != source.MediaType,
			"an image is neither an http URL nor base64 of its media_type")
		r.forbid(max(size.Width, size.Height) > maxSide || len(data) > maxBytes, "an image exceeds 2000 pixels or 5 MB")
		m.Images = append(m.Images, "data:"+source.MediaType+";base64,"+source.Data)
	}
}

// speakMessages signs its thinking with the digest that it is bound to. It reports the input in
// three parts that do not overlap: what is new is written to the cache if the request asks.
func (s *stream) speakMessages(boundTo string, writesCache bool) {
	index, plain, written := 0, s.input-s.cached, 0
	block := func(start json.RawMessage, fill func()) {
		s.event("content_block_start", `,"index":%s,"content_block":%s`, index, start)
		fill()
		s.event("content_block_stop", `,"index":%s`, index)
		index++
	}
	delta := func(kind, member string) func(string) {
		return func(fragment string) {
			s.event("content_block_delta", `,"index":%s,"delta":{"type":%s,%s:%s}`, index, kind, member, fragment)
		}
	}
	if writesCache {
		plain, written = 0, plain
	}
	s.event("message_start", `,"message":{"id":%s,"type":"message","role":"assistant","content":[],"stop_reason":null,`+
		`"usage":{"input_tokens":%s,"cache_read_input_tokens":%s,"cache_creation_input_tokens":%s,"output_tokens":1}}`,
		s.id("msg"), plain, s.cached, written)
	s.event("ping", "")
	if len(s.reply.Reasoning) > 0 {
		block(encode(`{"type":"thinking","thinking":"","signature":""}`), func() {
			thought := s.speak(s.reply.Reasoning, delta("thinking_delta", "thinking"))
			delta("signature_delta", "signature")(seal(boundTo, thought))
		})
	}
	if len(s.reply.Text) > 0 {
		block(encode(`{"type":"text","text":""}`), func() { s.speak(s.reply.Text, delta("text_delta", "text")) })
	}
	finish := s.calls(func(i int, call Call) {
		start := encode(`{"type":"tool_use","id":%s,"name":%s,"input":{}}`, s.callID("toolu", i), call.Name)
		block(start, func() { s.arguments(i, delta("input_json_delta", "partial_json")) })
	})
	var details json.RawMessage
	if s.reply.Refusal != "" {
		finish, details = "refusal", encode(`{"type":"refusal","explanation":%s}`, s.reply.Refusal)
	}
	reasons := map[string]string{
		"stop": "end_turn", "tool_calls": "tool_use", "length": "max_tokens", "content_filter": "refusal",
	}
	s.event("message_delta", `,"delta":{"stop_reason":%s,"stop_details":%s},"usage":{"output_tokens":%s}`,
		cmp.Or(reasons[finish], finish), details, s.output)
	s.event("message_stop", "")
}
