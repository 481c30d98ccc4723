package rest

import (
	"reflect"

	"github.com/holdfast-runtime/holdfast/thread"
)

// describeWebhooks describes the requests that holdfast makes of the config's webhooks.
func describeWebhooks(types schemas) object {
	answer := func(description string) object { return object{"description": description} }
	taken := object{
		"2XX": answer("The notice is done."), "410": answer("The notice is dropped."),
		"default": answer("The notice is sent again."),
	}
	refused := answer("The call has failed, and the model gets the body.")
	result := object{
		"200": answer("The body is the call's result, as text or JSON of up to 1 MiB."),
		"202": answer("The result will be posted to the API."), "400": refused, "422": refused,
		"default": answer("After 408, 409, 425, 429 and 5XX the call is sent again. After any other it has failed."),
	}
	var headers []object
	for _, header := range [][2]string{
		{"webhook-id", "The notice's id, which is the same for each attempt."},
		{"Idempotency-Key", "The same as webhook-id."},
		{"webhook-timestamp", "The time of this attempt, in Unix seconds."},
		{"webhook-signature", "As Standard Webhooks specifies: one for each secret, with spaces between."},
	} {
		headers = append(headers, object{
			"name": header[0], "in": "header", "required": true, "description": header[1],
			"schema": object{"type": "string"},
		})
	}
	post := func(summary string, responses object) object {
		body := object{"required": true, "content": content(types.of(reflect.TypeFor[thread.Notice]()), typeJSON)}
		return object{"post": object{
			"summary": summary, "parameters": headers, "requestBody": body, "responses": responses,
		}}
	}
	return object{
		string(thread.NoticeNeedsYou): post("An approval, a question or a limit waits for a person", taken),
		string(thread.NoticeFinished): post("A turn has ended", taken),
		string(thread.NoticeWaiting):  post("A turn has begun a long wait", taken),
		string(thread.NoticeToolCall): post("A call of the back end's tool waits for its result", taken),
		string(thread.NoticeRunTool):  post("Run a tool's call, and answer with its result", result),
	}
}
