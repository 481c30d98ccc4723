package library_test

import (
	"net/http"

	"github.com/holdfast-runtime/holdfast/internal/testkit/harness"
)

// useChats calls the routes that are for other people's libraries.
func useChats(raw *harness.Client) {
	raw.Post("/v1/chat?sdk=7", `{"id":"c","messages":[{"id":"m","role":"user","parts":[{"type":"text","text":"hi"}]}]}`)
	raw.Post("/v1/ag-ui", `{"threadId":"c","runId":"r","messages":[{"id":"n","role":"user","content":"hi"}]}`)
	raw.Get("/v1/chat/c/stream")
	raw.Get("/v1/chat/c/messages")
	raw.Do(http.MethodPost, "/v1/chat/c/stop", "")
}
