// Package mcp offers the tools of Model Context Protocol servers, over stdio
// and streamable HTTP. Nothing runs until a server's tools are asked for.
package mcp

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/holdfast-runtime/holdfast/internal/base/text"
	"github.com/holdfast-runtime/holdfast/internal/tool"
	"github.com/holdfast-runtime/holdfast/internal/tool/oauth"
	"github.com/holdfast-runtime/holdfast/internal/workspace"
)

const (
	defaultCallTimeout = 5 * time.Minute
	maxInstances       = 64
)

var errClosed = errors.New("the runtime is shutting down")

// Server says how to reach one server: by Command or by URL.
type Server struct {
	// Name is the one that the user knows it by.
	Name    string
	Command []string
	// Env holds NAME=value entries.
	Env    []string
	URL    string
	Header http.Header
	// Timeout bounds one call. It has a default.
	Timeout time.Duration
	// Unusable, if set, is why the server is never tried.
	Unusable error

	// The rest is for a project's server. Dir is the project's directory, and Version tells its contents apart.
	Dir, Version string
	// Local is as in [workspace.Program]. Check, if set, must pass before each start.
	Local bool
	Check func() error
}

// Secrets returns what must be redacted of all that the server is given.
func (s Server) Secrets() []string {
	entries := append(slices.Clone(s.Env), "URL="+s.URL)
	for name := range s.Header {
		entries = append(entries, name+"="+s.Header.Get(name))
	}
	return append(text.SecretValues(entries...), text.SecretArguments(s.Command)...)
}

// Config is what a [Pool] works with.
type Config struct {
	Servers map[string]Server
	// Programs starts the servers that have a command.
	Programs workspace.Programs
	Version  string
	// Logins, if set, are for the servers that have a URL and no Authorization header.
	Logins *oauth.Logins
}

// timing holds the bounds on waits, which tests shorten.
type timing struct {
	// patience is how long a turn waits for a start, and start how long the
	// start may go on without it.
	patience, start time.Duration
	// holdOff passes between a failed start and the next one.
	holdOff time.Duration
	// probe is how long a live server may take over a trivial request.
	probe time.Duration
	idle  time.Duration
}

var defaultTiming = timing{
	patience: 15 * time.Second, start: 2 * time.Minute, holdOff: 10 * time.Second, probe: 3 * time.Second,
	idle: 30 * time.Minute,
}

// place identifies an instance. A server with a command has one in each
// workspace, and one with a URL has one in all.
type place struct {
	name, dir string
	// launch stands for all that a project's server is given.
	launch [32]byte
}

// Pool is the [tool.Sources] of some servers. It is safe for concurrent use.
type Pool struct {
	cfg    Config
	timing timing
	// servers and names go by namespace.
	servers map[string]Server
	names   []string

	// work is what Close waits for.
	work sync.WaitGroup
	// mu guards the instances, which are nil once the pool is closed, and all that changes in them.
	mu        sync.Mutex
	instances map[place]*instance
}

// New returns a pool that has started nothing.
func New(cfg Config) *Pool {
	p := &Pool{cfg: cfg, timing: defaultTiming, servers: map[string]Server{}, instances: map[place]*instance{}}
	own := slices.Sorted(maps.Keys(cfg.Servers))
	for _, name := range own {
		namespace := fitName(name, maxNamespace, own)
		p.servers[namespace], p.names = cfg.Servers[name], append(p.names, namespace)
	}
	return p
}

// Names implements [tool.Sources].
func (p *Pool) Names() []string { return p.names }

// Tools implements [tool.Sources]. Once known, a server's tools stay on offer
// while it is down, so that the model's prompt does not change.
func (p *Pool) Tools(ctx context.Context, name, workspace string) ([]tool.Tool, error) {
	at := place{name: name}
	if p.servers[name].URL == "" {
		at.dir = workspace
	}
	return p.tools(ctx, at, p.servers[name])
}

func (p *Pool) tools(ctx context.Context, at place, server Server) ([]tool.Tool, error) {
	in, err := p.use(at, server)
	if err == nil {
		defer p.release(in)
		var known *tool.Found
		if known, err = in.list(ctx); err == nil {
			return known.Tools, known.Err
		}
	}
	return nil, fmt.Errorf("the tools of the MCP server %s are unavailable: %s", at.name, brief(err))
}

// use returns an instance, which stays in the pool until it is released.
func (p *Pool) use(at place, server Server) (*instance, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.instances == nil {
		return nil, errClosed
	}
	in := p.instances[at]
	if in == nil {
		if len(p.instances) >= maxInstances {
			unused := slices.DeleteFunc(slices.Collect(maps.Values(p.instances)), (*instance).inUse)
			if len(unused) == 0 {
				return nil, fmt.Errorf("%d servers are busy, which is the limit", maxInstances)
			}
			p.remove(slices.MinFunc(unused, func(a, b *instance) int { return a.lastUsed.Compare(b.lastUsed) }))
		}
		in = &instance{pool: p, place: at, server: server}
		in.life, in.end = context.WithCancel(context.Background())
		in.idle = time.AfterFunc(p.timing.idle, func() { p.expire(in) })
		p.instances[at] = in
	}
	in.users.Add(1)
	return in, nil
}

func (p *Pool) release(in *instance) {
	p.mu.Lock()
	defer p.mu.Unlock()
	in.users.Add(-1)
	if in.lastUsed = time.Now(); in.life.Err() == nil {
		in.idle.Reset(p.timing.idle)
	}
}

func (p *Pool) expire(in *instance) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !in.inUse() && in.life.Err() == nil {
		p.remove(in)
	}
}

func (in *instance) inUse() bool { return in.users.Load() > 0 }

func (p *Pool) remove(in *instance) {
	delete(p.instances, in.place)
	in.idle.Stop()
	in.end()
}

// Close returns once every server that the pool started is gone.
func (p *Pool) Close() {
	p.mu.Lock()
	for _, in := range p.instances {
		p.remove(in)
	}
	p.instances = nil
	p.mu.Unlock()
	p.work.Wait()
}
