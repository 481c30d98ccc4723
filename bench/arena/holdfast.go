//go:build linux

package main

import (
	"fmt"
	"strings"

	"github.com/holdfast-runtime/holdfast/internal/testkit/process"
)

// holdfast drives `holdfast serve`, with one event stream for each thread.
type holdfast struct{ *httpAPI }

const holdfastConfig = `provider = "mock"
[providers.mock]
kind = "openai-compatible"
base_url = %q
model = "m"
context_window = 400000
`

func startHoldfast(host *Host) Driver {
	address := "127.0.0.1:" + process.FreePort()
	h := holdfast{&httpAPI{Host: host, base: "http://" + address, token: "arena-token-0123456789abcdef0123456789"}}
	h.write("home/holdfast.toml", fmt.Sprintf(holdfastConfig, h.mock.URL))
	h.launch(h.command("holdfast", []string{"HOLDFAST_TOKEN=" + h.token},
		"serve", "--listen", address, "--data", h.path("home/data"), "--config", h.path("home/holdfast.toml")))
	h.poll(func() { h.get("/v1/threads?limit=1") })
	return h
}

func (h holdfast) onEvent(e value) {
	switch name, thread, p := e.Get("event").Str, e.Get("thread_id").Str, e.Get("payload"); {
	case name == "item.delta" && p.Get("kind").Str == "agent_message":
		h.emit(thread, Delta, p.Get("delta").Str)
	case name == "item.completed" && p.Get("item.kind").Str == "agent_message":
		h.emit(thread, Block, p.Get("item.detail").Str)
	case name == "approval.required":
		h.emit(thread, Approval, p.Get("id").Str)
	case name == "turn.completed":
		h.emit(thread, End, strings.TrimPrefix(p.Get("turn.status").Str, "completed")+p.Get("turn.error").Str)
	}
}

func (h holdfast) NewThread() string {
	thread := h.post("/v1/threads", obj{"title": "bench", "workspace": h.workspace}).Get("id").Str
	h.subscribe("/v1/threads/"+thread+"/events", h.onEvent)
	return thread
}

func (h holdfast) Send(thread, prompt string) {
	h.post("/v1/threads/"+thread+"/turns", obj{"prompt": prompt})
}

func (h holdfast) History(thread string) (texts []string, status string) {
	snapshot := h.get("/v1/threads/" + thread)
	return textsOf(snapshot.Get(`items.#(kind=="agent_message")#.detail`)),
		snapshot.Get("turns.#.status|@reverse.0").Str
}

func (h holdfast) Approvals(thread string) []string {
	return textsOf(h.get("/v1/threads/" + thread).Get("pending_approvals.#.id"))
}

func (h holdfast) Approve(_, id string) { h.post("/v1/approvals/"+id, obj{"decision": "allow"}) }

// Attach replays from the last event seen or, after a restart, from a snapshot.
func (h holdfast) Attach(thread string) string {
	path := "/v1/threads/" + thread + "/events"
	if h.cursor(path) == "" {
		h.cursors.Store(path, h.get("/v1/threads/"+thread).Get("latest_seq").Raw)
	}
	how := "GET /v1/threads/{id}/events, last SSE id " + h.cursor(path)
	h.subscribe(path, h.onEvent)
	return how
}
