package wire

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"unicode/utf8"

	json2 "github.com/go-json-experiment/json"

	"github.com/holdfast-runtime/holdfast/internal/base/rawjson"
	"github.com/holdfast-runtime/holdfast/internal/base/sse"
	"github.com/holdfast-runtime/holdfast/internal/model"
	"github.com/holdfast-runtime/holdfast/thread"
)

// ErrOtherProtocol is a decoder's verdict on JSON that is no reply of its wire.
var ErrOtherProtocol = errors.New("the answer is in another format")

// Reported classifies an error that came inside a successful response.
func Reported(event []byte) *model.Error { return model.Classify(http.StatusOK, nil, event) }

// Final is a failure that a second try would repeat.
func Final(format string, args ...any) *model.Error {
	return &model.Error{Code: thread.CodeModel, Message: fmt.Sprintf(format, args...)}
}

// Transient is a failure that is worth another try.
func Transient(format string, args ...any) *model.Error {
	return &model.Error{Code: thread.CodeModel, Message: fmt.Sprintf(format, args...), Retryable: true}
}

func tooLarge() *model.Error {
	return Final("the model's reply is larger than %d MiB", MaxReplyBytes>>20)
}

// Decode reads an event, faster than encoding/json would. Skipping one that
// does not decode could leave a hole in a call's arguments, so that is an error, unless it is the
// torn end of the stream, or JSON whose type starts with none of those given.
func Decode[T any](event sse.Event, into *T, types ...string) (ok bool, err error) {
	if err = json2.Unmarshal(event.Data, into, rawjson.Decoding); err == nil {
		return true, nil
	}
	kind := rawjson.As[struct{ Type string }](event.Data).Type
	matters := slices.ContainsFunc(types, func(prefix string) bool { return strings.HasPrefix(kind, prefix) })
	if event.Unterminated || json.Valid(event.Data) && !matters {
		return false, nil
	}
	return false, Transient("the model service sent an event that cannot be read: %v", err)
}

// stopWords go by parts of a reason, since services coin their own and gateways
// put theirs in front, as in "function_call_filter: MALFORMED_FUNCTION_CALL". The
// first row that matches counts, and the one with no stop is a failure.
var stopWords = []struct {
	stop  model.Stop
	parts string
}{
	{model.StopMalformed, "malformed function_call_filter unexpected_tool too_many_tool invalid_tool tool_use_failed"},
	{model.StopFull, "context model_length"},
	{model.StopRefused,
		"filter refus sensitive safety recitation block prohibited spii guardrail policy moderat censor"},
	{model.StopTruncated, "length max_ token_limit truncat"},
	{model.StopPaused, "pause"},
	{"", "error abort fail insufficient timeout time_ cancel overload interrupt incomplete repetition missing " +
		"invalid exceed limit unavailable other unknown unspecified language"},
}

// StopOf reads a finish reason of any wire. It fails if the service gave up.
func StopOf(reason string) (model.Stop, error) {
	lower := strings.ToLower(reason)
	for _, row := range stopWords {
		for part := range strings.FieldsSeq(row.parts) {
			switch {
			case !strings.Contains(lower, part):
			case row.stop == "":
				return "", Transient("the model service gave up on the reply (finish reason %.80q)", reason)
			default:
				return row.stop, nil
			}
		}
	}
	return model.StopDone, nil
}

// OpenAIUsage reads the counts of Chat Completions or Responses, under any service's names for
// them. The input includes what was read from the cache or written to it.
func OpenAIUsage(raw json.RawMessage) *thread.Usage {
	if !rawjson.Present(raw) {
		return nil
	}
	type details struct {
		Cached     int64 `json:"cached_tokens"`
		CacheWrite int64 `json:"cache_write_tokens"`
		Reasoning  int64 `json:"reasoning_tokens"`
	}
	u := rawjson.As[struct {
		Prompt            int64   `json:"prompt_tokens"`
		Input             int64   `json:"input_tokens"`
		Completion        int64   `json:"completion_tokens"`
		Output            int64   `json:"output_tokens"`
		Total             int64   `json:"total_tokens"`
		CacheHit          int64   `json:"prompt_cache_hit_tokens"`
		NumCached         int64   `json:"num_cached_tokens"`
		PromptDetails     details `json:"prompt_tokens_details"`
		InputDetails      details `json:"input_tokens_details"`
		CompletionDetails details `json:"completion_tokens_details"`
		OutputDetails     details `json:"output_tokens_details"`
		details
	}](raw)
	in, out := cmp.Or(u.PromptDetails, u.InputDetails), cmp.Or(u.CompletionDetails, u.OutputDetails)
	return Usage(thread.Usage{
		InputTokens: cmp.Or(u.Prompt, u.Input), OutputTokens: cmp.Or(u.Completion, u.Output),
		CacheHitTokens: max(in.Cached, u.CacheHit, u.Cached, u.NumCached), CacheWriteTokens: in.CacheWrite,
		ReasoningTokens: max(out.Reasoning, u.Reasoning),
	}, u.Total)
}

// Usage makes a service's counts agree. Some leave reasoning out of the output, but not out
// of their total. It is nil if they count nothing: unknown is not zero.
func Usage(u thread.Usage, total int64) *thread.Usage {
	u.InputTokens = max(u.InputTokens, 0)
	u.OutputTokens = max(u.OutputTokens, max(total, u.InputTokens)-u.InputTokens)
	u.CacheHitTokens = min(max(u.CacheHitTokens, 0), u.InputTokens)
	u.CacheWriteTokens = min(max(u.CacheWriteTokens, 0), u.InputTokens-u.CacheHitTokens)
	u.ReasoningTokens = min(max(u.ReasoningTokens, 0), u.OutputTokens)
	if u == (thread.Usage{}) {
		return nil
	}
	return &u
}

// Fragments decodes the JSON strings that make up one text. A server that
// counts in UTF-16 or in bytes may cut a character in two, so an unfinished
// one waits for the next fragment.
type Fragments struct{ held []byte }

// Next returns valid UTF-8, and nothing for a value that is not a string.
func (f *Fragments) Next(raw json.RawMessage) string {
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
	return rawjson.As[string](append(append([]byte{'"'}, inside...), '"'))
}

// endsInHighSurrogate matches a JSON string's inside. The even run of
// backslashes keeps it from taking an escaped backslash for an escape.
var endsInHighSurrogate = model.Words(`(^|[^\\])(\\\\)*\\ud[89ab][[:xdigit:]]{2}$`)

func unfinishedBytes(inside []byte) int {
	const escape = len(`\ud800`)
	end := len(inside)
	if end >= escape && bytes.EqualFold(inside[end-escape:][:3], []byte(`\ud`)) && endsInHighSurrogate().Match(inside) {
		return escape
	}
	for n := 1; n < utf8.UTFMax && n <= end; n++ {
		if utf8.RuneStart(inside[end-n]) && !utf8.FullRune(inside[end-n:]) {
			return n
		}
	}
	return 0
}
