package mcp

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/holdfast-runtime/holdfast/internal/base/pause"
	"github.com/holdfast-runtime/holdfast/internal/testkit/mcptest"
	"github.com/holdfast-runtime/holdfast/internal/tool"
)

func TestEveryKindOfReplyYieldsAResult(t *testing.T) {
	r := newRig(t, scripted(mcptest.Serves))
	content := func(blocks ...string) string { return `{"result":{"content":[` + strings.Join(blocks, ",") + `]}}` }
	image := `{"type":"image","mimeType":"image/jpeg","data":"` + mcptest.PNG + `"}`
	for _, c := range [][2]string{
		{content(`{"type":"text","text":"a"}`, `{"type":"text","text":"b `+secret+`"}`), "a\nb [redacted]"},
		{content(), "[The tool returned nothing.]"},
		{content(`{"type":"audio","mimeType":"audio/wav","data":"AAAA"}`), "[Audio, audio/wav, 3 bytes: not shown]"},
		{content(`{"type":"image","mimeType":"image/png","data":"AAAA"}`), "[Image, image/png, 3 bytes: not shown]"},
		{content(`{"type":"resource_link","name":"n","uri":"x://y"}`), "[Link to n: x://y]"},
		{content(`{"type":"resource","resource":{"uri":"x://y","text":"body"}}`), "[Resource x://y]\nbody"},
		{content(`{"type":"resource","resource":{"uri":"x://y","blob":"AAAA"}}`),
			"[Resource x://y, of unknown type, 3 bytes: not shown]"},
		{content(`{"type":"resource"}`), "[Resource ]\n"},
		{`{"result":{"structuredContent":{"a":"<"}}}`, `{"a":"<"}`},
		{`{"result":{"structuredContent":{"a":1},"content":[{"type":"text","text":"{\"a\": 1}"}]}}`, `{"a": 1}`},
		{`{"result":{"structuredContent":{"id":1234567890123456789,"x":1.10}}}`, `{"id":1234567890123456789,"x":1.10}`},
		{`{"result":{"structuredContent":null}}`, "[The tool returned nothing.]"},
	} {
		reply, want := c[0], c[1]
		if got := r.succeeds("reply", reply); got.Output != want || got.Images != nil {
			t.Errorf("%s gave %+v, want %q", reply, got, want)
		}
	}
	got := r.succeeds("reply", content(slices.Repeat([]string{image}, maxImages+1)...), "attached", "over the limit")
	if len(got.Images) != maxImages || got.Images[0] != "data:image/png;base64,"+mcptest.PNG {
		t.Errorf("the images are %q", got.Images)
	}
	if got := r.succeeds("flood", `{"Bytes":1100000}`, "cut"); len(got.Output) > tool.MaxOutputBytes+100 {
		t.Errorf("the result has %d bytes", len(got.Output))
	}
	r.fails("reply", `{"result":{"isError":true,"content":[{"type":"text","text":"no such row"}]}}`, "no such row")
	r.fails("reply", `{"error":{"code":-32602,"message":"bad `+secret+`"}}`,
		"answered with an error: bad [redacted] (code -32602)")
	r.fails("reply", content(`{"type":"hologram"}`), "hologram", unknownOutcome)
	r.fails("reply", content(`null`), unknownOutcome)
	r.fails("reply", `{"result":7}`, unknownOutcome)
	if starts := r.journal("start"); len(starts) != 1 {
		t.Errorf("the server started %d times", len(starts))
	}
}

func TestAServerThatFailsACallIsStartedAgain(t *testing.T) {
	r := newRig(t, scripted(mcptest.Serves))
	for i, c := range []struct{ name, input, cause string }{
		{"die", `{}`,
			"failed: it hung up. It exited with code 3. Its stderr ends:\nstarting with [redacted]\nout of luck"},
		{"junk", `{}`, "not JSON (invalid character '<'"},
		{"flood", fmt.Sprintf(`{"Bytes":%d}`, maxMessageBytes+1<<20), "exceed"},
	} {
		r.fails(c.name, c.input, c.cause, "Its stderr ends", unknownOutcome)
		r.succeeds("count", `{}`, "ran count")
		if calls, starts := r.journal(c.name), r.journal("start"); len(calls) != 1 || len(starts) != i+2 {
			t.Errorf("%s was called %d times, after %d starts", c.name, len(calls), len(starts))
		}
	}
}

func TestASlowCallTimesOutAndOnlyAFrozenServerIsStopped(t *testing.T) {
	server := scripted(mcptest.Serves)
	server.Timeout = 50 * time.Millisecond
	r := newRig(t, server)
	r.fails("hang", `{}`, "no answer within 50ms", unknownOutcome)
	first := r.latest().link
	if !first.alive() {
		t.Fatal("a server that still answers was stopped")
	}
	r.timing.probe = 50 * time.Millisecond
	r.fails("freeze", `{}`, "no answer within 50ms", "It was stopped", "deadlock")
	<-first.process.Done()
}

func TestACallEndsWithItsContextThoughTheServerDoesNotRead(t *testing.T) {
	r := newRig(t, scripted(mcptest.Serves))
	r.succeeds("count", `{}`)
	// With a second user, the frozen server is kept and gets the second call.
	if _, err := r.use(place{name: "s", dir: r.dir}, r.servers["s"]); err != nil {
		t.Fatal(err)
	}
	for _, input := range []string{`{}`, `{"more than a pipe holds":"` + strings.Repeat("x", 1<<20) + `"}`} {
		ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
		if result := r.run(ctx, "freeze", input); !result.Failed {
			t.Errorf("got %+v", result)
		}
		cancel()
	}
}

func TestAServerThatFrozeInACanceledCallIsStartedAgain(t *testing.T) {
	r := newRig(t, scripted(mcptest.Serves))
	r.succeeds("count", `{}`)
	ctx, cancel := context.WithCancel(t.Context())
	go func() {
		defer cancel()
		for waiting := true; waiting; {
			waiting = len(r.journal("freeze")) == 0 && pause.For(ctx, time.Millisecond)
		}
	}()
	r.run(ctx, "freeze", `{}`)
	r.timing.probe = 50 * time.Millisecond
	if r.succeeds("count", `{}`); len(r.journal("start")) != 2 {
		t.Errorf("the starts are %q", r.journal("start"))
	}
}

func TestAServerThatCannotStartIsExplained(t *testing.T) {
	for want, server := range map[string]Server{
		"no-such-server is not on": {Command: []string{"no-such-server"}},
		"It exited with code 7. Its stderr ends:\nstarting with [redacted]": scripted(mcptest.Exits),
		"invalid character 'W'": scripted(mcptest.Babbles),
	} {
		r := newRig(t, server)
		r.timing.holdOff = time.Hour
		_, err := r.names()
		mentions(t, committed(fmt.Sprint(err)), "MCP server s are unavailable", want)
		first := r.latest()
		if _, again := r.names(); fmt.Sprint(again) != fmt.Sprint(err) || r.latest() != first {
			t.Errorf("it was tried again at once: %v", again)
		}
	}
}

func TestAServerThatHangsAtItsStartHoldsUpOneTurn(t *testing.T) {
	r := newRig(t, Server{Command: []string{"sh", "-c", "echo waiting for a lock >&2; exec sleep 1000"}})
	r.timing.patience, r.timing.start, r.timing.holdOff, r.timing.probe = time.Millisecond, time.Second, 0,
		time.Millisecond
	_, err := r.names()
	mentions(t, fmt.Sprint(err), "still starting")
	<-r.latest().done.Done()
	// If the next turn waited at all, it would now wait for ever.
	r.timing.patience, r.timing.start = time.Hour, time.Hour
	_, err = r.names()
	mentions(t, fmt.Sprint(err), "being tried again", "did not start within 1s", "waiting for a lock")
}

func TestToolsHaveStableNamesThatServicesAccept(t *testing.T) {
	r := newRig(t, scripted(mcptest.Serves))
	names, err := r.names()
	if got := strings.Join(names, " "); err != nil ||
		got != "s__count s__die s__environ s__flood s__freeze s__grow s__hang s__junk s__reply" {
		t.Fatalf("got %s, %v", got, err)
	}
	r.succeeds("grow", `{}`)
	names, err = r.names()
	mentions(t, fmt.Sprint(err), `the input schema of "bad" is invalid`)
	long := "s__" + strings.Repeat("long", 13) + "_"
	mentions(t, strings.Join(names, " "), " s__new_one ", " s__new_one_", long)
	for _, name := range names {
		if len(name) > maxName || plainName(name) != name {
			t.Errorf("no service takes the name %q", name)
		}
		if strings.HasPrefix(name, "s__new_one_") {
			r.succeeds(strings.TrimPrefix(name, "s__"), `{}`, "ran new.one")
		}
	}
}

func TestAServerOfTheNewestProtocolWorks(t *testing.T) {
	newRig(t, scripted(mcptest.Modern)).succeeds("count", `{}`, "ran count")
}

func TestEachWorkspaceHasItsOwnProcessUntilItIdlesOrThePoolCloses(t *testing.T) {
	r := newRig(t, scripted(mcptest.Serves))
	other := rig{r.Pool, t, t.TempDir()}
	r.succeeds("count", `{}`)
	other.succeeds("count", `{}`)
	idle := other.latest().link.process
	r.mu.Lock()
	r.instances[place{name: "s", dir: other.dir}].idle.Reset(0)
	r.mu.Unlock()
	<-idle.Done()
	other.succeeds("count", `{}`)

	r.Close()
	starts := append(r.journal("start"), other.journal("start")...)
	if len(starts) != 3 {
		t.Errorf("the starts are %q", starts)
	}
	for _, line := range starts {
		var pid int
		if _, err := fmt.Sscanf(line, "start %d", &pid); err != nil || syscall.Kill(pid, 0) == nil {
			t.Errorf("%q is alive (%v)", line, err)
		}
	}
}

func TestChatterIsBorneUpToALimit(t *testing.T) {
	r := newRig(t, scripted(mcptest.Serves))
	r.succeeds("flood", `{"Pings":10,"Logs":1000}`)
	if r.succeeds("count", `{}`); len(r.journal("pong")) != 10 {
		t.Errorf("the server got %q", r.journal("pong"))
	}
	r.fails("flood", fmt.Sprintf(`{"Pings":%d}`, maxRequests), "more than 1000 pings", unknownOutcome)
	r.succeeds("count", `{}`)
}

func TestInstructionsAndSchemasArriveAsWritten(t *testing.T) {
	r := newRig(t, scripted(mcptest.Serves))
	tools, err := r.Tools(t.Context(), "s", r.dir)
	if err != nil {
		t.Fatal(err)
	}
	mentions(t, tools[0].Instructions+string(tools[0].Spec.Schema), mcptest.Instructions, mcptest.BigNumber)
}
