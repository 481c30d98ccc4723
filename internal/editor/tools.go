package editor

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"sync"

	acp "github.com/coder/acp-go-sdk"

	"github.com/holdfast-runtime/holdfast/internal/base/text"
	"github.com/holdfast-runtime/holdfast/internal/decide/policy"
	"github.com/holdfast-runtime/holdfast/internal/tool"
	"github.com/holdfast-runtime/holdfast/internal/tool/mcp"
	"github.com/holdfast-runtime/holdfast/internal/workspace"
	"github.com/holdfast-runtime/holdfast/thread"
)

// editorTools are the MCP servers that an editor passes for a session. They run
// under this process, and the daemon knows their tools as client tools: it takes
// commands to run from its config alone, and never holds the editor's secrets.
type editorTools struct {
	cfg *Config
	// secrets are the servers' own, which the daemon does not know and so cannot redact.
	secrets text.Redactor

	mu      sync.Mutex
	passed  []acp.McpServer
	pool    *mcp.Pool
	machine workspace.Workspace
	closed  bool
	// known holds every tool that has been offered.
	known map[string]tool.Tool
}

// use replaces the servers, unless they are the same. A call of a former one then fails.
func (e *editorTools) use(passed []acp.McpServer) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if reflect.DeepEqual(passed, e.passed) {
		return
	}
	e.stop()
	e.passed = passed
}

func readServer(entry acp.McpServer) (name string, server mcp.Server) {
	switch {
	case entry.Stdio != nil:
		name, server.Command = entry.Stdio.Name, append([]string{entry.Stdio.Command}, entry.Stdio.Args...)
		for _, variable := range entry.Stdio.Env {
			server.Env = append(server.Env, variable.Name+"="+variable.Value)
		}
	case entry.Http != nil:
		name, server.URL, server.Header = entry.Http.Name, entry.Http.Url, http.Header{}
		for _, header := range entry.Http.Headers {
			server.Header.Add(header.Name, header.Value)
		}
	default:
		if name = "unnamed"; entry.Sse != nil {
			name = entry.Sse.Name
		}
		server.Unusable = errors.New("its transport is neither stdio nor streamable HTTP")
	}
	return name, server
}

// open returns nil if there are no servers.
func (e *editorTools) open(ctx context.Context) (*mcp.Pool, error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.pool != nil || e.closed || len(e.passed) == 0 {
		return e.pool, nil
	}
	// The lock is for a successor, and this process has none.
	dir, err := os.MkdirTemp("", "holdfast-acp-")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(dir)
	e.machine, err = workspace.Open(ctx, workspace.Config{LockPath: filepath.Join(dir, "lock"), Env: e.cfg.Environ})
	if err != nil {
		return nil, err
	}
	servers := map[string]mcp.Server{}
	for _, entry := range e.passed {
		name, server := readServer(entry)
		servers[name] = server
		e.secrets.Add(server.Secrets()...)
	}
	e.pool = mcp.New(mcp.Config{Version: e.cfg.Version, Servers: servers, Programs: e.machine})
	return e.pool, nil
}

func (e *editorTools) close() {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.closed = true
	e.stop()
}

func (e *editorTools) stop() {
	if e.pool != nil {
		e.pool.Close()
		e.machine.Close()
		e.pool = nil
	}
}

// list returns the tools to offer a turn, and what is wrong with the rest.
func (e *editorTools) list(ctx context.Context, th thread.Thread) (offered []thread.ClientTool, problems []error) {
	if th.Agent != "" {
		return nil, nil // An external agent takes no client tools.
	}
	pool, err := e.open(ctx)
	if err != nil {
		return nil, []error{fmt.Errorf("the editor's MCP servers cannot be started: %w", err)}
	} else if pool == nil {
		return nil, nil
	}
	found := tool.Discover(ctx, pool, pool.Names(), th.Workspace)
	e.mu.Lock()
	defer e.mu.Unlock()
	for _, source := range found {
		if len(offered)+len(source.Tools) > thread.MaxClientTools {
			source.Tools, source.Err = nil,
				fmt.Errorf("the MCP server %s is left out, since a turn takes %d of the editor's tools", source.Name,
					thread.MaxClientTools)
		}
		for i, t := range text.Redacted(e.secrets, source.Tools) {
			e.known[t.Spec.Name] = t
			description := t.Spec.Description
			// A client tool has no other place for them.
			if i == 0 && t.Instructions != "" {
				description += "\n\nThe server's instructions for all its tools:\n" + t.Instructions
			}
			offered = append(offered, thread.ClientTool{
				Namespace: source.Name, Name: strings.TrimPrefix(t.Spec.Name, source.Name+tool.NamespaceMark),
				Description: description, InputSchema: t.Spec.Schema,
			})
		}
		if source.Err != nil {
			problems = append(problems, errors.New(text.Redacted(e.secrets, source.Err.Error())))
		}
	}
	return offered, problems
}

func toolName(call thread.ClientCallAsk) string {
	return thread.ClientTool{Namespace: call.Namespace, Name: call.Tool}.ModelName()
}

func (e *editorTools) find(call thread.ClientCallAsk) (tool.Tool, bool) {
	e.mu.Lock()
	defer e.mu.Unlock()
	t, ok := e.known[toolName(call)]
	return t, ok
}

func (s *session) runEditorTool(ctx context.Context, r *request) error {
	result := text.Redacted(s.tools.secrets, s.callEditorTool(ctx, r))
	if err := ctx.Err(); err != nil {
		return err
	}
	answer := thread.ClientResult{Success: !result.Failed, Content: []thread.Content{
		{Type: thread.InputText, Text: strings.TrimSuffix(result.Output+"\n"+result.Note, "\n")},
	}}
	for _, image := range result.Images {
		answer.Content = append(answer.Content, thread.Content{Type: thread.InputImage, ImageURL: image})
	}
	_, err := s.api.ResolveCall(s.life, r.ThreadID, r.TurnID, r.CallID, answer)
	return err
}

func (s *session) callEditorTool(ctx context.Context, r *request) tool.Result {
	t, _ := s.tools.find(*r.ClientCallAsk)
	plan, err := t.Plan(ctx, tool.Scope{}, r.Arguments)
	if err == nil {
		err = s.authorize(ctx, r, plan.Action)
	}
	if err != nil {
		return tool.Result{Failed: true, Output: "This call did not run: " + err.Error()}
	}
	return t.Run(ctx, tool.Scope{}, plan, func(string) {})
}

// authorize judges a call as the daemon would, which leaves client tools to
// their client.
func (s *session) authorize(ctx context.Context, r *request, action policy.Action) error {
	th, err := s.api.Thread(ctx, s.id)
	if err != nil {
		return err
	}
	authority := policy.Authority{Mode: th.Mode, Posture: th.Posture, Rules: th.Rules}
	switch verdict := s.srv.policy.Judge(authority, action); verdict.Effect {
	case thread.EffectAllow:
		return nil
	case thread.EffectDeny:
		return errors.New(verdict.Reason)
	}
	switch choice, err := s.askPermission(ctx, r, ""); {
	case err != nil:
		return fmt.Errorf("nobody approved it: %w", err)
	case choice == reject:
		return errors.New("the user denied it. Do not try to reach the same effect another way")
	case choice == allowAlways:
		return s.remember(ctx, policy.Remember(authority, action))
	}
	return nil
}

// remember adds to the thread's rules as they are now, after the person's wait.
func (s *session) remember(ctx context.Context, grant []thread.Rule) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	th, err := s.api.Thread(ctx, s.id)
	if err != nil {
		return err
	}
	grant = slices.DeleteFunc(grant, func(rule thread.Rule) bool { return slices.Contains(th.Rules, rule) })
	seen := thread.Expect{Rules: append([]thread.Rule{}, th.Rules...)}
	_, err = s.api.UpdateThreadIf(ctx, s.id, thread.Patch{Rules: append(th.Rules, grant...)}, seen)
	return err
}
