// Package editor_test drives `holdfast acp` as editors do.
package editor_test

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"testing"

	acp "github.com/coder/acp-go-sdk"

	"github.com/holdfast-runtime/holdfast/client"
	bridge "github.com/holdfast-runtime/holdfast/internal/editor"
	"github.com/holdfast-runtime/holdfast/internal/model/scripted"
	"github.com/holdfast-runtime/holdfast/internal/testkit/harness"
	"github.com/holdfast-runtime/holdfast/internal/testkit/mcptest"
	"github.com/holdfast-runtime/holdfast/thread"
)

func TestMain(m *testing.M) {
	mcptest.ServeIfAsked()
	harness.Main(m)
}

// obey takes a prompt to be a tool's name and its input, and answers with the
// result. It echoes any other prompt, and "hang" holds the reply open.
func obey(r *scripted.Request) scripted.Reply {
	name, input, _ := strings.Cut(r.LastUser(), " ")
	switch {
	case name == "hang":
		return scripted.Reply{Text: []string{"Hanging"}, Pause: func(ctx context.Context) { <-ctx.Done() }}
	case name == "fail":
		return scripted.Reply{Status: 400, Body: `{"error":{"message":"no such model"}}`}
	case name == "decline":
		return scripted.Reply{Text: []string{"I"}, Finish: "content_filter"}
	case strings.HasPrefix(r.Messages[0].Content, "ramble"):
		return scripted.Reply{Text: []string{"and on "}, Finish: "length"}
	case !strings.HasPrefix(input, "{"):
		return scripted.Reply{Reasoning: []string{"Hm", "m."}, Text: []string{"You said: ", r.LastUser()}}
	case r.Step() == 0:
		return scripted.Use(name, input)
	}
	return scripted.Say(r.Results()[0])
}

// editor is the SDK's client. It keeps what a person would have on the screen.
type editor struct {
	acp.Client
	*acp.ClientSideConnection
	t       *testing.T
	cwd     string
	id      acp.SessionId
	asks    chan ask
	answers func(*acp.CreateElicitationForm) acp.CreateElicitationResponse
	// quit closes the agent's stdin, and returns once it has gone.
	quit func()

	mu      sync.Mutex
	rows    []*row
	mode    acp.SessionModeId
	changed chan struct{}
}

// row is a message or a tool call.
type row struct {
	kind, text string
	id         acp.ToolCallId
	status     acp.ToolCallStatus
	content    []acp.ToolCallContent
	locations  []acp.ToolCallLocation
}

// ask is an open permission request.
type ask struct {
	acp.RequestPermissionRequest
	choose    chan<- acp.PermissionOptionKind
	withdrawn <-chan struct{}
}

// openEditor runs the agent in this process, under its race detector.
func openEditor(t *testing.T, site *harness.Site, url string) *editor {
	api := client.New(url, harness.Token)
	agentIn, toAgent := io.Pipe()
	fromAgent, agentOut := io.Pipe()
	gone := make(chan struct{})
	go func() {
		defer close(gone)
		defer api.Close()
		defer agentOut.Close()
		bridge.Serve(context.Background(), bridge.Config{
			In: agentIn, Out: agentOut, Environ: site.Environ, Log: slog.New(slog.DiscardHandler),
			Connect: func(context.Context) (*client.Client, error) { return api, nil },
			Rules:   []thread.Rule{{Effect: thread.EffectDeny, Tool: "My_tools__die"}},
		})
	}()
	return attach(t, site, toAgent, fromAgent, func() { harness.Await(t, gone, "the agent to leave") })
}

func environ(site *harness.Site) []string {
	return append(slices.Clone(site.Environ), "HOLDFAST_DATA="+site.Data, "HOLDFAST_CONFIG="+site.ConfigPath,
		"HOLDFAST_LISTEN=127.0.0.1:0")
}

// binaryVariable spares a test in a namespace a second build.
const binaryVariable = "HOLDFAST_TEST_BINARY"

func binary(t testing.TB) string {
	if path := os.Getenv(binaryVariable); path != "" {
		return path
	}
	return harness.Binary(t)
}

func holdfast(site *harness.Site, args ...string) *exec.Cmd {
	cmd := exec.Command(binary(site.T), args...)
	cmd.Env, cmd.Dir = environ(site), site.Workspace
	return cmd
}

// spawnEditor runs the real command, which finds or starts the daemon.
func spawnEditor(t *testing.T, site *harness.Site) *editor {
	cmd := holdfast(site, "acp")
	stdin, err := cmd.StdinPipe()
	harness.Check(t, err)
	stdout, err := cmd.StdoutPipe()
	harness.Check(t, err)
	harness.Check(t, cmd.Start())
	t.Cleanup(func() { _ = holdfast(site, "stop").Run() })
	return attach(t, site, stdin, stdout, func() { harness.Check(t, cmd.Wait()) })
}

func attach(t *testing.T, site *harness.Site, in io.WriteCloser, out io.Reader, wait func()) *editor {
	e := &editor{t: t, cwd: site.Workspace, asks: make(chan ask, 8), changed: make(chan struct{}, 1)}
	e.ClientSideConnection = acp.NewClientSideConnection(e, in, out)
	e.SetLogger(slog.New(slog.DiscardHandler))
	e.quit = sync.OnceFunc(func() {
		in.Close()
		wait()
	})
	t.Cleanup(e.quit)
	e.initialize(acp.ClientCapabilities{})
	return e
}

func (e *editor) initialize(capabilities acp.ClientCapabilities) {
	_, err := e.Initialize(e.t.Context(), acp.InitializeRequest{ProtocolVersion: acp.ProtocolVersionNumber,
		ClientCapabilities: capabilities})
	harness.Check(e.t, err)
}

func (e *editor) begin(servers ...acp.McpServer) *editor {
	e.t.Helper()
	created, err := e.NewSession(e.t.Context(),
		acp.NewSessionRequest{Cwd: e.cwd, McpServers: append([]acp.McpServer{}, servers...)})
	harness.Check(e.t, err)
	e.id = created.SessionId
	return e
}

func (e *editor) load(id acp.SessionId, servers ...acp.McpServer) acp.LoadSessionResponse {
	e.t.Helper()
	e.id = id
	loaded, err := e.LoadSession(e.t.Context(),
		acp.LoadSessionRequest{SessionId: id, Cwd: e.cwd, McpServers: append([]acp.McpServer{}, servers...)})
	harness.Check(e.t, err)
	return loaded
}

func (e *editor) thread() thread.ID { return thread.ID(e.id) }

func (e *editor) setMode(mode acp.SessionModeId) {
	e.t.Helper()
	_, err := e.SetSessionMode(e.t.Context(), acp.SetSessionModeRequest{SessionId: e.id, ModeId: mode})
	harness.Check(e.t, err)
}

// send starts a prompt. The result waits for its stop reason or error.
func (e *editor) send(text string, more ...acp.ContentBlock) func() string {
	ended := make(chan string, 1)
	e.mu.Lock()
	e.rows = append(e.rows, &row{kind: "user", text: text})
	e.mu.Unlock()
	go func() {
		resp, err := e.Prompt(e.t.Context(),
			acp.PromptRequest{SessionId: e.id, Prompt: append([]acp.ContentBlock{acp.TextBlock(text)}, more...)})
		if err != nil {
			resp.StopReason = acp.StopReason(err.Error())
		}
		ended <- string(resp.StopReason)
	}()
	return func() string { return harness.Await(e.t, ended, "the prompt's response") }
}

// say runs a prompt to a normal end, and returns the last message.
func (e *editor) say(text string, choices ...acp.PermissionOptionKind) string {
	e.t.Helper()
	end := e.send(text)
	for _, choice := range choices {
		e.asked().choose <- choice
	}
	return e.finish(end)
}

func (e *editor) finish(end func() string) string {
	e.t.Helper()
	if reason := end(); reason != string(acp.StopReasonEndTurn) {
		e.t.Fatalf("the prompt ended with %s:\n%s", reason, e.screen())
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.rows[len(e.rows)-1].text
}

func (e *editor) asked() ask {
	e.t.Helper()
	return harness.Await(e.t, e.asks, "a permission request")
}

func (e *editor) screen() string {
	e.mu.Lock()
	defer e.mu.Unlock()
	var out strings.Builder
	for _, r := range e.rows {
		fmt.Fprintf(&out, "%s: %s\n", strings.TrimSpace(r.kind+" "+string(r.status)), r.text)
		out.WriteString(describe(r.content, r.locations))
	}
	if e.mode != "" {
		fmt.Fprintf(&out, "mode: %s\n", e.mode)
	}
	return strings.ReplaceAll(out.String(), e.cwd, "$CWD")
}

func describe(content []acp.ToolCallContent, locations []acp.ToolCallLocation) string {
	var out strings.Builder
	for _, place := range locations {
		fmt.Fprintf(&out, "  at %s:%s\n", place.Path, harness.JSON(place.Line))
	}
	for _, part := range content {
		if part.Diff != nil {
			fmt.Fprintf(&out, "  diff %s %s %q\n", part.Diff.Path, harness.JSON(part.Diff.OldText), part.Diff.NewText)
		} else {
			fmt.Fprintf(&out, "  %q\n", part.Content.Content.Text.Text)
		}
	}
	return out.String()
}

// await returns once the screen shows a text.
func (e *editor) await(text string) {
	e.t.Helper()
	for !strings.Contains(e.screen(), text) {
		harness.Await(e.t, e.changed, fmt.Sprintf("%q on the screen:\n%s", text, e.screen()))
	}
}

func (e *editor) shows(want string) {
	e.t.Helper()
	if got := e.screen(); got != strings.TrimPrefix(want, "\n") {
		e.t.Errorf("the screen is:\n%s\nwant:%s", got, want)
	}
}

func (e *editor) SessionUpdate(_ context.Context, n acp.SessionNotification) error {
	e.mu.Lock()
	defer e.mu.Unlock()
	switch u := n.Update; {
	case u.UserMessageChunk != nil:
		e.chunk("user", u.UserMessageChunk.Content)
	case u.AgentMessageChunk != nil:
		e.chunk("agent", u.AgentMessageChunk.Content)
	case u.AgentThoughtChunk != nil:
		e.chunk("thought", u.AgentThoughtChunk.Content)
	case u.AvailableCommandsUpdate != nil:
		e.rows = append(e.rows, &row{kind: "commands", text: harness.JSON(u.AvailableCommandsUpdate.AvailableCommands)})
	case u.Plan != nil:
		e.rows = append(e.rows, &row{kind: "plan", text: harness.JSON(u.Plan.Entries)})
	case u.CurrentModeUpdate != nil:
		e.mode = u.CurrentModeUpdate.CurrentModeId
	case u.ToolCall != nil:
		c := u.ToolCall
		e.rows = append(e.rows, &row{kind: string(c.Kind), text: c.Title, id: c.ToolCallId, status: c.Status,
			locations: c.Locations})
	case u.ToolCallUpdate != nil:
		r := e.call(u.ToolCallUpdate.ToolCallId)
		patch(&r.status, u.ToolCallUpdate.Status)
		patch(&r.content, u.ToolCallUpdate.Content)
		patch(&r.locations, u.ToolCallUpdate.Locations)
	}
	select {
	case e.changed <- struct{}{}:
	default:
	}
	return nil
}

func patch[T any](field *T, change acp.Patch[T]) {
	if value, ok := change.Value(); ok {
		*field = value
	}
}

func (e *editor) chunk(kind string, content acp.ContentBlock) {
	if len(e.rows) == 0 || e.rows[len(e.rows)-1].kind != kind {
		e.rows = append(e.rows, &row{kind: kind})
	}
	e.rows[len(e.rows)-1].text += content.Text.Text
}

func (e *editor) call(id acp.ToolCallId) *row {
	i := slices.IndexFunc(e.rows, func(r *row) bool { return r.id == id })
	if i < 0 {
		e.t.Errorf("the tool call %s was never announced", id)
		return &row{}
	}
	return e.rows[i]
}

func (e *editor) RequestPermission(ctx context.Context,
	req acp.RequestPermissionRequest) (resp acp.RequestPermissionResponse, _ error) {
	e.mu.Lock()
	e.call(req.ToolCall.ToolCallId)
	e.mu.Unlock()
	choice := make(chan acp.PermissionOptionKind, 1)
	e.asks <- ask{req, choice, ctx.Done()}
	select {
	case kind := <-choice:
		picked := func(o acp.PermissionOption) bool { return o.Kind == kind || string(o.OptionId) == string(kind) }
		if i := slices.IndexFunc(req.Options, picked); i >= 0 {
			resp.Outcome.Selected = &acp.RequestPermissionOutcomeSelected{OptionId: req.Options[i].OptionId}
		} else {
			resp.Outcome.Cancelled = &acp.RequestPermissionOutcomeCancelled{}
		}
		return resp, nil
	case <-ctx.Done():
		return resp, ctx.Err()
	}
}

func (e *editor) CreateElicitation(_ context.Context, req acp.CreateElicitationRequest) (acp.CreateElicitationResponse,
	error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.answers(req.Form), nil
}

func expect(t *testing.T, got string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(got, part) {
			t.Errorf("%.3000q lacks %q", got, part)
		}
	}
}
