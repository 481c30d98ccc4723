//go:build linux

package main

import (
	"fmt"
	"net/url"
	"sync"

	"github.com/holdfast-runtime/holdfast/internal/testkit/must"
	"github.com/holdfast-runtime/holdfast/internal/testkit/process"
)

// opencode1 drives `opencode serve` 1.x through its documented /session API.
type opencode1 struct {
	*httpAPI
	failed sync.Map // thread -> error text, until the turn's idle event
	// places has the query that names the directory of each thread which is not in the server's own.
	places sync.Map
}

// launchOpencode starts either major version, with everything switched off that it would fetch.
func (h *Host) launchOpencode(program string, config obj, flags ...string) (address string) {
	config["model"], config["share"], config["lsp"], config["formatter"] = "mock/m", "disabled", false, false
	if h.defaults {
		delete(config, "permission")
		delete(config, "permissions")
	}
	h.write("home/.config/opencode/opencode.json", toJSON(config))
	env := []string{"TMPDIR=" + h.path("tmp"), "npm_config_offline=true", "OPENCODE_PURE=1"}
	for _, name := range []string{"AUTOUPDATE", "MODELS_FETCH", "FREE_MODELS", "DEFAULT_PLUGINS", "LSP_DOWNLOAD",
		"CLAUDE_CODE", "EXTERNAL_SKILLS"} {
		env = append(env, "OPENCODE_DISABLE_"+name+"=1")
	}
	port := process.FreePort()
	h.launch(h.command(program, env, append([]string{"serve", "--hostname", "127.0.0.1", "--port", port}, flags...)...))
	return "127.0.0.1:" + port
}

// readMessages gives the history of either version, by the paths of a message's role, texts and state.
func readMessages(messages []value, role, text, state string) (texts []string, status string) {
	var lastTurn []value
	for _, m := range messages {
		if m.Get(role).Str == "user" {
			lastTurn = nil
		} else {
			texts, lastTurn = append(texts, textsOf(m.Get(text))...), append(lastTurn, m)
		}
	}
	for _, m := range lastTurn {
		status += m.Get(state).Raw
	}
	return texts, status
}

func startOpencode1(host *Host) Driver {
	// Without these two it runs a background install of its plugin SDK.
	host.write("home/.config/opencode/node_modules/.keep", "")
	host.write("home/.config/opencode/package-lock.json",
		`{"packages":{"":{"dependencies":{"@opencode-ai/plugin":"*"}}}}`)
	address := host.launchOpencode("node_modules/opencode-linux-x64/bin/opencode", obj{
		"autoupdate": false, "enabled_providers": []string{"mock"}, "permission": obj{"bash": "ask"},
		"provider": obj{"mock": obj{"npm": "@ai-sdk/openai-compatible", "models": obj{"m": obj{}},
			"options": obj{"baseURL": host.mock.URL, "apiKey": "none"}}},
	})
	// A request sent as soon as the port opens can hang, so wait for the banner.
	must.Get(host.server.Await(address + `\n`))
	o := &opencode1{httpAPI: &httpAPI{Host: host, base: "http://" + address}}
	o.poll(func() { o.get("/session?limit=1") })
	o.Attach("")
	return o
}

func (o *opencode1) onEvent(e value) {
	switch name, thread, p := e.Get("type").Str, e.Get("properties.sessionID").Str, e.Get("properties"); {
	case name == "message.part.delta":
		o.emit(thread, Delta, p.Get("delta").Str)
	case name == "message.part.updated" && p.Get("part.type").Str == "text" && p.Get("part.time.end").Exists():
		o.emit(thread, Block, p.Get("part.text").Str)
	case name == "permission.asked":
		o.emit(thread, Approval, p.Get("id").Str)
	case name == "session.error":
		o.failed.Store(thread, p.Get("error").Raw)
	case name == "session.idle":
		stored, _ := o.failed.LoadAndDelete(thread)
		why, _ := stored.(string)
		o.emit(thread, End, why)
	}
}

// NewThread gives a title, which saves the model call that would write one.
func (o *opencode1) NewThread() string {
	var place string
	if o.workspace != o.path("work") {
		place = "?directory=" + url.QueryEscape(o.workspace)
		o.subscribe("/event"+place, o.onEvent)
	}
	thread := o.post("/session"+place, obj{"title": "bench"}).Get("id").Str
	o.places.Store(thread, place)
	return thread
}

func (o *opencode1) place(thread string) string {
	stored, _ := o.places.Load(thread)
	query, _ := stored.(string)
	return query
}

func (o *opencode1) Send(thread, prompt string) {
	o.post("/session/"+thread+"/prompt_async"+o.place(thread), obj{"parts": []obj{{"type": "text", "text": prompt}}})
}

func (o *opencode1) History(thread string) (texts []string, status string) {
	texts, status = readMessages(o.get("/session/"+thread+"/message").Array(), "info.role", "parts.#.text",
		`{info.time.completed,info.finish,info.error,"tools":parts.#(type=="tool")#.state.{status,error}}`)
	return texts, fmt.Sprintf("session busy=%t %s", o.get("/session/status").Get(thread).Exists(), status)
}

func (o *opencode1) Approvals(thread string) []string {
	return textsOf(o.get("/permission").Get(fmt.Sprintf("#(sessionID==%q)#.id", thread)))
}

func (o *opencode1) Approve(thread, id string) {
	o.post("/permission/"+id+"/reply"+o.place(thread), obj{"reply": "once"})
}

func (o *opencode1) Attach(string) string {
	o.Disconnect()
	how := fmt.Sprintf("GET /event, last SSE id %q", o.cursor("/event"))
	o.subscribe("/event", o.onEvent)
	return how
}

// opencode2 drives opencode 2.x as its managed background service.
type opencode2 struct {
	*httpAPI
	mu  sync.Mutex
	seq map[string]int64 // thread -> last durable sequence number seen
}

func startOpencode2(host *Host) Driver {
	host.write("home/.config/opencode/service.json", `{"password":"arena"}`)
	address := host.launchOpencode("node_modules/@opencode/cli-linux-x64/bin/opencode", obj{
		"update": "disable", "permissions": []obj{{"action": "shell", "resource": "*", "effect": "ask"}},
		// Some built-in provider plugins probe for local model servers.
		"plugins": []string{"-opencode.provider.*", "-opencode.websearch.*", "-opencode.wellknown"},
		"providers": obj{"mock": obj{"package": "aisdk:@ai-sdk/openai-compatible", "models": obj{"m": obj{}},
			"settings": obj{"baseURL": host.mock.URL, "apiKey": "none"}}},
	}, "--service")
	o := &opencode2{httpAPI: &httpAPI{Host: host, base: "http://opencode:arena@" + address}, seq: map[string]int64{}}
	o.poll(func() { o.get("/api/session?limit=1") })
	o.Attach("")
	return o
}

func (o *opencode2) onEvent(e value) {
	o.mu.Lock()
	defer o.mu.Unlock()
	thread := e.Get("data.sessionID").Str
	if seq := e.Get("durable.seq"); seq.Exists() {
		if last, ok := o.seq[thread]; ok && seq.Int() <= last {
			return // Both the log and the live stream carry it.
		}
		o.seq[thread] = seq.Int()
	}
	switch name := e.Get("type").Str; name {
	case "session.text.delta":
		o.emit(thread, Delta, e.Get("data.delta").Str)
	case "session.text.ended":
		o.emit(thread, Block, e.Get("data.text").Str)
	case "permission.asked":
		o.emit(thread, Approval, e.Get("data.id").Str)
	case "session.execution.succeeded":
		o.emit(thread, End, "")
	case "session.execution.failed", "session.execution.interrupted":
		o.emit(thread, End, name+" "+e.Get("data.error").Raw)
	}
}

func (o *opencode2) NewThread() string {
	return o.post("/api/session", obj{"title": "bench", "location": obj{"directory": o.workspace}}).
		Get("data.id").Str
}

func (o *opencode2) Send(thread, prompt string) {
	o.post("/api/session/"+thread+"/prompt", obj{"text": prompt})
}

func (o *opencode2) History(thread string) (texts []string, status string) {
	var messages []value
	for query, more := "order=asc", true; more; {
		page := o.get("/api/session/" + thread + "/message?limit=200&" + query)
		data, next := page.Get("data").Array(), page.Get("cursor.next").Str
		messages = append(messages, data...)
		query, more = "cursor="+url.QueryEscape(next), len(data) == 200 && next != ""
	}
	return readMessages(messages, "type", "content.#.text",
		`{type,outcome,time.completed,finish,error,"tools":content.#(type=="tool")#.state.{status,error}}`)
}

func (o *opencode2) Approvals(thread string) []string {
	return textsOf(o.get("/api/session/" + thread + "/permission").Get("data.#.id"))
}

func (o *opencode2) Approve(thread, id string) {
	o.post("/api/session/"+thread+"/permission/"+id+"/reply", obj{"decision": "once"})
}

// Attach reads the durable log from the cursor, then rejoins the live stream.
func (o *opencode2) Attach(thread string) string {
	o.Disconnect()
	o.mu.Lock()
	after, ok := o.seq[thread]
	o.mu.Unlock()
	how := "GET /api/event"
	if ok {
		query := fmt.Sprintf("/log?follow=true&after=%d", after)
		how = "GET /api/experimental/session/{id}" + query + " and " + how
		o.subscribe("/api/experimental/session/"+thread+query, o.onEvent)
	}
	o.subscribe("/api/event", o.onEvent)
	return how
}
