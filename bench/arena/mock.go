//go:build linux

package main

import (
	"bytes"
	"context"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/holdfast-runtime/holdfast/internal/base/pause"
	"github.com/holdfast-runtime/holdfast/internal/model/scripted"
	"github.com/holdfast-runtime/holdfast/internal/testkit/must"
)

// Mock is the scripted model. It obeys the last directive in the request:
//
//	arena:text n=20 pace=0 gate=0   n deltas, pace ms apart. Paced ones are held
//	                                back until gate requests have arrived
//	arena:tool                      one shell call, then three deltas
//	arena:code task=3               the steps of that [task]
//
// A delta is "w007;" or, when paced, "w007@<send time in Unix µs>;".
type Mock struct {
	*scripted.Server
	Requests atomic.Int64
	Last     atomic.Pointer[scripted.Request]
	tasks    atomic.Pointer[[]*task]
	gated    atomic.Int64
	gate     chan struct{}
}

const (
	toolPrompt = "arena:tool"
	toolMarker = "ran.txt" // the tool call adds a line to this file in work/
)

func textPrompt(n, paceMS, gate int) string {
	return fmt.Sprintf("arena:text n=%d pace=%d gate=%d", n, paceMS, gate)
}

func newMock() *Mock {
	m := &Mock{gate: make(chan struct{})}
	m.Server = must.Get(scripted.Start(m.obey))
	return m
}

// obey scans the raw body instead of decoding it, so that long histories
// cost the mock almost nothing.
func (m *Mock) obey(request *scripted.Request) scripted.Reply {
	body := request.Body
	m.Last.Store(request)
	m.Requests.Add(1)
	if _, rest, found := bytes.Cut(body, []byte(taskPrompt)); found {
		var number int
		must.Get(fmt.Sscanf(string(rest[:min(len(rest), 10)]), "%d", &number))
		return (*m.tasks.Load())[number].reply(body)
	}
	reply := scripted.Reply{Usage: &scripted.Usage{Input: 10, Output: 10}}
	tail := body[max(0, bytes.LastIndex(body, []byte("arena:t"))):]
	if bytes.HasPrefix(tail, []byte(toolPrompt)) && !toolResult.Match(tail) {
		reply.Calls = scripted.Use(shellCall(body)).Calls
		return reply
	}
	n, pace, gate := 3, 0, 0
	_, _ = fmt.Sscanf(string(tail[:min(len(tail), 60)]), "arena:text n=%d pace=%d gate=%d", &n, &pace, &gate)
	for i := range n {
		reply.Text = append(reply.Text, fmt.Sprintf("w%03d;", i))
	}
	if pace > 0 {
		reply.Pace = m.pacer(time.Duration(pace)*time.Millisecond, gate)
	}
	return reply
}

func (m *Mock) pacer(step time.Duration, gate int) func(context.Context, string) string {
	var due time.Time
	return func(ctx context.Context, delta string) string {
		if due.IsZero() {
			due = m.awaitGate(ctx, step, gate)
		}
		pause.For(ctx, time.Until(due))
		due = due.Add(step)
		return fmt.Sprintf("%s@%d;", strings.TrimSuffix(delta, ";"), time.Now().UnixMicro())
	}
}

// awaitGate returns when the first delta is due.
func (m *Mock) awaitGate(ctx context.Context, step time.Duration, gate int) time.Time {
	if gate == 0 {
		return time.Now()
	}
	place := m.gated.Add(1)
	if place == int64(gate) {
		close(m.gate)
	}
	pause.ForOr(ctx, timeLimit, m.gate)
	// Let the product settle, and spread the streams over one period.
	return time.Now().Add(time.Second + step*time.Duration(place)/time.Duration(gate))
}

var toolResult = regexp.MustCompile(`"role": ?"tool"|"function_call_output"`)

// shellCall picks the product's shell tool from those that the request offers.
func shellCall(body []byte) (name, args string) {
	const cmd = "echo ran >> " + toolMarker
	for _, t := range [][2]string{{"exec_command", "cmd"}, {"shell_command", "command"}, {"bash", "command"}} {
		if bytes.Contains(body, []byte(`"name":"`+t[0]+`"`)) {
			return t[0], toJSON(obj{t[1]: cmd})
		}
	}
	return "shell", toJSON(obj{"command": cmd})
}

// stamps splits assistant text back into the mock's paced deltas.
func stamps(text string) []string {
	return slices.DeleteFunc(strings.Split(text, ";"), func(s string) bool { return !strings.Contains(s, "@") })
}

// sentAt is when the mock wrote a paced delta.
func sentAt(stamp string) time.Time {
	_, micros, _ := strings.Cut(stamp, "@")
	return time.UnixMicro(must.Get(strconv.ParseInt(micros, 10, 64)))
}

// audit summarises the history in a model request, from the first directive on, and
// says whether tool calls and results pair up.
func audit(request *scripted.Request) (outline []string, valid bool) {
	history, open := request.History(), map[string]bool{}
	valid = len(history) > 0
	for _, m := range history {
		valid = valid && (m.Role != "tool" || open[m.ToolCallID]) && (m.Role != "user" || len(open) == 0)
		delete(open, m.ToolCallID)
		for _, call := range m.Calls {
			m.Role, open[call.ID] = "call", true
		}
		if outline != nil || strings.HasPrefix(m.Content, "arena:") {
			outline = append(outline, fmt.Sprintf("%s: %.160s", m.Role, m.Content))
		}
	}
	return outline, valid && len(open) == 0
}
