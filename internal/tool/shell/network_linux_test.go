package shell

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/holdfast-runtime/holdfast/internal/workspace"
	"github.com/holdfast-runtime/holdfast/thread"
)

// host is a server on the machine's loopback, which counts its connections.
type host struct {
	address string
	reached atomic.Int32
}

func newHost(t *testing.T, serve http.HandlerFunc) *host {
	h, server := new(host), httptest.NewUnstartedServer(serve)
	server.Config.ConnState = func(_ net.Conn, state http.ConnState) {
		if state == http.StateNew {
			h.reached.Add(1)
		}
	}
	server.Start()
	t.Cleanup(server.Close)
	h.address = server.Listener.Addr().String()
	return h
}

func greet(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "hello") }

// proxied is a curl that takes the proxy for loopback too.
const proxied = "curl -fsS --noproxy '' "

func TestSandboxReachesItsHostsAndNoOther(t *testing.T) {
	t.Parallel()
	f, listed, other := newSandboxed(t), newHost(t, greet), newHost(t, greet)
	f.scope.Network, f.scope.Hosts = false, thread.Network{listed.address}
	needy := input{Command: "curl -fsS " + other.address, Needs: thread.Needs{Hosts: []string{other.address}}}
	if !hasNamespaces() {
		if _, err := f.tryPlan(needy); !f.run(proxied+listed.address).Failed || listed.reached.Load() > 0 {
			t.Error("a list that cannot be enforced left a way out")
		} else {
			wantContains(t, fmt.Sprint(err), `cannot tell hosts apart, so commands reach none`)
		}
		return
	}
	f.want("for how in '' --noproxy= '-p --noproxy='; do curl -fsS ${how/=/ x} "+listed.address+"; done",
		"hellohellohello")
	got := f.run(fmt.Sprintf("%s%s; %[1]s-p %[2]s; curl -s %[2]s; echo >/dev/udp/%s; true", proxied, other.address,
		strings.Replace(other.address, ":", "/", 1)))
	if want := "The sandbox refused to connect to " + other.address + "."; got.SandboxDenial != want ||
		!strings.Contains(got.text, want) || other.reached.Load() > 0 {
		t.Errorf("after %d connections: %+v", other.reached.Load(), got)
	}
	wantContains(t, f.run(proxied+`-x "${HTTP_PROXY#*@}" `+listed.address).text, "407")

	f.scope.Hosts, needy.Command = nil, needy.Command+"; "+proxied+listed.address
	plan := f.plan(needy)
	if got := execute(t.Context(), plan, nil); !strings.HasPrefix(got.text, "hello") || plan.Caution != "" ||
		!strings.Contains(got.SandboxDenial, listed.address) || plan.Action.Needs.Hosts[0] != other.address {
		t.Errorf("%+v gave %+v", plan.Action, got)
	}
	f.scope.Granted.Hosts = []string{other.address}
	f.want("curl -fsS "+other.address, "hello")
	looking := f.plan(input{Command: "curl -fsS " + other.address})
	launch := looking.Work.(workspace.Launch)
	launch.Action.Looks = true
	if looking.Work = launch; !execute(t.Context(), looking, nil).Failed {
		t.Error("a command that only looks has a granted host")
	}
}

func TestAListWithNoSandboxNeedsAPerson(t *testing.T) {
	t.Parallel()
	f := newFixture(t, sandboxOff)
	f.scope.Network, f.scope.Hosts = false, thread.Network{thread.Registries}
	plan := f.plan(input{Command: "true"})
	if plan.Action.Exposes == "" || !strings.Contains(plan.Caution, "any host") {
		t.Errorf("%+v, with the caution %q", plan.Action, plan.Caution)
	}
}

func TestAJobKeepsItsHostsToItselfAndThroughARestart(t *testing.T) {
	t.Parallel()
	restarted := make(chan struct{})
	f, other := newSandboxed(t), newHost(t, greet)
	slow := newHost(t, func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.WriteString(w, "begun\n")
		w.(http.Flusher).Flush()
		select {
		case <-restarted:
			_, _ = io.WriteString(w, "ended\n")
		case <-r.Context().Done():
		}
	})
	f.scope.Network, f.scope.Hosts = false, thread.Network{slow.address}
	script := fmt.Sprintf("%s-N %s; %[1]s-p %[2]s; %[1]s%[3]s; sleep 600", proxied, slow.address, other.address)
	launch := f.plan(input{Command: script, Background: true}).Work.(workspace.Launch)
	must(t, f.open().StartJob(t.Context(), f.scope.Scope, "job", launch))
	await := func(want string) (output string) {
		ctx, enough := context.WithTimeout(t.Context(), time.Minute)
		defer enough()
		_, _ = f.open().FollowJob(ctx, "job", 0, true, func(_ int64, chunk []byte) {
			if output += string(chunk); strings.Contains(output, want) {
				enough()
			}
		})
		wantContains(t, output, want)
		return output
	}
	await("begun\n")
	f.open().Leave()
	f.shell, f.scope.Turn = nil, "turn_2"
	close(restarted)
	wantContains(t, await("refused a connection to "+other.address+"\n"), "begun\nended\nbegun\nended\n")

	f.want("curl -fsS "+slow.address, "begun\nended")
	f.scope.Hosts = nil
	if got := f.run("curl -fsS " + slow.address); !got.Failed || slow.reached.Load() != 3 || other.reached.Load() > 0 {
		t.Errorf("a command with no hosts had the job's: %+v", got)
	}
}

// BenchmarkCommandWithHosts is to be read beside BenchmarkCommand.
func BenchmarkCommandWithHosts(b *testing.B) {
	f := newSandboxed(b)
	f.scope.Network, f.scope.Hosts = false, thread.Network{thread.Registries}
	f.ok("true")
	for b.Loop() {
		f.ok("true")
	}
}
