//go:build linux

package main

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/coder/websocket"

	"github.com/holdfast-runtime/holdfast/internal/testkit/must"
	"github.com/holdfast-runtime/holdfast/internal/testkit/process"
)

// codex drives `codex app-server`: over stdio, or over its WebSocket listener
// when the scenario needs a connection that can be dropped.
type codex struct {
	*Host
	url    string
	socket *websocket.Conn
	// Each write to out is one JSON-RPC message, which files and WebSockets keep whole.
	out io.Writer
	// open ends with the connection.
	open    context.Context
	next    atomic.Int64
	calls   sync.Map // id -> chan value
	pending sync.Map // raw JSON-RPC id of an approval request -> thread
}

const codexConfig = `model = "m"
model_provider = "mock"
check_for_update_on_startup = false
web_search = "disabled"
[model_providers.mock]
name = "mock"
base_url = %q
wire_api = "responses"
[analytics]
enabled = false
[feedback]
enabled = false
[otel]
exporter = "none"
metrics_exporter = "none"
trace_exporter = "none"
[features]
apps = false
plugins = false
remote_plugin = false
plugin_sharing = false
tool_suggest = false
api_key_model_discovery = false
model_catalog_lookup = false
daemon_auto_start = false
daemon_updates = false
in_app_updates = false
skill_mcp_dependency_install = false
`

func startCodex(host *Host) Driver {
	c := &codex{Host: host, url: "ws://127.0.0.1:" + process.FreePort()}
	c.write("home/.codex/config.toml", fmt.Sprintf(codexConfig, c.mock.URL))
	cmd := c.command("node_modules/@openai/codex-linux-x64/vendor/x86_64-unknown-linux-musl/bin/codex",
		[]string{"TMPDIR=" + c.dir}, "app-server")
	if c.reconnects {
		cmd.Args = append(cmd.Args, "--listen", c.url)
		c.launch(cmd)
		c.poll(c.dial)
	} else {
		in, out := must.Get(cmd.StdoutPipe()), must.Get(cmd.StdinPipe())
		c.launch(cmd)
		c.initialize(in, out)
	}
	c.call("thread/list", obj{"limit": 1})
	return c
}

func (c *codex) dial() {
	socket, _, err := websocket.Dial(c.ctx, c.url, nil) //nolint:bodyclose // The body is the socket.
	c.socket = must.Get(socket, err)
	conn := websocket.NetConn(c.ctx, socket, websocket.MessageText)
	c.initialize(conn, conn)
}

func (c *codex) initialize(in io.Reader, out io.Writer) {
	open, hangUp := context.WithCancelCause(c.ctx)
	c.open, c.out = open, out
	go func() {
		hangUp(must.Catch(func() {
			for messages := json.NewDecoder(in); ; {
				var m json.RawMessage
				must.OK(messages.Decode(&m))
				c.onMessage(parse("codex", m))
			}
		}))
	}()
	c.call("initialize", obj{"clientInfo": obj{"name": "arena", "version": "1"}})
	c.send(obj{"method": "initialized"})
}

func (c *codex) send(m obj) { must.Get(fmt.Fprintln(c.out, toJSON(m))) }

func (c *codex) call(method string, params obj) (result value) {
	id, reply := c.next.Add(1), make(chan value, 1)
	c.calls.Store(fmt.Sprint(id), reply)
	c.send(obj{"id": id, "method": method, "params": params})
	select {
	case m := <-reply:
		result = m.Get("result")
		must.Hold(result.Exists(), "%s: %s", method, m.Raw)
	case <-c.open.Done():
		must.OK(fmt.Errorf("%s: %w", method, context.Cause(c.open)))
	}
	return result
}

func (c *codex) onMessage(m value) {
	p := m.Get("params")
	switch method, id, thread := m.Get("method").Str, m.Get("id").Raw, p.Get("threadId").Str; {
	case method == "":
		if reply, ok := c.calls.LoadAndDelete(id); ok {
			reply.(chan value) <- m
		}
	case method == "item/agentMessage/delta":
		c.emit(thread, Delta, p.Get("delta").Str)
	case method == "item/completed" && p.Get("item.type").Str == "agentMessage":
		c.emit(thread, Block, p.Get("item.text").Str)
	case method == "item/commandExecution/requestApproval", method == "item/fileChange/requestApproval":
		c.pending.Store(id, thread)
		c.emit(thread, Approval, id)
	case method == "turn/completed":
		c.emit(thread, End, strings.TrimPrefix(p.Get("turn.status").Str, "completed")+p.Get("turn.error.message").Str)
	}
}

// settings are those of a trusted repository. Or else it asks before each command and has no sandbox, like the
// other peers.
func (c *codex) settings() obj {
	if c.defaults {
		return obj{"cwd": c.workspace, "approvalPolicy": "on-request", "sandbox": "workspace-write"}
	}
	return obj{"cwd": c.workspace, "approvalPolicy": "untrusted", "sandbox": "danger-full-access"}
}

func (c *codex) NewThread() string { return c.call("thread/start", c.settings()).Get("thread.id").Str }

func (c *codex) Send(thread, prompt string) {
	c.call("turn/start", obj{"threadId": thread, "input": []obj{{"type": "text", "text": prompt}}})
}

func (c *codex) History(thread string) (texts []string, status string) {
	var turn value
	params := obj{"threadId": thread, "itemsView": "full", "sortDirection": "asc", "limit": 100}
	for params["cursor"] != "" {
		page := c.call("thread/turns/list", params)
		for _, turn = range page.Get("data").Array() {
			texts = append(texts, textsOf(turn.Get(`items.#(type=="agentMessage")#.text`))...)
		}
		params["cursor"] = page.Get("nextCursor").Str
	}
	return texts, turn.Get(`{status,error.message,"items":items.#.{type,status}}`).Raw
}

// Approvals reports the requests that this connection was sent: codex has no
// call that lists them.
func (c *codex) Approvals(thread string) (ids []string) {
	for id, t := range c.pending.Range {
		if t == thread {
			ids = append(ids, id.(string))
		}
	}
	return ids
}

// Approve is a JSON-RPC response, so it never gets an answer of its own.
func (c *codex) Approve(_, id string) {
	c.pending.Delete(id)
	c.send(obj{"id": json.RawMessage(id), "result": obj{"decision": "accept"}})
}

func (c *codex) Disconnect() {
	must.OK(c.socket.CloseNow())
	c.out = nil
	c.pending.Clear()
}

func (c *codex) Attach(thread string) string {
	if c.out == nil {
		c.dial()
	}
	params := c.settings()
	params["threadId"] = thread
	c.call("thread/resume", params)
	return "thread/resume (takes no event cursor)"
}
