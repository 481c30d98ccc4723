package workspace

import (
	"errors"
	"fmt"
	"slices"

	"github.com/holdfast-runtime/holdfast/internal/base/hosts"
	"github.com/holdfast-runtime/holdfast/internal/workspace/confine"
	"github.com/holdfast-runtime/holdfast/internal/workspace/proxy"
	"github.com/holdfast-runtime/holdfast/internal/workspace/supervisor"
	"github.com/holdfast-runtime/holdfast/thread"
)

// Reach returns what a sandboxed command may connect to, if it is allowed these hosts besides.
func (at Scope) Reach(more ...string) thread.Network {
	if at.Network {
		return thread.Network{thread.AnyHost}
	}
	return thread.Needs{Hosts: slices.Concat(at.Hosts, more)}.With(at.Granted).Hosts
}

// Lacking returns those of some hosts that a sandboxed command would not reach.
func (at Scope) Lacking(wanted []string) []string {
	if reach := at.Reach(); !reach.All() {
		return hosts.Lacking(reach, wanted)
	}
	return nil
}

func (w *local) IgnoresHosts() bool {
	if w.config.Sandbox == sandboxOff {
		return false
	}
	box, err := w.sandbox()
	return err == nil && !box.Proxies()
}

// lackingHosts checks the hosts that a command asks for, and returns those that it would not reach.
func (w *local) lackingHosts(at Scope, asked []string) ([]string, error) {
	asked, err := hosts.Clean(asked)
	if err != nil {
		return nil, fmt.Errorf("needs.hosts: %w", err)
	}
	if len(asked) > 0 && !at.Reach(asked...).All() && w.IgnoresHosts() {
		return nil, errors.New("this system's sandbox cannot tell hosts apart, so commands reach none, and " +
			"nothing ran. " + at.Advise(`To ask for the whole network, use needs: {"hosts": ["*"]}.`))
	}
	return at.Lacking(asked), nil
}

// unlisted is what a command exposes that has a list of hosts, and no sandbox.
const unlisted = "there is none, so it would reach any host, and not only those that the thread allows"

// connect gives a sandboxed command whose network is not the machine's its own, and a proxy for its hosts.
// The caller must call done once the supervisor has started.
func (w *local) connect(command *supervisor.Command, setup *supervisor.Setup, about label, walled bool,
) (done func(), _ error) {
	if !about.Offline || about.Launch.Action.Looks {
		return func() {}, nil
	}
	if len(about.Hosts) > 0 {
		way, err := proxy.Start(about.Hosts, setup.Env, walled)
		if err != nil {
			return nil, err
		}
		setup.Proxy, command.Listen, command.Env = way.Line, way.Listen, append(command.Env, way.Env...)
	}
	setup.Loopback = w.loopback(about)
	return func() {
		setup.Loopback.Close()
		setup.Proxy.Close()
	}, nil
}

// loopback returns the private network that a tree's jobs run in, or nil if they have none. Each command of the
// tree without the machine's network runs there too, unless it may reach other ports of the machine than they may.
func (w *local) loopback(about label) *confine.Loopback {
	var ids []thread.JobID
	w.mu.Lock()
	for id, t := range w.jobs {
		if t.record.Root == about.Root {
			ids = append(ids, id)
		}
	}
	w.mu.Unlock()
	for _, id := range ids {
		_, c := w.job(id)
		if c != nil && c.Offline && slices.Equal(proxy.Forwards(c.Hosts), proxy.Forwards(about.Hosts)) {
			loopback, err := confine.LoopbackOf(c.PID())
			if err == nil && !c.Collect() {
				return loopback
			}
			loopback.Close()
		}
	}
	return nil
}
