package chat

import (
	"bytes"
	"encoding/json"
	"regexp"
	"unicode/utf8"

	"github.com/holdfast-runtime/holdfast/thread"
)

// chunk is one event of a stream, or a whole reply. Members whose type differs
// between servers stay encoded.
type chunk struct {
	Choices []choice        `json:"choices"`
	Usage   json.RawMessage `json:"usage"`
	Groq    struct {
		Usage json.RawMessage `json:"usage"`
		Error json.RawMessage `json:"error"`
	} `json:"x_groq"`
	Error json.RawMessage `json:"error"`
}

type choice struct {
	Delta   delta           `json:"delta"`
	Message *delta          `json:"message"`
	Finish  string          `json:"finish_reason"`
	Usage   json.RawMessage `json:"usage"`
	Error   json.RawMessage `json:"error"`
}

type delta struct {
	// Content is a string or a list of [contentPart].
	Content          json.RawMessage `json:"content"`
	ReasoningContent json.RawMessage `json:"reasoning_content"`
	Reasoning        json.RawMessage `json:"reasoning"`
	Details          json.RawMessage `json:"reasoning_details"`
	Refusal          string          `json:"refusal"`
	Calls            []callDelta     `json:"tool_calls"`
}

type contentPart struct {
	Text string `json:"text"`
	// Thinking is a string or a list of text parts.
	Thinking json.RawMessage `json:"thinking"`
}

type callDelta struct {
	Index    *int   `json:"index"`
	ID       string `json:"id"`
	Function struct {
		Name string `json:"name"`
		// Arguments is a fragment of JSON in a string, or a whole object.
		Arguments json.RawMessage `json:"arguments"`
	} `json:"function"`
	Extra json.RawMessage `json:"extra_content"`
}

type wireUsage struct {
	Prompt        int64 `json:"prompt_tokens"`
	Completion    int64 `json:"completion_tokens"`
	Total         int64 `json:"total_tokens"`
	CacheHit      int64 `json:"prompt_cache_hit_tokens"`
	Cached        int64 `json:"cached_tokens"`
	PromptDetails struct {
		Cached     int64 `json:"cached_tokens"`
		CacheWrite int64 `json:"cache_write_tokens"`
	} `json:"prompt_tokens_details"`
	CompletionDetails struct {
		Reasoning int64 `json:"reasoning_tokens"`
	} `json:"completion_tokens_details"`
}

// readUsage returns nil for usage that counts nothing: unknown is not zero.
func readUsage(raw json.RawMessage) *thread.Usage {
	if !present(raw) {
		return nil
	}
	wire := member[wireUsage](raw)
	input := max(wire.Prompt, 0)
	// Some services leave reasoning out of the completion but not of the total.
	output := max(wire.Completion, max(wire.Total, input)-input)
	if input == 0 && output == 0 {
		return nil
	}
	hit := min(max(wire.PromptDetails.Cached, wire.CacheHit, wire.Cached, 0), input)
	return &thread.Usage{
		InputTokens:      input,
		OutputTokens:     output,
		CacheHitTokens:   hit,
		CacheWriteTokens: min(max(wire.PromptDetails.CacheWrite, 0), input-hit),
		ReasoningTokens:  min(max(wire.CompletionDetails.Reasoning, 0), output),
	}
}

func present(raw json.RawMessage) bool {
	switch string(raw) {
	case "", "null", `""`, "{}", "false":
		return false
	}
	return true
}

// endsInHighSurrogate matches a JSON string's inside. The even run of
// backslashes keeps it from taking an escaped backslash for an escape.
var endsInHighSurrogate = regexp.MustCompile(`(^|[^\\])(\\\\)*\\u[dD][89abAB][[:xdigit:]]{2}$`)

// fragments decodes the JSON strings that make up one text. A server that
// counts in UTF-16 or in bytes may cut a character in two, so an unfinished
// one waits for the next fragment.
type fragments struct {
	held []byte
}

// next returns valid UTF-8, and nothing for a value that is not a string.
func (f *fragments) next(raw json.RawMessage) string {
	if len(raw) <= len(`""`) || raw[0] != '"' {
		return ""
	}
	inside := raw[1 : len(raw)-1]
	if len(f.held) > 0 {
		inside = append(f.held, inside...)
	}
	whole := len(inside) - unfinishedBytes(inside)
	inside, f.held = inside[:whole], bytes.Clone(inside[whole:])
	if bytes.IndexByte(inside, '\\') < 0 && utf8.Valid(inside) {
		return string(inside)
	}
	return member[string](append(append([]byte{'"'}, inside...), '"'))
}

func unfinishedBytes(inside []byte) int {
	const escape = len(`\ud800`)
	end := len(inside)
	if end >= escape && bytes.EqualFold(inside[end-escape:][:3], []byte(`\ud`)) && endsInHighSurrogate.Match(inside) {
		return escape
	}
	for n := 1; n < utf8.UTFMax && n <= end; n++ {
		if utf8.RuneStart(inside[end-n]) && !utf8.FullRune(inside[end-n:]) {
			return n
		}
	}
	return 0
}
