package chat

import (
	"context"
	"io"
	"net"
	"net/http"
	"slices"
	"strconv"

	"github.com/holdfast-runtime/holdfast/internal/model"
)

const maxCacheKeyBytes = 64

// body returns a request in pieces, so that the history is never copied. The
// messages come last, which makes each request an extension of the one before.
func (c *conversation) body(request model.Request, tools *toolset) net.Buffers {
	const overhead = 256
	system := append(make([]byte, 0, len(request.System)*9/8+overhead), `"messages":[`...)
	if !blank(request.System) {
		system = appendTextMessage(system, "system", request.System)
	}
	tail := c.appendTail(make([]byte, 0, c.tail.size()*9/8+overhead))
	return net.Buffers{c.model.options(request.CacheKey), tools.encoded, system, c.closed, append(closeList(tail), '}')}
}

// options opens the request's object. It sends no field that is not needed,
// because some services refuse any that they do not know.
func (m *Model) options(cacheKey string) []byte {
	quirks := m.endpoint.Quirks
	out := appendString(append(make([]byte, 0, 256), `{"model":`...), m.endpoint.Model)
	out = append(out, `,"stream":true,`...)
	if !quirks.NoStreamOptions {
		out = append(out, `"stream_options":{"include_usage":true},`...)
	}
	if limit := m.endpoint.MaxOutputTokens; limit > 0 {
		field := `"max_tokens":`
		if quirks.CompletionTokensCap {
			field = `"max_completion_tokens":`
		}
		out = append(strconv.AppendInt(append(out, field...), int64(limit), 10), ',')
	}
	if quirks.CacheKey && cacheKey != "" {
		if len(cacheKey) > maxCacheKeyBytes {
			cacheKey = shortHash(cacheKey)
		}
		out = append(appendString(append(out, `"prompt_cache_key":`...), cacheKey), ',')
	}
	if quirks.CacheControl {
		out = append(out, `"cache_control":{"type":"ephemeral"},`...)
	}
	return out
}

func (m *Model) post(ctx context.Context, body net.Buffers) (*http.Response, error) {
	open := func() io.ReadCloser {
		pieces := slices.Clone(body) // reading consumes the list
		return io.NopCloser(&pieces)
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, m.url, open())
	if err != nil {
		return nil, err
	}
	request.GetBody = func() (io.ReadCloser, error) { return open(), nil }
	for _, piece := range body {
		request.ContentLength += int64(len(piece))
	}
	request.Header.Set("Content-Type", "application/json")
	request.Header.Set("Accept", "text/event-stream, application/json")
	request.Header.Set("User-Agent", "holdfast")
	if m.endpoint.Key != "" {
		request.Header.Set("Authorization", "Bearer "+m.endpoint.Key)
	}
	return m.endpoint.Transport.RoundTrip(request)
}
