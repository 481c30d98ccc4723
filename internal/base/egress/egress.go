// Package egress makes the connections of those who may reach only a list of hosts.
package egress

import (
	"bufio"
	"cmp"
	"context"
	"crypto/tls"
	"encoding/base64"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"time"

	"github.com/holdfast-runtime/holdfast/internal/base/hosts"
)

const (
	// dialTime bounds the making of a connection, and addressTime the attempt at one of a name's addresses.
	dialTime    = 30 * time.Second
	addressTime = 10 * time.Second
)

// Refusal is the error for a host that may not be reached.
type Refusal struct {
	Host hosts.Host
	// Address is set if the name is allowed, but leads only to private addresses that are not.
	Address netip.Addr
}

// Entry is what a list would need, as a person reads it.
func (r *Refusal) Entry() string {
	if r.Address.IsValid() {
		return fmt.Sprintf("%s (the private address of %s)", r.Address, r.Host.Name)
	}
	return r.Host.String()
}

func (r *Refusal) Error() string { return r.Entry() + " is not among the allowed hosts" }

// Machine is how a machine reaches the network. Tests have their own.
type Machine struct {
	Lookup  func(ctx context.Context, network, name string) ([]netip.Addr, error)
	Connect func(ctx context.Context, network, address string) (net.Conn, error)
	// Proxy, if set, may name an HTTP proxy to go through.
	Proxy func(*http.Request) (*url.URL, error)
	// Addresses, if set, lists its own.
	Addresses func() ([]net.Addr, error)
}

// Local is this machine, with the proxy that this process's environment names.
func Local() Machine {
	return Machine{net.DefaultResolver.LookupNetIP, (&net.Dialer{Timeout: addressTime}).DialContext,
		http.ProxyFromEnvironment, net.InterfaceAddrs}
}

// Dialer connects to the allowed hosts alone.
type Dialer struct {
	Machine
	Allowed hosts.List
	// Walled keeps it from this machine's own addresses, whatever is allowed.
	Walled bool
}

// isOwn takes any address for the machine's if those cannot be listed.
func (d Dialer) isOwn(address netip.Addr) bool {
	if address.IsLoopback() || address.IsUnspecified() || d.Addresses == nil {
		return address.IsLoopback() || address.IsUnspecified()
	}
	own, err := d.Addresses()
	return err != nil || slices.ContainsFunc(own, func(other net.Addr) bool {
		network, ok := other.(*net.IPNet)
		return ok && network.IP.Equal(address.AsSlice())
	})
}

// Transport returns one that makes all its connections with the dialer.
func (d Dialer) Transport() *http.Transport {
	return &http.Transport{
		DialContext: d.Dial, ForceAttemptHTTP2: true, TLSHandshakeTimeout: dialTime, IdleConnTimeout: time.Minute,
		MaxResponseHeaderBytes: 1 << 20,
	}
}

// Dial connects to a host and port over TCP, or fails with a [*Refusal]. It looks up no name that is not allowed,
// since a query can carry data too. It connects to the very address that it has checked.
func (d Dialer) Dial(ctx context.Context, _, target string) (conn net.Conn, err error) {
	host, err := hosts.Parse(target)
	if err != nil || !host.Single() || host.Port == 0 {
		return nil, fmt.Errorf("%.300q is not a host and a port", target)
	} else if !d.Allowed.Allows(host) {
		return nil, &Refusal{Host: host}
	}
	ctx, cancel := context.WithTimeout(ctx, dialTime)
	defer cancel()
	found, unknown := d.addresses(ctx, host)
	allowed := slices.DeleteFunc(slices.Clone(found), func(address netip.Addr) bool {
		at := hosts.At(address, host.Port)
		return at.Private() && !d.Allowed.Allows(at) || d.Walled && d.isOwn(address)
	})
	if len(allowed) == 0 && len(found) > 0 {
		return nil, &Refusal{host, found[0]}
	}
	// Behind a proxy, often nothing else can look a name up.
	if through, err := d.upstream(host); through != nil || err != nil {
		return d.tunnel(ctx, through, host, err)
	}
	err = cmp.Or(unknown, fmt.Errorf("%s has no address", host.Name))
	for _, address := range allowed {
		if conn, err = d.Connect(ctx, "tcp", netip.AddrPortFrom(address, host.Port).String()); err == nil {
			break
		}
	}
	return conn, err
}

// addresses puts those of IPv4 first, since a broken route is far more often one of IPv6.
func (d Dialer) addresses(ctx context.Context, host hosts.Host) ([]netip.Addr, error) {
	switch host.Name {
	case "":
		return []netip.Addr{host.Range.Addr()}, nil
	case "localhost":
		return []netip.Addr{netip.AddrFrom4([4]byte{127, 0, 0, 1}), netip.IPv6Loopback()}, nil
	}
	found, err := d.Lookup(ctx, "ip", host.Name)
	for i := range found {
		found[i] = found[i].Unmap()
	}
	slices.SortStableFunc(found, func(a, b netip.Addr) int { return a.BitLen() - b.BitLen() })
	return found, err
}

func (d Dialer) upstream(host hosts.Host) (*url.URL, error) {
	if d.Proxy == nil {
		return nil, nil
	}
	return d.Proxy(&http.Request{URL: &url.URL{Scheme: "https", Host: host.String()}})
}

// tunnel asks the machine's own proxy for a connection.
func (d Dialer) tunnel(ctx context.Context, proxy *url.URL, host hosts.Host, err error) (net.Conn, error) {
	if err != nil || proxy.Scheme != "http" && proxy.Scheme != "https" {
		return nil, fmt.Errorf("the daemon's HTTPS_PROXY is not the URL of an HTTP proxy, so %s is out of reach", host)
	}
	conn, err := d.Connect(ctx, "tcp", net.JoinHostPort(proxy.Hostname(), cmp.Or(proxy.Port(), proxy.Scheme)))
	if err != nil {
		return nil, err
	}
	raw := conn
	defer context.AfterFunc(ctx, func() { raw.Close() })()
	if proxy.Scheme == "https" {
		conn = tls.Client(conn, &tls.Config{ServerName: proxy.Hostname()})
	}
	request := &http.Request{Method: http.MethodConnect, URL: &url.URL{Host: host.String()}, Header: http.Header{}}
	if password, _ := proxy.User.Password(); proxy.User != nil {
		request.Header.Set("Proxy-Authorization", Basic(proxy.User.Username(), password))
	}
	_ = request.Write(conn) // The read fails too.
	answers := bufio.NewReader(conn)
	answer, err := http.ReadResponse(answers, request) //nolint:bodyclose // Its body is the tunnel.
	if err == nil && answer.StatusCode != http.StatusOK {
		err = fmt.Errorf("this machine's proxy answered %.80s for %s", answer.Status, host)
	}
	if err != nil {
		conn.Close()
		return nil, err
	}
	return buffered{conn, answers}, nil
}

// Basic returns the value of a header that carries a name and a password.
func Basic(name, password string) string {
	return "Basic " + base64.StdEncoding.EncodeToString([]byte(name+":"+password))
}

// buffered is a connection whose start may have been read ahead.
type buffered struct {
	net.Conn
	reader *bufio.Reader
}

func (b buffered) Read(into []byte) (int, error) { return b.reader.Read(into) }
