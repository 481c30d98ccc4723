package scripted

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
)

// Dialect is a Chat Completions service whose own rules add to those that all share.
type Dialect string

// The dialects.
const (
	// Common has only the rules that a client must keep with any server.
	Common Dialect = ""
	// OpenAI refuses max_tokens and replayed reasoning.
	OpenAI Dialect = "openai"
	// DeepSeek wants reasoning_content with every tool call, and no images.
	DeepSeek Dialect = "deepseek"
	// Gemini streams calls with no index, and wants their signatures back.
	Gemini Dialect = "gemini"
	// Groq refuses reasoning_content, and more than 128 tools.
	Groq Dialect = "groq"
	// Mistral refuses most options, long call ids, and a user after a tool.
	Mistral Dialect = "mistral"
	// OpenRouter takes cache markers on the parts of a message.
	OpenRouter Dialect = "openrouter"
)

var (
	dialectEfforts = map[Dialect][]string{
		Common: anyEffort, OpenAI: anyEffort, OpenRouter: anyEffort,
		DeepSeek: {"low", "high", "max"}, Mistral: {"none", "high"}, Gemini: {"minimal", "low", "medium", "high"},
	}
	chatID    = matcher(`^[!-~]{1,40}$`)
	mistralID = matcher(`^[A-Za-z0-9]{9}$`)
	signature = matcher(`^skip_thought_signature_validator$|^` + signaturePrefix)
)

// Check says why the service would refuse a request's body, if it would.
func (d Dialect) Check(body []byte) error {
	_, err := Chat.read(d, body, nil)
	return err
}

// chatRequest lists every field that some service takes. Any other is refused.
type chatRequest struct {
	Model         string
	Stream        bool
	StreamOptions *struct {
		IncludeUsage bool `json:"include_usage"`
	} `json:"stream_options"`
	MaxTokens           int    `json:"max_tokens"`
	MaxCompletionTokens int    `json:"max_completion_tokens"`
	PromptCacheKey      string `json:"prompt_cache_key"`
	ReasoningEffort     string `json:"reasoning_effort"`
	Reasoning           *struct{ Effort string }
	Thinking            *struct{ Type string }
	ResponseFormat      *struct {
		Type   string
		Format format `json:"json_schema"`
	} `json:"response_format"`
	Tools []struct {
		Type     string
		Function function
	}
	Messages []chatMessage
}

type function struct {
	Name, Description string
	Parameters        json.RawMessage
}

type chatMessage struct {
	Role       string
	Content    chatContent
	ToolCallID string `json:"tool_call_id"`
	Calls      []struct {
		Index    *int
		ID, Type string
		Function struct{ Name, Arguments string }
		Extra    struct {
			Google struct {
				Signature string `json:"thought_signature"`
			}
		} `json:"extra_content"`
	} `json:"tool_calls"`
	Reasoning        *string
	ReasoningContent *string         `json:"reasoning_content"`
	ReasoningDetails json.RawMessage `json:"reasoning_details"`
}

// chatContent is a string or a list of parts.
type chatContent struct {
	Text     string
	Images   []string
	PDFs     []string
	isString bool
	markers  int
}

func (c *chatContent) UnmarshalJSON(data []byte) error {
	if c.isString = data[0] == '"'; c.isString {
		return json.Unmarshal(data, &c.Text)
	}
	var parts []struct {
		Type, Text string
		Image      struct{ URL string } `json:"image_url"`
		File       inlineFile
		Marker     json.RawMessage `json:"cache_control"`
	}
	err := json.Unmarshal(data, &parts)
	var texts []string
	for _, part := range parts {
		switch c.markers += min(len(part.Marker), 1); {
		case part.Type == "text" && !blank(part.Text):
			texts = append(texts, part.Text)
		case part.Type == "image_url" && imageURL(part.Image.URL):
			c.Images = append(c.Images, part.Image.URL)
		case part.Type == "file" && part.File.pdf() != "":
			c.PDFs = append(c.PDFs, part.File.pdf())
		default:
			return fmt.Errorf("a part of type %q is empty, or is neither text nor an image with a usable URL",
				part.Type)
		}
	}
	c.Text = strings.Join(texts, "\n\n")
	return err
}

func (m chatMessage) message() Message {
	message := Message{
		Role: m.Role, Content: m.Content.Text, Images: m.Content.Images, PDFs: m.Content.PDFs, ToolCallID: m.ToolCallID,
		Reasoning: *cmp.Or(m.ReasoningContent, new("")),
	}
	for _, call := range m.Calls {
		message.Calls = append(message.Calls, Call{call.ID, call.Function.Name, call.Function.Arguments})
	}
	return message
}

// Decode fills in the model, tools and messages of a Chat Completions request that [Start] has left unread.
func (r *Request) Decode() error {
	var body chatRequest
	err := json.Unmarshal(r.Body, &body)
	for _, tool := range body.Tools {
		r.Tools = append(r.Tools, tool.Function.Name)
	}
	for _, m := range body.Messages {
		r.Messages = append(r.Messages, m.message())
	}
	r.Model = body.Model
	r.takeSystem()
	return err
}

func (r *reading) readChat() {
	var body chatRequest
	r.decode(r.Body, &body)
	r.start(body.Model, body.Stream, body.Tools)
	d, asksForUsage := r.dialect, body.StreamOptions != nil && body.StreamOptions.IncludeUsage
	r.voice = func(s *stream) { s.speakChat(d, r.Model, asksForUsage || d == Mistral) }
	if r.validID = chatID; d == Mistral {
		r.validID = mistralID
	}
	r.readChatOptions(&body)
	r.forbid(body.Tools != nil && len(body.Tools) == 0, "tools is an empty list")
	r.forbid(len(body.Tools) > 128 && (d == Groq || d == OpenAI), "tools has more than 128 entries")
	for _, tool := range body.Tools {
		r.forbid(tool.Type != "function", "tool %q is not a function", tool.Function.Name)
		r.addTool(tool.Function.Name, tool.Function.Parameters)
	}
	for i, m := range body.Messages {
		r.place = fmt.Sprintf("messages[%d]: ", i)
		r.readChatMessage(m)
	}
}

func (r *reading) readChatOptions(body *chatRequest) {
	d := r.dialect
	r.forbid(d == Mistral && (body.StreamOptions != nil || body.MaxCompletionTokens != 0),
		"stream_options and max_completion_tokens are not permitted")
	r.forbid(d == OpenAI && body.MaxTokens != 0, "max_tokens is not supported: use max_completion_tokens")
	r.forbid(body.PromptCacheKey != "" && d != OpenAI && d != Mistral || len(body.PromptCacheKey) > 64,
		"prompt_cache_key is unknown or too long")
	r.forbid(body.Reasoning != nil && d != OpenRouter || body.Thinking != nil && d != DeepSeek,
		"reasoning and thinking are unknown")
	switch {
	case body.Reasoning != nil:
		r.setEffort(body.Reasoning.Effort, dialectEfforts[d])
	case body.Thinking != nil && body.Thinking.Type == "disabled":
		r.Effort = "none"
	default:
		r.setEffort(body.ReasoningEffort, dialectEfforts[d])
	}
	if f := body.ResponseFormat; f != nil {
		r.forbid(d == DeepSeek, "this response_format type is unavailable now")
		r.forbid(len(body.Tools) > 0 && d != OpenAI, "response_format cannot be combined with tools")
		r.setFormat(f.Type, f.Format)
	}
}

func (r *reading) readChatMessage(m chatMessage) {
	d, message := r.dialect, m.message()
	reasons := m.ReasoningContent != nil || m.Reasoning != nil || m.ReasoningDetails != nil
	r.forbid(m.Role != "user" && !m.Content.isString && (d != OpenRouter || message.Images != nil),
		"content must be a string")
	r.forbid(m.Content.markers > 0 && d != OpenRouter, "cache_control is unknown")
	r.forbid(m.Calls != nil && len(m.Calls) == 0, "tool_calls is an empty list")
	r.forbid(m.Role != "assistant" && (reasons || m.Calls != nil), "only an assistant reasons or makes calls")
	r.forbid(reasons && d != Common && d != DeepSeek && d != OpenRouter, "reasoning cannot be sent back")
	r.forbid(d == DeepSeek && len(m.Calls) > 0 && message.Reasoning == "",
		"reasoning_content must be sent back with tool calls")
	r.forbid(d == DeepSeek && message.Images != nil, "this model takes no images")
	r.forbid(message.PDFs != nil && (m.Role != "user" || d == DeepSeek), "unsupported content[].type")
	for i, call := range m.Calls {
		r.forbid(call.Type != "function", "call %q is not of a function", call.ID)
		r.forbid(d == Gemini && i == 0 && !signature(call.Extra.Google.Signature),
			"call %q lacks a valid thought_signature", call.ID)
	}
	r.Messages, r.markers = append(r.Messages, message), r.markers+m.Content.markers
	r.extend(m)
}

// speakChat reports usage only if it counts. Most services do that only when asked.
func (s *stream) speakChat(d Dialect, model string, counts bool) {
	head := encode(`data: {"id":%s,"object":"chat.completion.chunk","model":%s,`, s.id("chatcmpl"), model)
	chunk := func(members string, values ...any) { s.write(slices.Concat(head, encode(members+"}\n\n", values...))) }
	delta := func(members string, values ...any) {
		chunk(`"choices":[{"index":0,"delta":{`+members+`},"finish_reason":null}]`, values...)
	}
	s.write([]byte(": keep-alive\n\n"))
	delta(`"role":"assistant"`)
	s.speak(s.reply.Reasoning, func(fragment string) { delta(`"reasoning_content":%s`, fragment) })
	s.speak(s.reply.Text, func(fragment string) { delta(`"content":%s`, fragment) })
	finish := s.calls(func(i int, call Call) {
		id, index, extra := s.callID("call", i), fmt.Sprintf(`"index":%d,`, i), ""
		switch {
		case d == Mistral:
			id = cmp.Or(call.ID, fmt.Sprintf("c%05d%03d", s.number, i))
		case d == Gemini && i == 0:
			index, extra = "", `,"extra_content":{"google":{"thought_signature":"`+seal(id)+`"}}`
		case d == Gemini:
			index = ""
		}
		delta(`"tool_calls":[{`+index+`"id":%s,"type":"function","function":{"name":%s,"arguments":""}`+extra+`}]`,
			id, call.Name)
		s.arguments(i, func(half string) { delta(`"tool_calls":[{`+index+`"function":{"arguments":%s}}]`, half) })
	})
	if s.reply.Refusal != "" {
		delta(`"refusal":%s`, s.reply.Refusal)
	}
	if d == Gemini {
		finish = cmp.Or(s.reply.Finish, "stop")
	}
	chunk(`"choices":[{"index":0,"delta":{},"finish_reason":%s}]`, finish)
	if total := s.input + s.output; counts && total > 0 {
		chunk(`"choices":[],"usage":{"prompt_tokens":%s,"completion_tokens":%s,"total_tokens":%s,`+
			`"prompt_tokens_details":{"cached_tokens":%s},"completion_tokens_details":{"reasoning_tokens":%s}}`,
			s.input, s.output, total, s.cached, s.reasoning)
	}
	s.write([]byte("data: [DONE]\n\n"))
}
