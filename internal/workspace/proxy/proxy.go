// Package proxy is the way out of a sandbox that may reach only some hosts.
//
// Such a command has a network of its own, with only loopback. Its supervisor listens there, and hands the
// sockets to a proxy, which is this binary again, on the machine's network. The proxy lives for as long as
// the supervisor holds the line between them, so it needs no daemon and a restart does not disturb it.
package proxy

import (
	"bytes"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"maps"
	"net/netip"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"

	"github.com/holdfast-runtime/holdfast/internal/base/hosts"
	"github.com/holdfast-runtime/holdfast/internal/base/rawjson"
)

const (
	// processName is the argv[0] that turns this binary into a proxy, and user the name in its URL.
	processName = "holdfast-proxy"
	user        = "holdfast"
	lineFD      = 3
	// port lies above those that the kernel hands out.
	port        = 61080
	maxForwards = 64
)

func init() {
	if len(os.Args) == 1 && os.Args[0] == processName {
		var given orders
		if json.NewDecoder(os.Stdin).Decode(&given) == nil {
			given.serve(os.NewFile(lineFD, "line"))
		}
		syscall.Exit(0)
	}
}

// orders are what a proxy is started with.
type orders struct {
	Hosts []string
	// Password keeps out the other commands that share a job's network, which may have shorter lists.
	Password string
	// Walled keeps it from the machine's own addresses.
	Walled bool
}

// Proxy is one that has been started for a command.
type Proxy struct {
	// Line is for the supervisor, which sends its listening sockets and is sent a line for each host
	// that is refused. The caller must close it.
	Line *os.File
	// Listen is where the supervisor must listen, with the proxy's own address first.
	Listen []syscall.SockaddrInet4
	// Env points the command's programs at it.
	Env []string
}

// Start starts a proxy with the daemon's environment, and does not wait for it: early connections queue up.
func Start(allowed, env []string, walled bool) (*Proxy, error) {
	syscall.ForkLock.RLock()
	pair, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM, 0)
	if err == nil {
		syscall.CloseOnExec(pair[0])
		syscall.CloseOnExec(pair[1])
	}
	if syscall.ForkLock.RUnlock(); err != nil {
		return nil, fmt.Errorf("start the sandbox's proxy: %w", err)
	}
	ours, theirs := os.NewFile(uintptr(pair[0]), "line"), os.NewFile(uintptr(pair[1]), "line")
	defer theirs.Close()
	given := orders{allowed, rand.Text(), walled}
	cmd := &exec.Cmd{
		Path: "/proc/self/exe", Args: []string{processName}, Env: append([]string{}, env...), Dir: "/",
		Stdin: bytes.NewReader(rawjson.Of(given)), ExtraFiles: []*os.File{theirs},
		SysProcAttr: &syscall.SysProcAttr{Setsid: true},
	}
	if err := cmd.Start(); err != nil {
		ours.Close()
		return nil, fmt.Errorf("start the sandbox's proxy: %w", err)
	}
	go func() { _ = cmd.Wait() }() // Without it, its command merely has no network.
	// Each has an address of its own, since commands may share a network.
	own := [4]byte{127}
	_, _ = rand.Read(own[1:])
	own[1], own[3] = own[1]|0x80, own[3]&0x7f|1
	p := &Proxy{Line: ours, Env: given.variables(netip.AddrPortFrom(netip.AddrFrom4(own), port))}
	p.Listen = append(p.Listen, syscall.SockaddrInet4{Addr: own, Port: port})
	for _, at := range Forwards(allowed) {
		p.Listen = append(p.Listen, syscall.SockaddrInet4{Addr: at.Addr().As4(), Port: int(at.Port())})
	}
	return p, nil
}

// Forwards returns, in order, the ports of the machine's loopback that a list names. They appear on the
// command's own loopback, since few programs send such a connection to a proxy.
func Forwards(allowed []string) []netip.AddrPort {
	sorted := slices.SortedFunc(maps.Keys(forwards(hosts.Of(allowed...))), netip.AddrPort.Compare)
	return sorted[:min(len(sorted), maxForwards)]
}

func forwards(list hosts.List) map[netip.AddrPort]hosts.Host {
	found := map[netip.AddrPort]hosts.Host{}
	for _, h := range list {
		address := h.Range.Addr()
		if !address.Is4() {
			address = netip.AddrFrom4([4]byte{127, 0, 0, 1})
		}
		if h.Loopback() && h.Port != 0 {
			found[netip.AddrPortFrom(address, h.Port)] = h
		}
	}
	return found
}

func (o orders) variables(at netip.AddrPort) (env []string) {
	url, direct := fmt.Sprintf("http://%s:%s@%s", user, o.Password, at), "localhost,127.0.0.1,::1"
	if slices.ContainsFunc(hosts.Of(o.Hosts...), func(h hosts.Host) bool { return h.Loopback() && h.Port == 0 }) {
		direct = ""
	}
	for _, name := range []string{"http_proxy", "https_proxy", "all_proxy"} {
		env = append(env, name+"="+url, strings.ToUpper(name)+"="+url)
	}
	// Node and Yarn heed those only if they are told to.
	return append(env, "no_proxy="+direct, "NO_PROXY="+direct, "NODE_USE_ENV_PROXY=1", "YARN_HTTPS_PROXY="+url)
}
