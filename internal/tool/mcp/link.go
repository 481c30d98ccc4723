package mcp

import (
	"context"
	"fmt"
	"net/http"
	"sync/atomic"
	"time"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/holdfast-runtime/holdfast/internal/workspace"
)

const (
	maxMessageBytes = 16 << 20
	maxTools        = 256
	// handshakeVersion is the last protocol version that begins with initialize.
	// It goes first, since older servers may exit or hang on any other opening.
	handshakeVersion = "2025-11-25"
	// farewell is how long a server has to take note of a session's end.
	farewell = time.Second
)

// link is one session with a server.
type link struct {
	session *sdk.ClientSession
	// process is nil over HTTP, and web over stdio.
	process *workspace.Process
	web     *webTransport
	// life ends when the link is of no more use.
	life context.Context
	drop context.CancelFunc
	// abandoned says that a call was canceled, perhaps because the server had frozen.
	abandoned atomic.Bool
}

// dial begins a session, under the newest protocol version if it is given none.
func (in *instance) dial(ctx context.Context, version string) (*link, error) {
	l := new(link)
	transport, err := l.open(in)
	if err != nil {
		return nil, err
	}
	l.life, l.drop = context.WithCancel(in.life)
	c := &conn{transport: transport, changed: &in.changed}
	client := sdk.NewClient(&sdk.Implementation{Name: "holdfast", Version: in.pool.cfg.Version}, &sdk.ClientOptions{
		Capabilities: &sdk.ClientCapabilities{},
		// With a handler, the SDK subscribes where it must, and has dropped its cache by then.
		ToolListChangedHandler: func(context.Context, *sdk.ToolListChangedRequest) {
			in.changed.Store(true)
			c.announced.Store(false)
		},
		// It would send a call more than once.
		MultiRoundTrip: &sdk.MultiRoundTripOptions{Disabled: true},
	})
	l.session, err = within(ctx, func() (*sdk.ClientSession, error) {
		return client.Connect(ctx, c, &sdk.ClientSessionOptions{ProtocolVersion: version})
	})
	if err != nil {
		defer l.close()
		return nil, l.explain(fmt.Errorf("it did not begin a session: %w", err))
	}
	if l.web != nil {
		l.web.version.Store(&l.session.InitializeResult().ProtocolVersion)
	}
	go func() {
		_ = l.session.Wait() // Each call that it cut short has the cause.
		l.drop()
	}()
	return l, nil
}

func (l *link) open(in *instance) (transport sdk.Transport, err error) {
	switch server := in.server; {
	case server.Unusable != nil:
		return nil, server.Unusable
	case server.URL != "":
		l.web, err = newWebTransport(server, in.pool.cfg.Logins)
		return &sdk.StreamableClientTransport{
			Endpoint: server.URL, HTTPClient: &http.Client{Transport: l.web},
			MaxRetries: maxResumes, MaxEventSize: maxMessageBytes, DisableStandaloneSSE: true,
		}, err
	}
	if check := in.server.Check; check != nil {
		if err := check(); err != nil {
			return nil, err
		}
	}
	program := workspace.Program{
		Command: in.server.Command, Workspace: in.dir, Env: in.server.Env, Local: in.server.Local,
	}
	if l.process, err = in.pool.cfg.Programs.Start(program); err != nil {
		return nil, err
	}
	return &sdk.IOTransport{Reader: l.process.Stdout, Writer: l.process.Stdin, MaxLineLength: maxMessageBytes}, nil
}

// within returns when ctx ends even if request does not, as when it writes to a
// server that has stopped reading. Closing the link then frees it.
func within[T any](ctx context.Context, request func() (T, error)) (none T, _ error) {
	var value T
	answered := make(chan error, 1)
	go func() {
		var err error
		defer func() {
			// Nothing else could catch what a server's reply does to the SDK.
			if cause := recover(); cause != nil {
				err = fmt.Errorf("its reply cannot be read: %v", cause)
			}
			answered <- reword(err)
		}()
		value, err = request()
	}()
	select {
	case err := <-answered:
		if err == nil || ctx.Err() == nil {
			return value, err
		}
	case <-ctx.Done():
	}
	return none, context.Cause(ctx)
}

func (l *link) alive() bool { return l.life.Err() == nil }

// tools reads every page of the server's tools.
func (l *link) tools(ctx context.Context) ([]*sdk.Tool, error) {
	if capabilities := l.session.InitializeResult().Capabilities; capabilities == nil || capabilities.Tools == nil {
		return nil, nil
	}
	var tools []*sdk.Tool
	params, size := &sdk.ListToolsParams{}, 0
	for range maxTools {
		page, err := within(ctx, func() (*sdk.ListToolsResult, error) { return l.session.ListTools(ctx, params) })
		if err != nil {
			return nil, err
		}
		for _, t := range page.Tools {
			size += len(t.Name) + len(t.Description) + len(schemaOf(t))
		}
		if size > maxMessageBytes {
			return nil, fmt.Errorf("they take more than %d MiB, which is the limit", maxMessageBytes>>20)
		}
		if tools = append(tools, page.Tools...); len(tools) > maxTools {
			break
		}
		if page.NextCursor == "" {
			return tools, nil
		}
		params = &sdk.ListToolsParams{Cursor: page.NextCursor}
	}
	return nil, fmt.Errorf("it has more than %d, which is the limit", maxTools)
}

// responds reports whether the server still answers, even if only to refuse.
func (l *link) responds(ctx context.Context, limit time.Duration) bool {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	_, err := within(ctx, func() (struct{}, error) { return struct{}{}, l.session.Ping(ctx, nil) })
	return err == nil || refusalIn(err) != nil
}

// explain gives the link up, and adds what is known of the server's end.
func (l *link) explain(cause error) error {
	defer l.drop()
	if l.process != nil {
		return fmt.Errorf("%w. %s", cause, l.process.Explain())
	}
	return cause
}

// close returns once the server's processes are gone.
func (l *link) close() {
	l.drop()
	if l.process != nil {
		// The end of its input tells a server to exit.
		l.process.Stdin.Close()
		select {
		case <-l.process.Done():
		case <-time.After(farewell):
		}
		l.process.End()
	} else {
		defer l.web.end()
		defer time.AfterFunc(farewell, l.web.end).Stop()
	}
	if l.session != nil {
		_ = l.session.Close()
	}
}
