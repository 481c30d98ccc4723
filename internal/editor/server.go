// Package editor lets an editor drive threads over the Agent Client
// Protocol. It is a client of the daemon like any other, so a session is a
// thread, and outlives both the editor and this process.
package editor

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	acp "github.com/coder/acp-go-sdk"

	"github.com/holdfast-runtime/holdfast/client"
	"github.com/holdfast-runtime/holdfast/internal/decide/policy"
	"github.com/holdfast-runtime/holdfast/thread"
)

const maxSessions = 256

// Config says how to serve an editor.
type Config struct {
	In io.Reader
	// Out keeps concurrent writes apart, as a file or a pipe does.
	Out io.Writer
	// Connect returns a client, once it has started the daemon if none runs.
	Connect func(context.Context) (*client.Client, error)
	// Settings are those of new threads. Their Env also goes with each prompt.
	Settings thread.Patch
	// Budget and Until are those of each turn.
	Budget thread.Budget
	Until  *thread.Until
	// Rules are the config's. They apply to the editor's own MCP servers too.
	Rules []thread.Rule
	// Environ is where those servers get PATH, HOME and the like. They get no more of it.
	Environ []string
	Version string
	Log     *slog.Logger
}

// server is the [acp.Agent] of one editor.
type server struct {
	cfg    Config
	policy *policy.Policy
	// life ends when the editor leaves.
	life   context.Context
	editor *acp.AgentSideConnection
	forms  atomic.Bool

	mu       sync.Mutex
	sessions map[acp.SessionId]*session
}

// Serve returns when the editor closes its end or ctx ends. Turns go on.
func Serve(ctx context.Context, cfg Config) {
	ctx, leave := context.WithCancel(ctx)
	srv := &server{cfg: cfg, policy: policy.New(cfg.Rules, nil), life: ctx, sessions: map[acp.SessionId]*session{}}
	lines, guarded := io.Pipe()
	defer lines.Close()
	srv.editor = acp.NewAgentSideConnection(srv, greeter{cfg.Out, srv}, lines)
	srv.editor.SetLogger(cfg.Log)
	go func() { guarded.CloseWithError(guardSize(bufio.NewReader(cfg.In), guarded, cfg.Out)) }()
	select {
	case <-srv.editor.Done():
	case <-ctx.Done():
	}
	leave()

	srv.mu.Lock()
	defer srv.mu.Unlock()
	var group sync.WaitGroup
	for _, s := range srv.sessions {
		group.Go(s.close)
	}
	group.Wait()
}

// refusal puts the cause in the message, which is the part that editors show.
func refusal(err error) error {
	const invalid, internal, notFound = -32602, -32603, -32002 // JSON-RPC's and ACP's codes
	if err == nil {
		return nil
	}
	cause := thread.CodeOf(err)
	codes := map[thread.Code]int{thread.CodeInvalid: invalid, thread.CodeTooLarge: invalid,
		thread.CodeNotFound: notFound}
	return acp.NewRequestError(cmp.Or(codes[cause], internal), err.Error(), map[string]thread.Code{"code": cause})
}

// Initialize implements [acp.Agent]. It leaves the daemon alone.
func (srv *server) Initialize(_ context.Context, req acp.InitializeRequest) (acp.InitializeResponse, error) {
	elicitation := req.ClientCapabilities.Elicitation
	srv.forms.Store(elicitation != nil && elicitation.Form != nil)
	return acp.InitializeResponse{
		ProtocolVersion: acp.ProtocolVersionNumber,
		AgentInfo:       &acp.Implementation{Name: "holdfast", Version: srv.cfg.Version},
		AuthMethods:     []acp.AuthMethod{},
		AgentCapabilities: acp.AgentCapabilities{
			LoadSession:        true,
			McpCapabilities:    acp.McpCapabilities{Http: true},
			PromptCapabilities: acp.PromptCapabilities{Image: true, EmbeddedContext: true},
			// Not Close: it must cancel the turn, and editors send it for a closed tab.
			SessionCapabilities: acp.SessionCapabilities{
				List: &acp.SessionListCapabilities{}, Resume: &acp.SessionResumeCapabilities{},
				Delete: &acp.SessionDeleteCapabilities{},
			},
		},
	}, nil
}

// NewSession implements [acp.Agent].
func (srv *server) NewSession(ctx context.Context, req acp.NewSessionRequest) (resp acp.NewSessionResponse, _ error) {
	api, err := srv.connect(ctx, req.Cwd)
	if err != nil {
		return resp, refusal(err)
	}
	draft := thread.Draft{Patch: srv.cfg.Settings}
	draft.Workspace = &req.Cwd
	created, err := api.CreateThread(ctx, draft)
	if err != nil {
		return resp, refusal(err)
	}
	resp.SessionId = acp.SessionId(created.ID)
	resp.Modes, err = srv.open(ctx, api, resp.SessionId, req.McpServers, false)
	return resp, refusal(err)
}

func (srv *server) connect(ctx context.Context, cwd string) (*client.Client, error) {
	if !filepath.IsAbs(cwd) {
		return nil, thread.Errorf(thread.CodeInvalid, "cwd %.200q is not an absolute path", cwd)
	}
	return srv.cfg.Connect(ctx)
}

// LoadSession implements [acp.AgentLoader].
func (srv *server) LoadSession(ctx context.Context, req acp.LoadSessionRequest) (acp.LoadSessionResponse, error) {
	modes, err := srv.reopen(ctx, req.Cwd, req.SessionId, req.McpServers, true)
	return acp.LoadSessionResponse{Modes: modes}, refusal(err)
}

// ResumeSession implements [acp.Agent].
func (srv *server) ResumeSession(ctx context.Context, req acp.ResumeSessionRequest) (acp.ResumeSessionResponse, error) {
	modes, err := srv.reopen(ctx, req.Cwd, req.SessionId, req.McpServers, false)
	return acp.ResumeSessionResponse{Modes: modes}, refusal(err)
}

// reopen moves the thread to where the editor works, which the daemon refuses during a turn.
func (srv *server) reopen(ctx context.Context, cwd string, id acp.SessionId, servers []acp.McpServer,
	replay bool) (*acp.SessionModeState, error) {
	api, err := srv.connect(ctx, cwd)
	if err != nil {
		return nil, err
	}
	th, err := api.Thread(ctx, thread.ID(id))
	if err != nil {
		return nil, err
	}
	if !samePlace(th.Workspace, cwd) {
		move := thread.Patch{Workspace: &cwd, Overrides: thread.Overrides{Env: srv.cfg.Settings.Env}}
		if _, err := api.UpdateThread(ctx, th.ID, move); err != nil {
			return nil, fmt.Errorf("the session works in %s, and cannot move to %s: %w", th.Workspace, cwd, err)
		}
	}
	modes, err := srv.open(ctx, api, id, servers, replay)
	if s, unknown := srv.session(id); err == nil && unknown == nil {
		s.offerCommands()
	}
	return modes, err
}

func samePlace(a, b string) bool {
	one, err := os.Stat(a)
	other, otherErr := os.Stat(b)
	return filepath.Clean(a) == filepath.Clean(b) || err == nil && otherErr == nil && os.SameFile(one, other)
}

// open follows a thread, and shows its history first if replay is set.
func (srv *server) open(ctx context.Context, api *client.Client, id acp.SessionId, servers []acp.McpServer,
	replay bool) (*acp.SessionModeState, error) {
	srv.mu.Lock()
	s, known := srv.sessions[id]
	if !known && len(srv.sessions) < maxSessions && srv.life.Err() == nil {
		s = srv.newSession(id, api)
		srv.sessions[id] = s
	}
	srv.mu.Unlock()
	if s == nil {
		return nil, thread.Errorf(thread.CodeConflict, "%d sessions are open, which is the limit: restart the agent",
			maxSessions)
	}
	s.tools.use(servers)
	modes, err := s.load(ctx, replay)
	if err != nil && !known {
		srv.forget(id)
	}
	return modes, err
}

func (srv *server) forget(id acp.SessionId) {
	srv.mu.Lock()
	s := srv.sessions[id]
	delete(srv.sessions, id)
	srv.mu.Unlock()
	if s != nil {
		s.close()
	}
}

func (srv *server) session(id acp.SessionId) (*session, error) {
	srv.mu.Lock()
	defer srv.mu.Unlock()
	if s := srv.sessions[id]; s != nil {
		return s, nil
	}
	return nil, thread.Errorf(thread.CodeNotFound, "the session %.80q is not open: load it first", id)
}

// awake returns a session whose daemon runs, though it may have been stopped
// since the session's last use.
func (srv *server) awake(ctx context.Context, id acp.SessionId) (*session, error) {
	s, err := srv.session(id)
	if err == nil {
		_, err = srv.cfg.Connect(ctx)
	}
	return s, err
}

// Prompt implements [acp.Agent].
func (srv *server) Prompt(ctx context.Context, req acp.PromptRequest) (resp acp.PromptResponse, _ error) {
	prompt, err := readPrompt(req.Prompt)
	if err != nil {
		return resp, refusal(err)
	}
	prompt.Budget, prompt.Until, prompt.Env = srv.cfg.Budget, srv.cfg.Until, srv.cfg.Settings.Env
	s, err := srv.awake(ctx, req.SessionId)
	if err == nil {
		resp.StopReason, err = s.prompt(ctx, prompt)
		go s.offerCommands() // The turn may have added one.
	}
	if ctx.Err() != nil && errors.Is(err, context.Canceled) {
		return acp.PromptResponse{StopReason: acp.StopReasonCancelled}, nil
	}
	return resp, refusal(err)
}

// cancelLimit bounds a cancel, behind which the SDK holds every later request.
const cancelLimit = 10 * time.Second

// Cancel implements [acp.Agent]. It also stops a turn that no prompt waits for.
func (srv *server) Cancel(ctx context.Context, req acp.CancelNotification) error {
	s, err := srv.session(req.SessionId)
	if err != nil {
		return refusal(err)
	}
	ctx, cancel := context.WithTimeout(ctx, cancelLimit)
	defer cancel()
	return refusal(s.cancelAll(ctx))
}

// DeleteSession implements [acp.Agent].
func (srv *server) DeleteSession(ctx context.Context, req acp.DeleteSessionRequest) (acp.DeleteSessionResponse, error) {
	api, err := srv.cfg.Connect(ctx)
	if err == nil {
		err = api.DeleteThread(ctx, thread.ID(req.SessionId))
	}
	if err == nil || thread.CodeOf(err) == thread.CodeNotFound {
		srv.forget(req.SessionId)
		return acp.DeleteSessionResponse{}, nil
	}
	return acp.DeleteSessionResponse{}, refusal(err)
}

// Authenticate implements [acp.Agent]. It is not on offer: keys are the daemon's.
func (*server) Authenticate(context.Context, acp.AuthenticateRequest) (resp acp.AuthenticateResponse, _ error) {
	return resp, acp.NewMethodNotFound(acp.AgentMethodAuthenticate)
}

// Logout implements [acp.Agent]. It is not on offer.
func (*server) Logout(context.Context, acp.LogoutRequest) (resp acp.LogoutResponse, _ error) {
	return resp, acp.NewMethodNotFound(acp.AgentMethodLogout)
}

// CloseSession implements [acp.Agent]. It is not on offer.
func (*server) CloseSession(context.Context, acp.CloseSessionRequest) (resp acp.CloseSessionResponse, _ error) {
	return resp, acp.NewMethodNotFound(acp.AgentMethodSessionClose)
}

// SetSessionConfigOption implements [acp.Agent]. No option is on offer.
func (*server) SetSessionConfigOption(context.Context,
	acp.SetSessionConfigOptionRequest) (resp acp.SetSessionConfigOptionResponse, _ error) {
	return resp, acp.NewMethodNotFound(acp.AgentMethodSessionSetConfigOption)
}

const sessionsPerPage = 100

// ListSessions implements [acp.Agent]. It leaves out threads with no turn, of
// which an editor makes one whenever its panel opens.
func (srv *server) ListSessions(ctx context.Context, req acp.ListSessionsRequest) (resp acp.ListSessionsResponse,
	err error) {
	var skip, seen uint64
	if req.Cursor != nil {
		if skip, err = strconv.ParseUint(*req.Cursor, 10, 32); err != nil {
			return resp, refusal(thread.Errorf(thread.CodeInvalid, "cursor %.80q is not one that session/list gave",
				*req.Cursor))
		}
	}
	api, err := srv.cfg.Connect(ctx)
	if err != nil {
		return resp, refusal(err)
	}
	resp.Sessions = []acp.SessionInfo{}
	for summary, err := range api.Summaries(ctx, client.ThreadFilter{PageSize: 2 * sessionsPerPage}) {
		if err != nil {
			return resp, refusal(err)
		}
		if summary.LatestTurnID == "" || req.Cwd != nil && !samePlace(*req.Cwd, summary.Workspace) {
			continue
		}
		if len(resp.Sessions) == sessionsPerPage {
			resp.NextCursor = new(strconv.FormatUint(seen, 10))
			break
		}
		if seen++; seen > skip {
			resp.Sessions = append(resp.Sessions, acp.SessionInfo{
				SessionId: acp.SessionId(summary.ID), Cwd: summary.Workspace,
				Title: &summary.Title, UpdatedAt: new(summary.UpdatedAt.Format(time.RFC3339)),
			})
		}
	}
	return resp, nil
}
