package dbtest

import (
	"bytes"
	"net"
	"net/url"
	"sync"
	"sync/atomic"
	"testing"
)

// Proxy is a faulty network between a node and its database.
type Proxy struct {
	URL string
	// LoseReply, if it holds a text, cuts the connection that next commits a
	// transaction with that text in it, just after the server has committed.
	LoseReply atomic.Pointer[string]
	// Lost counts the replies that were lost so.
	Lost atomic.Int64

	target string
	mu     sync.Mutex
	down   bool
	conns  []net.Conn
}

// NewProxy puts a proxy in front of a database.
func NewProxy(t testing.TB, database string) *Proxy {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	p := &Proxy{}
	p.URL = Edit(t, database, func(u *url.URL) {
		p.target, u.Host, u.RawQuery = u.Host, listener.Addr().String(), "sslmode=disable"
	})
	t.Cleanup(func() {
		listener.Close()
		p.SetDown(true)
	})
	go func() {
		for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
			go p.serve(client)
		}
	}()
	return p
}

// SetDown drops every connection, and says whether new ones are dropped too.
func (p *Proxy) SetDown(down bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, conn := range p.conns {
		conn.Close()
	}
	p.down, p.conns = down, nil
}

func (p *Proxy) serve(client net.Conn) {
	defer client.Close()
	server, err := net.Dial("tcp", p.target)
	if err != nil {
		return
	}
	defer server.Close()
	p.mu.Lock()
	down := p.down
	p.conns = append(p.conns, client, server)
	p.mu.Unlock()
	if down {
		return
	}
	var marked atomic.Bool
	go relay(server, client, func(data []byte) bool {
		if text := p.LoseReply.Load(); text != nil && bytes.Contains(data, []byte(*text)) && p.LoseReply.CompareAndSwap(text, nil) {
			marked.Store(true)
		}
		return true
	})
	relay(client, server, func(data []byte) bool {
		lose := marked.Load() && bytes.Contains(data, []byte("COMMIT\x00"))
		if lose {
			p.Lost.Add(1)
		}
		return !lose
	})
}

// relay copies until either side fails or pass says no.
func relay(to, from net.Conn, pass func([]byte) bool) {
	defer to.Close()
	buffer := make([]byte, 64<<10)
	for {
		n, err := from.Read(buffer)
		if err != nil || !pass(buffer[:n]) {
			return
		}
		if _, err := to.Write(buffer[:n]); err != nil {
			return
		}
	}
}
